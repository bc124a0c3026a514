"""One invocation from a recipe to a write-up: the releases, then the source.

However it ends, the result says how far it got.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate
from pathlib import Path

from bisector import __version__
from bisector.builders import builder_for
from bisector.builders.base import Planner
from bisector.builders.wheel import WheelBuilder
from bisector.context import Context, Options
from bisector.engine import evidence
from bisector.engine.bisection import bisect
from bisector.engine.confirm import StaleRuns
from bisector.engine.describe import describe_unfinished
from bisector.engine.loop import Search
from bisector.engine.manual import Answers, bisect_by_hand
from bisector.engine.measuring import find_steps
from bisector.engine.observations import ObservationLog
from bisector.engine.published import list_published
from bisector.engine.releases import release_rows, run_releases, summarize_releases
from bisector.engine.runs import Runs, SettingsOf
from bisector.errors import BisectorError, UsageError, from_os_error
from bisector.git.project import Project
from bisector.git.remotes import without_credentials
from bisector.model import Observation, Target
from bisector.predicates import predicate_for
from bisector.probe.checks import check_recipe, repro_key_of
from bisector.probe.executor import Executor, ExecutorFactory
from bisector.probe.local import LocalExecutor, in_process
from bisector.probe.machine import describe_machine
from bisector.probe.trial import settle_choices
from bisector.progress import Progress
from bisector.recipe.eras import in_eras
from bisector.recipe.schema import Recipe, Releases
from bisector.report.forge import web_of
from bisector.report.repeating import Instructions
from bisector.report.result import Finding, ReleaseRow, Result, State
from bisector.report.saving import BISECT_LOGS, earlier_result, save
from bisector.repro.inputs import inputs_of
from bisector.stopping import Stopped, stop_after, unstoppable
from bisector.store.cache import Cache
from bisector.store.database import Database


@dataclass
class _Work:
    """What an investigation has found out so far. The result is made from this."""

    releases: list[ReleaseRow] = field(default_factory=list)
    expected: list[Finding] = field(default_factory=list)
    """What the releases say. The search of the source replaces these findings one by one."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: list[Runs] = field(default_factory=list)
    search: Search | None = None

    def cited(self) -> list[Observation]:
        return [seen for runs in self.runs for seen in runs.cited()]

    def findings_so_far(self) -> list[Finding]:
        findings = list(self.findings)
        if self.search and (ends := self.search.ends) and ends.is_reported:
            with suppress(BisectorError):
                findings.append(self.search.early_finding or describe_unfinished(ends, self.search))
        findings += self.expected[len(findings) :]
        first, *others = findings or [Finding(kind="first-bad", status="unfinished")]
        return [first.model_copy(update={"notes": [*first.notes, *self.notes]}), *others]


class Investigation:
    def __init__(
        self,
        recipe: Recipe,
        cache: Cache,
        out: Path | None,
        options: Options,
        progress: Progress,
        *,
        command: Sequence[str] = (),
        executor: ExecutorFactory = in_process,
        on_releases: Callable[[Result], None] = lambda _: None,
    ) -> None:
        """Without `out`, the result is neither written up nor stored."""
        self.result: Result | None = None
        """The latest result, which is there even when `run` raises, once work has begun."""
        self.written_to: Path | None = None
        self._folder = out and out / recipe.issue
        self._given = self._recipe = recipe
        self._context = Context(cache, options, progress)
        self._command = command
        self._instructions = Instructions(command, recipe)
        self._executor = executor
        self._on_releases = on_releases
        self._started = time.monotonic()
        self._work = _Work()

    def run(self) -> Result:
        """Return the result, which is unfinished if the budget ran out. Other stops are raised."""
        if self._recipe.repro.manual and self._executor is not in_process:
            raise UsageError(
                "A search that is judged by hand cannot run on a cluster.",
                "Leave out --scheduler, and unset BISECTOR_SCHEDULER.",
            )
        with from_os_error(), self._context as context:
            self._recipe = check_recipe(context, settle_choices(context, self._recipe))
            if self._folder:
                self._folder.parent.mkdir(parents=True, exist_ok=True)
                earlier_result(self._folder)  # One in a newer format is refused before any work.
            self._log = self._open_log(context.enter_context(Database(context.cache)))
            try:
                with from_os_error(), stop_after(context.options.budget):
                    try:
                        self._search()
                    except StaleRuns as stale:
                        self._set_runs_aside(stale)
                        self._search()
            except Stopped as stop:
                return self._write(f"Stopped: {stop}. Repeat the command to go on.")
            except (KeyboardInterrupt, BisectorError) as error:
                if self._log.fresh or self.result or not isinstance(error, UsageError):
                    with suppress(OSError, BisectorError):
                        self._write(str(error) or "Interrupted. Repeat the command to go on.")
                raise
            return self._write(None)

    def _search(self) -> None:
        recipe, work = self._recipe, self._work
        if recipe.releases:
            self._run_releases(recipe.releases)
            if self._context.options.releases_only:
                return
            self._on_releases(self._write("The releases are done, and the source is next."))
            if not (recipe.source.bad or any(row.verdict == "bad" for row in work.releases)):
                return
        if recipe.source.bad:
            work.expected = []
        self._context.mirrors.updated(recipe.source.repo)
        with self._executor(self._context, recipe) as executor:
            work.search = self._start_search(executor)
            work.search.on_early_finding = lambda: self._write("The work is still under way.")
            for findings in self._choose_method(work.search, executor):
                has_new_finding = len(findings) > len(work.findings)
                work.findings, work.search.ends = list(findings), None
                if has_new_finding and (still_to_do := self._say_what_is_left()):
                    self._write(still_to_do)

    def _choose_method(self, search: Search, executor: Executor) -> Iterator[list[Finding]]:
        """Start a search that yields all its findings so far, whenever they change."""
        if self._recipe.repro.manual:
            return bisect_by_hand(search, executor)
        if self._recipe.repro.is_measured:
            return accumulate([finding] for finding in find_steps(search))
        return bisect(search, self._work.releases)

    def _say_what_is_left(self) -> str | None:
        """Name the slow work that follows the latest finding, which is worth writing up first."""
        work, settings = self._work, self._recipe.search
        if len(work.expected) > len(work.findings):
            return "The search for the fix is under way."
        if work.findings[-1].commit and (settings.hunks or settings.revert):
            return "The commit is found, and its hunks or its revert are next."
        return None

    def _start_search(self, executor: Executor) -> Search:
        context, recipe = self._context, self._recipe
        project = Project(context.mirrors, recipe, context.progress)
        builder = builder_for(context, recipe)
        key_in = cache(lambda eras: builder.key(in_eras(recipe, eras), Target()))

        def find_settings(target: Target) -> tuple[tuple[int, ...], str]:
            eras = project.eras_of(target.commit)
            return eras, key_in(eras)

        planner = builder.planner(self._log.database, self._log.repro_key)
        runs = self._start_runs(executor, find_settings, planner)
        return Search(recipe, project, runs, context.options, context.progress)

    def _run_releases(self, releases: Releases) -> None:
        context, recipe, work = self._context, self._recipe, self._work
        if not releases.versions:
            releases = list_published(releases, recipe, context)
            if not releases.versions:
                context.progress.say(f"No release of {releases.package} lies between the ends.")
                return
        wheels = WheelBuilder(context, recipe)
        executor = LocalExecutor(context, recipe, wheels)
        runs = self._start_runs(
            executor, lambda target: ((), wheels.key(recipe, target)), Planner()
        )
        try:
            run_releases(releases, recipe, runs, context.options, context.progress)
        finally:
            work.releases = release_rows(releases, runs, wheels.commit_of)
        work.expected = summarize_releases(work.releases, context.options.confidence)

    def _start_runs(self, executor: Executor, settings_of: SettingsOf, planner: Planner) -> Runs:
        options, progress = self._context.options, self._context.progress
        predicate = predicate_for(self._recipe)
        runs = Runs(self._log, executor, settings_of, predicate, planner, options, progress)
        self._work.runs.append(runs)
        return runs

    def _open_log(self, database: Database) -> ObservationLog:
        options = self._context.options
        key = repro_key_of(self._recipe, options)
        retry = options.retry_untestable
        if self._recipe.repro.manual:
            log: ObservationLog = Answers(database, key, self._recipe.issue, retry_untestable=retry)
        else:
            is_current = inputs_of(self._recipe).agree_with
            log = ObservationLog(database, key, retry_untestable=retry, is_current=is_current)
        if options.start_over:
            log.set_aside()
        return log

    def _set_runs_aside(self, stale: StaleRuns) -> None:
        note = f"Stored runs were set aside, and the search was repeated: {stale}."
        self._context.progress.say(note)
        self._log.set_aside()
        self._work = _Work(notes=[note])

    def _write(self, stopped_by: str | None) -> Result:
        # Writing up is short, and must not be cut by the budget that has just run out.
        with unstoppable():
            result = self.result = self._make_result(stopped_by)
            if not self._folder:
                return result
            observations = self._work.cited()
            repository = self._work.search.project.repository if self._work.search else None
            result.evidence, logs = evidence.tabulate(observations, repository)
            replays = {
                BISECT_LOGS[finding.kind]: evidence.write_bisect_log(
                    finding, observations, repository
                )
                for finding in result.findings
                if repository and finding.candidates and finding.status != "unfinished"
                if not finding.measure
            }
        self.written_to = save(self._log.database, result, logs, replays, self._folder)
        return result

    def _make_result(self, stopped_by: str | None) -> Result:
        recipe, releases_only = self._given, self._context.options.releases_only
        observations = self._work.cited()
        findings = self._work.findings_so_far()
        stats = evidence.add_up(self._log.fresh)
        stats.runs += self._log.extra_runs
        stats.seconds = round(time.monotonic() - self._started, 2)
        return Result(
            issue=recipe.issue,
            releases=_with_commits(self._work.releases, findings),
            findings=findings,
            stats=stats,
            title=recipe.title,
            url=recipe.url,
            state="unfinished"
            if stopped_by
            else _state(recipe, self._work.releases, findings, releases_only),
            stopped_by=stopped_by,
            releases_only=releases_only,
            repository=without_credentials(recipe.source.repo),
            web=recipe.source.web or web_of(self._instructions.url or ""),
            clone_url=self._instructions.url,
            script=self._instructions.script(findings),
            signatures=recipe.repro.signatures,
            total=evidence.add_up(observations),
            machine=describe_machine(observations),
            command=list(map(without_credentials, self._command)),
            version=__version__,
            written_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )


def _with_commits(rows: list[ReleaseRow], findings: list[Finding]) -> list[ReleaseRow]:
    """Add the commits that the search of the source has found for the releases' tags."""
    ends = [end for finding in findings for end in (finding.good, finding.bad) if end]
    commits = {end.name: end.commit for end in ends if end.commit}
    return [row.model_copy(update={"commit": commits.get(row.version, row.commit)}) for row in rows]


def _state(
    recipe: Recipe, releases: list[ReleaseRow], findings: list[Finding], releases_only: bool
) -> State:
    statuses = {finding.status for finding in findings}
    if releases_only:
        # A draft that no release bears out may just be wrong.
        telling = ["bad"] if recipe.choices else ["good", "bad"]
        is_answered = any(row.verdict in telling for row in releases)
    else:
        is_answered = "found" in statuses and statuses.isdisjoint({"range", "unfinished"})
    return "answered" if is_answered else "inconclusive"
