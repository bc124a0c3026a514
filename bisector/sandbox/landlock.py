"""The second choice: Landlock and seccomp, which need neither a privilege nor a namespace."""

import errno
import os
import platform
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bisector.errors import MachineError
from bisector.sandbox import kernel
from bisector.sandbox.command import Command
from bisector.sandbox.plan import Plan, Rules
from bisector.sandbox.seccomp import MACHINES, compile_filter
from bisector.sandbox.supervised import Supervised
from bisector.sandbox.view import view_of

OLDEST_ABI = 2
"""Linux 5.19. Before it no file can move between folders, which builds rely on."""

# The rights of linux/landlock.h.
_EXECUTE, _WRITE, _READ, _LIST = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_REMOVE_FILE, _MAKE_CHARACTER_DEVICE, _MAKE_FILE, _MAKE_BLOCK_DEVICE = (
    1 << 5,
    1 << 6,
    1 << 8,
    1 << 11,
)
_TRUNCATE, _CONTROL_DEVICE, _CONNECT = 1 << 14, 1 << 15, 1 << 16
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1 << 0, 1 << 1

_OF_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE | _CONTROL_DEVICE | _CONNECT
_READABLE = _EXECUTE | _READ | _LIST
_WRITABLE = ~(_MAKE_CHARACTER_DEVICE | _MAKE_BLOCK_DEVICE | _CONTROL_DEVICE)
_DEVICE = _READ | _WRITE | _CONTROL_DEVICE
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_SHARED_MEMORY = Path("/dev/shm")
_ASK_VERSION = _PATH_BENEATH = 1

# What bubblewrap hides is here present but unreadable, and git stops at such a file.
_VARIABLES = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class Landlock(Supervised):
    name = "landlock"

    def __init__(self, newest_abi: int | None = None) -> None:
        """With `newest_abi`, it does without what later kernels added."""
        self._machine = platform.machine()
        if self._machine not in MACHINES or struct.calcsize("P") != 8:
            raise MachineError(f"Its seccomp filter is for {' and '.join(MACHINES)} only.")
        offered = _kernel_abi()
        self.abi = min(offered, newest_abi or offered)
        if self.abi < OLDEST_ABI:
            raise MachineError("This kernel's Landlock is too old: it needs Linux 5.19.")

    @contextmanager
    def _confined(self, command: Command, plan: Plan) -> Iterator[Sequence[int]]:
        known = _known_rights(self.abi)
        scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS
        # The network is left to seccomp, which covers every protocol on every kernel.
        handled = struct.pack("QQQ", known, 0, scopes if self.abi >= kernel.LANDLOCK_SIGNALS else 0)
        ruleset = kernel.call("syscall", kernel.CREATE_RULESET, handled, len(handled), 0)
        try:
            for path, rights in _grants(command, plan):
                _grant(ruleset, path, rights & known)
            calls = compile_filter(self._machine, self.abi, network=command.network)
            plan["rules"] = Rules(ruleset=ruleset, filter=calls)
            plan["env"] = _VARIABLES | plan["env"]
            yield [ruleset]
        finally:
            os.close(ruleset)


def _kernel_abi() -> int:
    try:
        return kernel.call("syscall", kernel.CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            raise MachineError("Landlock is off: add it to the kernel's lsm= setting.") from None
        raise MachineError(
            f"The kernel lacks Landlock, or a container's profile forbids it ({error.strerror})."
        ) from None


def _known_rights(abi: int) -> int:
    """A right that the kernel does not know is an error, and one left out is not restricted."""
    rights = _TRUNCATE - 1
    rights |= _TRUNCATE if abi >= kernel.LANDLOCK_TRUNCATION else 0
    rights |= _CONTROL_DEVICE if abi >= kernel.LANDLOCK_DEVICES else 0
    return rights | (_CONNECT if abi >= kernel.LANDLOCK_UNIX_SOCKETS else 0)


def _grants(command: Command, plan: Plan) -> Iterator[tuple[Path, int]]:
    view = view_of(command, Path(plan["scratch"]))
    yield from ((path, _READABLE) for path in view.readable)
    yield from ((path, _WRITABLE) for path in view.writable)
    yield from ((Path("/dev", name), _DEVICE) for name in _DEVICES)
    # Landlock itself guards the memory, variables and descriptors of processes outside.
    yield Path("/proc"), _READ | _LIST
    # Semaphores can live nowhere else. But rights add up, so this would open a cache kept there.
    shared = _SHARED_MEMORY.resolve()
    if not any(path.is_relative_to(shared) for path in (*view.readable, *view.writable)):
        yield shared, _READ | _WRITE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE
    if plan["terminal"]:
        yield Path(plan["terminal"]), _DEVICE
    for descriptor in range(3) if plan["interactive"] else ():
        with suppress(OSError):
            yield Path(os.ttyname(descriptor)), _DEVICE


def _grant(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except FileNotFoundError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _OF_FILES
        rule = struct.pack("=Qi", rights, descriptor)
        kernel.call("syscall", kernel.ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    finally:
        os.close(descriptor)
