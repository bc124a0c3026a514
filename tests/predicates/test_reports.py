"""Runs that report on each test: `--junit`, a `--pytest` suite, and a command that runs pytest."""

import sys

import pytest

from bisector.environment.provider import Environment
from bisector.predicates import predicate_for
from bisector.recipe.loading import recipe_from
from bisector.repro.launcher import ReproLauncher, Subject
from bisector.sandbox.choice import choose_sandbox
from bisector.store.files import emptied

PASSING = "<testsuite><testcase name='a'/></testsuite>"
FAILING = "<testsuite><testcase name='b'><failure/></testcase></testsuite>"
SUITE = """
import ctypes, pytest
seen = []
def test_first(): seen.append(1)
def test_second(): assert not seen
def test_crashes(): ctypes.string_at(0)
def test_needs_a_module(): import absent
class checks:
    __test__ = True
    @pytest.mark.parametrize("text", ["a/b.py::c", "é"])
    def test_text(self, text): assert text == "é"
"""


@pytest.fixture
def run(tmp_path):
    def once(files, *tests, **repro):
        source = {"repo": str(tmp_path), "good": "a", "bad": "b"}
        recipe = recipe_from({"source": source, "repro": repro})
        folders = [emptied(tmp_path / name) for name in ("source", "build", "scratch")]
        for name, text in files.items():
            (folders[0] / name).parent.mkdir(exist_ok=True)
            (folders[0] / name).write_text(text)
        subject = Subject("c0ffee", *folders)
        launcher = ReproLauncher(recipe, choose_sandbox(), Environment(), subject)
        return predicate_for(recipe).run(launcher, *([tests] if tests else []))

    return once


@pytest.mark.parametrize(
    ("script", "outcome", "detail"),
    [
        ("cp passing out/1.xml; exit 1", "pass", ""),
        ("cp passing out/1.xml; cp failing out/2.xml", "bug", "the test failed"),
        ("cp failing out/old.xml", "bug", "the test failed"),
        ("true", "untestable", "is older than the run"),
        ("rm out/*; kill -SEGV $$", "untestable", "was not written (SIGSEGV)"),
        ("head -c 30 passing > out/1.xml", "untestable", "is not JUnit XML"),
        ("echo '<testsuite/>' > out/1.xml", "untestable", "no test ran"),
        ("truncate -s 65M out/1.xml", "untestable", "larger than the limit of 64 MiB"),
        ("rm out/*; mkfifo out/1.xml", "untestable", "was not written"),
        ("rm out/*; ln -s ../../outside.xml out/1.xml", "untestable", "was not written"),
    ],
)
def test_only_a_new_report_decides(run, tmp_path, script, outcome, detail):
    (tmp_path / "outside.xml").write_text(PASSING)
    files = {"passing": PASSING, "failing": FAILING, "out/old.xml": PASSING}
    result = run(files, command=["sh", "-c", script], junit="out/*.xml")
    assert result.outcome == outcome
    assert detail in result.detail


def test_the_command_is_told_which_tests_are_wanted(run):
    command = ["sh", "-c", 'cat "$BISECTOR_TESTS"']
    assert run({}, "a b", "c", command=command, junit="r.xml").output == "a b\nc\n"
    assert run({}, command=command, junit="r.xml").output == ""


def test_each_test_of_a_pytest_suite_has_a_verdict(run):
    files = {
        "v1.0/test_a.py": SUITE,
        "v1.0/test_b.py": "1 / 0",
        "pytest.ini": "[pytest]\naddopts=-x",
    }
    result = run(files, pytest=["v1.0", "later/test_c.py"])
    assert {name.removeprefix("v1.0/"): verdict for name, verdict, _ in result.tests} == {
        "test_b.py": "unloadable",
        "test_a.py::test_first": "passed",
        "test_a.py::test_second": "failed",
        "test_a.py::test_crashes": "failed",
        "test_a.py::test_needs_a_module": "untestable",
        "test_a.py::checks::test_text[a/b.py::c]": "failed",
        "test_a.py::checks::test_text[\\xe9]": "passed",
    }
    assert result.tests[-1].message.startswith("SIGSEGV")


def test_pytest_runs_only_the_wanted_tests_in_their_order(run):
    wanted = ["test_a.py::test_second", "test_a.py::test_absent", "test_a.py::test_first"]
    result = run({"test_a.py": SUITE, "test_b.py": "1 / 0"}, *wanted, pytest=["."])
    assert [each[:2] for each in result.tests] == [(wanted[0], "passed"), (wanted[2], "passed")]


def test_a_test_that_a_revision_lacks_does_not_stop_the_others(run):
    nodes = ["test_a.py::test_first", "test_a.py::test_absent"]
    assert run({"test_a.py": SUITE}, *nodes, pytest=nodes).tests == ((nodes[0], "passed", ""),)


def test_any_pytest_says_which_tests_failed(run):
    script = f"{sys.executable} -m pytest -p no:bisector -k 'first or second' >/dev/null"
    failure = run({"test_a.py": SUITE}, command=["sh", "-c", script]).failure
    assert failure.tests[0].endswith("test_a.py::test_second")
    assert failure.message == "assert not [1]"
