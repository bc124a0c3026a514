"""Run bisector as a user does, or in this process, which is quicker."""

import json
import os
import subprocess
import sys
from pathlib import Path

from bisector.context import Options
from bisector.investigation import Investigation
from bisector.probe.local import in_process
from bisector.progress import Message, Observed, Progress
from bisector.recipe.loading import recipe_from
from bisector.report.terminal import describe_observation
from bisector.store.cache import Cache
from tests.support.forking import run_forked

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-W", "error", "-m", "bisector"]
FEW_RUNS = "--confidence=0.8"
"""Halves the runs of a search. For repros that are not flaky, where the search is not the point."""


def user_environment(home, **variables):
    """With the cache and the write-ups under `home`."""
    own = {"BISECTOR_CACHE": f"{home}/cache", "BISECTOR_OUT": f"{home}/out"}
    return {**os.environ, "PYTHONPATH": str(ROOT), **own, **variables}


def bisector(home, *args, cwd=None, status=None, **variables):
    """Run a command to its end. With `variables`, which imports may read, Python starts anew."""
    words, cwd, env = list(map(str, args)), cwd or home, user_environment(home, **variables)
    if variables:
        done = subprocess.run(
            [*COMMAND, *words],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    else:
        done = run_forked(words, cwd, env)
    assert "Traceback" not in done.stderr, done.stderr
    assert "internal error" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def run_json(home, *args, status=0, **options):
    return json.loads(bisector(home, "run", "--json", *args, status=status, **options).stdout)


class Recorder(Progress):
    def __init__(self):
        self.lines = []

    def show(self, event):
        if isinstance(event, Message):
            self.lines.append(event.text)
        elif isinstance(event, Observed):
            self.lines.append("{} {}{}".format(*describe_observation(event.observation)))


def investigate(
    home,
    history,
    good,
    bad,
    command,
    *,
    options=None,
    progress=None,
    executor=in_process,
    writes_up=True,
    **tables,
):
    """`command` is a script for sh, or a list of words. `tables` are a recipe's."""
    words = ["sh", "-c", command] if isinstance(command, str) else command
    data = {"issue": "test", **tables}
    data["source"] = {"repo": str(history.done()), "good": good, "bad": bad} | data.get(
        "source", {}
    )
    data["repro"] = ({"command": words} if words else {}) | data.get("repro", {})
    return Investigation(
        recipe_from(data),
        Cache(home / "cache"),
        home / "out" if writes_up else None,
        Options(**options or {}),
        progress or Progress(),
        executor=executor,
    ).run()
