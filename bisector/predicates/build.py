"""The build as the predicate: the bug is that it fails, or that it fails with a certain error."""

from dataclasses import replace

from bisector.errors import UsageError
from bisector.model import Outcome, Run
from bisector.predicates.base import Predicate, refuse_releases
from bisector.predicates.signatures import Signatures
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher
from bisector.text import one_line


class BuildPredicate(Predicate):
    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.blame_build

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        refuse_releases(recipe, "--blame-build")
        if not recipe.build:
            raise UsageError(
                "--blame-build was given, but nothing is built.",
                "Add --cmake, --build COMMAND or a [build] table.",
            )

    def run(self, launcher: ReproLauncher) -> Run:
        """Pass. Only published releases get here, and they have evidently been built."""
        return Run(Outcome.PASS)

    def judge_build(self, failure: Run | None) -> Run:
        if not failure:
            return Run(Outcome.PASS)
        signatures = Signatures(self.repro.signatures)
        signatures(failure.output)
        signatures.finish()
        if signatures.matched is not None:
            detail = one_line(signatures.matched, 300)
            return replace(failure, outcome=Outcome.BUG, detail=detail, ran=True, setup_hint="")
        if failure.setup_hint:
            hint = f"{failure.setup_hint} If this is the bug itself, give --signature."
            return replace(failure, setup_hint=hint)
        outcome = Outcome.OTHER if self.repro.signatures else Outcome.BUG
        return replace(failure, outcome=outcome, ran=True)

    @property
    def settles_in_one_run(self) -> bool:
        return True
