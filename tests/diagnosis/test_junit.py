"""JUnit XML. Each file in `reports` was written by the runner of its name, with paths shortened."""

from pathlib import Path

import pytest

from bisector.diagnosis.junit import MOST_ELEMENTS, ReportError, read_report

A, GO, JAVA = "tests/test_a.py::", "example.org/app/a.", "app.PoolTest."
EXPECTED = {
    "pytest": {
        "tests/test_b.py": "unloadable: ModuleNotFoundError: No module named 'absent'",
        A + "test_passes": "passed",
        A + "test_fails": "failed: assert (1 + 1) == 3",
        A + "test_skips": "untestable: skipped: no GPU",
        A + "test_known": "untestable: skipped",
        A + "test_setup": 'error: failed on setup with "RuntimeError: no database"',
        A + "test_teardown": 'error: failed on teardown with "RuntimeError: still open"',
        A + "test_both": "failed: assert 2 == 3",
        A + "test_flaky": "passed",  # pytest-rerunfailures writes a failed try as a pass.
        A + "test_rerun": "failed: assert 0",
        A + "TestPool::test_size[a.b::c]": "failed: AssertionError: assert 'a.b::c' == 'd/e'",
        A + "TestPool::test_size[d/e]": "passed",
        A + "TestSub::test_sub": "failed: AssertionError: 1 == 1",
    },
    "ctest": {
        "passes": "passed",
        "fails": "failed: error: wrong sum",
        "crashes": "failed",
        "hangs": "failed",
        "skips": "untestable: skipped: SKIP_RETURN_CODE=77",
        "disabled": "untestable: skipped",
        "unbuilt": "untestable: skipped: Unable to find executable",
        "flaky": "passed",
    },
    "googletest": {
        "Pool.Passes": "passed",
        "Pool.Fails": "failed: a.cc:3 Expected equality of these values: 1 + 1 Which is: 2 3",
        "Pool.Skips": "untestable: skipped: a.cc:4 no GPU",
        "Pool.DISABLED_Off": "untestable: skipped",
        "Queue.Fails": "passed",
        "Small/Sizes.Even/0": "failed: a.cc:8 Expected equality of these values: "
        "GetParam() % 2 Which is: 1 0",
        "Small/Sizes.Even/1": "passed",
    },
    "gotestsum": {
        GO + "TestFails": "failed: a_test.go:4: got 2, want 3",
        GO + "TestFlaky": "flaky: a_test.go:6: first try",
        GO + "TestTable/two": "failed: a_test.go:7: wrong sum",
        GO + "TestTable": "failed",
        GO + "TestSkips": "untestable: skipped: === RUN TestSkips a_test.go:5: no GPU "
        "--- SKIP: TestSkips (0.00s)",
        GO + "TestPasses": "passed",
        GO + "TestTable/one": "passed",
    },
    "gotestsum-broken": {
        "example.org/app/c.TestPanics": "failed: panic: lost [recovered] panic: lost"
    },
    "surefire": {
        JAVA + "passes": "passed",
        JAVA + "fails": "failed: expected:<3> but was:<2>",
        JAVA + "flaky": "flaky: expected:<1> but was:<0>",
        JAVA + "skips": "untestable: skipped: no GPU",
        JAVA + "throwsUp": "failed: java.lang.IllegalStateException",
    },
    "jest": {
        "passes": "passed",
        "fails": "failed: Error: expect(received).toBe(expected) // Object.is equality "
        "Expected: 3 Received: 2",
        "skips": "untestable: skipped",
        "later": "passed",  # jest-junit writes a "todo" as a pass.
        "flaky": "passed",
        "twice": "failed: Error: second",
        "pool passes": "failed: Error: inner",
        "b.test.js": "unloadable: ● Test suite failed to run "
        "Cannot find module 'absent' from 'b.test.js'",
    },
    "node": {
        "passes": "passed",
        "fails": "failed: Expected values to be strictly equal:2 !== 3",
        "skips": "untestable: skipped: no GPU",
        "later": "untestable: skipped: true",
        "twice": "failed: second",
        "/app/b.test.js": "unloadable: test failed",
        "pool > passes": "failed: inner",
        "pool > deep > passes": "passed",
    },
}


def verdicts(data):
    return {name: f"{verdict}: {text}".rstrip(": ") for name, verdict, text in read_report(data)}


@pytest.mark.parametrize("runner", EXPECTED)
def test_a_real_report(runner):
    report = Path(__file__).with_name("reports") / f"{runner}.xml"
    assert verdicts(report.read_bytes()) == EXPECTED[runner]


REPORT = '<testsuite><testcase name="é"><failure message="{}no"/></testcase></testsuite>'


@pytest.mark.parametrize(
    "data",
    [
        REPORT.format("").encode("utf-8-sig"),
        REPORT.format("").encode("utf-16"),
        b'<?xml version="1.0" encoding="latin-1"?>\r\n' + REPORT.format("").encode("latin-1"),
        b'\n<?xml version="1.0"?>' + REPORT.format("").encode(),
        REPORT.format("\x1b[31m").encode(),
    ],
)
def test_encodings_and_colours_do_not_matter(data):
    assert verdicts(data) == {"é": "failed: no"}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not JUnit XML"),
        (b'<testsuite><testcase name="a"/>', "not JUnit XML"),
        (b"<html/>", "not JUnit XML"),
        (b'<!DOCTYPE a [<!ENTITY e "e">]><testsuite>&e;</testsuite>', "DOCTYPE"),
        (b"<testsuite>" * 5000 + b"</testsuite>" * 5000, "not JUnit XML"),
        (b"<testsuite>" + b"<a/>" * MOST_ELEMENTS, "1,000,000 elements"),
    ],
    ids=["empty", "cut short", "other XML", "entities", "deep", "huge"],
)
def test_a_bad_report_is_refused(data, reason):
    with pytest.raises(ReportError, match=reason):
        read_report(data)
