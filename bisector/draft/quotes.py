"""Compare what a run prints with what a report quotes, which is seldom spelt quite the same."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

from bisector.draft.check import Step, read_steps

LONGEST_LINE = 2000
_NOTE_OR_PLACE = re.compile(r" +(?:#|<-+) .*|^[\w./-]+(?::\d+)+:?(?= )|^(?:\w+\.)+(?=\w+: )")
_STYLE_OF_OBJECT = re.compile(r"\bu(?=['\"])|\b(?:[a-z_]\w*\.)+(?=\w+\()|['\"\s]|,(?=\s*[])}])")


class Quotes:
    """Outputs that a report shows. One that follows `>>> statement` counts only for that."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.outputs = [steps for text in texts if (steps := [*filter(tells, read_steps(text))])]
        self.texts = [step.text for steps in self.outputs for step in steps]
        self._spellings = {
            (step.source, spelling)
            for steps in self.outputs
            for step in steps
            for line in (step.text, *step.text.split("\n"))
            for spelling in _spellings(line)
        }

    def closeness(self, source: str, line: str) -> int:
        """Return 2 if the line is quoted as it is, 1 if it is spelt otherwise, and else 0."""
        spellings = enumerate(_spellings(line))
        found = [at for at, each in spellings if {(source, each), ("", each)} & self._spellings]
        return 0 if not found else 1 if found[0] else 2

    def reproduced(self, steps: list[Step]) -> list[bool]:
        """Say for each output whether a run has printed all of it."""

        def is_printed(quote: Step) -> bool:
            texts = [step.text for step in steps if step.text and quote.source in ("", step.source)]
            # A value such as False could come from any statement, so only the last counts.
            texts = texts if quote.source or len(quote.text) > len("False") else texts[-1:]
            return any(_holds(text, quote.text) for text in (*texts, "\n".join(texts)))

        return [all(map(is_printed, quotes)) for quotes in self.outputs]


def tells(step: Step) -> bool:
    """Whether a step may tell of the bug, unlike one that prints only itself."""
    is_echo = _spellings(step.text)[-1:] == _spellings(step.source)[-1:]
    return bool(step.text.strip()) and not is_echo


def _holds(output: str, quote: str) -> bool:
    """Whether the quote's lines are there in a row. Blank lines and indentation may be the bug."""

    def is_same(one: str, other: str) -> bool:
        return not {*_spellings(one)}.isdisjoint(_spellings(other)) or one.strip() == other.strip()

    def indents(lines: list[str]) -> list[int]:
        widths = [len(line) - len(line.lstrip()) for line in lines if line.strip()]
        return [width - widths[0] for width in widths]

    lines, wanted = output.split("\n"), quote.split("\n")
    rows = (lines[at : at + len(wanted)] for at in range(len(lines) - len(wanted) + 1))
    return is_same(output, quote) or any(
        all(map(is_same, row, wanted)) and indents(row) == indents(wanted) for row in rows
    )


def _spellings(line: str) -> list[str]:
    """Return a line, and then the same without a remark, its quotes or an object's styling."""
    line = line[:LONGEST_LINE].strip()
    plain = _NOTE_OR_PLACE.sub("", line).strip()
    unquoted = ""
    if re.match(r"[ub]?['\"]", plain):
        plain = plain.lstrip("ub").replace(r"\r\n", r"\n")
        unquoted = plain[1:-1]  # Backticks take the place of the quotes.
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            plain = str(ast.literal_eval(plain)).strip("\n")
    if re.match(r"[\w.]*\(|[\[{]", plain):
        plain = _STYLE_OF_OBJECT.sub("", plain)
    elif re.search(r"\w \w+ \w", plain):
        plain = plain.removesuffix(".")  # A sentence is often quoted without its end.
    return [each for each in (line, unquoted, plain) if each]
