"""Builds and Python programs work inside, for the caller and for an ordinary user."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import bisector
from bisector.sandbox.command import SYSTEM_PATH
from tests.sandbox.harness import PYTHON, shell

NOBODY = 65534
SYSTEM_PYTHON = Path("/usr/bin/python3")
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(answer C)
add_library(answer SHARED answer.c)
add_executable(ask ask.c)
target_link_libraries(ask answer)
"""
WORKERS = """
import multiprocessing, sys
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sys.prefix, pool.map(abs, [-1, -2]))
"""


class Caller:
    python = PYTHON
    installation = Path(sys.base_prefix)

    def __init__(self, sandbox, folder):
        self.sandbox = sandbox
        self.folder = folder

    def run(self, command):
        return self.sandbox.run(command)


class Nobody(Caller):
    """Root's own Python and checkout may be closed to others, so this uses a copy."""

    python = SYSTEM_PYTHON
    installation = Path("/usr")

    def run(self, command):
        shutil.copytree(
            Path(bisector.__file__).parent, self.folder / "bisector", dirs_exist_ok=True
        )
        for path in (self.folder, *self.folder.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)
        code = (
            "import pickle, sys; sandbox, command = pickle.load(sys.stdin.buffer); "
            "pickle.dump(sandbox.run(command), sys.stdout.buffer)"
        )
        answer = subprocess.check_output(
            [SYSTEM_PYTHON, "-c", code],
            input=pickle.dumps((self.sandbox, command)),
            cwd=self.folder,
            env={},
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
        )
        return pickle.loads(answer)


@pytest.fixture(params=[Caller, Nobody])
def user(request, sandbox):
    if request.param is Nobody:
        if os.geteuid():
            pytest.skip("the caller is an ordinary user already")
        recent = [SYSTEM_PYTHON, "-c", "import tomllib"]
        if not SYSTEM_PYTHON.exists() or subprocess.run(recent, capture_output=True).returncode:
            pytest.skip("an ordinary user has no Python 3.11 here")
    with tempfile.TemporaryDirectory() as folder:
        yield request.param(sandbox, Path(folder).resolve())


def test_cmake_ninja_ccache_and_gcc(user):
    import cmake
    import ninja

    for program in ("cc", "ccache"):
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed")
    tools = [Path(str(cmake.CMAKE_DATA)), Path(ninja.BIN_DIR)]
    closed = [each for tool in tools for each in tool.parents if not each.stat().st_mode & 1]
    if closed and isinstance(user, Nobody):
        pytest.skip(f"CMake and Ninja lie in {closed[0]}, which is closed to other users")
    source, build, ccache = folders = [user.folder / name for name in ("source", "build", "ccache")]
    for folder in folders:
        folder.mkdir()
    (source / "CMakeLists.txt").write_text(PROJECT)
    (source / "answer.c").write_text("int answer(void) { return 42; }\n")
    (source / "ask.c").write_text("int answer(void);\nint main(void) { return answer(); }\n")
    script = """cmake -GNinja -DCMAKE_C_COMPILER_LAUNCHER=ccache ../source &&
        ninja && ninja clean && ninja && ccache --print-stats && ./ask"""
    env = {"PATH": f"{tools[0]}/bin:{tools[1]}:{SYSTEM_PATH}", "CCACHE_DIR": str(ccache)}
    completed = user.run(
        shell(script, cwd=build, env=env, readable=[source, *tools], writable=[build, ccache])
    )
    assert completed.status == 42, completed.output
    counts = dict(line.split("\t") for line in completed.output.splitlines() if "\t" in line)
    assert int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]) == 2


def test_git_and_a_venv_with_worker_processes(user):
    (work := user.folder / "work").mkdir()
    (secret := user.folder / "secret").write_text("swordfish")
    script = """! cat "$3" 2>/dev/null && git init -q -b main && git status -s &&
        "$1" -m venv --without-pip venv && venv/bin/python -c "$2" """
    arguments = [user.python, WORKERS, secret]
    command = shell(script, *arguments, cwd=work, readable=[user.installation], writable=[work])
    assert user.run(command).output == f"{work}/venv [1, 2]\n"
