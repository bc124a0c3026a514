"""Commits that carry the same change: originals, backports, reverts and re-applications."""

import re
from bisect import bisect_left
from typing import Literal

from bisector.git.command import GitError
from bisector.git.packs import tips_of
from bisector.git.repository import CommitFacts, Repository

Match = Literal["trailer", "patch-id", "subject"]

_TRAILER = re.compile(r"cherry[ -]picked from commit ([0-9a-f]{7,64})", re.IGNORECASE)
# What a backport adds to a subject: "[v1.2.x] Backport of Fix pool (#123) (#456)".
_DECORATION = re.compile(
    r"^(\s*(\[[^\]]*\]|(back-?port(ing)?|cherry[ -]?pick(ed)?)\b( of\b)?:?))+"
    r"|( ?\((backport )?#\d+\))+$",
    re.IGNORECASE,
)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_UNDOING = "--grep=revert|re-?apply|re-?land"
# A subject such as "Update" is on thousands of commits, and tells nothing.
_MOST_NAMESAKES = 20
_WORD = re.compile(r"\w{1,100}", re.ASCII)
_MOST_WORDS = 200
_LONG_RANGE = 10_000
# A change may be made on a release branch first, and reach the main line much later.
_LONGEST_WAIT_SECONDS = 2 * 365 * 24 * 3600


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
    # An old tag would make git walk all the way down to it, only to find it on the main line.
    if all(repository.is_known_ancestor(tip, main) for tip in tips_of(repository.refs)):
        return []
    elsewhere = ["--branches", "--tags", "--remotes", f"^{main}", f"^{commit}"]
    elsewhere.append(f"--max-age={_earliest_copy(repository, commit)}")
    if not repository.git("rev-list", "--max-count=1", *elsewhere):
        return []
    named = repository.log("--fixed-strings", f"--grep=from commit {commit}", *elsewhere)
    alike = [other for other, _ in _alike(repository, repository.facts(commit), elsewhere)]
    return list(dict.fromkeys(named + alike))


def _earliest_copy(repository: Repository, commit: str) -> int:
    """Return a time before which no copy can have been committed, so that a walk may end there."""
    facts = repository.facts(commit)
    # The parents' dates count too, in case this commit's is wrong.
    committed = min(each.committed for each in [facts, *repository.describe(facts.parents)])
    return max(committed - _LONGEST_WAIT_SECONDS, 0)


def reverts_and_reapplications(
    repository: Repository, commit: str, old: str, new: str
) -> list[str]:
    """Other commits after `old`, up to `new`, that make or undo the same change.

    In a very long range only later commits are read, as earlier ones cannot change an answer, and
    a revert that does not call itself one is looked for only in the nearest of those.
    """
    facts, in_range = repository.facts(commit), repository.between(old, new)
    span = near = [new, f"^{old}"]
    if len(in_range) > _LONG_RANGE:
        span = [*span, f"^{commit}"]
        line = repository.line(old, new)
        arrival = bisect_left(line, True, key=lambda at: repository.is_ancestor(commit, at))
        near = [line[min(arrival + _LONG_RANGE, len(line) - 1)], *span[1:]]
    same = {commit, *(other.commit for other in _same_patch(repository, facts, near, undo=True))}
    quoted = f'"{facts.subject}"'
    reverts = repository.log("--regexp-ignore-case", "--extended-regexp", _UNDOING, *span)
    same |= {other.commit for other in reverts if quoted in other.subject}
    # The culprit may be any link of a chain of reverts, so follow it both ways.
    links = [(other.commit, name) for other in reverts for name in _REVERTS.findall(other.body)]
    for revert, name in [*links, *reversed(links)]:
        if revert in same and (reverted := repository.lookup(name)):
            same.add(reverted)
        elif any(known.startswith(name) for known in same):
            same.add(revert)
    others = same - {commit}
    return [other for other in in_range if other in others] if others else []


def _alike(
    repository: Repository, facts: CommitFacts, span: list[str]
) -> list[tuple[CommitFacts, Match]]:
    found: list[tuple[CommitFacts, Match]] = [
        (other, "patch-id") for other in _same_patch(repository, facts, span)
    ]
    if subject := _bare(facts.subject):
        mentioning = repository.log("--no-merges", "--fixed-strings", f"--grep={subject}", *span)
        namesakes = [other for other in mentioning if _bare(other.subject) == subject]
        if 0 < len(namesakes) <= _MOST_NAMESAKES:
            own = _file_names(repository, facts)
            found += [(o, "subject") for o in namesakes if own & _file_names(repository, o)]
    return found


def _file_names(repository: Repository, facts: CommitFacts) -> set[str]:
    """Without their folders, which may have moved since a branch was cut."""
    changes = repository.changes([*facts.parents[:1], facts.commit])
    return {path.rpartition("/")[2] for path in changes[-1]}


def _same_patch(
    repository: Repository, facts: CommitFacts, span: list[str], *, undo: bool = False
) -> list[CommitFacts]:
    if len(facts.parents) != 1:
        return []
    paths = sorted(repository.changes([facts.parents[0], facts.commit])[1])
    if not _readable(repository, [facts.commit], paths):
        return []
    patch = _patches(repository, [facts.commit])
    wanted = set(_patch_ids(repository, patch).values())
    if undo:
        wanted |= set(_patch_ids(repository, _patches(repository, [facts.commit], "-R")).values())
    if not (wanted and paths):
        return []
    repository.obtain_trees([], "--boundary", *span)
    try:
        near = _may_be_the_same(repository, facts, span)
    except GitError:
        if not repository.is_partial:
            raise
        return []
    ids = _patch_ids(repository, _patches(repository, _readable(repository, near, paths)))
    return repository.describe(commit for commit, found in ids.items() if found in wanted)


def _may_be_the_same(repository: Repository, facts: CommitFacts, span: list[str]) -> list[str]:
    """Find the commits that change one of the same files, and a same word in it."""
    (blobs,) = repository.changed_blobs([f"{facts.commit} {facts.parents[0]}"])
    # Files at the top, such as a change log, are those that most commits touch.
    path = max(sorted(blobs), key=lambda path: path.count("/"))
    options = ["--format=%H", "--no-merges", "--full-history"]
    # A file that is added or removed may be half of a renaming, whose patch has other lines.
    if len(blobs[path]) == 2 and not repository.is_partial:
        patch = repository.git("diff-tree", "-p", facts.parents[0], facts.commit, "--", path)
        if word := _changed_word(patch):
            options.append(f"-S{word}")
    return repository.git("log", *options, *span, "--", path).split()


def _changed_word(patch: str) -> str | None:
    """Find a long word that one file's patch adds more often than it removes it, or less often."""
    rows = patch.partition("\n@@")[2].split("\n")
    added, removed = ("\n".join(row[1:] for row in rows if row[:1] == sign) for sign in "+-")
    words = sorted(set(_WORD.findall(f"{added}\n{removed}")), key=lambda word: (-len(word), word))
    changed = (word for word in words[:_MOST_WORDS] if added.count(word) != removed.count(word))
    return next(changed, None)


def _readable(repository: Repository, commits: list[str], paths: list[str]) -> list[str]:
    """In a partial mirror, the commits that change just these paths, with blobs that can be had."""
    if not (repository.is_partial and commits):
        return commits
    changes = zip(commits, repository.changed_blobs(commits), strict=True)
    needs = {c: set().union(*blobs.values()) for c, blobs in changes if sorted(blobs) == paths}
    absent = repository.obtain(blob for blobs in needs.values() for blob in blobs)
    return [commit for commit, blobs in needs.items() if not blobs & absent]


def _patches(repository: Repository, commits: list[str], *options: str) -> str:
    if not commits:
        return ""
    # Without prefixes, a reversed patch reads like the revert that it equals.
    show = ("log", "--no-walk", "--stdin", "-p", "--no-prefix", "--format=commit %H")
    return repository.git(*show, *options, stdin="\n".join(commits) + "\n")


def _patch_ids(repository: Repository, patches: str) -> dict[str, str]:
    rows = repository.git("patch-id", "--stable", stdin=patches).splitlines() if patches else []
    return {commit: patch_id for patch_id, commit in map(str.split, rows)}


def _bare(subject: str) -> str:
    return _DECORATION.sub("", subject).strip()
