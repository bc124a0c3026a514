"""`--blame-build`: the bug is that the build fails."""

import pytest

from bisector.errors import UsageError
from tests.support.history import History
from tests.support.projects import main_c, project
from tests.support.running import investigate

BLAME = {"blame_build": True}
COMPILE = {"command": "seq 3000; cc -c main.c && seq 3000 || { seq 3000; false; }"}


def test_the_first_commit_that_cmake_cannot_build_is_named(tmp_path):
    history = project(tmp_path / "repo")
    first = history.heads["main"]
    culprit = history.commit("Break", {"src/main.c": main_c("undeclared = 1;")})
    history.commit("Go on", {"src/main.c": main_c("undeclared = 1; return 2;")})

    result = investigate(tmp_path, history, first, "main", None, repro=BLAME, build={"jobs": 1})

    assert result.findings[0].commit == culprit
    assert "undeclared" in result.findings[0].failure


def test_with_a_signature_other_errors_are_evidence_of_nothing(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start", {"main.c": "int a;\n"})
    history.commit("Break", {"main.c": "#error something else\n"})
    history.commits(2)
    history.commit("Fix", {"main.c": "int b;\n"})
    culprit = history.commit("Break again", {"main.c": "#error this one\n"})
    history.commits(1)
    repro = BLAME | {"signatures": ["this one"]}

    result = investigate(tmp_path, history, first, "main", None, repro=repro, build=COMPILE)

    assert result.findings[0].commit == culprit
    assert "error: #error this one" in result.findings[0].failing_log
    assert "#error this one" in (tmp_path / "out/test/report.md").read_text()
    assert all(not row.bugs for row in result.evidence if "else" in row.detail)


def test_what_the_machine_lacks_is_not_the_bug_but_what_the_project_lacks_is(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start", {"main.c": "int a;\n"})
    typo = history.commit("Mistype", {"main.c": '#include "mian.h"\n'})
    fixed = history.commit("Fix", {"main.c": "int b;\n"})
    history.commit("Use a library", {"main.c": "#include <not_installed.h>\n"})

    result = investigate(tmp_path, history, first, typo, None, repro=BLAME, build=COMPILE)

    assert result.findings[0].commit == typo
    with pytest.raises(UsageError, match=r"the header not_installed\.h, which is missing") as error:
        investigate(tmp_path, history, fixed, "main", None, repro=BLAME, build=COMPILE)
    assert "give --signature" in str(error.value)


@pytest.mark.parametrize(
    ("errors", "candidates"),
    [("-aaaaa--bb", [8]), ("-aaaaaabbb", range(1, 8))],
    ids=["repaired", "hidden by another error"],
)
def test_another_error_is_not_blamed_for_the_bad_end(tmp_path, errors, candidates):
    history = History(tmp_path / "app")
    scripts = ["true" if name == "-" else f"echo error: {name}; false" for name in errors]
    commits = [history.commit("Change", {"build.sh": script}) for script in scripts]
    tables = {"build": {"command": "sh build.sh"}, "repro": {"blame_build": True}}

    result = investigate(tmp_path, history, commits[0], "main", None, **tables)

    (finding,) = result.findings
    assert finding.candidates == [commits[at] for at in candidates]
    assert finding.commit == (commits[8] if candidates == [8] else None)


def test_when_every_revision_builds_the_advice_is_not_about_a_repro(tmp_path):
    history = History(tmp_path / "repo")
    first = history.commit("Start", {"main.c": "int a;\n"})
    history.commits(2)

    result = investigate(tmp_path, history, first, "main", None, repro=BLAME, build=COMPILE)

    (advice,) = result.findings[0].advice
    assert advice.startswith("The bad end builds here.")
