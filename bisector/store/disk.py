"""Tell whether a failure is the fault of a full disk, and so says nothing about a revision.

The supervisor imports this, so it imports little.
"""

from __future__ import annotations

import os

_Folder = str | os.PathLike[str]
_NO_ROOM, _LITTLE_ROOM = 1 << 20, 512 << 20
_NO_FILES, _FEW_FILES = 10, 1000


class DiskWatch:
    """Looks at the free space while a command runs, as it may free some again before it ends."""

    def __init__(self, folders: list[str]) -> None:
        self.full: str | None = None
        # A disk that fills fast is rarely seen at its fullest, so most of the way counts too.
        self._least = {
            folder: max(_NO_ROOM, min(_room(folder)[0], _LITTLE_ROOM * 8) // 32)
            for folder in folders
        }

    def check(self) -> None:
        for folder, least in self._least.items():
            if not self.full and _has_less_than(folder, least, _NO_FILES):
                self.full = folder


def is_nearly_full(folder: _Folder) -> bool:
    """Whether a failure there may be the disk's fault, whatever the failing program said."""
    return _has_less_than(folder, _NO_ROOM, _NO_FILES)


def is_tight(folder: _Folder) -> bool:
    """Whether a program could fill the disk and free the space again between two looks."""
    return _has_less_than(folder, _LITTLE_ROOM, _FEW_FILES)


def mentions_full_disk(output: str) -> bool:
    """The last resort, for a program that the supervisor does not watch."""
    words = output.lower()
    return "no space left" in words or "out of diskspace" in words or mentions_quota(output)


def mentions_quota(output: str) -> bool:
    """A user's quota shows in no count of free space."""
    return "disk quota exceeded" in output.lower()


def _has_less_than(folder: _Folder, size: int, files: int) -> bool:
    free_size, free_files = _room(folder)
    return free_size < size or free_files < files


def _room(folder: _Folder) -> tuple[int, int]:
    """Free bytes and files. A file system with no limit on one of them says that it has 0."""
    unlimited = 1 << 62
    try:
        disk = os.statvfs(folder)
    except OSError:
        return unlimited, unlimited
    size = disk.f_bavail * disk.f_frsize if disk.f_blocks else unlimited
    return size, disk.f_favail if disk.f_files else unlimited
