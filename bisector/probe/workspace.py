"""Check out, build and run one target after another, in a folder of the cache."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bisector.builders.base import Build, Builder, BuildRequest
from bisector.builders.runner import name_setup_failure
from bisector.builders.wheel import WheelBuilder
from bisector.context import Context
from bisector.diagnosis.build_log import with_error_first
from bisector.diagnosis.failures import read_build_failure
from bisector.git.checkout import CheckedOut, Checkout, EmptyCheckout
from bisector.git.mirrors import repository_key
from bisector.git.trees import MissingSubmoduleError, Trees
from bisector.masking import mask
from bisector.model import Grade, Observation, Outcome, Run, Target
from bisector.predicates import predicate_for
from bisector.probe.executor import Probe, Probed
from bisector.probe.runner import ReproRunner
from bisector.recipe.layers import in_eras
from bisector.recipe.loading import add_secrets
from bisector.recipe.schema import Recipe
from bisector.repro.caches import CompilerCaches
from bisector.repro.inputs import inputs_of
from bisector.repro.launcher import Subject
from bisector.repro.log_paths import LogPaths
from bisector.repro.programs import environment_of
from bisector.store.files import emptied
from bisector.text import head_and_tail

_LONGEST_OUTPUT = 1 << 20


class Workspace:
    """It takes its folder at the first probe, and holds it until the context is closed."""

    def __init__(self, context: Context, recipe: Recipe, builder: Builder) -> None:
        add_secrets(recipe)  # A worker has not loaded it.
        self._context = context
        self._recipe = recipe
        self._builder = builder
        self._caches = CompilerCaches(context, recipe)
        self._is_for_releases = isinstance(builder, WheelBuilder)
        self._trees = Trees(context.mirrors, recipe.source)
        self._shown: tuple[Target, CheckedOut, list[str]] | None = None
        self._runner: tuple[Target, object, ReproRunner] | None = None
        self._runs: list[Run] = []

    def probe(self, probe: Probe) -> Probed:
        """Check the target out, build it, and run the repro on it once."""
        try:
            request = self.check_out(probe)
        except MissingSubmoduleError as error:
            return without_checkout(probe, error)
        # After an error the checkout may be in any state, so it counts as shown only at the end.
        shown, self._shown, self._runs = self._shown, None, []
        started = time.monotonic()
        if build := self.build(request):
            run = self.judge(build) or self.runner(request, build).run(
                probe.tests, watched=probe.watched, stand_ins=probe.stand_ins
            )
            probed = self._report(probe, request, build, run, time.monotonic() - started)
        else:
            nothing = Observation(probe.target.key, probe.grade, Outcome.UNTESTABLE, id=probe.id)
            probed = Probed(nothing, "", needs_build=True)
        self._shown = shown
        return probed

    def check_out(self, probe: Probe) -> BuildRequest:
        """Put the target's files in place for the builder. Raises MissingSubmoduleError."""
        target, recipe = probe.target, in_eras(self._recipe, probe.eras)
        if not (self._shown and self._shown[0] == target):
            self._shown = self._runner = None
            self._shown = (target, *self._switch_to(target, recipe))

        def run_for_builder(build: Build) -> Run:
            self._runs.append(self.runner(request, build).run(probe.tests, watched=probe.watched))
            return self._runs[-1]

        request = BuildRequest(
            target=target,
            recipe=recipe,
            workspace=self.folder,
            checkout=self._checkout,
            checked_out=self._shown[1],
            empty_folders=self._shown[2],
            is_clean=probe.grade is not Grade.QUICK,
            may_compile=probe.may_build,
            shortcut=probe.shortcut,
            run=run_for_builder,
            is_watched=probe.watched and recipe.repro.blame_build,
        )
        return request

    def build(self, request: BuildRequest) -> Build | None:
        """Build the target, and keep secrets out of what that printed."""
        if not (build := self._builder.build(request)):
            return None
        effort = replace(build.effort, log=mask(build.effort.log))
        if failure := build.failure:
            detail = mask(failure.detail)
            log = mask(failure.output)
            read = read_build_failure(log, failure.status)
            failure = replace(failure, detail=detail, output=with_error_first(log), failure=read)
            if build.is_broken and request.recipe.repro.blame_build and not failure.setup_hint:
                failure = name_setup_failure(failure, request)
        return replace(build, effort=effort, failure=failure)

    def judge(self, build: Build) -> Run | None:
        """Return the outcome of a build, or None if it takes a run of the repro to tell."""
        if build.run or (build.failure and not build.is_broken):
            return build.run or build.failure
        run = predicate_for(self._recipe).judge_build(build.failure)
        return run and replace(run, obstacles=build.effort.obstacles)

    def runner(self, request: BuildRequest, build: Build) -> ReproRunner:
        """Return the runner for a build. One is kept, so that `prepare` is not repeated."""
        if not self._is_for_releases:
            self._context.progress.working(f"Running the repro on {request.target}")
        proved = request.target.key if request.is_clean else ""
        key = (build.key, proved if self._caches.has_ccache else "")
        if self._runner and self._runner[:2] == (request.target, key):
            return self._runner[2]
        subject = Subject(
            commit=build.commit or request.target.commit,
            source=build.source or self._checkout.folder,
            build=build.folder,
            scratch=emptied(self.folder / "scratch"),
            variables=build.variables,
            readable=(*request.checked_out.borrowed, build.folder),
            writable=(build.folder,) if build.is_writable else (),
            caches=self._caches.folders_for(request.checked_out, proved=proved),
            tools=build.tools,
        )
        environments = self._context.environments
        environment = build.environment or environment_of(
            request.recipe, environments, python=self._is_for_releases
        )
        undoing_writes = build.undoing_writes or self._checkout.undoing_writes
        runner = ReproRunner(
            self._context, request.recipe, environment, subject, undoing_writes, build.overlays
        )
        self._runner = None if build.key is None else (request.target, key, runner)
        return runner

    @cached_property
    def folder(self) -> Path:
        name = "releases" if self._is_for_releases else repository_key(self._recipe.source.repo)
        return self._context.enter_context(self._context.cache.slot("workspaces", name))

    @cached_property
    def _checkout(self) -> Checkout:
        checkout = EmptyCheckout(self.folder) if self._is_for_releases else Checkout(self.folder)
        self._context.callback(checkout.stop_watching)
        return checkout

    def _switch_to(self, target: Target, recipe: Recipe) -> tuple[CheckedOut, list[str]]:
        """Return what has been checked out, and its empty folders."""
        if target.release:
            return CheckedOut("", {}, (), ()), []
        self._context.progress.working(f"Checking out {target}")
        tree, build = self._trees.of(target), recipe.build
        if not build:
            return self._checkout.switch(tree), tree.empty_folders
        return self._checkout.switch(tree, build.patches, build.replacements), tree.empty_folders

    def _report(
        self, probe: Probe, request: BuildRequest, build: Build, run: Run, seconds: float
    ) -> Probed:
        if build.failure:
            variables = {"BISECTOR_CACHE": self._context.cache.root, "BISECTOR_BUILD": build.folder}
            paths = LogPaths(request.recipe, build.source or self._checkout.folder, variables)
            run = replace(run.with_text(paths.shorten), setup_hint=paths.shorten(run.setup_hint))
        extra = [each for each in self._runs if each is not run]
        observation = Observation(
            revision=probe.target.key,
            grade=probe.grade,
            outcome=run.outcome,
            ran=run.ran,
            provisional=build.may_work_later or bool(run.setup_hint),
            detail=run.detail,
            setup_hint=run.setup_hint,
            left_out=request.checked_out.left_out,
            status=run.status,
            slim=build.is_slim,
            compiled=build.effort.compiled,
            remote_hits=build.effort.remote_hits,
            seconds=run.seconds,
            build_seconds=max(seconds - run.seconds, 0),
            cpu_seconds=build.effort.cpu_seconds + sum(each.cpu_seconds for each in [run, *extra]),
            sandbox=self._context.sandbox.name,
            toolchain=build.toolchain,
            patches=request.checked_out.patches,
            inputs=build.inputs,
            dependencies=build.dependencies,
            value=run.value,
            watched=probe.watched,
            obstacles=run.obstacles,
            failure=run.failure,
            tests=run.tests,
            selection=probe.tests,
            read=inputs_of(request.recipe).read_so_far() if request.recipe.repro.snapshot else (),
            id=probe.id,
        )
        # A run's output is bounded already, and a predicate may compare all of it.
        output = run.output if run.ran else head_and_tail(run.output, _LONGEST_OUTPUT)
        extra_runs = sum(each.ran for each in extra)
        return Probed(observation, output, build.feedback, extra_runs, build.warnings)


def without_checkout(probe: Probe, error: MissingSubmoduleError) -> Probed:
    """Answer a probe whose files cannot be had."""
    observation = Observation(
        revision=probe.target.key,
        grade=probe.grade,
        outcome=Outcome.UNTESTABLE,
        ran=False,
        provisional=True,
        detail=error.cause,
        id=probe.id,
    )
    return Probed(observation, str(error))
