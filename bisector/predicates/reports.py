"""The JUnit reports that a run has written, and what they say of the run."""

import glob
import os
import stat
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from bisector.diagnosis.causes import RunSetup, cause_of_run
from bisector.diagnosis.failures import failure_of_tests, summarize_line
from bisector.diagnosis.junit import MOST_BYTES, ReportError, merged, read_report
from bisector.masking import mask
from bisector.model import Outcome, Run, TestResult, Verdict
from bisector.predicates.base import Predicate
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command

NO_TEST_RAN = "no test ran"


class SuitePredicate(Predicate):
    """One whose runs report on each test, and may be told which tests are wanted."""

    @abstractmethod
    def run(self, launcher: ReproLauncher, tests: Sequence[str] = ()) -> Run: ...

    @property
    def is_suite(self) -> bool:
        """Whether each test is a question of its own."""
        return True


class Reports:
    """Make this before the run: a file that the run then leaves untouched is an old report."""

    def __init__(self, pattern: str, folders: Sequence[Path]) -> None:
        """The pattern starts at the first folder. No file outside the folders is read."""
        self._pattern = pattern
        self._folders = [folder.resolve() for folder in folders]
        self._old = self._find()

    def read(self) -> list[TestResult]:
        """Return the results in the new reports. Raises ReportError if none can be read."""
        found = self._find()
        new = [file for file, stamp in found.items() if self._old.get(file) != stamp]
        if not new:
            raise ReportError("is older than the run" if found else "was not written")
        if sum(file.stat().st_size for file in new) > MOST_BYTES:
            raise ReportError(f"is larger than the limit of {MOST_BYTES >> 20} MiB")
        results, errors = [], []
        for file in new:
            try:
                results += read_report(file.read_bytes())
            except ReportError as error:
                errors.append(error)  # A crash may have cut one short. Its tests are then absent.
            except OSError as error:
                errors.append(ReportError(f"cannot be read: {error.strerror}"))
        if errors and not results:
            raise errors[0]
        return merged(results)

    def _find(self) -> dict[Path, tuple[int, int]]:
        root, found = self._folders[0], {}
        names = glob.glob(self._pattern, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207
        for name in sorted({self._pattern, *names}):
            file = Path(os.path.realpath(root / name))
            if any(map(file.is_relative_to, self._folders)) and os.access(file, os.F_OK):
                facts = file.stat()
                if stat.S_ISREG(facts.st_mode):
                    found[file] = (facts.st_ino, facts.st_ctime_ns)
        return found


def with_test_list(command: Command, folder: Path, tests: Sequence[str]) -> Command:
    """Name the wanted tests in a file, one to a line. It is empty when all are wanted."""
    file = folder / "tests"
    file.write_text("".join(f"{name}\n" for name in tests), encoding="utf-8")
    env = {**command.env, "BISECTOR_TESTS": str(file)}
    return replace(command, env=env, writable=[*command.writable, folder])


def judge_tests(run: Run, results: Sequence[TestResult], setup: RunSetup) -> Run:
    """Judge a run by its tests. One that fails for want of a module or a program is untestable."""
    find_cause = cache(lambda message: cause_of_run(message, 1, setup))
    tests, cures = [], []
    for result in results:
        if result.has_failed and (cause := find_cause(result.message)):
            result = result._replace(verdict=Verdict.UNTESTABLE, message=cause.what)
            cures.append(cause)
        tests.append(result.with_text(mask))
    run = replace(run, tests=tuple(tests), setup_hint="", failure=None, detail="")
    if failure := failure_of_tests(tests):
        detail = f"the test failed: {summarize_line(failure.message)}"
        return replace(run, outcome=Outcome.BUG, detail=detail, failure=failure)
    if cures:
        return replace(
            run, outcome=Outcome.UNTESTABLE, detail=cures[0].what, setup_hint=cures[0].cure
        )
    if any(result.verdict is Verdict.PASSED for result in tests):
        return replace(run, outcome=Outcome.PASS)
    return replace(run, outcome=Outcome.UNTESTABLE, detail=NO_TEST_RAN)
