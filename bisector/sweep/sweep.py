"""The sweep: check every recipe, work on those that are out of date, and report the changes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisector.context import Options
from bisector.errors import MachineError
from bisector.probe.executor import ExecutorFactory
from bisector.probe.local import in_process
from bisector.progress import Progress
from bisector.report.index import IndexRow, write_index
from bisector.report.saving import INDEX, own_index
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.sweep.activity import Activity, running_now
from bisector.sweep.news import NewsItem, Webhook, editing_news, post_news, read_news
from bisector.sweep.scheduler import Job, Scheduler, claim
from bisector.sweep.state import IssueState, IssueStatus, SweepState, status_of_issue
from bisector.sweep.suite import SuiteRecipe, catching_errors, read_suite
from bisector.sweep.survey import Survey

DEFAULT_BUDGET = 6 * 3600
_QUIET_SECONDS = 5  # An idle sweep should not fill the log.


@dataclass(frozen=True)
class Scope:
    """Which recipes a sweep works on, and for how long."""

    suite: Path
    only: Sequence[str] = ()
    repo: str | None = None
    """Replaces every recipe's repository."""
    budget: float = DEFAULT_BUDGET
    issue_budget: float | None = None


@dataclass
class SweepOutcome:
    rows: list[IndexRow] = field(default_factory=list)
    changes: list[NewsItem] = field(default_factory=list)
    worked_on: list[str] = field(default_factory=list)
    unposted: int = 0
    exit_status: int = 0
    """The highest status among the chosen issues and the webhook."""


def sweep(
    scope: Scope,
    cache: Cache,
    out: Path,
    options: Options,
    progress: Progress,
    *,
    webhook: Webhook | None = None,
    executor: ExecutorFactory = in_process,
) -> SweepOutcome:
    """Run one sweep. If it is interrupted, it still writes the index and returns status 130."""
    deadline = time.monotonic() + scope.budget
    members = read_suite(scope.suite, scope.only, scope.repo)
    out.mkdir(parents=True, exist_ok=True)
    own_index(out)
    outcome = SweepOutcome()
    with Database(cache) as database, Activity(cache, progress) as activity:
        state = SweepState(database)
        # Reading these refuses a newer format before anything is changed.
        known = state.entries()
        read_news(database)
        survey = Survey(cache, database, out, options, activity)
        scheduler = Scheduler(
            cache, state, out, options, activity, survey.heads, executor, deadline
        )
        try:
            scheduler.run(_find_jobs(scope, members, survey, scheduler))
        except KeyboardInterrupt:
            outcome.exit_status = 130
        outcome.worked_on = scheduler.worked_on
        present = {member.issue for member in members}
        gone = [e.issue for e in known if e.suite == str(scope.suite) and e.issue not in present]
        _write_index(outcome, members, gone, scheduler, is_posted=bool(webhook))
        for member, row in zip(members, outcome.rows, strict=True):
            outcome.exit_status = max(outcome.exit_status, _exit_status(member, row, scheduler))
        if webhook and outcome.exit_status != 130:
            _post(outcome, scheduler, webhook)
        outcome.unposted = len(read_news(database).unposted)
    return outcome


def _find_jobs(
    scope: Scope, members: list[SuiteRecipe], survey: Survey, scheduler: Scheduler
) -> list[Job]:
    """Update each chosen issue's entry, and return a job for each that needs work."""
    chosen = [member for member in members if member.is_chosen]
    jobs, started = [], time.monotonic()
    for done, member in enumerate(chosen):
        if time.monotonic() - started > _QUIET_SECONDS:
            scheduler.activity.working("Looking at the recipes", done, len(chosen))
        with claim(scheduler.cache, member.issue) as is_mine:
            if not is_mine:
                scheduler.activity.say(f"{member.issue}: left to another sweep.")
                continue
            entry = scheduler.state.get(member.issue) or IssueState(issue=member.issue)
            entry.suite = str(scope.suite)
            if not entry.error_is_from_turn:
                entry.error = ""
            with catching_errors() as errors:
                if member.recipe:
                    survey.update(
                        entry, member.recipe, scheduler.lookup_seconds(len(chosen) - done)
                    )
            if error := member.error or next(iter(errors), None):
                scheduler.record_failure(entry, error, in_slice=False)
            elif member.recipe and scheduler.needs_work(entry):
                command = _equivalent_command(scope, member, scheduler.options)
                jobs.append(Job(member.recipe, entry, command, scope.issue_budget or scope.budget))
            scheduler.state.put(entry)
    return jobs


def _equivalent_command(scope: Scope, member: SuiteRecipe, options: Options) -> list[str]:
    """Build the `bisector run` command for a write-up. The sweep's own may hold the webhook."""
    words = ["bisector", "run", "--recipe", str(member.folder)]
    if scope.repo:
        words += ["--repo", scope.repo]
    if options.confidence != Options().confidence:
        words += ["--confidence", str(options.confidence)]
    flags = {
        "--releases-only": options.releases_only,
        "--slim-proof": options.slim_proof,
        "--no-sandbox": options.unconfined,
    }
    return words + [flag for flag, is_given in flags.items() if is_given]


def _write_index(
    outcome: SweepOutcome,
    members: list[SuiteRecipe],
    gone: list[str],
    scheduler: Scheduler,
    *,
    is_posted: bool,
) -> None:
    state = scheduler.state
    # Read under the lock, so that the sweep which writes last has also seen the most.
    with editing_news(scheduler.cache, state.database) as news:
        news.is_posted |= is_posted
        comparable: dict[str, IssueStatus | None] = {}
        for member in members:
            issue_status = status_of_issue(state.database, member.issue, state.get(member.issue))
            outcome.rows.append(issue_status.row)
            comparable[member.issue] = issue_status
        # An issue that another sweep is working on will be reported by that sweep.
        for record in running_now(scheduler.cache):
            comparable.pop(record.issue or "", None)
        outcome.changes = news.compare(comparable | dict.fromkeys(gone))
        with own_index(scheduler.out).replacing(INDEX):
            write_index(outcome.rows, [change.text for change in outcome.changes], scheduler.out)
    for issue in gone:
        state.forget(issue)


def _exit_status(member: SuiteRecipe, row: IndexRow, scheduler: Scheduler) -> int:
    if not member.is_chosen:
        return 0
    if failure := scheduler.failures.get(member.issue):
        return failure.exit_status
    entry = scheduler.state.get(member.issue)
    if not entry or scheduler.needs_work(entry):
        return 1
    return 0 if scheduler.options.releases_only or row.state == "answered" else 1


def _post(outcome: SweepOutcome, scheduler: Scheduler, webhook: Webhook) -> None:
    try:
        post_news(scheduler.cache, scheduler.state.database, webhook)
    except MachineError as error:
        scheduler.activity.warn(str(error))
        outcome.exit_status = error.exit_status
    except KeyboardInterrupt:
        outcome.exit_status = 130
