"""A search that starts in the middle turns to an end only when the evidence runs up against it."""

import numpy as np
import pytest

from benchmarks.simulation import World, search
from bisector.search.decide import Prices, choose
from bisector.search.line import Line, Tally
from bisector.search.pricing import CostModel

SIZE = 129
ENDS = {0, SIZE - 1}


def trusting_search(world, **options):
    line = Line(SIZE, {}, not world.starts_bad, trusted_ends=frozenset(ENDS))
    return search(world, line=line, most_runs=500, **options)


@pytest.mark.parametrize("starts_bad", [False, True])
@pytest.mark.parametrize(("culprit", "ends"), [(1, {0}), (40, set()), (90, set()), (128, {128})])
def test_only_an_end_beside_the_culprit_is_built(culprit, ends, starts_bad):
    outcome = trusting_search(World(SIZE, [culprit], starts_bad))
    assert (outcome.answer.verdict, outcome.answer.first) == ("found", culprit)
    assert ENDS & set(outcome.tallies) == ends


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    ("world", "verdict"),
    [(World(SIZE, []), "all-good"), (World(SIZE, [], starts_bad=True), "all-bad")],
)
def test_ends_that_do_not_differ_are_noticed_after_a_few_builds(world, verdict, workers):
    outcome = trusting_search(world, workers=workers)
    assert outcome.answer.verdict == verdict
    assert set(outcome.tallies) >= ENDS
    assert len(outcome.tallies) <= (4 + 2 if workers == 1 else 12)


@pytest.mark.parametrize(("oldest_bug", "is_doubted"), [(30, False), (7, True)])
def test_a_wrong_hint_is_no_reason_to_doubt_an_end(oldest_bug, is_doubted):
    weights = np.where(np.arange(SIZE) == 70, 200.0, 1.0)
    tallies = dict.fromkeys((oldest_bug, 69), Tally(bugs=9))
    line = Line(SIZE, tallies, True, weights, trusted_ends=frozenset(ENDS))
    model = CostModel([], [()] * SIZE, link_seconds=10)
    prices = Prices(10, model.prices(tallies), model, tallies)
    assert (choose(line, prices, 0.99) == 0) == is_doubted


def test_swapped_ends_are_noticed():
    line = Line(SIZE, {}, bug_is_new=True, trusted_ends=frozenset(ENDS))
    outcome = search(World(SIZE, [30], starts_bad=True), line=line, most_runs=500)
    assert outcome.answer.verdict == "reversed"
    assert len(outcome.tallies) <= 4 + 2


@pytest.mark.parametrize("starts_bad", [False, True])
@pytest.mark.parametrize(("culprit", "broken"), [(3, range(6)), (126, range(123, SIZE))])
def test_a_change_behind_an_untestable_end_is_a_range(culprit, broken, starts_bad):
    answer = trusting_search(World(SIZE, [culprit], starts_bad, broken=broken)).answer
    assert answer.verdict == "range"
    assert answer.first <= culprit <= answer.last
