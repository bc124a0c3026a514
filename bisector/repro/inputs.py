"""All that a search takes from the user, as it was when the search began.

What is small is copied, and the copies are what runs. The rest is used in place, and the search
stops if it changes. What the repro names is in the key of its runs. What else it reads is noted in
each run, so that a stored run is dropped only for a change in a file that mattered to it.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from bisector.errors import UsageError
from bisector.model import Observation
from bisector.recipe.contents import is_left_out, repro_digest
from bisector.recipe.schema import Recipe, ReproSnapshot
from bisector.repro.caller import CallerSetup, caller_setup
from bisector.repro.clone import LONG_AGO, UserFile, lay_files, untracked_files, was_read, work_tree
from bisector.repro.copying import entries_of, mover
from bisector.repro.scripts import named_paths, started_scripts
from bisector.store.files import digest, file_digest
from bisector.store.watch import OPENED, Watch

_ROOT = Path("/")


@dataclass(frozen=True)
class Inputs(ReproSnapshot):
    """Its `folder` mirrors the file system's root. It is the root itself if nothing was copied."""

    clone: Path | None = None
    caller: CallerSetup | None = None
    untracked: tuple[UserFile, ...] = ()
    copied: tuple[Path, ...] = ()
    """The user's paths of the files and folders that are under `folder`."""
    beside: tuple[Path, ...] = ()
    """Of those, the ones that were taken for lying beside a script."""
    readable: tuple[Path, ...] = ()
    stdin: Path | None = None
    has_stash: bool = False
    reads: "Reads | None" = field(default=None, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker gets the files in a bundle, and has a set-up of its own."""
        return ReproSnapshot, (self.folder, self.digest, self.original)

    def copy_of(self, path: Path) -> Path:
        """Return where to read a file of the user's as it was at the start."""
        is_copied = any(map(path.is_relative_to, self.copied))
        return self.folder / path.relative_to("/") if is_copied else path

    def moved(self, text: str) -> str:
        """Put the copies' paths in place of the user's."""
        return mover(self.copied, self.folder)(text)

    def as_given(self, text: str) -> str:
        """Put the user's own paths in place of the copies'."""
        return text if self.folder == _ROOT else text.replace(str(self.folder), "")

    def started_by(self, command: str) -> list[UserFile]:
        """List the untracked scripts that a build command starts."""
        by_name = {str(file.name): file for file in self.untracked}
        scripts = [by_name[name] for name in started_scripts(command) if name in by_name]
        return [script for script in scripts if script.origin.is_file()]

    def for_build(self, command: str) -> list[UserFile]:
        """List the untracked files but the repro's script, whose edits need no new build."""
        words = {word.removeprefix("$BISECTOR_SOURCE/") for word in self.original.command}
        own = {name for name in self.original.overlay if name in words and name not in command}
        return [file for file in self.untracked if file.is_ignored or str(file.name) not in own]

    def digest_for_build(self, command: str) -> str:
        """Digest all that a build is given, for its key."""
        folders = {path.resolve().parent for path in named_paths(command)}
        own = {*self.original.files, *self.original.overlay.values(), *self.original.command}
        copies = [
            self.copy_of(path)
            for path in self.copied
            if path not in own and str(path) not in own
            if path not in self.beside or path.parent in folders
        ]
        files = {self.as_given(str(f)): f for path in copies for f in (path, *path.rglob("*"))}
        contents = {name: fingerprint(file, is_copy=True) for name, file in files.items()}
        for file in self.for_build(command):
            contents[str(file.name)] = fingerprint(file.origin, is_copy=file.kind != "link")
        return digest(contents)

    def take_back(self, laid: Sequence[UserFile], checkout: Path) -> None:
        """Note what a build has read, and remove the files that it has not written anew.

        Dependencies stay, since it may have added to them.
        """
        if self.reads:
            self.reads.note(str(file.name) for file in laid if was_read(file, checkout))
        for file in laid:
            path = checkout / file.name
            is_in_place = path.parent.resolve() == checkout.resolve() / file.name.parent
            with suppress(OSError):
                if is_in_place and not file.is_dependency and path.lstat().st_mtime == LONG_AGO:
                    path.unlink()

    @contextmanager
    def laid_in(self, checkout: Path) -> Iterator[None]:
        """Give a checkout the untracked files for a run, and note which inputs that run reads."""
        laid = lay_files(self.untracked, checkout)
        yield
        if self.reads:
            self.reads.note(str(file.name) for file in laid if was_read(file, checkout))

    def read_so_far(self) -> tuple[tuple[str, str], ...]:
        return self.reads.so_far() if self.reads else ()

    def agree_with(self, seen: Observation) -> bool:
        """Whether the files that a stored run had read are still what they were."""
        reads = self.reads
        return not reads or all(reads.fingerprint(name) == value for name, value in seen.read)


class Reads:
    """Notes the inputs that runs have read, and checks those that were not copied."""

    def __init__(
        self, folder: Path, copies: Sequence[Path], files: Sequence[UserFile], named: Iterable[Path]
    ) -> None:
        """`copies` are watched under `folder`. `named` files are in place, and always checked."""
        self._paths = {str(path): folder / path.relative_to("/") for path in copies}
        self._paths |= {str(file.name): file.origin for file in files}
        self._links = {str(file.name) for file in files if file.kind == "link"}
        self._named = {path: _stamp(path) for path in named}
        self._fingerprints: dict[str, str] = {}
        self._read: set[str] = set()
        self._lock = threading.Lock()
        # Access times would not do here: a read-only mount keeps none.
        self._watch = Watch(folder, OPENED) if copies else None
        for path in copies:
            assert self._watch
            self._watch.add(str(path.relative_to("/")))

    def note(self, names: Iterable[str]) -> None:
        """Add what a run has read in its checkout. Raises UsageError if an input has changed."""
        with self._lock:
            opened = self._watch.take_events() if self._watch else {}
            used = {*names, *(f"/{path}" for path in opened if path)}
            self._read |= used
        expected = {self._paths[name]: self.fingerprint(name) for name in used & self._links}
        for path, stamp in (self._named | expected).items():
            if _stamp(path) != stamp:
                raise UsageError(
                    f"{path} changed during the search, which uses it where it is.",
                    "Repeat the command, and leave it as it is until the search ends.",
                )

    def so_far(self) -> tuple[tuple[str, str], ...]:
        with self._lock:
            return tuple((name, self.fingerprint(name)) for name in sorted(self._read))

    def fingerprint(self, name: str) -> str:
        """A link's is taken when it is first needed: until then, a change does no harm."""
        if name not in self._fingerprints and (path := self._paths.get(name)):
            self._fingerprints[name] = fingerprint(path, is_copy=name not in self._links)
        return self._fingerprints.get(name, "")

    def close(self) -> None:
        if self._watch:
            self._watch.close()


def fingerprint(path: Path, *, is_copy: bool) -> str:
    if is_copy and path.is_symlink():
        return digest(path.readlink())
    if is_copy:
        return file_digest(path) if path.is_file() else ""
    return _stamp(path)


def _stamp(path: Path) -> str:
    """Digest the size and time of a file, or of those at the top of a folder."""
    files = [entry for entry in entries_of(path) if not is_left_out(entry)] or [path]
    facts = []
    for file in files:
        try:
            status = file.stat()
        except OSError:
            continue
        facts.append([file.name, *([] if file.is_dir() else [status.st_size, status.st_mtime_ns])])
    return digest(facts)


def inputs_of(recipe: Recipe) -> Inputs:
    snapshot = recipe.repro.snapshot
    return snapshot if isinstance(snapshot, Inputs) else inputs_in_place(recipe)


def inputs_in_place(recipe: Recipe, files: Sequence[UserFile] | None = None) -> Inputs:
    """Use the recipe's files where they are, as a worker does with those that it was sent."""
    clone = work_tree(recipe.source.repo)
    caller = caller_setup(clone) if recipe.repro.caller_setup else None
    if files is None:
        files = untracked_for(recipe, clone) if caller and clone else []
    digest, shown = repro_digest(recipe), tuple(shown_for_links(files))
    return Inputs(_ROOT, digest, recipe.repro, clone, caller, tuple(files), readable=shown)


def untracked_for(recipe: Recipe, clone: Path) -> list[UserFile]:
    """List the user's files for a checkout, but no packages where a revision gets its own."""
    files = untracked_files(clone)
    if not (recipe.repro.install or recipe.search.dependencies):
        return files
    return [file for file in files if "node_modules" not in file.name.parts]


def build_scripts(recipe: Recipe) -> list[Path]:
    """List where to read the user's files that the build command names or starts."""
    inputs, command = inputs_of(recipe), (recipe.build and recipe.build.command) or ""
    named = [inputs.copy_of(path) for path in named_paths(command) if path.is_file()]
    return named + [script.origin for script in inputs.started_by(command)]


def with_inputs(recipe: Recipe, inputs: Inputs) -> Recipe:
    return recipe.changed(repro=recipe.repro.taken_from(inputs))


def as_given(recipe: Recipe) -> Recipe:
    """Return the recipe with the paths that the user gave."""
    snapshot = recipe.repro.snapshot
    return recipe.changed(repro=snapshot.original) if snapshot else recipe


def shown_for_links(files: Iterable[UserFile]) -> list[Path]:
    """List what the sandbox must show for the links among these files to lead somewhere."""
    links = (file for file in files if file.kind == "link")
    shown = (file.origin if file.origin == file.top else file.origin.parent for file in links)
    return [path for path in dict.fromkeys(shown) if os.path.lexists(path)]
