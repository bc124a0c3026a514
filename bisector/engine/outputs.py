"""Judge by what the repro prints: a run shows the bug when it has a part of the changed output.

Both ends are run a few times, which shows what varies and in which lines they differ. Each such
line is then searched for like any failure, until commits have been found that explain them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from bisector.engine.axes import Axis
from bisector.engine.failures import Counted, FailureJudge
from bisector.engine.judge import Located, Remark, State, Step
from bisector.engine.runs import refuse_broken_setup
from bisector.model import Grade, Observation, Outcome, Target
from bisector.predicates.comparison import (
    Comparison,
    Sign,
    count_sign,
    find_leaning_line,
    shape_of,
    usual_runs,
)
from bisector.predicates.noise import Pattern, Transcript

# What varies by the toss of a coin passes for a steady difference once in 500 times.
_RUNS = 5
_RUNS_WHEN_STEADY = 3
_RUNS_BEFORE_SAME = 12
_RUNS_WHEN_UNSTEADY = 20
_RUNS_OF_A_REBUILD = 3
_PAIRS_FOR_A_LEANING_LINE = 15  # The toss of a coin leans as far once in 2,000 times.
_MOST_FAILED_TRIES = 3
_VALUES_OF_A_COUNTER = 4
_NEAR = 5  # commits on either side of a step, among which those values are looked for


class Part(NamedTuple):
    """A part of the change: a line's count has moved this far from the good end's."""

    sign: Sign
    usual: int
    reached: int

    def is_in(self, run: Transcript) -> bool:
        return (count_sign(self.sign, run) - self.reached) * (self.reached - self.usual) >= 0


@dataclass(frozen=True, eq=False)
class OutputJudge(FailureJudge):
    ends: tuple[Target, ...] = ()
    comparison: Comparison | None = None
    """None until both ends have given output."""
    parts: tuple[Part, ...] = ()
    """Those that no commit explains yet. The first is searched for."""
    _judged: dict[str, Observation] = field(default_factory=dict, init=False)

    compares = True

    def learn(self, good: Target | None, bad: Target) -> Self:
        if not good:
            self._collect(bad, 1)
            refuse_broken_setup([], self.runs.of(bad))
            return replace(self, ends=(bad,))
        self.runs.progress.say("Running both ends a few times, to learn what varies in the output.")
        comparison = self._compare_ends(good, bad, _RUNS_BEFORE_SAME)
        if not comparison:
            refuse_broken_setup(self.runs.of(good), self.runs.of(bad))
        parts = _split(comparison) if comparison and comparison.is_steady else ()
        if comparison and comparison.signs:
            self.runs.progress.say(f"The bad end {comparison.summarize(comparison.bad.runs[0])}.")
        return replace(self, ends=(good, bad), comparison=comparison, parts=parts)

    def contrast(self, pair: Axis) -> State:
        comparison = self._compare_ends(
            pair.good_end, self.ends[-1] if self.ends else pair.bad_end, 0
        )
        if not comparison or (
            comparison.endings[0] != comparison.endings[1] and self._fails(pair.good_end)
        ):
            return (
                "untestable"  # Far enough back a repro fails because what it uses does not exist.
            )
        return "good" if comparison.signs else "bad"

    def _fails(self, target: Target) -> bool:
        return all(seen.status for seen in self._usable(target))

    def _compare_ends(self, good: Target, bad: Target, runs_before_same: int) -> Comparison | None:
        runs = _RUNS_WHEN_STEADY if self.is_steady else _RUNS
        if not (self._collect(good, runs - 2) and self._collect(bad, runs)):
            return None
        # Each end runs after the other has begun, so that a clock shows as varying.
        self._collect(good, runs)
        for end, other in ((good, bad), (bad, good)):
            if self._usable(end)[-1].made_at < self._usable(other)[0].made_at:
                self._collect(end, len(self._usable(end)) + 1)
        rebuilt: dict[Target, list[Observation]] = {good: [], bad: []}
        leaning: str | None = None

        def compare() -> Comparison:
            sides = [self._transcripts([*self._usable(end), *rebuilt[end]]) for end in (good, bad)]
            return Comparison(*(usual_runs(side, leaning) for side in sides))

        comparison = compare()
        if not comparison.signs and not self.is_steady and runs_before_same:
            self._collect(bad, runs_before_same)
            comparison = compare()
        if comparison.signs and not comparison.is_steady:
            self._collect(good, _RUNS_WHEN_UNSTEADY)
            comparison = compare()
        if not comparison.signs and not self.is_steady and runs_before_same:
            leaning = self._find_leaning_line(good, bad)
            comparison = compare() if leaning is not None else comparison
        if self.runs.builder.compiles and any(map(_numbered_shape, comparison.signs)):
            # Only another build shows a stamp of the build as varying.
            first = min(good, bad, key=lambda end: self._usable(end)[0].made_at)
            again = self.runs.built_anew(first, 0)
            # A stamp is in every run of that build, and an odd run of a flaky repro is not.
            for made in range(1 if self.is_steady else _RUNS_OF_A_REBUILD):
                self._collect(again, made + 1)
                rebuilt[first] = self._usable(again)[made : made + 1]
                if (comparison := compare()).signs:
                    break
        return comparison

    def _find_leaning_line(self, good: Target, bad: Target) -> str | None:
        """Find a line that varies at both ends, but that one prints far more often.

        Only new runs decide that, and they take turns, so that a clock leans to neither end.
        """
        first = {good: _RUNS, bad: _RUNS_BEFORE_SAME}
        earlier = (self._transcripts(self._usable(end)[:made]) for end, made in first.items())
        if find_leaning_line(*earlier) is None:
            return None
        for more in range(1, _PAIRS_FOR_A_LEANING_LINE + 1):
            for end, made in first.items():
                self._collect(end, made + more)
        later = (self._transcripts(self._usable(end)[made:]) for end, made in first.items())
        return find_leaning_line(*later)

    def _usable(self, target: Target) -> list[Observation]:
        """Read the runs that have a transcript. All is judged by them, so they are clean ones."""
        grades = (Grade.CAREFUL, Grade.PROOF) if self.may_be_stale else tuple(Grade)
        return [seen for seen in self.runs.of(target) if seen.is_usable and seen.grade in grades]

    def _collect(self, target: Target, wanted: int) -> bool:
        """Run a target until it has that many transcripts. False if it cannot be tested."""
        self.runs.cite(target)
        while len(usable := self._usable(target)) < wanted:
            failed = [seen for seen in self.runs.of(target) if not seen.is_usable]
            is_hopeless = not usable and any(seen.setup_hint or not seen.ran for seen in failed)
            if is_hopeless or len(failed) >= _MOST_FAILED_TRIES * (len(usable) + 1):
                break
            grade = Grade.CAREFUL if self.may_be_stale else Grade.QUICK
            self.runs.run_once(target, grade, watched=self._is_to_watch(target, Outcome.BUG))
        return bool(usable)

    def transcript(self, seen: Observation) -> Transcript:
        return Transcript(self.runs.output_of(seen))

    def _transcripts(self, runs: Sequence[Observation]) -> list[Transcript]:
        """Equal outputs share one, since they may be long."""
        texts = [self.runs.output_of(seen) for seen in runs]
        shared = {text: Transcript(text) for text in set(texts)}
        return [shared[text] for text in texts]

    def _classify(self, seen: Observation) -> Observation:
        if not (seen.is_usable and self.comparison):
            return seen
        if seen.id not in self._judged:
            run = self.transcript(seen)
            if self.comparison.ends_unusually(run):
                outcome, detail = (
                    Outcome.OTHER,
                    seen.detail or f"ends unlike either end: {run.ending}",
                )
            elif self.parts[0].is_in(run) if self.parts else self.comparison.signs_in(run):
                outcome, detail = Outcome.BUG, self.comparison.summarize(run)
            else:
                outcome, detail = Outcome.PASS, ""
            self._judged[seen.id] = replace(seen, outcome=outcome, detail=detail, failure=None)
        return self._judged[seen.id]

    def locate(self, axis: Axis, grade: Grade, like: Step | None = None) -> Located:
        if not (self.comparison and self.comparison.signs):
            return Located(axis, grade, "flat" if self.comparison else "untestable", 0, {})
        located = super().locate(axis, grade, like)
        if axis.role and not like and (shape := self._find_counter(located)):
            remarks = (Remark("counter", line=shape),)
            return Located(axis, grade, "flat", 0, located.testable, remarks=remarks)
        return located

    def _find_counter(self, located: Located) -> Pattern | None:
        """Notice a line that each commit around a step changes, as it does a build number."""
        axis, sign = located.axis, self.parts[0].sign if self.parts else None
        shape = sign and _numbered_shape(sign)
        if not (shape and located.changes) or len(axis) < _VALUES_OF_A_COUNTER:
            return None
        assert isinstance(sign, Pattern)

        def read_lines(position: int) -> frozenset[Pattern]:
            self._run_until_judged(axis[position], 1)
            runs = self._transcripts([s for s in self.runs.of(axis[position]) if s.is_usable][-1:])
            lines = (run.lines[at] for run in runs for at in run.find(shape))
            return frozenset(Pattern.of(line).masking(sign.mask) for line in lines)

        # A counter never takes a value twice. Commits that lack the line say nothing of it.
        after = located.changes[0].after
        around = range(max(after - _NEAR, 0), min(after + _NEAR, len(axis)))
        # Those that have been run come first among equals, as one repeated value settles it.
        near = sorted(around, key=lambda at: (abs(at - after + 0.5), at not in located.testable))
        values: set[frozenset[Pattern]] = set()
        for lines in filter(None, map(read_lines, near)):
            if lines in values:
                break
            values.add(lines)
            if len(values) == _VALUES_OF_A_COUNTER:
                return shape
        return None

    def doubts(self, located: Located) -> bool:
        return isinstance(located, Counted) and super().doubts(located)

    def confirm(self, located: Located, step: Step | None) -> Iterator[Remark]:
        if isinstance(located, Counted):
            yield from super().confirm(located, step)

    def rest(self, steps: Sequence[Step]) -> Self | None:
        if not self.parts:
            return None
        first, *others = self.parts
        if steps:
            others = [part for part in others if not self._explains(steps[0], part)]
        elif shape := _numbered_shape(first.sign):
            others = [part for part in others if _numbered_shape(part.sign) != shape]
        return replace(self, parts=tuple(others)) if others else None

    def _explains(self, step: Step, part: Part) -> bool:
        """Whether a step has brought another part too, and no later revision lacks that."""
        top = step.chain()[0]
        later = [top.axis[at] for at in top.located.testable if at >= top.after and step.adds_bug]

        def shown(targets: Sequence[Target]) -> set[bool]:
            runs = ([s for s in self.read(target) if s.is_usable][-1:] for target in targets)
            return {part.is_in(self.transcript(seen)) for latest in runs for seen in latest}

        return True not in shown([top.good]) and False not in shown([top.bad, *later])


def _split(comparison: Comparison) -> tuple[Part, ...]:
    """List the parts of a steady difference, the lines that the bad end prints first."""
    parts = []
    for sign, usual in comparison.signs.items():
        final = count_sign(sign, comparison.bad.runs[0])
        first = usual + (1 if final > usual else -1)
        parts += [Part(sign, usual, reached) for reached in dict.fromkeys([final, first])]
    return tuple(sorted(parts, key=lambda part: part.reached < part.usual))


def _numbered_shape(sign: Sign) -> Pattern | None:
    """Return a line with its numbers masked, if it has any."""
    shape = shape_of(sign) if isinstance(sign, Pattern) else None
    return shape if shape != sign else None
