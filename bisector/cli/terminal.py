"""Describes progress events in words, and prints them as plain lines on standard error."""

import sys
import time
from contextlib import suppress

from bisector.model import Observation, Outcome, Target
from bisector.progress import Answered, Event, Message, Narrowed, Observed, Progress, Step
from bisector.text import count, format_duration, one_line

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_REPEATS = 30
_VERBS = {
    Outcome.PASS: "passes",
    Outcome.BUG: "shows the bug",
    Outcome.OTHER: "fails otherwise",
    Outcome.UNTESTABLE: "cannot be tested",
}


def describe_search(state: Narrowed) -> str:
    parts = [f"{count(state.commits_left, 'commit')} left"]
    if percent := int(state.confidence * 100):
        parts.append(f"the likeliest at {percent}%")
    return ", ".join([*parts, f"about {format_duration(state.seconds_left)} to go"])


def describe_answer(answer: Answered) -> str:
    verb = "broken" if answer.kind == "first-bad" else "fixed"
    state = "verified" if answer.is_verified else "unverified"
    claim = verb.capitalize() if answer.is_verified else f"Probably {verb}"
    return f"{claim} by {answer.commit[:10]} ({state}): {answer.subject}"


def describe_observation(seen: Observation) -> tuple[str, str, str]:
    """Describe an observation in three parts: its target, a verb, and the rest of the line."""
    how = []
    if seen.grade.is_proof:
        how.append("verifying")
    if seen.slim:
        how.append("slim")
    rest = f" ({', '.join(how)})" if how else ""
    if seen.value is not None:
        return str(Target.from_key(seen.revision)), "measures", f" {seen.value:,.10g}{rest}"
    if not seen.is_usable:
        rest += f": {seen.detail}"
    return str(Target.from_key(seen.revision)), _VERBS[seen.outcome], rest


class PlainProgress(Progress):
    """Prints progress as occasional lines, for a log."""

    def __init__(self) -> None:
        self._printed_at = 0.0
        self._step = ""
        self._commits_left = 0

    def show(self, event: Event) -> None:
        match event:
            case Message(text, is_warning):
                self._print(f"Warning: {text}" if is_warning else text)
            case Observed(seen):
                target, verb, rest = describe_observation(seen)
                self._print(f"{target} {verb}{rest}")
            case Answered():
                self._print(describe_answer(event))
            case Step():
                self._show_step(event)
            case Narrowed(commits_left):
                # The range changes a little with each rerun, so print only large changes.
                if not 0.6 < commits_left / max(self._commits_left, 0.1) < 5:
                    self._commits_left = commits_left
                    self._print(f"  {describe_search(event)}")

    def _show_step(self, step: Step) -> None:
        is_new = step.text != self._step
        pause = _SECONDS_BETWEEN_LINES if is_new else _SECONDS_BETWEEN_REPEATS
        if (is_new and step.is_slow) or time.monotonic() - self._printed_at > pause:
            self._step = step.text
            self._print(f"{step.text} ({step.done} of {step.total})" if step.total else step.text)

    def _print(self, text: str) -> None:
        self._printed_at = time.monotonic()
        with suppress(OSError):  # A full or closed log must not end the search.
            print(one_line(text, 1000), file=sys.stderr, flush=True)
