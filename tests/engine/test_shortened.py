"""Releases move the user's ends inwards, and never to commits that those ends rule out."""

import pytest

from tests.support.in_memory import in_memory
from tests.support.running import investigate
from tests.support.scenarios import Stage
from tests.support.wheels import write_wheel

BUG, FIX = {"app/bug": "frees the pool twice\n"}, {"app/bug": None}


def search_with_releases(home, h, good, bad, tags, first=""):
    for version, commit in tags.items():
        files = h.trees[h.tag(version, commit)]
        write_wheel(home / "wheels", "app", version, {"app/__init__.py": "", **_packaged(files)})
    script = '[ ! -e app/bug ] && ! ls "$BISECTOR_BUILD/app/bug" >/dev/null 2>&1'
    releases = {"package": "app", "find_links": [home / "wheels"]}
    tables = {"releases": releases, "search": {"steady": True}}
    return investigate(home, h, good, bad, first + script, executor=in_memory, **tables)


def _packaged(files):
    return {path: text for path, text in files.items() if path.startswith("app/")}


@pytest.mark.parametrize("gives_good", [True, False])
def test_the_bad_end_is_not_moved_to_a_release_on_another_branch(tmp_path, gives_good):
    h = Stage(tmp_path / "app")
    good = h.some()
    h.branch("1.x")
    culprit = h.amid("Pool buffers", BUG)
    h.commit("[1.x] Pool buffers", BUG, on="1.x")
    maintained = h.some(on="1.x")
    h.some()
    tags = {"1.0": good, "1.1": maintained}

    result = search_with_releases(tmp_path, h, good if gives_good else None, "main", tags)

    assert [row.verdict for row in result.releases] == ["good", "bad"]
    assert [finding.commit for finding in result.findings] == [culprit]


def test_the_ends_are_not_moved_to_releases_that_a_good_end_has_cleared(tmp_path):
    h = Stage(tmp_path / "app")
    tags = {"1.0": h.some()}
    h.commit("Pool buffers", BUG)
    tags["1.1"] = h.some()
    h.commit("Free once", FIX)
    good = h.some()
    culprit = h.amid("Use an arena", {"app/bug": "in other words\n"})

    result = search_with_releases(tmp_path, h, [h.root, good], "main", tags)

    assert [row.verdict for row in result.releases] == ["good", "bad"]
    assert [finding.commit for finding in result.findings] == [culprit]


def test_the_good_end_of_a_fix_is_not_moved_to_a_release_on_another_branch(tmp_path):
    h = Stage(tmp_path / "app")
    bad = h.commit("Pool buffers", BUG)
    h.branch("1.x")
    fix = h.amid("Free once", FIX)
    h.commit("Work around the crash", FIX, on="1.x")
    tags = {"1.0": bad, "1.1": h.some(on="1.x")}
    h.some()

    result = search_with_releases(tmp_path, h, "main", bad, tags)

    assert [row.verdict for row in result.releases] == ["bad", "good"]
    assert [finding.commit for finding in result.findings] == [fix]


@pytest.mark.parametrize("has_release", [True, False])
def test_only_its_release_says_how_a_bad_end_that_cannot_be_tested_fails(tmp_path, has_release):
    h = Stage(tmp_path / "app")
    tags = {"1.0": h.some()}
    culprit = h.amid("Pool buffers", BUG)
    bad = h.commit("Split the header", {"unbuildable": "\n"})
    tags |= {"1.1": bad} if has_release else {}
    first = "[ ! -e unbuildable ] || exit 125; "

    (finding,) = search_with_releases(tmp_path, h, h.root, h.some(), tags, first).findings

    assert finding.commit == (culprit if has_release else None)
    assert finding.candidates[0] == culprit
    assert (bad in finding.candidates) is not has_release
