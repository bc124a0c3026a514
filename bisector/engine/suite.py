"""A red test suite: each failing test is a question, and every run answers many of them.

1. Run the whole suite at the bad end, and its failing tests at the good end. Find the earlier tests
   on which any of them depends.
2. Survey the commits between, choosing each for what it tells about all the open tests.
3. Search for each test with a judge of its own, as for any bug. The survey has made most of its
   runs, and a test whose runs are those of one that is settled shares that one's answer.
4. Tests that look flaky come last. They are searched only if the two ends really differ.

The nth search may use up 1/(n(n+1)) of the doubt that the confidence allows. These shares add up
to one, so the confidence holds for all the named commits together, however many tests are tried.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from bisector.diagnosis.failures import are_alike, failure_of_tests
from bisector.engine.answer import Answer, Conclusion, Ends, SortedTest, Status
from bisector.engine.axes import Axis, TargetAxis
from bisector.engine.bisection import Bisection
from bisector.engine.follow_ups import trace_backports
from bisector.engine.forks import choose_axes
from bisector.engine.judge import Judge, Located
from bisector.engine.releases import ReleaseTable
from bisector.engine.runs import tally
from bisector.engine.suite_runs import ABSENT, OneTestRuns, SuiteRuns
from bisector.engine.walk_back import WalkBack
from bisector.git.project import NamedCommit, Project
from bisector.model import Grade, Observation, Outcome, Target, TestStatus, Verdict
from bisector.search.line import Line, Tally
from bisector.search.shared import choose_shared, odds_of_a_rise
from bisector.stopping import check_stop
from bisector.text import count, one_line

_RUNS_OF_BAD_END, _RUNS_OF_GOOD_END = 3, 2
_RUNS_IF_ALWAYS_FAILING = 5
_QUICK_SUITE_SECONDS = 10
_MOST_WHOLE_RUNS, _SECONDS_OF_WHOLE_RUNS = 12, 60
# Of each end, for a flaky test, and for one that seems to differ. The latter tells a failure in one
# run of five from none.
_RUNS_IF_FLAKY, _MOST_RUNS_IF_FLAKY = 40, 100
_FEWEST_DOUBTFUL, _EARLY_MARGIN = 20, 100
_GREAT_RISE = 0.5  # in its share of failures, which may be a commit's doing
_KNOWN_CULPRITS = "culprits of tests"


class SuiteBisection(Bisection):
    def __init__(self, project: Project, judge: Judge, status: Status) -> None:
        super().__init__(project, judge, status)
        self._runs = judge.runs
        self._suites: dict[Target, SuiteRuns] = {}
        self._searches = 0
        self._last: Ends | None = None
        self._never_passed: list[Answer] = []
        """Ranges behind an untestable good end. They are told only if nothing else is found."""
        self._record = (_KNOWN_CULPRITS, project.repository.folder.name)
        self._known: dict[str, list[str]] = self._runs.log.database.get(*self._record) or {}
        """For each test, the revisions between which an earlier search has found it to change."""

    def run(self, releases: ReleaseTable | None) -> None:
        goods, bad = self._project.given_ends if self._project.has_given_ends else (None, None)
        walks_back = not (goods or releases or self._project.holds_code)
        if not (bad and walks_back and (suite := self._open(Target(bad.commit), bad.name))):
            super().run(releases)
            return
        self._status.answers, self._status.judge = [], self._judge
        self._walk_back(suite, bad)
        self._follow_up()

    def _walk_back(self, suite: SuiteRuns, bad: NamedCommit) -> None:
        """Find a good end for one test, and then an older one for those that fail there too."""
        self._progress.say(
            f"Looking for a revision at which they pass, going back from {bad.name}."
        )
        left, is_first = list(suite.failing), True
        while left:
            suite.open = left
            left.sort(key=lambda test: bool(tally(suite.of(test, suite.bad)).passes))
            twins = self._twins(suite, left[0], left, absent_passes=True)
            known = self._known.get(left[0], [""])[0] if is_first else ""
            repository, is_first = self._project.repository, False
            if known and repository.lookup(known) and repository.is_ancestor(known, bad.commit):
                ends, twins = Ends("first-bad", NamedCommit(known[:10], known), bad), []
            else:
                judge = self._judge_of(suite, left[0], twins, absent_passes=True)
                ends = next(WalkBack(self._project, judge, bad).find_ends())
            self._sort(suite, ends, left)
            still_failing = (
                t for t in left if self._status.tests[ends.kind, t].status == "fails-at-good"
            )
            left = [test for test in still_failing if test not in twins]

    def _explain(self, ends: Ends, found: list[Answer]) -> None:
        if not (suite := self._open(_bad(ends), ends.bad.name, _good(ends))):
            super()._explain(ends, found)  # With no test to go by, the suite is one question.
            return
        self._sort(suite, ends, list(suite.failing))
        if not self._status.answers and (more := self._look_for_rarer_failures(suite, ends)):
            self._sort(more, ends, [test for test in more.failing if test not in suite.failing])
        answers = [each for each in self._status.answers if isinstance(each, Answer)]
        nothing = Located(TargetAxis([_good(ends), _bad(ends)]), Grade.QUICK, "all-bad", 0, {})
        found += answers or [Answer(ends, self._judge, nothing)]

    def _look_for_rarer_failures(self, suite: SuiteRuns, ends: Ends) -> SuiteRuns | None:
        """Before saying that the ends do not differ, give a flaky test more chances to fail."""
        runs = self._runs
        while not suite.is_steady:
            whole = [seen for seen in runs.of(suite.bad) if not seen.selection]
            seconds = sum(seen.seconds for seen in whole)
            if len(whole) >= _MOST_WHOLE_RUNS or seconds >= _SECONDS_OF_WHOLE_RUNS:
                break
            runs.run_once(suite.bad, Grade.QUICK)
            if SuiteRuns(runs, suite.bad, is_steady=False).failing.keys() - suite.failing.keys():
                del self._suites[suite.bad]
                return self._open(suite.bad, ends.bad.name)
        return None

    def _open(self, target: Target, name: str, good: Target | None = None) -> SuiteRuns | None:
        """Run the whole suite at the bad end. None if no test fails there."""
        runs, is_steady = self._runs, self._judge.settings.is_steady
        if target in self._suites:
            return self._suites[target]
        runs.cite(target)
        while self._wants_whole_run(runs.of(target)):
            runs.progress.working(f"Running the whole suite at {name}")
            runs.run_once(target, Grade.QUICK, watched=is_steady)
        if good and all(seen.outcome is Outcome.PASS for seen in runs.of(target)):
            self._judge.locate(TargetAxis([good, target]), Grade.QUICK)  # It may fail rarely.
        suite = SuiteRuns(runs, target, is_steady=is_steady)
        if not suite.failing:
            return None
        verb = "fails" if len(suite.failing) == 1 else "fail"
        self._progress.say(f"{count(len(suite.failing), 'test')} {verb} at {name}.")
        suite.find_polluters(target)
        if not is_steady:
            suite.run_until(target, suite.open, _RUNS_OF_BAD_END)
        self._suites[target] = suite
        return suite

    def _wants_whole_run(self, stored: list[Observation]) -> bool:
        """A quick suite is run a few times, since a test that was made flaky may pass in one."""
        # A stored run that lacks the verdicts does not count.
        whole = [s for s in stored if not s.selection and (s.tests or not s.is_usable)]
        is_quick = sum(seen.seconds for seen in whole) < _QUICK_SUITE_SECONDS
        is_in_doubt = not self._judge.settings.is_steady and all(seen.tests for seen in whole)
        return not whole or (is_quick and is_in_doubt and len(whole) < _RUNS_OF_BAD_END)

    def _sort(self, suite: SuiteRuns, ends: Ends, tests: list[str]) -> None:
        """Settle each of these tests between two ends."""
        self._begin(ends)
        self._last = ends
        suite.open, axis = list(tests), None
        try:
            self._note(suite, ends, [*tests, *suite.hindered], "unsettled")
            stale = self._run_good_end(suite, ends)
            steady = [
                test for test in suite.open if _looks_steady(self._at_ends(suite, ends, test))
            ]
            if steady:
                judge = self._judge_of(
                    suite, steady[0], steady, self._is_new(suite, ends, steady[0])
                )
                axis = ends.axis or choose_axes(ends, self._project, judge, Grade.QUICK)[0]
                steady = self._survey(suite, ends, axis, steady)
            self._search_each(suite, ends, [*steady, *stale])
            self._search_each(suite, ends, self._set_flaky_aside(suite, ends))
        finally:
            if axis and not ends.axis:
                self._note_windows(suite, ends, axis)
        self._status.ends = None
        self._status.drop_pending()
        self._status.judge = self._judge

    def _note_windows(self, suite: SuiteRuns, ends: Ends, axis: Axis) -> None:
        """Say how far the open tests have got, when the search is stopped."""
        for test in suite.open:
            window = _window(self._tallies(suite, ends, axis, test), axis)
            between = tuple(axis[at].commit for at in window or ())
            self._note(suite, ends, [test], "unsettled", between=between)

    def _run_good_end(self, suite: SuiteRuns, ends: Ends) -> list[str]:
        """Run it, and settle the tests that never pass. Return those that pass on a clean build."""
        good, is_steady = _good(ends), self._judge.settings.is_steady
        suite.run_until(good, suite.open, 1)
        suite.find_preparers(good, suite.open)
        suite.run_until(suite.bad, suite.open, 1)
        suite.run_until(good, suite.open, 1 if is_steady else _RUNS_OF_GOOD_END)
        failing = [test for test in suite.open if tally(suite.of(test, good)).bugs]
        for times in range(1, 2 if is_steady else _RUNS_IF_ALWAYS_FAILING + 1):
            for end in (good, suite.bad):
                suite.run_until(end, failing, times)
                failing = [test for test in failing if not _has_passed(_quick(suite.of(test, end)))]
        if failing and self._judge.may_be_stale:
            suite.run_on_clean_build(good, failing)
        stale = [test for test in failing if tally(suite.of(test, good)).passes]
        self._settle(suite, ends, [test for test in failing if test not in stale], "fails-at-good")
        return stale

    # The survey

    def _survey(self, suite: SuiteRuns, ends: Ends, axis: Axis, tests: list[str]) -> list[str]:
        """Narrow all the tests' windows at once. Return those tests that still look steady."""
        runs = self._runs
        known = [key for test in tests for key in self._known.get(test, ())]
        for key, _ in Counter(known).most_common():
            if key in axis.positions:
                suite.run_until(axis[axis.positions[key]], tests, 1)
        tallies = {test: self._tallies(suite, ends, axis, test) for test in tests}
        while len(tests) > 1:
            check_stop()
            windows = {test: _window(tallies[test], axis) for test in tests}
            tests = [
                test for test in tests if windows[test] or not _is_erratic(tallies[test], axis)
            ]
            # Where a test cannot be judged, its own judge knows the way round.
            shared = Counter(
                window
                for test, window in windows.items()
                if window and not any(window[0] < at < window[1] for at in tallies[test])
            )
            tried = {at: Tally(passes=1) for each in tallies.values() for at in each}
            seconds = fmean([seen.seconds for seen in runs.cited() if seen.selection] or [1])
            prices = runs.price(axis, Line(len(axis), tried, axis.bug_is_new), Grade.QUICK, seconds)
            width = min(runs.width, max(runs.runs_left, 1))
            if not (chosen := choose_shared(shared, prices.build + prices.run, width)):
                break
            self._probe_together([axis[at] for at in chosen], suite, tests)
            for test in tests:
                tallies[test] |= self._tallies(suite, ends, axis, test, chosen)
        return tests

    def _probe_together(self, targets: list[Target], suite: SuiteRuns, tests: list[str]) -> None:
        options = {"tests": suite.selection(tests), "watched": suite.is_steady}
        for made in self._runs.run_side_by_side(targets, Grade.QUICK, None, **options):
            target = Target.from_key(made.revision)
            counted = tally(each for test in tests for each in suite.of(test, target)[-1:])
            said = f"{counted.bugs} of {count(counted.usable, 'open test')} failed"
            untestable = f"cannot be tested: {one_line(made.detail)}"
            self._progress.say(f"{target} {said if counted.usable else untestable}")

    def _tallies(
        self, suite: SuiteRuns, ends: Ends, axis: Axis, test: str, positions: Sequence[int] = ()
    ) -> dict[int, Tally]:
        """Count a test's outcomes at these positions, or else at all that have been tried."""
        is_new = self._is_new(suite, ends, test)
        tried = (axis.positions[key] for key in self._runs.log.kept if key in axis.positions)
        counts = {
            at: tally(suite.of(test, axis[at], absent_passes=is_new)) for at in positions or tried
        }
        return {at: counted for at, counted in counts.items() if counted != Tally()}

    # Each test's own search

    def _search_each(self, suite: SuiteRuns, ends: Ends, tests: list[str]) -> None:
        while tests := _among(tests, suite.open):
            test, is_new = tests[0], self._is_new(suite, ends, tests[0])
            alike = [other for other in tests if self._is_new(suite, ends, other) == is_new]
            twins = self._twins(suite, test, alike, absent_passes=is_new)
            others = f" and {count(len(twins) - 1, 'other test')}" if twins[1:] else ""
            self._progress.say(f"Searching for {one_line(test)}{others}.")
            self._searches += 1
            shares = self._searches * (self._searches + 1)
            judge = self._judge_of(suite, test, twins, absent_passes=is_new, shares=shares)
            answer = self._search(ends, judge)[0]
            twins = self._twins(suite, test, twins, absent_passes=is_new)
            self._conclude(suite, replace(answer, tests=tuple(twins), shares=shares))
            self._status.drop_pending()

    def _judge_of(
        self, suite: SuiteRuns, test: str, twins: list[str], absent_passes: bool, shares: int = 1
    ) -> Judge:
        settings = self._judge.settings
        return replace(
            self._judge,
            runs=OneTestRuns(suite, test, twins, absent_passes=absent_passes),
            settings=replace(settings, confidence=1 - (1 - settings.confidence) / shares),
        ).learn(None, suite.bad)

    def _twins(
        self, suite: SuiteRuns, test: str, others: list[str], *, absent_passes: bool
    ) -> list[str]:
        """List the tests that have done as this one has, wherever it has been run."""
        targets = [Target.from_key(key) for key in self._runs.log.kept]

        def runs_of(name: str) -> dict[str, Observation]:
            found = (suite.of(name, target, absent_passes=absent_passes) for target in targets)
            return {seen.id: seen for runs in found for seen in runs}

        def showing(name: str, seen: Observation) -> tuple[Outcome, bool]:
            if not seen.failure:
                return seen.outcome, seen.detail == ABSENT
            wanted = failure_of_tests([suite.failing[name]])
            return seen.outcome, bool(wanted and are_alike(seen.failure, wanted))

        def is_twin(other: str) -> bool:
            theirs = runs_of(other)
            revisions = {seen.revision for seen in theirs.values()}
            return all(
                showing(other, theirs[name]) == shown
                if name in theirs
                else own[name].grade is Grade.QUICK and own[name].revision in revisions
                for name, shown in shows.items()
            )

        own = runs_of(test)
        shows = {name: showing(test, seen) for name, seen in own.items()}
        return [other for other in others if other == test or is_twin(other)]

    def _conclude(self, suite: SuiteRuns, answer: Answer) -> None:
        """Sort an answer's tests, and tell the answer if it names a commit or leaves a range."""
        step, ends, tests = answer.step, answer.ends, list(answer.tests)
        if not step:
            good, bad = self._at_ends(suite, ends, tests[0])
            status: TestStatus = "flaky" if _has_passed(bad) or tally(good).bugs else "unsettled"
            self._settle(suite, ends, tests, status)
            if status == "unsettled":
                self._tell(answer)
            return
        is_named = bool(answer.proof and step.is_exact)
        if is_named and all(seen.detail == ABSENT for seen in answer.judge.read(step.good)):
            self._settle(suite, ends, tests, "since-added", answer.commit)
        elif is_named:
            status = (
                "made-flaky"
                if _has_passed(answer.judge.read(step.bad) + answer.judge.read(suite.bad))
                else "broken"
            )
            self._settle(suite, ends, tests, status, answer.commit)
            self._tell(trace_backports(answer, self._project))
        elif any(seen.outcome is Outcome.PASS for seen in answer.judge.cited()):
            between = tuple(at.commit for at in step.levels()[0].bounds)
            self._settle(suite, ends, tests, "unsettled", between=between)
            self._tell(answer)
        else:  # A good end does not vouch for every test, so these may always have failed.
            self._settle(suite, ends, tests, "unsettled")
            self._never_passed.append(answer)
        if is_named and not ends.axis:
            self._known |= {test: [at.key for at in step.chain()[0].bounds] for test in tests}
            self._runs.log.database.put(*self._record, self._known)

    def _tell(self, answer: Answer) -> None:
        """Add an answer, or add its tests to an earlier one that names the same."""
        answers = self._status.answers
        for index, other in enumerate(answers):
            if isinstance(other, Answer) and other.tests and _names(other) == _names(answer):
                answers[index] = replace(other, tests=(*other.tests, *answer.tests))
                assert isinstance(other.judge.runs, OneTestRuns)
                other.judge.runs.include(answer.tests)
                return
        if answer.ends.is_reported:
            answers.append(answer)
            answers.sort(key=_place)

    def _follow_up(self) -> None:
        answers, tests = self._status.answers, self._status.tests
        for answer in () if answers else self._never_passed:
            self._tell(answer)
        if not answers and self._last:
            answers.append(
                Conclusion(self._last.kind, "no-difference", self._last.good, self._last.bad)
            )
        try:
            super()._follow_up()
        finally:
            for answer in (each for each in answers if isinstance(each, Answer) and each.tests):
                for name, is_cured in self._read_revert(answer).items():
                    key = (answer.ends.kind, name)
                    tests[key] = tests[key]._replace(is_cured_by_revert=is_cured)

    def _read_revert(self, answer: Answer) -> dict[str, bool]:
        """Say for each of a culprit's tests whether its revert cures it, where that is known."""
        revert, suite, cured = answer.revert, self._suites[_bad(answer.ends)], {}
        if not (revert and revert.runs and revert.outcome in ("cures", "does-not-cure")):
            return {}
        for name in answer.tests:
            counted = tally(suite.of(name, Target.from_key(revert.runs[-1].revision)))
            is_flaky = self._status.tests[answer.ends.kind, name].status == "made-flaky"
            # A few passes of a flaky test say nothing, unless the revert was proved on that one.
            if counted.bugs or (counted.passes and (name == answer.tests[0] or not is_flaky)):
                cured[name] = not counted.bugs
        return cured

    # Flaky tests

    def _set_flaky_aside(self, suite: SuiteRuns, ends: Ends) -> list[str]:
        """Run the ends until each open test is flaky at both, or differs. Return those that do."""
        doubtful, different = list(suite.open), []
        # The tests were picked for their failures, so the more there are, the more it takes.
        enough = max(len(doubtful), _FEWEST_DOUBTFUL) / (1 - self._judge.settings.confidence)
        for times in range(1, _MOST_RUNS_IF_FLAKY + 1):
            for end in (_good(ends), suite.bad):
                suite.run_until(end, doubtful, times)
            for test in list(doubtful):
                good, bad = self._at_ends(suite, ends, test)
                odds = odds_of_a_rise(tally(good), tally(bad))
                is_hopeless = times == _MOST_RUNS_IF_FLAKY or (times >= _RUNS_IF_FLAKY and odds < 1)
                # More runs of the ends cost far less than a search that chance has started.
                margin = _EARLY_MARGIN if times < _RUNS_IF_FLAKY else 1
                if odds >= enough * margin or not tally(good).usable:
                    different.append(test)
                elif is_hopeless or _is_flaky_at_both(good, bad):
                    self._settle(suite, ends, [test], "flaky")
                else:
                    continue
                doubtful.remove(test)
        return different

    # Bookkeeping

    def _at_ends(
        self, suite: SuiteRuns, ends: Ends, test: str
    ) -> tuple[list[Observation], list[Observation]]:
        good = suite.of(test, _good(ends), absent_passes=self._is_new(suite, ends, test))
        return good, suite.of(test, suite.bad)

    def _is_new(self, suite: SuiteRuns, ends: Ends, test: str) -> bool:
        """Whether the good end lacks a test. Its absence then counts as a pass."""
        runs = suite.of(test, _good(ends), absent_passes=True)
        return bool(runs) and all(seen.detail == ABSENT for seen in runs)

    def _settle(
        self,
        suite: SuiteRuns,
        ends: Ends,
        tests: list[str],
        status: TestStatus,
        commit: str | None = None,
        between: tuple[str, ...] = (),
    ) -> None:
        settled = set(tests)
        suite.open = [test for test in suite.open if test not in settled]
        self._note(suite, ends, tests, status, commit, between)

    def _note(
        self,
        suite: SuiteRuns,
        ends: Ends,
        tests: list[str],
        status: TestStatus,
        commit: str | None = None,
        between: tuple[str, ...] = (),
    ) -> None:
        for test in tests:
            good, bad = self._at_ends(suite, ends, test) if test in suite.failing else ([], [])
            result = suite.failing.get(test) or suite.hindered[test]
            self._status.tests[ends.kind, test] = SortedTest(
                result,
                ends.kind,
                status,
                suite.needs.get(test, ()),
                tally(good),
                tally(bad),
                commit,
                between,
            )


def _among(tests: list[str], others: list[str]) -> list[str]:
    wanted = set(others)
    return [test for test in tests if test in wanted]


def _good(ends: Ends) -> Target:
    return ends.axis.good_end if ends.axis else Target(ends.good.commit)


def _bad(ends: Ends) -> Target:
    return ends.axis.bad_end if ends.axis else Target(ends.bad.commit)


def _quick(runs: list[Observation]) -> list[Observation]:
    return [seen for seen in runs if seen.grade is Grade.QUICK]


def _has_passed(runs: Sequence[Observation]) -> bool:
    """Whether a test has passed in any run, if only when its runner tried it again."""
    retried = (each.verdict is Verdict.FLAKY for seen in runs for each in seen.tests)
    return bool(tally(runs).passes) or any(retried)


def _looks_steady(at_ends: tuple[list[Observation], list[Observation]]) -> bool:
    good, bad = at_ends
    return not (tally(good).bugs or tally(bad).passes)


def _is_flaky_at_both(good: list[Observation], bad: list[Observation]) -> bool:
    """Whether it fails at the good end too, and not far less often than at the bad one."""
    before, after = tally(good), tally(bad)
    if not (
        before.bugs
        and (_has_passed(bad) or before.bugs > 1)
        and (_has_passed(good) or _has_passed(bad))
    ):
        return False
    return after.bugs / after.usable - before.bugs / before.usable < _GREAT_RISE


def _sides(tallies: dict[int, Tally], axis: Axis) -> tuple[list[int], list[int]]:
    """List the positions that have behaved as the older end should, and as the newer one should."""
    passing = [at for at, counted in tallies.items() if counted.passes]
    failing = [at for at, counted in tallies.items() if counted.bugs]
    return (passing, failing) if axis.bug_is_new else (failing, passing)


def _is_erratic(tallies: dict[int, Tally], axis: Axis) -> bool:
    old, new = _sides(tallies, axis)
    return bool(old and new) and max(old) >= min(new)


def _window(tallies: dict[int, Tally], axis: Axis) -> tuple[int, int] | None:
    """Find the two positions between which a test changes, if it changes just once."""
    old, new = _sides(tallies, axis)
    return (max(old), min(new)) if old and new and max(old) < min(new) else None


def _names(answer: Answer) -> object:
    levels = answer.step.levels() if answer.step else []
    return answer.ends.kind, bool(answer.proof), [level.candidates for level in levels]


def _place(answer: Answer | Conclusion) -> tuple[bool, int]:
    """Order answers as the history does. Their axes share the bad end."""
    if not (isinstance(answer, Answer) and answer.step):
        return True, 1
    top = answer.step.chain()[0]
    return not top.axis.bug_is_new, top.after - len(top.axis) * top.axis.bug_is_new
