"""pytest tests as the predicate: one test, or a suite of them."""

import os
import posixpath
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bisector.diagnosis.causes import Cause, RunSetup, cause_of_run
from bisector.diagnosis.failures import ending_and_message, read_failure, summarize_line
from bisector.diagnosis.junit import MOST_BYTES, ReportError
from bisector.diagnosis.symptoms import last_words
from bisector.environment.programs import is_shared
from bisector.masking import mask
from bisector.model import Outcome, Run, TestResult, Verdict
from bisector.predicates.outcome import as_run, as_setup_failure, judge, run_watching, setup_of
from bisector.predicates.reports import Reports, SuitePredicate, judge_tests, with_test_list
from bisector.predicates.signatures import Signatures
from bisector.recipe.schema import Repro
from bisector.repro.caller import active_environment, python_with_pytest, site_packages
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command, Completed
from bisector.store.files import emptied

_PYTEST_GAVE_UP = {2: "was interrupted", 3: "failed itself", 4: "found no such test", 5: "ran none"}
_INTERRUPTED = 2
_REPORT = "report.xml"
_PLUGIN = "_bisector_selection"
_MOST_CRASHES = 10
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


class PytestPredicate(SuitePredicate):
    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return bool(repro.pytest)

    @property
    def is_suite(self) -> bool:
        nodes = self.repro.pytest
        is_one_test = len(nodes) == 1 and "::" in nodes[0]
        return not (is_one_test or self.repro.signatures or self.repro.is_measured)

    def run(self, launcher: ReproLauncher, tests: Sequence[str] = ()) -> Run:
        folder = emptied(launcher.subject.scratch / "pytest")
        if self.is_suite:
            return self._run_suite(launcher, folder, tests)
        command = self._command(launcher, folder, self.repro.pytest)
        reports = Reports(_REPORT, [folder])
        done, signatures = run_watching(launcher, command, self.repro.signatures)
        return _judge_one(done, signatures, reports, setup_of(launcher, command))

    def _run_suite(self, launcher: ReproLauncher, folder: Path, tests: Sequence[str]) -> Run:
        """A test that ends the process has failed. The others are run again without it."""
        crashed: list[TestResult] = []
        tries: list[Completed] = []
        while True:
            command = self._suite_command(launcher, emptied(folder), tests, crashed)
            reports = Reports(_REPORT, [folder])
            done, signatures = run_watching(launcher, command, ())
            tries.append(done)
            try:
                results, problem = _with_node_ids(reports.read(), folder), ""
                break
            except ReportError as error:
                results, problem = [], f"pytest's report {error}"
            if len(crashed) == _MOST_CRASHES or not (crash := _find_crash(done, folder)):
                break
            crashed.append(crash)
        run, setup = judge(_as_one(tries), signatures), setup_of(launcher, command)
        if results or crashed or (tests and not problem):  # A revision may lack all of them.
            return judge_tests(run, [*results, *crashed], setup)
        if done.exceeded or done.status > 128 or "limit" in problem:
            return replace(run, outcome=Outcome.UNTESTABLE, detail=f"{problem} ({run.detail})")
        return as_setup_failure(run, _explain_not_run([], done, setup))

    def _suite_command(
        self, launcher: ReproLauncher, folder: Path, tests: Sequence[str], crashed: list[TestResult]
    ) -> Command:
        shutil.copy(Path(__file__).with_name("pytest_selection.py"), folder / f"{_PLUGIN}.py")
        (folder / "crashed").write_text("".join(f"{each.name}\n" for each in crashed), "utf-8")
        # pytest runs nothing if one of its arguments is absent, as before that test was added.
        nodes = [node.partition("::")[0] if tests else node for node in self.repro.pytest]
        source = launcher.subject.source
        nodes = [n for n in dict.fromkeys(nodes) if (source / n.partition("::")[0]).exists()]
        options = ["-p", _PLUGIN, "--continue-on-collection-errors", "--maxfail=0"]
        command = self._command(launcher, folder, nodes or self.repro.pytest, options)
        path = os.pathsep.join([command.env["PYTHONPATH"], str(folder)])
        command = replace(command, env={**command.env, "PYTHONPATH": path})
        return with_test_list(command, folder, tests)

    def _command(
        self, launcher: ReproLauncher, folder: Path, nodes: list[str], options: Sequence[str] = ()
    ) -> Command:
        test = Path(launcher.given.pytest[0].partition("::")[0])
        root = suite_root(test) if test.is_absolute() else launcher.subject.source
        if self.repro.pytest != launcher.given.pytest:
            root = launcher.in_snapshot(root)
        python = launcher.environment.python
        if launcher.caller and not python:
            python = python_with_pytest(launcher.clone)
        words = pytest_command(python or Path(sys.executable), nodes[0], root, folder / _REPORT)
        command = launcher.command([*words, *nodes[1:], *options])
        env = dict(command.env)
        if launcher.caller and not python and (active := active_environment()):
            # The active environment has no pytest. Ours can use its packages if the Pythons match.
            version = f"python{sys.version_info.major}.{sys.version_info.minor}"
            sites = [str(site) for site in site_packages(active) if site.parent.name == version]
            env["PYTHONPATH"] = os.pathsep.join([env["PYTHONPATH"], *sites])
        return replace(command, env=env, writable=[*command.writable, folder])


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


def _as_one(tries: list[Completed]) -> Completed:
    return replace(
        tries[-1],
        output="".join(each.output for each in tries),
        seconds=sum(each.seconds for each in tries),
        cpu_seconds=sum(each.cpu_seconds for each in tries),
        obstacles=tuple(obstacle for each in tries for obstacle in each.obstacles),
    )


def _logged(folder: Path, kind: str) -> list[str]:
    """Return the node IDs that the plug-in has logged."""
    file = folder / kind
    if file.is_symlink() or not file.is_file():
        return []
    with file.open(encoding="utf-8", errors="replace") as lines:
        return list(filter(None, lines.read(MOST_BYTES).split("\n")))


def _with_node_ids(results: list[TestResult], folder: Path) -> list[TestResult]:
    """A report writes dots for the slashes and colons of a node ID, so it cannot be read back."""
    nodes = [*_logged(folder, "unloadable"), *_logged(folder, "started")]
    exact = {_dotted(node): node for node in nodes}
    return [each._replace(name=exact.get(_dotted(each.name), each.name)) for each in results]


def _dotted(node: str) -> str:
    return re.sub(r"(\.py)?(::|$)|/", ".", node).rstrip(".")


def _find_crash(done: Completed, folder: Path) -> TestResult | None:
    """Return the test in which the process ended, unless the suite as a whole is too slow."""
    if not (started := _logged(folder, "started")):
        return None
    running_for = time.time() - (folder / "started").stat().st_mtime
    if done.exceeded == "time" and running_for < done.seconds / 2:
        return None
    return TestResult(started[-1], Verdict.FAILED, ending_and_message(read_failure(done)))


def _judge_one(done: Completed, signatures: Signatures, reports: Reports, setup: RunSetup) -> Run:
    """Judge the run of one test. Only a signature, a failed test or a crash counts as the bug."""
    run = judge(done, signatures)
    if signatures.matched is not None or signatures.gave_up:
        return run
    try:
        results = reports.read()
    except ReportError:
        # A test may end the interpreter, and then there is no report.
        never_started = done.status == 1 and _FAILED_TO_START.search(done.output)
        if not never_started and done.status not in _PYTEST_GAVE_UP:
            return run
        results = []
    if failed := [each for each in results if each.verdict is Verdict.FAILED]:
        run = replace(judge_tests(run, failed, setup), tests=())
        is_other = run.outcome is Outcome.BUG and signatures.patterns
        return replace(run, outcome=Outcome.OTHER) if is_other else run
    errors = [each for each in results if each.has_failed and "on teardown" not in each.message]
    skipped = [each for each in results if each.verdict is Verdict.UNTESTABLE]
    if len(results) > len(skipped) and not errors and done.status != _INTERRUPTED:
        return as_run(done, Outcome.PASS, "")
    return as_setup_failure(run, _explain_not_run(errors or skipped, done, setup))


def _explain_not_run(reasons: list[TestResult], done: Completed, setup: RunSetup) -> Cause:
    if reasons and not reasons[0].has_failed:
        return Cause(f"pytest {mask(reasons[0].message)}", _NOT_RUN_ADVICE)
    errors = re.findall(r"(?m)^(?:E   |ERROR: |INTERNALERROR> )(\S.*)", done.output)
    said = errors[-1] if errors else last_words(done.output)
    what = "error" if reasons else _PYTEST_GAVE_UP.get(done.status, "did not start")
    return cause_of_run(said, 1, setup) or Cause(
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
