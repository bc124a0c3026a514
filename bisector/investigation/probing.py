"""Carry out probes on a bench: slim where asked, and wider at any surprise."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache

from bisector.build import ninja, proofs
from bisector.build.artifacts import Artifact
from bisector.build.job import BuildFailed
from bisector.build.slimming import learn_exclusions, named_in
from bisector.build.symbols import GENERATED, closure, references
from bisector.history.trees import MissingSubmoduleError
from bisector.investigation.bench import Bench, Staged
from bisector.investigation.probe import Probe, Probed, Prober, Slim
from bisector.investigation.stand import Stand
from bisector.investigation.workshop import Workshop
from bisector.recipe.schema import Recipe
from bisector.repro.outcome import Run
from bisector.store.files import digest
from bisector.store.observations import Grade, Observation, Outcome
from bisector.store.snapshot import Snapshot
from bisector.text import head_and_tail

_MOST_WIDENINGS = 6
_RUNS_FOR_A_RATE = 10
_MISSING_CODE = re.compile(r"undefined (symbol|reference)|cannot open shared object")


@dataclass(frozen=True)
class _Attempt:
    run: Run
    excluded: frozenset[str]
    artifact: Artifact | None = None
    stand: Stand | None = None
    failure: BuildFailed | None = None


def carry_out(bench: Bench, probe: Probe) -> Probed:
    try:
        with bench.staged(probe.revision, probe.eras) as staged:
            return _Probing(bench, probe, staged).answer()
    except MissingSubmoduleError as error:
        observation = Observation(
            *(probe.revision.key, probe.grade, Outcome.UNTESTABLE),
            ran=False,
            provisional=True,
            detail=error.cause,
            id=probe.id,
        )
        return Probed(observation, str(error))


class _Probing:
    def __init__(self, bench: Bench, probe: Probe, staged: Staged) -> None:
        self._bench = bench
        self._probe = probe
        self._staged = staged
        self._slim = probe.slim or Slim(frozenset())
        self._progress = bench.workshop.progress
        self._runs: list[Run] = []
        bench.builder.start_counting()

    def answer(self) -> Probed:
        started, slim = time.monotonic(), self._slim
        excluded = None
        if slim.learning_seconds:
            attempt = self._attempt(frozenset())
            excluded = self._learn(attempt)
        else:
            attempt = first = self._attempt(slim.excluded)
            for widenings_left in reversed(range(_MOST_WIDENINGS)):
                if not (attempt.excluded and self._is_surprise(attempt)):
                    break
                attempt = self._attempt(self._widened(attempt) if widenings_left else frozenset())
            if attempt is not first and self._is_ordinary(attempt.run, whole=not attempt.excluded):
                excluded = attempt.excluded or self._mend(attempt, time.monotonic() - started)
        return self._report(attempt, excluded, time.monotonic() - started)

    def _attempt(self, excluded: frozenset[str]) -> _Attempt:
        clean = self._probe.grade is not Grade.QUICK
        try:
            stand, artifact = self._bench.provide(self._staged, clean=clean, excluded=excluded)
        except BuildFailed as failure:
            log = "\n".join(self._bench.builder.effort.log)
            run = Run(Outcome.UNTESTABLE, failure.detail, log, ran=False)
            return _Attempt(run, excluded, failure=failure)
        self._progress.working(f"Running the repro on {self._staged.revision}")
        is_slim = artifact and artifact.excluded
        return _Attempt(self._run(stand), excluded if is_slim else frozenset(), artifact, stand)

    def _run(self, stand: Stand) -> Run:
        self._runs.append(stand.run())
        return self._runs[-1]

    def _is_surprise(self, attempt: _Attempt) -> bool:
        if attempt.failure:
            # What does not configure or compile in a slim build does not in a whole one either.
            return attempt.failure.stage in ("link", "proof")
        if not (attempt.stand and self._is_ordinary(attempt.run)):
            return True
        if self._slim.expected in (None, attempt.run.outcome):
            return False
        # A flaky repro may show the expected after all, for much less than a whole build.
        return not self._shows(attempt.stand, self._is_as_expected, 4)

    def _is_ordinary(self, run: Run, *, whole: bool = False) -> bool:
        if run.outcome is not Outcome.BUG or whole:
            return run.outcome in (Outcome.PASS, Outcome.BUG)
        if self._staged.recipe.repro.signatures:
            return not _MISSING_CODE.search(run.output)
        return run.detail in self._slim.failures

    def _is_as_expected(self, run: Run) -> bool:
        return run.outcome is self._slim.expected and self._is_ordinary(run)

    def _shows(self, stand: Stand, wanted: Callable[[Run], bool], tries: int) -> bool:
        for _ in range(tries):
            if wanted(run := self._run(stand)):
                return True
            if not self._is_ordinary(run):
                break
        return False

    def _widened(self, attempt: _Attempt) -> frozenset[str]:
        """Take back the files that the failure points at; when it points at none, all."""
        assert self._staged.job
        job = replace(self._staged.job, excluded=attempt.excluded)
        said = self._bench.builder.effort.log[-1] if attempt.failure else attempt.run.output
        missed: set[str] = set()
        if _MISSING_CODE.search(said):
            with suppress(BuildFailed), self._bench.builder.configured(job) as ready:
                needs = references(ready.tools, ready.graph)
                missed = closure(needs.keys() - job.excluded, needs) & job.excluded
            said = "\n".join(line for line in said.splitlines() if _MISSING_CODE.search(line))
        if not missed and attempt.run.outcome is not Outcome.PASS:
            missed = named_in(said, job.excluded, job.sources.folder)
        if not missed or len(missed) > max(len(job.excluded) // 3, 3):
            self._progress.say(
                f"The slim build of {self._staged.revision} will not do: going whole."
            )
            return frozenset()
        return job.excluded - missed

    def _learn(self, whole: _Attempt) -> frozenset[str]:
        """What the bug can do without. Nothing, when it shows too rarely to tell."""
        runs = [whole.run]
        while whole.stand and len(runs) < _RUNS_FOR_A_RATE:
            if len(runs) >= 3 and all(run.outcome is Outcome.BUG for run in runs):
                break
            runs.append(self._run(whole.stand))
        bugs = [run for run in runs if run.outcome is Outcome.BUG]
        if len(bugs) < 2:
            return frozenset()
        failures = self._slim.failures | {run.detail for run in bugs}
        self._slim = replace(self._slim, failures=failures, expected=Outcome.BUG)
        misses = 1 - len(bugs) / len(runs)
        tries = math.ceil(math.log(0.05) / math.log(misses)) if misses else 1
        return self._drop(self._is_as_expected, tries, self._slim.learning_seconds)

    def _mend(self, whole: _Attempt, build_seconds: float) -> frozenset[str] | None:
        """Find what this revision missed, so that its neighbours need no whole build."""
        failures = self._slim.failures | {whole.run.detail}
        self._slim = replace(self._slim, failures=failures, expected=whole.run.outcome)
        if all(run is whole.run or self._is_as_expected(run) for run in self._runs[-2:]) and (
            len(self._runs) > 1
        ):
            return None  # The whole build agrees with the slim one.
        return self._drop(self._is_as_expected, 1, max(build_seconds, 30))

    def _drop(self, wanted: Callable[[Run], bool], tries: int, seconds: float) -> frozenset[str]:
        job, builder = self._staged.job, self._bench.builder
        assert job
        deadline, label = time.monotonic() + seconds, "Learning what the repro can do without"
        with suppress(BuildFailed), builder.configured(job) as ready:
            tools, graph = ready.tools, ready.graph
            ninja.compile_targets(tools, graph, frozenset(), self._progress, label)

            def works(excluded: frozenset[str]) -> bool:
                try:
                    ninja.compile_targets(tools, graph, excluded, self._progress, label)
                    proofs.check_products(tools)
                except BuildFailed:
                    return False
                before = Snapshot(builder.folder)
                verdict = self._shows(self._bench.stand_in_place(self._staged), wanted, tries)
                before.remove_changes()
                return verdict

            needs = references(tools, graph)
            units = ninja.measure(tools, graph, {}).units
            return learn_exclusions(
                self._slim.excluded or needs.keys() - {GENERATED},
                needs,
                {file: seconds for file, (seconds, _) in units.items()},
                works,
                lambda: time.monotonic() < deadline,
            )
        return frozenset()

    def _report(self, attempt: _Attempt, excluded: frozenset[str] | None, seconds: float) -> Probed:
        run, job, builder = attempt.run, self._staged.job, self._bench.builder
        failure = attempt.failure
        observation = Observation(
            *(self._probe.revision.key, self._probe.grade, run.outcome),
            ran=run.ran,
            provisional=bool(
                failure and job and (failure.stage == "time" or job.settings.downloads)
            ),
            detail=run.detail,
            status=run.status,
            slim=bool(attempt.artifact and attempt.excluded),
            compiled=bool(builder.effort.counts.compiled or failure),
            remote_hits=builder.effort.counts.remote_hits,
            seconds=run.seconds,
            build_seconds=max(seconds - run.seconds, 0),
            cpu_seconds=builder.effort.cpu_seconds + sum(each.cpu_seconds for each in self._runs),
            sandbox=self._bench.workshop.sandbox.name,
            toolchain=job.toolchain.description if job else "",
            patches=self._staged.checked_out.patches,
            inputs=digest(attempt.artifact.inputs.files) if attempt.artifact else "",
            id=self._probe.id,
        )
        extra_runs = sum(each.ran for each in self._runs if each is not run)
        log = head_and_tail(run.output, 1 << 20)
        return Probed(observation, log, builder.measures, excluded, extra_runs)


class _InProcess:
    width = 1

    def __init__(self, bench: Callable[[], Bench]) -> None:
        self._bench = bench
        self._waiting: list[Probe] = []

    def submit(self, probe: Probe) -> None:
        self._waiting.append(probe)

    def wait(self) -> Probed:
        return carry_out(self._bench(), self._waiting.pop(0))

    def cancel(self, probe: Probe) -> None:
        self._waiting = [other for other in self._waiting if other is not probe]


@contextmanager
def in_process(workshop: Workshop, recipe: Recipe) -> Iterator[Prober]:
    """A run that finds all its answers in the store sets up no bench."""
    yield _InProcess(cache(lambda: workshop.enter_context(Bench(workshop, recipe))))
