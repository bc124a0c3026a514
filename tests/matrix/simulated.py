"""An executor that works out from a target's marks what its build and its run would show.

Real git lists the target's files, with pins and patches in place. Nothing is checked out or run.
"""

import random
from dataclasses import replace
from functools import cache

from bisector.builders.base import PREBUILT
from bisector.builders.prebuilt import Origin
from bisector.git.trees import Trees
from bisector.model import Grade, Observation, Obstacle, Outcome, Run, Target, TestResult, Verdict
from bisector.predicates.reports import judge_tests
from bisector.probe.executor import Probed
from bisector.sandbox.command import Completed
from tests.matrix import project
from tests.matrix.project import BUG, CANNOT_TEST, KILLED, LAZY, PASSED
from tests.matrix.setups import archived, rates_of
from tests.support.in_memory import SECONDS_PER_RUN, judged, probed
from tests.support.suites import NO_SETUP

_KILL = Obstacle("kill", "a process was killed by SIGKILL")


class Machine:
    """What lasts from one invocation to the next: builds, a person's memory, and chance."""

    def __init__(self, story, setup, seed):
        self.story, self.setup = story, setup
        self.random = random.Random(f"runs {seed}")
        self.archived = archived(story, setup)
        self.stored = {}
        """The marks that were built in, by target and by whether the build was clean."""
        self.last_build = None
        self.asked = []


class SimulatedExecutor:
    def __init__(self, machine, context, recipe):
        self.width = 1 if recipe.repro.manual else machine.setup.parallel
        self._machine, self._setup = machine, machine.setup
        self._signatures = recipe.repro.signatures
        self._tree_of = cache(Trees(context.mirrors, recipe.source).of)
        self._waiting = []

    def submit(self, probe):
        self._waiting.append(probe)

    def cancel(self, probe):
        self._waiting.remove(probe)

    def wait(self):
        under_way = min(self.width, len(self._waiting))
        probe = self._waiting.pop(self._machine.random.randrange(under_way))
        files = self._tree_of(probe.target).files
        marks = project.marks_in(files)
        if not self._setup.builds:
            return probed(probe, self._run(probe, marks))
        if self._takes_archive(probe):
            return probed(probe, self._run(probe, marks), toolchain=PREBUILT)
        return self._build_and_run(probe, marks, files.get("stamp"))

    def _takes_archive(self, probe):
        if self._setup.question in ("build", "number", "hand") or probe.shortcut is Origin.LOCAL:
            return False
        commit = probe.target.commit
        return probe.target == Target(commit) and commit in self._machine.archived

    def _build_and_run(self, probe, marks, stamp):
        machine, target = self._machine, probe.target
        is_clean = probe.grade is not Grade.QUICK or self._setup.question == "hand"
        stored = [
            machine.stored[k] for k in {(target, True), (target, is_clean)} if k in machine.stored
        ]
        facts = {"toolchain": "sh"}
        if stored:
            marks = machine.stored.get((target, True), stored[0])
        elif not probe.may_build:
            nothing = Observation(target.key, probe.grade, Outcome.UNTESTABLE, id=probe.id)
            return Probed(nothing, "", needs_build=True)
        else:
            facts |= {"compiled": True, "build_seconds": 600 if self._setup.is_slow else 0.5}
            last = None if is_clean else machine.last_build
            if last and LAZY in marks and last[0] == stamp:
                marks = last[1]
            if failure := self._fail_to_build(marks):
                return probed(probe, failure, provisional=bool(failure.obstacles), **facts)
            machine.stored[target, not last] = marks
            machine.last_build = (stamp, marks)
        run = Run(Outcome.PASS) if self._setup.question == "build" else self._run(probe, marks)
        return probed(probe, run, **facts)

    def _fail_to_build(self, marks):
        is_blamed = self._setup.question == "build"
        ending = project.build_exit(marks)
        if is_blamed:
            ending = project.check_exit(marks, project.has_bug(marks))
        if ending == PASSED:
            return None
        if ending == KILLED:
            return Run(Outcome.UNTESTABLE, "the build was killed", ran=False, obstacles=(_KILL,))
        status = 1 if ending == CANNOT_TEST else ending.status
        detail = f"the build failed: {ending.message or f'exit status {status}'}"
        outcome = Outcome.BUG if is_blamed else Outcome.UNTESTABLE
        return Run(outcome, detail, ending.message, status, ran=is_blamed)

    def _run(self, probe, marks):
        machine, question = self._machine, self._setup.question
        rate, alarms = rates_of(machine.story, self._setup)
        draw = machine.random.randrange(100) if machine.story.is_flaky else 50
        shows_bug = draw < (rate if project.has_bug(marks) else alarms)
        ending = project.check_exit(marks, shows_bug)
        if question == "hand":
            machine.asked.append(probe.target)
            verdict = {PASSED: Outcome.PASS, BUG: Outcome.BUG}.get(ending, Outcome.UNTESTABLE)
            return Run(verdict, "" if ending == PASSED else "judged by hand")
        status, output = ending.status, ending.message and f"{ending.message}\n"
        if question in ("output", "number") and ending in (PASSED, BUG):
            status, output = 0, project.report(shows_bug, draw)
        elif question == "pytest" and ending not in (PASSED, KILLED, CANNOT_TEST):
            status, output = 1, f"FAILED test_app.py::test_pool - {output or 'RuntimeError'}\n"
        seconds = 30 if self._setup.is_slow else SECONDS_PER_RUN
        obstacles = (_KILL,) if ending == KILLED else ()
        run = judged(Completed(status, output, seconds, 0, obstacles=obstacles), self._signatures)
        run = replace(run, obstacles=obstacles)
        if question == "suite":
            return _as_suite(run, probe, ending)
        if question == "output":
            return replace(run, output=f"{output}[exit status {status}]\n")
        if question == "number" and status:
            return replace(run, outcome=Outcome.UNTESTABLE)
        return replace(run, value=float(output.split()[-1])) if question == "number" else run


def _as_suite(run, probe, ending):
    """Two tests act on the marks, and a third has always failed."""
    others = {PASSED: (Verdict.PASSED, ""), CANNOT_TEST: (Verdict.UNTESTABLE, "skipped")}
    result = others.get(ending, (Verdict.FAILED, ending.message or "RuntimeError"))
    results = {
        "test_pool": result,
        "test_twin": result,
        "test_old": (Verdict.FAILED, "assert False"),
    }
    tests = [TestResult(name, *results[name]) for name in probe.tests or results]
    return judge_tests(run, tests, NO_SETUP)
