"""Tells a failure of the user's set-up from a failure of the project.

Only the last message of a run counts, and only if the thing that it reports as missing is not part
of the project.
"""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bisector.diagnosis.symptoms import last_words
from bisector.repro.ignored import ask_git
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command
from bisector.sandbox.view import is_shown

_IF_THE_BUG = "If this is the bug itself, give --signature."
_NO_PROGRAM = re.compile(
    r"(?m)^(?:\S*(?:sh|env|make(?:\[\d+\])?|timeout|xargs|pyenv|rbenv|sandbox)|.*: (?:line )?\d+)"
    r": (?:exec: |failed to run command )?['‘]?([^\s:'’]+)['’]?"  # noqa: RUF001
    r": (?:(?:[Cc]ommand )?not found|No such file or directory)$"
)
_NO_CHILD = re.compile(r"spawn(?:Sync)? (\S+) ENOENT|Cannot run program \"([^\"]+)\"")
_NO_FILE = re.compile(
    r"No such file|not found|can(no|')t (open|find)|Permission denied|ENOENT|EACCES", re.IGNORECASE
)
_UNPARSABLE = re.compile(
    r"(?m)^(\S.*?): (?:-c: )?(?:line )?\d+: ((?:[Ss]yntax error|unexpected EOF|Bad subst).*)"
)
_NO_TOOLCHAIN = re.compile(
    r"rustup could not choose a version|toolchain '[^']+' is not installed"
    r"|(?:pyenv|rbenv|nodenv): version \S+ is not installed|No version is set for command"
    r"|error: no matching package named \S+ found|attempting to make an HTTP request, but --offline"
    r"|JAVA_HOME (?:is not set|.*not defined correctly)"
)
# Each row: the kind of thing, the error when it is missing, and its paths if the project has it.
_MISSING = (
    ("Python module", r"No module named '?([\w.]+)", ""),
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
    ("library", r"ld: cannot find -l([\w+.-]+)", "lib{0}.* {0}.c {0}.cc {0}.cpp"),
    ("header", r"fatal error: '?([^\s:']+)(?:: No such file|' file not found)", "{0} {0}.in"),
)


@dataclass(frozen=True)
class SetupFailure:
    cause: str
    cure: str


@dataclass(frozen=True)
class RunContext:
    """The command, folders and files of a run, as needed to diagnose its failure."""

    command: Command
    build: Path
    scripts: dict[Path, Path]
    """The repro's own files: where each ran, and the user's path to it."""
    repositories: tuple[Path, ...]
    """The mirrors of the project and its submodules, for looking up files in their history."""
    clone: Path | None
    has_caller_setup: bool
    is_confined: bool

    def project_has(self, *patterns: str) -> bool:
        """Whether the project has such a file, or had one: losing it is a real bug."""
        for folder in (self.command.cwd, self.build):
            if any(next(folder.glob(pattern), None) for pattern in patterns):
                return True
        pathspecs = [f":(glob){pattern}" for pattern in patterns]
        words = ("rev-list", "--all", "-1", "--", *pathspecs)
        return any(ask_git(repository, *words) for repository in self.repositories)

    def advise_installing(self, name: str) -> str:
        if self.has_caller_setup:
            return f"Install {name}, or activate the environment that has it. {_IF_THE_BUG}"
        return (
            f"List {name} under the recipe's [environment], or set `caller_setup = true` under "
            f"[repro] to use your own. {_IF_THE_BUG}"
        )


def scene_of(launcher: ReproLauncher, command: Command) -> RunContext:
    """Collect what is needed to diagnose a run of this command."""
    subject = launcher.subject
    scripts = {path: Path(launcher.as_given(str(path))) for path in launcher.named}
    scripts |= {subject.source / name: file for name, file in launcher.given.overlay.items()}
    mirrors = [folder.parent for folder in subject.readable if folder.name == "objects"]
    return RunContext(
        command,
        subject.build,
        scripts,
        repositories=tuple(mirrors),
        clone=launcher.clone,
        has_caller_setup=bool(launcher.caller),
        is_confined=launcher.sandbox.name != "none",
    )


def find_setup_failure(output: str, status: int, context: RunContext) -> SetupFailure | None:
    """Return what is wrong with the set-up, if that is why a run failed."""
    tail, last = output[-20_000:], last_words(output)
    return (
        _windows_line_ends(tail, status, context)
        or _unparsable_script(tail, last, context)
        or _hidden_file(last, context)
        or _missing_toolchain(tail, context)
        or _missing_library(tail, last, context)
        or _missing_program(tail, last, status, context)
    )


def _windows_line_ends(tail: str, status: int, context: RunContext) -> SetupFailure | None:
    if status not in (2, 126, 127) and "\r" not in tail:
        return None
    for script, given in context.scripts.items():
        if os.access(script, os.R_OK) and script.is_file():
            with script.open("rb") as file:
                line = file.readline(1000)
            is_shell = script.suffix in (".sh", ".bash") or re.match(rb"#!.*sh\b", line)
            is_started = line.startswith(b"#!") and str(script) == context.command.argv[0]
            if line.endswith(b"\r\n") and (is_started or (is_shell and script.name in tail)):
                cause = f"{given.name} has Windows (CRLF) line ends"
                return SetupFailure(cause, f"Convert them with: sed -i 's/\\r$//' {given}")
    return None


def _unparsable_script(tail: str, last: str, context: RunContext) -> SetupFailure | None:
    if found := _UNPARSABLE.match(last) or _bash_error(tail):
        name, said = found[1], found[2]
    elif re.match(r"(Syntax|Indentation|Tab)Error: ", last) and "Traceback (most" not in tail:
        name, said = "".join(re.findall(r'File "([^"]+)", line', tail)[-1:]), last
    else:
        return None
    script = Path(os.path.normpath(context.command.cwd / name))
    is_inline = name in (context.command.argv[0], "<string>") and "-c" in context.command.argv[:3]
    if not is_inline and not any(map(script.is_relative_to, context.scripts)):
        return None
    what = "the command" if is_inline else script.name
    return SetupFailure(
        f"{what} cannot be parsed: {said}",
        f"Correct {what}, or start it with the interpreter that it is written for, such as bash.",
    )


def _bash_error(tail: str) -> re.Match[str] | None:
    """Match bash's syntax error, which is followed by a quote of the offending line."""
    lines = tail.strip().split("\n")
    if len(lines) < 2 or not re.search(r"line \d+: `", lines[-1]):
        return None
    return _UNPARSABLE.match(lines[-2][:1000])


def _hidden_file(last: str, context: RunContext) -> SetupFailure | None:
    for path in _paths_not_found(last, context):
        if path.is_relative_to(context.command.cwd):
            name = path.relative_to(context.command.cwd)
            if not context.clone or os.path.lexists(path):
                continue
            if not os.path.isfile(context.clone / name):  # noqa: PTH113
                continue
            if not any(
                ask_git(context.clone, "rev-list", "--all", "-1", "--", f":(literal){name}")
            ):
                return SetupFailure(
                    f"{name} is in your clone, but in no commit",
                    f"Give it with --file {context.clone / name}, or under `files`. "
                    "If it is built from the sources, build it in the command.",
                )
        elif context.is_confined and os.path.exists(path):  # noqa: PTH110
            real = path.resolve()
            is_own = any(map(real.is_relative_to, ("/dev", "/proc", str(context.build))))
            if not is_own and not is_shown(real, context.command):
                cure = f"Give it with --file {real}, or under `files`."
                return SetupFailure(f"the sandbox hides {real}", cure)
    return None


def _paths_not_found(last: str, context: RunContext) -> Iterator[Path]:
    if module := re.search(r"No module named '([\w.]+)'", last):
        folders = [path.parent for path in context.scripts]
        folders += [context.command.cwd, context.command.cwd / "src"]
        for folder in folders:
            stem = folder / module[1].replace(".", "/")
            yield from (stem.with_suffix(".py"), stem / "__init__.py")
            if context.clone and stem.is_relative_to(context.command.cwd):
                beside = context.clone / stem.parent.relative_to(context.command.cwd)
                yield from (stem.with_name(file.name) for file in beside.glob(f"{stem.name}.*so"))
    elif _NO_FILE.search(last) and "warning" not in last.lower():
        # The text before the first colon names the program, not the missing file.
        said = last.partition(": ")[2] or last
        for name in re.findall(r"'([^']+)'", said) + re.findall(r"[\w.@+~/-]*[./][\w.@+/-]+", said):
            yield Path(os.path.normpath(context.command.cwd / name))


def _missing_toolchain(tail: str, context: RunContext) -> SetupFailure | None:
    # These are fatal, and a few lines of advice follow them.
    if found := _NO_TOOLCHAIN.search("\n".join(tail.strip().split("\n")[-8:])):
        return SetupFailure(
            f"a toolchain or package is missing: {found[0]}", context.advise_installing("it")
        )
    return None


def _missing_library(tail: str, last: str, context: RunContext) -> SetupFailure | None:
    for kind, pattern, places in _MISSING:
        if not (found := re.search(pattern, last)):
            continue
        name = found[1]
        if kind == "Python module":
            is_own = _is_own_module(name, tail, context)
        else:
            inner = re.sub(r"[*?\[\]]|\.\./", "", name).strip("/.") or "-"
            names = [place.format(inner, inner.replace(".", "/")) for place in places.split()]
            is_own = context.project_has(*(f"**/{each}" for each in names))
            is_own = is_own or name.startswith((str(context.command.cwd), str(context.build)))
        if is_own:
            return None
        cure = context.advise_installing(name)
        if kind == "shared library":
            cure = f"If you have it, pass its folder with --env LD_LIBRARY_PATH=DIR. {cure}"
        return SetupFailure(f"the {kind} {name} is missing", cure)
    return None


def _is_own_module(name: str, tail: str, context: RunContext) -> bool:
    root, top = context.command.cwd, name.strip(".").partition(".")[0] or "-"
    importers = re.findall(r'File "([^"]+)", line', tail)[-1:]
    folders = [(root / importer).parent for importer in importers]
    folders += [root / entry for entry in context.command.env.get("PYTHONPATH", "").split(":")]
    inner = {str(folder.relative_to(root)) for folder in folders if folder.is_relative_to(root)}
    places = [Path(folder, top) for folder in {".", "src", "lib", "python", *inner}]
    endings = (".py", ".pyx", ".*so", "/*.py")
    return context.project_has(*(f"{place}{ending}" for place in places for ending in endings))


def _missing_program(tail: str, last: str, status: int, context: RunContext) -> SetupFailure | None:
    """Detect a missing program. A script goes on after "not found", so the status must agree."""
    is_fatal = status == 127 or bool(re.search(r"Error 127\s*(\n.*){0,4}$", tail[-1000:]))
    if child := _NO_CHILD.search(last):
        name, is_fatal = child[1] or child[2], True
    elif "in _execute_child" in tail[-1000:] and last.startswith("FileNotFoundError"):
        name, is_fatal = last.rpartition(": ")[2].strip("'"), True
    elif found := _NO_PROGRAM.findall(tail[-2000:] if status == 127 else last):
        name = found[-1]
    else:
        return None
    path = context.command.cwd / name
    if "/" in name and (
        path.is_relative_to(context.command.cwd) or path.is_relative_to(context.build)
    ):
        return None
    if not context.has_caller_setup and "/" not in name and shutil.which(name):
        return SetupFailure(
            f"the sandbox hides the program {name}", context.advise_installing(name)
        )
    if not is_fatal:
        return None
    cure = context.advise_installing(name)
    if context.has_caller_setup:
        cure = f"Install {name}, or put its folder on PATH. {_IF_THE_BUG}"
    return SetupFailure(f"the program {name} is missing", cure)
