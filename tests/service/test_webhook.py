import base64
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bisector.errors import MachineError, UsageError
from bisector.service.webhook import Webhook
from tests.support.running import bisector
from tests.support.sweeping import CONFIDENCE, Suite

SECRET = "s3cr3t-t0ken"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.login = self.headers["Authorization"]
        self.send_response(self.server.status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies, server.status = [], 204
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_each_change_is_posted_once_and_a_failed_post_by_the_next_sweep(tmp_path, server):
    suite, hook = Suite(tmp_path), Webhook(server.url)
    suite.add("a")
    suite.add("b", bad="<!channel>")
    server.status = 503
    failed = suite.sweep(webhook=hook)
    assert (failed.exit_status, failed.unposted, len(server.bodies)) == (3, 2, 1)

    server.status = 200
    again = suite.sweep(webhook=hook)
    assert (again.changes, again.unposted) == ([], 0)
    attempt, first, second = server.bodies
    assert first == attempt
    assert (first["format"], first["now"]["first_bad"]["commit"]) == (1, suite.culprit)
    assert second["text"].startswith("b: Error: There is no revision '&lt;!channel&gt;'")
    suite.sweep(webhook=hook)
    assert len(server.bodies) == 3

    # A sweep by hand, with no webhook, does not swallow what it finds.
    suite.add("b")
    suite.sweep()
    assert suite.sweep(webhook=hook).exit_status == 0
    assert [(b["issue"], b["previous_state"]) for b in server.bodies[3:]] == [("b", "error")]


def test_the_url_is_neither_printed_nor_stored(tmp_path, server):
    suite = Suite(tmp_path)
    suite.add("a")
    words = ("sweep", "--recipes", suite.folder, f"--confidence={CONFIDENCE}")
    server.status = 404
    failed = bisector(tmp_path, *words, "--webhook", server.url, status=3)
    assert "it answered with status 404" in failed.stderr
    server.status = 200
    posted = bisector(tmp_path, *words, status=0, BISECTOR_WEBHOOK=server.url)
    assert len(server.bodies) == 2
    assert SECRET not in failed.stdout + failed.stderr + posted.stdout + posted.stderr
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_a_redirect_is_no_delivery(server):
    server.status = 302
    with pytest.raises(MachineError, match="status 302"):
        Webhook(server.url).post({})


def test_a_login_in_the_url_becomes_a_header(server):
    Webhook(server.url.replace("//", "//me:p%40ss@")).post({})
    assert server.login == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_closed_port(server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="failed: Connection refused"):
            Webhook(f"http://127.0.0.1:{unused.getsockname()[1]}/{SECRET}").post({})


@pytest.mark.parametrize("start", ["", "file:///", "http://127.0.0.1:x/", "http://127.0.0.1/a b"])
def test_a_wrong_url_is_refused_without_being_shown(start):
    with pytest.raises(UsageError, match="not an http or https URL") as caught:
        Webhook(start + SECRET)
    assert SECRET not in str(caught.value)
