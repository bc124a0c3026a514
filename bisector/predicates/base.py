"""The interface of a predicate."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from bisector.errors import UsageError
from bisector.model import Run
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


def require_something_to_run(recipe: Recipe, option: str) -> None:
    if not (recipe.repro.command or recipe.repro.pytest):
        raise UsageError(f"{option} needs something to run.", "Give a command after --.")


class Predicate(ABC):
    """Decides whether a run shows the bug.

    It runs where the build is, which may be a worker. The search's judge reads what it returns.
    """

    judged_by: ClassVar[Literal["failure", "output", "number", "person"]] = "failure"
    may_print_the_bug: ClassVar[bool] = False
    """Whether a user may have meant `--compare-output`, if both ends pass."""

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

    @property
    def counts_any_failure(self) -> bool:
        """Whether any failure counts as the bug, so that the search must tell failures apart."""
        return not self.repro.signatures

    @property
    def settles_in_one_run(self) -> bool:
        """Whether one run decides a revision, so that none is run twice."""
        return False

    @property
    def always_varies(self) -> bool:
        """For a number, whether it is never exact, however often it repeats by chance."""
        return False
