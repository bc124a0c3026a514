"""Questions about the commits in a bare mirror. Everything here takes full hashes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from bisector.history.git import WITHOUT_USER_CONFIG, GitError, git

GITLINK = "160000"
Files = dict[str, tuple[str, str]]
"""A path, its mode and its object."""


@dataclass(frozen=True)
class CommitFacts:
    commit: str
    parents: tuple[str, ...]
    author: str
    date: str
    committed: int
    subject: str
    body: str


class Repository:
    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self.folder = folder

    def git(self, *args: str | Path, stdin: str = "") -> str:
        return git("--git-dir", self.folder, *args, stdin=stdin, env=WITHOUT_USER_CONFIG)

    @cached_property
    def object_format(self) -> str:
        return self.git("rev-parse", "--show-object-format").strip()

    @cached_property
    def refs(self) -> str:
        """In the form of a packed-refs file."""
        layout = "--format=%(objectname) %(refname)"
        return self.git("for-each-ref", layout, "refs/heads", "refs/remotes", "refs/tags")

    def lookup(self, name: str) -> str | None:
        """The commit that a revision name means. The name cannot pass for an option."""
        try:
            found = self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            return None
        return found.strip() if found.strip().isalnum() else None

    def names(self) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:short)").split()

    def refs_holding(self, commit: str) -> list[str]:
        listing = ("for-each-ref", "--format=%(refname:short)", "--sort=version:refname")
        return self.git(*listing, "--contains", commit, "refs/tags", "refs/heads").split()

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return self.merge_base(ancestor, commit) == ancestor

    def merge_base(self, one: str, other: str) -> str | None:
        try:
            return self.git("merge-base", one, other).strip()
        except GitError as error:
            if error.stderr:
                raise
            return None

    def between(self, old: str, new: str, *options: str) -> list[str]:
        """The commits that `new` has and `old` lacks, parents first."""
        return self.git("rev-list", "--topo-order", "--reverse", *options, new, f"^{old}").split()

    def line(self, old: str | None, new: str) -> list[str]:
        """A chain of parents from `old` (or a root) to `new`, on first parents where it can be."""
        if old is None:
            return self.git("rev-list", "--first-parent", "--reverse", new).split()
        rows = self.git("rev-list", "--ancestry-path", "--parents", new, f"^{old}").splitlines()
        parents = {commit: others for commit, *others in map(str.split, rows)}
        chain = [new]
        while chain[-1] != old:
            chain.append(next(p for p in parents[chain[-1]] if p in parents or p == old))
        return chain[::-1]

    def describe(self, commits: Iterable[str]) -> list[CommitFacts]:
        wanted = "".join(f"{commit}\n" for commit in commits)
        return self.log("--no-walk=unsorted", "--stdin", stdin=wanted) if wanted else []

    def facts(self, commit: str) -> CommitFacts:
        return self.describe([commit])[0]

    def log(self, *args: str, stdin: str = "") -> list[CommitFacts]:
        layout = "--format=%H%n%P%n%an%n%aI%n%ct%n%s%n%b"
        text = self.git("log", "-z", layout, *args, stdin=stdin)
        found = []
        for record in filter(None, _readable(text).split("\0")):
            commit, parents, author, date, committed, subject, body = record.split("\n", 6)
            found.append(
                CommitFacts(
                    commit, tuple(parents.split()), author, date, int(committed or 0), subject, body
                )
            )
        return found

    def files(self, commit: str) -> Files:
        return parse_listing(self.git("ls-tree", "-r", "-z", commit))

    def changes(self, line: Sequence[str]) -> list[frozenset[str]]:
        """The paths that each commit of a line changes against the one before it."""
        if len(line) < 2:
            return [frozenset()] * len(line)
        pairs = "".join(f"{new} {old}\n" for old, new in pairwise(line))
        text = self.git("diff-tree", "--stdin", "--always", "-r", "-z", "--raw", stdin=pairs)
        changed: list[set[str]] = [set()]
        fields = iter(text.split("\0")[:-1])
        for field in fields:
            if field.startswith(":"):
                changed[-1].add(next(fields))
            else:
                changed.append(set())
        return [frozenset(paths) for paths in changed]

    def diff(self, old: str, new: str) -> str:
        return _readable(self.git("-c", "core.quotePath=false", "diff-tree", "-p", "-M", old, new))


def parse_listing(text: str) -> Files:
    files = {}
    for row in text.split("\0")[:-1]:
        header, path = row.split("\t", 1)
        mode, _, name = header.split()
        files[path] = (mode, name)
    return files


def _readable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
