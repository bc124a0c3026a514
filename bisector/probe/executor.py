"""One run of the repro on one target, and the interface of whatever carries it out."""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from bisector.context import Context
from bisector.model import Grade, Observation, Target
from bisector.recipe.schema import Recipe


@dataclass(frozen=True)
class Probe:
    target: Target
    grade: Grade
    eras: tuple[int, ...] = ()
    shortcut: object = None
    """From the builder's planner, for the builder."""
    may_build: bool = True
    watched: bool = False
    """Whether the sandbox is to record what it refuses."""
    stand_ins: tuple[str, ...] = ()
    """Hidden paths that the repro may find. Such a run is an experiment, and is not stored."""
    tests: tuple[str, ...] = ()
    """The tests of a suite that are wanted, in order. Empty for all."""
    alone: bool = False
    """Whether no other probe may be under way on the same machine meanwhile."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Probed:
    observation: Observation
    """It has its probe's ID."""
    output: str
    feedback: object = None
    """From the builder, for its planner."""
    extra_runs: int = 0
    warnings: tuple[str, ...] = ()
    needs_build: bool = False
    """The probe was not allowed to build and no build was stored, so nothing was observed."""
    machine: str = ""
    """The address of the worker that ran it. Empty when this process did."""


class Executor(Protocol):
    @property
    def width(self) -> int:
        """How many probes it can work on at once."""

    def submit(self, probe: Probe) -> None: ...

    def wait(self) -> Probed | None:
        """Return the next answer. None, now and then, lets the search see whether `width` grew.

        A fault of the machine is raised. A probe that is lost is run again.
        """

    def cancel(self, probe: Probe) -> None:
        """Give up a probe whose answer will not be waited for."""


ExecutorFactory = Callable[[Context, Recipe], AbstractContextManager[Executor]]
