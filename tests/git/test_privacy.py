"""What a command in a checkout can read through git: the refs' history, and its own commit's."""

import subprocess

import pytest

from bisector.errors import BisectorError
from bisector.git import remotes
from bisector.git.checkout import Checkout
from bisector.git.trees import Trees
from bisector.model import Target
from bisector.recipe.schema import Source
from tests.support.history import History, git
from tests.support.running import bisector

SECRET = "fake-0123456789"
AS_SOMEONE = ("-c", "user.name=T", "-c", "user.email=t@example.org")


@pytest.fixture
def up(tmp_path):
    history = History(tmp_path / "up")
    history.line = history.commits(3)
    history.tag("v1", history.line[0])
    git(history.done().folder, "config", "uploadpack.allowFilter", "true")
    return history


def commit_secret(folder):
    (folder / "private.txt").write_text(SECRET)
    git(folder, "add", "-A")
    git(folder, *AS_SOMEONE, "commit", "-qm", "Oops")
    return git(folder, "rev-parse", "HEAD")


def stash_secret(folder):
    (folder / "private.txt").write_text(SECRET)
    git(folder, *AS_SOMEONE, "stash", "-qu")


def all_objects(folder):
    return git(folder, "cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def readable(tmp_path, invoke):
    """Checks a commit out as a new command would, and returns every object that git finds there."""

    def run(repo, commit, inner=""):
        checkout = Checkout(tmp_path)
        with invoke() as mirrors:
            mirrors.updated(str(repo))
            checkout.switch(Trees(mirrors, Source(repo=str(repo))).of(Target(commit)))
            assert git(checkout.folder, "status", "--porcelain") == ""
            assert git(checkout.folder / inner, "grep", "", "HEAD")
            return all_objects(checkout.folder / inner)

    return run


@pytest.mark.parametrize("options", [[], ["--depth=2"], ["--filter=blob:none"], ["--shared"]])
def test_a_stash_is_not_there(tmp_path, up, readable, options):
    stash_secret(up.folder)
    git(
        tmp_path,
        "clone",
        "-q",
        *options,
        up.folder if "--shared" in options else f"file://{up}",
        "clone",
    )
    stash_secret(tmp_path / "clone")
    git(tmp_path / "clone", "gc", "-q")
    assert SECRET not in readable(tmp_path / "clone", up.line[2])


def test_nor_is_one_in_a_bundle_or_a_submodule(tmp_path, up, readable):
    stash_secret(up.folder)
    git(up.folder, "bundle", "create", "-q", "../up.bundle", "--all")
    assert SECRET not in readable(tmp_path / "up.bundle", up.line[1])
    app = History(tmp_path / "app")
    commit = app.commit(files={"dep": up.pin()})
    assert SECRET not in readable(app.done(), commit, "dep")


@pytest.mark.parametrize("url", ["{}/up", "forge:up"])
def test_a_dropped_commit_is_there_only_for_the_search_that_names_it(
    tmp_path, up, readable, monkeypatch, url
):
    (tmp_path / "gitconfig").write_text(f'[url "file://{tmp_path}/"]\ninsteadOf = forge:\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    repo, dropped = url.format(tmp_path), commit_secret(up.folder)
    assert SECRET in readable(repo, up.line[1])
    git(up.folder, "reset", "-q", "--hard", "HEAD~1")
    assert SECRET not in readable(repo, up.line[1])
    assert SECRET in readable(repo, dropped)
    assert SECRET not in readable(repo, up.line[1])


def test_a_search_keeps_its_commit_when_another_finds_it_dropped(tmp_path, up, invoke, readable):
    dropped = commit_secret(up.folder)
    with invoke() as running:
        mirror = running.updated(str(up))
        history = running.visible(mirror, dropped)
        git(up.folder, "reset", "-q", "--hard", "HEAD~1")
        assert SECRET not in readable(up, up.line[1])
        assert SECRET in mirror.diff(up.line[2], dropped)
        assert SECRET in all_objects(history)


def test_amending_neither_copies_the_history_again_nor_grows_the_mirror_by_it(tmp_path, up, invoke):
    up.tag("v2")
    commit_secret(up.done().folder)
    inodes = set()
    for number in range(3):
        git(up.folder, *AS_SOMEONE, "commit", "-q", "--amend", "-m", f"Try {number}")
        with invoke() as mirrors:
            packs = mirrors.updated(str(up)).folder.glob("objects/pack/*.pack")
            inodes.add(max(packs, key=lambda pack: pack.stat().st_size).stat().st_ino)
    assert len(inodes) == 1


def test_the_sandbox_shows_no_other_folder_of_the_mirror(tmp_path, up):
    stash_secret(up.folder)
    bisector(tmp_path, "shell", "--repo", up, "stash@{0}", "--", "true", status=0)
    look = f"git describe --tags; ls {tmp_path}/cache/mirrors/*/objects/pack/*.pack"
    done = bisector(tmp_path, "shell", "--repo", up, "main", "--", "sh", "-c", look)
    described, *packs = done.stdout.splitlines()
    assert described.startswith("v1-2-")
    assert packs
    assert all("-visible-" in pack for pack in packs)


def test_a_grafted_history_is_one_line(tmp_path, up, invoke):
    new = [up.commit(on="new") for _ in range(2)]
    git(up.done().folder, "replace", "--graft", new[0], up.line[2])
    with invoke() as mirrors:
        mirror = mirrors.updated(str(up))
        assert mirror.line(up.line[0], new[1]) == [*up.line, *new]
        assert git(mirrors.visible(mirror, new[1]), "rev-list", "--count", new[1]) == "5"


@pytest.mark.parametrize(
    "variable",
    ["GIT_EXTERNAL_DIFF=/bin/echo", "GIT_DIFF_OPTS=-u9", "GIT_GLOB_PATHSPECS=1", "GIT_DIR=/none"],
)
def test_the_callers_variables_change_no_answer(tmp_path, up, invoke, monkeypatch, variable):
    def answer():
        with invoke() as mirrors:
            return mirrors.updated(str(up)).git("diff", "-U0", *ends, "--", "f")

    ends = [up.commit(files={"f": f"1\n{word}\n3\n"}) for word in ("old", "new")]
    up.done()
    plain = answer()
    monkeypatch.setenv(*variable.split("="))
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'diff.noprefix=true'")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "git").mkdir()
    (tmp_path / "git/attributes").write_text("* binary\n")
    assert answer() == plain
    assert "@@ -2 +2 @@" in plain


def test_a_checkout_names_no_extension_that_it_does_not_need(tmp_path, up, readable):
    readable(up, up.line[0])
    settings = git(tmp_path / "source", "config", "--local", "--list").split()
    assert settings == ["core.repositoryformatversion=0", "core.bare=false"]


def test_a_bare_repository_needs_no_config_file(tmp_path, up, check_out):
    git(tmp_path, "clone", "-q", "--bare", up.folder, "bare")
    (tmp_path / "bare/config").unlink()
    assert check_out(remotes.located(str(tmp_path / "bare")), up.line[0])[0]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        ("echo '[' >> .git/config", "bad config"),
        ("git config core.repositoryformatversion 9", "repo version"),
        ("echo junk > .git/packed-refs", "packed-refs"),
        ("rm -rf .git/objects/??", "object"),
    ],
)
def test_a_repository_that_git_cannot_read_gets_gits_reason(up, invoke, spoil, reason):
    subprocess.run(spoil, shell=True, cwd=up.folder, check=True)
    with (
        pytest.raises(BisectorError, match=f"cannot be read.*{reason}") as caught,
        invoke() as mirrors,
    ):
        mirrors.resolve(remotes.located(str(up)), "main~1")
    assert "cache" not in caught.value.cure
