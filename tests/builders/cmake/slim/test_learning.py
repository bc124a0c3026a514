"""The choice of trials that find what a repro can do without."""

import math
import random

import pytest

from bisector.builders.cmake.slim.relinking import learn_exclusions
from bisector.builders.cmake.source_text import SourceIndex, closure

FILES = [f"{number:03}.c" for number in range(200)]


def learned(needs, vital, *, most_trials=math.inf):
    trials = []

    def works_without(excluded):
        trials.append(excluded)
        return not vital & excluded

    seconds = dict.fromkeys(needs, 1)
    excluded = learn_exclusions(
        needs, needs, seconds, works_without, lambda: len(trials) < most_trials
    )
    return needs.keys() - excluded, len(trials)


@pytest.mark.parametrize("seed", range(10))
def test_keeps_only_what_matters_and_what_that_refers_to(seed):
    rng = random.Random(seed)
    needs = {file: set(rng.sample(FILES, rng.choice([0, 1, 1, 2]))) for file in FILES}
    vital = set(rng.sample(FILES, 4))
    kept, trials = learned(needs, vital)
    assert kept == closure(vital, needs.get)
    assert trials < len(FILES) / 2


def test_progress_counts_the_files_decided_and_cheap_groups_get_no_trial():
    needs, vital, reports, trials = {file: set() for file in FILES}, set(FILES[7::50]), [], []

    def works_without(excluded):
        trials.append(excluded)
        return not vital & excluded

    excluded = learn_exclusions(
        FILES,
        needs,
        dict.fromkeys(FILES, 1),
        works_without,
        lambda: True,
        least_seconds=4,
        report=lambda decided, total: reports.append(decided / total),
    )
    assert excluded.isdisjoint(vital)
    assert len(excluded) > 170
    assert len(trials) < learned(needs, vital)[1]
    assert reports == sorted(reports)
    assert (reports[0], len(set(reports)) > 10, reports[-1] > 0.9) == (0, True, True)


def test_stopping_early_leaves_a_list_that_works():
    vital = set(FILES[:3])
    kept, _ = learned({file: set() for file in FILES}, vital, most_trials=4)
    assert vital < kept < set(FILES)


def test_only_rare_words_point_at_files(tmp_path):
    for file in FILES[:9]:
        (tmp_path / file).write_text(f"// operator\nint Kernel{file[:3]}();")
    named_in = SourceIndex(tmp_path, FILES).named_in
    assert named_in("no such operator", FILES) == set()
    assert named_in("no operator Kernel004", FILES) == {"004.c"}
    assert named_in("undefined symbol: _ZN3ops9Kernel002Ev", FILES) == {"002.c"}
