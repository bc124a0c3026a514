"""The judge of a bug that one run can show: a crash, a failed test or build, or a person's word.

Its loop assesses the runs so far, chooses a position, probes it and records the outcome. The
arithmetic is in `bisector.search`. From the count of passes and failures at each position it gives
the probability that the change lies there, allowing for a flaky repro, and then chooses the run
that tells most for each second that it costs, builds included.
"""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from statistics import fmean
from typing import Self

from bisector import priors
from bisector.builders.base import CHECKOUT_SECONDS
from bisector.diagnosis.failures import are_alike, are_closely_alike, common_failure, failure_of
from bisector.diagnosis.hints import all_hints
from bisector.engine.axes import Axis, CommitAxis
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
)
from bisector.engine.runs import refuse_broken_setup, tally
from bisector.model import Failure, Grade, Observation, Obstacle, Outcome, Target
from bisector.predicates.output import find_steady_difference
from bisector.probe.executor import Probe
from bisector.search.decide import Assessment, assess, choose, is_useless
from bisector.search.line import Line, Tally, is_refuted
from bisector.search.untestable import testability
from bisector.search.verdicts import has_bug, still_holds
from bisector.stopping import check_stop

_LONG_AXIS = 10_000
_CHEAP_PROBE_SECONDS = 5
# A bug that never shows is given up after this long, or after as long as the builds took.
_PATIENCE_SECONDS = 60
_FEWEST_RUNS_OF_BAD_END = 5
_PASSES_BEFORE_OUTPUT_HINT = 4
# A crash that shows in one run of five is missed once in 200 times.
PASSES_BEFORE_STOPPING = 24
_RUNS_FOR_A_SHARE = 12
_RUNS_TO_LEARN_FAILURE = 3
_MOST_RUNS_OF_MADE_REVISION = 400
_LOW_CONFIDENCE = 0.6  # To be this sure that neither end has the bug takes 17 runs.
_CONFIDENCE_TO_SUSPECT = 0.9
# In nats: runs that chance explains this badly make the search see a further change.
_EVIDENCE_OF_A_REPAIR = 14


@dataclass(frozen=True, eq=False)
class Counted(Located):
    line: Line = field(kw_only=True)
    """The count of outcomes at each position."""
    found: Assessment = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class FailureJudge(Judge):
    reference: Target | None = None
    """The revision whose failure is the bug. Runs that fail unlike it are evidence of nothing."""
    is_strict: bool = False
    """Whether any difference in the message counts, and not only one between two errors."""
    obstacles: frozenset[Obstacle] = frozenset()
    """A run that fails after meeting one of these cannot be judged."""
    _settled: dict[Target, tuple[bool, Tally]] = field(default_factory=dict, init=False)
    """Revisions whose states are settled. Their runs teach how flaky the repro is."""
    _hinted: dict[Target, bool] = field(default_factory=dict, init=False)

    def learn(self, good: Target | None, bad: Target) -> Self:
        judge = replace(self, reference=bad, is_strict=False)
        # With room for more, the bad end runs beside the search's first probes.
        is_first = self.runs.width == 1 or self.runs.builder.compiles
        if not self.by_hand and ((self.predicate.counts_any_failure and is_first) or not good):
            judge._run_until_judged(bad, 1)
            judge._refuse_broken_setup(None, bad)
        return judge

    def corrected(self, refusal: Refusal) -> Self:
        return replace(
            self,
            reference=refusal.like or self.reference,
            is_strict=self.is_strict or refusal.reason.kind == "other message",
            obstacles=self.obstacles | refusal.obstacles,
        )

    # Reading runs

    def read(self, target: Target) -> list[Observation]:
        stored = self.runs.of(target)
        if any(obstacle.kind == "refusal" for obstacle in self.obstacles):
            # What a failure that nobody watched has met is unknown, so it is run again.
            stored = [seen for seen in stored if seen.watched or seen.outcome is not Outcome.BUG]
        return [self._unless_hindered(self._classify(seen)) for seen in stored]

    def _classify(self, seen: Observation) -> Observation:
        if seen.outcome is Outcome.BUG and self.reference and self.predicate.counts_any_failure:
            return _unless_like(seen, self._failures_at(self.reference), is_strict=self.is_strict)
        return seen

    def _unless_hindered(self, seen: Observation) -> Observation:
        met = [obstacle for obstacle in seen.obstacles if obstacle in self.obstacles]
        if not met or seen.outcome is Outcome.PASS:
            return seen
        return replace(seen, outcome=Outcome.UNTESTABLE, detail=str(met[0]), setup_hint=met[0].cure)

    def _failures_at(self, target: Target) -> tuple[Failure, ...]:
        runs: Sequence[Observation] = self.runs.of(target)
        if runs and target == self.reference and not any(seen.is_usable for seen in runs):
            runs = self.release_runs
        return tuple(dict.fromkeys(failure_of(s) for s in runs if s.outcome is Outcome.BUG))

    def _grades(self, grade: Grade) -> Collection[Grade]:
        """List the grades of the runs that count in a search of this grade."""
        if grade is not Grade.CAREFUL:
            return (grade,)
        return (Grade.CAREFUL, Grade.PROOF) if self.may_be_stale else tuple(Grade)

    @property
    def is_steady(self) -> bool:
        """Whether the user or the predicate vouches that one run settles a revision."""
        return self.settings.is_steady or self.predicate.settles_in_one_run

    # Locating a change

    def locate(self, axis: Axis, grade: Grade, like: Step | None = None) -> Located:
        located = None
        if axis.role and grade is Grade.QUICK and not self.runs.builder.compiles:
            # The proof gives a change its confidence, and here one that fails wastes no build.
            located = self._search(
                axis, grade, min(self.settings.confidence, _CONFIDENCE_TO_SUSPECT)
            )
        if not (located and any(step.is_bounded for step in located.steps())):
            located = self._search(axis, grade, self.settings.confidence)
        found = located.found
        undone = [after for before, after, _ in found.other_changes if before >= found.last]
        if not (located.changes and undone):
            return located
        # The change does not last to the end, so the answer lies in the rest, if anywhere.
        rest = self.locate(axis.only([*range(found.first), *range(undone[0], len(axis))]), grade)
        kind = "bug undone" if axis.bug_is_new else "fix undone"
        remark = Remark(kind, change=axis[found.last], by=axis[undone[0]])
        return replace(rest, remarks=(*rest.remarks, remark))

    def _search(
        self, axis: Axis, grade: Grade, confidence: float, *, proves: bool = False
    ) -> Counted:
        """Probe positions until the runs of this grade give a verdict with that confidence."""
        pending: dict[str, Probe] = {}
        # Where the bug is a hang, passes come back first. A proof waits for the runs they overtook.
        overtaken: set[str] = set()
        try:
            while True:
                check_stop()
                line = self._count_runs(axis, grade)
                located = _describe(axis, grade, line, assess(line, confidence))
                if located.verdict == "open" and self._has_tried_enough(located):
                    no_change = 1 - float(located.found.belief.sum())
                    located = replace(located, verdict="all-good", confidence=no_change)
                self.trail.pop((axis.role, axis.label), None)
                self.trail[axis.role, axis.label] = located
                if located.verdict == "open":
                    self._start_probes(located, confidence, pending, proves=proves)
                else:
                    for name in pending.keys() - overtaken:
                        self.runs.cancel(pending.pop(name))
                if not pending:
                    break
                if probed := self.runs.wait(pending):
                    probe = pending[probed.observation.id]
                    if grade is not Grade.QUICK:
                        earlier = takewhile(probe.id.__ne__, pending)
                        overtaken |= {n for n in earlier if pending[n].target == probe.target}
                    self.runs.record(pending.pop(probe.id), probed, self.read)
                    self._learn_other_forms(probe)
        finally:
            for probe in pending.values():
                self.runs.cancel(probe)
        if not proves:
            self._remember_settled(located)
        return located

    def _count_runs(self, axis: Axis, grade: Grade) -> Line:
        runs = self._read_axis(axis, grade)
        counts = {at: tally(seen, self._grades(grade)) for at, seen in runs.items()}
        tallies = {at: counted for at, counted in counts.items() if counted != Tally()}
        known = {True: Tally(), False: Tally()}
        for target, (is_bad, counted) in self._settled.items():
            if grade.is_proof or target.key not in axis.positions:
                known[is_bad] += counted
        line = Line(
            len(axis),
            tallies,
            axis.bug_is_new,
            known_bad=known[True],
            known_good=known[False],
            steady=self.is_steady and not is_refuted([*tallies.values(), *known.values()]),
        )
        if not (isinstance(axis, CommitAxis) and axis.role):
            return line
        is_cheap = bool(self.probes_within(_CHEAP_PROBE_SECONDS)) and not self.runs.builder.compiles
        # On a long axis of cheap probes, reading what each commit changes costs more than it saves.
        reads_changes = len(axis) <= _LONG_AXIS or (bool(self.runs.cited()) and not is_cheap)
        # A steady search halves as git does, unless the user has said where to look.
        if grade is Grade.QUICK and (
            self.settings.hints.paths or (reads_changes and not self.is_steady)
        ):
            line = replace(line, weights=priors.weigh(axis, self._gather_clues()))
        saves_probes = self.runs.builder.compiles or axis.role == "merge"
        if grade is Grade.QUICK and saves_probes and not (self.obstacles or self.compares):
            # An answer rests on the culprit and its parent. An end is run once it is in doubt.
            trusted = (at for at in (0, len(axis) - 1) if axis.hashes[at] in axis.vouched_ends)
            line = replace(line, trusted_ends=frozenset(trusted) - tallies.keys())
        if self.is_steady or not is_cheap:  # Else sampling a stretch is better than guessing.
            states = testability(line)
            causes = tuple((at, runs[at][-1].detail) for at in states if not states[at])
            testable = tuple(at for at in states if states[at])
            line = replace(line, likely_untestable=priors.guess_untestable(axis, causes, testable))
        return line

    def _read_axis(self, axis: Axis, grade: Grade) -> dict[int, list[Observation]]:
        """Read the runs of each position that can be compared with the others."""
        tried = sorted(axis.positions[key] for key in self.runs.log.kept if key in axis.positions)
        runs = {}
        for position in tried:
            self.runs.cite(axis[position])
            runs[position] = self.read(axis[position])
            if isinstance(axis, CommitAxis):
                runs[position] = self.runs.planner.comparable(axis, grade, runs[position])
        proofs = [seen for each in runs.values() for seen in each if seen.grade is grade]
        if grade.is_proof and proofs:  # A resumed proof may have begun on another kind of machine.
            worker = max(proofs, key=lambda seen: seen.made_at).worker
            runs = {
                at: [seen for seen in each if seen.worker == worker] for at, each in runs.items()
            }
        return runs

    def _gather_clues(self) -> priors.Clues:
        bug = next((seen for seen in self.cited() if seen.outcome is Outcome.BUG), None)
        hints = all_hints(self.settings.hints, self.runs.output_of(bug) if bug else "")
        inputs, culprits = self.runs.planner.inputs(), self.settings.other_culprits
        named = tuple(hints.files), tuple(hints.functions), tuple(hints.paths)
        return priors.Clues(*named, inputs, culprits)

    def _start_probes(
        self, located: Counted, confidence: float, pending: dict[str, Probe], *, proves: bool
    ) -> None:
        """Cancel the probes that no longer matter, and start as many as the executor can take."""
        axis, line, grade, runs = located.axis, located.line, located.grade, self.runs
        commits = axis if isinstance(axis, CommitAxis) else None
        has_run = any(counted.usable for counted in line.tallies.values())
        is_vouched = bool(commits and (commits.has_given_ends or commits.vouched_ends))
        if commits and (commits.has_given_ends or (is_vouched and not has_run)):
            self._refuse_broken_setup(axis.good_end, axis.bad_end)
        if len(pending) >= runs.width:
            return  # More answers are about to come, and even a useless one is a sample.
        for probe in list(pending.values()):
            if is_useless(line, axis.positions[probe.target.key], confidence):
                runs.cancel(pending.pop(probe.id))
        seen = self.cited()
        run_seconds = fmean([each.seconds for each in seen if each.ran] or [1])
        prices = runs.price(axis, line, grade, run_seconds + CHECKOUT_SECONDS / 3)
        self.forecast.update(axis, grade, line, located.found, prices)
        while len(pending) < runs.width and not (pending and len(pending) >= runs.runs_left):
            under_way = [axis.positions[probe.target.key] for probe in pending.values()]
            if (position := choose(line, prices, confidence, under_way)) is None:
                return
            is_first = is_vouched and position not in line.tallies
            expected = _expected_at(axis, position) if is_first else None
            shortcut = runs.planner.shortcut(grade, seen, expected, axis[position])
            watched = self._is_to_watch(axis[position], _expected_at(axis, position), proves)
            probe = runs.submit(axis[position], grade, shortcut=shortcut, watched=watched)
            pending[probe.id] = probe

    def _is_to_watch(self, target: Target, expected: Outcome | None, proves: bool = False) -> bool:
        """Whether the sandbox is to record what it refuses, which slows a run a little."""
        if self.by_hand or self.obstacles or (self.is_steady and not self.may_be_stale):
            return not self.by_hand  # Any of these runs may have to serve as a proof.
        runs = self.read(target)
        watched = [seen for seen in runs if seen.watched]
        if proves:
            return not any(seen.outcome is expected for seen in watched)
        surprises = (s for s in runs if s.outcome not in (Outcome.PASS, expected or Outcome.BUG))
        return not watched and any(seen.ran for seen in surprises)

    def _run_once(self, target: Target, grade: Grade) -> None:
        expected = Outcome.BUG if target == self.reference and not self.read(target) else None
        shortcut = self.runs.planner.shortcut(grade, self.cited(), expected, target)
        watched = self._is_to_watch(target, None)
        self.runs.run_once(target, grade, self.read, shortcut=shortcut, watched=watched)

    def _run_until_judged(self, target: Target, tries: int) -> None:
        """Run a revision until it passes, shows the bug or is known to be untestable."""
        self.runs.cite(target)
        while len(runs := self.read(target)) < tries:
            if any(seen.outcome is not Outcome.OTHER or seen.setup_hint for seen in runs):
                break
            self._run_once(target, Grade.QUICK)

    def _learn_other_forms(self, probe: Probe) -> None:
        """After an unlike failure, run the bad end again: the bug may show in several ways."""
        reference = self.reference
        if (
            not reference
            or self.is_steady
            or len(self.runs.of(reference)) >= _RUNS_TO_LEARN_FAILURE
        ):
            return
        sides = (self.runs.of(probe.target)[-1:], self.read(probe.target)[-1:])
        if [seen.outcome for side in sides for seen in side] == [Outcome.BUG, Outcome.OTHER]:
            self._run_once(reference, Grade.QUICK)

    def _refuse_broken_setup(self, good: Target | None, bad: Target) -> None:
        """An incremental build must not decide that either, so it is made again from clean."""
        for end in filter(None, (bad, good)):
            runs = self.read(end)
            is_quick = all(s.setup_hint and s.ran and s.grade is Grade.QUICK for s in runs)
            if runs and is_quick and self.may_be_stale:
                self._run_once(end, Grade.CAREFUL)
        at_bad = self.read(bad)
        # Where the bad end runs, the set-up works, and the search moves inwards from the good one.
        may_blame_setup = at_bad and not any(seen.is_usable for seen in at_bad)
        refuse_broken_setup(self.read(good) if good and may_blame_setup else [], at_bad)

    def _has_tried_enough(self, located: Counted) -> bool:
        """Whether both ends have run, the bug has never shown, and the time for that is used up.

        Only this invocation's time counts, so repeating the command tries for longer.
        """
        axis, line = located.axis, located.line
        has_failed = line.known_bad.bugs or any(each.bugs for each in line.tallies.values())
        good, bad = (
            line.tallies.get(axis.positions[end.key], Tally())
            for end in (axis.good_end, axis.bad_end)
        )
        if located.grade.is_proof or has_failed or not good.passes:
            return False
        fresh = [seen for seen in self.runs.log.fresh if seen.revision in axis.positions]
        if bad.passes >= _PASSES_BEFORE_OUTPUT_HINT and self._only_output_differs(axis):
            is_first_try = sum(seen.revision == axis.bad_end.key for seen in fresh) >= bad.passes
            if is_first_try and bad.passes >= PASSES_BEFORE_STOPPING:
                return True
        patience = max(_PATIENCE_SECONDS, sum(seen.build_seconds for seen in fresh))
        return bad.passes >= _FEWEST_RUNS_OF_BAD_END and sum(s.seconds for s in fresh) >= patience

    def _only_output_differs(self, axis: Axis) -> bool:
        """Say so if both ends pass but print different things. True if that may be the bug."""
        good, bad = axis.good_end, axis.bad_end
        if bad not in self._hinted and self.predicate.may_print_the_bug and axis.role:
            # One run at least follows those of the bad end, so that a clock shows as varying.
            while (runs := self.runs.of(good))[-1].made_at < self.runs.of(bad)[0].made_at or len(
                runs
            ) < _PASSES_BEFORE_OUTPUT_HINT:
                self._run_once(good, Grade.QUICK)
            found = find_steady_difference(runs, self.runs.of(bad), self.runs.output_of)
            if found:
                self.runs.progress.warn(f"{found} If that is the bug, give `--compare-output`.")
            is_plain = self.settings.is_one_off and self.predicate.counts_any_failure
            self._hinted[bad] = bool(found and is_plain and not found.is_only_a_version)
        return self._hinted.get(bad, False)

    def _remember_settled(self, located: Counted) -> None:
        found, line = located.found, located.line
        if not located.changes:
            return
        others = found.other_changes
        start = max((after for _, after, _ in others if after < found.first), default=0)
        stop = min((before for before, _, _ in others if before >= found.last), default=line.size)
        for position, counted in line.tallies.items():
            if counted.usable and start <= position <= stop:
                is_bad = (position >= found.last) == line.bug_is_new
                self._settled[located.axis[position]] = (is_bad, counted)

    def doubts(self, located: Located) -> bool:
        if located.changes or located.verdict in ("untestable", "open"):
            return False
        if located.verdict != "all-good":
            return True
        # Ruling out a rare bug has taken over a hundred runs. A few on clean builds check those.
        check = replace(self)._search(located.axis.pair(0, -1), Grade.CAREFUL, _LOW_CONFIDENCE)
        return check.verdict != "all-good"

    # Questions about single revisions

    def sample(self, step: Step, positions: Sequence[int]) -> None:
        """Run each until it behaves as it should, or has not for too long to be chance."""
        assert isinstance(step.located, Counted)
        grade, line = step.located.grade, step.located.line
        targets = [step.axis[position] for position in positions]
        if len(untried := [target for target in targets if not self.read(target)]) > 1:
            watched = self._is_to_watch(untried[0], None)
            self.runs.run_side_by_side(untried, grade, self.read, watched=watched)
        rate = min(step.located.found.bad_rate, 0.9)
        most = 1 if line.steady else math.ceil(_EVIDENCE_OF_A_REPAIR / -math.log1p(-rate))
        for target in targets:
            while (counted := tally(self.read(target), self._grades(grade))).usable < most:
                is_as_expected = bool(counted.bugs) == step.adds_bug and counted.usable
                if is_as_expected or counted.other or counted.broken:
                    break
                self._run_once(target, grade)

    def shows(self, target: Target, step: Step, grade: Grade) -> bool | None:
        """Half a change fails in more ways than a real commit, so only its very failure counts."""
        self.runs.cite(target)
        sides = [self.read(step.bad), self.read(step.good)]
        wanted = tuple(dict.fromkeys(failure_of(s) for s in sides[0] if s.outcome is Outcome.BUG))
        for other, (is_bad, _) in self._settled.items():
            sides[not is_bad] += self.read(other) if other not in (*step.bounds, target) else []
        is_steady = isinstance(step.located, Counted) and step.located.line.steady
        while True:
            runs = [seen for seen in self.read(target) if seen.grade in self._grades(grade)]
            if self.predicate.counts_any_failure:
                runs = [_unless_like(seen, wanted, is_strict=True) for seen in runs]
            counted = tally(runs)
            if counted.broken or len(runs) >= _MOST_RUNS_OF_MADE_REVISION:
                return None
            if runs and is_steady:
                return bool(counted.bugs) == step.adds_bug if counted.usable else None
            if runs:
                # Later runs of the others are left out, so that a repeat decides alike.
                bad, good = (
                    tally(s for s in side if s.made_at < runs[0].made_at) for side in sides
                )
                verdict = has_bug(counted, bad, good, self.settings.confidence)
                if verdict != "open":
                    return None if verdict == "untestable" else (verdict == "bad") == step.adds_bug
            self._run_once(target, grade)

    def contrast(self, pair: Axis) -> State:
        self._run_until_judged(pair.good_end, 1 if self.is_steady else _RUNS_TO_LEARN_FAILURE)
        # One pass proves little if the repro is flaky.
        has_passed = tally(self.read(pair.good_end)).passes
        if (
            has_passed
            and self._search(pair, Grade.QUICK, _CONFIDENCE_TO_SUSPECT).verdict != "all-bad"
        ):
            return "good"
        return "bad" if tally(self.read(pair.good_end)).bugs else "untestable"

    # The parts of a proof

    def compare(
        self, pair: Axis, step: Step, confidence: float, *, needs_fresh_runs: bool
    ) -> Difference | None:
        grade = Grade.PROOF
        is_steady = all(
            isinstance(s.located, Counted) and s.located.line.steady for s in step.chain()
        )
        if self.settings.slim_proof and step.located.grade is Grade.QUICK and self.may_be_stale:
            grade = Grade.SLIM_PROOF
        elif not self.may_be_stale and (is_steady or not needs_fresh_runs):
            grade = Grade.CAREFUL  # No run took a short cut, and none was picked for its luck.
        located = self._search(pair, grade, confidence, proves=True)
        if located.verdict != "found":
            return None
        runs, grades = self._read_axis(pair, grade), self._grades(grade)
        good, bad = (
            [s for s in runs[pair.positions[end.key]] if s.grade in grades and s.outcome is outcome]
            for end, outcome in ((pair.good_end, Outcome.PASS), (pair.bad_end, Outcome.BUG))
        )
        return Difference(good, bad, located.confidence)

    def knows_bug(self) -> bool:
        if self.by_hand or not (self.predicate.counts_any_failure and self.reference):
            return True
        # Among several probes, its own may have been cancelled.
        self._run_until_judged(self.reference, _RUNS_TO_LEARN_FAILURE)
        return bool(self._failures_at(self.reference) or tally(self.read(self.reference)).passes)

    def why_not_the_bug(self, step: Step, *, is_cured: bool | None) -> Refusal | None:
        if refusal := self._why_mostly_another_failure(step):
            return refusal
        if not (self.predicate.counts_any_failure and self.reference and self.knows_bug()):
            return None
        # If the bad end has only passed so far, the nearest failing revision stands in.
        top = step.chain()[0].located
        nearest_first = sorted(top.testable, reverse=top.axis.bug_is_new)
        failing = filter(
            self._failures_at, [self.reference, *(top.axis[at] for at in nearest_first)]
        )
        like = next(failing, step.bad)
        here, wanted = self._failures_at(step.bad), self._failures_at(like)
        for kind, is_strict in (("other failure", False), ("other message", is_cured is False)):
            if not any(_resembles(failure, wanted, is_strict) for failure in here):
                return Refusal(Remark(kind, revision=step.bad), like=like)
        return None

    def _why_mostly_another_failure(self, step: Step) -> Refusal | None:
        """Other failures count for neither side, so false alarms among them look like a bug."""
        top, here = step.chain()[0].located, tally(self.read(step.bad))
        if not here.other or here.other < here.bugs:
            return None
        has_alarms = any(seen.outcome is Outcome.BUG for seen in self.read(step.good))
        if not (has_alarms and here.other > here.bugs):
            # Alarms may be too rare to have shown. The bug is as common here as at the bad end.
            if self.by_hand or not here.bugs or not tally(self.read(top.axis.bad_end)).bugs:
                return None
            if 2 * self._bug_share(step.bad) >= self._bug_share(top.axis.bad_end):
                return None
        return Refusal(Remark("mostly other failure", revision=step.bad), True, top.whole())

    def _bug_share(self, target: Target) -> float:
        """Measure how often the bug shows among all runs, those that fail otherwise included."""
        for _ in range(_RUNS_FOR_A_SHARE - len(self.read(target))):
            self._run_once(target, self.read(target)[-1].grade)
        return tally(self.read(target)).bugs / len(self.read(target))

    def confirm(self, located: Located, step: Step | None) -> Iterator[Remark]:
        """A key cannot hold everything: a library may have been upgraded, or the machine busy."""
        if not self.settings.confirms_stored_runs or self.predicate.settles_in_one_run:
            return
        axis, all_bad = located.axis, located.verdict == "all-bad"
        deciding = {axis.bad_end: all_bad, axis.good_end: all_bad or located.verdict == "reversed"}
        if step:
            deciding = {step.good: False, step.bad: True}
            if step.after - step.before > 1:
                deciding[step.axis[step.before + 1]] = False  # It could not be tested.
        others = [self.read(axis[position]) for position in located.testable]
        may_build = self.runs.builder.seconds(self.cited()) < LONG_BUILD_SECONDS
        unconfirmed = [
            stored[-1].made_at
            for target, is_bad in deciding.items()
            if not self.runs.is_fresh(target) and (stored := self.read(target))
            if not self.rerun(target, others, is_bad=is_bad, may_build=may_build)
        ]
        if unconfirmed:
            yield Remark("unconfirmed", seconds=time.time() - max(unconfirmed))

    def rerun(
        self,
        target: Target,
        others: Sequence[Sequence[Observation]],
        *,
        is_bad: bool,
        may_build: bool,
    ) -> bool:
        """Run a target again, and raise StaleRuns if it disagrees. False if it cannot be run.

        `others` are the stored runs of every target, which show how flaky the repro is.
        """
        stored = self.read(target)
        failures = self._failures_at(target) if self.predicate.counts_any_failure else ()

        def run_again() -> Tally | None:
            watched = self._is_to_watch(target, Outcome.BUG if is_bad else Outcome.PASS, True)
            options = {"may_build": may_build, "watched": watched}
            if not self.runs.run_once(target, stored[-1].grade, self.read, **options):
                return None
            fresh = self.read(target)[-1]
            return tally([_unless_like(fresh, failures, is_strict=False)])

        holds = still_holds(run_again, tally(stored), map(tally, others), is_bad=is_bad)
        if holds is False:
            raise StaleRuns(f"{target} no longer does what the stored runs say")
        return bool(holds)


def _describe(axis: Axis, grade: Grade, line: Line, found: Assessment) -> Counted:
    changes = []
    if found.verdict in ("found", "range"):
        changes.append(Change(found.first - 1, found.last, axis.bug_is_new, found.confidence))
    verdict, confidence = found.verdict, found.confidence
    return Counted(
        axis, grade, verdict, confidence, testability(line), changes, line=line, found=found
    )


def _expected_at(axis: Axis, position: int) -> Outcome | None:
    """Say what a run should show, if the position is an end."""
    if position not in (0, len(axis) - 1):
        return None
    return Outcome.BUG if axis[position] == axis.bad_end else Outcome.PASS


@lru_cache(maxsize=1024)
def _resembles(failure: Failure, wanted: tuple[Failure, ...], is_strict: bool) -> bool:
    agree = are_closely_alike if is_strict else are_alike
    return failure in wanted or any(
        agree(failure, each) for each in (common_failure(wanted), *wanted)
    )


def _unless_like(seen: Observation, wanted: tuple[Failure, ...], *, is_strict: bool) -> Observation:
    """Read a failure that is unlike all the wanted ones as another failure."""
    if (
        seen.outcome is Outcome.BUG
        and wanted
        and not _resembles(failure_of(seen), wanted, is_strict)
    ):
        return replace(seen, outcome=Outcome.OTHER)
    return seen
