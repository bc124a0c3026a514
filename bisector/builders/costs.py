"""What builds of a repository have cost and read, and from that the price of each probe."""

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any, Literal, get_args

import numpy as np

from bisector.builders.base import CHECKOUT_SECONDS, Planner
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation
from bisector.search.decide import Prices
from bisector.search.line import Floats, Line
from bisector.search.pricing import CostModel, Unit
from bisector.store.database import Database

Group = tuple[str, ...]
"""Source files that are compiled together. One of a single file is compiled as usual."""

SHARED_SHARE = 0.55
"""Of all compiling, the part that goes on headers and templates which neighbours compile too."""
_RECORD = "build costs"
_NOTHING_MEASURED: dict[str, Any] = {"units": {}, "left_out": [], "link_seconds": 0, "jobs": 1}
_UNMEASURED_BUILD = 100  # in runs
_CACHED_SHARE = 0.05  # of a unit's compile: a clean build preprocesses it, even if ccache has it
_CONFIGURE_SECONDS = 1.0

Built = Literal["built", "built slim", "built merged", "built clean", "built clean and slim"]


@dataclass(frozen=True)
class Measures:
    """What a build has shown about the cost of others."""

    units: dict[str, tuple[float, list[str]]]
    """For each source file, the seconds that it took and the checkout's files that it read."""
    link_seconds: float
    """For all that is not compiling a unit."""
    left_out: tuple[str, ...] = ()
    """The source files that a whole build would have compiled as well."""
    jobs: float = 1
    """How many units were compiled at once."""


class Costs:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name
        stored = database.get(_RECORD, name) or _NOTHING_MEASURED
        self._measured: dict[str, tuple[float, list[str]]] = dict(stored["units"])
        self._left_out: set[str] = set(stored["left_out"])
        self.link_seconds: float = stored["link_seconds"]
        self.jobs: float = stored["jobs"]
        self._built = {kind: set(database.get(kind, name) or ()) for kind in get_args(Built)}
        self._estimate()

    def absorb(self, measures: Measures) -> None:
        for name, (seconds, reads) in measures.units.items():
            # A hit in ccache says nothing of what a unit costs.
            self._measured[name] = (max(seconds, self._measured.get(name, (0, []))[0]), reads)
        self._left_out = self._left_out.union(measures.left_out).difference(self._measured)
        self.link_seconds = measures.link_seconds or self.link_seconds
        self.jobs = max(min(measures.jobs, len(self._measured)), 1)
        record = {
            "units": self._measured,
            "left_out": sorted(self._left_out),
            "link_seconds": self.link_seconds,
            "jobs": self.jobs,
        }
        self._database.put(_RECORD, self._name, record)
        self._estimate()

    def _estimate(self) -> None:
        """Take a file that was never compiled for an average one, which reads what most do."""
        measured = self._measured.values()
        seconds = fmean([seconds for seconds, _ in measured] or [0])
        readers = Counter(path for _, reads in measured for path in reads)
        common = [path for path, number in readers.items() if number > max(len(measured) / 3, 1)]
        self.units = {file: (seconds, [file, *common]) for file in self._left_out} | self._measured
        """Each source file's seconds and reads."""
        self.shared_seconds = _shared_seconds(self.units)
        """What the common headers take in each unit. Merged units pay for them once."""
        self.model = lru_cache(maxsize=8)(self._model)
        self.inputs = lru_cache(maxsize=8)(self._inputs)

    def note_built(self, observation: Observation, *, is_merged: bool = False) -> None:
        kinds: list[Built] = [
            "built merged" if is_merged else "built slim" if observation.slim else "built"
        ]
        if observation.grade is not Grade.QUICK:
            kinds.append("built clean and slim" if observation.slim else "built clean")
        for kind in kinds:
            if observation.revision not in self._built[kind]:
                self._built[kind].add(observation.revision)
                self._database.put(kind, self._name, sorted(self._built[kind]))

    def built(self, commits: CommitRange, *kinds: Built) -> set[int]:
        """Find the positions that some issue has built in one of these ways."""
        positions = commits.positions
        return {positions[key] for kind in kinds for key in self._built[kind] if key in positions}

    def whole_seconds(self) -> float:
        return sum(seconds for seconds, _ in self.units.values()) + self.link_seconds

    def binary_search_seconds(self, commits: CommitRange) -> float:
        """Estimate the CPU seconds of whole builds with one end built, over a few culprits."""
        model, last = self.model(commits, frozenset()), len(commits) - 1
        totals = []
        for culprit in np.linspace(1, last, 5).astype(int):
            before, after, built = 0, last, [last, 0]
            total = model.prices([last])[0]
            while after - before > 1:
                middle = (before + after) // 2
                total += model.prices(built)[middle]
                built.append(middle)
                before, after = (before, middle) if middle >= culprit else (middle, after)
            totals.append(total)
        return float(np.mean(totals)) * self.jobs

    def _inputs(self, excluded: frozenset[str]) -> frozenset[str] | None:
        kept = (reads for name, (_, reads) in self.units.items() if name not in excluded)
        return frozenset(with_folders(set().union(*kept))) or None

    def _model(
        self, commits: CommitRange, excluded: frozenset[str], groups: tuple[Group, ...] = ()
    ) -> CostModel:
        kept = self.units.keys() - excluded
        together = [kept.intersection(group) for group in groups]
        units = []
        for files in filter(None, [*together, *({file} for file in kept.difference(*groups))]):
            seconds, reads = zip(*(self.units[file] for file in files), strict=True)
            paths = frozenset(with_folders(set().union(*reads)))
            units.append(Unit(merged_seconds(seconds, self.shared_seconds) / self.jobs, paths))
        return CostModel(units, commits.changes, self.link_seconds + CHECKOUT_SECONDS)


class CostPlanner(Planner):
    """Prices builds by what earlier ones have measured."""

    def __init__(self, database: Database, name: str) -> None:
        self._costs = Costs(database, name)
        self.excluded = frozenset[str]()
        """The files that quick builds leave out."""
        self.groups: tuple[Group, ...] = ()
        """The units that quick builds compile together."""

    def price(self, commits: CommitRange, line: Line, grade: Grade, run_seconds: float) -> Prices:
        costs = self._costs
        done = {position for position, counted in line.tallies.items() if not counted.broken}
        if grade is Grade.QUICK:
            done |= costs.built(commits, "built", "built merged")
            done |= costs.built(commits, "built slim") if self.excluded else set()
        else:
            done |= costs.built(commits, "built clean")
            if grade is Grade.SLIM_PROOF:
                done |= costs.built(commits, "built clean and slim")
        if not costs.units:
            build = np.full(len(commits), costs.link_seconds or _UNMEASURED_BUILD * run_seconds)
            prices = Prices(run_seconds, build)
        elif grade is Grade.QUICK:
            model = costs.model(commits, self.excluded, self.groups)
            prices = Prices(run_seconds, model.prices(done), model, done)
        else:
            prices = self._clean_prices(commits, line, run_seconds, slim=grade is Grade.SLIM_PROOF)
        prices.build[list(done)] = 0
        return prices

    def _clean_prices(
        self, commits: CommitRange, line: Line, run_seconds: float, *, slim: bool
    ) -> Prices:
        """Price builds from an empty folder. ccache gives them what was compiled unmerged."""
        costs, excluded = self._costs, self.excluded
        whole = {position for position, counted in line.tallies.items() if not counted.broken}
        whole |= costs.built(commits, "built")
        at_hand = whole | costs.built(commits, "built slim") if excluded else whole
        model = costs.model(commits, excluded)
        build = _compiling(model, at_hand)
        if excluded and not slim:
            # Add what the slim builds left out, which only a whole build has compiled.
            build += _compiling(costs.model(commits, frozenset(costs.units) - excluded), whole)
            model, at_hand, excluded = costs.model(commits, frozenset()), whole, frozenset()
        units = (seconds for name, (seconds, _) in costs.units.items() if name not in excluded)
        build += _CONFIGURE_SECONDS + _CACHED_SHARE * sum(units) / costs.jobs + model.link_seconds
        return Prices(run_seconds, build, model, at_hand)

    def estimate(self, commits: CommitRange) -> float | None:
        if not self._costs.units:
            return None
        return self._costs.whole_seconds() + self._costs.binary_search_seconds(commits)

    def record(self, observation: Observation, feedback: object) -> None:
        if isinstance(feedback, Measures):
            self._costs.absorb(feedback)


def merged_seconds(seconds: Collection[float], shared: float) -> float:
    """Estimate what units take as one file, from what each takes alone."""
    return min(max(seconds), shared) + sum(each - shared for each in seconds if each > shared)


def _shared_seconds(units: Mapping[str, tuple[float, list[str]]]) -> float:
    """Headers take the same time in a heavy unit as in a light one. Find that time."""
    seconds = np.sort([0, *(seconds for seconds, _ in units.values())])
    # For each unit's time, the sum of all times if none were longer.
    capped = seconds.cumsum() + seconds * np.arange(len(seconds))[::-1]
    return float(np.interp(SHARED_SHARE * seconds.sum(), capped, seconds))


def _compiling(model: CostModel, built: Collection[int]) -> Floats:
    """Price each position without its link."""
    return np.maximum(model.prices(built) - model.link_seconds, 0.0)


def with_folders(paths: Collection[str]) -> set[str]:
    """A commit that moves a submodule changes the folder's path, not those of its files."""
    found = set(paths)
    folders = found
    while folders := set(map(posixpath.dirname, folders)) - found - {""}:
        found = found | folders
    return found
