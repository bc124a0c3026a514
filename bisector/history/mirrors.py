"""Bare mirrors in the cache, each brought up to date once in an invocation."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path

from bisector.errors import DiskFullError, MachineError
from bisector.history import remotes
from bisector.history.git import git
from bisector.history.repository import Repository
from bisector.progress import Progress
from bisector.store.cache import Cache
from bisector.store.files import digest

_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_THEIR_HEAD = "refs/bisector/head"


def repository_key(url: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", Path(url).name.removesuffix(".git")).strip("-")
    return f"{name[:30] or 'repo'}-{digest(remotes.without_credentials(url))[:10]}"


class Mirrors(ExitStack):
    """Holds the mirrors that it opens against pruning, until it is closed."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        super().__init__()
        self._cache = cache
        self._progress = progress
        self._opened: dict[str, Repository] = {}
        self._fresh: set[str] = set()
        self._held: set[tuple[str, str]] = set()

    def updated(self, url: str) -> Repository:
        """When the remote cannot be reached, an earlier copy serves, with a warning."""
        repository = self._open(url)
        try:
            self._update(repository)
        except DiskFullError:
            raise
        except MachineError as error:
            self._fresh.add(url)
            self._progress.warn(f"{error.cause} Going on with the copy in the cache.")
        return repository

    def holding(self, url: str, commit: str) -> Repository | None:
        """The mirror, if it has or can fetch the commit. No network is used when it has."""
        repository = self._open(url)
        if (url, commit) in self._held:
            return repository
        if repository.lookup(commit):
            self._held.add((url, commit))
            return repository
        self._update(repository)
        if not repository.lookup(commit):
            # No branch leads to it any more, but servers often still hand it out.
            with suppress(remotes.RefusedError):
                self._fetch(repository, f"{commit}:refs/bisector/kept/{commit}")
        return repository if repository.lookup(commit) else None

    def resolve(self, url: str, name: str) -> str:
        """The commit that the user means by `name`, present in the mirror."""
        path = remotes.local_path(url)
        wanted = remotes.lookup_locally(path, name) if path and path.is_dir() else name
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
                remotes.lookup_locally(path, name)
            return
        plain = [name for name in names if not re.search(r"[~^@:]|^refs/|[0-9a-f]{4,}$", name)]
        if plain and not self._cache.has("mirrors", repository_key(url)):
            known = remotes.remote_heads(url)
            for name in set(plain) - known.keys():
                raise remotes.unknown_revision(name, url, known)

    def _open(self, url: str) -> Repository:
        def create(folder: Path) -> None:
            path = remotes.local_path(url)
            hashes = "sha1"
            if path and path.is_dir():
                with suppress(MachineError):
                    hashes = git("-C", path, "rev-parse", "--show-object-format").strip()
            git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}", folder)
            (folder / "HEAD").write_text(f"ref: {_THEIR_HEAD}\n")
            self._update(Repository(url, folder))

        if url not in self._opened:
            entry = self._cache.entry("mirrors", repository_key(url), create)
            self._opened[url] = Repository(url, self.enter_context(entry))
        return self._opened[url]

    def _update(self, repository: Repository) -> None:
        if repository.url in self._fresh:
            return
        self._progress.working(f"Fetching {remotes.without_credentials(repository.url)}")
        tracking = ["+refs/remotes/*:refs/remotes/*"] if remotes.local_path(repository.url) else []
        try:
            self._fetch(repository, *_REFSPECS, *tracking, f"+HEAD:{_THEIR_HEAD}")
        except remotes.RefusedError as error:
            if "remote ref HEAD" not in error.cause:
                raise
            self._fetch(repository, *_REFSPECS, *tracking)
        self._fresh.add(repository.url)

    def _fetch(self, repository: Repository, *refspecs: str) -> None:
        with self._cache.exclusively(f"fetch-{repository.folder.name}"):
            # Nobody else is fetching, so any lock was left by a killed git.
            for pattern in ("*.lock", "refs/**/*.lock"):
                for lock in repository.folder.glob(pattern):
                    lock.unlink()
            remotes.contact(
                repository.url,
                # One pack appears at once or not at all; loose objects would come one by one.
                *("--git-dir", repository.folder, "-c", "fetch.unpackLimit=1"),
                *("-c", f"core.hooksPath={repository.folder / 'no-hooks'}"),
                *("fetch", "--quiet", "--prune", "--update-shallow", "--update-head-ok"),
                *("--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules"),
                *("--", repository.url, *refspecs),
            )
