"""The few Linux calls that Python's standard library lacks."""

from __future__ import annotations

import ctypes
import os

SET_PARENT_DEATH_SIGNAL = 1
SET_CHILD_SUBREAPER = 36
CREATE_RULESET, ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every machine.
# The versions of Landlock's ABI from which it governs these.
LANDLOCK_TRUNCATION, LANDLOCK_DEVICES, LANDLOCK_SIGNALS, LANDLOCK_UNIX_SOCKETS = 3, 5, 6, 9
_SET_SECCOMP, _SECCOMP_FILTER = 22, 2
_DROP_FROM_BOUNDING_SET = 24
_SET_NO_NEW_PRIVILEGES = 38
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """Call the C library. Whole numbers go as longs, which variadic functions need."""
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def confine(ruleset: int, seccomp_filter: bytes) -> None:
    """Put this process, and all that it starts, under a Landlock ruleset and a seccomp filter."""
    _drop_privileges()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    instructions = ctypes.create_string_buffer(seccomp_filter)
    program = (ctypes.c_uint64 * 2)(len(seccomp_filter) // 8, ctypes.addressof(instructions))
    call("prctl", _SET_SECCOMP, _SECCOMP_FILTER, bytes(program), 0, 0)


def _drop_privileges() -> None:
    """For good: neither being root nor a setuid program brings a capability back."""
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    try:
        for capability in range(64):
            prctl(_DROP_FROM_BOUNDING_SET, capability)
    except OSError:
        pass  # Past the last one, or an ordinary user, for whom no_new_privs is enough.
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    call("capset", bytes(header), bytes(24))
