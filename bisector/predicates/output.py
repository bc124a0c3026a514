"""Changed output as the predicate: a run shows the bug when it is unlike the good end's.

A run is stored as its transcript, and judged when it is read, once both ends have been learned.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from bisector.model import Observation, Outcome, Run
from bisector.predicates.base import Predicate, refuse_pytest, refuse_releases, require_comparison
from bisector.predicates.command import judge_command
from bisector.predicates.comparison import Comparison
from bisector.predicates.noise import Pattern, Transcript
from bisector.predicates.signatures import Signatures
from bisector.predicates.transcript import record
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher

OutputOf = Callable[[Observation], str]


class Baseline:
    """Judges runs by comparing them with those of a good and a bad revision.

    Later runs of those two revisions are added to the comparison when they contradict it.
    """

    def __init__(
        self,
        good: Sequence[Observation],
        bad: Sequence[Observation],
        output_of: OutputOf,
        ignored: Collection[Pattern] = (),
    ) -> None:
        self.ignored = ignored
        self._output_of = output_of
        self._revisions = (good[0].revision, bad[0].revision)
        self._transcripts: dict[str, Transcript] = {}
        self._learned = {seen.id for seen in (*good, *bad)}
        self._sides = [[self._intern_transcript(seen) for seen in side] for side in (good, bad)]
        self._compare()

    def read(self, seen: Observation) -> Transcript:
        text = self._output_of(seen)
        return self._transcripts.get(text) or Transcript(text)

    def judge(self, seen: Observation) -> tuple[Outcome, str]:
        if seen.id not in self._verdicts:
            self._verdicts[seen.id] = self._judge_anew(seen)
        outcome, _ = self._verdicts[seen.id]
        if self._contradicts_its_end(seen, outcome):
            # Something that looked steady has varied after all, such as the date.
            self._learned.add(seen.id)
            self._sides[self._revisions.index(seen.revision)].append(self._intern_transcript(seen))
            self._compare()
            return self.judge(seen)
        return self._verdicts[seen.id]

    def _judge_anew(self, seen: Observation) -> tuple[Outcome, str]:
        run = self.read(seen)
        if self.comparison.ends_unusually(run):
            return Outcome.OTHER, seen.detail or f"ends unlike either end: {run.ending}"
        difference = self.comparison.summarize(run)
        return (Outcome.BUG if difference else Outcome.PASS), difference

    def _contradicts_its_end(self, seen: Observation, outcome: Outcome) -> bool:
        if seen.id in self._learned or seen.slim:
            return False
        if seen.revision == self._revisions[0]:
            return outcome is Outcome.BUG
        is_steady = self.comparison.is_steady
        return seen.revision == self._revisions[1] and outcome is Outcome.PASS and is_steady

    def _intern_transcript(self, seen: Observation) -> Transcript:
        """Return a run's transcript. Equal outputs share one, since they may be long."""
        text = self._output_of(seen)
        if text not in self._transcripts:
            self._transcripts[text] = Transcript(text)
        return self._transcripts[text]

    def _compare(self) -> None:
        self.comparison = Comparison(self._sides[0], self._sides[1], self.ignored)
        self._verdicts: dict[str, tuple[Outcome, str]] = {}


class OutputPredicate(Predicate):
    baseline: Baseline | None = None

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.compare_output

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        refuse_pytest(recipe, "--compare-output")
        refuse_releases(recipe, "--compare-output")
        require_comparison(recipe, "--compare-output")

    def run(self, launcher: ReproLauncher) -> Run:
        command = launcher.command(self.repro.command)
        done, transcript = record(launcher, command)
        run = judge_command(done, Signatures(()), command, launcher)
        return replace(run, output=transcript)

    def classify(self, seen: Observation, output_of: OutputOf) -> Observation:
        if not (seen.is_usable and self.baseline):
            return seen
        outcome, detail = self.baseline.judge(seen)
        return replace(seen, outcome=outcome, detail=detail)

    @property
    def has_verdict(self) -> bool:
        return self.baseline is not None

    @property
    def tells_symptoms_apart(self) -> bool:
        return bool(self.baseline and self.baseline.comparison.is_steady)

    def have_same_symptom(self, one: Observation, other: Observation) -> bool:
        assert self.baseline
        read = self.baseline.read
        return self.baseline.comparison.are_alike(read(one), read(other))

    @property
    def counts_any_failure(self) -> bool:
        return False
