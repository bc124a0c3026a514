"""Clones on this machine: where their parts lie, what their settings say, and what they lack.

They are only ever read. What a partial clone lacks is fetched into its mirror.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisector.errors import TransientError
from bisector.git import remotes
from bisector.git.command import GitError, git, parse_config
from bisector.git.remotes import local_path, unreadable
from bisector.git.repository import LIST_REFS, THEIR_HEAD
from bisector.progress import Progress
from bisector.recipe.decoding import exists

_ABOUT_CONNECTIONS = re.compile(r"(url|http|credential|ssh)\.|core\.sshcommand$")
_MOST_REFUSALS = 20


@dataclass(frozen=True)
class BisectMarks:
    """What a `git bisect` that is under way has been told."""

    terms: tuple[str, str]
    """For the old state and the new one."""
    old: list[str]
    new: str | None
    skipped: list[str]
    paths: list[str]


@dataclass(frozen=True)
class Clone:
    path: Path
    git_folder: Path
    common_folder: Path
    """The git folder of the main work tree, which linked ones share."""
    object_format: str

    @classmethod
    def at(cls, path: Path, *, is_trusted: bool = False) -> "Clone":
        """Open a clone, or raise GitError. Git checks its owner, unless it is trusted already."""
        # A submodule's git folder may name a work tree that is gone.
        place = ("--git-dir", path, "--work-tree", "/") if is_trusted else ("-C", path)
        questions = ("--path-format=absolute", "--git-dir", "--git-common-dir")
        env = {"GIT_CEILING_DIRECTORIES": str(path.resolve().parent)}
        answers = git(*place, "rev-parse", *questions, "--show-object-format", env=env)
        own, common, object_format = answers.splitlines()
        return cls(path, Path(own), Path(common), object_format)

    def git(self, *args: str) -> str:
        try:
            return git("--git-dir", self.git_folder, "--work-tree", "/", *args)
        except GitError as error:
            refusal = unreadable(self.path, error)
            raise GitError(refusal.cause, refusal.cure, error.stderr) from None

    @cached_property
    def config(self) -> dict[str, str]:
        return dict(parse_config(self.git("config", "-z", "--list")))

    @cached_property
    def connection_settings(self) -> list[tuple[str, str]]:
        """The clone's own settings for reaching its remotes, such as a CI job's token."""
        if not (self.common_folder / "config").exists():
            return []
        own = parse_config(self.git("config", "-z", "--list", "--local", "--includes"))
        return [(key, value) for key, value in own if _ABOUT_CONNECTIONS.match(key)]

    @property
    def work_tree(self) -> Path | None:
        if named := self.config.get("core.worktree"):
            return (self.git_folder / named).resolve()
        if self.path.name == ".git":
            return self.path.parent
        return self.path if (self.path / ".git").exists() else None

    @cached_property
    def remotes(self) -> dict[str, str]:
        """Each remote's URL. First comes the one that git takes relative submodule URLs from."""
        urls = {
            match[1]: self.absolute(url)
            for key, url in self.config.items()
            if (match := re.fullmatch(r"remote\.(.+)\.url", key))
        }
        first = "origin"
        if len(urls) > 1:
            branch = self.git("branch", "--show-current").strip()
            first = self.config.get(f"branch.{branch}.remote", first)
        return dict(sorted(urls.items(), key=lambda remote: remote[0] != first))

    @property
    def promisors(self) -> list[str]:
        """The URLs of the remotes that hold what a partial clone lacks."""
        return [
            url
            for name, url in self.remotes.items()
            if self.config.get(f"remote.{name}.promisor") == "true"
            or self.config.get("extensions.partialclone") == name
        ]

    @property
    def is_partial(self) -> bool:
        return bool(self.promisors) or any(self.common_folder.glob("objects/pack/*.promisor"))

    @property
    def lfs_folder(self) -> Path:
        return self.common_folder / self.config.get("lfs.storage", "lfs") / "objects"

    def absolute(self, url: str) -> str:
        """A URL from the configuration, as it must be spelled outside the clone."""
        rules = [
            (prefix, key.removeprefix("url.").removesuffix(".insteadof"))
            for key, prefix in self.connection_settings
            if key.endswith(".insteadof") and url.startswith(prefix)
        ]
        if rules:
            prefix, replacement = max(rules, key=lambda rule: len(rule[0]))
            url = replacement + url.removeprefix(prefix)
        if url.startswith(("file://", "/")) or not local_path(url):
            return url
        return os.path.normpath((self.work_tree or self.git_folder) / Path(url).expanduser())

    def has(self, commit: str) -> bool:
        try:
            self.git("cat-file", "-e", commit)
        except GitError:
            return False
        return True

    def refs(self) -> str:
        """The refs that its mirror has, in the form of a packed-refs file."""
        refs = self.git(*LIST_REFS[:-1])
        with suppress(GitError):
            refs += f"{self.git('rev-parse', '--verify', 'HEAD^{commit}').strip()} {THEIR_HEAD}\n"
        return refs

    def bisect_marks(self) -> BisectMarks | None:
        """None unless a `git bisect` is under way in this work tree."""
        if not (self.git_folder / "BISECT_START").exists():
            return None

        def read(name: str) -> str:
            file = self.git_folder / name
            return os.fsdecode(file.read_bytes()) if file.exists() else ""

        def marked(term: str) -> list[str]:
            pattern = rf"(?m)^(\w+) refs/bisect/{term}$"
            return re.findall(pattern, self.git(*LIST_REFS[:2], "refs/bisect"))

        new, old = read("BISECT_TERMS").split() or ("bad", "good")
        olds = marked(rf"{re.escape(old)}-[0-9a-f]+")
        return BisectMarks(
            terms=(old, new),
            old=self.git("merge-base", "--independent", *olds).split() if olds else [],
            new=next(iter(marked(re.escape(new))), None),
            skipped=marked("skip-[0-9a-f]+"),
            paths=[path for path in shlex.split(read("BISECT_NAMES")) if path != "--"],
        )

    def object_folders(self) -> list[Path]:
        """Its own, and those that it borrows from."""
        folders = [self.common_folder / "objects"]
        for folder in folders:
            listing = folder / "info/alternates"
            for row in os.fsdecode(listing.read_bytes()).splitlines() if listing.exists() else ():
                other = (folder / row).resolve()
                if other.is_dir() and other not in folders:
                    folders.append(other)
        return folders

    def module_folders(self) -> list[Path]:
        """The git folders of all submodules that it ever had, nested ones too, in any work tree."""
        owners = [self.git_folder, self.common_folder, *self.common_folder.glob("worktrees/*")]
        return [found for owner in dict.fromkeys(owners) for found in _modules(owner / "modules")]


def clones_in(folder: Path, depth: int = 2) -> Iterator[Path]:
    """The clones in a folder, which may also be sorted by owner, or be a clone itself."""
    is_clone = exists(folder / ".git") or _is_git_folder(folder)
    if is_clone:
        yield folder
    if depth == 2 or (depth and not is_clone):
        for child in sorted(folder.glob("*/")):
            if child.name != ".git":
                yield from clones_in(child, depth - 1)


def _modules(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.glob("*/")):
        if _is_git_folder(child):
            yield child
            yield from _modules(child / "modules")
        else:
            yield from _modules(child)  # A submodule's name may have slashes.


def _is_git_folder(folder: Path) -> bool:
    return exists(folder / "HEAD") and exists(folder / "objects")


class Promisors:
    """Fetches trees and blobs from a partial clone's remotes into its mirror."""

    def __init__(self, clone: Clone, mirror: Path, progress: Progress) -> None:
        self._clone = clone
        self._mirror = mirror
        self._progress = progress
        self._gone: set[str] = set()

    def fetch(self, names: Collection[str]) -> None:
        """Get as many of the objects as can be had. A remote that fails is not asked again."""
        for url in self._clone.promisors or self._clone.remotes.values():
            if url not in self._gone and self._fetch_from(url, set(names)):
                return

    def _fetch_from(self, url: str, wanted: set[str]) -> bool:
        shown = remotes.without_credentials(url)
        self._progress.working(f"Fetching files from {shown}", is_slow=True)
        for refusals in range(_MOST_REFUSALS):
            try:
                self._request(url, wanted)
            except (remotes.RefusedError, TransientError) as error:
                # One object that the remote lacks fails the whole request.
                if lacking := {name for name in wanted if name in error.cause}:
                    wanted -= lacking
                    if wanted:
                        continue
                else:
                    self._gone.add(url)
                    self._progress.warn(f"{error.cause} Going on with the files in the clone.")
                return False
            return refusals == 0
        return False

    def _request(self, url: str, wanted: set[str]) -> None:
        # The request that git makes for a missing object. None of these settings is stored, so
        # no other command in the mirror ever reaches for the network.
        settings = [
            *self._clone.connection_settings,
            ("remote.promisor.url", url),
            ("remote.promisor.promisor", "true"),
            ("remote.promisor.partialclonefilter", "blob:none"),
            ("fetch.negotiationAlgorithm", "noop"),
        ]
        remotes.fetch(
            *(url, self._mirror, "--no-tags", "--filter=blob:none", "--stdin", "promisor"),
            stdin="".join(f"{name}\n" for name in sorted(wanted)),
            settings=settings,
        )
