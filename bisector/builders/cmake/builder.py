"""Build with CMake, Ninja and ccache: whole, or slim and merged where the planner asks for that."""

import re
import shlex
from dataclasses import replace
from functools import cached_property

from bisector.builders.base import Build, Builder, BuildRequest, Planner
from bisector.builders.cmake.artifacts import Artifact, Artifacts
from bisector.builders.cmake.job import BuildJob, Sources, settings_key
from bisector.builders.cmake.planner import CMakePlanner, Feedback
from bisector.builders.cmake.provider import BuildProvider
from bisector.builders.cmake.slim.attempts import Attempts, Slim
from bisector.builders.cmake.slim.growing import Correction, settle
from bisector.builders.given import dates_of, passed_folders, with_their_files
from bisector.builders.runner import BuildFailed
from bisector.builders.store import BuildStore
from bisector.context import Context
from bisector.git.command import ask
from bisector.git.mirrors import repository_key
from bisector.model import Run
from bisector.recipe.contents import repro_paths
from bisector.recipe.schema import Recipe
from bisector.store.database import Database
from bisector.store.files import digest, file_digest

_LONGEST_SCRIPT = 20_000


class CMakeBuilder(Builder):
    def __init__(self, context: Context, recipe: Recipe) -> None:
        super().__init__(context, recipe)
        self._artifacts = Artifacts(BuildStore(context))
        self._provider: BuildProvider | None = None

    @property
    def description(self) -> str:
        assert self.recipe.build
        options = self.recipe.build.options.items()
        return shlex.join(["cmake", *(f"-D{name}={value}" for name, value in options)])

    def settings(self, recipe: Recipe) -> list[object]:
        build = recipe.build
        assert build
        return [
            settings_key(build, self.context.environments.toolchain(build.conda)),
            [file_digest(patch) for patch in build.patches],
            build.run_env,
            *(replacement.model_dump() for replacement in build.replacements),
        ]

    def planner(self, database: Database, repro_key: str) -> Planner:
        project = repository_key(self.recipe.source.repo)
        return CMakePlanner(self.recipe, database, project, repro_key, self.context.progress)

    def build(self, request: BuildRequest) -> Build | None:
        job, provider = self._job(request), self._provider_in(request)
        slim = request.shortcut if isinstance(request.shortcut, Slim) else None
        if slim:
            slim = slim.applied_to(job.sources, _day_of(request) if slim.patterns.lines else "")
            job = replace(job, may_merge=bool(slim.merging))
        is_at_hand = self._artifacts.find(replace(job, excluded=slim.excluded) if slim else job)
        if not (is_at_hand or request.may_compile):
            return None
        if slim and slim.starts_small and (is_at_hand or job.clean):
            slim = replace(slim, starts_small=False) if slim.merging else None
        provider.start_probe(slim.merging if slim else None, is_watched=request.is_watched)
        if not slim:
            try:
                return self._finished(job, provider, provider.provide(job, str(request.target)))
            except BuildFailed as failure:
                return self._finished(job, provider, failure)

        def run_on(artifact: Artifact | None) -> Run:
            return request.run(_runnable(job, provider, artifact))

        has_signatures = bool(request.recipe.repro.signatures)
        label, text = str(request.target), _text_of(request.recipe)
        attempts = Attempts(provider, job, label, slim, run_on, has_signatures, text)
        attempt, correction = settle(attempts)
        build = self._finished(job, provider, attempt.build, correction)
        return replace(build, run=attempt.run)

    def _job(self, request: BuildRequest) -> BuildJob:
        build, files = request.recipe.build, request.checked_out
        assert build
        tree = files.tree + request.target.patched
        sources = Sources(request.checkout.folder, tree, files.files, files.borrowed)
        # A recipe that takes its tools from conda-forge can have the quick linker from there too.
        fetch_mold = bool(build.conda and build.slim and not request.recipe.repro.selected)
        toolchain = self.context.environments.toolchain(build.conda, fetch_mold=fetch_mold)
        if folders := passed_folders(self.recipe):
            readable = (*toolchain.environment.readable, *folders)
            environment = replace(toolchain.environment, readable=readable)
            key = digest(toolchain.key, self._passed_files_key)
            toolchain = replace(toolchain, environment=environment, key=key)
        return BuildJob(sources, build, toolchain, clean=request.is_clean)

    @cached_property
    def _passed_files_key(self) -> str:
        return digest(dates_of(with_their_files(passed_folders(self.recipe))))

    def _provider_in(self, request: BuildRequest) -> BuildProvider:
        if not self._provider:
            self._provider = BuildProvider(
                self.context, request.workspace, request.checkout.undoing_writes, self._artifacts
            )
        return self._provider

    def _finished(
        self,
        job: BuildJob,
        provider: BuildProvider,
        outcome: Artifact | BuildFailed,
        correction: Correction | None = None,
    ) -> Build:
        log, is_merged = provider.log, isinstance(outcome, Artifact) and outcome.is_merged
        if isinstance(outcome, BuildFailed):
            build = replace(
                _runnable(job, provider, None),
                failure=log.failure(outcome.detail),
                is_broken=outcome.stage in ("configure", "compile", "link"),
                may_work_later=outcome.stage == "time" or bool(job.settings.downloads),
            )
        else:
            build = replace(
                _runnable(job, provider, outcome),
                inputs=digest(outcome.inputs.files),
                is_slim=bool(outcome.excluded),
            )
        return replace(
            build,
            effort=log.effort(compiled=bool(log.counts.compiled or build.failure)),
            feedback=Feedback(provider.measures, correction, provider.merger.report, is_merged),
            warnings=log.counts.warnings(is_from_clean=provider.was_from_clean),
        )


def _day_of(request: BuildRequest) -> str:
    words = ("log", "-1", "--format=%cs", request.target.commit, "--")
    days = (ask(objects.parent, *words).strip() for objects in request.checked_out.borrowed)
    return next(filter(None, days), "")


def _text_of(recipe: Recipe) -> str:
    """Join the repro's command, the scripts that it names, and each signature's longest word."""
    files = [path for path in repro_paths(recipe) if path.is_file()]
    scripts = [file for file in files if file.stat().st_size <= _LONGEST_SCRIPT]
    # The folders that hold the user's files say nothing about the project's.
    words = [
        word.rpartition("/")[2] if word.startswith("/") else word for word in recipe.repro.command
    ]
    # Without the file that prints the bug's message, a slim build would silently pass.
    words += [max(re.split(r"\\.|\W", each), key=len) for each in recipe.repro.signatures]
    return "\n".join([*words, *(script.read_text(errors="replace") for script in scripts)])


def _runnable(job: BuildJob, provider: BuildProvider, artifact: Artifact | None) -> Build:
    """Describe the copy of an artifact, or else the build folder in the middle of a build."""
    return Build(
        provider.folder,
        key=artifact.key if artifact else None,
        variables=job.settings.run_env,
        tools=job.toolchain.environment,
        overlays=(provider.generated,) if artifact else (),
        toolchain=job.toolchain.description,
    )
