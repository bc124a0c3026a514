"""A revision's own faults make it untestable. The machine's never do."""

import pytest

from bisector.errors import MachineError
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.projects import APP, build_and_run, cmake_lists, main_c, project, tune
from tests.support.running import investigate


def launched_by(script):
    """A project whose compiler runs behind a script."""
    extra = "set_property(TARGET app PROPERTY C_COMPILER_LAUNCHER ${CMAKE_SOURCE_DIR}/launch)"
    return {"CMakeLists.txt": cmake_lists(extra), "launch": f'#!/bin/sh\n{script}\nexec "$@"\n'}


# GCC's driver reports the death of its compiler proper, as when the kernel ends it.
KILL_THE_COMPILER = 'exec "$@" -wrapper "sh,-c,kill -9 \\$\\$"'
KILL_NINJA = """p=$$; until grep -qx ninja /proc/$p/comm; do p=$(cut -d' ' -f4 /proc/$p/stat); done
kill -9 $p"""


def test_a_revision_that_does_not_compile_keeps_its_log(tmp_path):
    app = project(tmp_path / "app")
    good = app.heads["main"]
    broken = app.commit(files={"src/main.c": main_c("abort(); oops;")})
    mended = app.commit(files={"src/main.c": main_c("abort();")})
    result = investigate(tmp_path, app, good, "main", APP, build={})
    assert (result.findings[0].status, result.findings[0].candidates) == ("range", [broken, mended])
    row = next(row for row in result.evidence if row.revision == broken)
    assert row.detail.startswith("src/main.c:5") and "oops" in row.detail
    assert "oops" in (tmp_path / "out/test" / row.log).read_text()


def test_a_compiler_killed_for_memory_gets_fewer_jobs(tmp_path):
    once = f"test -f killed || {{ touch killed; {KILL_THE_COMPILER}; }}"
    run, said, effort = build_and_run(
        tmp_path, project(tmp_path / "app", files=launched_by(once)), jobs=4
    )
    assert run.outcome == "pass"
    assert "killed for memory" in said[-1]
    steps = [line for line in effort.log.splitlines() if line.startswith("$ ")]
    assert [" -j4 " in step for step in steps if " -j" in step] == [True, False]


@pytest.mark.parametrize("script", [KILL_THE_COMPILER, KILL_NINJA], ids=["compiler", "ninja"])
def test_a_kill_marks_no_revision(tmp_path, script):
    app = project(tmp_path / "app", files=launched_by(script))
    with pytest.raises(MachineError, match="memory"):
        investigate(tmp_path, app, app.heads["main"], tune(app, 1)[0], APP, build={})
    with Database(Cache(tmp_path / "cache")) as database:
        assert database.count_observations() == 0


def test_a_failed_incremental_build_is_tried_from_clean(tmp_path):
    app = project(tmp_path / "app", 'file(WRITE ${CMAKE_BINARY_DIR}/stale "")')
    build_and_run(tmp_path, app)
    refusal = "if(EXISTS ${CMAKE_BINARY_DIR}/stale)\nmessage(FATAL_ERROR stale)\nendif()"
    app.commit(files={"CMakeLists.txt": cmake_lists(refusal)})
    run, _, effort = build_and_run(tmp_path, app)
    assert run.outcome == "pass"
    assert "from a clean folder" in effort.log


def test_a_build_that_hangs_is_untestable(tmp_path):
    app = project(tmp_path / "app", "execute_process(COMMAND sleep 600)")
    run = build_and_run(tmp_path, app, timeout=2)[0]
    assert (run.outcome, run.detail) == ("untestable", "the build took longer than 2.0 s")


def test_only_the_wanted_targets_are_built(tmp_path):
    files = {
        "other.c": "does not compile",
        "CMakeLists.txt": cmake_lists("add_library(o other.c)", minimum="2.8"),
    }
    app = project(tmp_path / "my app", files=files)
    home = tmp_path / "a home"
    assert build_and_run(home, app)[0].outcome == "untestable"
    assert build_and_run(home, app, targets=["app"])[0].outcome == "pass"


def test_revisions_are_tried_again_once_the_machine_is_mended(tmp_path):
    """The test's own file stands for a library that the machine lacks at first."""
    app = History(tmp_path / "app")
    good, culprit = app.commit(), app.commit(files={"bug": ""})
    library = tmp_path / "libraries/installed~"  # Named like a backup: no part of the question.
    library.parent.mkdir()
    repro = {"prepare": ["sh", "-c", 'test -e "$0/installed~"', str(library.parent)]}

    def found():
        result = investigate(tmp_path, app, good, culprit, "test ! -e bug", repro=repro)
        return result.findings[0].commit, result.stats.runs

    assert found() == (None, 0)
    library.touch()
    commit, runs = found()
    assert commit == culprit
    assert runs > 2
    assert found() == (culprit, 2)  # One on each side confirms the stored runs.
