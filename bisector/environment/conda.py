"""Solves and installs conda-forge packages, without root and without conda."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bisector.environment.installer import NoSolution, fault, run_installer
from bisector.environment.settings import conda_channel, conda_variables
from bisector.errors import UsageError
from bisector.network import retry_transient
from bisector.store.cache import Cache

Package = dict[str, Any]
"""One build of one package, as in a channel's repodata."""

NO_SOLUTION = os.EX_DATAERR
"""The worker's exit status when the channel answered and the specs are at fault."""


def package_name(spec: str) -> str:
    """Return the name in a spec such as `conda-forge::cmake >=3.13`."""
    without_channel = spec.partition("[")[0].rpartition("::")[2].strip()
    return re.split(r"[\s=<>!~\[]", without_channel, maxsplit=1)[0].lower()


def solve(cache: Cache, specs: Sequence[str]) -> list[Package]:
    """Choose the packages that satisfy the specs, with their dependencies."""
    packages: list[Package] = _run_worker(cache, f"find {', '.join(specs)}", specs=list(specs))
    return packages


def install(cache: Cache, packages: list[Package], prefix: Path) -> None:
    """Install solved packages into a prefix. Raises NoSolution if the channel lacks one."""
    _run_worker(cache, "install packages", packages=packages, prefix=str(prefix))


def _run_worker(cache: Cache, task: str, **request: object) -> Any:
    """Send a request to conda_worker.py and return its answer. `task` names it in errors."""

    def attempt() -> Any:
        worker = [sys.executable, "-P", str(Path(__file__).with_name("conda_worker.py")), file.name]
        finished = run_installer(worker, conda_variables())
        if finished.status == NO_SOLUTION:
            raise UsageError(
                f"Could not {task} on conda-forge:\n{finished.stderr}",
                "Check the names and versions under `conda` in the recipe.",
            )
        if finished.status and "packages" in request and "error (404" in finished.stderr:
            raise NoSolution(finished.stderr)
        if finished.status:
            raise fault(f"{task} from conda-forge", finished, "BISECTOR_CONDA_CHANNEL or .condarc")
        return json.loads(finished.output)

    with (
        cache.entry("downloads", "conda", lambda _: None) as downloads,
        tempfile.NamedTemporaryFile("w", dir=downloads, suffix=".json") as file,
    ):
        json.dump({"channel": conda_channel(), "downloads": str(downloads), **request}, file)
        file.flush()
        return retry_transient(attempt)
