"""Build with the user's shell command: Make, autotools, Meson, Cargo, npm, pip or anything else.

A build for the search starts from the one before it. Makefiles lack dependencies, so such a build
only steers: if it fails it is tried once from clean, and only a clean build decides an answer.
Every finished build is stored, and is laid out again whenever the repro needs it.
"""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bisector.builders import logs
from bisector.builders.base import Build, Builder, BuildRequest, Effort, Planner
from bisector.builders.compiling.built_tree import BuiltTree, StoredBuild
from bisector.builders.compiling.ccache import Counts
from bisector.builders.compiling.job import BuildFailed
from bisector.builders.compiling.planner import CommandPlanner, Feedback
from bisector.builders.compiling.proofs import require_definitions, require_symbol
from bisector.builders.compiling.shell import BuildShell, describe_command, named_paths, own_scripts
from bisector.builders.compiling.tools import expand
from bisector.builders.setup_failures import name_setup_failure
from bisector.context import Context
from bisector.errors import DiskFullError, MachineError, TransientError, UsageError
from bisector.git.mirrors import repository_key
from bisector.model import Outcome, Run
from bisector.network import retry_transient
from bisector.recipe.schema import Recipe
from bisector.sandbox.command import Command, Completed
from bisector.store.database import Database
from bisector.store.disk import is_nearly_full, mentions_full_disk
from bisector.store.files import digest, file_digest
from bisector.text import format_duration

_LAYOUT = 1  # Part of each key: a release that stores builds otherwise just builds anew.
_MOST_EQUAL_FAILURES = 3
_BYTES_BETWEEN_PRUNES = 256 << 20


class CommandBuilder(Builder):
    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        self._tree: BuiltTree | None = None
        self._shells: dict[str, tuple[BuildShell, str]] = {}
        self._current: StoredBuild | None = None
        """The last build that was laid out. `_held` keeps it from being pruned."""
        self._held = context.enter_context(ExitStack())
        self._made: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._bytes_stored = _BYTES_BETWEEN_PRUNES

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
        scripts = [path for path in named_paths(build.command) if path.is_file()]
        scripts += own_scripts(recipe).values()
        return [
            build.model_dump(mode="json", include=shaping, exclude_defaults=True),
            [file_digest(file) for file in (*build.patches, *scripts)],
            self.context.environments.get(build.conda).key,
        ]

    def planner(self, database: Database, repro_key: str) -> Planner:
        assert self.recipe.build
        name = digest(repository_key(self.recipe.source.repo), self.recipe.build.command)
        return CommandPlanner(database, name)

    def build(self, request: BuildRequest) -> Build | None:
        if not self._tree:
            self._tree = BuiltTree(request.workspace / "built", request.checkout.folder)
            self.context.callback(self._tree.stop_watching)
        tree, (shell, family) = self._tree, self._shell_for(request, self._tree)
        name = family + digest(request.target.key, request.checked_out.left_out)
        clean, incremental = f"{name}-clean", f"{name}-incremental"
        wanted = [clean] if request.is_clean else [clean, incremental]
        attempts = _Attempts(self.context, request, shell, tree)
        stored = next(filter(None, map(self._take, wanted)), None)
        if not stored:
            if not request.may_compile:
                return None
            earlier = None if request.is_clean else self._earlier_build(family)
            if earlier and attempts.make(is_clean=False, earlier=earlier):
                stored = self._store(incremental, tree, earlier)
            elif attempts.is_worth_a_clean_one and attempts.make(is_clean=True):
                stored = self._store(clean, tree, None)
        if stored:
            tree.show(request.checked_out.files, stored)
        elif attempts.failure and not self.context.cache.keys("artifacts", family):
            self._doubt_the_setup(attempts.failure)
        tools, variables = shell.for_repro(request)
        return Build(
            tree.build,
            key=stored.folder.name if stored else None,
            source=tree.source,
            lend=tree.lent,
            variables=variables,
            tools=tools,
            failure=attempts.failure,
            is_broken=attempts.is_broken,
            may_work_later=attempts.may_work_later,
            effort=attempts.effort,
            feedback=attempts.feedback,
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
            self._shells[eras] = (shell, f"{digest(_LAYOUT, *parts)}-")
        return self._shells[eras]

    def _take(self, key: str) -> StoredBuild | None:
        """Make a stored build the current one, if there is such a build."""
        if self._current and self._current.folder.name == key:
            return self._current
        is_set_aside = self.context.options.start_over and key not in self._made
        if is_set_aside or not self.context.cache.has("artifacts", key):
            return None
        with ExitStack() as held:
            folder = held.enter_context(self.context.cache.existing("artifacts", key))
            if not (folder and (stored := StoredBuild.read(folder))):
                return None
            self._held.close()
            self._held.push(held.pop_all())
        self._current = stored
        return stored

    def _earlier_build(self, family: str) -> StoredBuild | None:
        if self._current and self._current.folder.name.startswith(family):
            return self._current
        stored = self.context.cache.keys("artifacts", family)
        return next(filter(None, map(self._take, stored)), None)

    def _store(self, key: str, tree: BuiltTree, earlier: StoredBuild | None) -> StoredBuild:
        def make(folder: Path) -> None:
            self._bytes_stored += tree.store(folder, earlier)

        cache = self.context.cache
        cache.remove("artifacts", key)  # One may be damaged, or set aside by --start-over.
        self._made.add(key)
        with cache.entry("artifacts", key, make):
            stored = self._take(key)
        if self._bytes_stored >= _BYTES_BETWEEN_PRUNES:  # Pruning reads the size of every file.
            self._bytes_stored = 0
            cache.prune(self.context.options.artifact_limit, ("artifacts",))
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
    feedback: Feedback | None = None
    _log: list[str] = field(default_factory=list)
    _cpu_seconds: float = 0
    _counts: Counts = field(default_factory=Counts)

    @property
    def effort(self) -> Effort:
        return Effort(
            log="\n".join(self._log),
            cpu_seconds=self._cpu_seconds,
            compiled=bool(self._log),
            units_compiled=self._counts.compiled,
            units_from_cache=self._counts.hits,
            remote_hits=self._counts.remote_hits,
        )

    def make(self, *, is_clean: bool, earlier: StoredBuild | None = None) -> bool:
        """Build once, and return whether that worked. A fault of the machine is raised."""
        self.failure, self.is_broken, self.may_work_later = None, False, False
        self._log.clear()  # An incremental build's errors may be no fault of the revision.
        how = " from clean" if is_clean else ""
        self.context.progress.working(f"Building {self.request.target}{how}")
        try:
            command = retry_transient(lambda: self._run_command(is_clean, earlier))
            if not self.failure:
                self._check_proofs(command)
                self.shell.finish(self.request)
                reads = self.shell.list_reads(self.request)
                self.feedback = Feedback(reads, self._counts.compiled, self._cpu_seconds)
        except BuildFailed as failure:
            self.failure = Run(Outcome.UNTESTABLE, failure.detail, self.effort.log, ran=False)
            self.may_work_later = failure.stage == "time"
            self.is_worth_a_clean_one = failure.stage != "time"
        return not self.failure

    def _run_command(self, is_clean: bool, earlier: StoredBuild | None) -> Command:
        self.tree.start(self.request.checked_out.files, earlier, self.request.empty_folders)
        command = self.shell.prepare(self.request, is_clean=is_clean)
        done = self._run(command, list(command.argv))
        if done.succeeded:
            return command
        error = logs.first_error(done.output) or f"the build ended with status {done.status}"
        if command.network and (complaint := logs.network_error(done.output)):
            raise TransientError(
                f"A download in the build failed: {complaint}",
                "Check the network, then repeat the command.",
            )
        failure = Run(Outcome.UNTESTABLE, error, self.effort.log, done.status, ran=False)
        self.failure, self.is_broken = name_setup_failure(failure, self.request), True
        self.may_work_later = bool(self.failure.setup_hint or command.network)
        return command

    def _run(self, command: Command, argv: list[str]) -> Completed:
        done = self.shell.run(command, self._counts, argv)
        self._cpu_seconds += done.cpu_seconds
        self._log.append(f"$ {describe_command(argv)}\n{done.output}")
        if done.succeeded:
            return done
        if mentions_full_disk(done.output) or is_nearly_full(self.tree.source):
            raise DiskFullError(f"The disk filled up during a build in {self.tree.source}.")
        if done.exceeded == "time":
            limit = format_duration(command.limits.seconds)
            raise BuildFailed("time", f"the build took longer than {limit}")
        if logs.was_starved(done):
            raise MachineError(
                f"The build of {self.request.target} was killed for lack of memory or processes.",
                "Have it run fewer jobs at once, then repeat the command.",
            )
        return done

    def _check_proofs(self, command: Command) -> None:
        assert self.request.recipe.build
        proofs, tree, compiles = (
            self.request.recipe.build.require,
            self.tree,
            self.shell.compile_log,
        )
        require_definitions(
            proofs, compiles.read_text(errors="replace") if compiles.exists() else ""
        )
        for proof in proofs:
            if proof.symbol and proof.file:
                found = [*tree.build.glob(proof.file), *tree.source.glob(proof.file)]
                words = ["nm", "-C", *(str(file) for file in found if file.is_file())]
                require_symbol(proof, self.shell.output_of(command, words) if found else "")
            argv = [expand(word, command.env) for word in proof.command]
            if argv and not self._run(command, argv).succeeded:
                raise BuildFailed("proof", f"the required `{describe_command(argv)}` failed")
