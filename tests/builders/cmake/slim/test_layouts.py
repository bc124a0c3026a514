"""Learning and one slim build, on each kind of target that CMake has."""

import shutil
from dataclasses import replace

import pytest

from bisector.builders import builder_for
from bisector.builders.cmake.slim.attempts import Slim
from bisector.context import Context, Options
from bisector.environment.provider import Environments
from bisector.model import Grade, Outcome, Target
from bisector.probe.executor import Probe
from bisector.probe.workspace import Workspace
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.operators import NAMES, SHARED, SIGNATURE, Library, operator, paths
from tests.support.running import Recorder

UNUSED = paths(*NAMES) - paths("conv")
HIDDEN = "co''nv"
SOURCES = "file(GLOB sources lib/*.c)\nadd_executable(app main.c)\n"
OBJECTS = SOURCES + "add_library(ops OBJECT ${sources})\n"
LAYOUTS = {
    "objects as a library": OBJECTS + "target_link_libraries(app ops)",
    "objects on the link line": OBJECTS + "target_link_libraries(app $<TARGET_OBJECTS:ops>)",
    "static": SOURCES
    + "add_library(ops STATIC ${sources})\n"
    + "target_link_libraries(app -Wl,--whole-archive ops -Wl,--no-whole-archive)",
}


def learn_and_slim(
    library, script='"$BISECTOR_BUILD/app" $1 | grep result || true', more=(), **build
):
    """Learn at a bad commit, then build a good one in which no unused operator compiles.

    The repro hides what it misses, and its text does not name that, so the files must be guessed.
    """
    bad = library.change(operator("conv", "1"))
    good = library.change(operator("conv") | dict.fromkeys(UNUSED, "#error compiled\n"))
    source = {"repo": str(library.done()), "good": good, "bad": bad}
    repro = {"command": ["sh", "-c", f"set -- {HIDDEN}; {script}"], "signatures": SIGNATURE}
    recipe = recipe_from({"source": source, "repro": repro, "build": build})
    with Context(Cache(library.home / "cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        learning = Slim(frozenset({*paths(*NAMES), *more}), expected=Outcome.BUG)
        learned = workspace.probe(Probe(Target(bad), Grade.QUICK, shortcut=learning))
        assert learned.observation.outcome is Outcome.BUG
        # From a clean folder, where no object of the fuller build can stand in.
        probe = Probe(
            Target(good), Grade.SLIM_PROOF, shortcut=Slim(learned.feedback.correction.excluded)
        )
        slim = workspace.probe(probe)
        assert (slim.observation.outcome, slim.observation.slim) == (Outcome.PASS, True), (
            slim.output
        )
        return learned.feedback.correction.excluded, (workspace.folder / "build/app").read_bytes()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_kinds_of_library(tmp_path, layout):
    assert learn_and_slim(Library(tmp_path, LAYOUTS[layout]))[0] == UNUSED


def test_several_programs_and_spaces_in_paths(tmp_path):
    targets = f"""{SHARED}
add_executable(other "more tools/an other.c")
add_executable(maker "more tools/the maker.c")
add_custom_command(OUTPUT made.c COMMAND maker > made.c DEPENDS maker)
target_sources(app PRIVATE made.c)
"""
    files = {
        "more tools/an other.c": "int main(void) { return 0; }\n",
        "more tools/the maker.c": 'int puts(const char*); int main(void) { puts("int m;"); }\n',
    }
    excluded, _ = learn_and_slim(Library(tmp_path / "my home", targets, files), more=files)
    assert excluded == UNUSED | {"more tools/an other.c"}


def test_without_mold(tmp_path, monkeypatch):
    found = Environments.toolchain
    monkeypatch.setattr(
        Environments, "toolchain", lambda *args, **_: replace(found(*args), mold=None)
    )
    excluded, program = learn_and_slim(Library(tmp_path))
    assert excluded == UNUSED
    assert b"mold " not in program


def test_what_a_recipe_demands_stays(tmp_path):
    library = Library(tmp_path, files={"lib/fast.c": "int fast_path;\n"})
    demands = [{"symbol": "fast_path", "file": "libops.so"}]
    excluded, _ = learn_and_slim(library, more=["lib/fast.c"], require=demands)
    assert excluded == UNUSED


def test_a_repro_that_uses_up_a_configured_file(tmp_path):
    library = Library(tmp_path, SHARED + "configure_file(main.c ticket COPYONLY)")
    script = 'cd "$BISECTOR_BUILD" && rm ticket && ./app $1 | grep result || true'
    assert learn_and_slim(library, script)[0] == UNUSED


def test_a_trials_static_library_holds_no_objects(tmp_path):
    library = Library(tmp_path, LAYOUTS["static"])
    # On a thin archive this shows the bug without any operator, so learning drops even `conv`.
    script = f'head -c 7 "$BISECTOR_BUILD/libops.a" | grep -q thin && echo {SIGNATURE}; '
    bad = library.change(operator("conv", "1"))
    source = {"repo": str(library.done()), "good": library.first, "bad": bad}
    command = ["sh", "-c", f'{script} "$BISECTOR_BUILD/app" {HIDDEN} | grep result || true']
    repro = {"command": command, "signatures": SIGNATURE}
    recipe = recipe_from({"source": source, "repro": repro, "build": {}})
    with Context(Cache(library.home / "cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        learning = Slim(frozenset(paths(*NAMES)), expected=Outcome.BUG)
        learned = workspace.probe(Probe(Target(bad), Grade.QUICK, shortcut=learning))
        assert learned.feedback.correction.excluded == paths(*NAMES)
        slim = Slim(UNUSED)
        kept = workspace.probe(Probe(Target(library.first), Grade.QUICK, shortcut=slim))
        assert (kept.observation.outcome, kept.observation.slim) == (Outcome.PASS, True)


@pytest.mark.skipif(not shutil.which("mold"), reason="GNU ld may not list a link's inputs")
def test_a_slim_build_after_a_whole_one_does_not_compile_the_last_links_inputs(tmp_path):
    # CMake must try the compiler, or it does not find out what the linker can do.
    lists = "cmake_minimum_required(VERSION 3.21)\nproject(ops C)\n" + SHARED
    library = Library(tmp_path, files={"CMakeLists.txt": lists})
    later = library.change(dict.fromkeys(UNUSED, "#error compiled\n") | operator("conv", "1"))
    source = {"repo": str(library.done()), "good": library.first, "bad": later}
    repro = {"command": ["$BISECTOR_BUILD/app", "conv"], "signatures": SIGNATURE}
    options = {f"CMAKE_{kind}_LINKER_FLAGS": "-fuse-ld=mold" for kind in ("EXE", "SHARED")}
    recipe = recipe_from({"source": source, "repro": repro, "build": {"options": options}})
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        workspace.probe(Probe(Target(library.first), Grade.QUICK))
        assert "--dependency-file" in (workspace.folder / "parked/build.ninja").read_text()
        request = workspace.check_out(Probe(Target(later), Grade.QUICK, shortcut=Slim(UNUSED)))
        build = builder_for(context, recipe).build(request)
    assert (build.run.outcome, build.is_slim) == (Outcome.BUG, True)
    assert "#error" not in build.effort.log
