"""Questions about the commits in a bare mirror. Everything here takes full hashes."""

import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import count, pairwise
from pathlib import Path

from bisector.git.command import GitError, own_git

GITLINK = "160000"
Files = dict[str, tuple[str, str]]
"""A path, its mode and its object."""
Changes = Mapping[str, tuple[str, str] | None]
"""The same, with None for a path that is removed."""
THEIR_HEAD = "refs/bisector/head"
PARTIAL_MARK = "may-lack-objects"
"""A file in a mirror that has every commit, but perhaps not every tree and blob."""
LIST_REFS = (
    *("for-each-ref", "--format=%(objectname) %(refname)"),
    *("refs/heads", "refs/remotes", "refs/replace", "refs/tags", THEIR_HEAD),
)
"""Prints the refs that a mirror copies, in the form of a packed-refs file."""
_MOST_WALKS = 4
_MOST_DIFFS = 8

_SIGNS_OF_DAMAGE = re.compile(
    r"corrupt|inflate|packfile|packed.(object|refs)|index file|pack-?index|is empty|bad config"
    r"|not a git repository|bad (tree )?object|bad ref|broken|invalid (object|sha1)|missing"
    r"|(unable to|could not|failed to) (read(?! from remote| username| password)|unpack|parse)"
    r"|not a tree|unresolved delta|commit-graph|necessary objects",
    re.IGNORECASE,
)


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
        self.lfs_folders: set[Path] = set()
        """Where the user's clones keep the content of Git LFS files."""
        self.object_sources: list[Callable[[Collection[str]], None]] = []
        """Each tries to bring objects that a partial mirror lacks, the cheapest first."""
        self.rebuild: Callable[[], None] | None = None
        self._present: set[str] = set()
        self._absent: set[str] = set()
        self.forget_history()

    def forget_history(self) -> None:
        """Drop the answers that were remembered, since a fetch may have changed them."""
        self._ask = cache(self.git)
        self._compare = lru_cache(_MOST_DIFFS)(self.git)
        self._walk = lru_cache(_MOST_WALKS)(self._read_parents)
        self._lines: dict[tuple[str, str], dict[str, int]] = {}
        self._facts: dict[str, CommitFacts] = {}
        self._commits: set[str] = set()
        self._listed: tuple[str, Files] | None = None
        vars(self).pop("refs", None)

    def git(self, *args: str | Path, stdin: str = "") -> str:
        try:
            return self._git(*args, stdin=stdin)
        except GitError as error:
            if not self.repair(error.stderr):
                error.cure = "If the cache is damaged, run `bisector cache prune --max-size 0`."
                raise
        return self._git(*args, stdin=stdin)

    def _git(self, *args: str | Path, stdin: str = "") -> str:
        return own_git(self.folder, *args, stdin=stdin)

    def repair(self, complaint: str) -> bool:
        """Rebuild the mirror if git's complaint comes from damage to it. Says whether it did."""
        rebuild = self.rebuild
        if not (rebuild and _SIGNS_OF_DAMAGE.search(complaint)):
            return False
        self.rebuild = None  # Checking reads the whole mirror, so it is done once.
        if f"{self.folder}/" not in complaint and self._is_sound():
            return False
        rebuild()
        self.forget_history()
        needed, self._present = self._present, set()
        self.obtain(needed)
        return True

    def _is_sound(self) -> bool:
        try:
            if indexes := list(self.folder.glob("objects/pack/*.idx")):
                self._git("verify-pack", *indexes)
            if self.is_partial:
                self._git("rev-list", "--all", "--quiet")
            else:
                self._git("fsck", "--connectivity-only", "--no-dangling")
        except GitError:
            return False
        return True

    @property
    def is_partial(self) -> bool:
        return (self.folder / PARTIAL_MARK).exists()

    @property
    def shallow(self) -> str:
        """The commits at which a shallow history is cut off, as git lists them."""
        return read_shallow(self.folder)

    @property
    def is_shallow(self) -> bool:
        return bool(self.shallow)

    def obtain(self, objects: Iterable[str]) -> set[str]:
        """Fetch those of the objects that a partial mirror lacks. Returns what is not to be had."""
        if not self.is_partial:
            return set()
        wanted = set(objects)
        new = wanted - self._present - self._absent
        lacking = new - self.sizes(new).keys()
        for fetch in self.object_sources:
            if lacking:
                fetch(lacking)
                lacking -= self.sizes(lacking).keys()
        self._present |= new - lacking
        self._absent |= lacking
        return wanted & self._absent

    def obtain_trees(self, revisions: Iterable[str], *options: str) -> None:
        """Fetch the trees that a partial mirror lacks, of the commits that rev-list selects."""
        if self.is_partial:
            listing = ("rev-list", "--objects", "--quiet", "--filter=blob:none", "--missing=print")
            rows = self.git(*listing, *options, "--stdin", stdin=_lines(revisions)).splitlines()
            self.obtain(row[1:] for row in rows if row.startswith("?"))

    def sizes(self, objects: Collection[str]) -> dict[str, int]:
        """The size of each of the objects that is here."""
        text = self.git("cat-file", "--batch-check", stdin=_lines(objects)) if objects else ""
        rows = map(str.split, text.splitlines())
        return {row[0]: int(row[2]) for row in rows if row[1] != "missing"}

    def read(self, blobs: Collection[str]) -> dict[str, bytes]:
        """The content of each of the blobs that is here."""
        text = self.git("cat-file", "--batch", stdin=_lines(blobs)) if blobs else ""
        stream, contents = io.BytesIO(os.fsencode(text)), {}
        while header := stream.readline().split():
            if header[1] != b"missing":
                contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
        return contents

    @cached_property
    def object_format(self) -> str:
        return self.git("rev-parse", "--show-object-format").strip()

    @cached_property
    def refs(self) -> str:
        return self.git(*LIST_REFS)

    def lookup(self, name: str) -> str | None:
        """The commit that a revision name means. The name cannot pass for an option."""
        if name in self._commits or any(name in line for line in list(self._lines.values())):
            return name
        try:
            found = self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitError:
            return None
        if not (commit := found.strip()).isalnum():
            return None
        self._commits.add(commit)
        return commit

    def names(self) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname:short)").split()

    def refs_holding(self, commit: str) -> list[str]:
        listing = ("for-each-ref", "--format=%(refname:short)", "--sort=version:refname")
        return self.git(*listing, "--contains", commit, "refs/tags", "refs/heads").split()

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        older = self._older_on_a_line(ancestor, commit)
        return (older or self._ask_merge_base(ancestor, commit)) == ancestor

    def is_known_ancestor(self, ancestor: str, commit: str) -> bool:
        """Whether the lines that have been read show it. No history is walked."""
        return self._older_on_a_line(ancestor, commit) == ancestor

    def merge_base(self, one: str, other: str) -> str | None:
        if older := self._older_on_a_line(one, other):
            return older
        # Most often `one` is the base, and the commits between are wanted next. One walk does both.
        _, parents = self._walk(one, other)
        if not parents:
            return other
        if any(one in each for each in reversed(parents)):
            return one
        return self._ask_merge_base(one, other)

    def _ask_merge_base(self, one: str, other: str) -> str | None:
        try:
            return self._ask("merge-base", one, other).strip()
        except GitError as error:
            if error.stderr:
                raise
            return None

    def _older_on_a_line(self, one: str, other: str) -> str | None:
        if one == other:
            return one
        for positions in list(self._lines.values()):
            if one in positions and other in positions:
                return min(one, other, key=positions.__getitem__)
        return None

    def _read_parents(self, old: str, new: str) -> tuple[list[str], list[str]]:
        """List the commits that `new` has and `old` lacks, children first, and their parents."""
        if old == new:
            return [], []
        rows = self.git("rev-list", "--topo-order", "--parents", new, f"^{old}").splitlines()
        length = len(new)
        return [row[:length] for row in rows], [row[length + 1 :] for row in rows]

    def between(self, old: str, new: str, *options: str) -> list[str]:
        """The commits that `new` has and `old` lacks, parents first."""
        if not options:
            return self._walk(old, new)[0][::-1]
        return self.git("rev-list", "--topo-order", "--reverse", *options, new, f"^{old}").split()

    def differing(self, before: str, after: str) -> list[str]:
        """List every commit that only one of the two has, those of `after` last."""
        return self.between(after, before) + self.between(before, after)

    def line(self, old: str | None, new: str) -> list[str]:
        """A chain of parents from `old` (or a root) to `new`, on first parents where it can be."""
        if old is None:
            return self.git("rev-list", "--first-parent", "--reverse", new).split()
        if (old, new) not in self._lines:
            chain = self._follow_first_parents(old, new) or self._follow_any_parents(old, new)
            self._lines[old, new] = dict(zip(reversed(chain), count()))
        return list(self._lines[old, new])

    def _follow_first_parents(self, old: str, new: str) -> list[str] | None:
        chain, wanted, length = [], new, len(new)
        for commit, parents in zip(*self._walk(old, new), strict=True):
            if commit == wanted:
                chain.append(commit)
                wanted = parents[:length]
        return [*chain, old] if wanted == old else None

    def _follow_any_parents(self, old: str, new: str) -> list[str]:
        rows = self.git("rev-list", "--ancestry-path", "--parents", new, f"^{old}").splitlines()
        parents = {commit: others for commit, *others in map(str.split, rows)}
        chain = [new]
        while chain[-1] != old:
            chain.append(next(p for p in parents[chain[-1]] if p in parents or p == old))
        return chain

    def describe(self, commits: Iterable[str]) -> list[CommitFacts]:
        wanted = dict.fromkeys(commits)
        if new := wanted.keys() - self._facts.keys():
            found = self.log("--no-walk=unsorted", "--stdin", stdin=_lines(new))
            self._facts |= {facts.commit: facts for facts in found}
        return [self._facts[commit] for commit in wanted]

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
        self.obtain_trees([commit], "--no-walk")
        # In a large tree, a difference is much quicker to read than a second listing.
        if listed := self._listed:
            with suppress(GitError):  # A rebuilt mirror may have lost that commit.
                files = listed[1].copy()
                for path, entry in self.changed_files(listed[0], commit).items():
                    if entry:
                        files[path] = entry
                    else:
                        del files[path]
                return files
        files = parse_listing(self.git("ls-tree", "-r", "-z", commit))
        self._listed = (commit, files)
        return files.copy()

    def changed_files(self, old: str, new: str) -> Changes:
        """Find the mode and object in `new` of each path that differs."""
        if old == new:
            return {}
        self.obtain_trees([new], "--no-walk")
        fields = self._compare("diff-tree", "-r", "-z", "--raw", old, new).split("\0")[:-1]
        changed: dict[str, tuple[str, str] | None] = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, name, status = header.split()
            changed[path] = None if status == "D" else (mode, name)
        return changed

    def changes(self, line: Sequence[str]) -> list[frozenset[str]]:
        """The paths that each commit of a line changes against the one before it."""
        if len(line) < 2:
            return [frozenset()] * len(line)
        self.obtain_trees(line, "--no-walk")
        changed = self.changed_blobs([f"{new} {old}" for old, new in pairwise(line)])
        return [frozenset(), *map(frozenset, changed)]

    def changed_blobs(self, comparisons: Sequence[str]) -> list[dict[str, set[str]]]:
        """The paths that each commit, or "commit parent", changes, with their old and new blobs.

        Where a partial mirror lacks trees, no changes are known.
        """
        compare = ("diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--raw")
        try:
            ask = self._ask if len(comparisons) == 1 else self.git
            text = ask(*compare, stdin=_lines(comparisons))
        except GitError:
            if not self.is_partial:
                raise
            return [{} for _ in comparisons]
        changed: list[dict[str, set[str]]] = []
        fields = iter(text.split("\0")[:-1])
        for field in fields:
            if field.startswith(":"):
                old_mode, new_mode, old, new, _ = field[1:].split()
                sides = ((old_mode, old), (new_mode, new))
                blobs = {blob for mode, blob in sides if mode not in (GITLINK, "000000")}
                changed[-1][next(fields)] = blobs
            else:
                changed.append({})
        return changed

    def diff(self, old: str, new: str, *options: str) -> str:
        """The patch between two commits. A file whose content is absent gets only its header."""
        unreadable = []
        if self.is_partial:
            self.obtain_trees([old, new], "--no-walk")
            if not (changed := self.changed_blobs([f"{new} {old}"])[0]):
                return ""
            absent = self.obtain(blob for blobs in changed.values() for blob in blobs)
            unreadable = [path for path, blobs in changed.items() if blobs & absent]
        patch = self.git(
            *("--no-literal-pathspecs", "-c", "core.quotePath=false", "diff-tree", "-p", "-M"),
            *options,
            *(old, new, "--", *(f":(exclude,literal){path}" for path in unreadable)),
        )
        return _readable(patch + _lines(f"diff --git a/{path} b/{path}" for path in unreadable))


def create_git_folder(
    folder: Path, object_format: str, borrowed: Iterable[Path] = (), *, bare: bool = True
) -> None:
    """Make an empty repository. Unlike `git init`, this heeds no default such as reftable."""
    for part in ("objects/info", "objects/pack", "refs/heads", "refs/tags"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "HEAD").write_text(f"ref: {THEIR_HEAD}\n")
    # An old libgit2 refuses every extension, so none is named unless it is needed.
    extension = f"[extensions]\nobjectformat = {object_format}\n" * (object_format != "sha1")
    (folder / "config").write_text(
        f"[core]\nrepositoryformatversion = {bool(extension):d}\nbare = {str(bare).lower()}\n"
        + extension
    )
    borrow_objects(folder, borrowed)


def borrow_objects(folder: Path, object_folders: Iterable[Path]) -> None:
    (folder / "objects/info/alternates").write_bytes(os.fsencode(_lines(map(str, object_folders))))


def read_shallow(git_folder: Path) -> str:
    file = git_folder / "shallow"
    return file.read_text() if file.exists() else ""


def index_info(entries: Changes, hash_length: int = 0) -> str:
    """Write the input of `git update-index`. Removals go first: a file may replace a folder."""
    removed = (f"0 {'0' * hash_length}\t{path}\0" for path in entries if not entries[path])
    added = (f"{entry[0]} {entry[1]}\t{path}\0" for path, entry in entries.items() if entry)
    return "".join([*removed, *added])


def _lines(rows: Iterable[str]) -> str:
    return "\n".join([*rows, ""])


def parse_listing(text: str) -> Files:
    files = {}
    for row in text.split("\0")[:-1]:
        header, path = row.split("\t", 1)
        mode, _, name = header.split()
        files[path] = (mode, name)
    return files


def _readable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")
