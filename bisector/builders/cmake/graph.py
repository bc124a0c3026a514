"""The build graph, read from the build.ninja that CMake wrote, and a slim or merged copy of it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from bisector.builders.cmake.source_text import closure
from bisector.store.files import digest

_WORD = re.compile(r"(?:\$.|[^\s$:])+|:")
_OWN_PLACES = ("  DEP_FILE = ", "  OBJECT_FILE_DIR = ")
_SEPARATORS = ("|", "||", "|@")
GENERATED = ""
"""Stands for all generated sources, which are never left out."""


@dataclass(frozen=True)
class Edge:
    """One `build` statement, in Ninja's own spelling."""

    row: int
    outputs: list[str]
    rule: str
    inputs: list[str]


@dataclass(frozen=True)
class MergedObject:
    """An object that stands for several others. Paths start at the build folder."""

    name: str
    source: str
    """The file that includes `files`, which lie in the checkout."""
    files: tuple[str, ...]
    replaces: tuple[str, ...]


class Graph:
    def __init__(self, build: Path, source: Path) -> None:
        self._build = build
        self._rows = os.fsdecode((build / "build.ninja").read_bytes()).split("\n")
        self._edges = [
            _edge(n, row) for n, row in enumerate(self._rows) if row.startswith("build ")
        ]
        self._maker = {output: edge for edge in self._edges for output in edge.outputs}

        real = cache(os.path.realpath)  # An include folder may be a link into a submodule.

        @cache
        def in_source(path: str) -> str | None:
            folder, name = os.path.split(os.path.join(build, path))  # noqa: PTH118
            whole = os.path.normpath(f"{real(folder)}/{name}")
            return whole.removeprefix(f"{source}/") if whole.startswith(f"{source}/") else None

        self.in_source = in_source
        self._mergeable = cache(self._find_mergeable)
        self._source_of = {
            edge.outputs[0]: in_source(_plain(edge.inputs[0]))
            for edge in self._edges
            if "_COMPILER" in edge.rule and edge.inputs
        }

    def is_object(self, output: str) -> bool:
        return _spelled(output) in self._source_of

    def units(
        self, targets: Iterable[str], excluded: Collection[str] = ()
    ) -> dict[str, str | None]:
        """The objects that the targets need, each with its source file unless that is generated."""
        reached = self._reach(targets, excluded)
        return {_plain(name): file for name, file in self._source_of.items() if name in reached}

    def declared_inputs(self, targets: Iterable[str], excluded: Collection[str]) -> set[str]:
        found = (self.in_source(_plain(name)) for name in self._reach(targets, excluded))
        return set(filter(None, found))

    def objects_with_declared_inputs(self) -> list[str]:
        """The objects that depend on more than their source, as with CMake's OBJECT_DEPENDS."""
        return [
            _plain(edge.outputs[0])
            for edge in self._edges
            if edge.outputs[0] in self._source_of and "|" in edge.inputs
        ]

    def links(self) -> set[str]:
        return {_plain(edge.outputs[0]) for edge in self._edges if "_LINKER" in edge.rule}

    def linked(self, kind: str, targets: Iterable[str]) -> dict[str, set[str]]:
        """Map each EXECUTABLE or SHARED_LIBRARY that the targets need to its own source files."""
        reached = self._reach(targets, ())
        return {
            _plain(edge.outputs[0]): set(filter(None, map(self._source_of.get, edge.inputs)))
            for edge in self._edges
            if f"_{kind}_LINKER" in edge.rule and edge.outputs[0] in reached
        }

    def generators(self, targets: Iterable[str]) -> set[str]:
        """Find the source files of the programs that must run before some unit can be compiled."""

        def used_by(name: str) -> Iterable[str]:
            if not (edge := self._maker.get(name)):
                return ()
            # A custom command also waits for its target's libraries, which it does not use.
            return edge.inputs if edge.rule == "phony" else takewhile("||".__ne__, edge.inputs)

        objects = self._reach(targets, ()) & self._source_of.keys()
        reached = closure((name for each in objects for name in self._maker[each].inputs), used_by)
        return set(filter(None, map(self._source_of.get, reached)))

    def flags(self, targets: Iterable[str], languages: Collection[str]) -> dict[str, str]:
        """Give the source files keys that are equal if they are compiled and linked alike."""
        return {
            file: "\n".join(sorted(objects))
            for file, objects in self._mergeable(tuple(targets)).items()
            if all(key.partition("_")[0] in languages for key in objects)
        }

    def alike_objects(self, targets: Iterable[str], files: Iterable[str]) -> list[tuple[str, ...]]:
        """List the objects of files with equal flags, once for each target that compiles them."""
        objects = [self._mergeable(tuple(targets))[file] for file in files]
        return [tuple(each[key] for each in objects) for key in sorted(objects[0])]

    def _find_mergeable(self, targets: tuple[str, ...]) -> dict[str, dict[str, str]]:
        users = defaultdict(list)
        for edge in self._edges:
            explicit = set(takewhile(lambda name: name not in _SEPARATORS, edge.inputs))
            # Any other step has the object's name in its command too.
            takes_any = edge.rule == "phony" or "_LINKER" in edge.rule
            for name in self._source_of.keys() & edge.inputs:
                users[name].append(edge.outputs[0] if takes_any and name in explicit else name)
        objects: dict[str, dict[str, str]] = defaultdict(dict)
        for name, file in self.units(targets).items():
            edge = self._maker[_spelled(name)]
            if file:
                settings = [row for row in self._variables(edge) if not row.startswith(_OWN_PLACES)]
                rest = [*edge.outputs[1:], *edge.inputs[1:], *users[edge.outputs[0]]]
                objects[file][f"{edge.rule} {digest(settings, rest)}"] = name
        return objects

    def _variables(self, edge: Edge) -> list[str]:
        rows = (self._rows[row] for row in range(edge.row + 1, len(self._rows)))
        return list(takewhile(lambda row: row.startswith("  "), rows))

    def rewritten(
        self, excluded: Collection[str], merged: Collection[MergedObject], *, thin: bool = False
    ) -> tuple[bytes, list[str]]:
        """Return a manifest that links without these sources, and the programs that it leaves out.

        With `thin`, a static library only names its objects, so it works in this folder alone.
        """
        rows, left_out = self._with_thin_archives() if thin else list(self._rows), []
        stand_ins = {_spelled(old): each.name for each in merged for old in each.replaces}
        for edge in self._edges:
            inputs = [name for name in edge.inputs if self._source_of.get(name) not in excluded]
            if len(inputs) == len(edge.inputs) and stand_ins.keys().isdisjoint(inputs):
                continue
            rule = edge.rule
            is_empty = not any(name in self._source_of for name in inputs)
            if is_empty and "_LINKER" in rule and "STATIC" not in rule:
                rule, inputs = "phony", []
                left_out.append(_plain(edge.outputs[0]))
            linked = _with_stand_ins(inputs, stand_ins)
            rows[edge.row] = " ".join(["build", *edge.outputs, ":", rule, *linked])
            # A linker may list its inputs for Ninja, which would compile the last link's again.
            rows[edge.row] += "\n  deps =\n  depfile ="
            _forget_libraries(rows, edge.row, set(edge.inputs).difference(inputs))
        for each in merged:
            edge = self._maker[_spelled(each.replaces[0])]
            rows.append(
                " ".join(["build", each.name, ":", edge.rule, each.source, *edge.inputs[1:]])
            )
            variables = dict(row[2:].partition(" = ")[::2] for row in self._variables(edge))
            flags = _merged_flags(variables.get("FLAGS", ""))
            variables |= {"DEP_FILE": f"{each.name}.d", "FLAGS": flags}
            rows += [f"  {name} = {value}" for name, value in variables.items()]
        return os.fsencode("\n".join([*rows, ""])), left_out

    def _with_thin_archives(self) -> list[str]:
        rows = list(self._rows)
        for edge in self._edges:
            if "STATIC_LIBRARY" in edge.rule and "  POST_BUILD = :" not in self._variables(edge):
                return rows  # That step may copy the library elsewhere.
        for number, row in enumerate(rows):
            if row.startswith("include ") and row.endswith("rules.ninja"):
                rules = os.fsdecode((self._build / _plain(row.partition(" ")[2])).read_bytes())
                rows[number] = rules.replace(" qc $TARGET_FILE ", " qcT $TARGET_FILE ")
        return rows

    def _reach(self, targets: Iterable[str], excluded: Collection[str]) -> set[str]:
        def inputs_of(name: str) -> list[str]:
            inputs = self._maker[name].inputs if name in self._maker else ()
            return [each for each in inputs if self._source_of.get(each) not in excluded]

        return closure(map(_spelled, targets), inputs_of).difference(_SEPARATORS)


def _merged_flags(flags: str) -> str:
    # Backtraces need only the line tables, which cost little beside types and variables.
    flags = re.sub(r"(?<!\S)-g(gdb)?[23]?(?!\S)", "-g1", flags)
    # Merging brings warnings of its own, which -Werror would make errors.
    # A clash ends the compile at once, as the rest would be in vain.
    return f"{flags} -w -Wfatal-errors"


def _with_stand_ins(inputs: list[str], stand_ins: dict[str, str]) -> list[str]:
    """Put each merged object where the first of its units stood, as order decides start-up."""
    linked, placed = [], set()
    for name in inputs:
        if (stand_in := stand_ins.get(name)) not in placed:
            linked.append(stand_in or name)
            placed.update([stand_in] if stand_in else [])
    return linked


def _forget_libraries(rows: list[str], start: int, objects: set[str]) -> None:
    """Objects that were given to `target_link_libraries` also stand among a link's variables."""
    for row in takewhile(lambda row: rows[row].startswith("  "), range(start + 1, len(rows))):
        if rows[row].startswith("  LINK_LIBRARIES = "):
            words = rows[row].split(" ")
            rows[row] = " ".join(word for word in words if _canonical(word) not in objects)


def _edge(row: int, text: str) -> Edge:
    words = _WORD.findall(_canonical(text))[1:]
    colon = words.index(":")
    return Edge(row, words[:colon], words[colon + 1], words[colon + 2 :])


def _canonical(text: str) -> str:
    """CMake 4 spells some objects in two ways, which are one to Ninja."""
    return text.replace("/./", "/")


def _plain(name: str) -> str:
    return re.sub(r"\$([ :$])", r"\1", name) if "$" in name else name


def _spelled(path: str) -> str:
    return re.sub(r"([ :$])", r"$\1", path)
