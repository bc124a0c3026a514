"""Provides environments, programs and toolchains. Each is installed once, with locked versions."""

import json
import platform
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from bisector.environment import conda, pip
from bisector.environment.installer import NoSolution, precompile, run_installer
from bisector.environment.interpreters import find_python
from bisector.environment.programs import (
    ccache_version,
    identify,
    installation,
    machine_compiler,
    makers_programs,
    on_machine,
)
from bisector.errors import DiskFullError, MachineError, UsageError, from_os_error
from bisector.progress import Progress
from bisector.store.cache import Cache
from bisector.store.files import digest, write_atomically
from bisector.text import one_line

_INSTALLED = "bisector-lock.json"
_COMPILERS = {"CC": ("clang", "*-linux-gnu-gcc"), "CXX": ("clang++", "*-linux-gnu-g++")}
_PACKAGE_OF = {"bwrap": "bubblewrap", "nm": "binutils", "c++filt": "binutils"}
# Pinned, so that machines without a compiler agree, and old enough to accept old code.
_FALLBACK_COMPILERS = ("gcc=12", "gxx=12")
_OLDEST_CCACHE = (4, 4)  # The first with a statistics log and remote storage.


@dataclass(frozen=True)
class Environment:
    """The installed packages that a build or a repro runs with."""

    key: str = ""
    """A digest of what is really installed, equal on any machine. Empty for no packages."""
    prefix: Path | None = None
    path: tuple[Path, ...] = ()
    """Folders for PATH."""
    readable: tuple[Path, ...] = ()
    """What a sandbox must expose."""
    variables: Mapping[str, str] = field(default_factory=dict)
    python: Path | None = None
    named_in_logs: Mapping[str, Path] = field(default_factory=dict)
    """Folders that differ between sets of packages, by what a log calls them."""
    has_requirements: bool = False
    """Whether Python packages were asked for. If not, a release brings its own dependencies."""


@dataclass(frozen=True)
class Toolchain:
    cmake: Path
    ninja: Path
    ccache: Path
    cc: Path
    cxx: Path
    mold: Path | None
    nm: Path | None
    environment: Environment
    """Its path, readable and variables cover all of these tools."""
    key: str
    """Changes when the compiler, CMake or the libraries change. It holds no paths."""
    description: str
    """Such as "GCC 12.2.0, CMake 4.5.1"."""


@dataclass(frozen=True)
class _Request:
    conda: tuple[str, ...]
    pip: tuple[str, ...]
    python: bool
    interpreter: Path | None = None
    """The Python for a virtual environment, if not the running one."""

    @property
    def may_use_running_python(self) -> bool:
        return self.python and "python" not in map(conda.package_name, self.conda)


class _Lock(BaseModel, defer_build=True):
    conda: list[dict[str, Any]] = []
    pip: list[str] = []
    python: str = ""


class Environments:
    """Provides environments, and keeps them safe from pruning until it is closed."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._held = ExitStack()
        self._environments: dict[_Request, Environment] = {}
        self._missing_pythons: set[str] = set()
        self._toolchains: dict[tuple[tuple[str, ...], bool], Toolchain] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._environments.clear()
        self._toolchains.clear()
        self._held.close()

    def get(
        self, conda: Sequence[str] = (), pip: Sequence[str] = (), *, python: bool = False
    ) -> Environment:
        """Return an environment with these packages, installing it if needed.

        If Python is needed and conda provides none, it has a venv of the running interpreter.
        """
        request = _Request(_normalize(conda), _normalize(pip), python or bool(pip))
        return self._get(request) if request.conda or request.python else Environment()

    def python(self, version: str, conda: Sequence[str] = ()) -> Environment:
        """Return these packages with a Python such as "3.9": this machine's, or conda-forge's."""
        if version in ("", "{}.{}".format(*sys.version_info)):
            return self.get(conda, python=True)
        if found := find_python(version):
            return self._get(_Request(_normalize(conda), (), True, found))
        if version not in self._missing_pythons:
            try:
                return self.get([*conda, f"python={version}"])
            except DiskFullError:
                raise
            except (MachineError, UsageError) as error:
                self._missing_pythons.add(version)
                self._progress.warn(
                    f"Old code may need Python {version}, and gets {running_python_name()}. "
                    f"{one_line(error.cause)}"
                )
        return self.get(conda, python=True)

    def _get(self, request: _Request) -> Environment:
        if request not in self._environments:
            prefix = _installed_prefix(self._cache, request, self._progress)
            self._environments[request] = self._held.enter_context(prefix)
        return self._environments[request]

    def program(self, name: str) -> Path:
        """Find a program on this machine, or else install it from conda-forge."""
        if found := on_machine(name):
            return found
        package = _PACKAGE_OF.get(name, name)
        cause = f"This machine has no {name}, and conda-forge does not offer it here."
        missing = MachineError(cause, f"Install {package} with the system's package manager.")
        try:
            found = _find(self.get([package]), name)
        except UsageError as error:
            raise missing from error
        if not found:
            raise missing
        return found

    def compilers(self, conda: Sequence[str] = ()) -> Environment:
        """Return the packages' environment, with CC and CXX set.

        The compilers come from the packages, else from this machine, else from conda-forge.
        """
        packages = self.get(conda)
        found = {name: _compiler(packages, name) for name in ("CC", "CXX")}
        if not all(found.values()):
            packages = self.get([*conda, *_FALLBACK_COMPILERS])
            found = {name: _compiler(packages, name) for name in found}
        programs = {name: path for name, path in found.items() if path}
        needed = [path for program in programs.values() for path in installation(program)]
        return replace(
            packages,
            readable=tuple(dict.fromkeys([*packages.readable, *needed])),
            variables={**packages.variables, **{name: str(p) for name, p in programs.items()}},
        )

    def toolchain(self, conda: Sequence[str] = (), *, fetch_mold: bool = False) -> Toolchain:
        """Return the CMake toolchain. `fetch_mold` adds a faster linker, and keeps the key."""
        request = (_normalize(conda), fetch_mold)
        if request not in self._toolchains:
            self._toolchains[request] = self._assemble_toolchain(self.compilers(conda), fetch_mold)
        return self._toolchains[request]

    def _assemble_toolchain(self, packages: Environment, fetch_mold: bool) -> Toolchain:
        from_wheels, wheel_files = makers_programs()
        tools = {name: _find(packages, name) or path for name, path in from_wheels.items()}
        others = {"ccache": self.ccache(packages)}
        for name in ("mold", "ld.mold", "nm"):
            if found := _find(packages, name) or on_machine(name) or _find(packages, f"*-{name}"):
                others[name] = found
        if fetch_mold and "mold" not in others:
            others |= self._fetch_mold()
        links = self._make_links_folder(tools | others)
        needed = [path for program in others.values() for path in installation(program)]
        cc, cxx = Path(packages.variables["CC"]), Path(packages.variables["CXX"])
        key, description = identify(cc, cxx, tools["cmake"], packages.key)
        return Toolchain(
            cmake=tools["cmake"],
            ninja=tools["ninja"],
            ccache=others["ccache"],
            cc=cc,
            cxx=cxx,
            mold=others.get("mold"),
            nm=others.get("nm"),
            environment=replace(
                packages,
                path=(*packages.path, links),
                readable=tuple(dict.fromkeys([*packages.readable, links, *wheel_files, *needed])),
            ),
            key=key,
            description=description,
        )

    def ccache(self, packages: Environment) -> Path:
        """Find the recipe's or the machine's ccache, or install one if that is too old."""
        found = _find(packages, "ccache") or self.program("ccache")
        version = ccache_version(found)
        if version >= _OLDEST_CCACHE:
            return found
        needed = ".".join(map(str, _OLDEST_CCACHE))
        cause = f"{found} is version {'.'.join(map(str, version))}, and builds need {needed}."
        cure = f"Put ccache {needed} or later on PATH, or let this machine reach conda-forge."
        try:
            newer = _find(self.get([f"ccache>={needed}"]), "ccache")
        except DiskFullError:
            raise
        except (MachineError, UsageError) as error:
            raise MachineError(f"{cause} {one_line(error.cause)}", cure) from error
        if not newer:
            raise MachineError(cause, cure)
        return newer

    def _fetch_mold(self) -> dict[str, Path]:
        try:
            return dict.fromkeys(("mold", "ld.mold"), self.program("mold"))
        except DiskFullError:
            raise
        except MachineError as error:
            self._progress.warn(f"Linking is slower without mold. {one_line(error.cause)}")
            return {}

    def _make_links_folder(self, programs: dict[str, Path]) -> Path:
        """Make a folder of links to these programs, so that PATH gets none of their neighbours."""

        def make(folder: Path) -> None:
            for name, program in programs.items():
                (folder / name).symlink_to(program)

        with from_os_error():
            entry = self._cache.entry("environments", f"tools-{digest(programs)}", make)
            return self._held.enter_context(entry)


def _normalize(specs: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({spec.strip() for spec in specs}))


def _find(environment: Environment, pattern: str) -> Path | None:
    return next((p for folder in environment.path for p in sorted(folder.glob(pattern))), None)


def _compiler(packages: Environment, variable: str) -> Path | None:
    from_packages = packages.variables.get(variable)
    return Path(from_packages) if from_packages else machine_compiler(variable)


def running_python() -> Path:
    """Return the running interpreter's real path, outside any virtual environment."""
    return Path(sys.executable).resolve()


def running_python_name() -> str:
    return f"{sys.implementation.name} {platform.python_version()}"


@contextmanager
def _installed_prefix(cache: Cache, request: _Request, progress: Progress) -> Iterator[Environment]:
    """Yield the environment for a request, installing it first if the cache lacks it."""
    uses_running_python = request.may_use_running_python
    name = digest(
        request.conda,
        request.pip,
        uses_running_python and running_python_name(),
        platform.machine(),
    )
    # A prefix has its own path, and its interpreter's, written into it.
    name = digest(name, request.interpreter) if request.interpreter else name
    entry = digest(name, cache.root, uses_running_python and running_python())
    lock_file = cache.root / "locked" / f"{name}.json"

    def make(prefix: Path) -> None:
        progress.say(f"Installing {', '.join(request.conda + request.pip) or 'a Python'} (once)")
        lock = _read_lock(lock_file)
        try:
            _install(cache, request, prefix, lock)
        except NoSolution as error:
            raise MachineError(
                f"A package that was chosen can no longer be had:\n{error}",
                f"Delete {lock_file} to solve afresh." if lock_file.exists() else "",
            ) from None
        # The lock is written last, so that a solution which cannot be installed is not kept.
        for file in (lock_file, prefix / _INSTALLED):
            write_atomically(file, json.dumps(lock, indent=1))

    with ExitStack() as held:
        with from_os_error():
            prefix = held.enter_context(cache.entry("environments", entry, make))
        yield _describe(prefix, request)


def _read_lock(file: Path) -> dict[str, Any]:
    try:
        return _Lock.model_validate_json(file.read_bytes()).model_dump(exclude_unset=True)
    except FileNotFoundError:
        return {}
    except ValueError:
        raise MachineError(f"{file} is damaged.", "Delete it to solve afresh.") from None


def _install(cache: Cache, request: _Request, prefix: Path, lock: dict[str, Any]) -> None:
    """Install the versions in `lock`. Any that it lacks are solved first and added to it."""
    if request.conda:
        if "conda" not in lock:
            lock["conda"] = conda.solve(cache, request.conda)
        conda.install(cache, lock["conda"], prefix)
    if request.python and not _find_python(prefix):
        folder = prefix / "venv" if request.conda else prefix
        pip.make_venv(cache, request.interpreter or running_python(), folder)
        lock["python"] = running_python_name()
        if request.interpreter:
            lock["python"] = run_installer([request.interpreter, "-V"], {}).output.strip()
    if not (python := _find_python(prefix)):
        return
    if request.pip:
        if "pip" not in lock:
            lock["pip"] = pip.resolve(cache, python, request.pip)
        if lock["pip"]:
            pip.install(cache, python, lock["pip"], ["--no-deps"])
    for library in python.parent.parent.glob("lib/python[23].*"):
        if not library.is_symlink():
            precompile(python, library)


def _find_python(prefix: Path) -> Path | None:
    return next(
        (p for p in (prefix / "venv/bin/python", prefix / "bin/python") if p.exists()), None
    )


def _describe(prefix: Path, request: _Request) -> Environment:
    lock = json.loads((prefix / _INSTALLED).read_text())
    builds = [(package["fn"], package.get("sha256")) for package in lock.get("conda", ())]
    python = _find_python(prefix)
    path = [python.parent, prefix / "bin"] if python else [prefix / "bin"]
    readable = [prefix]
    if "python" in lock:  # A virtual environment needs the interpreter that it was made from.
        own = [Path(sys.base_prefix).resolve()]
        readable += installation(request.interpreter) if request.interpreter else own
    return Environment(
        key=digest(builds, lock.get("pip"), lock.get("python")),
        prefix=prefix,
        path=tuple(dict.fromkeys(path)),
        readable=tuple(readable),
        variables=_build_variables(prefix) if builds else {},
        python=python,
        has_requirements=bool(request.pip),
    )


def _build_variables(prefix: Path) -> dict[str, str]:
    """Return the variables that `conda activate` would set, without its optimisation flags."""
    library = prefix / "lib"
    # These compilers bring their own C library, which is where find_library(m) must look.
    prefixes = (prefix, *sorted(prefix.glob("*-linux-gnu/sysroot/usr")))
    variables = {
        "CMAKE_PREFIX_PATH": ":".join(map(str, prefixes)),
        "PKG_CONFIG_PATH": str(library / "pkgconfig"),
        "LIBRARY_PATH": str(library),
        # A program must find these libraries, libstdc++ among them, before the machine's.
        "LDFLAGS": shlex.quote(f"-Wl,-rpath,{library}"),
    }
    for variable, patterns in _COMPILERS.items():
        found = [path for pattern in patterns for path in sorted(prefix.glob(f"bin/{pattern}"))]
        if found:
            variables[variable] = str(found[0])
    return variables
