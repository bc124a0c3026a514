"""Find the repository that holds a submodule's pinned commit.

Local clones come first, then the recipe's redirects, then every URL that git might use.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bisector.errors import BisectorError, TransientError
from bisector.git.clones import Clone, clones_in
from bisector.git.command import GitError, parse_config
from bisector.git.mirrors import Mirrors
from bisector.git.remotes import (
    RefusedError,
    is_relative,
    join_url,
    last_part,
    local_path,
    redirect,
    without_credentials,
)
from bisector.git.repository import Repository
from bisector.recipe.schema import Source


class MissingSubmoduleError(BisectorError):
    """A pinned commit is not to be had, which makes the revision untestable."""


@dataclass(frozen=True)
class Origin:
    """A repository in the tree, with what is needed to find its own submodules."""

    repository: Repository
    clone: Clone | None
    """The user's clone of it, even when the mirror was fetched from elsewhere."""
    urls: tuple[str, ...] = ()
    """The URLs that its parent knows it by."""


@dataclass(frozen=True)
class Declared:
    """What .gitmodules says of one submodule."""

    name: str = ""
    url: str = ""
    update: str = ""


@dataclass
class _Wanted:
    """One submodule at one pin, and how the search for it has gone."""

    parent: Origin
    inner: str
    path: str
    pin: str
    declared: Declared
    newest: Declared
    """At the parent's HEAD. URLs move, and this knows where to."""
    urls: list[str] = field(default_factory=list)
    redirected: str | None = None
    was_read: bool = False
    """Whether some repository of the submodule could be read, with the pin or without."""
    unreachable: TransientError | None = None

    def setting(self, key: str) -> str:
        """What the configuration of the user's clone says of it."""
        config = self.parent.clone.config if self.parent.clone else {}
        keys = (f"submodule.{each.name}.{key}" for each in (self.declared, self.newest))
        return next((config[key] for key in keys if key in config), "")

    @property
    def own_git_folder(self) -> Path | None:
        """The .git in its folder, if the user has it checked out."""
        work_tree = self.parent.clone.work_tree if self.parent.clone else None
        if work_tree and (work_tree / self.inner / ".git").exists():
            return work_tree / self.inner / ".git"
        return None

    @property
    def is_turned_off(self) -> bool:
        """Whether git has been told to skip it, and the user does without it."""
        update = self.setting("update") or self.declared.update
        is_skipped = update == "none" or self.setting("active") == "false"
        return is_skipped and not self.redirected and not self.own_git_folder

    @property
    def is_uninitialized(self) -> bool:
        """Whether the user cloned its parent without it."""
        clone = self.parent.clone
        if not (clone and clone.work_tree and clone.remotes and self.newest.url):
            return False
        return not (self.setting("url") or self.redirected or self.own_git_folder)


class Submodules:
    def __init__(self, mirrors: Mirrors, source: Source) -> None:
        self._mirrors = mirrors
        self._source = source
        self._found: dict[tuple[str, str], Origin | None] = {}
        self._latest: dict[str, Origin] = {}
        self._declarations: dict[tuple[Path, str], dict[str, Declared]] = {}

    def declared(self, repository: Repository, blob: str) -> dict[str, Declared]:
        """The submodules in a .gitmodules file, by path."""
        if (repository.folder, blob) not in self._declarations:
            self._declarations[repository.folder, blob] = _read_gitmodules(repository, blob)
        return self._declarations[repository.folder, blob]

    def find(
        self, parent: Origin, inner: str, path: str, pin: str, declared: Declared
    ) -> Origin | None:
        """None where git would leave the folder empty. Raises when the submodule is needed."""
        if self._mirrors.is_supplied:
            mirror = self._mirrors.holding("", pin)
            return Origin(mirror, None) if mirror else None
        if (path, pin) not in self._found:
            # Most pins lie in the repository that had the last one.
            found = None if declared.update == "none" else self._latest.get(path)
            if not found or found.repository.is_shallow or not found.repository.lookup(pin):
                found = self._search(self._describe(parent, inner, path, pin, declared))
            self._found[path, pin] = found
            if found:
                self._latest[path] = found
        return self._found[path, pin]

    def _describe(
        self, parent: Origin, inner: str, path: str, pin: str, declared: Declared
    ) -> _Wanted:
        at_head = self.declared(parent.repository, "HEAD:.gitmodules")
        namesakes = (other for other in at_head.values() if other.name == declared.name)
        newest = at_head.get(inner) or next(namesakes, Declared())
        wanted = _Wanted(parent, inner, path, pin, declared, newest)
        remotes = parent.clone.remotes.values() if parent.clone else ()
        bases = [parent.repository.url, *remotes, *parent.urls]
        recorded = [url for url in (declared.url, newest.url) if url]
        urls = [join_url(base, url) for url in recorded for base in bases]
        wanted.redirected = redirect(self._source.redirects, path, [*recorded, *urls])
        if parent.clone:
            configured = filter(None, [wanted.setting("url")])
            urls = [parent.clone.absolute(url) for url in (*configured, *urls)]
        wanted.urls = [url for url in dict.fromkeys(urls) if self._is_allowed(wanted, url)]
        return wanted

    def _is_allowed(self, wanted: _Wanted, url: str) -> bool:
        """A repository from elsewhere must not make us read this machine's own."""
        if not local_path(url):
            return not url.startswith("-")
        if not local_path(wanted.parent.repository.url) and url != wanted.setting("url"):
            return False
        return bool(local_path(self._source.repo)) or is_relative(wanted.declared.url)

    def _search(self, wanted: _Wanted) -> Origin | None:
        """Prefer a whole history, since the search may have to go into the submodule."""
        if wanted.is_turned_off:
            return None
        shallow: Origin | None = None
        for place in self._places(wanted):
            can_do_without = shallow or (wanted.is_uninitialized and not wanted.was_read)
            if can_do_without and place in self._mirrors.unreadable:
                continue
            if not (mirror := self._try(wanted, place)):
                continue
            clone = self._own_clone(wanted) or self._mirrors.clone_at(place)
            if clone and clone.lfs_folder.is_dir():
                mirror.lfs_folders.add(clone.lfs_folder)
            if not mirror.is_shallow:
                return Origin(mirror, clone, tuple(wanted.urls))
            shallow = shallow or Origin(mirror, clone, tuple(wanted.urls))
        if shallow:
            self._mirrors.warn_once(
                f"Only a shallow clone of the submodule {wanted.path} can be read, so the search "
                "may not be able to go into it. Run `git fetch --unshallow` in it."
            )
            return shallow
        if not (wanted.declared.url or wanted.redirected):
            return None
        if wanted.is_uninitialized and not wanted.was_read:
            self._mirrors.warn_once(
                f"The submodule {wanted.path} cannot be fetched. It stays empty, as in the clone."
            )
            return None
        raise self._explain(wanted)

    def _try(self, wanted: _Wanted, place: str) -> Repository | None:
        try:
            mirror = self._mirrors.holding(place, wanted.pin)
        except (RefusedError, TransientError) as error:
            self._mirrors.unreadable.add(place)
            if isinstance(error, TransientError) and wanted.redirected in (None, place):
                wanted.unreachable = error
            return None
        wanted.was_read = True
        return mirror

    def _places(self, wanted: _Wanted) -> Iterator[str]:
        """Where the submodule may be had, the likeliest and cheapest first."""
        names = {last_part(name) for name in (wanted.path, wanted.declared.name, *wanted.urls)}
        folders = dict(self._local_clones)
        if wanted.own_git_folder and (own := self._own_clone(wanted)):
            folders = {own.path: True, **dict.fromkeys(own.module_folders(), True), **folders}
        # Names change over a history, so in the end any clone that has the commit will do.
        for folder in sorted(folders, key=lambda folder: last_part(str(folder)) not in names):
            clone = self._mirrors.clone_at(str(folder), is_trusted=folders[folder])
            if clone and clone.object_format == wanted.parent.repository.object_format:
                if clone.has(wanted.pin):
                    yield str(folder)
                elif last_part(str(folder)) in names:
                    wanted.was_read = True
        if wanted.redirected:
            yield wanted.redirected
        yield from wanted.urls
        if own := self._own_clone(wanted):
            yield from (url for url in own.remotes.values() if url not in wanted.urls)

    def _own_clone(self, wanted: _Wanted) -> Clone | None:
        """The clone that git itself would use for the submodule."""
        if not (parent := wanted.parent.clone):
            return None
        folder, name = wanted.own_git_folder, wanted.declared.name
        if not (folder and folder.is_dir()) and name and ".." not in name:
            modules = (top / "modules" / name for top in (parent.git_folder, parent.common_folder))
            folder = next((each for each in modules if each in parent.module_folders()), folder)
        return self._mirrors.clone_at(str(folder), is_trusted=True) if folder else None

    @cached_property
    def _local_clones(self) -> dict[Path, bool]:
        """Each clone's folder, and whether it is part of one that git trusts."""
        top = self._mirrors.clone_at(self._source.repo)
        folders = dict.fromkeys(self._parts_of(top), True) if top else {}
        for given in self._source.clones:
            for folder in clones_in(given):
                if clone := self._mirrors.clone_at(str(folder)):
                    folders[folder] = False
                    folders |= dict.fromkeys(self._parts_of(clone), True)
        return folders

    def _parts_of(self, clone: Clone) -> Iterator[Path]:
        """The git folders of a clone's submodules, also those that lie in its work trees."""
        yield from clone.module_folders()
        main = clone.common_folder.parent if clone.common_folder.name == ".git" else None
        for work_tree in dict.fromkeys(filter(None, (clone.work_tree, main))):
            if not (work_tree / ".gitmodules").is_file():
                continue
            try:
                listing = clone.git("config", "-z", "--list", f"--file={work_tree}/.gitmodules")
            except GitError:
                continue
            for path in _parse_gitmodules(listing):
                folder = work_tree / path / ".git"
                if folder.is_dir() and work_tree.resolve() in folder.parent.resolve().parents:
                    yield folder
                    if embedded := self._mirrors.clone_at(str(folder), is_trusted=True):
                        yield from self._parts_of(embedded)

    def _explain(self, wanted: _Wanted) -> BisectorError:
        path, url = wanted.path, wanted.declared.url
        cure = (
            "Name a folder of clones that has it in source.clones, or a repository "
            f"under [source.redirects], or exclude '{path}'."
        )
        if wanted.unreachable:
            cause = wanted.unreachable.cause
            return TransientError(cause, f"It holds the submodule {path}. {cure}")
        joined = join_url(wanted.parent.repository.url, url)
        if url and local_path(joined) and not self._is_allowed(wanted, joined):
            return MissingSubmoduleError(
                f"The submodule {path} has the local URL {url}, "
                "which is honoured only when the repository itself is local.",
                cure,
            )
        return MissingSubmoduleError(
            f"The submodule {path} is pinned to {wanted.pin}, "
            f"which {without_credentials(wanted.redirected or url)} does not hand out.",
            cure,
        )


def _read_gitmodules(repository: Repository, blob: str) -> dict[str, Declared]:
    try:
        return _parse_gitmodules(repository.git("config", "-z", "--list", f"--blob={blob}"))
    except GitError:
        return {}


def _parse_gitmodules(listing: str) -> dict[str, Declared]:
    settings = dict(parse_config(listing))
    sections = {
        path.rstrip("/"): key.removesuffix(".path")
        for key, path in settings.items()
        if key.endswith(".path")
    }
    return {
        path: Declared(
            section.removeprefix("submodule."),
            settings.get(f"{section}.url", ""),
            settings.get(f"{section}.update", ""),
        )
        for path, section in sections.items()
    }
