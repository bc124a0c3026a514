"""Choose probes that serve many searches at once, as a run of a test suite does."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from bisector.search.line import Floats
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
