"""What can be checked of MXNet's recipes without its source."""

import csv
import re
import subprocess
from pathlib import Path

import pytest

from bisector.builders.cmake.patterns import Patterns
from bisector.builders.wheel import tag_of
from bisector.recipe.loading import load_recipe
from tests.support import mxnet
from tests.support.history import History, Pin
from tests.support.projects import build_and_run

RECIPES = Path(__file__).parents[2] / "recipes"
SHARED = RECIPES.parents[1] / "shared"
REPORTED = ["10994", "13710", "14440", "16143", "MXNET-396"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} is not there")


def matches(issue, text):
    signatures = load_recipe(RECIPES / issue).repro.signatures
    return any(re.search(signature, text, re.MULTILINE) for signature in signatures)


def table(name):
    with (SHARED / "mxnet-history" / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="module")
def recipe():
    return load_recipe(RECIPES / "10994")


@needs_shared
@pytest.mark.parametrize("issue", REPORTED)
def test_the_signatures_match_the_report(issue):
    assert matches(issue, (SHARED / "reports" / f"{issue}.txt").read_text())


@pytest.mark.parametrize("issue", [*REPORTED, "10994-gradient"])
def test_no_signature_matches_an_echoed_line_or_another_failure(issue):
    (repro,) = (RECIPES / issue).glob("repro.*")
    echoed = "".join(f"    {line.strip()}\n" for line in repro.read_text().splitlines())
    assert not matches(issue, echoed)
    assert not matches(issue, "Check failed: in_shape->size() == 3U\nFatal Python error: Aborted")


@needs_shared
def test_every_era_and_tag_is_in_the_history(recipe):
    commits = {row["commit"] for row in table("commits.tsv")}
    bounds = {bound for era in recipe.build.eras for bound in (era.since, era.until) if bound}
    assert bounds <= commits
    tags = {tag_of(recipe.releases, release) for release in recipe.releases.versions}
    assert tags >= {row["release"] for row in table("releases.tsv")}


@needs_shared
def test_nothing_that_a_build_reads_is_excluded(recipe):
    read = {path for row in table("units.tsv") for path in (row["source"], *row["reads"].split())}
    excluded = tuple(f"{folder}/" for folder in recipe.source.exclude)
    assert [path for path in read if f"{path}/".startswith(excluded)] == []


@needs_shared
def test_the_list_of_unneeded_sources_agrees_with_the_measured_builds(recipe):
    units = table("units.tsv")
    seconds = {row["source"]: float(row["cpu_seconds"]) for row in units}
    left_out = Patterns.read(recipe.build.unneeded).select(seconds.keys(), "2019-01-15")
    spared_in_2018 = set((SHARED / "mxnet-history/unneeded-10994.txt").read_text().split())
    always_needed = {row["source"] for row in units if row["needed"] == "1"} - spared_in_2018
    # Those with GPU code alone are empty in a build for the CPU.
    assert {source for source in left_out & always_needed if seconds[source]} == set()
    assert sum(seconds[source] for source in left_out) > 0.55 * sum(seconds.values())
    called = ["nn/pooling", "nn/convolution", "nn/deconvolution", "contrib/bounding_box"]
    assert left_out.isdisjoint(f"src/operator/{name}.cc" for name in called)


@pytest.mark.parametrize(
    ("source", "symbol", "is_proven"),
    [
        ("src/operator/nn/mkldnn/mkldnn_base.cc", "_ZNK5mxnet7NDArray13GetMKLDNNDataEv", True),
        ("src/operator/nn/mkldnn/mkldnn_base.cc", "_ZNK5mxnet7NDArray8SetTBlobEv", False),
        ("src/operator/mkl/mkl_memory.cc", "_ZNK5mxnet7NDArray8SetTBlobEv", True),
    ],
    ids=["with MKLDNN", "dropped silently", "from before MKLDNN"],
)
def test_the_proof_of_mkldnn(recipe, tmp_path, source, symbol, is_proven):
    (tmp_path / "build.ninja").write_text(f"build unit.o: CXX {source}\n")
    (tmp_path / "libmxnet.so").write_text(f"\0{symbol}\0")
    (proof,) = recipe.build.require
    assert (subprocess.run(proof.command, cwd=tmp_path).returncode == 0) == is_proven


@pytest.mark.parametrize("issue", [*REPORTED, "10994-gradient"])
def test_no_era_needs_the_network(issue):
    build = load_recipe(RECIPES / issue).build
    assert not any(settings.downloads for settings in [build, *build.eras])


def test_a_bug_that_no_release_fixes_is_followed_no_further_than_the_last():
    recipe = load_recipe(RECIPES / "10994-gradient")
    assert recipe.source.newest == tag_of(recipe.releases, recipe.releases.versions[-1])


@pytest.mark.parametrize(
    ("folder", "script"),
    [("3rdparty/mkldnn", "cmake/MklDnn.cmake"), ("mkl-dnn", "cmake/DownloadMKLML.cmake")],
)
def test_the_replacements_end_the_download_and_the_abort(recipe, tmp_path, folder, script):
    mkldnn = History(tmp_path / "mkldnn")
    pin = mkldnn.commit(files={"src/cpu/jit_generator.hpp": mxnet.CACHE_SIZE_THAT_THROWS})
    lists = f"""
    cmake_minimum_required(VERSION 3.16)
    project(app CXX)
    include({script})
    add_executable(app main.cc)
    """
    main = f"""
    #include <cstdio>
    #include "{folder}/src/cpu/jit_generator.hpp"
    int main() {{ for (int level = 1; level < 5; level++) printf("%u ", get_cache_size(level)); }}
    """
    app = History(tmp_path / "app")
    files = {"CMakeLists.txt": lists, "main.cc": main, script: mxnet.DOWNLOAD_OF_MKLML}
    app.commit(files=files | {folder: Pin(str(mkldnn.done()), pin)})
    download, abort = (replacement.model_dump() for replacement in recipe.build.replacements)

    assert build_and_run(tmp_path, app)[0].outcome == "untestable"
    assert "Xbyak::Error" in build_and_run(tmp_path, app, replacements=[download])[0].output
    run = build_and_run(tmp_path, app, replacements=[download, abort])[0]
    assert run.output == "32000 512000 1024000 0 "
