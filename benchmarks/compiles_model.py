"""What benchmarks.compiles would measure over many seeds. A model: nothing is compiled.

One pair of issues says little, as the gain depends much on where the culprits lie. The
model takes the ends on trust and the slim build as known, so it is near the best that slim builds
can do. The floor is the proof alone.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.metering import ROOT
from benchmarks.miniature import Draw, draw
from benchmarks.replay_history import LINK_SECONDS, Ledger
from bisector.search.decide import Prices, choose
from bisector.search.line import Line, Tally
from bisector.search.pricing import CostModel, Unit
from bisector.search.priors import weights

# In the table's seconds, twenty of which are one in the real benchmark.
_START_OF_A_COMPILER = 0.9
_OVERHEAD = 100
_RUN = 2


def model(drawn: Draw) -> np.ndarray:
    """For each issue, the seconds of halving, of whole and of slim proof, and of the floor."""
    changes = [frozenset(paths) for paths in drawn.changes]
    units = [Unit(s.seconds + _START_OF_A_COMPILER, s.reads) for s in drawn.sources]
    halving, whole, slim, floor = (Ledger(units, changes) for _ in range(4))
    last, kept, totals = len(changes) - 1, set(drawn.core), [np.zeros(4)]
    built: set[int] = set()
    for repro, (culprit, _) in zip(drawn.repros, drawn.faults, strict=True):
        before, after = 0, last
        while after - before > 1:
            halving.build(middle := (before + after) // 2)
            before, after = (before, middle) if middle >= culprit else (middle, after)
        kept |= set(repro)
        needed = [index for index, source in enumerate(drawn.sources) if source in kept]
        probed = _search([units[index] for index in needed], changes, culprit, built)
        for state in (whole, slim):
            state.seconds += _OVERHEAD
            for position in probed:
                state.build(position, needed)
            for position in (culprit - 1, culprit):
                state.build(position, needed if state is slim else None)
        floor.build(culprit - 1)
        floor.build(culprit)
        totals.append(np.array([halving.seconds, whole.seconds, slim.seconds, floor.seconds]))
    return np.diff(totals, axis=0)


def _search(
    units: list[Unit], changes: list[frozenset[str]], culprit: int, built: set[int]
) -> list[int]:
    """The positions that the product's search builds slim. It adds them to `built`."""
    costs, last = CostModel(units, changes, LINK_SECONDS), len(changes) - 1
    prior = weights(changes, inputs=set().union(*(unit.reads for unit in units)), hinted=[])
    tallies = {0: Tally(passes=1), last: Tally(bugs=1)}
    line = Line(len(changes), tallies, True, prior)
    while (at := choose(line, Prices(_RUN, costs.prices(built), costs, built), 0.99)) is not None:
        built.add(at)
        seen = Tally(bugs=1) if at >= culprit else Tally(passes=1)
        tallies[at] = tallies.get(at, Tally()) + seen
    return [position for position in tallies if position not in (0, last)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/mxnet-history")
    parser.add_argument("--seeds", type=int, default=12)
    options = parser.parse_args()
    if not (options.data / "units.tsv").is_file():
        parser.error(f"{options.data} holds no units.tsv; name the tables' folder with --data")
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    seconds = np.array([model(draw(options.data, seed)) for seed in range(options.seeds)])
    mean = seconds.mean(axis=0)
    report = {
        "gains": (mean[:, 0] / mean[:, 1]).round(2).tolist(),
        "gains_with_slim_proof": (mean[:, 0] / mean[:, 2]).round(2).tolist(),
        "gains_at_the_floor": (mean[:, 0] / mean[:, 3]).round(2).tolist(),
        "gains_by_seed": (seconds[:, :, 0] / seconds[:, :, 1]).round(2).tolist(),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
