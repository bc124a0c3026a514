"""What a release stored opens whole in every later one. Never regenerate a released sample."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.history import History
from tests.support.running import bisector, run_json

SAMPLE = Path(__file__).with_name("format_1")


def make_history(home):
    """Its hashes are the same each time, and so are those in the sample."""
    app = History(home / "app")
    app.tag("v1", app.commit())
    app.commit("Break it", {"bug": "heap corrupted\n"})
    app.tag("v2", app.commit())
    app.done()


def holds(new, old):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_format_1(tmp_path):
    (tmp_path / "cache").mkdir()
    with closing(sqlite3.connect(tmp_path / "cache/bisector.sqlite")) as connection:
        connection.executescript((SAMPLE / "database.sql").read_text())
    stored = json.loads((SAMPLE / "result.json").read_text())

    assert holds(json.loads(bisector(tmp_path, "report", "7", "--json", status=0).stdout), stored)
    assert "heap corrupted" in (tmp_path / "out/7" / stored["evidence"][0]["log"]).read_text()
    assert json.loads(bisector(tmp_path, "status", "--json").stdout)["done"][0]["issue"] == "7"

    shutil.copytree(SAMPLE / "recipes", tmp_path / "recipes")
    shutil.copy(SAMPLE / "result.json", tmp_path / "out/7")
    make_history(tmp_path)
    again = run_json(tmp_path, "--issue", "7")
    assert again["findings"][0]["commit"] == stored["findings"][0]["commit"]
    assert again["stats"]["runs"] == 0
