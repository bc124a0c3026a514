"""Carry out probes for a person, and build the likely next revisions while they look.

Every build is clean, so that no answer has to be asked for again on another build.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import Self

from bisector.builders import builder_for
from bisector.builders.base import Build, Builder, BuildRequest
from bisector.context import Context
from bisector.errors import BisectorError
from bisector.git.trees import MissingSubmoduleError
from bisector.model import Grade, Target
from bisector.predicates.manual import Question, asking
from bisector.probe.executor import Probe, Probed
from bisector.probe.workspace import Workspace
from bisector.progress import Event, Progress
from bisector.recipe.schema import Recipe
from bisector.stopping import Stopped, check_stop, stop_when

Outlook = Callable[[Target], tuple[Question, Sequence[Probe]]]
"""Gives the question about a target, and the probes that its possible answers lead to."""

_POLL_SECONDS = 0.1
_CONFINED = (
    "The command is confined: it has no display, devices or network, and of your variables only "
    "those of --env. For a window or a device, give --no-sandbox, or start the program yourself "
    "from the checkout."
)
_NO_COMMAND = "Builds are confined. What you start yourself from the checkout is not."
_UNCONFINED = (
    "Nothing is confined: each revision's build and command run with your rights, and the "
    "command with your display and variables."
)


class ManualExecutor:
    """With builds it has three workspaces: one to look at, and one for each answer."""

    width = 1

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self.outlook: Outlook = lambda _: (Question(), ())
        self.builds = bool(recipe.build or recipe.source.prebuilt)
        if recipe.build and recipe.source.prebuilt:
            context.progress.warn(
                "The archives are not used, since they may differ from builds made here. "
                "To judge the archives alone, leave out --build or --cmake."
            )
        if context.options.unconfined:
            context.progress.say(_UNCONFINED)
        elif recipe.repro.command or self.builds:
            context.progress.say(_CONFINED if recipe.repro.command else _NO_COMMAND)
        self._slots = [_Slot(context, recipe) for _ in range(3 if self.builds else 1)]
        self._background = ThreadPoolExecutor(1)
        self._waiting: list[Probe] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in self._slots:
            slot.abandon()
        self._background.shutdown()
        for slot in self._slots:
            slot.close()

    def submit(self, probe: Probe) -> None:
        self._waiting.append(probe)

    def cancel(self, probe: Probe) -> None:
        self._waiting = [other for other in self._waiting if other is not probe]

    def wait(self) -> Probed:
        asked = self._waiting.pop(0)
        probe = _on_clean_build(asked)
        question, upcoming = self.outlook(probe.target)
        slot, *others = sorted(self._slots, key=lambda each: each.target != probe.target)
        for other in others:
            other.abandon()
        slot.build_now(probe)
        for other, later in zip(others, upcoming, strict=False):
            other.build_later(_on_clean_build(later), self._background)
        with asking(question):
            probed = slot.probe(probe)
        return replace(probed, observation=replace(probed.observation, grade=asked.grade))


def _on_clean_build(probe: Probe) -> Probe:
    return replace(probe, grade=Grade.CAREFUL, shortcut=None)


class _Slot(Progress):
    """A workspace with tools of its own, since those cannot be shared between threads."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self.target: Target | None = None
        """What has been built here, or is being built."""
        self._outer = context
        self._recipe = recipe
        self._is_watched = False
        self._job: Future[None] | None = None
        self._is_abandoned = threading.Event()
        self._open()

    def show(self, event: Event) -> None:
        if self._is_watched:
            self._outer.progress.show(event)

    def build_later(self, probe: Probe, background: ThreadPoolExecutor) -> None:
        self._is_watched = False
        self._finish_job()
        self.target = probe.target
        self._job = background.submit(self._build_in_background, probe)

    def build_now(self, probe: Probe) -> None:
        if self.target != probe.target:
            self.abandon()
        self._is_watched = True
        self._finish_job()
        if self.target != probe.target:
            with suppress(MissingSubmoduleError):  # The probe meets it again, and reports it.
                self._build(probe)

    def probe(self, probe: Probe) -> Probed:
        try:
            return self._workspace.probe(probe)
        finally:
            self.target, self._builder.ready = None, None

    def abandon(self) -> None:
        self._is_abandoned.set()

    def close(self) -> None:
        self._context.close()

    def _open(self) -> None:
        self._context = Context(self._outer.cache, self._outer.options, self)
        self._context.sandbox = self._outer.sandbox
        self._builder = _BuiltAhead(self._context, self._recipe)
        self._workspace = Workspace(self._context, self._recipe, self._builder)

    def _build(self, probe: Probe) -> None:
        self._builder.build_ahead(self._workspace.check_out(probe))

    def _build_in_background(self, probe: Probe) -> None:
        with stop_when(self._is_abandoned.is_set, "the answer led elsewhere"):
            check_stop()
            self._build(probe)

    def _finish_job(self) -> None:
        if job := self._job:
            while not wait([job], _POLL_SECONDS).done:
                check_stop()
            self._job = None
            try:
                job.result()
            except (Stopped, BisectorError, OSError):
                # A fault that matters comes back when this target is asked for.
                self.target = None
                self.close()
                self._open()
        self._is_abandoned.clear()


class _BuiltAhead(Builder):
    """Hands out the build that was made ahead of its probe."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        self.ready: Build | None = None
        self._builder = builder_for(context, recipe)

    def build_ahead(self, request: BuildRequest) -> None:
        self.ready = self._builder.build(request)

    def build(self, request: BuildRequest) -> Build | None:
        return self.ready or self._builder.build(request)
