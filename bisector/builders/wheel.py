"""A published release needs no build: its wheel is installed."""

from bisector.builders.base import Build, Builder, BuildRequest
from bisector.builders.wheel_files import InstalledRelease, ReleaseUnavailable, installed
from bisector.context import Context
from bisector.model import Outcome, Run, Target
from bisector.recipe.schema import Recipe, Release
from bisector.repro.environment import environment_of
from bisector.store import keys


class WheelBuilder(Builder):
    compiles = may_be_stale = False

    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        assert recipe.releases
        self._releases = recipe.releases
        self._packages = environment_of(recipe, context.environments, python=True)
        # No one list of packages suits all the releases on an index.
        self._preferred = [] if recipe.releases.versions else recipe.environment.pip
        self._wheels: dict[Target, InstalledRelease | ReleaseUnavailable] = {}

    def build(self, request: BuildRequest) -> Build:
        wheel = self._install(request.target)
        if isinstance(wheel, ReleaseUnavailable):
            failure = Run(Outcome.UNTESTABLE, wheel.cause, str(wheel), ran=False)
            return Build(request.workspace, failure=failure, may_work_later=True)
        variables = {"PYTHONPATH": str(wheel.folder), **self._releases.run_env}
        return Build(
            wheel.folder, is_writable=False, variables=variables, commit=wheel.commit or ""
        )

    def key(self, recipe: Recipe, target: Target) -> str:
        """Install the release, since its runs are filed under what the wheel holds."""
        wheel = self._install(target)
        if isinstance(wheel, ReleaseUnavailable):
            return ""
        return keys.release_settings_key(self._packages.key, wheel.key, self._releases.run_env)

    def commit_of(self, target: Target) -> str | None:
        wheel = self._install(target)
        return None if isinstance(wheel, ReleaseUnavailable) else wheel.commit

    def _install(self, target: Target) -> InstalledRelease | ReleaseUnavailable:
        if target not in self._wheels:
            assert target.release
            release = Release(package=target.release[0], version=target.release[1])
            wheel = installed(
                self.context, self._releases, release, self._packages, self._preferred
            )
            try:
                self._wheels[target] = self.context.enter_context(wheel)
            except ReleaseUnavailable as error:
                self._wheels[target] = error
        return self._wheels[target]
