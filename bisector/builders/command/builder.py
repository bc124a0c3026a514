"""Build with the user's shell command: Make, autotools, Meson, Cargo, npm, pip or anything else.

A build for the search starts from the one before it. Makefiles lack dependencies, so such a build
only steers: if it fails it is tried once from clean, and only a clean build decides an answer.
Every finished build is stored, and is laid out again whenever the repro needs it.
"""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from bisector.builders.base import Build, Builder, BuildRequest, Planner
from bisector.builders.command.shell import BuildShell
from bisector.builders.command.tree import BuiltTree, StoredBuild
from bisector.builders.costs import CostPlanner, Measures
from bisector.builders.runner import (
    BuildFailed,
    BuildLog,
    Runner,
    name_setup_failure,
    require_definitions,
)
from bisector.builders.store import BuildStore
from bisector.context import Context
from bisector.diagnosis import build_log
from bisector.errors import MachineError, TransientError, UsageError
from bisector.git.mirrors import repository_key
from bisector.model import Run
from bisector.network import retry_transient
from bisector.recipe.schema import Recipe
from bisector.repro.inputs import build_scripts
from bisector.sandbox.command import Completed
from bisector.store.database import Database
from bisector.store.files import digest, file_digest

_MOST_EQUAL_FAILURES = 3


class CommandBuilder(Builder):
    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        self._tree: BuiltTree | None = None
        self._shells: dict[str, tuple[BuildShell, str]] = {}
        self._current: StoredBuild | None = None
        """The last build that was laid out. `_held` keeps it from being pruned."""
        self._held = context.enter_context(ExitStack())
        self._failures: Counter[str] = Counter()
        self._store = BuildStore(context)

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return bool(recipe.build and recipe.build.command)

    @property
    def description(self) -> str | None:
        return self.recipe.build.command if self.recipe.build else None

    def settings(self, recipe: Recipe) -> list[object]:
        build = recipe.build
        assert build
        assert build.command
        shaping = {"command", "network", "env", "require", "run_env", "replacements"}
        return [
            build.model_dump(mode="json", include=shaping, exclude_defaults=True),
            [file_digest(file) for file in (*build.patches, *build_scripts(recipe))],
            self.context.environments.get(build.conda).key,
        ]

    def planner(self, database: Database, repro_key: str) -> Planner:
        assert self.recipe.build
        name = digest(repository_key(self.recipe.source.repo), self.recipe.build.command)
        return CostPlanner(database, name)

    def build(self, request: BuildRequest) -> Build | None:
        if not self._tree:
            self._tree = BuiltTree(request.workspace / "built", request.checkout.folder)
            self.context.callback(self._tree.stop_watching)
        tree, (shell, family) = self._tree, self._shell_for(request, self._tree)
        family += f"{request.installed.environment.key}-" if request.installed else ""
        name = family + digest(request.target.key, request.checked_out.left_out)
        clean, incremental = f"{name}-clean", f"{name}-incremental"
        wanted = [clean] if request.is_clean else [clean, incremental]
        if request.is_watched:
            wanted = []
        attempts = _Attempts(self.context, request, shell, tree)
        attempts.log.watched = request.is_watched
        at_hand = self._store.keys(family)
        stored = next(filter(None, (self._take(key) for key in wanted if key in at_hand)), None)
        if not stored:
            if not request.may_compile:
                return None
            earlier = None if request.is_clean else self._earlier_build(family)
            if earlier and attempts.make(is_clean=False, earlier=earlier):
                stored = self._keep(incremental, tree, earlier)
            elif attempts.is_worth_a_clean_one and attempts.make(is_clean=True):
                stored = self._keep(clean, tree, None)
        if stored:
            tree.show(request.checked_out.files, stored)
        elif attempts.failure and not at_hand:
            self._doubt_the_setup(attempts.failure)
        tools, variables = shell.for_repro(request)
        log = attempts.log
        return Build(
            tree.build,
            key=stored.folder.name if stored else None,
            source=tree.source,
            undoing_writes=tree.undoing_writes,
            variables=variables,
            tools=tools,
            failure=attempts.failure,
            is_broken=attempts.is_broken,
            may_work_later=attempts.may_work_later,
            effort=log.effort(compiled=bool(log.outputs)),
            feedback=attempts.measures,
            warnings=log.counts.warnings(is_from_clean=attempts.was_from_clean),
            toolchain=shell.description,
        )

    def _shell_for(self, request: BuildRequest, tree: BuiltTree) -> tuple[BuildShell, str]:
        """Return the shell for the request's eras, and what the keys of its builds start with."""
        eras = digest(request.recipe.model_dump(mode="json", include={"build", "environment"}))
        if eras not in self._shells:
            folder = request.workspace / "build-tools"
            shell = BuildShell(self.context, request.recipe, tree, folder)
            # Programs have their folder's path written into them.
            parts = (self.key(request.recipe, request.target), shell.key(request), tree.source)
            self._shells[eras] = (shell, f"{digest(*parts)}-")
        return self._shells[eras]

    def _take(self, key: str) -> StoredBuild | None:
        """Make a stored build the current one, if there is such a build."""
        if self._current and self._current.folder.name == key:
            return self._current
        with ExitStack() as held:
            folder = held.enter_context(self._store.existing(key))
            if not (folder and (stored := StoredBuild.read(folder))):
                return None
            self._held.close()
            self._held.push(held.pop_all())
        self._current = stored
        return stored

    def _earlier_build(self, family: str) -> StoredBuild | None:
        if self._current and self._current.folder.name.startswith(family):
            return self._current
        stored = self._store.keys(family)
        return next(filter(None, map(self._take, stored)), None)

    def _keep(self, key: str, tree: BuiltTree, earlier: StoredBuild | None) -> StoredBuild:
        self._store.remove(key)  # It may be there, and damaged.
        with self._store.entry(key, lambda folder: tree.store(folder, earlier)):
            stored = self._take(key)
        assert stored
        return stored

    def _doubt_the_setup(self, failure: Run) -> None:
        """Stop or warn when one failure keeps coming, and no build has ever worked."""
        self._failures[failure.detail] += 1
        repro = self.recipe.repro
        if self._failures[failure.detail] != _MOST_EQUAL_FAILURES:
            return
        cause = f"No revision has built so far: {failure.detail.rstrip('.')}."
        if failure.setup_hint and not (repro.blame_build and repro.signatures):
            raise UsageError(cause, failure.setup_hint)
        if not repro.blame_build:
            self.context.progress.warn(f"{cause} `bisector build` shows more, for one revision.")


@dataclass
class _Attempts:
    """The attempts to build one target, and how the last one failed."""

    context: Context
    request: BuildRequest
    shell: BuildShell
    tree: BuiltTree
    failure: Run | None = None
    is_broken: bool = False
    may_work_later: bool = False
    is_worth_a_clean_one: bool = True
    was_from_clean: bool = False
    measures: Measures | None = None
    log: BuildLog = field(default_factory=BuildLog)

    def make(self, *, is_clean: bool, earlier: StoredBuild | None = None) -> bool:
        """Build once, and return whether that worked. A fault of the machine is raised."""
        self.failure, self.is_broken, self.may_work_later = None, False, False
        self.was_from_clean = is_clean
        self.log.outputs.clear()  # An incremental build's errors may be no fault of the revision.
        self.log.obstacles = ()
        how = " from clean" if is_clean else ""
        self.context.progress.working(f"Building {self.request.target}{how}")
        try:
            runner = retry_transient(lambda: self._run_command(is_clean, earlier))
            if not self.failure:
                self._check_requirements(runner)
                self.shell.finish(self.request)
        except BuildFailed as failure:
            self.failure = self.log.failure(failure.detail)
            self.may_work_later = failure.stage == "time"
            self.is_worth_a_clean_one = failure.stage != "time"
        return not self.failure

    def _run_command(self, is_clean: bool, earlier: StoredBuild | None) -> Runner:
        self.tree.start(self.request.checked_out.files, earlier, self.request.empty_folders)
        runner = self.shell.prepare(self.request, self.log, is_clean=is_clean)
        done, has_network = runner.run(*runner.setup.argv), runner.setup.network
        if done.succeeded:
            self._measure(done)
            return runner
        # Where the build is the test, the search compares its kills with those of passing builds.
        is_killed = any(obstacle.kind == "kill" for obstacle in done.obstacles)
        is_for_search = is_killed and self.request.recipe.repro.blame_build
        if build_log.was_starved(done) and not is_for_search:
            raise MachineError(
                f"The build of {self.request.target} was killed for lack of memory or processes.",
                "Have it run fewer jobs at once, then repeat the command.",
            )
        error = build_log.first_error(done.output) or f"the build ended with status {done.status}"
        if has_network and (complaint := build_log.network_error(done.output)):
            raise TransientError(
                f"A download in the build failed: {complaint}",
                "Check the network, then repeat the command.",
            )
        failure = self.log.failure(error, done.status)
        self.failure, self.is_broken = name_setup_failure(failure, self.request), True
        self.may_work_later = bool(self.failure.setup_hint or has_network)
        return runner

    def _measure(self, done: Completed) -> None:
        if self.request.is_clean:
            return  # Its configure step would count as a part of every quick build.
        units = self.shell.list_units(self.request)
        compiling = sum(seconds for seconds, _ in units.values())
        jobs = max(done.cpu_seconds / max(done.seconds, 1e-3), 1)
        self.measures = Measures(units, max(done.seconds - compiling / jobs, 1e-3), jobs=jobs)

    def _check_requirements(self, runner: Runner) -> None:
        assert self.request.recipe.build
        required, compiles = self.request.recipe.build.require, self.shell.compile_log
        commands = compiles.read_text(errors="replace") if compiles.exists() else ""
        require_definitions(required, commands)
        folders = [self.tree.build, self.tree.source]
        runner.require_products(required, folders, "nm", runner.setup.env)
