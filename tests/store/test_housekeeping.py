import json
import os
import random
import sqlite3
import time
from contextlib import closing

import pytest

from bisector.model import Grade, Observation, Outcome
from bisector.store.cache import KINDS, Cache
from bisector.store.database import Database
from bisector.store.housekeeping import prune
from bisector.sweep.activity import running_now
from tests.support.running import bisector
from tests.support.sweeping import IS_BROKEN, Suite, wait_for

DAY = 86400


@pytest.fixture
def cache(tmp_path):
    cache = Cache(tmp_path / "cache")
    ages = {"artifacts/new": 0, "artifacts/old": 9, "mirrors/new": 0, "mirrors/ancient": 40}
    for name, days in ages.items():
        with cache.entry(*name.split("/"), lambda path: (path / "data").write_bytes(bytes(1000))):
            pass
        os.utime(cache.root / f"{name}.done", (time.time() - days * DAY,) * 2)
    return cache


def held(cache):
    return {f"{kind}/{key}" for kind in KINDS for key in cache.keys(kind)}


@pytest.mark.parametrize(
    ("limits", "left"),
    [
        ({}, {"mirrors/new"}),
        ({"max_size": 3000}, {"artifacts/new", "mirrors/new", "mirrors/ancient"}),
        ({"older_than": 7 * DAY}, {"artifacts/new", "mirrors/new"}),
        ({"older_than": 10 * DAY, "max_size": 2000}, {"artifacts/new", "mirrors/new"}),
        ({"max_size": 0}, set()),
    ],
)
def test_what_each_limit_leaves(cache, limits, left):
    assert prune(cache, **limits).size_left == 1000 * len(left)
    assert held(cache) == left


def test_a_half_made_entry_goes_and_a_folder_of_the_users_stays(cache):
    (cache.root / "mirrors/new.done").unlink()
    (cache.root / "downloads/holiday").mkdir(parents=True)
    assert [entry.key for entry in prune(cache, max_size=1 << 30).removed] == ["new"]
    prune(cache, max_size=0)
    assert (cache.root / "downloads/holiday").is_dir()


def test_the_commands_show_sizes_and_prune_the_cache_that_is_named(cache, tmp_path):
    home = tmp_path / "elsewhere"
    home.mkdir()
    shown = json.loads(bisector(home, "cache", "--cache", cache.root, "--json", status=0).stdout)
    assert shown["kinds"][0] == {"kind": "artifacts", "entries": 2, "size": 2000, "prunable": True}
    assert "never pruned" in bisector(home, "cache", "--cache", cache.root, status=0).stdout
    assert "not a size" in bisector(home, "cache", "prune", "--max-size", "big", status=2).stderr
    done = bisector(home, "cache", "--cache", cache.root, "prune", "--max-size", "0", status=0)
    assert (done.stdout, held(cache)) == ("Freed 4 KiB.\n", set())


def test_pruning_spares_a_run_in_progress_observations_and_write_ups(tmp_path):
    suite = Suite(tmp_path)
    suite.out = suite.cache.root / "out"
    suite.add_with_releases("done")
    suite.sweep(options={"releases_only": True})
    # Each run waits for a line. The search has a copy of the recipe's files, but not of a pipe.
    gate = suite.folder / "live/.gate"
    suite.add("live", f"read line < {gate}; {IS_BROKEN}")
    os.mkfifo(gate)
    observations = suite.observations()
    with gate.open("r+b", 0) as lines, suite.started("--only", "live", "--json") as process:
        wait_for(lambda: any("repro" in note.doing for note in running_now(suite.cache)))
        pruned = suite.json("cache", "prune", "--max-size", "0")
        assert "releases" in {entry["kind"] for entry in pruned["removed"]}
        assert {"mirrors", "workspaces"} <= {entry["kind"] for entry in pruned["in_use"]}
        lines.write(b"\n" * 100)
        issues = json.loads(process.communicate(timeout=120)[0])["issues"]
    assert issues[1]["first_bad"]["commit"] == suite.culprit
    assert (suite.out / "done/report.md").is_file()
    assert suite.observations() > observations

    # A checkout that outlives its mirror must still serve.
    for key in suite.cache.keys("mirrors"):
        assert suite.cache.remove("mirrors", key)
    gate.unlink()
    suite.add("live")
    assert suite.sweep(only=["live"]).exit_status == 0
    observations = suite.observations()
    prune(suite.cache, max_size=0)
    assert (held(suite.cache), suite.observations()) == (set(), observations)


@pytest.mark.parametrize("words", ["cache", "cache prune", "status", "sweep --releases-only"])
def test_a_newer_database_is_refused_and_nothing_is_removed(cache, tmp_path, words):
    with closing(sqlite3.connect(cache.root / "bisector.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    done = bisector(tmp_path, *words.split(), status=2)
    assert "has format 99" in done.stderr
    assert "Upgrade bisector" in done.stderr
    assert len(held(cache)) == 4


def test_a_newer_stored_result_is_named_and_not_replaced(tmp_path):
    suite = Suite(tmp_path)
    suite.add("a")
    with Database(suite.cache) as database:
        database.put("result", "a", {"format": 2})
        assert suite.sweep().exit_status == 2
        assert database.get("result", "a") == {"format": 2}
    assert "has format 2" in suite.json("status")["left"][0]["headline"]


def test_logs_that_can_never_count_again_are_given_back(tmp_path):
    cache, log = Cache(tmp_path), random.Random(0).randbytes(100_000).hex()
    questions = {"first": "key", "cited": "key", "second": "key.1", "now": "key.2", "other": "more"}
    with Database(cache) as database:
        for name, question in questions.items():
            database.add(question, "", Observation("c", Grade.QUICK, Outcome.BUG, id=name), log)
        passing = Observation("c", Grade.QUICK, Outcome.UNTESTABLE, provisional=True, id="passing")
        database.add("more", "", passing, log)
        database.put("starts", "key", 2)
        database.put("attachments", "issue", {"logs": {"logs/c.log": "cited"}})
        assert prune(cache).removed == []  # Whoever has it open may be reading them.
    assert prune(cache).removed[0].size > 300_000
    with Database(cache) as database:
        kept = {name for name in [*questions, "passing"] if database.log(name) == log}
    assert kept == {"cited", "now", "other"}
