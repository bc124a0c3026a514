"""The runs of a test suite, as each of its tests sees them.

Every run reports on many tests. A judge is given the runs of one, so that the whole engine serves
a suite unchanged, and whatever it runs is of use to the other tests too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from bisector.diagnosis.failures import failure_of_tests
from bisector.engine.runs import Runs
from bisector.model import Grade, Observation, Outcome, Target, TestResult, Verdict
from bisector.predicates.reports import NO_TEST_RAN
from bisector.probe.executor import Probe

ABSENT = "the test is absent"

# A test must behave alike this often, without the others and with them, to depend on them.
_RUNS_WITHOUT_OTHERS, _RUNS_WITH_OTHERS = 6, 3
# Halving more earlier tests than this is costly, so a rare flake is first ruled out better.
_MANY_TESTS, _RUNS_WITHOUT_MANY = 100, 24


class SuiteRuns:
    def __init__(self, runs: Runs, bad: Target, *, is_steady: bool) -> None:
        """The bad end must have been run whole."""
        self.runs, self.bad = runs, bad
        self.is_steady = is_steady
        self._results: dict[str, dict[str, TestResult]] = {}
        self._views: dict[tuple[str, str, bool], Observation | None] = {}
        results = [each for seen in runs.of(bad) if not seen.selection for each in seen.tests]
        self._places = {name: at for at, name in enumerate(dict.fromkeys(r.name for r in results))}
        self.failing = {each.name: each for each in results if each.has_failed}
        """The tests that fail at the bad end. Each is a question."""
        self.hindered = {
            each.name: each
            for each in results
            if each.verdict is Verdict.UNTESTABLE and not each.message.startswith("skipped")
        }
        """Those that fail for want of something that the machine should have."""
        self.open = list(self.failing)
        """Those that are still searched. A revision's first run includes them all."""
        self.needs: dict[str, tuple[str, ...]] = {}
        """The earlier tests without which a test behaves otherwise than in the whole suite."""
        self._can_select = True

    # Reading

    def of(self, test: str, target: Target, *, absent_passes: bool = False) -> list[Observation]:
        """Read a target's runs as if they had been of one test."""
        found = []
        for seen in self.runs.of(target):
            key = (seen.id, test, absent_passes)
            if key not in self._views:
                self._views[key] = self._view(seen, test, absent_passes)
            found.append(self._views[key])
        return [seen for seen in found if seen]

    def _results_of(self, seen: Observation) -> dict[str, TestResult]:
        if seen.id not in self._results:
            self._results[seen.id] = {each.name: each for each in seen.tests}
        return self._results[seen.id]

    def _view(self, seen: Observation, test: str, absent_passes: bool) -> Observation | None:
        if not seen.ran:
            return seen
        if not self._is_about(seen, test):
            return None
        if not seen.tests:
            # A stored run may lack the verdicts. Then only a pass of the whole says anything.
            is_unknown = seen.outcome is Outcome.BUG or (
                seen.outcome is Outcome.PASS and absent_passes
            )
            if absent_passes and seen.detail == NO_TEST_RAN:
                return replace(seen, outcome=Outcome.PASS, detail=ABSENT)
            return None if is_unknown else seen
        result = self._results_of(seen).get(test) or self._infer(seen, test, absent_passes)
        failure = failure_of_tests([result])
        outcome = Outcome.PASS if result.verdict is Verdict.PASSED else Outcome.UNTESTABLE
        return replace(
            seen,
            outcome=Outcome.BUG if failure else outcome,
            detail=f"the test failed: {result.message}".rstrip(": ") if failure else result.message,
            setup_hint="",
            failure=failure,
            tests=(result,),
            selection=(),
        )

    def _is_about(self, seen: Observation, test: str) -> bool:
        """Whether a run was to include a test, after those that it needs."""
        if not seen.selection:
            return True
        needs = self.needs.get(test, ())
        if not needs:
            return test in self._results_of(seen) or test in seen.selection
        selection = seen.selection
        return test in selection and set(needs) <= set(selection[: selection.index(test)])

    def _infer(self, seen: Observation, test: str, absent_passes: bool) -> TestResult:
        """Judge a test that a report lacks."""
        file = test.partition("::")[0]
        is_pytest = "::" in test or test.endswith(".py")
        near = [
            each
            for each in seen.tests
            if not is_pytest
            or _holds(each.name, file)
            or _holds(file, each.name.partition("::")[0])
        ]
        unloadable = [each for each in near if each.verdict is Verdict.UNLOADABLE]
        if self.failing[test].verdict is Verdict.UNLOADABLE and len(near) > len(unloadable):
            return TestResult(test, Verdict.PASSED)  # A file is listed only if it does not load.
        if unloadable:
            return TestResult(test, Verdict.UNTESTABLE, f"{unloadable[0].name} does not load")
        return TestResult(test, Verdict.PASSED if absent_passes else Verdict.UNTESTABLE, ABSENT)

    # Running

    def selection(self, tests: Iterable[str]) -> tuple[str, ...]:
        """List tests with those that they need, in the suite's order."""
        names = {name for test in tests for name in (test, *self.needs.get(test, ()))}
        return tuple(sorted(names, key=self._places.__getitem__))

    def run(self, target: Target, tests: Iterable[str]) -> None:
        self.runs.run_once(target, Grade.QUICK, tests=self.selection(tests), watched=self.is_steady)

    def run_on_clean_build(self, target: Target, tests: Sequence[str]) -> None:
        grades = ({seen.grade for seen in self.of(test, target)} for test in tests)
        if any(each <= {Grade.QUICK} for each in grades):
            self.runs.run_once(target, Grade.CAREFUL, tests=self.selection(tests))

    def run_until(self, target: Target, tests: Sequence[str], times: int) -> None:
        """See to it that each of these tests has been run so often."""
        self.runs.cite(target)
        while lacking := [test for test in tests if self._lacks_runs(test, target, times)]:
            self.run(target, lacking)

    def _lacks_runs(self, test: str, target: Target, times: int) -> bool:
        runs = self.of(test, target, absent_passes=True)
        return len(runs) < times and all(seen.is_usable and seen.detail != ABSENT for seen in runs)

    # Tests that depend on others

    def find_polluters(self, bad: Target) -> None:
        """Find the tests that fail only after another. In reverse order, they pass."""
        backwards = self.selection(self.open)[::-1]
        if len(self._places) > 1:
            reported = self._run_exactly(bad, backwards, 1)[0].tests
            self._can_select = len(reported) < len(self._places) or len(backwards) == len(reported)
            self._find_needs(bad, self._always(bad, backwards, 1, fail=False), fail=True)

    def find_preparers(self, good: Target, tests: Sequence[str]) -> None:
        """Find the tests that pass at the good end only after another."""
        firsts = {test: self.of(test, good)[:1] for test in tests if test not in self.needs}
        failed = [test for test, runs in firsts.items() if runs and runs[0].outcome is Outcome.BUG]
        self._find_needs(good, failed, fail=False)

    def _find_needs(self, end: Target, tests: Sequence[str], *, fail: bool) -> None:
        """Find which earlier tests make these fail, or pass, as they have not done on their own."""
        tests = [test for test in tests if self._places[test]]
        if not (tests and self._can_select):
            return
        if not self.is_steady:  # Most are merely flaky, which a few small runs show.
            tests = self._always(end, tests[::-1], _RUNS_WITHOUT_OTHERS, fail=not fail)
        if not tests:
            return
        everything = list(self._places)[: max(map(self._places.__getitem__, tests)) + 1]
        as_in_suite = self._always(end, everything, 1, fail=fail)
        left = [test for test in as_in_suite if test in tests]
        if left and len(everything) > _MANY_TESTS and not self.is_steady:
            left = self._always(end, left[::-1], _RUNS_WITHOUT_MANY, fail=not fail)
        while left:
            needs = self._halve(end, everything[: self._places[left[0]]], left[0], fail=fail)
            later = [test for test in left if self._places[test] > self._places[needs[-1]]]
            times = 1 if self.is_steady else _RUNS_WITH_OTHERS
            explained = set(self._always(end, [*needs, *later[::-1]], times, fail=fail)) & {*later}
            self.needs |= dict.fromkeys(explained, tuple(needs))
            left = [test for test in left[1:] if test not in explained]
        self._views.clear()

    def _halve(self, end: Target, earlier: list[str], test: str, *, fail: bool) -> list[str]:
        """Narrow the earlier tests to one. If neither half is enough alone, all of them stay."""
        while len(earlier) > 1:
            halves = earlier[len(earlier) // 2 :], earlier[: len(earlier) // 2]
            enough = (
                half for half in halves if test in self._always(end, [*half, test], 1, fail=fail)
            )
            if not (half := next(enough, None)):
                break
            earlier = half
        return earlier

    def _always(
        self, end: Target, selection: Sequence[str], times: int, *, fail: bool
    ) -> list[str]:
        """List the tests that fail, or pass, in each of so many runs of exactly this selection."""
        tests = list(selection)
        for count in range(1, times + 1):
            results = self._results_of(self._run_exactly(end, tuple(selection), count)[count - 1])
            found = (results[test] for test in tests if test in results)
            tests = [
                r.name for r in found if (r.has_failed if fail else r.verdict is Verdict.PASSED)
            ]
            if not any(test in self.failing for test in tests):
                break
        return sorted(tests, key=self._places.__getitem__)

    def _run_exactly(
        self, end: Target, selection: tuple[str, ...], times: int
    ) -> list[Observation]:
        def stored() -> list[Observation]:
            return [
                seen for seen in self.runs.of(end) if seen.selection == selection or not seen.ran
            ]

        while len(stored()) < times:
            self.runs.run_once(end, Grade.QUICK, tests=selection, watched=self.is_steady)
        return stored()


class OneTestRuns(Runs):
    """What a judge sees of a suite: one test. It shares the log and the executor of the whole."""

    def __init__(
        self, suite: SuiteRuns, test: str, twins: Sequence[str], *, absent_passes: bool
    ) -> None:
        """`twins` are the tests that have behaved as this one. Each of its runs includes them."""
        vars(self).update(vars(suite.runs))
        self._suite, self._test, self._twins = suite, test, list(twins)
        self._absent_passes = absent_passes

    def of(self, target: Target) -> list[Observation]:
        return self._suite.of(self._test, target, absent_passes=self._absent_passes)

    def include(self, tests: Sequence[str]) -> None:
        """Have the runs from now on include these tests too."""
        self._twins += tests

    def is_fresh(self, target: Target) -> bool:
        fresh = {seen.id for seen in self.log.fresh}
        return any(seen.id in fresh for seen in self.of(target))

    def submit(self, target: Target, grade: Grade, **options: Any) -> Probe:
        is_first = grade is Grade.QUICK and not (target.patched or self.of(target))
        tests = [self._test, *self._twins, *(self._suite.open if is_first else ())]
        return super().submit(target, grade, tests=self._suite.selection(tests), **options)


def _holds(outer: str, inner: str) -> bool:
    """Whether a file or folder is, or holds, another."""
    return f"{inner}/".startswith(f"{outer}/")
