"""Advise the search on CMake builds: what each would cost, and when to build slim or merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bisector.builders.cmake.merge_policy import MergePolicy
from bisector.builders.cmake.merging import MergeReport
from bisector.builders.cmake.slim.growing import Correction
from bisector.builders.cmake.slim.policy import SlimPolicy
from bisector.builders.costs import CostPlanner, Measures
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Outcome, Target
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.search.decide import Prices
from bisector.search.line import Line
from bisector.store.database import Database


@dataclass(frozen=True)
class Feedback:
    """What a build tells the planner."""

    measures: Measures | None
    correction: Correction | None
    merging: MergeReport = field(default_factory=MergeReport)
    is_merged: bool = False
    """Whether the run was made on a merged build."""


class CMakePlanner(CostPlanner):
    def __init__(
        self,
        recipe: Recipe,
        database: Database,
        project: str,
        repro_key: str,
        progress: Progress,
    ) -> None:
        super().__init__(database, project)
        self._slim = SlimPolicy(recipe, database, self._costs, project, repro_key, progress)
        self._merge = MergePolicy(recipe, database, self._costs, project, repro_key, progress)
        self._line: tuple[CommitRange, Line] | None = None
        self.excluded, self.groups = self._slim.excluded, self._merge.latest_groups

    def price(self, commits: CommitRange, line: Line, grade: Grade, run_seconds: float) -> Prices:
        if grade is Grade.QUICK:
            self._line = (commits, line)
        return super().price(commits, line, grade, run_seconds)

    def inputs(self) -> frozenset[str] | None:
        return self._costs.inputs(self.excluded)

    def shortcut(
        self,
        grade: Grade,
        seen: Sequence[Observation],
        expected: Outcome | None,
        target: Target | None = None,
    ) -> object:
        if grade not in (Grade.QUICK, Grade.SLIM_PROOF):
            return None
        slim = self._slim.request(seen, expected)
        if grade is Grade.QUICK and (plan := self._merge.plan(target, self._line, self.excluded)):
            return replace(slim or self._slim.whole(seen, expected), merging=plan)
        return slim

    def record(self, observation: Observation, feedback: object) -> None:
        if isinstance(feedback, Feedback):
            super().record(observation, feedback.measures)
            self._slim.refresh()
            if feedback.correction:
                self._slim.adopt(feedback.correction)
            if observation.inputs:
                self._costs.note_built(observation, is_merged=feedback.is_merged)
            self._merge.record(observation, feedback.merging, is_merged=feedback.is_merged)
            false_outcome = feedback.merging.false_outcome
            self._slim.withdraw(run for run in self._merge.runs if run.outcome is false_outcome)
        self._slim.note(observation)
        self.excluded, self.groups = self._slim.excluded, self._merge.latest_groups

    def trusts(self, observation: Observation) -> bool:
        return self._slim.trusts(observation)

    def unneeded(self) -> list[str]:
        return self._slim.export()
