"""Shows progress on standard error: a live view on a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bisector.progress import Answered, Event, Message, Narrowed, Observed, Progress, Working
from bisector.report.terminal import describe_answer, describe_observation, describe_search
from bisector.text import one_line

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_REPEATS = 30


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
            case Working():
                self._show_step(event)
            case Narrowed(commits_left):
                # The range changes a little with each rerun, so print only large changes.
                if not 0.6 < commits_left / max(self._commits_left, 0.1) < 5:
                    self._commits_left = commits_left
                    self._print(f"  {describe_search(event)}")

    def _show_step(self, step: Working) -> None:
        is_new = step.text != self._step
        pause = _SECONDS_BETWEEN_LINES if is_new else _SECONDS_BETWEEN_REPEATS
        if (is_new and step.is_slow) or time.monotonic() - self._printed_at > pause:
            self._step = step.text
            self._print(f"{step.text} ({step.done} of {step.total})" if step.total else step.text)

    def _print(self, text: str) -> None:
        self._printed_at = time.monotonic()
        with suppress(OSError):  # A full or closed log must not end the search.
            print(one_line(text, 1000), file=sys.stderr, flush=True)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield PlainProgress()
        return
    from bisector.cli.live import LiveProgress

    with LiveProgress() as progress:
        yield progress
