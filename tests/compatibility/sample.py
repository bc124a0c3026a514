"""The projects behind the samples `swept` and `questions`, and how to restore them on any machine.

Stored keys are digests of, among other things, the repository's path and the versions of the
compiler and of Python. So beside the database each sample has `keys.json`: the exact text that
its release hashed for each such key, with placeholders for those facts. `restore` fills them in
and hashes again, which gives the keys that it would have stored here. Nothing in this file may
call bisector, or a changed key would change on both sides and go unnoticed.
"""

import hashlib
import json
import os
import platform
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import cmake

from tests.support.history import History, git
from tests.support.wheels import write_wheel

SAMPLES = Path(__file__).with_name("samples")
SWEPT = SAMPLES / "swept"
QUESTIONS = SAMPLES / "questions"
BY_HAND = ["--repo", "app", "--good", "v1", "--bad", "v2", "--manual", "--", "sh", "check.sh"]
"""The arguments of the one search in `questions` that has no recipe."""

_MOST_CONFIRMING_RUNS = 5
_CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project(app C)
add_executable(app main.c)
target_compile_definitions(app PRIVATE LEVEL=${LEVEL})
"""
_MAIN = '#include <stdio.h>\nint main(void) {{ puts("{}"); return 0; }}\n'


def make_project(home):
    """Write the repository and wheels. Their hashes are the same each time."""
    app = History(home / "app")
    start = {"CMakeLists.txt": _CMAKE_LISTS + "no_such_command()\n", "docs/index.md": "Unused\n"}
    app.tag("v1.0", app.commit("Start", start | {"main.c": _MAIN.format("fine")}))
    app.tag("mended", app.commit("Mend the build", {"CMakeLists.txt": _CMAKE_LISTS}))
    app.tag("v1.1", app.commit())
    parent = app.commit()
    culprit = app.commit("Break it", {"main.c": _MAIN.format("heap corrupted")})
    app.commit()
    app.tag("v2.0", app.commit())
    app.tag("v2.1", app.commit())
    app.tag("v2.2")
    app.done()
    for version in ("1.0", "1.1", "2.0", "2.1", "2.2"):
        output = "fine" if version.startswith("1.") else "heap corrupted"
        write_wheel(home / "wheels", "app", version, {"app.py": f"print({output!r})\n"})
    return SimpleNamespace(culprit=culprit, parent=parent)


def make_questions_project(home):
    app = History(home / "app")
    check = 'grep -q 1042 sum || { echo "error: wrong $(cat sum)"; exit 1; }\n'
    app.tag("v1", app.commit("Start", {"check.sh": check, "sum": "sum 1042\n", "name": "app\n"}))
    parent = app.commits(3)[-1]
    culprit = app.commit("Break it", {"sum": "sum 1043\n", "name": "App\n"})
    app.tag("v2", app.commits(4)[-1])
    app.done()
    return SimpleNamespace(culprit=culprit, parent=parent)


def lay_out(home, folder):
    """Write what a sample's searches start from."""
    # Copied without modes, which are part of a digest and may be lost in an archive.
    shutil.copytree(folder / "recipes", home / "recipes", copy_function=shutil.copyfile)
    return {SWEPT: make_project, QUESTIONS: make_questions_project}[folder](home)


def compiler_variables():
    """Name the compilers, so that bisector uses those which `machine_facts` describes."""
    return {"CC": _compiler("cc", "gcc", "clang"), "CXX": _compiler("c++", "g++", "clang++")}


def machine_facts(home):
    """Return each placeholder, and the JSON text that it stands for on this machine."""
    banners = [_banner(program) for program in compiler_variables().values()]
    compilers = [re.sub(r"^\S+ (?=\()", "", banner) for banner in banners]
    return {
        "<home>": json.dumps(str(home))[1:-1],
        "<compilers>": json.dumps(compilers),
        "<cmake>": json.dumps(_banner(Path(str(cmake.CMAKE_DATA), "bin/cmake"))),
        "<processor>": json.dumps(platform.machine()),
        "<libc>": json.dumps(platform.libc_ver()),
        "<python>": json.dumps(f"{sys.implementation.name} {platform.python_version()}"),
    }


def restore(home, folder=SWEPT):
    """Write the project, and the cache and write-ups as their release left them, in `home`."""
    project = lay_out(home, folder)
    values = machine_facts(home)
    for placeholder, text in json.loads((folder / "keys.json").read_text()).items():
        values[placeholder] = hashlib.sha256(replace_all(text, values).encode()).hexdigest()[:20]
        values[placeholder.replace("<", "<start of ")] = values[placeholder][:10]
        values[placeholder.replace("<", "<ID with ")] = f"app-{values[placeholder][:8]}"
    load_database(home, replace_all((folder / "database.sql").read_text(), values))
    for file in folder.glob("out/**/*.json"):
        target = home / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(replace_all(file.read_text(), values))
    return project


def load_database(home, script):
    (home / "cache").mkdir()
    with closing(sqlite3.connect(home / "cache/bisector.sqlite")) as connection:
        connection.executescript(script)


def replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def holds(new, old):
    """Tell whether `new` has all that `old` has. Later releases may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def read_observations(home):
    """Return the revision of each stored observation, by its ID."""
    with closing(sqlite3.connect(home / "cache/bisector.sqlite")) as connection:
        rows = connection.execute("SELECT id, facts FROM observations").fetchall()
    return {name: json.loads(facts)["revision"] for name, facts in rows}


def assert_no_new_search(home, stored, result, deciding):
    """Allow only the runs that confirm a stored answer, and those that its proof lacks.

    The first are of its `deciding` revisions. The others show that it lasts to the bad end.
    """
    now = read_observations(home)
    assert now.keys() >= stored.keys()
    fresh = {revision for name, revision in now.items() if name not in stored}
    assert fresh <= {*deciding, *showing_that_it_lasts(home, result)}
    assert result["stats"]["runs"] <= _MOST_CONFIRMING_RUNS * len(fresh)
    assert result["stats"]["runs"] < result["total"]["runs"]


def _compiler(*names):
    found = (shutil.which(name, path=folder) for name in names for folder in os.get_exec_path())
    return next(path for path in found if path and Path(path).resolve().name != "ccache")


def _banner(program):
    variables = {"LC_ALL": "C", "PATH": os.environ["PATH"]}
    printed = subprocess.check_output([program, "--version"], env=variables, text=True)
    return printed.splitlines()[0]


def showing_that_it_lasts(home, result):
    """List the commits after a result's culprit, and its revert."""
    first = result["findings"][0]
    if not first["commit"]:
        return []
    later = git(home / "app", "rev-list", f"{first['commit']}..{first['bad']['commit']}").split()
    return [*later, *(row["revision"] for row in result["evidence"] if "~" in row["revision"])]
