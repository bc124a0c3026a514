"""The user's own clone, and the files in it that git does not track.

Under `git bisect` those files stay while revisions come and go, so each checkout gets them. Small
ones are copied, with a date so old that make rebuilds whatever has a rule. Dependencies and large
files are linked, so that the cost of a run does not grow with their size.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from bisector.environment.programs import is_shared
from bisector.git.command import ask
from bisector.recipe.contents import is_backup, is_output_folder
from bisector.recipe.paths import is_compiled

LONG_AGO = 400_000_000  # 1982: a zip file cannot hold a date before 1980.
_MOST_COPIED_FILES = 300  # For each folder, and ten times that for all together.
_MOST_COPIED_BYTES = 32 << 20
_DEPENDENCIES = re.compile(r"node_modules|vendor|(third|3rd)[-_]?party|deps|externals?|\.?tools")
# A repro may run a build of its own, which cannot be watched apart from the rest of the run.
# These would outlive the old date: their tools go by what they have recorded, or they are linked.
_BUILD_STATE = ("CMakeCache.txt", "build.ninja", ".ninja_log", "maven-status")
_BUILD_FOLDER = re.compile(r"[._]?build([-_.].*)?|cmake-build-.*|dist|target|out|objs?|bin")
_STALE = re.compile(
    r".*\.(o|obj|lo|gch|pch|gcda|gcno|class|py[co]|elc|beam|tsbuildinfo)|__pycache__|CMakeFiles"
    r"|CMakeCache\.txt|\.ninja_(log|deps)|\.(git|cache|tox|nox|hypothesis|idea|vscode|\w+_cache)"
)
_COMPILED_SOURCES = ("*.c", "*.cc", "*.cpp", "*.cxx", "*.rs", "*.go", "*.pyx", "*.f90", "*.zig")


@dataclass(frozen=True)
class UserFile:
    """Something of the user's that a checkout gets, unless the revision or its build has one."""

    name: Path
    """From the checkout's root."""
    origin: Path
    kind: Literal["copy", "link", "folder"]
    top: Path
    """The outermost path of the user's that it is part of, and that git does not track."""
    is_ignored: bool = False
    is_dependency: bool = False


def work_tree(repo: str) -> Path | None:
    """Return the user's work tree. A home folder that is kept in git stays closed."""
    folder = Path(repo.removeprefix("file://"))
    has_files = folder.is_absolute() and os.path.exists(folder / ".git")  # noqa: PTH110
    return folder.resolve() if has_files and not is_shared(folder) else None


def in_checkout(folder: Path, clone: Path | None) -> Path:
    """Return a folder of the clone as a path from its root. An environment stays where it is."""
    if not (clone and folder.is_absolute() and folder.resolve().is_relative_to(clone)):
        return folder
    name = folder.resolve().relative_to(clone)
    return folder if any(is_environment(clone / each) for each in (name, *name.parents)) else name


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def is_dependency(file: Path, clone: Path) -> bool:
    folders = file.relative_to(clone).parents[:-1]
    return any(_DEPENDENCIES.fullmatch(f.name) or is_environment(clone / f) for f in folders)


def untracked_files(clone: Path) -> list[UserFile]:
    """List what a work tree and its submodules hold besides their commits, ignored or not."""
    tops = _list_untracked(clone)
    sources = tops and ask(clone, "--no-literal-pathspecs", "ls-files", "--", *_COMPILED_SOURCES)
    lister = _Lister({top for top in tops if tops[top]}, drops_compiled=bool(sources))
    outermost = (top for top in sorted(tops) if tops.keys().isdisjoint(top.parents))
    return [file for top in outermost for file in lister.walk(top, top.relative_to(clone), top)]


def files_in(folder: Path, name: Path = Path()) -> list[UserFile]:
    """List a folder's content, to be put into a checkout under `name`."""
    return list(_Lister(set(), drops_compiled=False).walk(folder, name, folder))


def lay_files(files: Iterable[UserFile], checkout: Path) -> list[UserFile]:
    """Add those that the checkout lacks, and return them. Nothing is written through a link."""
    laid, is_folder = [], {Path(): True}

    def make_folder(name: Path) -> bool:
        if name not in is_folder:
            if is_inside := make_folder(name.parent):
                with suppress(FileExistsError):
                    (checkout / name).mkdir()
            folder = checkout / name
            is_folder[name] = is_inside and folder.is_dir() and not folder.is_symlink()
        return is_folder[name]

    installed: set[Path] = set()
    for file in files:
        target = checkout / file.name
        if installed and not installed.isdisjoint(file.name.parents):
            continue
        if file.kind == "folder" and target.name == "node_modules" and _has_packages(target):
            installed.add(file.name)  # The revision's own packages are not mixed with the user's.
        elif file.kind == "folder":
            make_folder(file.name)
        elif make_folder(file.name.parent) and not os.path.lexists(target):
            if file.kind == "link":
                target.symlink_to(file.origin)
            else:
                shutil.copy(file.origin, target, follow_symlinks=False)
            os.utime(target, (LONG_AGO, LONG_AGO), follow_symlinks=False)
            laid.append(file)
    return laid


def _has_packages(folder: Path) -> bool:
    return folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())


def was_read(file: UserFile, checkout: Path) -> bool:
    """Whether a laid file has been read, or its link followed. Either moves its access time."""
    try:
        return (checkout / file.name).lstat().st_atime != LONG_AGO
    except OSError:
        return False


class _Lister:
    def __init__(self, ignored: set[Path], *, drops_compiled: bool) -> None:
        self._ignored = ignored
        self._drops_compiled = drops_compiled
        self._bytes_left = _MOST_COPIED_BYTES
        self._files_left = 10 * _MOST_COPIED_FILES

    def walk(self, path: Path, name: Path, top: Path, *, link: bool = False) -> Iterator[UserFile]:
        if _STALE.fullmatch(path.name) or is_backup(path.name):
            return
        is_needed = any(map(_DEPENDENCIES.fullmatch, name.parts)) or is_environment(path)
        with suppress(OSError):
            if kind := self._choose_kind(path, name, link=link, is_needed=is_needed):
                is_ignored = not self._ignored.isdisjoint((path, *path.parents))
                yield UserFile(name, path, kind, top, is_ignored, is_needed)
            if kind == "folder":
                link = link or path.name == "node_modules" or _holds_more(path, _MOST_COPIED_FILES)
                for child in sorted(path.iterdir()):
                    yield from self.walk(child, name / child.name, top, link=link)

    def _choose_kind(
        self, path: Path, name: Path, *, link: bool, is_needed: bool
    ) -> Literal["copy", "link", "folder"] | None:
        if path.is_symlink():
            # A relative link, such as an npm workspace's, then leads into the checkout.
            return "link" if len(name.parts) == 1 and path.is_dir() else "copy"
        if path.is_dir():
            if is_environment(path) or (link and not re.match(r"\.bin$|@", path.name)):
                return "link"
            if is_output_folder(path) or (not is_needed and _is_build_folder(path)):
                return None
            most = 10 * _MOST_COPIED_FILES
            return "link" if next(islice(path.iterdir(), most, None), None) else "folder"
        if not (path.is_file() and os.access(path, os.R_OK)):
            return None
        if self._drops_compiled and not is_needed and is_compiled(path):
            return None
        size = path.stat().st_size
        if link or size > self._bytes_left // 4 or not self._files_left:
            return "link"
        self._bytes_left -= size
        self._files_left -= 1
        return "copy"


def _is_build_folder(folder: Path) -> bool:
    if any((folder / state).exists() for state in _BUILD_STATE):
        return True
    if not _holds_more(folder, _MOST_COPIED_FILES):
        return False
    sample = islice(folder.rglob("*"), 10 * _MOST_COPIED_FILES)
    has_objects = any(file.suffix in (".o", ".obj", ".class") for file in sample)
    return has_objects or bool(_BUILD_FOLDER.fullmatch(folder.name))


def _holds_more(folder: Path, count: int) -> bool:
    return next(islice(folder.rglob("*"), count, None), None) is not None


def _list_untracked(clone: Path) -> dict[Path, bool]:
    """Map the untracked files and folders to whether they are ignored."""

    def list_files(*options: str) -> list[str]:
        return [name for name in ask(clone, "ls-files", "-z", *options).split("\0") if name]

    options = ("--others", "--exclude-standard", "--directory")
    paths = {clone / name: False for name in list_files(*options)}
    paths |= {clone / name: True for name in list_files(*options, "--ignored")}
    if (clone / ".gitmodules").exists():
        for entry in list_files("--stage"):
            folder = clone / entry.partition("\t")[2]
            if entry.startswith("160000") and (folder / ".git").exists():
                paths |= _list_untracked(folder)
    return paths
