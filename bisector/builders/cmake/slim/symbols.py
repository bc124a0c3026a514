"""Which source files' objects refer to which others'."""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from bisector.builders.cmake.graph import GENERATED, Graph
from bisector.builders.cmake.tools import Tools

_BATCH = 100  # objects for one run of nm, whose output can be megabytes for each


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
        self._files_of: dict[str, tuple[str, ...]] = {}
        self._objects: dict[str, _Object] = {}
        units = graph.units(tools.targets)
        self.read({name: (file or GENERATED,) for name, file in units.items()})

    def read(self, objects: Mapping[str, tuple[str, ...]]) -> None:
        """Read those of the objects that have been compiled since they were last read.

        Each comes with its source files, and stands for them in place of any other object.
        """
        tools, files = self._tools, set().union(*objects.values()) - {GENERATED}
        for name in self._files_of.keys() - objects.keys():
            if files.intersection(self._files_of[name]):
                self._objects.pop(name, None)
        self._files_of |= objects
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
        for name in sorted(
            self._objects, key=lambda name: self._files_of[name][0] not in preferred
        ):
            found, files = self._objects[name], self._files_of[name]
            for symbol in found.strong & used:
                strong[symbol].update(files)
            for symbol in found.weak & used:
                weak.setdefault(symbol, set(files))
        needs: dict[str, set[str]] = {f: set() for files in self._files_of.values() for f in files}
        for name, found in self._objects.items():
            # Nothing tells which unit of a merged object has a symbol, so they stay together.
            needed = set(self._files_of[name])
            for symbol in found.used:
                needed.update(strong.get(symbol) or weak.get(symbol, ()))
            for file in self._files_of[name]:
                needs[file] |= needed
        return needs

    def undefined_in(self, files: Collection[str]) -> set[str]:
        """Collect the symbols that these files use and that none of them defines."""
        objects = [each for name, each in self._objects.items() if self._files_of[name][0] in files]
        undefined = set().union(*(found.used for found in objects))
        for found in objects:
            undefined = undefined - found.strong - found.weak
        return undefined
