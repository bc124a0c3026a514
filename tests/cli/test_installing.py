"""Installed outside the checkout, bisector has its recipes and runs."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.history import git
from tests.support.running import ROOT


@pytest.mark.network
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed(tmp_path, way):
    clone = tmp_path / "clone"
    for name in ("bisector", "recipes"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    git(clone, "init", "--quiet")
    git(clone, "add", ".")
    git(clone, "-c", "user.name=Tester", "-c", "user.email=t@example.org", "commit", "-m", "All")

    def pip(*words):
        subprocess.run([sys.executable, "-m", "pip", *words, "--quiet", "--no-deps"], check=True)

    if way == "wheel":
        pip("wheel", clone, "--wheel-dir", tmp_path)
    source = next(tmp_path.glob("*.whl")) if way == "wheel" else f"git+file://{clone}"
    pip("install", source, "--target", tmp_path / "site")
    shutil.rmtree(clone)

    def installed(*words):
        env = {**os.environ, "PYTHONPATH": f"{tmp_path}/site", "XDG_CACHE_HOME": f"{tmp_path}/xdg"}
        command = [tmp_path / "site/bin/bisector", *words, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=env))

    plan = installed("run", "--issue", "10994", "--releases-only", "--dry-run")
    assert plan["repro"] == f"python {tmp_path}/site/bisector/recipes/10994/repro.py"
    if way == "wheel":
        assert installed("demo")["findings"][0]["submodule"]["path"] == "third_party/ring"
        assert (tmp_path / "xdg/bisector/out/demo/report.html").exists()
