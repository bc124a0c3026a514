"""A whole investigation over a recorded history, from an empty cache.

The engine, the CMake planner, the priors and the shipped list of unneeded sources are the
product's. Only the builds and the runs are modelled.
"""

import subprocess
import tempfile
import tomllib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from benchmarks.replay_history import LINK_SECONDS, Case, History, Ledger
from bisector.builders.cmake.merging import LARGEST_GROUP, MergePlan, MergeReport
from bisector.builders.cmake.patterns import Patterns
from bisector.builders.cmake.planner import Feedback
from bisector.builders.cmake.slim.attempts import Slim
from bisector.builders.cmake.slim.growing import Correction
from bisector.builders.costs import Group, Measures
from bisector.context import Options
from bisector.investigation import Investigation
from bisector.model import Observation, Outcome
from bisector.probe.executor import Probe, Probed
from bisector.progress import Answered, Event, Progress
from bisector.recipe.loading import recipe_from
from bisector.store.cache import Cache

RUN_SECONDS = 1.0
RECIPES = Path(__file__).parents[1] / "recipes"
APART = tomllib.loads((RECIPES / "mxnet.toml").read_text())["build"]["apart"]


@dataclass(frozen=True)
class ColdScore:
    right: bool
    unverified: float
    """The CPU-seconds spent when the culprit was first printed."""
    verified: float
    builds: int
    runs: int
    ledger: list[str]
    """Each build: its position, grade and seconds."""


class ModelledMachine(Progress):
    """Answers probes from the case's culprit, and charges their builds to a ledger."""

    width = 1

    def __init__(self, history: History, case: Case, hashes: Sequence[str]) -> None:
        self.ledger = Ledger(history.units, case.changes)
        self.announced: dict[str, float] = {}
        self.built: set[tuple[int, bool, frozenset[str]]] = set()
        self.rows: list[str] = []
        self._shared = history.shared_by_unit()
        self._history, self._case = history, case
        self._positions = {commit: position for position, commit in enumerate(hashes)}
        self._waiting: list[Probe] = []

    def show(self, event: Event) -> None:
        if isinstance(event, Answered):
            self.announced.setdefault(event.commit, self.ledger.seconds)

    def submit(self, probe: Probe) -> None:
        self._waiting.append(probe)

    def cancel(self, probe: Probe) -> None:
        self._waiting.remove(probe)

    def wait(self) -> Probed:
        probe, before = self._waiting.pop(0), self.ledger.seconds
        position, history = self._positions[probe.target.key], self._history
        asked = self._excluded_by(probe.shortcut, position)
        # A slim build grows by each needed file that it lacks, and is linked again for each.
        # One that compiles in no time is empty, so nothing can miss it.
        needed = [index for index in history.needed if history.units[index].seconds]
        missing = asked & {history.sources[index] for index in needed}
        excluded = asked - missing
        self.ledger.seconds += LINK_SECONDS * len(missing)
        report = self._group(excluded, probe.shortcut.merging if probe.shortcut else None)
        if measures := self._build(position, probe.grade.is_proof, excluded, report.groups):
            self.rows.append(f"{position} {probe.grade} {self.ledger.seconds - before:.0f}")
        is_merged = any(len(group) > 1 for group in report.groups)
        is_bad = (position >= self._case.culprit) == self._case.bug_is_new
        observation = Observation(
            revision=probe.target.key,
            grade=probe.grade,
            outcome=Outcome.BUG if is_bad else Outcome.PASS,
            slim=bool(excluded),
            compiled=measures is not None,
            seconds=RUN_SECONDS,
            build_seconds=self.ledger.seconds - before,
            inputs=probe.target.key,
            id=probe.id,
        )
        correction = Correction(excluded, missing) if missing else None
        return Probed(
            observation,
            "",
            Feedback(measures, correction, report if measures else MergeReport(), is_merged),
        )

    def _excluded_by(self, slim: object, position: int) -> frozenset[str]:
        if not isinstance(slim, Slim):
            return frozenset()
        if slim.starts_small:
            raise NotImplementedError("the model has no price for learning a list from nothing")
        day = self._case.days[position] if self._case.days else ""
        return slim.excluded | (slim.patterns.select(self._history.sources, day) - slim.needed)

    def _group(self, excluded: frozenset[str], plan: MergePlan | None) -> MergeReport:
        """Group as the builder does: as planned, and the rest with their neighbours."""
        rest = set(self._history.sources) - excluded
        if not plan:
            return MergeReport([(file,) for file in sorted(rest)])
        # MXNet's own units have equal flags, and each submodule has its own.
        mergeable = sorted(rest - Patterns(tuple(APART)).select(rest))
        flags = {f: "/".join(f.split("/")[: 1 + f.startswith("3rdparty/")]) for f in mergeable}
        groups: list[Group] = []
        for planned in plan.groups:
            groups += filter(None, [tuple(f for f in planned if f in flags and f in rest)])
            rest.difference_update(*groups[-1:])
        for _, alike in groupby(sorted(rest & flags.keys()), flags.get):
            files = list(alike)
            groups += [
                tuple(files[n : n + LARGEST_GROUP]) for n in range(0, len(files), LARGEST_GROUP)
            ]
        return MergeReport(groups + [(file,) for file in sorted(rest - flags.keys())], flags)

    def _build(
        self, position: int, is_clean: bool, excluded: frozenset[str], groups: list[Group]
    ) -> Measures | None:
        """Charge a build, unless the same one is stored."""
        if (position, is_clean, excluded) in self.built:
            return None
        self.built.add((position, is_clean, excluded))
        sources, units = self._history.sources, self._history.units
        kept = [index for index, source in enumerate(sources) if source not in excluded]
        indexes = [[sources.index(file) for file in group] for group in groups]
        self.ledger.build_groups(position, indexes, self._shared)
        measured = {sources[i]: (units[i].seconds, sorted(units[i].reads)) for i in kept}
        return Measures(measured, LINK_SECONDS, tuple(sorted(excluded)))


def replay_cold(history: History, case: Case) -> ColdScore:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        hashes = _make_repository(folder / "repo", case.changes)
        good, bad = (hashes[0], hashes[-1]) if case.bug_is_new else (hashes[-1], hashes[0])
        recipe = recipe_from(
            {
                "issue": "replay",
                "source": {"repo": str(folder / "repo"), "good": good, "bad": bad},
                "repro": {"command": ["true"], "signatures": ["the bug"]},
                "build": {"unneeded": RECIPES / "mxnet-unneeded.txt", "apart": APART},
                "hints": {"files": list(case.files)},
            }
        )
        machine = ModelledMachine(history, case, hashes)
        result = Investigation(
            recipe,
            Cache(folder / "cache"),
            None,
            Options(),
            machine,
            executor=lambda _context, _recipe: nullcontext(machine),
        ).run()
    finding, culprit = result.findings[0], hashes[case.culprit]
    return ColdScore(
        right=(finding.commit, finding.proof) == (culprit, "whole"),
        unverified=round(machine.announced.get(culprit, machine.ledger.seconds), 1),
        verified=round(machine.ledger.seconds, 1),
        builds=len(machine.built),
        runs=result.stats.runs,
        ledger=machine.rows,
    )


def _make_repository(folder: Path, changes: Sequence[frozenset[str]]) -> list[str]:
    """Write a line of commits that change these paths, and return their hashes."""
    stream = []
    for position, paths in enumerate(changes):
        text = f"Commit {position}\n"
        data = f"data {len(text)}\n{text}"
        stream.append(f"commit refs/heads/main\ncommitter - <-> {position + 1} +0000\n{data}")
        stream += [f"M 100644 inline {path}\n{data}" for path in sorted(paths)]

    def git(*words: str, stdin: str = "") -> str:
        command = ["git", "-C", str(folder), *words]
        return subprocess.run(
            command, input=stdin, capture_output=True, encoding="utf-8", check=True
        ).stdout

    folder.mkdir()
    git("init", "--bare", "--initial-branch=main")
    git("fast-import", "--quiet", stdin="".join(stream))
    return git("rev-list", "--reverse", "main").split()
