"""The table of outcomes, through the real sandbox."""

import sys

import pytest

from bisector.diagnosis.failures import quote
from bisector.environment.provider import Environment
from bisector.errors import UsageError
from bisector.predicates import predicate_for
from bisector.recipe.loading import recipe_from
from bisector.repro.launcher import ReproLauncher, Subject
from bisector.sandbox.choice import choose_sandbox
from bisector.store.files import emptied


@pytest.fixture
def run(tmp_path):
    def once(command, **repro):
        words = ["sh", "-c", command] if isinstance(command, str) else command
        source = {"repo": str(tmp_path), "good": "a", "bad": "b"}
        recipe = recipe_from({"source": source, "repro": {"command": words, **repro}})
        folders = [emptied(tmp_path / name) for name in ("source", "build", "scratch")]
        subject = Subject("c0ffee", *folders)
        launcher = ReproLauncher(recipe, choose_sandbox(), Environment(), subject)
        return predicate_for(recipe).run(launcher)

    return once


@pytest.mark.parametrize(
    ("script", "plain", "with_signature"),
    [
        ("true", "pass", "pass"),
        ("echo heap corrupted", "pass", "bug"),
        ("echo heap corrupted >&2; exit 125", "untestable", "bug"),
        ("printf 'heap corrupted'; sleep 60", "bug", "bug"),
        ("exit 125", "untestable", "untestable"),
        ("exit 1", "bug", "another failure"),
        ("exit 127", "bug", "another failure"),
        ("exit 255", "bug", "another failure"),
        ("kill -SEGV $$", "bug", "another failure"),
        ("sleep 60", "bug", "another failure"),
    ],
)
def test_the_table(run, script, plain, with_signature):
    timeout = 1 if "sleep" in script else 60
    assert run(script, timeout=timeout).outcome == plain
    assert run(script, timeout=timeout, signatures=["^heap c.*d$"]).outcome == with_signature


def test_a_signature_counts_where_the_log_is_cut(run):
    result = run("seq 400000; echo heap corrupted; seq 400000", signatures=["heap corrupted"])
    assert (result.outcome, result.detail) == ("bug", "heap corrupted")
    assert "heap corrupted" not in result.output


def test_a_failure_reads_alike_from_run_to_run(run):
    details = {run(f"echo bad block at {at}; kill -ABRT $$").detail for at in ("0x7f01", "0x55ab")}
    assert details == {"SIGABRT: bad block at N"}


@pytest.mark.parametrize(
    "message", ["AssertionError: 1.125 Bytes", "a.py:2:4: E721 do not compare", "None at 12"]
)
def test_a_failure_is_quoted_with_the_numbers_that_every_run_prints(run, message):
    failed = run(f"echo step 1; echo '{message}'; exit 1")
    assert quote([failed.failure] * 2).removesuffix(" (exit status 1)") == message
    assert message not in failed.detail


@pytest.mark.parametrize("heading", ["stack traceback:", "stack backtrace:", "Stack trace:"])
def test_the_heading_of_a_stack_is_not_the_failure(run, heading):
    failed = run(f"printf 'app: no such key\\n{heading}\\n\\t[C]: in ?\\n'; exit 1")
    assert failed.detail == "exit status 1: app: no such key"


def test_it_gets_its_own_variables_and_none_of_the_callers(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLERS", "secret")
    # Without slashes, the paths are not shortened in the log.
    script = 'echo "$BISECTOR_COMMIT $PWD $OWN [$CALLERS] $1 $DISPLAY" | tr / +'
    words = ["sh", "-c", script, "sh", "-I$BISECTOR_SOURCE/x"]
    output = run(words, env={"OWN": "$BISECTOR_BUILD/lib:$OWN", "DISPLAY": ":0"}).output
    expected = f"c0ffee {tmp_path}/source {tmp_path}/build/lib [] -I{tmp_path}/source/x :0\n"
    assert output == expected.replace("/", "+")


def test_files_in_its_command_are_readable_and_their_neighbours_are_not(run, tmp_path):
    script, neighbour = tmp_path / "my repro.py", tmp_path / "neighbour"
    neighbour.write_text("private")
    script.write_text(f"#!/usr/bin/env python3\nprint('ran')\nopen({str(neighbour)!r})\n")
    script.chmod(0o755)
    for words in ([sys.executable, str(script)], ["python3", str(script)], [str(script)]):
        result = run(words)
        assert "ran\n" in result.output
        assert result.detail == f"the sandbox hides {neighbour}"


def test_a_repro_that_cannot_start_has_not_shown_the_bug(run, tmp_path):
    assert run(["./absent.sh"]).outcome == "untestable"
    script = tmp_path / "windows.sh"
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    with pytest.raises(UsageError, match="line ends"):
        run([str(script)])


def test_a_signature_is_quoted_without_the_addresses_around_it(run):
    line = "*** Error in python: free(): invalid pointer: 0x7f01 ***"
    assert quote([run(f"echo '{line}'", signatures=["free"]).failure]) == "free(): invalid pointer"
