"""One invocation from a recipe to a write-up: the releases, then the source.

However it ends, the result says how far it got.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path

from bisector import __version__
from bisector.builders import builder_for
from bisector.builders.base import Builder, Planner
from bisector.builders.wheel import WheelBuilder, tag_of
from bisector.context import Context, Options
from bisector.engine import by_hand
from bisector.engine.answer import Answer, Status
from bisector.engine.bisection import Bisection
from bisector.engine.failures import FailureJudge
from bisector.engine.forecast import Forecast
from bisector.engine.judge import DisturbedRuns, Judge, Remark, Settings, StaleRuns
from bisector.engine.numbers import NumberJudge
from bisector.engine.outputs import OutputJudge
from bisector.engine.releases import ReleaseTable
from bisector.engine.runs import ObservationLog, Runs
from bisector.engine.suite import SuiteBisection
from bisector.errors import BisectorError, UsageError, from_os_error
from bisector.git.project import Project
from bisector.model import Grade, Observation, Target
from bisector.predicates import predicate_for
from bisector.predicates.reports import SuitePredicate
from bisector.priors import read_other_culprits
from bisector.probe.checks import check_recipe, repro_key_of
from bisector.probe.executor import Executor, ExecutorFactory
from bisector.probe.local import LocalExecutor, in_process
from bisector.probe.manual import ManualExecutor
from bisector.probe.trial import settle_choices
from bisector.progress import Progress
from bisector.published import list_published
from bisector.recipe.layers import in_eras
from bisector.recipe.schema import Recipe, Releases
from bisector.report import describe, evidence
from bisector.report.forge import web_of
from bisector.report.remarks import add_remarks
from bisector.report.repeating import Instructions
from bisector.report.result import Finding, ReleaseRow, Result, State
from bisector.report.saving import BISECT_LOGS, earlier_result, save
from bisector.repro.inputs import inputs_of
from bisector.stopping import Stopped, stop_after, unstoppable
from bisector.store.cache import Cache
from bisector.store.database import Database

_JUDGES: dict[str, type[Judge]] = {
    "failure": FailureJudge,
    "person": FailureJudge,
    "output": OutputJudge,
    "number": NumberJudge,
}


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
        self._instructions = Instructions(command, recipe)
        self._executor = executor
        self._on_releases = on_releases
        self._started = time.monotonic()
        self._remarks: list[Remark] = []
        self._releases: ReleaseTable | None = None
        self._project: Project | None = None
        self._status = Status()
        self._describe = lru_cache(lambda answer: describe.describe(answer, self._recipe))

    def run(self) -> Result:
        """Return the result, which is unfinished if the budget ran out. Other stops are raised."""
        with from_os_error(), self._context as context:
            self._recipe = check_recipe(context, settle_choices(context, self._recipe))
            if self._folder:
                self._folder.parent.mkdir(parents=True, exist_ok=True)
                earlier_result(self._folder)  # One in a newer format is refused before any work.
            self._log = self._open_log(context.enter_context(Database(context.cache)))
            try:
                with from_os_error(), stop_after(context.options.budget):
                    self._search_until_sound()
            except Stopped as stop:
                return self._write(f"Stopped: {stop}. Repeat the command to go on.")
            except (KeyboardInterrupt, BisectorError) as error:
                if self._log.fresh or self.result or not isinstance(error, UsageError):
                    with suppress(OSError, BisectorError):
                        self._write(str(error) or "Interrupted. Repeat the command to go on.")
                raise
            return self._write(None)

    def _search_until_sound(self) -> None:
        """Search again without runs that turn out to mislead. Each kind can do that only once."""
        say = self._context.progress.say
        while True:
            try:
                return self._search()
            except StaleRuns as stale:
                say(f"The search is repeated without the stored runs: {stale}.")
                self._log.set_aside()
                self._remarks.append(Remark("set aside", cause=stale))
            except DisturbedRuns as disturbed:
                say(f"Runs go one at a time from now on: {disturbed}.")
                self._log.drop_runs_in_company()
                self._remarks.append(Remark("disturbed", cause=disturbed))
            self._releases, self._project, self._status = None, None, Status()

    def _search(self) -> None:
        context, recipe = self._context, self._recipe
        if recipe.releases:
            self._run_releases(recipe.releases)
            if context.options.releases_only:
                return
            self._on_releases(self._write("The releases are done, and the source is next."))
            rows = self._releases.rows() if self._releases else []
            if not (recipe.source.bad or any(row.verdict == "bad" for row in rows)):
                return
        context.mirrors.updated(recipe.source.repo)
        if self._log.is_disturbed:
            recipe = recipe.changed(search=recipe.search.changed(parallel=1))
        with self._executor(context, recipe) as executor:
            self._search_source(executor)

    def _search_source(self, executor: Executor) -> None:
        context, recipe, log = self._context, self._recipe, self._log
        project = self._project = Project(context.mirrors, recipe, context.progress)
        builder = builder_for(context, recipe)
        key_in = cache(lambda eras: builder.key(in_eras(recipe, eras), Target()))
        if recipe.repro.is_measured and recipe.source.prebuilt and recipe.build:
            context.progress.warn(
                "The archives are not used, since their numbers cannot be compared with those of "
                "builds made here. To measure the archives alone, leave out --build or --cmake."
            )
        # A slim build would take a person's answers to learn what it needs.
        planner = Planner() if recipe.repro.manual else builder.planner(log.database, log.repro_key)
        judge = self._start_judge(
            executor, builder, planner, lambda target: key_in(project.eras_of(target.commit))
        )
        self._status = Status(on_change=lambda: self._write("The work is still under way."))
        is_suite = isinstance(judge.predicate, SuitePredicate) and judge.predicate.is_suite
        method = SuiteBisection if is_suite else Bisection
        search = partial(method(project, judge, self._status).run, self._releases)
        if not isinstance(log, by_hand.Answers):
            self._settle_releases(judge, project)
            search()
            while self._settle_releases(self._status.judge or judge, project):
                search()
            return None
        if isinstance(executor, ManualExecutor):
            executor.outlook = lambda target: by_hand.look_ahead(target, self._status, log, project)
        return by_hand.ask_until_done(search, log, project, judge.runs)

    def _run_releases(self, releases: Releases) -> None:
        context, recipe = self._context, self._recipe
        is_listed = bool(releases.versions)
        if not is_listed:
            releases = list_published(releases, recipe, context)
            if not releases.versions:
                context.progress.say(f"No release of {releases.package} lies between the ends.")
                return
        wheels = WheelBuilder(context, recipe)
        executor = LocalExecutor(context, recipe, wheels)
        judge = self._start_judge(executor, wheels, Planner(), partial(wheels.key, recipe))
        tags = {
            Target(release=(each.package or releases.package, each.version)): tag_of(releases, each)
            for each in releases.versions
        }
        self._releases = ReleaseTable(
            tags, judge, wheels.commit_of, wheels.notes_of, is_listed=is_listed
        )
        self._releases.run(looks_for_fix=self._looks_for_fix)

    def _settle_releases(self, judge: Judge, project: Project) -> bool:
        """Correct the verdicts that the source contradicts, and say whether there were any."""
        has_changed = False
        while self._releases and self._releases.settle(judge, project):
            self._releases.run(looks_for_fix=self._looks_for_fix)
            has_changed = True
        return has_changed

    @property
    def _looks_for_fix(self) -> bool:
        return bool(self._recipe.source.good or not self._recipe.source.bad)

    def _start_judge(
        self, executor: Executor, builder: Builder, planner: Planner, key: Callable[[Target], str]
    ) -> Judge:
        """Turn the recipe and the options into the facts that the engine goes by."""
        recipe, options, progress = self._recipe, self._context.options, self._context.progress
        runs = Runs(
            self._log,
            executor,
            builder,
            planner,
            progress,
            settings_key=key,
            max_runs=options.max_runs,
            project=self._project,
        )
        settings = Settings(
            confidence=options.confidence,
            is_steady=recipe.search.steady,
            slim_proof=options.slim_proof,
            confirms_stored_runs=options.confirms_stored_runs,
            hunks=recipe.search.hunks,
            revert=recipe.search.revert,
            hints=recipe.hints,
            other_culprits=read_other_culprits(self._log.database, recipe.issue),
            is_one_off=recipe.repro.caller_setup,
        )
        # How long a person takes cannot be foreseen, and their prompt says what is left.
        watcher = Progress() if recipe.repro.manual else progress
        proof = Grade.SLIM_PROOF if options.slim_proof else Grade.PROOF
        predicate = predicate_for(recipe)
        forecast = Forecast(runs, watcher, options.budget, proof)
        return _JUDGES[predicate.judged_by](runs, predicate, settings, forecast)

    def _open_log(self, database: Database) -> ObservationLog:
        options = self._context.options
        key = repro_key_of(self._recipe, options)
        retry = options.retry_untestable
        if self._recipe.repro.manual:
            log: ObservationLog = by_hand.Answers(
                database, key, self._recipe.issue, retry_untestable=retry
            )
        else:
            is_current = inputs_of(self._recipe).agree_with
            log = ObservationLog(database, key, retry_untestable=retry, is_current=is_current)
        if options.start_over:
            log.set_aside()
        return log

    def _write(self, stopped_by: str | None) -> Result:
        # Writing up is short, and must not be cut by the budget that has just run out.
        with unstoppable():
            observations = self._cited()
            result = self.result = self._make_result(observations, stopped_by)
            if not self._folder:
                return result
            repository = self._project.repository if self._project else None
            result.evidence, logs = evidence.tabulate(observations, repository)
            replays = {
                BISECT_LOGS[finding.kind]: evidence.write_bisect_log(
                    finding, observations, repository
                )
                for finding in reversed(result.findings)
                if repository and finding.candidates and finding.status != "unfinished"
                if not (finding.measure or finding.tests)
            }
        self.written_to = save(self._log.database, result, logs, replays, self._folder)
        return result

    def _cited(self) -> list[Observation]:
        """Read the runs behind the result, as the judge of its first answer sees them."""
        answered = (each.judge for each in self._status.answers if isinstance(each, Answer))
        judge = next(answered, self._status.judge)
        if self._status.tests and judge:  # A suite's runs are shown whole.
            return judge.runs.cited(partial(Runs.of, judge.runs))
        on_releases = (
            [seen for row in self._releases.rows() for seen in row.runs] if self._releases else []
        )
        return on_releases + (judge.cited() if judge else [])

    def _list_findings(self, rows: list[ReleaseRow], is_finished: bool) -> list[Finding]:
        status, recipe, confidence = self._status, self._recipe, self._context.options.confidence
        findings = [
            self._describe(each).model_copy(deep=True)
            if isinstance(each, Answer)
            else describe.describe_conclusion(each, rows, confidence)
            for each in status.answers
        ]
        if status.ends and status.ends.is_reported and status.judge:
            with suppress(BisectorError):
                findings += [describe.describe(each, recipe) for each in status.proved]
                if status.likely:
                    findings.append(describe.describe_unverified(status.likely, recipe))
                elif not status.proved:
                    findings.append(describe.describe_unfinished(status.ends, status.judge))
        # The search of the source replaces what the releases say, one finding after the other.
        is_replaced = self._project and (recipe.source.bad or is_finished)
        if self._releases and self._releases.is_finished and not is_replaced:
            expected = self._releases.conclude()[len(findings) :]
            findings += [describe.describe_conclusion(each, rows, confidence) for each in expected]
        findings = findings or [Finding(kind="first-bad", status="unfinished")]
        add_remarks(findings[0], self._remarks)
        add_remarks(findings[0], self._releases.remarks() if self._releases else ())
        return findings

    def _make_result(self, observations: list[Observation], stopped_by: str | None) -> Result:
        recipe, releases_only = self._given, self._context.options.releases_only
        rows = [*map(describe.describe_release, self._releases.rows())] if self._releases else []
        findings = self._list_findings(rows, is_finished=not stopped_by)
        read = (name for seen in observations for name, _ in seen.read)
        stats = evidence.add_up(self._log.fresh)
        stats.runs += self._log.extra_runs
        stats.seconds = round(time.monotonic() - self._started, 2)
        return Result(
            issue=recipe.issue,
            releases=_with_commits(rows, findings),
            findings=findings,
            tests=[*map(describe.describe_test, self._status.tests.values())],
            stats=stats,
            title=recipe.title,
            url=recipe.url,
            state="unfinished" if stopped_by else _state(recipe, rows, findings, releases_only),
            stopped_by=stopped_by,
            releases_only=releases_only,
            repository=recipe.source.repo,
            web=recipe.source.web or web_of(self._instructions.url or ""),
            clone_url=self._instructions.url,
            script=self._instructions.script(findings, read, bool(inputs_of(self._recipe).stdin)),
            signatures=recipe.repro.signatures,
            total=evidence.add_up(observations),
            machine=evidence.describe_machine(observations),
            command=self._instructions.command,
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
        is_answered = bool(statuses & {"found", "dependency"}) and statuses.isdisjoint(
            {"range", "unfinished"}
        )
    return "answered" if is_answered else "inconclusive"
