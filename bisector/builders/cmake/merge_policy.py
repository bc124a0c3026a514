"""Decide which units a quick build merges, by what that costs now and in the rest of the search.

A group is compiled again when any of its units changes. So a unit stays apart if it will change
where its neighbours do not, and a group that an earlier build has compiled is used as it is.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise
from operator import or_

from bisector.builders.cmake.merging import LARGEST_GROUP, MergePlan, MergeReport
from bisector.builders.costs import Costs, Group, with_folders
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Target
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.search.line import Line
from bisector.store.database import Database
from bisector.text import count

_RECORD, _MISLED = "merged builds", "merging has misled"
_LEAST_SECONDS = 10  # of a whole build: less is not worth a weaker kind of evidence
_REMEMBERED_BUILDS = 40
_CULPRITS = 16  # for which the rest of the search is played through
_OPEN_GROUPS = 6  # A unit may join one of the groups that its last neighbours are in.
_PROOFS_WEIGHT = 0.5
"""The proof can use a unit that was compiled apart. It comes after the first answer, so it counts
for less than a second of the search."""


@dataclass
class _Draft:
    """A group that is being filled."""

    files: list[str]
    shared_seconds: float
    own_seconds: float
    steps: int
    """A bit for each step of the imagined searches that changes what one of the files reads."""

    @property
    def cost(self) -> float:
        """The expected seconds of compiling it now, and after each change."""
        return (self.shared_seconds + self.own_seconds) * (1 + self.steps.bit_count() / _CULPRITS)

    def joined(self, other: "_Draft") -> "_Draft":
        shared = max(self.shared_seconds, other.shared_seconds)
        own = self.own_seconds + other.own_seconds
        return _Draft(self.files + other.files, shared, own, self.steps | other.steps)


class MergePolicy:
    """Clashes and compiled groups are remembered for the repository, whatever the issue."""

    def __init__(
        self,
        recipe: Recipe,
        database: Database,
        costs: Costs,
        project: str,
        repro_key: str,
        progress: Progress,
    ) -> None:
        assert recipe.build
        self._mode = recipe.build.merge
        self._own = f"{project} {repro_key}"
        # An output, a time or a build's error may all change when units are merged.
        is_unfit = recipe.repro.selected or database.get(_MISLED, self._own)
        if is_unfit or (self._mode == "auto" and recipe.build.slim is False):
            self._mode = False
        self._database, self._costs, self._project = database, costs, project
        self._progress = progress
        stored = database.get(_RECORD, project) or {}
        self._apart: set[str] = set(stored.get("apart", ()))
        self._flags: dict[str, str] = stored.get("flags", {})
        self._builds: list[tuple[str, bool, list[Group]]] = [
            (revision, is_clean, list(map(tuple, groups)))
            for revision, is_clean, groups in stored.get("builds", ())
        ]
        """The latest builds, oldest first: the target's key, whether it was clean, its groups."""
        self._largest = LARGEST_GROUP
        self._has_announced = False
        self.runs: list[Observation] = []
        """Those that this invocation has made on merged builds."""

    @property
    def is_merging(self) -> bool:
        if self._mode == "auto" and self._costs.units:
            return self._costs.whole_seconds() >= _LEAST_SECONDS
        return bool(self._mode)

    @property
    def latest_groups(self) -> tuple[Group, ...]:
        """Those of the last quick build, which the next is likely to resemble."""
        builds = reversed(self._builds) if self.is_merging else ()
        return next((tuple(groups) for _, is_clean, groups in builds if not is_clean), ())

    def plan(
        self, target: Target | None, line: tuple[CommitRange, Line] | None, excluded: frozenset[str]
    ) -> MergePlan | None:
        """Say how to merge a target's build. `line` is the one that the search is on, if any."""
        if not self.is_merging:
            return None
        files = self._costs.units.keys() - excluded
        groups = list(self.latest_groups)
        at = line[0].positions.get(target.key) if target and line else None
        if line and at is not None and self._flags:
            groups = self._cheapest(at, *line, files)
        elif target and any(key == target.commit and clean for key, clean, _ in self._builds):
            groups = [(file,) for file in files]  # A patch of a commit whose objects ccache has.
        has_worked = any(run.is_usable for run in self.runs)
        return MergePlan(tuple(groups), frozenset(self._apart), self._mode is True, has_worked)

    def record(self, observation: Observation, report: MergeReport, *, is_merged: bool) -> None:
        self.runs += [observation] if is_merged else []
        if report.false_outcome and self._mode:
            self._mode = False
            self._database.put(_MISLED, self._own, True)
            self._progress.say("The repro behaves otherwise on merged units: no more are merged.")
        if not (self._mode and report.groups):
            return
        if clashes := sorted(report.clashes - self._apart):
            self._progress.say(
                "These clash with their neighbours, and are compiled apart from now on: "
                f"{', '.join(clashes)}. A recipe can list them under `apart`."
            )
        merged = [group for group in report.groups if len(group) > 1]
        if merged and not self._has_announced:
            self._has_announced = True
            units, files = sum(map(len, merged)), count(len(merged), "file")
            self._progress.say(f"Quick builds merge units: {units} were compiled as {files}.")
        self._apart |= report.clashes
        self._flags |= report.flags
        self._largest = report.largest_group if report.flags else self._largest
        is_clean = observation.grade is not Grade.QUICK
        self._builds = [*self._builds, (observation.revision, is_clean, report.groups)]
        del self._builds[:-_REMEMBERED_BUILDS]
        record = {"apart": sorted(self._apart), "flags": self._flags, "builds": self._builds}
        self._database.put(_RECORD, self._project, record)

    def _cheapest(
        self, position: int, commits: CommitRange, line: Line, files: set[str]
    ) -> list[Group]:
        changes = self._changes(commits, files)
        earlier = [
            (_span(position, commits.positions[key]), groups)
            for key, _, groups in self._builds
            if key in commits.positions
        ]
        if not earlier:  # As inside a submodule, where the rest is what it was in the last build.
            merged = [group for group in self.latest_groups if len(group) > 1]
            earlier = [(_span(0, len(commits) - 1), merged)]
        at_hand = [
            [g for g in groups if files.issuperset(g) and not any(changes[f] & between for f in g)]
            for between, groups in earlier
        ]
        # Groups of two builds overlap, so the build that spares the most compiling comes first.
        at_hand.sort(key=lambda groups: -sum(self._costs.units[f][0] for g in groups for f in g))
        groups, rest = [], set(files)
        for group in chain(*at_hand):
            if rest.issuperset(group):
                groups.append(group)
                rest.difference_update(group)
        mergeable = rest & self._flags.keys() - self._apart
        return groups + self._group(mergeable, changes, position, line)

    def _changes(self, commits: CommitRange, files: Iterable[str]) -> dict[str, int]:
        """Give each unit a bit for each position whose commit changes what it reads."""
        changed: dict[str, int] = defaultdict(int)
        for position, paths in enumerate(commits.changes):
            for path in paths if position else ():
                changed[path] |= 1 << position
        reads = {file: with_folders(self._costs.units[file][1]) for file in files}
        return {
            file: reduce(or_, (changed[path] for path in paths if path in changed), 0)
            for file, paths in reads.items()
        }

    def _group(
        self, files: Collection[str], changes: dict[str, int], position: int, line: Line
    ) -> list[Group]:
        """Put each unit in the group of neighbours to which it adds least, or in a new one."""
        tried = [at for at, counted in line.tallies.items() if counted.usable]
        before = max((at for at in tried if at < position), default=0)
        after = min((at for at in tried if at > position), default=line.size - 1)
        changing = reduce(or_, changes.values(), 0)
        suspects = [at for at in range(before + 1, after + 1) if changing >> at & 1] or [after]
        culprits = [
            suspects[len(suspects) * (2 * n + 1) // (2 * _CULPRITS)] for n in range(_CULPRITS)
        ]
        steps = [
            _span(*pair)
            for culprit in culprits
            for pair in pairwise(_probes(position, suspects, culprit))
        ]
        to_proof = [_span(position, culprit - (position < culprit)) for culprit in culprits]
        drafts: dict[str, list[_Draft]] = defaultdict(list)
        apart = []
        for file in sorted(files, key=posixpath.split):
            seconds, changed = self._costs.units[file][0], changes[file]
            bits = sum(1 << number for number, step in enumerate(steps) if changed & step)
            shared = min(seconds, self._costs.shared_seconds)
            unit, alike = _Draft([file], shared, seconds - shared, bits), drafts[self._flags[file]]
            near = [each for each in alike[-_OPEN_GROUPS:] if len(each.files) < self._largest]
            best = min(near, key=lambda each: each.joined(unit).cost - each.cost, default=None)
            added = best.joined(unit).cost - best.cost if best else unit.cost
            lasts = sum(not changed & span for span in to_proof) / _CULPRITS
            merged = replace(unit, shared_seconds=0).cost
            if unit.cost - _PROOFS_WEIGHT * lasts * seconds < merged:
                apart.append((file,))
            elif best and added < unit.cost:
                alike.remove(best)
                alike.append(best.joined(unit))
            else:
                alike.append(unit)
        return apart + [tuple(each.files) for alike in drafts.values() for each in alike]


def _probes(first: int, suspects: Sequence[int], culprit: int) -> list[int]:
    """List in order the positions that halving would build, from a first one to the culprit."""
    probes, probe = {first, culprit - 1, culprit}, first
    while len(suspects := [at for at in suspects if (at <= probe) == (culprit <= probe)]) > 1:
        probes.add(probe := suspects[len(suspects) // 2 - 1])
    return sorted(probes)


def _span(one: int, other: int) -> int:
    """Set the bits of the commits that lie between the files of two positions."""
    return abs((2 << one) - (2 << other))
