"""Matches signatures against a run's output, without ever blocking the run.

A pattern that repeats something can take minutes on one long line, and Python cannot interrupt it.
Such patterns are matched in a child process, and only where their literal text occurs.
"""

import pickle
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from re import _parser  # type: ignore[attr-defined]

PATIENCE_SECONDS = 20
# A signature may span lines, and the output arrives in pieces.
_OVERLAP = 8192
_MOST_WAITING = 4000
_LEADING_WILDCARD = re.compile(r"^(\(\?[a-z]+\))?\^?(?:\.\*|\(\.\*\??\)(?!.*\\\d))\??(?![+*?{])")
_MATCHER = f"""
import pickle, re, signal, sys
while sys.stdin.buffer.peek(1):
    pattern, text = pickle.load(sys.stdin.buffer)
    signal.alarm({PATIENCE_SECONDS})
    found = pattern.search(text)
    signal.alarm(0)
    print(found.start() if found else -1, flush=True)
"""


class Signatures:
    """Watches a run's output as it arrives, so that a match counts even if the log is cut."""

    def __init__(self, patterns: Sequence[str]) -> None:
        # Whatever `.*heap` finds, `heap` finds too, and in linear time.
        shortened = [_LEADING_WILDCARD.sub(r"\1", pattern) for pattern in patterns]
        self.patterns = [re.compile(pattern, re.MULTILINE) for pattern in shortened]
        self.matched: str | None = None
        self.pattern = ""
        """The one that matched."""
        self.gave_up = False
        """Whether some output could not be searched in time."""
        self._literals = [_required_text(pattern) for pattern in self.patterns]
        self._recent = ""
        self._thread = ThreadPoolExecutor(1)
        self._child: subprocess.Popen[bytes] | None = None
        self._waiting: deque[Future[None]] = deque()

    def __call__(self, piece: str) -> bool:
        """Search the next piece of output, and return whether a signature has matched."""
        if piece and self.patterns and self.matched is None:
            text = self._recent + piece
            for pattern, literal in zip(self.patterns, self._literals, strict=True):
                if literal in (text.casefold() if pattern.flags & re.IGNORECASE else text):
                    self._search(pattern, text)
            # Keep whole lines, or `^` would match in the middle of one.
            self._recent = text[text.rfind("\n", 0, max(len(text) - _OVERLAP, 0)) + 1 :]
            if len(self._recent) > 4 * _OVERLAP:
                self._recent = "\0" + self._recent[-_OVERLAP:]
        return self.matched is not None

    def finish(self, patience: float = PATIENCE_SECONDS) -> None:
        """Wait for the searches that are under way, and end the child process."""
        deadline = time.monotonic() + patience
        try:
            while self._waiting and self.matched is None:
                self._waiting.popleft().result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            self.gave_up = True
        finally:
            self._waiting.clear()
            child, self._child = self._child, None
            if child:
                child.kill()
            self._thread.shutdown(cancel_futures=True)
            if child:
                with suppress(OSError), child:
                    pass

    def _search(self, pattern: re.Pattern[str], text: str) -> None:
        if not re.search(r"[*+{]", re.sub(r"\\.", "", pattern.pattern)):
            if found := pattern.search(text):
                self._record_match(pattern, text, found.start())
            return
        while self._waiting and self._waiting[0].done():
            self._waiting.popleft()
        if len(self._waiting) > _MOST_WAITING:
            self.gave_up = True
            return
        if not self._child:
            command = [sys.executable, "-I", "-S", "-c", _MATCHER]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        self._waiting.append(self._thread.submit(self._search_in_child, self._child, pattern, text))

    def _search_in_child(
        self, child: subprocess.Popen[bytes], pattern: re.Pattern[str], text: str
    ) -> None:
        assert child.stdin
        assert child.stdout
        try:
            pickle.dump((pattern, text), child.stdin)
            child.stdin.flush()
            if (start := int(child.stdout.readline())) >= 0:
                self._record_match(pattern, text, start)
        except (OSError, ValueError):
            self.gave_up = True

    def _record_match(self, pattern: re.Pattern[str], text: str, position: int) -> None:
        if self.matched is None:
            self.pattern = pattern.pattern
            start = text.rfind("\n", 0, position) + 1
            self.matched = text[max(start, position - 100) :].partition("\n")[0]


def _required_text(pattern: re.Pattern[str]) -> str:
    """Return the longest literal text that every match of a pattern contains."""
    runs = [""]
    for operation, value in _parser.parse(pattern.pattern):
        if operation is _parser.LITERAL and value < 128:
            runs[-1] += chr(value)
        else:
            runs.append("")
    longest = max(runs, key=len)
    return longest.casefold() if pattern.flags & re.IGNORECASE else longest
