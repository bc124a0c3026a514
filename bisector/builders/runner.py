"""Run a build's commands in the sandbox, keep their log and cost, and check what they made."""

import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Literal

from bisector.builders.base import BuildRequest, Effort
from bisector.builders.ccache import STATISTICS, Counts
from bisector.diagnosis.causes import BuildSetup, cause_of_build
from bisector.diagnosis.failures import obstacles_before_failure
from bisector.environment.access import CERTIFICATES, proxy_variables
from bisector.masking import mask
from bisector.model import Obstacle, Outcome, Run
from bisector.recipe.schema import BuildCheck
from bisector.sandbox.command import Command, Completed, Sandbox, Watcher
from bisector.text import format_duration

Stage = Literal["configure", "compile", "link", "require", "time"]


class BuildFailed(Exception):
    """The revision's own fault, unlike a MachineError."""

    def __init__(self, stage: Stage, detail: str) -> None:
        super().__init__(stage, detail)
        self.stage = stage
        self.detail = detail


@dataclass
class BuildLog:
    """What building one target has printed and cost, over however many attempts."""

    outputs: list[str] = field(default_factory=list)
    cpu_seconds: float = 0
    counts: Counts = field(default_factory=Counts)
    watched: bool = False
    """Whether the sandbox is to record what it refuses."""
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(self.outputs)

    def failure(self, detail: str, status: int = 0) -> Run:
        """Stand for the run that a failed build has made impossible."""
        return Run(Outcome.UNTESTABLE, detail, self.text, status, ran=False)

    def effort(self, *, compiled: bool) -> Effort:
        counts = self.counts
        units = counts.compiled, counts.hits, counts.remote_hits
        obstacles = tuple(dict.fromkeys(self.obstacles))
        return Effort(self.text, self.cpu_seconds, compiled, *units, obstacles)


class Runner:
    """Runs the commands of one attempt. All are confined alike, and share one time limit."""

    def __init__(self, sandbox: Sandbox, setup: Command, notes: Path, log: BuildLog) -> None:
        self.setup = setup
        self.notes = notes
        self.log = log
        self._sandbox = sandbox
        self._started = time.monotonic()

    def run(
        self, *argv: str | Path, network: bool = False, watch: Watcher | None = None
    ) -> Completed:
        """Run a step, and log it. Raises BuildFailed when the time is up."""
        done = self._run(argv, network, watch)
        done = replace(done, output=mask(done.output))
        shown = argv[2] if argv[:2] == ("/bin/sh", "-c") else shlex.join(map(str, argv))
        self.log.outputs.append(f"$ {shown}\n{done.output}")
        self._check_time(done)
        return done

    def output_of(self, *argv: str | Path) -> str:
        """Return all that a tool prints, however long. It is empty or partial if the tool fails."""
        file = self.notes / "output"
        file.unlink(missing_ok=True)
        self._check_time(self._run(["/bin/sh", "-c", 'exec "$@" > "$0"', file, *argv]))
        return os.fsdecode(file.read_bytes()) if file.exists() else ""

    def require_products(
        self,
        required: Iterable[BuildCheck],
        folders: Sequence[Path],
        nm: str | Path,
        variables: Mapping[str, str],
    ) -> None:
        """Raise BuildFailed unless the recipe's symbols are there, and its commands succeed."""
        for each in required:
            if each.symbol and each.file:
                files = [f for folder in folders for f in folder.glob(each.file) if f.is_file()]
                symbols = self.output_of(nm, "-C", *files) if files else ""
                names = re.sub(r"(?m)^[0-9a-f ]* \S ", "", symbols)
                if not re.search(each.symbol, names, re.MULTILINE):
                    raise BuildFailed("require", f"{each.file} has no symbol like {each.symbol}")
            argv = [expand(word, variables) for word in each.command]
            if argv and not self.run(*argv).succeeded:
                raise BuildFailed("require", f"the required `{shlex.join(each.command)}` failed")

    def _run(
        self, argv: Sequence[str | Path], network: bool = False, watch: Watcher | None = None
    ) -> Completed:
        command = self.setup
        if network:
            variables = proxy_variables() | dict(command.env)
            certificates = [Path(variables[name]) for name in CERTIFICATES if name in variables]
            readable = [*command.readable, *certificates]
            command = replace(command, env=variables, readable=readable, network=True)
        seconds_left = command.limits.seconds - (time.monotonic() - self._started)
        limits = replace(command.limits, seconds=max(seconds_left, 0.1))
        command = replace(command, limits=limits, is_build=True, watched=self.log.watched)
        done = self._sandbox.run(replace(command, argv=list(map(str, argv))), watch)
        self.log.cpu_seconds += done.cpu_seconds
        self.log.counts.take(self.notes / STATISTICS)
        self.log.obstacles += obstacles_before_failure(done)
        return done

    def _check_time(self, done: Completed) -> None:
        if done.exceeded == "time":
            limit = format_duration(self.setup.limits.seconds)
            raise BuildFailed("time", f"the build took longer than {limit}")


def require_definitions(required: Iterable[BuildCheck], commands: str) -> None:
    """Raise BuildFailed unless these compile commands define all that the recipe requires."""
    defined = set()
    for name, equals, value in re.findall(r"\s[\"']?-D ?(\w+)(=?)(\S*)", commands):
        plain = re.sub(r"[\\\"']", "", value) if equals else "1"
        defined.add(f"{name}={plain}")
        if plain != "0":
            defined.add(name)
    for each in required:
        if each.define and each.define.replace('"', "") not in defined:
            raise BuildFailed("require", f"no unit is compiled with -D{each.define}")


def expand(value: str, variables: Mapping[str, object]) -> str:
    """Fill in these variables, and leave all others as they are."""
    # Template would also turn $$ into $, which $$ORIGIN must survive.
    return Template(value.replace("$$", "$$$$")).safe_substitute(variables)


def name_setup_failure(failure: Run, request: BuildRequest) -> Run:
    """Give a failed build its cause and cure, if it failed for something that the machine lacks."""
    settings, checked_out = request.recipe.build, request.checked_out
    assert settings
    if settings.command:
        cure = "" if settings.network else "Add --build-network, or `network = true` under [build]."
    else:
        cure = "" if settings.downloads else "Set `downloads = true` under a recipe's [build]."
    mirrors = [objects.parent for objects in checked_out.borrowed]
    is_the_test = request.recipe.repro.blame_build
    setup = BuildSetup(request.workspace, mirrors, checked_out.left_out, cure, is_the_test)
    cause = cause_of_build(failure.output, failure.status, setup)
    return replace(failure, detail=cause.what, setup_hint=cause.cure) if cause else failure
