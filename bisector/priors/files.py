"""Suspect the commits that change what the build reads, and what the crash names."""

from collections import defaultdict

from bisector.diagnosis.hints import bare_names
from bisector.git.command import GitError
from bisector.git.ranges import CommitRange
from bisector.git.repository import Repository
from bisector.priors.clues import Clues
from bisector.search.line import Floats
from bisector.search.priors import weights

# A name that stands in more files than this points at none of them.
_MOST_FILES = 4


def weigh_by_changed_files(commits: CommitRange, clues: Clues) -> Floats:
    holders = _files_that_name(clues.hints.functions, commits.repository, commits.hashes[-1])
    hinted = [*clues.hints.files, *holders]
    return weights(commits.changes, inputs=clues.build_inputs, hinted=hinted)


def _files_that_name(functions: list[str], repository: Repository, commit: str) -> list[str]:
    patterns = [word for name in bare_names(functions) for word in ("-e", name)]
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
