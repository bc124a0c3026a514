"""A small C++ project whose history has the shape of a recorded one.

Every second unit of units.tsv becomes a source file that includes the same headers, is needed or
not as the table says, and keeps the compiler busy for a fixed share of its measured time. Every
commit between two branch points becomes a commit that changes the same files and submodules.

As in the real project, 55% of the time goes on templates that a unit shares with its neighbours,
one unit in ten clashes with the next, and the headers have comments.
"""

import csv
import random
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path

from benchmarks.replay_history import shared_seconds
from tests.support.history import History, Pin

RELEASES = ("1.4.0", "1.5.0")  # units.tsv was measured between their branch points
SUBMODULES = ("3rdparty/dmlc-core", "3rdparty/mkldnn", "3rdparty/tvm")
SIGNATURE = "Check failed: the result is wrong"
_BURNS_A_SECOND = 85  # with GCC 12 on an AMD EPYC
_OTHER_FILES = [f"other/{n}.txt" for n in range(200)]  # stand for all that no unit reads
_SHARED_SHARE = 0.55
_START_SECONDS = 0.025  # of the compiler, which merged units share too
_CLASHING_SHARE = 0.1
_CALLED = 3  # operators that a repro asks for by name

_CMAKE = """cmake_minimum_required(VERSION 3.13)
project(miniature CXX)
set(CMAKE_CXX_STANDARD 17)
include_directories(.)
add_library(net SHARED registry.cc core.cc
{sources})
add_executable(driver driver.cc)
target_link_libraries(driver net)
"""
_REGISTRY_H = """#pragma once
struct Operator {
  Operator(const char* name, int (*run)());
  const char* name;
  int (*run)();
  Operator* next;
};
int core();
constexpr unsigned burn(unsigned x) {
  for (unsigned i = 0; i < 10000; ++i) x = x * 31 + i;
  return x;
}
template <unsigned N> constexpr unsigned shared = burn(N);
namespace dense { struct Shape {}; }
namespace sparse { struct Shape {}; }
/* Enters an operator. For example:
 *   REGISTER_OP(add)
 *   .include("ElementwiseOpAttr");
 */
#define REGISTER_OP(name) static Operator entry_##name(#name, name)
"""
_REGISTRY = """#include "registry.h"
Operator* operators;
Operator::Operator(const char* name, int (*run)()) : name(name), run(run), next(operators) {
  operators = this;
}
"""
_DRIVER = f"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "registry.h"
extern Operator* operators;
int main(int count, char** words) {{
  int faults = core();
  for (int i = 2; i < count; ++i) {{
    Operator* op = operators;
    while (op && strcmp(op->name, words[i])) op = op->next;
    if (!op) return printf("Cannot find operator %s\\n", words[i]), 2;
    faults |= op->run();
  }}
  return faults >> atoi(words[1]) & 1 ? puts("{SIGNATURE}"), 1 : 0;
}}
"""


@dataclass(frozen=True)
class Source:
    path: str
    seconds: float
    needed: bool
    reads: frozenset[str]
    shared_seconds: float = 0
    clash: str = ""
    """Code that does not compile in one file with a neighbour's."""

    @property
    def name(self) -> str:
        return re.sub(r"\W|^(?=\d)", "_", self.path.rpartition(".")[0])

    @property
    def is_operator(self) -> bool:
        return self.path.startswith("src/operator/")


@dataclass(frozen=True)
class Issue:
    arguments: list[str]  # of the driver
    culprit: str


@dataclass(frozen=True)
class Project:
    folder: Path
    commits: list[str]
    sources: list[Source]
    issues: list[Issue]
    changes: list[dict[str, str]]

    def units_changed_by(self, commit: str) -> int:
        paths = self.changes[self.commits.index(commit)]
        return sum(not source.reads.isdisjoint(paths) for source in self.sources)


@dataclass(frozen=True)
class Draw:
    """Two issues, whose repros share all operators but one that the first can do without."""

    sources: list[Source]
    changes: list[dict[str, str]]
    core: list[Source]  # runs in every repro
    repros: list[list[Source]]  # the operators that each calls by name
    faults: list[tuple[int, str]]  # each one's position and file


def draw(data: Path, seed: int) -> Draw:
    rng = random.Random(seed)
    sources = _sample(_table(data / "units.tsv"), rng)
    changes = _changes(data)
    operators = [source for source in sources if source.is_operator]
    called = rng.sample([source for source in operators if source.needed], _CALLED)
    another = rng.choice([source for source in operators if not source.needed])
    repros = [called, [*called[1:], another]]
    core = [source for source in sources if source.needed and source not in called]
    faults = [_draw_fault(changes, [*core, *repro], rng) for repro in repros]
    return Draw(sources, changes, core, repros, faults)


def generate(drawn: Draw, folder: Path, scale: float) -> Project:
    writer, later = _Writer(folder, drawn.sources, drawn.core, scale), drawn.changes[1:]
    # A source arrives when the record adds it, unless a repro needs it.
    added = {path for paths in later for path, status in paths.items() if status == "A"}
    commits = [writer.start(added - {source.path for source in chain(drawn.core, *drawn.repros)})]
    for position, paths in enumerate(later, 1):
        planted = {bit: path for bit, (at, path) in enumerate(drawn.faults) if at == position}
        commits.append(writer.change(paths, planted))
    writer.done()
    issues = [
        Issue([str(bit), *(source.name for source in repro)], commits[drawn.faults[bit][0]])
        for bit, repro in enumerate(drawn.repros)
    ]
    return Project(writer.history.folder, commits, drawn.sources, issues, drawn.changes)


def _table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def _sample(rows: list[dict[str, str]], rng: random.Random) -> list[Source]:
    """One of each two that are alike in need and cost, which keeps the proportions."""
    rows = sorted(rows, key=lambda row: (row["needed"], float(row["cpu_seconds"])))
    chosen = [rng.choice(rows[start : start + 2]) for start in range(0, len(rows), 2)]
    sources = [
        Source(
            r["source"], float(r["cpu_seconds"]), r["needed"] == "1", frozenset(r["reads"].split())
        )
        for r in chosen
    ]
    return _with_clashes(_with_shared_time(sorted(sources, key=lambda source: source.path)))


def _with_shared_time(sources: list[Source]) -> list[Source]:
    """The units of one top folder have the same headers, which take a fixed time."""
    folders = [list(each) for _, each in groupby(sources, lambda s: s.path.partition("/")[0])]
    return [
        replace(source, shared_seconds=min(source.seconds, most))
        for folder in folders
        for most in [shared_seconds([source.seconds for source in folder], _SHARED_SHARE)]
        for source in folder
    ]


def _with_clashes(sources: list[Source]) -> list[Source]:
    """Half of the clashes are a name in two unnamed namespaces, and half a `using namespace`.

    A unit clashes with the next that is as needed as itself, so slim builds meet them all the same.
    """
    clashes = {}
    ordered = sorted(sources, key=lambda source: source.needed)
    for number, start in enumerate(range(3, len(ordered) - 1, round(1 / _CLASHING_SHARE))):
        pair = ordered[start : start + 2]
        for source, kind in zip(pair, ("dense", "sparse"), strict=True):
            unnamed = f"namespace {{\nint limit{number} = 0;\n}}"
            using = f"using namespace {kind};\nShape {source.name}_shape;"
            clashes[source.path] = using if number % 2 else unnamed
    return [replace(source, clash=clashes.get(source.path, "")) for source in sources]


@cache
def _changes(data: Path) -> list[dict[str, str]]:
    """For each commit of the first-parent line, the status of each path that it changed."""
    points = {r["release"]: r["branched_from_master_at"] for r in _table(data / "releases.tsv")}
    parents = {row["commit"]: row["parents"].split() for row in _table(data / "commits.tsv")}
    changed: dict[str, dict[str, str]] = defaultdict(dict)
    for row in _table(data / "changes.tsv"):
        changed[row["commit"]][row["path"]] = row["status"]
    line = [points[RELEASES[1]]]
    while line[-1] != points[RELEASES[0]]:
        line.append(parents[line[-1]][0])
    return [changed[commit[:10]] for commit in reversed(line)]


def _draw_fault(
    changes: list[dict[str, str]], running: list[Source], rng: random.Random
) -> tuple[int, str]:
    """Any commit that changes a file which the running code reads, and one such file."""
    read = {path for source in running for path in source.reads} - set(SUBMODULES)
    position = rng.choice([at for at, paths in enumerate(changes) if at and read & paths.keys()])
    return position, rng.choice(sorted(read & changes[position].keys()))


class _Writer:
    def __init__(
        self, folder: Path, sources: list[Source], core: list[Source], scale: float
    ) -> None:
        self.history = History(folder / "project")
        self._submodules = {path: History(folder / Path(path).name) for path in SUBMODULES}
        self._sources = {source.path: source for source in sources}
        self._headers = {p for source in sources for p in source.reads} - self._sources.keys()
        self._core = core
        self._scale = scale
        self._versions: Counter[str] = Counter()
        self._faults: dict[int, str] = {}
        self._absent: set[str] = set()

    def start(self, absent: set[str]) -> str:
        self._absent = absent & self._sources.keys()
        inner = tuple(f"{path}/" for path in SUBMODULES)
        paths = (self._sources.keys() | self._headers) - self._absent
        files = {path: self._content(path) for path in sorted(paths) if not path.startswith(inner)}
        files |= {"registry.h": _REGISTRY_H, "registry.cc": _REGISTRY, "driver.cc": _DRIVER}
        files |= {"CMakeLists.txt": self._cmake(), "core.cc": self._core_source()}
        return self.history.commit("Start", files | dict.fromkeys(_OTHER_FILES, "\n"))

    def change(self, paths: Collection[str], faults: dict[int, str]) -> str:
        self._faults |= faults
        files = {}
        for path in sorted(paths):
            self._versions[path] += 1
            if path in self._sources or path in self._headers:
                files[path] = self._content(path)
            else:
                files[_OTHER_FILES[zlib.crc32(path.encode()) % len(_OTHER_FILES)]] = (
                    f"{path} {self._versions[path]}\n"
                )
        if "CMakeLists.txt" in paths or self._absent.intersection(paths):
            self._absent.difference_update(paths)
            files["CMakeLists.txt"] = self._cmake()
        return self.history.commit("Change something", files)

    def done(self) -> None:
        for history in (*self._submodules.values(), self.history):
            history.done()

    def _content(self, path: str) -> str | Pin:
        if path not in SUBMODULES:
            return self._text(path)
        own = [source for source in self._sources if source.startswith(f"{path}/")]
        files = {source.removeprefix(f"{path}/"): self._text(source) for source in own}
        submodule = self._submodules[path]
        return submodule.pin(submodule.commit("Go on", files | {"all.h": self._text(path)}))

    def _text(self, path: str) -> str:
        own = [f"static_assert({self._versions[path]} >= 0);"]
        own += [f"#define FAULT_{bit}" for bit, file in self._faults.items() if file == path]
        if not (source := self._sources.get(path)):
            comment = f'/* {path}\n *   .include("ElementwiseOpAttr");\n */'
            return "\n".join(["#pragma once", comment, *own, ""])
        included = ["registry.h", *sorted(source.reads - self._sources.keys())]
        rows = [f'#include "{p}{"/all.h" * (p in SUBMODULES)}"' for p in included] + own
        shared = source.shared_seconds * self._scale - _START_SECONDS
        rows += [
            f"static_assert(shared<{n}> != 1);" for n in range(round(shared * _BURNS_A_SECOND))
        ]
        burns = round((source.seconds - source.shared_seconds) * self._scale * _BURNS_A_SECOND)
        seed = zlib.crc32(path.encode()) // 2  # The compiler remembers a call with equal arguments.
        rows += [f"static_assert(burn({seed + n}) != 1);" for n in range(burns)]
        rows += [source.clash, f"int {source.name}() {{", "  return 0"]
        rows += [f"#ifdef FAULT_{bit}\n  | {1 << bit}\n#endif" for bit in range(2)]
        rows += [";}", f"REGISTER_OP({source.name});" * source.is_operator]
        return "\n".join([*rows, ""])

    def _cmake(self) -> str:
        listed = "\n".join(sorted(self._sources.keys() - self._absent))
        return f"# {self._versions['CMakeLists.txt']}\n" + _CMAKE.format(sources=listed)

    def _core_source(self) -> str:
        names = [source.name for source in self._core]
        calls = " | ".join(f"{name}()" for name in names)
        return "".join(f"int {name}();\n" for name in names) + f"int core() {{ return {calls}; }}\n"
