"""The search on literal verdict lists."""

import numpy as np
import pytest

from bisector.search.decide import MOST_RUNS, Prices, assess, choose, is_useless
from bisector.search.line import Line, Tally

SEEN = {
    "g": Tally(passes=6),
    "b": Tally(bugs=6),
    "x": Tally(broken=True),
    "s": Tally(other=3),
}


def line_of(verdicts, bug_is_new=True, **more):
    """g good, b bad, x does not build, s only other failures, and . untried."""
    tallies = {position: SEEN[mark] for position, mark in enumerate(verdicts) if mark != "."}
    return Line(len(verdicts), tallies, bug_is_new, **more)


def next_probe(line, pending=(), build=100.0):
    prices = np.full(line.size, build)
    prices[list(line.tallies)] = 0
    return choose(line, Prices(1.0, prices), 0.99, pending)


@pytest.mark.parametrize(
    ("verdicts", "bug_is_new", "expected"),
    [
        ("gb", True, ("found", 1, 1)),
        ("g..gb...b", True, ("found", 4, 4)),
        ("b.....bg", False, ("found", 7, 7)),
        ("gxgbxxb", True, ("found", 3, 3)),
        ("xxgb", True, ("found", 3, 3)),
        ("ggxbb", True, ("range", 2, 3)),
        ("g.gxsxb.b", True, ("range", 3, 6)),
        ("bbssg", False, ("range", 2, 4)),
        ("xxbbb", True, ("range", 1, 2)),
        ("xbb", True, ("range", 1, 1)),
    ],
)
def test_names_exactly_the_possible_culprits(verdicts, bug_is_new, expected):
    line = line_of(verdicts, bug_is_new)
    answer = assess(line, 0.99)
    assert (answer.verdict, answer.first, answer.last) == expected
    assert answer.confidence >= 0.99
    assert next_probe(line) is None


@pytest.mark.parametrize(
    ("verdicts", "bug_is_new", "expected"),
    [
        ("b...b", True, "all-bad"),
        ("b...b", False, "all-bad"),
        ("b...g", True, "reversed"),
        ("g...b", False, "reversed"),
        ("xsx", True, "untestable"),
        ("gx", True, "untestable"),
        ("g...g", True, "open"),  # six passes do not rule out a flaky bug
        ("g.b", True, "open"),
        (".....", True, "open"),
    ],
)
def test_says_when_there_is_no_culprit_to_name(verdicts, bug_is_new, expected):
    assert assess(line_of(verdicts, bug_is_new), 0.99).verdict == expected


def test_ends_that_both_fail_now_and_then_are_not_called_good():
    line = Line(9, {0: Tally(100, 1900), 8: Tally(100, 1900)}, True)
    assert assess(line, 0.99).verdict == "all-bad"


def test_the_end_that_should_fail_is_tried_first_and_then_the_other():
    assert next_probe(line_of(".........")) == 8
    assert next_probe(line_of(".........", bug_is_new=False)) == 0
    assert next_probe(line_of("........b")) == 0
    assert next_probe(line_of("g.......b")) == 4


def test_given_ends_are_not_built():
    assert next_probe(line_of(".........", ends_known=True)) == 4


def test_a_given_end_that_does_not_build_is_not_tried_again():
    assert next_probe(line_of("g.x", ends_known=True)) == 1
    assert next_probe(line_of("xx", ends_known=True)) is None


@pytest.mark.parametrize(
    ("start", "expected"), [("x", 1), ("xx", 3), ("xx.x", 7), ("xx.s...x", 15)]
)
def test_an_untestable_end_gallops_inwards(start, expected):
    assert next_probe(line_of(start.ljust(39, ".") + "b")) == expected


def test_a_lone_testable_revision_is_not_rerun():
    assert next_probe(line_of("xx.g")) == 2


def test_nothing_more_is_built_until_the_bug_has_shown():
    assert next_probe(line_of("g.......g"), build=0.0) in (0, 8)


def test_one_other_failure_is_retried_and_is_no_evidence():
    line = line_of("g.b")
    retried = Line(3, {**line.tallies, 1: Tally(other=1)}, True)
    assert next_probe(retried) == 1
    assert np.array_equal(assess(retried, 0.99).belief, assess(line, 0.99).belief)


def test_a_repro_known_for_other_failures_gets_more_tries():
    tallies = {0: Tally(passes=3), 1: Tally(other=3)}
    assert next_probe(Line(2, tallies, True)) is None
    assert next_probe(Line(2, tallies, True, known_bad=Tally(bugs=5, other=5))) == 1


def test_a_build_at_hand_is_preferred_to_the_middle():
    line = line_of("g" + "." * 99 + "b")
    prices = np.full(line.size, 1000.0)
    prices[[0, 30, 100]] = 0
    assert choose(line, Prices(1.0, prices), 0.99) == 30


def test_weights_steer_but_are_no_evidence():
    weights = np.array([0, 1, 1, 1, 1, 1, 1e2, 1, 1])
    assert next_probe(line_of("g.......b", weights=weights)) in (5, 6)
    assert assess(line_of("g.......b", weights=weights), 0.99).verdict == "open"
    barely_run = {**line_of("g.......b").tallies, 5: Tally(passes=1), 6: Tally(bugs=1)}
    flaky = {"known_bad": Tally(10, 10), "known_good": Tally(passes=50)}
    assert assess(Line(9, barely_run, True, weights, **flaky), 0.99).verdict == "open"
    weights[2] = 0
    assert assess(line_of("ggb.....b", weights=weights), 0.99).first == 2


@pytest.mark.parametrize(
    ("verdicts", "bug_is_new", "first", "others"),
    [
        ("g.b..g.gb.b", True, 8, ((0, 2, True), (2, 5, False))),
        ("b.g..b.bg.g", False, 8, ((0, 2, False), (2, 5, True))),
        ("g.gb..b..g", True, 3, ((6, 9, False),)),
    ],
)
def test_the_newest_change_is_named_and_the_others_reported(verdicts, bug_is_new, first, others):
    many = {p: tally + tally for p, tally in line_of(verdicts).tallies.items()}
    answer = assess(Line(len(verdicts), many, bug_is_new), 0.99)
    assert (answer.verdict, answer.first, answer.other_changes) == ("found", first, others)


def test_workers_divide_the_line_between_them():
    line, pending = line_of("g" + "." * 799 + "b"), []
    for _ in range(7):
        pending.append(next_probe(line, pending))
    assert sorted(pending) == pytest.approx(range(100, 800, 100), abs=20)


def test_a_probe_is_useless_once_its_part_is_ruled_out():
    line = line_of("g...g...b...b")
    assert [is_useless(line, p, 0.99) for p in (2, 6, 10)] == [True, False, True]
    assert is_useless(line_of("g..gb"), 1, 0.99)


def test_rates_that_cannot_be_told_apart_are_given_up_on():
    def close(runs):
        return Line(2, {0: Tally(runs * 58 // 1000, runs), 1: Tally(runs * 70 // 1000, runs)}, True)

    assert next_probe(close(MOST_RUNS // 4)) is not None
    assert next_probe(close(MOST_RUNS // 2)) is None
    assert assess(close(MOST_RUNS // 2), 0.99).verdict == "open"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((1, {}, True), "two ends"),
        ((3, {3: Tally()}, True), "outside"),
        ((3, {}, True, np.ones(2)), "2 weights for 3"),
        ((2, {}, True, np.array([1, np.nan])), "finite"),
    ],
)
def test_a_malformed_line_is_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        Line(*arguments)


@pytest.mark.parametrize("confidence", [0, 1, 99])
def test_an_impossible_confidence_is_refused(confidence):
    with pytest.raises(ValueError, match="between 0 and 1"):
        assess(line_of("gb"), confidence)
