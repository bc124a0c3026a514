"""Make runs of the repro, store them, and read them back."""

from collections.abc import Callable, Collection
from dataclasses import replace

from bisector.builders.base import Planner
from bisector.context import Options
from bisector.engine.observations import ObservationLog
from bisector.git.remotes import without_credentials
from bisector.model import Grade, Observation, Outcome, Target
from bisector.predicates.base import Predicate
from bisector.predicates.failures import resembles
from bisector.predicates.outcome import restore_numbers
from bisector.probe.executor import Executor, Probe, Probed
from bisector.progress import Observed, Progress
from bisector.stopping import Stopped, check_stop
from bisector.text import count

_COMPARED_RUNS = 3

SettingsOf = Callable[[Target], tuple[tuple[int, ...], str]]
"""Gives a target's eras, and the key of all the settings that its runs depend on."""


class Runs:
    """Stands between a search and the executor, so that no run goes unrecorded."""

    def __init__(
        self,
        log: ObservationLog,
        executor: Executor,
        settings_of: SettingsOf,
        predicate: Predicate,
        planner: Planner,
        options: Options,
        progress: Progress,
    ) -> None:
        self.log = log
        self.predicate = predicate
        self.planner = planner
        self.wanted_failures: set[str] = set()
        """When set, a run that fails unlike all of these is read as another failure."""
        self._executor = executor
        self._settings_of = settings_of
        self._options = options
        self._progress = progress
        self._cited: dict[Target, None] = {}
        self._warnings: set[str] = set()

    @property
    def width(self) -> int:
        """How many probes can be under way at once."""
        return max(self._executor.width, 1)

    @property
    def runs_left(self) -> int:
        return self._options.max_runs - len(self.log.fresh)

    def of(self, target: Target) -> list[Observation]:
        """Read a target's observations, oldest first."""
        if target.key not in self.log.target_keys:
            return []
        stored = self.log.of(target.key, self.settings_key(target))
        return [self._classify(seen) for seen in stored if self.planner.trusts(seen)]

    def settings_key(self, target: Target) -> str:
        return self._settings_of(target)[1]

    def output_of(self, observation: Observation) -> str:
        return self.log.database.log(observation.id)

    def failure_as_printed(self, bugs: list[Observation]) -> str:
        """Summarize the last of these failures, with the numbers that do not vary between them."""
        outputs = [self.output_of(seen) for seen in bugs[-_COMPARED_RUNS:]]
        return restore_numbers(bugs[-1].detail, outputs) if bugs else ""

    def cite(self, target: Target) -> None:
        """Note that the answer rests on this target's runs, so that the write-up lists them."""
        self._cited[target] = None

    def is_cited(self, target: Target) -> bool:
        return target in self._cited

    def cited(self) -> list[Observation]:
        """Read the observations of every cited target, oldest first."""
        found = [seen for target in self._cited for seen in self.of(target)]
        return sorted(found, key=lambda seen: seen.made_at)

    def run_once(
        self, target: Target, grade: Grade, *, may_build: bool = True
    ) -> Observation | None:
        """Make one run and wait for it. None when that would need a build which is not allowed."""
        shortcut = self.planner.shortcut(grade, self.cited(), None)
        probe = self.submit(target, grade, shortcut, may_build=may_build)
        while not (probed := self.wait([probe.id])):
            check_stop()
        if probed.needs_build:
            return None
        self.record(probe, probed)
        return self.of(target)[-1]

    def submit(
        self, target: Target, grade: Grade, shortcut: object, *, may_build: bool = True
    ) -> Probe:
        check_stop()
        if self.runs_left <= 0:
            raise Stopped(f"the limit of {count(self._options.max_runs, 'run')} was reached")
        probe = Probe(target, grade, self._settings_of(target)[0], shortcut, may_build)
        self._executor.submit(probe)
        return probe

    def wait(self, pending: Collection[str]) -> Probed | None:
        """Wait for an answer. None, now and then, lets the caller see whether `width` has grown."""
        probed = self._executor.wait()
        # A probe that was run twice, or cancelled too late, is no longer pending.
        return probed if probed and probed.observation.id in pending else None

    def cancel(self, probe: Probe) -> None:
        self._executor.cancel(probe)

    def record(self, probe: Probe, probed: Probed) -> None:
        shown_before = {(seen.grade, seen.outcome) for seen in self.of(probe.target)}
        self.planner.record(probed.observation, probed.feedback)
        output = probed.output
        if remote := self._options.ccache_remote:
            output = output.replace(remote, without_credentials(remote))  # A build may print it.
        self.log.add(self.settings_key(probe.target), probed.observation, output)
        self.log.extra_runs += probed.extra_runs
        self.cite(probe.target)
        for warning in set(probed.warnings) - self._warnings:
            self._warnings.add(warning)
            self._progress.warn(warning)
        seen = self._classify(probed.observation)
        is_news = (seen.grade, seen.outcome) not in shown_before and self.predicate.has_verdict
        if is_news and not seen.is_of_release:
            self._progress.show(Observed(seen))

    def _classify(self, seen: Observation) -> Observation:
        seen = self.predicate.classify(seen, self.output_of)
        wanted = self.wanted_failures
        if wanted and seen.outcome is Outcome.BUG and not resembles(seen.detail, wanted):
            return replace(seen, outcome=Outcome.OTHER)
        return seen
