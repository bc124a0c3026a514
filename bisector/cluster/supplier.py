"""Builds the coordinator's orders for probes, and sends each worker the files that it lacks."""

import tempfile
import uuid
from functools import cache
from pathlib import Path

from bisector.cluster import bundle
from bisector.cluster.connection import Connection
from bisector.cluster.histories import Export
from bisector.cluster.messages import (
    Extend,
    History,
    Lacking,
    Order,
    Piece,
    Prepare,
    Unpack,
    identify_tools,
)
from bisector.context import Context
from bisector.errors import MachineError
from bisector.git.repository import Repository
from bisector.git.trees import Trees
from bisector.model import Target
from bisector.probe.executor import Probe
from bisector.recipe.schema import Recipe
from bisector.store.files import emptied
from bisector.text import format_size

_PIECE_BYTES = 4 << 20  # The scheduler holds each in memory.
_MOST_DELIVERIES = 3
_LARGE_BUNDLE = 100 << 20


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
            answer = connection.call(worker, Prepare(order))
            if not isinstance(answer, Lacking):
                return str(answer)
            if answer.bundle:
                name = _send(connection, worker, self._folder / "bundle.tar")
                connection.call(worker, Unpack(name, order.bundle))
            for history, tips in answer.histories.items():
                export = self._exports[history]
                commits = [commit for commit, place in order.commits.items() if place == history]
                with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                    name = _send(connection, worker, export.pack(commits, tips, Path(folder)))
                connection.call(worker, Extend(name, history, export.refs, export.shallow))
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
            connection.call(worker, Piece(name, offset, data))
            offset += len(data)
    return name
