"""A line of commits to search, in the repository or in one of its submodules."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bisector.git.repository import Repository
from bisector.model import Target


@dataclass(frozen=True, eq=False)
class RepoLocation:
    """A repository, and how one of its commits becomes a target."""

    repository: Repository
    path: str = ""
    """Where it lies in the checkout, if it is a submodule."""
    host: Target | None = None
    """For a submodule, the outer revision in which its pin is moved."""
    known: dict[str, Target] = field(default_factory=dict)
    """Commits that stand for a target which has a name already."""

    def target(self, commit: str) -> Target:
        if commit in self.known:
            return self.known[commit]
        return self.host.with_pin(self.path, commit) if self.host else Target(commit)

    def path_in_checkout(self, path: str) -> str:
        return f"{self.path}/{path}" if self.path else path


@dataclass(frozen=True, eq=False)
class CommitRange:
    """Commits in order, both ends included. Indexing it gives the target at a position."""

    location: RepoLocation
    hashes: list[str]
    bug_is_new: bool = True
    """True when the last commit should have the bug, and False when the first should."""
    role: Literal["line", "branch", "merge", "submodule", "dependency"] | None = None
    """None for a check on the side, which the write-up does not draw."""
    label: str = ""
    has_given_ends: bool = False
    """Whether the user or a release has told us the states of the two ends."""
    crosses_fork: bool = False
    """Whether it goes back from the good end to a fork, and then forward to the bad end."""

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, position: int) -> Target:
        return self.location.target(self.hashes[position])

    @property
    def repository(self) -> Repository:
        return self.location.repository

    @property
    def good_end(self) -> Target:
        return self[0 if self.bug_is_new else -1]

    @property
    def bad_end(self) -> Target:
        return self[-1 if self.bug_is_new else 0]

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of each target, by its key."""
        if not (self.location.host or self.location.known):
            return {commit: position for position, commit in enumerate(self.hashes)}
        return {self[position].key: position for position in range(len(self))}

    @cached_property
    def changes(self) -> list[frozenset[str]]:
        """The paths that each commit changes against the one before it."""
        changes = self.repository.changes(self.hashes)
        return [frozenset(map(self.location.path_in_checkout, paths)) for paths in changes]
