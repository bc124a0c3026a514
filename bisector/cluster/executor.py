"""The coordinator: it sends probes and their files to Dask workers, which may fail or leave."""

import tempfile
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bisector.cluster import bundle
from bisector.cluster import worker as remote
from bisector.cluster.address import SchedulerAddress
from bisector.cluster.connection import Connection, WorkerLost
from bisector.cluster.histories import Export, History
from bisector.cluster.worker import Lacking, Order, identify_tools
from bisector.context import Context
from bisector.errors import BisectorError, MachineError, UsageError
from bisector.git.repository import Repository
from bisector.git.trees import MissingSubmoduleError, Trees
from bisector.model import Grade, Target
from bisector.probe.executor import Executor, Probe, Probed
from bisector.probe.pool import Pool, Task, Worker
from bisector.probe.workspace import without_checkout
from bisector.progress import Message, Working
from bisector.recipe.schema import Recipe
from bisector.stopping import Stopped, check_stop, stop_after, stop_when, unstoppable
from bisector.store.files import emptied
from bisector.text import count, format_duration, format_size

_EVENTS: dict[str, type[Message | Working]] = {"Message": Message, "Working": Working}
_REFRESH_SECONDS = 0.5
_SUSPENSION_SECONDS = 600
"""How long a worker that failed is left out."""
_MOST_LOSSES = 4
"""If one probe loses this many workers, it is probably the cause, and the run ends."""
_PIECE_BYTES = 4 << 20  # The scheduler holds each in memory.
_MOST_DELIVERIES = 3
_LARGE_BUNDLE = 100 << 20


@contextmanager
def on_cluster(scheduler: SchedulerAddress, context: Context, recipe: Recipe) -> Iterator[Executor]:
    """Connect to the scheduler, and yield an executor for the recipe."""
    if recipe.repro.manual:
        raise UsageError(
            "A search that is judged by hand cannot run on a cluster.",
            "Leave out --scheduler, and unset BISECTOR_SCHEDULER.",
        )
    if (recipe.search.parallel or 1) > 1:
        context.progress.warn("--parallel is not used on a cluster: each worker has one probe.")
    context.progress.working(f"Connecting to {scheduler.address}")
    with Connection(scheduler) as connection:
        executor = ClusterExecutor(connection, context, recipe, scheduler.patience)
        try:
            yield executor
        finally:
            executor.close()


class ClusterExecutor(Pool):
    def __init__(
        self, connection: Connection, context: Context, recipe: Recipe, patience: float
    ) -> None:
        super().__init__(context, recipe)
        self._connection = connection
        self._progress = context.progress
        self._patience = patience
        self._run = uuid.uuid4().hex
        self._orders: dict[str, Order] = {}
        self._suspended: dict[str, tuple[float, BisectorError]] = {}
        self._fingerprints: dict[str, str] = {}
        self._prepared: dict[Task, str] = {}
        """The fingerprints that the tasks' threads have learnt."""
        self._verifying_fingerprint = ""
        """The kind of machine on which every verifying run is made."""
        self._measuring_worker = ""
        self._events: deque[tuple[Any, ...]] = deque(maxlen=100)
        self._losses: Counter[str] = Counter()
        self._refreshed_at = self._had_workers_at = time.monotonic()
        connection.listen(lambda *event: self._events.append(event))
        self._refresh_workers()
        self._progress.say(f"{connection.address} has {count(self.width, 'worker')}.")

    def submit(self, probe: Probe) -> None:
        try:
            self._orders[probe.id] = self._supplier.make_order(probe)
        except MissingSubmoduleError as error:
            self._answers.append(without_checkout(probe, error))
        else:
            super().submit(probe)

    def close(self) -> None:
        # This may fail: workers also stop when the connection closes, and clean up later.
        with unstoppable(), stop_after(2), suppress(Stopped, WorkerLost, BisectorError):
            self._abandon_tasks(patience=0.3)
            for worker in self._fingerprints:
                self._connection.call(worker, remote.end_run, self._run)

    @cached_property
    def _supplier(self) -> "Supplier":
        return Supplier(self._context, self._recipe, self._run)

    def _carry_out(self, task: Task) -> Probed:
        order, worker = self._orders[task.probe.id], task.worker
        fingerprint = self._prepared[task] = self._supplier.prepare(self._connection, worker, order)
        with stop_when(lambda: task.is_cancelled, "it has become useless"):
            check_stop()
            probed = self._connection.call(worker, remote.carry_out, order)
        seen = replace(probed.observation, worker=fingerprint)
        return replace(probed, observation=seen, machine=worker)

    def _usable_workers(self) -> list[Worker]:
        return [worker for name, worker in self._workers.items() if name not in self._suspended]

    def _look_after_workers(self) -> None:
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            self._refresh_workers()
        while self._events:
            run, kind, *fields = self._events.popleft()
            if run == self._run and kind in _EVENTS:
                self._progress.show(_EVENTS[kind](*fields))
        if not (self._answers or self._usable_workers()):
            self._wait_for_a_worker()

    def _refresh_workers(self) -> None:
        present = self._connection.workers()
        now = self._refreshed_at = time.monotonic()
        if self._workers:
            self._had_workers_at = now
        for address in self._workers.keys() - set(present):
            self._drop_worker(address)
        for address in present:
            self._workers.setdefault(address, Worker(address))
        self._suspended = {
            address: suspension
            for address, suspension in self._suspended.items()
            if address in present and now - suspension[0] < _SUSPENSION_SECONDS
        }

    def _wait_for_a_worker(self) -> None:
        """Raise an error if every worker has failed, or if none has joined in time."""
        if self._suspended:
            raise list(self._suspended.values())[-1][1]
        self._progress.working(f"Waiting for a worker to join {self._connection.address}")
        if self._refreshed_at - self._had_workers_at > self._patience:
            raise MachineError(
                f"The scheduler at {self._connection.address} has had no worker for "
                f"{format_duration(self._patience)}.",
                "Start one with `dask worker ADDRESS`, or wait longer with --wait-for-workers.",
            )

    def _eligible_workers(self, probe: Probe) -> list[Worker]:
        """List the workers that may run a probe.

        A culprit and its parent are verified on one kind of machine, since a bug may need a certain
        CPU.
        """
        workers = self._usable_workers()
        if self._recipe.repro.is_measured:
            # Timings from two machines cannot be compared, so one worker makes every run.
            kept = [each for each in workers if each.name == self._measuring_worker]
            eligible = kept or workers[:1]
            self._measuring_worker = eligible[0].name if eligible else ""
            return eligible
        if probe.grade is Grade.QUICK or not workers:
            return workers
        kinds = Counter(
            self._fingerprints[each.name] for each in workers if each.name in self._fingerprints
        )
        if self._verifying_fingerprint not in kinds:
            if self._verifying_fingerprint:
                self._progress.warn(
                    f"No worker is left with {self._verifying_fingerprint}; others go on verifying."
                )
            self._verifying_fingerprint = max(kinds, key=kinds.__getitem__, default="")
        alike = [
            each
            for each in workers
            if self._fingerprints.get(each.name) == self._verifying_fingerprint
        ]
        return alike or workers[:1]

    def _collect(self, task: Task) -> None:
        fingerprint = self._prepared.pop(task, "")
        if self._tasks.get(task.worker) is not task:
            return  # Its worker was dropped, and its probe was queued again.
        if fingerprint:
            self._fingerprints[task.worker] = fingerprint
        if isinstance(task.outcome, WorkerLost):
            self._connection.workers()  # Raises if it is the scheduler that has gone.
            self._drop_worker(task.worker)
        elif isinstance(task.outcome, BisectorError):
            self._suspend_worker(task, task.outcome)
        else:
            super()._collect(task)

    def _suspend_worker(self, task: Task, error: BisectorError) -> None:
        """Leave out a worker that failed, and queue its probe again."""
        del self._tasks[task.worker]
        error.cause = f"The worker {task.worker} failed. {error.cause}"
        self._suspended[task.worker] = (time.monotonic(), error)
        if self._usable_workers():
            self._progress.warn(f"{error.cause} Going on without it.")
        if not task.is_cancelled:
            self._waiting.insert(0, task.probe)

    def _drop_worker(self, address: str) -> None:
        """Forget a worker that has gone, and queue its probe again."""
        del self._workers[address]
        self._fingerprints.pop(address, None)
        self._connection.forget(address)
        self._progress.say(f"The worker {address} has gone.")
        if not (task := self._tasks.pop(address, None)):
            return
        task.is_abandoned, probe = True, task.probe
        if task.is_cancelled:
            return
        self._waiting.insert(0, task.probe)
        self._losses[probe.id] += 1
        if self._losses[probe.id] >= _MOST_LOSSES:
            raise MachineError(
                f"{_MOST_LOSSES} workers in a row were lost while they probed {probe.target}.",
                "Look at their logs and their memory, then repeat the command.",
            )


class Supplier:
    """Any thread may call `prepare`. Only one may call `make_order`."""

    def __init__(self, context: Context, recipe: Recipe, run: str) -> None:
        self._context = context
        self._run = run
        self._recipe = bundle.for_workers(recipe)
        self._trees = Trees(context.mirrors, recipe.source)
        self._repository = context.mirrors.updated(recipe.source.repo)
        slot = context.enter_context(context.cache.slot("workspaces", "outgoing"))
        self._folder = emptied(slot / "files")
        context.callback(emptied, self._folder)
        self._bundle = bundle.pack(self._recipe, self._folder / "bundle.tar", context.cache.root)
        if (size := (self._folder / "bundle.tar").stat().st_size) > _LARGE_BUNDLE:
            paths = ", ".join(map(str, self._bundle.paths))
            context.progress.say(f"Each worker needs {format_size(size)} of files: {paths}")
        self._exports: dict[History, Export] = {}
        self._history_of = cache(self._export)
        self._commits_of = cache(self._commits)
        self._tools_in = cache(lambda eras: identify_tools(context, recipe, eras))

    def make_order(self, probe: Probe) -> Order:
        """Build the order for a probe. Raises MissingSubmoduleError if it has no checkout."""
        commits = self._commits_of(probe.target)
        picks = self._repository.describe(self._recipe.source.cherry_pick)
        others = [commit for pick in picks for commit in (pick.commit, pick.parents[0])]
        for other in filter(None, [self._recipe.repro.pytest_revision, *others]):
            commits = commits | self._commits_of(Target(other))
        return Order(
            run=self._run,
            recipe=self._recipe,
            options=self._context.options,
            bundle=self._bundle,
            installed=bundle.installed_paths(self._recipe, self._bundle),
            commits=commits,
            tools=self._tools_in(probe.eras),
            probe=probe,
        )

    def prepare(self, connection: Connection, worker: str, order: Order) -> str:
        """Send a worker what it lacks for an order, and return its machine fingerprint."""
        for _ in range(_MOST_DELIVERIES):
            answer = connection.call(worker, remote.prepare, order)
            if not isinstance(answer, Lacking):
                return answer
            if answer.bundle:
                name = _send(connection, worker, self._folder / "bundle.tar")
                connection.call(worker, remote.unpack_bundle, name, order.bundle.key)
            for history, tips in answer.histories.items():
                export = self._exports[history]
                commits = [commit for commit, place in order.commits.items() if place == history]
                with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                    name = _send(connection, worker, export.pack(commits, tips, Path(folder)))
                connection.call(
                    worker, remote.extend_history, name, history, export.refs, export.shallow
                )
        raise MachineError(
            "It keeps losing the files that it is sent.", "Check its cache, and what prunes it."
        )

    def _commits(self, revision: Target) -> dict[str, History]:
        places = self._trees.of(revision).repositories.values()
        return {commit: self._history_of(repository) for repository, commit in places}

    def _export(self, repository: Repository) -> History:
        export = Export.of(repository)
        self._exports[export.history] = export
        return export.history


def _send(connection: Connection, worker: str, file: Path) -> str:
    """Send a file in pieces, and return the name that it has on the worker."""
    name, offset = uuid.uuid4().hex, 0
    with file.open("rb") as stream:
        while data := stream.read(_PIECE_BYTES):
            connection.call(worker, remote.receive, name, offset, data)
            offset += len(data)
    return name
