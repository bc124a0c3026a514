"""Choose a sandbox by trying each."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from bisector.errors import DiskFullError, MachineError, UsageError, did_you_mean
from bisector.process import run_child
from bisector.sandbox.bubblewrap import Bubblewrap
from bisector.sandbox.command import Command, Limits
from bisector.sandbox.landlock import Landlock
from bisector.sandbox.supervised import Supervised

NAMES = (Bubblewrap.name, Landlock.name)
"""The stronger one first."""

# Under Landlock, chmod takes a supervisor that can read the command's memory.
_TRIAL = Command(["sh", "-c", "chmod 700 ~ && echo confined"], Path("/"), limits=Limits(seconds=30))
_NEW_USER_AND_MOUNT_NAMESPACES = 0x10020000


def choose_sandbox(
    *, unconfined: bool = False, fetch_bwrap: Callable[[], Path] | None = None
) -> Supervised:
    """The first that works. `fetch_bwrap` is called only when bwrap is missing and could work."""
    if unconfined:
        return Supervised()
    forced = _forced()
    reasons = []
    for name in [forced] if forced else NAMES:
        try:
            return _proven(name, fetch_bwrap)
        except DiskFullError:
            raise
        except MachineError as error:
            reasons.append(f"\n  {name}: {error.cause}")
    if forced:
        raise MachineError(
            f"The sandbox that BISECTOR_SANDBOX names does not work here.{reasons[0]}",
            "Unset BISECTOR_SANDBOX, so that each is tried.",
        )
    raise MachineError(
        f"No sandbox works on this machine.{''.join(reasons)}",
        "Install bubblewrap and allow user namespaces, or use Linux 5.19 or later with Landlock. "
        "To run builds and repros unconfined, give --no-sandbox.",
    )


def trials(fetch_bwrap: Callable[[], Path] | None = None) -> dict[str, str | None]:
    """Each sandbox's name, with why it fails here, or None when it works."""
    reasons: dict[str, str | None] = dict.fromkeys(NAMES)
    for name in NAMES:
        try:
            _proven(name, fetch_bwrap)
        except MachineError as error:
            reasons[name] = error.cause
    return reasons


def _forced() -> str:
    name = os.environ.get("BISECTOR_SANDBOX", "")
    if name and name not in NAMES:
        advice = (
            "Only --no-sandbox runs unconfined."
            if name == Supervised.name
            else did_you_mean(name, NAMES)
        )
        raise UsageError(
            f"BISECTOR_SANDBOX is '{name}', but must be {' or '.join(NAMES)}.",
            advice or "Unset it, so that each is tried.",
        )
    return name


def _proven(name: str, fetch_bwrap: Callable[[], Path] | None) -> Supervised:
    sandbox = Landlock() if name == Landlock.name else Bubblewrap(_find_bwrap(fetch_bwrap))
    completed = sandbox.run(_TRIAL)
    if not completed.succeeded or "confined" not in completed.output:
        raise sandbox.failure(f"a trial ended with status {completed.status}. {completed.output}")
    return sandbox


def _find_bwrap(fetch: Callable[[], Path] | None) -> Path:
    if found := shutil.which("bwrap"):
        return Path(found)
    if not _namespaces_allowed():
        raise MachineError("bwrap is not on PATH, and the namespaces that it needs are forbidden.")
    if not fetch:
        raise MachineError("bwrap is not on PATH.")
    return fetch()


def _namespaces_allowed() -> bool:
    """Asked in a process of its own, since there is no way back."""
    code = (
        f"import ctypes, sys; sys.exit(ctypes.CDLL(None).unshare({_NEW_USER_AND_MOUNT_NAMESPACES}))"
    )
    return not run_child([sys.executable, "-ISc", code]).returncode
