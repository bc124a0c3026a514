"""Whole searches over simulated histories."""

from statistics import fmean, median

import pytest

from benchmarks.calibration import speed_up
from benchmarks.simulation import World, search
from bisector.search.decide import assess
from bisector.search.line import Line, Tally


def named(outcome):
    return outcome.answer.verdict, outcome.answer.first, outcome.answer.last


@pytest.mark.parametrize("culprit", [1, 2, 37, 64, 126, 127])
def test_a_deterministic_bug_costs_halving_and_a_few_reruns(culprit):
    outcome = search(World(128, [culprit]))
    assert named(outcome) == ("found", culprit, culprit)
    assert len(outcome.tallies) <= 10
    assert outcome.runs <= 35


def test_a_flaky_bug_costs_reruns_rather_than_builds_and_its_rate_is_learned():
    culprits = [9, 40, 77, 100, 120]
    outcomes = [search(World(128, [c], bad_rate=0.2), seed=c) for c in culprits]
    assert [named(outcome) for outcome in outcomes] == [("found", c, c) for c in culprits]
    assert median(len(outcome.tallies) for outcome in outcomes) <= 13
    assert fmean(outcome.answer.bad_rate for outcome in outcomes) == pytest.approx(0.2, abs=0.06)


def test_false_alarms_are_learned():
    outcome = search(World(128, [50], bad_rate=0.5, good_rate=0.1), seed=1)
    assert named(outcome) == ("found", 50, 50)
    assert outcome.answer.good_rate > 0.03


def test_a_bug_that_never_shows_is_given_up_on_without_building_more():
    outcome = search(World(128, []))
    assert outcome.answer.verdict == "all-good"
    assert set(outcome.tallies) == {0, 127}
    assert 100 <= outcome.runs <= 150


@pytest.mark.parametrize("kind", ["broken", "skipped"])
@pytest.mark.parametrize("culprit", [300, 450, 700])
def test_a_long_stretch_gives_its_candidates_without_being_crawled(kind, culprit):
    outcome = search(World(1000, [culprit], **{kind: range(300, 700)}))
    assert named(outcome) == ("range", 300, 700)
    assert len(outcome.tallies) <= 40


@pytest.mark.parametrize("culprit", [299, 701])
def test_a_culprit_next_to_a_stretch_is_found(culprit):
    outcome = search(World(1000, [culprit], broken=range(300, 700)))
    assert named(outcome) == ("found", culprit, culprit)
    assert len(outcome.tallies) <= 30


def test_an_island_in_a_stretch_is_found():
    broken = {*range(100, 610), *range(700, 900)}
    assert named(search(World(1000, [650], broken=broken))) == ("found", 650, 650)


def test_untestable_ends_are_replaced():
    outcome = search(World(200, [90], broken={*range(40), *range(170, 200)}))
    assert named(outcome) == ("found", 90, 90)


def test_a_line_that_never_builds_is_sampled_and_given_up_on():
    outcome = search(World(1000, [5], broken=range(1000)))
    assert outcome.answer.verdict == "untestable"
    assert len(outcome.tallies) <= 35


@pytest.mark.parametrize("seed", range(4))
def test_other_failures_at_random_hide_nothing(seed):
    assert named(search(World(64, [20], other_rate=0.3), seed)) == ("found", 20, 20)


def test_single_runs_that_hint_at_a_revert_are_followed_up():
    seen = {0: Tally(passes=1), 30: Tally(bugs=1), 60: Tally(passes=1), 127: Tally(bugs=1)}
    outcome = search(World(128, [20, 50, 90]), line=Line(128, seen, True))
    assert named(outcome) == ("found", 90, 90)
    assert outcome.answer.other_changes == ((0, 30, True), (30, 60, False))


CHECKS = [([1], "found"), ([], "all-good"), ([0], "all-bad"), ([0, 1], "reversed")]


@pytest.mark.parametrize(("changes", "verdict"), CHECKS)
def test_checking_a_deterministic_pair_is_cheap(changes, verdict):
    line = Line(2, {}, True, known_bad=Tally(bugs=10), known_good=Tally(passes=10))
    outcome = search(World(2, changes), line=line)
    assert outcome.answer.verdict == verdict
    assert outcome.runs <= 6


@pytest.mark.parametrize(("changes", "verdict"), CHECKS)
@pytest.mark.parametrize("seed", range(3))
def test_checking_a_flaky_pair_ends_and_confirms_only_a_true_change(changes, verdict, seed):
    line = Line(2, {}, True, known_bad=Tally(12, 28), known_good=Tally(passes=60))
    outcome = search(World(2, changes, bad_rate=0.3), seed, line=line)
    assert outcome.answer.verdict != "open"
    assert (outcome.answer.verdict == "found") == (verdict == "found")


@pytest.mark.parametrize("rate", [1.0, 0.5, 0.1])
def test_the_forecast_is_within_a_factor_of_two(rate):
    bugs = round(40 * rate)
    line = Line(128, {}, True, known_bad=Tally(bugs, 40 - bugs), known_good=Tally(passes=80))
    forecast = assess(line, 0.99)
    outcomes = [search(World(128, [c], bad_rate=rate), c, line=line) for c in (11, 70, 99)]
    assert 0.5 < forecast.runs_needed / fmean(o.runs for o in outcomes) < 2
    assert forecast.builds_needed == pytest.approx(fmean(len(o.tallies) for o in outcomes), abs=2)


def test_more_workers_finish_sooner_on_the_simulated_clock():
    sooner = speed_up(searches=3)
    assert sooner["3 workers"] >= 1.6
    assert sooner["7 workers"] >= 2.2
