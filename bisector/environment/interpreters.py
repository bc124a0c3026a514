"""Chooses a Python that suits old code, and finds one on this machine."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path

import platformdirs
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bisector.environment.index import PublishedFile

_OLDEST = 6  # uv installs for no older one.


def choose_python(
    date: datetime, requires: str, with_wheels: Collection[int] = (), wanted: int = 0
) -> str:
    """Return a version such as "3.9": ours, unless the code is older than it or rules it out.

    `with_wheels` are the minor versions for which a compiled package has wheels. `wanted` is
    one to take if it will do.
    """
    # A Python comes out each October, and packages have caught up by the next April.
    usual = wanted or min(sys.version_info.minor, date.year - 2011 - (1 if date.month >= 4 else 2))
    try:
        allowed = SpecifierSet(requires)
    except InvalidSpecifier:
        allowed = SpecifierSet()

    def rank(minor: int) -> tuple[bool, bool, bool, int]:
        is_allowed = f"3.{minor}.0" in allowed or f"3.{minor}.99" in allowed
        return not is_allowed, minor not in with_wheels, minor > usual, abs(minor - usual)

    return f"3.{min(range(_OLDEST, datetime.now().year - 2010), key=rank)}"


def wheel_pythons(files: Sequence[PublishedFile]) -> list[int]:
    """List the minor versions that a release has wheels for. None, if one wheel suits all."""
    names = " ".join(file.name for file in files)
    return [] if "-any.whl" in names else list(map(int, re.findall(r"-cp3(\d+)-cp\S*linux", names)))


def find_python(version: str) -> Path | None:
    """Find a Python such as "3.9" on PATH, or among those that pyenv or uv have installed."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    of_uv = Path(
        os.environ.get("UV_PYTHON_INSTALL_DIR") or platformdirs.user_data_path("uv") / "python"
    )
    folders = [folder for folder in map(Path, os.get_exec_path()) if folder.name != "shims"]
    folders += sorted(pyenv.glob(f"versions/{version}.*/bin"), reverse=True)
    folders += sorted(of_uv.glob(f"cpython-{version}.*/bin"), reverse=True)
    found = shutil.which(f"python{version}", path=os.pathsep.join(map(str, folders)))
    return Path(found).resolve() if found else None
