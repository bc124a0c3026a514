"""A seccomp filter for the ways out that Landlock leaves open.

It is a short list of refusals, not a list of what is allowed: an old revision must behave as it
does anywhere else, whatever calls it makes.
"""

import errno
import os
import socket
import struct
import termios
from collections.abc import Iterator
from dataclasses import dataclass

from bisector.sandbox.kernel import LANDLOCK_SIGNALS, LANDLOCK_TRUNCATION, LANDLOCK_UNIX_SOCKETS

MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""With their AUDIT_ARCH values. Both are little-endian."""

# A column for each of MACHINES.
_NUMBERS = {
    "add_key": (248, 217),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "prlimit64": (302, 261),
    "request_key": (249, 218),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
}
# Keys and System V objects are the whole machine's, and io_uring makes calls that no filter sees.
_ABSENT = """add_key keyctl request_key io_uring_setup mq_open mq_unlink msgctl msgget msgrcv msgsnd
    semctl semget semop semtimedop shmat shmctl shmget"""

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_KILL, _FAIL, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000
_WORD = 0xFFFFFFFF
_SOCKET_TYPE = 0xF

_Instruction = tuple[int, int, int, int]
"""The operation, how many to skip if true and if false, and the operand."""


@dataclass(frozen=True)
class _Argument:
    """A test of an argument's low 32 bits."""

    index: int
    value: int
    equal: bool = True
    mask: int = _WORD


@dataclass(frozen=True)
class _Refusal:
    call: str
    when: tuple[_Argument, ...] = ()
    error: int = errno.EACCES


def compile_filter(machine: str, abi: int, *, network: bool) -> bytes:
    program: list[_Instruction] = [
        # 32-bit calls have other numbers, and would pass every test below.
        (_LOAD, 0, 0, _MACHINE_AT),
        (_IF_EQUAL, 0, 2, MACHINES[machine]),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, _KILL),
    ]
    column = list(MACHINES).index(machine)
    for refusal in _refusals(abi, network):
        if (number := _NUMBERS[refusal.call][column]) is not None:
            program += _instructions(number, refusal)
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _refusals(abi: int, network: bool) -> Iterator[_Refusal]:
    for call in _ABSENT.split():
        yield _Refusal(call, error=errno.ENOSYS)
    # Typing into the caller's terminal, and changing another process's limits.
    for request in (termios.TIOCSTI, termios.TIOCLINUX):
        yield _Refusal("ioctl", (_Argument(1, request),))
    yield _Refusal("prlimit64", (_Argument(0, 0, equal=False),))

    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    if abi >= LANDLOCK_UNIX_SOCKETS:
        families.append(socket.AF_UNIX)
    else:
        # One end of a datagram pair can still send to any path.
        connected = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
        others = tuple(_Argument(1, kind, equal=False, mask=_SOCKET_TYPE) for kind in connected)
        yield _Refusal("socketpair", others)
    yield _Refusal("socket", tuple(_Argument(0, family, equal=False) for family in families))
    yield _Refusal("socketpair", (_Argument(0, socket.AF_UNIX, equal=False),))

    if abi < LANDLOCK_SIGNALS:
        yield _Refusal("kill", (_Argument(0, -1 & _WORD),), errno.EPERM)
    if abi < LANDLOCK_TRUNCATION:
        yield _Refusal("truncate")
        yield _Refusal("openat2", error=errno.ENOSYS)  # Its flags lie where no filter can read.
        for call, flags in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):  # Neither asks for the right to write.
                truncates = _Argument(flags, mode | os.O_TRUNC, mask=os.O_ACCMODE | os.O_TRUNC)
                yield _Refusal(call, (truncates,))


def _instructions(number: int, refusal: _Refusal) -> list[_Instruction]:
    """Built from the end, because a test that fails skips all that follows it."""
    rest: list[_Instruction] = [(_RETURN, 0, 0, _FAIL | refusal.error)]
    for test in refusal.when:
        skips = (0, len(rest)) if test.equal else (len(rest), 0)
        load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * test.index)
        rest = [load, (_AND, 0, 0, test.mask), (_IF_EQUAL, *skips, test.value), *rest]
    return [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(rest), number), *rest]
