"""The errors that bisector reports. Each has a cause, advice (`cure`) and an exit status."""

import difflib
import errno
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bisector.masking import mask_message


class BisectorError(Exception):
    """Something that the user can act on. It is shown without a traceback."""

    exit_status = 3

    def __init__(self, cause: str, cure: str = "") -> None:
        cause, cure = mask_message(cause), mask_message(cure)
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.cause}\n{self.cure}".strip()


class UsageError(BisectorError):
    """A wrong argument or a bad recipe."""

    exit_status = 2


class MachineError(BisectorError):
    """The machine or the network failed. This never says anything about a revision."""


class TransientError(MachineError):
    """A failure that may be temporary, so that it is worth retrying."""


class DiskFullError(MachineError):
    def __init__(self, cause: str = "The disk is full.", cure: str = "") -> None:
        super().__init__(
            cause,
            cure
            or "Free some space (`bisector cache prune` helps), then repeat the command: "
            "it goes on from the last observation.",
        )

    @classmethod
    def holding(cls, path: Path) -> "DiskFullError":
        """Make the error for the disk that holds a path, with other advice for a full TMPDIR."""
        temporary = Path(tempfile.gettempdir())
        if temporary not in (path, *path.parents) or shutil.disk_usage(temporary).free > 512 << 20:
            return cls(f"The disk is full at {path}.")
        return cls(
            f"The disk is full at {path}, in the temporary folder.",
            "Free some space there, or set TMPDIR to a folder on a larger disk. Then repeat the "
            "command: it goes on from the last observation.",
        )


@contextmanager
def from_os_error() -> Iterator[None]:
    """Convert an OSError into the matching BisectorError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(f"The disk is full. {where}".strip(": ")) from error
        cause = f"{where}{error.strerror or error}."
        if error.errno in (errno.ENOTDIR, errno.EEXIST, errno.EISDIR, errno.ENAMETOOLONG):
            raise UsageError(cause, "Give --cache and --out folders, not files.") from error
        raise MachineError(cause, "Check that --cache and --out can be written.") from error


def did_you_mean(wrong: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest choice, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(wrong.casefold(), by_folded, n=1, cutoff=0.5)
    return f"Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""
