"""Make the confined commands of a repro. A release and a built commit look alike here."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from bisector.environment.programs import is_shared
from bisector.environment.provider import Environment
from bisector.masking import mask
from bisector.recipe.contents import repro_paths
from bisector.recipe.paths import split_word
from bisector.recipe.schema import Recipe
from bisector.recipe.variables import passed_variables
from bisector.repro.caller import FindCaller, caller_setup, in_checkout, work_tree
from bisector.repro.ignored import Extra, folder_as_extra, lay_extras
from bisector.repro.log_paths import LogPaths
from bisector.repro.products import without_build_products
from bisector.repro.programs import Reach, own_python, reach_of
from bisector.repro.python import (
    import_folders,
)
from bisector.repro.snapshot import as_given
from bisector.sandbox.command import SYSTEM_PATH, Command, Completed, Limits, Sandbox, Watcher
from bisector.sandbox.landlock import Landlock

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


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
        find_caller: FindCaller = caller_setup,
    ) -> None:
        self.subject = subject
        self._repro = recipe.repro
        self.given = as_given(recipe).repro
        self._snapshot = recipe.repro.snapshot.folder if recipe.repro.snapshot else None
        self.named = repro_paths(recipe)
        originals = repro_paths(as_given(recipe))
        self._files = [*originals, *map(self.in_snapshot, originals)]
        if self._snapshot and sandbox.name == Landlock.name:
            # Python imports a helper only from a folder that it may list.
            helpers = [file for file in recipe.repro.files if file.suffix == ".py"]
            self._files += [f.parent for f in helpers if f.is_relative_to(self._snapshot)]
        self.clone = work_tree(recipe.source.repo)
        self.caller = None
        if recipe.repro.caller_setup:
            self.caller = find_caller(recipe.source.repo, tuple(recipe.repro.files))
        if self.caller and recipe.build and recipe.build.command:
            kept = without_build_products(self.caller.ignored, subject.source)
            self.caller = replace(self.caller, ignored=kept)
        self._passed = passed_variables(recipe.repro.pass_env)
        self.sandbox = sandbox
        self.environment = environment
        variables = {
            "BISECTOR_CACHE": subject.cache,
            "BISECTOR_BUILD": subject.build,
            "BISECTOR_ENV": environment.prefix,
            "BISECTOR_PREPARED": subject.scratch / "prepared",
        }
        self.log_paths = LogPaths(recipe, subject.source, variables)

    def execute(self, command: Command, watch: Watcher | None = None) -> Completed:
        done = self.sandbox.run(command, watch)
        return replace(done, output=mask(done.output))

    def with_short_paths(self, done: Completed) -> Completed:
        """Shorten the output's paths before a line of it is cut out to name the failure."""
        return replace(done, output=self.log_paths.shorten(done.output))

    def without_secrets(self, text: str) -> str:
        return mask(text)

    def in_snapshot(self, path: Path) -> Path:
        return self._snapshot / path.relative_to("/") if self._snapshot else path

    def as_given(self, text: str) -> str:
        """Put the user's own paths in place of the snapshot's."""
        return text.replace(str(self._snapshot), "") if self._snapshot else text

    def command(self, words: Sequence[str], tools: Environment | None = None) -> Command:
        """Return the confined command, and put the caller's files into the checkout for it."""
        subject = self.subject
        environment, tools = self.environment, tools or subject.tools or Environment()
        provided = any((folder / words[0]).is_file() for folder in environment.path)
        own = self._repro.overlay.get(words[0].removeprefix("$BISECTOR_SOURCE/"), words[0])
        reach = Reach() if provided and "/" not in words[0] else reach_of(str(own))
        if self.caller:
            reach = replace(reach, path=())  # The caller's PATH has them, in the caller's order.
        fallback = own_python()
        path = [*environment.path, *tools.path, *reach.path, SYSTEM_PATH, *fallback.path]
        variables = {
            **tools.variables,
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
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
        lay_extras(self._named_folders(words, subject.source), subject.source)
        command = Command(
            argv=[_expand_word(word, before, variables) for before, word in pairwise(["", *words])],
            cwd=subject.source,
            env=variables,
            readable=[
                *(*self._files, *environment.readable, *tools.readable, *reach.readable),
                *(*fallback.readable, *subject.readable, subject.scratch / "prepared"),
                *(*searched, subject.scratch / "imports"),
            ],
            writable=[subject.source, *subject.writable],
            limits=Limits(self._repro.timeout, self._repro.memory, self._repro.processes),
        )
        return self.caller.apply(command, subject.source) if self.caller else command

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
        entries += map(str, import_folders(folders, subject.scratch / "imports"))
        return os.pathsep.join(dict.fromkeys(filter(None, entries)))

    def _named_folders(self, words: Sequence[str], checkout: Path) -> list[Extra]:
        """The repro's folders that a word names, where the checkout has nothing of that name."""
        names = {Path(split_word(word)[1]) for word in words[1:]}
        return [
            extra
            for folder in self._repro.files
            for name in names
            if name.parts and not name.is_absolute()
            if folder.parts[-len(name.parts) :] == name.parts and folder.is_dir()
            if not os.path.lexists(checkout / name)
            for extra in folder_as_extra(folder.resolve(), name)
        ]


def _expand_word(word: str, before: str, variables: Mapping[str, str]) -> str:
    """`$BISECTOR_BUILD/app` and `-I$BISECTOR_SOURCE` are ours; a script for `sh -c` is its own."""
    is_script = re.fullmatch(r"-[a-z]*c", before) and not re.fullmatch(r"[$\w{}/.+-]+", word)
    is_ours = re.fullmatch(r"(-[\w,-]+=?)?\$\{?\w+\}?(/.*)?", word) and not is_script
    return expand(word, variables) if is_ours else word
