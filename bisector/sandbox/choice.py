"""Choose a sandbox by trying each."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bisector.errors import MachineError
from bisector.sandbox.bubblewrap import Bubblewrap
from bisector.sandbox.command import Sandbox
from bisector.sandbox.supervised import Supervised


def choose_sandbox(
    *, unconfined: bool = False, fetch_bwrap: Callable[[], Path] | None = None
) -> Sandbox:
    if unconfined:
        return Supervised()
    program = shutil.which("bwrap") or (fetch_bwrap and fetch_bwrap())
    if not program:
        raise MachineError("bwrap is not on PATH.", "Install bubblewrap, or give --no-sandbox.")
    return Bubblewrap(Path(program))


def trials() -> dict[str, str | None]:
    return {"bubblewrap": None if shutil.which("bwrap") else "bwrap is not on PATH."}
