"""What a draft leaves for the person to do."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bisector.draft.code import Code
from bisector.draft.languages import PYTHON, SHELL
from bisector.draft.package import Package
from bisector.draft.programs import find_undefined, parse_python, strip_strings
from bisector.draft.report import BugReport
from bisector.draft.shared import project_names
from bisector.draft.versions import package_key
from bisector.text import count, one_line

_DOWNLOAD = re.compile(r"[\"' ]https?://|\bpretrained ?= ?True|\bdownload\w*(?:\(| ?= ?True)")


def leftovers(
    report: BugReport, shared: Mapping[str, Any], package: Package | None = None
) -> list[str]:
    """List what is left to do. `shared` holds the settings that the draft extends, if any."""
    return [
        *_repro(report),
        *_packages(report, shared, package),
        *_signatures(report),
        *_source(report, shared, package),
    ]


def _repro(report: BugReport) -> Iterator[str]:
    code = report.repro
    if code:
        yield from _code(code)
    elif report.test:
        yield (
            f"The report holds no code: it only names a test, {report.test}. In `pytest`, give "
            "its path from the repository's root, and add `pytest_revision` if older commits "
            "lack it. Or write a repro, and give `command` instead."
        )
    else:
        yield "The report holds no code and names no test. Write a repro, and give `command`."
    others = [each for each in report.codes[1:] if code and not _is_used(each, code)]
    if others:
        yield (
            f"The report holds {count(len(others), 'more piece')} of code. "
            "See in report.txt whether the repro needs any."
        )
    if report.variables:
        names = one_line(", ".join(report.variables))
        yield f"The report sets {names}. Enable under [repro] what the bug needs."
    if report.is_flaky:
        yield "The bug seems to come and go. A repro that loops until it fails saves many runs."


def _is_used(other: Code, repro: Code) -> bool:
    """Whether the repro holds another piece of code, or that only starts the repro."""
    is_start = re.fullmatch(r"python[\d.]* \S+\.py\n", other.text)
    return bool(is_start) or other.text in repro.text or other.text in repro.files.values()


def _code(code: Code) -> Iterator[str]:
    file = code.language.file
    if code.language is PYTHON:
        yield from _python(code.text, file)
    elif code.language is SHELL and code.text.count("\n") > 1:
        yield f"{file} holds the report's commands. Keep only those that show the bug."
    elif code.language.prepare:
        yield (
            f"Add to `prepare` the headers and libraries that {file} needs, "
            "from $BISECTOR_SOURCE and $BISECTOR_BUILD."
        )
    if _DOWNLOAD.search(code.text):
        yield f"{file} seems to download something, and a repro has no network. Make it offline."


def _python(text: str, file: str) -> Iterator[str]:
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


def _signatures(report: BugReport) -> Iterator[str]:
    if report.output and report.output.is_wrong:
        yield "The report shows no error. See that wrong.txt holds what only the bug prints."
    elif report.output:
        yield "The report shows no error. See that expected.txt holds what a good release prints."
    elif not report.signatures:
        yield (
            "The report shows no error message. Give `signatures`: "
            "without them, any failure of the repro counts as the bug."
        )
    elif "Sanitizer: " in report.signatures[0]:
        yield "Only a sanitizer prints this signature. Compile with the report's -fsanitize option."


def _packages(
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


def _source(report: BugReport, shared: Mapping[str, Any], package: Package | None) -> Iterator[str]:
    if package and package.problem:
        yield (
            f"The package index could not be reached. {package.problem} Check `package` under "
            "[releases], and list its dependencies under [environment]. Or draft again later."
        )
    if package and package.absent:
        yield (
            f"The index does not offer {package.name} {package.absent}: it may be yanked or "
            "unreleased. If no release shows the bug, give its revision as `bad` under [source]."
        )
    if not (shared or report.repo or (package and package.metadata.repo)):
        yield "Give `repo` under [source]."
    if not package and "releases" not in shared and "good" not in shared.get("source", {}):
        yield (
            "Give `good` and `bad` under [source], or a `package` under [releases]. "
            "Add [build] if each revision must be compiled."
        )
