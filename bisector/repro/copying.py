"""Copy files into a folder that mirrors the file system's root, and point a recipe at them.

Whatever is not copied is a link to the original, so a script finds the same things around itself,
as far as the sandbox shows them.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bisector.recipe.contents import MOST_BYTES, MOST_ENTRIES, is_left_out
from bisector.recipe.paths import is_compiled
from bisector.recipe.schema import Repro
from bisector.repro.clone import is_environment

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/nix")


def mover(paths: Sequence[Path], folder: Path) -> Callable[[str], str]:
    """Return a function that puts `folder` before each of these paths in a text."""
    if not paths:
        return str
    any_path = "|".join(re.escape(str(path)) for path in paths)
    # A whole path or its start, also after -I or within a script for `sh -c`.
    pattern = re.compile(rf"(?<![\w./~}})-])(-[A-Za-z])?({any_path})(?![\w.+-])")
    return lambda text: pattern.sub(lambda found: f"{found[1] or ''}{folder}{found[2]}", text)


def moved_repro(repro: Repro, move: Callable[[str], str]) -> Repro:
    """Return the repro with `move` applied to every value that may hold a path."""
    return repro.changed(
        command=list(map(move, repro.command)),
        prepare=list(map(move, repro.prepare)),
        pytest=list(map(move, repro.pytest)),
        env={name: move(value) for name, value in repro.env.items()},
        pass_env=list(map(move, repro.pass_env)),
        files=[Path(move(str(path))) for path in repro.files],
        overlay={name: Path(move(str(file))) for name, file in repro.overlay.items()},
    )


def is_system_file(path: Path) -> bool:
    return any(map(path.is_relative_to, _SYSTEM_FOLDERS))


def is_installed(path: Path) -> bool:
    """Whether a path is a system file, or a program that needs the libraries beside it."""
    has_libraries = path.parent.name == "bin" and (path.parent.parent / "lib").is_dir()
    return has_libraries or is_system_file(path)


def stays_in_place(path: Path) -> bool:
    """Whether a path is too large to copy, or works only where it is."""
    if is_installed(path) or "node_modules" in path.parts or not os.access(path, os.R_OK):
        return True
    if path.is_dir():
        is_foreign = is_environment(path) or os.path.lexists(path / ".git")
        return is_foreign or is_left_out(path) or not 0 < len(entries_of(path)) < MOST_ENTRIES
    if not path.is_file() or path.stat().st_size > MOST_BYTES // 4:
        return True
    return path.parent.name == "bin" and is_compiled(path)


def entries_of(folder: Path) -> list[Path]:
    """List a folder, or the first of its entries if it is huge."""
    with suppress(OSError):
        return sorted(islice(folder.iterdir(), MOST_ENTRIES))
    return []


class Copier:
    def __init__(self, folder: Path, cache_root: Path) -> None:
        self.copied: list[Path] = []
        self.linked: list[Path] = []
        """What lies in a copied folder, but was not copied."""
        self._folder = folder
        self._cache_root = cache_root
        self._bytes_left = MOST_BYTES
        self._entries_left = MOST_ENTRIES

    def copy_all(self, paths: Iterable[Path], is_linked: Callable[[Path], bool]) -> None:
        """Copy these, and link those of the entries around them that `is_linked` accepts."""
        paths = sorted(paths)
        real = {path.resolve() for path in paths}
        ancestors = {parent for path in real for parent in path.parents}
        for folder in sorted(ancestors):
            self._mirrored(folder).mkdir(exist_ok=True)
        # Breadth first and named files first: when the allowance ends, scripts are copied.
        waiting = sorted(real, key=Path.is_dir)
        for path in waiting:
            if path in real or not path.is_symlink():
                with suppress(FileNotFoundError):  # The user goes on working there.
                    waiting += self._copy(path, is_named=path in real or path in ancestors)
            else:
                self._link(path, path.readlink())
        for path in paths:
            if path not in real and not self._mirrored(path.parent).is_symlink():
                self._link_name(path, ancestors)
        for folder in ancestors:
            for sibling in filter(is_linked, entries_of(folder)):
                self._link(sibling, sibling)

    def _link_name(self, path: Path, ancestors: set[Path]) -> None:
        """Lead a name that goes through a symbolic link to the copy."""
        link = next(step for step in (*reversed(path.parents), path) if step.is_symlink())
        self._mirrored(link.parent).mkdir(parents=True, exist_ok=True)
        ancestors.update(link.parents)
        self._link(link, self._mirrored(link.resolve()))
        if link != path:
            rest = link.resolve() / path.relative_to(link)
            if rest != rest.resolve():
                self._link_name(rest, ancestors)

    def _copy(self, path: Path, *, is_named: bool) -> list[Path]:
        """Copy or link one entry, and return those in it that are still to do."""
        self._entries_left -= 1
        is_spent = self._entries_left < 0 or (path.is_file() and self._bytes_left < 0)
        if not is_named and (is_spent or path == self._cache_root or stays_in_place(path)):
            self._link(path, path)
            self.linked.append(path)
        elif path.is_dir():
            self._mirrored(path).mkdir(exist_ok=True)
            return sorted(path.iterdir(), key=lambda child: child.lstat().st_size)
        elif not os.path.lexists(self._mirrored(path)):
            self._bytes_left -= path.stat().st_size
            shutil.copy2(path, self._mirrored(path))
            self.copied.append(path)
        return []

    def _link(self, path: Path, target: Path) -> None:
        with suppress(FileExistsError):
            self._mirrored(path).symlink_to(target)

    def _mirrored(self, path: Path) -> Path:
        return self._folder / path.relative_to("/")
