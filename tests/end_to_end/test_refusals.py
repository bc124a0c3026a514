"""A refusal by the sandbox convicts no commit, and costs no true culprit its name."""

import pytest

from bisector.sandbox.choice import trials
from tests.support.history import History
from tests.support.running import FEW_RUNS, bisector, run_json

BUG = "echo 'error: wrong sum'; exit 1"


@pytest.fixture(params=["bubblewrap", "landlock"])
def search(request, tmp_path):
    """Takes each commit's script, in which $KEY is a file that the sandbox hides."""
    (key := tmp_path / "licence.key").write_text("valid")
    app = History(tmp_path / "app")

    def run(*scripts):
        commits = [app.commit(files={"a.sh": f"KEY={key}\n{each}\n"}) for each in ("", *scripts)]
        arguments = ["--repo", app.done(), "--good", commits[0], "--bad", commits[-1], FEW_RUNS]
        return commits[1:], [*arguments, "--no-revert", "--", "sh", "a.sh"]

    if reason := trials()[request.param]:
        pytest.skip(f"{request.param} does not work here: {reason}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BISECTOR_SANDBOX", request.param)
        yield run


@pytest.mark.parametrize("need", ["cat $KEY 2>/dev/null", "[ -e $KEY ]"])
def test_a_silent_refusal_is_named_in_place_of_a_commit(tmp_path, search, need):
    _, arguments = search(f"{need} || exit 1")
    done = bisector(tmp_path, "run", *arguments, status=2)
    assert "Broken by" not in done.stdout
    assert f"--file {tmp_path}/licence.key" in done.stderr


@pytest.mark.parametrize(
    "scripts",
    [
        [f"[ -e $KEY ] && echo tuned; {BUG}"],
        [f"({BUG}) || {{ cat $KEY 2>/dev/null; exit 1; }}"],
        ["cat $KEY 2>/dev/null || exit 1", "", "exit 1"],
    ],
    ids=["it only looks", "it reads after failing", "refused commits precede it"],
)
def test_a_true_culprit_keeps_its_name(tmp_path, search, scripts):
    commits, arguments = search(*scripts)
    assert run_json(tmp_path, *arguments)["findings"][0]["commit"] == commits[-1]
