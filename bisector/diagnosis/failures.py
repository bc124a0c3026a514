"""A failure as data: read one from a run, tell whether two are the same bug, and quote one."""

import re
import signal
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from bisector.diagnosis.build_log import build_errors, first_error
from bisector.diagnosis.symptoms import (
    HEAP_MESSAGES,
    VARYING,
    Kind,
    gist,
    reports_an_error,
    symptoms,
    telling_message,
)
from bisector.model import Failure, Observation, Obstacle, TestResult
from bisector.sandbox.command import Completed
from bisector.text import one_line

_SIGNAL_NAMES = {128 + number: number.name for number in signal.Signals}
_MEMORY_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL")
_MEMORY_ERROR = re.compile(
    "|".join(
        ["Segmentation fault|Bus error|SIGSEGV|^SIG(BUS|ILL|ABRT(: Aborted)?$)", *HEAP_MESSAGES]
    )
)
# From here on a status is the shell's, a signal, or a script's way to stop `git bisect run`.
_FIRST_SPECIAL_STATUS = 126
_LONGEST_MESSAGE = 300
_MOST_ERRORS = 20

_NUMBER = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{7,}\b|\d+(\.\d+)?")
_PLACEHOLDERS = {"address": "0x…", "time": "TIME", "folder": "…/", "number": "N"}
_VARIES = "…"
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b")
_POSITION = re.compile(r"\S*\.\w+(?::(?:\d+|N))+:?|\S*\.\w+\(\d+(?:,\d+)?\):?")
_VALUE = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*/\S*|\w*\d\w*""")
_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*\"""")
_LEAST_SIMILARITY = 0.6
_SHORTEST_RANDOM_TOKEN = 8

_DETAIL = re.compile(
    r"stopped at the limit on (?P<limit>.*)"
    r"|(?:(?:SIG[A-Z0-9]+|exit status \d+|(?P<test>the test failed))(?:: |$))?(?P<message>.*)",
    re.DOTALL,
)
_LAST_LINES = 2000
_WARNING = re.compile(r"(?i)\bwarn|warning\b")


def read_failure(done: Completed) -> Failure:
    """Read how a command failed."""
    if done.exceeded:
        return Failure(done.status, limit=done.exceeded)
    message, is_error = telling_message(done.output)
    return Failure(done.status, message=one_line(message, _LONGEST_MESSAGE), is_error=is_error)


def read_build_failure(log: str, status: int) -> Failure:
    """Read how a build failed. Its first error is the telling one."""
    errors = tuple(dict.fromkeys(build_errors(log)))[:_MOST_ERRORS]
    message = first_error(log)
    is_error = bool(errors) or reports_an_error(message)
    return Failure(status, message=message, is_error=is_error, build_errors=errors)


def failure_of_tests(results: Iterable[TestResult]) -> Failure | None:
    """Return the failure of the tests that failed, if any did."""
    if not (failed := [result for result in results if result.has_failed]):
        return None
    names, message = tuple(result.name for result in failed), failed[0].message
    return Failure(1, tests=names, message=message, is_error=reports_an_error(message))


def failure_of(seen: Observation) -> Failure:
    """Return a run's failure. Where none was stored, it is read from the run's one line."""
    if seen.failure:
        return seen.failure
    parts = _DETAIL.fullmatch(seen.detail)
    assert parts
    message = parts["message"] or ""
    is_error = bool(parts["test"]) or reports_an_error(message)
    return Failure(seen.status, parts["limit"] or "", message=message, is_error=is_error)


def are_alike(one: Failure, other: Failure) -> bool:
    """Whether two failures may be the same bug. The firmest fact that both have decides."""
    if one.signature and other.signature:
        return True  # The user has said that each signature is the bug.
    if one.limit or other.limit:
        return one.limit == other.limit
    if one.build_errors and other.build_errors:
        return not _error_names(one).isdisjoint(_error_names(other))
    if one.tests and other.tests:
        return _fail_the_same_test(one, other)
    if _is_memory_error(one) or _is_memory_error(other):
        return _is_memory_error(one) and _is_memory_error(other)
    if one.status != other.status:
        is_plain = max(one.status, other.status) < _FIRST_SPECIAL_STATUS
        if not (is_plain and one.is_error and other.is_error):
            return False
    return _messages_agree(one, other)


def are_closely_alike(one: Failure, other: Failure) -> bool:
    """Whether two failures also say the same, errors or not, and quote the same names."""
    if one.signature or one.build_errors or _is_memory_error(one):
        return are_alike(one, other)
    names = [set(_QUOTED.findall(each.message)) for each in (one, other)]
    has_same_names = names[0] == names[1] or _VARIES in one.message + other.message
    as_errors = (replace(each, is_error=True) for each in (one, other))
    return one.status == other.status and has_same_names and are_alike(*as_errors)


def common_failure(failures: Sequence[Failure]) -> Failure:
    """Return the first of some runs' failures, with "…" for the words that vary between them."""
    first = failures[0]
    if _is_memory_error(first):
        return first  # Its other forms are other messages, and not this one with other values.
    words = first.message.split()
    for other in failures[1:]:
        others = other.message.split()
        if len(others) == len(words) and other.tests[:1] == first.tests[:1]:
            pairs = zip(words, others, strict=True)
            kept = [word if word == same else _VARIES for word, same in pairs]
            if are_alike(first, other) or kept.count(_VARIES) == 1:
                words = kept
    return replace(first, message=" ".join(words))


def quote(failures: Sequence[Failure]) -> str:
    """Say in one line how some runs of a revision failed. What all of them print is kept."""
    failure = common_failure(failures)
    message = "" if failure.message == _VARIES else failure.message
    if failure.signature or failure.build_errors:
        return message
    if failure.tests:
        others = f" and {len(failure.tests) - 1} more" if failure.tests[1:] else ""
        return ": ".join(filter(None, [f"{failure.tests[0]}{others} failed", message]))
    if failure.limit or not message:
        return _ending(failure)
    # A line that was merely printed last does not say that the run failed, and none says how.
    is_whole = failure.is_error and failure.status not in _SIGNAL_NAMES
    return message if is_whole else f"{message} ({_ending(failure)})"


def summarize(failure: Failure) -> str:
    """Say in one line how a run failed, without what may vary. Equal failures give equal text."""
    return ending_and_message(replace(failure, message=summarize_line(failure.message)))


def ending_and_message(failure: Failure) -> str:
    """Say how a run ended, and then what it printed. Comparisons read the signal back from this."""
    return ": ".join(filter(None, [_ending(failure), failure.message]))


def summarize_line(line: str) -> str:
    if not (found := symptoms(line)):
        return one_line(_NUMBER.sub("N", line[:1000]), 160)
    return one_line(VARYING.sub(lambda each: _PLACEHOLDERS[str(each.lastgroup)], gist(found[0])))


def _ending(failure: Failure) -> str:
    """Say how a run ended: by a limit, a signal or its exit status."""
    if failure.limit:
        return f"stopped at the limit on {failure.limit}"
    return _SIGNAL_NAMES.get(failure.status, f"exit status {failure.status}")


def _is_memory_error(failure: Failure) -> bool:
    """One such error shows in many ways, from run to run and from build to build."""
    name = _SIGNAL_NAMES.get(failure.status)
    is_bare_abort = name == "SIGABRT" and (failure.message == "Aborted" or not failure.is_error)
    return name in _MEMORY_SIGNALS or is_bare_abort or bool(_MEMORY_ERROR.search(failure.message))


def _fail_the_same_test(one: Failure, other: Failure) -> bool:
    # The message is the first test's. A test keeps its own name when its file is moved.
    if one.tests[0].rpartition("::")[2] == other.tests[0].rpartition("::")[2]:
        shared = set(one.tests[1:]) & set(other.tests[1:])
        are_crashes = _is_memory_error(one) and _is_memory_error(other)
        return bool(shared) or are_crashes or _messages_agree(one, other)
    return not set(one.tests).isdisjoint(other.tests)


def _error_names(failure: Failure) -> set[str]:
    """A build's errors are steady, so the names in them count. Their places do not."""
    plain = (re.sub(r"\S*/|\d+", "", _POSITION.sub("", error)) for error in failure.build_errors)
    return {" ".join(error.split()) for error in plain}


def _messages_agree(one: Failure, other: Failure) -> bool:
    """Compare leniently, as values and paths change from run to run and between revisions."""
    if not (one.is_error and other.is_error):
        return True
    if _EXCEPTION.findall(one.message)[:1] != _EXCEPTION.findall(other.message)[:1]:
        return False
    words, others = _words(one.message), _words(other.message)
    if len(words) == len(others):
        words = [b if _may_be_one_value(a, b) else a for a, b in zip(words, others, strict=True)]
    words, others = sorted([words, others])  # The ratio depends on their order.
    return SequenceMatcher(None, words, others).ratio() >= _LEAST_SIMILARITY


def _words(message: str) -> list[str]:
    return re.findall(rf"\w+|{_VARIES}", _VALUE.sub("N", _POSITION.sub("", message)))


def _may_be_one_value(word: str, other: str) -> bool:
    return _VARIES in (word, other) or len(word) == len(other) >= _SHORTEST_RANDOM_TOKEN


def obstacles_before_failure(done: Completed) -> tuple[Obstacle, ...]:
    """Keep the refusals that may have caused a failure, and not those that only followed it.

    A program that has failed goes looking for sources, symbols and crash reporters. The words
    decide only where the failure begins. In doubt that is late, which can cost a name but blames
    nobody.
    """
    if done.status == 0 or done.exceeded or not done.lines_after:
        return done.obstacles
    lines = done.output.removesuffix("\n").split("\n")[-_LAST_LINES:]
    length = len(lines) - _start_of_failure(lines, has_crashed=done.status > 128)
    return tuple(each for each in done.obstacles if done.lines_after.get(each, length) >= length)


def _start_of_failure(lines: list[str], *, has_crashed: bool) -> int:
    """The first line of a crash's report, or else of the last error: earlier ones were survived."""
    for number, line in enumerate(lines):
        for found in symptoms(line):
            is_fatal = found.kind is Kind.SANITIZER and "Sanitizer" in found.message
            if is_fatal or (has_crashed and found.kind <= Kind.SIGNAL):
                return number
    for number in reversed(range(len(lines))):
        if reports_an_error(lines[number]) and not _WARNING.search(lines[number]):
            return _start_of_traceback(lines, number)
    return len(lines)


def _start_of_traceback(lines: list[str], last: int) -> int:
    first = next((n for n in reversed(range(last)) if not lines[n].startswith(" ")), last)
    return first if lines[first].startswith("Traceback (") else last
