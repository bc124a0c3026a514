"""Without a signature, the failure that is bisected is the bad end's."""

from bisector.report.summary import headline
from tests.support.in_memory import in_memory
from tests.support.running import investigate
from tests.support.scenarios import BUG, FIX, Stage, Truth
from tests.support.scenarios_checks import check

OTHER, NO_OTHER = {"other": "\n"}, {"other": None}
OTHER_FIRST = "[ -e other ] && { echo cannot read settings; exit 1; }; "
WRONG_SUM = "[ ! -e bug ] || { echo wrong sum; exit 1; }; "


def test_an_earlier_failure_that_went_away_is_passed_over(tmp_path):
    h = Stage(tmp_path / "app", longest=1)
    h.commit("Rename a setting", OTHER)
    h.commits(6)
    h.commit("Rename it back", NO_OTHER)
    culprit = h.commit("Pool buffers", BUG)

    result = investigate(tmp_path, h, h.root, "main", OTHER_FIRST + WRONG_SUM, executor=in_memory)

    check(result.findings[0], Truth(culprit, note="cannot read settings"))
    assert headline(result).endswith("The failure: wrong sum")


def test_an_earlier_failure_that_stays_is_passed_over(tmp_path):
    h = Stage(tmp_path / "app", longest=2)
    other = h.amid("Rename a setting", OTHER)
    culprit = h.amid("Pool buffers", BUG)

    result = investigate(
        tmp_path, h, h.root, "main", WRONG_SUM + OTHER_FIRST + "true", executor=in_memory
    )

    check(result.findings[0], Truth(culprit, note=other[:10]))


def test_the_commit_that_uncovers_a_hidden_bug_is_not_blamed(tmp_path):
    h = Stage(tmp_path / "app")
    stretch = [h.commit("Rename a setting", OTHER), h.commit("Pool buffers", BUG)]
    stretch.append(h.commit("Rename it back", NO_OTHER))

    result = investigate(tmp_path, h, h.root, h.some(), OTHER_FIRST + WRONG_SUM, executor=in_memory)

    truth = Truth(stretch[1], status="range", candidates=stretch, warning="cannot read settings")
    check(result.findings[0], truth)


def test_a_time_out_that_the_bad_end_does_not_show_convicts_nobody(tmp_path):
    h = Stage(tmp_path / "app")
    h.commit("Do more work", OTHER)
    culprit = h.commit("Pool buffers", BUG)
    script = WRONG_SUM + "[ ! -e other ] || sleep 5"

    result = investigate(tmp_path, h, h.root, "main", script, repro={"timeout": 0.5})

    check(result.findings[0], Truth(culprit, note="limit on time"))


def test_a_message_that_changes_with_every_commit_is_one_failure(tmp_path):
    h = Stage(tmp_path / "app")
    culprit = h.commit("Pool buffers", {"bug": "apples\n"})
    for word in ("pears", "plums", "figs", "limes", "dates"):
        h.commit("Change the fruit", {"bug": f"{word}\n"})

    result = investigate(tmp_path, h, h.root, "main", "! cat bug 2>/dev/null")

    check(result.findings[0], Truth(culprit))


def test_a_side_commit_that_the_merge_dropped_is_not_blamed(tmp_path):
    h = Stage(tmp_path / "app", longest=1)
    h.branch("side")
    h.commit("Try something", BUG, on="side")
    later = h.some(on="side")
    h.some()
    merge = h.merge("side", files=FIX | {"second-bug": "\n"})

    result = investigate(
        tmp_path, h, h.root, h.some(), "[ ! -e bug -a ! -e second-bug ]", executor=in_memory
    )

    truth = Truth(merge, status="range", candidates=[later, merge], note="dropped")
    check(result.findings[0], truth)


def test_a_bug_that_went_and_came_back_unannounced_is_noticed(tmp_path):
    h = Stage(tmp_path / "app")
    changes = {3: BUG, 10: FIX, 14: {"bug": "in another way\n"}}
    commits = [h.commit(f"Step {n}", changes.get(n)) for n in range(16)]

    (finding,) = investigate(
        tmp_path, h, h.root, "main", "[ ! -e bug ]", executor=in_memory
    ).findings

    assert finding.commit == commits[14]
    assert [change.kind for change in finding.other_changes] == ["first-bad", "first-fixed"]


def test_a_commit_is_not_blamed_for_the_lines_beside_its_own(tmp_path):
    h = Stage(tmp_path / "app", longest=1)
    good = h.commit("Start", {"app.sh": "name=a\nsum=1\n"})
    stretch = [
        h.commit("Rename a setting", {"app.sh": "name=b\nsum=1\n"}),
        h.commit("Add one more", {"app.sh": "name=b\nsum=2\n"}),
        h.commit("Take both names", {"app.sh": "name=a alias=b\nsum=2\n"}),
    ]
    script = (
        ". ./app.sh; [ $name = a ] || { echo cannot read settings; exit 1; }; "
        "[ $sum = 1 ] || { echo wrong sum; exit 1; }"
    )

    (finding,) = investigate(tmp_path, h, good, h.some(), script, search={"steady": True}).findings

    assert (finding.commit, finding.candidates) == (None, stretch)


def test_a_short_repair_is_found_when_the_revert_does_not_cure(tmp_path):
    h = Stage(tmp_path / "app")
    changes = {3: BUG, 20: {"guard": "\n"}, 21: {"second": "\n"}}
    commits = [h.commit(f"Step {n}", changes.get(n)) for n in range(32)]
    script = "[ ! -e second ] && [ ! -e bug -o -e guard ]"

    result = investigate(tmp_path, h, h.root, "main", script, executor=in_memory)

    assert result.findings[0].commit == commits[21]


def test_a_repair_that_untestable_commits_may_hide_leaves_a_range(tmp_path):
    h = Stage(tmp_path / "app")
    changes = {
        1: BUG,
        4: {"broken": "\n"},
        5: {"guard": "\n"},
        6: {"second": "\n"},
        7: {"broken": None},
    }
    commits = [h.commit(f"Step {n}", changes.get(n)) for n in range(10)]
    script = "[ -e broken ] && exit 125; [ ! -e second ] && [ ! -e bug -o -e guard ]"

    (finding,) = investigate(tmp_path, h, h.root, "main", script, executor=in_memory).findings

    assert (finding.commit, finding.candidates) == (None, commits[1:8])


def test_a_commit_whose_change_is_reverted_while_the_bug_stays_is_not_named(tmp_path):
    h = Stage(tmp_path / "app")
    first = h.commit("Pool buffers", BUG)
    second = h.commit("Use an arena", {"second": "\n"})
    h.commit(f"Revert the pool\n\nThis reverts commit {first}.", FIX)
    h.some()
    script = "[ ! -e bug -a ! -e second ]"

    (finding,) = investigate(tmp_path, h, h.root, "main", script, executor=in_memory).findings

    assert finding.commit is None
    assert second in finding.candidates
    assert first not in finding.candidates
