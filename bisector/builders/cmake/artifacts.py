"""Finished builds, kept by the content of what they read."""

import fnmatch
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from bisector.builders.cmake.job import BuildJob, Sources, settings_key
from bisector.builders.store import BuildStore
from bisector.store.files import digest, emptied, lay_over
from bisector.store.snapshot import Snapshot

_SCAFFOLDING = r"CMakeFiles|\.ninja_(log|deps)|(build|slim)\.ninja"


@dataclass(frozen=True)
class Inputs:
    files: dict[str, str]
    listings: dict[str, str]
    layout: str

    @classmethod
    def of(cls, sources: Sources, paths: Iterable[str]) -> "Inputs":
        # Following a link counts as reading the target, not the link.
        read = {*paths, *sources.links}
        return cls(
            {path: sources.files[path] for path in sorted(read & sources.files.keys())},
            {path: sources.listings[path] for path in sorted(read & sources.listings.keys())},
            sources.layout,
        )

    def hold_in(self, sources: Sources) -> bool:
        return (
            self.layout == sources.layout
            and self.files.items() <= sources.files.items()
            and self.listings.items() <= sources.listings.items()
        )


@dataclass(frozen=True)
class Artifact:
    key: str
    tree: str
    clean: bool
    excluded: frozenset[str]
    is_merged: bool
    inputs: Inputs

    def serves(self, job: BuildJob) -> bool:
        if not self.excluded <= job.excluded or (self.is_merged and not job.may_merge):
            return False
        if job.clean and not (self.clean and self.tree == job.sources.tree):
            return False
        return self.inputs.hold_in(job.sources)


class Artifacts:
    def __init__(self, store: BuildStore) -> None:
        self._store = store
        self._known: dict[str, Artifact] = {}

    def find(self, job: BuildJob) -> Artifact | None:
        """The fullest build at hand that can stand for this one."""
        kept = filter(None, map(self._read, self._store.keys(_family(job))))
        serving = [artifact for artifact in kept if artifact.serves(job)]
        return min(serving, key=_distance_from_clean, default=None)

    def keep(
        self,
        job: BuildJob,
        inputs: Inputs,
        build: Path,
        source: Snapshot,
        *,
        clean: bool,
        is_merged: bool,
    ) -> Artifact:
        facts = {"tree": job.sources.tree, "clean": clean, "excluded": sorted(job.excluded)}
        text = json.dumps({**facts, "merged": is_merged, "inputs": asdict(inputs)})

        unwanted = re.compile(
            "|".join([_SCAFFOLDING, *map(fnmatch.translate, job.settings.discard)])
        )

        def make(entry: Path) -> None:
            lay_over(build, entry / "build", lambda name: bool(unwanted.fullmatch(name)))
            source.copy_changes(entry / "generated")
            (entry / "facts.json").write_text(text)

        key = _family(job) + digest(text)
        with self._store.entry(key, make):
            return _artifact(key, text)

    def copy(self, artifact: Artifact, build: Path, generated: Path) -> bool:
        """False when it has been pruned meanwhile."""
        with self._store.existing(artifact.key) as entry:
            if entry:
                lay_over(entry / "build", emptied(build))
                lay_over(entry / "generated", emptied(generated))
            return bool(entry)

    def _read(self, key: str) -> Artifact | None:
        if key not in self._known:
            try:
                text = (self._store.path(key) / "facts.json").read_text()
                self._known[key] = _artifact(key, text)
            except (FileNotFoundError, ValueError, KeyError, TypeError):
                return None  # Pruned or damaged. It is built again when it is needed.
        return self._known[key]


def _distance_from_clean(artifact: Artifact) -> tuple[int, bool, bool]:
    return len(artifact.excluded), artifact.is_merged, not artifact.clean


def _family(job: BuildJob) -> str:
    # Programs have their build folder's path written into them.
    return f"{digest(settings_key(job.settings, job.toolchain), job.sources.folder)}-"


def _artifact(key: str, text: str) -> Artifact:
    facts = json.loads(text)
    excluded = frozenset(facts["excluded"])
    return Artifact(
        key, facts["tree"], facts["clean"], excluded, facts["merged"], Inputs(**facts["inputs"])
    )
