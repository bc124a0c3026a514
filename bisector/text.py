"""Text for people: untrusted text made safe to show, and durations, sizes and counts."""

import math
import re
from collections.abc import Sequence

FEW = 3
"""How many items of a list are named in a sentence. Stored runs have such sentences."""

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # titles, links and other strings
    r"|\x1b[ -/]*[0-~]"
)
# Control characters, overrides of the writing direction, and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*"


def printable(text: str) -> str:
    """Remove escape sequences, normalise line ends, and replace other control characters."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("\ufffd", _ESCAPES.sub("", lines))


def one_line(text: str, limit: int = 200) -> str:
    """Collapse text into one printable line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def head_and_tail(text: str, limit: int) -> str:
    """Shorten long text by leaving out its middle."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def parse_duration(value: object) -> float:
    """Return the seconds in a number, or in text such as "90", "5m" or "1h 30m"."""
    text = str(value).strip().lower()
    seconds = 0.0
    if re.fullmatch(r"[\d.a-z\s]{1,40}", text) and not re.sub(_AMOUNT, "", text):
        for amount, unit in re.findall(_AMOUNT, text):
            scale = _SECONDS.get(unit or "s") or _SECONDS.get(unit.removesuffix("s"), math.nan)
            seconds += float(amount) * scale
    if not seconds > 0:
        raise ValueError(f"'{value}' is not a positive duration, such as 90, '45s', '5m' or '6h'")
    return seconds


def parse_size(value: object) -> int:
    """Return the bytes in a number, or in text such as "500M" or "2 GiB"."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?)\s*([kmgt]?)(?:i?b)?", str(value).strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a size, such as '500M' or '4G'")
    return int(float(match[1]) * _BYTES[match[2]])


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def some_of(items: Sequence[str]) -> str:
    """List the first few, as in "a, b, c and 12 more"."""
    shown = ", ".join(items[:FEW])
    return f"{shown} and {len(items) - FEW:,} more" if len(items) > FEW else shown


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 run" and "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
