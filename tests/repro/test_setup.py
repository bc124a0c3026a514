"""The caller's set-up, failures of it, and the snapshot, through real git and the real sandbox."""

import os
import shutil
import subprocess
import sys

import pytest

from bisector.builders import builder_for
from bisector.cli.choosing import chosen_recipe
from bisector.cluster import bundle
from bisector.context import Context, Options
from bisector.model import Grade, Target
from bisector.predicates.signatures import Signatures
from bisector.probe.executor import Probe
from bisector.probe.single import SingleRevision
from bisector.probe.workspace import Workspace
from bisector.progress import Progress
from bisector.recipe.contents import repro_digest
from bisector.store.cache import Cache
from tests.support.history import History, git

FILES = {
    ".gitignore": "node_modules\n*.out\n*.o\ngenerated.py\n.venv\n",
    "Makefile": "state.out: state\n\tcp state state.out\nbuild:\n\techo built\n.PHONY: build\n",
    "state": "committed\n",
    "lib/pkg/__init__.py": "WHERE = 'committed'\n",
    "own/__init__.py": "",
    "types.py": "raise SystemExit('this hides the standard library')\n",
    "broken.sh": "if then\n",
    "test_a.py": "def test_sum():\n    assert 'a' == 'b'\n"
    "def test_import():\n    import absent\n"
    "def test_exit():\n    import atexit, os\n    atexit.register(os.abort)\n",
}
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


def write(path, text="", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def recipe_of(command=None, build=None, **repro):
    words = ["sh", "-c", command] if isinstance(command, str) else command
    source = {"good": "main", "bad": "main"}
    keys = {"source": source, "repro": ({"command": words} if words else {}) | repro}
    return chosen_recipe(None, keys | ({"build": build} if build else {}), cmake=build is not None)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    history = History(tmp_path / "app")
    history.commit(files={"gone.py": ""})
    history.commit(files=FILES | {"gone.py": None})
    git(history.done(), "checkout", "-qf", "main")
    monkeypatch.chdir(history.folder)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return history.folder


@pytest.fixture
def context(tmp_path):
    with Context(Cache(tmp_path / "cache"), Options(), Progress()) as opened:
        yield opened


@pytest.fixture
def run(clone, context):
    return lambda *args, **repro: SingleRevision(context, recipe_of(*args, **repro)).test("main", 1)


def test_programs_are_shown_and_the_rest_of_home_is_not(run, tmp_path, monkeypatch):
    home = tmp_path / "home"
    folders = [home / ".cargo/bin", home / "bin", home, home / ".local/bin"]
    for number, folder in enumerate(folders):
        write(folder / f"tool{number}", f"#!/bin/sh\necho ran {number}\n")
    names = (".cargo/credentials.toml", "notes", ".ssh/id", ".local/share/keyring", "lib/x")
    secrets = [write(home / name, "private", 0o600) for name in names]
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    write(home / ".cargo/bin/launch", '#!/bin/sh\nsh -c "$1"\n')
    output = run(
        ["launch", f"tool0; tool1; tool2; tool3; cat {' '.join(map(str, secrets))}"]
    ).output
    assert output.startswith("ran 0\nran 1\nran 2\nran 3\n")
    assert "private" not in output


def test_ignored_files_are_there_and_stale_output_is_rebuilt(run, clone):
    write(clone / "state.out", "stale\n")
    write(clone / "main.o")
    write(clone / "generated.py", "generated\n")
    write(clone / "node_modules/dep/index.js", "dependency\n")
    script = "make -s; cat state.out generated.py node_modules/dep/*; echo > generated.py; ls *.o"
    assert run(script).output.startswith("committed\ngenerated\ndependency\nls: ")
    assert (clone / "generated.py").read_text() == "generated\n"


def test_a_worker_is_sent_the_ignored_files(clone, context, tmp_path):
    write(clone / "generated.py", "generated\n")
    write(clone / "node_modules/dep/index.js", "dependency\n")
    recipe = bundle.for_workers(recipe_of("cat generated.py node_modules/dep/index.js"))
    packed = bundle.pack(recipe, tmp_path / "parcel", context.cache.root)
    bundle.unpack(tmp_path / "parcel", tmp_path / "there")
    git(clone, "clean", "-qfdx")
    moved = bundle.relocated(recipe, packed, tmp_path / "there")
    workspace = Workspace(context, moved, builder_for(context, moved))
    probe = Probe(Target(context.mirrors.resolve(str(clone), "main")), Grade.QUICK)
    assert workspace.probe(probe).output == "generated\ndependency\n"


def test_the_checkout_wins_over_an_editable_install(run, clone, monkeypatch):
    subprocess.run([sys.executable, "-Im", "venv", "--without-pip", clone / ".venv"], check=True)
    site = next(clone.glob(".venv/lib/*/site-packages"))
    write(site / "pkg.pth", f"{clone}/lib\n")
    write(site / "dependency.py")
    write(clone / "lib/pkg/__init__.py", "WHERE = 'edited'\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(clone / ".venv"))
    code = "import dependency, pkg; print(pkg.WHERE)"
    assert run(["python", "-c", code]).output == "committed\n"


def test_a_folder_does_not_change_a_word(run, clone):
    write(clone / "build/old")
    write(clone / "data/input", "given\n")
    assert "built\n" in run(["make", "build"]).output
    assert run(["grep", "-r", "given", "data"]).output == "data/input:given\n"


def test_an_untracked_helper_lies_beside_its_script(run, clone):
    write(clone / "check.sh", '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n')
    write(clone / "lib.sh", "echo helped\n")
    assert run(["./check.sh"]).output == "helped\n"


@pytest.mark.parametrize(
    ("command", "outcome", "detail"),
    [
        ("absent-tool x", "untestable", "the program absent-tool is missing"),
        ("absent-tool; echo wrong sum; exit 1", "bug", "exit status 1: wrong sum"),
        ("if then", "untestable", "the command cannot be parsed"),
        ("sh broken.sh", "bug", "Syntax error"),
        ([sys.executable, "-c", "import absent"], "untestable", "Python module absent is missing"),
        ([sys.executable, "-c", "import own.absent"], "bug", "No module named 'own.absent'"),
        ([sys.executable, "-c", "import gone"], "bug", "No module named 'gone'"),
        ("perl -MAbsent::Thing -e1", "untestable", "Perl module Absent/Thing.pm is missing"),
        pytest.param("node -r absent -e 1", "untestable", "Node module absent", marks=needs_node),
        pytest.param("node -e 'throw Error(`odd`)'", "bug", "1: Error: odd", marks=needs_node),
    ],
)
def test_the_set_up_is_told_from_the_bug(run, command, outcome, detail):
    result = run(command)
    assert (result.outcome, bool(result.setup_hint)) == (outcome, outcome == "untestable")
    assert detail.lower() in result.detail.lower()


def test_line_ends_and_hidden_files_are_named(run, tmp_path):
    windows = write(tmp_path / "windows.sh", "if true; then\r\ntrue\r\nfi\r\n")
    assert "CRLF" in run(["bash", str(windows)]).detail
    script = write(tmp_path / "bug/repro.sh", '#!/bin/sh\n. "$(dirname "$0")/../helper.sh"\n')
    helper = write(tmp_path / "helper.sh")
    assert f"--file {helper}" in run([str(script)]).setup_hint
    assert run([str(script)], files=[helper]).outcome == "pass"


@pytest.mark.parametrize(
    ("test", "outcome", "detail"),
    [
        ("test_sum", "bug", "the test failed: AssertionError: assert 'a' == 'b'"),
        ("test_import", "untestable", "the Python module absent is missing"),
        ("test_exit", "pass", ""),
    ],
)
def test_pytest_goes_by_the_test(run, clone, test, outcome, detail):
    git(clone, "rm", "-q", "types.py")
    git(clone, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "Remove it")
    result = run(pytest=f"test_a.py::{test}")
    assert (result.outcome, result.detail) == (outcome, detail)


def test_a_passed_variable_counts_and_a_secret_is_not_kept(run, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "sesame")
    script, passed = 'echo "$API_TOKEN ${#API_TOKEN} $MODE"', ["API_TOKEN", "MODE=fast"]
    assert run(script, pass_env=passed).output == "$API_TOKEN 6 fast\n"
    before = repro_digest(recipe_of(script, pass_env=passed))
    monkeypatch.setenv("API_TOKEN", "other")
    assert repro_digest(recipe_of(script, pass_env=passed)) != before


def test_jobs_do_not_change_the_id(clone):
    assert recipe_of("true", {"jobs": 3}).issue == recipe_of("true", {}).issue


def test_a_search_runs_the_repro_as_it_was(clone, context, tmp_path):
    script = write(tmp_path / "kit/run.sh", '#!/bin/sh\ncd "$(dirname "$0")"; cat data .cache/n\n')
    data, cached = write(tmp_path / "kit/data", "old\n"), write(tmp_path / "kit/.cache/n", "old\n")
    os.mkfifo(tmp_path / "kit/pipe")
    (tmp_path / "link").symlink_to("kit")
    recipe = recipe_of([str(tmp_path / "link/run.sh")], files=[tmp_path / "kit"])
    digest, single = repro_digest(recipe), SingleRevision(context, recipe)
    for file in (script, data, cached):
        file.write_text("new\n")
    assert single.test("main", 1).output == "old\nnew\n"
    assert repro_digest(single.recipe) == digest


@pytest.mark.parametrize("pattern", [".*heap corrupted", r"[.\w]*heap \w+", "(?i)HEAP.+ted$"])
def test_long_lines_do_not_hold_up_a_signature(pattern):
    signatures = Signatures([pattern])
    for piece in [*["." * 65536] * 60, "\n" * 9000, "heap corrupted\n"]:
        signatures(piece)
    signatures.finish()
    assert (signatures.matched, signatures.gave_up) == ("heap corrupted", False)


def test_a_signature_that_never_ends_is_given_up():
    signatures = Signatures(["(a|aa)+$"])
    assert not signatures("a" * 80 + "b\n")
    signatures.finish(patience=0.1)
    assert signatures.gave_up
