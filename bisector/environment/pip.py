"""Installs Python packages with uv, which supports interpreters too old for today's pip."""

import re
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from packaging.utils import canonicalize_name

from bisector.environment.index import all_files, released_at
from bisector.environment.installer import NoSolution, fault, is_refusal, run_installer
from bisector.environment.settings import uv_settings, uv_variables
from bisector.errors import UsageError
from bisector.network import retry_transient
from bisector.store.cache import Cache
from bisector.text import head_and_tail, one_line

BUILD_TOOLS = ("setuptools", "wheel")
WITH_PKG_RESOURCES = "setuptools<81"
_T = TypeVar("_T")
_IMPORTS_PKG_RESOURCES = re.compile(rb"(?m)^(import|from) (pkg_resources|setuptools)\b")
_UNDATED = re.compile(r"([\w.-]+?)-\d\S* is missing an upload date")
_UNSATISFIABLE = re.compile(r"No solution found|Failed to parse|Couldn't parse requirement")
# Symlinks would break on pruning.
_FORCED = {"UV_LINK_MODE": "hardlink", "UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1"}


def make_venv(cache: Cache, python: Path, folder: Path) -> None:
    arguments = ["venv", "--no-project", "--allow-existing", f"--python={python}", str(folder)]
    _uv(cache, "make a virtual environment", arguments)


def resolve(
    cache: Cache, python: Path, requirements: Sequence[str], options: Sequence[str] = ()
) -> list[str]:
    """Pin the requirements, and all their dependencies, to exact versions."""
    task = f"find {', '.join(requirements)}"
    cure = "Check the names and versions under `pip` in the recipe."
    for requirement in requirements:
        # uv would read these as a file's options, some of which replace the user's index.
        if not re.fullmatch(r"[^\s#-].*", requirement):
            raise UsageError(f"{requirement!r} is not a Python requirement.", cure)
    with tempfile.TemporaryDirectory() as folder:
        wanted = Path(folder, "wanted.in")
        wanted.write_text("\n".join(requirements), encoding="utf-8")
        arguments = [
            "pip",
            "compile",
            f"--python={python}",
            "--no-header",
            "--no-annotate",
            *options,
        ]
        try:
            lines = _uv(cache, task, [*arguments, str(wanted)]).splitlines()
            return [line for line in lines if line and not line.startswith("#")]
        except NoSolution as error:
            raise UsageError(f"Could not {task} on the package index:\n{error}", cure) from None


def install(
    cache: Cache, python: Path, requirements: Sequence[str], options: Sequence[str] = ()
) -> None:
    """Install requirements. Raises NoSolution if the index has none that fit this Python."""
    arguments = ["pip", "install", f"--python={python}", *options]
    _uv(cache, f"install {', '.join(requirements)}", [*arguments, "--", *requirements])


def as_of(
    date: datetime, exempt: Sequence[str], run_uv: Callable[[Sequence[str]], _T]
) -> tuple[_T, list[str]]:
    """Call `run_uv` with the options that leave out later releases, but for the exempt packages.

    uv leaves out every file that has no date. So a package whose index gives none gets today's
    version, and those are returned too.
    """
    undated: list[str] = []
    while True:
        options = [f"--exclude-newer-package={name}=false" for name in {*exempt, *undated}]
        try:
            return run_uv([f"--exclude-newer={date.isoformat()}", *options]), sorted(undated)
        except NoSolution as error:
            names = set(map(canonicalize_name, _UNDATED.findall(error.log))) - {*exempt, *undated}
            # A folder of wheels may have undated copies of what an index has with dates.
            found = [name for name in names if not any(map(released_at, all_files(name).values()))]
            if not found:
                raise
            undated += found


def explain(log: str) -> str:
    """Say in one line why uv has failed."""
    log = log.partition("\nhint:")[0]
    if found := re.search(
        r"No solution found.*?(?:Because |cause: )(?:Because )?(.*)", log, re.DOTALL
    ):
        return one_line(found[1], 700)
    errors = re.findall(r"(?m)^\s*(?:[\w.]*(?:Error|Exception): .*|.*\berror: .*)", log)
    return one_line(" ".join(dict.fromkeys([*errors[:1], *errors[-1:]])) or log[-300:], 300)


def lacks_pkg_resources(site: Path) -> bool:
    """Whether a package imports it or setuptools undeclared, as many did while Python had them."""
    if (site / "pkg_resources").exists():
        return False
    sources = (file for file in site.rglob("*.py") if file.is_file())
    return any(_IMPORTS_PKG_RESOURCES.search(file.read_bytes()) for file in sources)


def _uv(cache: Cache, task: str, arguments: Sequence[str]) -> str:
    import tomlkit
    from uv import find_uv_bin

    inherited = {name: value for name, value in uv_variables().items() if name != "PYTHONPATH"}

    def attempt() -> str:
        argv = [find_uv_bin(), f"--cache-dir={downloads}", f"--config-file={file.name}", *arguments]
        finished = run_installer(argv, inherited | _FORCED)
        if not finished.status:
            return finished.output
        if reason := no_solution(finished.stderr):
            raise NoSolution(head_and_tail(reason.strip(), 3000), finished.stderr)
        raise fault(task, finished, "PIP_INDEX_URL or pip.conf")

    with (
        cache.entry("downloads", "uv", lambda _: None) as downloads,
        tempfile.NamedTemporaryFile("w", suffix=".toml") as file,
    ):
        file.write(tomlkit.dumps(uv_settings()))
        file.flush()
        return retry_transient(attempt)


def no_solution(stderr: str) -> str:
    """Return uv's reason, if the indexes have answered and have nothing that fits."""
    # uv also finds "no solution" when access was refused, or was told to stay offline.
    is_blocked = is_refusal(stderr) or "network was disabled" in stderr
    found = _UNSATISFIABLE.search(stderr)
    return stderr[found.start() :] if found and not is_blocked else ""
