"""The code that runs in a `dask worker`: one request at a time, in a workspace that is kept.

A request is a pickled call of one of the public functions here.
"""

import pickle
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import distributed

from bisector import __version__
from bisector.builders import builder_for
from bisector.builders.ccache import describe_compiler
from bisector.cluster import bundle, histories
from bisector.cluster.bundle import FileBundle
from bisector.cluster.histories import History
from bisector.context import Context, Options
from bisector.errors import BisectorError, MachineError, TransientError, from_os_error
from bisector.probe.checks import check_program
from bisector.probe.executor import Probe, Probed
from bisector.probe.machine import describe_hardware
from bisector.probe.workspace import Workspace
from bisector.progress import Event, Message, Progress, Working
from bisector.recipe.layers import in_eras
from bisector.recipe.schema import Recipe
from bisector.repro.programs import environment_of
from bisector.stopping import Stopped, check_stop, stop_when
from bisector.store.cache import Cache
from bisector.store.files import digest

_BUNDLE_KEY = "bundle.{}"
_IDLE_SECONDS = 600
"""After this long without a request the workspace is released: the coordinator may have died."""
_STALE_SECONDS = 3600
PROGRESS_TOPIC = "bisector"
"""The Dask event topic on which workers report progress."""
_UUID_GLOB = "[0-9a-f]" * 32
"""Tells files that we named at random from a user's files in the same folder."""


@cache
def versions() -> str:
    """Describe the versions that must be equal before either side unpickles a message."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"bisector {__version__}, Dask {metadata.version('distributed')} and Python {python}"


@dataclass(frozen=True)
class Order:
    """Everything that a worker needs for one probe, so that it need not remember anything."""

    run: str
    recipe: Recipe
    options: Options
    bundle: FileBundle
    installed: list[Path]
    """The paths that the repro or the build names, and that the worker must have installed."""
    commits: dict[str, History]
    """Every commit to check out, in the repository and its submodules, and where it is."""
    tools: tuple[str, str]
    """The key and description of the coordinator's tools, which the worker's must match."""
    probe: Probe


@dataclass(frozen=True)
class Lacking:
    """What a worker must be sent before it can run a probe."""

    bundle: bool
    histories: dict[History, list[str]]
    """Each incomplete history, with the tips that the worker already has."""


def identify_tools(context: Context, recipe: Recipe, eras: tuple[int, ...]) -> tuple[str, str]:
    """Install the recipe's tools and packages, and return their key and a description."""
    recipe, environments = in_eras(recipe, eras), context.environments
    packages = environment_of(recipe, environments, python=False).key
    key, tools = None, ""
    if recipe.build and recipe.build.command:  # It may need no compiler, so none is installed.
        conda = environments.get(recipe.build.conda)
        tools = describe_compiler(conda)
        key = digest(conda.key, tools)
    elif recipe.build:
        toolchain = environments.toolchain(recipe.build.conda)
        key, tools = toolchain.key, toolchain.description
    parts = [tools, packages and f"packages {packages[:8]}"]
    description = ", ".join(filter(None, [*parts, describe_hardware()[1]]))
    return digest(packages, key), description


class _ForwardedProgress(Progress):
    """Sends messages to the coordinator, and counted steps at most once a second."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._worker: Any = distributed.get_worker()
        self._sent_at = 0.0

    def show(self, event: Event) -> None:
        is_due = isinstance(event, Working) and event.total and time.monotonic() - self._sent_at > 1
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
        return ", ".join(describe_hardware())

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

    def end_run(self, run: str | None = None) -> None:
        """End the current run, unless another is named."""
        if (current := self._current) and run in (None, current.run):
            self._current = None
            current.context.close()

    def state_for(self, order: Order) -> _CoordinatorRun:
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
            answer = pickle.loads(request)()
    except (BisectorError, Stopped) as error:
        answer = error
    except Exception as error:
        traceback.print_exc()
        answer = MachineError(f"An internal error: {error!r}", "Please report it, with its log.")
    return versions(), pickle.dumps(answer)


def prepare(order: Order) -> Lacking | str:
    """Return what is missing for a probe, or the machine fingerprint when nothing is."""
    return _handler.state_for(order).prepare(order)


def carry_out(order: Order) -> Probed:
    return _handler.state_for(order).run_probe(order)


def end_run(run: str) -> None:
    """Release what is held for a run."""
    _handler.end_run(run)


def receive(name: str, offset: int, data: bytes) -> None:
    """Write a piece of a file at its offset, so that receiving it twice is harmless."""
    file = _incoming(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    for other in file.parent.glob(f"{_UUID_GLOB}*"):
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _STALE_SECONDS:
                other.unlink()
    try:
        file.touch()
        with file.open("r+b") as stream:
            stream.seek(offset)
            stream.write(data)
    except OSError:
        file.unlink(missing_ok=True)
        raise


def unpack_bundle(name: str, key: str) -> None:
    """Unpack a received file as the bundle with this key."""
    with (
        _received_file(name) as file,
        Cache().entry("downloads", _BUNDLE_KEY.format(key), partial(bundle.unpack, file)),
    ):
        pass


def extend_history(name: str, history: History, refs: str, shallow: str) -> None:
    """Add a received pack to a history, which then has these refs."""
    with _received_file(name) as file:
        histories.extend(Cache(), history, refs, shallow, file)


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


@contextmanager
def _received_file(name: str) -> Iterator[Path]:
    """Yield a received file's path, and then delete it with any files derived from it."""
    try:
        yield _incoming(name)
    finally:
        for leftover in _incoming(name).parent.glob(f"{name}*"):
            leftover.unlink()
