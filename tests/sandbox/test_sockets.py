"""A command reaches its own servers, and none of the user's."""

import errno
import pickle
import select
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from bisector.sandbox.supervised import Supervised
from tests.sandbox.harness import python

UNCONFINED = Supervised()
SEND = """
    import ast, socket, sys
    family, kind, address = ast.literal_eval(sys.argv[1])
    print("trying")
    for attempt in (
        lambda client: (client.connect(address), client.send(b"hello")),
        lambda client: client.sendto(b"hello", address),
        lambda client: client.sendmsg([b"hello"], [], 0, address),
        lambda client: client.sendto(b"hello", socket.MSG_FASTOPEN, address),
        lambda client: socket.socketpair(type=kind)[0].sendto(b"hello", address),
    ):
        try:
            attempt(socket.socket(family, kind))
        except (OSError, TypeError):
            pass
"""
OWN_SERVERS = """
    import os, socket, sys
    from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM
    os.chdir(os.environ["TMPDIR"])
    def bound(family, kind, name):
        server = socket.socket(family, kind)
        server.bind(name)
        return server, socket.socket(family, kind), server.getsockname()
    places = [(AF_INET, ("127.0.0.1", 0)), (AF_INET, ("", 0)), (AF_UNIX, "s"), (AF_UNIX, "")]
    for family, name in places:
        if family == AF_INET:  # Find a free port, as test suites do.
            with socket.socket() as probe:
                probe.bind(name)
                name = probe.getsockname()
        server, client, address = bound(family, SOCK_STREAM, name)
        server.listen()
        client.connect(address)
        socket.send_fds(client, [b"x"], [1]) if family == AF_UNIX else client.send(b"x")
        client.close()
        peer = server.accept()[0]
        assert (peer.recv(9), peer.recv(9)) == (b"x", b"")
        server.close()
        assert socket.socket(family).connect_ex(address) == 111
    print("streams")
    os.remove("s")
    for family, name in places:
        server, client, address = bound(family, SOCK_DGRAM, name)
        client.bind("") if family == AF_UNIX else None
        client.sendmsg([b"pi", b"ng"], [], 0, address)
        server.sendto(*server.recvfrom(9))
        assert client.recv(9) == b"ping"
    one, other = socket.socketpair()
    socket.send_fds(one, [b"x"], [1])
    os.write(socket.recv_fds(other, 1, 1)[1][0], b"datagrams\\n")
"""


@pytest.fixture(params=["tcp", "udp", "unix", "unix-datagram", "abstract"])
def listener(request):
    family = socket.AF_INET if request.param in ("tcp", "udp") else socket.AF_UNIX
    kind = socket.SOCK_DGRAM if request.param in ("udp", "unix-datagram") else socket.SOCK_STREAM
    # Not tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder, socket.socket(family, kind) as server:
        name = f"\0{uuid.uuid4()}" if request.param == "abstract" else f"{folder}/socket"
        server.bind(name if family == socket.AF_UNIX else ("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        yield server


def send_to(listener, **options):
    name = listener.getsockname()
    readable = [Path(name).parent] if isinstance(name, str) else []
    where = (int(listener.family), int(listener.type), name)
    return python(SEND, repr(where), readable=readable, **options)


def was_reached(listener, seconds=0):
    return bool(select.select([listener], [], [], seconds)[0])


def run_where(sandbox, command, preparation):
    """Run from a process that has a seccomp filter already, as one in a container has."""
    code = f"""if True:
        import os, pickle, struct, sys
        from bisector.sandbox import kernel
        rows = [(0x20, 0, 0, 0), (0x15, 0, 1, 438), (6, 0, 0, {0x50000 | errno.EPERM})]
        rows = rows * {preparation == "no pidfd_getfd"} + [(6, 0, 0, 0x7FFF0000)]
        instructions = b"".join(struct.pack("HBBI", *row) for row in rows)
        kernel.install_filter(instructions, with_listener={preparation == "a listener"})
        sandbox, command = pickle.load(sys.stdin.buffer)
        pickle.dump(sandbox.run(command), sys.stdout.buffer)
    """
    job = pickle.dumps((sandbox, command))
    return pickle.loads(subprocess.check_output([sys.executable, "-c", code], input=job))


def test_a_listener_is_out_of_reach_and_is_named(on_any_kernel, listener):
    assert on_any_kernel.run(send_to(listener)).output == "trying\n"
    watched = on_any_kernel.run(send_to(listener, watched=True))
    assert not was_reached(listener)
    (refusal,) = [each for each in watched.obstacles if each.what.startswith("connecting")]
    name = listener.getsockname()
    if listener.family == socket.AF_INET:
        assert refusal.what.endswith(f"127.0.0.1:{name[1]}")
        assert "--network" in refusal.cure
    elif isinstance(name, str):
        assert refusal.what.endswith(name)
        assert f"--write {Path(name).parent}" in refusal.cure
    UNCONFINED.run(send_to(listener))
    assert was_reached(listener, 30)


def test_the_network_opens_ports_and_no_unix_socket(sandbox, listener):
    assert sandbox.run(send_to(listener, network=True)).succeeded
    is_port = listener.family == socket.AF_INET
    assert was_reached(listener, 30 if is_port else 0) == is_port


def test_a_socket_made_later_is_out_of_reach_by_any_name(on_any_kernel):
    code = """
        import os, socket, sys, time
        print("ready")
        while not os.path.exists(path := f"{sys.argv[1]}/deep/renamed"):
            time.sleep(0.01)
        os.symlink(path, link := os.path.expanduser("~/link"))
        os.chdir(sys.argv[1])
        names = (path, link, "deep/renamed", f"/proc/self/fd/{os.open(path, os.O_PATH)}")
        print(*(socket.socket(socket.AF_UNIX).connect_ex(name) for name in names))
    """
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:

        def serve(piece):
            if piece == "ready\n":
                server.bind(f"{folder}/socket")
                server.listen()
                Path(folder, "deep").mkdir()
                Path(folder, "socket").rename(f"{folder}/deep/renamed")

        done = on_any_kernel.run(python(code, folder, readable=[Path(folder)]), serve)
        assert done.output == "ready\n13 13 13 13\n"
        assert not was_reached(server)


@pytest.mark.parametrize("listener", ["unix"], indirect=True)
def test_changing_an_address_after_the_check_leads_nowhere(sandbox, listener):
    code = """
        import ctypes, os, socket, sys, threading
        server = socket.create_server(os.path.expanduser("~/own"), family=socket.AF_UNIX)
        own, users = (b"\\1\\0" + name.encode().ljust(108, b"\\0")
                      for name in (server.getsockname(), sys.argv[1]))
        address, libc, results = ctypes.create_string_buffer(own), ctypes.CDLL(None), set()
        def swap():
            while True:
                ctypes.memmove(address, users, 110), ctypes.memmove(address, own, 110)
        threading.Thread(target=swap, daemon=True).start()
        for attempt in range(100_000):
            with socket.socket(socket.AF_UNIX) as client:
                results.add(result := libc.connect(client.fileno(), address, 110))
            result or server.accept()[0].close()
            if attempt > 30 and len(results) == 2:
                print("raced")
                break
        os._exit(0)
    """
    path = Path(listener.getsockname())
    assert sandbox.run(python(code, path, readable=[path.parent])).output == "raced\n"
    assert not was_reached(listener)


@pytest.mark.parametrize("listener", ["tcp"], indirect=True)
def test_its_own_server_on_another_host_does_not_open_the_users_port(sandbox, listener):
    code = """
        import socket, sys
        own = socket.create_server(("127.0.0.2", port := int(sys.argv[1])))
        print([socket.socket().connect_ex((host, port)) for host in ("127.0.0.2", "127.0.0.1", "")])
    """
    assert sandbox.run(python(code, listener.getsockname()[1])).output == "[0, 111, 111]\n"


@pytest.mark.parametrize("watched", [False, True])
def test_its_own_servers_work(on_any_kernel, watched):
    done = on_any_kernel.run(python(OWN_SERVERS, watched=watched))
    assert done.output == "streams\ndatagrams\n"
    assert not [each for each in done.obstacles if each.what.startswith(("connecting", "calling"))]


def test_forkserver_works(sandbox):
    code = """
        import multiprocessing
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            print(pool.map(abs, [-1]))
    """
    assert sandbox.run(python(code)).output == "[1]\n"


def test_under_dockers_profile_streams_work_and_datagrams_are_named(require):
    done = run_where(require("landlock"), python(OWN_SERVERS, watched=True), "no pidfd_getfd")
    assert done.output.startswith("streams\n")
    assert "calling socket(SOCK_DGRAM)" in [each.what for each in done.obstacles]


@pytest.mark.parametrize(
    ("kind", "preparation"), [("landlock", "no pidfd_getfd"), ("bubblewrap", "a listener")]
)
def test_a_listener_is_out_of_reach_in_a_container(require, listener, kind, preparation):
    assert run_where(require(kind), send_to(listener), preparation).output == "trying\n"
    assert not was_reached(listener)


def test_a_peer_sees_who_sent_a_message_once_no_datagram_socket_is_open(sandbox):
    """Chromium learns its children's IDs so."""
    code = """
        import os, socket, struct
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).close()
        one, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
        other.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        one.sendmsg([b"x"])
        print(struct.unpack("3i", other.recvmsg(1, 64)[1][0][2])[0] == os.getpid())
    """
    assert sandbox.run(python(code)).output == "True\n"
