"""Every scenario with every question and every builder, and the first of the generator's seeds.

`python -m benchmarks.matrix --replay NAME` shows any of them in full.
"""

from functools import cache

import pytest

from tests.matrix.cells import QUICK_CELLS
from tests.matrix.generator import generate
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


@pytest.mark.parametrize("cell", QUICK_CELLS)
def test_simulated(cell, story_of, tmp_path):
    check_cell(cell, story_of, tmp_path, is_real=False)


@pytest.mark.parametrize("cell", REAL_CELLS)
def test_for_real(cell, story_of, tmp_path):
    check_cell(cell, story_of, tmp_path, is_real=True)


def grade_seed(seed, home):
    story, setup = generate(seed, home)
    return grade(story, setup, search(story, setup, home, seed=seed))


@pytest.mark.parametrize("seed", [*range(6), 160, 197, 499, 586, 687])
def test_a_generated_search_blames_nobody_else(seed, tmp_path):
    assert grade_seed(seed, tmp_path) not in WRONG


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(387, id="a flaky test passes the first whole runs"),
        pytest.param(740, id="a stale build points at a commit that a merge partly drops"),
        pytest.param(914, id="another test never passes, and the good end is untestable"),
        pytest.param(1107, id="an earlier cause is repaired on a branch that is merged late"),
        pytest.param(1129, id="an earlier cause is reverted on a branch that is merged late"),
        pytest.param(2147, id="an earlier step in a noisy number is repaired"),
        pytest.param(2503, id="an earlier step in a number is reverted, and builds are stale"),
        pytest.param(2649, id="an earlier cause behind an untestable good end is reverted"),
        pytest.param(
            3118, id="an earlier cause is repaired on a side branch, and no revert may be tried"
        ),
        pytest.param(3862, id="only quick builds, which are later doubted, have shown the repair"),
        pytest.param(4203, id="a repair lasts for one commit, and no revert may be tried"),
        pytest.param(4247, id="the same, with runs side by side"),
        pytest.param(4567, id="a flaky bug passes once on the way back to a good end"),
        pytest.param(4949, id="the same, and a proof is overturned before that shows"),
        pytest.param(4141, id="the good end prints the wrong output now and then"),
        pytest.param(4956, id="a second build of the good end prints the wrong output once"),
        pytest.param(5177, id="stale builds show no change among a submodule's commits"),
        pytest.param(6829, id="an earlier cause beside an untestable good end is briefly repaired"),
        pytest.param(7031, id="stale builds keep an earlier cause through its repair"),
        pytest.param(611, id="a line of output goes back and forth, and is no counter"),
    ],
)
def test_the_planted_commit_is_named_although(seed, tmp_path):
    assert grade_seed(seed, tmp_path) is Verdict.RIGHT


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(347, id="an earlier range is repaired, and its revert conflicts"),
        pytest.param(780, id="a candidate of an earlier range is reverted by a skipped commit"),
        pytest.param(2292, id="a fix is undone and made again where other failures hide it"),
        pytest.param(2663, id="the bad end is untestable, and another failure precedes it"),
        pytest.param(2722, id="the bad end is untestable, and merges the repair of a failure"),
        pytest.param(6077, id="the bad end is untestable, and merged branches undo the fix"),
        pytest.param(6665, id="the bad end is untestable, and a flaky failure comes back late"),
        pytest.param(3498, id="other failures, each seen once, hide a repair and the next cause"),
        pytest.param(4471, id="the bad end is untestable, and another failure follows a revert"),
        pytest.param(4770, id="the bad end is untestable, and only another failure is seen to go"),
        pytest.param(100651, id="the bad end is untestable, and another failure hides the bug"),
        pytest.param(113850, id="samples show a change undone, which shortens the axis"),
        pytest.param(5777, id="a merge moves a submodule, and its branch passes once by luck"),
        pytest.param(7531, id="false alarms among other failures, and none yet at a good commit"),
        pytest.param(7751, id="the commit that undoes an earlier fix stops building"),
        pytest.param(849, id="the test is skipped at the good end"),
    ],
)
def test_the_range_holds_the_planted_commit_although(seed, tmp_path):
    assert grade_seed(seed, tmp_path) is Verdict.RANGE
