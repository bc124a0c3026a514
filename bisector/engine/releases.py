"""Run the repro on the published releases, and tell where it changes between them."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from packaging.utils import canonicalize_version

from bisector.builders.wheel import tag_of
from bisector.context import Options
from bisector.engine.confirm import confirm
from bisector.engine.observations import tally
from bisector.engine.runs import Runs
from bisector.model import Grade, Kind, Outcome, Target, failures_of
from bisector.progress import Progress
from bisector.recipe.schema import Recipe, Release, Releases
from bisector.report.result import End, Finding, ReleaseRow
from bisector.search.releases import next_release
from bisector.search.verdicts import next_to_run, verdicts
from bisector.stopping import check_stop
from bisector.text import count

_NONE_TESTED = "No release could be tested. The table of releases says why."
_MOST_TRIED_WHOLE = 6


def run_releases(
    releases: Releases, recipe: Recipe, runs: Runs, options: Options, progress: Progress
) -> None:
    """Run releases until each has a verdict with the wanted confidence.

    All that a recipe lists are tried. Those from the index are searched, if there are many.
    """
    targets = [_target(releases, release) for release in releases.versions]
    is_listed = bool(recipe.releases and recipe.releases.versions)
    is_searched = not is_listed and len(targets) > _MOST_TRIED_WHOLE
    chosen = _find_hinted(releases, recipe) if is_searched else list(range(len(targets)))
    for index in chosen:
        check_stop()
        runs.settings_key(targets[index])  # This installs it, so a broken index shows early.
    looks_for_fix = bool(recipe.source.good or not recipe.source.bad)
    while True:
        tried = [targets[index] for index in chosen]
        for target in tried:
            runs.cite(target)
        if not is_listed:
            _want_newest_failure(tried, runs, recipe.hints.versions)
        tallies = [tally(runs.of(target)) for target in tried]
        unrun = [at for at, target in enumerate(tried) if not runs.of(target)]
        if is_searched and not unrun:
            states = dict(zip(chosen, verdicts(tallies) if tried else [], strict=True))
            further = next_release(states, len(targets), looks_for_fix=looks_for_fix)
            if further is not None:
                chosen = sorted([*chosen, further])
                continue
        at = next_to_run(tallies, options.confidence, steady=recipe.search.steady)
        if is_searched and unrun:
            at = unrun[0]
        if at is None:
            break
        if earlier := len(runs.of(tried[at])):
            progress.working(f"Running {tried[at]} again (run {earlier + 1})")
        elif is_searched:
            progress.working(f"Running {tried[at]}")
        else:
            progress.working(f"Running {tried[at]}", len(tried) - len(unrun) + 1, len(tried))
        runs.run_once(tried[at], Grade.QUICK)
    if options.confirms_stored_runs:
        _confirm_deciding(tried, runs)


def _find_hinted(releases: Releases, recipe: Recipe) -> list[int]:
    """Return the positions of the releases to start with: the hinted ones, and the newest."""
    hinted = set(map(canonicalize_version, recipe.hints.versions))
    versions = [canonicalize_version(release.version) for release in releases.versions]
    return [at for at, version in enumerate(versions) if version in (*hinted, versions[-1])]


def _want_newest_failure(targets: list[Target], runs: Runs, hinted: list[str]) -> None:
    """Count only failures like the newest one, among the hinted releases if any of those fails.

    Other releases may lack what the repro uses.
    """
    targets = sorted(targets, key=lambda each: bool(each.release and each.release[1] in hinted))
    runs.wanted_failures = set()
    if runs.predicate.counts_any_failure:
        failures = (failures_of(runs.of(target)) for target in reversed(targets))
        runs.wanted_failures = next(filter(None, failures), set())


def _confirm_deciding(targets: list[Target], runs: Runs) -> None:
    """Rerun the releases beside each change of verdict, or else the first and the last."""
    stored = [runs.of(target) for target in targets]
    states = verdicts([tally(each) for each in stored])
    tested = [index for index, state in enumerate(states) if state != "untestable"]
    changes = [(old, new) for old, new in pairwise(tested) if states[old] != states[new]]
    deciding = {index for change in changes for index in change} or {*tested[:1], *tested[-1:]}
    fresh = {seen.revision for seen in runs.log.fresh}
    for index in sorted(deciding):
        if targets[index].key not in fresh:
            rerun = partial(runs.run_once, targets[index], Grade.QUICK)
            confirm(stored[index], rerun, stored, is_bad=states[index] == "bad")


def release_rows(
    releases: Releases, runs: Runs, commit_of: Callable[[Target], str | None]
) -> list[ReleaseRow]:
    """Make a row for each release that has been tried."""
    reached = [each for each in releases.versions if runs.is_cited(_target(releases, each))]
    targets = [_target(releases, release) for release in reached]
    states = verdicts([tally(runs.of(target)) for target in targets]) if targets else []
    rows, previous = [], -1
    for release, target, verdict in zip(reached, targets, states, strict=True):
        if not (observations := runs.of(target)):
            continue
        counted = tally(observations)
        if verdict == "bad":
            failed = [seen for seen in observations if seen.outcome is Outcome.BUG]
        else:
            failed = [seen for seen in observations if not seen.is_usable]
        details = [seen.detail for seen in failed]
        usual = max(details, key=details.count, default="")
        position = releases.versions.index(release)
        rows.append(
            ReleaseRow(
                version=release.version,
                verdict=verdict,
                runs=counted.usable + counted.other,
                failures=counted.bugs,
                package=release.package or releases.package,
                tag=tag_of(releases, release),
                commit=commit_of(target),
                detail=runs.failure_as_printed([seen for seen in failed if seen.detail == usual]),
                untried_before=position - previous - 1,
            )
        )
        previous = position
    return rows


def summarize_releases(rows: list[ReleaseRow], confidence: float) -> list[Finding]:
    """Make one finding for where the bug came, and one for where it went."""
    tested = [row for row in rows if row.verdict != "untestable"]
    if not tested:
        return [Finding(kind="first-bad", status="unfinished", advice=[_NONE_TESTED])]
    first, last = tested[0], tested[-1]
    if all(row.verdict == "good" for row in tested):
        ends = {"good": _end(first), "bad": _end(last)}
        finding = Finding(kind="first-bad", status="not-reproduced", confidence=confidence, **ends)
        if untried := sum(row.untried_before for row in rows):
            finding.notes.append(
                f"That leaves {count(untried, 'release')} untried. If you know one that has the "
                "bug, give its tag as --bad."
            )
        return [finding]
    changes = [(old, new) for old, new in pairwise(tested) if old.verdict != new.verdict]

    def between(kind: Kind, good: ReleaseRow, bad: ReleaseRow) -> Finding:
        finding = Finding(kind=kind, status="range", good=_end(good), bad=_end(bad))
        finding.confidence = confidence
        finding.failure, finding.failure_rate = bad.detail, bad.failures / bad.runs
        return finding

    if first.verdict == "good":
        came = between("first-bad", *changes[0])
    else:
        came = Finding(kind="first-bad", status="no-difference", bad=_end(first))
        came.failure = first.detail
        came.notes.append(f"The bug is already in {first.version}, the oldest release tested.")
        came.advice.append("List older releases, or give --good an older revision.")
    if last.verdict == "good":
        went = between("first-fixed", *reversed(changes[-1]))
    else:
        went = Finding(kind="first-fixed", status="still-broken", bad=_end(last))
        went.confidence = confidence
    if len(changes) > 2 or (len(changes) == 2 and first.verdict == "bad"):
        came.notes.append("The bug came and went more than once. This is where it first appears.")
    return [came, went]


def _target(releases: Releases, release: Release) -> Target:
    return Target(release=(release.package or releases.package, release.version))


def _end(row: ReleaseRow) -> End:
    return End(name=row.version, commit=row.commit)
