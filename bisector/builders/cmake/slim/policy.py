"""Decide when builds are slim, and keep the list of exclusions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisector.builders.cmake.patterns import Patterns
from bisector.builders.cmake.slim.attempts import Slim
from bisector.builders.cmake.slim.growing import Correction
from bisector.builders.costs import Costs
from bisector.model import Observation, Outcome
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.store.database import Database
from bisector.store.files import digest
from bisector.text import count

_LEAST_SAVING = 10  # seconds in a search: less is not worth a weaker kind of evidence


class SlimPolicy:
    """Each repro has its own list. It starts from the recipe's, or from the repository's latest."""

    def __init__(
        self,
        recipe: Recipe,
        database: Database,
        costs: Costs,
        project: str,
        repro_key: str,
        progress: Progress,
    ) -> None:
        self._progress = progress
        # A build that fails, an output, a time or a person's verdict may depend on any file.
        is_judged_otherwise = bool(recipe.repro.selected)
        self._mode = recipe.build.slim if recipe.build and not is_judged_otherwise else False
        self._has_signatures = bool(recipe.repro.signatures)
        self._costs = costs
        self._database = database
        hint = recipe.build.unneeded if recipe.build else None
        self._patterns = Patterns.read(hint) if hint else Patterns()
        self._project, self._own = project, f"{project} {repro_key}"
        self._runs = self._own
        if self._patterns.lines:
            self._own += f" {digest(self._patterns.lines)}"  # An edited hint starts afresh.

        own = database.get("exclusions", self._own)
        self._has_own = own is not None
        inherited = [] if self._patterns.lines else database.get("exclusions", project)
        self._listed = frozenset((own if self._has_own else inherited) or ())
        self._needed = frozenset(database.get("needed", self._own if own else project) or ())
        if own == []:
            self._patterns = Patterns()
        self._slim_runs: dict[str, Observation] = {}
        self._whole_failures: set[str] = set()
        self._withdrawn = set(database.get("withdrawn runs", self._runs) or ())
        self.excluded: frozenset[str] = frozenset()
        """The files that slim builds leave out, as far as the project's files are known."""
        self.refresh()

    def refresh(self) -> None:
        """Match the recipe's patterns against the files that builds have reported so far."""
        if self._mode:
            hinted = self._patterns.select(self._costs.units.keys())
            if self._patterns.lines and self._costs.units and not hinted:
                self._progress.say(
                    "The recipe's `unneeded` file matches no source that the build compiles. "
                    "Its paths must start at the root of the checkout."
                )
                self._patterns = Patterns()
            self.excluded = (self._listed | hinted) - self._needed

    def request(self, seen: Sequence[Observation], expected: Outcome | None) -> Slim | None:
        """Say how to slim the next build. None asks for a whole one."""
        if not self._mode:
            return None
        slim = replace(self.whole(seen, expected), excluded=self.excluded, patterns=self._patterns)
        if self.excluded or self._patterns.lines:
            return slim
        if self._has_own:
            return None
        # Over a search, a file that is left out is spared about two compiles.
        least_saving = 0 if self._mode is True else _LEAST_SAVING / 2
        if self._costs.units and self._costs.whole_seconds() < least_saving:
            return None
        return replace(slim, starts_small=True, least_saving=least_saving)

    def whole(self, seen: Sequence[Observation], expected: Outcome | None) -> Slim:
        """Ask for a build that leaves out nothing, and whose surprises are looked into."""
        self._slim_runs |= {run.id: run for run in seen if run.slim}
        whole = [run for run in seen if not (run.slim or run.is_of_release)]
        self._whole_failures |= {each.detail for each in whole if each.outcome is Outcome.BUG}
        # With no signature, the bug is what the bad end has shown, be it a release or a slim build.
        failures = {each.detail for each in whole if each.outcome is Outcome.BUG} or (
            set()
            if self._has_signatures
            else {each.detail for each in seen if each.outcome is Outcome.BUG}
        )
        return Slim(
            frozenset(),
            failures=frozenset(failures),
            expected=expected,
            other_failures=frozenset(run.detail for run in whole if not run.is_usable),
            needed=self._needed,
        )

    def adopt(self, correction: Correction) -> None:
        """Take in what a probe has found. Workers correct at once, so no file is dropped again."""
        database, before = self._database, self.excluded
        self.withdraw(r for r in self._slim_runs.values() if r.outcome is correction.false_outcome)
        if correction.excluded:
            self._needed |= correction.needed
            if not before:
                self._needed -= correction.excluded
            self._listed = (self._listed | correction.excluded) - self._needed
            self._listed -= self._patterns.dated(self._listed)
        elif correction.needed or not before:  # Else another worker's start has fared better.
            self._listed, self._patterns = frozenset(), Patterns()
        self._has_own = True
        for name in (self._own, self._project) if self._listed else (self._own,):
            database.put("needed", name, sorted(self._needed))
            database.put("exclusions", name, sorted(self._listed))
        self.refresh()
        if self.excluded and self.excluded != before:
            units = self._costs.units
            left_out = len(self.excluded & units.keys())
            self._progress.say(f"Slim builds leave out {left_out} of {count(len(units), 'file')}.")

    def note(self, observation: Observation) -> None:
        """Take in a run that has just finished."""
        is_bug = observation.outcome is Outcome.BUG
        if observation.slim:
            self._slim_runs[observation.id] = observation
        elif is_bug and not (self._has_signatures or observation.grade.is_proof):
            # Until now a slim build has said what the bug looks like, and may have been wrong.
            self._whole_failures.add(observation.detail)
            bugs = [run for run in self._slim_runs.values() if run.outcome is Outcome.BUG]
            self.withdraw(run for run in bugs if run.detail not in self._whole_failures)

    def trusts(self, observation: Observation) -> bool:
        return observation.id not in self._withdrawn

    def export(self) -> list[str]:
        """Write the list as the lines of a recipe's file."""
        if not self.excluded:
            return []
        kept = (self._costs.units.keys() | self._needed) - self.excluded
        return list(self._patterns.corrected(self.excluded, kept).lines)

    def withdraw(self, runs: Iterable[Observation]) -> None:
        """Stop counting runs that may have gone as they did for a short cut in their builds."""
        if doubted := {run.id for run in runs} - self._withdrawn:
            self._progress.say(
                "A fuller build has contradicted the quick ones, so the search sets aside "
                f"{count(len(doubted), 'run')} on those."
            )
            self._withdrawn |= doubted
            self._database.put("withdrawn runs", self._runs, sorted(self._withdrawn))
