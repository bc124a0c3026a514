"""The supervisor's part in a command's calls on files.

It guards what Landlock does not: a file's mode, owner, times and attributes. And for a watched
command it works out which paths the sandbox is about to refuse.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from bisector.sandbox import kernel, shared_memory
from bisector.sandbox.call import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.sandbox.channel import Action, Plan, Rules

# For each path that a call takes: the index of its folder's descriptor, its own index, and its use.
_Paths = dict[str, list[tuple[int | None, int, str]]]
LOOKUPS: _Paths = {
    **{name: [(None, 0, "find")] for name in ("access", "stat", "lstat", "readlink", "chdir")},
    **{name: [(0, 1, "find")] for name in ("faccessat", "faccessat2", "newfstatat", "statx")},
    "readlinkat": [(0, 1, "find")],
}
OPENS: _Paths = {"open": [(None, 0, "open")], "openat": [(0, 1, "open")]}
OPENS["openat2"] = OPENS["openat"]
PATHS: _Paths = {
    **LOOKUPS,
    **OPENS,
    "execve": [(None, 0, "run")],
    "execveat": [(0, 1, "run")],
    "creat": [(None, 0, "replace")],
    "truncate": [(None, 0, "write")],
    **{name: [(None, 0, "create")] for name in ("mkdir", "mknod")},
    **{name: [(0, 1, "create")] for name in ("mkdirat", "mknodat")},
    "symlink": [(None, 1, "create")],
    "symlinkat": [(1, 2, "create")],
    "link": [(None, 0, "read"), (None, 1, "create")],
    "linkat": [(0, 1, "read"), (2, 3, "create")],
    **{name: [(None, 0, "remove")] for name in ("unlink", "rmdir")},
    "unlinkat": [(0, 1, "remove")],
    "rename": [(None, 0, "remove"), (None, 1, "replace")],
    **{name: [(0, 1, "remove"), (2, 3, "replace")] for name in ("renameat", "renameat2")},
}
# For each call that changes a file's metadata: the function that does it to a path; whether it
# takes a path, a link itself, a descriptor, or both as in openat; and the index of its flags.
CHANGES: dict[str, tuple[str, str, int | None]] = {
    **{name: (name, "path", None) for name in ("chmod", "chown", "utime", "utimes")},
    **{name: (name, "path", None) for name in ("setxattr", "removexattr")},
    **{f"l{name}": (name, "link", None) for name in ("chown", "setxattr", "removexattr")},
    **{f"f{name}": (name, "descriptor", None) for name in ("chmod", "chown")},
    **{f"f{name}": (name, "descriptor", None) for name in ("setxattr", "removexattr")},
    "fchmodat": ("chmod", "both", None),
    "fchmodat2": ("chmod", "both", 3),
    "fchownat": ("chown", "both", 4),
    "futimesat": ("utimes", "both", None),
    "utimensat": ("utimensat", "both", 3),
}
_SIZE_OF_TIMES = {"utime": 16, "utimes": 32, "utimensat": 32}
_LARGEST_ATTRIBUTE = 1 << 16
# These stand for something else in each process.
_PER_PROCESS = ("/proc/", "/dev/fd/", "/dev/stdin/", "/dev/stdout/", "/dev/stderr/")
_SHELL = "/bin/sh"


class Files:
    def __init__(self, plan: Plan, rules: Rules, refuse: Callable[[Action, str], None]) -> None:
        self.met_settings = False
        self._rules = rules
        self._refuse = refuse
        self._has_mounts = rules["ruleset"] is None
        self._writable = prefixes(rules["writable"])
        self._devices = prefixes(rules["devices"])
        self._readable = prefixes(rules["readable"]) + self._writable + self._devices
        self._stand_ins = prefixes(rules["stand_ins"])
        self._home = f"{plan['scratch']}/home/"
        self.shared_memory = shared_memory.SharedMemory()
        is_granted = f"{self.shared_memory.folder}/".startswith(self._writable)
        self._serves_shared_memory = not (self._has_mounts or is_granted)
        self.has_started = False  # Until then, the calls are bubblewrap's own.

    def see(self, call: Call) -> None:
        """Look at a call that the kernel confines by itself."""
        if self._has_mounts and not (self.has_started or call.name.startswith("execve")):
            return None
        uses = []
        for folder, index, use in PATHS[call.name]:
            if name := call.text(index):
                start = kernel.AT_FDCWD if folder is None else call.integer(folder)
                use = _use_of_open(call, index + 1) if use == "open" else use
                uses.append((call.absolute(name, start), use))
        is_whole = len(uses) == len(PATHS[call.name])
        if self._serves_shared_memory and is_whole and call.name in shared_memory.CALLS:
            self.shared_memory.serve(call, [path for path, _ in uses])
        for path, use in () if call.is_settled else uses:
            self.has_started |= use == "run" and path == _SHELL
            if use in ("find", "read") and self._is_hidden_setting(path):
                self.met_settings = True
                if self._rules["hides_settings"]:
                    self._refuse("find" if use == "find" else "read", self._name(path))
                    return call.fail(errno.ENOENT)
            if self._rules["watched"] and self.has_started:
                self._watch(call, path, use)
        return None

    def change(self, call: Call) -> None:
        """Change a file's mode, owner, times or attributes, if it is the command's own."""
        function, target, flags_at = CHANGES[call.name]
        flags = call.integer(flags_at) if flags_at else 0
        folder = call.integer(0) if target in ("descriptor", "both") else kernel.AT_FDCWD
        first = 2 if target == "both" else 1
        has_path = target != "descriptor" and (call.arguments[first - 1] or first == 1)
        path = call.text(first - 1) if has_path else ""
        if self._has_mounts:  # Those that are not its own are read-only, but for devices.
            if function == "chmod" and _is_machines_device(call, path, folder):
                raise kernel.error(errno.EROFS)
            with suppress(OSError):
                self._watch(call, call.absolute(path, folder).rstrip("/"), "write")
            return
        if has_path and not path and not flags & kernel.AT_EMPTY_PATH:
            raise kernel.error(errno.ENOENT)
        if not path and not os.path.lexists(call.link_to(folder)):
            raise kernel.error(errno.EBADF)
        follows = target != "link" and not flags & kernel.AT_SYMLINK_NOFOLLOW
        file = call.pin(path, folder, follows=follows)
        if not self.is_own(file):
            self._refuse("write", os.readlink(file))
            raise kernel.error(errno.EPERM)
        arguments = [file.encode(), *_values(call, function, first)]
        if function == "utimensat":
            arguments = [kernel.AT_FDCWD, *arguments, 0]
        call.perform(lambda: kernel.call(function, *arguments))

    def is_own(self, pinned: str) -> bool:
        """Whether a file lies in the command's own folders, or in none."""
        if self._has_mounts:
            return not os.statvfs(pinned).f_flag & os.ST_RDONLY
        real = os.readlink(pinned)
        if f"{real}/".startswith(self._writable) or real in self.shared_memory.files:
            return True
        return not real.startswith("/") or not os.stat(pinned).st_nlink

    def _is_hidden_setting(self, path: str) -> bool:
        """Whether it is a file like ../../Cargo.toml or ../.cargo/config.toml, and unreadable."""
        parents = self._rules["parents"]
        folder = os.path.dirname(os.path.normpath(path)) if parents else ""
        if folder not in parents and os.path.dirname(folder) not in parents[:-1]:
            return False
        return os.path.isfile(path) and not f"{os.path.realpath(path)}/".startswith(
            self._readable + self._stand_ins
        )

    def _watch(self, call: Call, path: str, use: str) -> None:
        if f"{path}/".startswith(_PER_PROCESS):
            return
        if (
            self._stand_ins
            and use != "find"
            and f"{os.path.realpath(path)}/".startswith(self._stand_ins)
        ):
            self._refuse("read", self._name(path))
        elif use == "run":
            for program in (path, *_interpreter(path)):
                self._watch(call, program, "read")
        elif use in ("find", "read"):
            self._watch_reading(call, path, "find" if use == "find" else "read")
        elif use == "write":
            if os.access(path, os.W_OK) and not self._may_write(call, path):
                self._refuse("write", self._name(path))
        elif os.path.lexists(path) or use != "remove":
            self._watch_entry(call, path.rstrip("/"), use)

    def _watch_reading(self, call: Call, path: str, action: Action) -> None:
        mode = os.F_OK if action == "find" else os.R_OK
        if path.startswith(self._home) and not os.path.exists(path):
            users = f"{self._rules['home']}/{path.removeprefix(self._home)}"
            if os.access(users, mode):
                self._refuse(action, path)
        elif os.access(path, mode) and not self._may_read(call, path, action):
            self._refuse(action, self._name(path))

    def _watch_entry(self, call: Call, path: str, use: str) -> None:
        """A call that makes, replaces or removes a folder's entry."""
        folder = os.path.dirname(path)
        if use != "remove" and _pin(call, path):
            if use == "replace":
                self._watch(call, path, "write")
        elif os.access(folder, os.W_OK) and not self._may_write(call, folder):
            exists = use != "remove" and os.path.isdir(path)
            self._refuse("create", self._name(path if exists else folder))

    def _may_read(self, call: Call, path: str, action: Action) -> bool:
        if not (pinned := _pin(call, path)):
            return False
        real = os.readlink(pinned)
        if action == "find" or f"{real}/".startswith(self._readable):
            return True
        if self._has_mounts:  # A folder on the way to a mount shows nothing else of what it holds.
            is_on_the_way = any(shown.startswith(f"{real}/") for shown in self._readable)
            return real == "/tmp" or not is_on_the_way
        return False

    def _may_write(self, call: Call, path: str) -> bool:
        if not (pinned := _pin(call, path)):
            return False
        return f"{os.readlink(pinned)}/".startswith(self._devices) or self.is_own(pinned)

    def _name(self, path: str) -> str:
        """The real path, unless it is a link on the way that is missing."""
        real = os.path.realpath(path)
        given = os.path.normpath(path)
        is_shown = f"{real}/".startswith(self._readable)
        return given if is_shown and not f"{given}/".startswith(self._readable) else real


def prefixes(paths: Iterable[str]) -> tuple[str, ...]:
    """What a path starts with if it lies in one of these, once it has a slash at its end."""
    return tuple(path.rstrip("/") + "/" for path in paths)


def _pin(call: Call, path: str) -> str | None:
    try:
        return call.pin(path)
    except OSError:
        return None


def _is_machines_device(call: Call, path: str, folder: int) -> bool:
    """Whether it is a node such as /dev/null, which bubblewrap cannot mount read-only."""
    with suppress(OSError):
        pinned = call.pin(path, folder)
        return stat.S_ISCHR(os.stat(pinned).st_mode) and "/pts/" not in os.readlink(pinned)
    return False


def _use_of_open(call: Call, index: int) -> str:
    flags = call.arguments[index]
    if call.name == "openat2":
        flags = int.from_bytes(call.read(flags, 8), "little")
    if flags & os.O_PATH:
        return "find"
    if flags & os.O_CREAT:
        return "replace"
    return "write" if flags & (os.O_ACCMODE | os.O_TRUNC) else "read"


def _interpreter(program: str) -> Iterator[str]:
    """The program on a script's #! line, which the kernel opens with no call of its own."""
    if os.path.isfile(program):
        with suppress(OSError), open(program, "rb") as file:
            if (line := file.readline(256)).startswith(b"#!"):
                yield from (os.fsdecode(word) for word in line[2:].split()[:1] if word[:1] == b"/")


def _values(call: Call, function: str, first: int) -> list[object]:
    """Copy the arguments that follow a change's path."""
    given = call.arguments[first:]
    if function in _SIZE_OF_TIMES:
        return [call.read(given[0], _SIZE_OF_TIMES[function]) if given[0] else None]
    if function == "removexattr":
        return [os.fsencode(call.text(first))]
    if function == "setxattr":
        if given[2] > _LARGEST_ATTRIBUTE:
            raise kernel.error(errno.E2BIG)
        return [os.fsencode(call.text(first)), call.read(given[1], given[2]), *given[2:4]]
    return [*given[:2]]
