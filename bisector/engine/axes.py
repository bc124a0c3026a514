"""What is searched: revisions in order, and what lies inside a step from one to another.

An axis knows its history, and nothing of how a run is judged.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from posixpath import basename
from typing import NamedTuple, Protocol, Self

from bisector.git.backports import reverts_and_reapplications
from bisector.git.changes import ConflictError, apply_change, commit_files
from bisector.git.project import Project
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.git.repository import Repository
from bisector.model import Target
from bisector.search.priors import is_documentation

_MOST_CONFLICTS = 5
_READ_AT_ONCE = 2000  # commits


class Axis(Protocol):
    """Targets from the older end to the newer one, both included."""

    @property
    def bug_is_new(self) -> bool:
        """True when the last target should have the bug, and False when the first should."""

    @property
    def role(self) -> str | None:
        """Why it is searched, such as "line" or "merge". None for a check on the side."""

    @property
    def label(self) -> str: ...

    @property
    def positions(self) -> Mapping[str, int]:
        """The position of each target, by its key."""

    @property
    def good_end(self) -> Target: ...

    @property
    def bad_end(self) -> Target: ...

    def __len__(self) -> int: ...

    def __getitem__(self, position: int) -> Target: ...

    def only(self, positions: Sequence[int]) -> Self:
        """Make the same axis with just these positions."""

    def pair(self, before: int, after: int) -> Self:
        """Make an axis of two positions, for a check on the side."""

    def candidates(self, before: int, after: int) -> list[str]:
        """Name everything that may have made a change between two positions."""

    def look_inside(self, before: int, after: int) -> Iterator["Part"]:
        """Yield the parts that move between two neighbours, and have histories of their own."""


class Part(NamedTuple):
    """A part that a step moves, such as a submodule, with its versions from old to new."""

    name: str
    in_before: Axis
    """Its versions within the revision before the step."""
    in_after: Axis | None = None
    """The same within the revision after it. None if the step changes nothing else."""
    is_adapted_to: bool = False
    """Whether the step also changes code that uses it, so that neither may build alone."""


@dataclass(frozen=True, eq=False)
class TargetAxis:
    """An axis of any targets. A subclass says what lies inside its steps."""

    targets: Sequence[Target]
    bug_is_new: bool = True
    role: str | None = None
    label: str = ""

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, position: int) -> Target:
        return self.targets[position]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {target.key: position for position, target in enumerate(self.targets)}

    @property
    def good_end(self) -> Target:
        return self[0 if self.bug_is_new else -1]

    @property
    def bad_end(self) -> Target:
        return self[-1 if self.bug_is_new else 0]

    def only(self, positions: Sequence[int]) -> Self:
        return replace(self, targets=[self[position] for position in positions])

    def pair(self, before: int, after: int) -> Self:
        return replace(self.only([before, after]), role=None)

    def candidates(self, before: int, after: int) -> list[str]:
        return [self[position].key for position in range(before + 1, after + 1)]

    def look_inside(self, before: int, after: int) -> Iterator[Part]:
        return iter(())


class Merged(NamedTuple):
    """A branch that a commit of an axis merges."""

    previous: str
    """The commit before the merge on the axis."""
    merge: str
    tip: str


class Applied(NamedTuple):
    """A change, made on top of another commit."""

    commit: str | None
    """None if that changes nothing."""
    conflicts: tuple[str, ...] = ()
    """The files that it had to leave as they were."""


@dataclass(frozen=True, eq=False)
class CommitAxis(CommitRange):
    """Commits along first parents, in the repository or in one of its submodules."""

    project: Project = field(kw_only=True)
    vouched_ends: frozenset[str] = frozenset()
    """Those of its ends whose states follow from the user's word, a release or an outer axis."""
    also_good: tuple[str, ...] = ()
    """Further good ends. As under git, none of their ancestors is the first bad commit."""

    def only(self, positions: Sequence[int]) -> Self:
        return replace(self, hashes=[self.hashes[at] for at in positions], has_given_ends=False)

    def pair(self, before: int, after: int) -> Self:
        return self.between(self.hashes[before], self.hashes[after])

    def between(self, before: str, after: str) -> Self:
        return type(self)(self.location, [before, after], self.bug_is_new, project=self.project)

    def since(self, commit: str) -> Self:
        """Make the axis from a commit on any merged branch to the same newer end."""
        hashes = self.repository.line(commit, self.hashes[-1])
        return replace(self.pair(0, -1), hashes=hashes, role=self.role, label=self.label)

    def with_made_commit(self, base: str, made: str, host: Target | None = None) -> Self:
        """Pair a commit with a child that bisector has made of it, in this or another host."""
        path, first = self.location.path, host or self.location.target(base)
        second = replace(first, patched=made)
        if path:
            others = tuple(pin for pin in first.pins if pin[0] != path)
            second = replace(first, pins=others).with_pin(path, made)
        location = replace(self.location, known={base: first, made: second})
        return replace(self.between(base, made), location=location)

    def goes_forward(self, before: int, after: int) -> bool:
        """False where the axis runs back to a fork, or a submodule is rolled back."""
        return self.repository.is_ancestor(self.hashes[before], self.hashes[after])

    def candidates(self, before: int, after: int, cleared: Sequence[str] = ()) -> list[str]:
        """A merged commit stays a candidate until it or a descendant is cleared."""
        old, new = self.hashes[before], self.hashes[after]
        if not self.goes_forward(before, after):
            return self.repository.differing(old, new)
        found = self.repository.between(old, new, *(f"^{commit}" for commit in cleared))
        if self.also_good and len(found) > 1:
            ruled_out = (f"^{commit}" for commit in [*cleared, *self.also_good])
            found = self.repository.between(old, new, *ruled_out)
        return found

    def merged(self, before: int, after: int) -> list[Merged]:
        """List the branches that are merged between two positions."""
        commits = self.hashes[before : after + 1]
        return [
            Merged(previous, facts.commit, tip)
            for previous, facts in zip(commits, self.repository.describe(commits[1:]), strict=False)
            for tip in facts.parents
            if tip != previous and not self.repository.is_ancestor(tip, previous)
        ]

    def branch(self, before: int, merged: Merged) -> Self | None:
        """Make the axis of a merged branch. None if it has no two commits to compare."""
        repository, start = self.repository, self.hashes[before]
        # The fork may lie in an untestable stretch, and the change before it.
        is_early = repository.is_ancestor(start, merged.tip)
        fork = start if is_early else repository.merge_base(merged.previous, merged.tip)
        hashes = repository.line(fork, merged.tip)
        if self.also_good:
            first, *others = self.also_good
            suspects = set(repository.between(first, merged.tip, *(f"^{at}" for at in others)))
            hashes = hashes[max(sum(commit not in suspects for commit in hashes) - 1, 0) :]
        if len(hashes) < 2:
            return None
        return replace(
            self.pair(0, -1),
            hashes=hashes,
            role="merge",
            label=merged.merge[:10],
            also_good=self.also_good,
            vouched_ends=frozenset([fork] if fork and self.bug_is_new else []),
        )

    def look_inside(self, before: int, after: int) -> Iterator[Part]:
        pair = self.pair(before, after)
        old, new = (self.project.trees.of(pair[side]).repositories for side in (0, 1))
        for path in sorted(pair.changes[1] & old.keys() & new.keys()):
            (_, old_pin), (repository, new_pin) = old[path], new[path]
            # With no common history, another repository has taken its place.
            if base := repository.lookup(old_pin) and repository.merge_base(old_pin, new_pin):
                hashes = repository.line(base, old_pin)[::-1] + repository.line(base, new_pin)[1:]
                yield pair._submodule(RepoLocation(repository, path), hashes)

    def _submodule(self, location: RepoLocation, hashes: list[str]) -> Part:
        def within(host: Target, known: dict[str, Target]) -> CommitAxis:
            inside = replace(location, host=host, known=known)
            return replace(
                self, location=inside, hashes=hashes, role="submodule", label=location.path
            )

        before, after = self[0], self[1]
        eras = {self.project.eras_of(target.commit) for target in (before, after)}
        if len(self.changes[1]) == len(eras) == 1:
            return Part(location.path, within(before, {hashes[0]: before, hashes[-1]: after}))
        sides = within(before, {hashes[0]: before}), within(after, {hashes[-1]: after})
        return Part(location.path, *sides, is_adapted_to=self._adapts_code_to(location.path))

    def _adapts_code_to(self, submodule: str) -> bool:
        """Whether the pair's diff also has code whose path or changed lines name the submodule."""
        name = basename(submodule).lower()
        for section in self.repository.diff(self.hashes[0], self.hashes[1]).split("\ndiff --git "):
            header, *rows = section.lower().split("\n")
            path = self.location.path_in_checkout(header.rpartition(" b/")[2])
            is_code = basename(path) != ".gitmodules" and not is_documentation(path)
            changed = (row for row in rows if row.startswith(("+", "-")))
            if is_code and path != submodule.lower() and any(name in row for row in changed):
                return True
        return False

    def reverts_of(self, commit: str) -> dict[int, str]:
        """Find the commits that undo a commit's change or make it again, by where they arrive."""
        repository = self.repository
        if len(self) <= 2 or not self.goes_forward(0, -1):
            return {}

        def find_arrival(other: str) -> int:
            return bisect_left(self.hashes, True, key=lambda at: repository.is_ancestor(other, at))

        others = _find_reverts(repository, commit, self.hashes[0], self.hashes[-1])
        arrivals = {find_arrival(other): other for other in others}
        arrivals.pop(find_arrival(commit), None)
        return dict(sorted(arrivals.items()))

    def touching(self, start: int, paths: Sequence[str]) -> Iterator[int]:
        """Yield the positions after `start` whose commits change one of these paths."""
        for old, new in pairwise([*range(start, len(self) - 1, _READ_AT_ONCE), len(self) - 1]):
            span = ("--first-parent", self.hashes[new], f"^{self.hashes[old]}")
            listed = set(self.repository.git("rev-list", *span, "--", *paths).split())
            yield from (at for at in range(old + 1, new + 1) if self.hashes[at] in listed)


_find_reverts = lru_cache(maxsize=16)(reverts_and_reapplications)


@lru_cache(maxsize=16)  # A revert is made for the proof, and again for the write-up.
def apply_around_conflicts(
    repository: Repository, before: str, after: str, onto: str, subject: str
) -> Applied:
    """Make the change from `before` to `after` on `onto`, but for the files that conflict."""
    conflicts: list[str] = []
    while len(conflicts) <= _MOST_CONFLICTS:
        try:
            made = apply_change(repository, before, after, onto, subject)
        except ConflictError as conflict:
            conflicts.append(path := str(conflict))
            as_before = {path: repository.changed_files(after, before)[path]}
            after = commit_files(repository, after, as_before, subject)
        else:
            return Applied(made if repository.changes([onto, made])[1] else None, tuple(conflicts))
    return Applied(None, tuple(conflicts))
