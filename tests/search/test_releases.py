"""Verdicts on releases, which share the two failure rates."""

import pytest

from benchmarks.simulation import survey
from bisector.search.line import Tally
from bisector.search.verdicts import MOST_RUNS, next_to_run, verdicts


def test_a_deterministic_repro_needs_about_three_runs_a_release():
    found, tallies = survey([0, 1, 1, 1, 0, 0, 0, 0])
    assert found == ["good", "bad", "bad", "bad", "good", "good", "good", "good"]
    assert sum(tally.usable for tally in tallies) <= 3.5 * 8


@pytest.mark.parametrize("seed", range(5))
def test_a_flaky_repro_is_run_until_a_pass_means_something(seed):
    found, tallies = survey([0, 0.3, 0, 0], seed)
    assert found == ["good", "bad", "good", "good"]
    assert 0.7 ** tallies[0].passes < 0.1


def test_a_repro_that_never_fails_is_given_its_chances_and_no_more():
    assert survey([0, 0, 0]) == (["good"] * 3, [Tally(passes=16)] * 3)


def test_false_alarms_do_not_make_a_release_bad():
    tallies = [Tally(2, 28), Tally(18, 2), Tally(1, 19), Tally(19, 1), Tally(0, 9)]
    assert verdicts(tallies) == ["good", "bad", "good", "bad", "good"]


def test_an_untestable_release_is_left_alone():
    tallies = [Tally(broken=True), Tally(other=3), Tally(bugs=9), Tally(passes=9)]
    assert verdicts(tallies) == ["untestable", "untestable", "bad", "good"]
    assert next_to_run(tallies, 0.99) is None


def test_one_other_failure_is_retried():
    assert next_to_run([Tally(other=1), Tally(bugs=9), Tally(passes=9)], 0.99) == 0


def test_a_doubtful_release_has_a_limit():
    _, tallies = survey([0.12] * 4)
    assert max(tally.usable for tally in tallies) == MOST_RUNS


def test_no_releases():
    assert survey([]) == ([], [])
