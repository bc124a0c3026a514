"""What a search builds, runs and tells when its probes are dear. The executor only pretends."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from bisector.builders.base import Builder, Planner
from bisector.errors import UsageError
from bisector.model import Outcome, Target
from bisector.progress import Answered, Narrowed, Progress
from bisector.search.decide import Prices
from tests.support.in_memory import InMemoryExecutor
from tests.support.running import investigate
from tests.support.scenarios import BUG, FIX, SIGNATURE, Stage

SHOWS_BUG = f"if [ -e bug -o -e dep/bug ]; then echo '{SIGNATURE}'; exit 1; fi"
BUILD = {"command": "true"}
DEAR_SECONDS = 30


class Session(Progress):
    """Runs searches in one cache, and records the probes and events of the latest."""

    def __init__(self, home):
        self.home, self.history = home, Stage(home / "app")
        self.alter = lambda seen: seen
        self.before_probe = lambda probe: None

    def show(self, event):
        self.events.append(event)

    def search(self, good, bad="main", script=SHOWS_BUG, signatures=(SIGNATURE,), **tables):
        self.events, self.seen = [], []
        tables["search"] = {"revert": False, **tables.get("search", {})}
        result = investigate(
            *(self.home, self.history, good, bad, script),
            progress=self,
            executor=self._executor,
            repro={"signatures": list(signatures)},
            **tables,
        )
        return result.findings[0]

    @property
    def tested(self):
        return {seen.revision for seen in self.seen}

    def written(self):
        path = self.home / "out/test/result.json"
        return json.loads(path.read_text()) if path.exists() else None

    @contextmanager
    def _executor(self, context, recipe):
        executor = InMemoryExecutor(context, recipe)
        submit, wait = executor.submit, executor.wait

        def watched_submit(probe):
            self.before_probe(probe)
            submit(probe)

        def watched_wait():
            probed = wait()
            self.seen.append(self.alter(replace(probed.observation, build_seconds=DEAR_SECONDS)))
            return replace(probed, observation=self.seen[-1])

        executor.submit, executor.wait = watched_submit, watched_wait
        yield executor


class DearPlanner(Planner):
    def price(self, commits, line, grade, run_seconds):
        seconds = np.full(len(commits), 1000.0)
        seconds[list(line.tallies)] = 0
        return Prices(run_seconds, seconds)


class DearBuilder(Builder):
    def build(self, request):
        raise NotImplementedError

    def planner(self, database, repro_key):
        return DearPlanner()


@pytest.fixture
def s(tmp_path):
    return Session(tmp_path)


def add_culprit(h, before=5, after=10):
    h.commits(before)
    culprit = h.commit("Pool buffers", BUG)
    h.commits(after)
    return culprit


def test_a_steady_search_runs_each_revision_once_and_each_proof_build_once(s):
    culprit = add_culprit(s.history)

    finding = s.search(s.history.root, search={"steady": True})

    assert finding.commit == culprit
    assert len(s.seen) == len(s.tested) == 2 + 4
    assert "vouched that the repro is not flaky" in " ".join(finding.notes)

    assert s.search(s.history.root, search={"steady": True}, build=BUILD).commit == culprit
    assert len(s.seen) == len({(seen.revision, seen.grade) for seen in s.seen}) == 4 + 2


def test_stored_runs_that_refute_steadiness_are_said_to(s):
    culprit = add_culprit(s.history, 1, 1)
    s.alter = lambda seen: replace(seen, outcome=Outcome.PASS) if not s.seen else seen
    s.search(s.history.root)
    s.alter = lambda seen: seen

    finding = s.search(s.history.root, search={"steady": True})

    assert finding.commit == culprit
    assert "has both passed and failed" in " ".join(finding.warnings)


def test_a_slow_repro_that_never_fails_is_given_up_by_time(s):
    s.history.commits(3)
    s.alter = lambda seen: replace(seen, seconds=4, build_seconds=0)

    finding = s.search(s.history.root)

    assert (finding.status, len(s.seen)) == ("not-reproduced", 15)
    assert finding.confidence < 0.99
    on_bad_end = sum(seen.revision != s.history.root for seen in s.seen)
    rate = int(100 * (1 - 0.01 ** (1 / on_bad_end))) + 1
    assert f"shows in {rate}% of runs or more" in " ".join(finding.notes)
    assert "repeat the command" in " ".join(finding.advice)
    assert f"shows in {rate}%" not in " ".join(s.search(s.history.root).notes)


def test_neither_the_ends_nor_their_fork_are_built(s):
    h = s.history
    h.branch("1.x")
    h.tag("v1", h.commits(2, on="1.x")[-1])
    culprit = add_culprit(h)
    bad = h.commits(1)[0]

    finding = s.search("v1", build=BUILD)

    assert (finding.commit, finding.proof) == (culprit, "whole")
    assert s.tested.isdisjoint([h.root, finding.good.commit, bad])
    assert "not built: v1 and main" in " ".join(finding.notes)


def test_a_fix_on_the_good_ends_branch_does_not_hide_a_backport_of_the_bug(s):
    h = s.history
    h.branch("1.x")
    copy = h.commit("[1.x] Pool buffers", BUG, on="1.x")
    add_culprit(h, 1, 4)
    h.commit("Free once", FIX)
    h.commits(2)

    assert s.search("main", "1.x", build=BUILD).commit == copy


def test_without_a_signature_the_bad_end_says_which_failure_is_the_bug(s):
    h = s.history
    h.commits(6)
    h.commit("Break the settings", {"other": "\n"})
    h.commits(4)
    h.commit("Mend the settings", {"other": None})
    culprit = add_culprit(h, 2, 2)
    script = f"if [ -e other ]; then echo 'cannot read the settings'; exit 2; fi; {SHOWS_BUG}"

    finding = s.search(h.root, script=script, signatures=[], build=BUILD)

    assert finding.commit == culprit
    assert s.seen[0].revision == finding.bad.commit


def test_a_broken_set_up_is_refused_at_the_second_build(s):
    add_culprit(s.history)
    broken = {"outcome": Outcome.UNTESTABLE, "ran": False, "setup_hint": "Install it."}
    s.alter = lambda seen: replace(seen, **broken)

    with pytest.raises(UsageError, match="set-up fails at the bad end"):
        s.search(s.history.root, build=BUILD)

    assert len(s.tested) == 2


def test_a_later_revert_leads_on_to_the_trusted_bad_end(s):
    h = s.history
    h.commits(7)
    first = h.commit("Pool buffers", BUG)
    h.commits(5)
    h.commit(f"Revert the pool\n\nThis reverts commit {first}.", FIX)
    again = h.commit("Use an arena", {"bug": "in other words\n"})
    h.commits(1)

    assert s.search(h.root, build=BUILD).commit == again


def test_an_earlier_revert_is_mentioned_and_not_built(s):
    h = s.history
    first = h.commit("Pool buffers", BUG)
    h.commit("Revert the pool", FIX)
    culprit = add_culprit(h, 8, 6)

    finding = s.search(h.root, build=BUILD)

    assert finding.commit == culprit
    assert first not in s.tested
    assert first[:10] in " ".join(finding.notes)


def test_the_answer_is_written_up_before_its_proof_and_only_the_last_pair_is_proved(s):
    h, dep = s.history, s.history.submodule("dep")
    good = h.commit("Add dep", {"dep": dep.pin()})
    inner = dep.amid("Pool buffers", BUG)
    outer = h.amid("Update dep", {"dep": dep.pin()})
    stages, pages = {}, {}

    def look(probe):
        stage = probe.grade
        if stage not in stages and (written := s.written()):
            (finding,) = written["findings"]
            stages[stage] = [
                written["state"],
                *map(finding.get, ("status", "commit", "unverified")),
            ]
            pages[stage] = (s.home / "out/test/report.md").read_text()

    s.before_probe = look

    finding = s.search(good, build=BUILD)

    assert stages["proof"] == ["unfinished", "unfinished", None, outer]
    assert "(unverified)" in pages["proof"].replace("\\", "")
    assert len({seen.revision for seen in s.seen if seen.grade.is_proof}) == 2
    assert (finding.submodule.commit, finding.unverified) == (inner, None)
    told = [(e.commit, e.is_verified) for e in s.events if isinstance(e, Answered)]
    assert told == [(outer, False), (outer, True)]


def test_the_time_left_counts_the_builds_of_the_proof(s, monkeypatch):
    add_culprit(s.history)
    monkeypatch.setattr("bisector.investigation.builder_for", DearBuilder)

    s.search(s.history.root, build=BUILD)

    proof_starts = next(i for i, event in enumerate(s.events) if isinstance(event, Answered))
    builds_left = [
        [event.seconds_left // 1000 for event in part if isinstance(event, Narrowed)]
        for part in (s.events[:proof_starts], s.events[proof_starts:])
    ]
    assert min(builds_left[0]) == 2
    assert builds_left[1][:3] == [2, 1, 0]


def test_a_pin_that_moves_with_the_code_that_uses_it_costs_no_long_mixed_build(s):
    h, dep = s.history, s.history.submodule("dep")
    good = h.commit("Add dep", {"dep": dep.pin()})
    dep.amid("Pool buffers", BUG)
    outer = h.amid("Update dep", {"dep": dep.pin(), "main.c": "dep_start(NEW_FLAG);\n"})
    s.alter = lambda seen: replace(seen, build_seconds=300)

    finding = s.search(good, build=BUILD)

    assert (finding.commit, finding.submodule) == (outer, None)
    assert not any(Target.from_key(key).pins for key in s.tested)
    assert "not tried apart" in " ".join(finding.notes)


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_stretch_that_shares_a_pin_is_not_searched_for_its_edges(s, is_inside):
    h, dep = s.history, s.history.submodule("dep")
    good = h.commit("Add dep", {"dep": dep.pin()})
    h.commits(10)
    stretch = [h.commit("Update dep", {"dep": dep.pin(dep.commit("Break", {"broken": "\n"}))})]
    stretch += h.commits(60)
    if is_inside:
        stretch.append(h.commit("Pool buffers", BUG))
    mend = h.commit("Update dep", {"dep": dep.pin(dep.commit("Mend", {"broken": None}))})
    culprit = None if is_inside else h.commit("Pool buffers", BUG)
    h.commits(10)

    finding = s.search(good, script=f"[ -e dep/broken ] && exit 125; {SHOWS_BUG}", build=BUILD)

    assert sorted(finding.candidates) == sorted([*stretch, mend] if is_inside else [culprit])
    assert len(s.tested.intersection(stretch)) <= (4 if is_inside else 2)


def test_another_issues_culprit_is_tried_early_and_decides_nothing(s):
    h = s.history
    other = h.commits(20)[-1]
    h.commit("Add a cache", {"cache.c": "\n"})
    culprit = add_culprit(h, 50, 30)
    s.search(h.root, build=BUILD)
    alone = len(s.tested)

    assert s.search(h.root, script=f"{SHOWS_BUG} # 2", issue="2", build=BUILD).commit == culprit
    assert len(s.tested) <= alone - 2

    script = SHOWS_BUG.replace("-e bug", "-e cache.c")
    assert s.search(h.root, script=script, issue="3", build=BUILD).parent == other


def test_files_that_only_one_side_lacked_keep_a_commit_from_being_named_until_the_cure(s):
    culprit = add_culprit(s.history, 1, 1)
    lack = ("Git LFS files held only their pointers (data.bin).",)
    s.alter = lambda seen: replace(seen, left_out=lack) if seen.outcome is Outcome.BUG else seen

    finding = s.search(s.history.root)

    assert (finding.status, finding.commit, finding.candidates) == ("range", None, [culprit])
    assert lack[0] in finding.warnings

    s.alter = lambda seen: seen
    finding = s.search(s.history.root)

    assert (finding.commit, finding.warnings) == (culprit, [])
