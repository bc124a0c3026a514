"""Nothing is built twice, and nothing stale is run."""

from bisector.store.cache import Cache
from tests.support.projects import build_and_run, cmake_lists, main_c, project, tune
from tests.support.running import investigate

PRINTS_VALUE = main_c('printf("%d", VALUE);', '#include "value.h"')


def test_commits_that_change_no_input_need_no_build(tmp_path):
    app = project(tmp_path / "app", files={"tool.py": "1", "notes.txt": "a"})
    first = app.heads["main"]
    app.commit(files={"README.md": "docs", "tool.py": "2", "new.py": "", "notes.txt": "b"})
    assert build_and_run(tmp_path, app, first)[2].counts.compiled == 1
    run, _, effort = build_and_run(tmp_path, app, command=["cat", "tool.py"])
    assert (run.output, effort.log) == ("2", [])


def test_only_what_changed_is_compiled_and_a_clean_build_hits_ccache(tmp_path):
    app = project(tmp_path / "app")
    old, new = tune(app, 2)
    assert build_and_run(tmp_path, app, old)[2].counts.compiled == 2
    counts = build_and_run(tmp_path, app, new)[2].counts
    assert (counts.compiled, counts.hits) == (1, 0)
    counts = build_and_run(tmp_path, app, new, clean=True)[2].counts
    assert (counts.compiled, counts.hits) == (0, 2)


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
