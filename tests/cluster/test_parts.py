"""The cluster's pieces that need no scheduler."""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from bisector.cluster import bundle, executor_factory
from bisector.cluster.histories import Export, ReceivedMirrors, extend
from bisector.context import Options
from bisector.errors import MachineError, UsageError
from bisector.git.mirrors import Mirrors
from bisector.git.remotes import without_credentials
from bisector.investigation import Investigation
from bisector.model import Grade, Observation, Outcome, Target
from bisector.probe.executor import Probed
from bisector.probe.pool import Worker, place
from bisector.progress import Progress
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.history import History


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (("", None, None, None, None), "not the address"),
        (("host", None, None, None, None), "not the address"),
        (("http://127.0.0.1:8787", None, None, None, None), "not the address"),
        (("127.0.0.1:99999", None, None, None, None), "not the address"),
        ((None, None, None, None, 5), "--wait-for-workers"),
        (("tls://127.0.0.1:1", "missing", None, None, None), "is not a file"),
        (("tcp://127.0.0.1:1", "there", None, None, None), "not encrypted"),
        ((None, "there", None, None, None), "Give --scheduler"),
    ],
)
def test_wrong_options(tmp_path, given, complaint):
    (tmp_path / "there").touch()
    address, ca_file, *rest = given
    with pytest.raises(UsageError, match=complaint):
        executor_factory(address, ca_file and tmp_path / ca_file, *rest)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[cluster\]'"):
        executor_factory("127.0.0.1:1", None, None, None, None)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "https://127.0.0.1", "redis://", "redis://a b"])
def test_a_remote_that_ccache_would_refuse(url):
    with pytest.raises(UsageError, match="--ccache-remote"):
        Options(ccache_remote=url)


@pytest.mark.parametrize(
    "url",
    [
        "redis://secret@127.0.0.1:1/2",
        "redis://me:secret@127.0.0.1|connect-timeout=500",
        "http://127.0.0.1:1/cache|bearer-token=secret|read-only",
    ],
)
def test_a_remotes_secret_is_dropped(url):
    shown = without_credentials(f"--ccache-remote={Options(ccache_remote=url).ccache_remote}")
    assert "secret" not in shown
    assert "127.0.0.1" in shown


def test_placement():
    def chosen(commit, *worker_states):
        worker_state = place(
            Target(commit), worker_states, 60, lambda a, b: abs(int(a.commit) - int(b.commit))
        )
        return worker_state and worker_state.name

    cold, low, high = (
        Worker("cold"),
        Worker("low", {Target("10"): 1}),
        Worker("high"),
    )
    high.built[Target("90")] = 1
    assert chosen("90", cold, low, high) == "high"
    assert chosen("30", cold, high, low) == "low"
    high.is_idle, high.free_in = False, 5
    assert chosen("90", cold, low, high) == "high"
    assert chosen("89", high) is None
    high.free_in = 100
    assert chosen("90", cold, low, high) == "low"


def test_local_files_travel_and_installed_ones_stay(tmp_path):
    desk, there = tmp_path / "desk", tmp_path / "there"
    (desk / "data/.git").mkdir(parents=True)
    (desk / "data/one").write_text("1")
    (desk / "data-two").write_text("2")
    (desk / "fix.patch").write_text("3")
    script = f"cat {desk}/data/one $TWO; echo {desk}/data-other; ls -A {desk}/data"
    repro = {"command": ["/bin/sh", "-c", script], "env": {"TWO": f"{desk}/data-two"}}
    recipe = recipe_from(
        {
            "source": {"repo": "https://me:secret@127.0.0.1:1/app", "good": "a", "bad": "b"},
            "repro": repro | {"files": [f"{desk}/data", f"{desk}/data-two"]},
            "build": {"eras": [{"name": "old", "patches": [f"{desk}/fix.patch"]}]},
        }
    )
    recipe = bundle.for_workers(recipe)
    assert "secret" not in recipe.model_dump_json()
    packed = bundle.pack(recipe, tmp_path / "parcel", tmp_path / "cache")
    (desk / "data/one").touch()
    assert bundle.pack(recipe, tmp_path / "again", tmp_path / "cache") == packed
    assert list(map(str, bundle.installed_paths(recipe, packed))) == ["/bin/sh"]
    desk.rename(tmp_path / "gone")
    bundle.unpack(tmp_path / "parcel", there)
    moved = bundle.relocated(recipe, packed, there)
    printed = subprocess.check_output(moved.repro.command, env=moved.repro.env, text=True)
    assert printed == f"12{desk}/data-other\none\n"
    assert moved.build.eras[0].patches[0].read_text() == "3"
    with pytest.raises(MachineError, match="It lacks"):
        bundle.check_installed([desk])


def test_a_worker_is_sent_only_the_history_that_it_lacks(tmp_path):
    history, theirs, sizes = History(tmp_path / "app"), Cache(tmp_path / "worker"), []
    for number in (50, 1):
        commit = history.commits(number)[-1]
        with (
            Mirrors(Cache(tmp_path / "cache"), Progress()) as mirrors,
            ReceivedMirrors(theirs, Progress()) as received,
        ):
            export = Export.of(mirrors.updated(str(history.done())))
            wanted = {commit: export.history}
            pack = export.pack([commit], received.lacking(wanted)[export.history], tmp_path)
            sizes.append(pack.stat().st_size)
            file = pack.rename(tmp_path / f"arrived-{number}")
            extend(theirs, export.history, export.refs, export.shallow, file)
            assert not received.lacking(wanted)
            received.holding("anywhere", commit).git("fsck", "--connectivity-only", commit)
    assert sizes[1] < sizes[0] / 10


class Scripted:
    """Workers that answer each probe twice."""

    width = 4

    def __init__(self, outcome_of):
        self.outcome_of, self.held, self.cancelled = outcome_of, [], []
        self.echo, self.answered, self.side_by_side = None, 0, Counter()

    @contextmanager
    def __call__(self, context, recipe):
        yield self

    def submit(self, probe):
        self.held.append(probe)
        revisions = len({each.target for each in self.held})
        self.side_by_side[probe.grade] = max(self.side_by_side[probe.grade], revisions)

    def cancel(self, probe):
        self.held.remove(probe)
        self.cancelled.append(probe)

    def wait(self):
        echo, self.echo = self.echo, None
        if echo:
            return echo
        probe = self.next()
        self.held.remove(probe)
        self.answered += 1
        seen = Observation(probe.target.key, probe.grade, self.outcome_of(probe), id=probe.id)
        self.echo = Probed(seen, "")
        return self.echo

    def next(self):
        return self.held[0]


def searched(tmp_path, history, commits, executor):
    source = {"repo": str(history.done()), "good": commits[0], "bad": commits[-1]}
    recipe = recipe_from({"issue": "x", "source": source, "repro": {"command": ["true"]}})
    cache = Cache(tmp_path / "cache")
    return Investigation(recipe, cache, None, Options(), Progress(), executor=executor).run()


def test_a_wide_search_counts_an_answer_once_and_cancels_what_is_useless(tmp_path):
    history = History(tmp_path / "app")
    commits = history.commits(60)
    executor = Scripted(lambda p: Outcome.BUG if p.target.commit in commits[9:] else Outcome.PASS)
    result = searched(tmp_path, history, commits, executor)
    assert result.findings[0].commit == commits[9]
    assert result.stats.runs == executor.answered
    assert executor.side_by_side[Grade.QUICK] >= 3
    assert executor.side_by_side[Grade.PROOF] == 2
    assert any(probe.target.commit in commits[15:-1] for probe in executor.cancelled)
    assert not executor.held


def test_a_proof_waits_for_a_run_that_later_ones_overtook(tmp_path):
    history = History(tmp_path / "app")
    commits, parents = history.commits(2), []

    class Overtaking(Scripted):
        def submit(self, probe):
            super().submit(probe)
            if (probe.grade, probe.target.commit) == (Grade.PROOF, commits[0]):
                parents.append(probe)

        def next(self):
            """The parent's second proof hangs for as long as anything else can be answered."""
            return next((probe for probe in self.held if probe not in parents[1:2]), self.held[0])

    executor = Overtaking(lambda p: Outcome.BUG if p.target.commit == commits[1] else Outcome.PASS)
    searched(tmp_path, history, commits, executor)
    assert any(later not in executor.cancelled for later in parents[2:])
    assert parents[1] not in executor.cancelled
