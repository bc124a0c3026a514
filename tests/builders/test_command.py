"""`--build`: real Make, ccache and sandbox, on small generated projects."""

import http.server
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from bisector.cli.choosing import chosen_recipe
from bisector.context import Context, Options
from bisector.errors import UsageError
from bisector.probe.single import SingleRevision
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.history import History, Pin
from tests.support.running import Recorder, investigate

# It knows nothing of value.h.
MAKEFILE = "app: main.o value.o\n\t$(CC) -o $@ $^\n"
MAIN = "extern int value;\nint main(void) { return value; }\n"
STEADY = {"steady": True}


def make_project(folder, **files):
    history = History(folder)
    start = {"Makefile": MAKEFILE, "main.c": MAIN, "value.h": "#define VALUE 0\n"}
    start["value.c"] = '#include "value.h"\nint value = VALUE;\n'
    return history, history.commit("Start", start | files)


@pytest.fixture
def single(tmp_path):
    """Open one revision after another, as `bisector build` and `predicate` do."""
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:

        def open_revisions(history, build, script="./app", **repro):
            source = {"repo": str(history.done()), "bad": "main"}
            repro["command"] = ["sh", "-c", script]
            recipe = recipe_from({"source": source, "repro": repro, "build": build})
            return SingleRevision(context, recipe)

        yield open_revisions


def test_a_makefile_that_does_not_know_a_header_still_gives_the_right_commit(tmp_path):
    history, first = make_project(tmp_path / "repo")
    history.commits(1)
    culprit = history.commit("Break", {"value.h": "#define VALUE 1\n"})
    history.commits(1)
    # Only here does Make rebuild the unit, so an incremental search would blame this commit.
    history.commit("Innocent", {"value.c": '#include "value.h"\nint value = VALUE; /* . */\n'})
    history.commits(2)
    search = partial(investigate, tmp_path, history, first, "main", ["./app"], search=STEADY)

    result = search(build={"command": "make"})

    assert (result.findings[0].commit, result.findings[0].proof) == (culprit, "whole")
    assert 2 <= result.stats.builds <= result.stats.revisions
    again = search(build={"command": "make"})
    assert (again.findings[0].commit, again.stats.builds) == (culprit, 0)


def test_builds_are_incremental_in_both_directions_and_stored(tmp_path):
    history, old = make_project(tmp_path / "repo")
    middle = history.commit("Two", {"main.c": MAIN.replace("value; }", "value + 2; }")})
    history.commit("Three", {"main.c": MAIN.replace("value; }", "value + 3; }")})

    def status_and_units(revision, *, clean=False):
        with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
            source, repro = {"repo": str(history.done()), "bad": "main"}, {"command": ["./app"]}
            recipe = recipe_from({"source": source, "repro": repro, "build": {"command": "make"}})
            one = SingleRevision(context, recipe)
            assert not one.build(revision, clean=clean)
            return one.run().status, one.effort.units_compiled, one.effort.units_from_cache

    assert status_and_units(middle) == (2, 2, 0)
    assert status_and_units(old) == (0, 1, 0)
    assert status_and_units("main") == (3, 1, 0)
    assert status_and_units(old) == (0, 0, 0)
    assert status_and_units(old, clean=True) == (0, 0, 2)


def test_the_repro_sees_what_the_build_left_and_nothing_that_a_repro_wrote(tmp_path, single):
    history = History(tmp_path / "repo")
    history.commit("Start", {"edited": "one\n", "deleted": "", "kept/file": "kept\n"})
    build = "echo two >> edited; rm deleted; mkdir made; ln -s ../edited made/link; "
    build += 'echo "$BISECTOR_COMMIT" > "$BISECTOR_BUILD/out"'
    script = 'cat made/link kept/file "$BISECTOR_BUILD/out"; ls; git log --format=%s; '
    script += 'echo x >> edited; rm -r made kept .git; touch deleted new "$BISECTOR_BUILD/out"; '
    script += 'ln -s "$BISECTOR_BUILD" made; echo x > made/out'
    one = single(history, {"command": build}, script)

    assert not one.build("main")

    expected = ["one", "two", "kept", history.heads["main"], "edited", "kept", "made", "Start"]
    assert [one.run().output.split() for _ in range(2)] == [expected, expected]


def test_nothing_is_removed_through_a_link_that_took_a_folders_place(tmp_path, single):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/file").write_text("mine")
    history = History(tmp_path / "repo")
    history.commit("Start", {"folder/file": "", "target": str(tmp_path / "elsewhere")})
    one = single(history, {"command": 'rm -r folder; ln -s "$(cat target)" folder'}, "rm folder")

    assert not one.build("main")
    assert [one.run().status, one.run().status] == [0, 0]
    assert (tmp_path / "elsewhere/file").read_text() == "mine"


@pytest.mark.parametrize("instead", ["true", 'ln -s "$(cat target)" dep', "touch dep"])
def test_a_submodule_that_the_build_removed_gets_no_history_back(tmp_path, single, instead):
    (tmp_path / "elsewhere").mkdir()
    dep, history = History(tmp_path / "dep"), History(tmp_path / "repo")
    dep.commit("Start", {"file": ""})
    history.commit("Start", {"dep": dep.done().pin(), "target": str(tmp_path / "elsewhere")})
    one = single(history, {"command": f"rm -rf dep; {instead}"}, "test ! -e dep/.git && rm -r .git")

    assert not one.build("main")
    assert not list((tmp_path / "elsewhere").iterdir())
    assert [one.run().status, one.run().status] == [0, 0]


def test_a_submodule_without_files_has_its_history(tmp_path, single):
    dep, history = History(tmp_path / "dep"), History(tmp_path / "repo")
    dep.commit("Start", {})
    history.commit("Start", {"dep": dep.done().pin()})
    one = single(history, {"command": "true"}, "test -f dep/.git/HEAD")

    assert not one.build("main")
    assert one.run().status == 0


def test_a_stored_build_has_its_own_modes_of_folders(tmp_path):
    history = History(tmp_path / "repo")
    ends = [history.commit("Change", {"mode": mode, "kept/file": ""}) for mode in ("700", "751")]
    build = {"command": 'mkdir -p made; chmod "$(cat mode)" made kept'}
    script = "stat -c %a made kept; rmdir made; grep -q 700 mode"

    investigate(tmp_path, history, *ends, script, build=build)

    logs = {log.read_text() for log in tmp_path.glob("out/test/logs/*")}
    assert logs == {"700\n700\n", "751\n751\n"}


def test_an_incremental_failure_is_tried_from_clean(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start", {"status": "0"})
    culprit = history.commit("Break", {"status": "1"})
    history.commits(2)
    build = {"command": "mkdir out && cp status out"}

    result = investigate(
        tmp_path, history, first, "main", "exit $(cat out/status)", build=build, search=STEADY
    )

    assert result.findings[0].commit == culprit
    assert not any(row.untestable for row in result.evidence)


def test_a_clean_build_takes_no_object_with_an_input_that_ccache_cannot_see(tmp_path):
    value = '__asm__(".data\\n.globl value\\nvalue:\\n.include \\"value.s\\"\\n.text");\n'
    history, first = make_project(tmp_path / "repo", **{"value.c": value, "value.s": ".long 0\n"})
    history.commits(1)
    culprit = history.commit("Break", {"value.s": ".long 1\n"})
    build = {"command": "make CC='ccache cc'"}

    result = investigate(tmp_path, history, first, "main", ["./app"], build=build, search=STEADY)

    assert result.findings[0].commit == culprit


def test_the_callers_stale_products_stand_in_for_nothing(tmp_path, single):
    ignored = "app\n*.o\nbuild/\nconfig.h\nlocal.mk\n"
    makefile = f"include local.mk\n{MAKEFILE}"
    history, _ = make_project(tmp_path / "repo", **{".gitignore": ignored, "Makefile": makefile})
    history.done()
    (history.folder / "build").mkdir()
    for name in ("app", "value.o", "build/app", "config.h"):
        (history.folder / name).write_text("#!/bin/sh\necho stale\n")
    (history.folder / "local.mk").write_text("CFLAGS = -DLOCAL\n")
    build = {
        "command": "mkdir build && { [ -e config.h ] || : > config.h; } && make && cp app build",
        "require": [{"define": "LOCAL"}],
    }
    one = single(history, build, "./app && build/app && test ! -s config.h", caller_setup=True)

    assert not one.build("main")
    assert (one.run().status, one.run().output) == (0, "")


@pytest.mark.parametrize("repro", ["./app", "./repro.sh"])
def test_a_repro_that_names_a_stale_product_gets_the_revisions(tmp_path, monkeypatch, repro):
    history, _ = make_project(tmp_path / "repo", **{".gitignore": "dist\n"})
    monkeypatch.chdir(history.done().folder)
    shutil.copy("/bin/true", "app")
    Path("repro.sh").write_text("#!/bin/sh\n./app\n")
    given = {"source": {"bad": "main"}, "repro": {"command": [repro]}, "build": {"command": "make"}}

    chosen = chosen_recipe(None, given).repro

    assert chosen.command == [f"$BISECTOR_SOURCE/{Path(repro)}"]
    assert chosen.overlay.keys() <= {"repro.sh"}


@pytest.mark.parametrize(
    ("proof", "detail"),
    [
        ({"define": "ABSENT"}, "no unit is compiled with -DABSENT"),
        ({"symbol": "^absent$", "file": "app"}, "app has no symbol like ^absent$"),
        ({"command": ["test", "-e", "absent"]}, "the required `test -e absent` failed"),
    ],
)
def test_a_build_without_what_is_required_is_untestable(tmp_path, single, proof, detail):
    history, _ = make_project(tmp_path / "repo")
    holding = [{"symbol": "^value$", "file": "app"}, {"command": ["test", "-e", "main.o"]}]

    failure = single(history, {"command": "make", "require": [*holding, proof]}).build("main")

    assert failure.detail == detail


def test_an_edited_script_or_a_damaged_store_makes_a_new_build(tmp_path):
    history = History(tmp_path / "repo")
    history.commit("Start", {"file": ""})
    source = {"repo": str(history.done()), "bad": "main"}
    repro = {"command": ["cat", "out"], "caller_setup": True}
    recipe = recipe_from({"source": source, "repro": repro, "build": {"command": "sh build.sh"}})

    def build_with(word):
        (history.folder / "build.sh").write_text(f"printf {word} > out")
        with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
            one = SingleRevision(context, recipe)
            assert not one.build("main")
            return one.run().output, one.effort.compiled

    assert [build_with("one"), build_with("two")] == [("one", True), ("two", True)]
    assert build_with("one") == ("one", False)
    for file in (tmp_path / "cache/artifacts").glob("*/*-*"):
        file.unlink()
    assert build_with("one") == ("one", True)


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "passed"])
def test_an_edit_in_a_folder_that_the_build_is_given_makes_a_new_build(tmp_path, is_named):
    history, folder = History(tmp_path / "repo"), tmp_path / "mine"
    history.commit("Start", {"file": ""})
    (folder / "inner").mkdir(parents=True)
    source = {"repo": str(history.done()), "bad": "main"}
    repro = {"command": ["cat", "inner/word"], "pass_env": [] if is_named else [f"CPATH={folder}"]}
    build = {"command": f"cp -r {folder if is_named else '$CPATH'}/. ."}
    recipe = recipe_from({"source": source, "repro": repro, "build": build})

    def build_and_run():
        with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
            one = SingleRevision(context, recipe)
            assert not one.build("main")
            return one.run().output, one.effort.compiled

    for word in ("one", "two"):
        (folder / "inner/word").write_text(word)
        assert build_and_run() == (word, True)
    assert build_and_run() == ("two", False)


def test_eras_and_replacements_apply(tmp_path, single):
    history = History(tmp_path / "repo")
    history.commit("Start", {"text": "old\n"})
    build = {"command": 'echo "$WHEN" | cat - text > out', "env": {"WHEN": "always"}}
    build["replacements"] = [{"files": ["text"], "old": "old", "new": "new"}]
    build["eras"] = [{"name": "late", "since": "main", "env": {"WHEN": "late"}}]
    one = single(history, build, "cat out")

    assert not one.build("main")
    assert one.run().output.split() == ["late", "new"]


def test_a_missing_tool_is_named_within_a_few_builds_and_not_held_against_a_revision(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start", {"status": "0", "Makefile": "all:\n\t$(TOOL)\n"})
    history.commits(20)
    culprit = history.commit("Break", {"status": "1"})
    build = {"command": f"PATH={tmp_path}/tools:$PATH make TOOL=make-it"}
    progress = Recorder()
    search = partial(investigate, tmp_path, history, first, "main", "exit $(cat status)")

    with pytest.raises(UsageError, match=r"needs make-it, which is missing(.|\n)*Install make-it"):
        search(build=build, search=STEADY, progress=progress)

    assert sum("untestable" in line for line in progress.lines) <= 3
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/make-it").symlink_to("/bin/true")
    assert search(build=build, search=STEADY).findings[0].commit == culprit


def test_a_missing_program_of_the_checkout_is_named_without_the_cache(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start")
    history.commits(2)

    with pytest.raises(UsageError, match="nosuch") as refusal:
        investigate(tmp_path, history, first, "main", "true", build={"command": "$PWD/nosuch"})

    assert str(tmp_path) not in str(refusal.value)


def test_only_a_build_that_asks_for_it_has_the_network(tmp_path, single, monkeypatch):
    (tmp_path / "served").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", "http://name:password@127.0.0.1/simple")
        connect = f"bash -c ': > /dev/tcp/127.0.0.1/{server.server_port}'"
        history = History(tmp_path / "repo")
        history.commit("Start", {"file": ""})
        command = f'{connect} && echo "$PIP_INDEX_URL" && touch "$PIP_CACHE_DIR/http/kept"'
        opened = single(history, {"command": command, "network": True}, connect)

        assert single(history, {"command": connect}).build("main")
        assert not opened.build("main")
        assert opened.run().status
        server.shutdown()

    assert "http://***@127.0.0.1/simple" in opened.effort.log
    assert list((tmp_path / "cache/downloads").glob("packages.*/pip/http/kept"))


@pytest.mark.parametrize("build", [{"command": "echo error: $API_TOKEN; false"}, {}])
def test_a_failed_build_shows_no_secret(tmp_path, single, build):
    history = History(tmp_path / "repo")
    history.commit("Start", {"CMakeLists.txt": 'message(FATAL_ERROR "$ENV{API_TOKEN}")\n'})

    failure = single(history, build | {"jobs": 1}, pass_env=["API_TOKEN=hunter2"]).build("main")

    assert "$API_TOKEN" in failure.detail
    assert "hunter2" not in failure.detail + failure.output


def test_an_extension_that_pip_installs_can_be_imported_in_the_checkout(tmp_path, single):
    module = (
        "#include <Python.h>\n"
        'static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "compiled"};\n'
        "PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }\n"
    )
    setup = "from setuptools import Extension, setup\n"
    setup += (
        "setup(name='demo', packages=['demo'], ext_modules=[Extension('demo.fast', ['fast.c'])])"
    )
    history = History(tmp_path / "repo")
    history.commit("Start", {"setup.py": setup, "fast.c": module, "demo/__init__.py": ""})
    script = "python -c 'import demo.fast, pytest; print(demo.fast.__doc__)'"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIRTUAL_ENV", sys.prefix)
        one = single(history, {"command": "pip install ."}, script, caller_setup=True)
        failure = one.build("main")

        assert not failure, failure.output
        assert one.run().output.strip() == "compiled"


def test_a_build_that_updates_submodules_keeps_the_commit_that_is_being_tested(tmp_path):
    dep, history = History(tmp_path / "dep"), History(tmp_path / "repo")
    pins = [dep.commit("Change", {"status": str(int(n >= 2)), "n": str(n)}) for n in range(5)]
    ends = [history.commit("Update", {"dep": dep.done().pin(pins[n])}) for n in (0, -1)]
    build = {"command": "git submodule update --init && cp dep/status out"}

    result = investigate(tmp_path, history, *ends, "exit $(cat out)", build=build, search=STEADY)

    assert result.findings[0].submodule.commit == pins[2]


def test_a_skipped_submodule_has_its_empty_folder(tmp_path, single):
    history = History(tmp_path / "repo")
    history.commit("Start", {"vendor/dep": Pin("unused", "1" * 40), ".gitmodules": ""})
    one = single(history, {"command": "ls vendor/dep"}, "git diff --quiet && rmdir vendor/dep")

    assert not one.build("main")
    assert [one.run().status, one.run().status] == [0, 0]


def test_a_clean_build_takes_no_wheel_that_pip_made_of_another_revision(tmp_path, monkeypatch):
    history = History(tmp_path / "repo")
    setup = "from setuptools import setup\nsetup(name='demo', version='1', py_modules=['demo'])"
    history.commit("Start", {"demo-1/setup.py": setup, "demo-1/demo.py": "print(1)"})
    history.commit("Change", {"demo-1/demo.py": "print(2)"})
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    command = (
        "tar czf demo-1.tar.gz demo-1 && pip install --no-build-isolation --no-index -f . demo"
    )
    source, build = {"repo": str(history.done()), "bad": "main"}, {"command": command}
    repro = {"command": ["python", "-m", "demo"], "caller_setup": True}
    recipe = recipe_from({"source": source, "repro": repro, "build": build | {"network": True}})

    def output_at(revision):
        with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
            return SingleRevision(context, recipe).test(revision, runs=1).output.strip()

    assert [output_at("main~1"), output_at("main")] == ["1", "2"]


COMMAND_LINES = """
cc -c value.c --output=long.o && test -f long.o
cc -c value.c -ojoined.o && test -f joined.o
echo '-o listed.o -MD -MF listed.deps' > words && cc -c value.c @words && test -s listed.deps
echo 'int piped;' | cc -x c -c - -o piped.o && nm piped.o | grep piped
echo 'int named;' | cc -flto -x c -c /dev/stdin -o named.o && nm named.o | grep named
cc -c value.c -Wp,-MD,wp.deps -o wp.o && grep value.h wp.deps
mkdir -p a.b && cc -MMD -c value.c -o a.b/plain && grep value.h a.b/plain.d
cc -c -include value.c main.c -o both.o && cc -c value.c -o /dev/null
cc -fsyntax-only -c value.c && cc -c value.c -Wa,--MD,own.deps -o own.o && test -s own.deps
DEPENDENCIES_OUTPUT=env.deps cc -c main.c -DOWN -o env.o && test -s env.deps
test ! -e value.o -a ! -e main.o -a ! -e value.d
cc -c value.c main.c && env -i PATH="$PATH" cc -o app main.o value.o
"""


def test_the_compilers_wrapper_takes_every_command_line(tmp_path, single):
    history, _ = make_project(tmp_path / "repo")
    script = "\n".join(f"{line} || exit" for line in COMMAND_LINES.strip().splitlines())
    one = single(history, {"command": script})

    assert not one.build("main", clean=True)
    assert one.run().status == 0
