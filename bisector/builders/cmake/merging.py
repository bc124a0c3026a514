"""Compile neighbouring units as one file that includes them all.

Much of a unit's time goes on headers and templates that its neighbours compile again. Merged code
may behave otherwise than the project's own build, so it only ever steers a search.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from bisector.builders.cmake.graph import Graph, MergedObject
from bisector.builders.cmake.patterns import Patterns
from bisector.builders.cmake.source_text import Headers, Scope
from bisector.builders.cmake.tools import Tools
from bisector.builders.costs import Group
from bisector.model import Outcome
from bisector.sandbox.capacity import available_memory
from bisector.store.files import digest

LARGEST_GROUP = 20
_UNITS_THAT_DOUBLE_THE_MEMORY = 20  # Measured: 1.2 GB at most apart, and 2.3 GB merged.
_FEWEST_UNITS = 12
_MOST_FAILURES = 4  # of one group, before all its units are compiled apart
_MOST_SUSPECTS = 2
_FOLDER = "CMakeFiles/merged"


@dataclass(frozen=True)
class MergePlan:
    """What the planner asks for. Units that it does not list are grouped by where they lie."""

    groups: tuple[Group, ...] = ()
    apart: frozenset[str] = frozenset()
    """Units that have clashed with others."""
    is_forced: bool = False
    """Merge C too, whose headers are cheap, and however small the project is."""
    has_worked: bool = False
    """Whether the repro has passed or shown the bug on some merged build."""


@dataclass
class MergeReport:
    """What a build tells the planner."""

    groups: list[Group] = field(default_factory=list)
    """All units of the last build that worked."""
    flags: dict[str, str] = field(default_factory=dict)
    """For each unit that can be merged, a key that is equal for those that it can join."""
    largest_group: int = LARGEST_GROUP
    clashes: set[str] = field(default_factory=set)
    false_outcome: Outcome | None = None
    """What the merged build showed, if it was otherwise with the units compiled apart."""


class Merger:
    """Groups the units for the builds of one probe, and keeps those groups while a build grows."""

    def __init__(self, plan: MergePlan) -> None:
        self.report = MergeReport()
        self._plan = plan
        self._groups: list[Group] = []
        self._scopes: dict[str, Scope] = {}
        self._failures: dict[str, int] = defaultdict(int)

    def merge(self, tools: Tools, graph: Graph, files: Collection[str]) -> list[MergedObject]:
        """Group these source files, and write a file for each group of several."""
        self._group(tools, graph, set(files).difference(*self._groups))
        merged = []
        for whole_group in self._groups:
            group = tuple(file for file in whole_group if file in files)
            if len(group) > 1:
                source = self._write(tools, group)
                for number, objects in enumerate(graph.alike_objects(tools.targets, group)):
                    merged.append(MergedObject(f"{source}.{number}.o", source, group, objects))
        return merged

    def separate(self, merged: MergedObject, errors: str) -> set[str]:
        """Take out of a group the units that its errors point at, and return them."""
        first = merged.files[0]
        self._failures[first] += 1
        blamed = self._blame(merged.files, errors)
        if not blamed or self._failures[first] > _MOST_FAILURES:
            blamed = set(merged.files)
        self.set_apart(blamed)
        return blamed

    def set_apart(self, files: Collection[str]) -> None:
        self._groups = [tuple(file for file in each if file not in files) for each in self._groups]
        self._groups += [(file,) for file in files]

    def _blame(self, group: Group, errors: str) -> set[str]:
        """Find the unit in which each error arose, and what may have spoilt it."""
        blamed, current = set(), None
        for line in errors.splitlines():
            current = next((file for file in group if f"/{file}:" in line), current)
            if current and re.search(r"\berror\b:", line):
                blamed.add(current)
                # A `using namespace` spoils later units, and no error names it.
                usings, earlier = self._scopes[current].usings, group[: group.index(current)]
                suspects = [file for file in earlier if self._scopes[file].usings - usings]
                if "ambiguous" in line and len(suspects) <= _MOST_SUSPECTS:
                    blamed.update(suspects)
        return blamed

    def _group(self, tools: Tools, graph: Graph, files: set[str]) -> None:
        flags = self._mergeable(tools, graph, files)
        self.report.flags |= flags
        spare_memory = available_memory() / tools.jobs / tools.job.settings.memory_per_job - 1
        largest = min(LARGEST_GROUP, int(_UNITS_THAT_DOUBLE_THE_MEMORY * spare_memory))
        # Fewer files than cores would save CPU time, and make the user wait longer.
        largest = max(min(largest, -(-len(self.report.flags) // tools.jobs)), 1)
        self.report.largest_group = largest
        rest = set(files)
        headers = Headers(tools.job.sources.folder, tools.job.sources.files)
        for planned in self._plan.groups:
            alike = [file for file in planned if file in flags and file in rest]
            if group := self._compatible(alike, flags, largest, headers):
                self._groups.append(group)
                rest.difference_update(group)
        waiting = sorted(rest & flags.keys(), key=lambda file: (flags[file], posixpath.split(file)))
        while waiting:
            group = self._compatible(waiting[: 2 * largest], flags, largest, headers)
            self._groups.append(group)
            waiting = [file for file in waiting if file not in group]
        self._groups += [(file,) for file in files.difference(*self._groups)]

    def _mergeable(self, tools: Tools, graph: Graph, files: set[str]) -> dict[str, str]:
        languages = ("CXX", "C") if self._plan.is_forced else ("CXX",)
        flags = graph.flags(tools.targets, languages)
        if len(flags) < _FEWEST_UNITS and not self._plan.is_forced:
            return {}
        files = files & flags.keys() - self._plan.apart
        mergeable = {}
        for file in files - Patterns(tuple(tools.job.settings.apart)).select(files):
            path = tools.job.sources.folder / file
            if path.is_file() and not re.search(r'["\\\n]', str(path)):
                self._scopes[file] = scope = Scope.of(path.read_text(errors="replace"))
                if not scope.configures_headers:
                    # What lies in another top folder is mostly another project's code.
                    mergeable[file] = digest(flags[file], file.rpartition("/")[0].split("/")[0])
        return mergeable

    def _compatible(
        self, files: Iterable[str], flags: Mapping[str, str], largest: int, headers: Headers
    ) -> Group:
        """Take the first file, and those with its flags whose names are free or can be changed."""
        group: list[str] = []
        names: set[str] = set()
        for file in files:
            scope = self._scopes[file]
            has_room = not group or (len(group) < largest and flags[file] == flags[group[0]])
            taken = names & scope.private_names
            if has_room and not (taken & scope.members or headers.mention(taken, file, group)):
                group.append(file)
                names |= scope.private_names
        return tuple(group)

    def _write(self, tools: Tools, group: Group) -> str:
        """Each unit's macros end with it, and a private name that is taken gets a number."""
        lines = []
        names: set[str] = set()
        for number, file in enumerate(group):
            scope = self._scopes[file]
            taken = sorted(names & scope.private_names)
            names |= scope.private_names
            macros = sorted(scope.macros.union(taken))
            lines += [f'#pragma push_macro("{name}")' for name in macros]
            lines += [f"#define {name} {name}_merged{number}" for name in taken]
            lines.append(f'#include "{tools.job.sources.folder / file}"')
            lines += [f'#pragma pop_macro("{name}")' for name in macros]
        text = "".join(f"{line}\n" for line in lines)
        name = f"{_FOLDER}/{digest(text)}{posixpath.splitext(group[0])[1]}"
        if not (tools.folder / name).exists():
            (tools.folder / _FOLDER).mkdir(exist_ok=True)
            (tools.folder / name).write_bytes(os.fsencode(text))
        return name


def remove_others(tools: Tools, merged: Iterable[MergedObject]) -> None:
    """Remove what earlier groups have left in the build folder. ccache still has their objects."""
    wanted = {posixpath.basename(each.source).partition(".")[0] for each in merged}
    for file in (tools.folder / _FOLDER).glob("*"):
        if file.name.partition(".")[0] not in wanted:
            file.unlink()
