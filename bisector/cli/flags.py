"""Turns the keys of a recipe into options of a command."""

import inspect
import re
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from bisector.cli import options as shared
from bisector.errors import UsageError
from bisector.recipe.schema import TABLES, Flag, OwnKeys, flags, keys_of

Keys = dict[str, dict[str, Any]]
"""The keys of a recipe that the command line gives, by table."""
_Command = Callable[..., None]
_SECTIONS = {
    "source": shared.ENDS,
    "releases": shared.ENDS,
    "repro": shared.REPRO,
    "build": shared.BUILDING,
}


def with_flags(*names: str) -> Callable[[_Command], _Command]:
    """Give a command the named flags of the schema, or all. Its first argument gets their keys."""
    _import_parts_with_keys()
    chosen = {key: flag for key, flag in flags().items() if not names or flag.name in names}

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def gather(**values: Any) -> None:
            keys: Keys = {}
            for table, key in chosen:
                if (value := values.pop(f"{table}_{key}")) not in (None, []):
                    keys.setdefault(table, {})[key] = value
            if defines := keys.get("build", {}).get("options"):
                keys["build"]["options"] = _cmake_options(defines)
            command(keys, **values)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [_parameter(table, key, flag) for (table, key), flag in chosen.items()]
        parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in own]
        gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gather.__annotations__ = {each.name: each.annotation for each in parameters}
        return gather

    return decorate


@cache
def _import_parts_with_keys() -> None:
    """Import the builders and predicates that declare keys. All would double the time of --help."""
    root = Path(__file__).parents[2]
    for package in ("builders", "predicates"):
        for file in sorted((root / "bisector" / package).rglob("*.py")):
            if OwnKeys.__name__.encode() in file.read_bytes():
                import_module(".".join(file.relative_to(root).with_suffix("").parts))


def _parameter(table: str, key: str, flag: Flag) -> inspect.Parameter:
    """Declare a flag to Typer. Its value stays text, for the schema to check."""
    kind: Any = list[str] if flag.repeats or flag.adds else str if " " in flag.usage else bool
    is_kind_of_bug = flag.selects and table == "repro"
    section = shared.KINDS if is_kind_of_bug else _SECTIONS.get(table, shared.SEARCH)
    option = shared.option(flag.usage, section, keys_of(TABLES[table])[key].description or "")
    return inspect.Parameter(
        f"{table}_{key}",
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


def _cmake_options(defines: list[str]) -> dict[str, str]:
    for define in defines:
        if not re.match(r"[^=\s]+=", define):
            raise UsageError(f"-D {define} gives no value.", f"Write -D {define or 'NAME'}=VALUE.")
    return dict(define.split("=", 1) for define in defines)
