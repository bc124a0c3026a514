"""One TOML file: its values, the line that holds each, and its syntax errors in plain words."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bisector.errors import UsageError
from bisector.recipe.decoding import read_text
from bisector.text import one_line

RECIPE_LIMIT = 256 << 10

Key = tuple[str | int, ...]
"""The path to a value, such as ("build", "eras", 0, "name")."""

_MARK = "\ufdd0"  # A noncharacter, which no text holds.
# tomllib's time and memory grow with the square of the number of a key's parts.
_MOST_KEY_PARTS = 64
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{{_MOST_KEY_PARTS}}}", re.MULTILINE)
_CURLY_QUOTES = "[\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb]"


@dataclass(frozen=True)
class TomlFile:
    path: Path
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path, "recipe", RECIPE_LIMIT)
        if deep := _DEEP_KEY.search(text):
            line = text.count("\n", 0, deep.start()) + 1
            raise UsageError(
                f"{path}, line {line}: a key has more than {_MOST_KEY_PARTS} dotted parts.",
                "Check that it is the right file.",
            )
        try:
            return cls(path, text, tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise _syntax_error(path, text, str(error)) from None
        except (RecursionError, ValueError):
            raise UsageError(
                f"{path}: a value is nested too deeply, or a number is too long.",
                "Check that it is the right file.",
            ) from None

    def place(self, key: Key) -> str:
        """Return the file and line of a value, or of the nearest enclosing table that exists."""
        import tomlkit  # Slow to import, and needed only for a mistake.

        # No parser keeps positions, but this one keeps the layout: mark the value and find it.
        document = tomlkit.parse(self.text)
        depth, value = follow(document, key)
        if not depth:
            return str(self.path)
        holder, last = follow(document, key[: depth - 1])[1], key[depth - 1]
        while isinstance(value, tomlkit.items.AoT):
            value = value[0]
        if isinstance(value, tomlkit.items.Table):
            value.trivia.indent += _MARK
        elif not isinstance(value, dict) or isinstance(value, tomlkit.items.InlineTable):
            holder[last] = _MARK
        before, found, _ = document.as_string().partition(_MARK)
        line = before.count("\n") + 1
        return f"{self.path}, line {line}" if found else str(self.path)


def follow(value: Any, key: Key) -> tuple[int, Any]:
    """Follow a key as far as it exists. Returns the number of parts followed, and the value."""
    for depth, part in enumerate(key):
        in_list = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if not in_list and not (isinstance(value, dict) and part in value):
            return depth, value
        value = value[part]
    return len(key), value


def _syntax_error(path: Path, text: str, message: str) -> UsageError:
    lines = text.rstrip("\n").split("\n")
    position = re.search(r" \(at line (\d+), column (\d+)\)$", message)
    number = min(int(position[1]), len(lines)) if position else len(lines)
    line = lines[number - 1]
    rest = line[int(position[2]) - 1 :] if position else ""
    cause, cure = _diagnose(message.rpartition(" (at ")[0], line, rest)
    return UsageError(f"{path}, line {number}: {cause}.\n    {one_line(line)}", cure)


def _diagnose(message: str, line: str, rest: str) -> tuple[str, str]:
    if re.search(r"Unescaped|hex value|Escaped character", message):
        return (
            "a backslash between double quotes starts an escape",
            r"Put a regular expression in single quotes, which keep backslashes: 'size \d+'.",
        )
    if line.lstrip().startswith("```"):
        return "this is a Markdown fence", "Delete it, and the matching fence."
    if re.search(_CURLY_QUOTES, line):
        return "it has curly quotes", "Retype them as straight ones: \" or '."
    if rest and (rest[0].isspace() or not rest[0].isprintable()) and rest[0] not in " \t":
        name = unicodedata.name(rest[0], "a control character").lower()
        return (
            f"it has an invisible character, U+{ord(rest[0]):04X} ({name})",
            "Delete it, or retype it as an ordinary space.",
        )
    if re.search(r"overwrite|twice|Duplicate", message):
        return "this key or table is given twice", "Keep one of the two."
    if re.search(r"Unclosed|Unterminated|Illegal character '\\n'|Expected \"'", message):
        return (
            "a quote, bracket or comma is missing here or just above",
            'Close every quote and bracket, and separate items by commas: ["a", "b"].',
        )
    if bare := re.fullmatch(r"\s*([\w.-]+)\s*[=:]\s*([^\s\"'\[{][^\"]*)", line):
        value = bare[2].partition(" #")[0].strip()
        value = value.lower() if value.lower() in ("true", "false") else f'"{value}"'
        return "this is not a TOML value", f"Write {bare[1]} = {one_line(value)}"
    return (
        f"this is not TOML ({message[:1].lower()}{message[1:]})",
        'A line is `key = "text"`, `key = ["text", "text"]`, `[table]` or `# a comment`.',
    )
