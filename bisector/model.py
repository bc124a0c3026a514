"""The values that every part shares: what is tested, and what a run of it showed."""

import json
import re
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal, NamedTuple

Kind = Literal["first-bad", "first-fixed"]
TestStatus = Literal["broken", "made-flaky", "since-added", "fails-at-good", "flaky", "unsettled"]

_RELEASE = "release "
_PIN = re.compile(r"\+(.+?)@([0-9a-f]{40,64})(?=\+|$)", re.DOTALL)
_HELD = "+dependencies="


class Move(NamedTuple):
    """A package taken from one version to another. An empty version is for one that is absent."""

    ecosystem: str
    name: str
    before: str
    after: str

    @property
    def is_of_version(self) -> bool:
        """False for a package that is added or removed."""
        return bool(self.before and self.after)


class Upstream(NamedTuple):
    """A release, replaced by a build of one commit of its package's repository."""

    ecosystem: str
    name: str
    version: str
    repo: str
    commit: str


@dataclass(frozen=True)
class Held:
    """Other dependencies than a revision's own. The names of the fields are a stored format."""

    date: str = ""
    """The time, in ISO 8601, as of which unpinned versions are chosen. By default the commit's."""
    runtime: str = ""
    """The interpreter, such as "3.9". By default one that the revision supports."""
    is_unlocked: bool = False
    """Whether to go by the date alone, without lock files."""
    start: "Target | None" = None
    """A target whose versions are installed, whichever the revision asks for."""
    moves: tuple[Move, ...] = ()
    """Changes to those versions."""
    upstream: Upstream | None = None

    @property
    def key(self) -> str:
        fields = vars(self) | {"start": self.start and self.start.key}
        return json.dumps({name: value for name, value in fields.items() if value})

    @classmethod
    def from_key(cls, key: str) -> "Held":
        fields = json.loads(key)
        moves = tuple(Move(*move) for move in fields.pop("moves", ()))
        upstream = fields.pop("upstream", None)
        start = Target.from_key(fields.pop("start")) if "start" in fields else None
        return cls(**fields, start=start, moves=moves, upstream=upstream and Upstream(*upstream))

    def __str__(self) -> str:
        if self.upstream:
            return f"{self.upstream.name} at {self.upstream.commit[:10]}"
        if self.moves:
            more = f" and {len(self.moves) - 1} more moved" if self.moves[1:] else ""
            return f"{self.moves[-1].name} {self.moves[-1].after}{more}"
        if self.start:
            return str(self.start.held or f"the dependencies of {self.start}")
        return f"the dependencies of {self.date[:10]}" if self.date else f"Python {self.runtime}"


@dataclass(frozen=True)
class Target:
    """Something that the repro can run on: a commit, perhaps altered, or a published release."""

    commit: str = ""
    pins: tuple[tuple[str, str], ...] = ()
    """Submodules moved off their pins, outermost first: a path and the commit to use there."""
    patched: str = ""
    """A child of `commit` that bisector made in its mirror, and whose files are tested instead."""
    release: tuple[str, str] | None = None
    """A package and its version."""
    held: Held | None = None

    @property
    def key(self) -> str:
        """The name under which its runs are stored. This text is part of the stored format."""
        if self.release:
            return _RELEASE + " ".join(self.release)
        commit = f"{self.commit}~{self.patched}" if self.patched else self.commit
        key = "+".join([commit, *(f"{path}@{pin}" for path, pin in self.pins)])
        return key + _HELD + self.held.key if self.held else key

    @classmethod
    def from_key(cls, key: str) -> "Target":
        if key.startswith(_RELEASE):
            package, _, version = key.removeprefix(_RELEASE).partition(" ")
            return cls(release=(package, version))
        key, _, held = key.partition(_HELD)
        commit, _, patched = key.partition("+")[0].partition("~")
        pins = tuple(_PIN.findall(key))
        return cls(commit, pins, patched, held=Held.from_key(held) if held else None)

    def with_pin(self, path: str, commit: str) -> "Target":
        return replace(self, pins=(*self.pins, (path, commit)))

    def __str__(self) -> str:
        if self.release:
            return self.key
        patch = [f"patch {self.patched[:7]}"] if self.patched else []
        pins = [f"{path} at {pin[:10]}" for path, pin in self.pins]
        held = [str(self.held)] if self.held else []
        return " with ".join([self.commit[:10], *patch, *pins, *held])


class Outcome(StrEnum):
    PASS = "pass"
    BUG = "bug"
    OTHER = "another failure"
    UNTESTABLE = "untestable"

    @property
    def is_usable(self) -> bool:
        """Whether it says anything about the bug."""
        return self in (Outcome.PASS, Outcome.BUG)


class Grade(StrEnum):
    """How an observation was made. Each stage of the search counts only its own."""

    QUICK = "quick"
    """Searching, on a build that may be incremental, slim or another commit's equal."""
    CAREFUL = "careful"
    """Searching again after a failed verification, on whole builds from clean folders."""
    PROOF = "proof"
    """Verifying, on a whole build from a clean folder."""
    SLIM_PROOF = "slim proof"

    @property
    def is_proof(self) -> bool:
        return self in (Grade.PROOF, Grade.SLIM_PROOF)


@dataclass(frozen=True)
class Obstacle:
    """Something that a run met which is the doing of bisector or the machine, not the revision."""

    kind: Literal["refusal", "kill"]
    what: str
    """What was refused or killed, such as "reading /etc/app.conf". It is alike from run to run."""
    cure: str = ""
    sought: str = ""
    """The path, if the run only asked whether it is there."""

    def __str__(self) -> str:
        return f"the sandbox refused {self.what}" if self.kind == "refusal" else self.what


@dataclass(frozen=True)
class Failure:
    """How a run or a build failed. The names of the fields are part of the stored format."""

    status: int = 0
    """The exit status, or 128 plus the number of the signal."""
    limit: str = ""
    """The limit at which it was stopped, such as "time"."""
    tests: tuple[str, ...] = ()
    """The tests that failed, by their runner's names. The message is the first one's."""
    signature: str = ""
    """The user's pattern that its output matched."""
    message: str = ""
    """Its most telling line, as printed."""
    is_error: bool = False
    """Whether the message reports an error. Otherwise it is merely what was printed last."""
    build_errors: tuple[str, ...] = ()
    """For a failed build, its first few errors."""

    def with_text(self, rewrite: Callable[[str], str]) -> "Failure":
        """Rewrite all that it quotes, to shorten paths or to mask secrets."""
        return replace(
            self,
            tests=tuple(map(rewrite, self.tests)),
            message=rewrite(self.message),
            build_errors=tuple(map(rewrite, self.build_errors)),
        )


class Verdict(StrEnum):
    """What a report says of one test."""

    PASSED = "passed"
    FAILED = "failed"
    FLAKY = "flaky"
    """It failed, and passed when its runner tried it again."""
    ERROR = "error"
    """Its fixture failed."""
    UNLOADABLE = "unloadable"
    """It is a file or package whose tests could not be loaded."""
    UNTESTABLE = "untestable"
    """It was skipped, or lacks something that the machine should have."""


class TestResult(NamedTuple):
    """One test in one run. It is stored as a list, as a run may have very many."""

    name: str
    verdict: Verdict
    message: str = ""

    @property
    def has_failed(self) -> bool:
        return self.verdict not in (Verdict.PASSED, Verdict.UNTESTABLE)

    def with_text(self, rewrite: Callable[[str], str]) -> "TestResult":
        return TestResult(rewrite(self.name), self.verdict, self.message and rewrite(self.message))


@dataclass(frozen=True)
class Run:
    """What one run of the repro showed, or why it did not come to a run."""

    outcome: Outcome
    detail: str = ""
    """How it failed, in one line that is alike from run to run."""
    output: str = ""
    status: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    ran: bool = True
    """False when it did not come to running the repro."""
    setup_hint: str = ""
    """When the set-up failed, for want of a program for instance, what to do about it."""
    value: float | None = None
    """The number that was measured, when the bug is a change in one."""
    obstacles: tuple[Obstacle, ...] = ()
    failure: Failure | None = None
    tests: tuple[TestResult, ...] = ()
    """What its report says of each test, in order."""

    def with_text(self, rewrite: Callable[[str], str]) -> "Run":
        """Rewrite all that it quotes, to shorten paths or to mask secrets."""
        return replace(
            self,
            detail=rewrite(self.detail),
            output=rewrite(self.output),
            failure=self.failure and self.failure.with_text(rewrite),
            tests=tuple(result.with_text(rewrite) for result in self.tests),
        )


@dataclass(frozen=True)
class Observation:
    """A run as it is stored. The names of the fields are part of the stored format."""

    revision: str
    """Its target's key."""
    grade: Grade
    outcome: Outcome
    ran: bool = True
    """False when the revision could not be checked out, built or prepared."""
    provisional: bool = False
    """Untestable for a cause that may pass. Later invocations try again."""
    detail: str = ""
    """The failure in one line, alike from run to run."""
    setup_hint: str = ""
    """When the set-up failed, for want of a program for instance, what to do about it."""
    left_out: tuple[str, ...] = ()
    """A sentence for each kind of file that the checkout lacked."""
    status: int = 0
    slim: bool = False
    compiled: bool = False
    remote_hits: int = 0
    """Objects that came from ccache's remote storage."""
    seconds: float = 0
    build_seconds: float = 0
    cpu_seconds: float = 0
    sandbox: str = ""
    worker: str = ""
    """The CPU and system of the worker that made it. Empty when this machine did."""
    toolchain: str = ""
    patches: tuple[str, ...] = ()
    inputs: str = ""
    """A digest of the files that the build read."""
    dependencies: str = ""
    """A digest of the interpreter and the packages that were installed for the revision."""
    value: float | None = None
    """The number that was measured, when the bug is a change in one."""
    in_company: bool = False
    """Whether other probes were under way on its machine meanwhile."""
    watched: bool = False
    """Whether the sandbox recorded what it refused."""
    obstacles: tuple[Obstacle, ...] = ()
    failure: Failure | None = None
    """Read it through `diagnosis.failures.failure_of`, as not every stored run has one."""
    tests: tuple[TestResult, ...] = ()
    """What its report says of each test, in order."""
    selection: tuple[str, ...] = ()
    """The tests that it was asked to run, in order. Empty for all."""
    read: tuple[tuple[str, str], ...] = ()
    """The user's files that the search's runs had read by then, each with its fingerprint."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """A probe that is run twice has one ID, and counts once."""
    made_at: float = field(default_factory=time.time)

    @property
    def is_usable(self) -> bool:
        return self.outcome.is_usable

    @property
    def is_of_release(self) -> bool:
        return self.revision.startswith(_RELEASE)
