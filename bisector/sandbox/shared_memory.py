"""Under Landlock, give a command files of its own in /dev/shm, and none of anyone else's.

Semaphores can live nowhere else, and Landlock can only open the whole folder or close it. So it
stays closed, and the supervisor makes, opens, links and removes the command's files for it.
"""

from __future__ import annotations

import errno
import os
from contextlib import suppress

from bisector.sandbox import kernel
from bisector.sandbox.call import Call

_FOLDER = "/dev/shm"
_CREAT = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
_OPENS, _REMOVALS = ("open", "openat", "creat"), ("unlink", "unlinkat")
_LINKS, _RENAMES = ("link", "linkat"), ("rename", "renameat", "renameat2")
CALLS = (*_OPENS, *_REMOVALS, *_LINKS, *_RENAMES)


class SharedMemory:
    def __init__(self) -> None:
        self.files: set[str] = set()
        """The real paths of those that the command has made."""
        self.was_used = False
        self.folder = os.path.realpath(_FOLDER)

    def serve(self, call: Call, paths: list[str]) -> None:
        """Make a call whose paths are the command's own or new. Any other is left to Landlock."""
        names = [name for name in map(self._real_path, paths) if name]
        if len(names) < len(paths) or any(map(self._is_foreign, names)):
            return
        if call.name in _OPENS:
            self._open(call, names[0])
        elif call.name in _REMOVALS:
            call.perform(lambda: kernel.call("unlink", os.fsencode(names[0])))
            self.files.discard(names[0])
        elif call.name == "renameat2" and call.integer(4):
            call.fail(errno.EINVAL)  # Programs then do without its flags.
        else:
            function = "link" if call.name in _LINKS else "rename"
            call.perform(lambda: kernel.call(function, *map(os.fsencode, names)))
            self.files = {name for name in (*self.files, names[1]) if os.path.lexists(name)}

    def clean_up(self) -> None:
        for path in self.files:
            with suppress(OSError):
                os.unlink(path)

    def _real_path(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        with suppress(OSError):
            if name not in ("", ".", "..") and os.path.samefile(folder, self.folder):
                return f"{self.folder}/{name}"
        return None

    def _is_foreign(self, path: str) -> bool:
        return path not in self.files and os.path.lexists(path)

    def _open(self, call: Call, path: str) -> None:
        at = 2 if call.name == "openat" else 1
        given = call.arguments[at:]
        flags, mode = (_CREAT, given[0]) if call.name == "creat" else (call.integer(at), given[1])
        if path not in self.files and not flags & os.O_CREAT:
            return
        # Someone else may have taken the name in the meantime.
        guards = os.O_NOFOLLOW | (0 if path in self.files else os.O_EXCL)
        try:
            descriptor = os.open(path, flags | guards, mode & 0o777)
        except OSError as error:
            call.fail(error.errno or errno.EIO)
            return
        self.files.add(path)
        self.was_used = True
        call.held.callback(os.close, descriptor)
        call.give(descriptor, flags & os.O_CLOEXEC)
