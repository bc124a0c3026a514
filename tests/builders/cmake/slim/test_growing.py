"""Searches that start from a recipe's list or from nothing, and pay for a surprise once."""

import pytest

from bisector.builders import builder_for
from bisector.builders.cmake.slim.attempts import Slim
from bisector.context import Context, Options
from bisector.model import Grade, Outcome, Target
from bisector.probe.executor import Probe
from bisector.probe.workspace import Workspace
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache
from tests.support.operators import NAMES, SIGNATURE, Library, operator, paths
from tests.support.running import Recorder, bisector


def test_a_recipes_list_corrects_itself_and_is_exported(tmp_path):
    helper = {"lib/helper.c": "int checked_shape(void) { return 0; }\n"}
    declared = "int checked_shape(void);"
    library = Library(tmp_path, files=helper | operator("conv", "checked_shape()", declared))
    culprit = library.change(operator("conv", "1 + checked_shape()", declared))
    library.change(operator("later"))
    hint = tmp_path / "unneeded.txt"
    hint.write_text(
        "# Wrong about main.c, conv.c and helper.c.\n*.c\n!lib/registry.c\n!lib/add.c\n"
    )
    finding = library.bisect("conv", slim="auto", build={"unneeded": str(hint)})
    assert (finding.commit, finding.proof) == (culprit, "whole")
    assert library.searched_whole() == set()

    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f"""
        source = {{ repo = "library", good = "main~2", bad = "main" }}
        repro = {{ command = ["$BISECTOR_BUILD/app", "conv"], signatures = ["{SIGNATURE}"] }}
        build = {{ unneeded = "unneeded.txt" }}
    """)
    lines = bisector(tmp_path, "unneeded", "--recipe", recipe, status=0).stdout.splitlines()
    assert lines[1:4] == ["*.c", "!lib/registry.c", "!lib/add.c"]
    assert lines[4:] == ["!lib/conv.c", "!lib/helper.c", "!main.c"]
    lines = bisector(tmp_path, "unneeded", cwd=library.folder, status=0).stdout.splitlines()
    assert paths(*NAMES) - paths("conv", "add") <= set(lines) <= {lines[0], *paths(*NAMES, "later")}


def test_there_is_nothing_to_export_before_a_search(tmp_path):
    done = bisector(tmp_path, "unneeded", "--repo", Library(tmp_path).done(), status=2)
    assert (done.stdout, "No slim build" in done.stderr) == ("", True)


def test_a_failure_that_a_whole_build_has_shown_is_believed_on_slim_ones(tmp_path):
    library = Library(tmp_path)
    aborts = '(puts("no cache sizes"), exit(3), 0)', "int puts(const char*); void exit(int);"
    broken = {
        library.change(operator("conv", aborts[0], f"{aborts[1]} int step{step};"))
        for step in range(3)
    }
    library.change(operator("conv", "1"))
    finding = library.bisect("conv")
    assert finding.status == "range"
    assert broken <= {row.revision for row in library.result.evidence}
    assert sum("all other files" in line for line in library.said) == 1


@pytest.mark.parametrize(
    ("before", "after", "signatures"),
    [
        ('try_call("sort", 0)', "1", [SIGNATURE]),
        ('try_call("sort", 1)', "1", []),
    ],
    ids=["hides the bug", "looks like the bug"],
)
def test_runs_on_a_list_that_silently_lacks_a_file_stop_counting(
    tmp_path, before, after, signatures
):
    library = Library(tmp_path, files=operator("conv", before))
    library.change(operator("conv", before, "int faster;"))
    culprit = library.change(operator("sort", after))
    library.change(operator("conv", before, "int fastest;"))
    finding = library.bisect("conv", signatures=signatures, options={"slim_proof": True})
    assert (finding.commit, finding.warnings) == (culprit, [])
    assert any("sets aside" in line for line in library.said)
    assert library.excluded() == paths(*NAMES) - paths("conv", "sort")


def test_a_known_failure_still_takes_back_a_file_that_it_names(tmp_path):
    """A whole build of an older revision says `Unknown: sort` too, as it has no such operator."""
    library = Library(tmp_path, files=operator("conv", 'call("sort")'))
    source = {"repo": str(library.done()), "good": library.first, "bad": library.first}
    repro = {"command": ["$BISECTOR_BUILD/app", "conv"], "signatures": SIGNATURE}
    recipe = recipe_from({"source": source, "repro": repro, "build": {}})
    known = frozenset({"exit status 2: Unknown: sort"})
    slim = Slim(frozenset(paths("sort", "tile")), other_failures=known)
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        probed = workspace.probe(Probe(Target(library.first), Grade.QUICK, shortcut=slim))
    assert (probed.observation.outcome, probed.feedback.correction.excluded) == (
        Outcome.PASS,
        paths("tile"),
    )
