"""Decides the outcome of a run, by the table in docs/repros.md."""

import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bisector.diagnosis.causes import Cause, RunSetup
from bisector.diagnosis.failures import read_failure, summarize, summarize_line
from bisector.diagnosis.symptoms import telling_message
from bisector.masking import mask
from bisector.model import Failure, Outcome, Run
from bisector.predicates.signatures import Signatures
from bisector.repro.launcher import ReproLauncher
from bisector.sandbox.command import Command, Completed
from bisector.text import one_line

CANNOT_TEST = 125


def run_watching(
    launcher: ReproLauncher, command: Command, patterns: Sequence[str]
) -> tuple[Completed, Signatures]:
    """Run a command, and match the signatures against all that it prints."""
    signatures = Signatures(patterns)
    done = launcher.execute(command, signatures)
    signatures.finish()
    if signatures.matched is not None:
        signatures.matched = mask(launcher.log_paths.shorten(signatures.matched))
    return done, signatures


def setup_of(launcher: ReproLauncher, command: Command) -> RunSetup:
    """Collect what is needed to diagnose a run of this command."""
    subject = launcher.subject
    scripts = {path: Path(launcher.as_given(str(path))) for path in launcher.named}
    scripts |= {subject.source / name: file for name, file in launcher.given.overlay.items()}
    return RunSetup(
        command,
        subject.build,
        repositories=[folder.parent for folder in subject.readable if folder.name == "objects"],
        scripts=scripts,
        clone=launcher.clone,
        has_caller_setup=bool(launcher.caller),
        is_confined=launcher.sandbox.name != "none",
    )


def judge(completed: Completed, signatures: Signatures) -> Run:
    """Decide a run's outcome. `signatures.finish` must have been called."""
    if signatures.matched is not None:
        message = one_line(telling_message(signatures.matched)[0], 300)
        failure = Failure(completed.status, signature=signatures.pattern, message=message)
        return as_run(completed, Outcome.BUG, summarize_line(message), failure)
    if signatures.gave_up:
        cause = Cause(
            "a signature takes too long to match against this output",
            "Simplify --signature: start it with plain text, and nest no * or + in another.",
        )
        return as_setup_failure(as_run(completed, Outcome.OTHER, ""), cause)
    if completed.succeeded:
        return as_run(completed, Outcome.PASS, "")
    failure = read_failure(completed)
    detail = summarize(failure)
    if completed.status == CANNOT_TEST and not completed.exceeded:
        return as_run(completed, Outcome.UNTESTABLE, detail, failure)
    outcome = Outcome.OTHER if signatures.patterns else Outcome.BUG
    return as_run(completed, outcome, detail + _shell_message_hint(completed, signatures), failure)


def _shell_message_hint(completed: Completed, signatures: Signatures) -> str:
    """Return a hint if a signature matches "Segmentation fault" or the like.

    Only a shell prints these words, so such a signature never matches the program's output.
    """
    number = completed.status - 128
    words = signal.strsignal(number) if number in signal.valid_signals() else None
    if words and any(pattern.search(words) for pattern in signatures.patterns):
        return f""" (only a shell prints "{words}": start the command with sh -c '"$@"; exit' sh)"""
    return ""


def as_run(
    completed: Completed, outcome: Outcome, detail: str, failure: Failure | None = None
) -> Run:
    return Run(
        outcome,
        detail,
        completed.output,
        completed.status,
        completed.seconds,
        completed.cpu_seconds,
        obstacles=completed.obstacles,
        failure=failure,
    )


def as_setup_failure(run: Run, cause: Cause) -> Run:
    detail = one_line(cause.what, 300)
    return replace(run, outcome=Outcome.UNTESTABLE, detail=detail, setup_hint=cause.cure)
