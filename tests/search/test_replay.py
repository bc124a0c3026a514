"""The replay benchmark, on the recorded history where that is at hand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "mxnet-history"


def replay(*arguments):
    command = [sys.executable, "-m", "benchmarks.replay", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.skipif(not DATA.is_dir(), reason="the recorded history is not beside this checkout")
def test_every_recorded_case_is_found_for_less_than_halving_on_slim_builds():
    result = json.loads(replay("--data", DATA, "--cases", DATA / "cases.json", "--json").stdout)
    assert result["right"] == result["count"] == 8
    assert result["halving_seconds"] == 8930  # the published baseline
    assert result["slim_seconds"] < 3224
    assert 1 < result["gain_verified"] < result["gain"]
    assert 2 < result["gain_cold_verified"] < result["gain_cold"]
    assert result["gain_cold"] > 4 > result["gain"]  # Only the whole investigation merges units.


def test_missing_tables_are_a_usage_error(tmp_path):
    done = replay("--data", tmp_path, "--drawn", 1)
    assert done.returncode == 2
    assert "commits.tsv" in done.stderr
    assert "Traceback" not in done.stderr
