"""Before any work, finds the issues whose recipe, branches, releases or archives have changed."""

import random
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from packaging.version import InvalidVersion, Version

from bisector.builders.prebuilt import Archives
from bisector.context import Context, Options
from bisector.environment import pip
from bisector.environment.index import list_versions
from bisector.environment.provider import running_python
from bisector.errors import BisectorError, UsageError
from bisector.git import remotes
from bisector.git.names import can_move
from bisector.model import Target
from bisector.progress import Progress
from bisector.recipe.contents import recipe_digest
from bisector.recipe.schema import Recipe, Release, Source
from bisector.report.result import Result
from bisector.report.saving import is_written_up, publish
from bisector.repro.inputs import build_scripts
from bisector.repro.programs import environment_of
from bisector.stopping import Stopped, check_stop, stop_after
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.store.files import digest, file_digest
from bisector.sweep.state import IssueState, answer_digest, load_result

_MOST_FOLLOWED = 50


class Survey:
    def __init__(
        self, cache: Cache, database: Database, out: Path, options: Options, progress: Progress
    ) -> None:
        self.heads = Heads(progress)
        self._cache = cache
        self._database = database
        self._out = out
        self._options = options
        self._progress = progress

    def update(self, entry: IssueState, recipe: Recipe, seconds: float) -> None:
        """Reopen the entry's stages that are out of date. Remotes get `seconds` to answer."""
        entry.title, entry.url = recipe.title, recipe.url
        result = load_result(self._database, entry.issue)
        if result:
            self._restore_write_up(result, recipe)
        self._compare_recipe(entry, recipe)
        if not result:
            _reopen(entry, "it has no result yet", releases=True)
        elif entry.releases_done and self._options.confidence > entry.confidence > 0:
            _reopen(entry, "more confidence is asked for", releases=True)
        elif entry.releases_done and _is_still_broken(result):
            self._look_for_releases(entry, recipe, seconds)
        if not self._options.releases_only:
            if entry.source_done and result:
                self._compare_source(entry, recipe, result, seconds)
            elif entry.is_done:
                entry.reason = "only its releases were asked for before"
        if not recipe.releases:
            entry.releases_done = True
        if not (self._options.releases_only and recipe.releases):
            entry.wants_source = True

    def _compare_recipe(self, entry: IssueState, recipe: Recipe) -> None:
        if (full_digest := _digest_with_build_scripts(recipe)) == entry.recipe_digest:
            return
        releases_digest = recipe_digest(recipe.changed(source=Source(repo=""), build=None))
        if releases_digest != entry.releases_digest:
            entry.releases_done, entry.followed = False, []
        elif self._options.releases_only:
            return  # The releases are unchanged, so keep the fuller answer from source.
        _reopen(entry, "its recipe changed" if entry.recipe_digest else "no sweep has seen it")
        entry.recipe_digest, entry.releases_digest = full_digest, releases_digest
        entry.cut_at = entry.stalled_seconds = 0
        entry.error, entry.wants_source = "", False

    def _compare_source(
        self, entry: IssueState, recipe: Recipe, result: Result, seconds: float
    ) -> None:
        if answer_digest(result) != entry.answer:
            _reopen(entry, "another command replaced its result")
        elif entry.slim_proof and not self._options.slim_proof:
            _reopen(entry, "a proof on whole builds is asked for")
        else:
            heads = self.heads.of(recipe, seconds, main=_is_still_broken(result)) or {}
            if moved := [name for name, head in heads.items() if entry.heads.get(name) != head]:
                _reopen(entry, f"{moved[0]} moved")
            elif recipe.source.prebuilt:
                self._look_for_archives(entry, recipe.source.prebuilt, result, seconds)

    def _look_for_archives(
        self, entry: IssueState, template: str, result: Result, seconds: float
    ) -> None:
        """Reopen a range if a commit of it that never ran has an archive by now."""
        ranges = [each for each in result.findings if each.status == "range"]
        ran = [each for each in result.evidence if each.bugs or each.passes or each.other_failures]
        known = {*entry.archives, *(each.revision for each in ran)}
        waiting = [commit for each in ranges for commit in each.candidates if commit not in known]
        if not waiting:
            return
        random.shuffle(waiting)  # If the time runs out, the next sweep asks for others.
        with (
            suppress(Stopped, BisectorError),
            stop_after(seconds),
            Context(self._cache, self._options, Progress()) as context,
        ):
            archives = Archives(template, context)
            for commit in waiting:
                check_stop()
                if archives.has(Target(commit)):
                    entry.archives = [*entry.archives, commit]
                    _reopen(entry, f"the archive of {commit[:10]} has come")

    def _look_for_releases(self, entry: IssueState, recipe: Recipe, seconds: float) -> None:
        if not (recipe.releases and recipe.releases.follow):
            return
        try:
            with stop_after(seconds), Context(self._cache, self._options, Progress()) as context:
                versions = newer_releases(context, recipe)
        except Stopped:
            # Its Python may have been pruned, and installing that needs a full time slice.
            _reopen(entry, "the look for new releases needs more time", releases=True)
            return
        except BisectorError as error:
            self._progress.warn(f"{entry.issue}: new releases go unseen for now: {error}")
            return
        if new := [version for version in versions if version not in entry.followed]:
            _reopen(entry, f"release {new[-1]} appeared", releases=True)

    def _restore_write_up(self, result: Result, recipe: Recipe) -> None:
        if (result.title, result.url) != (recipe.title, recipe.url):
            result.title, result.url = recipe.title, recipe.url
            self._database.put("result", result.issue, result.model_dump())
        folder = self._out / result.issue
        if not is_written_up(result, folder):
            publish(self._database, result, folder)
            self._progress.say(f"{result.issue}: wrote its write-up again, from the store.")


def _digest_with_build_scripts(recipe: Recipe) -> str:
    """Digest a recipe with the user's files that its build command names, wherever they lie."""
    scripts = build_scripts(recipe) if recipe.build and recipe.build.command else []
    own = recipe_digest(recipe)
    return digest(own, list(map(file_digest, scripts))) if scripts else own


def _reopen(entry: IssueState, reason: str, *, releases: bool = False) -> None:
    entry.reason, entry.source_done = reason, False
    if releases:
        entry.releases_done = False


def _is_still_broken(result: Result) -> bool:
    """Whether the bug is unfixed: at the branch's head, or in the newest testable release."""
    statuses = [each.status for each in result.findings if each.kind == "first-fixed"]
    verdicts = [row.verdict for row in result.releases if row.verdict != "untestable"]
    return "still-broken" in statuses or (verdicts[-1:] == ["bad"] and "found" not in statuses)


class Heads:
    """Resolves branch names, asking each repository only once in a sweep."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._known: dict[str, dict[str, str] | None] = {}

    def of(self, recipe: Recipe, seconds: float, *, main: bool) -> dict[str, str] | None:
        """Map the recipe's revision names to commits, or return None if the remote is silent."""
        source = recipe.source
        names = [*source.good_ends, source.bad, recipe.repro.pytest_revision]
        names += [end for each in (*source.cherry_pick, *source.skip) for end in each.split("..")]
        if main:
            in_clones = ["origin/HEAD", "main", "master"] if remotes.local_path(source.repo) else []
            names += [source.main] if source.main else [*in_clones, "HEAD"]
            names.append(source.newest)
        movable = [name for name in names if name and not re.fullmatch(r"[0-9a-f]{40,}", name)]
        heads = self._list_heads(source.repo, seconds) if movable else {}
        if heads is None:
            return None
        found = {name: _resolve_head(heads, name) for name in movable}
        # Only the history says which commit a date means, and that may change with the day too.
        line = f"{_resolve_head(heads, source.main or 'HEAD')} {datetime.now(UTC).date()}"
        return found | {name: line for name in movable if can_move(name) and not found[name]}

    def _list_heads(self, url: str, seconds: float) -> dict[str, str] | None:
        if url not in self._known:
            self._known[url] = None
            shown = remotes.without_credentials(url)
            try:
                with stop_after(seconds):
                    self._known[url] = remotes.remote_heads(url)
            except BisectorError as error:
                self._progress.warn(f"{error.cause} New commits there go unseen for now.")
            except Stopped:
                self._progress.warn(f"{shown} did not list its branches in time.")
        return self._known[url]


def _resolve_head(heads: dict[str, str], name: str) -> str:
    """Return the head that a name depends on: `main~3` moves when `main` does.

    In a clone the name may also be one of its remote's branches.
    """
    base = re.sub(r"^refs/(heads|tags)/|(@\{|[~^:]).*", "", name)
    base = "HEAD" if base in ("", "@") else base
    spellings = [base, f"refs/remotes/{base}", f"refs/remotes/origin/{base}"]
    if "@{" in name:
        spellings = sorted(heads)  # Only the clone's settings say which branch that is.
        return " ".join(heads[spelling] for spelling in spellings)
    return next((heads[spelling] for spelling in spellings if spelling in heads), "")


def newer_releases(context: Context, recipe: Recipe) -> list[str]:
    """List the versions after the recipe's last that have a wheel for its Python, oldest first.

    For a recipe that takes its versions from the index, this is only the newest one.
    """
    releases = recipe.releases
    assert releases
    if not releases.versions:
        return list_versions(releases.package, releases.find_links)[-1:]
    last = releases.versions[-1]
    package = last.package or releases.package
    python = environment_of(recipe, context.environments, python=True).python or running_python()
    options = ["--no-deps", "--only-binary=:all:", "--refresh", "--resolution=highest"]
    # A nightly is not the release that fixed a bug, unless the recipe itself ends on one.
    options.append(f"--prerelease={'allow' if _is_prerelease(last.version) else 'disallow'}")
    if releases.find_links:
        options += ["--no-index", *(f"--find-links={folder}" for folder in releases.find_links)]
    found: list[str] = []
    # A resolver names only the newest, but it knows the user's mirrors and which wheels fit.
    while len(found) < _MOST_FOLLOWED:
        bounds = f">={last.version},!={last.version}" + (f",<{found[0]}" if found else "")
        try:
            pins = pip.resolve(context.cache, python, [package + bounds], options)
        except UsageError:
            break
        found.insert(0, pins[0].partition("==")[2].strip())
    return found


def _is_prerelease(version: str) -> bool:
    try:
        return Version(version).is_prerelease
    except InvalidVersion:
        return False


def with_releases(recipe: Recipe, versions: list[str]) -> Recipe:
    """Return the recipe with these versions appended to its releases."""
    if not (recipe.releases and recipe.releases.versions and versions):
        return recipe
    listed = recipe.releases.versions
    added = [Release(version=version, package=listed[-1].package) for version in versions]
    return recipe.changed(releases=recipe.releases.changed(versions=[*listed, *added]))
