import base64
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bisector.errors import MachineError, UsageError
from bisector.sweep.news import Webhook
from tests.support.running import bisector
from tests.support.sweeping import CONFIDENCE, Suite

SECRET = "s3cr3t-t0ken"
LONG_AGO = "Wed, 21 Oct 2015 07:28:00 GMT"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.login = self.headers["Authorization"]
        status, retry_after = self.server.answer(self.server.bodies[-1])
        self.send_response(status)
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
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
        server.answer = lambda _: (server.status, None)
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


@pytest.mark.parametrize(
    ("status", "retry_after", "wait"),
    [(429, "7", 7), (503, "2", 2), (429, None, 1), (429, "soon", 1), (429, LONG_AGO, 0)],
)
def test_a_server_that_asks_to_wait_is_asked_again(server, monkeypatch, status, retry_after, wait):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.answer = lambda _: (200, None) if waits else (status, retry_after)
    Webhook(server.url).post({"text": "news"})
    assert (waits, len(server.bodies)) == ([wait], 2)


def test_a_long_wait_is_left_to_the_next_sweep(server):
    server.answer = lambda _: (429, "3600")
    with pytest.raises(MachineError, match="status 429"):
        Webhook(server.url).post({"text": "news"})
    assert len(server.bodies) == 1


def test_google_chat_gets_the_text_alone(server):
    # This only parses the URL: the post goes to the loopback server.
    assert Webhook("https://chat.googleapis.com/v1/spaces/A/messages?key=k").takes_text_only
    hook = Webhook(server.url)
    hook.takes_text_only = True
    hook.post({"text": "news", "issue": "a"})
    assert server.bodies == [{"text": "news"}]


def test_any_service_that_refuses_unknown_fields_gets_the_text_alone(server):
    server.answer = lambda body: (200 if body.keys() == {"text"} else 400, None)
    Webhook(server.url).post({"text": "news", "issue": "a"})
    assert server.bodies[1:] == [{"text": "news"}]


def test_a_refused_message_does_not_block_the_rest(tmp_path, server):
    suite, hook = Suite(tmp_path), Webhook(server.url)
    suite.add("a", bad="missing")
    suite.add("b", bad="missing")
    server.status = 422
    assert suite.sweep(webhook=hook).unposted == 2  # The fault may be the webhook's.

    server.answer = lambda body: (422 if body["issue"] == "a" else 200, None)
    assert suite.sweep(webhook=hook).unposted == 0
    assert any("refused the news of a," in line for line in suite.progress.lines)
    suite.sweep(webhook=hook)
    assert [body["issue"] for body in server.bodies] == ["a", "b", "a", "b"]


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
