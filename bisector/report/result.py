"""The result of an investigation: what `--json` prints and what the write-ups are made from.

Fields are only ever added, with defaults. Text in it is other people's, and not yet escaped.
"""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from bisector.errors import UsageError
from bisector.masking import mask_command, mask_data, mask_message
from bisector.model import Kind, TestStatus

FORMAT = 1

Status = Literal[
    "found", "range", "not-reproduced", "no-difference", "still-broken", "unfinished", "dependency"
]
State = Literal["answered", "inconclusive", "unfinished"]
Change = Literal["lines", "added", "deleted", "renamed", "mode", "binary", "symlink", "submodule"]
ReductionStatus = Literal["minimal", "unfinished", "unconfirmed"]
RevertOutcome = Literal["cures", "does-not-cure", "conflicts", "untestable", "not-run"]
Quantity = Literal["wall", "cpu", "memory", "output"]
Shape = Literal["step", "creep", "flat", "unlocated", "untestable"]
PATCHES = {"first-bad": "hunks.patch", "first-fixed": "hunks-first-fixed.patch"}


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


class OriginalCommit(Commit):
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


class Level(BaseModel):
    """The number at one commit, with the machine's drift taken out. It is None if untestable."""

    position: int
    commit: str
    value: float | None = None
    interval: list[float] = []
    runs: int = 0


class Series(BaseModel):
    """The number along one line of commits, oldest at position 0."""

    label: str
    size: int
    first_commit: str
    last_commit: str
    levels: list[Level]
    step: int | None = None
    """The position of this finding's step."""


class Measure(BaseModel):
    """The number before and after a step, or at the older and the newer end if there is none.

    Times are in seconds and memory is in bytes. Intervals are of the median, at 95%.
    """

    before: float | None = None
    after: float | None = None
    quantity: Quantity = "output"
    shape: Shape = "step"
    before_interval: list[float] = []
    after_interval: list[float] = []
    change: float | None = None
    """The median change within a pair of runs: 0.15 is 15% more. None unless all are above 0."""
    change_interval: list[float] = []
    pairs: int = 0
    is_exact: bool = False
    """Whether every revision gave the same number each time."""
    series: list[Series] = []
    """The line between the ends, then each merged branch or submodule that was entered."""


class Hunk(BaseModel):
    """One change of the culprit's diff. Lines count as in the header of a diff with no context."""

    path: str
    """From the root of the checkout."""
    change: Change = "lines"
    old_path: str | None = None
    """Where a renamed file was."""
    old_start: int = 0
    old_lines: int = 0
    new_start: int = 0
    """In the culprit's version of the file."""
    new_lines: int = 0
    diff: str = ""
    """The removed and the added lines, with their signs."""


class ReductionSummary(BaseModel):
    """How the culprit's diff was reduced to the finding's `hunks`."""

    status: ReductionStatus
    """Only a `minimal` set was verified. An `unfinished` one is the smallest so far."""
    total_files: int = 0
    total_hunks: int = 0
    sets_tested: int = 0
    sets_untestable: int = 0
    inseparable: int = 0
    """How many of the hunks stay because the rest cannot be tested without them."""
    parent: str = ""
    """The commit on which the patch applies. For a culprit in a submodule it is one of that."""
    patch: str = ""
    """The patch's file, relative to the write-up."""
    diff: str = ""
    """The start of the patch, for reading."""
    patch_content: bytes = Field(default=b"", exclude=True)


class RevertSummary(BaseModel):
    """What came of reverting the culprit at the bad end, or of applying the fix there."""

    outcome: RevertOutcome
    onto: str = ""
    """The bad end's commit."""
    summary: str = ""
    """The outcome as a sentence."""
    conflict: str | None = None
    """A file in which it conflicts."""
    runs: int = 0
    failures: int = 0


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
    original: OriginalCommit | None = None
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
    reduction: ReductionSummary | None = None
    revert: RevertSummary | None = None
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
    """The command as it was typed, without the paths of this machine."""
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

    def for_others(self) -> Self:
        """Return a copy that does not tell where the user keeps their clone and their home."""
        text, clone = json.dumps(self.model_dump()), self.repository.removeprefix("file://")
        names = {clone: Path(clone).name, str(Path.home()): "~"}
        for path, name in names.items():
            if path.startswith("/") and path != "/":
                start = r"(?:(?<![\w./-])|(?<=\\[nt]))(?:file://)?"
                pattern = rf"{start}{re.escape(json.dumps(path)[1:-1])}(?![\w-]|\.\w)"
                text = re.sub(pattern, json.dumps(name)[1:-1].replace("\\", r"\\"), text)
        return self.model_validate(json.loads(text))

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
