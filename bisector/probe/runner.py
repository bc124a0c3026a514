"""Run the repro on one build as often as wanted, each time as if it were the first."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bisector.context import Context
from bisector.diagnosis.causes import cause_of_run
from bisector.diagnosis.failures import read_failure, summarize
from bisector.environment.provider import Environment
from bisector.errors import UsageError
from bisector.git.checkout import Checkout, UndoingWrites
from bisector.git.trees import Trees
from bisector.model import Outcome, Run, Target
from bisector.predicates import predicate_for
from bisector.predicates.outcome import as_run, setup_of
from bisector.predicates.pytest import pinned_files
from bisector.predicates.reports import SuitePredicate
from bisector.recipe.schema import Recipe
from bisector.repro.caches import forget_results
from bisector.repro.launcher import ReproLauncher, Subject
from bisector.store.files import copy_entry, digest, emptied, lay_over
from bisector.store.snapshot import Snapshot

STASH_CURE = "Save it with `git stash show -p > fix.patch`, and give --patch fix.patch."
_LEAST_PREPARING_SECONDS = 3600


class ReproRunner:
    def __init__(
        self,
        context: Context,
        recipe: Recipe,
        environment: Environment,
        subject: Subject,
        undoing_writes: UndoingWrites,
        overlays: Sequence[Path] = (),
    ) -> None:
        self._environments = context.environments
        self._repro = recipe.repro
        self._predicate = predicate_for(recipe)
        subject = replace(subject, cache=context.cache.root)
        self._launcher = ReproLauncher(
            recipe, context.sandbox, environment, subject, context.options
        )
        self._subject = subject
        self._undoing_writes = undoing_writes
        self._overlays = [*overlays, *_pinned_tests(context, recipe), subject.scratch / "overlay"]
        for name, file in recipe.repro.overlay.items():
            copy_entry(file.resolve(), self._overlays[-1] / name)
        self._prepared: Run | None = None if recipe.repro.prepare else Run(Outcome.PASS)

    def run(
        self, tests: Sequence[str] = (), *, watched: bool = False, stand_ins: Sequence[str] = ()
    ) -> Run:
        prepared = self.prepare()
        if prepared.outcome is not Outcome.PASS:
            return prepared
        self._launcher.watched, self._launcher.stand_ins = watched, list(map(Path, stand_ins))
        with self._fresh_checkout():
            if isinstance(self._predicate, SuitePredicate):
                return self._finish(self._predicate.run(self._launcher, tests))
            return self._finish(self._predicate.run(self._launcher))

    def interact(self, words: Sequence[str]) -> int:
        with self._fresh_checkout():
            return self._launcher.sandbox.interact(self._launcher.command(words))

    def prepare(self) -> Run:
        """Run the recipe's `prepare`, once. Any outcome but a pass makes the target untestable."""
        if self._prepared is None:
            with self._fresh_checkout() as snapshot:
                self._prepared = self._finish(self._run_prepare())
                self._overlays.append(emptied(self._subject.scratch / "prepared-in-source"))
                snapshot.copy_changes(self._overlays[-1])
        return self._prepared

    def _run_prepare(self) -> Run:
        subject, launcher = self._subject, self._launcher
        command = launcher.command(
            self._repro.prepare, subject.tools or self._environments.compilers()
        )
        limits = replace(
            command.limits, seconds=max(command.limits.seconds, _LEAST_PREPARING_SECONDS)
        )
        writable = [subject.source, *subject.caches.values(), emptied(subject.scratch / "prepared")]
        done = launcher.execute(replace(command, writable=writable, limits=limits))
        if done.succeeded:
            return replace(as_run(done, Outcome.PASS, ""), ran=False)
        how = summarize(read_failure(launcher.with_short_paths(done)))
        run = as_run(done, Outcome.UNTESTABLE, f"`prepare` failed with {how}")
        failure = cause_of_run(done.output, done.status, setup_of(launcher, command))
        return replace(run, ran=False, setup_hint=failure.cure if failure else "")

    def _finish(self, run: Run) -> Run:
        """Take this machine's folders out of the run's texts."""
        if run.outcome is not Outcome.PASS and self._launcher.inputs.has_stash:
            run = _blaming_the_stash(run)
        return run.with_text(self._launcher.log_paths.shorten)

    @contextmanager
    def _fresh_checkout(self) -> Iterator[Snapshot]:
        """Add the repro's and the user's files for one run, and undo all that it writes."""
        with self._undoing_writes() as snapshot:
            for overlay in self._overlays:
                lay_over(overlay, self._subject.source, lambda name: name == ".git")
            forget_results(self._subject.caches)
            with self._launcher.inputs.laid_in(self._subject.source):
                yield snapshot


def _blaming_the_stash(run: Run) -> Run:
    if not re.search(r"No stash entries found|stash@\{\d+\}.? is not a valid", run.output):
        return run
    detail = "it asks git for your stash, which is in no checkout"
    return replace(run, outcome=Outcome.UNTESTABLE, detail=detail, setup_hint=STASH_CURE)


def _pinned_tests(context: Context, recipe: Recipe) -> list[Path]:
    nodes, commit = recipe.repro.pytest, recipe.repro.pytest_revision
    if not (nodes and commit):
        return []

    def make(entry: Path) -> None:
        tree = Trees(context.mirrors, recipe.source).of(Target(commit))
        pinned: list[str] = []
        for node in nodes:
            if not (paths := pinned_files(node, tree.files)):
                raise UsageError(
                    f"{node.partition('::')[0]} is not in the repository at {commit[:10]}.",
                    "Give the test's path from the repository's root, and a revision that has it.",
                )
            pinned += paths
        files = {path: tree.files[path] for path in pinned}
        Checkout(entry).switch(replace(tree, files=files))

    entry = context.cache.entry("downloads", f"tests.{digest(*nodes, commit)}", make)
    return [context.enter_context(entry) / "source"]
