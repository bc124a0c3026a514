"""The five real reports, through the command."""

import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from bisector.cli.new import new
from bisector.recipe.loading import load_recipe

REPORTS = Path(__file__).resolve().parents[3] / "shared" / "reports"
pytestmark = pytest.mark.skipif(not REPORTS.is_dir(), reason=f"{REPORTS} is absent")

# issue: the repro's file, its first and last line, what the bug prints, a frame, what is said
EXPECTED = {
    "10994": (
        ("repro.py", "def test_hybrid_static_memory():", "print(e)"),
        "corrupted double-linked list",
        "mxnet::op::MKLDNNPoolingGradCompute",
        ["indentation", "mx, gluon, assert_almost_equal", "never calls", "no network"],
    ),
    "13710": (
        ("repro.py", "import numpy as np", "trans(image, box)"),
        "malloc(): memory corruption: 0x0000000001",
        "mxnet::op::BipartiteMatchingForward",
        ["indentation", "python 2.7.5, mxnet 1.3.0", "imports gluoncv."],
    ),
    "14440": (
        ("repro.py", "import os", "time.sleep(5)"),
        "Segmentation fault: 11",
        "mxnet::GetWeights",
        ["indentation", "mxnet 1.2.1, numpy 1.14.2", " 1.4 "],
    ),
    "16143": (
        ("repro.c", "#include <stdio.h>", "}"),
        "[01:02:03] src/ndarray/ndarray.cc:1: Check failed: !IsMKLDNNData() Other advice",
        "mxnet::op::MKLDNNDeconvolutionBackward",
        ["headers and libraries"],
    ),
    "MXNET-396": (
        None,
        "Segmentation fault: 11",
        "mxnet::NDArray::GetMKLDNNData",
        ["only names a test, test_module.py::test_forward_reshape", "MXNET_TEST_SEED"],
    ),
}


@pytest.mark.parametrize("issue", EXPECTED)
def test_draft(issue, tmp_path):
    code, printed, frame, said = EXPECTED[issue]
    app = typer.Typer()
    app.command()(new)
    options = ["--from-report", str(REPORTS / f"{issue}.txt"), "--recipes", str(tmp_path)]
    result = CliRunner().invoke(app, [issue, *options], catch_exceptions=False)

    assert result.exit_code == 0
    for words in said:
        assert words in " ".join(result.output.split())
    recipe = load_recipe(tmp_path / issue)
    assert issue in recipe.url
    assert recipe.releases.package == "mxnet-mkl"
    assert frame in recipe.hints.functions
    assert not [name for name in recipe.hints.functions if re.match("_Z|std::|dmlc::", name)]
    assert re.search("|".join(recipe.repro.signatures), printed)
    assert not re.search("|".join(recipe.repro.signatures), "ImportError: no module; Ok!")
    repros = list((tmp_path / issue).glob("repro.*"))
    if code:
        lines = repros[0].read_text().splitlines()
        assert (repros[0].name, lines[0], lines[-1]) == code
        assert str(repros[0]) in recipe.repro.command + recipe.repro.prepare
    else:
        assert not repros
        assert recipe.repro.pytest == ["test_module.py::test_forward_reshape"]
