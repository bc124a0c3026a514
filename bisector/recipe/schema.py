"""The recipe's keys. Each description is what an editor shows, through the JSON Schema."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    create_model,
    model_validator,
)
from pydantic.fields import FieldInfo

from bisector.recipe.values import (
    Capturing,
    Duration,
    FolderName,
    InnerPath,
    OneOrMore,
    Overlay,
    PassedVariables,
    Paths,
    Patterns,
    Script,
    Setting,
    Size,
    Template,
    Tests,
    Text,
    Texts,
    Variables,
    Words,
    checked_pattern,
)

FORMAT = 1

CMAKE_KEYS = (
    "options",
    "targets",
    "downloads",
    "subdirectory",
    "slim",
    "unneeded",
    "merge",
    "apart",
)
"""The keys of [build] and of its eras that only a build with CMake reads."""


@dataclass(frozen=True)
class Flag:
    """Marks a key that an option of the command line gives. Its description is the help."""

    usage: str
    """Such as "--steady", "--slim/--no-slim" or "--jobs -j N"."""
    repeats: bool = False
    adds: bool = False
    """It may be repeated, and adds to the recipe's list instead of replacing it."""
    selects: bool = False
    """It selects a predicate or a builder, in place of any other in its table."""

    @property
    def name(self) -> str:
        return self.usage.split()[0].partition("/")[0]


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )

    def changed(self, **values: object) -> Self:
        """Return a copy with some values replaced. They are not validated."""
        return self.model_copy(update=values)


class OpenTable(Table):
    """A table to which predicates and builders can add keys of their own."""

    model_config = ConfigDict(extra="allow")

    @property
    def selected(self) -> list[str]:
        """The keys in use that select a predicate or a builder."""
        return selecting_keys(type(self).__name__.lower(), dict(self))

    @model_validator(mode="after")
    def _check_own_keys(self) -> Self:
        if self.model_extra:
            parts = tuple(own for own in OwnKeys.declared if own.table is type(self))
            own: Table = create_model("Keys", __base__=parts or Table)(**self.model_extra)
            # A key at its default is not kept, so that it counts in no digest.
            self.model_extra.clear()
            self.model_extra.update(own.model_dump(mode="json", exclude_defaults=True))
        if len(self.selected) > 1:
            table = type(self).__name__.lower()
            names = " and ".join(f"`{table}.{key}`" for key in self.selected)
            raise ValueError(f"{names} exclude each other; give one of them")
        return self


class OwnKeys(Table):
    """Keys that one predicate or builder declares in its own file, and that no other reads."""

    table: ClassVar[type[OpenTable]]
    """`Repro` or `Build`."""
    declared: ClassVar[list[type["OwnKeys"]]] = []

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "table" in vars(cls):
            OwnKeys.declared.append(cls)

    @classmethod
    def of(cls, table: OpenTable | None) -> Self:
        given = (table and table.model_extra) or {}
        return cls(**{name: given[name] for name in cls.model_fields if name in given})


class Source(Table):
    """The repository, and the ends to search between."""

    repo: Annotated[Text, Flag("--repo PATH_OR_URL")]
    """A git URL or a local path. It is only ever read."""
    good: Annotated[OneOrMore | None, Flag("--good REV|DATE", repeats=True)] = None
    """Revisions or dates without the bug. By default one is looked for, before the bad one."""
    bad: Annotated[Text | None, Flag("--bad REV|DATE")] = None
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
    clones: Annotated[Paths, Flag("--clones DIR", adds=True)] = []
    """Folders of clones, searched for submodules and dependencies before their URLs are tried."""
    prebuilt: Annotated[Template | None, Flag("--prebuilt TEMPLATE")] = None
    """A path or URL with {commit} in it: an archive to unpack in place of building."""
    skip: Annotated[Texts, Flag("--skip REV|A..B", adds=True)] = []
    """Revisions, or ranges such as "A..B", that are never tested."""
    cherry_pick: Annotated[Texts, Flag("--cherry-pick REV", adds=True)] = []
    """Commits to apply to each revision that lacks them and that they fit."""
    patches: Annotated[Paths, Flag("--patch FILE", adds=True)] = []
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


class Repro(OpenTable):
    """The predicate: a command, or a pytest node ID."""

    command: Words = []
    """The program and its arguments. No shell reads them."""
    pytest: Annotated[Tests, Flag("--pytest TEST", repeats=True)] = []
    """pytest tests, files or folders to run instead of a command, such as "tests/test_pool.py"."""
    pytest_revision: Annotated[Text | None, Flag("--pytest-revision REV")] = None
    """Take the test's folder from this revision, whichever is being tested."""
    junit: Annotated[InnerPath | None, Flag("--junit PATH")] = None
    """The JUnit XML that the command writes, from the checkout's root. It may be a pattern."""
    install: Annotated[bool, Flag("--install")] = False
    """Give each revision its own dependencies, and install the project itself."""
    tty: Annotated[bool, Flag("--tty")] = False
    """Run the repro on a terminal."""
    prepare: Words = []
    """A command to run first, such as a compile. If it fails, the revision is untestable."""
    signatures: Annotated[Patterns, Flag("--signature REGEX", repeats=True)] = []
    """Regular expressions for what the bug prints, on either stream."""
    timeout: Annotated[Duration, Flag("--timeout SECONDS")] = 600
    """The time limit for one run."""
    memory: Size | None = None
    """The memory limit for all processes of one run. By default most of the machine's."""
    processes: int = Field(default=1024, gt=0)
    """How many processes one run may have at a time."""
    env: Variables = {}
    """Environment variables. Values may use $BISECTOR_SOURCE, $BISECTOR_BUILD, $BISECTOR_ENV."""
    pass_env: Annotated[PassedVariables, Flag("--env NAME[=VALUE]", adds=True)] = []
    """Variables for the build and the repro: NAME for the caller's value, or NAME=VALUE."""
    caller_setup: bool = False
    """Use the caller's PATH, toolchains, virtual environment and git-ignored files."""
    files: Annotated[Paths, Flag("--file PATH", adds=True)] = []
    """Further files and folders that the repro reads."""
    overlay: Overlay = {}
    """Paths in the checkout, and the file to put at each for the repro."""
    blame_build: Annotated[bool, Flag("--blame-build", selects=True)] = False
    """The bug is that the build fails. No command is needed."""
    compare_output: Annotated[bool, Flag("--compare-output", selects=True)] = False
    """The bug is that the output differs from the good end's."""
    measure: Annotated[
        Literal["wall", "cpu", "memory"] | None, Flag("--measure wall|cpu|memory", selects=True)
    ] = None
    """The bug is a change in the time or the memory that a run takes."""
    measure_output: Annotated[Capturing | None, Flag("--measure-output REGEX", selects=True)] = None
    """The bug is a change in the number that this regular expression's first group captures."""
    manual: Annotated[bool, Flag("--manual", selects=True)] = False
    """A person judges each revision. The command, if there is one, is run first."""

    _snapshot: ReproSnapshot | None = PrivateAttr(default=None)

    @property
    def snapshot(self) -> ReproSnapshot | None:
        return self._snapshot

    @property
    def is_measured(self) -> bool:
        return bool(self.measure or self.measure_output)

    @property
    def passed_variables(self) -> dict[str, str]:
        """The value of each NAME=VALUE in `pass_env`, and the caller's of each NAME that is set."""
        variables = {}
        for entry in self.pass_env:
            name, has_value, value = entry.partition("=")
            if has_value or name in os.environ:
                variables[name] = value if has_value else os.environ[name]
        return variables

    def taken_from(self, snapshot: ReproSnapshot | None) -> Self:
        """Return a copy that records the snapshot in which its files are."""
        copy = self.model_copy()
        copy._snapshot = snapshot
        return copy

    @model_validator(mode="after")
    def _one_predicate(self) -> Self:
        if (self.command and self.pytest) or not (self.command or self.pytest or self.selected):
            raise ValueError("give either `repro.command` or `repro.pytest`")
        if self.junit and not self.command:
            raise ValueError("`repro.junit` is the report of a command, and none is given")
        if self.pytest_revision and not self.pytest:
            raise ValueError("`repro.pytest_revision` needs `repro.pytest`")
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

    package: Annotated[str, Flag("--pypi NAME")]
    """The package's name on its index. Its releases are tried first."""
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


class BuildCheck(Table):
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
            checked_pattern(self.symbol)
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
    options: Annotated[dict[str, Setting], Flag("-D NAME=VALUE", repeats=True)] = {}
    """CMake's options. Values may use $BISECTOR_TOOLS, where a recipe's `conda` is installed."""
    env: Variables = {}
    """Variables for configuring and compiling."""
    patches: Paths = []
    """Patch files. Each is applied to the revisions that it fits, and to no others."""
    replacements: list[Replacement] = []
    """Text replacements, made after the patches in the revisions that have the text."""
    downloads: bool | None = None
    """Let the configure step use the network, and keep what it fetches."""
    targets: Annotated[Texts, Flag("--target T", repeats=True)] = []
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


class Build(BuildSettings, OpenTable):
    """Build each revision, with CMake or a command. Without this table nothing is built."""

    command: Annotated[Script | None, Flag("--build COMMAND", selects=True)] = None
    """A shell command that builds each revision in its checkout, in place of CMake."""
    network: Annotated[bool, Flag("--build-network")] = False
    """Let the build command, and not the repro, use the network."""
    subdirectory: str = "."
    """Where the top CMakeLists.txt is."""
    require: list[BuildCheck] = []
    eras: list[Era] = []
    run_env: Variables = {}
    """Variables for the repro on a built revision."""
    discard: Texts = []
    """Patterns such as "*.a" for built files that the repro does not need. They are not kept."""
    timeout: Duration = 6 * 3600
    """The time limit for one build."""
    jobs: Annotated[int | None, Flag("--jobs -j N")] = Field(default=None, gt=0)
    """How many compiles run at once. By default as many as the cores and memory allow."""
    memory_per_job: Size = 1 << 30
    """The memory that the largest translation unit needs to compile."""
    slim: Annotated[bool | Literal["auto"], Flag("--slim/--no-slim")] = "auto"
    """Compile only what the repro needs. By default when that should save time."""
    unneeded: Path | None = None
    """A file that lists the sources which slim builds start without. It is only a hint."""
    merge: Annotated[bool | Literal["auto"], Flag("--merge/--no-merge")] = "auto"
    """Let quick builds compile neighbouring units as one file. By default for C++, if that pays."""
    apart: Texts = []
    """Patterns for the sources that are never merged, since they clash with their neighbours."""

    @model_validator(mode="after")
    def _no_unread_keys(self) -> Self:
        if self.network and not self.command:
            raise ValueError(
                "`build.network` is for `build.command`, and none is given; "
                "for CMake, set `downloads` in a recipe"
            )
        tables: list[Table] = [self, *self.eras] if self.selected else []
        given = (table.model_dump(exclude_defaults=True) for table in tables)
        if unread := [key for keys in given for key in CMAKE_KEYS if keys.get(key)]:
            raise ValueError(
                f"`build.{unread[0]}` is for CMake, and `build.{self.selected[0]}` builds in its "
                "place; choose one way to build"
            )
        return self


class Hints(Table):
    """Names from the report. They make the search cheaper when right, and never decide it."""

    files: Texts = []
    functions: Texts = []
    paths: Annotated[Texts, Flag("--path PATH", adds=True)] = []
    """Files, folders or patterns. Commits that touch them are likelier."""
    versions: Texts = []
    """Releases to try first, when those on the index are searched."""


class Choices(Table):
    """What a draft leaves open. The first run tries it, and keeps what tells the releases apart."""

    commands: list[Words] = []
    """Further commands that may be the repro, besides the one under [repro]."""
    bad: Texts = []
    """Releases that the report names, and that may have the bug."""
    good: Texts = []
    """Releases that the report seems to say work."""
    latest: Text | None = None
    """The newest release on the day of a report that names no bad one."""
    outputs: Texts = []
    """What the report shows a run to print, with the bug or without it."""
    wrong: Texts = []
    """Outputs that show the bug."""
    right: Texts = []
    """Outputs of a run without the bug."""


class SearchSettings(Table):
    """How to search, and how far to go."""

    steady: Annotated[bool, Flag("--steady")] = False
    """The repro is known not to be flaky, so one run settles a revision."""
    hunks: Annotated[bool, Flag("--hunks")] = False
    """Narrow the culprit down to the smallest set of hunks that makes the difference."""
    revert: Annotated[bool | None, Flag("--revert/--no-revert")] = None
    """Test whether reverting the culprit fixes the bad end. By default when that is cheap."""
    parallel: Annotated[int | None, Flag("--parallel N")] = Field(default=None, gt=0)
    """How many revisions to test at once on this machine. By default as many as pay."""
    dependencies: Annotated[bool, Flag("--dependencies")] = False
    """Hold the code at the bad end, and search what its dependencies released since the good."""


class Recipe(Table):
    """One bug: where its source is, how to build it, and how to show it."""

    format: Literal[1] = 1
    """The version of these keys."""
    extends: str | None = None
    """A file of shared settings. Its tables merge with these; other values are replaced."""
    issue: FolderName = ""
    """Names the results. By default the recipe's folder."""
    title: Text = ""
    url: str | None = None
    """The URL of the bug report."""
    source: Source
    repro: Repro
    # Constructed without a check, which would build each table's validator at every start.
    environment: Packages = Packages.model_construct()
    releases: Releases | None = None
    build: Build | None = None
    choices: Choices | None = None
    hints: Hints = Hints.model_construct()
    search: SearchSettings = SearchSettings.model_construct()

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
            raise ValueError("`source.good` is given, so it needs `source.bad` too")
        if not self.source.bad and not self.releases:
            raise ValueError("give `bad` under [source], or a [releases] table")
        return self


def keys_of(table: type[Table]) -> dict[str, FieldInfo]:
    """List a table's keys, with those that predicates and builders have declared for it."""
    keys = dict(table.model_fields)
    for own in OwnKeys.declared:
        keys |= own.model_fields if own.table is table else {}
    return keys


def flags_of(table: type[Table]) -> dict[str, Flag]:
    marks = ((name, mark) for name, key in keys_of(table).items() for mark in key.metadata)
    return {name: mark for name, mark in marks if isinstance(mark, Flag)}


def _tables_in(annotation: object, path: str) -> Iterator[tuple[str, type[Table]]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield path, annotation
        for name, field in annotation.model_fields.items():
            yield from _tables_in(field.annotation, f"{path}.{name}".lstrip("."))
    for argument in get_args(annotation):
        yield from _tables_in(argument, path)


TABLES = dict(_tables_in(Recipe, ""))
"""Each table by its dotted name, such as "build.eras"."""


def flags() -> dict[tuple[str, str], Flag]:
    """List the keys that options can give, by their table's name and their own."""
    tables = (name for name in Recipe.model_fields if name in TABLES)
    return {(name, key): flag for name in tables for key, flag in flags_of(TABLES[name]).items()}


def selecting_keys(table: str, given: Mapping[str, object]) -> list[str]:
    """List those of the given keys that select a predicate or a builder."""
    return [key for key, flag in flags_of(TABLES[table]).items() if flag.selects and given.get(key)]


def json_schema() -> dict[str, Any]:
    schema = Recipe.model_json_schema()
    tables = schema["$defs"]
    # A recipe may take any of these from the file that it extends.
    for table in (schema, tables["Source"], tables["Releases"]):
        del table["required"]
    for own in OwnKeys.declared:
        tables[own.table.__name__]["properties"] |= own.model_json_schema()["properties"]
    for table in tables.values():
        table["additionalProperties"] = False
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
