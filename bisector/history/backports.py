"""Commits that carry the same change: originals, backports, reverts and re-applications."""

import re
from collections.abc import Sequence
from typing import Literal

from bisector.history.repository import CommitFacts, Repository

Match = Literal["trailer", "patch-id", "subject"]

_TRAILER = re.compile(r"cherry[ -]picked from commit ([0-9a-f]{7,64})", re.IGNORECASE)
# What a backport adds to a subject: "[v1.2.x] Backport of Fix pool (#123) (#456)".
_DECORATION = re.compile(
    r"^(\s*(\[[^\]]*\]|back-?port(ing)?( of)?:?|cherry[ -]?pick(ed)?( of)?:?))+|(\s*\(#\d+\))+$",
    re.IGNORECASE,
)


def originals(repository: Repository, commit: str, main: str) -> list[tuple[str, Match]]:
    """Commits on the main line that `commit` may be a copy of, the surest first."""
    facts = repository.facts(commit)
    found: dict[str, Match] = {}
    for name in _TRAILER.findall(facts.body):
        if (named := repository.lookup(name)) and repository.is_ancestor(named, main):
            found[named] = "trailer"
    for other, match in _alike(repository, facts, [main, f"^{commit}"]):
        found.setdefault(other.commit, match)
    return list(found.items())


def backports(repository: Repository, commit: str, main: str) -> list[CommitFacts]:
    """Copies of a main-line commit on other branches."""
    elsewhere = ["--branches", "--tags", "--remotes", f"^{main}", f"^{commit}"]
    named = repository.log("--fixed-strings", f"--grep=from commit {commit}", *elsewhere)
    alike = [other for other, _ in _alike(repository, repository.facts(commit), elsewhere)]
    return list(dict.fromkeys(named + alike))


def echoes(repository: Repository, commit: str, line: Sequence[str]) -> list[str]:
    """Other commits of a line that make or undo the same change, as far as git can tell."""
    facts = repository.facts(commit)
    span = [line[-1], f"^{line[0]}"]
    same = {
        other.commit
        for other, match in _alike(repository, facts, span)
        if match == "patch-id" or "revert" in other.subject.lower()
    }
    same.add(commit)
    for other in repository.log("--grep=This reverts commit", *span):
        reverted = set(re.findall(r"This reverts commit ([0-9a-f]{40,64})", other.body))
        if other.commit == commit:
            same |= reverted
        elif reverted & same:
            same.add(other.commit)
    same |= {other.commit for other in _same_patch(repository, facts, span, "-R")}
    return [other for other in line[1:] if other in same and other != commit]


def _alike(
    repository: Repository, facts: CommitFacts, span: list[str]
) -> list[tuple[CommitFacts, Match]]:
    found: list[tuple[CommitFacts, Match]] = [
        (other, "patch-id") for other in _same_patch(repository, facts, span)
    ]
    if subject := _bare(facts.subject):
        mentioning = repository.log("--no-merges", "--fixed-strings", f"--grep={subject}", *span)
        found += [(other, "subject") for other in mentioning if _bare(other.subject) == subject]
    return found


def _same_patch(
    repository: Repository, facts: CommitFacts, span: list[str], *options: str
) -> list[CommitFacts]:
    if len(facts.parents) != 1:
        return []
    paths = sorted(repository.changes([facts.parents[0], facts.commit])[1])
    wanted = _patch_ids(repository, [facts.commit], *options).get(facts.commit)
    if not wanted:
        return []
    # Only a commit that touches the same files can have the same patch.
    near = repository.git("rev-list", "--no-merges", "--full-history", *span, "--", paths[0])
    ids = _patch_ids(repository, near.split())
    return repository.describe(commit for commit, found in ids.items() if found == wanted)


def _patch_ids(repository: Repository, commits: list[str], *options: str) -> dict[str, str]:
    if not commits:
        return {}
    # Without prefixes, a reversed patch reads like the revert that it equals.
    show = ("log", "--no-walk", "--stdin", "-p", "--no-prefix", "--format=commit %H")
    patches = repository.git(*show, *options, stdin="\n".join(commits) + "\n")
    rows = repository.git("patch-id", "--stable", stdin=patches).splitlines()
    return {commit: patch_id for patch_id, commit in map(str.split, rows)}


def _bare(subject: str) -> str:
    return _DECORATION.sub("", subject).strip()
