"""ccache gives only objects whose inputs it saw, and changes nothing in them."""

import subprocess
from pathlib import Path

import pytest

from bisector.builders.ccache import Counts
from bisector.builders.cmake.job import Sources
from tests.environment.servers import closed_port
from tests.support.projects import build_and_run, cmake_lists, main_c, project
from tests.support.running import COMMAND, investigate, user_environment

ASSEMBLER_PATH = "target_compile_options(app PRIVATE -I${CMAKE_SOURCE_DIR})"
OTHER_UNIT = {"src/other.c": "#include <stdio.h>\nint other;\n"}


def assembled(directive):
    code = f'__asm__(".data\\n.globl value\\nvalue:\\n{directive}\\n.text");\nextern char value;'
    return main_c('printf("%d", value);', code)


INCLUDES = {"src/main.c": assembled(r".include \"table.inc\""), "table.inc": ".byte 1\n"}
NEW_TABLE = {"table.inc": ".byte 2\n"}
PRINTS_VALUE = main_c('printf("%d", VALUE);')
OWN_CCACHE = f"{ASSEMBLER_PATH}\nfind_program(CCACHE ccache)\n"
UNSEEN_BY_CCACHE = {
    "an assembler's include": (ASSEMBLER_PATH, INCLUDES, NEW_TABLE),
    "a split directive in a header": (
        ASSEMBLER_PATH,
        {
            "src/main.c": '#include "it\'s here.h"\n',
            "src/it's here.h": assembled(r".inc" '" "' r"bin \"table\""),
            "table": "\1",
        },
        {"table": "\2"},
    ),
    "a file named in an option": (
        "set_property(SOURCE src/main.c PROPERTY COMPILE_OPTIONS -Wa,${CMAKE_SOURCE_DIR}/first.s)",
        {"src/main.c": assembled(".byte number"), "first.s": "number = 1\n"},
        {"first.s": "number = 2\n"},
    ),
    "a declared dependency": (
        f"{ASSEMBLER_PATH}\n"
        "set_property(SOURCE src/main.c PROPERTY OBJECT_DEPENDS ${CMAKE_SOURCE_DIR}/table.inc)",
        INCLUDES | {"src/main.c": assembled(r"\056include \"table.inc\"")},
        NEW_TABLE,
    ),
    "an object for the optimiser at the link": (
        f"{ASSEMBLER_PATH}\ntarget_compile_options(app PRIVATE -flto -ffat-lto-objects)\n"
        "target_link_options(app PRIVATE -fno-lto)",
        INCLUDES,
        NEW_TABLE,
    ),
    "a directive that no search of the text would find": (
        ASSEMBLER_PATH,
        INCLUDES | {"src/main.c": assembled(r"\056include \"table.inc\"")},
        NEW_TABLE,
    ),
    "a project that launches ccache too": (
        OWN_CCACHE + "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ${CCACHE})",
        INCLUDES,
        NEW_TABLE,
    ),
}


@pytest.mark.parametrize("case", UNSEEN_BY_CCACHE)
def test_only_a_unit_with_an_unseen_input_is_compiled_again(tmp_path, case):
    extra, files, change = UNSEEN_BY_CCACHE[case]
    app = project(tmp_path / "app", extra, files | OTHER_UNIT)
    assert build_and_run(tmp_path, app)[0].output == "1"
    app.commit(files=change)
    run, _, effort = build_and_run(tmp_path, app, clean=True)
    assert (run.output, effort.units_compiled, effort.units_from_cache) == ("2", 1, 1)


@pytest.mark.parametrize("option", ["-g", "-flto"])
def test_words_that_only_look_like_directives_leave_ccache_on(tmp_path, option):
    header = """/* REGISTER(add)
     *   .include("Elementwise"); or .incbin "table" */
    static inline int twice(struct { int (*include)(void); } op) { __asm__("nop"); return op
      .include(); }
    """
    files = {"src/op.h": header, "src/main.c": main_c(before='#include "op.h"')}
    app = project(tmp_path / "my app", f"target_compile_options(app PRIVATE {option})", files)
    build_and_run(tmp_path / "my home", app)
    app.commit(files=OTHER_UNIT)
    effort = build_and_run(tmp_path / "my home", app, clean=True)[2]
    assert (effort.units_compiled, effort.units_from_cache) == (1, 1)


def test_the_user_is_told_why_most_units_go_past_ccache(tmp_path):
    unit = '__asm__(".data\\n.incbin \\"table\\"\\n.text");\n'
    files = {f"src/{name}.c": unit for name in "abcd"} | {"table": "1"}
    said = build_and_run(tmp_path, project(tmp_path / "app", ASSEMBLER_PATH, files))[1]
    assert any("Most units go past ccache" in line and ".incbin" in line for line in said)


def test_a_search_follows_an_assemblers_include_as_well(tmp_path):
    app = project(tmp_path / "app", ASSEMBLER_PATH, INCLUDES)
    assert build_and_run(tmp_path, app)[0].output == "1"
    app.commit(files=NEW_TABLE)
    assert build_and_run(tmp_path, app)[0].output == "2"


def test_a_clean_build_sees_a_generated_header_that_shadows_another(tmp_path):
    folders = "include_directories(${CMAKE_BINARY_DIR} include)\n"
    main = main_c('printf("%d", VALUE);', "#include <value.h>")
    files = {"src/main.c": main, "include/value.h": "#define VALUE 1\n"}
    app = project(tmp_path / "app", folders, files)
    build_and_run(tmp_path, app)
    app.commit(files={"src/main.c": main + "int changed;\n"})  # This build uses direct mode.
    assert build_and_run(tmp_path, app)[0].output == "1"
    shadow = 'file(WRITE ${CMAKE_BINARY_DIR}/value.h "#define VALUE 2")'
    app.commit(files={"CMakeLists.txt": cmake_lists(folders + shadow)})
    assert build_and_run(tmp_path, app, clean=True)[0].output == "2"


def test_a_unit_knows_its_whole_path(tmp_path):
    app = project(tmp_path / "app", files={"src/main.c": main_c("puts(__FILE__);")})
    command = ["sh", "-c", 'test "$($BISECTOR_BUILD/app)" = "$BISECTOR_SOURCE/src/main.c"']
    assert build_and_run(tmp_path, app, command=command)[0].outcome == "pass"


def test_a_unit_knows_its_whole_path_with_remote_storage_too(tmp_path):
    opens_data = main_c('if (!fopen(__FILE__ ".data", "r")) abort();')
    app = project(tmp_path / "app", files={"src/main.c": opens_data, "src/main.c.data": ""})
    good, culprit = app.heads["main"], app.commit(files={"src/main.c.data": None})
    with closed_port() as url:
        settings = {"build": {}, "options": {"ccache_remote": url}}
        result = investigate(tmp_path, app, good, "main", "cd /; $BISECTOR_BUILD/app", **settings)
    assert result.findings[0].commit == culprit


def test_a_recipe_can_make_paths_relative(tmp_path):
    app = project(tmp_path / "app", files={"src/main.c": main_c("puts(__FILE__);")})
    run = build_and_run(tmp_path, app, env={"CCACHE_BASEDIR": "$BISECTOR_SOURCE/.."})[0]
    assert run.output == "../source/src/main.c\n"


def test_remote_storage_is_counted_under_its_name_before_4_7(tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "# a.c\ndirect_cache_hit\nsecondary_storage_hit\n"
        "# b.c\ncache_miss\nsecondary_storage_timeout\n"
    )
    counts = Counts()
    counts.take(log)
    assert counts == Counts(compiled=1, hits=1, remote_hits=1, remote_faults=1)


def test_a_commit_is_not_taken_for_a_link():
    files = {".git/HEAD": "120000" + "a" * 34, "link": f"120000 {'b' * 40}"}
    assert list(Sources(Path(), "tree", files).links) == ["link"]


@pytest.mark.parametrize("option", ["noatime", "nodiratime"])
def test_no_build_is_stale_without_access_times(tmp_path, option):
    extra = """
    execute_process(COMMAND git describe --always --dirty WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
    file(GLOB scripts scripts/*.py)
    list(LENGTH scripts count)
    target_compile_definitions(app PRIVATE VALUE=${count})
    """
    app = project(tmp_path / "app", extra, {"src/main.c": PRINTS_VALUE, "scripts/a.py": ""})
    commits = [app.heads["main"], app.commit(files={"scripts/b.py": ""})]
    (tmp_path / "cache").mkdir()
    mount = f'mount -t tmpfs -o {option} none "$BISECTOR_CACHE"'
    each = "for c in $COMMITS; do \"$@\" $c -- sh -c '$BISECTOR_BUILD/app'; done"
    variables = user_environment(tmp_path, COMMITS=" ".join(commits))

    def in_namespace(script, *args):
        argv = ["unshare", "-rm", "sh", "-c", script, "sh", *map(str, args)]
        return subprocess.run(argv, env=variables, capture_output=True, text=True)

    if in_namespace(mount).returncode:
        pytest.skip("a user cannot mount a file system here")
    done = in_namespace(f"{mount} && {each}", *COMMAND, "shell", "--cmake", "--repo", app.done())
    assert done.stdout == "12", done.stderr
