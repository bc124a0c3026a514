"""Choose the part of a diff to show: the function or the file that the crash or the hints name.

The diff comes from `git diff --function-context`, so each hunk holds whole functions. To git a
new file or a class is one function, so a name's own lines are cut out by their indentation.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Literal

from bisector.diagnosis.hints import bare_names, names_file
from bisector.recipe.schema import Hints
from bisector.search.priors import is_documentation, suspicion_of
from bisector.text import printable

Pointer = Literal["crash", "hints"]

_DIFF_CHARACTERS = 8000
_START_CHARACTERS = 3000
_WHOLE_LINES = 30
_CONTEXT_LINES = 3
_COMMENT = re.compile(r".\s*(/\*|\*\s|//|#\s)")
_OPENING = re.compile(r"\+(/[*/]|#(?![a-z])|\s|$)")
_LICENCE = re.compile(r"licen[sc]e|copyright|SPDX", re.IGNORECASE)


@dataclass(frozen=True)
class _Hunk:
    file_header: str
    old_start: int
    new_start: int
    lines: list[str]
    """Each with its sign."""
    heading: str = ""

    @property
    def path(self) -> str:
        return self.file_header.partition("\n")[0].rstrip('"').rpartition(" b/")[2]

    @property
    def changes(self) -> list[int]:
        return [at for at, line in enumerate(self.lines) if line.startswith(("+", "-"))]

    def cut(self, start: int, stop: int | None = None) -> "_Hunk":
        old, new = _count_sides(self.lines[:start])
        lines = self.lines[start:stop]
        return _Hunk(self.file_header, self.old_start + old, self.new_start + new, lines)

    def trimmed(self) -> Iterator["_Hunk"]:
        """Keep a short function whole. Of a long one keep the changes, headed by its first line."""
        if len(self.lines) <= _WHOLE_LINES:
            yield self
            return
        near = {at + by for at in self.changes for by in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
        for is_near, group in groupby(range(len(self.lines)), key=near.__contains__):
            if is_near and (places := list(group)):
                above = [line for line in self.lines[: places[0]] if line[1:].strip()[:1].isalpha()]
                head = min(reversed(above), key=_indent, default="")
                heading = f" {head[1:].strip()[:80]}".rstrip()
                yield replace(self.cut(places[0], places[-1] + 1), heading=heading)

    def __str__(self) -> str:
        old, new = _count_sides(self.lines)
        header = f"@@ -{self.old_start},{old} +{self.new_start},{new} @@{self.heading}"
        return "\n".join([header, *self.lines, ""]) if self.lines else ""


def select_excerpt(diff: str, crash: Hints, given: Hints) -> tuple[str, Pointer | None]:
    """Return the excerpt, and which of the crash and the recipe's hints has pointed there.

    With no named function or file it is the diff's start, with code before tests and documentation.
    """
    hunks = list(map(_without_licence, _parse(diff)))
    code = [hunk for hunk in hunks if not is_documentation(hunk.path)]
    sources: dict[Pointer, Hints] = {"crash": crash, "hints": given}
    for pointer, hints in sources.items():
        names = dict.fromkeys(name for each in hints.functions for name in bare_names([each]))
        if found := [block for name in names for block in _blocks_naming(name, code)]:
            return _write(found), pointer
    for pointer, hints in sources.items():
        if found := [hunk for hunk in hunks if names_file(hints, hunk.path)]:
            return _write(found), pointer
    hunks.sort(key=lambda hunk: -suspicion_of(hunk.path, None))
    return shorten(_write(hunks), _START_CHARACTERS), None


def shorten(diff: str, limit: int = _DIFF_CHARACTERS) -> str:
    """Make a diff printable, and cut it at the end of a line if it is long."""
    if len(diff) > limit:
        diff = diff[:limit].rpartition("\n")[0] + "\n[…]\n"
    return printable(diff)


def _parse(diff: str) -> Iterator[_Hunk]:
    for section in re.split(r"(?m)^(?=diff --git )", diff)[1:]:
        file_header, *parts = re.split(r"(?m)^@@ -(\d+)\S* \+(\d+).*\n", section)
        if not parts:
            yield _Hunk(file_header, 0, 0, [])
        for old, new, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield _Hunk(file_header, int(old), int(new), text.removesuffix("\n").split("\n"))


def _without_licence(hunk: _Hunk) -> _Hunk:
    """Drop the comments that open a new file, if they state a licence."""
    opening = list(takewhile(_OPENING.match, hunk.lines)) if not hunk.old_start else []
    is_licence = len(opening) < len(hunk.lines) and any(map(_LICENCE.search, opening))
    return hunk.cut(len(opening)) if is_licence else hunk


def _blocks_naming(name: str, hunks: list[_Hunk]) -> list[_Hunk]:
    """Find the changed blocks that start with a name: its definitions, or else its calls."""
    word = re.compile(rf"\b{name}\b")
    blocks = [
        hunk.cut(at, _end_of_block(hunk.lines, at, word))
        for hunk in hunks
        for at, line in enumerate(hunk.lines)
        if word.search(line) and not _COMMENT.match(line)
        if not (at and word.search(hunk.lines[at - 1]))
    ]
    changed = [block for block in blocks if block.changes]
    return [block for block in changed if len(block.lines) > 2] or changed


def _end_of_block(lines: list[str], start: int, word: re.Pattern[str]) -> int:
    """Find the first line that is indented no more than the block's own first."""
    for at in range(start + 1, len(lines)):
        text = lines[at][1:].strip()
        is_inside = text[:1] in "#{)" or word.search(text)
        if not is_inside and _indent(lines[at]) <= _indent(lines[start]):
            return at + text.startswith(("}", "end"))
    return len(lines)


def _write(hunks: list[_Hunk]) -> str:
    by_file: dict[str, dict[str, None]] = {}
    for hunk in hunks:
        by_file.setdefault(hunk.file_header, {}).update(dict.fromkeys(map(str, hunk.trimmed())))
    return shorten("".join(header + "".join(texts) for header, texts in by_file.items()))


def _count_sides(lines: list[str]) -> tuple[int, int]:
    signs = [line[:1] for line in lines]
    return signs.count(" ") + signs.count("-"), signs.count(" ") + signs.count("+")


def _indent(line: str) -> int:
    return len(line[1:]) - len(line[1:].lstrip())
