"""Searches from what the user knows: no good end, several, dates, or a path."""

import pytest

from bisector.errors import UsageError
from tests.support.history import History
from tests.support.running import investigate, run_json

REPRO = 'test -e broken && exit 125; test -e bug && { echo "heap corrupted"; exit 1; }; exit 0'


def line(folder, size, changes):
    """`changes` gives the files of some commits, by their distance from the newest."""
    history = History(folder / "app")
    commits = [history.commit(files=changes.get(distance)) for distance in range(size)[::-1]]
    return history, commits[::-1]


def test_a_far_culprit_is_found_with_no_good_end_in_few_revisions(tmp_path):
    changes = {599: {"broken": ""}, 399: {"broken": None}, 170: {"bug": ""}}
    history, back = line(tmp_path, 600, changes)
    history.tag("v1", back[200])

    result = investigate(tmp_path, history, None, "main", REPRO)
    again = investigate(tmp_path, history, None, "main", REPRO)

    assert result.findings[0].commit == back[170]
    assert result.findings[0].good.name == "v1"
    assert result.stats.revisions <= 24
    assert (again.findings[0].commit, again.findings[0].good.name) == (back[170], "v1")
    assert again.stats.revisions == 2


@pytest.mark.parametrize(
    "changes",
    [
        {79: {"broken": ""}, 25: {"broken": None}, 23: {"bug": ""}},
        {23: {"bug": ""}, 19: {"broken": ""}, 2: {"broken": None}},
    ],
    ids=["just after what cannot be tested", "beyond what cannot be tested"],
)
def test_the_walk_looks_on_both_sides_of_an_untestable_stretch(tmp_path, changes):
    history, back = line(tmp_path, 80, changes)
    result = investigate(tmp_path, history, None, "main", REPRO)
    assert result.findings[0].commit == back[23]


def test_a_bug_as_old_as_what_can_be_tested_blames_nobody(tmp_path):
    history, back = line(tmp_path, 20, {19: {"bug": ""}, 9: {"feature": ""}})
    repro = f"test -e feature || {{ echo 'unknown option --pool'; exit 2; }}; {REPRO}"

    result = investigate(tmp_path, history, None, "main", repro)

    (finding,) = result.findings
    assert (result.state, finding.status, finding.commit) == ("inconclusive", "no-difference", None)
    assert f"as far back as it can be tested: at {back[9][:10]}, 9 commits" in finding.notes[0]
    assert "unknown option --pool" in finding.notes[0]


def test_a_bad_end_that_passes_ends_the_walk(tmp_path):
    history, _ = line(tmp_path, 40, {})
    result = investigate(tmp_path, history, None, "main", REPRO, search={"steady": True})
    assert (result.findings[0].status, result.stats.revisions) == ("not-reproduced", 2)


def test_good_ends_on_both_sides_give_the_cause_and_the_fix(tmp_path):
    history, back = line(tmp_path, 30, {9: {"bug": ""}, 3: {"bug": None}})
    goods = [word for at in (11, 0, 29) for word in ("--good", back[at])]

    result = run_json(
        tmp_path, "--repo", history.done(), *goods, "--bad", back[6], "--", "sh", "-c", REPRO
    )

    found = [(each["kind"], each["commit"], each["good"]["commit"]) for each in result["findings"]]
    assert found == [("first-bad", back[9], back[11]), ("first-fixed", back[3], back[0])]


def test_no_ancestor_of_any_good_end_is_tested(tmp_path):
    history = History(tmp_path / "app")
    history.commit()
    history.branch("side")
    cleared = history.commits(8, on="side")
    culprit = history.commit(files={"bug": ""}, on="side")
    history.commit(on="side")
    on_main = history.commits(12)
    history.merge("side")

    result = investigate(tmp_path, history, [on_main[-1], cleared[-1]], "main", REPRO)

    assert result.findings[0].commit == culprit
    assert {row.revision for row in result.evidence}.isdisjoint(cleared[:-1] + on_main[:-1])


def test_a_date_is_the_last_commit_of_that_day(tmp_path):
    # One commit an hour, from 12:26 UTC on 13 September 2020.
    history, back = line(tmp_path, 60, {44: {"bug": ""}, 5: {"bug": None}})

    (came,) = investigate(tmp_path, history, "2020-09-13", "2020-09-14", REPRO).findings
    (went,) = investigate(tmp_path, history, "1 day ago", "2020-09-15T12:00Z", REPRO).findings

    assert (came.good.commit, came.bad.commit, came.commit) == (back[48], back[24], back[44])
    assert (went.kind, went.bad.commit, went.commit) == ("first-fixed", back[12], back[5])
    with pytest.raises(UsageError, match="The first is of 2020-09-13"):
        investigate(tmp_path, history, "2019-01-01", "main", REPRO)
    with pytest.raises(UsageError, match="not a date"):
        investigate(tmp_path, history, "2020-13-01", "main", REPRO)


def test_a_path_saves_probes_and_a_wrong_one_costs_only_probes(tmp_path):
    changes = {distance: {"src/pool/a.c": str(distance)} for distance in (40, 333, 450)}
    changes |= {333: {"src/pool/a.c": "", "bug": ""}, 100: {"src/net.c": ""}}
    history, back = line(tmp_path, 512, changes)

    def search(*paths):
        home = tmp_path / f"home-{len(list(tmp_path.iterdir()))}"
        tables = {"hints": {"paths": list(paths)}, "search": {"steady": True}}
        return investigate(home, history, back[-1], "main", REPRO, **tables)

    right, wrong, absent = search("./src/pool/"), search("*/net.c"), search("src/po")

    assert {each.findings[0].commit for each in (right, wrong, absent)} == {back[333]}
    assert right.stats.revisions <= absent.stats.revisions - 2
    assert any("touches `src/po`" in note for note in absent.findings[0].notes)


@pytest.mark.parametrize("after_good_end", [0, 2])
def test_a_good_end_clears_no_commit_that_shows_the_bug(tmp_path, after_good_end):
    history = History(tmp_path / "app")
    history.commit()
    history.branch("side")
    culprit = history.commit(files={"bug": ""}, on="side")
    mistaken = history.commit(on="side")
    history.commits(after_good_end, on="side")
    good = history.commits(4)[-1]
    history.merge("side")

    result = investigate(
        tmp_path, history, [good, mistaken], "main", REPRO, search={"steady": True}
    )

    assert result.findings[0].commit == culprit
    assert "--good" in " ".join(result.findings[0].warnings)
