"""Bare mirrors in the cache, each brought up to date once in an invocation."""

import functools
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bisector.errors import DiskFullError, MachineError
from bisector.git import remotes
from bisector.git.clones import Clone, Promisors
from bisector.git.command import GitError
from bisector.git.packs import VisibleHistory, copy_objects, pack_names, pack_reachable
from bisector.git.repository import (
    PARTIAL_MARK,
    THEIR_HEAD,
    Repository,
    create_git_folder,
    read_shallow,
)
from bisector.masking import repository_name
from bisector.progress import Progress
from bisector.store.cache import Cache
from bisector.store.files import digest, emptied, remove_tree, write_atomically

_GRAPH_LOCK = "objects/info/commit-graphs/commit-graph-chain.lock"
_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


class DamagedMirrorError(MachineError):
    """A mirror is damaged, and its repository cannot be fetched again."""


def repository_key(url: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", repository_name(url)).strip("-")
    return f"{name[:30] or 'repo'}-{digest(remotes.without_credentials(url))[:10]}"


class Mirrors(ExitStack):
    """Holds the mirrors that it opens against pruning until it is closed. Threads may share it."""

    is_supplied = False
    """Whether another machine has already found every commit that is to be had."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        super().__init__()
        self._lock = threading.RLock()
        """One thread at a time may change the mirrors."""
        self._cache = cache
        self._progress = progress
        self._opened: dict[str, Repository] = {}
        self._visible: dict[Repository, VisibleHistory] = {}
        self._fresh: set[str] = set()
        self._held: set[tuple[str, str]] = set()
        self._clones: dict[str, Clone | None] = {}
        self._warnings: set[str] = set()
        self._lookup_locally = functools.cache(remotes.lookup_locally)
        self.unreadable: set[str] = set()
        """URLs that have failed, for callers who can do without them."""

    def clone_at(self, url: str, *, is_trusted: bool = False) -> Clone | None:
        """The clone that a URL means, if it is a local one that git will read."""
        if url not in self._clones:
            path, clone = remotes.local_path(url), None
            if path and (is_trusted or path.is_dir()) and not self.is_supplied:
                try:
                    clone = Clone.at(path, is_trusted=is_trusted)
                except GitError as error:
                    if refusal := remotes.distrust(error):
                        self.warn_once(f"{refusal.cause} {refusal.cure}")
            self._clones[url] = clone
        return self._clones[url]

    def warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            self._progress.warn(warning)

    def updated(self, url: str) -> Repository:
        """When the remote cannot be reached, an earlier copy serves, with a warning."""
        with self._lock:
            repository = self._open(url)
            try:
                self._update(repository)
            except (DiskFullError, DamagedMirrorError):
                raise
            except MachineError as error:
                self._fresh.add(url)
                self._progress.warn(f"{error.cause} Going on with the copy in the cache.")
            return repository

    def holding(self, url: str, commit: str) -> Repository | None:
        """The mirror, if it has or can fetch the commit. No network is used when it has."""
        with self._lock:
            repository = self._open(url)
            if (url, commit) in self._held:
                return repository
            if self.clone_at(url):
                self.updated(url)  # The user may have fetched more since, or dropped a commit.
            if not repository.lookup(commit):
                self._update(repository)
                if not repository.lookup(commit) and not self._fetch_commit(repository, commit):
                    return None
            self._held.add((url, commit))
            return repository

    def visible(self, repository: Repository, commit: str) -> Path:
        """The bare repository that a command on this commit may read in the mirror's place."""
        with self._lock:
            try:
                return self._make_visible(repository, commit)
            except GitError as error:
                if not repository.repair(error.stderr):
                    raise
            return self._make_visible(repository, commit)

    def _make_visible(self, repository: Repository, commit: str) -> Path:
        if repository not in self._visible:
            slot = self._cache.slot("mirrors", f"{repository.folder.name}-visible", is_kept=False)
            history = VisibleHistory(repository, self.enter_context(slot))
            with self._locked(repository):
                history.fill()
            self._visible[repository] = history
        self._visible[repository].add(commit)
        return self._visible[repository].folder

    def resolve(self, url: str, name: str) -> str:
        """The commit that the user means by `name`, present in the mirror."""
        path = remotes.local_path(url)
        wanted = self._lookup_locally(path, name) if path and path.is_dir() else name
        if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", wanted) and self.holding(url, wanted):
            return self._open(url).lookup(wanted) or wanted
        repository = self.updated(url)
        if commit := repository.lookup(wanted):
            return commit
        raise remotes.unknown_revision(name, url, repository.names())

    def check_names(self, url: str, names: list[str]) -> None:
        """Refuse wrong revisions without downloading, where that can be told."""
        path = remotes.local_path(url)
        if path and path.is_dir():
            for name in names:
                self._lookup_locally(path, name)
            return
        plain = [name for name in names if not re.search(r"[~^@:]|^refs/|[0-9a-f]{4,}$", name)]
        if plain and not self._cache.has("mirrors", repository_key(url)):
            known = remotes.remote_heads(url)
            for name in set(plain) - known.keys():
                raise remotes.unknown_revision(name, url, known)

    def _open(self, url: str) -> Repository:
        if url not in self._opened:
            entry = self._cache.entry(
                "mirrors", repository_key(url), functools.partial(self._create, url)
            )
            repository = Repository(url, self.enter_context(entry))
            repository.rebuild = functools.partial(self._rebuild, repository)
            if clone := self.clone_at(url):
                repository.object_sources = [
                    functools.partial(copy_objects, repository, clone.object_folders()),
                    Promisors(clone, repository.folder, self._progress).fetch,
                ]
                if clone.lfs_folder.is_dir():
                    repository.lfs_folders.add(clone.lfs_folder)
            self._opened[url] = repository
        return self._opened[url]

    def _create(self, url: str, folder: Path) -> None:
        clone = self.clone_at(url)
        create_git_folder(folder, clone.object_format if clone else "sha1")
        self._fresh.discard(url)
        try:
            self._update(Repository(url, folder))
        except remotes.RefusedError as error:
            if clone or not _uses_sha256(url, error):
                raise
            create_git_folder(emptied(folder), "sha256")
            self._update(Repository(url, folder))

    def _rebuild(self, repository: Repository) -> None:
        """Fetch a damaged mirror afresh. It keeps its folder, which checkouts borrow from."""
        with self._lock:
            url, folder = repository.url, repository.folder
            damaged = f"The cache's copy of {remotes.without_credentials(url)} is damaged"
            with self._cache.exclusively(f"rebuild-{folder.name}"):
                new = emptied(folder / f"new-{folder.name}")
                try:
                    self._create(url, new)
                except DiskFullError:
                    raise
                except MachineError as error:
                    cause = f"{damaged}, and cannot be fetched again. {error.cause}"
                    raise DamagedMirrorError(cause, error.cure) from None
                # Without HEAD it is no repository, so a kill in between leads to another rebuild.
                (folder / "HEAD").unlink(missing_ok=True)
                for old in set(folder.iterdir()) - {new}:
                    remove_tree(old)
                for part in sorted(new.iterdir(), key=lambda part: part.name == "HEAD"):
                    part.rename(folder / part.name)
                new.rmdir()
            repository.forget_history()
            self._progress.warn(f"{damaged}, so it was fetched again.")
            for held_url, commit in list(self._held):
                if held_url == url and not repository.lookup(commit):
                    self._fetch_commit(repository, commit)
            if history := self._visible.get(repository):
                with self._locked(repository):
                    history.fill()

    def _update(self, repository: Repository) -> None:
        if repository.url in self._fresh:
            return
        try:
            if clone := self.clone_at(repository.url):
                self._copy_refs(clone, repository)
            else:
                self._fetch_refs(repository)
        except remotes.RefusedError as error:
            if not repository.repair(error.stderr):
                raise
        repository.forget_history()
        self._fresh.add(repository.url)
        # With this index a walk through a long history takes a fifth of the time.
        with self._locked(repository), suppress(GitError):
            (repository.folder / _GRAPH_LOCK).unlink(missing_ok=True)
            repository.git("commit-graph", "write", "--reachable", "--split", "--no-progress")

    def _copy_refs(self, clone: Clone, repository: Repository) -> None:
        """A fetch would hash every object again, and git serves no clone that lacks some."""
        self._progress.working(f"Copying {repository.url}", is_slow=True)
        folder = repository.folder
        with self._locked(repository):
            try:
                refs, shallow = clone.refs(), read_shallow(clone.common_folder)
                if clone.is_partial:
                    (folder / PARTIAL_MARK).touch()
                pack_reachable(repository, refs, shallow, clone.object_folders())
            except GitError as error:
                raise remotes.unreadable(repository.url, error) from None
            if shallow:
                write_atomically(folder / "shallow", shallow)
            else:
                (folder / "shallow").unlink(missing_ok=True)
            write_atomically(folder / "packed-refs", os.fsencode(refs))
            for loose in (folder / "refs").iterdir():
                remove_tree(loose)

    def _fetch_refs(self, repository: Repository) -> None:
        url, refspecs = repository.url, list(_REFSPECS)
        self._progress.working(f"Fetching {remotes.without_credentials(url)}", is_slow=True)
        if remotes.local_path(url):
            refspecs += ["+refs/remotes/*:refs/remotes/*", "+refs/replace/*:refs/replace/*"]
        with self._locked(repository):
            before = pack_names(repository)
            try:
                self._fetch(repository, *refspecs, f"+HEAD:{THEIR_HEAD}")
            except remotes.RefusedError as error:
                if "remote ref HEAD" not in error.cause:
                    raise
                self._fetch(repository, *refspecs)
            repository.forget_history()
            # A bundle, or a server that hands out whole packs, may have sent more than was asked.
            fetched = pack_names(repository) - before
            try:
                pack_reachable(repository, repository.refs, repository.shallow, fetched=fetched)
            except GitError as error:
                raise remotes.unreadable(url, error) from None

    def _fetch_commit(self, repository: Repository, commit: str) -> bool:
        """Ask for a commit that no branch leads to any more. Servers often still hand it out."""
        with self._locked(repository), suppress(remotes.RefusedError, GitError):
            if clone := self.clone_at(repository.url):
                copy_objects(repository, clone.object_folders(), [commit])
            else:
                self._fetch(repository, f"{commit}:refs/bisector/kept/{commit}")
        return bool(repository.lookup(commit))

    def _fetch(self, repository: Repository, *refspecs: str) -> None:
        # Nobody else is fetching, so any lock was left by a killed git.
        for pattern in ("*.lock", "refs/**/*.lock"):
            for lock in repository.folder.glob(pattern):
                lock.unlink()
        # --unshallow takes as much history as the other side has by now, even if not all.
        depth = "--unshallow" if repository.is_shallow else "--update-shallow"
        remotes.fetch(
            *(repository.url, repository.folder, "--prune", depth, "--update-head-ok"),
            *("--", repository.url, *refspecs),
        )

    @contextmanager
    def _locked(self, repository: Repository) -> Iterator[None]:
        """Keep others from changing the mirror's packs. A rebuild needs the lock, and must wait."""
        rebuild, repository.rebuild = repository.rebuild, None
        try:
            with self._cache.exclusively(f"fetch-{repository.folder.name}"):
                yield
        finally:
            repository.rebuild = rebuild


def _uses_sha256(url: str, error: remotes.RefusedError) -> bool:
    """Whether that is why a SHA-1 mirror could not fetch. Only over git's protocol is it said."""
    if "mismatched algorithms" in error.stderr:
        return True
    try:
        return any(len(commit) == 64 for commit in remotes.remote_heads(url).values())
    except remotes.RefusedError:
        return False
