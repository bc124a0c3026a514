"""Keep the history that builds and repros may read apart from all else in a mirror.

A mirror gathers commits that no branch leads to any more, a stash that one search named as an end,
and commits of bisector's own making. So no command gets to read it. What its refs lead to lies in
packs of its own, and a command reads a folder of hard links to just those.

Those packs are layers: each holds what its tips lead to and the earlier layers lack. A new commit
adds a layer, and a dropped one has its layer and the later ones packed again.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from bisector.git.command import GitError, own_git
from bisector.git.repository import PARTIAL_MARK, THEIR_HEAD, Repository, create_git_folder
from bisector.store.files import emptied, remove_tree, write_atomically

_MOST_LAYERS = 12
_PARTS = (".pack", ".idx")  # In this order: git sees a pack once its index is there.


@dataclass(frozen=True)
class _Layer:
    pack: str
    tips: list[str]


class _Packer:
    """A repository with no refs and no objects of its own, so that no `refs/replace` applies."""

    def __init__(self, mirror: Repository, folder: Path) -> None:
        self._mirror = mirror
        self.git = partial(own_git, folder)

    def leads_to(self, tips: Collection[str], others: Iterable[str]) -> bool:
        unknown = [other for other in others if other not in tips]
        return not (unknown and self.git("rev-list", "-1", "--stdin", stdin=_span(unknown, tips)))

    def pack(self, wanted: Collection[str], unwanted: Iterable[str], target: Path) -> str:
        """Give a repository what only the wanted lead to. Returns the pack's name, if any."""
        options = ("--quiet", "--non-empty", "--window=0", "--compression=1", "--delta-base-offset")
        packing = ("pack-objects", *options, target / "objects/pack/pack")
        span = _span(wanted, unwanted)
        if not self._mirror.is_partial:
            try:
                return self.git(*packing, "--revs", stdin=span).strip()
            except GitError:
                pass  # Git works in a clone that lacks a file, until that is needed.
        listing = ("rev-list", "--objects", "--missing=allow-any", "--stdin")
        name = self.git(*packing, stdin=self.git(*listing, stdin=span)).strip()
        (self._mirror.folder / PARTIAL_MARK).touch()
        return name


@contextmanager
def _packer(
    mirror: Repository, shallow: str, sources: Sequence[Path] = (), prefix: str = "packing-"
) -> Iterator[_Packer]:
    with tempfile.TemporaryDirectory(dir=mirror.folder, prefix=prefix) as name:
        folder = Path(name)
        create_git_folder(folder, mirror.object_format, [mirror.folder / "objects", *sources])
        if shallow:
            (folder / "shallow").write_text(shallow)
        yield _Packer(mirror, folder)


def pack_reachable(
    mirror: Repository,
    refs: str,
    shallow: str,
    sources: Sequence[Path] = (),
    fetched: Collection[str] = (),
) -> list[str]:
    """Bring the layers up to date with these refs, and return their packs' names.

    Objects come from the mirror and the folders in `sources`. The `fetched` packs are replaced.
    The caller holds the mirror's lock.
    """
    tips = tips_of(refs)
    packed_tips, packed_shallow, old = _read_layers(mirror.folder)
    if (packed_tips, packed_shallow) == (tips, shallow) and not fetched:
        return [layer.pack for layer in old]
    for killed in mirror.folder.glob("layering-*"):  # It may hold most of a history.
        remove_tree(killed)
    with _packer(mirror, shallow, sources, "layering-") as packer:
        layers: list[_Layer] = []
        for layer in old[: 1 if len(old) >= _MOST_LAYERS else None]:
            if shallow != packed_shallow or not packer.leads_to(tips, layer.tips):
                break
            layers.append(layer)
        outdated = old[len(layers) :]
        # Tags and the main branch seldom lose a commit. As the first layer they are packed once.
        for group in (tips_of(refs, lasting=True), tips):
            covered = {tip for layer in layers for tip in layer.tips}
            if (new := group - covered) and (name := packer.pack(new, covered, mirror.folder)):
                layers.append(_Layer(name, sorted(new)))
        # Another search may be at work on what was dropped, so the mirror keeps it.
        dropped = {tip for layer in outdated for tip in layer.tips} - tips
        kept = packer.pack(dropped, tips, mirror.folder) if dropped else ""
    state = {"tips": sorted(tips), "shallow": shallow, "layers": list(map(asdict, layers))}
    write_atomically(mirror.folder / "layers.json", json.dumps(state))
    names = [layer.pack for layer in layers]
    for name in {*fetched, *(layer.pack for layer in outdated)} - {kept, *names}:
        for file in sorted(mirror.folder.glob(f"objects/pack/pack-{name}.*")):
            file.unlink()
    return names


def copy_objects(mirror: Repository, sources: Sequence[Path], names: Collection[str]) -> None:
    """Give the mirror those of these objects that the sources have, and all that they lead to."""
    with _packer(mirror, mirror.shallow, sources) as packer:
        asked = "".join(f"{name}\n" for name in names)
        rows = packer.git("cat-file", "--batch-check", stdin=asked).splitlines()
        kinds = {name: kind for name, kind, *_ in map(str.split, rows) if kind != "missing"}
        if kinds:
            known = tips_of(mirror.refs) if "commit" in kinds.values() else ()
            packer.pack(kinds, known, mirror.folder)


def pack_names(mirror: Repository) -> set[str]:
    return {file.stem.removeprefix("pack-") for file in mirror.folder.glob("objects/pack/*.idx")}


class VisibleHistory:
    """A bare repository of what a mirror's refs lead to, and of the commits under test."""

    def __init__(self, mirror: Repository, folder: Path) -> None:
        self.folder = folder
        self._mirror = mirror
        self._commits: dict[str, None] = {}

    def fill(self) -> None:
        """Make it anew. The caller holds the mirror's lock."""
        mirror = self._mirror
        create_git_folder(emptied(self.folder), mirror.object_format)
        for name in pack_reachable(mirror, mirror.refs, mirror.shallow):
            for part in _PARTS:
                path = f"objects/pack/pack-{name}{part}"
                try:
                    os.link(mirror.folder / path, self.folder / path)
                except OSError:  # Some file systems have no hard links.
                    shutil.copyfile(mirror.folder / path, self.folder / path)
        refs = [row for row in mirror.refs.splitlines(True) if not row.endswith(f"{THEIR_HEAD}\n")]
        (self.folder / "packed-refs").write_bytes(os.fsencode("".join(refs)))
        if mirror.shallow:
            (self.folder / "shallow").write_text(mirror.shallow)
        commits, self._commits = self._commits, {}
        for commit in filter(mirror.lookup, commits):
            self.add(commit)

    def add(self, commit: str) -> None:
        """Make a commit readable, with its ancestors and what the mirror has of its files."""
        if commit in self._commits:
            return
        mirror = self._mirror
        is_there = any(mirror.is_known_ancestor(commit, other) for other in self._commits)
        if not (is_there or self._has(commit)):
            # Git would walk down from the refs to find what they lack. The parents are nearer, and
            # their history is cut off, or all that is dated later than the commit would be read.
            parents, shallow = mirror.facts(commit).parents, mirror.shallow
            known = [*tips_of(mirror.refs), *self._commits]
            if all(map(self._has, parents)):
                known, shallow = list(parents), shallow + "".join(f"{each}\n" for each in parents)
            with _packer(mirror, shallow) as packer:
                packer.pack([commit], known, self.folder)
        if mirror.is_partial:
            trees = [f"{each}^{{tree}}" for each in (commit, *list(self._commits)[-1:])]
            with _packer(mirror, mirror.shallow) as packer:
                packer.pack(trees[:1], trees[1:], self.folder)
        self._commits[commit] = None

    def _has(self, commit: str) -> bool:
        found = own_git(self.folder, "cat-file", "--batch-check", stdin=f"{commit}\n")
        return "missing" not in found


def _read_layers(mirror: Path) -> tuple[set[str], str, list[_Layer]]:
    """Return the tips and the shallow boundary that were last packed, and their layers."""
    try:
        state = json.loads((mirror / "layers.json").read_bytes())
        layers = [_Layer(**layer) for layer in state["layers"]]
        for layer in layers:
            for part in _PARTS:
                (mirror / f"objects/pack/pack-{layer.pack}{part}").stat()
        return set(state["tips"]), state["shallow"], layers
    except (OSError, ValueError, KeyError, TypeError):
        return set(), "", []


def tips_of(refs: str, *, lasting: bool = False) -> set[str]:
    """Collect the objects that a packed-refs file names, or only its tags' and its HEADs'."""
    rows = [row.partition(" ")[::2] for row in refs.split("\n") if row]
    return {
        tip
        for tip, name in rows
        if not lasting or name.startswith("refs/tags/") or name.endswith("/HEAD")
    }


def _span(wanted: Iterable[str], unwanted: Iterable[str]) -> str:
    # In order, so that the same request makes the same pack.
    return "".join(f"{row}\n" for row in [*sorted(wanted), *sorted(f"^{n}" for n in unwanted)])
