"""Runs an installer as a child process that can be stopped, and classifies its failures."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import DiskFullError, MachineError, TransientError
from bisector.masking import mask
from bisector.process import run_child
from bisector.store.disk import mentions_full_disk
from bisector.store.files import remove_tree
from bisector.text import head_and_tail, printable

_UNTRUSTED = re.compile(
    r"invalid peer certificate|certificate verify failed|UnknownIssuer"
    r"|code (UNABLE_TO_\w+|\w*SELF_SIGNED_CERT\w*)",
    re.I,
)
_REFUSED = re.compile(r"\b(401 Unauthorized|403 Forbidden|407 Proxy|code E40[137])", re.I)
_TRANSIENT = re.compile(
    r"error sending request|error decoding response|connection (refused|reset|closed|aborted)"
    r"|timed out|network timeout|dns error|broken pipe|unexpected (eof|end of file)"
    r"|end of file before message|server error \(5\d\d|\b(408 Request|429 Too Many)"
    r"|\bE(CONNREFUSED|CONNRESET|TIMEDOUT|NOTFOUND|AI_AGAIN)\b|\bcode E(5\d\d|429)\b",
    re.I,
)
_TESTS = r"/(tests?|idle_test)/[^/]*$"
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@|(?<=/t/)[\w-]{8,}(?=/)")


class NoSolution(Exception):
    """The index answered, but has no package that fits, or one that does not install."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    stderr: str


def run_installer(argv: Sequence[str | Path], variables: Mapping[str, str]) -> Finished:
    try:
        # In the root folder the installer finds no project's own settings.
        done = run_child(argv, variables, cwd="/")
    except OSError as error:
        raise MachineError(f"Could not start {argv[0]}: {error.strerror}.") from None
    output, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    return Finished(done.returncode, output, mask(printable(stderr)))


def is_refusal(stderr: str) -> bool:
    """Whether the server refused the request for lack of permission."""
    return bool(_REFUSED.search(stderr))


def fault(task: str, finished: Finished, settings: str) -> MachineError:
    """Make the error for a failed `task`. `settings` says where a mirror can be configured."""
    stderr = _clean_stderr(finished.stderr) or f"The installer ended with status {finished.status}."
    return known_fault(task, stderr, settings) or MachineError(f"Could not {task}:\n{stderr}")


def known_fault(task: str, stderr: str, settings: str) -> MachineError | None:
    """Make the error for a failure of the machine or the network, if that is what it was."""
    cause = f"Could not {task}:\n{_clean_stderr(stderr)}"
    if mentions_full_disk(stderr):
        return DiskFullError(f"Could not {task}: the disk is full.")
    if _UNTRUSTED.search(stderr):
        return MachineError(cause, "Set SSL_CERT_FILE to the certificates that your network uses.")
    if is_refusal(stderr):
        return MachineError(cause, f"The server refused. Check the credentials in {settings}.")
    if _TRANSIENT.search(stderr):
        return TransientError(
            cause, f"Check the network and HTTPS_PROXY, or name a mirror in {settings}."
        )
    return None


def precompile(python: Path, folder: Path) -> None:
    """Write a folder's .pyc files. A sandbox cannot, so it would compile them on every run."""
    finished = run_installer([python, "-Es", "-m", "compileall", "-q", "-x", _TESTS, folder], {})
    # Packages ship files for other Pythons, so that other failures are normal.
    if mentions_full_disk(finished.output + finished.stderr):
        raise DiskFullError


def remove_backports(python: Path, folder: Path, keep: str) -> None:
    """On PYTHONPATH they would hide the standard modules, which in `site-packages` they do not."""
    paths = [path for path in folder.iterdir() if path.stem in sys.stdlib_module_names - {keep}]
    for path in paths:
        if not run_installer([python, "-I", "-S", "-c", f"import {path.stem}"], {}).status:
            remove_tree(path)


def _clean_stderr(stderr: str) -> str:
    return head_and_tail(_CREDENTIALS.sub("", printable(stderr)).strip(), 3000)
