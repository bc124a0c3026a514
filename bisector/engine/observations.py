"""The observations of one repro: those in the store, and those of this invocation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from bisector.model import Grade, Observation, Outcome
from bisector.search.line import Tally
from bisector.store.database import Database


class ObservationLog:
    """Observations are filed by the repro's key, their target's key, and a key of its settings."""

    def __init__(
        self,
        database: Database,
        repro_key: str,
        *,
        retry_untestable: bool,
        is_current: Callable[[Observation], bool] = lambda _: True,
    ) -> None:
        self.database = database
        self.fresh: list[Observation] = []
        """Those that this invocation has made."""
        self.extra_runs = 0
        """Runs that a builder made for its own purposes, and that are not stored."""
        self._first_key = repro_key
        self._checked: set[str] = set()
        self._kept: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
        stored = [row for row in database.observations(self.repro_key) if is_current(row[1])]
        for settings, seen in _still_valid(stored, retry_untestable):
            self._kept[seen.revision][settings].append(seen)

    @property
    def repro_key(self) -> str:
        """The key under which runs are filed now. It changes whenever they are set aside."""
        starts = self.database.get("starts", self._first_key)
        return f"{self._first_key}.{starts}" if starts else self._first_key

    @property
    def target_keys(self) -> Collection[str]:
        return self._kept.keys()

    def of(self, target_key: str, settings: str) -> list[Observation]:
        return list(self._kept[target_key][settings]) if target_key in self._kept else []

    def add(self, settings: str, observation: Observation, output: str) -> None:
        if self.database.add(self.repro_key, settings, observation, output):
            self._kept[observation.revision][settings].append(observation)
            self.fresh.append(observation)

    def check_once(self, target_key: str, is_valid: Callable[[Observation], bool]) -> None:
        """Stop reading a target's observations from earlier invocations if they fail a check."""
        if target_key in self._checked or target_key not in self._kept:
            return
        self._checked.add(target_key)
        fresh = {seen.id for seen in self.fresh}
        for kept in self._kept[target_key].values():
            kept[:] = [seen for seen in kept if seen.id in fresh or is_valid(seen)]

    def set_aside(self) -> None:
        """Start again with no observations. The old ones stay in the database, and are not read."""
        starts = self.database.get("starts", self._first_key) or 0
        self.database.put("starts", self._first_key, starts + 1)
        self._kept.clear()


def tally(observations: Iterable[Observation], grades: Collection[Grade] = tuple(Grade)) -> Tally:
    counted = [seen for seen in observations if seen.grade in grades]
    outcomes = [seen.outcome for seen in counted if seen.ran]
    bugs, passes = outcomes.count(Outcome.BUG), outcomes.count(Outcome.PASS)
    return Tally(bugs, passes, len(outcomes) - bugs - passes, broken=len(outcomes) < len(counted))


def _still_valid(
    stored: list[tuple[str, Observation]], retry_untestable: bool
) -> Iterable[tuple[str, Observation]]:
    """Leave out the failures to test a revision that are worth another try."""
    usable = [(settings, seen) for settings, seen in stored if seen.is_usable]
    tested = {(settings, seen.revision, seen.grade) for settings, seen in usable}
    # When no release or no commit ever worked, the machine is the likelier cause, and may be fixed.
    kinds_that_worked = {seen.is_of_release for _, seen in usable}
    for settings, seen in stored:
        has_built_since = not seen.ran and (settings, seen.revision, seen.grade) in tested
        may_pass = (
            retry_untestable or seen.provisional or seen.is_of_release not in kinds_that_worked
        )
        if seen.is_usable or not (has_built_since or may_pass):
            yield settings, seen
