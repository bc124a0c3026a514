"""A person as the predicate: run the command, if there is one, and ask what they saw."""

import math
import os
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from bisector.masking import mask
from bisector.model import Outcome, Run
from bisector.predicates.base import Predicate, refuse_pytest, refuse_releases
from bisector.predicates.command import refuse_missing_program
from bisector.progress import Progress
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Completed
from bisector.sandbox.supervised import Supervised
from bisector.stopping import Stopped
from bisector.text import one_line, printable

_VERDICTS = {
    "good": (Outcome.PASS, ""),
    "bad": (Outcome.BUG, "judged bad by hand"),
    "skip": (Outcome.UNTESTABLE, "skipped by hand"),
}
_WORDS = (*_VERDICTS, "undo", "quit")
_PROMPT = "good, bad, skip, undo or quit?"
_HELP = (
    "Answer good (the bug is absent), bad (it shows), skip (you cannot tell), undo (take back "
    "the last answer) or quit (go on later). The first letter is enough."
)


class Undo(Exception):
    """The person takes back their last answer."""


@dataclass(frozen=True)
class Question:
    """What the search knows about the revision that is to be judged."""

    heading: str = ""
    can_undo: bool = False
    has_build: bool = True
    progress: Progress = field(default_factory=Progress)
    """The progress display, which is paused during the prompt."""


_question: ContextVar[Question | None] = ContextVar("question", default=None)


@contextmanager
def asking(question: Question) -> Iterator[None]:
    """Set the question that the manual runs in this block will ask."""
    token = _question.set(question)
    try:
        yield
    finally:
        _question.reset(token)


class ManualPredicate(Predicate):
    judged_by = "person"

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return repro.manual

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        refuse_pytest(recipe, "--manual")
        refuse_releases(recipe, "--manual")

    @property
    def settles_in_one_run(self) -> bool:
        return True

    @property
    def counts_any_failure(self) -> bool:
        return False

    def run(self, launcher: ReproLauncher) -> Run:
        question, subject = _question.get() or Question(), launcher.subject
        with question.progress.paused():
            _print(f"\n{one_line(question.heading or subject.commit, 300)}")
            _print(printable(f"  checkout: {subject.source}"))
            if question.has_build:
                _print(printable(f"  build:    {subject.build}"))
            done = self._run_command(launcher) if self.repro.command else Completed(0, "", 0, 0)
            if done.exceeded:
                _print(f"The command was stopped at the limit on {done.exceeded}.")
            elif done.status:
                _print(f"The command ended with status {done.status}.")
            outcome, detail = _VERDICTS[_read_verdict(question)]
        return Run(outcome, detail, done.output, done.status, done.seconds, done.cpu_seconds)

    def _run_command(self, launcher: ReproLauncher) -> Completed:
        command = launcher.command(self.repro.command)
        if launcher.sandbox.name == Supervised.name:
            command = replace(command, env={**os.environ, **command.env})
        if "timeout" not in self.repro.model_fields_set:
            command = replace(command, limits=replace(command.limits, seconds=math.inf))
            if os.isatty(0) and os.isatty(2):
                with _lending_terminal():
                    return Completed(launcher.sandbox.interact(command), "", 0, 0)

        def show(piece: str) -> None:
            text = printable(mask(launcher.as_given(piece)))
            print(text, end="", file=sys.stderr, flush=True)

        # Its standard input is empty, so it cannot eat the answers.
        done = launcher.execute(command, show)
        if done.output and not done.output.endswith("\n"):
            _print("")
        refuse_missing_program(done, command, launcher)
        return done


def _read_verdict(question: Question) -> str:
    is_typed = os.isatty(0) and os.isatty(2)
    while True:
        # A script that answers through a pipe reads whole lines.
        print(_PROMPT, end=" " if is_typed else "\n", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline() if sys.stdin else b""):
            if is_typed:
                _print("")
            raise Stopped("the input ended, and the answers so far are kept")
        said = line.decode(errors="replace").strip().lower()
        word = next((word for word in _WORDS if said in (word, word[0])), None)
        if word in _VERDICTS:
            return word
        if word == "quit":
            raise Stopped("you quit, and the answers so far are kept")
        if word == "undo" and question.can_undo:
            raise Undo
        _print("There is no answer to take back." if word else _HELP)


@contextmanager
def _lending_terminal() -> Iterator[None]:
    """Send a command's output to standard error, and undo what it does to the terminal."""
    sys.stdout.flush()
    modes, stdout = termios.tcgetattr(0), os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _print(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
