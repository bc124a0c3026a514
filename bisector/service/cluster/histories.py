"""Take git history to a worker, which so needs neither the repository nor a way to reach it.

What travels is a bundle's two halves, refs and a pack. `git bundle` itself cannot carry a shallow
clone, or a commit that no branch leads to.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from bisector.history.git import git
from bisector.history.mirrors import Mirrors, repository_key
from bisector.history.remotes import without_credentials
from bisector.history.repository import Repository
from bisector.progress import Progress
from bisector.service.cluster.messages import Extend, History
from bisector.store.cache import Cache
from bisector.store.files import digest, write_atomically


@dataclass(frozen=True)
class Export:
    """A mirror on the coordinator, as it was when a probe first needed it."""

    repository: Repository
    history: History
    refs: str
    shallow: str

    @classmethod
    def of(cls, repository: Repository) -> "Export":
        refs = repository.git("for-each-ref", "--format=%(objectname) %(refname)")
        cuts = repository.folder / "shallow"
        shallow = cuts.read_text() if cuts.exists() else ""
        # A tip that a worker has stands for all behind it, but only down to the same cuts.
        key = f"sent-{repository_key(repository.url)}-{digest(shallow)[:6]}"
        url = without_credentials(repository.url)
        history = History(key, url, repository.object_format, digest(refs))
        return cls(repository, history, refs, shallow)

    def pack(self, commits: Collection[str], theirs: list[str], folder: Path) -> Path:
        """All that the refs and commits lead to, and the worker's tips do not."""
        asked = "".join(f"{tip}\n" for tip in theirs)
        rows = self.repository.git("cat-file", "--batch-check", stdin=asked).splitlines()
        shared = [f"^{row.split()[0]}" for row in rows if not row.endswith(" missing")]
        wanted = "".join(f"{name}\n" for name in [*_tips(self.refs), *commits, *shared])
        name = self.repository.git(
            *("pack-objects", "--quiet", "--revs", "--delta-base-offset", folder / "history"),
            stdin=wanted,
        )
        return folder / f"history-{name.strip()}.pack"


class ReceivedMirrors(Mirrors):
    """A worker's mirrors. The coordinator has found where each commit is, so URLs play no part."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        super().__init__(cache, progress)
        self._received: dict[History, Repository] = {}
        self._holders: dict[str, Repository] = {}

    def holding(self, url: str, commit: str) -> Repository | None:
        return self._holders.get(commit)

    def lacking(self, commits: dict[str, History]) -> dict[History, list[str]]:
        """Make the commits that are here ready for use. For the rest, the tips that are here."""
        lacking = {}
        for commit, history in commits.items():
            if commit in self._holders:
                continue
            if history not in self._received:
                entry = self._cache.entry("mirrors", history.key, _maker(history))
                self._received[history] = Repository(history.url, self.enter_context(entry))
            repository = self._received[history]
            refs = repository.folder / f"refs-{history.refs}"
            if refs.exists() and repository.lookup(commit):
                rows = refs.read_text(errors="surrogateescape").splitlines(keepends=True)
                repository.refs = "".join(row for row in rows if " refs/bisector/" not in row)
                self._holders[commit] = repository
            else:
                listings = (f.read_text(errors="replace") for f in refs.parent.glob("refs-*"))
                lacking[history] = sorted(set().union(*map(_tips, listings)))
        return lacking


def extend(cache: Cache, request: Extend, pack: Path) -> None:
    """Git sees a pack only once its index is beside it, and we see refs only after that."""
    with cache.entry("mirrors", request.history.key, _maker(request.history)) as folder:
        if request.shallow:
            write_atomically(folder / "shallow", request.shallow)
        pack = pack.rename(pack.with_suffix(".pack"))
        name = Repository("", folder).git("index-pack", pack).strip()
        for suffix in (".pack", ".idx"):
            pack.with_suffix(suffix).replace(folder / f"objects/pack/pack-{name}{suffix}")
        refs = request.refs.encode(errors="surrogateescape")
        write_atomically(folder / f"refs-{request.history.refs}", refs)


def _maker(history: History) -> Callable[[Path], str]:
    hashes = f"--object-format={history.object_format}"
    return lambda folder: git("init", "--quiet", "--bare", "--template=", hashes, folder)


def _tips(refs: str) -> set[str]:
    return {row.partition(" ")[0] for row in refs.split("\n") if row}
