"""Delta debugging, on made-up changes."""

import random
from itertools import combinations

import pytest

from bisector.search.delta import Clue, Reducer
from bisector.search.line import Tally
from bisector.search.verdicts import has_bug


def reduce(size, causes, builds=lambda chosen: True, clue_of=lambda change: Clue()):
    tested = []

    def has_effect(chosen):
        tested.append(chosen)
        return set(causes) <= chosen if builds(chosen) else None

    reducer = Reducer(range(size), has_effect, clue_of)
    reducer.reduce()
    assert len(tested) == len(set(tested))
    return reducer, len(tested)


def together(*groups):
    return lambda chosen: all(len(chosen & set(group)) in (0, len(group)) for group in groups)


def test_any_two_of_twelve_are_found_and_nothing_else():
    for causes in combinations(range(12), 2):
        reducer, tests = reduce(12, causes)
        assert (reducer.kept, reducer.inseparable) == (list(causes), [])
        assert tests <= 16


@pytest.mark.parametrize("cause", [0, 333, 1023])
def test_one_cause_takes_a_logarithmic_number_of_tests(cause):
    reducer, tests = reduce(1024, [cause])
    assert reducer.kept == [cause]
    assert tests <= 20


def test_a_right_suspicion_saves_tests_and_a_wrong_one_changes_nothing():
    def suspecting(suspect):
        return reduce(100, [70], clue_of=lambda change: Clue(int(change == suspect)))

    assert (suspecting(70)[0].kept, suspecting(70)[1]) == ([70], 1)
    assert suspecting(5)[0].kept == [70]


@pytest.mark.parametrize("seed", range(20))
def test_pairs_that_only_build_together_are_dropped_together(seed):
    order = random.Random(seed).sample(range(12), 12)
    pairs = [order[at : at + 2] for at in range(0, 12, 2)]
    reducer, _ = reduce(12, [order[0]], together(*pairs))
    assert reducer.kept == reducer.inseparable == sorted(pairs[0])


@pytest.mark.parametrize("field", ["names", "new_names"])
def test_shared_names_separate_groups_too_large_to_guess(field):
    groups = [range(start, 60, 6) for start in range(6)]
    reducer, _ = reduce(
        60, [8], together(*groups), lambda change: Clue(**{field: frozenset([str(change % 6)])})
    )
    assert reducer.kept == list(groups[2])


def test_a_reduction_ends_when_nothing_smaller_builds():
    reducer, tests = reduce(30, [3], together(range(30)))
    assert len(reducer.kept) == len(reducer.inseparable) == 30
    assert tests < 200


def test_a_flaky_repro_takes_more_passes_to_clear_a_set():
    def passes_needed(known_bad):
        return next(
            passes
            for passes in range(1, 200)
            if has_bug(Tally(0, passes), known_bad, Tally(0, 40), 0.99) == "good"
        )

    assert passes_needed(Tally(6, 0)) <= 3
    assert 0.8 ** passes_needed(Tally(8, 32)) < 0.01
    assert has_bug(Tally(4, 6), Tally(8, 32), Tally(0, 40), 0.99) == "bad"
