"""A simulated test suite on a real history. What a test does depends on the revision's file names.

Real git lists each target's files, with pins and patches in place. Nothing is checked out or run.
"""

import random
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bisector.diagnosis.causes import RunSetup
from bisector.git.trees import Trees
from bisector.model import Outcome, Run, TestResult, Verdict
from bisector.predicates.reports import judge_tests
from bisector.sandbox.command import Command
from tests.support.in_memory import probed

_SECONDS_PER_TEST, _SECONDS_TO_START = 0.01, 0.5
NO_SETUP = RunSetup(Command(["true"], Path()), Path())


class Behaviour(NamedTuple):
    broken_by: str | None = None
    """A file with which it fails, in `rate` of its runs. Without it, it fails in `alarms`."""
    rate: float = 1
    alarms: float = 0
    exists_with: str | None = None
    skipped_with: str | None = None
    only_after: str | None = None
    """The file breaks it only if this test has run before it."""
    needs: str | None = None
    """It fails unless this test has run before it."""

    def result(self, name, files, earlier, draw):
        if self.skipped_with in files:
            return TestResult(name, Verdict.UNTESTABLE, "skipped")
        is_broken = self.broken_by in files and (not self.only_after or self.only_after in earlier)
        is_unprepared = self.needs and self.needs not in earlier
        if is_unprepared or draw < (self.rate if is_broken else self.alarms):
            return TestResult(name, Verdict.FAILED, "assert False")
        return TestResult(name, Verdict.PASSED)


class SimulatedSuite:
    """Pass it as a search's `executor`. It keeps the probes, with how many tests each has run."""

    def __init__(self, tests, *, seed=0, can_select=True, width=1):
        self.tests, self.width, self.probes = tests, width, []
        self._can_select = can_select
        self._random = random.Random(f"runs {seed}")
        self._waiting = []

    def __call__(self, context, recipe):
        self._tree_of = cache(Trees(context.mirrors, recipe.source).of)
        return nullcontext(self)

    @property
    def tests_run(self):
        return sum(size for _, size in self.probes)

    def submit(self, probe):
        self._waiting.append(probe)

    def cancel(self, probe):
        self._waiting.remove(probe)

    def wait(self):
        probe = self._waiting.pop(0)
        files, results = self._tree_of(probe.target).files, {}
        for name in probe.tests if probe.tests and self._can_select else self.tests:
            test = self.tests[name]
            if not test.exists_with or test.exists_with in files:
                results[name] = test.result(name, files, results, self._random.random())
        self.probes.append((probe, len(results)))
        seconds = _SECONDS_TO_START + _SECONDS_PER_TEST * len(results)
        run = judge_tests(Run(Outcome.PASS, seconds=seconds), list(results.values()), NO_SETUP)
        return probed(probe, run)
