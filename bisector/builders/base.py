"""What every builder is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from bisector.context import Context
from bisector.environment.provider import Environment
from bisector.git.checkout import CheckedOut, Checkout, UndoingWrites
from bisector.git.patching import changes_key
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Obstacle, Outcome, Run, Target
from bisector.recipe.schema import Recipe
from bisector.repro.programs import environment_of
from bisector.search.decide import Prices
from bisector.search.line import Line
from bisector.store import keys
from bisector.store.database import Database

if TYPE_CHECKING:
    from bisector.dependencies.installs import Installed, Installs

CHECKOUT_SECONDS = 0.3
"""What it takes to check out and configure, or to put a stored build in place."""
PREBUILT = "a prebuilt archive"
"""The `toolchain` of a run on an archive. It is part of the stored format."""

BuildKind = Literal["no-build", "whole", "slim", "prebuilt"]
"""What a run was made on. Runs on unlike kinds may differ for that reason alone."""


@dataclass(frozen=True)
class Effort:
    """What a build has cost and printed."""

    log: str = ""
    cpu_seconds: float = 0
    compiled: bool = False
    """False when a stored build was used."""
    units_compiled: int = 0
    units_from_cache: int = 0
    remote_hits: int = 0
    obstacles: tuple[Obstacle, ...] = ()


@dataclass(frozen=True)
class Build:
    """A target that is ready for the repro, or the failure to make it so."""

    folder: Path
    """The repro's $BISECTOR_BUILD."""
    key: str | None = ""
    """Tells apart the builds of one target. None is for one that is still being changed."""
    is_writable: bool = True
    source: Path | None = None
    """Where the repro starts, if the builder has its own copy of the checkout."""
    undoing_writes: UndoingWrites | None = None
    """Undoes what a run writes in the builder's folders. By default the checkout's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    tools: Environment | None = None
    overlays: tuple[Path, ...] = ()
    """Folders of files to lay over the checkout for each run, such as generated ones."""
    commit: str = ""
    """For a release, the commit that it says it was built from."""
    failure: Run | None = None
    """Why the target cannot be tested."""
    is_broken: bool = False
    """Whether the build itself ended in an error, as against a time-out or a failed proof."""
    may_work_later: bool = False
    """Whether the cause of that failure may pass, so that later invocations try again."""
    run: Run | None = None
    """The run that counts, if the builder has had to make one itself."""
    effort: Effort = Effort()
    toolchain: str = ""
    inputs: str = ""
    """A digest of the files that the build read."""
    dependencies: str = ""
    """A digest of the interpreter and the packages that were installed for the target."""
    environment: Environment | None = None
    """What the repro runs with, in place of the recipe's packages."""
    is_slim: bool = False
    feedback: object = None
    """For the builder's planner, which may be on another machine."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class BuildRequest:
    target: Target
    recipe: Recipe
    """With the target's eras folded in."""
    workspace: Path
    """A folder that is kept from one build to the next."""
    checkout: Checkout
    checked_out: CheckedOut
    empty_folders: Sequence[str]
    """The checkout has one for each submodule that is skipped."""
    is_clean: bool
    """Whether the build may decide an answer, and so must take nothing from earlier ones."""
    may_compile: bool
    shortcut: object
    """What the builder's planner has chosen for this probe."""
    run: Callable[[Build], Run]
    """Runs the repro, for a builder that must see whether a short cut has done harm."""
    is_watched: bool = False
    """Whether to record what the sandbox refuses the build. No stored build will do then."""
    installed: "Installed | None" = None
    """The target's own dependencies, if it gets them."""


class Planner:
    """Advises the search on builds. This one is for builds that cost next to nothing."""

    def price(self, commits: CommitRange, line: Line, grade: Grade, run_seconds: float) -> Prices:
        """Estimate the seconds that it takes to make each position runnable."""
        seconds = np.full(len(commits), CHECKOUT_SECONDS)
        seconds[list(line.tallies)] = 0
        return Prices(run_seconds, seconds)

    def estimate(self, commits: CommitRange) -> float | None:
        """Estimate the CPU seconds of all builds of a search, if that can be told."""
        return None

    def inputs(self) -> frozenset[str] | None:
        """List the paths that builds read, if those are known."""
        return None

    def shortcut(
        self,
        grade: Grade,
        seen: Sequence[Observation],
        expected: Outcome | None,
        target: Target | None = None,
    ) -> object:
        """Choose a way to build more cheaply. Only the builder reads what this returns."""
        return None

    def cheapest(self, commits: CommitRange, positions: Sequence[int]) -> int:
        """Choose among positions that would serve alike, of which the first is the best."""
        return positions[0]

    def record(self, observation: Observation, feedback: object) -> None:
        """Learn from a finished probe."""

    def trusts(self, observation: Observation) -> bool:
        """Whether a run still counts. One does not if its short cut has turned out to mislead."""
        return True

    def comparable(
        self, commits: CommitRange, grade: Grade, seen: list[Observation]
    ) -> list[Observation]:
        """Choose those of a commit's runs that can be compared with the others on this line."""
        return seen

    def unneeded(self) -> list[str]:
        """List what builds were found to do without, as the lines of a `build.unneeded` file."""
        return []


class Builder(ABC):
    """Making one costs nothing. Each workspace has its own, and so does the search."""

    builds = True
    """Whether anything is built or unpacked at all."""
    compiles = True
    """Whether builds are made on this machine, which takes time and can fail."""
    may_be_stale = True
    """Whether a quick build can differ from a clean one, so that it must not decide an answer."""
    installs: "Installs | None" = None
    """What gives each target its own dependencies, if anything does."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self.context = context
        self.recipe = recipe

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return False

    @classmethod  # noqa: B027
    def check(cls, recipe: Recipe) -> None:
        """Raise UsageError if the rest of the recipe does not go with this builder."""

    @property
    def description(self) -> str | None:
        """How it builds, in a few words. None if it does not."""
        return None

    @abstractmethod
    def build(self, request: BuildRequest) -> Build | None:
        """Make the target runnable. None when that needs compiling, and the request forbids it.

        A target that is patched gets a clean build of its own, even if its files are another's.
        """

    def kind(self, observation: Observation) -> BuildKind:
        """Say what kind of build a run was made on."""
        if observation.toolchain == PREBUILT:
            return "prebuilt"
        return "slim" if observation.slim else "whole" if self.compiles else "no-build"

    def seconds(self, observations: Iterable[Observation]) -> float:
        """Estimate what one more build may take: as long as the longest behind these runs."""
        return max((seen.build_seconds for seen in observations if self.builds), default=0)

    def key(self, recipe: Recipe, target: Target) -> str:
        """Digest all settings that runs depend on. The recipe has the target's eras folded in."""
        packages = environment_of(recipe, self.context.environments, python=False)
        excluded, changes = recipe.source.exclude, changes_key(recipe.source)
        return keys.commit_settings_key(self.settings(recipe), packages.key, excluded, changes)

    def settings(self, recipe: Recipe) -> list[object] | None:
        """List what shapes this builder's builds, for `key`."""
        return None

    def planner(self, database: Database, repro_key: str) -> Planner:
        return Planner()
