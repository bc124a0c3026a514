"""Ask the kernel which files have been touched, through inotify(7)."""

import weakref
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

# A write through mmap has no event of its own, but closing the file has.
WRITTEN: int = flags.MODIFY | flags.CLOSE_WRITE
CHANGED: int = WRITTEN | flags.ATTRIB | flags.CREATE | flags.DELETE | flags.DELETE_SELF
CHANGED |= flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF
OPENED: int = flags.OPEN
_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")


class Watch:
    """Collects events by path. "" stands for the whole folder, and so for "cannot tell".

    Every file has a watch of its own, since a folder's misses a write through a hard link.
    """

    def __init__(self, folder: Path, events: int) -> None:
        self._folder = str(folder)
        self._events = events | flags.DONT_FOLLOW
        self._paths: dict[int, str] = {}
        self._close = None
        with suppress(OSError):
            self._most = int(_LIMIT.read_text()) // 2  # The rest is for the user's editor.
            self._inotify = INotify()
            self._close = weakref.finalize(self, self._inotify.close)

    @property
    def is_working(self) -> bool:
        return bool(self._close and self._close.alive)

    def close(self) -> None:
        if self._close:
            self._close()

    def add(self, path: str) -> None:
        """Watch one file, link or folder. Where that fails, give up watching altogether."""
        try:
            if self.is_working:
                self._paths[self._inotify.add_watch(f"{self._folder}/{path}", self._events)] = path
                if len(self._paths) > self._most:
                    self.close()
        except FileNotFoundError:
            pass
        except OSError:
            self.close()

    def take_events(self) -> dict[str, int]:
        """Return what has happened at each path since the last call."""
        if not self.is_working:
            return {"": 0}
        events: dict[str, int] = {}
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                events[""] = 0
            elif (folder := self._paths.get(event.wd)) is not None:
                path = f"{folder}/{event.name}".strip("/")
                events[path] = events.get(path, 0) | event.mask
                if event.mask & flags.IGNORED:
                    del self._paths[event.wd]
        return events
