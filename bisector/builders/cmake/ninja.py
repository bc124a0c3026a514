"""Compile with Ninja, and read what it recorded."""

import os
import re
from collections.abc import Collection
from statistics import fmean

from bisector.builders.cmake.graph import Graph, MergedObject
from bisector.builders.cmake.source_text import share_out_reads
from bisector.builders.cmake.tools import Tools
from bisector.builders.costs import SHARED_SHARE, Measures
from bisector.builders.runner import BuildFailed
from bisector.diagnosis.build_log import first_error, was_starved
from bisector.errors import MachineError
from bisector.progress import Progress
from bisector.sandbox.command import Completed

_REWRITTEN = "slim.ninja"


class OutOfMemory(MachineError):
    pass


def compile_targets(
    tools: Tools,
    graph: Graph,
    excluded: frozenset[str],
    progress: Progress,
    label: str,
    *,
    merged: Collection[MergedObject] = (),
    only: list[str] | None = None,
    is_trial: bool = False,
) -> None:
    """Build the recipe's targets, or `only` some outputs.

    A trial is run in place and never kept, so it can write less.
    """
    toolchain = tools.job.toolchain
    ninja = [str(toolchain.ninja)]
    if excluded or merged:
        manifest, left_out = graph.rewritten(excluded, merged, thin=is_trial)
        (tools.folder / _REWRITTEN).write_bytes(manifest)
        for program in left_out:
            if (tools.folder / program).resolve().is_relative_to(tools.folder):
                (tools.folder / program).unlink(missing_ok=True)
        mold = [str(toolchain.mold), "-run"] if toolchain.mold else []
        ninja = [*mold, *ninja, "-f", _REWRITTEN]
    done = _run_ninja(tools, ninja, only or tools.targets, progress, label)
    if not done.succeeded:
        failed = errors_by_output(done.output).keys()
        is_compile = not failed or any(map(graph.is_object, failed))
        is_compile |= any(each.name in failed for each in merged)
        raise BuildFailed("compile" if is_compile else "link", first_error(done.output))


def errors_by_output(log: str) -> dict[str, str]:
    """Map the output of each step that failed to what that step printed."""
    steps = re.findall(r"(?ms)^FAILED: (?:\[code=\d+\] )?([^\n]*?) ?\n(.*?)(?=^\[\d+/|\Z)", log)
    return dict(steps)


def _run_ninja(
    tools: Tools, ninja: list[str], targets: list[str], progress: Progress, label: str
) -> Completed:
    def watch(piece: str) -> None:
        if steps := re.findall(r"^\[(\d+)/(\d+)\] ", piece, re.MULTILINE):
            progress.working(label, int(steps[-1][0]), int(steps[-1][1]))

    jobs = tools.jobs
    # A lone compiler gets a second try as well: another program may have taken the memory.
    tries = [jobs >> halvings for halvings in range(jobs.bit_length())] if jobs > 1 else [1, 1]
    for fewer in tries:
        command = [*ninja, f"-j{fewer}", "--", *targets]
        done = tools.run(*command, network=tools.shares_compiles, watch=watch)
        if done.succeeded or not was_starved(done):
            return done
        progress.say(f"A compiler was killed for memory, with {fewer} running at once.")
    raise OutOfMemory(
        "A compiler was killed for lack of memory, even when it ran alone.",
        "Give the machine more memory or lower the optimisation, then repeat the command.",
    )


def recorded_reads(tools: Tools, graph: Graph, *, is_merged: bool) -> dict[str, list[str]]:
    """For each object ever compiled in this folder, the checkout's files that it read."""
    reads: dict[str, list[str]] = {}
    current: list[str] = []
    # Ninja lists only the objects that its manifest has.
    manifest = _REWRITTEN if is_merged else "build.ninja"
    for row in tools.output_of(tools.job.toolchain.ninja, "-f", manifest, "-t", "deps").split("\n"):
        if not row.startswith("    "):
            current = reads.setdefault(row.rpartition(": #deps")[0], [])
        elif path := graph.in_source(row[4:]):
            current.append(path)
    return reads


def recorded_seconds(tools: Tools) -> dict[str, float]:
    log = tools.folder / ".ninja_log"
    text = os.fsdecode(log.read_bytes()) if log.exists() else ""
    steps = re.findall(r"^(\d+)\t(\d+)\t\d+\t(.*)\t\w+$", text, re.MULTILINE)
    return {output: (int(end) - int(start)) / 1000 for start, end, output in steps}


def measure(
    tools: Tools, graph: Graph, reads: dict[str, list[str]], merged: Collection[MergedObject] = ()
) -> Measures:
    """Measure the units. For those of a merged file, estimate what each would take alone."""
    seconds, reads, folder = recorded_seconds(tools), dict(reads), tools.job.sources.folder
    for each in merged:
        usual = seconds.get(each.name, 0) / (1 + (1 - SHARED_SHARE) * (len(each.files) - 1))
        own = share_out_reads(folder, each.files, reads.get(each.name, []))
        sizes = [(folder / file).stat().st_size + 1 for file in each.files]
        for file, name, size in zip(each.files, each.replaces, sizes, strict=True):
            seconds[name] = usual * (SHARED_SHARE + (1 - SHARED_SHARE) * size / fmean(sizes))
            reads[name] = list(own[file])
    units: dict[str, tuple[float, list[str]]] = {}
    for name, source in graph.units(tools.targets, tools.job.excluded).items():
        # One source may be compiled for several targets, and read other headers for each.
        so_far, read = units.get(unit := source or name, (0.0, []))
        units[unit] = (so_far + seconds.get(name, 0), sorted({*read, *reads.get(name, [])}))
    left_out = tools.job.excluded.intersection(graph.units(tools.targets).values())
    link_seconds = sum(seconds.get(output, 0) for output in graph.links())
    return Measures(units, link_seconds, tuple(sorted(left_out)), tools.jobs)
