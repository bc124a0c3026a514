"""Run an installer as a child that can be stopped, and name the ways in which it fails."""

import ctypes
import errno
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import DiskFullError, MachineError, TransientError
from bisector.stopping import check_stop
from bisector.text import head_and_tail, printable

_PR_SET_PDEATHSIG = 1
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded", re.I)
_UNTRUSTED = re.compile(r"invalid peer certificate|certificate verify failed|UnknownIssuer", re.I)
_REFUSED = re.compile(r"\b(401 Unauthorized|403 Forbidden|407 Proxy)", re.I)
_MAY_PASS = re.compile(
    r"error sending request|error decoding response|connection (refused|reset|closed|aborted)"
    r"|timed out|network timeout|dns error|broken pipe|unexpected (eof|end of file)"
    r"|end of file before message|server error \(5\d\d|\b(408 Request|429 Too Many)",
    re.I,
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@|(?<=/t/)[\w-]{8,}(?=/)")


class NoSolution(Exception):
    """The index answered, and has nothing that fits. The caller knows what that means."""


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    complaint: str


def run_installer(argv: Sequence[str | Path], variables: Mapping[str, str]) -> Finished:
    prctl = ctypes.CDLL(None).prctl
    try:
        child = subprocess.Popen(
            argv,
            # No project's own settings may be found from here.
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            # An orphan would go on writing into an entry that the next run is making again.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        raise MachineError(f"Could not start {argv[0]}: {error.strerror}.") from None
    with child:
        try:
            while True:
                check_stop()
                with suppress(subprocess.TimeoutExpired):
                    output, complaint = child.communicate(timeout=0.1)
                    return Finished(child.returncode, output, _presentable(complaint))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def is_refusal(complaint: str) -> bool:
    return bool(_REFUSED.search(complaint))


def fault(task: str, finished: Finished, settings: str) -> MachineError:
    """The error for a failed `task`. `settings` names what points the installer at a mirror."""
    complaint = finished.complaint or f"The installer ended with status {finished.status}."
    cause = f"Could not {task}:\n{complaint}"
    if _DISK_FULL.search(complaint):
        return DiskFullError(f"Could not {task}: the disk is full.")
    if _UNTRUSTED.search(complaint):
        return MachineError(cause, "Set SSL_CERT_FILE to the certificates that your network uses.")
    if is_refusal(complaint):
        return MachineError(cause, f"The server refused. Check the credentials in {settings}.")
    if _MAY_PASS.search(complaint):
        return TransientError(
            cause, f"Check the network and HTTPS_PROXY, or name a mirror in {settings}."
        )
    return MachineError(cause)


@contextmanager
def noticing_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError from None
        raise


def precompile(python: Path, folder: Path) -> None:
    """Write the .pyc files that a sandbox cannot, and would otherwise compile on every run."""
    finished = run_installer([python, "-Es", "-m", "compileall", "-q", "-x", _TESTS, folder], {})
    # Packages ship files for other Pythons, so that other failures are normal.
    if _DISK_FULL.search(finished.output + finished.complaint):
        raise DiskFullError


_TESTS = r"/(tests?|idle_test)/[^/]*$"


def _presentable(complaint: str) -> str:
    return head_and_tail(_CREDENTIALS.sub("", printable(complaint)).strip(), 3000)
