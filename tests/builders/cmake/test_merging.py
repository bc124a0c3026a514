"""Quick builds that compile neighbouring units as one file."""

import pytest

from bisector.builders import builder_for
from bisector.builders.cmake.merging import MergePlan, MergeReport
from bisector.builders.cmake.planner import Feedback
from bisector.builders.cmake.slim.attempts import Slim
from bisector.builders.cmake.source_text import Scope, share_out_reads
from bisector.builders.costs import Measures
from bisector.context import Context, Options
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.model import Grade, Observation, Outcome, Target
from bisector.probe.executor import Probe
from bisector.probe.workspace import Workspace
from bisector.recipe.loading import recipe_from
from bisector.search.line import Line, Tally
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.operators import SIGNATURE, Library, operator
from tests.support.running import Recorder

LISTS = """cmake_minimum_required(VERSION 3.16)
set(CMAKE_CXX_COMPILER_FORCED ON)
project(app CXX)
add_compile_options(-g -Wall -Werror)
file(GLOB sources src/*.cc)
add_library(parts OBJECT ${sources})
add_executable(app main.cc)
target_link_libraries(app parts)
set_property(SOURCE src/own_flags.cc PROPERTY COMPILE_DEFINITIONS OWN)
"""
SHAPES = "#pragma once\nnamespace a { struct Shape {}; }\nnamespace b { struct Shape {}; }\n"
UNITS = {
    "a_macro": "#define SIZE 1\nint sized = SIZE;\n",
    "b_macro": "#ifdef SIZE\n#error leaked\n#endif\n",
    "c_unnamed": "namespace { int limit = 1; }\nint c() { return limit; }\n",
    "d_unnamed": "namespace { int limit = 2; }\nint d() { return limit; }\n",
    "d_with_member": '#include "range.h"\nstatic int limit;\nint* most = &limit;\n',
    "e_using": '#include "shapes.h"\nusing namespace a;\nShape e;\n',
    "f_using": '#include "shapes.h"\nusing namespace b;\nShape f;\n',
    "g_unguarded": '#include "unguarded.h"\n',
    "h_unguarded": '#include "unguarded.h"\n',
    "listed": "int listed;\n",
    "own_flags": "#ifndef OWN\n#error flags\n#endif\n",
    "path": '#include "path.h"\n' + "const char* path() { return __FILE__; }\n",
    **{f"plain{number}": f"int plain{number};\n" for number in range(3)},
}


def test_units_that_clash_are_found_and_an_error_of_the_revision_is_its_own(tmp_path):
    history = History(tmp_path / "my repo")
    main = 'const char* path();\nextern "C" int puts(const char*);\nint main() { puts(path()); }\n'
    files = {f"src/{name}.cc": text for name, text in UNITS.items()}
    files |= {"src/shapes.h": SHAPES, "src/unguarded.h": "struct Twice {};\n", "src/path.h": ""}
    files["src/range.h"] = "struct Range { int limit; };\n"
    first = history.commit("Start", files | {"CMakeLists.txt": LISTS, "main.cc": main})
    broken = history.commit("Break", {"src/plain1.cc": "int plain1 = missing;\n"})
    source = {"repo": str(history.done()), "bad": broken}
    build = {"apart": ["*/listed.cc"], "jobs": 1, "memory_per_job": "1M"}
    repro = {"command": ["$BISECTOR_BUILD/app"]}
    recipe = recipe_from({"source": source, "repro": repro, "build": build})
    with Context(Cache(tmp_path / "my cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))

        def probe(commit, grade=Grade.QUICK, plan=None):
            shortcut = plan and Slim(frozenset(), merging=plan)
            return workspace.probe(Probe(Target(commit), grade, shortcut=shortcut))

        merged = probe(first, plan=MergePlan())
        report = merged.feedback.merging
        failed = probe(broken, plan=MergePlan(tuple(report.groups), frozenset(report.clashes)))
        proof = probe(first, Grade.PROOF)

    assert (merged.observation.outcome, merged.feedback.is_merged) == (Outcome.PASS, True)
    assert report.clashes == {"src/e_using.cc", "src/f_using.cc", "src/h_unguarded.cc"}
    alone = {group[0] for group in report.groups if len(group) == 1}
    assert alone - report.clashes == {"main.cc"} | {
        f"src/{name}.cc" for name in ("d_with_member", "listed", "own_flags")
    }
    assert merged.feedback.measures.units["src/path.cc"][1] == ["src/path.cc", "src/path.h"]
    assert (failed.observation.ran, failed.feedback.merging.clashes) == (False, set())
    assert "plain1.cc" in failed.observation.detail
    assert (proof.output, proof.feedback.is_merged) == (merged.output, False)
    assert proof.observation.compiled


SMALL = {"merge": True, "jobs": 1, "memory_per_job": "1M"}


def test_a_merged_slim_build_grows_by_the_name_that_a_registry_lacks(tmp_path):
    decoy = operator("relu", before="/* Unknown shapes, as in sort. */")
    library = Library(tmp_path, files=decoy)
    culprit = library.change(operator("add", 'call("pool")') | operator("pool", "1"))
    library.change(operator("conv", before="int faster;"))
    hint = tmp_path / "unneeded.txt"
    hint.write_text("lib/*\n!lib/registry.c\n!lib/add.c\n!lib/conv.c\n")

    finding = library.bisect("add", build=SMALL | {"unneeded": str(hint)})

    assert (finding.commit, finding.proof, finding.warnings) == (culprit, "whole", [])
    assert any("Quick builds merge units" in line for line in library.said)
    assert any("takes in lib/pool.c: the repro asks for pool" in line for line in library.said)
    assert not library.went_whole()


def test_a_failure_that_points_at_no_file_compiles_no_whole_build_before_the_proof(tmp_path):
    """One commit silently needs a file that nothing names, and the next fails of itself."""
    more = {path: text for n in range(10) for path, text in operator(f"more{n}").items()}
    library = Library(tmp_path, files=more)
    insists = 'try_call("mo" "re2", 9) == 9 ? exit(3), 0 : 0', "void exit(int);"
    commits = [library.change(operator("conv", *insists))]
    commits.append(library.change(operator("conv", "(exit(4), 0)", insists[1])))
    source = {"repo": str(library.done()), "bad": commits[-1]}
    repro = {"command": ["$BISECTOR_BUILD/app", "conv"], "signatures": SIGNATURE}
    recipe = recipe_from({"source": source, "repro": repro, "build": SMALL})
    listed = frozenset({*more, "lib/tile.c"})
    slim = Slim(listed, merging=MergePlan(is_forced=True, has_worked=True))
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        cured, broken = (
            workspace.probe(Probe(Target(commit), Grade.QUICK, shortcut=slim)) for commit in commits
        )
    assert (cured.observation.outcome, cured.observation.slim) == (Outcome.PASS, True)
    assert (cured.feedback.is_merged, cured.feedback.correction.excluded) == (
        True,
        listed - {"lib/more2.c"},
    )
    assert (broken.observation.outcome, broken.feedback.is_merged) == (Outcome.OTHER, True)


def test_a_repro_that_merging_changes_still_gets_its_commit(tmp_path):
    leaks = operator("add", before='#include "limit.h"') | {"lib/limit.h": "#define LIMIT 1\n"}
    default = "#ifndef LIMIT\n#define LIMIT 0\n#endif"
    library = Library(tmp_path, files=leaks | operator("conv", "LIMIT", default))
    library.change(operator("relu", before="int faster;"))
    culprit = library.change(operator("conv", "1"))

    finding = library.bisect("conv", slim=False, build=SMALL, signatures=[SIGNATURE])

    assert finding.commit == culprit
    assert any("no more are merged" in line for line in library.said)


def test_the_planner_keeps_compiled_groups_and_sets_apart_what_will_change(tmp_path):
    history = History(tmp_path / "repo")
    changed = ["hot.h", "hot.h", *["a0.cc"] * 14]
    commits = [history.commit("Change", {file: str(n)}) for n, file in enumerate(changed)]
    source = {"repo": str(history.done()), "good": commits[0], "bad": commits[-1]}
    recipe = recipe_from({"source": source, "repro": {"command": "true"}, "build": {}})
    first, second = (tuple(f"{letter}{n}.cc" for n in range(6)) for letter in "ab")
    units = {file: (9.0, [file, "hot.h"]) for file in first}
    units |= {file: (9.0, [file]) for file in (*second, "clash.cc")}
    units["b0.cc"] = (30.0, ["b0.cc"])
    report = MergeReport([first, second, ("clash.cc",)], dict.fromkeys(units, "flags"))
    report.clashes = {"clash.cc"}
    cache = Cache(tmp_path / "cache")
    with Context(cache, Options(), Recorder()) as context, Database(cache) as database:
        span = CommitRange(RepoLocation(context.mirrors.updated(source["repo"])), commits)
        builder_for(context, recipe).planner(database, "first issue").record(
            Observation(commits[0], Grade.QUICK, Outcome.PASS, inputs="read"),
            Feedback(Measures(units, 1), None, report, is_merged=True),
        )
        # A larger group from another build would spare less, and break up `second`.
        builder_for(context, recipe).planner(database, "first issue").record(
            Observation(commits[15], Grade.QUICK, Outcome.BUG, inputs="read"),
            Feedback(None, None, MergeReport([(*first[1:3], *second[1:])]), is_merged=True),
        )
        planner = builder_for(context, recipe).planner(database, "next issue")
        planner.price(span, Line(len(span), {0: Tally(passes=1)}, True), Grade.QUICK, 1)
        plan = planner.shortcut(Grade.QUICK, [], None, span[8]).merging
        assert planner.shortcut(Grade.PROOF, [], None, span[8]) is None

    assert plan.apart == {"clash.cc"}
    assert {second, ("a0.cc",)} <= set(plan.groups)
    assert not any("a0.cc" in group for group in plan.groups if len(group) > 1)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("static const char* kName = f(1);\nint exported() { static int local; }", {"kName"}),
        ("namespace a {\n  namespace {\n    int twice(int x) { return x; }\n  }\n}", {"twice"}),
        ("__attribute__((constructor)) static void start(void) {}", {"start"}),
        ("struct Param : Base<Param> { int size; };\nstruct Declared;", {"Param"}),
        ("template <class T> inline T most(T a) { return a; }\nint A::b() const {}", {"most"}),
        ("// static int old;\nREGISTER(add).set([] { return 1; });", set()),
    ],
)
def test_names_that_another_unit_may_have_too(text, names):
    assert Scope.of(text).private_names == names


def test_a_macro_before_an_include_keeps_a_unit_apart():
    assert Scope.of('#define IMPLEMENTATION\n#include "a.h"\n').configures_headers
    assert not Scope.of('#include "a.h"\n#define SIZE 1\n').configures_headers


def test_what_a_merged_file_read_is_shared_out_among_its_units(tmp_path):
    texts = {"a.cc": '#include "lib/a.h"', "b.cc": "#include NAMED", "a.h": "#include <deep.h>"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    own = share_out_reads(tmp_path, ["a.cc", "b.cc"], [*texts, "deep.h", "named.h"])
    assert own == {"a.cc": {"a.cc", "a.h", "deep.h", "named.h"}, "b.cc": {"b.cc", "named.h"}}
