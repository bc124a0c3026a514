import pytest

from bisector.errors import UsageError
from tests.support.history import History
from tests.support.running import Recorder, bisector, investigate

NOISE = """
echo "pid $$ in $PWD at $BISECTOR_COMMIT, $(git rev-parse --short HEAD)"
echo "$(date +%T.%N) wrote $(mktemp)" >/dev/stderr
printf 'a\\nb\\nc\\n' | shuf
"""


def versions(folder, *scripts):
    """A commit for each script. None changes something else."""
    history = History(folder / "repo")
    commits = [history.commit(f"Step {n}", s and {"app.sh": s}) for n, s in enumerate(scripts)]
    return history, commits


def compare(folder, *scripts, fix=False, steady=True, findings=1):
    """Steady by default, since that takes half the runs."""
    history, commits = versions(folder, *scripts)
    good, bad = (commits[-1], commits[0]) if fix else (commits[0], commits[-1])
    tables = {"repro": {"compare_output": True}, "search": {"steady": steady, "revert": False}}
    result = investigate(folder, history, good, bad, ["sh", "app.sh"], **tables)
    assert len(result.findings) == findings
    return result.findings[0], commits, result


def test_a_changed_digit_is_found_among_noise_and_shown_everywhere(tmp_path):
    history, commits = versions(
        tmp_path,
        f"{NOISE} echo sum 1042",
        f"/bin/true; {NOISE} echo sum 1042; echo took $(date +%N) ms",
        None,
        f"/bin/true; {NOISE} echo sum 1043; echo took $(date +%N) ms",
        None,
    )
    words = ["run", "--repo", history.done(), "--good", commits[0], "--bad", commits[-1]]
    done = bisector(tmp_path, *words, "--compare-output", "--", "sh", "app.sh", status=0)
    assert f"first bad  {commits[3]}" in done.stdout
    written = [file.read_text() for file in tmp_path.glob("out/*/re*")]
    assert len(written) == 3
    for text in (done.stdout, *written):
        assert "-sum 1042" in text
        assert "+sum 1043" in text


def test_the_same_output_is_a_quick_answer(tmp_path):
    # A minute that happens to begin late in the search would rightly cost more runs.
    noise = NOISE.replace("%T.%N", "%N")
    finding, _, result = compare(tmp_path, noise, None, None, steady=False)
    assert (result.state, finding.status) == ("inconclusive", "not-reproduced")
    assert "same output" in finding.notes[0]
    assert result.stats.runs == 17


def test_the_exit_status_counts_and_125_does_not(tmp_path):
    finding, commits, _ = compare(tmp_path, "exit 3", "exit 125", "exit 3", "exit 0", None)
    assert finding.commit == commits[3]
    assert finding.failure == "prints “[exit status 0]” instead of “[exit status 3]”"


def test_one_byte_in_the_middle_of_long_binary_output(tmp_path):
    script = "head -c 700000 /dev/zero; printf '\\{}'; head -c 700000 /dev/zero"
    finding, commits, _ = compare(tmp_path, script.format(376), None, script.format(377))
    assert finding.commit == commits[2]
    assert "\\xff" in finding.output_diff


@pytest.mark.parametrize("fix", [False, True])
def test_later_changes_are_named_and_undone_ones_are_not_blamed(tmp_path, fix):
    values = [1, 2, 2, 2, 2, 2, 1, 3, 3, 4, 4]
    scripts = [f"echo sum {value} # {n}" for n, value in enumerate(values)]
    _, commits, result = compare(
        tmp_path, *(scripts[::-1] if fix else scripts), fix=fix, findings=2
    )
    named = [commits.index(finding.commit) for finding in result.findings]
    assert named == ([2, 10] if fix else [7, 9])


def test_a_good_end_is_found_by_walking_back(tmp_path):
    history, commits = versions(tmp_path, "echo sum 1", *[None] * 8, "echo sum 2", *[None] * 6)
    tables = {"repro": {"compare_output": True}, "search": {"steady": True, "revert": False}}
    result = investigate(tmp_path, history, None, "main", ["sh", "app.sh"], **tables)
    assert [finding.commit for finding in result.findings] == [commits[9]]


def test_a_build_number_blames_nobody(tmp_path):
    script = "echo build $(git rev-list --count HEAD); echo sum {}"
    finding, commits, _ = compare(tmp_path, script.format(1), *[None] * 3, script.format(2), None)
    assert finding.commit == commits[4]
    assert any("every commit" in note for note in finding.notes)


@pytest.mark.parametrize(("stamp", "size"), [("%T.%N", 2), ("%N", 3)])
def test_a_stamp_that_the_build_makes_blames_nobody(tmp_path, stamp, size):
    history, commits = versions(tmp_path, "echo sum 1", *[None] * (size - 1), "echo sum 2")
    tables = {
        "build": {"command": f'cp app.sh app; echo "\necho built $(date +{stamp})" >> app'},
        "repro": {"compare_output": True},
        "search": {"steady": True, "revert": False},
    }
    result = investigate(tmp_path, history, commits[0], commits[-1], ["sh", "app"], **tables)
    assert result.findings[0].commit == commits[-1]


def test_a_crash_that_hides_the_change_leaves_a_range(tmp_path):
    finding, commits, _ = compare(tmp_path, "echo 1", "exit 1", "echo 2")
    assert (finding.status, finding.candidates) == ("range", commits[1:])


def test_a_good_end_without_output_is_no_baseline(tmp_path):
    finding, _, _ = compare(tmp_path / "a", "exit 125", "echo 1", "echo 2")
    assert not finding.commit
    assert "no output to compare" in finding.warnings[0]
    with pytest.raises(UsageError, match="no-such-tool is missing"):
        compare(tmp_path / "b", "no-such-tool", "echo 1")


def test_without_the_option_it_is_named_and_a_rare_crash_can_still_be_found(tmp_path):
    history, commits = versions(tmp_path, "echo apples; echo pears", "echo apples")

    def search(**options):
        settings = {"options": options, "progress": progress, "repro": {"caller_setup": True}}
        return investigate(tmp_path, history, *commits, ["sh", "app.sh"], **settings)

    progress = Recorder()
    result = search()
    assert result.stats.runs < 32
    assert "--compare-output" in result.findings[0].advice[0]
    assert "-pears" in result.findings[0].output_diff
    assert any("--compare-output" in line for line in progress.lines)
    again = search(max_runs=2)
    assert (again.state, again.stats.runs) == ("unfinished", 2)


@pytest.mark.parametrize("number", ["1", "$(git rev-list --count HEAD)"])
def test_a_fix_is_found_after_a_fork_that_cannot_be_tested(tmp_path, number):
    script = f"echo build {number}; echo sum "
    history, _ = versions(tmp_path, "exit 125")
    history.branch("old")
    history.commit("Mend", {"app.sh": f"{script}3"}, on="old")
    history.commit("Mend", {"app.sh": f"{script}2"})
    history.commits(2)
    fix = history.commit("Fix", {"app.sh": f"{script}1"})
    history.commits(3)
    tables = {"repro": {"compare_output": True}, "search": {"steady": True, "revert": False}}

    result = investigate(tmp_path, history, "main", "old", ["sh", "app.sh"], **tables)

    assert [finding.commit for finding in result.findings if finding.commit] == [fix]


def test_the_cause_is_followed_up_by_its_own_ends_and_not_by_those_of_the_fix(tmp_path):
    history, (good,) = versions(tmp_path, "echo sum 1")
    history.commit("Add one more", {"app.sh": "echo sum 2", "other.c": "\n"})
    bad = history.commit()
    history.commit("Fix, and print a fraction", {"app.sh": "echo sum 1.0"})
    search = {"steady": True, "hunks": True, "revert": True}
    tables = {"repro": {"compare_output": True}, "search": search}

    result = investigate(tmp_path, history, [good, "main"], bad, ["sh", "app.sh"], **tables)

    assert [each.revert.outcome for each in result.findings] == ["cures", "cures"]
    assert [hunk.path for each in result.findings for hunk in each.hunks] == ["app.sh"] * 2


def test_the_cause_is_followed_up_when_the_later_good_end_has_no_fix(tmp_path):
    history, (good,) = versions(tmp_path, "echo sum 1")
    history.commit("Add one more", {"app.sh": "echo sum 2"})
    bad = history.commit()
    history.commit()
    tables = {"repro": {"compare_output": True}, "search": {"steady": True, "revert": True}}

    result = investigate(tmp_path, history, [good, "main"], bad, ["sh", "app.sh"], **tables)

    cause, fix = result.findings
    assert (cause.revert.outcome, fix.commit) == ("cures", None)
