"""Changed output as the predicate: a run shows the bug when it is unlike the good end's.

A run is stored as its transcript, and judged by `engine/outputs.py` once both ends are learned.
"""

import hashlib
import os
import random
import re
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bisector.masking import mask, mask_distinctly
from bisector.model import Observation, Outcome, Run
from bisector.predicates.base import Predicate, refuse_pytest, require_something_to_run
from bisector.predicates.command import judge_command
from bisector.predicates.comparison import Comparison, diff_runs
from bisector.predicates.noise import Transcript
from bisector.predicates.signatures import Signatures
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command, Completed
from bisector.store.files import emptied

_MOST_COMPARED_RUNS = 8
_VERSION = re.compile(r"(?i)version|\bv\d+\.\d|\d\.\d+\.\d")
_MOST_BYTES = 16 << 20
_TAIL_BYTES = 1 << 18
_MOST_SPARE_PROCESSES = 30
# A sandbox numbers its processes from 1 in every run, so a printed PID would look steady, and then
# change with a commit that starts one more process. The loop uses up a random count of them.
_REDIRECT = 'for _ in $1; do (:); done; (exec >"$2" 2>"$3"; shift 3; exec "$@"); exit'
_HASH = re.compile(r"(-\d+-g)?(?<![0-9a-f])([0-9a-f]{7,64})\b")


class OutputPredicate(Predicate):
    judged_by = "output"

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.compare_output

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        refuse_pytest(recipe, "--compare-output")
        require_something_to_run(recipe, "--compare-output")

    def run(self, launcher: ReproLauncher) -> Run:
        command = launcher.command(self.repro.command)
        done, transcript = _record(launcher, command)
        run = judge_command(done, Signatures(()), command, launcher)
        return replace(run, output=transcript)

    @property
    def counts_any_failure(self) -> bool:
        return False


class SteadyDifference(NamedTuple):
    """Two ends both pass, but print different things."""

    summary: str
    diff: str

    @property
    def is_only_a_version(self) -> bool:
        """Any two releases differ in that, whatever their bug is."""
        changed = [line for line in self.diff.splitlines()[2:] if line.startswith(("-", "+"))]
        return all(map(_VERSION.search, changed))

    def __str__(self) -> str:
        return f"Both ends pass, but their output differs: the bad end {self.summary}."


def find_steady_difference(
    good: list[Observation], bad: list[Observation], output_of: Callable[[Observation], str]
) -> SteadyDifference | None:
    """Notice that the user of a plain command may want this predicate."""

    def read(seen: Observation) -> Transcript:
        output = hide_commit(output_of(seen), seen.revision).removesuffix("\n")
        return Transcript(f"{output}\n[exit status 0]")

    if not (good and bad) or any(seen.outcome is not Outcome.PASS for seen in good + bad):
        return None
    # The first runs and the last lie furthest apart in time.
    half = _MOST_COMPARED_RUNS // 2
    old, new = ([*map(read, dict.fromkeys(side[:half] + side[-half:]))] for side in (good, bad))
    comparison = Comparison(old, new)
    if not comparison.is_steady:
        return None
    names = (f"{good[0].revision[:10]} (good)", f"{bad[0].revision[:10]} (bad)")
    diff = diff_runs(comparison, old[0], new[0], names)
    return SteadyDifference(comparison.summarize(new[0]), diff)


def _record(launcher: ReproLauncher, command: Command) -> tuple[Completed, str]:
    """Run a command, and return its result and its transcript: all it prints, and how it ends.

    Standard output comes first, then standard error, so their interleaving never counts.
    """
    folder = emptied(launcher.subject.scratch / "streams")
    pipes = [folder / "stdout", folder / "stderr"]
    spare = "x " * random.randrange(_MOST_SPARE_PROCESSES)
    redirected = replace(
        command,
        argv=["/bin/sh", "-c", _REDIRECT, "sandbox", spare, *map(str, pipes), *command.argv],
        writable=[*command.writable, folder],
    )
    with _reading(pipes[0]) as first, _reading(pipes[1]) as second:
        done = launcher.execute(redirected)
    stdout, stderr = first.result(), second.result()
    ending = f"exit status {done.status}"
    if done.exceeded:
        ending = f"stopped at the limit on {done.exceeded}"
    lines = [*_lines(stdout, ""), *_lines(stderr, "[stderr] "), f"[{ending}]"]
    transcript = _mask_machine_details("\n".join(lines) + "\n", launcher)
    output = mask(stdout)[-_TAIL_BYTES:] + mask(stderr)[-_TAIL_BYTES:]
    return replace(done, output=output), mask_distinctly(transcript)


def hide_commit(text: str, commit: str) -> str:
    """Replace the commit's hash with `$BISECTOR_COMMIT`, and drop a `git describe` suffix."""

    def hide(found: re.Match[str]) -> str:
        if not commit.startswith(found[2]):
            return found[0]
        return "" if found[1] else "$BISECTOR_COMMIT"

    return _HASH.sub(hide, text) if commit and commit[:7] in text else text


@contextmanager
def _reading(pipe: Path) -> Iterator[Future[str]]:
    """Read a named pipe until the block ends. A file would be emptied by `echo >/dev/stderr`."""
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    # While this end is open, the reader waits for the command instead of seeing the pipe's end.
    with ThreadPoolExecutor(1) as thread, pipe.open("wb"):
        yield thread.submit(_read, reader)


def _read(descriptor: int) -> str:
    """Keep the head and the tail of a stream, and a digest of all that follows the head."""
    with os.fdopen(descriptor, "rb") as stream:
        data = stream.read(_MOST_BYTES)
        rest, tail, size = hashlib.sha256(), b"", 0
        while piece := stream.read(_TAIL_BYTES):
            rest.update(piece)
            tail, size = (tail + piece)[-_TAIL_BYTES:], size + len(piece)
    if size > len(tail):
        data += f"\n[left out: bytes with the digest {rest.hexdigest()[:16]}]\n".encode()
    return (data + tail).decode(errors="backslashreplace")


def _lines(stream: str, prefix: str) -> list[str]:
    *lines, unfinished = stream.split("\n")
    if unfinished:
        lines += [unfinished, "[no line end]"]
    return [prefix + line for line in lines]


def _mask_machine_details(text: str, launcher: ReproLauncher) -> str:
    """Replace the paths, host name and commit hash, which vary whatever the program does."""
    subject = launcher.subject
    folders = {
        "$BISECTOR_SOURCE": subject.source,
        "$BISECTOR_BUILD": subject.build,
        "$BISECTOR_ENV": launcher.environment.prefix,
        "<workspace>": subject.scratch.parent,
    }
    for name, folder in folders.items():
        if folder:
            text = text.replace(str(folder), name).replace(str(folder.resolve()), name)
    host = socket.gethostname()
    if not host.isalpha():  # A name such as "build" may be an ordinary word of the output.
        text = re.sub(rf"\b{re.escape(host)}\b", "<host>", text)
    return hide_commit(text, subject.commit)
