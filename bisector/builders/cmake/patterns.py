"""Patterns for source files, as in `build.apart` and in the file that `build.unneeded` names."""

import fnmatch
import glob
import os
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".m", ".mm", ".s", ".S")
_LINE = re.compile(r"(.*?)(?:\s+since (\d{4}-\d\d-\d\d))?(?:\s+until (\d{4}-\d\d-\d\d))?$")
_FEWEST_FOR_A_FOLDER = 3


@dataclass(frozen=True)
class Patterns:
    """Shell patterns for sources to leave out. One that starts with `!` keeps what it matches.

    The last pattern that matches a path decides, and `*` also matches a slash. A line may end
    in `since DAY`, `until DAY` or both, and then holds only for the commits of that time.
    """

    lines: tuple[str, ...] = ()

    @classmethod
    def read(cls, file: Path) -> "Patterns":
        text = os.fsdecode(file.read_bytes().removeprefix(BOM_UTF8))
        lines = map(str.strip, text.splitlines())
        return cls(tuple(line for line in lines if line and not line.startswith("#")))

    def select(self, paths: Collection[str], day: str = "") -> frozenset[str]:
        """Return the paths to leave out on a day, or else on every day.

        A pattern that ends in `*` matches only sources.
        """
        sources = [path for path in paths if path.endswith(SOURCE_SUFFIXES)] if self.lines else []
        selected: set[str] = set()
        for line in self.lines:
            pattern, since, until = next(_LINE.finditer(line)).groups("")
            if day and not since <= day <= (until or day):
                continue
            if not day and (since or until) and not line.startswith("!"):
                continue
            pattern = pattern.removeprefix("!").removeprefix("./")
            if pattern.endswith("/"):
                pattern += "*"
            if re.search(r"[*?[]", pattern):
                matched = set(fnmatch.filter(sources if pattern.endswith("*") else paths, pattern))
            else:
                matched = {pattern} if pattern in paths else set()
            selected = selected - matched if line.startswith("!") else selected | matched
        return frozenset(selected)

    def dated(self, paths: Collection[str]) -> frozenset[str]:
        """Return the paths that are left out for some commits, and kept for others."""
        parts = (next(_LINE.finditer(line)).groups() for line in self.lines)
        lines = (pattern.removeprefix("!") for pattern, since, until in parts if since or until)
        return Patterns(tuple(lines)).select(paths)

    def corrected(self, excluded: Collection[str], kept: Collection[str]) -> "Patterns":
        """Add the lines that make these patterns leave out `excluded`, and nothing in `kept`."""
        selected = self.select({*excluded, *kept})
        more = _by_folder(set(excluded) - selected, kept)
        exceptions = [f"!{_literal(path)}" for path in sorted(selected.intersection(kept))]
        return Patterns((*self.lines, *more, *exceptions))


def _by_folder(excluded: Iterable[str], kept: Collection[str]) -> list[str]:
    """List the files, with one pattern for each folder in which nothing is kept."""
    mixed = {folder for path in kept for folder in _folders_of(path)}
    groups = defaultdict(list)
    # A path with a line break in it cannot be written as a line, and is simply compiled.
    for path in sorted(path for path in excluded if len(path.splitlines()) == 1):
        whole = [folder for folder in _folders_of(path) if folder not in mixed]
        groups[whole[-1] if whole and path.endswith(SOURCE_SUFFIXES) else ""].append(path)
    lines = []
    for folder, paths in groups.items():
        if folder and len(paths) >= _FEWEST_FOR_A_FOLDER:
            lines.append(f"{_literal(folder)}/*")
        else:
            lines += map(_literal, paths)
    return sorted(lines)


def _folders_of(path: str) -> list[str]:
    """List the folders that hold a path, innermost first."""
    return list(map(str, PurePosixPath(path).parents[:-1]))


def _literal(path: str) -> str:
    pattern = glob.escape(path)
    return f"./{pattern}" if pattern.startswith(("!", "#", " ")) else pattern
