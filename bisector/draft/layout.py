"""The text of a draft's recipe.toml, with what is left to do. A mere guess is a comment."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit
from tomlkit.items import Array, String

from bisector.draft.code import PYTHON, SHELL, Code
from bisector.draft.package import Package
from bisector.draft.programs import Programs, find_undefined, strip_strings
from bisector.draft.report import BugReport
from bisector.draft.statements import parse_python
from bisector.draft.subjects import project_names
from bisector.draft.versions import own_versions, package_key
from bisector.text import count, one_line

_DOWNLOAD = re.compile(
    r"(?:open|requests\.\w+|curl|wget)\W.*https?://"
    r"|\bpretrained ?= ?True|\bdownload\w*(?:\(| ?= ?True)"
)
_ABOUT_CHOICES = (
    "# What the report leaves open. The first run tries it, and keeps what tells releases apart.",
    "# To decide for yourself, complete [repro] and delete this table.",
)


def recipe_text(
    report: BugReport, programs: Programs, package: Package | None, extends: str, todo: list[str]
) -> str:
    """Write the recipe. `extends` names a file of shared settings, or is empty."""
    notes = ["Drafted from report.txt. Left to do:" if todo else "Drafted from report.txt."]
    for item in todo:
        notes += textwrap.wrap(item, 98, initial_indent="- ", subsequent_indent="  ")
    top = {"extends": extends, "title": report.title, "url": report.url}
    hints = report.hints.model_dump() | {
        "versions": [*package.good, *package.bad] if package else []
    }
    sections = [
        [f"# {note}" for note in notes],
        [_assign(key, value) for key, value in top.items() if value],
        [f"# Versions named: {named_versions(report)}"] if report.versions else [],
        [] if extends else list(_source(report, package)),
        list(_repro(report, programs, package)),
        list(_choices(report, programs, package)),
        *(_package_tables(package) if package else ()),
        _table("hints", hints),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def named_versions(report: BugReport) -> str:
    return ", ".join(dict.fromkeys(f"{v.name} {v.number}".strip() for v in report.versions))


def _own_versions(report: BugReport) -> tuple[list[str], list[str]]:
    names = [report.project] if report.project else report.imports
    return own_versions(report.versions, names, {v.name for v in report.versions if v.name})


def _choices(report: BugReport, programs: Programs, package: Package | None) -> Iterator[str]:
    if not programs.commands:
        return
    good, bad = (package.good, package.bad) if package else _own_versions(report)
    latest = package.latest if package else ""
    yield from _ABOUT_CHOICES
    yield "[choices]"
    if others := programs.commands[1:]:
        yield from ["commands = [", *(f"    {_array(each).as_string()}," for each in others), "]"]
    shown = report.outputs.model_dump(include={"outputs", "wrong", "right"})
    yield from _table("choices", {"good": good, "bad": bad, "latest": latest, **shown})[1:]


def _source(report: BugReport, package: Package | None) -> Iterator[str]:
    repo = (package and package.metadata.repo) or report.repo
    yield "[source]"
    yield _assign("repo", repo) if repo else '# repo = ""'
    if not package or package.problem:
        # A version is not always the name of its tag.
        for end, numbers in zip(("good", "bad"), _own_versions(report), strict=True):
            yield "# " + _assign(end, [*numbers, ""][0])


def _package_tables(package: Package) -> Iterator[list[str]]:
    conda = [f"python={package.python}"] if package.python else []
    yield _table("releases", {"package": package.name})
    yield _table("environment", {"conda": conda, "pip": package.requirements})
    if package.metadata.is_compiled or package.metadata.needs_installing:
        reason = "has compiled parts" if package.metadata.is_compiled else "learns its version so"
        yield [
            f"# Commits are installed, since the package {reason}.",
            "[build]",
            _assign("command", "pip install ."),
            "network = true",
            "# A checkout has no tags to take a version from.",
            "env."
            + _assign("SETUPTOOLS_SCM_PRETEND_VERSION", [*package.bad, *package.good, "0"][0]),
        ]


def _table(name: str, values: Mapping[str, str | list[str]]) -> list[str]:
    lines = [_assign(key, value) for key, value in values.items() if value]
    return [f"[{name}]", *lines] if lines else []


def _repro(report: BugReport, programs: Programs, package: Package | None) -> Iterator[str]:
    yield "[repro]"
    if code := report.repro:
        if code.language.prepare:
            yield _assign("prepare", code.language.prepare.split())
        if programs.commands[0][0] == "sh":
            yield "# A program dies of a signal in silence: it is the shell that names the signal."
        yield _assign("command", programs.commands[0])
    else:
        yield _assign("pytest", report.test) if report.test else '# command = ["./repro.sh"]'
    yield _assign("signatures", report.signatures)
    if package and not package.metadata.is_compiled:
        yield "timeout = 60  # An old release may hang on a newer Python."
    for name, value in report.variables.items():
        yield f"# env.{_assign(name, value)}"


def _assign(key: str, value: str | list[str]) -> str:
    """Write `key = value`. A list too long for one line gets a line for each item."""
    if isinstance(value, str):
        return tomlkit.dumps({key: _string(value)}).rstrip("\n")
    array = _array(value)
    array.multiline(len(f"{key} = {array.as_string()}") > 100)
    return tomlkit.dumps({key: array}).rstrip("\n")


def _array(values: list[str]) -> Array:
    array = tomlkit.array()
    array.extend(map(_string, values))
    return array


def _string(value: str) -> String:
    """Use single quotes where they spare escapes, as in a regular expression."""
    if (
        "\n" in value
        and value.replace("\n", "").isprintable()
        and value[0] != "\n"
        and "''" not in f"{value}'"
    ):
        return tomlkit.string(value, literal=True, multiline=True)
    has_escapes = "\\" in value or '"' in value
    is_literal = has_escapes and "'" not in value and value.isprintable()
    # tomlkit writes ESC as TOML 1.1's \e, which tomllib does not read.
    return tomlkit.string(value.replace("\x1b", ""), literal=is_literal)


def leftovers(
    report: BugReport, shared: Mapping[str, Any], package: Package | None = None
) -> list[str]:
    """List what is left to do. `shared` holds the settings that the draft extends, if any."""
    return [
        *_left_of_repro(report),
        *_left_of_packages(report, shared, package),
        *_left_of_signatures(report),
        *_left_of_source(report, shared, package),
    ]


def _left_of_repro(report: BugReport) -> Iterator[str]:
    code = report.repro
    if code:
        yield from _left_of_code(code)
    elif report.test:
        yield (
            f"The report holds no code: it only names a test, {report.test}. In `pytest`, give "
            "its path from the repository's root, and add `pytest_revision` if older commits "
            "lack it. Or write a repro, and give `command` instead."
        )
    else:
        yield "The report holds no code and names no test. Write a repro, and give `command`."
    others = [each for each in report.codes[1:] if code and each.language not in (PYTHON, SHELL)]
    if others:
        yield (
            f"The report holds {count(len(others), 'more piece')} of code. "
            "See in report.txt whether the repro needs any."
        )
    if report.variables:
        names = one_line(", ".join(report.variables))
        yield f"The report sets {names}. Enable under [repro] what the bug needs."


def _left_of_code(code: Code) -> Iterator[str]:
    file = code.language.file
    if code.language is PYTHON:
        yield from _left_of_python(code.text, file)
    elif code.language is SHELL and code.text.count("\n") > 1:
        yield f"{file} holds the report's commands. Keep only those that show the bug."
    elif code.language.prepare:
        yield (
            f"Add to `prepare` the headers and libraries that {file} needs, "
            "from $BISECTOR_SOURCE and $BISECTOR_BUILD."
        )
    if _DOWNLOAD.search(code.text):
        yield f"{file} seems to download something, and a repro has no network. Make it offline."


def _left_of_python(text: str, file: str) -> Iterator[str]:
    if isinstance(error := parse_python(text), SyntaxError):
        is_flat = not re.search(r"(?m)^[ \t]+\S", text)
        if is_flat and isinstance(error, IndentationError):
            yield (
                f"Restore the indentation of {file}, from line {error.lineno} on: "
                "the report has lost it, and a guess could change what the code does."
            )
        else:
            place = f"{file}, line {error.lineno}" if error.lineno else file
            yield f"Correct {place}: {one_line(error.msg)}."
    if missing := find_undefined(text):
        yield f"Import or define what {file} uses: {one_line(', '.join(missing))}."
    bare = strip_strings(text)
    first = re.search(r"(?m)^def (\w+)", bare)
    if first and len(re.findall(rf"\b{first[1]}\b", bare)) == 1:
        yield f"{file} defines {one_line(first[1])} and never calls it. Add the call."


def _left_of_signatures(report: BugReport) -> Iterator[str]:
    if not report.signatures and not report.repro:
        yield (
            "The report shows no error message. Give `signatures`: "
            "without them, any failure of the repro counts as the bug."
        )
    elif "Sanitizer: " in "".join(report.signatures):
        yield "Only a sanitizer prints this signature. Compile with the report's -fsanitize option."


def _left_of_packages(
    report: BugReport, shared: Mapping[str, Any], package: Package | None
) -> Iterator[str]:
    listed = re.findall(r"\w[\w-]*", str(shared.get("environment", "")))
    listed += [*package.provided] if package else project_names(shared)
    at_hand = {*map(package_key, (*listed, report.project))}
    if missing := sorted(name for name in report.imports if package_key(name) not in at_hand):
        yield (
            f"The repro imports {one_line(', '.join(missing))}. "
            "List under [environment] whatever the project itself does not provide."
        )


def _left_of_source(
    report: BugReport, shared: Mapping[str, Any], package: Package | None
) -> Iterator[str]:
    if package and package.problem:
        yield (
            f"The package index could not be reached. {package.problem} Check `package` under "
            "[releases], and list its dependencies under [environment]. Or draft again later."
        )
    if package and package.absent:
        yield (
            f"The index does not offer {package.name} {package.absent}: it may be "
            "unreleased. If no release shows the bug, give its revision as `bad` under [source]."
        )
    if not (shared or report.repo or (package and package.metadata.repo)):
        yield "Give `repo` under [source]."
    if not package and "releases" not in shared and "good" not in shared.get("source", {}):
        yield (
            "Give `good` and `bad` under [source], or a `package` under [releases]. "
            "Add [build] if each revision must be compiled."
        )
