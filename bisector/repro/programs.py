"""The programs and packages that a repro runs with, and what the sandbox must show for them."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from bisector.environment.programs import installation
from bisector.environment.provider import Environment, Environments
from bisector.recipe.schema import Packages, Recipe


@dataclass(frozen=True)
class ProgramNeeds:
    """What a sandbox must add for a program to start: folders on PATH, and files."""

    path: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()


def own_python() -> ProgramNeeds:
    """The Python that runs bisector: there is one, even where the system has none."""
    python = Path(sys.executable)
    package = Path(__file__).parents[1]  # pytest loads our plug-in, also from an editable install.
    return ProgramNeeds(
        (python.parent,), (Path(sys.prefix), Path(sys.base_prefix), python, package)
    )


def find_program(name: str) -> Path | None:
    """As the caller's shell would, but past shims, which need the caller's variables and home."""
    folders = [folder for folder in os.get_exec_path() if Path(folder).name != "shims"]
    if name.startswith("python") and len(folders) < len(os.get_exec_path()):
        first_shim = [Path(folder).name for folder in os.get_exec_path()].index("shims")
        folders.insert(first_shim, str(Path(sys.executable).parent))
    found = shutil.which(name, path=os.pathsep.join([*folders, str(Path(sys.executable).parent)]))
    return Path(found).absolute() if found else None


def needs_of(word: str) -> ProgramNeeds:
    """For a command's first word: the program's installation, and its interpreter's."""
    program = Path(word) if word.startswith("/") else None if "/" in word else find_program(word)
    if not program or not program.is_file():
        return ProgramNeeds()
    path = [] if "/" in word else [program.parent]
    readable = _files_of(program) if "/" not in word or not interpreter_of(program) else [program]
    if named := interpreter_of(program):
        interpreter = Path(named) if "/" in named else find_program(named)
        if interpreter and interpreter.is_file():
            path += [] if "/" in named else [interpreter.parent]
            readable += _files_of(interpreter)
    return ProgramNeeds(tuple(path), tuple(readable))


def _files_of(program: Path) -> list[Path]:
    venv = program.parent.parent
    return [*installation(program), *([venv] if (venv / "pyvenv.cfg").is_file() else [])]


def interpreter_of(program: Path) -> str | None:
    try:
        with program.open("rb") as file:
            first_line = file.readline(512)
    except OSError:
        return None
    words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[0] if words else None


def environment_of(recipe: Recipe, environments: Environments, *, python: bool) -> Environment:
    packages: Packages = recipe.environment
    pip = list(packages.pip)
    listed = any(re.match(r"pytest\b(?!-)", name) for name in [*pip, *packages.conda])
    if recipe.repro.pytest and not listed and (pip or packages.conda):
        pip.append("pytest")
    # Commits run on the same Python as the releases from the index that they are compared with.
    if recipe.releases and not recipe.releases.versions and not recipe.repro.caller_setup:
        python = True
    return environments.get(packages.conda, pip, python=python and not recipe.repro.pytest)
