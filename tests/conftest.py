import compileall
import os
import shutil

import pytest

from bisector.environment.provider import Environments
from bisector.masking import forget_secrets
from bisector.progress import Progress
from bisector.store.cache import Cache
from tests.support.running import ROOT

_PACKAGES = {"ccache": ["ccache"], "bwrap": ["bubblewrap"], "c++": ["gcc=12", "gxx=12"]}
_PACKAGES["nm"] = ["binutils"]


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests():
    forget_secrets()


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("BISECTOR_")]:
        if name not in ("BISECTOR_SANDBOX", "BISECTOR_CONDA_CHANNEL"):
            del os.environ[name]
    if hasattr(config, "workerinput"):
        return
    # Hundreds of tests start bisector anew, also where Python is told to write no bytecode.
    compileall.compile_dir(ROOT / "bisector", quiet=2)
    # Each test has a cache of its own. Missing tools are fetched once here, not once in each.
    with Environments(Cache(ROOT / "cache"), Progress()) as environments:
        for program, packages in _PACKAGES.items():
            if not shutil.which(program):
                os.environ["PATH"] += f"{os.pathsep}{environments.get(packages).path[0]}"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a time-out or a download, during which one more keeps the cores busy."""
    return len(os.sched_getaffinity(0)) + 1
