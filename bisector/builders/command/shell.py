"""Run a build command in the sandbox, with compilers, Python and package managers set up for it."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bisector.builders.base import BuildRequest
from bisector.builders.ccache import (
    Ccache,
    describe_compiler,
    find_compilers,
    install_launcher,
    read_units,
)
from bisector.builders.command.tree import BuiltTree
from bisector.builders.command.virtual_env import VirtualEnv, uses_python
from bisector.builders.given import dates_of, passed_folders, with_their_files
from bisector.builders.runner import BuildLog, Runner, expand
from bisector.context import Context
from bisector.environment.access import cache_variables, index_access
from bisector.environment.programs import installation, makers_programs
from bisector.environment.provider import Environment
from bisector.errors import DiskFullError, MachineError
from bisector.git.mirrors import repository_key
from bisector.recipe.schema import Recipe
from bisector.repro.caches import CompilerCaches, forget_results
from bisector.repro.caller import active_environment, cargo_files
from bisector.repro.clone import UserFile, lay_files, work_tree
from bisector.repro.inputs import inputs_of
from bisector.repro.launcher import GIT_SETTINGS
from bisector.repro.programs import ProgramNeeds, environment_of, find_program, needs_of
from bisector.repro.scripts import named_paths
from bisector.sandbox.capacity import fitting_jobs
from bisector.sandbox.command import SYSTEM_PATH, Command, Limits
from bisector.store.files import digest, emptied, lay_over
from bisector.text import one_line

_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_WITHOUT_NETWORK = {
    # These fail at once and say why, where they would otherwise retry for minutes.
    "PIP_NO_INDEX": "1",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    # pip reads this one inverted: it builds with the setuptools at hand, and downloads none.
    "PIP_NO_BUILD_ISOLATION": "0",
    "PIP_CHECK_BUILD_DEPENDENCIES": "1",
}
_QUIET = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}


class BuildShell:
    """Serves all revisions that have one set of settings. Making it installs their packages."""

    def __init__(self, context: Context, recipe: Recipe, tree: BuiltTree, folder: Path) -> None:
        assert recipe.build
        assert recipe.build.command
        self.script = recipe.build.command
        self.compile_log = tree.state / "compile-commands"
        self._inputs = inputs_of(recipe)
        self.caller = self._inputs.caller
        self._laid: list[UserFile] = []
        self._compiler_caches = CompilerCaches(context, recipe)
        self._context = context
        self._recipe = recipe
        self._settings = recipe.build
        self._tree = tree
        self._folder = folder
        self._notes = folder / "notes"
        self._packages = environment_of(recipe, context.environments, python=False)
        self._conda = context.environments.get(recipe.build.conda)
        self.description = describe_compiler(self._conda)
        self._indexes = None
        if recipe.build.network:
            self._indexes = context.enter_context(index_access(work_tree(recipe.source.repo)))
        self._passed_folders = passed_folders(recipe)
        self._needs = self._find_programs()
        callers = [f for f in self.caller.path if f.is_absolute()] if self.caller else []
        self._path = [*self._conda.path, *self._packages.path, *self._needs.path]
        system = map(Path, SYSTEM_PATH.split(os.pathsep))
        self._searched = [*self._path, *callers, *system]
        self._compilers = find_compilers(self._searched)

    def key(self, request: BuildRequest) -> str:
        """Digest what this machine adds to a build, so that a new compiler makes new builds."""
        inputs = self._inputs
        in_place = [path for path in named_paths(self.script) if inputs.copy_of(path) == path]
        given = [*in_place, *self._passed_folders]
        programs = [*self._compilers.values(), *self._needs.readable, *with_their_files(given)]
        for word in re.findall(r"(?:^|[;&|(])\s*([\w.+-]+)", self.script):
            programs += [Path(found)] if (found := shutil.which(word)) else []
        return digest(
            dates_of(programs),
            inputs.digest_for_build(self.script),
            self._venv(request),
            self.caller and self.caller.variables,
        )

    def prepare(self, request: BuildRequest, log: BuildLog, *, is_clean: bool) -> Runner:
        """Set up the tree for one build, and return what runs its commands."""
        return Runner(self._context.sandbox, self._setup(request, is_clean), self._notes, log)

    def _setup(self, request: BuildRequest, is_clean: bool) -> Command:
        tree, settings, checked_out = self._tree, self._settings, request.checked_out
        venv, cache = self._venv(request), self._folder / "cache"
        if is_clean or not cache.exists():
            emptied(cache)
        emptied(self._notes)
        variables = {
            **_QUIET,
            **(self._caches if settings.network else _WITHOUT_NETWORK),
            **self._conda.variables,
            **self._job_variables(),
            "BISECTOR_COMMIT": request.target.commit,
            "BISECTOR_SOURCE": str(tree.source),
            "BISECTOR_BUILD": str(tree.build),
            "BISECTOR_TOOLS": str(self._conda.prefix or "/usr"),
            "XDG_CACHE_HOME": str(cache),
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_CONFIG_SYSTEM": str(GIT_SETTINGS),
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        }
        readable = [
            *(*self._conda.readable, *self._packages.readable, *self._needs.readable),
            *(*checked_out.borrowed, *named_paths(self.script), self._folder / "bin"),
            *(*self._inputs.original.files, *self._inputs.readable, GIT_SETTINGS),
            *(path for real in self._compilers.values() for path in installation(real)),
        ]
        writable = [tree.source, tree.build, tree.state, self._notes, cache]
        if go := self._compiler_caches.folders_for(checked_out, ["GOCACHE"]):
            forget_results(go)
            variables["GOCACHE"] = str(go["GOCACHE"])
            writable += go.values()
        if settings.network:
            writable.append(self._downloads)
            variables |= _pip_cache_variables(self._downloads, cache / "pip")
        path: list[Path | str] = [*self._path, SYSTEM_PATH]
        if installed := request.installed:
            lay_over(installed.overlay, tree.source)
            path = [*installed.environment.path, *path]
            readable += installed.environment.readable
        if venv:
            venv.create()
            path.insert(0, venv.folder / "bin")
            readable += venv.readable
            variables |= dict.fromkeys(("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(venv.folder))
        has_c = any(name.endswith(_C_SOURCES) for name in checked_out.files)
        ccache = self._ccache_program(may_fetch=has_c)
        install_launcher(self._folder / "bin/first", self._compilers, has_ccache=bool(ccache))
        if ccache:
            variables |= self._ccache.variables(ccache, tree.source, checked_out.files, self._notes)
            variables["BISECTOR_LISTS_UNITS"] = "1"
            if is_clean:  # Direct mode misses that an #include now finds another file.
                variables["CCACHE_NODIRECT"] = "1"
            readable += installation(ccache)
            writable.append(self._ccache.folder)
        variables |= self._wrap_compilers(variables)
        if any(proof.define for proof in settings.require):
            variables["BISECTOR_COMPILES"] = str(self.compile_log)
        path = [self._folder / "bin/first", *path, self._folder / "bin/last"]
        readable += self._own_programs
        variables["PATH"] = os.pathsep.join(map(str, path))
        ours = {name: value for name, value in variables.items() if name.startswith("BISECTOR_")}
        for name, value in [
            *(installed.variables.items() if installed else ()),
            *settings.env.items(),
        ]:
            variables[name] = expand(value, ours | {"PATH": variables["PATH"]})
        readable += self._passed_folders
        command = Command(
            argv=["/bin/sh", "-c", self._inputs.moved(self.script)],
            cwd=tree.source,
            env=variables,
            readable=readable,
            writable=writable,
            limits=Limits(seconds=settings.timeout, processes=8192),
        )
        if self._indexes:
            command = self._indexes.given_to(command)
        self._laid = lay_files(self._inputs.for_build(self.script), tree.source)
        return self.caller.apply(command, tree.source) if self.caller else command

    def _wrap_compilers(self, variables: dict[str, str]) -> dict[str, str]:
        """Point CC and CXX at the launchers of the compilers that they name."""
        names = {name: Path(variables[name]).name for name in {"CC", "CXX"} & variables.keys()}
        first = self._folder / "bin/first"
        return {name: str(first / file) for name, file in names.items() if file in self._compilers}

    def finish(self, request: BuildRequest) -> None:
        """Complete a build that has worked."""
        self._inputs.take_back(self._laid, self._tree.source)
        if venv := self._venv(request):
            venv.copy_extensions(self._tree.source)

    def list_units(self, request: BuildRequest) -> dict[str, tuple[float, list[str]]]:
        """List the seconds and the reads of each unit that the last build compiled."""
        return read_units(self._notes, self._tree.source, request.checked_out.files)

    def for_repro(self, request: BuildRequest) -> tuple[Environment, dict[str, str]]:
        """Return the tools and the variables with which a repro finds what was built."""
        # `ctest` and `meson test` start the programs that the build was configured with.
        readable = (*self._conda.readable, *self._own_programs, self._folder / "bin")
        path = (*self._conda.path, self._folder / "bin/last")
        tools = replace(self._conda, path=path, readable=readable)
        variables = dict(self._settings.run_env)
        if venv := self._venv(request):
            readable = (*tools.readable, *venv.readable, self._tree.state)
            tools = replace(tools, path=(venv.folder / "bin", *tools.path), readable=readable)
            # For a Python other than the one on PATH, such as that of a script's first line.
            entries = [variables.get("PYTHONPATH", ""), str(venv.packages)]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, entries))
        if self._settings.network:
            # For `cargo test` and `go test`, which look for the sources of dependencies.
            tools = replace(tools, readable=(*tools.readable, self._downloads))
            kept = {name: self._caches[name] for name in ("CARGO_HOME", "GOMODCACHE")}
            variables = kept | {"CARGO_NET_OFFLINE": "true"} | variables
        return tools, variables

    def _find_programs(self) -> ProgramNeeds:
        """Find the programs that the command starts, unless the caller's whole PATH is there."""
        if self.caller:
            return ProgramNeeds()
        words = re.findall(r"(?:^|[;&|(])\s*([\w./+-]+)", self.script)
        needs = [needs_of(word) for word in words if not re.match(r"python|pip", word)]
        system = SYSTEM_PATH.split(os.pathsep)
        path = [folder for each in needs for folder in each.path if str(folder) not in system]
        return ProgramNeeds(tuple(path), tuple(file for each in needs for file in each.readable))

    def _job_variables(self) -> dict[str, str]:
        jobs = self._settings.jobs
        variables = {"BISECTOR_JOBS": str(jobs or fitting_jobs(self._settings.memory_per_job))}
        if jobs:  # Unasked, Make stays serial: not every Makefile is safe with -j.
            variables["MAKEFLAGS"] = f"-j{jobs}"
            variables["CARGO_BUILD_JOBS"] = variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(jobs)
        return variables

    def _venv(self, request: BuildRequest) -> VirtualEnv | None:
        if request.installed and request.installed.environment.python:
            return None
        return self._python if uses_python(self.script, request.checked_out.files) else None

    @cached_property
    def _python(self) -> VirtualEnv | None:
        python = self._packages.python or self._conda.python
        if not python and self.caller:
            active, found = active_environment(), shutil.which("python3") or shutil.which("python")
            python = active / "bin/python" if active else Path(found) if found else None
        if not (python := python or find_program("python3")):
            return None
        clone = work_tree(self._recipe.source.repo) if self.caller else None
        folder, environments = self._tree.state / "venv", self._context.environments
        return VirtualEnv.on_top_of(python, folder, self.script, environments, clone or Path("/"))

    @cached_property
    def _own_programs(self) -> tuple[Path, ...]:
        """Link bisector's CMake and Ninja where the user has none. Returns what they read."""
        programs, readable = makers_programs()
        folder = emptied(self._folder / "bin/last")
        for name, program in programs.items():
            if not shutil.which(name, path=os.pathsep.join(map(str, self._searched))):
                (folder / name).symlink_to(program)
        return readable

    @cached_property
    def _downloads(self) -> Path:
        """Each repository has its own, since its builds can write there."""
        name = f"packages.{repository_key(self._recipe.source.repo)}"
        entry = self._context.cache.entry("downloads", name, lambda _: None)
        return self._context.enter_context(entry)

    @cached_property
    def _caches(self) -> dict[str, str]:
        """Have package managers keep their downloads, and give cargo its mirrors there."""
        (cargo := self._downloads / "cargo").mkdir(exist_ok=True)
        for name in ("config", "config.toml"):
            (cargo / name).unlink(missing_ok=True)
            if config := cargo_files().get(f".cargo/{name}"):
                shutil.copyfile(config, cargo / name)
        return cache_variables(self._downloads) | {
            "CARGO_HOME": str(cargo),
            "CARGO_NET_OFFLINE": "false",
            "GOMODCACHE": str(self._downloads / "go"),
        }

    @cached_property
    def _ccache(self) -> Ccache:
        context = self._context
        if context.options.ccache_remote and not self._settings.network:
            context.progress.warn("A build command uses --ccache-remote only with --build-network.")
        return Ccache.shared(context, has_network=self._settings.network)

    def _ccache_program(self, *, may_fetch: bool) -> Path | None:
        is_wanted = self._compilers and (may_fetch or shutil.which("ccache"))
        return self._found_ccache if is_wanted else None

    @cached_property
    def _found_ccache(self) -> Path | None:
        try:
            return self._context.environments.ccache(self._conda)
        except DiskFullError:
            raise
        except MachineError as error:
            self._context.progress.warn(
                f"Builds are slower without ccache. {one_line(error.cause)}"
            )
            return None


def _pip_cache_variables(downloads: Path, folder: Path) -> dict[str, str]:
    """Have pip keep its downloads with the others, and the wheels that it builds in `folder`.

    It files those under the source's path, which is the same for every revision.
    """
    folder.mkdir(exist_ok=True)
    for name in ("http", "http-v2"):
        (downloads / "pip" / name).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / name).symlink_to(downloads / "pip" / name)
    return {"PIP_CACHE_DIR": str(folder)}
