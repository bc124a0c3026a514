"""Changed output as the predicate: a run shows the bug when it is unlike the good end's.

A run is stored as its transcript, and judged by `engine/outputs.py` once both ends are learned.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from bisector.model import Observation, Outcome, Run
from bisector.predicates.base import (
    Predicate,
    refuse_pytest,
    require_something_to_run,
)
from bisector.predicates.command import judge_command
from bisector.predicates.comparison import Comparison
from bisector.predicates.noise import Transcript
from bisector.predicates.output_diff import diff_runs
from bisector.predicates.signatures import Signatures
from bisector.predicates.transcript import hide_commit, record
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher

_MOST_COMPARED_RUNS = 8
_VERSION = re.compile(r"(?i)version|\bv\d+\.\d|\d\.\d+\.\d")


class OutputPredicate(Predicate):
    judged_by = "output"

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.compare_output

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        refuse_pytest(recipe, "--compare-output")
        require_something_to_run(recipe, "--compare-output")

    def run(self, launcher: ReproLauncher) -> Run:
        command = launcher.command(self.repro.command)
        done, transcript = record(launcher, command)
        run = judge_command(done, Signatures(()), command, launcher)
        return replace(run, output=transcript)

    @property
    def counts_any_failure(self) -> bool:
        return False


class SteadyDifference(NamedTuple):
    """Two ends both pass, but print different things."""

    summary: str
    diff: str

    @property
    def is_only_a_version(self) -> bool:
        """Any two releases differ in that, whatever their bug is."""
        changed = [line for line in self.diff.splitlines()[2:] if line.startswith(("-", "+"))]
        return all(map(_VERSION.search, changed))

    def __str__(self) -> str:
        return f"Both ends pass, but their output differs: the bad end {self.summary}."


def find_steady_difference(
    good: list[Observation], bad: list[Observation], output_of: Callable[[Observation], str]
) -> SteadyDifference | None:
    """Notice that the user of a plain command may want this predicate."""

    def read(seen: Observation) -> Transcript:
        output = hide_commit(output_of(seen), seen.revision).removesuffix("\n")
        return Transcript(f"{output}\n[exit status 0]")

    if not (good and bad) or any(seen.outcome is not Outcome.PASS for seen in good + bad):
        return None
    # The first runs and the last lie furthest apart in time.
    half = _MOST_COMPARED_RUNS // 2
    old, new = ([*map(read, dict.fromkeys(side[:half] + side[-half:]))] for side in (good, bad))
    comparison = Comparison(old, new)
    if not comparison.is_steady:
        return None
    names = (f"{good[0].revision[:10]} (good)", f"{bad[0].revision[:10]} (bad)")
    diff = diff_runs(comparison, old[0], new[0], names)
    return SteadyDifference(comparison.summarize(new[0]), diff)
