"""The arithmetic of many searches that share their runs, as the tests of a suite do."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from bisector.search.line import Floats, Tally
from bisector.search.rates import binary_entropy


def choose_shared(windows: Mapping[tuple[int, int], int], seconds: Floats, width: int) -> list[int]:
    """Choose up to `width` positions, each for the most bits a second beyond those before it.

    `windows` counts the searches whose change lies between each two positions, and `seconds` is
    what a probe costs at each position.
    """
    chosen: list[int] = []
    for _ in range(width):
        bits = np.zeros(len(seconds))
        for (before, after), searches in windows.items():
            cuts = sorted([before, after, *(at for at in chosen if before < at < after)])
            for start, stop in pairwise(cuts):
                share = (stop - start) / (after - before)
                splits = np.arange(1, stop - start) / (stop - start)
                bits[start + 1 : stop] += searches * share * binary_entropy(splits)
        if not bits.any():
            break
        chosen.append(int((bits / np.maximum(seconds, 1e-6)).argmax()))
    return chosen


def odds_of_a_rise(before: Tally, after: Tally) -> float:
    """The Bayes factor of two failure rates, the second higher, over one. Any rate is as likely.

    A search's own prior expects a change, which would be too hopeful for one test among many.
    """
    if after.bugs * before.usable <= before.bugs * after.usable:
        return 0.0

    def log_chance(runs: Tally) -> float:
        return -math.log((runs.usable + 1) * math.comb(runs.usable, runs.bugs))

    return math.exp(log_chance(before) + log_chance(after) - log_chance(before + after))
