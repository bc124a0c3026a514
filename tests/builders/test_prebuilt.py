"""`--prebuilt`: archives in a folder or on a local server, and builds in the gaps."""

import http.server
import io
import subprocess
import tarfile
import threading
import zipfile
from functools import partial
from shutil import which

import pytest

from bisector.builders.archives import BadArchive, unpack
from bisector.errors import UsageError
from tests.support.history import History
from tests.support.running import Recorder, investigate

APP = ["$BISECTOR_BUILD/app"]
BUILD = {"command": 'cp app "$BISECTOR_BUILD"'}


def zstd():
    return which("zstd")


def app(status):
    return f"#!/bin/sh\nexit {status}\n"


def project(folder, size, culprit):
    history = History(folder)
    files = [{"app": app(int(n >= culprit)), "number": str(n)} for n in range(size)]
    return history, [history.commit("Change", each) for each in files]


def tar_of(*members, mode="w:gz"):
    """Each member is a name with text, or with the fields of its header."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, body in members:
            header, content = tarfile.TarInfo(name), body.encode() if isinstance(body, str) else b""
            header.size, header.mode = len(content), 0o755
            for field, value in ({} if isinstance(body, str) else body).items():
                setattr(header, field, value)
            archive.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def zip_of(name, text):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, text)
    return stream.getvalue()


def publish(folder, statuses):
    folder.mkdir()
    for commit, status in statuses.items():
        (folder / f"{commit}.tgz").write_bytes(tar_of(("app", app(status))))
    return {"prebuilt": f"{folder}/{{commit}}.tgz"}


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


@pytest.mark.parametrize("culprit", [21, 40])
def test_with_an_archive_for_every_fourth_commit_at_most_four_are_built(tmp_path, culprit):
    history, commits = project(tmp_path / "repo", 64, culprit)
    source = publish(
        tmp_path / "archives", {commits[n]: int(n >= culprit) for n in range(0, 64, 4)}
    )

    tables = {"source": source, "build": BUILD, "search": {"revert": False}}

    result = investigate(tmp_path, history, commits[0], "main", APP, **tables)

    assert result.findings[0].commit == commits[culprit]
    assert 2 <= result.stats.builds <= 4
    assert not result.findings[0].warnings


@pytest.mark.parametrize("culprit", [5, 7])
def test_archives_that_behave_unlike_local_builds_blame_nobody_innocent(tmp_path, culprit):
    history, commits = project(tmp_path / "repo", 9, culprit)
    source = publish(tmp_path / "archives", {commits[0]: 0, commits[4]: 1, commits[8]: 1})
    tables, progress = {"source": source, "build": BUILD, "search": {"steady": True}}, Recorder()

    result = investigate(tmp_path, history, commits[0], "main", APP, progress=progress, **tables)

    assert result.findings[0].commit == commits[culprit]
    # A later commit that passes clears the archive's commit before that is ever built here.
    assert any("gave different outcomes" in line for line in progress.lines) is (culprit == 5)


def test_a_merges_archive_is_not_compared_with_a_build_of_its_side(tmp_path):
    history, (first,) = project(tmp_path / "repo", 1, 1)
    history.branch("side")
    history.commit("Break only what the CI builds", on="side")
    before, merge = history.commit(), history.merge("side")
    source = publish(tmp_path / "archives", {first: 0, before: 0, merge: 1})
    tables = {"source": source, "build": BUILD, "search": {"steady": True}}

    result = investigate(tmp_path, history, first, "main", APP, **tables)

    assert result.findings[0].commit is None


def test_without_a_builder_the_answer_is_the_gap_between_two_archives(tmp_path):
    history, commits = project(tmp_path / "repo", 9, 7)
    source = publish(tmp_path / "archives", {commits[0]: 0, commits[4]: 0, commits[8]: 1})
    script = '"$BISECTOR_BUILD/app" && rm "$BISECTOR_BUILD/app"'

    (finding,) = investigate(tmp_path, history, commits[0], "main", script, source=source).findings

    assert (finding.status, finding.candidates) == ("range", commits[5:])
    assert "no archive" in finding.warnings[0]


def test_a_server_is_asked_for_few_archives_and_for_each_once(tmp_path):
    history, commits = project(tmp_path / "repo", 300, 100)
    folder, asked = tmp_path / "archives", []
    publish(folder, {commit: int(n >= 100) for n, commit in enumerate(commits)})
    packed = folder / f"{commits[100]}.tgz"
    plain = tar_of(("app", app(1)), mode="w")
    packed.write_bytes(subprocess.check_output(["zstd"], input=plain) if which("zstd") else plain)
    (folder / f"{commits[99]}.tgz").write_bytes(zip_of("app", app(0)))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append((self.command, self.path))

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = {"prebuilt": f"http://127.0.0.1:{server.server_port}/{{commit}}.tgz"}
        tables = {"source": source, "build": {"command": "false"}, "search": {"steady": True}}
        result = investigate(tmp_path, history, commits[0], "main", APP, **tables)
        server.shutdown()

    assert (result.findings[0].commit, result.stats.builds) == (commits[100], 0)
    downloads = [path for method, path in asked if method == "GET"]
    assert len(downloads) == len(set(downloads))
    assert len(asked) < 50


def test_a_damaged_archive_or_a_missing_folder_is_an_error_that_names_it(tmp_path):
    history, commits = project(tmp_path / "repo", 2, 1)
    search = partial(investigate, tmp_path, history, commits[0], "main", APP)
    with pytest.raises(UsageError, match="archives, the folder of the prebuilt archives, does not"):
        search(source={"prebuilt": f"{tmp_path}/archives/{{commit}}.tgz"})
    source = publish(tmp_path / "archives", {commits[0]: 0})
    (tmp_path / f"archives/{commits[1]}.tgz").write_text("<html>Not found</html>")

    with pytest.raises(UsageError, match=f"{commits[1]}.tgz is damaged"):
        search(source=source)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (tar_of(("../outside", "")), "leads outside"),
        (zip_of("../outside", ""), "leads outside"),
        (tar_of(("up", link("..")), ("up/outside", "")), "leads outside"),
        (tar_of(("up", link(".."))), "leads outside"),
        (tar_of(("copy", link("../archive", tarfile.LNKTYPE))), "leads outside"),
        (tar_of(("app", "text"))[:-6], "damaged"),
        (tar_of(("app", "text"), ("more", "text"), mode="w")[:1024], "damaged"),
        (tar_of(("app", "text" * 999), mode="w:xz")[:-40], "damaged"),
        (zip_of("app", "text").replace(b"text", b"next"), "damaged"),
        (tar_of(("app", ""), ("app/inner", "")), "damaged"),
        (b"", "damaged"),
        (tar_of(), "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "archive",
)
def test_a_bad_archive_is_refused(tmp_path, content, complaint):
    (tmp_path / "archive").write_bytes(content)
    (tmp_path / "folder").mkdir()

    with pytest.raises(BadArchive, match=complaint):
        unpack(tmp_path / "archive", tmp_path / "folder", zstd)

    assert {path.name for path in tmp_path.iterdir()} == {"archive", "folder"}


def test_links_inside_an_archive_are_kept(tmp_path):
    members = [("./lib/a.so.1", "code"), ("lib/a.so", link("a.so.1"))]
    members += [("bin/b", link("./lib/a.so.1", tarfile.LNKTYPE))]
    (tmp_path / "archive").write_bytes(tar_of(*members, mode="w:bz2"))
    (folder := tmp_path / "folder").mkdir()

    unpack(tmp_path / "archive", folder, zstd)

    assert (folder / "lib/a.so").is_symlink()
    assert (folder / "lib/a.so").read_text() == (folder / "bin/b").read_text() == "code"


@pytest.mark.parametrize("option", ["", "--hard-dereference"])
def test_an_archive_may_list_a_name_twice(tmp_path, option):
    (made := tmp_path / "made/lib").mkdir(parents=True)
    (made / "a.so.1").write_text("code")
    (made / "a.so").symlink_to("a.so.1")
    subprocess.run(
        f"tar {option} -cf ../archive $(find .)", shell=True, cwd=made.parent, check=True
    )
    (folder := tmp_path / "folder").mkdir()

    unpack(tmp_path / "archive", folder, zstd)

    assert (folder / "lib/a.so").is_symlink()
    assert not (folder / "lib/a.so.1").is_symlink()
    assert (folder / "lib/a.so").read_text() == "code"


def test_a_proof_on_archives_is_not_compared_with_a_build_inside_a_submodule(tmp_path):
    dep, history = History(tmp_path / "dep"), History(tmp_path / "repo")
    pins = [dep.commit("Start"), dep.commit("Break only what the CI builds"), *dep.commits(2)]
    good = history.commit("Start", {"app": app(0), "dep": dep.done().pin(pins[0])})
    bad = history.commit("Update", {"dep": dep.pin()})
    tables = {"source": publish(tmp_path / "archives", {good: 0, bad: 1}), "build": BUILD}

    result = investigate(tmp_path, history, good, bad, APP, search={"steady": True}, **tables)

    assert (result.findings[0].commit, result.findings[0].submodule) == (bad, None)


def test_a_stored_proof_on_an_archive_is_not_compared_with_a_build(tmp_path):
    history, commits = project(tmp_path / "repo", 3, 3)
    source = publish(tmp_path / "archives", {commits[0]: 0, commits[1]: 1})
    tables = {"source": source, "build": BUILD, "search": {"steady": True}}
    search = partial(investigate, tmp_path, history, command=APP, **tables)
    assert search(commits[0], commits[1]).findings[0].commit == commits[1]

    (fix,) = search(commits[2], commits[1], options={"confirms_stored_runs": False}).findings

    assert fix.commit is None


@pytest.mark.skipif(not which("zstd"), reason="zstd is not installed")
def test_a_zstandard_file_may_start_with_a_skippable_frame(tmp_path):
    packed = subprocess.check_output(["zstd"], input=tar_of(("app", "code"), mode="w"))
    (tmp_path / "archive").write_bytes(bytes.fromhex("5a2a4d18 02000000 abcd") + packed)
    (folder := tmp_path / "folder").mkdir()

    unpack(tmp_path / "archive", folder, zstd)

    assert (folder / "app").read_text() == "code"
