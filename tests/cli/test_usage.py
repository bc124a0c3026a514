"""Wrong usage exits 2 before any work, and names the cause and the cure."""

import json

import pytest

from tests.support.history import History
from tests.support.running import bisector

ENDS = ["--good", "v1.0", "--bad", "main"]


@pytest.fixture
def app(tmp_path):
    history = History(tmp_path / "app")
    history.tag("v1.0", history.commit())
    history.commit()
    (tmp_path / "repro.sh").write_text("true\n")
    (tmp_path / "typo.toml").write_text('[source]\nrepo = "app"\n[repro]\ncomand = ["true"]\n')
    (tmp_path / "manual.toml").write_text(
        '[source]\nrepo = "app"\ngood = "v1.0"\nbad = "main"\n[repro]\nmanual = true\n'
    )
    return history.done()


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--issue", "10949", "--releases-only"], ["10949", "10994"]),
        (["--recipe", "typo.toml"], ["comand", "command"]),
        (["--recipe", "manual.toml", "--measure", "wall"], ["a command after --"]),
        (["--recipe", "manual.toml", "--compare-output"], ["a command after --"]),
        (["--recipe", "tpyo.toml"], ["tpyo.toml", "typo.toml"]),
        (["--repo", "apps", *ENDS, "--", "true"], ["apps", "Did you mean"]),
        (["--repo", "app", "--good", "v1.O", "--bad", "main", "--", "true"], ["v1.O", "v1.0"]),
        (["--repo", "app", "--good", "main", "--bad", "HEAD", "--", "true"], ["same commit"]),
        (["--repo", "app", "--good", "v1.0", "--", "true"], ["--bad"]),
        (["--repo", "app", *ENDS], ["a command after --"]),
        (["--repo", "app", *ENDS, "--signature", "free(", "--", "true"], ["free\\("]),
        (["--repo", "app", *ENDS, "--timeout", "soon", "--", "true"], ["soon", "5m"]),
        (["--repo", "app", *ENDS, "--confidence", "99", "--", "true"], ["0.99"]),
        (["--repo", "app", *ENDS, "--budget", "-1", "--", "true"], ["--budget"]),
        (["--repo", "app", *ENDS, "-D", "A=1", "--", "true"], ["--cmake"]),
        (["--repo", "app", *ENDS, "--cmake", "-D", "A", "--", "true"], ["A=VALUE"]),
        (["--repo", "app", *ENDS, "--", "./repro.sh"], ["chmod +x"]),
        (["--repo", "app", *ENDS, "--", "pyhton3", "x"], ["pyhton3", "python3"]),
        (["--repo", "app", *ENDS, "--", "A=1", "true"], ["env A=1"]),
        (["--repo", "app", *ENDS, "--releases-only", "--", "true"], ["no releases"]),
        (["--repo", "app", *ENDS, "--cache", "repro.sh", "--", "true"], ["not a folder"]),
        (["--repo", "app", *ENDS, "--out", "repro.sh", "--", "true"], ["--out"]),
        (["--repo", "app", "--repo", ".", *ENDS, "--", "true"], ["--repo is given 2 times"]),
        (["--repo", "app", *ENDS, "--revert", "--no-revert", "--", "true"], ["--no-revert"]),
        (["--repo", "app", *ENDS, "--stedy", "--", "true"], ["--stedy", "--steady"]),
        (["--repo", "app", *ENDS, "--jobs", "0", "--cmake", "--", "true"], ["--jobs cannot be"]),
        (["--repo", "app", *ENDS, "--slim-proof", "--", "true"], ["--slim-proof"]),
        (["--repo", "app", *ENDS, "--recipes", ".", "--", "true"], ["--issue"]),
        (["--repo", "app", *ENDS, "--manual", "--signature", "x"], ["--signature"]),
        (["--repo", "app", *ENDS, "--manual", "--blame-build"], ["--blame-build and --manual"]),
        (["--repo", "app", *ENDS, "--build", "true", "--blame-build", "--", "true"], ["no repro"]),
        (["--repo", "app", *ENDS, "--build", "true", "--blame-build", "--pypi", "a"], ["releases"]),
        (["--repo", "app", *ENDS, "--build", "make", "-D", "A=1", "--", "true"], ["-D is for"]),
        (["--repo", "app", *ENDS, "--cmake", "--build-network", "--", "true"], ["is for --build"]),
        (["--issue", "10994", "--repo", "app", "--good", "v2", "--bad", "main"], ["v2"]),
    ],
    ids=lambda words: " ".join(words[-4:]),
)
def test_wrong_usage(tmp_path, app, words, told):
    done = bisector(tmp_path, "run", "--json", *words, status=2)
    error = json.loads(done.stdout)["error"]
    assert error["status"] == 2
    assert error["cause"] in done.stderr
    assert [text for text in told if text not in done.stderr] == []
    assert not list(tmp_path.glob("out/*"))
    assert not list(tmp_path.glob("cache/environments")) + list(tmp_path.glob("cache/**/source"))
