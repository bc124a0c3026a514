"""Which source files' objects refer to which others'."""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from bisector.builders.cmake.graph import Graph
from bisector.builders.cmake.tools import Tools

_BATCH = 100  # objects for one run of nm, whose output can be megabytes for each
GENERATED = ""
"""Stands for all generated sources, which are never left out."""


@dataclass
class _Object:
    mtime_ns: int = 0
    used: set[str] = field(default_factory=set)
    strong: set[str] = field(default_factory=set)
    weak: set[str] = field(default_factory=set)


class Symbols:
    """The symbols of the objects in the build folder, which may be from earlier revisions."""

    def __init__(self, tools: Tools, graph: Graph) -> None:
        self._tools = tools
        units = graph.units(tools.targets)
        self._file_of = {name: file or GENERATED for name, file in units.items()}
        self._objects: dict[str, _Object] = {}
        self.read(self._file_of)

    def objects_of(self, files: Collection[str]) -> list[str]:
        return [name for name, file in self._file_of.items() if file in files]

    def read(self, objects: Iterable[str]) -> None:
        """Read those of the objects that have been compiled since they were last read."""
        tools = self._tools
        if not tools.job.toolchain.nm:
            return
        changed = []
        for name in objects:
            file = tools.folder / name
            mtime_ns = file.stat().st_mtime_ns if file.is_file() else 0
            if mtime_ns != self._objects.get(name, _Object()).mtime_ns:
                self._objects[name] = _Object(mtime_ns)
                changed.append(name)
        for start in range(0, len(changed), _BATCH):
            listing = tools.output_of(
                tools.job.toolchain.nm, "-APg", *changed[start : start + _BATCH]
            )
            for row in re.finditer(r"^(.+): (\S+) (\w)", listing, re.MULTILINE):
                # Many objects hold the same template, and its name is long.
                name, symbol, kind = row[1], sys.intern(row[2]), row[3]
                found = self._objects.get(name, _Object())
                if kind == "U":
                    found.used.add(symbol)
                elif kind in "WVu":
                    found.weak.add(symbol)
                elif kind.isupper():
                    found.strong.add(symbol)

    def references(self, preferred: Collection[str] = ()) -> dict[str, set[str]]:
        """Map each file to those that define what it uses.

        Many objects hold the same template or inline function. One of them is enough, and it is
        taken from the preferred files if it can be.
        """
        used = set().union(*(found.used for found in self._objects.values()))
        strong: dict[str, set[str]] = defaultdict(set)
        weak: dict[str, set[str]] = {}
        for name in sorted(self._objects, key=lambda name: self._file_of[name] not in preferred):
            found, file = self._objects[name], self._file_of[name]
            for symbol in found.strong & used:
                strong[symbol].add(file)
            for symbol in found.weak & used:
                weak.setdefault(symbol, {file})
        needs: dict[str, set[str]] = {file: set() for file in self._file_of.values()}
        for name, found in self._objects.items():
            for symbol in found.used:
                needs[self._file_of[name]].update(strong.get(symbol) or weak.get(symbol, ()))
        return needs

    def undefined_in(self, files: Collection[str]) -> set[str]:
        """Collect the symbols that these files use and that none of them defines."""
        objects = [self._objects[name] for name in self.objects_of(files) if name in self._objects]
        undefined = set().union(*(found.used for found in objects))
        for found in objects:
            undefined = undefined - found.strong - found.weak
        return undefined


def closure(roots: Iterable[str], needs: Mapping[str, set[str]]) -> set[str]:
    reached: set[str] = set()
    waiting = list(roots)
    while waiting:
        file = waiting.pop()
        if file not in reached:
            reached.add(file)
            waiting += needs.get(file, ())
    return reached
