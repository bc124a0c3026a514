"""Make the confined commands of a repro. A release and a built commit look alike here."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path

from bisector.context import Options
from bisector.diagnosis.failures import obstacles_before_failure
from bisector.environment.programs import is_shared
from bisector.environment.provider import Environment
from bisector.masking import add_urls, mask
from bisector.recipe.contents import repro_paths
from bisector.recipe.paths import split_word
from bisector.recipe.schema import Recipe
from bisector.repro.clone import UserFile, files_in, in_checkout, lay_files
from bisector.repro.inputs import as_given, inputs_of
from bisector.repro.log_paths import LogPaths
from bisector.repro.programs import ProgramNeeds, needs_of, own_python
from bisector.sandbox.command import SYSTEM_PATH, Command, Completed, Limits, Sandbox, Watcher
from bisector.store.files import emptied

GIT_SETTINGS = Path(__file__).with_name("gitconfig")
# The sandbox tells the JVM where its home is, and the JVM says so at every start.
_JVM_NOTICE = re.compile(r"(?m)^Picked up JAVA_TOOL_OPTIONS: -Duser\.home=.*\n")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_STANDARD = {name + end for name in sys.stdlib_module_names - {"test"} for end in ("", ".py")}


@dataclass(frozen=True)
class Subject:
    commit: str
    source: Path
    """Where the repro starts, and may write."""
    build: Path
    scratch: Path
    """For the runner's own files."""
    variables: Mapping[str, str] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    caches: Mapping[str, Path] = field(default_factory=dict)
    """Compilers' caches, by the variables that name them."""
    tools: Environment | None = None
    """What it was built with."""
    cache: Path | None = None
    """The cache's root, which logs are not to show."""


def expand(text: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), text)


class ReproLauncher:
    """Gives each command of a repro its variables, files and limits on one subject."""

    def __init__(
        self,
        recipe: Recipe,
        sandbox: Sandbox,
        environment: Environment,
        subject: Subject,
        options: Options | None = None,
    ) -> None:
        self.subject = subject
        self.watched = False
        """Whether the sandbox is to record what it refuses the commands of this run."""
        self.stand_ins: Sequence[Path] = ()
        self._repro = recipe.repro
        self._options = options or Options()
        self.inputs = inputs = inputs_of(recipe)
        self.given, self.clone, self.caller = inputs.original, inputs.clone, inputs.caller
        self.as_given = inputs.as_given
        self.named = repro_paths(recipe)
        self._files = [*repro_paths(as_given(recipe)), *inputs.readable]
        self._passed = recipe.repro.passed_variables
        self.sandbox = sandbox
        self.environment = environment
        variables = {
            "BISECTOR_CACHE": subject.cache,
            "BISECTOR_BUILD": subject.build,
            "BISECTOR_ENV": environment.prefix,
            **environment.named_in_logs,
            "BISECTOR_PREPARED": subject.scratch / "prepared",
        }
        self.log_paths = LogPaths(recipe, subject.source, variables)

    def execute(self, command: Command, watch: Watcher | None = None) -> Completed:
        done = self.sandbox.run(command, watch)
        if done.lines_after and not (watch and watch("")):  # Or a signature showed where it began.
            done = replace(done, obstacles=obstacles_before_failure(done))
        obstacles = tuple(
            replace(each, what=self.as_given(each.what), cure=self.as_given(each.cure))
            for each in done.obstacles
        )
        return replace(done, obstacles=obstacles, output=mask(_JVM_NOTICE.sub("", done.output)))

    def with_short_paths(self, done: Completed) -> Completed:
        """Shorten the output's paths before a line of it is cut out to name the failure."""
        return replace(done, output=self.log_paths.shorten(done.output))

    def in_snapshot(self, path: Path) -> Path:
        return self.inputs.folder / path.relative_to("/")

    def command(self, words: Sequence[str], tools: Environment | None = None) -> Command:
        """Return the confined command, and put the folders that it names into the checkout."""
        subject = self.subject
        environment, tools = self.environment, tools or subject.tools or Environment()
        provided = any((folder / words[0]).is_file() for folder in environment.path)
        own = self._repro.overlay.get(words[0].removeprefix("$BISECTOR_SOURCE/"), words[0])
        needs = ProgramNeeds() if provided and "/" not in words[0] else needs_of(str(own))
        if self.caller:
            needs = replace(needs, path=())  # The caller's PATH has them, in the caller's order.
        fallback = own_python()
        path = [*environment.path, *tools.path, *needs.path, SYSTEM_PATH, *fallback.path]
        variables = {
            **tools.variables,
            **{name: str(folder) for name, folder in subject.caches.items()},
            **(_proxies() if self._options.network else {}),
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CONFIG_SYSTEM": str(GIT_SETTINGS),
            "BISECTOR_COMMIT": subject.commit,
            "BISECTOR_SOURCE": str(subject.source),
            "BISECTOR_BUILD": str(subject.build),
        }
        if environment.prefix:
            variables["BISECTOR_ENV"] = str(environment.prefix)
        if self._repro.prepare:
            variables["BISECTOR_PREPARED"] = str(subject.scratch / "prepared")
        for given in (subject.variables, self._repro.env):
            for name, value in given.items():
                expanded = expand(value, {name: "", **variables})
                # "new:$PYTHONPATH" must not gain an empty entry, which means the current folder.
                extends_itself = re.search(rf"\$\{{?{re.escape(name)}\b", value)
                variables[name] = expanded.strip(os.pathsep) if extends_itself else expanded
        passed, searched = self._passed_in(subject.source)
        variables |= passed
        variables["PYTHONPATH"] = self._python_path(variables.get("PYTHONPATH", ""), subject)
        lay_files(self._named_folders(words, subject.source), subject.source)
        command = Command(
            argv=[_expand_word(word, before, variables) for before, word in pairwise(["", *words])],
            cwd=subject.source,
            env=variables,
            readable=[
                *(*self._files, *environment.readable, *tools.readable, *needs.readable),
                *(*fallback.readable, *subject.readable, subject.scratch / "prepared"),
                *(*searched, subject.scratch / "imports"),
            ],
            writable=[
                subject.source,
                *subject.writable,
                *subject.caches.values(),
                *self._options.writable,
            ],
            home=self._given_in_home(),
            network=self._options.network,
            aliases={self.clone: subject.source} if self.clone else {},
            stdin=self.inputs.stdin,
            terminal=self._repro.tty,
            watched=self.watched,
            stand_ins=self.stand_ins,
            limits=Limits(self._repro.timeout, self._repro.memory, self._repro.processes),
        )
        return self.caller.apply(command, subject.source) if self.caller else command

    def _given_in_home(self) -> dict[str, Path]:
        """Link what the user has given from their home folder into the run's own."""
        home, given = Path.home(), [*self.given.files, *self._options.writable]
        inside = [path for path in given if home in path.parents]
        return {str(path.relative_to(home)): self.inputs.copy_of(path) for path in inside}

    def _passed_in(self, checkout: Path) -> tuple[dict[str, str], list[Path]]:
        """The passed variables, and the folders of those that are search paths."""
        variables, searched = dict(self._passed), []
        for name, value in self._passed.items():
            if name.endswith("PATH") and value:
                given = value.split(os.pathsep)
                folders = [in_checkout(Path(entry), self.clone) for entry in given]
                variables[name] = os.pathsep.join(
                    str(checkout / folder) if entry.startswith("/") else entry
                    for entry, folder in zip(given, folders, strict=True)
                )
                searched += [f for f in folders if f.is_absolute() and not is_shared(f)]
        return variables, searched

    def _python_path(self, given: str, subject: Subject) -> str:
        """After what is given come the wheel or the checkout, and only then an installed copy."""
        entries = given.split(os.pathsep)
        if str(subject.build) in subject.variables.get("PYTHONPATH", "").split(os.pathsep):
            entries.append(str(subject.build))
        inner = [*(self.caller.imports if self.caller else ()), Path("src"), Path()]
        folders = [subject.source / folder for folder in inner]
        entries += map(str, _import_folders(folders, subject.scratch / "imports"))
        return os.pathsep.join(dict.fromkeys(filter(None, entries)))

    def _named_folders(self, words: Sequence[str], checkout: Path) -> list[UserFile]:
        """The repro's folders that a word names, where the checkout has nothing of that name."""
        names = {Path(split_word(word)[1]) for word in words[1:]}
        return [
            file
            for folder in self._repro.files
            for name in names
            if name.parts and not name.is_absolute()
            if folder.parts[-len(name.parts) :] == name.parts and folder.is_dir()
            if not os.path.lexists(checkout / name)
            for file in files_in(folder.resolve(), name)
        ]


def _proxies() -> dict[str, str]:
    """Without these, a repro that may use the network could still not get out of many."""
    proxies = {name: os.environ[name] for name in os.environ if name.lower().endswith("_proxy")}
    add_urls(" ".join(proxies.values()))
    return proxies


def _expand_word(word: str, before: str, variables: Mapping[str, str]) -> str:
    """`$BISECTOR_BUILD/app` and `-I$BISECTOR_SOURCE` are ours; a script for `sh -c` is its own."""
    is_script = re.fullmatch(r"-[a-z]*c", before) and not re.fullmatch(r"[$\w{}/.+-]+", word)
    is_ours = re.fullmatch(r"(-[\w,-]+=?)?\$\{?\w+\}?(/.*)?", word) and not is_script
    return expand(word, variables) if is_ours else word


def _import_folders(folders: Iterable[Path], scratch: Path) -> list[Path]:
    """Return these folders of a checkout in a form that is safe to put on PYTHONPATH.

    That comes before the standard library, so a folder with a `types.py`, for instance, is
    replaced by a folder of links to its other entries.
    """
    safe = []
    for number, folder in enumerate(filter(Path.is_dir, dict.fromkeys(folders))):
        if not (hiding := _find_standard_modules(folder)):
            safe.append(folder)
            continue
        safe.append(emptied(scratch / str(number)))
        for entry in folder.iterdir():
            if entry.name not in hiding:
                (safe[-1] / entry.name).symlink_to(entry)
    return safe


def _find_standard_modules(folder: Path) -> set[str]:
    """Name the entries that would hide a standard module, without listing a huge folder."""
    with os.scandir(folder) as entries:
        names = {entry.name for entry in islice(entries, len(_STANDARD))}
    suspects = names & _STANDARD if len(names) < len(_STANDARD) else _STANDARD
    modules = {name: name if name.endswith(".py") else f"{name}/__init__.py" for name in suspects}
    return {name for name, file in modules.items() if os.access(f"{folder}/{file}", os.F_OK)}
