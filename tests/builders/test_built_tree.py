"""What a repro writes in a built tree is undone, whether it touches files or folders."""

import subprocess

import pytest

from bisector.builders.command.tree import BuiltTree, StoredBuild


def describe(folder):
    """Map each path to its mode, and to its time and content unless it is a folder."""
    found = {}
    for path in folder.rglob("*"):
        facts = path.lstat()
        if path.is_symlink():
            found[path] = (facts.st_mtime_ns, path.readlink())
        elif path.is_file():
            found[path] = (facts.st_mtime_ns, facts.st_mode, path.read_text())
        else:
            found[path] = facts.st_mode
    return found


@pytest.mark.parametrize(
    "script",
    [
        "echo x >> part/tracked; echo x >> made; touch ../build/out new; rm link",
        "mkdir -p new/inner; touch new/inner/file part/new; chmod 0 made",
        "rm made link; mkdir made; touch made/file; ln -s ../../elsewhere link",
        "rm -r part; ln -s ../../elsewhere part",
        "chmod 700 part; mv made part",
    ],
)
def test_what_a_repro_wrote_is_undone(tmp_path, script):
    checkout, root, store = (tmp_path / name for name in ("checkout", "tree", "store"))
    for folder in (checkout / "part", tmp_path / "elsewhere", root, store):
        folder.mkdir(parents=True)
    (checkout / "part/tracked").write_text("tracked")
    (tmp_path / "elsewhere/tracked").write_text("mine")
    files, tree = {"part/tracked": "its name"}, BuiltTree(root, checkout)
    tree.start(files, None)
    building = "echo built > made; echo out > ../build/out; ln -s made link"
    subprocess.run(building, shell=True, cwd=tree.source, check=True)
    tree.store(store, None)
    tree.show(files, StoredBuild.read(store))
    before = describe(tmp_path)

    for _ in range(2):
        with tree.undoing_writes():
            subprocess.run(script, shell=True, cwd=tree.source, check=True)
        assert describe(tmp_path) == before
