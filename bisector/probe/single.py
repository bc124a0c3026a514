"""One revision, built and run as a search would, for a person who is fixing a recipe."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from bisector.builders import builder_for
from bisector.builders.base import Effort
from bisector.context import Context
from bisector.errors import UsageError
from bisector.git import remotes
from bisector.git.project import Project
from bisector.git.trees import MissingSubmoduleError
from bisector.model import Grade, Outcome, Run, Target
from bisector.probe.checks import check_recipe
from bisector.probe.executor import Probe
from bisector.probe.runner import ReproRunner
from bisector.probe.workspace import Workspace
from bisector.recipe.schema import Recipe
from bisector.store.files import emptied, write_atomically


class SingleRevision:
    def __init__(self, context: Context, recipe: Recipe) -> None:
        source = recipe.source.changed(good=None, bad=None)
        self.recipe = check_recipe(context, recipe.changed(source=source))
        self.description = ""
        self.build_folder = Path()
        self.source_folder: Path | None = None
        """The builder's own copy of the checkout, if it has one."""
        self.effort = Effort()
        self._context = context
        self._verdict: Run | None = None
        self._runner: ReproRunner | None = None
        self._restore_build: Callable[[], object] = lambda: None

    def under_bisection(self) -> str:
        """Name the commit that `git bisect` is at. With --no-checkout, that is not HEAD."""
        try:
            return remotes.lookup_locally(Path(self.recipe.source.repo), "BISECT_HEAD")
        except UsageError:
            return "HEAD"

    def build(self, name: str, *, clean: bool = False) -> Run | None:
        """Build a revision. Returns None when that worked, and else why it did not."""
        context, recipe = self._context, self.recipe
        context.mirrors.check_names(recipe.source.repo, [name])
        project = Project(context.mirrors, recipe, context.progress)
        workspace = Workspace(context, recipe, builder_for(context, recipe))
        target = Target(project.resolve(name).commit)
        self.description = str(target)
        grade = Grade.PROOF if clean else Grade.QUICK
        try:
            request = workspace.check_out(Probe(target, grade, project.eras_of(target.commit)))
        except MissingSubmoduleError as error:
            self.build_folder = workspace.folder / "build"
            return Run(Outcome.UNTESTABLE, error.cause, str(error), ran=False)
        build = workspace.build(request)
        assert build
        for warning in build.warnings:
            context.progress.warn(warning)
        self._verdict = workspace.judge(build)
        facts = [build.toolchain] if build.toolchain else []
        facts += [f"era {era}" for era in project.era_names(target.commit)]
        facts += [f"patch {patch}" for patch in request.checked_out.patches]
        if facts:
            self.description += f" ({'; '.join(facts)})"
        self.build_folder, self.effort = build.folder, build.effort
        self.source_folder = build.source
        if build.failure and not build.undoing_writes:
            emptied(build.folder)  # A shell can still be opened on the checkout.
        self._runner = workspace.runner(request, build)
        self._restore_build = partial(workspace.build, request)
        return build.failure

    def test(self, name: str, runs: int) -> Run:
        """Return the first run that does not pass, or else the last."""
        _check_one_run_can_tell(self.recipe)
        # No verification follows, so no short cut is taken; ccache keeps that cheap.
        failure = self.build(name, clean=True)
        if verdict := self._verdict or failure:
            return verdict
        run = self.run()
        for _ in range(runs - 1):
            if run.outcome is Outcome.PASS:
                self._restore_build()  # As each probe does: the last run may have written there.
                run = self.run()
        return run

    def run(self) -> Run:
        assert self._runner
        return self._runner.run()

    def interact(self, words: Sequence[str]) -> int:
        if not self._runner:
            return 1
        self._runner.prepare()
        return self._runner.interact(words)

    def keep_log(self, failure: Run) -> Path:
        log = self.build_folder.with_name("build.log")
        write_atomically(log, failure.output)
        return log


def _check_one_run_can_tell(recipe: Recipe) -> None:
    """Refuse a recipe whose run on a lone revision says neither "pass" nor "the bug"."""
    repro, cure = recipe.repro, "Search this recipe with `bisector run`."
    if repro.compare_output or repro.is_measured:
        what = "output" if repro.compare_output else "number"
        raise UsageError(f"One revision alone has no {what} to be compared with.", cure)
    if repro.manual:
        raise UsageError(f"{recipe.issue} is judged by hand, and this test runs unattended.", cure)
