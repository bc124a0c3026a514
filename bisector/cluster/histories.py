"""Sends git history to a worker, so that it needs no access to the repository.

The refs and a pack are sent separately, because `git bundle` cannot carry a shallow clone or a
commit that no branch leads to.

A partial mirror, or one with Git LFS, fetches files only when a revision needs them. Its commits
are sent first, and the files of each commit on demand.
"""

import json
import os
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from bisector.git import lfs
from bisector.git.mirrors import Mirrors, repository_key
from bisector.git.packs import tips_of
from bisector.git.remotes import without_credentials
from bisector.git.repository import PARTIAL_MARK, Repository, create_git_folder
from bisector.progress import Progress
from bisector.store.cache import Cache
from bisector.store.files import digest, write_atomically

_ON_DEMAND = "-piecemeal"
_FILES_OF = "files-of:"
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class History:
    """One of the coordinator's mirrors."""

    key: str
    url: str
    object_format: str
    refs: str
    """A digest of the mirror's refs."""

    @property
    def is_on_demand(self) -> bool:
        return self.key.endswith(_ON_DEMAND)


@dataclass(frozen=True)
class Export:
    """A mirror on the coordinator, as it was when a probe first needed it."""

    repository: Repository
    history: History
    refs: str
    shallow: str

    @classmethod
    def of(cls, repository: Repository) -> "Export":
        refs, shallow = repository.refs, repository.shallow
        # A worker that has a tip has its ancestors, but only down to the same shallow boundary.
        key = f"sent-{repository_key(repository.url)}-{digest(shallow)[:6]}"
        url = without_credentials(repository.url)
        version = digest(refs)
        if repository.is_partial or repository.lfs_folders or lfs.imported(repository):
            # A new version for each run: a file that was unavailable before may be here now.
            key, version = key + _ON_DEMAND, uuid.uuid4().hex
        history = History(key, url, repository.object_format, version)
        return cls(repository, history, refs, shallow)

    def pack(self, commits: Collection[str], worker_tips: list[str], folder: Path) -> Path:
        """Write a pack of all that the refs and `commits` reach and the worker's tips do not."""
        tips = [tip for tip in worker_tips if not tip.startswith(_FILES_OF)]
        shared = [f"^{tip}" for tip in self.repository.sizes(tips)]
        wanted = [*tips_of(self.refs), *commits, *shared]
        if not self.history.is_on_demand:
            return self._write_pack(wanted, folder, "--revs")

        held = [tip.removeprefix(_FILES_OF) for tip in worker_tips if tip.startswith(_FILES_OF)]
        files = self._objects(commits, "--no-walk") - self._objects(held, "--no-walk")
        lfs_objects = self._lfs_objects(files)
        objects = self._objects(wanted, "--filter=tree:0") | files | set(lfs_objects.values())
        pack = self._write_pack(sorted(objects), folder)
        manifest = json.dumps({"commits": list(commits), "lfs": lfs_objects}).encode()
        pack.chmod(0o644)
        with pack.open("ab") as stream:
            stream.write(manifest + len(manifest).to_bytes(_LENGTH_BYTES, "big"))
        return pack

    def _objects(self, revisions: Collection[str], *options: str) -> set[str]:
        """List the objects of these revisions that the mirror has."""
        listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", *options)
        asked = "".join(f"{name}\n" for name in revisions)
        return set(self.repository.git(*listing, "--stdin", stdin=asked).split() if asked else ())

    def _lfs_objects(self, objects: set[str]) -> dict[str, str]:
        """Map each LFS object that a pointer among `objects` names to the blob that holds it."""
        imported = lfs.imported(self.repository)
        targets = lfs.pointer_targets(self.repository, objects).values() if imported else ()
        return {target: imported[target] for target in targets if target in imported}

    def _write_pack(self, names: list[str], folder: Path, *options: str) -> Path:
        name = self.repository.git(
            "pack-objects",
            "--quiet",
            *options,
            "--delta-base-offset",
            f"{folder}/history",
            stdin="".join(f"{name}\n" for name in names),
        )
        return folder / f"history-{name.strip()}.pack"


class ReceivedMirrors(Mirrors):
    """A worker's mirrors. The coordinator says which one holds a commit, so URLs are unused."""

    is_supplied = True

    def __init__(self, cache: Cache, progress: Progress) -> None:
        super().__init__(cache, progress)
        self._received: dict[History, Repository] = {}
        self._holders: dict[str, Repository] = {}

    def holding(self, url: str, commit: str) -> Repository | None:
        return self._holders.get(commit)

    def lacking(self, commits: dict[str, History]) -> dict[History, list[str]]:
        """Open the mirrors that have the commits, and return the others with their known tips."""
        lacking = {}
        for commit, history in commits.items():
            if commit in self._holders:
                continue
            if history not in self._received:
                entry = self._cache.entry("mirrors", history.key, _mirror_creator(history))
                self._received[history] = Repository(history.url, self.enter_context(entry))
            repository = self._received[history]
            refs = repository.folder / f"refs-{history.refs}"
            delivered = _delivered_folder(repository.folder, history)
            has_files = not history.is_on_demand or (delivered / commit).exists()
            if refs.exists() and has_files and repository.lookup(commit):
                repository.refs = os.fsdecode(refs.read_bytes())
                self._holders[commit] = repository
            else:
                listings = (f.read_text(errors="replace") for f in refs.parent.glob("refs-*"))
                lacking[history] = sorted(set().union(*map(tips_of, listings)))
                lacking[history] += [_FILES_OF + file.name for file in delivered.glob("*")]
        return lacking


def extend(cache: Cache, history: History, refs: str, shallow: str, pack: Path) -> None:
    """Add a received pack and its refs to the worker's mirror.

    The pack comes first, then its index, then the refs, so an interruption leaves nothing half
    visible.
    """
    with cache.entry("mirrors", history.key, _mirror_creator(history)) as folder:
        if shallow:
            write_atomically(folder / "shallow", shallow)
        pack = pack.rename(pack.with_suffix(".pack"))
        commits, lfs_objects = _take_manifest(pack) if history.is_on_demand else ([], {})
        name = Repository("", folder).git("index-pack", pack).strip()
        for suffix in (".pack", ".idx"):
            pack.with_suffix(suffix).replace(folder / f"objects/pack/pack-{name}{suffix}")
        for target, blob in lfs_objects.items():
            lfs.record(folder, target, blob)
        for commit in commits:
            _delivered_folder(folder, history).mkdir(exist_ok=True)
            (_delivered_folder(folder, history) / commit).touch()
        write_atomically(folder / "packed-refs", os.fsencode(refs))  # For its `refs/replace`.
        write_atomically(folder / f"refs-{history.refs}", os.fsencode(refs))


def _take_manifest(pack: Path) -> tuple[list[str], dict[str, str]]:
    """Cut the manifest off the pack's end, and return the commits and LFS objects that it lists."""
    with pack.open("r+b") as stream:
        end = stream.seek(-_LENGTH_BYTES, os.SEEK_END)
        length = int.from_bytes(stream.read(), "big")
        stream.seek(end - length)
        manifest = json.loads(stream.read(length))
        stream.truncate(end - length)
    return manifest["commits"], manifest["lfs"]


def _delivered_folder(mirror: Path, history: History) -> Path:
    """Return the folder that has a marker for each commit whose files have arrived."""
    return mirror / f"delivered-{history.refs}"


def _mirror_creator(history: History) -> Callable[[Path], None]:
    def make(folder: Path) -> None:
        create_git_folder(folder, history.object_format)
        if history.is_on_demand:
            (folder / PARTIAL_MARK).touch()

    return make
