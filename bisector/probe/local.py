"""Carry out probes on this machine: one at a time, or side by side where that saves waiting."""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from statistics import fmean

import psutil

from bisector.builders import builder_for
from bisector.builders.base import Builder
from bisector.context import Context
from bisector.model import Observation
from bisector.probe.executor import Executor, Probe, Probed
from bisector.probe.manual import ManualExecutor
from bisector.probe.pool import Pool, Task, Worker
from bisector.probe.workspace import Workspace
from bisector.recipe.schema import Recipe
from bisector.sandbox.capacity import usable_cores, usable_memory
from bisector.stopping import stop_when
from bisector.text import format_duration

_LEAST_RUN_SECONDS = 2
"""Shorter runs do not make up for more checkouts."""
_MOST_BY_DEFAULT = 8
"""Each doubling saves less: n probes at once leave one part in n + 1 of a range."""
_MOST_LOAD = 2
"""For each core. Beyond it no core is idle, and every run seems to wait."""
_WAVE_SLACK = 0.2
"""Probes that start within this share of a probe's time are expected to end together."""
_WAITING_SHARE = 0.1
"""A run that uses less of a core than this mostly waits."""


class LocalExecutor(Pool):
    """Each worker is a workspace. With one, a probe runs in the thread that waits for it."""

    def __init__(
        self, context: Context, recipe: Recipe, builder: Builder, width: int | None = 1
    ) -> None:
        """Without a `width`, the runs so far decide it."""
        super().__init__(context, recipe)
        self._workspaces = {"0": Workspace(context, recipe, builder)}
        self._workers["0"] = Worker("0")
        self._is_settled = bool(width)
        self._seen: list[Observation] = []
        self._memory = 0
        self._wave_started_by = self._wave_ends_by = 0.0
        self._set_width(width or 1)

    @property
    def width(self) -> int:
        """While more answers are about to come, new probes would be chosen blindly. They wait."""
        wave = (t for t in self._tasks.values() if t.started_at < self._wave_started_by)
        is_ending = time.monotonic() < self._wave_ends_by and any(not t.is_cancelled for t in wave)
        return 1 if self._answers or is_ending else super().width

    def close(self) -> None:
        self._abandon_tasks(patience=None)

    def wait(self) -> Probed | None:
        if self._width > 1 or self._tasks or self._answers:
            return super().wait()
        probe = self._waiting.pop(0)
        if self._is_settled:
            return self._workspaces["0"].probe(probe)
        with self._watching_memory():
            probed = self._workspaces["0"].probe(probe)
        if probed.observation.ran:
            self._workers["0"].built[probe.target] = probed.observation.seconds
            self._seen.append(probed.observation)
            self._widen_if_it_pays()
        return probed

    def _set_width(self, width: int) -> None:
        self._width = width
        for name in map(str, range(len(self._workers), width)):
            builder = builder_for(self._context, self._recipe)
            self._workspaces[name] = Workspace(self._context, self._recipe, builder)
            self._workers[name] = Worker(name)

    def _widen_if_it_pays(self) -> None:
        is_quick = all(each.seconds < _LEAST_RUN_SECONDS for each in self._seen)
        if is_quick or os.getloadavg()[0] > _MOST_LOAD * (os.cpu_count() or 1):
            return
        spare_memory = min(usable_memory(), psutil.virtual_memory().available)
        width = paying_width(self._seen, usable_cores(), spare_memory // max(self._memory, 1))
        if width > 1:
            self._is_settled = True
            self._set_width(width)
            self._context.progress.say(
                f"A run takes {format_duration(self._seen[-1].seconds)} and leaves cores idle, so "
                f"up to {width} go side by side. --parallel sets that."
            )

    @contextmanager
    def _watching_memory(self) -> Iterator[None]:
        """Note the most that our descendants hold together. A short run is never looked at."""

        def watch() -> None:
            # Each look reads all of /proc, so they grow rarer as a probe goes on.
            started = time.monotonic()
            while not is_over.wait(max(_LEAST_RUN_SECONDS, time.monotonic() - started) / 4):
                with suppress(psutil.Error):
                    processes = psutil.Process().children(recursive=True)
                    held = sum(process.memory_info().rss for process in processes)
                    self._memory = max(self._memory, held)

        is_over = threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def _usable_workers(self) -> list[Worker]:
        return list(self._workers.values())[: self._width]

    def _eligible_workers(self, probe: Probe) -> list[Worker]:
        is_barred = (
            any(task.probe.alone for task in self._tasks.values())
            or (probe.alone and self._tasks)
            or (not probe.alone and any(other.alone for other in self._waiting))
            or len(self._tasks) >= self._width
        )
        return [] if is_barred else self._usable_workers()

    def _start(self, task: Task) -> None:
        assert self._context.sandbox  # It is chosen once, and not by each thread.
        super()._start(task)

    def _carry_out(self, task: Task) -> Probed:
        with stop_when(lambda: task.is_cancelled, "it has become useless"):
            return self._workspaces[task.worker].probe(task.probe)

    def _collect(self, task: Task) -> None:
        if not task.is_cancelled:
            slack = _WAVE_SLACK * (time.monotonic() - task.started_at)
            self._wave_started_by = task.started_at + slack
            self._wave_ends_by = time.monotonic() + slack
        if isinstance(task.outcome, Probed) and task.had_company:
            seen = replace(task.outcome.observation, in_company=True)
            task.outcome = replace(task.outcome, observation=seen)
            if not task.is_cancelled and any(each.kind == "kill" for each in seen.obstacles):
                # The others may have taken its memory.
                self._set_width(max(self._width // 2, 1))
                self._waiting.insert(0, task.probe)
                task.outcome = None
        super()._collect(task)


def paying_width(seen: list[Observation], cores: int, fitting_in_memory: int) -> int:
    """Choose how many probes to have at once, from those that were made one at a time."""
    run_seconds = fmean(each.seconds for each in seen)
    # Each further workspace starts with a whole checkout and build, and builds use every core.
    build_seconds = max(each.build_seconds for each in seen)
    if run_seconds < max(_LEAST_RUN_SECONDS, build_seconds / 2):
        return 1
    busy = fmean(each.cpu_seconds / (each.seconds + each.build_seconds) for each in seen)
    # On a crowded machine a run gets less than it would use, so its share is rounded up.
    share = _WAITING_SHARE if busy < _WAITING_SHARE else max(math.ceil(busy - 0.25), 1)
    return max(min(int(cores / share), fitting_in_memory * 3 // 4, _MOST_BY_DEFAULT), 1)


def _reason_for_one_at_a_time(context: Context, recipe: Recipe) -> str | None:
    options = context.options
    reasons = {
        "runs would disturb each other's measurements": recipe.repro.is_measured,
        "a person judges them": recipe.repro.manual,
        "with --write they share a folder": options.writable,
        "with --network they share the machine's ports": options.network,
        "with --no-sandbox nothing keeps them apart": options.unconfined,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


@contextmanager
def in_process(context: Context, recipe: Recipe) -> Iterator[Executor]:
    reason = _reason_for_one_at_a_time(context, recipe)
    if reason and (recipe.search.parallel or 1) > 1:
        context.progress.warn(f"In spite of --parallel, runs go one at a time: {reason}.")
    if recipe.repro.manual:
        with ManualExecutor(context, recipe) as manual:
            yield manual
        return
    width = 1 if reason else recipe.search.parallel
    with closing(LocalExecutor(context, recipe, builder_for(context, recipe), width)) as executor:
        yield executor
