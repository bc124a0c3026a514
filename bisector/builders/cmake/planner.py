"""Advise the search on CMake builds: what each would cost, and when to build slim."""

from collections.abc import Sequence
from dataclasses import dataclass

from bisector.builders.cmake.slim.growing import Correction
from bisector.builders.cmake.slim.policy import SlimPolicy
from bisector.builders.costs import CostPlanner, Measures
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Outcome, Target
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.store.database import Database


@dataclass(frozen=True)
class Feedback:
    """What a build tells the planner."""

    measures: Measures | None
    correction: Correction | None

    @property
    def excluded(self) -> frozenset[str] | None:
        """The files that slim builds can leave out, if the build has changed that list."""
        return self.correction.excluded if self.correction else None


class CMakePlanner(CostPlanner):
    def __init__(
        self,
        recipe: Recipe,
        database: Database,
        project: str,
        repro_key: str,
        slim_proof: bool,
        progress: Progress,
    ) -> None:
        super().__init__(database, project)
        self._slim = SlimPolicy(
            recipe, database, self._costs, project, repro_key, slim_proof, progress
        )

    @property
    def excluded(self) -> frozenset[str]:
        return self._slim.excluded

    def inputs(self) -> frozenset[str] | None:
        return self._costs.inputs(self._slim.excluded)

    def shortcut(
        self,
        grade: Grade,
        seen: Sequence[Observation],
        expected: Outcome | None,
        target: Target | None = None,
    ) -> object:
        may_be_slim = grade in (Grade.QUICK, Grade.SLIM_PROOF)
        return self._slim.request(seen, expected) if may_be_slim else None

    def own_probe(
        self, commits: CommitRange, grade: Grade, seen: Sequence[Observation]
    ) -> tuple[int, object] | None:
        return self._slim.learning_probe(commits, seen) if grade is Grade.QUICK else None

    def record(self, observation: Observation, feedback: object) -> None:
        if isinstance(feedback, Feedback):
            super().record(observation, feedback.measures)
            self._slim.refresh()
            if feedback.correction:
                self._slim.adopt(feedback.correction)
        self._slim.note(observation)

    def trusts(self, observation: Observation) -> bool:
        return self._slim.trusts(observation)

    def unneeded(self) -> list[str]:
        return self._slim.export()
