"""Share probes among workers, on this machine or a cluster. Each has one probe at a time."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bisector.context import Context
from bisector.errors import from_os_error
from bisector.model import Target
from bisector.probe.executor import Probe, Probed
from bisector.recipe.schema import Recipe
from bisector.stopping import Stopped, check_stop, stop_when

Distance = Callable[[Target, Target], int]


@dataclass(eq=False)
class Worker:
    name: str
    built: dict[Target, float] = field(default_factory=dict)
    """The revisions that it has built, each with the seconds that a run took."""
    is_idle: bool = True
    free_in: float = 0
    """The seconds of work that it is expected to have ahead."""


@dataclass(eq=False)
class Task:
    """A probe that a worker has been given."""

    worker: str
    probe: Probe
    started_at: float = field(default_factory=time.monotonic)
    outcome: object = None
    """A Probed, an exception, or None when it was stopped."""
    is_cancelled: bool = False
    """Its answer is not wanted. What the next probe needs too, such as a transfer, may go on."""
    is_abandoned: bool = False
    """Stops everything."""
    had_company: bool = False
    """Whether another task was under way at some time."""
    thread: threading.Thread | None = None


def place(
    revision: Target, workers: Sequence[Worker], build_seconds: float, distance: Distance
) -> Worker | None:
    """Choose the worker with the least to build. It may be a busy one that has the build.

    Returns None when every worker is busy and none is worth waiting for.
    """
    with_build = [worker for worker in workers if revision in worker.built]
    soonest = min(with_build, key=lambda worker: (not worker.is_idle, worker.free_in), default=None)
    if soonest and (soonest.is_idle or soonest.free_in < build_seconds):
        return soonest
    idle = [worker for worker in workers if worker.is_idle]
    if len(idle) < 2:
        return next(iter(idle), None)
    return min(idle, key=lambda worker: _distance_to_nearest(revision, worker.built, distance))


def _distance_to_nearest(revision: Target, built: Collection[Target], distance: Distance) -> float:
    return min((distance(revision, other) for other in built), default=math.inf)


class Pool:
    """An Executor. A subclass says which workers there are, and how one carries out a task."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self._context = context
        self._recipe = recipe
        self._workers: dict[str, Worker] = {}
        self._waiting: list[Probe] = []
        self._tasks: dict[str, Task] = {}
        self._answers: deque[Probed] = deque()
        self._returned: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._queued_on: set[str] = set()
        """Busy workers that a rerun waits for."""
        self._build_seconds = 0.0
        self._announced_width = 0
        """The width that the search last saw."""

    @property
    def width(self) -> int:
        """A rerun that waits for a busy worker adds one, so that it leaves no other worker idle."""
        usable = self._usable_workers()
        return len(usable) + (len(self._queued_on) if len(usable) > 1 else 0)

    def submit(self, probe: Probe) -> None:
        self._waiting.append(probe)

    def cancel(self, probe: Probe) -> None:
        self._waiting = [other for other in self._waiting if other is not probe]
        self._answers = deque(each for each in self._answers if each.observation.id != probe.id)
        for task in self._tasks.values():
            task.is_cancelled |= task.probe is probe

    def wait(self) -> Probed | None:
        """Return the next finished probe, or None when there is room for more probes."""
        while True:
            check_stop()
            self._look_after_workers()
            self._dispatch()
            self._announced_width = min(self._announced_width, self.width)
            if self._answers:
                return self._answers.popleft()
            if self.width > self._announced_width:
                self._announced_width = self.width
                return None
            with suppress(queue.Empty):
                self._collect(self._returned.get(timeout=0.1))

    def _abandon_tasks(self, patience: float | None) -> None:
        for task in self._tasks.values():
            task.is_abandoned = True
        for task in self._tasks.values():
            if task.thread:
                task.thread.join(patience)

    def _carry_out(self, task: Task) -> Probed:
        """Do a task. This is called in a thread of its own."""
        raise NotImplementedError

    def _look_after_workers(self) -> None:
        """Called often while an answer is awaited."""

    def _usable_workers(self) -> list[Worker]:
        return list(self._workers.values())

    def _eligible_workers(self, probe: Probe) -> list[Worker]:
        """List the workers that may be given a probe now."""
        return self._usable_workers()

    def _dispatch(self) -> None:
        """Start each waiting probe for which a suitable worker is idle."""
        for name, each in self._workers.items():
            task = self._tasks.get(name)
            each.is_idle = task is None
            each.free_in = self._time_left(task) if task else 0
        self._queued_on = set()
        # Reruns go first, or a new build could take the worker that holds a rerun's build.
        built = {revision for worker in self._usable_workers() for revision in worker.built}
        for probe in sorted(self._waiting, key=lambda probe: probe.target not in built):
            eligible = self._eligible_workers(probe)
            worker = place(probe.target, eligible, self._build_seconds, self._distance)
            if not worker:
                continue
            worker.free_in += worker.built.get(probe.target, self._build_seconds)
            if worker.is_idle:
                worker.is_idle = False
                self._waiting.remove(probe)
                self._start(Task(worker.name, probe))
            else:
                self._queued_on.add(worker.name)

    def _start(self, task: Task) -> None:
        def run() -> None:
            try:
                with from_os_error(), stop_when(lambda: task.is_abandoned, "it was abandoned"):
                    task.outcome = self._carry_out(task)
            except Stopped:
                pass
            except BaseException as error:  # The main thread deals with it.
                task.outcome = error
            self._returned.put(task)

        for other in self._tasks.values():
            task.had_company = other.had_company = True
        self._tasks[task.worker] = task
        task.thread = threading.Thread(target=run, daemon=True)
        task.thread.start()

    def _collect(self, task: Task) -> None:
        """Handle the outcome of a task that has ended."""
        del self._tasks[task.worker]
        if isinstance(task.outcome, BaseException):
            raise task.outcome
        if isinstance(task.outcome, Probed):
            seen, worker = task.outcome.observation, self._workers[task.worker]
            if task.probe.target not in worker.built:
                self._build_seconds = seen.build_seconds
            worker.built[task.probe.target] = seen.seconds
            if not task.is_cancelled:
                self._answers.append(task.outcome)

    def _time_left(self, task: Task) -> float:
        spent = time.monotonic() - task.started_at
        expected = self._workers[task.worker].built.get(task.probe.target, self._build_seconds)
        # A task that is late is expected to need as long again as it is late.
        return 0 if task.is_cancelled else abs(expected - spent)

    def _distance(self, one: Target, other: Target) -> int:
        """The seconds between two commits stand for how much they differ. Counting would walk."""
        repository = self._context.mirrors.updated(self._recipe.source.repo)
        apart = repository.facts(one.commit).committed - repository.facts(other.commit).committed
        return abs(apart) + (one != other)
