"""Decides which issue is worked on next and for how long, and gives it that time.

Work goes in rounds. In each, an issue gets a time slice: an equal share of the time that is left.
What it does not use goes to the later ones, so a hung issue costs the others one share.
"""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisector.context import Context, Options
from bisector.errors import BisectorError, UsageError
from bisector.git.remotes import without_credentials
from bisector.investigation import Investigation
from bisector.plan import Plan, plan_of
from bisector.probe.executor import ExecutorFactory
from bisector.recipe.schema import Recipe
from bisector.report.result import Result
from bisector.report.summary import headline
from bisector.stopping import Stopped, stop_after, stop_when
from bisector.store.cache import Cache
from bisector.store.files import digest
from bisector.sweep.activity import Activity
from bisector.sweep.state import IssueState, SweepState, answer_digest
from bisector.sweep.suite import catching_errors
from bisector.sweep.survey import Heads, newer_releases, with_releases
from bisector.text import format_duration

_SHORTEST_SLICE_SECONDS = 3
"""A shorter slice would be used up by setting up."""
_RUN_SECONDS = 1
_UNMEASURED_BUILD_SECONDS = 100
_USUAL_REVISIONS = 12
_LONGEST_LOOKUP_SECONDS = 60


@dataclass(eq=False)
class Job:
    """An issue that needs work in this sweep."""

    recipe: Recipe
    entry: IssueState
    command: list[str]
    """The command that repeats the investigation by hand."""
    seconds_left: float = math.inf
    """What is left of --issue-budget."""
    source_cost: float | None = None
    was_busy: bool = False


def estimate_seconds(recipe: Recipe, plan: Plan | None) -> float:
    """Estimate the time of a source search. The result is only good for ordering jobs."""
    revisions = (plan and plan.revisions) or _USUAL_REVISIONS
    findings = 1 if recipe.source.bad else 2
    compiling = revisions * _UNMEASURED_BUILD_SECONDS if recipe.build else 0
    if plan and plan.compile_seconds:
        compiling = math.ceil(plan.compile_seconds)
    return findings * (revisions * 3 * _RUN_SECONDS + compiling)


def rank(job: Job) -> tuple[float, ...]:
    """Return a job's sort key: releases, then new searches by cost, then the longest waiting."""
    entry, releases = job.entry, job.recipe.releases
    if entry.stalled_seconds:
        # Stalled jobs get more than an equal share, so they go last.
        return (2, entry.cut_at)
    if releases and not entry.releases_done:
        return (0, entry.cut_at, len(releases.versions))
    return (1, entry.cut_at, job.source_cost or estimate_seconds(job.recipe, None))


def slice_seconds(job: Job, seconds_left: float, waiting: int) -> float:
    """Return the length of a job's time slice. `waiting` counts this job too.

    A job that made no progress in its last slice gets twice as long.
    """
    wanted = max(seconds_left / waiting, _SHORTEST_SLICE_SECONDS, 2 * job.entry.stalled_seconds)
    return min(wanted, seconds_left, job.seconds_left)


def claim(cache: Cache, issue: str) -> AbstractContextManager[bool]:
    """Try to lock an issue. Only the sweep that holds the lock works on it or writes its entry."""
    return cache.exclusively(f"sweep-{digest(issue)}", wait=False)


@dataclass
class Scheduler:
    cache: Cache
    state: SweepState
    out: Path
    options: Options
    activity: Activity
    heads: Heads
    executor: ExecutorFactory
    deadline: float
    worked_on: list[str] = field(default_factory=list)
    failures: dict[str, BisectorError] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def lookup_seconds(self, waiting: int) -> float:
        """Return the time limit for asking a remote, so that silent ones leave time to work."""
        left = self.seconds_left
        return min(max(left / 4 / waiting, 2), left / 2, _LONGEST_LOOKUP_SECONDS)

    def needs_work(self, entry: IssueState) -> bool:
        return not (entry.releases_done and (entry.source_done or self.options.releases_only))

    def record_failure(self, entry: IssueState, error: BisectorError, *, in_slice: bool) -> None:
        self.failures[entry.issue] = error
        entry.error = without_credentials(str(error))
        entry.error_is_usage, entry.error_is_from_turn = isinstance(error, UsageError), in_slice
        self.activity.warn(f"{entry.issue}: {entry.error}")

    def run(self, jobs: list[Job]) -> None:
        waiting, next_round = list(jobs), list[Job]()
        while (waiting or next_round) and self.seconds_left > 0:
            if not waiting:
                waiting, next_round = next_round, []
            if len(waiting) > 1 and min(waiting, key=rank).entry.releases_done:
                self._estimate_costs(waiting)
            job = min(waiting, key=rank)
            seconds = slice_seconds(job, self.seconds_left, len(waiting))
            waiting.remove(job)
            was_at_releases = not job.entry.releases_done
            if self._run_slice(job, seconds) and job.seconds_left > 0:
                has_moved_on = was_at_releases and job.entry.releases_done
                (waiting if has_moved_on else next_round).append(job)

    def _estimate_costs(self, jobs: list[Job]) -> None:
        """Estimate each job's cost, within a tenth of the time left. The rest get a default."""
        until = time.monotonic() + self.seconds_left / 10
        for job in jobs:
            if job.source_cost is None and not job.entry.cut_at:
                plan, seconds = None, min(until - time.monotonic(), self.lookup_seconds(len(jobs)))
                if seconds > 0:
                    self.activity.working("Estimating what each search will cost")
                    # An error here will occur again in the job's slice, and be reported then.
                    with catching_errors(), suppress(Stopped), stop_after(seconds):
                        plan = plan_of(job.recipe, self.cache, self.options)
                job.source_cost = estimate_seconds(job.recipe, plan)

    def _run_slice(self, job: Job, seconds: float) -> bool:
        """Work on a job for up to `seconds`, and return whether to queue it again."""
        issue = job.entry.issue
        with claim(self.cache, issue) as is_mine:
            if not is_mine:
                if job.was_busy:
                    self.activity.say(f"{issue}: left to another sweep, which is working on it.")
                job.was_busy = not job.was_busy
                return job.was_busy
            entry = self.state.get(issue)
            # Another sweep may have finished it meanwhile, or read a newer recipe.
            if not entry or entry.recipe_digest != job.entry.recipe_digest:
                return False
            job.entry = entry
            if not self.needs_work(entry):
                return False
            goes_on = False
            with catching_errors() as errors, self._tracking_slice(job, seconds):
                goes_on = self._investigate(job, seconds)
            if errors:
                self.record_failure(entry, errors[0], in_slice=True)
            self.state.put(entry)
            return goes_on and self.needs_work(entry)

    @contextmanager
    def _tracking_slice(self, job: Job, seconds: float) -> Iterator[None]:
        """Announce and store the start of a slice, and charge its time to the job."""
        entry, started = job.entry, time.monotonic()
        stage = "source" if entry.releases_done else "releases"
        self.activity.say(
            f"{entry.issue}: working on its {stage} for up to {format_duration(seconds)}, "
            f"as {entry.reason}."
        )
        if entry.issue not in self.worked_on:
            self.worked_on.append(entry.issue)
        # Stored first: an issue that gets the sweep killed goes to the back of the next one.
        entry.cut_at, entry.error, entry.reason = time.time(), "", "it is unfinished"
        self.state.put(entry)
        self.activity.set_issue(entry.issue)
        try:
            yield
        finally:
            job.seconds_left -= time.monotonic() - started
            self.activity.set_issue(None)

    def _investigate(self, job: Job, seconds: float) -> bool:
        """Run the job's investigation, and return whether the sweep stopped it early."""
        entry, until = job.entry, time.monotonic() + seconds
        was_at_releases, result = not entry.releases_done, None

        def after_releases(so_far: Result) -> None:
            entry.releases_done = True
            has_bad_release = any(row.verdict == "bad" for row in so_far.releases)
            if was_at_releases and (has_bad_release or job.recipe.source.bad):
                raise Stopped("the source search waits for its turn in the sweep")

        with (
            suppress(Stopped),
            stop_when(lambda: time.monotonic() > until, "its share of the sweep's time ran out"),
        ):
            self._record_upstream(job, seconds)
            recipe = with_releases(job.recipe, entry.followed)
            result = Investigation(
                recipe,
                self.cache,
                self.out,
                replace(self.options, confirms_stored_runs=False),
                self.activity,
                command=job.command,
                executor=self.executor,
                on_releases=after_releases,
            ).run()
        entry.confidence = self.options.confidence
        if result and result.state != "unfinished":
            self._record_answer(entry, result)
            return False
        if was_at_releases and entry.releases_done:
            entry.cut_at = entry.stalled_seconds = 0
            entry.reason = "its releases are done"
            return True
        made_progress = result and (result.stats.runs or result.stats.builds)
        entry.stalled_seconds = 0 if made_progress else max(seconds, entry.stalled_seconds)
        self.activity.say(f"{entry.issue}: unfinished, and will go on from here.")
        return time.monotonic() > until

    def _record_upstream(self, job: Job, seconds: float) -> None:
        """Record the branch heads or new releases before the work starts.

        What appears during the work is then still new to the next sweep.
        """
        entry, recipe = job.entry, job.recipe
        if entry.releases_done:
            limit = min(seconds / 2, _LONGEST_LOOKUP_SECONDS)
            entry.heads = self.heads.of(recipe, limit, main=True) or {}
        elif recipe.releases and recipe.releases.follow:
            with Context(self.cache, self.options, self.activity) as context:
                entry.followed = newer_releases(context, recipe)

    def _record_answer(self, entry: IssueState, result: Result) -> None:
        self.activity.say(f"{entry.issue}: {headline(result)}")
        entry.cut_at = entry.stalled_seconds = 0
        # When nothing could be tested, the machine is the likelier cause, so try again later.
        is_settled = all(finding.status != "unfinished" for finding in result.findings)
        entry.releases_done = is_settled or any(r.verdict != "untestable" for r in result.releases)
        entry.source_done = is_settled and not result.releases_only
        entry.reason = "" if is_settled else "it could not be tested"
        entry.answer = answer_digest(result)
        entry.slim_proof = any(finding.proof == "slim" for finding in result.findings)
