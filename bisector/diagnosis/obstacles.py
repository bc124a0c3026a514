"""Tell the refusals that may have caused a failure from those that only followed it.

A program that has failed goes looking for sources, symbols and crash reporters. The words decide
only where the failure begins. In doubt it begins late, which can cost a name but blames nobody.
"""

import re

from bisector.diagnosis.symptoms import Kind, reports_an_error, symptoms
from bisector.model import Obstacle
from bisector.sandbox.command import Completed

_LAST_LINES = 2000
_WARNING = re.compile(r"(?i)\bwarn|warning\b")


def obstacles_before_failure(done: Completed) -> tuple[Obstacle, ...]:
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
