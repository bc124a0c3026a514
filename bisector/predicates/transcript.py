"""Record all that a run prints, and how it ends, as lines that can be compared with another run's.

Standard output comes first, then standard error, so the way in which they interleave never counts.
"""

import hashlib
import os
import random
import re
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bisector.masking import mask, mask_distinctly
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command, Completed
from bisector.store.files import emptied

_MOST_BYTES = 16 << 20
_TAIL_BYTES = 1 << 18
_MOST_SPARE_PROCESSES = 30
# A sandbox numbers its processes from 1 in every run, so a printed PID would look steady, and then
# change with a commit that starts one more process. The loop uses up a random count of them.
_REDIRECT = 'for _ in $1; do (:); done; (exec >"$2" 2>"$3"; shift 3; exec "$@"); exit'
_HASH = re.compile(r"(-\d+-g)?(?<![0-9a-f])([0-9a-f]{7,64})\b")


def record(launcher: ReproLauncher, command: Command) -> tuple[Completed, str]:
    """Run a command, and return its result and its transcript."""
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
