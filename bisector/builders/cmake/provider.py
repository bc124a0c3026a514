"""Provide a revision's build: from the artifacts if it can, else by compiling.

There is one incremental build folder. It is set aside while a repro has an artifact in its place.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from bisector.builders.ccache import Ccache
from bisector.builders.cmake import ninja
from bisector.builders.cmake.artifacts import Artifact, Artifacts, Inputs
from bisector.builders.cmake.configure import Downloads, configure
from bisector.builders.cmake.graph import GENERATED, Graph, MergedObject
from bisector.builders.cmake.job import BuildJob, Sources, settings_key
from bisector.builders.cmake.merging import MergePlan, Merger, remove_others
from bisector.builders.cmake.source_text import SourceIndex
from bisector.builders.cmake.tools import Tools
from bisector.builders.costs import Measures
from bisector.builders.runner import BuildFailed, BuildLog
from bisector.context import Context
from bisector.git.checkout import UndoingWrites
from bisector.progress import Progress
from bisector.store.files import digest, remove_tree, write_atomically
from bisector.store.snapshot import Snapshot


@dataclass
class FolderState:
    """An incremental build does not read again what it has read before, so we remember."""

    settings: str
    is_new: bool = True
    configure_inputs: dict[str, str] = field(default_factory=dict)
    listed: list[str] = field(default_factory=list)
    configured_for: str = ""
    """The names in the tree that CMake last ran on. Empty when it must run again in any case."""
    other_reads: list[str] = field(default_factory=list)
    """By generators and other steps whose inputs Ninja may not know."""
    undeclared: dict[str, str] = field(default_factory=dict)
    """Those that it does not know, by content. Only a new folder follows a change to one."""


@contextmanager
def incremental_folder(
    build: Path, settings: str, files: Mapping[str, str], *, clean: bool
) -> Iterator[FolderState]:
    """After a kill or a fault of the machine the folder is not parked, and never used again."""
    parked, stamp = build.with_name("parked"), build.with_name("parked.json")
    try:
        remembered = json.loads(stamp.read_text()) if parked.is_dir() else {}
    except (FileNotFoundError, ValueError):
        remembered = {}
    stamp.unlink(missing_ok=True)
    remove_tree(build)
    is_current = remembered.get("undeclared", {}).items() <= files.items()
    if remembered.get("settings") == settings and is_current and not clean:
        state = FolderState(**remembered | {"is_new": False})
        parked.rename(build)
    else:
        state = FolderState(settings)
        remove_tree(parked)
        build.mkdir()

    def park() -> None:
        build.rename(parked)
        write_atomically(stamp, json.dumps(asdict(state)))

    try:
        yield state
    except BuildFailed as failure:
        if failure.stage not in ("configure", "time"):
            park()
        raise
    park()


@dataclass
class Configured:
    """A build folder that is ready for Ninja."""

    tools: Tools
    graph: Graph
    state: FolderState
    source: Snapshot
    merger: Merger | None
    progress: Progress
    merged: list[MergedObject] = field(default_factory=list)
    """What the last compile has merged."""

    @cached_property
    def files(self) -> frozenset[str]:
        """The checkout's source files that a whole build compiles."""
        return frozenset(filter(None, self.graph.units(self.tools.targets).values()))

    @cached_property
    def index(self) -> SourceIndex:
        return SourceIndex(self.tools.job.sources.folder, self.files)

    def compile(self, label: str, excluded: frozenset[str], *, links: bool = True) -> None:
        """Build without these files. Units that fail when they are merged are compiled apart."""
        merger = self.merger
        while True:
            files = self.files - excluded
            self.merged = merger.merge(self.tools, self.graph, files) if merger else []
            try:
                self._run_ninja(
                    label, excluded, None if links else list(self.objects_of({*files, GENERATED}))
                )
                return
            except ninja.OutOfMemory:
                if not self.merged:
                    raise
                merger = self.merger = None
            except BuildFailed as failure:
                if not (merger and self.merged and failure.stage == "compile"):
                    raise
                errors = ninja.errors_by_output(self.tools.log.outputs[-1])
                failed = [each for each in self.merged if each.name in errors]
                if errors and not failed:
                    raise
                failed = list({each.source: each for each in failed or self.merged}.values())
                apart = set().union(*(merger.separate(e, errors.get(e.name, "")) for e in failed))
                # If they fail alone too, the error is the revision's own.
                self.merged = []
                self._run_ninja(label, excluded, list(self.objects_of(apart)))
                merger.report.clashes |= apart if errors else set()

    def objects_of(self, files: Collection[str]) -> dict[str, tuple[str, ...]]:
        """Map each object that holds some of these source files to all of its own."""
        replaced = {name for each in self.merged for name in each.replaces}
        units = self.graph.units(self.tools.targets).items()
        objects = {name: (file or GENERATED,) for name, file in units if name not in replaced}
        every = objects | {each.name: each.files for each in self.merged}
        return {name: own for name, own in every.items() if own[0] in files}

    def _run_ninja(self, label: str, excluded: frozenset[str], only: list[str] | None) -> None:
        if only != []:
            tools, graph, label = self.tools, self.graph, f"Building {label}"
            declared = set(graph.objects_with_declared_inputs())
            declared |= {each.name for each in self.merged if each.replaces[0] in declared}
            tools.never_reuse(declared)
            ninja.compile_targets(
                tools, graph, excluded, self.progress, label, merged=self.merged, only=only
            )

    def remember_reads(self) -> None:
        """Note what the last steps read of the checkout: an incremental build will skip them."""
        self.state.other_reads = sorted({*self.state.other_reads, *self.source.take_reads()})


class BuildProvider:
    def __init__(
        self, context: Context, workspace: Path, undoing_writes: UndoingWrites, artifacts: Artifacts
    ) -> None:
        self.folder = workspace / "build"
        self.generated = workspace / "generated"
        """What the build wrote into the checkout, to be laid over it for a run."""
        self.log = BuildLog()
        self.measures: Measures | None = None
        self._undoing_writes = undoing_writes
        self.merger = Merger(MergePlan())
        self._cache = context.cache
        self._sandbox = context.sandbox
        self._ccache = Ccache.shared(context)
        self._artifacts = artifacts
        self.progress = context.progress
        self._laid_out: tuple[str, Snapshot] | None = None
        self.was_from_clean = self.was_merged = False
        self._starts_over = context.options.start_over

    def start_probe(self, plan: MergePlan | None, *, is_watched: bool) -> None:
        self.log, self.measures = BuildLog(watched=is_watched), None
        self.merger = Merger(plan or MergePlan())

    def provide(self, job: BuildJob, label: str) -> Artifact:
        """Leave an untouched copy of the build in `folder`. Raises BuildFailed."""
        # A stored build cannot show what the sandbox refuses to it.
        artifact = None if self.log.watched else self._artifacts.find(job)
        while not (artifact and self._lay_out(artifact)):
            artifact = self._build(job, label)
        return artifact

    @contextmanager
    def configured(self, job: BuildJob, *, clean: bool = False) -> Iterator[Configured]:
        self._laid_out = None
        tools = Tools(job, self._sandbox, self._ccache, self.log)
        key = digest(
            settings_key(job.settings, job.toolchain),
            job.sources.include_paths,
            tools.launcher,
        )
        clean, self._starts_over = clean or self._starts_over, False
        failure = None
        with self._undoing_writes() as source:
            try:
                with incremental_folder(self.folder, key, job.sources.files, clean=clean) as state:
                    self.was_from_clean = state.is_new
                    if state.is_new:  # Such a build may come to verify a culprit.
                        tools.preprocess_every_unit()
                    self._configure(tools, state, source)
                    graph = Graph(self.folder, job.sources.folder)
                    merger = self.merger if job.may_merge else None
                    yield Configured(tools, graph, state, source, merger, self.progress)
            except BuildFailed as error:
                failure = error  # Raised below: the checkout can be put right as usual.
        if failure:
            raise failure

    def _lay_out(self, artifact: Artifact) -> bool:
        key, snapshot = self._laid_out or ("", None)
        if not (snapshot and key == artifact.key and not snapshot.changes()):
            self._laid_out = None
            if not self._artifacts.copy(artifact, self.folder, self.generated):
                return False
            self._laid_out = (artifact.key, Snapshot(self.folder, is_watched=True))
        return True

    def _build(self, job: BuildJob, label: str) -> Artifact:
        try:
            return self._attempt(job, label, clean=job.clean)
        except BuildFailed as failure:
            is_short_cut = job.excluded or self.was_merged
            lacks_objects = is_short_cut and failure.stage in ("link", "require")
            if self.was_from_clean or lacks_objects or failure.stage == "time":
                raise
        self.log.outputs.append("The incremental build failed. Trying from a clean folder.")
        return self._attempt(job, label, clean=True)

    def _attempt(self, job: BuildJob, label: str, *, clean: bool) -> Artifact:
        self.progress.working(f"Configuring {label}")
        with self.configured(job, clean=clean) as ready:
            tools, graph, state = ready.tools, ready.graph, ready.state
            tools.check_definitions()
            try:
                ready.compile(label, job.excluded)
            finally:
                self.was_merged = bool(ready.merged)
                ready.remember_reads()
            remove_others(tools, ready.merged)
            tools.check_products()
            reads = ninja.recorded_reads(tools, graph, is_merged=self.was_merged)
            state.other_reads = sorted(set(state.other_reads).difference(*reads.values()))
            self.measures = ninja.measure(tools, graph, reads, ready.merged)
            self.merger.report.groups = sorted(
                {*ready.objects_of(ready.files - job.excluded).values()}
            )
            if not self.measures.units:
                self.log.counts.compiled += 1  # All its work is in steps that ccache never sees.
            declared = graph.declared_inputs(tools.targets, job.excluded)
            state.undeclared = job.sources.undeclared_contents(
                {*state.other_reads} - declared, with_code=tools.met_unseen_inputs()
            )
            paths = {*state.configure_inputs, *state.listed, *state.other_reads, *declared}
            paths = paths.union(*(read for _, read in self.measures.units.values()))
            inputs = Inputs.of(job.sources, paths)
            is_clean = state.is_new and not ready.merged
            return self._artifacts.keep(
                job, inputs, self.folder, ready.source, clean=is_clean, is_merged=self.was_merged
            )

    def _configure(self, tools: Tools, state: FolderState, source: Snapshot) -> None:
        files = tools.job.sources.files
        # Cached options and check results would outlive the revision that set them.
        if not state.configure_inputs.items() <= files.items():
            (self.folder / "CMakeCache.txt").unlink(missing_ok=True)
            state.configure_inputs, state.listed, state.configured_for = {}, [], ""
        downloads = Downloads(self._cache, tools) if tools.job.settings.downloads else None
        source.take_reads()
        if state.configured_for == _names_seen(tools.job.sources, state):
            return
        configure(tools, downloads)
        read = source.take_reads()
        state.configure_inputs |= {path: files[path] for path in read & files.keys()}
        state.listed = sorted({*state.listed, *(read - files.keys())})
        if downloads:
            downloads.keep(state.configure_inputs)
        # What CMake wrote in the checkout is gone after this build, and must be written again.
        is_lasting = not (downloads or source.changes())
        source.forget_listings()
        state.configured_for = _names_seen(tools.job.sources, state) if is_lasting else ""
        if not state.is_new:
            # Or a program that this revision no longer builds would still be there to run.
            tools.run(tools.job.toolchain.ninja, "-t", "cleandead")


def _names_seen(sources: Sources, state: FolderState) -> str:
    return digest(sources.layout, [sources.listings.get(folder) for folder in state.listed])
