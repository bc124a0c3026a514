"""The interface of a predicate."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from bisector.errors import UsageError
from bisector.model import Observation, Run
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher


def refuse_releases(recipe: Recipe, option: str) -> None:
    if recipe.releases:
        raise UsageError(
            f"{option} searches commits, and cannot judge releases.",
            "Leave out --pypi or the [releases] table, and give --good and --bad.",
        )


def refuse_pytest(recipe: Recipe, option: str) -> None:
    if recipe.repro.pytest:
        raise UsageError(f"{option} needs a command, not --pytest.", "Give: -- pytest NODE_ID")


def require_comparison(recipe: Recipe, option: str) -> None:
    """Refuse a recipe that has no run to compare, or no good end to compare it with."""
    if not (recipe.repro.command or recipe.repro.pytest):
        raise UsageError(f"{option} needs something to run.", "Give a command after --.")
    if recipe.source.bad and not recipe.source.good:
        raise UsageError(
            f"{option} compares with the good end, and none is given.",
            "Give `--good`, or `good` under [source].",
        )


class Predicate(ABC):
    """Decides whether a run shows the bug.

    `run` is called where the build is, which may be a worker. `classify` is called where the search
    is, each time that a stored run is read.
    """

    def __init__(self, repro: Repro) -> None:
        self.repro = repro

    @classmethod
    @abstractmethod
    def serves(cls, repro: Repro) -> bool:
        """Whether this predicate is the one that the repro asks for."""

    @classmethod  # noqa: B027
    def check(cls, recipe: Recipe) -> None:
        """Raise UsageError if the rest of the recipe does not go with this predicate."""

    @abstractmethod
    def run(self, launcher: ReproLauncher) -> Run:
        """Run the repro once, and return its outcome."""

    def judge_build(self, failure: Run | None) -> Run | None:
        """Return the outcome that a build decides, or None to go on and run the repro.

        `failure` is None for a build that succeeded.
        """
        return failure

    def classify(self, seen: Observation, output_of: Callable[[Observation], str]) -> Observation:
        """Judge a stored run as it is read, so that a threshold can change after the run."""
        return seen

    @property
    def counts_any_failure(self) -> bool:
        """Whether any failure counts as the bug, so that the search must tell failures apart."""
        return not self.repro.signatures

    @property
    def tells_symptoms_apart(self) -> bool:
        """Whether the bug is any broken build or changed output, which may have several causes."""
        return False

    def have_same_symptom(self, one: Observation, other: Observation) -> bool:
        """Compare two runs, for a predicate that `tells_symptoms_apart`."""
        return True

    @property
    def settles_in_one_run(self) -> bool:
        """Whether one run decides a revision, so that none is run twice."""
        return False

    @property
    def has_verdict(self) -> bool:
        """Whether it can classify runs yet. It may first need to learn what a good run is."""
        return True
