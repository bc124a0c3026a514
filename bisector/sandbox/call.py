"""A system call that seccomp has handed to the supervisor, while its caller waits.

The caller's other threads can change its memory and descriptors at any moment. So a call that must
be checked is never let go on: the supervisor copies the arguments, checks the copies, and makes
the call itself. Only a call that the kernel will confine anyway is looked at and let go on.
"""

from __future__ import annotations

import _thread
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from bisector.sandbox import kernel

PRIVILEGED: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("chown", "fchown", "lchown"), (1, 2)),
    "fchownat": (2, 3),
    **dict.fromkeys(("setuid", "setgid"), (0,)),
    **dict.fromkeys(("setreuid", "setregid"), (0, 1)),
    **dict.fromkeys(("setresuid", "setresgid"), (0, 1, 2)),
    **dict.fromkeys(("setgroups", "chroot", "mount"), ()),
}
"""Calls that take a capability, each with the arguments that name a user or a group."""

_RECEIVE, _SEND, _IS_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_ADD_DESCRIPTOR, _SET_FLAGS = 0x40182103, 0x40082104
_GO_ON = _WAKE_ON_THIS_CORE = 1
_ADD_AND_SEND = 2
_SIG_IGN, _SA_RESTART = 1, 0x10000000
_LONGEST_PATH = 4096
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_OWN_FOLDERS = {"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"}


class HiddenMemoryError(PermissionError):
    """The caller has made itself undumpable, or the machine lets no process look into another."""


def hasten(listener: int) -> None:
    """Have caller and supervisor take turns on one core. It takes Linux 6.6."""
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CORE)


def restart_after_handler(call: Call) -> None:
    """Add SA_RESTART to the handler that a call of rt_sigaction installs for SIGCHLD.

    A signal interrupts a call that waits for the supervisor. So in dash, whose handler lacks the
    flag, `[ -e file ]` would fail whenever a child ended at that moment.
    """
    if action := call.arguments[1]:
        handler, flags = struct.unpack("QQ", call.read(action, 16))
        if handler > _SIG_IGN and not flags & _SA_RESTART:
            call.write(action + 8, struct.pack("Q", flags | _SA_RESTART))


class Call:
    def __init__(self, listener: int, names: dict[tuple[int, int], str], has_root: bool) -> None:
        """Take the next call. `has_root` says that the caller has a mount namespace of its own."""
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, notification)
        self._id, self.thread, _, number, machine, _, *rest = _NOTIFICATION.unpack(notification)
        self.arguments: list[int] = rest
        self.name = names.get((machine, number), "")
        self.held = ExitStack()
        """What is closed before the answer, so that the caller's own `close` is the last."""
        self.is_settled = False
        self._listener = listener
        self._has_root = has_root
        self._memory: int | None = None

    def integer(self, index: int) -> int:
        """An argument that is an `int` in C."""
        return (self.arguments[index] + (1 << 31)) % (1 << 32) - (1 << 31)

    def read(self, address: int, size: int) -> bytes:
        data = self._read_up_to(address, size) if size else b""
        if len(data) < size:
            raise kernel.error(errno.EFAULT)
        return data

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._open_memory(os.O_WRONLY), data, address)

    def text(self, index: int) -> str:
        data, end, _ = self._read_up_to(self.arguments[index], _LONGEST_PATH).partition(b"\0")
        if not end:
            raise kernel.error(errno.ENAMETOOLONG if len(data) == _LONGEST_PATH else errno.EFAULT)
        return os.fsdecode(data)

    def link_to(self, descriptor: int) -> str:
        name = "cwd" if descriptor == kernel.AT_FDCWD else f"fd/{descriptor}"
        return f"/proc/{self.thread}/{name}"

    def absolute(self, path: str, folder: int = kernel.AT_FDCWD) -> str:
        return path if path.startswith("/") else f"{os.readlink(self.link_to(folder))}/{path}"

    def pin(self, path: str, folder: int = kernel.AT_FDCWD, *, follows: bool = True) -> str:
        """Find a file as the caller would. Return a path that stays its own until the answer."""
        flags = os.O_PATH | (0 if follows else os.O_NOFOLLOW)
        for own, inner in _OWN_FOLDERS.items():
            if path.startswith(own):
                path = f"/proc/{self.thread}/{inner}{path.removeprefix(own)}"
                if self._has_root:  # The caller's /proc numbers its processes otherwise.
                    parts = path.split("/")
                    link = 5 if parts[3] == "fd" else 4
                    path = "/".join([os.readlink("/".join(parts[:link])), *parts[link:]])
        if not path:
            descriptor = os.open(self.link_to(folder), os.O_PATH)
        elif self._has_root:
            root = f"/proc/{self.thread}/root"
            descriptor = kernel.open_in_root(root, self.absolute(path, folder), flags)
        else:
            descriptor = os.open(os.path.join(self.link_to(folder), path), flags)
        self.held.callback(os.close, descriptor)
        return f"/proc/self/fd/{descriptor}"

    def copy_descriptor(self, number: int) -> int:
        copy = kernel.copy_descriptor(process_ids(self.thread, b"Tgid")[0], number)
        self.held.callback(os.close, copy)
        return copy

    def go_on(self) -> None:
        self._answer(0, 0, _GO_ON)

    def fail(self, number: int) -> None:
        self._answer(0, -number, 0)

    def give(self, descriptor: int, flags: int) -> None:
        """Answer with a copy of this descriptor."""
        request = struct.pack("QIIII", self._id, _ADD_AND_SEND, descriptor, 0, flags)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request))
        self.held.close()
        self.is_settled = True

    def perform(self, action: Callable[[], int], *, may_block: bool = False) -> None:
        """Answer with what the action returns or raises."""
        # Otherwise the caller has died, and what was copied may be another process's.
        fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("Q", self._id))
        self.is_settled = True
        if may_block:
            self._listener = os.dup(self._listener)  # The thread may outlive the command.
            _thread.start_new_thread(self._perform_aside, (action,))
        else:
            self._perform(action)

    def _perform_aside(self, action: Callable[[], int]) -> None:
        try:
            self._perform(action)
        finally:
            os.close(self._listener)

    def _perform(self, action: Callable[[], int]) -> None:
        try:
            with kernel.without_capabilities():
                result = action()
        except OSError as error:
            self.fail(error.errno or errno.EIO)
        else:
            self._answer(result, 0, 0)

    def _answer(self, result: int, error: int, flags: int) -> None:
        self.held.close()
        self.is_settled = True
        with suppress(FileNotFoundError):  # The caller has died.
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, result, error, flags))

    def _open_memory(self, mode: int) -> int:
        try:
            memory = os.open(f"/proc/{self.thread}/mem", mode)
        except PermissionError as error:
            raise HiddenMemoryError(*error.args) from None
        self.held.callback(os.close, memory)
        return memory

    def _read_up_to(self, address: int, size: int) -> bytes:
        if self._memory is None:
            self._memory = self._open_memory(os.O_RDONLY)
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""


def process_ids(pid: int, field: bytes) -> list[int]:
    """A field of a process's status. One that starts with NS has an ID for each namespace."""
    with open(f"/proc/{pid}/status", "rb") as file:
        line = file.read().partition(b"\n" + field + b":")[2].partition(b"\n")[0]
    return list(map(int, line.split()))
