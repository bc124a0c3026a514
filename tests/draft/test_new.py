"""Drafting: the folder that it writes, and where the report may come from."""

import io
import json
import re
import socket
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bisector.draft import fetching
from bisector.draft.draft import draft_recipe, read_report
from bisector.draft.fetching import REPORT_LIMIT, github_api
from bisector.errors import MachineError, UsageError
from bisector.recipe.decoding import decode
from bisector.recipe.loading import load_recipe
from bisector.recipe.suite import find_recipe

CODE = "import app\nif True:\n    app.run('é')\n"
BODY = f"Works in 1.0, fails in 1.1.\n```python\n{CODE}```\n```\nKeyError: 'pool'\n```\n"
REPORT = f"# Pool crashes à la fin\nURL: https://example.org/team/app/issues/7\n{BODY}"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BISECTOR_RECIPES", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("time.sleep", lambda _: None)
    (tmp_path / "report.md").write_text(REPORT)


def test_a_draft_loads_once_its_ends_are_enabled():
    folder = draft_recipe("#7", "report.md").folder
    assert folder == find_recipe("7")
    with pytest.raises(UsageError, match="give `bad` under"):
        load_recipe(folder)
    file = folder / "recipe.toml"
    file.write_text(file.read_text().replace("# good", "good").replace("# bad", "bad"))
    recipe = load_recipe(folder)
    assert recipe.title == "Pool crashes à la fin"
    assert recipe.source.repo == "https://example.org/team/app"
    assert (recipe.source.good, recipe.source.bad) == ("1.0", "1.1")
    assert recipe.repro.command == [
        "python3",
        str(folder / "as_typed.py"),
        str(folder / "repro.py"),
    ]
    assert (folder / "repro.py").read_text() == CODE


def test_it_extends_the_settings_of_the_same_project_only(tmp_path):
    for name in ("another", "app"):
        source = f'[source]\nrepo = "https://example.org/{name}.git"\ngood = "a"\nbad = "b"'
        (tmp_path / f"{name}.toml").write_text(source)
    draft = draft_recipe("7", "report.md", tmp_path)
    assert 'extends = "../app.toml"' in (draft.folder / "recipe.toml").read_text()
    assert load_recipe(draft.folder).source.good == "a"
    assert draft.todo == []


def test_a_drafted_repro_prints_its_signal(tmp_path):
    crash = "import os\nos.kill(os.getpid(), 11)"
    (tmp_path / "report.md").write_text(f"```\n{crash}\n```\nSegmentation fault (core dumped)")
    folder = draft_recipe("7", "report.md").folder
    repro = tomllib.loads((folder / "recipe.toml").read_text())["repro"]
    run = subprocess.run(repro["command"], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 139
    assert re.search(repro["signatures"][0], run.stderr)


def test_it_runs_nothing(tmp_path):
    (tmp_path / "report.md").write_text(f"```python\nopen({str(tmp_path / 'ran')!r}, 'w')\n```")
    assert (draft_recipe("7", "report.md").folder / "repro.py").exists()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("again", ["APP-7", "app-7"])
def test_it_never_overwrites(again):
    folder = draft_recipe("APP-7", "report.md").folder
    (folder / "recipe.toml").write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        draft_recipe(again, "report.md")
    assert (folder / "recipe.toml").read_text() == "mine"
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("issue", "origin", "said"),
    [
        ("../7", "report.md", "cannot name a folder"),
        ("", "report.md", "cannot name a folder"),
        ("7", "reprot.md", "Did you mean 'report.md'"),
        ("7", ".", "is a folder"),
        ("7", "empty", "is empty"),
        ("7", "large", "larger than the limit of 4 MiB"),
        ("7", "picture", "not plain text"),
        ("7", "file:///report.md", "not an http or https URL"),
        ("7", "http://127.0.0.1:port/", "not an http or https URL"),
        ("7", "example.org/a/b/issues/7", "write https://example.org"),
    ],
)
def test_refusals_leave_nothing(tmp_path, issue, origin, said):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "picture").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(REPORT_LIMIT + 1)
    with pytest.raises(UsageError, match=said):
        draft_recipe(issue, origin)
    assert not (tmp_path / "recipes").exists()


def test_a_suite_that_is_a_file(tmp_path):
    with pytest.raises(UsageError, match="cannot be made"):
        draft_recipe("7", "report.md", tmp_path / "report.md")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_report_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mon été.txt").write_bytes(REPORT.replace("\n", "\r\n").encode(encoding))
    assert read_report("mon été.txt") == read_report("report.md")


@pytest.mark.parametrize("oddity", [b"caf\xe9", b"\x81", b"\x1b[31mred\x1b[0m \xe9"])
def test_odd_bytes_in_a_pasted_log_do_not_hide_the_report(tmp_path, oddity):
    (tmp_path / "odd.md").write_bytes(REPORT.encode() + oddity + b"\n")
    assert read_report("odd.md").signatures == ["KeyError: 'pool'"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_log_full_of_control_characters_is_text(encoding):
    log = "MZ é\n" + "\x1b[31m12%\x1b[0m\b\b\b" * 50
    assert decode(log.encode(encoding), "The log") == log


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(REPORT.encode())))
    assert read_report("-") == read_report("report.md")


@pytest.fixture
def tracker():
    """A site on loopback. A page is a list of answers, of which the last is repeated."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            pages.setdefault("logins", []).append(self.headers["Authorization"])
            answers = pages.get(self.path.partition("?")[0], [404])
            answer = answers.pop(0) if len(answers) > 1 else answers[0]
            if isinstance(answer, int):
                return self.send_error(answer)
            status, headers, answer = answer if isinstance(answer, tuple) else (200, {}, answer)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())
            return None

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", pages
        server.shutdown()


API = "/api/v3/repos/team/app/issues"
ISSUE = {"title": "Pool crashes", "body": None, "comments": 1, "created_at": "2020-08-02T10:00Z"}
JIRA = {"summary": "Pool crashes", "description": None, "comment": {"comments": [{"body": BODY}]}}


@pytest.mark.parametrize(
    ("path", "served"),
    [
        ("/team/app/issues/7", {f"{API}/7": [503, ISSUE], f"{API}/7/comments": [[{"body": BODY}]]}),
        (
            "/team/app/issues/7#issuecomment-9",
            {f"{API}/7": [ISSUE], f"{API}/comments/9": [{"body": BODY}]},
        ),
        (
            "/team/app/-/issues/7",
            {"/api/v4/projects/team%2Fapp/issues/7": [{**ISSUE, "description": BODY}]},
        ),
        (
            "/team/app/-/work_items/7",
            {"/api/v4/projects/team%2Fapp/issues/7": [{**ISSUE, "description": BODY}]},
        ),
        ("/jira/browse/APP-7", {"/jira/rest/api/2/issue/APP-7": [{"fields": JIRA}]}),
        (
            "/team/app/issues/7",
            {"/team/app/issues/7": [f"<html><title>Pool crashes</title><pre>{BODY}"]},
        ),
        ("/raw/é 7", {"/raw/%C3%A9%207": [f"Subject: Pool crashes\n{BODY}"]}),
    ],
)
def test_an_issues_url(tracker, monkeypatch, path, served):
    monkeypatch.setenv("GITHUB_TOKEN", "for-github-alone")
    site, pages = tracker
    pages.update(served)
    report = read_report(site + path)
    assert (report.title, report.url) == ("Pool crashes", site + path)
    assert (report.repro.text, report.signatures) == (CODE, ["KeyError: 'pool'"])
    assert not any(pages["logins"])
    if "/-/" in path:
        assert str(report.opened) == "2020-08-02"
        assert report.repo == f"{site}/team/app"


@pytest.fixture
def github(tracker, monkeypatch):
    """The loopback site, standing in for GitHub's own API."""
    monkeypatch.setattr(fetching, "_GITHUB_API", f"{tracker[0]}/api/v3")
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    return tracker


@pytest.mark.parametrize(("host", "login"), [("127.0.0.1", "Bearer secret"), ("localhost", None)])
def test_the_token_follows_a_redirect_on_the_same_host_only(github, monkeypatch, host, login):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    site, pages = github
    pages[f"{API}/7"] = [(301, {"Location": f"{site.replace('127.0.0.1', host)}/renamed"}, "")]
    pages["/renamed"] = [{**ISSUE, "comments": 0}]
    assert read_report(f"{site}/team/app/issues/7").title == "Pool crashes"
    assert pages["logins"] == ["Bearer secret", login]


@pytest.mark.parametrize(
    "answer",
    [
        (403, {"X-RateLimit-Remaining": "0"}, ""),
        (403, {}, {"message": "You have exceeded a secondary rate limit."}),
        (429, {}, ""),
    ],
)
def test_a_rate_limit_names_the_token(github, answer):
    site, pages = github
    pages[f"{API}/7"] = [answer]
    with pytest.raises(MachineError, match=r"rate limit is reached\.\nSet GITHUB_TOKEN"):
        read_report(f"{site}/team/app/issues/7")


@pytest.mark.parametrize(
    ("answer", "error", "said"),
    [
        (404, UsageError, "answered 404"),
        (500, MachineError, "answered 500"),
        (403, UsageError, "answered 403"),
        ((200, {"Content-Length": "99"}, "cut"), MachineError, "no whole HTTP answer"),
        ((302, {"Location": "/page"}, ""), MachineError, "redirects without end"),
        ("x" * (REPORT_LIMIT + 1), UsageError, "larger than"),
    ],
    ids=["missing", "broken", "forbidden", "cut short", "loop", "large"],
)
def test_a_url_that_fails(tracker, answer, error, said):
    site, pages = tracker
    pages["/page"] = [answer]
    with pytest.raises(error, match=said):
        read_report(f"{site}/page")


def test_a_closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="Save the report as a file"):
            read_report(f"http://127.0.0.1:{closed.getsockname()[1]}/team/app/issues/7")


def test_githubs_own_api_has_another_host():
    assert github_api("https://github.com/team/app/issues/7") == "https://api.github.com"
