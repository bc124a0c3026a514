"""Put the content of Git LFS files in place of their pointers, where a local clone has it.

The content becomes a blob in the mirror, so that a checkout treats it like any other file.
"""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from bisector.git.command import on_spare_index
from bisector.git.repository import Files, Repository
from bisector.store.files import write_atomically

_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n"
    rb"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize \d+\s*"
)
_LARGEST_POINTER = 1024


class LfsFiles:
    """Remembers what it has read, so that a blob is looked at once."""

    def __init__(self) -> None:
        self._mentions_lfs: dict[str, bool] = {}
        self._targets: dict[str, str | None] = {}

    def fill_in(self, repository: Repository, commit: str, files: Files) -> list[str]:
        """Replace pointers among the files. Returns the paths of those that stay."""
        pointers = self._pointers(repository, files)
        staying = []
        for path in _filtered(repository, commit, list(pointers)):
            if blob := _content(repository, pointers[path]):
                files[path] = (files[path][0], blob)
            else:
                staying.append(path)
        return staying

    def is_named_in(self, repository: Repository, blobs: set[str]) -> bool:
        """Whether any of these .gitattributes files hands something to LFS."""
        for blob, text in repository.read(blobs - self._mentions_lfs.keys()).items():
            self._mentions_lfs[blob] = b"filter=lfs" in text
        return any(self._mentions_lfs.get(blob) for blob in blobs)

    def _pointers(self, repository: Repository, files: Files) -> dict[str, str]:
        """The paths that hold a pointer, and the SHA-256 that each points to."""
        new = {blob for _, blob in files.values()} - self._targets.keys()
        self._targets |= dict.fromkeys(new) | pointer_targets(repository, new)
        return {
            path: target for path, (_, blob) in files.items() if (target := self._targets[blob])
        }


def pointer_targets(repository: Repository, objects: Collection[str]) -> dict[str, str]:
    """Those of the objects that are pointers, and the SHA-256 that each points to."""
    small = [name for name, size in repository.sizes(objects).items() if size < _LARGEST_POINTER]
    pointers = {name: _POINTER.fullmatch(text) for name, text in repository.read(small).items()}
    return {name: pointer[1].decode() for name, pointer in pointers.items() if pointer}


def imported(repository: Repository) -> dict[str, str]:
    """The SHA-256 of each LFS object that the mirror has, and its blob."""
    return {file.name: file.read_text() for file in repository.folder.glob("lfs/" + "?" * 64)}


def record(mirror: Path, target: str, blob: str) -> None:
    """Note which blob of a mirror holds an LFS object."""
    (mirror / "lfs").mkdir(exist_ok=True)
    write_atomically(mirror / "lfs" / target, blob)


def _filtered(repository: Repository, commit: str, paths: list[str]) -> list[str]:
    """The paths that .gitattributes hands to LFS. Any other pointer is just text."""
    if not paths:
        return []
    with on_spare_index(repository.folder) as git:
        git("read-tree", commit)
        asked = "".join(f"{path}\0" for path in paths)
        fields = git("check-attr", "--cached", "-z", "--stdin", "filter", stdin=asked).split("\0")
    return [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]


def _content(repository: Repository, target: str) -> str | None:
    if (known := repository.folder / "lfs" / target).exists():
        return known.read_text()
    for folder in repository.lfs_folders:
        file = folder / target[:2] / target[2:4] / target
        if file.is_file() and _sha256(file) == target:
            blob = repository.git("hash-object", "-w", "--no-filters", "--", file).strip()
            record(repository.folder, target, blob)
            return blob
    return None


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
