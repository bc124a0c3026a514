"""Reads text in any common encoding, and quickly refuses files that are too large or binary."""

import logging
import os
import re
import stat
from pathlib import Path

from bisector.errors import UsageError, did_you_mean
from bisector.text import format_size

# It would print a warning about an empty file, which our callers report themselves.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_text(path: Path, what: str, limit: int) -> str:
    """Read a regular file as text. `what` names it in errors: "recipe", for instance."""
    return decode(read_bytes(path, what, limit), f"The {what} {path}")


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    try:
        # Opening a pipe would wait for a writer, and a device may never end.
        if not stat.S_ISREG(path.stat().st_mode):
            kind = "a folder" if path.is_dir() else "a pipe, socket or device"
            raise UsageError(f"The {what} {path} is {kind}.", "Give an ordinary text file.")
        with path.open("rb") as file:
            return within_limit(file.read(limit + 1), f"The {what} {path}", limit)
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"The {what} {path} does not exist.", nearest_path(path)) from None
    except OSError as error:
        raise UsageError(f"The {what} {path} cannot be read: {error.strerror}.") from None


def within_limit(content: bytes, subject: str, limit: int) -> bytes:
    """Return the content, or raise UsageError if it is longer than `limit` bytes."""
    if len(content) > limit:
        raise UsageError(
            f"{subject} is larger than the limit of {format_size(limit)}.",
            "Check that it is the right file, or cut it down.",
        )
    return content


def decode(content: bytes, subject: str) -> str:
    """Return the text, with Unix line ends and no byte-order mark."""
    from bs4.dammit import UnicodeDammit  # Slow to import, and not every command reads text.

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup
    text = (text or "").rstrip("\0\x1a")  # Padding, and the end-of-file mark of DOS.
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise UsageError(f"{subject} is not plain text.", "Save it as plain text, in UTF-8.")
    return re.sub("\r\r?\n|\r", "\n", text.replace("\ufeff", ""))


def nearest_path(missing: Path) -> str:
    """Suggest a correction for the first part of a path that does not exist."""
    while missing.parent != missing and not exists(missing.parent):
        missing = missing.parent
    try:
        names = [child.name for child in missing.parent.iterdir()]
    except OSError:
        names = []
    return did_you_mean(missing.name, names) or "Correct the path."


def exists(path: Path | str) -> bool:
    """Whether a path exists. Unlike Path.exists, it never raises for a long or odd name."""
    return os.path.exists(path)  # noqa: PTH110
