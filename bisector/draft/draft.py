"""Read a report from wherever it is, and write a new recipe's folder."""

import errno
import os
import re
import sys
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.draft.fetching import REPORT_LIMIT, fetch_report
from bisector.draft.layout import leftovers, recipe_text
from bisector.draft.package import Package, find_package, find_tool
from bisector.draft.programs import Programs, complete, write_programs
from bisector.draft.report import BugReport, parse_report
from bisector.draft.subjects import find_shared_settings
from bisector.errors import DiskFullError, UsageError
from bisector.recipe.decoding import decode, exists, read_text, within_limit
from bisector.recipe.layers import RECIPE_FILE
from bisector.recipe.suite import LOCAL_SUITE, folded, issue_name
from bisector.recipe.values import folder_name
from bisector.store.files import remove_tree
from bisector.text import one_line

_URL_WITHOUT_SCHEME = re.compile(r"[\w-]+(\.[\w-]+)+/.*/(issues|work_items|pull|browse)/")
_URL = re.compile(r"[A-Za-z][\w+.-]+://")


@dataclass(frozen=True)
class Draft:
    folder: Path
    report: BugReport
    shared: Path | None
    """The settings that it extends."""
    todo: list[str]
    package: Package | None
    programs: Programs


def draft_recipe(issue: str, origin: str, suite: Path | None = None) -> Draft:
    """Write a recipe's folder. `origin` is a file, a URL, or "-" for standard input."""
    suite = (suite or Path(os.environ.get("BISECTOR_RECIPES") or LOCAL_SUITE)).absolute()
    folder = suite / _name(issue)
    _refuse_existing(folder)
    report = read_report(origin)
    shared = find_shared_settings(report.mentions, suite)
    if not shared and (tool := find_tool(report)):
        is_python = report.repro or re.search(r"\b(?:import|def|class) \w", report.text)
        file = "input.py" if is_python else "input.txt"
        # Its text has lost the envelope, and with that the date.
        report = replace(
            parse_report(report.text, report.url, f"{tool} {file}"), opened=report.opened
        )
    package = None if shared else find_package(report)
    definitions = package.metadata.definitions if package else {}
    report = replace(report, codes=[complete(code, definitions) for code in report.codes])
    entry_points = package.metadata.scripts if package else None
    programs = write_programs(report.programs, report.signatures, entry_points)
    todo = leftovers(report, shared.data if shared else {}, package)
    extends = ""
    if shared:
        is_beside = shared.path.parent == suite
        extends = f"../{shared.path.name}" if is_beside else str(shared.path)
    recipe = recipe_text(report, programs, package, extends, todo)
    _create(folder, {**programs.files, RECIPE_FILE: recipe, "report.txt": report.text})
    return Draft(folder, report, shared.path if shared else None, todo, package, programs)


def read_report(origin: str) -> BugReport:
    url = origin.strip() if _URL.match(origin.strip()) else ""
    if url:
        text = fetch_report(url)
    elif origin in ("-", "/dev/stdin"):
        subject = "The report on standard input"
        content = sys.stdin.buffer.read(REPORT_LIMIT + 1)
        text = decode(within_limit(content, subject, REPORT_LIMIT), subject)
    elif not exists(origin) and _URL_WITHOUT_SCHEME.match(origin):
        raise UsageError(
            f"The report {one_line(origin)} is not a file.",
            f"For a URL, write https://{one_line(origin)}",
        )
    else:
        text = read_text(Path(origin), "report", REPORT_LIMIT)
    if not text.strip():
        raise UsageError(f"The report {one_line(origin)} is empty.", "Put the report's text in it.")
    return parse_report(text, url)


def _name(issue: str) -> str:
    is_reference = _URL.match(issue) or "#" in issue
    try:
        return folder_name((issue_name(issue) if is_reference else issue) or " ")
    except ValueError as error:
        raise UsageError(f"The ID is wrong: {one_line(str(error), 400)}.") from None


def _refuse_existing(folder: Path) -> None:
    # `--issue` ignores case, so a name that differs only in that is taken too.
    for other in folder.parent.glob("*") if exists(folder.parent) else ():
        is_empty = other.is_dir() and not other.is_symlink() and not any(other.glob("*"))
        if folded(other.name) == folded(folder.name) and not is_empty:
            raise UsageError(
                f"{other} exists already, and a draft never overwrites anything.",
                "Choose another ID, or give another folder with --recipes.",
            )


def _create(folder: Path, files: dict[str, str]) -> None:
    """All at once. Unlike writing, renaming cannot replace a folder that holds anything."""
    partial = folder.with_name(f".{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.mkdir(parents=True)
        for name, text in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_text(text, encoding="utf-8", errors="replace")
        partial.rename(folder)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise DiskFullError(cure="Free some space, then repeat the command.") from None
        _refuse_existing(folder)
        raise UsageError(
            f"{folder} cannot be made: {error.strerror}.", "Give another folder with --recipes."
        ) from None
    finally:
        if exists(partial):
            remove_tree(partial)
