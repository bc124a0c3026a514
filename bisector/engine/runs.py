"""Make runs of the repro, store them, and read them back."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bisector.builders.base import CHECKOUT_SECONDS, Builder, Planner
from bisector.engine.axes import Axis
from bisector.environment.installer import NoSolution
from bisector.errors import MachineError, UsageError
from bisector.git.changes import commit_files
from bisector.git.project import Project
from bisector.git.ranges import CommitRange
from bisector.git.trees import MissingSubmoduleError
from bisector.model import Grade, Observation, Outcome, Target
from bisector.probe.executor import Executor, Probe, Probed
from bisector.progress import Observed, Progress
from bisector.search.decide import Prices
from bisector.search.line import Line, Tally
from bisector.stopping import Stopped, check_stop
from bisector.store.database import Database
from bisector.text import count

SKIPPED = "skipped, as you asked"

Read = Callable[[Target], list[Observation]]
"""Reads a target's observations as a judge sees them."""

_HINTS_FOR_BOTH_ENDS = {
    "unknown target": "Check --target, or `targets` in the recipe.",
    "does not appear to contain CMakeLists.txt": "Leave out --cmake, or set `subdirectory`.",
    " is missing here": "Check the program's path. What is built lies under '$BISECTOR_BUILD'.",
}


class ObservationLog:
    """The observations of one repro, by their target's key and a key of its settings."""

    def __init__(
        self,
        database: Database,
        repro_key: str,
        *,
        retry_untestable: bool,
        is_current: Callable[[Observation], bool] = lambda _: True,
    ) -> None:
        """`is_current` says whether a stored run was made on the inputs that are given now."""
        self.database = database
        self.fresh: list[Observation] = []
        """Those that this invocation has made."""
        self.extra_runs = 0
        """Runs that a builder made for its own purposes, and that are not stored."""
        self.kept: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
        self._first_key = repro_key
        stored = [row for row in database.observations(self.repro_key) if is_current(row[1])]
        if self.is_disturbed:
            stored = [row for row in stored if not row[1].in_company]
        for settings, seen in _still_valid(stored, retry_untestable):
            self.kept[seen.revision][settings].append(seen)

    @property
    def repro_key(self) -> str:
        """The key under which runs are filed now. It changes whenever they are set aside."""
        starts = self.database.get("starts", self._first_key)
        return f"{self._first_key}.{starts}" if starts else self._first_key

    def add(self, settings: str, observation: Observation, output: str) -> None:
        if self.database.add(self.repro_key, settings, observation, output):
            self.kept[observation.revision][settings].append(observation)
            self.fresh.append(observation)

    @property
    def is_disturbed(self) -> bool:
        """Whether runs of this repro have been seen to disturb each other."""
        return bool(self.database.get("disturbed", self.repro_key))

    def drop_runs_in_company(self) -> None:
        self.database.put("disturbed", self.repro_key, True)
        for by_settings in self.kept.values():
            for runs in by_settings.values():
                runs[:] = [seen for seen in runs if not seen.in_company]

    def set_aside(self) -> None:
        """Start again with no observations. The old ones stay in the database, and are not read."""
        starts = self.database.get("starts", self._first_key) or 0
        self.database.put("starts", self._first_key, starts + 1)
        self.kept.clear()


def _still_valid(
    stored: list[tuple[str, Observation]], retry_untestable: bool
) -> Iterable[tuple[str, Observation]]:
    """Leave out the runs that may have failed for a cause which has passed."""
    usable = [(settings, seen) for settings, seen in stored if seen.is_usable]
    tested = {(settings, seen.revision, seen.grade) for settings, seen in usable}
    # When no release or no commit ever worked, the machine is the likelier cause, and may be fixed.
    kinds_that_worked = {seen.is_of_release for _, seen in usable}
    for settings, seen in stored:
        has_built_since = not seen.ran and (settings, seen.revision, seen.grade) in tested
        may_pass = (
            retry_untestable or seen.provisional or seen.is_of_release not in kinds_that_worked
        )
        was_killed = any(obstacle.kind == "kill" for obstacle in seen.obstacles)
        if was_killed and seen.outcome is not Outcome.PASS:
            continue
        if seen.is_usable or not (has_built_since or may_pass):
            yield settings, seen


class Runs:
    """Stands between the judges and the executor, so that no run goes unrecorded."""

    def __init__(
        self,
        log: ObservationLog,
        executor: Executor,
        builder: Builder,
        planner: Planner,
        progress: Progress,
        *,
        settings_key: Callable[[Target], str],
        max_runs: int,
        project: Project | None = None,
    ) -> None:
        """`settings_key` digests all the settings that a target's runs depend on."""
        self.log = log
        self.builder = builder
        self.planner = planner
        self.progress = progress
        self.settings_key = settings_key
        self._executor = executor
        self._max_runs = max_runs
        self._project = project
        self._under_way: dict[str, Probed | None] = {}
        """Each probe, with its answer once that has come."""
        self._cited: dict[Target, None] = {}
        self._checked: set[Target] = set()
        self._warnings: set[str] = set()

    @property
    def width(self) -> int:
        """How many probes can be under way at once."""
        return max(self._executor.width, 1)

    @property
    def runs_left(self) -> int:
        return self._max_runs - len(self.log.fresh)

    def of(self, target: Target) -> list[Observation]:
        """Read a target's observations as they were stored, oldest first."""
        if target.key not in self.log.kept:
            return []
        kept = self.log.kept[target.key][self.settings_key(target)]
        if target not in self._checked:
            self._checked.add(target)
            kept[:] = [seen for seen in kept if self._still_counts(seen, target)]
        return [seen for seen in kept if self.planner.trusts(seen)]

    def _still_counts(self, seen: Observation, target: Target) -> bool:
        """Drop a stored run of what is skipped now, or that lacked files which can be had now."""
        if self.is_skipped(target):
            return False
        if seen.dependencies and (installs := self.builder.installs):
            with suppress(NoSolution):  # What is not pinned may have moved.
                if installs.key(target) != seen.dependencies:
                    return False
        if not (seen.left_out and self._project):
            return True
        try:
            return self._project.trees.of(target).left_out == seen.left_out
        except MissingSubmoduleError:
            return True  # It cannot be run again, so the stored runs are the best there is.

    def is_skipped(self, target: Target) -> bool:
        return bool(self._project and target.commit in self._project.skipped)

    def is_fresh(self, target: Target) -> bool:
        """Whether this invocation has run a target."""
        return any(seen.revision == target.key for seen in self.log.fresh)

    def output_of(self, observation: Observation) -> str:
        return self.log.database.log(observation.id)

    def cite(self, target: Target) -> None:
        """Note that the answer rests on this target's runs, so that the write-up lists them."""
        self._cited[target] = None

    def is_cited(self, target: Target) -> bool:
        return target in self._cited

    def cited(self, read: Read | None = None) -> list[Observation]:
        """Read the observations of every cited target, oldest first."""
        found = [seen for target in self._cited for seen in (read or self.of)(target)]
        return sorted(found, key=lambda seen: seen.made_at)

    def built_anew(self, target: Target, number: int) -> Target:
        """Name another build of the same files. Builds are stored by commit, so it takes one."""
        assert self._project
        same = commit_files(self._project.repository, target.commit, {}, f"Rebuild {number}")
        return replace(target, patched=same)

    def price(self, axis: Axis, line: Line, grade: Grade, run_seconds: float) -> Prices:
        """Estimate the seconds that it takes to make each position runnable."""
        if isinstance(axis, CommitRange):
            return self.planner.price(axis, line, grade, run_seconds)
        seconds = np.full(len(axis), max(self.builder.seconds(self.cited()), CHECKOUT_SECONDS))
        seconds[list(line.tallies)] = 0
        return Prices(run_seconds, seconds)

    def run_once(
        self, target: Target, grade: Grade, read: Read | None = None, **options: Any
    ) -> Probed | None:
        """Make one run, alone, and wait for it. None when that needs a build that is not allowed.

        The options are fields of `Probe`. With `read`, the outcome is shown as it is judged.
        """
        if "shortcut" not in options:
            options["shortcut"] = self.planner.shortcut(grade, self.cited(read), None, target)
        probe = self.submit(target, grade, alone=True, **options)
        while not (probed := self.wait([probe.id])):
            check_stop()
        if probed.needs_build:
            return None
        if probe.stand_ins:
            self.log.extra_runs += 1
        else:
            self.record(probe, probed, read)
        return probed

    def run_side_by_side(
        self, targets: Sequence[Target], grade: Grade, read: Read | None = None, **options: Any
    ) -> list[Observation]:
        """Run each target once, as many at a time as the executor takes."""
        pending: dict[str, Probe] = {}
        made = []
        try:
            for target in targets:
                shortcut = self.planner.shortcut(grade, self.cited(read), None, target)
                probe = self.submit(target, grade, shortcut=shortcut, **options)
                pending[probe.id] = probe
            while pending:
                check_stop()
                if probed := self.wait(pending):
                    self.record(pending.pop(probed.observation.id), probed, read)
                    made.append(probed.observation)
        finally:
            for probe in pending.values():
                self.cancel(probe)
        return made

    def submit(self, target: Target, grade: Grade, **options: Any) -> Probe:
        check_stop()
        if self.runs_left <= 0:
            raise Stopped(f"the limit of {count(self._max_runs, 'run')} was reached")
        eras = self._project.eras_of(target.commit) if self._project else ()
        probe = Probe(target, grade, eras, **options)
        self._under_way[probe.id] = None
        if self.is_skipped(target):
            skip = Observation(
                target.key, grade, Outcome.UNTESTABLE, ran=False, detail=SKIPPED, id=probe.id
            )
            self._under_way[probe.id] = Probed(skip, "")
        else:
            self._executor.submit(probe)
        return probe

    def wait(self, pending: Collection[str]) -> Probed | None:
        """Wait for an answer. None, now and then, lets the caller see whether `width` has grown."""
        if not any(map(self._under_way.get, pending)):
            probed = self._executor.wait()
            # A probe that was run twice, or cancelled too late, is no longer under way.
            if probed and probed.observation.id in self._under_way:
                self._under_way[probed.observation.id] = probed
        answered = next(filter(self._under_way.get, pending), None)
        return self._under_way.pop(answered) if answered else None

    def cancel(self, probe: Probe) -> None:
        if not self._under_way.pop(probe.id, None):
            self._executor.cancel(probe)

    def record(self, probe: Probe, probed: Probed, read: Read | None = None) -> None:
        target, settings = probe.target, self.settings_key(probe.target)
        shown_before = {(seen.grade, seen.outcome) for seen in (read or self.of)(target)}
        self._checked.add(target)
        self.cite(target)
        if self.is_skipped(target):  # It is not stored, so that it ends with the option.
            self.log.kept[target.key][settings].append(probed.observation)
            return
        self.planner.record(probed.observation, probed.feedback)
        self.log.add(settings, probed.observation, probed.output)
        self.log.extra_runs += probed.extra_runs
        for warning in set(probed.warnings) - self._warnings:
            self._warnings.add(warning)
            self.progress.warn(warning)
        for seen in read(target) if read and not target.release else ():
            if seen.id == probe.id and (seen.grade, seen.outcome) not in shown_before:
                self.progress.show(Observed(seen))


def tally(observations: Iterable[Observation], grades: Collection[Grade] = tuple(Grade)) -> Tally:
    counted = [seen for seen in observations if seen.grade in grades]
    outcomes = [seen.outcome for seen in counted if seen.ran]
    bugs, passes = outcomes.count(Outcome.BUG), outcomes.count(Outcome.PASS)
    return Tally(bugs, passes, len(outcomes) - bugs - passes, broken=len(outcomes) < len(counted))


def refuse_broken_setup(good: Sequence[Observation], bad: Sequence[Observation]) -> None:
    """Stop when the set-up keeps an end from running, which more probes would only repeat."""
    for name, runs in (("bad", bad), ("good", good)):
        if runs and all(seen.setup_hint for seen in runs):
            last = runs[-1]
            what = "The repro cannot run" if last.ran else "The set-up fails"
            was_killed = any(obstacle.kind == "kill" for obstacle in last.obstacles)
            raise (MachineError if was_killed else UsageError)(
                f"{what} at the {name} end, {last.revision[:10]}: {last.detail.rstrip('.')}.",
                last.setup_hint,
            )
    details = {seen.detail for seen in (*good, *bad)}
    for sign, hint in _HINTS_FOR_BOTH_ENDS.items():
        if good and bad and all(sign in detail for detail in details):
            raise UsageError(f"Neither end can be tested: {min(details)}", hint)
