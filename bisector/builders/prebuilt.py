"""Unpack an archive of a build where a commit has one, and build the others as the recipe says.

An archive was made with other tools and options than a local build, and the repro may tell the
two apart. So they are mixed only to steer. A proof, or a search that is repeated after a failed
one, uses archives if all of its commits have one, and otherwise builds them all.
A measured number nearly always tells them apart, so for that they are not mixed at all. Nor are
they for a person, whose answers are not verified.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np

from bisector import network
from bisector.builders.archives import BadArchive, unpack
from bisector.builders.base import CHECKOUT_SECONDS, PREBUILT, Build, Builder, BuildRequest, Planner
from bisector.builders.store import BuildStore
from bisector.context import Context
from bisector.errors import MachineError, UsageError
from bisector.git.ranges import CommitRange
from bisector.git.remotes import without_credentials
from bisector.model import Grade, Observation, Outcome, Run, Target
from bisector.progress import Progress
from bisector.recipe.paths import is_remote
from bisector.recipe.schema import Recipe
from bisector.search.decide import Prices
from bisector.search.line import Line
from bisector.store.database import Database
from bisector.store.files import digest, emptied, lay_over
from bisector.store.snapshot import Snapshot

_MISSING = (403, 404, 410)  # S3 answers 403 for a missing file, unless its bucket may be listed.
_MOST_REQUESTS_A_STEP = 64
_LEAST_GAIN = 20
"""A build is taken to cost at least this many probes of an archive."""
_NO_BUILDER = "it has no archive, and neither --build nor --cmake says how to build it"


class Origin(Enum):
    """Where a probe's build must come from. Without one, either will do."""

    ARCHIVE = auto()
    LOCAL = auto()


class Archives:
    """The archives that a template names."""

    def __init__(self, template: str, context: Context) -> None:
        if template.startswith("file://"):
            template = unquote(urlsplit(template).path)
        self.template = template
        self.is_remote = is_remote(template)
        self._environments = context.environments
        self._progress = context.progress
        self._exists: dict[str, bool] = {}
        self._was_refused = False
        if self.is_remote and not network.is_http_url(self.location("0")):
            raise UsageError(
                f"{self.name('{commit}')} is no address that --prebuilt can use.",
                "Give a path, or an http, https or file URL, with {commit} in it.",
            )
        folder = Path(template.partition("{commit}")[0] + "-").parent
        if not self.is_remote and not folder.is_dir():
            raise UsageError(
                f"{folder}, the folder of the prebuilt archives, does not exist.",
                "Check --prebuilt. Workers need that folder too, or else a URL.",
            )

    def location(self, commit: str) -> str:
        return self.template.replace("{commit}", commit)

    def name(self, commit: str) -> str:
        """Name an archive without the parts of its URL that may be secret."""
        location = self.location(commit)
        return without_credentials(location).partition("?")[0] if self.is_remote else location

    def is_known(self, target: Target) -> bool:
        """Whether `has` can answer without a request."""
        return not self.is_remote or target.commit in self._exists

    def has(self, target: Target) -> bool:
        if target != Target(target.commit):
            return False  # Nobody has built it with our patch, or with other submodules.
        if target.commit not in self._exists:
            self._exists[target.commit] = self._look_for(target.commit)
        return self._exists[target.commit]

    def cache_key(self, commit: str) -> str:
        """Name the unpacked archive. Unlike a published one, a local file may be replaced."""
        if self.is_remote:
            return f"prebuilt.{digest(self.location(commit))}"
        facts = Path(self.location(commit)).stat()
        return f"prebuilt.{digest(self.location(commit), facts.st_size, facts.st_mtime_ns)}"

    def unpack(self, commit: str, folder: Path) -> None:
        """Fill an empty folder: the archive's content goes to `build` in it."""
        download = folder / "archive"
        if self.is_remote:
            self._progress.working(f"Downloading the archive of {commit[:10]}", is_slow=True)
            try:
                network.download(self.location(commit), download)
            except network.HttpError as error:
                raise self._unreachable(commit, error) from None
        try:
            archive = download if self.is_remote else Path(self.location(commit))
            unpack(archive, emptied(folder / "build"), lambda: self._environments.program("zstd"))
        except BadArchive as error:
            raise UsageError(
                f"The archive {self.name(commit)} {error}.",
                "Replace it, or remove it so that this commit is built. Then repeat the command.",
            ) from None
        download.unlink(missing_ok=True)

    def _look_for(self, commit: str) -> bool:
        if not self.is_remote:
            return os.path.isfile(self.location(commit))  # noqa: PTH113
        self._progress.working("Looking for archives")
        try:
            network.check(self.location(commit))
        except network.HttpError as error:
            if error.status not in _MISSING or error.is_rate_limit:
                raise self._unreachable(commit, error) from None
            if error.status == 403 and not self._was_refused:
                self._was_refused = True
                self._progress.warn(
                    f"{self.name(commit)} is forbidden (status 403), which counts as missing."
                )
            return False
        return True

    def _unreachable(self, commit: str, error: network.HttpError) -> MachineError:
        return MachineError(
            f"{self.name(commit)} cannot be fetched: {error.cause}.",
            "Check --prebuilt and the network, then repeat the command.",
        )


class PrebuiltBuilder(Builder):
    def __init__(self, context: Context, recipe: Recipe, fallback: Builder) -> None:
        super().__init__(context, recipe)
        assert recipe.source.prebuilt
        self._archives = Archives(recipe.source.prebuilt, context)
        self._fallback = fallback
        self.compiles = fallback.compiles
        self.may_be_stale = fallback.builds  # A quick search mixes archives with local builds.
        self._store = BuildStore(context)
        self._copy: tuple[str, Snapshot] | None = None

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        if recipe.build and (recipe.repro.is_measured or recipe.repro.manual):
            return False
        return bool(recipe.source.prebuilt) and not recipe.repro.blame_build

    @property
    def description(self) -> str:
        return ", or else ".join(filter(None, ["prebuilt archives", self._fallback.description]))

    def key(self, recipe: Recipe, target: Target) -> str:
        return digest(self._fallback.key(recipe, target), self._archives.name("{commit}"))

    def planner(self, database: Database, repro_key: str) -> Planner:
        fallback = self._fallback.planner(database, repro_key) if self.recipe.build else None
        return PrebuiltPlanner(self._archives, fallback, self.context.progress)

    def build(self, request: BuildRequest) -> Build | None:
        target = request.target
        if request.shortcut is not Origin.LOCAL and self._archives.has(target):
            return self._unpacked(request)
        if request.shortcut is Origin.ARCHIVE and target == Target(target.commit):
            raise MachineError(
                f"The archive {self._archives.name(target.commit)} is not there any more.",
                "Every worker needs the same archives. Check that, then repeat the command.",
            )
        if self.recipe.build:
            return self._fallback.build(request)
        # With an empty $BISECTOR_BUILD the repro would fail, and that could pass for the bug.
        failure = Run(Outcome.UNTESTABLE, _NO_BUILDER, ran=False)
        return Build(emptied(request.workspace / "build"), failure=failure, may_work_later=True)

    def _unpacked(self, request: BuildRequest) -> Build:
        commit, folder = request.target.commit, request.workspace / "prebuilt"
        key = self._archives.cache_key(commit)

        def restore() -> None:
            if self._copy and self._copy[0] == key and not self._copy[1].changes():
                return
            self._copy = None
            with self._store.entry(key, lambda new: self._archives.unpack(commit, new)) as entry:
                lay_over(entry / "build", emptied(folder))
            self._copy = (key, Snapshot(folder, is_watched=True))

        @contextmanager
        def undoing_writes() -> Iterator[Snapshot]:
            restore()
            with request.checkout.undoing_writes(keeps_times=True) as snapshot:
                yield snapshot

        restore()
        settings = request.recipe.build
        variables = settings.run_env if settings else {}
        return Build(
            folder, key=key, undoing_writes=undoing_writes, variables=variables, toolchain=PREBUILT
        )


class PrebuiltPlanner(Planner):
    """Prices archives so low that the search builds only between the last two."""

    def __init__(self, archives: Archives, fallback: Planner | None, progress: Progress) -> None:
        self._archives = archives
        self._fallback = fallback
        self._progress = progress
        self._origin: Origin | None = None
        """For clean probes of the line that was counted or priced last."""
        self._outcomes: dict[tuple[str, bool], set[Outcome]] = {}
        self._has_warned = False

    def price(self, commits: CommitRange, line: Line, grade: Grade, run_seconds: float) -> Prices:
        seconds = np.zeros(len(commits))
        if self._fallback:
            local = self._fallback.price(commits, line, grade, run_seconds)
            if grade is not Grade.QUICK:
                self._origin = self._origin_for(commits)
                if self._origin is Origin.LOCAL:
                    return local
            seconds = local.build
        seconds = np.maximum(seconds, _LEAST_GAIN * (CHECKOUT_SECONDS + run_seconds))
        seconds[self._find_archives(commits, line)] = CHECKOUT_SECONDS
        seconds[list(line.tallies)] = 0
        return Prices(run_seconds, seconds)

    def shortcut(
        self,
        grade: Grade,
        seen: Sequence[Observation],
        expected: Outcome | None,
        target: Target | None = None,
    ) -> object:
        if grade is Grade.QUICK or not self._fallback:
            return None
        if self._origin:
            return self._origin
        # A stored proof is being repeated, and should use what it used then.
        earlier = [each for each in seen if each.grade is grade]
        return None if earlier and earlier[-1].toolchain == PREBUILT else Origin.LOCAL

    def cheapest(self, commits: CommitRange, positions: Sequence[int]) -> int:
        asked = positions[:_MOST_REQUESTS_A_STEP]
        return next((at for at in asked if self._archives.has(commits[at])), positions[0])

    def record(self, observation: Observation, feedback: object) -> None:
        is_archive = observation.toolchain == PREBUILT
        if self._fallback and not is_archive:
            self._fallback.record(observation, feedback)
        if not observation.is_usable or self._has_warned:
            return
        revision = observation.revision
        outcomes = self._outcomes.setdefault((revision, is_archive), set())
        outcomes.add(observation.outcome)
        others = self._outcomes.get((revision, not is_archive), set())
        if others and others.isdisjoint(outcomes):
            self._has_warned = True
            self._progress.warn(
                f"The archive of {revision[:10]} and a build of it made here gave different "
                "outcomes. Unless the repro is flaky, they were built in different ways."
            )

    def comparable(
        self, commits: CommitRange, grade: Grade, seen: list[Observation]
    ) -> list[Observation]:
        """Leave out the clean runs that another line has made on the other kind of build."""
        if grade is Grade.QUICK or not self._fallback:
            return seen
        self._origin = self._origin_for(commits)
        if self._origin is Origin.LOCAL:
            return [each for each in seen if each.toolchain != PREBUILT]
        # A checkout that failed is of neither kind.
        return [e for e in seen if e.toolchain == PREBUILT or not (e.ran or e.toolchain)]

    def _origin_for(self, commits: CommitRange) -> Origin:
        has_all = len(commits) == 2 and all(map(self._archives.has, _compared(commits)))
        return Origin.ARCHIVE if has_all else Origin.LOCAL

    def _find_archives(self, commits: CommitRange, line: Line) -> list[int]:
        """List positions with an archive, asking outwards from the middle of each open gap."""
        found = []
        for before, after in _open_gaps(line):
            requests = 0
            middle = (before + after) / 2
            inside = np.arange(before + 1, after)
            for position in inside[np.argsort(np.abs(inside - middle), kind="stable")].tolist():
                target = commits[position]
                requests += not self._archives.is_known(target)
                if requests > _MOST_REQUESTS_A_STEP:
                    break
                if self._archives.has(target):
                    found.append(position)
                    break
        return found


def _compared(pair: CommitRange) -> list[Target]:
    """List a pair's commits. A merge's runs also serve to compare it with its other parents."""
    before, after = pair.hashes
    parents = pair.repository.facts(after).parents
    others = parents if before in parents else (before,)
    return [pair.location.target(commit) for commit in (after, *others)]


def _open_gaps(line: Line) -> list[tuple[int, int]]:
    """List the stretches between tried positions in which the outcome may change."""
    has_bug = {0: not line.bug_is_new, line.size - 1: line.bug_is_new}
    has_bug |= {at: bool(counted.bugs) for at, counted in line.tallies.items() if counted.usable}
    tried = sorted({*has_bug, *line.tallies})
    gaps: list[tuple[int, int]] = []
    for before, after in pairwise(sorted(has_bug)):
        if has_bug[before] != has_bug[after]:
            gaps += pairwise(position for position in tried if before <= position <= after)
    return gaps
