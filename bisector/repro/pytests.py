"""A pytest node ID as the predicate."""

import posixpath
import tempfile
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from bisector.repro.outcome import Run, Signatures, as_run, judge
from bisector.sandbox.command import Completed
from bisector.store.observations import Outcome
from bisector.text import one_line

_PYTEST_GAVE_UP = {2: "was interrupted", 3: "failed itself", 4: "found no such test", 5: "ran none"}
_TEST_FOLDERS = {"test", "tests", "testing", "unittest", "unittests"}
_ROOT_MARKS = (".git", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "recipe.toml")


def pytest_command(python: Path, node: str, report: Path) -> list[str]:
    # Without -s, what a crashing library prints would die in pytest's capture.
    options = ["-s", "-q", "--tb=short", f"--junitxml={report}"]
    options += ["-p", "no:cacheprovider", "-p", "no:bisector"]
    file = Path(node.partition("::")[0])
    if file.is_absolute():
        root = _suite_root(file)
        options += [f"--rootdir={root}", f"--confcutdir={root}"]
    return [str(python), "-m", "pytest", *options, node]


def judge_pytest(completed: Completed, signatures: Signatures, report: Path) -> Run:
    """Only a test that ran and failed, or a crash, says that the bug is there."""
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        cases = None
    crashed = completed.exceeded or completed.status > max(_PYTEST_GAVE_UP)
    if crashed or (cases is None and completed.status not in _PYTEST_GAVE_UP):
        return judge(completed, signatures)
    marks = [{child.tag: child.get("message", "") for child in case} for case in cases or ()]
    if failed := [mark["failure"] for mark in marks if "failure" in mark]:
        run = judge(completed, signatures)
        if signatures.matched is not None:
            return run
        outcome = Outcome.OTHER if signatures.patterns else Outcome.BUG
        return as_run(completed, outcome, f"the test failed: {failed[0].split(':')[0][:40]}")
    if completed.succeeded and any("skipped" not in mark for mark in marks):
        return judge(completed, signatures)
    reasons = [
        f"{tag}: {mark[tag]}" for mark in marks for tag in mark.keys() & {"error", "skipped"}
    ]
    reason = reasons[0] if reasons else _PYTEST_GAVE_UP.get(completed.status, "ran none")
    return as_run(completed, Outcome.UNTESTABLE, one_line(f"pytest {reason}"))


def suite_files(node: str) -> list[Path]:
    """What a test outside the repository needs beside its own file."""
    file = Path(node.partition("::")[0])
    if not file.is_absolute():
        return []
    root = _suite_root(file)
    folders = [folder for folder in file.parents if folder.is_relative_to(root)]
    names = ("conftest.py", *_ROOT_MARKS[1:-1])
    found = [folder / name for folder in folders for name in names if (folder / name).is_file()]
    if tests := [folder for folder in folders if folder.name in _TEST_FOLDERS]:
        return [*found, tests[-1]]
    return [*found, *([] if _is_shared(file.parent) else sorted(file.parent.glob("*.py")))]


def pinned_files(node: str, paths: Iterable[str]) -> list[str]:
    """What to take from the pinned revision: the tests, but never the code that they test."""
    file = posixpath.normpath(node.partition("::")[0])
    parts = file.split("/")
    depth = next((n + 1 for n, part in enumerate(parts) if part in _TEST_FOLDERS), len(parts))
    folder = "/".join(parts[:depth]) + "/"
    conftests = {"/".join([*parts[:n], "conftest.py"]) for n in range(len(parts))}
    return [path for path in paths if f"{path}/".startswith(folder) or path in conftests]


def _suite_root(file: Path) -> Path:
    for folder in file.parents:
        if _is_shared(folder):
            break
        if any((folder / mark).exists() for mark in _ROOT_MARKS):
            return folder
    return file.parent


def _is_shared(folder: Path) -> bool:
    return any(other.is_relative_to(folder) for other in (Path.home(), Path(tempfile.gettempdir())))
