"""What an investigation would do and cost, told without downloading, building or running."""

import math
import shlex
from dataclasses import dataclass, field

from bisector.builders import builder_for
from bisector.builders.base import Planner
from bisector.context import Context, Options
from bisector.git import remotes
from bisector.git.mirrors import repository_key
from bisector.git.project import Project
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.masking import mask_message
from bisector.probe.checks import check_settings
from bisector.progress import Progress
from bisector.recipe.schema import Recipe, Repro
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.text import count, format_duration

_RUNS_A_REVISION = 3  # for a repro that always fails
_TIMED_RUNS_A_REVISION = 15
_USUAL_REVISIONS = 12


@dataclass
class Plan:
    issue: str
    repository: str
    repro: str
    releases: list[str]
    build: str | None
    ends: list[str] = field(default_factory=list)
    commits: int | None = None
    """None until the repository is at hand and the ends are known."""
    revisions: int | None = None
    runs: int = 0
    compile_seconds: float | None = None
    """None until one build of this repository has been measured."""
    searches_source: bool = True
    package: str | None = None
    """When the releases are yet to be listed, whose they are."""
    compiles: bool = False
    format: int = 1

    def rows(self) -> list[tuple[str, str]]:
        rows = [("Issue", self.issue), ("Repro", self.repro)]
        if self.releases:
            rows.append(("Releases", f"{len(self.releases)}: {', '.join(self.releases)}"))
        elif self.package:
            rows.append(("Releases", f"those of {self.package} on the package index"))
        cost = f"about {count(self.runs, 'run')}, and more if the repro is flaky"
        if not self.searches_source:
            return [*rows, ("Cost", f"{cost}; no builds")]
        ends = "the releases that differ"
        if self.ends:
            good = f"{', '.join(self.ends[:-1])} (good)" if self.ends[:-1] else ""
            ends = f"{good or 'a good end that is yet to be found'} and {self.ends[-1]} (bad)"
        between = f"{count(self.commits, 'commit')} between" if self.commits else "between"
        rows += [("Source", self.repository), ("Search", f"{between} {ends}")]
        rows.append(("Build", self.build or "none"))
        revisions = f"about {self.revisions}" if self.revisions else "10 to 15"
        rows.append(("Cost", f"{revisions} revisions a finding; {cost}"))
        if self.compile_seconds:
            compiling = f"at most about {format_duration(self.compile_seconds)} of CPU"
            rows.append(("Compiling", f"{compiling}, by this repository's measured builds"))
        elif self.compiles:
            rows.append(("Compiling", "up to a build a revision; not measured here yet"))
        return rows


def plan_of(recipe: Recipe, cache: Cache, options: Options) -> Plan:
    check_settings(recipe, options)
    repo = remotes.located(recipe.source.repo)
    releases = [release.version for release in recipe.releases.versions] if recipe.releases else []
    runs_a_revision = _runs_a_revision(recipe)
    with Context(cache, options, Progress()) as context:
        builder = builder_for(context, recipe)
    plan = Plan(
        issue=recipe.issue,
        repository=mask_message(remotes.without_credentials(repo)),
        repro=_describe_repro(recipe.repro),
        releases=releases,
        package=recipe.releases.package if recipe.releases and not releases else None,
        build=builder.description,
        compiles=builder.compiles,
        ends=[end for end in (*recipe.source.good_ends, recipe.source.bad) if end],
        runs=len(releases) * runs_a_revision,
        searches_source=not options.releases_only,
    )
    is_at_hand = remotes.local_path(repo) or cache.has("mirrors", repository_key(repo))
    if plan.searches_source and recipe.source.bad and is_at_hand:
        with Context(cache, options, Progress()) as context, Database(cache) as database:
            located = recipe.changed(source=recipe.source.changed(repo=repo))
            project = Project(context.mirrors, located, context.progress)
            _count(plan, project, builder_for(context, located).planner(database, ""))
    if plan.searches_source:
        plan.runs += (plan.revisions or _USUAL_REVISIONS) * runs_a_revision
    return plan


def _runs_a_revision(recipe: Recipe) -> int:
    if recipe.search.steady or recipe.repro.blame_build or recipe.repro.manual:
        return 1
    return _TIMED_RUNS_A_REVISION if recipe.repro.is_measured else _RUNS_A_REVISION


def _describe_repro(repro: Repro) -> str:
    if repro.command or repro.pytest:
        return shlex.join(repro.command or ["pytest", *repro.pytest])
    return "the build itself" if repro.blame_build else "your judgement"


def _count(plan: Plan, project: Project, planner: Planner) -> None:
    (goods, bad), repository = project.given_ends, project.repository
    if not goods:
        return
    good = min(goods, key=lambda each: len(repository.differing(each.commit, bad.commit)))
    ends = [good.commit, bad.commit]
    if base := repository.merge_base(*ends):
        line = max((repository.line(base, end) for end in ends), key=len)
        plan.commits = sum(len(repository.between(base, end)) for end in ends)
        plan.revisions = math.ceil(math.log2(max(len(line) - 1, 1))) + 2 + (base not in ends)
        if len(line) > 1 and (
            seconds := planner.estimate(CommitRange(RepoLocation(repository), line))
        ):
            plan.compile_seconds = round(seconds, 1)
