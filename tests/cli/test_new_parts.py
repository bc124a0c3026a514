"""A new predicate or builder is one file and one line in a table. Add one of each to a copy."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.history import History
from tests.support.running import ROOT, user_environment

PREDICATE = '''
from typing import Annotated

from bisector.errors import UsageError
from bisector.model import Outcome, Run
from bisector.predicates.base import Predicate
from bisector.predicates.outcome import run_watching
from bisector.recipe.schema import Flag, OwnKeys, Repro


class Keys(OwnKeys):
    table = Repro

    empty_file: Annotated[str | None, Flag("--empty-file PATH", selects=True)] = None
    """The bug is that the build leaves this file empty."""


class EmptyFile(Predicate):
    @classmethod
    def serves(cls, repro):
        return bool(Keys.of(repro).empty_file)

    @classmethod
    def check(cls, recipe):
        if not recipe.build:
            raise UsageError("--empty-file looks at a build.")

    def run(self, launcher):
        path = f"$BISECTOR_BUILD/{Keys.of(self.repro).empty_file}"
        done, _ = run_watching(launcher, launcher.command(["test", "-s", path]), [])
        return Run(Outcome.BUG if done.status else Outcome.PASS, detail="the file is empty")
'''
BUILDER = '''
from typing import Annotated

from bisector.builders.base import Build, Builder
from bisector.errors import UsageError
from bisector.recipe import schema


class Keys(schema.OwnKeys):
    table = schema.Build

    head_lines: Annotated[int, schema.Flag("--head-lines N", selects=True)] = 0
    """Build by copying the first lines of the file `text`."""


class Head(Builder):
    may_be_stale = False

    @classmethod
    def serves(cls, recipe):
        return bool(Keys.of(recipe.build).head_lines)

    @classmethod
    def check(cls, recipe):
        if recipe.build.jobs:
            raise UsageError("--head-lines has no use for --jobs.")

    def settings(self, recipe):
        return [Keys.of(recipe.build).head_lines]

    def build(self, request):
        folder = request.workspace / "build"
        folder.mkdir(exist_ok=True)
        lines = (request.checkout.folder / "text").read_text().splitlines()
        (folder / "head").write_text("".join(lines[: Keys.of(request.recipe.build).head_lines]))
        return Build(folder)
'''
ENDS = ("--repo", "app", "--good", "v1", "--bad", "main")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("parts")
    package = shutil.copytree(ROOT / "bisector", home / "bisector")
    for folder, source, name in (
        ("predicates", PREDICATE, "EmptyFile"),
        ("builders", BUILDER, "Head"),
    ):
        (package / folder / "added.py").write_text(source)
        with (package / folder / "__init__.py").open("a") as file:
            table = f"_{folder.upper()}"
            print(f"from .added import {name}; {table} = ({name}, *{table})", file=file)
    history = History(home / "app")
    history.tag("v1", history.commit(files={"text": "a\nb\n"}))
    history.tag("first", history.commit(files={"text": "\nb\n"}))
    history.commits(2)
    history.tag("second", history.commit(files={"text": "\n\n"}))
    history.commit()
    history.done()
    return home


def run(home, *words):
    command = [sys.executable, "-m", "bisector", "run", *words]
    env = user_environment(home)
    return subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, check=False)


def culprit(home, *words):
    done = run(home, "--json", "--steady", *words)
    assert done.returncode == 0, done.stderr
    commit = json.loads(done.stdout)["findings"][0]["commit"]
    return subprocess.check_output(["git", "tag", "--points-at", commit], cwd=home / "app").strip()


def test_their_flags_and_keys_find_a_commit(home):
    assert culprit(home, *ENDS, "--head-lines", "1", "--empty-file", "head") == b"first"
    (home / "two.toml").write_text(
        'source = { repo = "app", good = "v1", bad = "main" }\n'
        'repro.empty_file = "head"\nbuild.head_lines = 2\n'
    )
    assert culprit(home, "--recipe", "two.toml") == b"second"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--help"], "The bug is that the build leaves this file empty."),
        (["--empty-file", "head"], "--empty-file looks at a build."),
        (["--empty-file", "head", "--manual"], "--manual and --empty-file exclude each other"),
        (["--head-lines", "1", "-j", "2", "--", "true"], "has no use for --jobs"),
        (["--head-lines", "many", "--", "true"], "--head-lines cannot be 'many'"),
    ],
)
def test_their_help_and_refusals(home, words, said):
    done = run(home, *ENDS, *words)
    assert said in " ".join((done.stdout + done.stderr).split())
