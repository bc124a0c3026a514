"""The project that every history here holds. What a revision does depends only on its marks.

A mark is a file in `src` or in the submodule `dep`. The scripts below act on the marks for real,
and the functions beside them say what the scripts would do.
"""

import posixpath
from dataclasses import dataclass

from tests.support.history import Pin

CHANGE = "change"
"""Brings the bug, or with BORN_BAD the fix."""
EARLY_CHANGE = "early-change"
"""Does the same by other code, unless REPAIR is there too."""
REPAIR = "repair"
BORN_BAD = "born-bad"
BROKEN = "broken"
"""The build fails. Where nothing is built, the repro exits 125."""
HEAVY = "heavy"
"""The build dies of SIGKILL. Where nothing is built, the repro does."""
OTHER, ABORT, LATE = "other", "abort", "late"
"""Other failures. The first two hide the bug, and the bug hides the third."""
LAZY = "lazy"
"""The build lacks a dependency: it does nothing until the file `stamp` changes."""

SIGNATURE = "pool corrupted"
SUBMODULE = "dep"


@dataclass(frozen=True)
class Exit:
    status: int
    message: str = ""

    def in_shell(self):
        return f'{{ echo "{self.message}" | grep .; exit {self.status}; }}'


PASSED, KILLED = Exit(0), Exit(137)
BUG = Exit(1, f"AssertionError: {SIGNATURE}")
CANNOT_TEST = Exit(125, "pool.c:3: error: pool.h is not there")
FAILURES = {
    OTHER: Exit(1, "KeyError: 'settings'"),
    ABORT: Exit(255),
    LATE: Exit(2, "OSError: cannot save the report"),
}


def path_of(mark):
    return f"src/{mark}.mark"


def adding(*marks):
    return {path_of(mark): f"{mark}\n" for mark in marks}


def removing(*marks):
    return {path_of(mark): None for mark in marks}


def marks_in(paths):
    names = (posixpath.basename(path) for path in paths if path.endswith(".mark"))
    return frozenset(name.removesuffix(".mark") for name in names)


def marks_at(history, commit, submodule=None):
    files = history.trees[commit]
    pin = files.get(SUBMODULE)
    return marks_in([*files, *(submodule.trees[pin.commit] if isinstance(pin, Pin) else ())])


def has_bug(marks):
    is_changed = CHANGE in marks or (EARLY_CHANGE in marks and REPAIR not in marks)
    return is_changed != (BORN_BAD in marks)


def build_exit(marks):
    return CANNOT_TEST if BROKEN in marks else KILLED if HEAVY in marks else PASSED


def check_exit(marks, shows_bug):
    """How `check.sh` ends, and so does a build that is asked to run it."""
    if (built := build_exit(marks)) != PASSED:
        return built
    if hiding := [mark for mark in (OTHER, ABORT) if mark in marks]:
        return FAILURES[hiding[0]]
    return BUG if shows_bug else FAILURES[LATE] if LATE in marks else PASSED


def report(shows_bug, draw):
    """What `report.sh` prints. The draw is 50 unless the repro is flaky."""
    return f"took {draw} ms\nsum {1042 + shows_bug}\nsize {1000 + 500 * shows_bug + draw}\n"


# Each is read by sh with `.`, so that a run starts few processes.
_MARKS = f"""
marks=' '
if [ -n "$BUILT" ]; then read -r built < "$BISECTOR_BUILD/marks"; marks=" $built "; else
  for file in src/*.mark {SUBMODULE}/src/*.mark; do
    [ -e "$file" ] && read -r mark < "$file" && marks="$marks$mark "
  done
fi
has() {{ case $marks in *" $1 "*) ;; *) false;; esac; }}
"""
_STATE = f"""
has {BROKEN} && {CANNOT_TEST.in_shell()}
has {HEAVY} && kill -9 $$
has {OTHER} && {FAILURES[OTHER].in_shell()}
has {ABORT} && {FAILURES[ABORT].in_shell()}
bug=0 draw=50
if has {CHANGE} || {{ has {EARLY_CHANGE} && ! has {REPAIR}; }}; then bug=1; fi
has {BORN_BAD} && bug=$((1 - bug))
if [ -n "$DRAWS" ]; then
  read -r draw < "$DRAWS" || exit 125
  bug=$((draw < (bug ? RATE : ALARMS)))
fi
[ $bug = 0 ] && has {LATE} && {FAILURES[LATE].in_shell()}
"""
_BUILD = f"""
. ./marks.sh
has {LAZY} && cmp -s stamp "$1/stamp" && exit 0
has {BROKEN} && {Exit(1, CANNOT_TEST.message).in_shell()}
has {HEAVY} && kill -9 $$
[ -z "$CHECKS" ] || sh check.sh || exit
echo "$marks" > "$1/marks"; cp stamp "$1"
"""
_CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(app NONE)
file(GLOB marks src/*.mark dep/src/*.mark)
add_custom_target(app ALL COMMAND sh build.sh ${CMAKE_BINARY_DIR}
                  WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} DEPENDS ${marks} stamp)
"""
_TEST = """
import os, subprocess, pytest

def test_pool():
    done = subprocess.run(["sh", "check.sh"], capture_output=True, text=True)
    if done.returncode == 125:
        pytest.skip(done.stdout)
    if done.returncode == -9:
        os.kill(os.getpid(), 9)
    kind, _, message = done.stdout.strip().partition(": ")
    if done.returncode:
        raise __builtins__.get(kind, RuntimeError)(message)

test_twin = test_pool

def test_old():
    assert False
"""
FILES = {
    "marks.sh": _MARKS,
    "state.sh": _STATE,
    "check.sh": f". ./marks.sh; . ./state.sh\n[ $bug = 0 ] || {BUG.in_shell()}\n",
    "report.sh": ". ./marks.sh; . ./state.sh\n"
    'printf "took $draw ms\\nsum $((1042 + bug))\\nsize $((1000 + 500 * bug + draw))\\n"\n',
    "build.sh": _BUILD,
    "CMakeLists.txt": _CMAKE,
    "test_app.py": _TEST,
    "stamp": "0\n",
}
