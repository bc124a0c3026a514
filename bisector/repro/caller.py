"""What the caller's own set-up adds to a sandboxed command: programs and toolchains."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.environment.programs import is_shared
from bisector.git.command import ask
from bisector.repro.clone import in_checkout
from bisector.repro.python import active_environment, editable_folders
from bisector.repro.toolchains import cargo_files, toolchain_files, toolchain_variables
from bisector.sandbox.command import SYSTEM_PATH, Command


@dataclass(frozen=True)
class CallerSetup:
    path: tuple[Path, ...]
    """A relative folder starts at the checkout's root."""
    imports: tuple[Path, ...]
    """Folders of the checkout that the caller's Python has installed as editable."""
    variables: dict[str, str]
    readable: tuple[Path, ...]
    home: dict[str, Path]

    def apply(self, command: Command, checkout: Path) -> Command:
        """The command's own variables win, and the caller's PATH replaces the system's."""
        path = os.pathsep.join([*(str(checkout / folder) for folder in self.path), SYSTEM_PATH])
        path = command.env.get("PATH", SYSTEM_PATH).replace(SYSTEM_PATH, path, 1)
        return replace(
            command,
            env={**self.variables, **command.env, "PATH": path},
            readable=[*command.readable, *self.readable],
            home={**self.home, **command.home},
        )


def caller_setup(clone: Path | None) -> CallerSetup:
    """Look at this process's PATH and variables."""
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
        path=tuple(path),
        imports=tuple(folder for folder in editable if not folder.is_absolute()),
        variables=toolchain_variables(),
        readable=tuple(readable),
        home=_under_home(readable) | cargo_files(),
    )


def _on_path(folder: Path, clone: Path | None) -> Path:
    """A folder of the clone that is neither tracked nor ignored is in no checkout, so it stays."""
    name = in_checkout(folder, clone)
    if clone and name != folder and not ask(clone, "ls-files", "--", str(name)):
        is_untracked = ask(clone, "ls-files", "--others", "--exclude-standard", "--", str(name))
        return folder if is_untracked else name
    return name


def _under_home(paths: Iterable[Path]) -> dict[str, Path]:
    home = Path.home()
    return {str(path.relative_to(home)): path for path in paths if home in path.parents}
