"""Workers run the commits that bisector makes for reverts and hunks, which no branch leads to."""

from tests.support.cluster import Cluster
from tests.support.history import History, git
from tests.support.running import run_json


def test_a_revert_and_sets_of_hunks_run_on_a_worker(tmp_path):
    desk = tmp_path / "desk"
    dep, history = History(desk / "dep"), History(desk / "app")
    dep.commit("Start", {"a": "fine\n", "b": "fine\n"})
    good = history.commit("Start", {"dep": dep.pin(), "a": "fine\n", "b": "fine\n"})
    dep.commit("Break", {"a": "changed\n", "b": "bug\n"})
    history.commit("Bump", {"dep": dep.pin()})
    history.commit("Break", {"a": "bug\n", "b": "changed\n"})
    history.commit()
    dep.done()
    ends = ("--repo", history.done(), "--good", good, "--bad", "main", "--steady")

    with Cluster(tmp_path / "cluster") as cluster:
        for path in ("a", "dep/b"):
            repro = ("--", "grep", "fine", path)
            # The worker comes after the search, so it has been sent none of the real commits.
            run_json(tmp_path, *ends, "--no-revert", *repro)
            if not cluster.workers:
                cluster.add("worker", hiding=desk)
            result = run_json(
                tmp_path, *ends, "--hunks", "--revert", "--scheduler", cluster.address, *repro
            )
            (finding,) = result["findings"]
            assert [hunk["path"] for hunk in finding["hunks"]] == [path]
            assert finding["revert"]["outcome"] == "cures"


def test_a_worker_applies_a_dropped_commit_and_a_patch_that_the_repro_cannot_read(tmp_path):
    history = History(tmp_path / "desk/app")
    line = [history.commit(files={"n": f"{n}\n", "a": "no\n", "b": "no\n"}) for n in range(3)]
    pick = history.commit(files={"a": "yes\n"})
    git(history.done().folder, "reset", "-q", "--hard", line[-1])
    (tmp_path / "desk/b.patch").write_text("--- a/b\n+++ b/b\n@@ -1 +1 @@\n-no\n+yes\n")
    script = f"grep yes a && grep yes b && ! git cat-file -e {pick} && test $(cat n) -lt 2"
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.add("worker", hiding=tmp_path / "desk")
        result = run_json(
            *(tmp_path, "--repo", history, "--good", line[0], "--bad", "main", "--steady"),
            *("--cherry-pick", pick, "--patch", "desk/b.patch", "--scheduler", cluster.address),
            *("--", "sh", "-c", script),
        )
    assert result["findings"][0]["commit"] == line[2]
