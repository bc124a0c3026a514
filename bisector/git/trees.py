"""A revision's whole tree, with the files of its nested submodules in place of their pins.

Treating it as one flat tree is what makes added, moved and absorbed submodules no special case.
"""

import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from bisector.git.command import GitError
from bisector.git.lfs import LfsFiles
from bisector.git.mirrors import Mirrors
from bisector.git.patching import Patched, cherry_pick, patch_files
from bisector.git.repository import GITLINK, Files, Repository
from bisector.git.submodules import Declared, MissingSubmoduleError, Origin, Submodules
from bisector.model import Target
from bisector.recipe.schema import Source
from bisector.text import some_of

__all__ = ["MissingSubmoduleError", "Tree", "Trees", "differing_paths"]

_PARTIAL_CURE = "make the clone's remote reachable, or use a full clone"


@dataclass(frozen=True)
class TreeChange:
    """Two trees' files, and the only paths at which they can differ."""

    old: Files
    new: Files
    paths: set[str]


def differing_paths(old: Files, new: Files, step: TreeChange | None) -> set[str]:
    """List the paths that differ. All are compared, unless the step is between just these two."""
    if step and step.old is old and step.new is new:
        return {path for path in step.paths if old.get(path) != new.get(path)}
    return {path for path, _ in old.items() ^ new.items()}


@dataclass
class Tree:
    files: Files = field(default_factory=dict)
    repositories: dict[str, tuple[Repository, str]] = field(default_factory=dict)
    """The mirror and commit at each path; the top one's is ""."""
    histories: dict[str, Path] = field(default_factory=dict)
    """For each of those paths, the bare repository that commands may read in its mirror's place."""
    moved_pins: dict[str, str] = field(default_factory=dict)
    """The submodules that are at another commit than the pinned one, and their parents' paths."""
    empty_folders: list[str] = field(default_factory=list)
    """Pins that git would not check out either. It leaves an empty folder for each."""
    skipped_submodules: list[str] = field(default_factory=list)
    """Those of the empty folders that .gitmodules knows."""
    absent_files: list[str] = field(default_factory=list)
    lfs_pointers: list[str] = field(default_factory=list)
    patched: Patched = field(default_factory=Patched)
    step: TreeChange | None = field(default=None, compare=False, repr=False)
    """From the tree that was asked for before this one."""

    @property
    def left_out(self) -> tuple[str, ...]:
        """A sentence for each kind of file that could not be had, with the cure."""
        sentences = []
        if self.absent_files:
            sentences.append(
                "Files that the partial clone lacks and cannot fetch were left out "
                f"({_some(self.absent_files)}): if they matter, {_PARTIAL_CURE}."
            )
        if self.lfs_pointers:
            sentences.append(
                f"Git LFS files held only their pointers ({_some(self.lfs_pointers)}): if they "
                "matter, run `git lfs fetch --all` in a local clone, or in the submodule that "
                "has them, and give that clone as --repo."
            )
        if self.skipped_submodules:
            sentences.append(
                "Submodules that git skips too were left empty "
                f"({_some(self.skipped_submodules)}): if they matter, check them out in your "
                "clone, or name their repositories under [source.redirects]."
            )
        sentences += [
            f"The change '{name}' did not fit, and was left out: if it matters, also give a "
            "--patch that fits there."
            for name in self.patched.unfit
        ]
        return tuple(sentences)


class Trees:
    def __init__(self, mirrors: Mirrors, source: Source) -> None:
        self._mirrors = mirrors
        self._source = source
        self._excluded = tuple(posixpath.normpath(path).strip("/") + "/" for path in source.exclude)
        self._submodules = Submodules(mirrors, source)
        self._lfs = LfsFiles()
        self._listings: dict[tuple[str, Repository], _Listing] = {}
        self._last: tuple[Files, list[_Listing]] | None = None
        """The last tree's files, if they are just those of these listings."""

    def of(self, target: Target) -> Tree:
        top = self._mirrors.holding(self._source.repo, target.patched or target.commit)
        if top is None:
            raise MissingSubmoduleError(f"The repository has no commit {target.commit}.")
        tree = Tree()
        origin = Origin(top, self._mirrors.clone_at(self._source.repo))
        last, self._last = self._last, None
        commit, picks = target.patched or target.commit, self._source.cherry_pick
        picked = cherry_pick(top, picks, commit, target.commit, tree.patched)
        self._add(tree, "", origin, picked, dict(target.pins))
        # As after `git cherry-pick --no-commit`, HEAD is still the revision.
        tree.repositories[""] = (top, commit)
        for at, (mirror, head) in tree.repositories.items():
            tree.histories[at] = self._mirrors.visible(mirror, head)
        mirrors = [mirror for mirror, _ in tree.repositories.values()]
        for patch in self._source.patches:
            patch_files(mirrors, tree.files, patch, tree.patched)
        listings = [self._listings[at, mirror] for at, (mirror, _) in tree.repositories.items()]
        if not (self._source.patches or any(listing.uses_lfs for listing in listings)):
            self._last = (tree.files, listings)
            if last and last[1] == listings:
                moved = {path for listing in listings for path in listing.moved}
                tree.step = TreeChange(last[0], tree.files, moved)
        return tree

    def _add(self, tree: Tree, at: str, origin: Origin, commit: str, pins: dict[str, str]) -> None:
        repository, prefix = origin.repository, f"{at}/" if at else ""
        tree.repositories[at] = (repository, commit)
        # Taken out meanwhile, so that one that an error has left half-moved is not used again.
        listing = self._listings.pop((at, repository), None)
        if not (listing and listing.try_moving_to(commit)):
            listing = _Listing(repository, prefix, self._excluded, commit)
        self._listings[at, repository] = listing
        if at:
            tree.files |= listing.files
        else:
            tree.files = listing.files.copy()  # Several times quicker, as nothing is hashed.
        tree.absent_files += listing.absent
        listing.uses_lfs = self._lfs.is_named_in(repository, set(listing.attributes.values()))
        if listing.uses_lfs:
            files = {path.removeprefix(prefix): entry for path, entry in listing.files.items()}
            tree.lfs_pointers += [prefix + p for p in self._lfs.fill_in(repository, commit, files)]
            tree.files |= {prefix + inner: entry for inner, entry in files.items()}

        declared = {}
        if listing.links and listing.gitmodules:
            repository.obtain([listing.gitmodules])
            declared = self._submodules.declared(repository, listing.gitmodules)
        for inner, name in sorted(listing.links.items()):
            path = prefix + inner
            pin = pins.get(path, name)
            found = self._submodules.find(origin, inner, path, pin, declared.get(inner, Declared()))
            if found:
                if pin != name:
                    tree.moved_pins[path] = at
                self._add(tree, path, found, pin, pins)
                continue
            tree.empty_folders.append(path)
            if inner in declared:
                tree.skipped_submodules.append(path)


class _Listing:
    """The files of one repository in the tree, moved from commit to commit by their difference."""

    def __init__(
        self, repository: Repository, prefix: str, excluded: tuple[str, ...], commit: str
    ) -> None:
        self._repository = repository
        self._prefix = prefix
        self._excluded = excluded
        self._commit = commit
        self.files: Files = {}
        """By their paths in the whole tree, as are `absent` and `attributes`."""
        self.absent: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        """The blobs of the .gitattributes files."""
        self.links: dict[str, str] = {}
        """The pins of its submodules, by their paths in this repository."""
        self.gitmodules: str | None = None
        self.uses_lfs = False
        self.moved: list[str] = []
        """The paths that the last move changed."""
        self._add(_list_files(repository, commit))

    def try_moving_to(self, commit: str) -> bool:
        """False if the two commits cannot be compared, as when a rebuilt mirror has lost one."""
        self.moved = []
        if commit == self._commit:
            return True
        try:
            changed = self._repository.changed_files(self._commit, commit)
        except GitError:
            return False
        self.moved = [self._prefix + inner for inner in changed]
        for inner in changed:
            for known in (self.files, self.absent, self.attributes):
                known.pop(self._prefix + inner, None)
            self.links.pop(inner, None)
        if ".gitmodules" in changed:
            self.gitmodules = None
        self._add({inner: entry for inner, entry in changed.items() if entry})
        self._commit = commit
        return True

    def _add(self, entries: Files) -> None:
        if ".gitmodules" in entries:
            self.gitmodules = entries[".gitmodules"][1]
        prefix, excluded = self._prefix, self._excluded
        if excluded:
            entries = {p: e for p, e in entries.items() if not f"{prefix}{p}/".startswith(excluded)}
        links = {inner: name for inner, (mode, name) in entries.items() if mode == GITLINK}
        self.links |= links
        if prefix or links:
            entries = {prefix + p: entry for p, entry in entries.items() if p not in links}
        if absent := self._repository.obtain([blob for _, blob in entries.values()]):
            self.absent |= {path: blob for path, (_, blob) in entries.items() if blob in absent}
            entries = {path: entry for path, entry in entries.items() if entry[1] not in absent}
        self.files |= entries
        self.attributes |= {p: entries[p][1] for p in entries if p.endswith(".gitattributes")}


def _list_files(repository: Repository, commit: str) -> Files:
    try:
        return repository.files(commit)
    except GitError:
        if not repository.is_partial:
            raise
        raise MissingSubmoduleError(
            f"The partial clone lacks the folders of {commit[:10]}, and cannot fetch them.",
            f"{_PARTIAL_CURE.capitalize()}.",
        ) from None


def _some(paths: list[str]) -> str:
    # The sentence is stored and shown, and a file's name need not be UTF-8.
    return some_of(sorted(paths)).encode(errors="replace").decode()
