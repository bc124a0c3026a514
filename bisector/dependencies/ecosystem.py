"""What bisector asks of a language's packages. Its own installer resolves and installs them.

To add a language, subclass `Ecosystem` and list it in `installs.py`.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import BaseModel

from bisector.context import Context
from bisector.environment.access import cache_variables, index_access
from bisector.environment.installer import NoSolution, known_fault
from bisector.environment.provider import Environment
from bisector.errors import MachineError
from bisector.git.checkout import UndoingWrites
from bisector.git.mirrors import repository_key
from bisector.masking import mask
from bisector.model import Move
from bisector.network import retry_transient
from bisector.recipe.decoding import decode
from bisector.recipe.schema import Recipe
from bisector.repro.clone import work_tree
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits
from bisector.store.snapshot import Snapshot

_LIMITS = Limits(seconds=3600, processes=8192, output=16 << 20)


class Resolution(BaseModel, frozen=True, defer_build=True):
    """One version of everything that a revision needs."""

    packages: list[tuple[str, str]]
    """Names and versions, sorted. An ecosystem may allow several versions of one name."""
    direct: dict[str, str] = {}
    """Where it does, the version that the project itself gets."""
    runtime: str = ""
    """The interpreter's version, in an ecosystem that chooses one."""
    files: dict[str, str] = {}
    """What else the installer needs to install just these."""
    undated: list[str] = []
    """The packages that are today's, as their index gives no dates."""


@dataclass(frozen=True)
class SourceTree:
    """A checkout."""

    folder: Path
    key: str
    """Equal for equal files."""
    date: datetime
    undoing_writes: UndoingWrites
    readable: Sequence[Path] = ()

    def read(self, name: str | Path) -> str:
        """Return a file's text, or "" if the checkout has no such file."""
        file = (self.folder / name).resolve()
        is_inside = file.is_relative_to(self.folder.resolve()) and file.is_file()
        return decode(file.read_bytes(), str(name)) if is_inside else ""

    def copy_to(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    @contextmanager
    def writable(self) -> Iterator[Snapshot]:
        """Let an installer write there. That is undone afterwards, also if it finds no solution."""
        failure = None
        with self.undoing_writes() as snapshot:
            try:
                yield snapshot
            except NoSolution as error:
                failure = error
        if failure:
            raise failure


@dataclass(frozen=True)
class Wanted:
    """The conditions under which a revision's dependencies are resolved."""

    date: datetime
    runtime: str = ""
    """Empty to choose one."""
    is_unlocked: bool = False
    """Whether to go by the date alone, without lock files."""
    start: Resolution | None = None
    """Versions to keep where possible, whichever the revision asks for."""
    moves: Sequence[Move] = ()


@dataclass(frozen=True)
class Published:
    version: str
    time: datetime | None
    is_prerelease: bool = False
    is_yanked: bool = False


@dataclass(frozen=True)
class UpstreamBuild:
    """A build from a package's repository, to install in place of one of its releases."""

    name: str
    version: str
    folder: Path


@dataclass(frozen=True)
class Attached:
    """What a build or a repro needs, to find a revision's packages."""

    environment: Environment
    variables: Mapping[str, str] = field(default_factory=dict)
    """Values may use $BISECTOR_SOURCE, and the variable's earlier value."""


class Ecosystem(ABC):
    """Methods raise NoSolution when the revision or a package is at fault, and not the machine."""

    name: ClassVar[str]
    programs: ClassVar[str]
    """A pattern for the programs by which a repro shows that it needs these packages."""
    manifests: ClassVar[str]
    """A pattern for the paths of the files that declare or lock dependencies."""
    settings: ClassVar[str]
    """Where a user names an index."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self.context = context
        self.recipe = recipe

    @abstractmethod
    def interpreter(self, runtime: str) -> Environment:
        """Return the interpreter for a resolution's `runtime`, with a key that tells it apart."""

    @abstractmethod
    def resolve(self, source: SourceTree, wanted: Wanted) -> Resolution: ...

    @abstractmethod
    def install(
        self,
        resolution: Resolution,
        source: SourceTree,
        folder: Path,
        replacement: UpstreamBuild | None,
    ) -> None:
        """Fill a folder that all revisions with this resolution share."""

    @abstractmethod
    def attach(
        self, resolution: Resolution, shared: Path, source: SourceTree, folder: Path, overlay: Path
    ) -> Attached:
        """Install the project itself, into `folder`. Files for its checkout go into `overlay`."""

    @abstractmethod
    def build(self, name: str, source: SourceTree, wanted: Wanted, folder: Path) -> None:
        """Make an `UpstreamBuild`'s folder from a checkout of the package's own repository."""

    @abstractmethod
    def releases(self, name: str) -> list[Published]:
        """List a package's releases, the lowest version first."""

    @abstractmethod
    def repository(self, name: str, version: str, runtime: str) -> str:
        """Return the URL of the repository that a release names, or ""."""

    @abstractmethod
    def requirement_below(self, name: str, version: str) -> str:
        """Write the requirement that keeps a release and later ones out."""

    @abstractmethod
    def explain(self, log: str) -> str:
        """Say in one line why the installer has failed."""

    def run(
        self,
        argv: Sequence[str | Path],
        cwd: Path,
        tools: Environment,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        npm_logins: Literal["all", "none"] = "none",
    ) -> str:
        """Run an installer, confined but with the network, and return what it has printed."""
        variables = {
            **cache_variables(self.downloads),
            **tools.variables,
            "PATH": os.pathsep.join([*map(str, tools.path), SYSTEM_PATH]),
            "NO_COLOR": "1",
        }
        command = Command(
            argv=list(map(str, argv)),
            cwd=cwd,
            env=variables,
            readable=[*tools.readable, *readable],
            writable=[cwd, self.downloads, *writable],
            limits=_LIMITS,
        )

        def attempt() -> str:
            with index_access(work_tree(self.recipe.source.repo), npm_logins) as access:
                done = self.context.sandbox.run(access.given_to(command))
            if done.succeeded:
                return done.output
            if done.exceeded:
                raise MachineError(f"Installing packages went over its limit of {done.exceeded}.")
            log = mask(done.output)
            fault = known_fault("install the dependencies", log, self.settings)
            raise fault or NoSolution(self.explain(log), log)

        return retry_transient(attempt)

    @cached_property
    def downloads(self) -> Path:
        """Each repository has its own, since the code that it installs can write there."""
        name = f"installs.{repository_key(self.recipe.source.repo)}"
        return self.context.enter_context(
            self.context.cache.entry("downloads", name, lambda _: None)
        )
