import shutil
import sys

import pytest

from tests.environment.fixtures import home  # noqa: F401
from tests.support.history import History
from tests.support.registry import serving_registry


@pytest.fixture
def registry(home, tmp_path, monkeypatch):  # noqa: F811
    """The only source of packages for uv and npm."""
    with serving_registry(tmp_path / "wheels") as server:
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
        (home / ".npmrc").write_text(f"registry={server.url}/npm/\n")
        yield server


@pytest.fixture
def app(tmp_path):
    """A Python project. Its commits are of 13 September 2020, from noon on, an hour apart."""
    history = History(tmp_path / "app")
    history.commit("Start", {".python-version": "{}.{}\n".format(*sys.version_info)})
    return history


@pytest.fixture
def node_app(tmp_path):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    return History(tmp_path / "app")
