import os
import random
import socket
import stat
from itertools import pairwise

import pytest

from bisector.errors import MachineError, UsageError
from bisector.git.checkout import Checkout
from bisector.git.mirrors import Mirrors
from bisector.git.trees import MissingSubmoduleError, Trees, differing_paths
from bisector.model import Target
from bisector.recipe.schema import Source
from bisector.store.cache import Cache
from tests.support.history import History, Link, Pin, git
from tests.support.running import Recorder


@pytest.fixture
def mirrors(tmp_path):
    with Mirrors(Cache(tmp_path / "cache"), Recorder()) as opened:
        yield opened


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "workspace").mkdir()
    return Checkout(tmp_path / "workspace")


@pytest.fixture
def switch(mirrors, checkout):
    def to(history, commit, patches=(), **source):
        trees = Trees(mirrors, Source(repo=str(history.done()), **source))
        checkout.switch(trees.of(Target(commit)), patches)
        return content(checkout.folder)

    return to


def content(folder):
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.is_symlink():
            found[str(name)] = Link(str(path.readlink()))
        elif ".git" not in name.parts and name.name != ".gitmodules":
            if path.is_file():
                found[str(name)] = path.read_bytes().decode()
            elif not any(path.iterdir()):
                found[f"{name}/"] = None
    return found


def test_submodules_are_added_nested_moved_absorbed_and_removed(tmp_path, switch):
    leaf, dep, app = (History(tmp_path / name) for name in ("leaf", "dep", "app"))
    leaf.commit(files={"leaf.c": "leaf"})
    dep.commit(files={"dep.c": "dep", "inner": leaf.done().pin()})
    dep.done()
    trees = {
        app.commit(files={"a": "1"}): {},
        app.commit(files={"dep": dep.pin()}): {"dep/dep.c": "dep", "dep/inner/leaf.c": "leaf"},
        app.commit(files={"dep": None, "3rd/dep": dep.pin()}): {
            "3rd/dep/dep.c": "dep",
            "3rd/dep/inner/leaf.c": "leaf",
        },
        app.commit(files={"3rd/dep": None, "3rd/dep/dep.c": "ours"}): {"3rd/dep/dep.c": "ours"},
        app.commit(files={"3rd/dep/dep.c": None}): {},
    }
    commits = list(trees)
    for commit in [*commits, *commits[::-1], commits[2], commits[0], commits[3], commits[1]]:
        assert switch(app, commit) == {"a": "1", **trees[commit]}


def test_a_step_between_trees_misses_no_difference(tmp_path, mirrors):
    dep, app = History(tmp_path / "dep"), History(tmp_path / "app")
    pins = [Pin(str(dep), dep.commit(files={"a": str(n), f"only{n}": ""})) for n in range(2)]
    dep.done()
    changes = [{"a": "1", "b": ""}, {"a": "2", "b": None}, {"dep": pins[0]}, {"dep": pins[1]}]
    changes += [{"a": "3"}, {"dep": None, "dep/a": "ours"}]
    commits = [app.commit(files=files) for files in changes]
    trees = Trees(mirrors, Source(repo=str(app.done())))
    seen = [trees.of(Target(commit)) for commit in random.Random(0).choices(commits, k=30)]

    assert sum(bool(tree.step and tree.step.paths) for tree in seen) > 5
    for old, new in [*pairwise(seen), *zip(seen, seen[2:], strict=False)]:
        expected = {path for path, _ in old.files.items() ^ new.files.items()}
        assert differing_paths(old.files, new.files, new.step) == expected


def test_nothing_that_ran_in_it_leaves_a_trace(tmp_path, switch, checkout):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "b").write_text("not ours")
    app = History(tmp_path / "app")
    files = {"a": "1", "dir/b": "2", "gone": "3", "link": Link("a"), ".gitignore": "*.o\n"}
    before = switch(app, app.commit(files=files))
    with checkout.undoing_writes():
        folder = checkout.folder
        times = (folder / "a").stat()
        (folder / "a").write_text("9")
        os.utime(folder / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
        (folder / "gone").unlink()
        (folder / "litter.o").touch()
        (folder / "dir/b").unlink()
        (folder / "dir").rmdir()
        (folder / "dir").symlink_to(outside)
        (folder / "locked/deep").mkdir(parents=True)
        (folder / "locked").chmod(0)
        (folder / ".git/config").write_text("[core]\nfsmonitor = false; touch hacked\n")
    assert content(checkout.folder) == before == files
    assert (outside / "b").read_text() == "not ours"
    assert "hacked" not in (checkout.folder / ".git/config").read_text()


def test_files_come_as_committed_and_unchanged_ones_keep_their_times(tmp_path, switch, checkout):
    app = History(tmp_path / "app")
    files = {".gitattributes": "* text eol=crlf\n", "same": "a\nb\n", "run": "#!/bin/sh\n"}
    old = app.commit(files=files | {"é space\udcff": "odd"})
    new = app.commit(files={"other": "x"})
    assert switch(app, old) == files | {"é space\udcff": "odd"}
    before = (checkout.folder / "same").stat().st_mtime_ns
    switch(app, new)
    assert (checkout.folder / "same").stat().st_mtime_ns == before
    assert (checkout.folder / "run").stat().st_mode & stat.S_IXUSR


def test_git_works_inside(tmp_path, switch, checkout):
    app = History(tmp_path / "app")
    commit = app.tag("v1", app.commit(files={"a": "1"}))
    app.commit()
    switch(app, commit)
    assert git(checkout.folder, "describe", "--tags", "--dirty") == "v1"


def test_git_inside_takes_a_moved_submodule_for_the_pinned_one(tmp_path, mirrors, checkout):
    leaf, dep, app = (History(tmp_path / name) for name in ("leaf", "dep", "app"))
    older, pinned = leaf.commits(2)
    dep.commit(files={"deep/inner": leaf.done().pin()})
    plain = Target(app.commit(files={"dep": dep.done().pin()}))
    trees = Trees(mirrors, Source(repo=str(app.done())))
    moved = plain.with_pin("dep/deep/inner", older)
    for target, commit in [(moved, older), (plain, pinned), (moved, older)]:
        checkout.switch(trees.of(target))
        for _ in range(2):
            with checkout.undoing_writes():
                assert git(checkout.folder / "dep", "rev-parse", ":deep/inner") == commit
                (checkout.folder / "dep/.git/index").unlink()


def test_a_patch_applies_only_where_it_fits(tmp_path, switch):
    app = History(tmp_path / "app")
    broken, mended = app.commit(files={"a": "broken\n"}), app.commit(files={"a": "fine\n"})
    patch = tmp_path / "mend.patch"
    patch.write_text("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-broken\n+patched\n")
    assert switch(app, broken, [patch]) == {"a": "patched\n"}
    assert switch(app, mended, [patch]) == {"a": "fine\n"}
    assert switch(app, broken) == {"a": "broken\n"}


def test_a_lost_submodule_can_be_redirected_or_left_out(tmp_path, switch):
    dep, app = History(tmp_path / "dep"), History(tmp_path / "app")
    pin = Pin(str(tmp_path / "vanished"), dep.commit(files={"d": "1"}))
    commit = app.commit(files={"a": "1", "dep": pin, "docs/big": "x"})
    with pytest.raises(MissingSubmoduleError, match="redirects"):
        switch(app, commit)
    assert switch(app, commit, exclude=["dep", "docs/"]) == {"a": "1"}
    assert switch(app, commit, redirects={pin.url: str(dep.done())})["dep/d"] == "1"


def test_the_users_clone_is_only_read_and_the_mirror_follows_it(tmp_path, switch):
    app = History(tmp_path / "app")
    first = app.commit(files={"a": "1"})
    app.done()
    (app.folder / "a").write_text("work in progress")

    def marks():
        return {p: p.stat().st_mtime_ns for p in app.folder.rglob("*")}

    before = marks()
    assert switch(app, first) == {"a": "1"}
    assert marks() == before
    second = app.commit(files={"a": "2"})
    with Mirrors(Cache(tmp_path / "cache"), Recorder()) as later:
        assert later.resolve(str(app.done()), "main") == second


@pytest.mark.parametrize("name", ["v1.O", "--output=x", "v1.0..main"])
def test_a_wrong_revision_is_refused(tmp_path, mirrors, name):
    app = History(tmp_path / "app")
    app.tag("v1.0", app.commit())
    with pytest.raises(UsageError, match="no revision") as caught:
        mirrors.resolve(str(app.done()), name)
    assert name != "v1.O" or "v1.0" in caught.value.cure


def test_an_unreachable_remote_is_tried_again_and_hides_its_password(mirrors, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time.sleep", pauses.append)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="cannot be reached") as caught:
            mirrors.updated(f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}/app.git")
    assert [pause for pause in pauses if pause >= 1] == [1, 2, 4]
    assert "secret" not in str(caught.value)


def test_the_users_limit_on_protocols_holds(mirrors, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MachineError, match="transport 'http' not allowed"):
            mirrors.updated(f"http://127.0.0.1:{closed.getsockname()[1]}/app.git")
