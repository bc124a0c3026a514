"""The seccomp filters: which calls are refused, and which are handed to the supervisor.

They are short lists, not lists of what is allowed: an old revision must behave as it does anywhere
else, whatever calls it makes.
"""

import errno
import os
import platform
import signal
import socket
import struct
import termios
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from bisector.errors import MachineError
from bisector.sandbox import kernel, shared_memory
from bisector.sandbox.call import PRIVILEGED
from bisector.sandbox.files import CHANGES, LOOKUPS, OPENS, PATHS

# With their AUDIT_ARCH values. Both are little-endian.
_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on each of them.
_NUMBERS = """
    access 21 -          add_key 248 217       bind 49 200            chdir 80 49
    chmod 90 -           chown 92 -            connect 42 203         creat 85 -
    execve 59 221        execveat 322 281      faccessat 269 48       faccessat2 439 439
    fchmod 91 52         fchmodat 268 53       fchmodat2 452 452      fchown 93 55
    fchownat 260 54      file_setattr 469 469  fremovexattr 199 16    fsetxattr 190 7
    futimesat 261 -      ioctl 16 29           io_uring_setup 425 425 keyctl 250 219
    kill 62 129          lchown 94 -           link 86 -              linkat 265 37
    listen 50 201        lremovexattr 198 15   lsetxattr 189 6        lstat 6 -
    mkdir 83 -           mkdirat 258 34        mknod 133 -            mknodat 259 33
    mq_open 240 180      mq_unlink 241 181     msgctl 71 187          msgget 68 186
    msgrcv 70 188        msgsnd 69 189         newfstatat 262 79      open 2 -
    openat 257 56        openat2 437 437       pidfd_send_signal 424 424
    prctl 157 167        prlimit64 302 261     readlink 89 -          readlinkat 267 78
    removexattr 197 14   removexattrat 466 466 rename 82 -            renameat 264 38
    renameat2 316 276    request_key 249 218   rmdir 84 -             semctl 66 191
    semget 64 190        semop 65 193          semtimedop 220 192     sendmmsg 307 269
    sendmsg 46 211       sendto 44 206         setxattr 188 5         setxattrat 463 463
    shmat 30 196         shmctl 31 195         shmget 29 194          socket 41 198
    socketpair 53 199    stat 4 -              statx 332 291          symlink 88 -
    symlinkat 266 36     tgkill 234 131        tkill 200 130          truncate 76 45
    unlink 87 -          unlinkat 263 35       utime 132 -            utimensat 280 88
    utimes 235 -         rt_sigaction 13 134   chroot 161 51          mount 165 40
    setgid 106 144       setgroups 116 159     setregid 114 143       setresgid 119 149
    setresuid 117 147    setreuid 113 145      setuid 105 146
"""
# What gives a 32-bit program a socket: socketcall, socket, socketpair and io_uring_setup.
_NARROW_SOCKET_CALLS = {"x86_64": (102, 359, 360, 425), "aarch64": (281, 288, 425)}
# Keys and System V objects are the whole machine's.
_MACHINE_WIDE = """add_key keyctl request_key mq_open mq_unlink msgctl msgget msgrcv msgsnd
    semctl semget semop semtimedop shmat shmctl shmget"""
# FS_IOC_SETFLAGS, SETVERSION, FSSETXATTR, ENABLE_VERITY and SET_ENCRYPTION_POLICY.
_ATTRIBUTE_REQUESTS = (0x40086602, 0x40087602, 0x401C5820, 0x40806685, 0x800C6613)

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_FAIL, _HAND_OVER, _ALLOW = 0x00050000, 0x7FC00000, 0x7FFF0000
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_WORD = 0xFFFFFFFF
_SOCKET_TYPE = 0xF

_Instruction = tuple[int, int, int, int]
"""The operation, how many to skip if true and if false, and the operand."""


@dataclass(frozen=True)
class Needs:
    """What a command's filter depends on."""

    abi: int | None
    """Landlock's, or None under bubblewrap."""
    watched: bool = False
    hides_settings: bool = False
    disk_is_tight: bool = False
    is_root: bool = False


@dataclass(frozen=True)
class _Argument:
    """A test of 32 bits of an argument."""

    index: int
    value: int
    equal: bool = True
    mask: int = _WORD
    high: bool = False


@dataclass(frozen=True)
class _Rule:
    """One with an error refuses a call, and comes first. Any other hands it to the supervisor."""

    call: str
    when: tuple[_Argument, ...] = ()
    error: int | None = None


def this_machine() -> str:
    if platform.machine() not in _MACHINES or struct.calcsize("P") != 8:
        raise MachineError(f"Its seccomp filter is for {' and '.join(_MACHINES)} only.")
    return platform.machine()


@cache
def call_names(machine: str) -> dict[tuple[int, int], str]:
    return {(_MACHINES[machine], number): name for name, number in _numbers(machine).items()}


@cache
def listening_filter(machine: str, needs: Needs) -> bytes:
    rules = [*_sockets_and_kills(), *([] if needs.abi is None else _beside_landlock(needs.abi))]
    if needs.watched:
        rules += _with_paths(name for name in PATHS if needs.abi is None or name not in LOOKUPS)
        rules += map(_Rule, PRIVILEGED)
    if needs.watched and needs.abi is None:
        rules += map(_Rule, CHANGES)
    if needs.is_root:  # It owns the machine's devices, with no capability too.
        rules += (_Rule(call) for call in CHANGES if CHANGES[call][0] == "chmod")
    if needs.hides_settings:
        rules += _with_paths([*LOOKUPS, *OPENS])
    if needs.watched or needs.hides_settings:
        rules.append(_Rule("rt_sigaction", (_Argument(0, signal.SIGCHLD),)))
    if needs.disk_is_tight:
        # A program that has filled the disk often removes its file before anyone can look.
        rules += map(_Rule, ("unlink", "unlinkat"))
    return _compile(machine, rules, _HAND_OVER, allows_narrow=needs.abi is None)


@cache
def plain_filter(machine: str) -> bytes:
    """For bubblewrap where nobody can listen: no Unix socket but a connected pair."""
    unix = _Argument(0, socket.AF_UNIX)
    # One end of a datagram pair can still send to any path.
    connected = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    others = tuple(_Argument(1, kind, equal=False, mask=_SOCKET_TYPE) for kind in connected)
    rules = [_Rule("socket", (unix,), errno.EACCES), _Rule("socketpair", others, errno.EACCES)]
    rules.append(_Rule("io_uring_setup", error=errno.ENOSYS))
    return _compile(machine, rules, _FAIL | errno.ENOSYS, allows_narrow=True)


def _sockets_and_kills() -> Iterator[_Rule]:
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        connects = _Argument(flags, socket.MSG_FASTOPEN, mask=socket.MSG_FASTOPEN)
        yield _Rule(call, (connects,), errno.EOPNOTSUPP)
    for high in (False, True):
        yield _Rule("sendto", (_Argument(4, 0, equal=False, high=high),))
    yield from map(_Rule, ("sendmsg", "sendmmsg", "socket", "bind", "listen", "connect"))
    yield _Rule("socketpair", (_Argument(1, socket.SOCK_STREAM, equal=False, mask=_SOCKET_TYPE),))
    yield _Rule("socketpair", (_Argument(0, socket.AF_UNIX, equal=False),))
    yield _Rule("io_uring_setup")  # It makes calls that no filter sees.
    for call, index in (("kill", 1), ("tkill", 1), ("tgkill", 2), ("pidfd_send_signal", 1)):
        yield _Rule(call, (_Argument(index, signal.SIGKILL),))
    dies_with_parent = _Argument(0, kernel.SET_PARENT_DEATH_SIGNAL), _Argument(1, signal.SIGKILL)
    yield _Rule("prctl", dies_with_parent)


def _beside_landlock(abi: int) -> Iterator[_Rule]:
    """The ways out that Landlock leaves open."""
    yield from map(_Rule, [*_MACHINE_WIDE.split(), *CHANGES])
    for call in ("setxattrat", "removexattrat", "file_setattr"):  # Older calls do the same.
        yield _Rule(call, error=errno.ENOSYS)
    for request in _ATTRIBUTE_REQUESTS:
        yield _Rule("ioctl", (_Argument(1, request),), errno.EOPNOTSUPP)
    # Typing into the caller's terminal, and changing another process's limits.
    for request in (termios.TIOCSTI, termios.TIOCLINUX):
        yield _Rule("ioctl", (_Argument(1, request),), errno.EACCES)
    yield _Rule("prlimit64", (_Argument(0, 0, equal=False),), errno.EACCES)
    if abi < kernel.LANDLOCK_SIGNALS:
        yield _Rule("kill", (_Argument(0, -1 & _WORD),), errno.EPERM)
    if abi < kernel.LANDLOCK_TRUNCATION:
        yield _Rule("truncate", error=errno.EACCES)
        yield _Rule("openat2", error=errno.ENOSYS)  # Its flags lie where no filter can read.
        for call, flags in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):  # Neither asks for the right to write.
                truncates = _Argument(flags, mode | os.O_TRUNC, mask=os.O_ACCMODE | os.O_TRUNC)
                yield _Rule(call, (truncates,), errno.EACCES)
    # For /dev/shm. Calls that only read are too many to hand over, unless a command needs it.
    for call in shared_memory.CALLS:
        if flags_at := {"open": 1, "openat": 2}.get(call):
            writes = _Argument(flags_at, 0, equal=False, mask=os.O_ACCMODE | os.O_CREAT)
            yield _Rule(call, (writes,))
        else:
            yield _Rule(call)


def _with_paths(calls: Iterable[str]) -> Iterator[_Rule]:
    for call in calls:
        flags = {"newfstatat": 3, "statx": 2}.get(call)  # These also serve as fstat.
        has_path = (_Argument(flags, 0, mask=kernel.AT_EMPTY_PATH),) if flags else ()
        yield _Rule(call, has_path)


def _numbers(machine: str) -> dict[str, int]:
    words, column = _NUMBERS.split(), 1 + list(_MACHINES).index(machine)
    pairs = zip(words[::3], words[column::3], strict=True)
    return {name: int(number) for name, number in pairs if number != "-"}


def _compile(machine: str, rules: list[_Rule], refusal: int, *, allows_narrow: bool) -> bytes:
    # 32-bit calls have other numbers, and would pass every rule.
    narrow: list[_Instruction] = [(_LOAD, 0, 0, _NUMBER_AT)]
    for number in _NARROW_SOCKET_CALLS[machine]:
        narrow += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, refusal)]
    narrow.append((_RETURN, 0, 0, _ALLOW if allows_narrow else refusal))
    program: list[_Instruction] = [
        (_LOAD, 0, 0, _MACHINE_AT),
        (_IF_EQUAL, len(narrow), 0, _MACHINES[machine]),
        *narrow,
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, refusal),
    ]
    numbers = _numbers(machine)
    for rule in sorted(dict.fromkeys(rules), key=lambda rule: rule.error is None):
        if rule.call in numbers:
            program += _instructions(numbers[rule.call], rule)
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _instructions(number: int, rule: _Rule) -> list[_Instruction]:
    """Built from the end, because a test that fails skips all that follows it."""
    rest: list[_Instruction] = [(_RETURN, 0, 0, _FAIL | rule.error if rule.error else _HAND_OVER)]
    for test in rule.when:
        skips = (0, len(rest)) if test.equal else (len(rest), 0)
        load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * test.index + 4 * test.high)
        rest = [load, (_AND, 0, 0, test.mask), (_IF_EQUAL, *skips, test.value), *rest]
    rest += [(_LOAD, 0, 0, _NUMBER_AT)] if rule.when else []
    return [(_IF_EQUAL, 0, len(rest), number), *rest]
