"""The CPU time of a command and of every process that it starts."""

import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bisector.sandbox import kernel

ROOT = Path(__file__).parents[1]
BISECTOR = [sys.executable, "-m", "bisector"]


def compile_bytecode(folder: Path) -> None:
    """As installing bisector does. Otherwise each start in a fresh checkout would pay for it."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    modules = "bisector.cli.app, bisector.investigation, bisector.builders.cmake.builder"
    # These are imported only when they are needed.
    modules += ", bisector.cli.run, bisector.cli.searching, git, jinja2, tenacity"
    subprocess.run([sys.executable, "-c", f"import {modules}"], cwd=ROOT, check=True)


def metered(command: Sequence[str | Path], folder: Path, **variables: str) -> tuple[float, str]:
    """CPU-seconds and standard output. The calling process must have no other children.

    As a subreaper it inherits the orphans, such as a sandbox's init, and so their accounts.
    """
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
    before = _children_seconds()
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    with suppress(ChildProcessError):
        while True:
            os.wait()
    with (folder.parent / f"{folder.name}.log").open("a") as log:
        log.write(done.stderr)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return _children_seconds() - before, done.stdout


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
