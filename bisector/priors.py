"""What is likely before a commit is run: that it is the culprit, or that it cannot be tested.

A prior only steers the search: an answer must also stand without it. To add one, write a function
like `weigh_by_given_paths` and list it in `weigh`.
"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bisector.diagnosis.hints import bare_names
from bisector.git.command import GitError
from bisector.git.ranges import CommitRange
from bisector.git.repository import GITLINK, Repository
from bisector.search.line import Floats
from bisector.search.priors import weights
from bisector.search.untestable import Stretch, guess_stretches
from bisector.store.database import Database


class Clues(NamedTuple):
    """What is known of a bug besides its runs."""

    files: tuple[str, ...]
    functions: tuple[str, ...]
    """Those that the recipe or the crash names."""
    paths: tuple[str, ...]
    build_inputs: frozenset[str] | None
    """The paths that the build reads. None when that is not known."""
    other_culprits: frozenset[str]
    """The commits that other issues in the cache have been traced to."""


@lru_cache(maxsize=8)
def weigh(commits: CommitRange, clues: Clues) -> Floats:
    """Give each position a weight above zero: the product of all priors that have a view."""
    priors = (weigh_by_changed_files, weigh_by_given_paths, weigh_by_other_culprits)
    weighed = [found for prior in priors if (found := prior(commits, clues)) is not None]
    return np.asarray(np.prod(weighed, axis=0))


# A name that stands in more files than this points at none of them.
_MOST_FILES = 4


def weigh_by_changed_files(commits: CommitRange, clues: Clues) -> Floats:
    """Suspect the commits that change what the build reads, and what the crash names."""
    holders = _files_that_name(clues.functions, commits.repository, commits.hashes[-1])
    hinted = [*clues.files, *holders]
    return weights(commits.changes, inputs=clues.build_inputs, hinted=hinted)


def _files_that_name(functions: Sequence[str], repository: Repository, commit: str) -> list[str]:
    patterns = [word for name in bare_names(list(functions)) for word in ("-e", name)]
    if not patterns:
        return []
    try:
        found = repository.git("grep", "-IwFoz", *patterns, commit, "--")
    except GitError:
        return []  # git grep fails when nothing matches.
    holders = defaultdict(set)
    for row in found.splitlines():
        file, _, name = row.removeprefix(f"{commit}:").rpartition("\0")
        holders[name].add(file)
    return [file for files in holders.values() if len(files) <= _MOST_FILES for file in files]


# High enough that the search halves the touching commits first. A wrong path costs the probes
# that rule those out.
_SHARE_OF_TOUCHING = 0.95


def weigh_by_given_paths(commits: CommitRange, clues: Clues) -> Floats | None:
    """Suspect the commits that touch the paths which the user named."""
    if not clues.paths:
        return None
    touching = find_touching(commits, clues.paths)
    inside, outside = touching[1:].sum(), (~touching[1:]).sum()
    if not (inside and outside):
        return None
    boost = _SHARE_OF_TOUCHING / (1 - _SHARE_OF_TOUCHING) * outside / inside
    return np.where(touching, max(boost, 1), 1.0)


def find_touching(commits: CommitRange, paths: Sequence[str]) -> np.ndarray:
    """Say for each position whether its commit changes one of the paths."""
    patterns = [posixpath.normpath(path) for path in paths]
    changed = frozenset().union(*commits.changes)
    named = {path for path in changed if any(_matches(path, pattern) for pattern in patterns)}
    return np.array([not named.isdisjoint(each) for each in commits.changes])


def _matches(path: str, pattern: str) -> bool:
    is_inside = pattern == "." or f"{path}/".startswith(f"{pattern}/")
    is_its_submodule = pattern.startswith(f"{path}/")
    return is_inside or is_its_submodule or fnmatchcase(path, pattern)


# A guess, and not a measured share. It is just enough for a known culprit to be tried early.
_SHARE_OF_KNOWN = 0.25


def weigh_by_other_culprits(commits: CommitRange, clues: Clues) -> Floats | None:
    """Suspect other issues' culprits: one change often brings several bugs, and has been built."""
    if not clues.other_culprits:
        return None
    is_known = np.array([commit in clues.other_culprits for commit in commits.hashes])
    known, others = is_known[1:].sum(), (~is_known[1:]).sum()
    if not known:
        return None
    boost = _SHARE_OF_KNOWN / (1 - _SHARE_OF_KNOWN) * others / known
    return np.where(is_known, max(boost, 1), 1.0)


def read_other_culprits(database: Database, issue: str) -> frozenset[str]:
    """Collect the commits that the stored results of other issues name, and their merges.

    Hashes need no repository to tell them apart, so another clone's results count too.
    """
    commits = set()
    for name in set(database.names("result")) - {issue}:
        for finding in (database.get("result", name) or {}).get("findings", ()):
            if finding.get("commit"):
                related = [finding.get("submodule"), finding.get("original")]
                related += [*finding.get("merges", ()), *finding.get("backports", ())]
                commits |= {each["commit"] for each in [finding, *related] if each}
    return frozenset(commits)


@lru_cache(maxsize=8)
def guess_untestable(
    commits: CommitRange, failures: tuple[tuple[int, str], ...], testable: tuple[int, ...]
) -> tuple[Stretch, ...]:
    """Guess how far the stretches reach in which these untestable positions lie."""

    def list_submodules(position: int) -> list[str]:
        try:
            files = commits.repository.files(commits.hashes[position])
        except GitError:
            return []  # A partial clone may lack this very tree.
        links = [path for path, (mode, _) in files.items() if mode == GITLINK]
        return [commits.location.path_in_checkout(path) for path in links]

    if not failures:
        return ()
    return guess_stretches(commits.changes, dict(failures), testable, list_submodules)
