"""Run a repro on a subject. A release and a built commit look alike here."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from bisector.environment.provider import Environment, Environments
from bisector.errors import DiskFullError, UsageError
from bisector.recipe.contents import repro_paths
from bisector.recipe.schema import Packages, Recipe
from bisector.repro.outcome import Run, Signatures, as_run, failure_of, judge
from bisector.repro.programs import Reach, own_python, reach_of
from bisector.repro.pytests import judge_pytest, pytest_command
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits, Sandbox
from bisector.store.files import emptied, is_nearly_full, is_tight
from bisector.store.observations import Outcome

_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


@dataclass(frozen=True)
class Subject:
    commit: str
    source: Path
    """Where the repro starts, and may write."""
    build: Path
    scratch: Path
    """For the runner's own files."""
    variables: Mapping[str, str] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    tools: Environment | None = None
    """What it was built with."""


def environment_of(recipe: Recipe, environments: Environments, *, python: bool) -> Environment:
    packages: Packages = recipe.environment
    pip = list(packages.pip)
    listed = any(re.match(r"pytest\b(?!-)", name) for name in [*pip, *packages.conda])
    if recipe.repro.pytest and not listed and (pip or packages.conda):
        pip.append("pytest")
    return environments.get(packages.conda, pip, python=python and not recipe.repro.pytest)


def expand(text: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), text)


class Runner:
    def __init__(self, recipe: Recipe, sandbox: Sandbox, environment: Environment) -> None:
        self._repro = recipe.repro
        self._files = repro_paths(recipe)
        self._sandbox = sandbox
        self._environment = environment

    def prepare(self, subject: Subject, compilers: Environment) -> Run:
        """Run the recipe's `prepare`. Any outcome but a pass makes the subject untestable."""
        prepared = emptied(subject.scratch / "prepared")
        command = self.command(self._repro.prepare, subject, compilers)
        limits = replace(command.limits, seconds=max(command.limits.seconds, 3600))
        done = self._sandbox.run(
            replace(command, writable=[*command.writable, prepared], limits=limits)
        )
        if done.succeeded:
            return replace(as_run(done, Outcome.PASS, ""), ran=False)
        _blame_full_disk(subject, done.output)
        detail = f"`prepare` failed with {failure_of(done)}"
        return replace(as_run(done, Outcome.UNTESTABLE, detail), ran=False)

    def run(self, subject: Subject) -> Run:
        signatures = Signatures(self._repro.signatures)
        if self._repro.pytest:
            report = emptied(subject.scratch / "pytest") / "report.xml"
            python = self._environment.python or Path(sys.executable)
            command = self.command(pytest_command(python, self._repro.pytest, report), subject)
            # `-m` finds a package at the checkout's root. An installed copy must not stand in
            # for one under src/ either.
            env = {"PYTHONPATH": str(subject.source / "src"), **command.env}
            command = replace(command, env=env, writable=[*command.writable, report.parent])
            run = judge_pytest(self._sandbox.run(command, signatures), signatures, report)
        else:
            command = self.command(self._repro.command, subject)
            run = judge(self._sandbox.run(command, signatures), signatures)
            if run.status in (126, 127) and run.output.startswith("sandbox: "):
                run = _not_started(command.argv[0], run, subject)
        if run.outcome is not Outcome.PASS:
            _blame_full_disk(subject, run.output)
        return run

    def command(
        self, words: Sequence[str], subject: Subject, tools: Environment | None = None
    ) -> Command:
        environment, tools = self._environment, tools or subject.tools or Environment()
        provided = any((folder / words[0]).is_file() for folder in environment.path)
        own = self._repro.overlay.get(words[0].removeprefix("$BISECTOR_SOURCE/"), words[0])
        reach = Reach() if provided and "/" not in words[0] else reach_of(str(own))
        fallback = own_python()
        path = [*environment.path, *tools.path, *reach.path, SYSTEM_PATH, *fallback.path]
        variables = {
            **tools.variables,
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "BISECTOR_COMMIT": subject.commit,
            "BISECTOR_SOURCE": str(subject.source),
            "BISECTOR_BUILD": str(subject.build),
        }
        if environment.prefix:
            variables["BISECTOR_ENV"] = str(environment.prefix)
        if self._repro.prepare:
            variables["BISECTOR_PREPARED"] = str(subject.scratch / "prepared")
        for given in (subject.variables, self._repro.env):
            for name, value in given.items():
                expanded = expand(value, {name: "", **variables})
                # "new:$PYTHONPATH" must not gain an empty entry, which means the current folder.
                extends_itself = re.search(rf"\$\{{?{re.escape(name)}\b", value)
                variables[name] = expanded.strip(os.pathsep) if extends_itself else expanded
        return Command(
            argv=[_expand_word(word, before, variables) for before, word in pairwise(["", *words])],
            cwd=subject.source,
            env=variables,
            readable=[
                *(*self._files, *environment.readable, *tools.readable, *reach.readable),
                *(*fallback.readable, *subject.readable, subject.scratch / "prepared"),
            ],
            writable=[subject.source, *subject.writable],
            limits=Limits(self._repro.timeout, self._repro.memory, self._repro.processes),
        )


def _expand_word(word: str, before: str, variables: Mapping[str, str]) -> str:
    """`$BISECTOR_BUILD/app` and `-I$BISECTOR_SOURCE` are ours; a script for `sh -c` is its own."""
    is_script = re.fullmatch(r"-[a-z]*c", before) and not re.fullmatch(r"[$\w{}/.+-]+", word)
    is_ours = re.fullmatch(r"(-[\w,-]+=?)?\$\{?\w+\}?(/.*)?", word) and not is_script
    return expand(word, variables) if is_ours else word


def _not_started(program: str, run: Run, subject: Subject) -> Run:
    """A repro that cannot start has not shown the bug."""
    path = subject.source / program
    belongs_to_subject = any(path.is_relative_to(f) for f in (subject.source, subject.build))
    if "/" in program and belongs_to_subject:
        detail = f"{path.name} is {'missing' if run.status == 127 else 'not a program'} here"
        return replace(run, outcome=Outcome.UNTESTABLE, detail=detail)
    raise UsageError(
        f"The repro's program {program} cannot be started: {run.output.strip()[-200:]}",
        "Check its name, its #! line and line ends, and that it is executable (chmod +x).",
    )


def _blame_full_disk(subject: Subject, output: str) -> None:
    # The words alone are not enough: they may be the bug.
    is_short = "No space left on device" in output and (
        is_tight(subject.scratch) or is_tight(Path(tempfile.gettempdir()))
    )
    if is_short or is_nearly_full(subject.scratch):
        raise DiskFullError
