"""Which failures count as the same bug, and how one is quoted."""

import pytest

from bisector.diagnosis.failures import (
    are_alike,
    common_failure,
    failure_of,
    quote,
    read_build_failure,
    read_failure,
)
from bisector.model import Failure, Grade, Observation, Outcome
from bisector.sandbox.command import Completed
from bisector.store.cache import Cache
from bisector.store.database import Database

SEGV, ABRT = 139, 134


def failed(status, output="", exceeded=None):
    return read_failure(Completed(status, output, 0, 0, exceeded=exceeded))


def of_tests(*names, message="assert 1 == 2"):
    return Failure(1, tests=names, message=message, is_error=True)


def build(*errors):
    return read_build_failure("\n".join([*errors, "collect2: error: ld returned 1 exit status"]), 2)


def stored(detail, status):
    return failure_of(Observation("c0ffee", Grade.QUICK, Outcome.BUG, detail=detail, status=status))


ALIKE = [
    (failed(SEGV), failed(ABRT, "Fatal Python error: Aborted")),
    (
        of_tests("t", message="SIGSEGV: Segmentation fault"),
        of_tests("t", message="SIGABRT: Aborted"),
    ),
    (failed(SEGV), failed(ABRT, "free(): invalid pointer")),
    (failed(255, "Segmentation fault: 11"), failed(ABRT, "corrupted size vs. prev_size")),
    (failed(SEGV, "step 1"), failed(ABRT, "loading")),
    (failed(1, "KeyError: 'a'"), failed(1, "KeyError: 'pool'")),
    (failed(1, "a/b.c:12: wrong sum"), failed(2, "sums.c:40:3: wrong sum")),
    (failed(1, "qzhvkwpdmxra"), failed(1, "ulbtnceyogfs")),
    (failed(1, "error: qzhvkwpdmxra"), failed(1, "error: ulbtnceyogfs")),
    (failed(1, "error: job 4f2a"), failed(1, "error: job c91b07")),
    (failed(1), failed(1, "error: wrong sum")),
    (failed(137, "a", "time"), failed(137, "error: b", "time")),
    (of_tests("t.py::pool"), of_tests("t.py::parse", "t.py::pool", message="KeyError: 1")),
    (of_tests("t.py::pool"), of_tests("unit/t.py::pool")),
    (
        build("a.c:1:2: error: 'x' undeclared"),
        build("b.c:1: error: no", "a.c:9:2: error: 'x' undeclared"),
    ),
    (Failure(1, signature="heap", message="heap"), Failure(0, signature="lost", message="lost")),
    (
        stored("exit status 1: ValueError: N rows in …/a.csv", 1),
        failed(1, "ValueError: 7 rows in /x/a.csv"),
    ),
    (stored("the test failed: assert N == N", 1), of_tests("t.py::pool")),
    (stored("stopped at the limit on time", 137), failed(137, "", "time")),
    (stored("SIGSEGV", SEGV), failed(255, "Segmentation fault: 11")),
]
UNLIKE = [
    (failed(1), failed(255)),
    (failed(1, "ready"), failed(2, "ready")),
    (failed(1, "error: slow disk"), failed(255, "error: slow disk")),
    (failed(255), failed(255, "Segmentation fault: 11")),
    (failed(1), failed(SEGV)),
    (failed(1), failed(137, "", "time")),
    (failed(SEGV), failed(ABRT, "app: a.c:3: f: Assertion `n < 4' failed.")),
    (failed(1, "KeyError: 'a'"), failed(1, "TypeError: 'a'")),
    (failed(1, "cannot reach the rig"), failed(1, "wrong sum")),
    (of_tests("t.py::parse"), of_tests("t.py::pool")),
    (of_tests("t.py::pool"), of_tests("t.py::pool", message="ImportError: no pool")),
    (build("a.c:1:2: error: 'x' undeclared"), build("a.c:1:2: error: 'pool' undeclared")),
    (stored("exit status 255", 255), failed(1)),
]


@pytest.mark.parametrize(("one", "other"), ALIKE)
def test_alike(one, other):
    assert are_alike(one, other)
    assert are_alike(other, one)


@pytest.mark.parametrize(("one", "other"), UNLIKE)
def test_unlike(one, other):
    assert not are_alike(one, other)
    assert not are_alike(other, one)


def test_a_word_that_varies_between_runs_tells_nothing():
    first, second, third = (failed(1, f"error: {word}") for word in ("ash", "birch", "cedars"))
    assert not are_alike(first, third)
    assert are_alike(common_failure([first, second]), third)


@pytest.mark.parametrize(
    ("outputs", "quoted"),
    [
        (["error: helper==8.2.0 gave 3.5, not 2.5"], "error: helper==8.2.0 gave 3.5, not 2.5"),
        (["error: 3 rows at 0x7f01", "error: 3 rows at 0x55ab"], "error: 3 rows at …"),
        (
            ["--- FAIL: TestSum (0.01s)\n    sum_test.go:9: got 2\nFAIL\nFAIL\tapp\t0.1s"],
            "--- FAIL: TestSum sum_test.go:9: got 2",
        ),
        (
            ["  1 failing\n      AssertionError [ERR_ASSERTION]: not equal\n- 'tick',\n"],
            "AssertionError [ERR_ASSERTION]: not equal",
        ),
        (["KeyError: 4", "error: the disk is slow"], "KeyError: 4"),
        (["free(): invalid pointer", "corrupted top size"], "free(): invalid pointer"),
        (
            ["thread 'a' (41) panicked at a.rs:12:5:\nthe carry was lost\n\ntest result: FAILED."],
            "panicked at a.rs:12:5: the carry was lost",
        ),
    ],
)
def test_a_message_is_quoted_as_every_run_prints_it(outputs, quoted):
    assert quote([failed(1, output) for output in outputs]) == quoted


@pytest.mark.parametrize(
    ("status", "output", "quoted"),
    [
        (1, "", "exit status 1"),
        (3, "step 4 of 9", "step 4 of 9 (exit status 3)"),
        (139, "error: the disk is slow", "error: the disk is slow (SIGSEGV)"),
    ],
)
def test_the_ending_is_quoted_where_the_message_does_not_tell_it(status, output, quoted):
    assert quote([failed(status, output)]) == quoted


def test_a_failure_is_stored_whole(tmp_path):
    failure = Failure(1, tests=("a", "b"), message="no", is_error=True, build_errors=("c",))
    seen = Observation("c0ffee", Grade.QUICK, Outcome.BUG, failure=failure)
    database = Database(Cache(tmp_path))
    database.add("question", "settings", seen, "")
    assert database.observations("question") == [("settings", seen)]
    database.close()
