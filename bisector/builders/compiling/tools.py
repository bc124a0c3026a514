"""Run one build's commands in the sandbox, keeping their log and their cost."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from bisector.builders.compiling.ccache import Ccache, Counts, Launcher
from bisector.builders.compiling.job import BuildFailed, BuildJob
from bisector.builders.compiling.network import CERTIFICATES, proxy_variables
from bisector.diagnosis.build_log import names_an_error
from bisector.errors import DiskFullError
from bisector.sandbox.command import SYSTEM_PATH, Command, Completed, Limits, Sandbox, Watcher
from bisector.store.disk import is_nearly_full, is_tight, mentions_full_disk
from bisector.store.files import emptied
from bisector.text import format_duration


@dataclass
class Effort:
    """What building has cost and printed, over however many attempts."""

    log: list[str] = field(default_factory=list)
    cpu_seconds: float = 0
    counts: Counts = field(default_factory=Counts)


def expand(value: str, variables: Mapping[str, object]) -> str:
    """Fill in these variables, and leave all others as they are."""
    # Template would also turn $$ into $, which $$ORIGIN must survive.
    return Template(value.replace("$$", "$$$$")).safe_substitute(variables)


class Tools:
    def __init__(self, job: BuildJob, sandbox: Sandbox, ccache: Ccache, effort: Effort) -> None:
        self.job = job
        self.effort = effort
        self.folder = job.sources.folder.parent / "build"
        self.notes = emptied(job.sources.folder.parent / "build-notes")
        self.launcher = Launcher(job, self.folder, self.notes)
        self.shares_compiles = bool(ccache.remote)
        self._sandbox = sandbox
        self._ccache = ccache
        self._started = time.monotonic()

    def expand(self, value: str) -> str:
        known = {"BISECTOR_SOURCE": self.job.sources.folder, "BISECTOR_BUILD": self.folder}
        known["BISECTOR_TOOLS"] = self.job.toolchain.environment.prefix or Path("/usr")
        return expand(value, known)

    def run(
        self, *argv: str | Path, network: bool = False, watch: Watcher | None = None
    ) -> Completed:
        done = self._run(argv, network, watch)
        self.effort.log.append(f"$ {shlex.join(map(str, argv))}\n{done.output}")
        return done

    def output_of(self, *argv: str | Path) -> str:
        """All that a tool prints, however long. Empty or partial when it fails."""
        file = self.notes / "output"
        file.unlink(missing_ok=True)
        self._run(["sh", "-c", 'exec "$@" > "$0"', file, *argv], network=False, watch=None)
        return os.fsdecode(file.read_bytes()) if file.exists() else ""

    def _disk_is_to_blame(self, done: Completed) -> bool:
        # ccache passes a compiler's complaint on through a file, which a full disk leaves empty.
        is_mute = "\nFAILED: " in done.output and not names_an_error(done.output)
        return (
            mentions_full_disk(done.output)
            or is_nearly_full(self.folder)
            or (is_mute and is_tight(self.folder))
        )

    def _run(self, argv: Sequence[str | Path], network: bool, watch: Watcher | None) -> Completed:
        job, environment = self.job, self.job.toolchain.environment
        statistics = self.notes / "ccache-statistics"
        statistics.unlink(missing_ok=True)
        path = [self.launcher.program.parent, *environment.path, SYSTEM_PATH]
        variables = {
            **(proxy_variables() if network else {}),
            **environment.variables,
            **self._ccache.variables(job.sources, statistics),
            **self.launcher.variables,
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            "NINJA_STATUS": "[%f/%t] ",
            **{name: self.expand(value) for name, value in job.settings.env.items()},
        }
        certificates = [Path(variables[name]) for name in CERTIFICATES if name in variables]
        seconds_left = job.settings.timeout - (time.monotonic() - self._started)
        command = Command(
            argv=list(map(str, argv)),
            cwd=self.folder,
            env=variables,
            readable=[*environment.readable, *job.sources.readable, *certificates],
            writable=[job.sources.folder, self.folder, self.notes, self._ccache.folder],
            network=network,
            limits=Limits(seconds=max(seconds_left, 0.1), processes=8192),
        )
        done = self._sandbox.run(command, watch)
        self.effort.cpu_seconds += done.cpu_seconds
        self.effort.counts.take(statistics)
        if not done.succeeded and self._disk_is_to_blame(done):
            raise DiskFullError(f"The disk filled up during a build in {self.folder}.")
        if done.exceeded == "time":
            self.effort.log.append(done.output)
            limit = format_duration(job.settings.timeout)
            raise BuildFailed("time", f"the build took longer than {limit}")
        return done
