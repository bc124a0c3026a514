"""Search with a person as the judge: trust their ends, tell them what is left, and let them undo.

The search keeps no state but the answers. So `undo` withdraws one, and starts the search again.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bisector.engine.answer import Status
from bisector.engine.failures import Counted
from bisector.engine.runs import ObservationLog, Runs
from bisector.git.project import Project
from bisector.model import Grade, Observation, Outcome, Target
from bisector.predicates.manual import Question, Undo
from bisector.probe.executor import Probe
from bisector.search.decide import Prices, choose
from bisector.search.line import Tally
from bisector.store.database import Database
from bisector.store.files import digest
from bisector.text import count, one_line

WORDS = {Outcome.PASS: "good", Outcome.BUG: "bad", Outcome.UNTESTABLE: "skip"}


class Answers(ObservationLog):
    """A person's answers. Those that were taken back stay in the database, and are not read."""

    def __init__(
        self, database: Database, repro_key: str, issue: str, *, retry_untestable: bool
    ) -> None:
        # The command does not say what the person looks for, so each search has its own answers.
        super().__init__(database, digest(repro_key, issue), retry_untestable=retry_untestable)
        withdrawn = database.get("withdrawn", self.repro_key) or []
        for settings, seen in database.observations(self.repro_key):
            kept = self.kept[seen.revision][settings]
            if seen.id in withdrawn:
                self._forget(seen)
            elif seen.ran and seen not in kept and not retry_untestable:
                kept.append(seen)  # A skip is an answer, even where nothing has been judged yet.

    def standing(self) -> list[Observation]:
        """List the answers that stand, oldest first."""
        stored = self.database.observations(self.repro_key)
        return [seen for key, seen in stored if seen.ran and seen in self.kept[seen.revision][key]]

    def withdraw(self, answer: Observation) -> None:
        withdrawn = self.database.get("withdrawn", self.repro_key) or []
        self.database.put("withdrawn", self.repro_key, [*withdrawn, answer.id])
        self._forget(answer)

    def _forget(self, answer: Observation) -> None:
        for kept in self.kept[answer.revision].values():
            if answer in kept:
                kept.remove(answer)


def ask_until_done(
    search: Callable[[], None], answers: Answers, project: Project, runs: Runs
) -> None:
    """Raises Stopped when the person quits or the input ends."""
    goods, bad = project.given_ends
    for end, outcome in [*((good, Outcome.PASS) for good in goods), (bad, Outcome.BUG)]:
        # The user's word for an end holds for this invocation only, and is older than any run.
        detail = "given as bad" if outcome is Outcome.BUG else ""
        given = Observation(end.commit, Grade.QUICK, outcome, detail=detail, made_at=0)
        answers.kept[end.commit][runs.settings_key(Target(end.commit))] = [given]
    if earlier := answers.standing():
        runs.progress.say(
            f"Going on from {count(len(earlier), 'earlier answer')}. "
            "To judge afresh, give --start-over."
        )
    while True:
        try:
            return search()
        except Undo:
            answers.withdraw(last := answers.standing()[-1])
            runs.progress.say(f"Took back '{WORDS[last.outcome]}'.")


def look_ahead(
    target: Target, status: Status, answers: Answers, project: Project
) -> tuple[Question, list[Probe]]:
    """Word the question about a target, and foresee the probe that follows each answer."""
    judge = status.judge
    assert judge
    subject = one_line(project.repository.facts(target.commit).subject, 100)
    heading, upcoming, builds = f"{target} {subject}", [], judge.runs.builder.builds
    for located in reversed(judge.trail.values()):
        position = located.axis.positions.get(target.key)
        if isinstance(located, Counted) and located.verdict == "open" and position is not None:
            if located.axis.role:
                heading += f" ({_describe_rest(located, position)})"
            for later in (
                _choose_next(located, position, judge.settings.confidence) if builds else ()
            ):
                upcoming.append(Probe(later, Grade.QUICK, project.eras_of(later.commit)))
            break
    return Question(heading, bool(answers.standing()), builds, judge.runs.progress), upcoming


def _describe_rest(located: Counted, position: int) -> str:
    judged = [at for at, can_test in located.testable.items() if can_test]
    start = max((at for at in judged if at < position), default=0)
    stop = min((at for at in judged if at > position), default=len(located.axis) - 1)
    steps = max(math.ceil(math.log2(stop - start)), 1)
    return f"{count(stop - start, 'commit')} and about {count(steps, 'step')} left"


def _choose_next(located: Counted, position: int, confidence: float) -> list[Target]:
    line, prices = located.line, Prices(1.0, np.zeros(located.line.size))
    answers = (Tally(passes=1), Tally(bugs=1))
    lines = (replace(line, tallies={**line.tallies, position: answer}) for answer in answers)
    chosen = (choose(answered, prices, confidence) for answered in lines)
    return [located.axis[later] for later in chosen if later is not None]
