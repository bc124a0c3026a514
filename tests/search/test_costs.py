"""Prices, plans and priors."""

import random
from functools import cache

import numpy as np
import pytest

from benchmarks.replay_history import LINK_SECONDS, Ledger
from bisector.search.decide import Prices, choose
from bisector.search.line import Line, Tally
from bisector.search.pricing import CostModel, Unit, best_first_build
from bisector.search.priors import HINT_BOOST, is_documentation, weights

UNITS = [Unit(100, frozenset({"a.cc", "hot.h"})), Unit(10, frozenset({"b.cc", "hot.h"}))]


def random_history(seed, size=9):
    rng = random.Random(seed)
    return [frozenset([rng.choice(["a.cc", "b.cc", "hot.h", "NEWS"])]) for _ in range(size)]


def test_a_build_is_priced_by_what_changed_since_the_builds_around_it():
    model = CostModel(UNITS, [[], ["NEWS"], ["b.cc"], ["hot.h"], ["a.cc"]], link_seconds=1)
    assert model.prices([]).tolist() == [111] * 5
    assert model.prices([0]).tolist() == [0, 1, 11, 111, 111]
    assert model.prices([0, 4]).tolist() == [0, 1, 11, 101, 0]


def test_a_build_without_units_costs_its_link():
    assert CostModel([], [[], ["a"]], link_seconds=2).prices([0]).tolist() == [0, 2]


@pytest.mark.parametrize("seed", range(5))
def test_prices_agree_with_counting_unit_by_unit(seed):
    changes = random_history(seed)
    model, state = CostModel(UNITS, changes, LINK_SECONDS), Ledger(UNITS, changes)
    order = random.Random(seed).sample(range(9), 9)
    for count, position in enumerate(order):
        before = state.seconds
        state.build(position)
        assert model.prices(order[:count])[position] == state.seconds - before


@pytest.mark.parametrize("seed", range(20))
def test_the_plan_is_as_cheap_as_the_best_of_all_search_trees(seed):
    model = CostModel(UNITS, random_history(seed), link_seconds=3)
    mass = np.random.default_rng(seed).dirichlet(np.ones(8))
    built = (0,) if seed % 2 else ()

    @cache
    def starting_at(p, old, new, done):
        rest = cheapest(old, p, (*done, p)) + cheapest(p, new, (*done, p))
        return mass[old:new].sum() * model.prices(done)[p] + rest

    def cheapest(old, new, done):
        return min((starting_at(p, old, new, done) for p in range(old + 1, new)), default=0)

    inner = np.arange(1, 8)
    first = best_first_build(inner, mass, model.uncompiled(built), 3, model.prices(built)[inner])
    assert starting_at(first, 0, 8, built) == pytest.approx(cheapest(0, 8, built))


def test_with_a_model_the_first_build_is_one_that_later_builds_can_reuse():
    changes = [["hot.h"] if 1 <= p <= 9 else ["NEWS"] for p in range(17)]
    model = CostModel(UNITS, changes, link_seconds=1)
    line = Line(
        17, {}, True, known_bad=Tally(bugs=50), known_good=Tally(passes=50), ends_known=True
    )
    assert choose(line, Prices(0.1, model.prices(())), 0.99) == 8
    assert choose(line, Prices(0.1, model.prices(()), model), 0.99) == 9


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("README", True),
        ("LICENSE.txt", True),
        ("docs/conf.py", True),
        ("src/notes.md", True),
        ("CMakeLists.txt", False),
        ("src/docs/parser.cc", False),
        ("news.py", False),
    ],
)
def test_documentation_is_known_by_its_name(path, expected):
    assert is_documentation(path) == expected


def test_commits_are_ranked_by_their_most_suspect_path_and_none_is_ruled_out():
    changes = [[], ["README", "a.cc"], ["lib.py"], ["tests/t.py"], ["README"]]
    prior = weights(changes, inputs={"a.cc"}, hinted=[])
    assert prior[1] > prior[2] > prior[3] > prior[4] > 0
    unknown = weights(changes, inputs=None, hinted=[])
    assert unknown[1] == unknown[2] > unknown[3]


@pytest.mark.parametrize("hint", ["src/pool.cc", "pool.cc", "/home/me/app/src/pool.cc"])
def test_a_hint_is_soft(hint):
    changes = [[], ["src/pool.cc"], *[["src/spool.cc"]] * 99]
    prior = weights(changes, inputs=None, hinted=[hint])
    assert 1 < prior[1] / prior[2] <= HINT_BOOST


def test_a_hint_counts_for_less_in_a_sweeping_commit():
    changes = [[], ["pool.cc"], ["pool.cc", "a.cc", "b.cc"], ["a.cc"]]
    prior = weights(changes, inputs=None, hinted=["pool.cc"])
    assert prior[1] > prior[2] > prior[3]
