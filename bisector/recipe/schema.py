"""The recipe's keys. Each description is what an editor shows, through the JSON Schema."""

import re
import shlex
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PrivateAttr,
    SerializeAsAny,
    WithJsonSchema,
    model_validator,
)

from bisector.text import parse_duration, parse_size

FORMAT = 1

JUDGING_KEYS = ("blame_build", "compare_output", "measure", "measure_output", "manual")
"""The keys of [repro] that say what the bug is, when it is not a run that fails."""


def _text(value: object) -> object:
    if isinstance(value, float):
        raise ValueError(f"without quotes this is the number {value}; put it in quotes")
    if isinstance(value, date):
        raise ValueError(f"without quotes this is the TOML date {value}; put it in quotes")
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character; remove that")
    return str(value) if type(value) is int else value


def folder_name(value: str) -> str:
    """Check that an issue's name can name a folder, and return it without a leading #."""
    name = value.strip().removeprefix("#")
    if value and not (re.fullmatch(r"[^./-][^/]*", name) and name.isprintable()):
        raise ValueError(
            f"{value!r} cannot name a folder; give a name such as '1234' or 'APP-12', "
            "with no slash in it and no dot or dash first"
        )
    if len(name.encode()) > 200:
        raise ValueError("it is too long to name a folder; give at most 200 bytes")
    return name


def _variable_names(value: dict[str, str]) -> dict[str, str]:
    for name in value:
        if not re.fullmatch(r"[^\s=\0]+", name):
            raise ValueError(f'{name!r} cannot name a variable; write NAME = "value"')
    return value


def _passed_names(value: list[str]) -> list[str]:
    for entry in value:
        name = entry.partition("=")[0]
        if not re.fullmatch(r"[^\s=]+", name):
            raise ValueError(f"{name!r} cannot name a variable; write NAME or NAME=VALUE")
    return value


def _inner_path(name: str) -> str:
    if not Path(name).parts or Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name!r} is not inside the checkout; give a path from its root")
    return name


def _inner_paths(value: dict[str, Path]) -> dict[str, Path]:
    return {_inner_path(name): file for name, file in value.items()}


def _setting(value: object) -> object:
    if isinstance(value, bool):
        return "1" if value else "0"
    return _text(value)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _words(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("a quote or an escape is left open; close it, or list the words") from None


def _pattern(value: str) -> str:
    if "\b" in value or "\f" in value:
        raise ValueError(
            "between double quotes \\b and \\f are control characters; "
            "put the regular expression in single quotes"
        )
    try:
        compiled = re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"'{value}' is not a regular expression ({error}); "
            f"to match it literally write '{re.escape(value)}'"
        ) from None
    if compiled.search("") and compiled.search("any output"):
        raise ValueError(f"'{value}' matches every output; give text that only the bug prints")
    return value


def _one_or_more(value: str | list[str]) -> str | list[str] | None:
    """Keep a lone revision as text, which is how it is stored."""
    return value if isinstance(value, str) or len(value) > 1 else next(iter(value), None)


def _capturing(value: str) -> str:
    if not re.compile(_pattern(value)).groups:
        raise ValueError(f"'{value}' has no group; put parentheses around the number: '([0-9.]+)'")
    return value


def _template(value: str) -> str:
    if "{commit}" not in value:
        raise ValueError("it names one archive for all revisions; put {commit} in it")
    return value


def _either(*types: str) -> WithJsonSchema:
    items = {"items": {"type": ["string", "integer"]}} if "array" in types else {}
    return WithJsonSchema({"type": list(types), **items})


Text = Annotated[str, BeforeValidator(_text), _either("string", "integer")]
Setting = Annotated[str, BeforeValidator(_setting), _either("string", "integer", "boolean")]
Texts = Annotated[list[Text], BeforeValidator(_listed), _either("array", "string")]
# What it holds may be text, so it is dumped as whatever it is, and not as a list.
OneOrMore = Annotated[
    Texts,
    BeforeValidator(_text),
    AfterValidator(_one_or_more),
    SerializeAsAny(),
    _either("array", "string", "integer"),
]
# A lone test is dumped as text, which is how digests and run IDs hold it.
Tests = Annotated[Texts, PlainSerializer(_one_or_more)]
Words = Annotated[list[Text], BeforeValidator(_words), _either("array", "string")]
Patterns = Annotated[
    list[Annotated[str, AfterValidator(_pattern)]],
    BeforeValidator(_listed),
    _either("array", "string"),
]
Variables = Annotated[dict[str, Setting], AfterValidator(_variable_names)]
Duration = Annotated[float, BeforeValidator(parse_duration), _either("number", "string")]
Paths = Annotated[list[Path], BeforeValidator(_listed), _either("array", "string")]
Size = Annotated[int, BeforeValidator(parse_size), _either("integer", "string")]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Source(Table):
    """The repository, and the ends to search between."""

    repo: Text
    """A git URL or a local path."""
    good: OneOrMore | None = None
    """Revisions or dates without the bug. By default one is looked for, going back from `bad`."""
    bad: Text | None = None
    """A revision or date with the bug. When it is the older end, the search is for the fix."""
    main: Text | None = None
    """The branch that backports come from. By default the repository's HEAD."""
    newest: Text | None = None
    """The last revision in which to look for a fix that no release has. By default `main`."""
    web: str | None = None
    """The repository's page on its forge, for links. By default derived from `repo`."""
    exclude: Texts = []
    """Folders and submodules to leave out of every checkout."""
    redirects: dict[str, str] = {}
    """A submodule's path or recorded URL, and the URL to fetch it from instead."""
    clones: Paths = []
    """Folders of local clones, in which every submodule is looked for before its URL is tried."""
    prebuilt: Annotated[Text, AfterValidator(_template)] | None = None
    """A path or URL with {commit} in it: an archive to unpack in place of building."""
    skip: Texts = []
    """Revisions, or ranges such as "A..B", that are never tested."""
    cherry_pick: Texts = []
    """Commits to apply to each revision that lacks them and that they fit."""
    patches: Paths = []
    """Patch files to apply to each revision that lacks them and that they fit."""

    @property
    def good_ends(self) -> list[str]:
        return [self.good] if isinstance(self.good, str) else list(self.good or [])


@dataclass(frozen=True)
class ReproSnapshot:
    """Where a repro's files were copied for a search, and what they were then."""

    folder: Path
    digest: str
    original: "Repro"


class Repro(Table):
    """The predicate: a command, or a pytest node ID."""

    command: Words = []
    """The program and its arguments. No shell reads them."""
    pytest: Tests = []
    """pytest tests, files or folders to run instead of a command, such as "tests/test_pool.py"."""
    pytest_revision: Text | None = None
    """Take the test's folder from this revision of the repository, whichever is being tested."""
    junit: Annotated[Text, AfterValidator(_inner_path)] | None = None
    """The JUnit XML that the command writes, from the checkout's root. It may be a pattern."""
    install: bool = False
    """Give each revision its own dependencies, and install the project itself."""
    tty: bool = False
    """Run the repro on a terminal."""
    prepare: Words = []
    """A command to run first, such as a compile. If it fails, the revision is untestable."""
    signatures: Patterns = []
    """Regular expressions for what the bug prints, on either stream."""
    timeout: Duration = 600
    """The time limit for one run."""
    memory: Size | None = None
    """The memory limit for all processes of one run. By default most of the machine's."""
    processes: int = Field(default=1024, gt=0)
    """How many processes one run may have at a time."""
    env: Variables = {}
    """Environment variables. Values may use $BISECTOR_SOURCE, $BISECTOR_BUILD, $BISECTOR_ENV."""
    pass_env: Annotated[Texts, AfterValidator(_passed_names)] = []
    """Variables for the build and the repro: NAME for the caller's value, or NAME=VALUE."""
    caller_setup: bool = False
    """Use the caller's PATH, toolchains, virtual environment and git-ignored files."""
    files: Paths = []
    """Further files and folders that the repro reads."""
    overlay: Annotated[dict[str, Path], AfterValidator(_inner_paths)] = {}
    """Paths in the checkout, and the file to put at each for the repro."""
    blame_build: bool = False
    """The bug is that the build fails. No command is needed."""
    compare_output: bool = False
    """The bug is that the output differs from the good end's."""
    measure: Literal["wall", "cpu", "memory"] | None = None
    """The bug is a change in the time or the memory that a run takes."""
    measure_output: Annotated[str, AfterValidator(_capturing)] | None = None
    """The bug is a change in the number that this regular expression's first group captures."""
    manual: bool = False
    """A person judges each revision. The command, if there is one, is run first."""

    _snapshot: ReproSnapshot | None = PrivateAttr(default=None)

    @property
    def snapshot(self) -> ReproSnapshot | None:
        return self._snapshot

    @property
    def is_measured(self) -> bool:
        return bool(self.measure or self.measure_output)

    def taken_from(self, snapshot: ReproSnapshot | None) -> Self:
        """Return a copy that records the snapshot in which its files are."""
        copy = self.model_copy()
        copy._snapshot = snapshot
        return copy

    @model_validator(mode="after")
    def _one_predicate(self) -> Self:
        judges = [f"`{key}`" for key in JUDGING_KEYS if getattr(self, key)]
        if len(judges) > 1:
            raise ValueError(f"{' and '.join(judges)} each say what the bug is; give one of them")
        is_optional = self.blame_build or self.manual
        if (self.command and self.pytest) or not (self.command or self.pytest or is_optional):
            raise ValueError("give either `command` or `pytest`")
        if self.pytest_revision and not self.pytest:
            raise ValueError("`pytest_revision` needs `pytest`")
        return self


class Packages(Table):
    """The interpreter and libraries that the repro runs with."""

    conda: Texts = []
    """conda-forge packages, such as "python=3.6"."""
    pip: Texts = []
    """Python requirements, such as "numpy==1.16.6"."""


class Release(Table):
    """One published wheel."""

    version: Text
    package: str | None = None
    """The package's name, when it differs from `releases.package`."""
    tag: Text | None = None
    """The revision that it was built from, when `releases.tag` does not give it."""


def _release(value: object) -> object:
    return value if isinstance(value, dict | Release) else {"version": value}


class Releases(Table):
    """Published releases, which are tried before anything is built."""

    package: str
    """The name on the package index."""
    versions: list[
        Annotated[Release, BeforeValidator(_release, json_schema_input_type=Release | str)]
    ] = []
    """Oldest first. By default those on the package index."""
    tag: str = "{version}"
    """The tag of a version."""
    commit_file: str | None = None
    """A file in the wheel that names its commit."""
    find_links: Paths = []
    """Folders of wheels, used in place of the package index."""
    follow: bool = False
    """Let a sweep add newer versions than those listed, and watch for more while the bug lasts."""
    run_env: Variables = {}
    """Variables for the repro on a release, which is installed in $BISECTOR_BUILD."""


class Proof(Table):
    """A check that an option took effect. A build that fails it is untestable."""

    define: str | None = None
    """NAME or NAME=VALUE, which the compile command of some unit of the targets must define."""
    symbol: str | None = None
    """A regular expression for a demangled symbol that `file` must define or use."""
    file: str | None = None
    """A pattern for the file that holds `symbol`, in the build folder."""
    command: Words = []
    """A command that must exit 0 in the build folder."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.define, self.symbol, self.command))) != 1:
            raise ValueError("give one of `define`, `symbol` and `command`")
        if bool(self.symbol) != bool(self.file):
            raise ValueError("`symbol` and `file` go together")
        if self.symbol:
            _pattern(self.symbol)
        return self


class Replacement(Table):
    """Replaces a piece of text wherever it occurs. Unlike a patch, it needs no context lines."""

    files: Texts = Field(min_length=1)
    """Paths from the checkout's root, in which * also matches a slash."""
    old: str = Field(min_length=1)
    """The text to look for. It may span lines."""
    new: str
    """The text to put in its place."""
    name: str = ""
    """What the write-up calls it. By default the start of `old`."""


class BuildSettings(Table):
    """The settings that both `[build]` and an era can have."""

    conda: Texts = []
    """conda-forge compilers, CMake and libraries. An era's replace those of the same name."""
    options: dict[str, Setting] = {}
    """CMake's -D options. Values may use $BISECTOR_TOOLS, where `conda` is installed."""
    env: Variables = {}
    """Variables for configuring and compiling."""
    patches: Paths = []
    """Patch files. Each is applied to the revisions that it fits, and to no others."""
    replacements: list[Replacement] = []
    """Text replacements, made after the patches in the revisions that have the text."""
    downloads: bool | None = None
    """Let the configure step use the network, and keep what it fetches."""
    targets: Texts = []
    """What to build. By default everything."""


class Era(BuildSettings):
    """Settings for a stretch of history. All eras that include a revision apply, in order."""

    name: str
    since: Text | None = None
    """The era includes this commit or tag and its descendants."""
    until: Text | None = None
    """The era excludes this commit or tag and its descendants."""
    environment: Packages | None = None
    """Replaces the recipe's `[environment]`."""


class Build(BuildSettings):
    """Build each revision, with CMake or a command. Without this table nothing is built."""

    command: Annotated[str, Field(min_length=1), BeforeValidator(_text)] | None = None
    """A shell command that builds in the checkout. By default CMake, Ninja and ccache build."""
    network: bool = False
    """Let `command` use the network. The repro never can."""
    subdirectory: str = "."
    """Where the top CMakeLists.txt is."""
    require: list[Proof] = []
    eras: list[Era] = []
    run_env: Variables = {}
    """Variables for the repro on a built revision."""
    discard: Texts = []
    """Patterns such as "*.a" for built files that the repro does not need. They are not kept."""
    timeout: Duration = 6 * 3600
    """The time limit for one build."""
    jobs: int | None = Field(default=None, gt=0)
    """How many compiles run at once. By default as many as the cores and memory allow."""
    memory_per_job: Size = 1 << 30
    """The memory that the largest translation unit needs to compile."""
    slim: bool | Literal["auto"] = "auto"
    """Compile only what the repro needs: always, never, or when that should save time."""
    unneeded: Path | None = None
    """A file that lists the sources which slim builds start without. It is only a hint."""


class Hints(Table):
    """Names from the report. They make the search cheaper when right, and never decide it."""

    files: Texts = []
    functions: Texts = []
    paths: Texts = []
    """Files, folders or patterns from the checkout's root. Commits that touch them are likelier."""
    versions: Texts = []
    """Releases to try first, when those on the index are searched."""


class SearchSettings(Table):
    """How to search, and how far to go."""

    steady: bool = False
    """The repro is known not to be flaky, so one run settles a revision."""
    hunks: bool = False
    """Narrow the culprit down to the smallest set of hunks that makes the difference."""
    revert: bool | None = None
    """Test whether reverting the culprit fixes the bad end. By default when that is cheap."""
    parallel: int | None = Field(default=None, gt=0)
    """How many revisions to test at once on this machine. By default as many as pay."""
    dependencies: bool = False
    """Hold the code at `bad`, and search what its dependencies released since `good`."""


class Recipe(Table):
    """One bug: where its source is, how to build it, and how to show it."""

    format: Literal[1] = 1
    """The version of these keys."""
    extends: str | None = None
    """A file of shared settings. Its tables merge with these; other values are replaced."""
    issue: Annotated[Text, AfterValidator(folder_name)] = ""
    """Names the results. By default the recipe's folder."""
    title: Text = ""
    url: str | None = None
    """The URL of the bug report."""
    source: Source
    repro: Repro
    environment: Packages = Packages()
    releases: Releases | None = None
    build: Build | None = None
    hints: Hints = Hints()
    search: SearchSettings = SearchSettings()

    @model_validator(mode="before")
    @classmethod
    def _holds_code_at_head(cls, data: Any) -> Any:
        """In a search of the dependencies, the bad end is HEAD unless it is given."""
        match data:
            case {"search": {"dependencies": True}, "source": dict(source)}:
                return {**data, "source": {"bad": "HEAD"} | source}
        return data

    @model_validator(mode="after")
    def _has_ends(self) -> Self:
        if self.source.good and not self.source.bad:
            raise ValueError("[source] has `good`, so it needs `bad` too")
        if not self.source.bad and not self.releases:
            raise ValueError("give `bad` under [source], or a [releases] table")
        self.check_combination()
        return self

    def check_combination(self) -> None:
        """Raise ValueError if the way of judging runs does not go with the other tables."""
        compares = self.repro.compare_output or self.repro.is_measured
        if compares and self.source.bad and not self.source.good:
            raise ValueError(
                "a change in output or in a measured number is found by comparing with a good "
                "end, so give `--good`, or `good` under [source]"
            )
        if self.repro.is_measured and self.releases:
            raise ValueError("releases are not measured; give `good` and `bad` without [releases]")
        if self.repro.is_measured and self.repro.signatures:
            raise ValueError("a measured run must pass, so it has no use for `signatures`")
        if self.repro.is_measured and (self.search.hunks or self.search.revert):
            raise ValueError(
                "`hunks` and `revert` need a bug that one run shows, not a measurement"
            )
        if self.repro.blame_build and not self.build:
            raise ValueError("`blame_build` needs a [build] table")


def json_schema() -> dict[str, Any]:
    schema = Recipe.model_json_schema()
    # A recipe may take any of these from the file that it extends.
    for table in (schema, schema["$defs"]["Source"], schema["$defs"]["Releases"]):
        del table["required"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
