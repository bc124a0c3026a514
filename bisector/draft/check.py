"""Run a repro, and say whether it does what a bad release did, what a good one did, or neither.

Usage: check.py BEHAVIOURS COMMAND... It runs beside the release, so it must suit Python 3.6.
"""

import json
import re
import subprocess
import sys
from typing import NamedTuple

SHOWS_THE_BUG = "It shows the bug: "
_TRACEBACK = re.compile(r"(?m)^Traceback \(.*\n((?:[ \t].*\n|\n)*)(?:\w+\.)*([\w<>.]+)(.*)(?s:.*)")
_LOGGED = re.compile(r'(?m)^Traceback \(.*\n(?!  File "[^"]*repro[^"/]*")(?:[ \t].*\n)+')
"""The frames of an exception that the package has caught, and only reports."""
_FRAME = re.compile(r'File "(.*)", line \d+, in (.*)\n(?:    (.*))?')
_WARNING = re.compile(r"(?m)^\S+:\d+: (\w+Warning: .*)(?:\n  .*)?")
_VARYING = re.compile(r"(?<= at )0x[0-9a-fA-F]+|\t\d{4}-\d\d-\d\d \d\d:.*")
_ASKS_VERSION = re.compile(r"(?:print\()?[\w.]*(?:__version__|\.version|VERSION)\w*\)?")
_FOLDER = re.compile(r"(?<![^\s'\"])(?:/|\$\w+)\S*/")


class Step(NamedTuple):
    """What one statement printed. A command that does not echo its statements is one step."""

    source: str
    text: str
    """Of a traceback only the last line, and the function that raised it."""
    error: str = ""
    """The exception's name, or the exit status."""
    is_inside: bool = False
    """Whether the exception comes from code that the repro calls, not from the repro."""
    is_deliberate: bool = False
    """Whether it comes from a `raise` there."""


class Behaviour(NamedTuple):
    """Each item is a step's number and a regular expression, or in `errors` an error's name."""

    has: "list[tuple[int, str]]"
    lacks: "list[tuple[int, str]]"
    errors: "list[tuple[int, str]]"
    """Those that may occur. Any other up to the last step that counts is another failure."""

    def fits(self, steps: "list[Step]") -> bool:
        last = max(at for at, _ in [*self.has, *self.lacks])
        errors = {(at, step.error) for at, step in enumerate(steps[: last + 1]) if step.error}
        return (
            last < len(steps)
            and errors <= {(at, name) for at, name in self.errors}
            and all(re.search(pattern, steps[at].text, re.M) for at, pattern in self.has)
            and not any(re.search(pattern, steps[at].text, re.M) for at, pattern in self.lacks)
        )


def read_steps(output: str, status: int = 0) -> "list[Step]":
    pieces = ["", *re.split(r"(?m)^>>> (.*)\n?", output)]
    if not status and len(pieces) > 2:
        pieces[1::2] = [_LOGGED.sub("", text) for text in pieces[1::2]]
    steps = [_read_step(*pieces[at : at + 2]) for at in range(0, len(pieces), 2)]
    if status and not steps[-1].error and (status > 1 or not steps[-1].source):
        error = f"exit status {status}"
        steps[-1] = Step(steps[-1].source, f"{steps[-1].text}\n{error}".lstrip("\n"), error)
    elif not steps[-1].text and re.fullmatch(r"(?!print)[\w.]+\(.*[^(]\)", steps[-1].source):
        steps[-1] = Step(steps[-1].source, "None")  # A session does not show this result.
    return steps


def _read_step(source: str, text: str) -> Step:
    if _ASKS_VERSION.fullmatch(source):
        return Step(source, "")
    text = _VARYING.sub("", _WARNING.sub(r"\1", text))
    start = text.rfind("Traceback (most")
    raised = _TRACEBACK.match(text, max(start, 0))
    if not raised:
        # In Python a path is mostly a value. A tool's is where it happened to run.
        return Step(source, (text if source else _FOLDER.sub("", text)).strip("\n"))
    frames = _FRAME.findall(raised[1]) or [("", "", "")]
    file, function, line = frames[-1]
    is_inside = file != frames[0][0]
    lines = [
        text[: text.find("Traceback (most")].strip("\n"),
        _FOLDER.sub("", raised[2] + raised[3]),
    ]
    lines += [f"{raised[2]} in {function}"] if is_inside else []
    is_deliberate = is_inside and line.startswith("raise")
    return Step(source, "\n".join(filter(None, lines)), raised[2], is_inside, is_deliberate)


def judge(behaviours: str, output: str, status: int) -> "tuple[int, str]":
    """Return the status to exit with, and the reason."""
    sign, bad, good = json.loads(behaviours)
    steps = read_steps(output, status)
    if any(Behaviour(*each).fits(steps) for each in bad):
        return 1, f"{SHOWS_THE_BUG}{sign}"
    if any(Behaviour(*each).fits(steps) for each in good):
        return 0, ""
    # Later errors may only follow from the first.
    failed = (e for at, e in enumerate(steps) if e.error and [at, e.error] not in bad[0][2])
    errors = (line for e in failed for line in e.text.split("\n") if line.startswith(f"{e.error}:"))
    neither = "" if status > 1 else "The output is neither the bug's nor that of a good release."
    return status or 1, next(errors, neither)


def main() -> int:
    done = subprocess.run(sys.argv[2:], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    status = done.returncode if done.returncode >= 0 else 128 - done.returncode
    status, reason = judge(sys.argv[1], done.stdout.decode(errors="replace"), status)
    sys.stdout.buffer.write(done.stdout + f"\n{reason}\n".encode())
    return status


if __name__ == "__main__":
    sys.exit(main())
