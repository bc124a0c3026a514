"""A revision's whole tree, with the files of its nested submodules in place of their pins.

Treating it as one flat tree is what makes added, moved and absorbed submodules no special case.
"""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from bisector.errors import BisectorError, TransientError
from bisector.history.git import GitError, git
from bisector.history.mirrors import Mirrors
from bisector.history.remotes import RefusedError, local_path, without_credentials
from bisector.history.repository import GITLINK, Files, Repository
from bisector.history.revision import Revision
from bisector.recipe.schema import Source


class MissingSubmoduleError(BisectorError):
    """A pinned commit is not to be had, which makes the revision untestable."""


@dataclass
class Tree:
    files: Files = field(default_factory=dict)
    repositories: dict[str, tuple[Repository, str]] = field(default_factory=dict)
    """The mirror and commit at each path; the top one's is ""."""
    empty_folders: list[str] = field(default_factory=list)
    """Pins that no .gitmodules explains. Git leaves an empty folder for each."""


class Trees:
    def __init__(self, mirrors: Mirrors, source: Source) -> None:
        self._mirrors = mirrors
        self._source = source
        self._excluded = tuple(posixpath.normpath(path).strip("/") + "/" for path in source.exclude)
        self._found: dict[tuple[str, str], Repository] = {}

    def of(self, revision: Revision) -> Tree:
        top = self._mirrors.holding(self._source.repo, revision.commit)
        if top is None:
            raise MissingSubmoduleError(f"The repository has no commit {revision.commit}.")
        tree = Tree()
        self._add(tree, "", top, revision.commit, dict(revision.pins))
        return tree

    def _add(
        self, tree: Tree, at: str, repository: Repository, commit: str, pins: dict[str, str]
    ) -> None:
        tree.repositories[at] = (repository, commit)
        for inner, (mode, name) in repository.files(commit).items():
            path = f"{at}/{inner}" if at else inner
            if f"{path}/".startswith(self._excluded):
                continue
            if mode != GITLINK:
                tree.files[path] = (mode, name)
                continue
            pin = pins.get(path, name)
            if submodule := self._submodule(repository, commit, inner, path, pin):
                self._add(tree, path, submodule, pin, pins)
            else:
                tree.empty_folders.append(path)

    def _submodule(
        self, parent: Repository, commit: str, inner: str, path: str, pin: str
    ) -> Repository | None:
        if (path, pin) in self._found:
            return self._found[path, pin]
        name, url = _recorded(parent, commit, inner)
        if not url and path not in self._source.redirects:
            return None
        unreachable = None
        for place in self._places(parent, name, url, inner, path):
            try:
                if mirror := self._mirrors.holding(place, pin):
                    return self._found.setdefault((path, pin), mirror)
            except RefusedError:
                continue
            except TransientError as error:
                if self._redirect(url, path) in (None, place):
                    unreachable = error
        cure = f"Name a repository that has it under [source.redirects], or exclude '{path}'."
        if unreachable:
            raise TransientError(unreachable.cause, f"It holds the submodule {path}. {cure}")
        if local_path(_joined(parent.url, url)) and not local_path(parent.url):
            raise MissingSubmoduleError(
                f"The submodule {path} has the local URL {url}, "
                "which is honoured only when the repository itself is local.",
                cure,
            )
        raise MissingSubmoduleError(
            f"The submodule {path} is pinned to {pin}, "
            f"which {without_credentials(url)} does not hand out.",
            cure,
        )

    def _redirect(self, url: str, path: str) -> str | None:
        return self._source.redirects.get(path) or self._source.redirects.get(url)

    def _places(
        self, parent: Repository, name: str, url: str, inner: str, path: str
    ) -> Iterator[str]:
        """Where the submodule may be had, the likeliest and cheapest first."""
        clone = local_path(parent.url)
        bases = [parent.url]
        if clone:
            for folder in (clone / ".git/modules" / name, clone / "modules" / name):
                if ".." not in name and (folder / "HEAD").is_file():
                    yield str(folder)
            with suppress(GitError):
                bases.append(git("-C", clone, "config", "remote.origin.url").strip())
        if redirected := self._redirect(url, path):
            yield redirected
        # URLs move, and the newest .gitmodules knows where to.
        for recorded in filter(None, (url, _recorded(parent, "HEAD", inner)[1])):
            for place in dict.fromkeys(_joined(base, recorded) for base in bases):
                if not place.startswith("-") and (clone or not local_path(place)):
                    yield place


def _recorded(repository: Repository, commit: str, path: str) -> tuple[str, str]:
    """The name and URL that .gitmodules gives a path."""
    try:
        text = repository.git("config", "-z", "--list", f"--blob={commit}:.gitmodules")
    except GitError:
        return "", ""
    settings = dict(entry.partition("\n")[::2] for entry in text.split("\0"))
    for key, value in settings.items():
        if key.endswith(".path") and value.rstrip("/") == path:
            section = key.removesuffix(".path")
            return section.removeprefix("submodule."), settings.get(f"{section}.url", "")
    return "", ""


def _joined(base: str, url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    base = base.rstrip("/")
    separator = "/"
    while url.startswith(("./", "../")):
        step, url = url.split("/", 1)
        cut = max(base.rfind("/"), base.rfind(":"))
        if step == ".." and cut >= 0:
            base, separator = base[:cut], base[cut]
    return f"{base}{separator}{url}"
