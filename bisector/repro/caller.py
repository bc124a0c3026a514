"""What the caller's own set-up adds to a sandboxed command: programs, toolchains and Python."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from bisector.environment.programs import PROGRAM_FOLDERS, installed_parts, is_shared
from bisector.git.command import ask
from bisector.repro.clone import in_checkout
from bisector.repro.programs import interpreter_of
from bisector.sandbox.command import SYSTEM_PATH, Command

_VERSION_MANAGER = "bin libexec lib plugins shims versions version *.d"
_MANAGERS = {
    # The variable that names its folder: the default in the home folder, and what is shown of it.
    "RUSTUP_HOME": (".rustup", "toolchains settings.toml update-hashes downloads tmp"),
    "PYENV_ROOT": (".pyenv", _VERSION_MANAGER),
    "RBENV_ROOT": (".rbenv", _VERSION_MANAGER),
    "NODENV_ROOT": (".nodenv", _VERSION_MANAGER),
    "NVM_DIR": (".nvm", "versions alias nvm.sh nvm-exec"),
    "VOLTA_HOME": (".volta", "bin tools layout.*"),
    "ASDF_DATA_DIR": (".asdf", f"{_VERSION_MANAGER} installs"),
    "MISE_DATA_DIR": (".local/share/mise", "installs plugins shims"),
    "GOMODCACHE": ("go/pkg/mod", "*"),
}
_PREFIX_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")
_SELECTORS = re.compile(
    r"RUSTUP_TOOLCHAIN|(PYENV|RBENV|NODENV|ASDF_\w+)_VERSION|CONDA_(DEFAULT_ENV|EXE)|NVM_(BIN|INC)"
)
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")


@dataclass(frozen=True)
class CallerSetup:
    path: tuple[Path, ...]
    """A relative folder starts at the checkout's root."""
    imports: tuple[Path, ...]
    """Folders of the checkout that the caller's Python has installed as editable."""
    variables: dict[str, str]
    readable: tuple[Path, ...]
    home: dict[str, Path]

    def apply(self, command: Command, checkout: Path) -> Command:
        """The command's own variables win, and the caller's PATH replaces the system's."""
        path = os.pathsep.join([*(str(checkout / folder) for folder in self.path), SYSTEM_PATH])
        path = command.env.get("PATH", SYSTEM_PATH).replace(SYSTEM_PATH, path, 1)
        return replace(
            command,
            env={**self.variables, **command.env, "PATH": path},
            readable=[*command.readable, *self.readable],
            home={**self.home, **command.home},
        )


def caller_setup(clone: Path | None) -> CallerSetup:
    """Look at this process's PATH and variables."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    active = active_environment()
    if active and active / "bin" not in folders:
        folders.insert(0, active / "bin")
    path = [_on_path(folder, clone) for folder in dict.fromkeys(folders)]
    prefixes = [folder.parent for folder in path if (folder.parent / "pyvenv.cfg").is_file()]
    prefixes += [active] if active else []
    editable = [in_checkout(f, clone) for prefix in prefixes for f in _editable_folders(prefix)]
    readable = _toolchain_files([folder for folder in path if folder.is_absolute()])
    readable += [folder for folder in editable if folder.is_absolute() and not is_shared(folder)]
    # The clone's own files would stand in for the revision's.
    readable = [file for file in readable if not (clone and clone.is_relative_to(file))]
    return CallerSetup(
        path=tuple(path),
        imports=tuple(folder for folder in editable if not folder.is_absolute()),
        variables=_toolchain_variables(),
        readable=tuple(readable),
        home=_under_home(readable) | cargo_files(),
    )


def _on_path(folder: Path, clone: Path | None) -> Path:
    """A folder of the clone that is neither tracked nor ignored is in no checkout, so it stays."""
    name = in_checkout(folder, clone)
    if clone and name != folder and not ask(clone, "ls-files", "--", str(name)):
        is_untracked = ask(clone, "ls-files", "--others", "--exclude-standard", "--", str(name))
        return folder if is_untracked else name
    return name


def _under_home(paths: Iterable[Path]) -> dict[str, Path]:
    home = Path.home()
    return {str(path.relative_to(home)): path for path in paths if home in path.parents}


def _toolchain_variables() -> dict[str, str]:
    """Return the variables by which shims and proxies find the version that the caller chose."""
    variables = {name: str(root) for name, root in _manager_roots().items()}
    if "RUSTUP_HOME" not in os.environ:
        variables.pop("RUSTUP_HOME", None)  # In the run's own home it can make what it lacks.
    for name, value in os.environ.items():
        if name in _PREFIX_VARIABLES or _SELECTORS.fullmatch(name):
            variables[name] = value
    if _cargo_home().is_dir():
        variables["CARGO_NET_OFFLINE"] = "true"
    return variables


def _toolchain_files(folders: list[Path]) -> list[Path]:
    """Return what must be readable for the programs in these folders to run."""
    found = [Path.home() / ".tool-versions", Path.home() / ".m2/repository"]
    found += cargo_files().values()
    for name, root in _manager_roots().items():
        found += _matches(root, _MANAGERS[name][1])
    for name in _PREFIX_VARIABLES:
        if prefix := os.environ.get(name):
            found += installed_parts(Path(prefix).absolute())
    needed: set[Path] = set()
    for folder in folders:
        if str(folder) not in _SYSTEM_FOLDERS:
            programs = list(_programs_in(folder))
            found += _shown_of(folder, programs)
            needed.update(path for program in programs for path in _leads_to(program))
    for folder in {path.parent for path in needed if not path.is_relative_to("/usr")}:
        found += _shown_of(folder, [path for path in needed if path.parent == folder])
    return [path for path in dict.fromkeys(found) if os.path.exists(path)]  # noqa: PTH110


def cargo_files() -> dict[str, Path]:
    """Return links for the sandbox's home folder, since cargo must write in its own."""
    files = _matches(_cargo_home(), "bin registry git")
    for config in _matches(_cargo_home(), "config config.toml"):
        with suppress(OSError):
            if not re.search(rb"token|secret|password|://[^/\s]+@", config.read_bytes()):
                files.append(config)
    return {f".cargo/{file.name}": file for file in files}


def _cargo_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()


def _manager_roots() -> dict[str, Path]:
    roots = {
        name: Path(os.environ.get(name) or Path.home() / default).absolute()
        for name, (default, _) in _MANAGERS.items()
    }
    return {n: root for n, root in roots.items() if os.path.isdir(root) and not is_shared(root)}  # noqa: PTH112


def _shown_of(folder: Path, programs: list[Path]) -> list[Path]:
    """A folder that is not just for programs may hold anything, so only they are shown."""
    if is_shared(folder) or folder.name not in PROGRAM_FOLDERS:
        return programs
    if folder.name == "shims" and not is_shared(folder.parent):
        return _matches(folder.parent, f"{_VERSION_MANAGER} installs")
    return [folder, *installed_parts(folder.parent)]


def _programs_in(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        for path in folder.iterdir():
            if not path.name.startswith(".") and os.access(path, os.X_OK) and path.is_file():
                yield path


def _leads_to(program: Path) -> list[Path]:
    """The file that a program links to, and the interpreter that its first line names."""
    paths = [program.resolve()] if program.is_symlink() else []
    interpreter = interpreter_of(program)
    if interpreter and interpreter.startswith("/") and os.access(interpreter, os.X_OK):
        paths += [Path(interpreter), Path(interpreter).resolve()]
    return [path for path in paths if path.is_file()]


def _matches(folder: Path, patterns: str) -> list[Path]:
    return [path for pattern in patterns.split() for path in sorted(folder.glob(pattern))]


def active_environment() -> Path | None:
    """Return the virtual or conda environment that the caller has activated."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if os.environ.get(name) and Path(os.environ[name], "bin/python").exists():
            return Path(os.environ[name]).absolute()
    return None


def site_packages(prefix: Path) -> list[Path]:
    return sorted(prefix.glob("lib/python*/site-packages"))


def python_with_pytest(clone: Path | None) -> Path | None:
    """Return the Python that the caller has chosen for the project, if it has pytest."""
    if active := active_environment():
        return _if_it_has_pytest(str(active / "bin/python"), clone)
    found = shutil.which("python3") or shutil.which("python")
    if not found:
        return None
    is_pinned = "PYENV_VERSION" in os.environ or bool(
        clone and (clone / ".python-version").exists()
    )
    is_virtual = (Path(found).parent.parent / "pyvenv.cfg").exists()
    return _if_it_has_pytest(found, clone) if is_pinned or is_virtual else None


@cache
def _if_it_has_pytest(python: str, clone: Path | None) -> Path | None:
    # From the clone, where a shim reads `.python-version`, but importing nothing from there.
    code = "import sys; del sys.path[0]; import _pytest; print(sys.executable)"
    try:
        command = [python, "-EBc", code]
        return Path(
            subprocess.check_output(
                command, cwd=clone or "/", text=True, stderr=subprocess.DEVNULL, timeout=60
            ).strip()
        )
    except (OSError, subprocess.SubprocessError):
        return None


def _editable_folders(prefix: Path) -> list[Path]:
    """Return the folders from which an environment's editable installs are imported."""
    folders: list[Path] = []
    for site in site_packages(prefix):
        for file in [*site.glob("*.pth"), *site.glob("__editable__*finder.py")]:
            with suppress(OSError):
                text = file.read_text(errors="replace")
                if file.suffix == ".pth":
                    folders += map(Path, re.findall(r"(?m)^/.*\S", text))
                for mapping in re.findall(r"(?m)^MAPPING\b.*", text):
                    folders += [Path(path).parent for path in re.findall(r"'(/[^']+)'", mapping)]
    return folders
