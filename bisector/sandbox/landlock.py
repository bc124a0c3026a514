"""The second choice: Landlock and seccomp, which need neither a privilege nor a namespace."""

import errno
import os
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bisector.errors import MachineError
from bisector.sandbox import kernel
from bisector.sandbox.channel import Plan, Report
from bisector.sandbox.command import Command, Completed
from bisector.sandbox.seccomp import this_machine
from bisector.sandbox.supervised import Supervised, rules_for
from bisector.sandbox.view import View, view_of

OLDEST_ABI = 2
"""Linux 5.19. Before it no file can move between folders, which builds rely on."""

# The rights of linux/landlock.h.
_EXECUTE, _WRITE, _READ, _LIST = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_CHARACTER_DEVICE, _MAKE_BLOCK_DEVICE = 1 << 6, 1 << 11
_TRUNCATE, _CONTROL_DEVICE, _CONNECT = 1 << 14, 1 << 15, 1 << 16
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1 << 0, 1 << 1

_OF_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE | _CONTROL_DEVICE | _CONNECT
_READABLE = _EXECUTE | _READ | _LIST
_WRITABLE = ~(_MAKE_CHARACTER_DEVICE | _MAKE_BLOCK_DEVICE | _CONTROL_DEVICE)
_DEVICE = _READ | _WRITE | _CONTROL_DEVICE
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_ASK_VERSION = _PATH_BENEATH = 1

# What bubblewrap hides is here present but unreadable, and git stops at such a file.
_VARIABLES = {"GIT_CONFIG_SYSTEM": "/dev/null", "GIT_ATTR_NOSYSTEM": "1"}


class Landlock(Supervised):
    name = "landlock"

    def __init__(self, newest_abi: int | None = None) -> None:
        """With `newest_abi`, it does without what later kernels added."""
        this_machine()
        self._needs_lookups: dict[tuple[object, ...], bool] = {}
        """For each command that has run, whether the supervisor must see all that it looks up.

        That makes unreadable settings above its folder seem absent, at which a tool would stop,
        and lets it read its files in /dev/shm. It slows every look-up, so after a command's first
        run it is done only where it has mattered.
        """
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
            view = view_of(command, Path(plan["scratch"]))
            devices = _devices(plan)
            for path, rights in _grants(view, devices):
                _grant(ruleset, path, rights & known)
            parents = list(map(str, command.cwd.resolve().parents))
            hides = bool(parents) and self._needs_lookups.get(_identity(command), True)
            plan["rules"] = rules_for(command, plan, view, self.abi, hides_settings=hides) | {
                "ruleset": ruleset,
                "devices": devices,
                "parents": parents,
            }
            plan["env"] = _VARIABLES | plan["env"]
            yield [ruleset]
        finally:
            os.close(ruleset)

    def _finish(
        self, command: Command, descriptors: Sequence[int], report: Report, completed: Completed
    ) -> None:
        if report["needs_lookups"]:
            self._needs_lookups[_identity(command)] = True
        elif completed.succeeded:  # One that fails may not have got as far as looking.
            self._needs_lookups.setdefault(_identity(command), False)


def _identity(command: Command) -> tuple[object, ...]:
    return (command.cwd, *command.argv)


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


def _devices(plan: Plan) -> list[str]:
    devices = [*(f"/dev/{name}" for name in _DEVICES), *filter(None, [plan["terminal"]])]
    for descriptor in range(3) if plan["interactive"] else ():
        with suppress(OSError):
            devices.append(os.ttyname(descriptor))
    return devices


def _grants(view: View, devices: list[str]) -> Iterator[tuple[str, int]]:
    yield from ((path, _READABLE) for path in view.readable)
    yield from ((path, _WRITABLE) for path in view.writable)
    yield from ((device, _DEVICE) for device in devices)
    # Landlock itself guards the memory, variables and descriptors of processes outside.
    yield "/proc", _READ | _LIST


def _grant(ruleset: int, path: str, rights: int) -> None:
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
