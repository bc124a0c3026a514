"""A checkout is put right after any write, with work that does not depend on its size."""

import os
import random
import stat
import subprocess
import sys
from itertools import pairwise

import pytest

from bisector.git.changes import commit_files
from bisector.git.checkout import Checkout
from bisector.git.repository import Repository
from bisector.git.trees import Trees
from bisector.model import Target
from bisector.recipe.schema import Source
from bisector.store import watch
from tests.support.history import History, Link, git

THROUGH_MMAP = "import mmap; f = open('a', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 57"
WRITES = [
    "echo x > new; echo x > litter.o; mkdir -p made/deep; echo x > made/deep/file",
    "cp -p a ../times; printf 9 > a; touch -r ../times a",
    "rm a link; chmod +x dir/b",
    "chmod 0 dir/deep; chmod 500 .",
    "ln a twin; printf 9 > twin; rm twin",
    "ln dir/b ../twin; printf 9 > ../twin; rm ../twin",
    "mv dir ../away; printf 9 > ../away/deep/c; mv ../away dir",
    "mv dir ../away; ln -s ../away dir",
    "printf 9 > ../away/b; rm -r ../away",
    "rm -r dir; mkdir -p dir/deep/c",
    "rm a; mkdir a; echo x > a/inner",
    "echo x > dir/deep/c; echo x > dir/deep/new",
    f'{sys.executable} -c "{THROUGH_MMAP}"',
    "echo x > dep/d; echo x > dep/new; echo x > dep/.git/HEAD",
    "git checkout -qb mine; git rm -q a; git config user.name me",
    "rm -rf .git dep",
    "echo x > a; ln -sfn dir link",
]


def state(folder):
    """Every path's mode and content, those in .git included."""
    found = {}
    for path in [folder, *folder.rglob("*")]:
        mode = path.lstat().st_mode
        body = path.readlink() if stat.S_ISLNK(mode) else path.is_file() and path.read_bytes()
        if path.name == "index":
            body = git(path.parent, "ls-files", "--stage")  # Its bytes depend on how it was made.
        found[str(path.relative_to(folder))] = (mode, body)
    return found


@pytest.fixture
def open_checkout(tmp_path, invoke):
    """Returns a new Checkout of a workspace, and a function that switches it."""
    with invoke() as mirrors:

        def start(history, name="workspace"):
            (tmp_path / name).mkdir(exist_ok=True)
            checkout = Checkout(tmp_path / name)
            trees = Trees(mirrors, Source(repo=str(history.done())))
            return checkout, lambda commit: checkout.switch(trees.of(Target(commit)))

        yield start


@pytest.mark.parametrize("watches", [1000, 5, 0], ids=["watched", "too few watches", "none"])
def test_every_kind_of_write_is_undone(tmp_path, open_checkout, monkeypatch, watches):
    (tmp_path / "limit").write_text(str(2 * watches))
    monkeypatch.setattr(watch, "_LIMIT", tmp_path / "limit")
    dep, app = History(tmp_path / "dep"), History(tmp_path / "app")
    dep.commit(files={"d": "4"})
    files = {"a": "0", "dir/b": "2", "link": Link("a"), ".gitignore": "*.o\n"}
    old = app.commit(files=files | {"dep": dep.done().pin()})
    new = app.commit(files={"a": "1", "dir/deep/c": "3"})
    checkout, switch = open_checkout(app)
    switch(old)
    with checkout.undoing_writes():
        pass
    switch(new)  # What a switch writes must be watched too.
    before = state(checkout.folder)
    for script in WRITES:
        with checkout.undoing_writes():
            subprocess.run(["sh", "-ec", script], cwd=checkout.folder, check=True)
        assert state(checkout.folder) == before, script


def test_a_write_is_undone_after_more_events_than_the_kernel_keeps(tmp_path, open_checkout):
    app = History(tmp_path / "app")
    commit = app.commit(files={"a": "1", "b": "2", "late": "3"})
    checkout, switch = open_checkout(app)
    switch(commit)
    most = int(watch._LIMIT.with_name("max_queued_events").read_text())
    with checkout.undoing_writes():
        for number in range(min(most, 100_000)):
            os.utime(checkout.folder / "ab"[number % 2])
        (checkout.folder / "late").write_text("9")
    assert (checkout.folder / "late").read_text() == "3"


def test_moving_by_differences_gives_what_a_new_checkout_gives(tmp_path, open_checkout):
    rng, app = random.Random(0), History(tmp_path / "app")
    bodies = ["1", "2", "#!/bin/sh\n", Link("x")]
    files, commits = {}, []
    for _ in range(6):
        # Each name is in turn a file, a folder, a link and nothing.
        shapes = [rng.choice([name, f"{name}/in", f"{name}/deep/in"]) for name in "xyz"]
        new = {path: rng.choice(bodies) for path in rng.sample(shapes, 2)} | {"same": "0"}
        commits.append(app.commit(files=dict.fromkeys(files) | new))
        files = new
    wanted = {}
    for commit in commits:
        fresh, switch = open_checkout(app, commit)
        out = switch(commit)
        wanted[commit] = (out, state(fresh.folder))
        assert git(fresh.folder, "status", "--porcelain") == ""
    mirror = Repository("", app.folder / ".git")
    for old, new in pairwise(commits):
        made = commit_files(mirror, old, dict(mirror.changed_files(old, new)), "The same files")
        assert not git(app.folder, "diff-tree", made, new)
    for _ in range(3):  # Each time as a new process, which finds the last one's checkout.
        checkout, switch = open_checkout(app)
        for commit in rng.sample(commits, 5):
            out = switch(commit)
            assert (out, state(checkout.folder)) == wanted[commit]
            assert out.tree == git(app.folder, "rev-parse", f"{commit}^{{tree}}")
    times = {path: path.lstat().st_mtime_ns for path in checkout.folder.glob("[!.]*")}
    open_checkout(app)[1](commit)
    assert {path: path.lstat().st_mtime_ns for path in times} == times


@pytest.mark.parametrize(
    "damage", ["echo x > git/index", "rm -r git", "rm -r source", "echo x > source/a"]
)
def test_a_damaged_checkout_is_made_anew(tmp_path, open_checkout, damage):
    app = History(tmp_path / "app")
    commit = app.commit(files={"a": "1"})
    checkout, switch = open_checkout(app)
    switch(commit)
    before = state(checkout.folder)
    subprocess.run(["sh", "-ec", damage], cwd=checkout.folder.parent, check=True)
    open_checkout(app)[1](commit)
    assert state(checkout.folder) == before


def test_the_work_for_a_revision_and_a_run_is_the_same_in_a_larger_tree(
    tmp_path, open_checkout, monkeypatch
):
    def count_work(size):
        app = History(tmp_path / f"app{size}")
        old = app.commit(files={f"dir{n % 20}/file{n}": "" for n in range(size)} | {"n": "0"})
        new = app.commit(files={"n": "1"})
        checkout, switch = open_checkout(app, f"workspace{size}")
        switch(old)
        with checkout.undoing_writes():
            pass
        calls = []
        with monkeypatch.context() as patch:
            for module, name in (
                (os, "lstat"),
                (os, "scandir"),
                (subprocess.Popen, "_execute_child"),
            ):
                real = getattr(module, name)
                patch.setattr(
                    module, name, lambda *a, r=real, **k: calls.append(r.__name__) or r(*a, **k)
                )
            switch(new)
            with checkout.undoing_writes():
                (checkout.folder / "n").write_text("9")
        return calls

    small = count_work(2)
    assert sorted(count_work(300)) == sorted(small)
    assert 0 < small.count("_execute_child") <= 8
