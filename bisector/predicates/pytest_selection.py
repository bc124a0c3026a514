"""A pytest plug-in that runs only the tests listed in $BISECTOR_TESTS, in that order.

Node IDs as arguments would not do: pytest runs nothing if a revision lacks one of them.
This file is copied to where the repro's own Python and pytest load it, and either may be old.
"""
# mypy: ignore-errors
# ruff: noqa: PTH100, PTH118, PTH120, PTH123

import os

import pytest

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _read(path):
    with open(path, "rb") as file:
        return [line for line in file.read().decode("utf-8").split("\n") if line]


def _log(kind, name):
    with open(os.path.join(_FOLDER, kind), "ab") as file:
        file.write((name + "\n").encode("utf-8", "replace"))


_PLACES = {name: place for place, name in enumerate(_read(os.environ["BISECTOR_TESTS"]))}
_FILES = {name.partition("::")[0] for name in _PLACES}
_CRASHED = set(_read(os.path.join(_FOLDER, "crashed")))


def _is_unwanted(path, config):
    name = os.path.relpath(str(path), str(config.rootdir))
    is_module = name.endswith(".py") and not name.endswith("__init__.py")
    is_wanted = any((name + "/").startswith(file + "/") for file in _FILES)
    return (bool(_FILES) and is_module and not is_wanted and not name.startswith("..")) or None


if int(pytest.__version__.partition(".")[0]) >= 7:

    def pytest_ignore_collect(collection_path, config):
        return _is_unwanted(collection_path, config)

else:

    def pytest_ignore_collect(path, config):
        return _is_unwanted(path, config)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.nodeid not in _CRASHED]
    if not _PLACES:
        return
    # A name that is no test's stands for a file, or has a masked secret among its parameters.
    present = {item.nodeid for item in items} | _CRASHED
    loose = {name.partition("[")[0]: _PLACES[name] for name in _PLACES if name not in present}

    def place_of(item):
        name = item.nodeid
        wider = loose.get(name.partition("[")[0], loose.get(name.partition("::")[0]))
        return _PLACES.get(name, wider)

    items[:] = sorted((item for item in items if place_of(item) is not None), key=place_of)


def pytest_collectreport(report):
    if report.failed:
        _log("unloadable", report.nodeid)


def pytest_runtest_logstart(nodeid):
    _log("started", nodeid)
