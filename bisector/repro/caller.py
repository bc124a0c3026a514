"""What the caller's own set-up adds to a sandboxed command: programs, toolchains, ignored files."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.environment.programs import is_shared
from bisector.masking import add_file
from bisector.repro.ignored import (
    SENT_FOLDER,
    Extra,
    ask_git,
    ignored_files,
    lay_extras,
    sent_files,
)
from bisector.repro.python import active_environment, editable_folders
from bisector.repro.toolchains import cargo_files, toolchain_files, toolchain_variables
from bisector.sandbox.command import SYSTEM_PATH, Command


@dataclass(frozen=True)
class CallerSetup:
    clone: Path | None
    path: tuple[Path, ...]
    """A relative folder starts at the checkout's root."""
    imports: tuple[Path, ...]
    """Folders of the checkout that the caller's Python has installed as editable."""
    variables: dict[str, str]
    readable: tuple[Path, ...]
    home: dict[str, Path]
    ignored: tuple[Extra, ...]

    def apply(self, command: Command, checkout: Path) -> Command:
        """Put the ignored files into the checkout, and return the command with the rest added.

        The command's own variables win, and the caller's PATH takes the place of the system's.
        """
        lay_extras(self.ignored, checkout)
        path = os.pathsep.join([*(str(checkout / folder) for folder in self.path), SYSTEM_PATH])
        path = command.env.get("PATH", SYSTEM_PATH).replace(SYSTEM_PATH, path, 1)
        return replace(
            command,
            env={**self.variables, **command.env, "PATH": path},
            readable=[*command.readable, *self.readable],
            home={**self.home, **command.home},
        )


FindCaller = Callable[[str, tuple[Path, ...]], CallerSetup]
"""Is `caller_setup`, or remembers its answers."""


def caller_setup(repo: str, files: Iterable[Path] = ()) -> CallerSetup:
    """Look at this process's PATH and variables, and at the work tree of `repo` if it has one.

    On a worker, the repro's `files` include the ignored files that it was sent.
    """
    clone = work_tree(repo)
    ignored = ignored_files(clone) if clone else []
    ignored += [extra for file in files if file.name == SENT_FOLDER for extra in sent_files(file)]
    for extra in (waiting := list(ignored)):
        waiting += extra.children or ()
        if not extra.is_link:
            add_file(extra.origin)
    folders = [Path(folder) for folder in os.get_exec_path()]
    active = active_environment()
    if active and active / "bin" not in folders:
        folders.insert(0, active / "bin")
    path = [_on_path(folder, clone) for folder in dict.fromkeys(folders)]
    prefixes = [folder.parent for folder in path if (folder.parent / "pyvenv.cfg").is_file()]
    prefixes += [active] if active else []
    editable = [in_checkout(f, clone) for prefix in prefixes for f in editable_folders(prefix)]
    readable = toolchain_files([folder for folder in path if folder.is_absolute()])
    readable += [folder for folder in editable if folder.is_absolute() and not is_shared(folder)]
    # The clone's own files would stand in for the revision's.
    readable = [file for file in readable if not (clone and clone.is_relative_to(file))]
    return CallerSetup(
        clone=clone,
        path=tuple(path),
        imports=tuple(folder for folder in editable if not folder.is_absolute()),
        variables=toolchain_variables(),
        readable=(*readable, *(file for extra in ignored for file in extra.linked())),
        home=_under_home(readable) | cargo_files(),
        ignored=tuple(ignored),
    )


def work_tree(repo: str) -> Path | None:
    """Return the caller's work tree. A home folder that is kept in git stays closed."""
    folder = Path(repo.removeprefix("file://"))
    has_files = folder.is_absolute() and os.path.exists(folder / ".git")  # noqa: PTH110
    return folder.resolve() if has_files and not is_shared(folder) else None


def in_checkout(folder: Path, clone: Path | None) -> Path:
    """Return a folder of the clone as a path from its root. An environment stays where it is."""
    if not (clone and folder.is_absolute() and folder.resolve().is_relative_to(clone)):
        return folder
    name = folder.resolve().relative_to(clone)
    for parent in (name, *name.parents):
        if (clone / parent / "pyvenv.cfg").exists() or (clone / parent / "conda-meta").exists():
            return folder
    return name


def _on_path(folder: Path, clone: Path | None) -> Path:
    """A folder of the clone that is neither tracked nor ignored is in no checkout, so it stays."""
    name = in_checkout(folder, clone)
    if clone and name != folder and not ask_git(clone, "ls-files", "--", str(name)):
        is_untracked = ask_git(clone, "ls-files", "--others", "--exclude-standard", "--", str(name))
        return folder if is_untracked else name
    return name


def _under_home(paths: Iterable[Path]) -> dict[str, Path]:
    home = Path.home()
    return {str(path.relative_to(home)): path for path in paths if home in path.parents}
