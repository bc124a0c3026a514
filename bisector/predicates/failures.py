"""Tell whether two failures are the same bug, for a repro that has no signature."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from bisector.diagnosis.symptoms import HEAP_MESSAGES

# One memory error shows as any of these, from run to run and from build to build.
_CRASH = re.compile("|".join([r"^SIG(SEGV|BUS|ILL|ABRT)$|Segmentation fault", *HEAP_MESSAGES]))
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b")
_VALUE = re.compile(r"""'[^']*'|"[^"]*"|\S*/\S*|\d+""")
_LEAST_SIMILARITY = 0.6
_LIMIT = "stopped at the limit"


def resembles(failure: str, others: Iterable[str]) -> bool:
    """Whether a failure looks like the same bug as any of the others."""
    return any(_are_alike(failure, other) for other in others)


def overlap(these: Iterable[str], those: Collection[str]) -> bool:
    """Whether any of these failures resembles any of those."""
    return any(resembles(failure, those) for failure in these)


def is_wording_unsteady(by_revision: Collection[set[str]]) -> bool:
    """Whether the message changes from run to run or at every revision, and so tells nothing."""
    failing = [failures for failures in by_revision if failures]
    wordings = [failure for failures in failing for failure in failures]
    if len({_split(failure)[0] for failure in wordings}) > 1:
        return False
    if any(not resembles(max(failures), [min(failures)]) for failures in failing):
        return True
    distinct: list[str] = []
    for failure in wordings:
        if not resembles(failure, distinct):
            distinct.append(failure)
    return len(distinct) >= max(len(failing), 3)


def _split(failure: str) -> tuple[str, str]:
    """Split a failure into how the run ended and its message."""
    ending, _, message = failure.partition(": ")
    return ending, message


def _are_alike(one: str, other: str) -> bool:
    """Compare two failures leniently, since values and paths change between revisions."""
    if one.startswith(_LIMIT) or other.startswith(_LIMIT):
        return one == other
    if _is_crash(one) and _is_crash(other):
        return True
    (ending, message), (other_ending, other_message) = _split(one), _split(other)
    if ending.startswith("SIG") != other_ending.startswith("SIG"):
        return False
    if _EXCEPTION.findall(message)[:1] != _EXCEPTION.findall(other_message)[:1]:
        return False
    words, other_words = (
        re.findall(r"\w+", _VALUE.sub("N", text)) for text in (message, other_message)
    )
    return SequenceMatcher(None, words, other_words).ratio() >= _LEAST_SIMILARITY


def _is_crash(failure: str) -> bool:
    ending, message = _split(failure)
    if ending == "SIGABRT" and message:
        return bool(_CRASH.search(message))  # Otherwise it is an assertion, which says what failed.
    return bool(_CRASH.search(ending) or _CRASH.search(message))
