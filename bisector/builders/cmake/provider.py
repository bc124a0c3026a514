"""Provide a revision's build: from the artifacts if it can, else by compiling."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bisector.builders.cmake import ninja, proofs
from bisector.builders.cmake.artifacts import Artifact, Artifacts, Inputs
from bisector.builders.cmake.configure import configure
from bisector.builders.cmake.downloads import Downloads
from bisector.builders.cmake.folder import Memory, unparked
from bisector.builders.cmake.graph import Graph
from bisector.builders.compiling.ccache import Ccache
from bisector.builders.compiling.job import BuildFailed, BuildJob, Sources, settings_key
from bisector.builders.compiling.tools import Effort, Tools
from bisector.git.checkout import Lend
from bisector.progress import Progress
from bisector.sandbox.command import Sandbox
from bisector.store.cache import Cache
from bisector.store.files import digest
from bisector.store.snapshot import Snapshot


@dataclass
class Configured:
    """A build folder that is ready for Ninja."""

    tools: Tools
    graph: Graph
    memory: Memory
    source: Snapshot

    def remember_reads(self) -> None:
        """Note what the last steps read of the checkout: an incremental build will skip them."""
        self.memory.other_reads = sorted({*self.memory.other_reads, *self.source.take_reads()})


class BuildProvider:
    def __init__(
        self,
        workspace: Path,
        lend: Lend,
        cache: Cache,
        sandbox: Sandbox,
        ccache: Ccache,
        artifacts: Artifacts,
        progress: Progress,
    ) -> None:
        self.folder = workspace / "build"
        self.generated = workspace / "generated"
        """What the build wrote into the checkout, to be laid over it for a run."""
        self.effort = Effort()
        self.measures: ninja.Measures | None = None
        self._lend = lend
        self._cache = cache
        self._sandbox = sandbox
        self._ccache = ccache
        self._artifacts = artifacts
        self.progress = progress
        self._laid_out: tuple[str, Snapshot] | None = None
        self._was_new = False

    def start_counting(self) -> None:
        self.effort, self.measures = Effort(), None

    def provide(self, job: BuildJob, label: str) -> Artifact:
        """Leave an untouched copy of the build in `folder`. Raises BuildFailed."""
        artifact = self._artifacts.find(job)
        while not (artifact and self._lay_out(artifact)):
            artifact = self._build(job, label)
        return artifact

    @contextmanager
    def configured(self, job: BuildJob, *, clean: bool = False) -> Iterator[Configured]:
        self._laid_out = None
        tools = Tools(job, self._sandbox, self._ccache, self.effort)
        key = digest(
            settings_key(job.settings, job.toolchain),
            job.sources.include_paths,
            tools.launcher.program,
        )
        failure = None
        with self._lend() as source:
            try:
                with unparked(self.folder, key, job.sources.files, clean=clean) as memory:
                    self._was_new = memory.is_new
                    if memory.is_new:  # Such a build may come to verify a culprit.
                        tools.launcher.preprocess_every_unit()
                    self._configure(tools, memory, source)
                    graph = Graph(self.folder, job.sources.folder)
                    tools.launcher.never_reuse(graph.objects_with_declared_inputs())
                    yield Configured(tools, graph, memory, source)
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
            lacks_objects = job.excluded and failure.stage in ("link", "proof")
            if self._was_new or lacks_objects or failure.stage == "time":
                raise
        self.effort.log.append("The incremental build failed. Trying from a clean folder.")
        return self._attempt(job, label, clean=True)

    def _attempt(self, job: BuildJob, label: str, *, clean: bool) -> Artifact:
        self.progress.working(f"Configuring {label}")
        with self.configured(job, clean=clean) as ready:
            tools, graph, memory = ready.tools, ready.graph, ready.memory
            proofs.check_definitions(tools)
            try:
                ninja.compile_targets(
                    tools, graph, job.excluded, self.progress, f"Building {label}"
                )
            finally:
                ready.remember_reads()
            proofs.check_products(tools)
            reads = ninja.recorded_reads(tools, graph)
            memory.other_reads = sorted(set(memory.other_reads).difference(*reads.values()))
            self.measures = ninja.measure(tools, graph, reads)
            if not self.measures.units:
                self.effort.counts.compiled += 1  # All its work is in steps that ccache never sees.
            declared = graph.declared_inputs(ninja.targets_of(tools), job.excluded)
            memory.undeclared = job.sources.undeclared_contents(
                {*memory.other_reads} - declared, with_code=tools.launcher.met_unseen_inputs()
            )
            paths = {*memory.configure_inputs, *memory.listed, *memory.other_reads, *declared}
            paths = paths.union(*(read for _, read in self.measures.units.values()))
            inputs = Inputs.of(job.sources, paths)
            return self._artifacts.keep(job, inputs, memory.is_new, self.folder, ready.source)

    def _configure(self, tools: Tools, memory: Memory, source: Snapshot) -> None:
        files = tools.job.sources.files
        # Cached options and check results would outlive the revision that set them.
        if not memory.configure_inputs.items() <= files.items():
            (self.folder / "CMakeCache.txt").unlink(missing_ok=True)
            memory.configure_inputs, memory.listed, memory.configured_for = {}, [], ""
        downloads = Downloads(self._cache, tools) if tools.job.settings.downloads else None
        source.take_reads()
        if memory.configured_for == _names_seen(tools.job.sources, memory):
            return
        configure(tools, downloads)
        read = source.take_reads()
        memory.configure_inputs |= {path: files[path] for path in read & files.keys()}
        memory.listed = sorted({*memory.listed, *(read - files.keys())})
        if downloads:
            downloads.keep(memory.configure_inputs)
        # What CMake wrote in the checkout is gone after this build, and must be written again.
        is_lasting = not (downloads or source.changes())
        source.forget_listings()
        memory.configured_for = _names_seen(tools.job.sources, memory) if is_lasting else ""
        if not memory.is_new:
            # Or a program that this revision no longer builds would still be there to run.
            tools.run(tools.job.toolchain.ninja, "-t", "cleandead")


def _names_seen(sources: Sources, memory: Memory) -> str:
    return digest(sources.layout, [sources.listings.get(folder) for folder in memory.listed])
