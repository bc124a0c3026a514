"""An Executor that runs probes on Dask workers, and survives workers that fail or leave."""

import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from bisector.cluster.address import Scheduler
from bisector.cluster.connection import Connection, WorkerLost
from bisector.cluster.messages import EndOfRun, Order
from bisector.cluster.placement import WorkerState, place
from bisector.cluster.remote_task import RemoteTask
from bisector.cluster.supplier import Supplier
from bisector.context import Context
from bisector.errors import BisectorError, MachineError, UsageError
from bisector.git.trees import MissingSubmoduleError
from bisector.model import Grade
from bisector.probe.executor import Executor, Probe, Probed
from bisector.probe.workspace import without_checkout
from bisector.progress import Message, Step
from bisector.recipe.schema import Recipe
from bisector.stopping import Stopped, check_stop, stop_after, unstoppable
from bisector.text import count, format_duration

_EVENTS: dict[str, type[Message | Step]] = {"Message": Message, "Step": Step}
_REFRESH_SECONDS = 0.5
_SUSPENSION_SECONDS = 600
"""How long a worker that failed is left out."""
_MOST_LOSSES = 4
"""If one probe loses this many workers, it is probably the cause, and the run ends."""


@contextmanager
def on_cluster(scheduler: Scheduler, context: Context, recipe: Recipe) -> Iterator[Executor]:
    """Connect to the scheduler, and yield an executor for the recipe."""
    if recipe.repro.manual:
        raise UsageError(
            "A search that is judged by hand cannot run on a cluster.",
            "Leave out --scheduler, and unset BISECTOR_SCHEDULER.",
        )
    context.progress.working(f"Connecting to {scheduler.address}")
    with Connection(scheduler) as connection:
        executor = ClusterExecutor(connection, context, recipe, scheduler.patience)
        try:
            yield executor
        finally:
            executor.close()


class ClusterExecutor:
    def __init__(
        self, connection: Connection, context: Context, recipe: Recipe, patience: float
    ) -> None:
        self._connection = connection
        self._context = context
        self._progress = context.progress
        self._recipe = recipe
        self._patience = patience
        self._run = uuid.uuid4().hex
        self._worker_states: dict[str, WorkerState] = {}
        self._suspended: dict[str, tuple[float, BisectorError]] = {}
        self._fingerprints: dict[str, str] = {}
        self._verifying_fingerprint = ""
        """The kind of machine on which every verifying run is made."""
        self._measuring_worker = ""
        self._waiting: list[Order] = []
        self._queued_on: set[str] = set()
        """Busy workers that a rerun waits for."""
        self._tasks: dict[str, RemoteTask] = {}
        self._returned: queue.SimpleQueue[RemoteTask] = queue.SimpleQueue()
        self._answers: deque[Probed] = deque()
        self._events: deque[tuple[Any, ...]] = deque(maxlen=100)
        self._losses: Counter[str] = Counter()
        self._build_seconds = 0.0
        self._announced_width = 0
        """The width that the search last saw."""
        self._refreshed_at = self._had_workers_at = time.monotonic()
        connection.listen(lambda *event: self._events.append(event))
        self._refresh_workers()
        self._progress.say(f"{connection.address} has {count(self.width, 'worker')}.")

    @property
    def width(self) -> int:
        """How many probes the search should keep in flight.

        A rerun that waits for a busy worker adds one, so that it leaves no other worker idle.
        """
        return len(self._healthy_workers()) + len(self._queued_on)

    def submit(self, probe: Probe) -> None:
        try:
            self._waiting.append(self._supplier.make_order(probe))
        except MissingSubmoduleError as error:
            self._answers.append(without_checkout(probe, error))

    def cancel(self, probe: Probe) -> None:
        self._waiting = [order for order in self._waiting if order.probe is not probe]
        self._answers = deque(each for each in self._answers if each.observation.id != probe.id)
        for task in self._tasks.values():
            task.is_cancelled |= task.order.probe is probe

    def wait(self) -> Probed | None:
        """Return the next finished probe, or None when there is room for more probes."""
        while True:
            check_stop()
            if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
                self._refresh_workers()
            self._dispatch()
            self._show_worker_progress()
            self._announced_width = min(self._announced_width, self.width)
            if self._answers:
                return self._answers.popleft()
            if self.width > self._announced_width:
                self._announced_width = self.width
                return None
            self._check_for_workers()
            with suppress(queue.Empty):
                self._collect(self._returned.get(timeout=0.1))

    def close(self) -> None:
        for task in self._tasks.values():
            task.is_abandoned = True
        # This may fail: workers also stop when the connection closes, and clean up later.
        with unstoppable(), stop_after(2), suppress(Stopped, WorkerLost, BisectorError):
            for task in self._tasks.values():
                task.join(0.3)
            for worker in self._fingerprints:
                self._connection.call(worker, EndOfRun(self._run))

    @cached_property
    def _supplier(self) -> Supplier:
        return Supplier(self._context, self._recipe, self._run)

    def _healthy_workers(self) -> list[WorkerState]:
        return [
            state
            for address, state in self._worker_states.items()
            if address not in self._suspended
        ]

    def _refresh_workers(self) -> None:
        present = self._connection.workers()
        now = self._refreshed_at = time.monotonic()
        if self._worker_states:
            self._had_workers_at = now
        for address in self._worker_states.keys() - set(present):
            self._drop_worker(address)
        for address in present:
            self._worker_states.setdefault(address, WorkerState(address))
        self._suspended = {
            address: suspension
            for address, suspension in self._suspended.items()
            if address in present and now - suspension[0] < _SUSPENSION_SECONDS
        }

    def _check_for_workers(self) -> None:
        """Raise an error if every worker has failed, or if none has joined in time."""
        if self._healthy_workers():
            return
        if self._suspended:
            raise list(self._suspended.values())[-1][1]
        self._progress.working(f"Waiting for a worker to join {self._connection.address}")
        if self._refreshed_at - self._had_workers_at > self._patience:
            raise MachineError(
                f"The scheduler at {self._connection.address} has had no worker for "
                f"{format_duration(self._patience)}.",
                "Start one with `dask worker ADDRESS`, or wait longer with --wait-for-workers.",
            )

    def _dispatch(self) -> None:
        """Start each waiting probe for which a suitable worker is idle."""
        for address, each in self._worker_states.items():
            task = self._tasks.get(address)
            each.is_idle = task is None
            each.free_in = self._time_left(task) if task else 0
        workers, self._queued_on = self._healthy_workers(), set()
        # Reruns go first, or a new build could take the worker that holds a rerun's build.
        built = {revision for state in workers for revision in state.built}
        for order in sorted(self._waiting, key=lambda order: order.probe.target not in built):
            revision, eligible = order.probe.target, self._eligible_workers(order.probe, workers)
            state = place(revision, eligible, self._build_seconds, self._supplier.distance)
            if not state:
                continue
            state.free_in += state.built.get(revision, self._build_seconds)
            if state.is_idle:
                state.is_idle = False
                self._waiting.remove(order)
                task = RemoteTask(
                    self._connection,
                    self._supplier,
                    state.address,
                    order,
                    self._returned.put,
                )
                self._tasks[state.address] = task
                task.start()
            else:
                self._queued_on.add(state.address)

    def _eligible_workers(self, probe: Probe, workers: list[WorkerState]) -> list[WorkerState]:
        """List the workers that may run a probe.

        A culprit and its parent are verified on one kind of machine, since a bug may need a certain
        CPU.
        """
        if self._recipe.repro.is_measured:
            # Timings from two machines cannot be compared, so one worker makes every run.
            kept = [each for each in workers if each.address == self._measuring_worker]
            eligible = kept or workers[:1]
            self._measuring_worker = eligible[0].address if eligible else ""
            return eligible
        if probe.grade is Grade.QUICK or not workers:
            return workers
        kinds = Counter(
            self._fingerprints[state.address]
            for state in workers
            if state.address in self._fingerprints
        )
        if self._verifying_fingerprint not in kinds:
            if self._verifying_fingerprint:
                self._progress.warn(
                    f"No worker is left with {self._verifying_fingerprint}; others go on verifying."
                )
            self._verifying_fingerprint = max(kinds, key=kinds.__getitem__, default="")
        alike = [
            state
            for state in workers
            if self._fingerprints.get(state.address) == self._verifying_fingerprint
        ]
        return alike or workers[:1]

    def _time_left(self, task: RemoteTask) -> float:
        state = self._worker_states[task.worker]
        spent = time.monotonic() - task.started_at
        expected = state.built.get(task.order.probe.target, self._build_seconds)
        # A task that is late is expected to need as long again as it is late.
        return 0 if task.is_cancelled else abs(expected - spent)

    def _collect(self, task: RemoteTask) -> None:
        """Handle the outcome of a task that has ended."""
        worker, outcome = task.worker, task.outcome
        if self._tasks.get(worker) is not task:
            return  # Its worker was dropped, and its probe was queued again.
        if task.fingerprint:
            self._fingerprints[worker] = task.fingerprint
        if isinstance(outcome, WorkerLost):
            self._connection.workers()  # Raises if it is the scheduler that has gone.
            self._drop_worker(worker)
            return
        del self._tasks[worker]
        if isinstance(outcome, Probed):
            seen, state = outcome.observation, self._worker_states[worker]
            if task.order.probe.target not in state.built:
                self._build_seconds = seen.build_seconds
            state.built[task.order.probe.target] = seen.seconds
            if not task.is_cancelled:
                seen = replace(seen, worker=self._fingerprints.get(worker, ""))
                self._answers.append(replace(outcome, observation=seen, machine=worker))
        elif isinstance(outcome, BisectorError):
            self._suspend_worker(task, outcome)
        elif isinstance(outcome, BaseException):
            raise outcome

    def _suspend_worker(self, task: RemoteTask, error: BisectorError) -> None:
        """Leave out a worker that failed, and queue its probe again."""
        error.cause = f"The worker {task.worker} failed. {error.cause}"
        self._suspended[task.worker] = (time.monotonic(), error)
        if self._healthy_workers():
            self._progress.warn(f"{error.cause} Going on without it.")
        if not task.is_cancelled:
            self._waiting.insert(0, task.order)

    def _drop_worker(self, address: str) -> None:
        """Forget a worker that has gone, and queue its probe again."""
        del self._worker_states[address]
        self._fingerprints.pop(address, None)
        self._connection.forget(address)
        self._progress.say(f"The worker {address} has gone.")
        if not (task := self._tasks.pop(address, None)):
            return
        task.is_abandoned, probe = True, task.order.probe
        if task.is_cancelled:
            return
        self._waiting.insert(0, task.order)
        self._losses[probe.id] += 1
        if self._losses[probe.id] >= _MOST_LOSSES:
            raise MachineError(
                f"{_MOST_LOSSES} workers in a row were lost while they probed {probe.target}.",
                "Look at their logs and their memory, then repeat the command.",
            )

    def _show_worker_progress(self) -> None:
        while self._events:
            run, kind, *fields = self._events.popleft()
            if run == self._run and kind in _EVENTS:
                self._progress.show(_EVENTS[kind](*fields))
