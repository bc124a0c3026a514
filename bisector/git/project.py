"""The repository under investigation, with the names that its recipe gives."""

import re
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from bisector.errors import UsageError
from bisector.git.mirrors import Mirrors
from bisector.git.names import commit_at, is_date
from bisector.git.patching import patched_paths
from bisector.git.remotes import local_path
from bisector.git.repository import Repository
from bisector.git.trees import Trees
from bisector.progress import Progress
from bisector.recipe.schema import Recipe, Source


class NamedCommit(NamedTuple):
    name: str
    """A release's version, or the revision as the user gave it."""
    commit: str


class Project:
    """Nothing is fetched until something is asked of it."""

    def __init__(self, mirrors: Mirrors, recipe: Recipe, progress: Progress) -> None:
        self.trees = Trees(mirrors, recipe.source)
        self.eras_of = cache(self._eras_of)
        self.holds_code = recipe.search.dependencies
        """Whether the bad end is the only revision to run, with the dependencies of two times."""
        self.good_names = recipe.source.good_ends
        self._mirrors = mirrors
        self._source = recipe.source
        self._eras = recipe.build.eras if recipe.build else []
        self._progress = progress

    @cached_property
    def repository(self) -> Repository:
        return self._mirrors.updated(self._source.repo)

    def resolve(self, name: str) -> NamedCommit:
        return NamedCommit(name, self._mirrors.resolve(self._source.repo, name))

    @property
    def has_given_ends(self) -> bool:
        return bool(self._source.bad)

    @cached_property
    def given_ends(self) -> tuple[list[NamedCommit], NamedCommit]:
        """The good ends that the user gave, if any, and the bad one."""
        assert self._source.bad
        bad = self._resolve_end(self._source.bad, None)
        goods = [] if self.holds_code else self.good_names
        return [self._resolve_end(name, bad) for name in goods], bad

    def _resolve_end(self, name: str, bad: NamedCommit | None) -> NamedCommit:
        """A date is looked for before the bad end, and if it is later than that, before HEAD."""
        if not is_date(name) or name in self.repository.names():
            return self.resolve(name)
        commit = commit_at(name, bad.commit, self.repository.git) if bad else None
        head = bad
        if not bad or commit == bad.commit:
            head = self.resolve(self._source.main or "HEAD")
            commit = commit_at(name, head.commit, self.repository.git)
        if not commit:
            assert head
            first = self.repository.line(None, head.commit)[0]
            day = self.repository.git("log", "-1", "--format=%cs", first).strip()
            raise UsageError(
                f"There is no commit as old as {name}. The first is of {day}.",
                "Give a later date. If the clone is shallow, run `git fetch --unshallow` in it.",
            )
        return NamedCommit(name, commit)

    @cached_property
    def skipped(self) -> frozenset[str]:
        """The commits that are never to be tested."""
        repo = self._source.repo
        return frozenset(
            c for name in self._source.skip for c in _expand(self._mirrors, repo, name)
        )

    @cached_property
    def tags(self) -> dict[str, str]:
        """A tag's name for each commit that has one."""
        layout = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
        rows = map(str.split, self.repository.git("for-each-ref", layout, "refs/tags").splitlines())
        return {row[-1]: row[0] for row in rows}

    @cached_property
    def main(self) -> NamedCommit:
        """The head of the branch that backports come from."""
        if self._source.main:
            return self.resolve(self._source.main)
        if local_path(self._source.repo):
            # A clone's HEAD is wherever its user happens to be.
            for name in ("origin/HEAD", "main", "master"):
                with suppress(UsageError):
                    return self.resolve(name)
        return self.resolve("HEAD")

    @cached_property
    def newest(self) -> NamedCommit:
        """The last commit in which to look for a fix."""
        return self.resolve(self._source.newest) if self._source.newest else self.main

    def merge_base(self, one: NamedCommit, other: NamedCommit) -> str:
        if base := self.repository.merge_base(one.commit, other.commit):
            return base
        raise UsageError(
            f"'{one.name}' and '{other.name}' share no history.",
            "If the clone is shallow, run `git fetch --unshallow` in it.",
        )

    def era_names(self, commit: str) -> list[str]:
        return [self._eras[index].name for index in self.eras_of(commit)]

    def _eras_of(self, commit: str) -> tuple[int, ...]:
        """Find the indices of the recipe's eras that hold a commit."""
        reached = {
            name
            for name, bound in self._era_bounds.items()
            if bound and self.repository.is_ancestor(bound, commit)
        }
        return tuple(
            index
            for index, era in enumerate(self._eras)
            if (not era.since or era.since in reached) and era.until not in reached
        )

    @cached_property
    def _era_bounds(self) -> dict[str, str | None]:
        names = {name for era in self._eras for name in (era.since, era.until) if name}
        return {name: self._resolve_bound(name) for name in sorted(names)}

    def _resolve_bound(self, name: str) -> str | None:
        if not re.fullmatch(r"[0-9a-f]{40}", name):
            return self.resolve(name).commit
        # Not an error, as a fork may lack it: nothing here descends from what is not here.
        if not (commit := self.repository.lookup(name)):
            self._progress.warn(f"An era names {name}, which this repository lacks.")
        return commit


def pin_changes(mirrors: Mirrors, source: Source) -> Source:
    """Check what is to be skipped or applied, and name each cherry-pick by its hash."""
    for patch in source.patches:
        patched_paths(patch)
    for name in source.skip:
        _expand(mirrors, source.repo, name)
    picks = [pick for name in source.cherry_pick for pick in _expand(mirrors, source.repo, name)]
    for pick in picks:
        if not mirrors.updated(source.repo).facts(pick).parents:
            raise UsageError(
                f"{pick[:10]} has no parent here, so there is no change to cherry-pick.",
                "If the clone is shallow, run `git fetch --unshallow` in it. Or give --patch.",
            )
    return source.changed(cherry_pick=picks)


def _expand(mirrors: Mirrors, url: str, name: str) -> list[str]:
    """The commits that a revision or a range such as A..B stands for, parents first."""
    if ".." not in name:
        return [mirrors.resolve(url, name)]
    old, new = (
        mirrors.resolve(url, end or "HEAD") for end in re.split(r"\.\.\.?", name, maxsplit=1)
    )
    repository = mirrors.updated(url)
    commits = repository.differing(old, new) if "..." in name else repository.between(old, new)
    if not commits:
        raise UsageError(
            f"The range {name} holds no commit.", "Write the older end first: OLD..NEW."
        )
    return commits
