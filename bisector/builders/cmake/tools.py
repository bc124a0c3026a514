"""Run CMake, Ninja and their kin in the build folder."""

import os
from collections.abc import Iterable

from bisector.builders.ccache import Ccache, install_launcher
from bisector.builders.cmake.job import BuildJob
from bisector.builders.runner import BuildLog, Runner, expand, require_definitions
from bisector.errors import MachineError
from bisector.sandbox.capacity import fitting_jobs
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits, Sandbox
from bisector.store.files import emptied


class Tools(Runner):
    def __init__(self, job: BuildJob, sandbox: Sandbox, ccache: Ccache, log: BuildLog) -> None:
        source, environment = job.sources.folder, job.toolchain.environment
        notes = emptied(source.parent / "build-notes")
        install_launcher(notes / "bin", {}, has_ccache=True)
        self.job = job
        self.targets = job.settings.targets or ["all"]
        self.jobs = job.settings.jobs or fitting_jobs(job.settings.memory_per_job)
        self.folder = source.parent / "build"
        self.launcher = notes / "bin/ccache"
        self.shares_compiles = bool(ccache.remote)
        self._unseen_mark = self.folder / "CMakeFiles/unseen-inputs"
        self._places = {
            "BISECTOR_SOURCE": str(source),
            "BISECTOR_BUILD": str(self.folder),
            "BISECTOR_TOOLS": str(environment.prefix or "/usr"),
        }
        self._variables = {
            **environment.variables,
            **ccache.variables(job.toolchain.ccache, source, job.sources.files, notes),
            "BISECTOR_UNSEEN_MARK": str(self._unseen_mark),
            "PATH": os.pathsep.join(map(str, [notes / "bin", *environment.path, SYSTEM_PATH])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
            "NINJA_STATUS": "[%f/%t] ",
            **{name: self.expand(value) for name, value in job.settings.env.items()},
        }
        setup = Command(
            argv=[],
            cwd=self.folder,
            env=self._variables,
            readable=[*environment.readable, *job.sources.readable],
            writable=[source, self.folder, notes, ccache.folder],
            limits=Limits(seconds=job.settings.timeout, processes=8192),
        )
        super().__init__(sandbox, setup, notes, log)

    def expand(self, value: str) -> str:
        return expand(value, self._places)

    def never_reuse(self, objects: Iterable[str]) -> None:
        """Have these objects compiled whenever Ninja asks for them, whatever ccache has."""
        listed = os.fsencode("".join(f"{name}\n" for name in objects))
        (self.notes / "objects-with-declared-inputs").write_bytes(listed)

    def preprocess_every_unit(self) -> None:
        """Turn off ccache's direct mode, which misses that an #include now finds another file."""
        self._variables["CCACHE_NODIRECT"] = "1"

    def met_unseen_inputs(self) -> bool:
        """Whether any unit in this build folder may read files that Ninja does not know of."""
        return self._unseen_mark.exists()

    def check_definitions(self) -> None:
        """Possible right after configuring, before anything is compiled in vain."""
        required = self.job.settings.require
        if any(each.define for each in required):
            commands = self.output_of(self.job.toolchain.ninja, "-t", "commands", *self.targets)
            require_definitions(required, commands)

    def check_products(self) -> None:
        required, nm = self.job.settings.require, self.job.toolchain.nm
        if not nm and any(each.symbol for each in required):
            raise MachineError("This machine has no nm.", "Install binutils.")
        self.require_products(required, [self.folder], nm or "nm", self._places)
