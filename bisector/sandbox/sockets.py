"""The supervisor's part in a command's calls on sockets: it may reach its own servers only.

A Unix socket is its own when it lies in a folder that the command may write. A port or an abstract
name is its own while a socket that it bound there is open.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum
import _socket
import errno
import os
import select
import stat
import struct
import time
from _socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET
from collections.abc import Callable
from contextlib import suppress

from bisector.sandbox import kernel
from bisector.sandbox.call import Call
from bisector.sandbox.files import Files
from bisector.sandbox.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.sandbox.channel import Action, Rules

_INTERNET = (AF_INET, AF_INET6)
_TYPE = 0xF
_LONGEST_ADDRESS, _LONGEST_CONTROL, _LONGEST_MESSAGE = 128, 1 << 16, 1 << 24
_MOST_PIECES = 1024
_MSG_ZEROCOPY = 0x4000000
_HEADER = struct.Struct("QI4xQQQQ8x")  # struct msghdr
_CONTROL = struct.Struct("Qii")  # struct cmsghdr
_LISTENING = "0A"
_DNS = 53
_MPTCP = 262


class _OpenSockets:
    """Lists sockets for as long as they are open anywhere. epoll does not keep them open."""

    def __init__(self) -> None:
        self._events = select.epoll()
        self._is_empty = True

    def add(self, socket: _socket.socket) -> None:
        self._is_empty = False
        with suppress(FileExistsError):
            self._events.register(socket.fileno(), 0)

    def inodes(self) -> set[int]:
        if self._is_empty:
            return set()
        with open(f"/proc/self/fdinfo/{self._events.fileno()}") as file:
            words = [word for line in file if line.startswith("tfd:") for word in line.split()]
        return {int(word[4:], 16) for word in words if word.startswith("ino:")}

    def close(self) -> None:
        self._events.close()


class Sockets:
    def __init__(
        self, rules: Rules, files: Files, tree: Tree, refuse: Callable[[Action, str], None]
    ) -> None:
        self._files, self._tree, self._refuse = files, tree, refuse
        self._network, self._watched = rules["network"], rules["watched"]
        self._has_namespace = rules["ruleset"] is None
        self._guards_ports = not (self._has_namespace or self._network)
        self._datagrams = _OpenSockets()
        """A datagram goes where its own address says, so sends are checked while one is open."""
        self._has_datagram_pair = False
        self._unchecked_senders: set[int] = set()
        self._own: dict[tuple[int, int | bytes], dict[int, tuple[str, ...]]] = {}
        """By type, and port or abstract name: the inodes bound there, with the hosts they serve."""
        self._bound = _OpenSockets()
        self._kept: dict[int, _socket.socket] | None = None if kernel.can_copy_descriptors() else {}
        """Where no descriptor can be copied, we make the sockets, and keep each until its use."""

    def close(self) -> None:
        self._datagrams.close()
        self._bound.close()
        for socket in (self._kept or {}).values():
            socket.close()

    def create(self, call: Call) -> None:
        family, flags, protocol = call.integer(0), call.integer(1), call.integer(2)
        kind = flags & _TYPE
        if not (self._has_namespace or self._is_harmless(family, kind, protocol)):
            if protocol != _MPTCP:  # Programs try it, and go on with TCP.
                self._refuse("call", f"socket({family}, {kind}, {protocol})")
            raise kernel.error(errno.EACCES)
        is_guarded = family == AF_UNIX or (family in _INTERNET and self._guards_ports)
        if is_guarded and kind not in (SOCK_STREAM, _socket.SOCK_SEQPACKET):
            if self._kept is not None:
                self._refuse("call", "socket(SOCK_DGRAM)")
                raise kernel.error(errno.EACCES)
            while self._unchecked_senders:
                _wait_until_sent(self._unchecked_senders.pop())
            if call.name == "socket":
                made = _socket.socket(family, flags, protocol)
                call.held.callback(made.close)
                self._datagrams.add(made)
                call.give(made.fileno(), flags & _socket.SOCK_CLOEXEC)
            else:
                self._has_datagram_pair = True
        elif self._kept is not None and call.name == "socket":
            made = _socket.socket(family, flags, protocol)
            self._kept[os.fstat(made.fileno()).st_ino] = made
            call.give(made.fileno(), flags & _socket.SOCK_CLOEXEC)

    def bind(self, call: Call) -> None:
        self.drop_closed()
        address = _read_address(call, call.arguments[1], call.integer(2))
        socket = self._socket_of(call, errno.EINVAL)
        if socket.family in _INTERNET or (socket.family == AF_UNIX and not _path_in(address)):
            self._keep_on_loopback(socket)

            def bind() -> int:
                kernel.call("bind", socket.fileno(), address, len(address))
                if socket.family == AF_UNIX or socket.type == SOCK_DGRAM:
                    self._note_as_own(socket)
                return 0

            call.perform(bind)

    def listen(self, call: Call) -> None:
        if self._kept is not None and _inode_of(call) not in self._kept:
            return call.perform(lambda: 0)  # It listens already.
        socket = self._socket_of(call, errno.EINVAL)
        if socket.family == AF_UNIX and not self._guards_ports and self._kept is None:
            return None
        self._keep_on_loopback(socket)

        def listen() -> int:
            kernel.call("listen", socket.fileno(), call.integer(1))
            self._note_as_own(socket)
            self._release(socket)
            return 0

        return call.perform(listen)

    def connect(self, call: Call) -> None:
        socket = self._socket_of(call, errno.EISCONN)
        address = _read_address(call, call.arguments[1], call.integer(2))
        if any(address[:2]):  # AF_UNSPEC only disconnects.
            address = self._checked(call, socket, address)

        def connect() -> int:
            try:
                kernel.call("connect", socket.fileno(), address, len(address))
            except OSError as error:
                if error.errno == errno.EINPROGRESS:
                    self._release(socket)
                raise
            self._release(socket)
            return 0

        call.perform(connect, may_block=os.get_blocking(socket.fileno()))

    def send(self, call: Call) -> None:
        if call.name == "sendmmsg" and not call.integer(2):
            call.perform(lambda: 0)
        elif self._has_datagram_pair or self._datagrams.inodes():
            self._send_checked(call)
        else:
            self._unchecked_senders.add(call.thread)
        if not call.is_settled and self._watched and call.name == "sendto":
            with suppress(OSError):
                address = _read_address(call, call.arguments[4], call.integer(5))
                if (socket := self._socket_of(call, errno.EINVAL)).type == SOCK_DGRAM:
                    self._checked(call, socket, address)

    def _send_checked(self, call: Call) -> None:
        socket = self._socket_of(call, errno.ENOTSOCK)
        address, data, control, flags = _read_message(call)
        is_lost = False
        if address and socket.type not in (SOCK_STREAM, _socket.SOCK_SEQPACKET):
            try:
                address = self._checked(call, socket, address)
            except ConnectionRefusedError:
                if socket.family == AF_UNIX:
                    raise
                is_lost = True  # As any datagram to a closed port is.

        def send() -> int:
            sent = len(data)
            try:
                if not is_lost:
                    given = (flags | _socket.MSG_NOSIGNAL) & ~_MSG_ZEROCOPY
                    sent = kernel.send_message(socket.fileno(), address, data, control, given)
            except BrokenPipeError:
                if not flags & _socket.MSG_NOSIGNAL:
                    os.kill(call.thread, signal.SIGPIPE)
                raise
            if call.name != "sendmmsg":
                return sent
            call.write(call.arguments[1] + _HEADER.size, struct.pack("I", sent))
            return 1  # The caller repeats the call for the rest.

        may_block = os.get_blocking(socket.fileno()) and not flags & _socket.MSG_DONTWAIT
        call.perform(send, may_block=may_block)

    def drop_closed(self) -> None:
        """Close the sockets that only we still have, as they may hold a port."""
        if self._kept:
            held = {link for member in self._tree.members() for link in member.descriptors()}
            for inode in list(self._kept):
                if f"socket:[{inode}]" not in held and (socket := self._kept.pop(inode, None)):
                    socket.close()

    def _is_harmless(self, family: int, kind: int, protocol: int) -> bool:
        if family in _INTERNET:
            usual = (0, _socket.IPPROTO_TCP, _socket.IPPROTO_UDP)
            return self._network or (kind in (SOCK_STREAM, SOCK_DGRAM) and protocol in usual)
        if family == AF_NETLINK:  # The list of interfaces, which /proc shows too.
            return self._network or protocol == _socket.NETLINK_ROUTE
        return family == AF_UNIX

    def _socket_of(self, call: Call, error_if_released: int) -> _socket.socket:
        if self._kept is None:
            descriptor = call.copy_descriptor(call.integer(0))
        elif kept := self._kept.get(_inode_of(call)):
            descriptor = kept.fileno()
        else:
            raise kernel.error(error_if_released)
        copy = os.dup(descriptor)
        try:
            socket = _socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            raise
        call.held.callback(socket.close)
        return socket

    def _release(self, socket: _socket.socket) -> None:
        """The peer must see the end of a stream as soon as the command closes it."""
        is_stream = socket.type != SOCK_DGRAM
        inode = os.fstat(socket.fileno()).st_ino
        if self._kept and is_stream and (kept := self._kept.pop(inode, None)):
            kept.close()

    def _keep_on_loopback(self, socket: _socket.socket) -> None:
        """Whatever address it is bound to, no other machine reaches it. This cannot be undone."""
        if self._guards_ports and socket.family in _INTERNET:
            option = SOL_SOCKET, _socket.SO_BINDTODEVICE
            if socket.getsockopt(*option, 16) != b"lo\0":
                socket.setsockopt(*option, b"lo")

    def _checked(self, call: Call, socket: _socket.socket, address: bytes) -> bytes:
        """Return an address that leads to the same place from here, or raise the refusal."""
        if socket.family in _INTERNET and not self._network:
            self._check_port(socket, *_host_and_port(address, socket.family))
        elif socket.family == AF_UNIX and (path := _path_in(address)):
            return address[:2] + self._checked_path(call, path).encode()
        elif socket.family == AF_UNIX and not self._is_own(socket.type, address[2:], ""):
            name = "@" + os.fsdecode(address[3:]).replace("\0", "@")
            is_strange = (socket.type, address[2:]) not in self._own
            if self._watched and is_strange and any(row[-1] == name for row in _table("unix")):
                self._refuse("connect", name)
            # Datagram sockets are made here, and so belong to the machine's namespace.
            if self._network or not self._has_namespace or socket.type == SOCK_DGRAM:
                raise kernel.error(errno.ECONNREFUSED)
        return address

    def _checked_path(self, call: Call, path: str) -> str:
        try:
            pinned = call.pin(path)
            if not self._files.is_own(pinned):
                raise kernel.error(errno.EACCES)
        except OSError:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(outside := call.absolute(path)).st_mode):
                    self._refuse("connect", os.path.realpath(outside))
            raise
        return pinned

    def _check_port(self, socket: _socket.socket, host: str, port: int) -> None:
        is_local = host == "::1" or host.startswith("127.")
        if is_local and self._is_own(socket.type, port, host):
            if socket.type == SOCK_DGRAM and self._guards_ports:  # Its server will answer.
                self._keep_on_loopback(socket)
                if not socket.getsockname()[1]:
                    socket.bind(("", 0))
                self._note_as_own(socket)
            return
        is_strange = (socket.type, port) not in self._own
        if self._watched and (not is_local or (is_strange and _is_served(socket.type, port))):
            self._refuse("connect", f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        if self._guards_ports:
            raise kernel.error(errno.ECONNREFUSED if is_local else errno.ENETUNREACH)

    def _note_as_own(self, socket: _socket.socket) -> None:
        name = socket.getsockname()
        if socket.family in _INTERNET:
            host, place = name[0].removeprefix("::ffff:"), name[1]
            hosts: tuple[str, ...] = ("127." if host == "0.0.0.0" else f"{host}/",)
            if host == "::":
                is_narrow = socket.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY)
                hosts = ("::1/",) if is_narrow else ("::1/", "127.")
        else:
            hosts, place = ("",), name
        self._bound.add(socket)
        self._own.setdefault((socket.type, place), {})[os.fstat(socket.fileno()).st_ino] = hosts

    def _is_own(self, kind: int, place: int | bytes, host: str) -> bool:
        bound = self._own.get((kind, place), {})
        serving = {inode for inode, hosts in bound.items() if f"{host}/".startswith(hosts)}
        return bool(serving and serving & self._bound.inodes())


def _wait_until_sent(thread: int) -> None:
    """Wait until a send that was let go on has found its socket, which can then not be swapped."""
    user_times: set[bytes] = set()
    with suppress(OSError, IndexError):
        while len(user_times) < 2:
            with open(f"/proc/{thread}/task/{thread}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
            if fields[0] != b"R":
                return
            user_times.add(fields[11])
            time.sleep(0.001)


def _inode_of(call: Call) -> int:
    return os.stat(call.link_to(call.integer(0))).st_ino


def _read_address(call: Call, address: int, size: int) -> bytes:
    if not 0 <= size <= _LONGEST_ADDRESS:
        raise kernel.error(errno.EINVAL)
    return call.read(address, size)


def _path_in(address: bytes) -> str:
    return os.fsdecode(address[2:].partition(b"\0")[0])


def _host_and_port(address: bytes, family: int) -> tuple[str, int]:
    """As the kernel reads it: an IPv6 socket takes IPv4 addresses too, and no host means ours."""
    named = int.from_bytes(address[:2], "little")
    family = named if named in _INTERNET else family
    packed = address[4:8] if family == AF_INET else address[8:24]
    if len(packed) != (4 if family == AF_INET else 16):
        raise kernel.error(errno.EINVAL)
    host = _socket.inet_ntop(family, packed)
    host = host.removeprefix("::ffff:") if "." in host else host
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), int.from_bytes(address[2:4])


def _table(name: str) -> list[list[str]]:
    """The sockets outside the sandbox, as the kernel lists them."""
    try:
        with open(f"/proc/net/{name}", errors="surrogateescape") as file:
            return [row for line in file.readlines()[1:] if (row := line.split())]
    except OSError:
        return []


def _is_served(kind: int, port: int) -> bool:
    name = "udp" if kind == SOCK_DGRAM else "tcp"
    return port == _DNS or any(
        row[1].endswith(f":{port:04X}") and (kind == SOCK_DGRAM or row[3] == _LISTENING)
        for row in _table(name) + _table(f"{name}6")
    )


def _read_message(call: Call) -> tuple[bytes, bytes, bytes, int]:
    """Copy a message's address, data, control data and flags. Of several, only the first's."""
    arguments, flags = call.arguments, call.integer(2 if call.name == "sendmsg" else 3)
    if call.name == "sendto":
        data = call.read(arguments[1], min(arguments[2], _LONGEST_MESSAGE))
        return _read_address(call, arguments[4], call.integer(5)), data, b"", flags
    header = _HEADER.unpack(call.read(arguments[1], _HEADER.size))
    address_at, address_size, pieces_at, pieces, control_at, control_size = header
    if pieces > _MOST_PIECES or control_size > _LONGEST_CONTROL:
        raise kernel.error(errno.EMSGSIZE)
    data = b""
    for start, size in struct.iter_unpack("QQ", call.read(pieces_at, 16 * pieces)):
        data += call.read(start, min(size, _LONGEST_MESSAGE - len(data)))
    address = call.read(address_at, min(address_size, _LONGEST_ADDRESS)) if address_at else b""
    return address, data, _with_our_numbers(call, call.read(control_at, control_size)), flags


def _with_our_numbers(call: Call, given: bytes) -> bytes:
    """Put our copies in place of the descriptors in control data, and our ID for the caller's."""
    control, start = bytearray(given), 0
    while start + _CONTROL.size <= len(control):
        size, level, kind = _CONTROL.unpack_from(control, start)
        if size < _CONTROL.size or start + size > len(control):
            raise kernel.error(errno.EINVAL)
        numbers = range(start + _CONTROL.size, start + size - 3, 4)
        if (level, kind) == (SOL_SOCKET, _socket.SCM_RIGHTS):
            for at in numbers:
                copy = call.copy_descriptor(*struct.unpack_from("i", control, at))
                struct.pack_into("i", control, at, copy)
        elif (level, kind) == (SOL_SOCKET, _socket.SCM_CREDENTIALS) and numbers:
            struct.pack_into("i", control, numbers[0], os.getpid())
        start += (size + 7) // 8 * 8
    return bytes(control)
