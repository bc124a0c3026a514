"""Matches signatures against a run's output, without holding up the run."""

import re
import time
from collections.abc import Sequence

import regex

PATIENCE_SECONDS = 20
# A search that takes longer waits for the run's end, or the run would block on its output.
_PROMPT_SECONDS = 0.2
_MOST_PUT_OFF = 4000
# A signature may span lines, and the output arrives in pieces.
_OVERLAP = 8192
_LEADING_WILDCARD = re.compile(r"^(\(\?[a-z]+\))?\^?(?:\.\*|\(\.\*\??\)(?!.*\\\d))\??(?![+*?{])")
_FUZZY_BRACE = re.compile(r"(?<!\\)\{(?=[deis][,:<}])")


class Signatures:
    """Watches a run's output as it arrives, so that a match counts even if the log is cut."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = [_compile(pattern) for pattern in patterns]
        self.matched: str | None = None
        """The line that matched."""
        self.pattern = ""
        """The signature that it matched."""
        self.gave_up = False
        """Whether some output could not be searched in time."""
        self._recent = ""
        self._put_off: list[tuple[regex.Pattern[str], str]] = []

    def __call__(self, piece: str) -> bool:
        """Search the next piece of output, and return whether a signature has matched."""
        if piece and self.patterns and self.matched is None:
            text = self._recent + piece
            slow = {pattern for pattern, _ in self._put_off}
            for pattern in self.patterns:
                if pattern in slow or not self._search(pattern, text, _PROMPT_SECONDS):
                    self._put_off.append((pattern, text))
            self.gave_up |= len(self._put_off) > _MOST_PUT_OFF
            del self._put_off[:-_MOST_PUT_OFF]
            # Keep whole lines, or `^` would match in the middle of one.
            self._recent = text[text.rfind("\n", 0, max(len(text) - _OVERLAP, 0)) + 1 :]
            if len(self._recent) > 4 * _OVERLAP:
                self._recent = "\0" + self._recent[-_OVERLAP:]
        return self.matched is not None

    def finish(self, patience: float = PATIENCE_SECONDS) -> None:
        """Make the searches that were put off, the latest output first."""
        deadline = time.monotonic() + patience
        while self._put_off and self.matched is None:
            seconds = deadline - time.monotonic()
            if seconds <= 0 or not self._search(*self._put_off.pop(), seconds):
                self.gave_up = True
                break

    def _search(self, pattern: "regex.Pattern[str]", text: str, seconds: float) -> bool:
        """Record the first match, and return whether the search ended in time."""
        try:
            found = pattern.search(text, timeout=seconds)
        except TimeoutError:
            return False
        if found and self.matched is None:
            start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 100)
            self.matched, self.pattern = text[start:].partition("\n")[0], pattern.pattern
        return True


def _compile(pattern: str) -> "regex.Pattern[str]":
    # Whatever `.*heap` finds, `heap` finds too, and in linear time.
    pattern = _LEADING_WILDCARD.sub(r"\1", pattern)
    # To `re`, whose syntax signatures have, `{e}` is plain text. To `regex` it allows errors.
    return regex.compile(_FUZZY_BRACE.sub(r"\\{", pattern), regex.MULTILINE)
