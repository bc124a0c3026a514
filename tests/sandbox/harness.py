"""Make each sandbox, and the commands that the tests run in them."""

import shutil
import sys
import textwrap
import time
from pathlib import Path

import psutil

from bisector.sandbox.bubblewrap import Bubblewrap
from bisector.sandbox.command import Command
from bisector.sandbox.landlock import OLDEST_ABI, Landlock

PYTHON = Path(sys.executable).resolve()


def make_sandbox(kind):
    if kind == "bubblewrap":
        return Bubblewrap(Path(shutil.which("bwrap")))
    return Landlock(OLDEST_ABI if kind == "landlock-oldest" else None)


def shell(script, *arguments, cwd=Path("/"), **options):
    return Command(["sh", "-c", script, "sh", *map(str, arguments)], cwd, **options)


def python(code, *arguments, readable=(), **options):
    argv = [str(PYTHON), "-ISuc", textwrap.dedent(code), *map(str, arguments)]
    return Command(argv, Path("/"), readable=[Path(sys.base_prefix), *readable], **options)


def processes_with(word):
    return [
        each for each in psutil.process_iter(["cmdline"]) if word in (each.info["cmdline"] or ())
    ]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
