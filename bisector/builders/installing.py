"""Give each target its own dependencies, and then let another builder build it."""

from collections.abc import Iterable
from dataclasses import replace

from bisector.builders.base import Build, Builder, BuildKind, BuildRequest, Planner
from bisector.context import Context
from bisector.dependencies.ecosystem import SourceTree
from bisector.dependencies.installs import Installed, Installs
from bisector.environment.installer import NoSolution
from bisector.model import Observation, Outcome, Run, Target
from bisector.recipe.schema import Recipe
from bisector.store.database import Database
from bisector.store.files import digest


class InstallingBuilder(Builder):
    def __init__(self, context: Context, recipe: Recipe, inner: Builder) -> None:
        super().__init__(context, recipe)
        self.builds, self.compiles = inner.builds, inner.compiles
        self.may_be_stale = inner.may_be_stale
        self._inner = inner
        self.installs = self._installs = Installs(context, recipe)
        self._last: tuple[Target, Installed | NoSolution] | None = None

    @property
    def description(self) -> str | None:
        return self._inner.description

    def build(self, request: BuildRequest) -> Build | None:
        installed = self._install(request)
        if isinstance(installed, NoSolution):
            detail = f"its dependencies cannot be installed: {installed}"
            failure = Run(Outcome.UNTESTABLE, detail, installed.log, ran=False)
            # An index may get the release that it lacks, and the machine a compiler.
            return Build(request.workspace, failure=failure, may_work_later=True)

        def with_packages(build: Build) -> Build:
            variables = dict(installed.variables)
            for name, value in build.variables.items():
                variables[name] = value.replace(f"${name}", variables.get(name, f"${name}"))
            return replace(
                build,
                environment=installed.environment,
                dependencies=installed.environment.key,
                variables=variables,
                overlays=(installed.overlay, *build.overlays),
            )

        inner = replace(
            request, installed=installed, run=lambda build: request.run(with_packages(build))
        )
        build = self._inner.build(inner)
        return build and with_packages(build)

    def _install(self, request: BuildRequest) -> Installed | NoSolution:
        target, checked_out = request.target, request.checked_out
        if not (self._last and self._last[0] == target):
            self._last = None
            key = " ".join([replace(target, held=None).key, *checked_out.patches])
            date, checkout = self._installs.date_of(target.commit), request.checkout
            source = SourceTree(
                checkout.folder, key, date, checkout.undoing_writes, checked_out.borrowed
            )
            try:
                folder = request.workspace / "installed"
                self._last = (target, self._installs.install(target, source, folder))
            except NoSolution as error:
                self._last = (target, error)
        return self._last[1]

    def key(self, recipe: Recipe, target: Target) -> str:
        return digest(self._inner.key(recipe, target), "installed")

    def kind(self, observation: Observation) -> BuildKind:
        return self._inner.kind(observation)

    def seconds(self, observations: Iterable[Observation]) -> float:
        return max((seen.build_seconds for seen in observations), default=0)

    def planner(self, database: Database, repro_key: str) -> Planner:
        return self._inner.planner(database, repro_key)
