"""Tell a failure of the user's set-up from one of the project, and say how to cure it.

The system does not record that a module or a header was missing, so this goes by what was printed.
A pattern only proposes a name. The project's history decides: what it has ever had is its own.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisector.diagnosis.symptoms import last_words
from bisector.git.command import ask
from bisector.sandbox.command import Command
from bisector.sandbox.view import is_shown
from bisector.text import one_line

_TAIL = 20_000
_IF_THE_BUG = "If this is the bug itself, give --signature."

# What is missing, how tools say so, and the files by which the project would have it itself.
# In those, {0} is its name and {1} its name with slashes for dots.
_MISSING = (
    ("Python module", r"No module named '?([\w.]+)", "{0}.py {0}/*"),
    ("Node module", r"Cannot find (?:module|package) '([^'./#][^']*)'", "{0}.js {0}/package.json"),
    ("Perl module", r"Can't locate (\S+\.pm) in @INC", "{0}"),
    ("Ruby library", r"cannot load such file -- (\S+)", "lib/{0}.rb"),
    (
        "Java class",
        r"(?:NoClassDefFoundError|ClassNotFoundException): ([\w./]+)(?:\$\S*)?$",
        "{1}.java {1}.kt {1}.scala",
    ),
    ("Java package", r"error: package ([\w.]+) does not exist", "{1}/*"),
    ("R package", r"there is no package called .([\w.]+)", "{0}/DESCRIPTION"),
    ("Lua module", r"module '([\w.]+)' not found", "{1}.lua {1}/init.lua"),
    ("Go module", r"no required module provides package ([^\s;]+)", "{0}/*"),
    ("shared library", r"([^\s:]+\.so[\d.]*): cannot open shared object file", "{0}"),
    ("header", r"fatal error: '?([^\s:']+)(?:: No such file|' file not found)", "{0} {0}.in"),
    ("library", r"ld: cannot find -l([\w+.-]+)", "lib{0}.* {0}.c {0}.cc {0}.cpp {0}.h {0}/*"),
    ("library", r"(?:No package|Package) '([\w+.-]+)'(?:, required by .*,)?(?: not)? found", ""),
    ("library", r"ERROR: Dependency \"([^\"]+)\" not found", ""),
    ("library", r"Could NOT find (\w+) \(missing.*\n(?:.*\n){0,3}Call Stack", ""),
    ("program", r"spawn(?:Sync)? (\S+) ENOENT", "{0}"),
    ("program", r"(?:Cannot run program|Can't exec) \"([^\"]+)\"", "{0}"),
    ("program", r"(?:linker `|ERROR: Program ')([^`']+)[`'] not found", "{0}"),
    ("program", r"command '([^']+)' failed: No such file", "{0}"),
    ("program", r"WARNING: '([^']+)' is missing on your system", "{0}"),
    ("program", r"no acceptable (C compiler) found", ""),
    ("program", r"No CMAKE_(\w+_COMPILER) could be found", ""),
)
# In a build, the other kinds may well be a mistyped import: then the revision is at fault.
_NEEDED_BY_BUILDS = ("program", "header", "library", "Python module")
_NOT_FOUND_BY_SHELL = re.compile(
    r"(?m)^(?:\S*(?:sh|env|make(?:\[\d+\])?|timeout|xargs|pyenv|rbenv|sandbox)|.*: (?:line )?\d+)"
    r": (?:exec: |eval: |failed to run command )?['‘]?([^\s:'’]+)['’]?"  # noqa: RUF001
    r": (?:(?:[Cc]ommand )?not found|No such file or directory)$"
)
_STEP_NOT_FOUND = re.compile(r"(Error |code[= ]|exit status:? )127\b")
_NO_FILE = re.compile(
    r"No such file|not found|can(no|')t (open|find)|Permission denied|ENOENT|EACCES", re.IGNORECASE
)
_NO_PATH = re.compile(r"No such file or directory: '(/[^']+)'|(?<!\S)(/[^\s:]+): No such file")
_UNPARSABLE = re.compile(
    r"(?m)^(\S.*?): (?:-c: )?(?:line )?\d+: ((?:[Ss]yntax error|unexpected EOF|Bad subst).*)"
)
_NO_TOOLCHAIN = re.compile(
    r"rustup could not choose a version|toolchain '[^']+' is not installed"
    r"|(?:pyenv|rbenv|nodenv): version \S+ is not installed|No version is set for command"
    r"|error: no matching package named \S+ found|attempting to make an HTTP request, but --offline"
    r"|JAVA_HOME (?:is not set|.*not defined correctly)"
)
_OFFLINE = re.compile(
    r"Temporary failure in name resolution|(Could not|Couldn't) resolve (host|proxy)|EAI_AGAIN"
    r"|Network is unreachable|unable to resolve host|No matching distribution found for \S+"
    r"|ENOTCACHED|but --offline was specified|using offline mode|GOPROXY=off"
    r"|[Nn]etwork (connectivity is|was) disabled|Cannot import '[\w.]+'"
    r"|Some build dependencies for .*"
)


@dataclass(frozen=True)
class Cause:
    """What is wrong with the set-up."""

    what: str
    cure: str


@dataclass(frozen=True)
class RunSetup:
    """What a run of the repro was given."""

    command: Command
    build: Path
    repositories: Sequence[Path] = ()
    """The mirrors of the project and its submodules."""
    scripts: Mapping[Path, Path] = field(default_factory=dict)
    """The repro's own files: where each ran, and the user's path to it."""
    clone: Path | None = None
    has_caller_setup: bool = False
    is_confined: bool = True

    def project_has(self, patterns: Sequence[str]) -> bool:
        folders = (self.command.cwd, self.build)
        is_there = any(any(folder.glob(pattern)) for folder in folders for pattern in patterns)
        return is_there or _ever_had(self.repositories, patterns)

    def advise_installing(self, name: str) -> str:
        if self.has_caller_setup:
            return f"Install {name}, or activate the environment that has it. {_IF_THE_BUG}"
        return (
            f"List {name} under the recipe's [environment], or set `caller_setup = true` under "
            f"[repro] to use your own. {_IF_THE_BUG}"
        )


@dataclass(frozen=True)
class BuildSetup:
    """What a build was given."""

    workspace: Path
    repositories: Sequence[Path]
    left_out: Sequence[str]
    network_cure: str
    """How to give it the network. Empty if it had it."""
    is_watched: bool = False
    """Whether the search watches such builds, and so needs no guess at what was hidden."""


def cause_of_run(output: str, status: int, setup: RunSetup) -> Cause | None:
    """Return what is wrong with the set-up, if that is why a run failed. Only its end counts."""
    tail, last = output[-_TAIL:], last_words(output)
    return (
        _windows_line_ends(tail, status, setup)
        or _unparsable_script(tail, last, setup)
        or _hidden_file(last, setup)
        or _missing_toolchain(tail, setup)
        or _missing_library(tail, last, setup)
        or _missing_program(tail, last, status, setup)
    )


def cause_of_build(log: str, status: int, setup: BuildSetup) -> Cause | None:
    """Return what the machine lacks, if that is why a build failed."""
    tail = log[-_TAIL:]
    if setup.network_cure and (found := _OFFLINE.search(tail)):
        said = re.sub(r" for file:\S+", "", one_line(found[0])).rstrip(".")
        return Cause(f"the build needs the network ({said})", setup.network_cure)
    for words in () if setup.is_watched else _NO_PATH.findall(tail[-2000:]):
        file = Path("".join(words))
        if os.path.isfile(file) and not file.is_relative_to(setup.workspace):  # noqa: PTH113
            cure = f"Give it or its folder with --file {file}, or under `files`."
            return Cause(f"the sandbox hides {file} from the build", cure)
    missing = [each for each in _reported_missing(log) if each[0] in _NEEDED_BY_BUILDS]
    # A script goes on after "not found", so that alone may be harmless: a status must agree.
    if (names := _NOT_FOUND_BY_SHELL.findall(tail)) and (
        status == 127 or _STEP_NOT_FOUND.search(tail)
    ):
        own = [] if names[-1].startswith("/") else _own_files(Path(names[-1]).name, "{0}")
        missing.insert(0, ("program", names[-1], own))
    for kind, name, own in missing:
        is_quoted = re.search(rf'#\s*include\s*"{re.escape(name)}"', log) and name != "Python.h"
        if not (is_quoted or _ever_had(setup.repositories, own)):
            return _missing_in_build(kind, name)
    if setup.left_out and re.search(r"No such file|No rule to make|not (exist|contain)", tail):
        return Cause("the build needs files that the checkout lacks", setup.left_out[0])
    return None


def _missing_in_build(kind: str, name: str) -> Cause:
    listing = "list its package under `conda` in a recipe's [build]."
    if kind != "program":
        cure = f"Install {name}, or {listing}"
        return Cause(f"the build needs the {kind} {name}, which is missing", cure)
    cure = (
        f"Install {name} and put it on PATH, or {listing} "
        "A recipe sees your PATH with `caller_setup = true` under [repro]."
    )
    if "/" in name and not name.startswith("/"):
        cure = f"No commit has {name}. If it is a script of your own, give its whole path."
    return Cause(f"the build needs {name}, which is missing", cure)


def _reported_missing(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the kind and name of each such thing, and patterns for the project's own."""
    for kind, pattern, places in _MISSING:
        if found := re.search(pattern, text):
            name = found[1]
            top = name.strip(".").partition(".")[0] if kind == "Python module" else name
            yield kind, name, _own_files(top, places)


def _own_files(name: str, places: str) -> list[str]:
    plain = re.sub(r"[*?\[\]]|\.\./", "", name).strip("/.") or "-"
    return [f"**/{place.format(plain, plain.replace('.', '/'))}" for place in places.split()]


def _ever_had(repositories: Sequence[Path], patterns: Sequence[str], magic: str = "glob") -> bool:
    """Whether any commit has such a file. Losing it is then a real bug."""
    paths = [f":({magic}){pattern}" for pattern in patterns]
    words = ("--no-literal-pathspecs", "rev-list", "--all", "-1", "--", *paths)
    return bool(paths) and any(ask(folder, *words) for folder in repositories)


def _windows_line_ends(tail: str, status: int, setup: RunSetup) -> Cause | None:
    if status not in (2, 126, 127) and "\r" not in tail:
        return None
    for script, given in setup.scripts.items():
        if os.access(script, os.R_OK) and script.is_file():
            with script.open("rb") as file:
                line = file.readline(1000)
            is_shell = script.suffix in (".sh", ".bash") or re.match(rb"#!.*sh\b", line)
            is_started = line.startswith(b"#!") and str(script) == setup.command.argv[0]
            if line.endswith(b"\r\n") and (is_started or (is_shell and script.name in tail)):
                what = f"{given.name} has Windows (CRLF) line ends"
                return Cause(what, f"Convert them with: sed -i 's/\\r$//' {given}")
    return None


def _unparsable_script(tail: str, last: str, setup: RunSetup) -> Cause | None:
    if found := _UNPARSABLE.match(last) or _bash_error(tail):
        name, said = found[1], found[2]
    elif re.match(r"(Syntax|Indentation|Tab)Error: ", last) and "Traceback (most" not in tail:
        name, said = "".join(re.findall(r'File "([^"]+)", line', tail)[-1:]), last
    else:
        return None
    script = Path(os.path.normpath(setup.command.cwd / name))
    is_inline = name in (setup.command.argv[0], "<string>") and "-c" in setup.command.argv[:3]
    if not is_inline and not any(map(script.is_relative_to, setup.scripts)):
        return None
    what = "the command" if is_inline else script.name
    return Cause(
        f"{what} cannot be parsed: {said}",
        f"Correct {what}, or start it with the interpreter that it is written for, such as bash.",
    )


def _bash_error(tail: str) -> re.Match[str] | None:
    """Match bash's syntax error, which is followed by a quote of the offending line."""
    lines = tail.strip().split("\n")
    if len(lines) < 2 or not re.search(r"line \d+: `", lines[-1]):
        return None
    return _UNPARSABLE.match(lines[-2][:1000])


def _hidden_file(last: str, setup: RunSetup) -> Cause | None:
    for path in _paths_not_found(last, setup):
        if path.is_relative_to(setup.command.cwd):
            name = path.relative_to(setup.command.cwd)
            if not setup.clone or os.path.lexists(path):
                continue
            if not os.path.isfile(setup.clone / name):  # noqa: PTH113
                continue
            if not _ever_had([setup.clone], [str(name)], "literal"):
                return Cause(
                    f"{name} is in your clone, but in no commit",
                    f"Give it with --file {setup.clone / name}, or under `files`. "
                    "If it is built from the sources, build it in the command.",
                )
        elif setup.is_confined and os.path.exists(path):  # noqa: PTH110
            real = path.resolve()
            is_own = any(map(real.is_relative_to, ("/dev", "/proc", str(setup.build))))
            if not is_own and not is_shown(real, setup.command):
                cure = f"Give it with --file {real}, or under `files`."
                return Cause(f"the sandbox hides {real}", cure)
    return None


def _paths_not_found(last: str, setup: RunSetup) -> Iterator[Path]:
    if module := re.search(r"No module named '([\w.]+)'", last):
        folders = [path.parent for path in setup.scripts]
        folders += [setup.command.cwd, setup.command.cwd / "src"]
        for folder in folders:
            stem = folder / module[1].replace(".", "/")
            yield from (stem.with_suffix(".py"), stem / "__init__.py")
            if setup.clone and stem.is_relative_to(setup.command.cwd):
                beside = setup.clone / stem.parent.relative_to(setup.command.cwd)
                yield from (stem.with_name(file.name) for file in beside.glob(f"{stem.name}.*so"))
    elif _NO_FILE.search(last) and "warning" not in last.lower():
        # The text before the first colon names the program, not the missing file.
        said = last.partition(": ")[2] or last
        for name in re.findall(r"'([^']+)'", said) + re.findall(r"[\w.@+~/-]*[./][\w.@+/-]+", said):
            yield Path(os.path.normpath(setup.command.cwd / name))


def _missing_toolchain(tail: str, setup: RunSetup) -> Cause | None:
    # These are fatal, and a few lines of advice follow them.
    if found := _NO_TOOLCHAIN.search("\n".join(tail.strip().split("\n")[-8:])):
        return Cause(
            f"a toolchain or package is missing: {found[0]}", setup.advise_installing("it")
        )
    return None


def _missing_library(tail: str, last: str, setup: RunSetup) -> Cause | None:
    for kind, name, own in _reported_missing(last):
        if kind == "Python module":
            own = _importable_files(name, tail, setup.command)
        is_own = name.startswith((str(setup.command.cwd), str(setup.build)))
        if kind == "program" or is_own or setup.project_has(own):
            return None
        cure = setup.advise_installing(name)
        if kind == "shared library":
            cure = f"If you have it, pass its folder with --env LD_LIBRARY_PATH=DIR. {cure}"
        return Cause(f"the {kind} {name} is missing", cure)
    return None


def _importable_files(module: str, tail: str, command: Command) -> list[str]:
    """List the files of the checkout that this run would have taken for the module."""
    root, top = command.cwd, module.strip(".").partition(".")[0] or "-"
    importers = re.findall(r'File "([^"]+)", line', tail)[-1:]
    folders = [(root / importer).parent for importer in importers]
    folders += [root / entry for entry in command.env.get("PYTHONPATH", "").split(":")]
    inner = {str(folder.relative_to(root)) for folder in folders if folder.is_relative_to(root)}
    places = [Path(folder, top) for folder in {".", "src", "lib", "python", *inner}]
    return [f"{place}{ending}" for place in places for ending in (".py", ".pyx", ".*so", "/*.py")]


def _missing_program(tail: str, last: str, status: int, setup: RunSetup) -> Cause | None:
    """Detect a missing program. A script goes on after "not found", so the status must agree."""
    is_fatal = status == 127 or bool(re.search(r"Error 127\s*(\n.*){0,4}$", tail[-1000:]))
    if children := [name for kind, name, _ in _reported_missing(last) if kind == "program"]:
        name, is_fatal = children[0], True
    elif "in _execute_child" in tail[-1000:] and last.startswith("FileNotFoundError"):
        name, is_fatal = last.rpartition(": ")[2].strip("'"), True
    elif found := _NOT_FOUND_BY_SHELL.findall(tail[-2000:] if status == 127 else last):
        name = found[-1]
    else:
        return None
    path = setup.command.cwd / name
    if "/" in name and any(map(path.is_relative_to, (setup.command.cwd, setup.build))):
        return None
    cure = setup.advise_installing(name)
    if setup.has_caller_setup:
        cure = f"Install {name}, or put its folder on PATH. {_IF_THE_BUG}"
    elif "/" not in name and shutil.which(name):
        return Cause(f"the sandbox hides the program {name}", cure)
    return Cause(f"the program {name} is missing", cure) if is_fatal else None
