"""A pytest node ID as the predicate."""

import os
import posixpath
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from bisector.diagnosis.symptoms import last_words
from bisector.environment.programs import is_shared
from bisector.model import Failure, Outcome, Run
from bisector.predicates.base import Predicate
from bisector.predicates.outcome import (
    as_run,
    as_setup_failure,
    judge,
    run_watching,
    summarize_line,
)
from bisector.predicates.setup_failures import (
    RunContext,
    SetupFailure,
    find_setup_failure,
    scene_of,
)
from bisector.predicates.signatures import Signatures
from bisector.recipe.schema import Repro
from bisector.repro.launcher import ReproLauncher
from bisector.repro.python import active_environment, python_with_pytest, site_packages
from bisector.sandbox.command import Completed
from bisector.store.files import emptied

_PYTEST_GAVE_UP = {2: "was interrupted", 3: "failed itself", 4: "found no such test", 5: "ran none"}
_INTERRUPTED = 2
_TEST_FOLDERS = {"test", "tests", "testing", "unittest", "unittests"}
_ROOT_MARKS = (".git", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "recipe.toml")
_SETTINGS = {
    **dict.fromkeys(("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"), ""),
    "pyproject.toml": "[tool.pytest",
    "tox.ini": "[pytest]",
    "setup.cfg": "[tool:pytest]",
}
_FAILED_TO_START = re.compile(r"_pytest/config/|No module named '?pytest|^Fatal Python error: init")
_NOT_RUN_ADVICE = (
    "Make the test run there: check the node ID of --pytest, activate the environment that it "
    "needs, or take it from another revision with --pytest-revision. "
    "If this is the bug itself, give --signature."
)


class PytestPredicate(Predicate):
    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return bool(repro.pytest)

    def run(self, launcher: ReproLauncher) -> Run:
        subject = launcher.subject
        assert self.repro.pytest
        assert launcher.given.pytest
        report = emptied(subject.scratch / "pytest") / "report.xml"
        test = Path(launcher.given.pytest[0].partition("::")[0])
        root = suite_root(test) if test.is_absolute() else subject.source
        if self.repro.pytest != launcher.given.pytest:
            root = launcher.in_snapshot(root)
        python = launcher.environment.python
        if launcher.caller and not python:
            python = python_with_pytest(launcher.clone)
        words = pytest_command(python or Path(sys.executable), self.repro.pytest[0], root, report)
        words += self.repro.pytest[1:]
        command = launcher.command(words)
        env = dict(command.env)
        if launcher.caller and not python and (active := active_environment()):
            # The active environment has no pytest. Ours can use its packages if the Pythons match.
            version = f"python{sys.version_info.major}.{sys.version_info.minor}"
            sites = [str(site) for site in site_packages(active) if site.parent.name == version]
            env["PYTHONPATH"] = os.pathsep.join([env["PYTHONPATH"], *sites])
        command = replace(command, env=env, writable=[*command.writable, report.parent])
        done, signatures = run_watching(launcher, command, self.repro.signatures)
        return judge_pytest(done, signatures, report, scene_of(launcher, command))


def pytest_command(python: Path, node: str, root: Path, report: Path) -> list[str]:
    """Return the command for a test in the suite or checkout at `root`."""
    # Without -s, what a crashing library prints would be lost in pytest's capture.
    options = ["-s", "-q", "--tb=short", f"--junitxml={report}", "-p", "no:bisector"]
    options += ["-o", f"cache_dir={report.parent / 'cache'}"]
    file = Path(node.partition("::")[0])
    has_settings = _has_settings(root / file, root)
    if not has_settings:
        # Otherwise pytest would use settings from above the root, which are not the project's.
        empty = report.with_name("pytest.ini")
        empty.write_text("[pytest]\n")
        options += ["-c", str(empty)]
    if file.is_absolute() or not has_settings:
        options += [f"--rootdir={root}", f"--confcutdir={root}"]
    return [str(python), "-m", "pytest", *options, node]


def _has_settings(test: Path, root: Path) -> bool:
    return any(
        (folder / name).is_file() and section in (folder / name).read_text(errors="replace")
        for folder in (test, *test.parents)
        if folder.is_relative_to(root)
        for name, section in _SETTINGS.items()
    )


def judge_pytest(
    completed: Completed, signatures: Signatures, report: Path, context: RunContext
) -> Run:
    """Judge a pytest run. Only a signature, a failed test or a crash counts as the bug."""
    run = judge(completed, signatures)
    if signatures.matched is not None or signatures.gave_up:
        return run
    try:
        cases = [case for case in ElementTree.parse(report).iter("testcase") if case.get("name")]
    except (OSError, ElementTree.ParseError):
        # A test may end the interpreter, and then there is no report.
        never_started = completed.status == 1 and _FAILED_TO_START.search(completed.output)
        if not never_started and completed.status not in _PYTEST_GAVE_UP:
            return run
        cases = []
    marks = [mark for case in cases for mark in case]
    if failed := [mark for mark in marks if mark.tag == "failure"]:
        messages = [mark.get("message", "").partition("\n")[0] for mark in failed]
        causes = [find_setup_failure(message, 1, context) for message in messages]
        if None not in causes and causes[0]:
            return as_setup_failure(run, causes[0])
        outcome = Outcome.OTHER if signatures.patterns else Outcome.BUG
        message = messages[causes.index(None)]
        failure = Failure(completed.status, message=message[:300], is_error=True)
        return as_run(completed, outcome, f"the test failed: {summarize_line(message)}", failure)
    errors = [m for m in marks if m.tag == "error" and "on teardown" not in m.get("message", "")]
    passed = [case for case in cases if case.find("skipped") is None]
    if passed and not errors and completed.status != _INTERRUPTED:
        return as_run(completed, Outcome.PASS, "")
    reasons = errors or [mark for mark in marks if mark.tag == "skipped"]
    return as_setup_failure(run, _explain_not_run(reasons, completed, context))


def _explain_not_run(
    reasons: list[ElementTree.Element], completed: Completed, context: RunContext
) -> SetupFailure:
    if reasons and reasons[0].tag == "skipped":
        return SetupFailure(f"pytest skipped: {reasons[0].get('message', '')}", _NOT_RUN_ADVICE)
    log = (reasons[0].text or "") if reasons else completed.output
    errors = re.findall(r"(?m)^(?:E   |ERROR: |INTERNALERROR> )(\S.*)", log)
    said = errors[-1] if errors else last_words(log)
    what = "error" if reasons else _PYTEST_GAVE_UP.get(completed.status, "did not start")
    return find_setup_failure(said, 1, context) or SetupFailure(
        f"pytest {what}: {summarize_line(said)}", _NOT_RUN_ADVICE
    )


def suite_files(node: str) -> list[Path]:
    """List what a test outside the repository needs besides its own file."""
    file = Path(node.partition("::")[0])
    if not file.is_absolute():
        return []
    root = suite_root(file)
    folders = [folder for folder in file.parents if folder.is_relative_to(root)]
    names = ("conftest.py", *_ROOT_MARKS[1:-1])
    found = [folder / name for folder in folders for name in names if (folder / name).is_file()]
    if tests := [folder for folder in folders if folder.name in _TEST_FOLDERS]:
        return [*found, tests[-1]]
    if is_shared(file.parent):
        return found
    return [*found, *sorted(file.parent.glob("*.py"))]


def pinned_files(node: str, paths: Iterable[str]) -> list[str]:
    """Select the files to take from the pinned revision: the tests, never the tested code."""
    file = posixpath.normpath(node.partition("::")[0])
    parts = file.split("/")
    depth = next((n + 1 for n, part in enumerate(parts) if part in _TEST_FOLDERS), len(parts))
    folder = "/".join(parts[:depth]) + "/"
    conftests = {"/".join([*parts[:n], "conftest.py"]) for n in range(len(parts))}
    return [path for path in paths if f"{path}/".startswith(folder) or path in conftests]


def suite_root(file: Path) -> Path:
    """Find the root folder of the project that a test file belongs to."""
    for folder in file.parents:
        if is_shared(folder):
            break
        if any((folder / mark).exists() for mark in _ROOT_MARKS):
            return folder
    return file.parent
