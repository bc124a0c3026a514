"""The Linux calls that Python's standard library lacks."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SET_PARENT_DEATH_SIGNAL = 1
SET_CHILD_SUBREAPER = 36
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
# Calls as new as these have the same number on every machine.
_PIDFD_OPEN, _OPENAT2, _PIDFD_GETFD = 434, 437, 438
CREATE_RULESET, ADD_RULE, _RESTRICT_SELF = 444, 445, 446
# The versions of Landlock's ABI from which it governs these.
LANDLOCK_TRUNCATION, LANDLOCK_DEVICES, LANDLOCK_SIGNALS, LANDLOCK_UNIX_SOCKETS = 3, 5, 6, 9
_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_FILTER, _KEEP_SPECULATION, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 2, 1 << 3, 1 << 5
_DROP_FROM_BOUNDING_SET = 24
_SET_NO_NEW_PRIVILEGES = 38
_CAPABILITY_HEADER = struct.pack("II", 0x20080522, 0)
_RESOLVE_IN_ROOT = 0x10
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3

_libc = ctypes.CDLL(None, use_errno=True)


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def call(function: str, *arguments: object) -> int:
    """Call the C library. Whole numbers go as longs, which variadic functions need."""
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        raise error(ctypes.get_errno())
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def restrict(ruleset: int) -> None:
    """Put this process and all that it starts under Landlock, and drop its privileges for good."""
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    with suppress(OSError):  # Past the last, or an ordinary user, for whom no_new_privs is enough.
        for capability in range(64):
            prctl(_DROP_FROM_BOUNDING_SET, capability)
    call("capset", _CAPABILITY_HEADER, bytes(24))
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def install_filter(instructions: bytes, *, with_listener: bool) -> int:
    """Put this thread and all that it starts under a seccomp filter. Return the listener."""
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    buffer = ctypes.create_string_buffer(instructions)
    program = struct.pack("QQ", len(instructions) // 8, ctypes.addressof(buffer))
    number = _SECCOMP[os.uname().machine]
    if not with_listener:
        return call("syscall", number, _SET_FILTER, _KEEP_SPECULATION, program)
    flags = _KEEP_SPECULATION | _NEW_LISTENER
    try:
        # From Linux 5.19, no signal restarts a call that the listener has begun to perform.
        return call("syscall", number, _SET_FILTER, flags | _WAIT_KILLABLE, program)
    except OSError as refusal:
        if refusal.errno != errno.EINVAL:
            raise
    return call("syscall", number, _SET_FILTER, flags, program)


@contextmanager
def without_capabilities() -> Iterator[None]:
    """Within this block, root may do no more on this thread than its confined commands may."""
    held = (ctypes.c_uint32 * 6)()
    call("capget", _CAPABILITY_HEADER, held)
    call("capset", _CAPABILITY_HEADER, struct.pack("6I", 0, *held[1:3], 0, *held[4:6]))
    try:
        yield
    finally:
        call("capset", _CAPABILITY_HEADER, held)


def open_process(pid: int) -> int:
    """As os.pidfd_open, which conda-forge's Python lacks."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def copy_descriptor(pid: int, number: int) -> int:
    process = open_process(pid)
    try:
        return call("syscall", _PIDFD_GETFD, process, number, 0)
    finally:
        os.close(process)


def can_copy_descriptors() -> bool:
    """It takes Linux 5.6, and Docker's default profile forbids it."""
    try:
        copy_descriptor(os.getpid(), -1)
    except OSError as refusal:
        return refusal.errno == errno.EBADF
    return True


def wait_status(process: int) -> int | None:
    """How a process ended, once anyone has reaped it. It takes Linux 6.15."""
    info = bytearray(struct.pack("Q56x", _PIDFD_INFO_EXIT))
    try:
        fcntl.ioctl(process, _PIDFD_GET_INFO, info)
    except OSError:
        return None
    known, status = struct.unpack("Q52xi", info)
    return int(status) if known & _PIDFD_INFO_EXIT else None


def open_in_root(root: str, path: str, flags: int) -> int:
    """Open a path as if that folder were `/`, also for the links on the way."""
    folder = os.open(root, os.O_PATH)
    try:
        how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
        while True:
            with suppress(BlockingIOError):  # Something, anywhere, was renamed meanwhile.
                return call("syscall", _OPENAT2, folder, os.fsencode(path), how, len(how))
    finally:
        os.close(folder)


def send_message(socket: int, address: bytes, data: bytes, control: bytes, flags: int) -> int:
    """As sendmsg, with an address of any family as the kernel takes it."""
    buffers = [ctypes.create_string_buffer(each) for each in (address, data, control)]
    address_at, data_at, control_at = map(ctypes.addressof, buffers)
    vector = (ctypes.c_uint64 * 2)(data_at, len(data))
    parts = (address_at, len(address), ctypes.addressof(vector), 1, control_at, len(control), 0)
    return call("sendmsg", socket, struct.pack("7Q", *parts), flags)
