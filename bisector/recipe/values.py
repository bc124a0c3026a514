"""The types of a recipe's values: the ways in which each may be written, and its checks."""

import re
import shlex
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    SerializeAsAny,
    WithJsonSchema,
)

from bisector.text import parse_duration, parse_size


def _text(value: object) -> object:
    if isinstance(value, float):
        raise ValueError(f"without quotes this is the number {value}; put it in quotes")
    if isinstance(value, date):
        raise ValueError(f"without quotes this is the TOML date {value}; put it in quotes")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character; remove that")
    return str(value) if type(value) is int else value


def folder_name(value: str) -> str:
    """Check that an issue's name can name a folder, and return it without a leading #."""
    name = value.strip().removeprefix("#")
    if value and not (re.fullmatch(r"[^./-][^/]*", name) and name.isprintable()):
        raise ValueError(
            f"{value!r} cannot name a folder; give a name such as '1234' or 'APP-12', "
            "with no slash in it and no dot or dash first"
        )
    if len(name.encode()) > 200:
        raise ValueError("it is too long to name a folder; give at most 200 bytes")
    return name


def _variable_names(value: dict[str, str]) -> dict[str, str]:
    for name in value:
        if not re.fullmatch(r"[^\s=\0]+", name):
            raise ValueError(f'{name!r} cannot name a variable; write NAME = "value"')
    return value


def _passed_names(value: list[str]) -> list[str]:
    for entry in value:
        name = entry.partition("=")[0]
        if not re.fullmatch(r"[^\s=]+", name):
            raise ValueError(f"{name!r} cannot name a variable; write NAME or NAME=VALUE")
    return value


def _inner_path(name: str) -> str:
    if not Path(name).parts or Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name!r} is not inside the checkout; give a path from its root")
    return name


def _inner_paths(value: dict[str, Path]) -> dict[str, Path]:
    return {_inner_path(name): file for name, file in value.items()}


def _setting(value: object) -> object:
    if isinstance(value, bool):
        return "1" if value else "0"
    return _text(value)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _words(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("a quote or an escape is left open; close it, or list the words") from None


def checked_pattern(value: str) -> str:
    if "\b" in value or "\f" in value:
        raise ValueError(
            "between double quotes \\b and \\f are control characters; "
            "put the regular expression in single quotes"
        )
    try:
        compiled = re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"'{value}' is not a regular expression ({error}); "
            f"to match it literally write '{re.escape(value)}'"
        ) from None
    if compiled.search("") and compiled.search("any output"):
        raise ValueError(f"'{value}' matches every output; give text that only the bug prints")
    return value


def _one_or_more(value: str | list[str]) -> str | list[str] | None:
    """Keep a lone revision as text, which is how it is stored."""
    return value if isinstance(value, str) or len(value) > 1 else next(iter(value), None)


def _capturing(value: str) -> str:
    if not re.compile(checked_pattern(value)).groups:
        raise ValueError(f"'{value}' has no group; put parentheses around the number: '([0-9.]+)'")
    return value


def _template(value: str) -> str:
    if "{commit}" not in value:
        raise ValueError("it names one archive for all revisions; put {commit} in it")
    return value


def _either(*types: str) -> WithJsonSchema:
    items = {"items": {"type": ["string", "integer"]}} if "array" in types else {}
    return WithJsonSchema({"type": list(types), **items})


Text = Annotated[str, BeforeValidator(_text), _either("string", "integer")]
Setting = Annotated[str, BeforeValidator(_setting), _either("string", "integer", "boolean")]
Texts = Annotated[list[Text], BeforeValidator(_listed), _either("array", "string")]
# What it holds may be text, so it is dumped as whatever it is, and not as a list.
OneOrMore = Annotated[
    Texts,
    BeforeValidator(_text),
    AfterValidator(_one_or_more),
    SerializeAsAny(),
    _either("array", "string", "integer"),
]
# A lone test is dumped as text, which is how digests and run IDs hold it.
Tests = Annotated[Texts, PlainSerializer(_one_or_more)]
Words = Annotated[list[Text], BeforeValidator(_words), _either("array", "string")]
Patterns = Annotated[
    list[Annotated[str, AfterValidator(checked_pattern)]],
    BeforeValidator(_listed),
    _either("array", "string"),
]
Variables = Annotated[dict[str, Setting], AfterValidator(_variable_names)]
Duration = Annotated[float, BeforeValidator(parse_duration), _either("number", "string")]
Paths = Annotated[list[Path], BeforeValidator(_listed), _either("array", "string")]
Size = Annotated[int, BeforeValidator(parse_size), _either("integer", "string")]
FolderName = Annotated[Text, AfterValidator(folder_name)]
Template = Annotated[Text, AfterValidator(_template)]
InnerPath = Annotated[Text, AfterValidator(_inner_path)]
Overlay = Annotated[dict[str, Path], AfterValidator(_inner_paths)]
Capturing = Annotated[str, AfterValidator(_capturing)]
PassedVariables = Annotated[Texts, AfterValidator(_passed_names)]
Script = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
