"""Fixtures for the tests of environments and of releases."""

import os
import re
from types import SimpleNamespace

import pytest

from bisector.environment.provider import Environments
from bisector.progress import Progress
from bisector.store.cache import Cache
from tests.environment.servers import serving

__all__ = ["cache", "channel", "environments", "home", "index", "pauses"]

_SETTING = re.compile(r"(PIP|UV|P?NPM|YARN|XDG|SSL|BISECTOR)_|CONDA|.*(_PROXY|_CA_BUNDLE)$", re.I)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder, and none of this machine's package settings."""
    for name in list(filter(_SETTING.match, os.environ)):
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    return folder


@pytest.fixture
def index(home, tmp_path, monkeypatch):
    with serving(tmp_path / "index") as server:
        monkeypatch.setenv("PIP_INDEX_URL", server.url)
        yield server


@pytest.fixture
def channel(home, tmp_path, monkeypatch):
    with serving(tmp_path / "channel") as server:
        monkeypatch.setenv("BISECTOR_CONDA_CHANNEL", server.url)
        yield server


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def environments(cache):
    with Environments(cache, Progress()) as made:
        yield made


@pytest.fixture
def pauses(monkeypatch):
    """The back-off's pauses, noted and not waited for."""
    noted = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=noted.append))
    return noted
