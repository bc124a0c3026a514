"""Every scenario with every question and every builder, and the first of the generator's seeds.

`python -m benchmarks.matrix --replay NAME` shows any of them in full.
"""

from fnmatch import fnmatch
from functools import cache

import pytest

from tests.matrix.cells import QUICK_CELLS
from tests.matrix.generator import generate
from tests.matrix.known_faults import KNOWN_FAULTS
from tests.matrix.oracle import WRONG, Verdict, grade, is_acceptable
from tests.matrix.scenarios import tell
from tests.matrix.searching import search
from tests.matrix.setups import Setup

REAL_CELLS = [
    "killed_step-script-none",
    "stale_build-signature-command",
    "killed_step-build-cmake",
    "submodule-output-none",
    "merge-number-none",
    "untestable_stretch-hand-none",
    "backport-signature-prebuilt",
]
"""These are also checked out, built and run. pytest is left to its own tests, being slow."""


def cases(names):
    def is_known(name):
        return any(fnmatch(name, pattern) for pattern in KNOWN_FAULTS)

    fault = pytest.mark.xfail(strict=True, reason="listed in known_faults.py")
    return [pytest.param(name, marks=[fault] * is_known(name)) for name in names]


@pytest.fixture(scope="module")
def story_of(tmp_path_factory):
    return cache(lambda scenario: tell(scenario, tmp_path_factory.mktemp(scenario)))


def check_cell(cell, story_of, home, *, is_real):
    scenario, question, builder = cell.split("-")
    story, setup = story_of(scenario), Setup(question, builder)
    # Only a write-up lists the evidence, which the oracle needs to judge a repaired bug.
    writes_up = is_real or builder == "none" or bool(story.repaired)

    result = search(story, setup, home, is_real=is_real, writes_up=writes_up)

    verdict = grade(story, setup, result)
    assert is_acceptable(verdict, story, setup), verdict


@pytest.mark.parametrize("cell", cases(QUICK_CELLS))
def test_simulated(cell, story_of, tmp_path):
    check_cell(cell, story_of, tmp_path, is_real=False)


@pytest.mark.parametrize("cell", REAL_CELLS)
def test_for_real(cell, story_of, tmp_path):
    check_cell(cell, story_of, tmp_path, is_real=True)


@pytest.mark.parametrize("seed", cases(map(str, [*range(8), 160, 197, 499, 586, 687])))
def test_a_generated_search_blames_nobody_else(seed, tmp_path):
    story, setup = generate(int(seed), tmp_path)

    result = search(story, setup, tmp_path, seed=int(seed))

    assert grade(story, setup, result) not in WRONG


def test_a_flaky_test_that_passes_the_first_whole_runs_is_still_searched(tmp_path):
    story, setup = generate(387, tmp_path)

    result = search(story, setup, tmp_path, seed=387)

    assert grade(story, setup, result) is Verdict.RIGHT
