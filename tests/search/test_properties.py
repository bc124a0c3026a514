"""What holds of any history, on examples that are the same in every run."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import World, search
from bisector.search.decide import Prices, assess, choose, is_useless
from bisector.search.line import Line, Tally

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def worlds(draw, changes):
    size = draw(st.integers(changes + 1, 60))
    flips = draw(st.sets(st.integers(1, size - 1), min_size=changes, max_size=changes))
    stretch = st.builds(
        lambda start, length: range(start, min(start + length, size - 1)),
        st.integers(1, size),
        st.integers(0, 20),
    )
    return World(
        size,
        sorted(flips),
        starts_bad=draw(st.booleans()),
        broken=draw(stretch),
        skipped=draw(stretch),
        build_seconds=draw(st.sampled_from([0, 5, 100])),
    )


@st.composite
def lines(draw):
    size, count = draw(st.integers(2, 30)), st.integers(0, 6)
    tally = st.builds(Tally, count, count, count, st.sampled_from([False, False, False, True]))
    tallies = draw(st.dictionaries(st.integers(0, size - 1), tally, max_size=8))
    return Line(size, tallies, draw(st.booleans()), ends_known=draw(st.booleans()))


@seeded
@given(worlds(changes=1), st.sampled_from([1, 3]), st.integers(0, 99))
def test_the_candidates_are_bounded_by_tested_revisions_whatever_the_weights(world, workers, seed):
    weights = np.random.default_rng(seed).choice([0, 0.005, 1, 10], world.size)
    line = Line(world.size, {}, not world.starts_bad, weights)
    outcome = search(world, line=line, workers=workers)
    answer = outcome.answer
    assert answer.first <= world.changes[0] <= answer.last
    assert answer.verdict == ("found" if answer.first == answer.last else "range")
    tested = [p for p in range(answer.first - 1, answer.last + 1) if p in outcome.tallies]
    assert [p for p in tested if outcome.tallies[p].usable] == [answer.first - 1, answer.last]


@seeded
@given(worlds(changes=3), st.sampled_from([1, 4]))
def test_with_a_revert_only_a_true_change_is_named(world, workers):
    answer = search(world, workers=workers).answer
    assert answer.verdict in ("found", "range")
    assert any(answer.first <= change <= answer.last for change in world.changes[::2])
    for after, by, _ in answer.other_changes:
        assert any(after < change <= by for change in world.changes)


@seeded
@given(lines())
def test_any_evidence_gives_a_belief_and_a_probe_that_can_be_run(line):
    answer = assess(line, 0.99)
    assert answer.belief.min() >= 0
    assert answer.belief.sum() <= 1 + 1e-9
    assert 1 <= answer.first <= answer.last < line.size
    position = choose(line, Prices(1.0, np.full(line.size, 10.0)), 0.99)
    assert (position is None) == (answer.verdict != "open")
    if position is not None:
        assert not line.tallies.get(position, Tally()).broken
        assert not is_useless(line, position, 0.99)


@seeded
@given(lines())
def test_the_order_of_the_observations_does_not_matter(line):
    prices = Prices(1.0, np.full(line.size, 10.0))
    backwards = replace(line, tallies=dict(reversed(line.tallies.items())))
    assert choose(line, prices, 0.99) == choose(backwards, prices, 0.99)
    assert np.array_equal(assess(line, 0.99).belief, assess(backwards, 0.99).belief)


@pytest.mark.parametrize("confidence", [0.8, 0.99])
def test_with_noise_and_skips_the_culprit_is_a_candidate_as_often_as_stated(confidence):
    searches, right = 30, 0
    for seed in range(searches):
        rng = random.Random(seed)
        start, culprit = rng.randrange(1, 25), rng.randrange(1, 32)
        rates = rng.uniform(0.5, 1), rng.uniform(0, 0.1)
        world = World(32, [culprit], rng.random() < 0.5, *rates, range(start, start + seed % 6))
        answer = search(world, seed, confidence=confidence).answer
        right += answer.verdict in ("found", "range") and answer.first <= culprit <= answer.last
    assert right >= int(confidence * searches)
