"""A real Dask scheduler and workers on loopback, as processes, each worker with its own cache."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.running import ROOT

# Dask serves HTTP on every interface even without a dashboard, unless it is given an address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Idle Dask processes otherwise wake a hundred times a second to watch themselves.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
}


def until(condition, seconds=120):
    """The limit is only there to end a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster(ExitStack):
    def __init__(self, folder, *options):
        """`options` go to the scheduler and to every worker."""
        super().__init__()
        self.folder, self.options, self.workers = Path(folder), list(map(str, options)), {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self._note = self.folder / "scheduler.json"

    def __enter__(self):
        self.scheduler = self._start(
            "scheduler", [], ["scheduler", "--port", "0", "--scheduler-file", self._note], {}
        )
        try:
            until(lambda: self._note.exists() and self._note.read_text().endswith("}"))
        except BaseException:
            self.close()
            raise
        self.address = json.loads(self._note.read_text())["address"]
        return self

    def add(self, *names, hiding=None, **variables):
        """`hiding` is a folder that these workers cannot see, as if on another machine."""
        cover = 'mount -t tmpfs none "$0" && exec "$@"'
        through = ["unshare", "-Urm", "sh", "-c", cover, hiding] if hiding else []
        for name in names:
            words = ["worker", self.address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
            words += ["--local-directory", self.folder / "dask"]
            own = {"BISECTOR_CACHE": str(self.cache(name)), **variables}
            self.workers[name] = self._start(name, through, words, own)
        for name in names:
            until(lambda name=name: "Registered to" in self.log(name))

    def cache(self, name):
        return self.folder / f"{name}-cache"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def kill(self, name):
        self.workers[name].kill()
        self.workers.pop(name).wait()

    def _start(self, name, through, words, variables):
        command = [*through, sys.executable, "-m", "dask", *words, *LOOPBACK, *self.options]
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env={**os.environ, "PYTHONPATH": str(ROOT), **QUIET, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process
