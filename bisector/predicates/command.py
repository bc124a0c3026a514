"""A command as the predicate: its exit status and the signatures decide."""

import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bisector.diagnosis.causes import cause_of_run
from bisector.diagnosis.failures import failure_of_tests
from bisector.diagnosis.junit import ReportError
from bisector.errors import UsageError
from bisector.masking import mask
from bisector.model import Outcome, Run
from bisector.predicates.base import Predicate
from bisector.predicates.outcome import as_run, as_setup_failure, judge, run_watching, setup_of
from bisector.predicates.reports import Reports, SuitePredicate, judge_tests, with_test_list
from bisector.predicates.signatures import Signatures
from bisector.recipe.schema import Recipe, Repro
from bisector.repro.launcher import ReproLauncher, expand
from bisector.sandbox.command import Command, Completed
from bisector.store.files import emptied

_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
_NO_REPORT_CURE = (
    "Have the command write JUnit XML to the path that --junit gives, which starts at the "
    "checkout's root. If the report is too large, leave the tests' output out of it."
)


class CommandPredicate(Predicate):
    may_print_the_bug = True

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return bool(repro.command)

    def run(self, launcher: ReproLauncher) -> Run:
        command = launcher.command(self.repro.command)
        folder = emptied(launcher.subject.scratch / "tests")
        reports = Reports("report.xml", [folder])
        if not self.repro.signatures:
            command = _asking_pytest_for_a_report(command, folder)
        done, signatures = run_watching(launcher, command, self.repro.signatures)
        run = judge_command(done, signatures, command, launcher)
        if run.outcome is Outcome.BUG and run.status < 128 and not done.exceeded:
            with suppress(ReportError):
                if failure := failure_of_tests(reports.read()):
                    return replace(run, failure=replace(failure, status=run.status).with_text(mask))
        return run


class JUnitPredicate(SuitePredicate):
    """The command's reports decide, and not its exit status."""

    @classmethod
    def serves(cls, repro: Repro) -> bool:
        return bool(repro.junit)

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        if recipe.repro.signatures or recipe.repro.selected:
            raise UsageError(
                "With --junit the report alone decides, so it goes with no other way to judge.",
                "Leave out --junit, or else --signature, --measure and the like.",
            )

    def run(self, launcher: ReproLauncher, tests: Sequence[str] = ()) -> Run:
        assert self.repro.junit
        subject = launcher.subject
        command = launcher.command(self.repro.command)
        command = with_test_list(command, emptied(subject.scratch / "tests"), tests)
        reports = Reports(expand(self.repro.junit, command.env), [subject.source, subject.build])
        done, signatures = run_watching(launcher, command, ())
        run = judge_command(done, signatures, command, launcher)
        try:
            return judge_tests(run, reports.read(), setup_of(launcher, command))
        except ReportError as error:
            problem = f"the report {self.repro.junit} {error}"
        if run.outcome is Outcome.UNTESTABLE:
            return run
        detail = problem if done.succeeded else f"{problem} ({run.detail})"
        # A crash that leaves no report is the revision's doing, and needs no cure.
        is_crash = done.status > 128 or done.exceeded
        cure = "" if is_crash else _NO_REPORT_CURE
        return replace(run, outcome=Outcome.UNTESTABLE, detail=detail, setup_hint=cure)


def _asking_pytest_for_a_report(command: Command, folder: Path) -> Command:
    """Have any pytest that the command starts say which tests failed."""
    options = command.env.get("PYTEST_ADDOPTS", "")
    if "no:junitxml" in " ".join([options, *command.argv]):
        return command
    ours = shlex.quote(f"--junitxml={folder / 'report.xml'}")
    env = {**command.env, "PYTEST_ADDOPTS": f"{ours} {options}".strip()}
    return replace(command, env=env, writable=[*command.writable, folder])


def judge_command(
    done: Completed, signatures: Signatures, command: Command, launcher: ReproLauncher
) -> Run:
    """Judge a finished command, telling a failure of the set-up apart from the bug."""
    run = judge(launcher.with_short_paths(done), signatures)
    if run.status in (126, 127) and run.output.startswith("sandbox: "):
        run = _judge_not_started(command.argv[0], run, launcher)
    elif run.outcome not in (Outcome.BUG, Outcome.OTHER) or signatures.matched is not None:
        return run
    if done.exceeded or done.status - 128 in _CRASHES:
        return run
    failure = cause_of_run(done.output, done.status, setup_of(launcher, command))
    return as_setup_failure(run, failure) if failure else run


def refuse_missing_program(done: Completed, command: Command, launcher: ReproLauncher) -> None:
    """Raise UsageError if the command cannot start for a reason that no revision can fix."""
    if done.status in (126, 127) and done.output.startswith("sandbox: "):
        _judge_not_started(command.argv[0], as_run(done, Outcome.OTHER, ""), launcher)


def _judge_not_started(program: str, run: Run, launcher: ReproLauncher) -> Run:
    """Mark the run untestable if the revision lacks the program, or else raise UsageError."""
    program, subject = launcher.as_given(program), launcher.subject
    path = subject.source / program
    if "/" in program and any(map(path.is_relative_to, (subject.source, subject.build))):
        detail = f"{path.name} is {'missing' if run.status == 127 else 'not a program'} here"
        return replace(run, outcome=Outcome.UNTESTABLE, detail=detail)
    said = launcher.as_given(run.output).strip()[-200:]
    raise UsageError(
        f"The repro's program {program} cannot be started: {said}",
        "Check its name, its #! line and line ends, and that it is executable (chmod +x).",
    )
