"""An executor that needs no checkout and no sandbox, so that graph logic is quick to test.

It runs the recipe's own script for sh. Each `-e PATH` in it is answered from the target's tree,
which real git lists, with submodule pins and patches in place. The script can read no files.
"""

import re
import subprocess
from contextlib import nullcontext
from dataclasses import fields
from functools import cache

from bisector.git.trees import Trees
from bisector.model import Observation, Run
from bisector.predicates.outcome import judge
from bisector.predicates.signatures import Signatures
from bisector.probe.executor import Probed
from bisector.sandbox.command import Completed

SECONDS_PER_RUN = 0.01
"""What every run is said to take. Prices steer the search, and must not follow the load."""

_EXISTS = re.compile(r"-e ([\w./+-]+)")


class InMemoryExecutor:
    def __init__(self, context, recipe):
        self.width = recipe.search.parallel or 1
        _, _, self._script, *self._arguments = recipe.repro.command
        self._signatures = recipe.repro.signatures
        self._tree_of = cache(Trees(context.mirrors, recipe.source).of)
        self._waiting = []

    def submit(self, probe):
        self._waiting.append(probe)

    def cancel(self, probe):
        self._waiting.remove(probe)

    def wait(self):
        probe = self._waiting.pop(0)
        return probed(probe, self._run(probe.target))

    def _run(self, target):
        files = self._tree_of(target).files
        script = _EXISTS.sub(lambda test: "-e /" if test[1] in files else "-e ''", self._script)
        done = subprocess.run(
            ["/bin/sh", "-c", script, *self._arguments],
            env={"BISECTOR_COMMIT": target.commit},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return judged(Completed(done.returncode, done.stdout, SECONDS_PER_RUN, 0), self._signatures)


def judged(completed, patterns):
    """The run that the product makes of a command's ending."""
    signatures = Signatures(patterns)
    signatures(completed.output)
    signatures.finish()
    return judge(completed, signatures)


def probed(probe, run, **facts):
    """An executor's answer. `facts` are further fields of its observation."""
    shared = {field.name for field in fields(Run)} & {field.name for field in fields(Observation)}
    facts = {name: getattr(run, name) for name in shared} | facts
    observation = Observation(
        probe.target.key,
        probe.grade,
        watched=probe.watched,
        selection=probe.tests,
        id=probe.id,
        **facts,
    )
    return Probed(observation, run.output)


def in_memory(context, recipe):
    return nullcontext(InMemoryExecutor(context, recipe))
