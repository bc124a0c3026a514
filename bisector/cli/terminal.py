"""Progress on standard error: a live view on a terminal, plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bisector.progress import Progress
from bisector.text import one_line
from bisector.units import count, format_duration

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_REPEATS = 30


def describe_search(commits_left: int, confidence: float, seconds_left: float) -> str:
    return (
        f"{count(commits_left, 'commit')} left, the likeliest at {int(confidence * 100)}%, "
        f"about {format_duration(seconds_left)} to go"
    )


class PlainProgress(Progress):
    def __init__(self) -> None:
        self._printed_at = 0.0
        self._work = ""
        self._commits_left = 0

    def say(self, text: str) -> None:
        self._printed_at = time.monotonic()
        with suppress(OSError):  # A full or closed log must not end the search.
            print(one_line(text, 1000), file=sys.stderr, flush=True)

    def warn(self, text: str) -> None:
        self.say(f"Warning: {text}")

    def working(self, text: str, done: int = 0, total: int = 0) -> None:
        pause = _SECONDS_BETWEEN_REPEATS if text == self._work else _SECONDS_BETWEEN_LINES
        is_slow_step = text != self._work and text.startswith(("Fetching", "Installing"))
        if is_slow_step or time.monotonic() - self._printed_at > pause:
            self._work = text
            self.say(f"{text} ({done} of {total})" if total else text)

    def narrowed(self, commits_left: int, confidence: float, seconds_left: float) -> None:
        # The credible range wavers with each rerun. Only a new search makes it much wider.
        if not 0.6 < commits_left / max(self._commits_left, 0.1) < 5:
            self._commits_left = commits_left
            self.say(f"  {describe_search(commits_left, confidence, seconds_left)}")


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield PlainProgress()
        return
    from bisector.cli.live import LiveProgress

    with LiveProgress() as progress:
        yield progress
