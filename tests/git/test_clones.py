"""Every kind of clone gives the files that git would check out."""

import hashlib
import os
import shutil
import subprocess

import pytest

from bisector.cluster.histories import Export, ReceivedMirrors, extend
from bisector.errors import MachineError, UsageError
from bisector.git import backports, remotes
from bisector.git.mirrors import repository_key
from bisector.git.trees import MissingSubmoduleError, Trees
from bisector.model import Target
from bisector.priors import _files_that_name
from bisector.progress import Progress
from bisector.recipe.schema import Source
from bisector.store.cache import Cache
from tests.support.history import History, git

BIG = "x" * 5000
FILTERS = ["blob:none", "tree:0", "blob:limit=1k"]


@pytest.fixture
def up(tmp_path):
    """Four commits, of which the third reverts the second without saying so."""
    history = History(tmp_path / "up")
    history.line = [
        history.commit(files={"src/n": n, "big": BIG + n, "code.c": "void pool_grad();"})
        for n in "0103"
    ]
    git(history.done().folder, "config", "uploadpack.allowFilter", "true")
    return history


@pytest.fixture
def user_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return tmp_path / "gitconfig"


def clone(up, *options):
    git(up.folder.parent, "clone", "-q", *options, f"file://{up}", "clone")
    return up.folder.parent / "clone"


def marks(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


def commit_in(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


@pytest.mark.parametrize("kind", FILTERS)
def test_a_partial_clone_is_filled_in_from_its_remote_and_never_changed(
    up, kind, check_out, invoke
):
    folder = clone(up, f"--filter={kind}")
    before = marks(folder)
    files, out = check_out(folder, up.line[1])
    assert (files["src/n"], files["big"], out.left_out) == ("1", BIG + "1", ())
    with invoke() as mirrors:
        with pytest.raises(UsageError, match="no revision"):
            mirrors.resolve(str(folder), "1" * 40)
        mirror = mirrors.updated(str(folder))
        assert backports.reverts_and_reapplications(mirror, up.line[1], up.line[0], up.line[3]) == [
            up.line[2]
        ]
        assert mirror.changes(up.line)[1:] == [{"src/n", "big"}] * 3
        assert f"+{BIG}1" in mirror.diff(*up.line[:2])
        assert mirror.lookup("HEAD") == up.line[3]
    assert marks(folder) == before


def test_excluded_files_are_not_fetched(up, check_out, invoke):
    folder = clone(up, "--filter=blob:none")
    assert check_out(folder, up.line[1], exclude=["big"])[1].left_out == ()
    with invoke() as mirrors:
        big = git(up.folder, "rev-parse", f"{up.line[1]}:big")
        assert not mirrors.updated(str(folder)).sizes([big])


def test_a_blob_that_is_nowhere_is_left_out_until_the_remote_is_back(up, check_out, invoke):
    folder = clone(up, "--bare", "--filter=blob:limit=1k")
    away = up.folder.rename(up.folder.with_name("away"))
    files, out = check_out(folder, up.line[1])
    assert files.keys() == {"src/n", "code.c"}
    assert "(big)" in out.left_out[0]
    with invoke() as mirrors:
        mirror = mirrors.updated(str(folder))
        assert "+1" in mirror.diff(*up.line[:2])
        assert "a/big" in mirror.diff(*up.line[:2])
        assert (
            backports.reverts_and_reapplications(mirror, up.line[1], up.line[0], up.line[3]) == []
        )
        assert _files_that_name(["pool_grad"], mirror, up.line[1]) == ["code.c"]
    away.rename(up.folder)
    assert check_out(folder, up.line[1])[0]["big"] == BIG + "1"


def test_one_blob_that_the_remote_lacks_too_does_not_hold_up_the_others(up, check_out):
    folder = clone(up, "--bare", "--filter=blob:none")
    big = git(up.folder, "rev-parse", f"{up.line[1]}:big")
    (up.folder / ".git/objects" / big[:2] / big[2:]).unlink()
    assert check_out(folder, up.line[1])[0].keys() == {"src/n", "code.c"}
    assert check_out(up, up.line[1])[0].keys() == {"src/n", "code.c"}


def test_a_commit_whose_trees_are_nowhere_is_untestable(up, check_out, invoke):
    folder = clone(up, "--filter=tree:0")
    shutil.rmtree(up.folder)
    assert check_out(folder, up.line[3])[0]["src/n"] == "3"
    with pytest.raises(MissingSubmoduleError, match="partial clone"):
        check_out(folder, up.line[1])
    with invoke() as mirrors:
        mirror = mirrors.updated(str(folder))
        assert len(mirror.changes(up.line)) == 4
        assert mirror.diff(*up.line[:2]) == ""


@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_the_mirror_follows_a_shallow_clone_that_is_deepened(up, invoke, options):
    folder = clone(up, "--depth=1", *options)
    for deepen, length in (("--depth=1", 1), ("--deepen=1", 2), ("--unshallow", 4)):
        git(folder, "fetch", "-q", deepen)
        with invoke() as mirrors:
            mirror = mirrors.holding(str(folder), up.line[3])
            assert mirror.line(None, up.line[3]) == up.line[-length:]


@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_a_linked_work_tree_has_its_own_head(tmp_path, up, invoke, check_out, options):
    git(clone(up, *options), "worktree", "add", "-q", "--detach", "../linked", up.line[1])
    linked = tmp_path / "linked"
    own = commit_in(linked, extra="detached")
    with invoke() as mirrors:
        assert mirrors.updated(remotes.located(str(linked / "src"))).lookup("HEAD") == own
    assert check_out(linked, own)[0]["extra"] == "detached"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a clone to another user")
def test_the_cure_for_another_users_clone_works(tmp_path, up, user_config, check_out):
    app = History(tmp_path / "it's theirs")
    commit = app.commit(files={"dir/a": "1", "dep": up.pin()})
    git(app.done().folder, "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    shutil.rmtree(up.folder)
    subprocess.run(["chown", "-R", "12345", app.folder], check=True)
    with pytest.raises(UsageError, match="another user") as caught:
        remotes.located(str(app.folder / "dir"))
    subprocess.run(["sh", "-c", caught.value.cure.partition(": ")[2]], check=True)
    assert check_out(remotes.located(str(app.folder / "dir")), commit)[0]["dep/src/n"] == "3"


@pytest.mark.parametrize("form", ["folder", "url", "bundle"])
def test_sha256_with_a_submodule(tmp_path, user_config, check_out, form):
    user_config.write_text(f'[url "file://{tmp_path}/"]\ninsteadOf = forge:\n')
    for name in ("dep", "app"):
        git(tmp_path, "init", "-q", "--object-format=sha256", name)
    pin, app = commit_in(tmp_path / "dep", d="1"), tmp_path / "app"
    (app / "dep").mkdir()
    git(app, "update-index", "--add", "--cacheinfo", f"160000,{pin},dep")
    commit = commit_in(app, **{".gitmodules": '[submodule "d"]\npath = dep\nurl = forge:dep\n'})
    git(app, "bundle", "create", "-q", "../app.bundle", "--all")
    repo = {"folder": app, "url": "forge:app", "bundle": tmp_path / "app.bundle"}[form]
    assert check_out(repo, commit)[0] == {"dep/d": "1"}


@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_reftable_as_the_default_and_in_the_clone(up, user_config, invoke, check_out, options):
    try:
        folder = clone(up, "--ref-format=reftable", *options)
    except subprocess.CalledProcessError:
        pytest.skip("reftable needs git 2.45 or later")
    user_config.write_text("[init]\ndefaultRefFormat = reftable\n")
    with invoke() as mirrors:
        assert mirrors.updated(str(folder)).lookup("HEAD") == up.line[3]
    assert check_out(folder, up.line[1])[0]["src/n"] == "1"


def truncate(pack):
    os.truncate(pack, 100)


def flip_a_blob(pack):
    rows = map(str.split, git(pack.parents[2], "verify-pack", "-v", pack).splitlines())
    content = bytearray(pack.read_bytes())
    for offset in [int(row[4]) for row in rows if row[1:2] == ["blob"]]:
        content[offset + 6] ^= 0xFF
    pack.write_bytes(content)


def lose_head(pack):
    (pack.parents[2] / "HEAD").unlink()


@pytest.mark.parametrize("damage", [truncate, flip_a_blob, os.unlink, lose_head])
@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_a_damaged_mirror_is_rebuilt(tmp_path, up, check_out, damage, options):
    folder = clone(up, *options)
    before = check_out(folder, up.line[1])
    packs = list(tmp_path.glob("cache/mirrors/*/objects/pack/*.pack"))
    for pack in packs[:1] if damage is lose_head else packs:
        pack.chmod(0o644)
        damage(pack)
    assert check_out(folder, up.line[1]) == before


def test_damage_that_cannot_be_mended_is_blamed_on_the_cache(tmp_path, up, check_out, invoke):
    check_out(up, up.line[1])
    next(tmp_path.glob("cache/mirrors/*/objects/pack/*.pack")).unlink()
    shutil.rmtree(up.folder)
    with pytest.raises(MachineError, match=r"cache's copy .* is damaged"), invoke() as mirrors:
        mirrors.updated(str(up)).line(None, up.line[1])


def pointer(history, text, *, stored=True):
    name = hashlib.sha256(text.encode()).hexdigest()
    if stored:
        file = history.folder / ".git/lfs/objects" / name[:2] / name[2:4] / name
        file.parent.mkdir(parents=True)
        file.write_text(text)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(text)}\n"


def test_lfs_files_hold_their_content_where_the_clone_has_it(tmp_path, check_out):
    app = History(tmp_path / "app")
    here, lost = pointer(app, "data\r\n"), pointer(app, "lost", stored=False)
    files = {"d/here.bin": here, "d/lost.bin": lost, "sample.txt": here}
    commit = app.commit(files=files | {"d/.gitattributes": "*.bin filter=lfs -text\n"})
    found, out = check_out(app.done(), commit)
    assert found == files | {"d/here.bin": "data\r\n"}
    (sentence,) = out.left_out
    assert all(words in sentence for words in ("Git LFS", "(d/lost.bin)", "git lfs fetch"))
    pointer(app, "lost")
    found, out = check_out(app, commit)
    assert (found["d/lost.bin"], out.left_out) == ("lost", ())


def test_a_worker_gets_the_files_of_a_partial_clone_as_they_are_fetched(
    tmp_path, up, invoke, check_out
):
    attributes = {".gitattributes": "*.bin filter=lfs\n"}
    last = up.commit(files=attributes | {"a.bin": pointer(up, "data")})
    folder = clone(up.done(), "--filter=blob:limit=1k")
    shutil.copytree(up.folder / ".git/lfs", folder / ".git/lfs")
    theirs = Cache(tmp_path / "worker")
    with invoke() as mirrors, ReceivedMirrors(theirs, Progress()) as received:
        export = Export.of(mirrors.updated(str(folder)))
        for commit in (up.line[0], last, up.line[1]):
            if commit == up.line[1]:
                shutil.rmtree(up.folder)
            Trees(mirrors, Source(repo=str(folder))).of(Target(commit))
            wanted = {commit: export.history}
            pack = export.pack([commit], received.lacking(wanted)[export.history], tmp_path)
            file = pack.rename(tmp_path / f"arrived-{commit}")
            extend(theirs, export.history, export.refs, export.shallow, file)
            assert not received.lacking(wanted)
            files, out = check_out("elsewhere", commit, mirrors=received)
            our_files, ours = check_out(folder, commit, mirrors=mirrors)
            assert (files, out.left_out) == (our_files, ours.left_out)
            assert ("big" in files) == (commit != up.line[1])
            assert files.get("a.bin") == ("data" if commit == last else None)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("ssh://me:secret@host:22/app", "ssh://me@host:22/app"),
        ("git+ftp://me:se@cret@host/app", "git+ftp://me@host/app"),
        ("HTTPS://token@host/app", "HTTPS://host/app"),
        ("ssh://git@host:22/app@2", "ssh://git@host:22/app@2"),
        ("git@host:app", "git@host:app"),
    ],
)
def test_no_password_is_shown_or_stored(url, shown):
    assert remotes.without_credentials(url) == shown
    assert repository_key(url) == repository_key(shown)


def test_one_walk_answers_the_questions_about_a_range(tmp_path, invoke, monkeypatch):
    app = History(tmp_path / "app")
    line = app.commits(3)
    app.branch("side", line[0])
    side = app.commit(on="side")
    line += [app.merge("side"), *app.commits(20)]
    with invoke() as mirrors:
        mirror, commands = mirrors.updated(str(app.done())), []
        run = mirror._git
        monkeypatch.setattr(mirror, "_git", lambda *a, **k: commands.append(a[0]) or run(*a, **k))
        assert mirror.merge_base(line[1], line[-1]) == line[1]
        assert set(mirror.between(line[1], line[-1])) == {*line[2:], side}
        assert mirror.line(line[1], line[-1]) == line[1:]
        assert all(mirror.is_ancestor(line[5], each) for each in line[5:])
        assert not any(mirror.is_ancestor(line[5], each) for each in line[1:5])
        assert backports.backports(mirror, line[5], line[-1]) == []
        assert commands.count("rev-list") <= 2
        assert "merge-base" not in commands
        # Off that line, git is asked.
        assert mirror.merge_base(side, line[2]) == mirror.merge_base(line[2], side) == line[0]
        assert mirror.line(side, line[4]) == [side, *line[3:5]]


def test_a_silent_revert_and_reapplication_are_found_among_other_edits(tmp_path, invoke):
    app = History(tmp_path / "app")
    states = [("sound", 0), ("broken", 0), ("broken", 1), ("sound", 1), ("broken", 1)]
    filler = "\n" * 10
    line = [app.commit(files={"a.c": f"{word}{filler}{n}\n"}) for word, n in states]
    with invoke() as mirrors:
        mirror = mirrors.updated(str(app.done()))
        assert backports.reverts_and_reapplications(mirror, line[1], line[0], line[4]) == line[3:]
