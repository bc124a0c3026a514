"""The code that runs in a `dask worker`: one request at a time, in a workspace that is kept."""

import pickle
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any

import distributed

from bisector.builders import builder_for
from bisector.cluster import bundle, histories
from bisector.cluster.messages import (
    PROGRESS_TOPIC,
    CarryOut,
    EndOfRun,
    Extend,
    Lacking,
    Order,
    Piece,
    Prepare,
    Unpack,
    identify_tools,
    machine_fingerprint,
    versions,
)
from bisector.context import Context
from bisector.errors import BisectorError, MachineError, TransientError, from_os_error
from bisector.probe.checks import check_program
from bisector.probe.executor import Probed
from bisector.probe.workspace import Workspace
from bisector.progress import Event, Message, Progress, Step
from bisector.recipe.schema import Recipe
from bisector.stopping import Stopped, check_stop, stop_when
from bisector.store.cache import Cache
from bisector.store.files import UUID_GLOB

_BUNDLE_KEY = "bundle.{}"
_IDLE_SECONDS = 600
"""After this long without a request the workspace is released: the coordinator may have died."""
_STALE_SECONDS = 3600


class _ForwardedProgress(Progress):
    """Sends messages to the coordinator, and counted steps at most once a second."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._worker: Any = distributed.get_worker()
        self._sent_at = 0.0

    def show(self, event: Event) -> None:
        is_due = isinstance(event, Step) and event.total and time.monotonic() - self._sent_at > 1
        if is_due or isinstance(event, Message):
            self._sent_at = time.monotonic()
            self._worker.log_event(
                PROGRESS_TOPIC, [self._run, type(event).__name__, *astuple(event)]
            )


class _CoordinatorRun:
    """The context, mirrors and workspace that a worker holds for one coordinator's run."""

    def __init__(self, order: Order) -> None:
        self.run = order.run
        self.context = Context(Cache(), order.options, _ForwardedProgress(order.run))
        self._mirrors = histories.ReceivedMirrors(self.context.cache, self.context.progress)
        self.context.mirrors = self.context.enter_context(self._mirrors)
        self._recipe: Recipe | None = None
        self._tools: dict[tuple[int, ...], tuple[str, str]] = {}

    def prepare(self, order: Order) -> Lacking | str:
        """Return what is missing for a probe, or the machine fingerprint when nothing is."""
        self._recipe = self._recipe or self._relocate_recipe(order)
        lacking = Lacking(not self._recipe, self._mirrors.lacking(order.commits))
        if lacking.histories or not self._recipe:
            return lacking
        eras = order.probe.eras
        if eras not in self._tools:
            self._tools[eras] = identify_tools(self.context, self._recipe, eras)
        if self._tools[eras][0] != order.tools[0]:
            raise MachineError(
                f"Its tools ({self._tools[eras][1]}) are not the very ones of this machine "
                f"({order.tools[1]}), so their runs cannot be compared.",
                "Use one image everywhere, and pin the recipe's compilers and packages.",
            )
        return machine_fingerprint()

    def run_probe(self, order: Order) -> Probed:
        if isinstance(self.prepare(order), Lacking):
            raise TransientError("Its cache was pruned just before a probe.")
        return self._workspace.probe(order.probe)

    @cached_property
    def _workspace(self) -> Workspace:
        assert self._recipe
        return Workspace(self.context, self._recipe, builder_for(self.context, self._recipe))

    def _relocate_recipe(self, order: Order) -> Recipe | None:
        """Return the recipe with this worker's paths, or None if its files have not arrived."""
        with ExitStack() as held:
            entry = self.context.cache.existing("downloads", _BUNDLE_KEY.format(order.bundle.key))
            if not (folder := held.enter_context(entry)):
                return None
            self.context.enter_context(held.pop_all())
        bundle.check_installed(order.installed)
        recipe = bundle.relocated(order.recipe, order.bundle, folder)
        check_program(recipe)
        return recipe


class _RequestHandler:
    """Handles one request at a time, though a worker may have several threads and clients."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._current: _CoordinatorRun | None = None
        self._idle: threading.Timer | None = None

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Wait for the other requests to end, and restart the idle timer afterwards."""
        while not self._lock.acquire(timeout=0.1):
            check_stop()
        try:
            if self._idle:
                self._idle.cancel()
            check_stop()
            yield
        finally:
            try:
                self._idle = threading.Timer(_IDLE_SECONDS, self._end_run_if_idle)
                self._idle.daemon = True
                self._idle.start()
            finally:
                self._lock.release()

    def handle(self, request: object) -> object:
        match request:
            case Prepare(order):
                return self._state_for(order).prepare(order)
            case CarryOut(order):
                return self._state_for(order).run_probe(order)
            case Piece():
                _receive(request)
            case Unpack():
                key = _BUNDLE_KEY.format(request.bundle.key)
                with (
                    _received_file(request.file) as file,
                    Cache().entry("downloads", key, lambda folder: bundle.unpack(file, folder)),
                ):
                    pass
            case Extend():
                with _received_file(request.file) as file:
                    histories.extend(Cache(), request, file)
            case EndOfRun(run) if self._current and self._current.run == run:
                self.end_run()
        return None

    def end_run(self) -> None:
        current, self._current = self._current, None
        if current:
            current.context.close()

    def _state_for(self, order: Order) -> _CoordinatorRun:
        if not (self._current and self._current.run == order.run):
            self.end_run()
            self._current = _CoordinatorRun(order)
        return self._current

    def _end_run_if_idle(self) -> None:
        with self._lock:
            if self._idle is threading.current_thread():
                self.end_run()


_handler = _RequestHandler()


def serve(their_versions: str, request: bytes) -> tuple[str, bytes]:
    """Handle one pickled request, and return this worker's versions and the pickled answer.

    The name and signature never change, so that any version can report a mismatch.
    """
    if their_versions != versions():
        return versions(), b""
    answer: object
    try:
        with _stopped_with_task(), _handler.exclusively(), from_os_error():
            answer = _handler.handle(pickle.loads(request))
    except (BisectorError, Stopped) as error:
        answer = error
    except Exception as error:
        traceback.print_exc()
        answer = MachineError(f"An internal error: {error!r}", "Please report it, with its log.")
    return versions(), pickle.dumps(answer)


def _stopped_with_task() -> AbstractContextManager[None]:
    """Stop the work when Dask cancels the current task, or the worker shuts down.

    Dask only marks a running task as cancelled. It does so when the coordinator drops the task, and
    also when the coordinator dies.
    """
    worker: Any = distributed.get_worker()
    task = worker.state.tasks.get(worker.get_current_task())

    def is_unwanted() -> bool:
        is_closing = worker.status.name in ("closing", "closed", "failed")
        return is_closing or task is None or task.state == "cancelled"

    return stop_when(is_unwanted, "nobody waits for the answer")


def _incoming(name: str) -> Path:
    return Cache().root / "incoming" / name


def _receive(piece: Piece) -> None:
    """Write a piece at its offset, so that receiving it twice is harmless."""
    file = _incoming(piece.file)
    file.parent.mkdir(parents=True, exist_ok=True)
    for other in file.parent.glob(f"{UUID_GLOB}*"):
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _STALE_SECONDS:
                other.unlink()
    try:
        file.touch()
        with file.open("r+b") as stream:
            stream.seek(piece.offset)
            stream.write(piece.data)
    except OSError:
        file.unlink(missing_ok=True)
        raise


@contextmanager
def _received_file(name: str) -> Iterator[Path]:
    """Yield a received file's path, and then delete it with any files derived from it."""
    try:
        yield _incoming(name)
    finally:
        for leftover in _incoming(name).parent.glob(f"{name}*"):
            leftover.unlink()
