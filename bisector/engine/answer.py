"""What a search has found, as facts. `report/describe.py` puts them in words."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bisector.engine.axes import Axis
from bisector.engine.dependencies import is_by_date
from bisector.engine.judge import Judge, Located, Remark, Step
from bisector.engine.proof import Proof
from bisector.git.backports import Match
from bisector.git.hunks import Diff, Part
from bisector.git.project import NamedCommit
from bisector.model import Kind, Observation, TestResult, TestStatus
from bisector.search.line import Tally


@dataclass(frozen=True)
class Ends:
    """A revision without the bug, one with it, and the kind of change that is looked for."""

    kind: Kind
    good: NamedCommit
    bad: NamedCommit
    accepts_either_kind: bool = False
    """For ends on two branches, where `kind` is only a guess from their dates."""
    is_reported: bool = True
    """False for a search that only serves to find the ends of the next one."""
    is_guess: bool = False
    """Whether a walk back has found the good end, and can go on if that shows the bug."""
    doubted: tuple[str, ...] = ()
    """Those of the ends whose states neither the user nor a release has told us."""
    also_good: tuple[str, ...] = ()
    affected: NamedCommit | None = None
    """Where to try a fix, if that is not the bad end: the release that has the bug."""
    remark: Remark | None = None
    """From whatever found these ends, for the case that they turn out not to differ."""
    axis: Axis | None = None
    """What to search, if that is not the commits between them."""


class Original(NamedTuple):
    """The main line's commit of which a culprit is a backport."""

    commit: str
    matched_by: Match
    proof: Proof | None


class Revert(NamedTuple):
    """What came of reverting the culprit at the bad end, or of applying the fix there."""

    outcome: Literal["cures", "does-not-cure", "conflicts", "untestable", "not-run"]
    onto: NamedCommit
    conflicts: tuple[str, ...] = ()
    runs: tuple[Observation, ...] = ()
    stopped_by: str = ""


class Reduction(NamedTuple):
    """The smallest part of the culprit's diff that is known to make the difference."""

    status: Literal["minimal", "unfinished", "unconfirmed"]
    diff: Diff
    kept: list[Part]
    inseparable: list[Part]
    sets_tested: int
    sets_untestable: int


@dataclass(frozen=True, eq=False)
class Answer:
    """One commit, several candidates, or none."""

    ends: Ends
    judge: Judge
    located: Located
    """The search of the whole axis between the ends."""
    step: Step | None = None
    proof: Proof | None = None
    remarks: tuple[Remark, ...] = ()
    is_partial: bool = False
    """Whether it explains only one of several changes between the ends."""
    original: Original | None = None
    backports: tuple[str, ...] = ()
    revert: Revert | None = None
    reduction: Reduction | None = None
    tests: tuple[str, ...] = ()
    """In a suite, the tests that it is the answer for."""
    shares: int = 1
    """In a suite, its search was allowed one of this many shares of the doubt."""

    @property
    def commit(self) -> str | None:
        """The commit that is named. There is none without a proof."""
        step = self.proof and self.proof.step
        is_named = step and step.is_exact and not is_by_date(step)
        return step.levels()[0].candidates[0] if step and is_named else None

    @property
    def refutes_guess(self) -> bool:
        return self.ends.is_guess and self.located.verdict == "all-bad"

    @property
    def blames_release(self) -> bool:
        """Whether a release of a dependency is proved to be the cause, and no commit is."""
        return bool(self.proof and self.proof.step.is_exact and is_by_date(self.proof.step))


class Conclusion(NamedTuple):
    """What is known without a search of the source, or shows that there is nothing to search."""

    kind: Kind
    status: Literal["range", "not-reproduced", "no-difference", "still-broken", "unfinished"]
    good: NamedCommit | None = None
    bad: NamedCommit | None = None
    remarks: tuple[Remark, ...] = ()


class SortedTest(NamedTuple):
    """What has become of a test that fails at the bad end."""

    result: TestResult
    kind: Kind
    status: TestStatus
    needs: tuple[str, ...]
    good: Tally
    bad: Tally
    commit: str | None = None
    between: tuple[str, ...] = ()
    is_cured_by_revert: bool | None = None


@dataclass
class Status:
    """How far the work has got. However that ends, the write-up is made from this."""

    answers: list[Answer | Conclusion] = field(default_factory=list)
    ends: Ends | None = None
    """The ends between which the search is at work, if any."""
    judge: Judge | None = None
    """The latest judge."""
    likely: Answer | None = None
    """The answer for these ends that is being proved."""
    proved: list[Answer] = field(default_factory=list)
    """The answers for these ends that are proved, until they join the others."""
    tests: dict[tuple[Kind, str], SortedTest] = field(default_factory=dict)
    """In a suite, each failing test."""
    on_change: Callable[[], object] = lambda: None
    """Called when there is news, and slow work follows."""

    def drop_pending(self) -> None:
        self.likely, self.proved = None, []
