"""Search with a person as the judge: trust their ends, tell them what is left, and let them undo.

The search keeps no state but the answers. So `undo` withdraws one, and starts the search again.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bisector.builders.base import Planner
from bisector.engine.bisection import bisect
from bisector.engine.loop import Search, Searched
from bisector.engine.observations import ObservationLog
from bisector.model import Grade, Observation, Outcome, Target
from bisector.predicates.manual import Question, Undo
from bisector.probe.executor import Executor, Probe
from bisector.probe.manual import ManualExecutor
from bisector.report.result import Finding
from bisector.search.decide import Prices, choose
from bisector.search.line import Tally
from bisector.store.database import Database
from bisector.store.files import digest
from bisector.text import count, one_line

_ANSWERS = {Outcome.PASS: "good", Outcome.BUG: "bad", Outcome.UNTESTABLE: "skip"}
_CONFINED = (
    "The command is confined: it has no display, devices or network, and of your variables only "
    "those of --env. For a window or a device, give --no-sandbox, or start the program yourself "
    "from the checkout."
)
_NO_COMMAND = "Builds are confined. What you start yourself from the checkout is not."
_UNCONFINED = (
    "Nothing is confined: each revision's build and command run with your rights, and the "
    "command with your display and variables."
)


class Answers(ObservationLog):
    """A person's answers. Those that were taken back stay in the database, and are not read."""

    def __init__(
        self, database: Database, repro_key: str, issue: str, *, retry_untestable: bool
    ) -> None:
        # The command does not say what the person looks for, so each search has its own answers.
        super().__init__(database, digest(repro_key, issue), retry_untestable=retry_untestable)
        withdrawn = database.get("withdrawn", self.repro_key) or []
        for settings, seen in database.observations(self.repro_key):
            kept = self._kept[seen.revision][settings]
            if seen.id in withdrawn:
                self._forget(seen)
            elif seen.ran and seen not in kept and not retry_untestable:
                kept.append(seen)  # A skip is an answer, even where nothing has been judged yet.

    def list_answers(self) -> list[Observation]:
        """List the answers that stand, oldest first."""
        stored = self.database.observations(self.repro_key)
        return [seen for key, seen in stored if seen.ran and seen in self.of(seen.revision, key)]

    def vouch(self, target: Target, settings: str, outcome: Outcome) -> None:
        """Take the user's word for an end, for this invocation only."""
        detail = "given as bad" if outcome is Outcome.BUG else ""
        given = Observation(target.key, Grade.QUICK, outcome, detail=detail, made_at=0)
        self._kept[target.key][settings] = [given]

    def withdraw(self, answer: Observation) -> None:
        withdrawn = self.database.get("withdrawn", self.repro_key) or []
        self.database.put("withdrawn", self.repro_key, [*withdrawn, answer.id])
        self._forget(answer)

    def _forget(self, answer: Observation) -> None:
        for kept in self._kept[answer.revision].values():
            if answer in kept:
                kept.remove(answer)


def bisect_by_hand(search: Search, executor: Executor) -> Iterator[list[Finding]]:
    """Do as `bisect` does, by asking. Raises Stopped when the person quits or the input ends."""
    answers, progress = search.runs.log, search.progress
    assert isinstance(answers, Answers)
    assert isinstance(executor, ManualExecutor)
    search.runs.planner = Planner()  # A slim build would take answers to learn what it needs.
    executor.outlook = partial(_look_ahead, search, answers, executor.builds)
    _vouch_for_ends(search, answers)
    if search.options.unconfined:
        progress.say(_UNCONFINED)
    elif search.recipe.repro.command:
        progress.say(_CONFINED)
    elif executor.builds:
        progress.say(_NO_COMMAND)
    if earlier := answers.list_answers():
        progress.say(
            f"Going on from {count(len(earlier), 'earlier answer')}. "
            "To judge afresh, give --start-over."
        )
    while True:
        try:
            for findings in bisect(search, []):
                yield [_mention_judge(finding, answers) for finding in findings]
            return
        except Undo:
            yield []
            last = answers.list_answers()[-1]
            answers.withdraw(last)
            progress.say(f"Took back '{_ANSWERS[last.outcome]}'.")


def _vouch_for_ends(search: Search, answers: Answers) -> None:
    goods, bad = search.project.given_ends
    for end, outcome in [*((good, Outcome.PASS) for good in goods), (bad, Outcome.BUG)]:
        target = Target(end.commit)
        answers.vouch(target, search.runs.settings_key(target), outcome)


def _look_ahead(
    search: Search, answers: Answers, builds: bool, target: Target
) -> tuple[Question, list[Probe]]:
    """Word the question about a target, and foresee the probe that follows each answer."""
    subject = one_line(search.project.repository.facts(target.commit).subject, 100)
    heading, upcoming = f"{target} {subject}", []
    for searched in reversed(search.trail.values()):
        position = searched.commits.positions.get(target.key)
        if searched.found.verdict == "open" and position is not None:
            if searched.commits.role:
                heading += f" ({_describe_rest(searched, position)})"
            for later in _choose_next(searched, position, search) if builds else ():
                upcoming.append(Probe(later, Grade.QUICK, search.project.eras_of(later.commit)))
            break
    return Question(heading, bool(answers.list_answers()), builds, search.progress), upcoming


def _describe_rest(searched: Searched, position: int) -> str:
    judged = [at for at, counted in searched.line.tallies.items() if counted.usable]
    start = max((at for at in judged if at < position), default=0)
    stop = min((at for at in judged if at > position), default=len(searched.commits) - 1)
    steps = max(math.ceil(math.log2(stop - start)), 1)
    return f"{count(stop - start, 'commit')} and about {count(steps, 'step')} left"


def _choose_next(searched: Searched, position: int, search: Search) -> list[Target]:
    line, prices = searched.line, Prices(1.0, np.zeros(searched.line.size))
    chosen = []
    for answer in (Tally(passes=1), Tally(bugs=1)):
        answered = replace(line, tallies={**line.tallies, position: answer})
        if (later := choose(answered, prices, search.options.confidence)) is not None:
            chosen.append(searched.commits[later])
    return chosen


def _mention_judge(finding: Finding, answers: Answers) -> Finding:
    given, finding = answers.list_answers(), finding.model_copy(deep=True)
    finding.notes.append(
        f"This rests on {count(len(given), 'answer')} given by hand, and holds only if each is "
        "right. The ends that were given were taken on trust."
    )
    verdicts = {_ANSWERS[seen.outcome] for seen in given if seen.is_usable}
    if finding.commit and len(verdicts) == 1:
        answer = verdicts.pop()
        end = "bad" if answer == "good" else "good"
        finding.warnings.append(f"Every answer was '{answer}'. Check that the {end} end is {end}.")
    return finding
