"""Start bisector by forking a process that has imported it, which saves most of a second.

Each command still has a process of its own, with its arguments, folder, variables and streams,
and ends as a Python program does. Only what happens before and during imports is shared.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_PRELOADED = (
    "bisector.cli.app",
    "bisector.cli.run",
    "bisector.cli.searching",
    "bisector.cli.sweep",
    "jinja2",
)


def run_forked(args, cwd, env):
    """Do as `subprocess.run` does for `python -m bisector`, with the output captured as text."""
    server = _server()
    with tempfile.TemporaryDirectory() as folder:
        request = {"args": args, "cwd": str(Path(cwd).absolute()), "env": env, "streams": folder}
        try:
            print(json.dumps(request), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
        except BaseException:
            # After a test's time limit, the late answer must not be taken for the next command's.
            os.killpg(server.pid, signal.SIGKILL)
            _server.cache_clear()
            raise
        output, errors = (Path(folder, name).read_text() for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(args, status, output, errors)


@cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-W", "error", "-m", __name__],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    atexit.register(server.communicate)
    return server


def _serve():
    """Fork for each line of input, and answer with the child's exit status."""
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # Or each child would copy every page when it collects.
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            _become_bisector(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_bisector(args, cwd, env, streams):
    from bisector.cli import main

    for descriptor, path in enumerate([os.devnull, f"{streams}/stdout", f"{streams}/stderr"]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv[1:] = args
    sys.exit(main())


if __name__ == "__main__":
    _serve()
