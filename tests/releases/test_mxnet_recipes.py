"""What can be checked of MXNet's recipes without its source."""

import csv
import re
import subprocess
from pathlib import Path

import pytest

from bisector.recipe.loading import load_recipe
from bisector.releases.wheels import tag_of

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
