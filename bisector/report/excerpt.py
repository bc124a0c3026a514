"""Choose the part of a diff to show: the lines of the functions that the crash or the hints name.

Git heads a hunk with the last unindented line above it, which may be a class or another function,
and a new file is one hunk. So the diff comes with much context, functions are looked for in its
lines and cut out by indentation, and the context is trimmed afterwards.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from bisector.diagnosis.hints import bare_names, names_file
from bisector.recipe.schema import Hints
from bisector.search.priors import is_documentation, suspicion_of
from bisector.text import printable

Pointer = Literal["crash", "hints"]

SEARCHED_CONTEXT = 500
"""How many lines of context the diff should have, so that it holds each function's first line."""

_DIFF_CHARACTERS = 8000
_FUNCTION_LINES = 80
_CONTEXT_LINES = 3
_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@(.*)")
_HEADING = re.compile(r" [A-Za-z_]")
_COMMENT = re.compile(r"\s*(/\*|\*(\s|/|$)|//|#(\s|#|!|$)|--\s|;|<!--)")
_BLOCK_COMMENTS = {"/*": "*/", "<!--": "-->", '"""': '"""'}
_LICENCE = re.compile(r"licen[sc]e|copyright|SPDX", re.IGNORECASE)
_CALLING_WORD = re.compile(
    r"\b(return|if|else|elif|while|for|await|yield|assert|raise|throw|new)\b"
)


@dataclass(frozen=True)
class _Hunk:
    file_header: str
    old_start: int
    new_start: int
    heading: str
    lines: list[str]
    """Each with its sign."""

    @property
    def path(self) -> str:
        return self.file_header.partition("\n")[0].rstrip('"').rpartition(" b/")[2]

    @property
    def has_changes(self) -> bool:
        return any(line.startswith(("+", "-")) for line in self.lines)

    def cut(self, start: int, stop: int) -> "_Hunk":
        old, new = _count_sides(self.lines[:start])
        above = (line[1:] for line in reversed(self.lines[:start]) if _HEADING.match(line))
        heading = next((f" {line.rstrip()[:80]}" for line in above), self.heading)
        lines = self.lines[start:stop]
        return _Hunk(self.file_header, self.old_start + old, self.new_start + new, heading, lines)

    def trimmed(self) -> Iterator["_Hunk"]:
        """Split it into hunks with the usual few lines of context."""
        if not self.lines:
            yield self
        spans: list[list[int]] = []
        for at, line in enumerate(self.lines):
            if not line.startswith(("+", "-")):
                continue
            start, stop = max(at - _CONTEXT_LINES, 0), at + _CONTEXT_LINES + 1
            if spans and start <= spans[-1][1]:
                spans[-1][1] = stop
            else:
                spans.append([start, stop])
        for start, stop in spans:
            yield self.cut(start, stop)

    def __str__(self) -> str:
        if not self.lines:
            return ""
        old, new = _count_sides(self.lines)
        header = f"@@ -{self.old_start},{old} +{self.new_start},{new} @@{self.heading}"
        return "\n".join([header, *self.lines, ""])


def select_excerpt(diff: str, crash: Hints, given: Hints) -> tuple[str, Pointer | None]:
    """Return the excerpt, and which of the crash and the recipe's hints has pointed there.

    A function's own lines come first, then lines that mention it, then a named file's. With none
    of these it is the start of the diff, with code before tests and documentation.
    """
    wide = [rest for hunk in _parse(diff) if (rest := _without_licence(hunk))]
    hunks = [piece for hunk in wide for piece in hunk.trimmed()]
    sources: dict[Pointer, Hints] = {"crash": crash, "hints": given}
    for find, searched in ((_function_bodies, wide), (_mentions, hunks)):
        code = [hunk for hunk in searched if not is_documentation(hunk.path)]
        for pointer, hints in sources.items():
            found = [piece for name in _names_in_order(hints) for piece in find(code, name)]
            if found:
                return _write(found), pointer
    for pointer, hints in sources.items():
        if found := [hunk for hunk in hunks if names_file(hints, hunk.path)]:
            return _write(found), pointer
    hunks.sort(key=lambda hunk: -suspicion_of(hunk.path, None))
    # A commit may change nothing but licence headers.
    return _write(hunks or [piece for hunk in _parse(diff) for piece in hunk.trimmed()]), None


def shorten(diff: str) -> str:
    """Make a diff printable, and cut it at the end of a line if it is long."""
    if len(diff) > _DIFF_CHARACTERS:
        diff = diff[:_DIFF_CHARACTERS].rpartition("\n")[0] + "\n[…]\n"
    return printable(diff)


def _parse(diff: str) -> Iterator[_Hunk]:
    for section in re.split(r"(?m)^(?=diff --git )", diff)[1:]:
        file_header, *hunks = re.split(r"(?m)^(?=@@ )", section)
        if not hunks:
            yield _Hunk(file_header, 0, 0, "", [])
        for hunk in hunks:
            first, *lines = hunk.removesuffix("\n").split("\n")
            if header := _HUNK_HEADER.match(first):
                yield _Hunk(file_header, int(header[1]), int(header[3]), header[5], lines)


def _without_licence(hunk: _Hunk) -> _Hunk | None:
    """Drop the comments that open a file if they state a licence. None if no change is left."""
    if max(hunk.old_start, hunk.new_start) > 1:
        return hunk
    length, closing = 0, ""
    for line in hunk.lines:
        text = line[1:].strip()
        if closing:
            closing = "" if closing in text else closing
        elif opening := next(filter(text.startswith, _BLOCK_COMMENTS), ""):
            is_closed = _BLOCK_COMMENTS[opening] in text.removeprefix(opening)
            closing = "" if is_closed else _BLOCK_COMMENTS[opening]
        elif text and not _COMMENT.match(text):
            break
        length += 1
    if not any(map(_LICENCE.search, hunk.lines[:length])):
        return hunk
    rest = hunk.cut(length, len(hunk.lines))
    return rest if rest.has_changes else None


def _names_in_order(hints: Hints) -> list[str]:
    """List the functions' names, the innermost frame's first."""
    names = (name for function in hints.functions for name in bare_names([function]))
    return list(dict.fromkeys(names))


def _function_bodies(hunks: list[_Hunk], name: str) -> Iterator[_Hunk]:
    """Cut out the changed parts of a function, whether it starts in a hunk or above one."""
    for hunk in hunks:
        if _defines(hunk.heading.strip(), name):
            yield from _changes_in(hunk.cut(0, _end_of_function(hunk.lines, 0, 0)), hunk.heading)
        for at, line in enumerate(hunk.lines):
            if name in line and _defines(line[1:], name) and not _is_replaced(hunk.lines, at, name):
                body = hunk.cut(at, _end_of_function(hunk.lines, at + 1, _indent(line)))
                yield from _changes_in(body, f" {line[1:].strip()}")


def _changes_in(function: _Hunk, heading: str) -> Iterator[_Hunk]:
    """Trim a function to its changes, and head those that lack its first line with that."""
    for piece in function.trimmed():
        has_first_line = piece.lines and piece.lines[0][1:].strip() == heading.strip()
        yield replace(piece.cut(0, _FUNCTION_LINES), heading="" if has_first_line else heading)


def _is_replaced(lines: list[str], at: int, name: str) -> bool:
    """Whether this is the new form of a definition whose old form stands just above."""
    above = lines[max(at - _CONTEXT_LINES, 0) : at]
    return any(line.startswith("-") and _defines(line[1:], name) for line in above)


def _defines(line: str, name: str) -> bool:
    """Whether a line looks like the start of a function, and not like a call or a declaration."""
    match = re.search(rf"(?<![\w.]){name}\s*(<[^()]*>)?\s*\(", line)
    if not match or _COMMENT.match(line):
        return False
    before, after = line[: match.start()], line[match.end() :].rstrip()
    if after.endswith(";") or "=" in before or _CALLING_WORD.search(before):
        return False
    if before.count("(") > before.count(")") or before.endswith("->"):
        return False
    # An indented name with no type before it is a call, unless a body opens on its line.
    has_type = bool(re.sub(r"[\w:]*$", "", before).strip())
    return has_type or not line[:1].isspace() or after.endswith("{")


def _end_of_function(lines: list[str], start: int, indent: int) -> int:
    """Find the first line after `start` that is indented no more than the function's head."""
    has_body = start == 0
    for at in range(start, len(lines)):
        text = lines[at][1:].strip()
        if not text or text.startswith(("#", "{", ")")) or lines[at].startswith("\\"):
            continue
        if _indent(lines[at]) > indent:
            has_body = True
        elif text.startswith(("}", "end")):
            return at + 1
        elif has_body or not lines[start - 1].startswith("-"):
            return at
    return len(lines)


def _mentions(hunks: list[_Hunk], name: str) -> Iterator[_Hunk]:
    """Cut out the changes within a few lines of a name."""
    word = re.compile(rf"\b{name}\b")
    for hunk in hunks:
        shown_to = 0
        for at, line in enumerate(hunk.lines):
            if at >= shown_to and word.search(line) and not _COMMENT.match(line[1:]):
                piece = hunk.cut(max(at - _CONTEXT_LINES, shown_to), at + _CONTEXT_LINES + 1)
                if piece.has_changes:
                    shown_to = at + _CONTEXT_LINES + 1
                    yield piece


def _write(hunks: list[_Hunk]) -> str:
    by_file: dict[str, dict[str, None]] = {}
    for hunk in hunks:
        by_file.setdefault(hunk.file_header, {})[str(hunk)] = None
    return shorten("".join(header + "".join(texts) for header, texts in by_file.items()))


def _count_sides(lines: list[str]) -> tuple[int, int]:
    signs = [line[:1] for line in lines]
    return signs.count(" ") + signs.count("-"), signs.count(" ") + signs.count("+")


def _indent(line: str) -> int:
    return len(line[1:]) - len(line[1:].lstrip())
