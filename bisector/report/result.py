"""The result of an investigation: what `--json` prints and what the write-ups are made from.

Fields are only ever added, with defaults. Text in it is other people's, and not yet escaped.
"""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from bisector.errors import UsageError
from bisector.masking import mask_command, mask_data, mask_message
from bisector.model import Kind, TestStatus
from bisector.report.follow_ups import Hunk, Reduction, Revert
from bisector.report.measure import Measure

FORMAT = 1

Status = Literal[
    "found", "range", "not-reproduced", "no-difference", "still-broken", "unfinished", "dependency"
]
State = Literal["answered", "inconclusive", "unfinished"]


class ReleaseRow(BaseModel):
    version: str
    verdict: Literal["good", "bad", "untestable"]
    runs: int
    failures: int
    package: str = ""
    tag: str = ""
    commit: str | None = None
    detail: str = ""
    """How it failed, or why it could not be tested."""
    untried_before: int = 0
    """How many releases between the row above and this one the search left out."""


class Commit(BaseModel):
    commit: str
    subject: str = ""
    author: str = ""
    date: str = ""
    """ISO 8601."""
    refs: list[str] = []
    """For a backport, tags and branches that hold it."""


class End(BaseModel):
    name: str
    """A release's version, or the revision as the user gave it."""
    commit: str | None = None


class Submodule(BaseModel):
    path: str
    commit: str
    details: Commit | None = None
    web: str | None = None


class MovedPackage(BaseModel):
    """An empty version is for a package that is not installed."""

    name: str
    before: str
    after: str


class Dependency(BaseModel):
    name: str
    before: str
    """Its last good version."""
    after: str
    """Its first bad version."""
    commit: str | None = None
    """The first bad commit in its own repository."""
    details: Commit | None = None
    web: str | None = None
    released: str | None = None
    """The day on which `after` came out."""
    requirement: str = ""
    """What keeps the bad release out, such as "libfoo<3"."""
    together: list[MovedPackage] = []
    """Packages that cannot be moved apart from it."""
    proof: str = ""
    """The counts of the runs on both sides."""


class Original(Commit):
    """The main line's commit of which the culprit is a backport."""

    matched_by: Literal["trailer", "patch-id", "subject"]
    confirmed: bool
    """Whether runs showed the same change there."""


class OtherChange(BaseModel):
    """A further transition that the evidence shows, after `before` and no later than `after`."""

    kind: Kind
    before: str
    after: Commit
    exact: bool
    """Whether `before` is the parent, so that `after` itself made the change."""


class Point(BaseModel):
    position: int
    commit: str
    bugs: int = 0
    passes: int = 0
    untestable: bool = False


class Stretch(BaseModel):
    """One line of commits that was searched, oldest at position 0."""

    role: Literal["line", "branch", "merge", "submodule", "dependency"]
    label: str
    size: int
    first_commit: str
    last_commit: str
    points: list[Point]
    belief: list[float]
    """Where the change lies, summed over at most 200 equal bins of the positions."""
    culprit: int | None = None


class Finding(BaseModel):
    kind: Kind
    status: Status
    commit: str | None = None
    candidates: list[str] = []
    confidence: float = 0
    submodule: Submodule | None = None
    dependency: Dependency | None = None
    """The package that is to blame. With the status `dependency`, no commit here is."""
    tests: list[str] = []
    """The tests that this finding explains, by their runner's names."""
    measure: Measure | None = None
    """With `--measure` or `--measure-output`, how the number changed."""
    unverified: str | None = None
    """While `unfinished`: the commit that the search points at, and that awaits its proof."""

    good: End | None = None
    bad: End | None = None
    """The ends. A `range` with no candidates is one between releases, not searched in source."""
    details: Commit | None = None
    candidate_details: list[Commit] = []
    """The first few candidates."""
    parent: str | None = None
    merges: list[Commit] = []
    """The merges that brought the culprit in, outermost first."""
    original: Original | None = None
    backports: list[Commit] = []
    other_changes: list[OtherChange] = []
    proof: Literal["whole", "slim", "prebuilt", "no-build"] | None = None
    """What the culprit and its parent were confirmed on."""
    failure: str = ""
    """The failure that was bisected, in one line."""
    failure_rate: float | None = None
    patches: list[str] = []
    notes: list[str] = []
    warnings: list[str] = []
    """Whatever weakens the answer."""
    advice: list[str] = []
    """What to try next."""
    diff: str = ""
    diff_is_pointed_at: bool = False
    """Whether `diff` is the part that the crash or the hints name, rather than just its start."""
    diff_pointed_at_by: Literal["crash", "hints"] | None = None
    hunks: list[Hunk] = []
    """With `--hunks`, the smallest part of the commit that makes the difference."""
    reduction: Reduction | None = None
    revert: Revert | None = None
    output_diff: str = ""
    """A unified diff of what the repro prints without the bug and with it."""
    failing_log: str = ""
    passing_log: str = ""
    stretches: list[Stretch] = []


class SuiteTest(BaseModel):
    """What has become of one test that fails at the bad end."""

    name: str
    kind: Kind = "first-bad"
    status: TestStatus
    """Only the first two blame a commit, and have a finding whose `tests` name this one."""
    commit: str | None = None
    """The culprit, or for `since-added` the commit that adds the test."""
    between: list[str] = []
    """For `unsettled`, if it is known: the last commit before the change and the first after."""
    failure: str = ""
    needs: list[str] = []
    """The earlier tests that it was run after, since it behaves otherwise without them."""
    good_runs: int = 0
    good_failures: int = 0
    bad_runs: int = 0
    bad_failures: int = 0
    is_cured_by_revert: bool | None = None


class Evidence(BaseModel):
    """The runs on one revision, at one grade."""

    revision: str
    """A commit, then `+path@commit` for each submodule that was moved off its pin."""
    subject: str = ""
    verification: bool = False
    slim: bool = False
    bugs: int = 0
    passes: int = 0
    other_failures: int = 0
    untestable: int = 0
    values: list[float] = []
    """The number that each run gave, if one was measured."""
    detail: str = ""
    log: str | None = None
    """A log of these runs or of the failed build, relative to the write-up."""


class Stats(BaseModel):
    revisions: int = 0
    builds: int = 0
    runs: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    """Spent in builds and runs."""


class Machine(BaseModel):
    cpu: str = ""
    cores: int = 0
    system: str = ""
    sandboxes: list[str] = []
    toolchains: list[str] = []
    workers: list[str] = []
    """On a cluster, each kind of CPU and system that made runs. The rest is the coordinator."""


class Result(BaseModel):
    format: int = FORMAT
    issue: str
    releases: list[ReleaseRow] = []
    findings: list[Finding] = []
    stats: Stats = Field(default_factory=Stats)

    title: str = ""
    url: str | None = None
    state: State = "unfinished"
    stopped_by: str | None = None
    """Why an unfinished investigation stopped, and what to do about it."""
    releases_only: bool = False
    repository: str = ""
    web: str | None = None
    """The repository's page on its forge."""
    signatures: list[str] = []
    tests: list[SuiteTest] = []
    """In a suite, each test that fails at the bad end."""
    evidence: list[Evidence] = []
    total: Stats = Field(default_factory=Stats)
    """The cost of all the evidence, whichever invocation gathered it."""
    machine: Machine = Field(default_factory=Machine)
    command: list[str] = []
    """Repeats the investigation on this machine."""
    script: str = ""
    """A shell script that repeats it on another."""
    clone_url: str | None = None
    """Where others can clone the repository."""
    version: str = ""
    written_at: str = ""

    @model_validator(mode="after")
    def _mask_secrets(self) -> Self:
        """A result is made to be posted, so none can be made that holds a secret."""
        self.command = mask_command(self.command)
        self.signatures = list(map(mask_message, self.signatures))
        _mask_fields(self)
        return self

    def as_data(self) -> dict[str, Any]:
        # Validating turns a 0 that was assigned into 0.0, so a stored result gives the same text.
        return self.model_validate(self.model_dump()).model_dump()

    def to_json(self) -> str:
        # ASCII only: no byte of it can steer a terminal.
        return json.dumps(self.as_data(), indent=2) + "\n"


def _mask_fields(model: BaseModel) -> None:
    for name, value in model:
        inner = value if isinstance(value, list) else [value]
        if not any(isinstance(each, BaseModel) for each in inner):
            if name != "command" and (masked := mask_data(value)) != value:
                setattr(model, name, masked)
            continue
        for each in inner:
            _mask_fields(each)


def read_result(text: str | bytes, origin: str) -> Result:
    try:
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise UsageError(
                f"{origin} has format {data['format']}, and this bisector reads up to {FORMAT}.",
                "Upgrade bisector, or choose another folder.",
            )
        return Result.model_validate(data)
    except (ValueError, KeyError, TypeError, ValidationError):
        raise UsageError(f"{origin} is not a bisector result.", "Move it away.") from None
