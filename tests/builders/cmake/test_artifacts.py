"""Nothing is built twice, and nothing stale is run."""

import pytest

from bisector.context import Context, Options
from bisector.probe.single import SingleRevision
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.history import Link
from tests.support.projects import build_and_run, cmake_lists, main_c, project, tune
from tests.support.running import Recorder, investigate

PRINTS_VALUE = main_c('printf("%d", VALUE);', '#include "value.h"')


def test_commits_that_change_no_input_need_no_build(tmp_path):
    app = project(tmp_path / "app", files={"tool.py": "1", "notes.txt": "a"})
    first = app.heads["main"]
    app.commit(files={"README.md": "docs", "tool.py": "2", "new.py": "", "notes.txt": "b"})
    assert build_and_run(tmp_path, app, first)[2].units_compiled == 1
    run, _, effort = build_and_run(tmp_path, app, command=["cat", "tool.py"])
    assert (run.output, effort.log) == ("2", "")


def test_only_what_changed_is_compiled_and_a_clean_build_hits_ccache(tmp_path):
    app = project(tmp_path / "app")
    old, new = tune(app, 2)
    assert build_and_run(tmp_path, app, old)[2].units_compiled == 2
    effort = build_and_run(tmp_path, app, new)[2]
    assert (effort.units_compiled, effort.units_from_cache) == (1, 0)
    effort = build_and_run(tmp_path, app, new, clean=True)[2]
    assert (effort.units_compiled, effort.units_from_cache) == (0, 2)


def test_inputs_that_ninja_does_not_know_of_count(tmp_path):
    extra = """
    file(READ value.txt value)
    configure_file(value.h.in ${CMAKE_SOURCE_DIR}/src/value.h)
    add_custom_target(data ALL COMMAND cp ${CMAKE_SOURCE_DIR}/table.py table)
    """
    files = {"value.txt": "1", "value.h.in": "#define VALUE @value@\n", "table.py": "a"}
    app = project(tmp_path / "app", extra, files | {"src/main.c": PRINTS_VALUE})
    commits = [app.heads["main"]]
    commits += [app.commit(files={"value.txt": "2"}), app.commit(files={"table.py": "b"})]
    show = ["sh", "-c", "$BISECTOR_BUILD/app; cat $BISECTOR_BUILD/table; test -f src/value.h"]
    runs = [build_and_run(tmp_path, app, c, command=show)[0] for c in [*commits, commits[0]]]
    assert [run.output for run in runs] == ["1a", "2a", "2b", "1a"]
    assert {run.outcome for run in runs} == {"pass"}


def test_a_cached_option_does_not_outlive_its_revision(tmp_path):
    def lists(value):
        setting = f'set(VALUE {value} CACHE STRING "")\nadd_definitions(-DVALUE=${{VALUE}})'
        return {"CMakeLists.txt": cmake_lists(setting)}

    app = project(tmp_path / "app", files={"src/main.c": PRINTS_VALUE, "src/value.h": ""})
    commits = [app.commit(files=lists(value)) for value in (1, 2)]
    assert [build_and_run(tmp_path, app, commit)[0].output for commit in commits] == ["1", "2"]


def test_a_program_that_is_no_longer_built_is_not_run(tmp_path):
    app = project(tmp_path / "app", "add_executable(tool src/main.c)")
    tool = ["$BISECTOR_BUILD/tool"]
    assert build_and_run(tmp_path, app, command=tool)[0].outcome == "pass"
    app.commit(files={"CMakeLists.txt": cmake_lists()})
    assert build_and_run(tmp_path, app, command=tool)[0].outcome == "untestable"


def test_a_header_that_shadows_another_is_still_blamed(tmp_path):
    """Neither Ninja nor ccache's direct mode can see it."""
    files = {"src/main.c": main_c("if (VALUE) abort();", "#include <value.h>")}
    app = project(tmp_path / "app", "target_include_directories(app PRIVATE first second)", files)
    good = app.commit(files={"second/value.h": "#define VALUE 0\n"})
    tune(app, 2)
    culprit = app.commit(files={"first/value.h": "#define VALUE 1\n"})
    tune(app, 2)
    build_and_run(tmp_path, app, good)
    result = investigate(tmp_path, app, good, "main", ["$BISECTOR_BUILD/app"], build={})
    assert result.findings[0].commit == culprit


def test_issues_share_builds_within_a_limit(tmp_path):
    app = project(tmp_path / "app")
    good = tune(app, 1)[0]
    culprit = app.commit(files={"src/main.c": main_c("abort();")})
    first = investigate(tmp_path, app, good, "main", "$BISECTOR_BUILD/app", build={})
    second = investigate(tmp_path, app, good, "main", "exec $BISECTOR_BUILD/app", build={})
    assert (first.stats.builds, second.stats.builds) == (2, 0)
    assert second.findings[0].commit == culprit
    cache = Cache(tmp_path / "cache")
    assert len(cache.keys("artifacts")) > 1
    tune(app, 1)
    limited = {"artifact_limit": 1}
    third = investigate(
        tmp_path, app, good, "main", "$BISECTOR_BUILD/app", build={}, options=limited
    )
    assert third.findings[0].commit == culprit
    assert len(cache.keys("artifacts")) == 1


ONE, TWO = "#define VALUE 1\n", "#define VALUE 2\n"
UNSEEN_BY_NINJA = {
    "a source compiled twice": (
        "add_executable(other src/main.c)\ntarget_compile_definitions(other PRIVATE VALUE=0)",
        {"src/value.h": '#ifndef VALUE\n#include "own.h"\n#endif\n', "src/own.h": ONE},
        {"src/own.h": TWO},
    ),
    "a generator's undeclared input": (
        "add_custom_command(OUTPUT value.h COMMAND cp ${CMAKE_SOURCE_DIR}/value.txt value.h)\n"
        "target_sources(app PRIVATE value.h)\ninclude_directories(${CMAKE_BINARY_DIR})",
        {"value.txt": ONE},
        {"value.txt": TWO},
    ),
    "a link to a folder": (
        "include_directories(include)",
        {"one/value.h": ONE, "two/value.h": TWO, "include": Link("one")},
        {"include": Link("two")},
    ),
}


@pytest.mark.parametrize("case", UNSEEN_BY_NINJA)
def test_no_stale_build_is_run(tmp_path, case):
    extra, files, change = UNSEEN_BY_NINJA[case]
    app = project(tmp_path / "app", extra, files | {"src/main.c": PRINTS_VALUE})
    assert build_and_run(tmp_path, app)[0].output == "1"
    app.commit(files=change)
    assert build_and_run(tmp_path, app)[0].output == "2"


def test_by_products_can_be_discarded(tmp_path):
    app = project(tmp_path / "app", "add_library(big STATIC src/main.c)")
    listing = build_and_run(tmp_path, app, command=["ls", "$BISECTOR_BUILD"], discard="*.a")[0]
    assert {"app", "libbig.a"} & set(listing.output.split()) == {"app"}


def test_each_run_of_one_revision_gets_an_untouched_build(tmp_path):
    source = {"repo": str(project(tmp_path / "app").done()), "bad": "main"}
    repro = {"command": ["mkdir", "$BISECTOR_BUILD/new"]}
    recipe = recipe_from({"source": source, "repro": repro, "build": {"jobs": 1}})
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
        assert SingleRevision(context, recipe).test("main", runs=2).outcome == "pass"


def test_starting_over_builds_anew_and_for_good(tmp_path):
    extra = "add_custom_target(stamp ALL COMMAND date +%N > stamp)"
    source = {"repo": str(project(tmp_path / "app", extra).done()), "bad": "main"}
    repro = {"command": ["cat", "$BISECTOR_BUILD/stamp"]}
    recipe = recipe_from({"source": source, "repro": repro, "build": {}})

    def stamp(**options):
        with Context(Cache(tmp_path / "cache"), Options(**options), Recorder()) as context:
            return SingleRevision(context, recipe).test("main", 1).output

    first, again, anew, later = stamp(), stamp(), stamp(start_over=True), stamp()
    assert first == again != anew == later
