"""Part a report into its prose and its blocks, and tell which file a block is."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

_FENCE = re.compile(r"\s*(?P<mark>`{3,}|~{3,})\s*(?P<tag>[\w+#-]*)[^`~]*$")
_JIRA_MARK = re.compile(r"\{(?:code|noformat)(?::(?:language=)?([\w+#]*)[^}\n]{0,200})?\}")
_INDENTS = ("    ", "\t")
_PARAGRAPH = re.compile(r"(?!During handling|The above)(?:#+ |\*\*|[A-Z][a-z']*,? \w+ |\w+[.:!]$)")
_HUNK = re.compile(r"@@ -\d")
_FILE_NAME = r"(?:\w[\w-]{0,80}/){0,3}(?:\w[\w-]{0,80}\.[a-z]{1,5}|\.[a-z][\w.-]{2,30})"
_HEADER = re.compile(rf"\s*(?:#|//|;)+ *(?:[Ff]ile:? )?({_FILE_NAME}):? *$")
_CAPTION = re.compile(rf"(?<![\w./-])({_FILE_NAME})(?![\w(/-]|\.\w)(?:\W+\w+){{0,3}}\W*$")

Stretch = tuple[str | None, list[str]]
"""Lines, and the tag of their fence. That is None for prose."""


@dataclass(frozen=True)
class Block:
    """A fenced or indented part of the report."""

    place: int
    caption: str
    """The line of prose above it."""
    heading: str
    """The heading above it, if no other block lies between."""
    lines: list[str]

    @property
    def text(self) -> str:
        return textwrap.dedent("\n".join(self.lines)) + "\n"

    @property
    def file(self) -> str:
        """The name that its first line or the end of its caption gives it, if any."""
        named = _HEADER.match("".join(self.lines[:1])) or _CAPTION.search(self.caption[-200:])
        return named[1] if named else ""

    def split_diff(self) -> tuple["Block", "Block"] | None:
        """If it is a diff, return the text before and after."""
        hunks = [at for at, line in enumerate(self.lines) if _HUNK.match(line)]
        if len(hunks) != 1:
            return None
        lines = self.lines[hunks[0] + 1 :]
        before, after = ([e[1:] for e in lines if not e.startswith((mark, "\\"))] for mark in "+-")
        return replace(self, lines=before), replace(self, caption="Result:", lines=after)


def split_blocks(body: str, is_prose: Callable[[str], bool]) -> Iterator[Stretch]:
    for tag, lines in _split_at_fences(body):
        yield from _split_at_indents(lines, is_prose) if tag is None else [(tag, lines)]


def _split_at_fences(body: str) -> Iterator[Stretch]:
    # JIRA's editor tags all code as Java unless it is told otherwise.
    body = _JIRA_MARK.sub(lambda m: f"\n```{(m[1] or '').removeprefix('java')}\n", body)
    tag, mark = None, ""
    lines: list[str] = []
    for line in body.split("\n"):
        fence = _FENCE.match(line) if len(line) < 200 else None
        if not mark and re.match(r"```(?:import|from|>>>) [^`]*$", line):
            yield tag, lines
            tag, mark, lines = "", "```", [line[3:]]
        elif fence and (not mark or (fence["mark"].startswith(mark) and not fence["tag"])):
            yield tag, lines
            tag, mark, lines = (None, "", []) if mark else (fence["tag"], fence["mark"], [])
        elif mark and line.endswith(mark) and "`" in mark:
            yield tag, [*lines, line.rstrip("`")]
            tag, mark, lines = None, "", []
        else:
            lines.append(line)
    # A fence that is never closed may have prose in it, and then says nothing of where code ends.
    has_prose = any(not above and _PARAGRAPH.match(line) for above, line in pairwise(lines))
    yield None if has_prose else tag, lines


def _split_at_indents(lines: list[str], is_prose: Callable[[str], bool]) -> Iterator[Stretch]:
    """As in Markdown, indented lines are a block if prose and a blank line lie above them."""
    start = at = 0
    above = ""
    while at < len(lines):
        end = at + 1
        if lines[at].startswith(_INDENTS) and above and not lines[at - 1] and is_prose(above):
            while end < len(lines) and (not lines[end] or lines[end].startswith(_INDENTS)):
                end += 1
            yield None, lines[start:at]
            yield "", textwrap.dedent("\n".join(lines[at:end])).rstrip("\n").split("\n")
            start = end
        if lines[at]:
            above = "" if lines[at].startswith(_INDENTS) else lines[at]
        at = end
    yield None, lines[start:]
