"""What a judge is asked, and what it answers.

A judge knows what the bug is, and nothing of graphs. `failures.py` has the one for bugs that a
single run shows, and `numbers.py` the one for a change in a measured number.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median
from typing import ClassVar, Literal, NamedTuple, Self

from bisector.engine.axes import Axis
from bisector.engine.forecast import Forecast
from bisector.engine.runs import Runs
from bisector.model import Grade, Observation, Obstacle, Outcome, Target
from bisector.predicates.base import Predicate
from bisector.recipe.schema import Hints
from bisector.search import assessment

Verdict = assessment.Verdict | Literal["flat", "creep", "unlocated", "elsewhere"]
"""The last four are a number's: no change, a slow one, one in no step, or only unwanted steps."""
State = Literal["good", "bad", "untestable"]
LONG_BUILD_SECONDS = 60
"""From this on, a check that is not a part of the proof is worth no build."""
_CHANCE_OF_MISSING = 0.01
"""That a flaky failure is taken for a disturbance. It costs a second search, not the answer."""


@dataclass(frozen=True)
class Settings:
    """What the user has asked of the search."""

    confidence: float = 0.99
    is_steady: bool = False
    """Whether the user vouches that the repro is not flaky."""
    slim_proof: bool = False
    confirms_stored_runs: bool = True
    hunks: bool = False
    revert: bool | None = None
    """Whether to try a revert. By default where that is cheap."""
    hints: Hints = field(default_factory=Hints)
    other_culprits: frozenset[str] = frozenset()
    is_one_off: bool = False
    """Whether the repro was typed on the command line, and is no recipe."""


class Remark:
    """A fact for the reader of an answer. `report/remarks.py` has the sentence for each kind."""

    def __init__(self, kind: str, **facts: object) -> None:
        self.kind, self.facts = kind, facts


class StaleRuns(Exception):
    """Fresh runs contradict the stored ones. Its text says where."""


class DisturbedRuns(Exception):
    """A run has another outcome beside other runs than alone. Its text says where."""


class Change(NamedTuple):
    """A change between two positions. Any that lie between them cannot be tested."""

    before: int
    after: int
    adds_bug: bool
    confidence: float
    size: float = 0
    """For a number, on the scale of changes."""


@dataclass(frozen=True, eq=False)
class Located:
    """What the search of one axis has shown. Each judge adds what a picture of it needs."""

    axis: Axis
    grade: Grade
    verdict: Verdict
    confidence: float
    testable: Mapping[int, bool]
    """For each position that has been tried."""
    changes: Sequence[Change] = ()
    remarks: tuple[Remark, ...] = ()
    size: float = 0
    """For a number, its whole change from end to end."""

    def steps(self, outer: "Step | None" = None) -> list["Step"]:
        return [Step(self, *change, outer=outer) for change in self.changes]

    def whole(self) -> "Step":
        """Make a step from end to end, which clears nothing."""
        axis, last = self.axis, len(self.axis) - 1
        return Step(self, 0, last, axis.bug_is_new, 0, candidates=tuple(axis.candidates(0, last)))

    def has(self, step: "Step") -> bool:
        """A shorter axis has left out a change that was undone, and numbers its positions anew."""
        is_same_axis = len(self.axis) == len(step.axis)
        return is_same_axis and any(each.bounds == step.bounds for each in self.steps())


@dataclass(frozen=True, eq=False)
class Step:
    """A change that was located on an axis, and what may have made it."""

    located: Located
    before: int
    after: int
    adds_bug: bool
    confidence: float
    size: float = 0
    outer: "Step | None" = None
    """The step inside which this one's axis lies: a merge, or the move of a part."""
    candidates: tuple[str, ...] = ()
    """Everything that it could still be, once it has been narrowed."""
    may_be_blamed: bool = False
    """False where even a single candidate would not be to blame, as when an axis runs backwards."""
    cleared: tuple[str, ...] = ()
    """Merged commits that lack the change."""
    cherry_picked: Axis | None = None
    """Where other failures hide the candidate's parent: its change, made on the last pass."""
    remarks: tuple[Remark, ...] = ()

    @property
    def axis(self) -> Axis:
        return self.located.axis

    @property
    def pair(self) -> Axis:
        """The last revision that was tested before the change, and the first after it."""
        return self.axis.pair(self.before, self.after)

    @property
    def change(self) -> Axis:
        """The pair whose difference is to blame: one commit's own, or that of a whole range."""
        return self.axis.pair(self.after - 1, self.after) if self.cherry_picked else self.pair

    @property
    def bounds(self) -> tuple[Target, Target]:
        return self.axis[self.before], self.axis[self.after]

    @property
    def good(self) -> Target:
        return self.bounds[not self.adds_bug]

    @property
    def bad(self) -> Target:
        return self.bounds[self.adds_bug]

    @property
    def is_bounded(self) -> bool:
        """Whether runs show the state before it, and the state after it."""
        return all(self.located.testable.get(side, False) for side in (self.before, self.after))

    @property
    def is_exact(self) -> bool:
        """Whether it is down to one candidate, whose own change lies between two runs."""
        is_adjacent = self.after - self.before == 1 or self.cherry_picked is not None
        return self.may_be_blamed and len(self.candidates) == 1 and self.is_bounded and is_adjacent

    @property
    def part(self) -> str:
        """The name of the part in which it lies. Empty in the repository itself."""
        first = next(step for step in reversed(self.chain()) if step.axis.role != "merge")
        return first.axis.label if first.outer else ""

    def with_remark(self, kind: str, **facts: object) -> "Step":
        return replace(self, remarks=(*self.remarks, Remark(kind, **facts)))

    def chain(self) -> list["Step"]:
        """List the steps that led to this one, outermost first, and itself."""
        return [*(self.outer.chain() if self.outer else ()), self]

    def levels(self) -> list["Step"]:
        """List the innermost step in the repository, and then that in each part further in."""
        chain = self.chain()
        inner = pairwise(chain)
        return [*(step for step, inside in inner if inside.axis.role != "merge"), self]


@dataclass(frozen=True)
class Difference:
    """Two revisions differ, by these runs."""

    good: Sequence[Observation]
    bad: Sequence[Observation]
    confidence: float
    values: Sequence[tuple[float, float]] = ()
    """For a number, what each pair of runs gave before the change and after it."""


@dataclass(frozen=True)
class Refusal:
    """Why a step has no proof. Unless it is final, the search goes on."""

    reason: Remark
    is_final: bool = False
    remaining: Step | None = None
    """If it is final because the change does not last: the step, with the candidates left."""
    undone_at: str | None = None
    """A commit beside that step's axis, from which another search may still get to the cause."""
    like: Target | None = None
    """A revision that shows which failure is the bug."""
    obstacles: frozenset[Obstacle] = frozenset()


@dataclass(frozen=True, eq=False)
class Judge(ABC):
    """It is frozen, so learning returns a new judge. Its runs are the only state of a search."""

    runs: Runs
    predicate: Predicate
    settings: Settings
    forecast: Forecast
    release_runs: Sequence[Observation] = ()
    """If the bad end is a release, its runs. They show the bug where its source cannot be run."""
    trail: dict[tuple[str | None, str], Located] = field(default_factory=dict, init=False)
    """The latest search of each axis, by its role and label, the one under way included."""

    adds_up: ClassVar[bool] = False
    """Whether the difference between two revisions may be the sum of several steps."""
    compares: ClassVar[bool] = False
    """Whether a revision has the bug only by comparison with another."""

    @abstractmethod
    def learn(self, good: Target | None, bad: Target) -> Self:
        """Learn from two ends what the bug is. Raises UsageError if the set-up is broken."""

    @abstractmethod
    def corrected(self, refusal: Refusal) -> Self:
        """Return a judge for searching again, which has dropped what led to a refusal."""

    @abstractmethod
    def locate(self, axis: Axis, grade: Grade, like: Step | None = None) -> Located:
        """Find the changes on an axis that last, as far as its runs show. May take short cuts.

        `like` is the step inside which the axis lies. Asking again costs no further run.
        """

    @abstractmethod
    def sample(self, step: Step, positions: Sequence[int]) -> None:
        """Run later positions, so that `locate` notices if the step is undone at any."""

    @abstractmethod
    def shows(self, target: Target, step: Step, grade: Grade) -> bool | None:
        """Say whether a revision that bisector has made behaves as those after a step do.

        None if it cannot be tested. This steers a search, and proves nothing.
        """

    @abstractmethod
    def contrast(self, pair: Axis) -> State:
        """Say whether a pair's good end lacks the bug of its other end. This proves nothing."""

    @abstractmethod
    def compare(
        self, pair: Axis, step: Step, confidence: float, *, needs_fresh_runs: bool
    ) -> Difference | None:
        """Show on clean builds that a pair differs as a step does.

        Where the search's runs have made the pair suspect, only new ones count.
        """

    @abstractmethod
    def why_not_the_bug(self, step: Step, *, is_cured: bool | None) -> Refusal | None:
        """Object if a proven difference is not the one between the ends."""

    @abstractmethod
    def confirm(self, located: Located, step: Step | None) -> Iterator[Remark]:
        """Check stored runs that an answer rests on against new ones. Raises StaleRuns."""

    def repeat_alone(self, target: Target) -> None:
        """Raise DisturbedRuns unless what went wrong beside other runs goes wrong alone too."""
        runs = self.read(target)
        failed = [seen for seen in runs if seen.in_company and seen.outcome is not Outcome.PASS]
        if not failed:
            return
        like = max(reversed(failed), key=lambda seen: seen.outcome is Outcome.BUG)
        rate = sum(seen.outcome is like.outcome for seen in failed) / (len(runs) + 1)
        tries = math.log(_CHANCE_OF_MISSING) / math.log(1 - rate)
        while True:
            alone = [seen for seen in self.read(target) if not seen.in_company]
            if any(seen.outcome is like.outcome for seen in alone):
                return
            if len(alone) >= tries:
                raise DisturbedRuns(f"{target} fails beside other runs, but not so alone")
            self.runs.run_once(target, like.grade, self.read, watched=like.watched)

    def pass_alone(self, target: Target, passes: Sequence[Observation]) -> None:
        """Raise DisturbedRuns if passes that all had company are owed to it, as a race's may be."""
        if not passes or not all(seen.in_company for seen in passes):
            return
        if any(seen.in_company and seen.outcome is Outcome.BUG for seen in self.cited()):
            return
        while len(alone := [s for s in self.read(target) if not s.in_company]) < len(passes):
            self.runs.run_once(target, passes[-1].grade, self.read, watched=passes[-1].watched)
        if any(seen.outcome is Outcome.BUG for seen in alone):
            raise DisturbedRuns(f"{target} passes beside other runs, but fails alone")

    def knows_bug(self) -> bool:
        """Whether anything says which failure is the bug, such as a run of the bad end."""
        return True

    def doubts(self, located: Located) -> bool:
        """Whether a search of quick builds may have missed a change, which clean ones show."""
        return False

    def rest(self, steps: Sequence[Step]) -> Self | None:
        """Return the judge of what these steps leave unexplained, if anything is."""
        return None

    def read(self, target: Target) -> list[Observation]:
        """Read a target's observations as they are judged, oldest first."""
        return self.runs.of(target)

    def cited(self) -> list[Observation]:
        return self.runs.cited(self.read)

    @property
    def by_hand(self) -> bool:
        return self.predicate.judged_by == "person"

    @property
    def may_be_stale(self) -> bool:
        """Whether a quick build may differ from a clean one. A person is shown only clean ones."""
        return self.runs.builder.may_be_stale and not self.by_hand

    def probes_within(self, seconds: float) -> int:
        """Count the further revisions that can be tested in this time, by those tested so far."""
        firsts: dict[str, Observation] = {}
        for seen in filter(lambda seen: seen.is_usable, self.runs.cited()):
            firsts.setdefault(seen.revision, seen)
        if self.by_hand or not firsts:
            return 0
        # Probes on stored builds, and late ones, are cheap only because their neighbours are built.
        kind = self.runs.builder.kind
        paid = [s for s in firsts.values() if s.compiled or kind(s) not in ("slim", "whole")]
        costs = [seen.seconds + seen.build_seconds for seen in paid or firsts.values()]
        usual = median(costs[: len(costs) // 2 + 1])
        return int(seconds / max(usual, 0.001))

    def harmless_obstacles(self, failing: Target | None = None) -> set[Obstacle]:
        """Collect what the passing runs of other revisions have met."""
        passing = (seen for seen in self.cited() if seen.outcome is Outcome.PASS)
        key = failing and failing.key
        return {each for seen in passing if seen.revision != key for each in seen.obstacles}
