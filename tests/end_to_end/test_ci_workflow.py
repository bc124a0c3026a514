"""The action and the manual's workflow do what they say."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.history import History
from tests.support.running import ROOT, user_environment

(WORKFLOW,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text())
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("name"): step for step in ACTION["runs"]["steps"]}
SCRIPT = """echo "<testsuite>$(cat case)</testsuite>" > report.xml"""
COMMAND = f"--steady --junit report.xml -- sh -c '{SCRIPT}'"


@pytest.mark.parametrize("has_green_run", [True, False])
def test_the_summary_names_the_commit(tmp_path, has_green_run):
    history = History(tmp_path / "app")
    green = history.commit(files={"case": "<testcase name='sums'/>"})
    culprit = history.commit(files={"case": "<testcase name='sums'><failure/></testcase>"})
    head = history.commit()
    gh = tmp_path / "bin/gh"
    gh.parent.mkdir()
    gh.write_text(f"#!/bin/sh\n{f'echo {head} {green}' if has_green_run else 'exit 1'}\n")
    gh.chmod(0o755)
    environment = user_environment(
        tmp_path,
        PATH=f"{gh.parent}:{Path(sys.executable).parent}:/usr/bin:/bin",
        RUNNER_TEMP=str(tmp_path),
        GITHUB_STEP_SUMMARY=str(tmp_path / "summary.md"),
        GITHUB_OUTPUT=str(tmp_path / "outputs"),
    )

    def run(name, **variables):
        (tmp_path / "outputs").write_text("")
        script = ["bash", "-eo", "pipefail", "-c", STEPS[name]["run"]]
        subprocess.run(script, cwd=history.done().folder, env=environment | variables, check=True)
        return (tmp_path / "outputs").read_text().strip().partition("=")[2]

    good = run("Find the last green commit")
    run("Bisect", GOOD=good, ARGS=COMMAND, BUDGET=ACTION["inputs"]["budget"]["default"])
    result = json.loads(Path(run("Summarise")).read_text())

    assert good == (green if has_green_run else "")
    assert result["findings"][0]["commit"] == culprit
    assert culprit[:10] in (tmp_path / "summary.md").read_text()
    cached = ACTION["runs"]["steps"][-1]["with"]["path"].removeprefix("${{ runner.temp }}/")
    assert list(tmp_path.glob(cached))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflow_and_the_action(tmp_path):
    shutil.copy(ROOT / "action.yml", tmp_path)
    folder = tmp_path / ".github/workflows"
    folder.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (folder / "manual.yml").write_text(WORKFLOW.replace("OWNER/bisector@main", "./"))
    # actionlint checks steps only in a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (folder / "steps.yml").write_text(yaml.safe_dump(steps))
    subprocess.run(["actionlint"], cwd=tmp_path, check=True)
