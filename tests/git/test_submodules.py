"""Submodules are found wherever git, or the recipe, would find them."""

import shutil

import pytest

from bisector.git.remotes import redirect
from bisector.git.trees import MissingSubmoduleError, Trees
from bisector.model import Target
from bisector.recipe.schema import Source
from tests.support.history import History, Pin, git

LOCAL = ("-c", "protocol.file.allow=always")
FOUND = {"dep/d": "2"}


@pytest.fixture
def dep(tmp_path):
    history = History(tmp_path / "forge/dep")
    history.line = [history.commit(files={"d": n}) for n in "012"]
    return history.done()


@pytest.fixture
def app(tmp_path):
    return History(tmp_path / "forge/app")


@pytest.fixture
def lost(tmp_path, dep):
    return Pin(str(tmp_path / "gone/library.git"), dep.line[2])


def clone(app, *options):
    folder = app.folder.parents[1] / "clone"
    git(app.done().folder, *LOCAL, "clone", "-q", *options, f"file://{app}", folder)
    return folder


def test_a_shallow_submodule_gets_its_history_from_its_url(app, dep, invoke):
    commit = app.commit(files={"dep": Pin(f"file://{dep}", dep.line[2])})
    source = Source(repo=str(clone(app, "--recurse-submodules", "--shallow-submodules")))

    def history():
        with invoke() as mirrors:
            mirror, pin = Trees(mirrors, source).of(Target(commit)).repositories["dep"]
            return mirror.line(None, pin)

    away = dep.folder.rename(dep.folder.with_name("away"))
    assert history() == dep.line[2:]
    away.rename(dep.folder)
    assert history() == dep.line


def test_update_none_is_skipped_unless_the_user_has_it(app, dep, check_out):
    declared = f'[submodule "dep"]\npath = dep\nurl = {dep}\nupdate = none\n'
    commit = app.commit(files={"dep": dep.pin(), ".gitmodules": declared})
    folder = clone(app, "--recurse-submodules")
    files, out = check_out(folder, commit)
    assert files == {}
    assert "(dep)" in out.left_out[0]
    assert check_out(folder, commit, redirects={"dep": str(dep)})[0] == FOUND
    git(folder, *LOCAL, "submodule", "update", "--init", "--checkout")
    assert check_out(folder, commit)[0] == FOUND


def test_an_inactive_submodule_that_is_not_to_be_had_stays_empty(app, lost, check_out):
    commit = app.commit(files={"dep": lost})
    folder = clone(app)
    files, out = check_out(folder, commit)
    assert files == {}
    assert "(dep)" in out.left_out[0]
    git(folder, "submodule", "init")
    with pytest.raises(MissingSubmoduleError):
        check_out(folder, commit)
    git(folder, "config", "submodule.dep.active", "false")
    assert check_out(folder, commit)[0] == {}


def test_a_lost_pin_of_a_submodule_that_can_be_read_is_untestable(app, dep, check_out):
    commit = app.commit(files={"dep": Pin(str(dep), "1" * 40)})
    with pytest.raises(MissingSubmoduleError, match="does not hand out"):
        check_out(clone(app), commit)


@pytest.mark.parametrize("way", ["override", "insteadOf", "embedded"])
def test_the_clones_own_arrangements_are_honoured(app, dep, lost, check_out, way):
    commit = app.commit(files={"dep": lost})
    folder = clone(app)
    if way == "override":
        git(folder, "config", "submodule.dep.url", str(dep))
    elif way == "insteadOf":
        git(folder, "config", f"url.{dep}.insteadOf", lost.url)
    else:
        git(folder, "clone", "-q", dep.folder, "dep")
    assert check_out(folder, commit)[0] == FOUND


def test_nested_relative_urls_follow_a_remote_of_any_name(tmp_path, app, dep, check_out):
    middle = History(tmp_path / "forge/middle")
    pin = middle.commit(files={"dep": Pin("../dep", dep.line[2])})
    commit = app.commit(files={"mid": Pin("../middle", pin)})
    middle.done()
    assert check_out(clone(app, "--origin=upstream"), commit)[0] == {"mid/dep/d": "2"}


def test_a_moved_submodule_is_found_in_the_modules_of_any_work_tree(tmp_path, app, dep, check_out):
    old = app.commit(files={"old/place": dep.pin(dep.line[0])})
    app.commit(files={"old/place": None, "3rd/new": dep.pin()})
    folder, linked = clone(app), tmp_path / "linked"
    git(folder, "worktree", "add", "-q", "--detach", linked)
    git(linked, *LOCAL, "submodule", "update", "--init")
    shutil.rmtree(dep.folder)
    assert check_out(linked, old)[0] == {"old/place/d": "0"}
    shutil.rmtree(linked / "3rd")
    assert check_out(folder, old)[0] == {"old/place/d": "0"}


@pytest.mark.parametrize("name", ["library.git", "dep", "owner/renamed"])
def test_a_folder_of_clones_serves_under_any_name(tmp_path, app, dep, lost, check_out, name):
    commit = app.commit(files={"dep": lost})
    History(tmp_path / "clones/library")  # A namesake, without the pin.
    git(tmp_path, "clone", "-q", "--bare", dep.folder, f"clones/{name}")
    assert check_out(app.done(), commit, clones=[tmp_path / "clones"])[0] == FOUND


def test_a_prefix_leads_to_a_folder_with_or_without_dot_git(tmp_path, app, dep, check_out):
    commit = app.commit(files={"dep": Pin(f"{tmp_path}/gone/dep.git", dep.line[2])})
    rules = {f"{tmp_path}/gone/": str(tmp_path / "forge")}
    assert check_out(app.done(), commit, redirects=rules)[0] == FOUND


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("https://example.org/team/dep", "exact:"),
        ("https://example.org/team/dep.git/", "exact:"),
        ("git@example.org:team/dep.git", "exact:"),
        ("https://example.org/team/dep2.git", "ssh://team/dep2.git"),
        ("https://example.org/teams/dep", "ssh://all/teams/dep"),
        ("https://example.org.invalid/team/dep", None),
    ],
)
def test_redirects_match_any_spelling_and_the_longest_prefix(url, target):
    rules = {
        "https://example.org/": "ssh://all",
        "https://example.org/team/": "ssh://team/",
        "https://example.org/team/dep.git": "exact:",
    }
    assert redirect(rules, "path", [url]) == target
