"""A number as the predicate: the time or memory that a run takes, or one that it prints.

No single run shows the bug. One that gives a number passes, and any other is untestable.
"""

import math
import re
from copy import copy
from dataclasses import replace

from bisector.errors import MachineError, UsageError
from bisector.masking import mask
from bisector.model import Outcome, Run
from bisector.predicates.base import Predicate, require_something_to_run
from bisector.predicates.command import CommandPredicate
from bisector.predicates.pytest import PytestPredicate
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command, Completed, Sandbox, Watcher
from bisector.sandbox.metered import Usage, run_metered
from bisector.text import one_line

NO_NUMBER = "it printed no number for --measure-output"

_SEARCHED_CHARACTERS = 1 << 24
_THOUSANDS = re.compile(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?")


class MeasurePredicate(Predicate):
    judged_by = "number"

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.is_measured

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        option = "--measure" if recipe.repro.measure else "--measure-output"
        require_something_to_run(recipe, option)
        if recipe.repro.signatures:
            raise UsageError("A measured run must pass, so it has no use for a signature.")
        if recipe.search.hunks or recipe.search.revert:
            raise UsageError(
                "--hunks and --revert need a bug that one run shows, not a measurement."
            )

    @property
    def counts_any_failure(self) -> bool:
        return False

    @property
    def always_varies(self) -> bool:
        return bool(self.repro.measure)

    def run(self, launcher: ReproLauncher) -> Run:
        launcher = copy(launcher)
        launcher.sandbox = sandbox = _MeasuringSandbox(launcher.sandbox, self.repro)
        plain = PytestPredicate if self.repro.pytest else CommandPredicate
        run = plain(self.repro).run(launcher)
        if run.outcome is not Outcome.PASS:
            return replace(run, outcome=Outcome.UNTESTABLE)
        if pattern := self.repro.measure_output:
            try:
                return replace(run, value=read_number(pattern, sandbox.output))
            except ValueError as error:
                detail = mask(f"{NO_NUMBER}: {error}")
                return replace(run, outcome=Outcome.UNTESTABLE, detail=detail)
        if not (usage := sandbox.usage):
            raise MachineError("The repro ran, but its measurements were lost.", "Check TMPDIR.")
        values = {"wall": usage.seconds, "cpu": usage.cpu_seconds, "memory": usage.peak_memory}
        return replace(run, value=round(values[str(self.repro.measure)], 6))


def read_number(pattern: str, output: str) -> float:
    """Read the first group of the last match. Raises ValueError, with the reason, if it cannot."""
    captured = [match[1] for match in re.finditer(pattern, output, re.MULTILINE) if match[1]]
    if not captured:
        raise ValueError("nothing matches")
    text = captured[-1].strip()
    try:
        number = float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"the first group captures '{one_line(text, 40)}'")
    return number


class _MeasuringSandbox:
    """Runs commands in another sandbox, and keeps what the last one printed and used."""

    def __init__(self, sandbox: Sandbox, repro: Repro) -> None:
        self.name = sandbox.name
        self.output = ""
        self.usage: Usage | None = None
        self._sandbox = sandbox
        self._measure = repro.measure

    def run(self, command: Command, watch: Watcher | None = None) -> Completed:
        if self._measure:
            is_memory = self._measure == "memory"
            done, self.usage = run_metered(self._sandbox, command, watch, samples_memory=is_memory)
        else:
            # The output is searched afterwards, since matching would slow the benchmark.
            limits = replace(command.limits, output=_SEARCHED_CHARACTERS)
            done = self._sandbox.run(replace(command, limits=limits), watch)
        self.output = done.output
        return done

    def interact(self, command: Command) -> int:
        return self._sandbox.interact(command)
