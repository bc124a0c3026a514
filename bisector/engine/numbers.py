"""The judge of a change in a measured number. No single run is good or bad: only pairs compare.

The statistics are in `bisector.search.measuring`.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from statistics import fmean, median
from typing import Self, TypeVar

from bisector.engine.axes import Axis
from bisector.engine.judge import (
    LONG_BUILD_SECONDS,
    Change,
    Difference,
    Judge,
    Located,
    Refusal,
    Remark,
    StaleRuns,
    State,
    Step,
    Verdict,
)
from bisector.engine.runs import Runs, refuse_broken_setup
from bisector.errors import UsageError
from bisector.model import Grade, Observation, Target
from bisector.predicates.measure import NO_NUMBER
from bisector.predicates.outcome import CANNOT_TEST
from bisector.probe.executor import Probed
from bisector.progress import Narrowed
from bisector.search.measuring.samples import (
    SMALLEST_CHANGE,
    NotExact,
    Pair,
    Samples,
    Untestable,
    try_change,
)
from bisector.search.measuring.steps import ODDS_AT_ENDS, Span, StepSearch, Verifier
from bisector.text import one_line

_T = TypeVar("_T")

_CARE_WITH_BUILDS = 1.5
_RUNS_OF_A_PROOF = 20
_MOST_REBUILDS, _TIMES_BUILD_NOISE = 5, 3
_CANCELS_WITHIN = 0.05
_LEFT_BY_NOISE = 0.2
# The lead of agreeing or of disagreeing pairs that decides. A false "stale" costs a whole search.
_ENOUGH_FOR, _ENOUGH_AGAINST = 1, -5
_RECORD = "measurements"
_LONGEST_PAUSE_SECONDS = 30
_MOST_TRIES = 3
# Failures in a row that make a revision untestable, if it has never given a number and if it has.
_FAILURES_AT_FIRST, _FAILURES_LATER = 2, 6


@dataclass(frozen=True, eq=False)
class Measured(Located):
    search: StepSearch = field(kw_only=True)
    span: Span | None = field(default=None, kw_only=True)
    """While it is under way, where it is looking."""


@dataclass(frozen=True, eq=False)
class NumberJudge(Judge):
    ends: tuple[Target, ...] = ()
    failed_proofs: int = 0
    """Those of the judges before it. Each raises the bar for the next."""
    _searches: dict[object, StepSearch] = field(default_factory=dict, init=False)

    adds_up = compares = True

    @cached_property
    def _source(self) -> "Measurements":
        return Measurements(self.runs)

    @cached_property
    def _verifier(self) -> Verifier:
        varies = self.predicate.always_varies
        samples = Samples(self._source, is_steady=self.settings.is_steady, varies=varies)
        return Verifier(samples, self.settings.confidence, self.failed_proofs)

    @property
    def samples(self) -> Samples:
        return self._verifier.samples

    def learn(self, good: Target | None, bad: Target) -> Self:
        judge = replace(self, ends=(good, bad) if good else (bad,), failed_proofs=0)
        judge._confirm_exact_values()
        judge._measure_ends()
        return judge

    def corrected(self, refusal: Refusal) -> Self:
        judge = replace(self, failed_proofs=self._verifier.failures)
        judge._measure_ends()
        return judge

    def _measure_ends(self) -> None:
        """Build and run each end once. Raises UsageError if the command fails at all of them."""
        for end in self.ends:
            try:
                self.samples.add(end.key, Grade.CAREFUL)
            except Untestable:
                self.samples.untestable.add(end.key)
        if len(self.samples.untestable) < len(self.ends):
            return
        *at_good, at_bad = map(self.runs.of, self.ends)
        refuse_broken_setup(at_good[0] if at_good else [], at_bad)
        latest = [runs[-1] for runs in (*at_good, at_bad)]
        if all(seen.detail.startswith(NO_NUMBER) for seen in latest):
            last_line = self.runs.output_of(latest[-1]).strip().rpartition("\n")[2]
            printed = f"ends with '{one_line(last_line, 200)}'" if last_line else "is empty"
            why = latest[-1].detail.removeprefix(NO_NUMBER)
            raise UsageError(
                f"--measure-output finds a number at neither end{why}. "
                f"The output at the bad end {printed}.",
                "Give a pattern whose first group is just the number, such as 'took ([0-9.]+) s'.",
            )
        if all(seen.ran and seen.status != CANNOT_TEST for seen in latest):
            raise UsageError(
                "The command fails at both ends, so there is nothing to measure: "
                + latest[-1].detail,
                "Only a run that exits with 0 within --timeout is measured.",
            )

    def locate(self, axis: Axis, grade: Grade, like: Step | None = None) -> Measured:
        search = _retrying(lambda: self._search(axis, grade, like))
        if loop := _find_loop(search):
            # The number comes back to where it was, so nothing in between is to blame.
            rest = self.locate(
                axis.only([*range(loop[0] + 1), *range(loop[1], len(axis))]), grade, like
            )
            remark = Remark("number undone", start=axis[loop[0]], stop=axis[loop[1]])
            return replace(rest, remarks=(*rest.remarks, remark))
        towards_bad = self._towards_bad(search, axis)
        changes = [
            Change(
                *step.span,
                like.adds_bug if like else step.size * towards_bad > 0,
                step.confidence,
                step.size,
            )
            for step in search.steps
            if not like or step.size * like.size > 0
            if not _is_cancelled(step.span, search)
        ]
        verdict: Verdict = "found" if changes else "elsewhere"
        if search.verdict and search.verdict != "steps":
            verdict = search.verdict
        size = search.change(search.ends).size if changes or verdict == "elsewhere" else 0
        return self._note(
            Measured(axis, grade, verdict, 0, _testable(search), changes, size=size, search=search)
        )

    def _towards_bad(self, search: StepSearch, axis: Axis) -> float:
        between_ends = self.samples.change(self.ends[0].key, self.ends[-1].key).size
        return between_ends or search.change(search.ends).size * (1 if axis.bug_is_new else -1)

    def _note(self, located: Measured) -> Measured:
        self.trail[located.axis.role, located.axis.label] = located
        return located

    def _search(self, axis: Axis, grade: Grade, like: Step | None) -> StepSearch:
        revisions = list(axis.positions)
        key = (*revisions, grade, self.samples.varies)
        if key in self._searches:
            return self._searches[key]

        def on_span(span: Span) -> None:
            self._note(
                Measured(axis, grade, "open", 0, _testable(search), search=search, span=span)
            )
            self._forecast(span[1] - span[0])

        care = _CARE_WITH_BUILDS if self.runs.builder.compiles else 1
        expected = like.size if like else 0
        search = StepSearch(
            revisions, self._verifier, grade, expected=expected, care=care, on_span=on_span
        )
        self._note(Measured(axis, grade, "open", 0, {}, search=search))
        search.run()
        self._searches[*revisions, grade, self.samples.varies] = search
        return search

    def _forecast(self, commits_left: int) -> None:
        seen = self.runs.cited()
        a_revision = sum(s.seconds + s.build_seconds for s in seen) / len(
            {s.revision for s in seen}
        )
        proof = 0 if self.samples.is_exact else fmean(s.seconds for s in seen) * _RUNS_OF_A_PROOF
        seconds = math.log2(commits_left) * a_revision + proof
        self.runs.progress.show(Narrowed(commits_left, min(1 / commits_left, 0.5), seconds))

    def doubts(self, located: Located) -> bool:
        assert isinstance(located, Measured)
        has_rest = located.verdict != "flat" and bool(located.search.remainder)
        return located.verdict == "unlocated" or (has_rest and bool(self._verifier.failures))

    def sample(self, step: Step, positions: Sequence[int]) -> None:
        assert isinstance(step.located, Measured)
        for position in positions:
            try:
                _retrying(partial(step.located.search.differs, (step.before, position)))
            except Untestable as untestable:
                self.samples.untestable.add(untestable.revision)

    def shows(self, target: Target, step: Step, grade: Grade) -> bool | None:
        names = (step.bounds[0].key, target.key)
        wanted = abs(step.size)
        try:
            test = _retrying(lambda: try_change(self.samples, *names, grade, ODDS_AT_ENDS, wanted))
        except Untestable:
            return None
        return bool(test.odds) and self.samples.change_in(test.pairs).size * step.size > 0

    def contrast(self, pair: Axis) -> State:
        names = (pair.good_end.key, (self.ends[-1] if self.ends else pair.bad_end).key)
        try:
            test = _retrying(lambda: try_change(self.samples, *names, Grade.CAREFUL, ODDS_AT_ENDS))
        except Untestable:
            return "untestable"
        return "good" if test.odds else "bad"

    def compare(
        self, pair: Axis, step: Step, confidence: float, *, needs_fresh_runs: bool
    ) -> Difference | None:
        wanted = abs(step.size) / 2
        try:
            verified = _retrying(lambda: self._verifier.verify(pair[0].key, pair[1].key, wanted))
        except Untestable:
            return None
        if not verified or self.samples.change_in(verified[0].pairs).size * step.size <= 0:
            return None
        is_new = any(seen.grade is Grade.PROOF for seen in self.runs.log.fresh)
        for side in (pair[0], pair[1]):
            # Watching takes time, so it gets a run of its own, which is not measured.
            if is_new and not any(seen.watched for seen in self.runs.of(side)):
                self.runs.run_once(side, Grade.PROOF, shortcut=None, watched=True)
        sides = [[s for s in self.runs.of(pair[at]) if s.grade is Grade.PROOF] for at in (0, 1)]
        good, bad = sides if step.adds_bug else sides[::-1]
        return Difference(good, bad, verified[1], verified[0].pairs)

    def why_not_the_bug(self, step: Step, *, is_cured: bool | None) -> Refusal | None:
        """A number that the build settles, such as its own time, repeats in every run of it."""
        if not (self.runs.builder.compiles and self.samples.is_exact):
            return None
        top = step.chain()[0].located
        oldest = top.axis[min(at for at, can_test in top.testable.items() if can_test)]
        if abs(step.size) >= _TIMES_BUILD_NOISE * self._measure_build_noise(oldest):
            return None
        return Refusal(Remark("build noise", commit=step.bounds[1]), is_final=True)

    def _measure_build_noise(self, target: Target) -> float:
        """Build the same files anew, and return how far apart the builds' numbers lie."""
        levels = {self.samples.to_scale(self.samples.values[target.key][0])}
        source = Measurements(self.runs)  # It gives what has been measured for another step.
        with suppress(Untestable):
            for number in range(_MOST_REBUILDS):
                value = source.measure(self.runs.built_anew(target, number).key, Grade.PROOF)
                levels.add(self.samples.to_scale(value))
                if len(levels) == 1:
                    break
        return max(levels) - min(levels)

    def _may_rerun(self, target: Target) -> bool:
        is_quick = self.runs.builder.seconds(self.runs.of(target)) <= LONG_BUILD_SECONDS
        return self.settings.confirms_stored_runs and is_quick and not self.runs.is_fresh(target)

    def _confirm_exact_values(self) -> None:
        """Raise StaleRuns if an exact number has changed, as new ones are compared with it."""
        for end in () if self.samples.varies else self.ends:
            stored = [seen for seen in self.runs.of(end) if seen.value is not None]
            if len(stored) > 1 and len({s.value for s in stored}) == 1 and self._may_rerun(end):
                try:
                    (fresh,) = self._source.run_together([end], stored[-1].grade)
                except Untestable:
                    raise StaleRuns(f"{end} no longer gives a number") from None
                if fresh.value != stored[-1].value:
                    raise StaleRuns(f"{end} no longer gives the number that the stored runs say")

    def confirm(self, located: Located, step: Step | None) -> Iterator[Remark]:
        """Raise StaleRuns if new runs lack a change, or have one, unlike the stored ones."""
        assert isinstance(located, Measured)
        samples, search = self.samples, located.search
        pair = list(step.bounds) if step else [located.axis[end] for end in search.ends]
        size = step.size if step else search.change(search.ends).size * (located.verdict != "flat")
        if samples.is_exact or located.verdict == "untestable" or not self._may_rerun(pair[1]):
            return iter(())
        lead, grade = 0, self.runs.of(pair[1])[-1].grade
        with suppress(Untestable):
            while _ENOUGH_AGAINST < lead < _ENOUGH_FOR:
                before, after = self._source.run_together(pair, grade)
                difference = samples.difference((before.value or 0, after.value or 0))
                is_flat = abs(difference) < 3 * max(samples.noise, SMALLEST_CHANGE)
                lead += 1 if (difference / size > 1 / 3 if size else is_flat) else -1
        if lead < _ENOUGH_FOR:
            raise StaleRuns(f"{pair[1]} no longer compares with {pair[0]} as the stored runs say")
        return iter(())


def _retrying(measure: Callable[[], _T]) -> _T:
    """Do it again if a number that was taken to be exact has varied. That happens only once."""
    with suppress(NotExact):
        return measure()
    return measure()


def _testable(search: StepSearch) -> dict[int, bool]:
    return dict.fromkeys(search.measured, True) | dict.fromkeys(search.untestable, False)


def _find_loop(search: StepSearch) -> Span | None:
    """Find two positions with the same number, which have a step between them."""
    for step in search.steps:
        spans = [(step.before, at) for at in reversed(search.measured) if at > step.after]
        spans += [(at, step.after) for at in search.measured if at < step.before]
        for span in spans:
            if not search.change(span).is_below(abs(step.size) / 2, 1):
                continue
            # Noise can leave a little of a step that is wholly undone.
            differs, left = search.differs(span), abs(search.change(span).size / step.size)
            if left < 1 / 2 and (not differs or (search.samples.varies and left < _LEFT_BY_NOISE)):
                return span
    return None


def _is_cancelled(span: Span, search: StepSearch) -> bool:
    """Whether a step and just one other undo each other, while something else lies between them."""

    def sizes(of: Span) -> tuple[float, float]:
        step = next(step for step in search.steps if step.span == of)
        return step.size, median(new - old for old, new in step.trial.pairs)

    def opposites(of: Span) -> list[Span]:
        return [
            other.span
            for other in search.steps
            if any(
                abs(a + b) <= _CANCELS_WITHIN * abs(a)
                for a, b in zip(sizes(of), sizes(other.span), strict=True)
            )
        ]

    others = opposites(span)
    return len(search.steps) > 2 and len(others) == 1 and opposites(others[0]) == [span]


class Measurements:
    """Makes the measurements that the statistics ask for, one at a time, or gives stored ones.

    Which two runs made a pair is stored with them. A stored pair is as good as a new one, since its
    runs are compared only with each other. Revisions are named by their targets' keys.
    """

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._given: Counter[str] = Counter()

    def measure(self, revision: str, grade: Grade) -> float:
        return self._next([Target.from_key(revision)], grade)[0]

    def measure_pair(self, before: str, after: str, grade: Grade) -> Pair:
        old, new = self._next([Target.from_key(before), Target.from_key(after)], grade)
        return old, new

    def run_together(self, targets: list[Target], grade: Grade) -> list[Observation]:
        """Run each target once, back to back on one machine. Raises Untestable."""
        tries = 0
        while True:
            order = random.sample(targets, len(targets))
            # One that has yet to be built goes first, so that the build comes before both runs.
            order.sort(key=lambda target: any(seen.is_usable for seen in self._runs.of(target)))
            made = {target: self._run(target, grade) for target in order}
            first, *later = made.values()
            tries += 1
            is_one_machine = all(each.machine == first.machine for each in later)
            was_held_up = any(_was_held_up(each.observation) for each in later)
            if is_one_machine and (not was_held_up or tries >= _MOST_TRIES):
                return [made[target].observation for target in targets]

    def _next(self, targets: list[Target], grade: Grade) -> list[float]:
        """Give the first stored measurement that has not been given yet, or else make one."""
        log = self._runs.log
        name = " ".join([log.repro_key, grade, *(target.key for target in targets)])
        stored: list[list[str]] = log.database.get(_RECORD, name) or []
        values = {seen.id: seen.value for target in targets for seen in self._runs.of(target)}
        # Runs that were made with other build settings are not among those.
        valid = [ids for ids in stored if all(each in values for each in ids)]
        if self._given[name] >= len(valid):
            made = self.run_together(targets, grade)
            values |= {seen.id: seen.value for seen in made}
            valid.append([seen.id for seen in made])
            log.database.put(_RECORD, name, [*stored, valid[-1]])
        for target in targets:
            self._runs.cite(target)
        self._given[name] += 1
        return [values[each] or 0.0 for each in valid[self._given[name] - 1]]

    def _run(self, target: Target, grade: Grade) -> Probed:
        runs = self._runs
        while not _is_untestable([seen for seen in runs.of(target) if seen.grade is grade]):
            # With no short cut: a slim build may run at another speed than the whole one.
            probed = runs.run_once(target, grade, runs.of, shortcut=None)
            if probed and probed.observation.value is not None:
                return probed
        runs.cite(target)
        raise Untestable(target.key)


def _was_held_up(seen: Observation) -> bool:
    return seen.compiled or seen.build_seconds > max(_LONGEST_PAUSE_SECONDS, seen.seconds)


def _is_untestable(observations: Sequence[Observation]) -> bool:
    failures = list(takewhile(lambda seen: seen.value is None, reversed(observations)))
    if any(not seen.ran for seen in failures):
        return True
    if len(failures) < len(observations):
        return len(failures) >= _FAILURES_LATER
    is_certain = any(seen.status == CANNOT_TEST or seen.setup_hint for seen in failures)
    return is_certain or len(failures) >= _FAILURES_AT_FIRST
