"""The product's search against plain halving, in modelled CPU-seconds over a recorded history.

Nothing is compiled. The repro is deterministic, and its runs are counted but not charged. Halving
starts with a cold cache, and builds neither end. The product is scored in two ways:

- `gain` and `gain_verified` are for the search alone. It takes the ends as known, and is given the
  slim set and the cost of every unit.
- `gain_cold` and `gain_cold_verified` are for a whole investigation (`replay_cold.py`). It knows
  only what its recipe says, and pays for every build that it asks for.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.replay_cold import RUN_SECONDS, ColdScore, replay_cold
from benchmarks.replay_history import LINK_SECONDS, Case, History, Ledger
from bisector.search.decide import Prices, assess, choose
from bisector.search.line import Line, Tally
from bisector.search.pricing import CostModel
from bisector.search.priors import weights

CONFIDENCE = 0.99


@dataclass(frozen=True)
class Score:
    case: str
    commits: int
    right: bool
    builds: int
    runs: int
    halving: float
    slim: float  # the search, with the culprit and its parent built slim
    verified: float  # the same, and then those two built whole
    cold: ColdScore


def halve(history: History, case: Case) -> float:
    state = Ledger(history.units, case.changes)
    old, new = 0, len(case.changes) - 1
    while new - old > 1:
        middle = (old + new) // 2
        state.build(middle)
        old, new = (old, middle) if middle >= case.culprit else (middle, new)
    return state.seconds


def replay(history: History, case: Case) -> Score:
    model = CostModel([history.units[i] for i in history.needed], case.changes, LINK_SECONDS)
    prior = weights(case.changes, inputs=history.inputs, hinted=case.files)
    tallies: dict[int, Tally] = {}
    line = Line(len(case.changes), tallies, case.bug_is_new, prior, ends_known=True)
    state = Ledger(history.units, case.changes)
    prices = Prices(RUN_SECONDS, model.prices(()), model)
    while (position := choose(line, prices, CONFIDENCE)) is not None:
        if position not in tallies:
            state.build(position, history.needed)
            tallies[position] = Tally()
            prices = Prices(RUN_SECONDS, model.prices(tallies), model, tuple(tallies))
        is_bad = (position >= case.culprit) == case.bug_is_new
        tallies[position] += Tally(bugs=1) if is_bad else Tally(passes=1)

    answer = assess(line, CONFIDENCE)
    pair = {answer.first - 1, answer.first}
    for position in pair - set(tallies):
        state.build(position, history.needed)
    slim = state.seconds
    for position in pair:
        state.build(position)
    return Score(
        case.name,
        commits=line.size - 1,
        right=(answer.verdict, answer.first) == ("found", case.culprit),
        builds=len(pair | set(tallies)),
        runs=sum(tally.usable for tally in tallies.values()),
        halving=round(halve(history, case), 1),
        slim=round(slim, 1),
        verified=round(state.seconds, 1),
        cold=replay_cold(history, case),
    )


def summarise(scores: list[Score]) -> dict[str, float]:
    halving = fmean(score.halving for score in scores)
    slim = fmean(score.slim for score in scores)
    verified = fmean(score.verified for score in scores)
    cold = fmean(score.cold.unverified for score in scores)
    cold_verified = fmean(score.cold.verified for score in scores)
    return {
        "gain": round(halving / slim, 3),
        "gain_verified": round(halving / verified, 3),
        "gain_cold": round(halving / cold, 3),
        "gain_cold_verified": round(halving / cold_verified, 3),
        "halving_seconds": round(halving),
        "slim_seconds": round(slim),
        "verified_seconds": round(verified),
        "cold_seconds": round(cold),
        "cold_verified_seconds": round(cold_verified),
        "cold_runs": round(fmean(score.cold.runs for score in scores), 1),
        "builds": round(fmean(score.builds for score in scores), 1),
        "runs": round(fmean(score.runs for score in scores), 1),
        "right": sum(score.right and score.cold.right for score in scores),
        "count": len(scores),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the tables")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--cases", type=Path, help="a JSON list of cases")
    source.add_argument("--drawn", type=int, metavar="N", help="draw N cases from the history")
    parser.add_argument("--seed", type=int, default=0, help="for --drawn")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        history = History(options.data)
        if options.cases:
            cases = history.recorded_cases(options.cases)
        else:
            cases = history.drawn_cases(options.drawn, options.seed)
    except KeyError as error:
        parser.error(f"a table or a case lacks the field {error}")
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"cannot read the history or its cases: {error}")
    if not cases:
        parser.error("there are no cases to replay")
    scores = [replay(history, case) for case in cases]
    summary = summarise(scores)
    if options.json:
        print(json.dumps({**summary, "cases": [asdict(score) for score in scores]}, indent=1))
    else:
        print("\n".join(f"{name:24}{value}" for name, value in summary.items()))


if __name__ == "__main__":
    main()
