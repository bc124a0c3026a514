"""A Prober on Dask workers: it places probes, and gets over workers that fail or go."""

import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from bisector.errors import BisectorError, MachineError
from bisector.history.trees import MissingSubmoduleError
from bisector.investigation.probe import Probe, Probed, Prober
from bisector.investigation.probing import without_checkout
from bisector.investigation.workshop import Workshop
from bisector.recipe.schema import Recipe
from bisector.service.cluster.address import Scheduler
from bisector.service.cluster.connection import Connection, WorkerLost
from bisector.service.cluster.errand import Errand
from bisector.service.cluster.messages import Farewell, Order
from bisector.service.cluster.placement import Seat, place
from bisector.service.cluster.supplier import Supplier
from bisector.stopping import Stopped, check_stop, stop_after, unstoppable
from bisector.store.observations import Grade
from bisector.units import count, format_duration

_ROLL_CALL_SECONDS = 0.5
_REST_SECONDS = 600
"""For a worker that failed, while others go on."""
_MOST_LOSSES = 4
"""Of one probe. More are no accident, and must not go on for ever."""


@contextmanager
def on_cluster(scheduler: Scheduler, workshop: Workshop, recipe: Recipe) -> Iterator[Prober]:
    workshop.progress.working(f"Connecting to {scheduler.address}")
    with Connection(scheduler) as connection:
        prober = ClusterProber(connection, workshop, recipe, scheduler.patience)
        try:
            yield prober
        finally:
            prober.close()


class ClusterProber:
    def __init__(
        self, connection: Connection, workshop: Workshop, recipe: Recipe, patience: float
    ) -> None:
        self._connection = connection
        self._workshop = workshop
        self._progress = workshop.progress
        self._recipe = recipe
        self._patience = patience
        self._run = uuid.uuid4().hex
        self._seats: dict[str, Seat] = {}
        self._resting: dict[str, tuple[float, BisectorError]] = {}
        self._kinds: dict[str, str] = {}
        self._judges = ""
        """The kind of machine that all but the quick search runs on."""
        self._waiting: list[Order] = []
        self._queued_on: set[str] = set()
        """Busy workers that a rerun waits for."""
        self._errands: dict[str, Errand] = {}
        self._returned: queue.SimpleQueue[Errand] = queue.SimpleQueue()
        self._answers: deque[Probed] = deque()
        self._news: deque[tuple[Any, ...]] = deque(maxlen=100)
        self._losses: Counter[str] = Counter()
        self._build_seconds = 0.0
        self._offered = 0
        """The width that the search has been told of."""
        self._called_at = self._staffed_at = time.monotonic()
        connection.listen(lambda *news: self._news.append(news))
        self._call_the_roll()
        self._progress.say(f"{connection.address} has {count(self.width, 'worker')}.")

    @property
    def width(self) -> int:
        """A rerun that waits for its warm worker must not keep another worker from a build."""
        return len(self._healthy()) + len(self._queued_on)

    def submit(self, probe: Probe) -> None:
        try:
            self._waiting.append(self._supplier.order(probe))
        except MissingSubmoduleError as error:
            self._answers.append(without_checkout(probe, error))

    def cancel(self, probe: Probe) -> None:
        self._waiting = [order for order in self._waiting if order.probe is not probe]
        self._answers = deque(each for each in self._answers if each.observation.id != probe.id)
        for errand in self._errands.values():
            errand.is_useless |= errand.order.probe is probe

    def wait(self) -> Probed | None:
        while True:
            check_stop()
            if time.monotonic() - self._called_at > _ROLL_CALL_SECONDS:
                self._call_the_roll()
            self._dispatch()
            self._pass_on_news()
            self._offered = min(self._offered, self.width)
            if self._answers:
                return self._answers.popleft()
            if self.width > self._offered:
                self._offered = self.width
                return None
            self._check_staff()
            with suppress(queue.Empty):
                self._take_back(self._returned.get(timeout=0.1))

    def close(self) -> None:
        for errand in self._errands.values():
            errand.is_abandoned = True
        # Only a courtesy: workers also stop when the connection closes, and tidy up later.
        with unstoppable(), stop_after(2), suppress(Stopped, WorkerLost, BisectorError):
            for errand in self._errands.values():
                errand.join(0.3)
            for worker in self._kinds:
                self._connection.call(worker, Farewell(self._run))

    @cached_property
    def _supplier(self) -> Supplier:
        return Supplier(self._workshop, self._recipe, self._run)

    def _healthy(self) -> list[Seat]:
        return [seat for address, seat in self._seats.items() if address not in self._resting]

    def _call_the_roll(self) -> None:
        present = self._connection.workers()
        now = self._called_at = time.monotonic()
        if self._seats:
            self._staffed_at = now
        for address in self._seats.keys() - set(present):
            self._lose(address)
        for address in present:
            self._seats.setdefault(address, Seat(address))
        self._resting = {
            address: rest
            for address, rest in self._resting.items()
            if address in present and now - rest[0] < _REST_SECONDS
        }

    def _check_staff(self) -> None:
        if self._healthy():
            return
        if self._resting:
            raise list(self._resting.values())[-1][1]
        self._progress.working(f"Waiting for a worker to join {self._connection.address}")
        if self._called_at - self._staffed_at > self._patience:
            raise MachineError(
                f"The scheduler at {self._connection.address} has had no worker for "
                f"{format_duration(self._patience)}.",
                "Start one with `dask worker ADDRESS`, or wait longer with --wait-for-workers.",
            )

    def _dispatch(self) -> None:
        for address, each in self._seats.items():
            errand = self._errands.get(address)
            each.is_idle, each.free_in = not errand, self._time_left(errand) if errand else 0
        seats, self._queued_on = self._healthy(), set()
        # Reruns go first, or a new build would take the very worker that one is warm on.
        built = {revision for seat in seats for revision in seat.built}
        for order in sorted(self._waiting, key=lambda order: order.probe.revision not in built):
            revision, fit = order.probe.revision, self._fit_for(order.probe, seats)
            seat = place(revision, fit, self._build_seconds, self._supplier.distance)
            if not seat:
                continue
            seat.free_in += seat.built.get(revision, self._build_seconds)
            if seat.is_idle:
                seat.is_idle = False
                self._waiting.remove(order)
                errand = Errand(
                    self._connection, self._supplier, seat.address, order, self._returned.put
                )
                self._errands[seat.address] = errand
                errand.start()
            else:
                self._queued_on.add(seat.address)

    def _fit_for(self, probe: Probe, seats: list[Seat]) -> list[Seat]:
        """A culprit and its parent are compared on like machines: a bug may need a certain CPU."""
        if probe.grade is Grade.QUICK or not seats:
            return seats
        kinds = Counter(self._kinds[seat.address] for seat in seats if seat.address in self._kinds)
        if self._judges not in kinds:
            if self._judges:
                self._progress.warn(
                    f"No worker is left with {self._judges}; others go on verifying."
                )
            self._judges = max(kinds, key=kinds.__getitem__, default="")
        alike = [seat for seat in seats if self._kinds.get(seat.address) == self._judges]
        return alike or seats[:1]

    def _time_left(self, errand: Errand) -> float:
        seat, spent = self._seats[errand.worker], time.monotonic() - errand.started_at
        expected = seat.built.get(errand.order.probe.revision, self._build_seconds)
        # What is overdue may well take as long again.
        return 0 if errand.is_useless else abs(expected - spent)

    def _take_back(self, errand: Errand) -> None:
        worker, outcome = errand.worker, errand.outcome
        if self._errands.get(worker) is not errand:
            return  # Its worker was given up, and its probe has gone to another.
        if errand.kind:
            self._kinds[worker] = errand.kind
        if isinstance(outcome, WorkerLost):
            self._connection.workers()
            self._lose(worker)
            return
        del self._errands[worker]
        if isinstance(outcome, Probed):
            seen, seat = outcome.observation, self._seats[worker]
            if errand.order.probe.revision not in seat.built:
                self._build_seconds = seen.build_seconds
            seat.built[errand.order.probe.revision] = seen.seconds
            self._answers += [] if errand.is_useless else [outcome]
        elif isinstance(outcome, BisectorError):
            self._set_aside(errand, outcome)
        elif isinstance(outcome, BaseException):
            raise outcome

    def _set_aside(self, errand: Errand, error: BisectorError) -> None:
        error.cause = f"The worker {errand.worker} failed. {error.cause}"
        self._resting[errand.worker] = (time.monotonic(), error)
        if self._healthy():
            self._progress.warn(f"{error.cause} Going on without it.")
        if not errand.is_useless:
            self._waiting.insert(0, errand.order)

    def _lose(self, address: str) -> None:
        del self._seats[address]
        self._kinds.pop(address, None)
        self._connection.forget(address)
        self._progress.say(f"The worker {address} has gone.")
        if not (errand := self._errands.pop(address, None)):
            return
        errand.is_abandoned, probe = True, errand.order.probe
        if errand.is_useless:
            return
        self._waiting.insert(0, errand.order)
        self._losses[probe.id] += 1
        if self._losses[probe.id] >= _MOST_LOSSES:
            raise MachineError(
                f"{_MOST_LOSSES} workers in a row were lost while they probed {probe.revision}.",
                "Look at their logs and their memory, then repeat the command.",
            )

    def _pass_on_news(self) -> None:
        while self._news:
            run, kind, *words = self._news.popleft()
            if run == self._run and kind in ("say", "warn", "working"):
                getattr(self._progress, kind)(*words)
