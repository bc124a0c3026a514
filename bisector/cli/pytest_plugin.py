"""Runs recipes as tests: `pytest recipes/`. Every pytest run loads this, so it imports little."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from bisector.errors import BisectorError

if TYPE_CHECKING:
    from bisector.model import Run
    from bisector.report.result import ReleaseRow


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("bisector")
    group.addoption("--bisector", action="store_true", help="Collect every recipe.toml.")
    group.addoption(
        "--bisector-revision",
        metavar="REV",
        help="Where the bug must be absent. By default the newest release, else HEAD.",
    )
    group.addoption("--bisector-repo", metavar="PATH_OR_URL", help="Use this repository instead.")
    group.addoption(
        "--bisector-runs", type=int, default=5, metavar="N", help="Runs per revision (5)."
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Collect a recipe only if it, its folder or its suite is named, as it may build for hours."""
    if file_path.name != "recipe.toml":
        return None
    config = parent.config
    named = {
        (config.invocation_params.dir / word.partition("::")[0]).resolve()
        for word in config.args
        if config.args_source is config.ArgsSource.ARGS
    }
    is_asked = named.intersection([file_path.resolve(), *file_path.resolve().parents[:2]])
    if is_asked or config.getoption("bisector"):
        return RecipeFile.from_parent(parent, path=file_path)
    return None


class RecipeFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from bisector.cli.choosing import chosen_recipe

        try:
            repo = self.config.getoption("bisector_repo")
            self.recipe = chosen_recipe(self.path, {"source": {"repo": repo}} if repo else {})
        except BisectorError as error:
            raise self.CollectError(str(error)) from None
        yield RecipeTest.from_parent(self, name="test_shows_the_bug")
        yield RecipeTest.from_parent(self, name="test_stays_fixed")

    def test_shows_the_bug(self) -> None:
        """Check that the repro can fail. If it cannot, the other test proves nothing."""
        if self.recipe.releases:
            if not any(row.verdict == "bad" for row in self._releases):
                pytest.fail("The repro shows the bug on no release.", pytrace=False)
        elif (run := self._run(None)).outcome != "bug":
            _fail(f"The repro does not show the bug at {self.recipe.source.bad}", run)

    def test_stays_fixed(self) -> None:
        revision = self.config.getoption("bisector_revision")
        if self.recipe.releases and not revision:
            newest = self._releases[-1]
            if newest.verdict != "good":
                pytest.fail(f"{newest.version} is {newest.verdict}: {newest.detail}", pytrace=False)
        elif (run := self._run(revision or "HEAD")).outcome != "pass":
            _fail(f"The repro does not pass at {revision or 'HEAD'}", run)

    @cached_property
    def _releases(self) -> list["ReleaseRow"]:
        from bisector.context import Options
        from bisector.investigation import Investigation
        from bisector.progress import Progress
        from bisector.store.cache import Cache

        options = Options(releases_only=True)
        return Investigation(self.recipe, Cache(), None, options, Progress()).run().releases

    def _run(self, revision: str | None) -> "Run":
        """Test a revision, or else the bad end, which may be a date."""
        from bisector.context import Context, Options
        from bisector.git.project import Project
        from bisector.probe.single import SingleRevision
        from bisector.progress import Progress
        from bisector.store.cache import Cache

        with Context(Cache(), Options(), Progress()) as context:
            if not revision:
                _, bad = Project(context.mirrors, self.recipe, context.progress).given_ends
                revision = bad.commit
            runs = max(self.config.getoption("bisector_runs"), 1)
            return SingleRevision(context, self.recipe).test(revision, runs)


class RecipeTest(pytest.Item):
    def runtest(self) -> None:
        try:
            getattr(self.parent, self.name)()
        except BisectorError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.parent.name} {self.name}"


def _fail(what: str, run: "Run") -> None:
    from bisector.text import head_and_tail, printable

    output = head_and_tail(run.output, 4000)
    pytest.fail(printable(f"{what}: {run.outcome}. {run.detail}\n{output}"), pytrace=False)
