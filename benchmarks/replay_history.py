"""A recorded history, its cases, and a ledger of what building its revisions would cost."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath

from bisector.search.pricing import Unit

LINK_SECONDS = 20.0
# One slim build of 158 units took 408 s, and 186 s as 18 merged files.
_MERGED_SHARE, _UNITS_A_FILE = 186 / 408, 158 / 18
RIGHT_HINTS = 6 / 16  # of public reports named a file that the fix then touched


@dataclass(frozen=True)
class Case:
    name: str
    changes: Sequence[frozenset[str]]  # for each position of the first-parent line
    culprit: int
    bug_is_new: bool
    files: Sequence[str]  # that the report names
    days: Sequence[str] = ()  # of the commits


def shared_seconds(seconds: Sequence[float], share: float) -> float:
    """Find the fixed time of headers which, as far as each unit has it, makes up a share of all."""
    low, high = 0.0, max(seconds)
    for _ in range(40):
        middle = (low + high) / 2
        is_enough = sum(min(each, middle) for each in seconds) > share * sum(seconds)
        low, high = (low, middle) if is_enough else (middle, high)
    return low


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


class History:
    """The tables of one folder: commits.tsv, changes.tsv, releases.tsv and units.tsv."""

    def __init__(self, folder: Path) -> None:
        commits = _rows(folder / "commits.tsv")
        self._parents = {row["commit"]: row["parents"].split() for row in commits}
        self._days = {row["commit"]: row.get("date", "") for row in commits}
        self._changed: dict[str, set[str]] = defaultdict(set)
        for row in _rows(folder / "changes.tsv"):
            self._changed[row["commit"]].add(row["path"])
        releases = _rows(folder / "releases.tsv")
        self._branch_points = list(dict.fromkeys(r["branched_from_master_at"] for r in releases))
        rows = _rows(folder / "units.tsv")
        self.units = [Unit(float(r["cpu_seconds"]), frozenset(r["reads"].split())) for r in rows]
        self.sources = [row["source"] for row in rows]
        self.needed = [i for i, row in enumerate(rows) if row["needed"] == "1"]
        self.inputs = frozenset().union(*(unit.reads for unit in self.units))

    def shared_by_unit(self) -> list[float]:
        """The seconds that each unit shares, such that merging saves what was measured."""
        share = (1 - _MERGED_SHARE) / (1 - 1 / _UNITS_A_FILE)
        most = shared_seconds([self.units[index].seconds for index in self.needed], share)
        return [min(unit.seconds, most) for unit in self.units]

    def recorded_cases(self, path: Path) -> list[Case]:
        cases = []
        for number, case in enumerate(json.loads(path.read_text(encoding="utf-8"))):
            line = self._line(case["old"], case["new"])
            culprit = self._arrival(case["commit"], line)
            name, bug_is_new = str(case.get("issue", number)), case.get("kind") == "first-bad"
            files = case.get("files", [])
            days = [self._days[commit] for commit in line]
            cases.append(Case(name, self._changes(line), culprit, bug_is_new, files, days))
        return cases

    def drawn_cases(self, count: int, seed: int) -> list[Case]:
        """Cases between neighbouring branch points, whose culprit is any change to native code.

        Each report names one file: as often as in public reports one that the culprit changed, and
        otherwise one that some other such commit changed.
        """
        rng = random.Random(seed)
        lines = [self._changes(self._line(*ends)) for ends in pairwise(self._branch_points)]
        folders = {PurePosixPath(path).parent for path in self.inputs if path.endswith(".cc")}
        suspects = []
        for changes in lines:
            native = {
                path
                for path in frozenset().union(*changes)
                if path in self.inputs
                or (path.endswith((".cc", ".h")) and PurePosixPath(path).parent in folders)
            }
            touched = {p: sorted(paths & native) for p, paths in enumerate(changes) if p}
            suspects.append({p: paths for p, paths in touched.items() if paths})
        cases = []
        for number in range(count):
            changes, touched = lines[number % len(lines)], suspects[number % len(lines)]
            culprit, other = rng.sample(list(touched), 2)
            named = rng.choice(touched[culprit if rng.random() < RIGHT_HINTS else other])
            cases.append(Case(f"drawn-{number}", changes, culprit, False, [named]))
        return cases

    def _line(self, old: str, new: str) -> list[str]:
        line = [new]
        while line[-1] != old:
            if not self._parents.get(line[-1]):
                raise ValueError(f"{old} is not on the first-parent line of {new}")
            line.append(self._parents[line[-1]][0])
        return line[::-1]

    def _changes(self, line: list[str]) -> list[frozenset[str]]:
        return [frozenset(self._changed[commit[:10]]) for commit in line]

    def _arrival(self, commit: str, line: list[str]) -> int:
        """The position of a commit, or of the merge that brought it to the line."""
        seen: set[str] = set()
        for position, tip in enumerate(line):
            stack = [tip]
            while stack:
                if (ancestor := stack.pop()) not in seen:
                    seen.add(ancestor)
                    stack += self._parents.get(ancestor, [])
            if commit in seen:
                if position:
                    return position
                break
        raise ValueError(f"{commit} is not between {line[0]} and {line[-1]}")


class Ledger:
    """Charges a unit once for each version of what it reads, and a link for each build.

    It shares no code with the product's `CostModel`, so a mistake there cannot flatter the score.
    """

    def __init__(self, units: Sequence[Unit], changes: Sequence[frozenset[str]]) -> None:
        self._units, self._changes = units, changes
        self._compiled: set[tuple[tuple[int, int], ...]] = set()
        self.seconds = 0.0

    def build(self, position: int, only: Sequence[int] | None = None) -> None:
        indexes = range(len(self._units)) if only is None else only
        self.build_groups(position, [[index] for index in indexes], [0] * len(self._units))

    def build_groups(
        self, position: int, groups: Sequence[Sequence[int]], shared: Sequence[float]
    ) -> None:
        """A group pays once for what its units share, and is compiled anew if one changes."""
        self.seconds += LINK_SECONDS
        for group in groups:
            versions = tuple((index, self._version(index, position)) for index in group)
            if versions not in self._compiled:
                self._compiled.add(versions)
                self.seconds += sum(self._units[index].seconds - shared[index] for index in group)
                self.seconds += max(shared[index] for index in group)

    def _version(self, index: int, position: int) -> int:
        while position and self._units[index].reads.isdisjoint(self._changes[position]):
            position -= 1
        return position
