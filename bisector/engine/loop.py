"""The loop on one line of commits: assess the runs so far, choose a commit, probe it, record.

The arithmetic is in `bisector.search`. From the count of passes and failures at each position it
gives the probability that the change lies there, allowing for a flaky repro. It then chooses the
run that tells most for each second that it costs, builds included.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile
from statistics import fmean

from bisector import priors
from bisector.builders.base import CHECKOUT_SECONDS
from bisector.context import Options
from bisector.diagnosis.hints import all_hints
from bisector.engine.ends import Ends, refuse_broken_setup
from bisector.engine.forecast import Forecast
from bisector.engine.left_out import forget_runs_that_lacked_files
from bisector.engine.observations import tally
from bisector.engine.runs import Runs
from bisector.engine.trust import find_trusted_ends
from bisector.engine.untestable import StretchGuesser
from bisector.git.project import Project
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Outcome, Target
from bisector.priors.clues import Clues
from bisector.priors.culprits import read_other_culprits
from bisector.probe.executor import Probe
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.report.result import Finding
from bisector.search.decide import Assessment, assess, choose, is_useless
from bisector.search.line import Floats, Line, Tally
from bisector.search.steady import is_refuted
from bisector.stopping import check_stop
from bisector.text import count

_MOST_ROUNDS = 4
_CHEAP_RUN_SECONDS = 5
_LONG_LINE = 10_000
_SLOW_RUN_SECONDS = 0.5  # about what a write-up takes
# A bug that never shows is given up after this long, or after as long as the builds took.
_PATIENCE_SECONDS = 60
_FEWEST_RUNS_OF_BAD_END = 5


@dataclass(frozen=True)
class Searched:
    """What `Search.run` returns: a line of commits, the runs on it, and what they show."""

    commits: CommitRange
    grade: Grade
    line: Line
    """The count of outcomes at each position."""
    found: Assessment
    """The verdict, and the positions `first` to `last` at which the change may lie."""


class Search:
    """Searches lines of commits for one repro, and remembers how each search went."""

    def __init__(
        self, recipe: Recipe, project: Project, runs: Runs, options: Options, progress: Progress
    ) -> None:
        self.recipe = recipe
        self.project = project
        self.runs = runs
        self.options = options
        self.progress = progress
        self.ends: Ends | None = None
        """The ends between which it is at work, if any."""
        self.trail: dict[CommitRange, Searched] = {}
        """Every line searched for these ends, the one under way included."""
        self.early_finding: Finding | None = None
        """The answer for these ends, from when it is known until all work on it is done."""
        self.on_early_finding: Callable[[], object] = lambda: None
        # How long a person takes cannot be foreseen, and their prompt says what is left.
        watcher = Progress() if recipe.repro.manual else progress
        self._forecast = Forecast(runs, options, watcher, builds=recipe.build is not None)
        self._stretches = StretchGuesser(runs)
        self._settled: dict[Target, tuple[bool, Tally]] = {}
        self._weights = lru_cache(maxsize=8)(self._weigh)

    def run(self, commits: CommitRange, grade: Grade, confidence: float | None = None) -> Searched:
        """Probe commits until the runs of this grade give a verdict with that confidence."""
        confidence = confidence or self.options.confidence
        pending: dict[str, Probe] = {}
        # Where the bug is a hang, passes come back first. A proof waits for the runs they overtook.
        overtaken: set[str] = set()
        try:
            while True:
                check_stop()
                line = self._count_runs(commits, grade)
                searched = Searched(commits, grade, line, assess(line, confidence))
                if self._has_tried_long_enough(searched):
                    searched = _as_not_reproduced(searched)
                self.trail[commits] = searched
                if searched.found.verdict == "open":
                    self._start_probes(searched, confidence, pending)
                else:
                    self._cancel(pending, but=overtaken)
                if not pending:
                    break
                if probed := self.runs.wait(pending):
                    probe = pending[probed.observation.id]
                    if grade is not Grade.QUICK:
                        overtaken |= _started_before(probe, pending)
                    self.runs.record(pending.pop(probe.id), probed)
        finally:
            self._cancel(pending)
        if not grade.is_proof:
            self._remember_settled(searched)
        return searched

    def begin(self, ends: Ends) -> None:
        """Turn to a pair of ends, and forget the lines that were searched for others."""
        if ends != self.ends:
            self.ends, self.early_finding = ends, None
            base = self.project.merge_base(ends.good, ends.bad)
            between = self.project.repository.between
            size = sum(len(between(base, end.commit)) for end in (ends.good, ends.bad))
            self.progress.say(
                f"Searching {count(size, 'commit')} between {ends.good.name} (good) "
                f"and {ends.bad.name} (bad)."
            )
        self.trail.clear()
        self.runs.wanted_failures = set()
        self.forget_settled()

    def rounds(self, ends: Ends) -> Iterator[int]:
        """Yield once, and again for as long as the answer may not stand on all the runs.

        Later steps add runs to the commits of earlier ones. With a flaky repro those can reopen a
        question that was closed, so the steps are gone through until they need no new run.
        """
        for number in range(_MOST_ROUNDS):
            self.begin(ends)
            runs_before = len(self.runs.log.fresh)
            yield number
            if len(self.runs.log.fresh) == runs_before or not self._have_runs_conflicted():
                break
        self.ends = None

    def forget_settled(self) -> None:
        """Keep the conclusions of earlier searches, which are in doubt, from teaching the next."""
        self._settled.clear()

    @property
    def budget_warning(self) -> str:
        return self._forecast.budget_warning

    @property
    def is_steady(self) -> bool:
        """Whether the user or the predicate vouches that one run settles a revision."""
        return self.recipe.search.steady or self.runs.predicate.settles_in_one_run

    def are_probes_cheap(self) -> bool:
        """Whether a few more commits can be tested for the sake of a side question."""
        if self.is_steady:
            return False
        return not self.recipe.build and self._mean_run_seconds() < _CHEAP_RUN_SECONDS

    def are_probes_slow(self) -> bool:
        """Whether a few more probes take long enough to write up what is known before them."""
        return bool(self.recipe.build) or self._mean_run_seconds() >= _SLOW_RUN_SECONDS

    def _mean_run_seconds(self) -> float:
        return fmean([seen.seconds for seen in self.runs.cited()] or [0])

    def _count_runs(self, commits: CommitRange, grade: Grade) -> Line:
        grades: Collection[Grade] = (grade,)
        if grade is Grade.CAREFUL:
            grades = (Grade.CAREFUL, Grade.PROOF) if self.recipe.build else tuple(Grade)
        tallies = {}
        for key in sorted(self.runs.log.target_keys):
            if (position := commits.positions.get(key)) is not None:
                forget_runs_that_lacked_files(commits[position], self.runs.log, self.project.trees)
                self.runs.cite(commits[position])
                seen = self.runs.planner.comparable(commits, grade, self.runs.of(commits[position]))
                if (counted := tally(seen, grades)) != Tally():
                    tallies[position] = counted
        # Runs on other commits, whose states are settled, teach how flaky the repro is.
        known = {True: Tally(), False: Tally()}
        for target, (is_bad, counted) in self._settled.items():
            if grade.is_proof or target.key not in commits.positions:
                known[is_bad] += counted
        # On a long line of cheap probes, reading what each commit changes costs more than it saves.
        reads_changes = len(commits) <= _LONG_LINE or not self.are_probes_cheap()
        weights = None
        # A steady search halves as git does, unless the user has said where to look.
        is_weighed = bool(self.recipe.hints.paths) or (reads_changes and not self.is_steady)
        if commits.role and grade is Grade.QUICK and is_weighed:
            bug = next((seen for seen in self.runs.cited() if seen.outcome is Outcome.BUG), None)
            weights = self._weights(commits, bug, self.runs.planner.inputs())
        line = Line(
            len(commits),
            tallies,
            commits.bug_is_new,
            weights,
            known_bad=known[True],
            known_good=known[False],
            steady=self.is_steady and not is_refuted([*tallies.values(), *known.values()]),
            trusted_ends=find_trusted_ends(
                commits, grade, self.ends, self.recipe, self.runs.predicate
            ),
        )
        if self.are_probes_cheap():
            return line  # Sampling an untestable stretch is then better than guessing.
        return replace(line, likely_untestable=self._stretches.guess(commits, line))

    def _has_tried_long_enough(self, searched: Searched) -> bool:
        """Whether both ends have run, the bug has never shown, and the time for that is used up.

        Only this invocation's time counts, so repeating the command tries for longer.
        """
        commits, line = searched.commits, searched.line
        has_failed = line.known_bad.bugs or any(each.bugs for each in line.tallies.values())
        if searched.found.verdict != "open" or searched.grade.is_proof or has_failed:
            return False
        good, bad = (
            line.tallies.get(commits.positions[end.key], Tally())
            for end in (commits.good_end, commits.bad_end)
        )
        if not good.passes or bad.passes < _FEWEST_RUNS_OF_BAD_END:
            return False
        fresh = [seen for seen in self.runs.log.fresh if seen.revision in commits.positions]
        building = sum(seen.build_seconds for seen in fresh)
        return sum(seen.seconds for seen in fresh) >= max(_PATIENCE_SECONDS, building)

    def _weigh(
        self, commits: CommitRange, bug: Observation | None, inputs: frozenset[str] | None
    ) -> Floats | None:
        hints = all_hints(self.recipe.hints, self.runs.output_of(bug) if bug else "")
        return priors.weigh(commits, Clues(hints, inputs, self._other_culprits))

    @cached_property
    def _other_culprits(self) -> frozenset[str]:
        return read_other_culprits(self.runs.log.database, self.recipe.issue)

    def _start_probes(
        self, searched: Searched, confidence: float, pending: dict[str, Probe]
    ) -> None:
        """Cancel the probes that no longer matter, and start as many as the executor can take."""
        commits, line, grade, runs = searched.commits, searched.line, searched.grade, self.runs
        has_run = any(counted.usable for counted in line.tallies.values())
        if commits.has_given_ends or (line.trusted_ends and not has_run):
            refuse_broken_setup(runs.of(commits.good_end), runs.of(commits.bad_end))
        for probe in list(pending.values()):
            if is_useless(line, commits.positions[probe.target.key], confidence):
                runs.cancel(pending.pop(probe.id))
        seen = runs.cited()
        run_seconds = fmean([each.seconds for each in seen if each.ran] or [1])
        prices = runs.planner.price(commits, line, grade, run_seconds + CHECKOUT_SECONDS / 3)
        self._forecast.update(commits, grade, line, searched.found, prices)
        while len(pending) < runs.width and not (pending and len(pending) >= runs.runs_left):
            # The builder may want a probe of its own first, which makes later builds cheaper.
            if wanted := runs.planner.own_probe(commits, grade, seen):
                position, shortcut = wanted
            else:
                under_way = [commits.positions[probe.target.key] for probe in pending.values()]
                if (chosen := choose(line, prices, confidence, under_way)) is None:
                    return
                position = chosen
                shortcut = runs.planner.shortcut(grade, seen, _expected(searched, position))
            probe = runs.submit(commits[position], grade, shortcut)
            pending[probe.id] = probe

    def _cancel(self, pending: dict[str, Probe], but: Collection[str] = ()) -> None:
        for name in pending.keys() - set(but):
            self.runs.cancel(pending.pop(name))

    def _remember_settled(self, searched: Searched) -> None:
        found, line = searched.found, searched.line
        if found.verdict not in ("found", "range"):
            return
        others = found.other_changes
        start = max((after for _, after, _ in others if after < found.first), default=0)
        stop = min((before for before, _, _ in others if before >= found.last), default=line.size)
        for position, counted in line.tallies.items():
            if counted.usable and start <= position <= stop:
                is_bad = (position >= found.last) == line.bug_is_new
                self._settled[searched.commits[position]] = (is_bad, counted)

    def _have_runs_conflicted(self) -> bool:
        """Whether one change and a steady repro fail to explain the runs."""
        return any(
            searched.found.other_changes
            or any(counted.bugs and counted.passes for counted in searched.line.tallies.values())
            for searched in self.trail.values()
        )


def _as_not_reproduced(searched: Searched) -> Searched:
    no_change = 1 - float(searched.found.belief.sum())
    found = replace(searched.found, verdict="all-good", confidence=no_change)
    return replace(searched, found=found)


def _expected(searched: Searched, position: int) -> Outcome | None:
    """Say what the first run of an end should show, if somebody has vouched for that end."""
    commits = searched.commits
    is_end = position in (0, len(commits) - 1)
    is_vouched = commits.has_given_ends or bool(searched.line.trusted_ends)
    if not (is_vouched and is_end) or position in searched.line.tallies:
        return None
    return Outcome.BUG if commits[position] == commits.bad_end else Outcome.PASS


def _started_before(probe: Probe, pending: dict[str, Probe]) -> set[str]:
    """Find the other runs of a probe's target that were asked for earlier."""
    earlier = takewhile(lambda other: other is not probe, pending.values())
    return {other.id for other in earlier if other.target == probe.target}
