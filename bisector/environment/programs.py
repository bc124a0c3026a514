"""Find programs on this machine, their versions, and what a sandbox must show for them to run."""

import os
import platform
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from bisector.environment.installer import run_installer
from bisector.errors import MachineError, UsageError
from bisector.sandbox.command import SYSTEM_PATH
from bisector.store.files import digest

PROGRAM_FOLDERS = ("bin", "sbin", "condabin", "shims", ".bin")
_INSTALLED = "bin sbin lib lib32 lib64 libexec include share pyvenv.cfg"
# A file that marks a kind of installation, and what else that kind needs.
_ALSO_INSTALLED = {
    "conda-meta": "conda-meta condabin ssl etc/profile.d etc/conda/activate.d *-linux-*",
    "release": "release conf jmods jre",
    "pkg/tool": "pkg src api go.env VERSION",
}
_LAUNCHERS = ("ccache", "sccache", "distcc")
_USUAL_NAMES = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}


def on_machine(name: str) -> Path | None:
    """Find a program on PATH."""
    found = shutil.which(name)
    return Path(found).absolute() if found else None


def machine_compiler(variable: str) -> Path | None:
    """Find the compiler that CC or CXX names, or the usual one, skipping launchers like ccache."""
    value = os.environ.get(variable, "")
    try:
        words = shlex.split(value)
    except ValueError:
        words = [value]
    words = [word for word in words if Path(word).name not in _LAUNCHERS]
    if len(words) > 1:
        raise UsageError(
            f"{variable} is '{value}', which is more than a compiler's name.",
            "Give flags as CMake options, such as -D CMAKE_CXX_FLAGS=…",
        )
    for name in words or _USUAL_NAMES[variable]:
        for folder in os.get_exec_path():
            found = shutil.which(name, path=folder or ".")
            if found and Path(found).resolve().name not in _LAUNCHERS:
                return Path(found).absolute()
    if words:
        raise UsageError(f"{variable} names '{value}', which is not there.", f"Unset {variable}.")
    return None


def installation(program: Path) -> tuple[Path, ...]:
    """List what a sandbox must expose for a program: itself, its libraries and its data."""
    real = program.resolve()
    if str(program.parent) in SYSTEM_PATH.split(":") and real.is_relative_to("/usr"):
        return ()
    root = real.parent.parent
    # The home folder and ~/.local hold much besides installations.
    if real.parent.name != "bin" or Path.home().is_relative_to(root) or root.name == ".local":
        return (program, real)
    if is_shared(root) or root.name.startswith(".") or any(root.glob("credentials*")):
        return (program, real, *installed_parts(root))
    return (root,) if program.is_relative_to(root) else (program, root)


def installed_parts(prefix: Path) -> list[Path]:
    """Return the programs, libraries and data under a prefix, and none of its settings."""
    if is_shared(prefix) or not os.access(prefix, os.R_OK | os.X_OK):
        return []
    if prefix.name == ".local":  # Its `share` holds keyrings and the data of every application.
        return [prefix / "bin", *prefix.glob("lib")]
    patterns = _INSTALLED.split()
    for mark, more in _ALSO_INSTALLED.items():
        if (prefix / mark).exists():
            patterns += more.split()
    parts = [path for pattern in patterns for path in prefix.glob(pattern)]
    if (config := prefix / "pyvenv.cfg").is_file():
        for home in re.findall(r"(?m)^home *= *(/.*\S)", config.read_text(errors="replace")):
            if not (Path(home).parent / "pyvenv.cfg").exists():
                parts += installed_parts(Path(home).parent)
    return [part for part in parts if not is_shared(part)]


def is_shared(folder: Path) -> bool:
    """Whether a folder is, or holds, the home folder or the temporary one."""
    others = (Path.home(), Path(tempfile.gettempdir()), Path("/tmp"))
    real = os.path.realpath(folder)
    return any(other.resolve().is_relative_to(real) for other in others)


def makers_programs() -> tuple[dict[str, Path], tuple[Path, ...]]:
    """Return the programs in the cmake and ninja wheels, and the paths that a sandbox needs."""
    import cmake
    import ninja

    data = Path(str(cmake.CMAKE_DATA))
    programs = {name: data / "bin" / name for name in ("cmake", "ctest", "cpack")}
    programs["ninja"] = Path(ninja.BIN_DIR, "ninja")
    return programs, (data, programs["ninja"])


def identify(cc: Path, cxx: Path, cmake: Path, packages_key: str) -> tuple[str, str]:
    """Compute a toolchain's key and description."""
    c_banner, cxx_banner, cmake_banner = map(_version_line, (cc, cxx, cmake))
    # GCC starts with the name that it was called by.
    compilers = [re.sub(r"^\S+ (?=\()", "", banner) for banner in (c_banner, cxx_banner)]
    key = digest(compilers, cmake_banner, packages_key, platform.machine(), platform.libc_ver())
    family = "Clang" if "clang" in cxx_banner else "GCC"
    return key, f"{family} {_version(compilers[1])}, CMake {_version(cmake_banner)}"


def ccache_version(ccache: Path) -> tuple[int, ...]:
    """Return the numbers of a ccache's version, such as (4, 5, 1)."""
    return tuple(map(int, re.findall(r"\d+", _version(_version_line(ccache)))))


def _version_line(program: Path) -> str:
    variables = {"LC_ALL": "C", "PATH": os.environ.get("PATH", SYSTEM_PATH)}
    finished = run_installer([program, "--version"], variables)
    if finished.status or not finished.output:
        raise MachineError(
            f"{program} does not run:\n{finished.stderr}",
            "Fix it, or name another under `conda` in the recipe's [build] table.",
        )
    return finished.output.splitlines()[0]


def _version(banner: str) -> str:
    found = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", banner))
    return found[0] if found else banner
