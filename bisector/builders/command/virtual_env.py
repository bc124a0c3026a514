"""A virtual environment for a build command to install into, on top of the user's own Python.

It sees all packages of that Python and changes none. So `pip install .` needs no set-up, and the
repro finds both the project and whatever else it imports.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.environment.programs import installed_parts
from bisector.environment.provider import Environments
from bisector.errors import DiskFullError, MachineError
from bisector.process import run_child
from bisector.repro.caller import site_packages

_NAMES_PYTHON = re.compile(r"(?<![\w./-])(python3?|pip3?|uv|maturin|poetry|pdm)(?![\w./-])")
_INSTALLS = re.compile(r"\bpip3?\b|\bsetup\.py\b")
_OLDEST_FOR_NEW_PIP = (3, 10)
_DESCRIBE = """
import sys; del sys.path[0]
import glob, json, os, site
folders = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
has = lambda name: any(glob.glob(os.path.join(folder, name)) for folder in folders)
can_install = has("pip") and has("setuptools") and (has("wheel") or has("setuptools/*/bdist_wheel.py"))
print(json.dumps([os.path.realpath(sys.executable), sys.version_info[:2], folders,
                  [sys.prefix, sys.base_prefix], can_install]))
"""  # noqa: E501


def uses_python(command: str, files: Collection[str]) -> bool:
    return bool(_NAMES_PYTHON.search(command)) or "setup.py" in files or "pyproject.toml" in files


@dataclass(frozen=True)
class VirtualEnv:
    folder: Path
    interpreter: Path
    version: tuple[int, int]
    inherited: tuple[Path, ...]
    """The folders of packages that it sees besides its own."""
    readable: tuple[Path, ...]
    """What a sandbox must show for it to run."""

    @classmethod
    def on_top_of(
        cls, python: Path, folder: Path, command: str, environments: Environments, cwd: Path
    ) -> "VirtualEnv | None":
        """Describe one, or return None if that Python cannot have one. A shim looks in `cwd`."""
        ask = ["env", "-C", str(cwd), str(python), "-EBc", _DESCRIBE]
        done = run_child(ask)
        if done.returncode:
            return None
        interpreter, version, inherited, prefixes, can_install = json.loads(done.stdout)
        readable = [part for prefix in prefixes for part in installed_parts(Path(prefix))]
        inherited = tuple(map(Path, inherited))
        venv = cls(folder, Path(interpreter), tuple(version), inherited, (*readable, *inherited))
        if can_install or not _INSTALLS.search(command) or venv.version < _OLDEST_FOR_NEW_PIP:
            return venv
        try:
            installers = environments.get(pip=["pip", "setuptools", "wheel"])
        except DiskFullError:
            raise
        except MachineError:
            return venv  # The build then names what it lacks.
        assert installers.prefix
        folders = site_packages(installers.prefix)
        return replace(venv, inherited=(*folders, *inherited), readable=(*venv.readable, *folders))

    @property
    def packages(self) -> Path:
        return self.folder / "lib/python{}.{}/site-packages".format(*self.version)

    def create(self) -> None:
        """Make it, unless an earlier build has. `python -m venv` would take seconds for pip."""
        if self.folder.exists():
            return
        self.packages.mkdir(parents=True)
        (self.folder / "lib64").symlink_to("lib")
        lines = [f"import site; site.addsitedir({str(folder)!a})\n" for folder in self.inherited]
        # Named so that the build's own .pth files, such as an editable install's, come first.
        (self.packages / "zz-inherited.pth").write_text("".join(lines))
        settings = f"home = {self.interpreter.parent}\ninclude-system-site-packages = false\n"
        settings += "version = {}.{}\n".format(*self.version)
        (self.folder / "pyvenv.cfg").write_bytes(os.fsencode(settings))
        programs = self.folder / "bin"
        programs.mkdir()
        for name in ("python", "python3", "python{}.{}".format(*self.version)):
            (programs / name).symlink_to(self.interpreter)
        script = f'#!/bin/sh\nexec {shlex.quote(str(programs / "python"))} -m pip "$@"\n'
        for name in ("pip", "pip3"):
            (programs / name).write_bytes(os.fsencode(script))
            (programs / name).chmod(0o755)

    def copy_extensions(self, source: Path) -> None:
        """Give the checkout's packages their installed extension modules, as `build_ext -i` does.

        `python -c` and pytest import from the checkout first, which would otherwise lack them.
        """
        for module in self.packages.glob("*/**/*.so"):
            name = module.relative_to(self.packages)
            for copy in (source / name, source / "src" / name):
                is_plain = copy.resolve() == copy and module.resolve() == module
                if is_plain and (copy.parent / "__init__.py").exists():
                    shutil.copy(module, copy)
