"""Follow a commit that moves a submodule to the submodule's commit that made the change."""

from dataclasses import replace
from posixpath import basename

from bisector.engine.announce import retract
from bisector.engine.confirm import confirm_stored_runs
from bisector.engine.culprit import Culprit
from bisector.engine.loop import Search
from bisector.engine.narrow import narrow
from bisector.engine.verify import SEARCH_GRADES, refuse_unchanged_files, verify
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.model import Outcome, failures_of
from bisector.predicates.failures import overlap
from bisector.search.assessment import Verdict
from bisector.search.priors import is_documentation
from bisector.text import count

_LONG_BUILD_SECONDS = 60


class _Inseparable(Exception):
    """Neither pin of the submodule can be run with the code that goes with the other."""


def narrow_into_submodule(culprit: Culprit, search: Search) -> Culprit:
    """Add the submodule's commit, after the same checks that the outer commit has passed."""
    culprit = _search_submodules(culprit, search)
    if not culprit.in_submodule:
        return culprit
    culprit = replace(culprit, in_submodule=confirm_stored_runs(culprit.in_submodule, search))
    culprit = refuse_unchanged_files(culprit, search)
    if not culprit.commit:
        retract(search)
    return culprit


def _search_submodules(culprit: Culprit, search: Search) -> Culprit:
    """Search the commits of the first submodule whose move alone makes the change."""
    bounds = culprit.bounds
    if not culprit.commit or bounds.hashes != culprit.with_parent.hashes:
        return culprit
    old, new = (search.project.trees.of(bounds[side]).repositories for side in (0, 1))
    for path in sorted(bounds.changes[1] & old.keys() & new.keys()):
        (_, old_pin), (repository, new_pin) = old[path], new[path]
        base = repository.lookup(old_pin) and repository.merge_base(old_pin, new_pin)
        if not base:
            continue  # Another repository has taken its place.
        if _are_builds_long(search) and _adapts_code_to(path, bounds):
            culprit = culprit.with_note(
                f"The commit moves the submodule {path}, and changes code that uses it. Neither "
                "half is likely to build without the other and builds are long, so they were not "
                "tried apart. The cause may lie in either."
            )
            continue
        try:
            location = _isolate(culprit, RepoLocation(repository, path), old_pin, new_pin, search)
        except _Inseparable:
            culprit = culprit.with_note(
                f"The commit also moves the submodule {path}. That cannot be run apart from "
                "its other changes, so the cause may lie in either."
            )
            continue
        if location:
            hashes = repository.line(base, old_pin)[::-1] + repository.line(base, new_pin)[1:]
            commits = CommitRange(location, hashes, culprit.bug_is_new, "submodule", path)
            return _enter(culprit, commits, search)
    return culprit


def _are_builds_long(search: Search) -> bool:
    return any(seen.build_seconds >= _LONG_BUILD_SECONDS for seen in search.runs.cited())


def _adapts_code_to(submodule: str, bounds: CommitRange) -> bool:
    """Whether the commit also changes code whose path or changed lines name the submodule."""
    name = basename(submodule).lower()
    for section in bounds.repository.diff(bounds.hashes[0], bounds.hashes[1]).split(
        "\ndiff --git "
    ):
        header, *rows = section.lower().split("\n")
        path = bounds.location.path_in_checkout(header.rpartition(" b/")[2])
        if path == submodule.lower() or basename(path) == ".gitmodules" or is_documentation(path):
            continue
        if any(name in row for row in rows if row.startswith(("+", "-"))):
            return True
    return False


def _isolate(
    culprit: Culprit, submodule: RepoLocation, old_pin: str, new_pin: str, search: Search
) -> RepoLocation | None:
    """Find an outer revision in which moving just the submodule makes the change.

    Returns None when the submodule is innocent.
    """
    bounds = culprit.bounds
    before, after = bounds[0], bounds[1]
    if len(bounds.changes[1]) == 1:
        return replace(submodule, host=before, known={old_pin: before, new_pin: after})
    in_parent = replace(submodule, host=before, known={old_pin: before})
    in_commit = replace(submodule, host=after, known={new_pin: after})

    def try_moving(location: RepoLocation) -> Verdict:
        pins = CommitRange(location, [old_pin, new_pin], culprit.bug_is_new)
        return search.run(pins, culprit.searched.grade).found.verdict

    forward = try_moving(in_parent)
    if forward == "found":
        # Code and submodule that no longer fit fail too, and then they do so both ways round.
        may_mislead = culprit.bug_is_new and search.runs.predicate.counts_any_failure
        if not may_mislead or try_moving(in_commit) in ("found", "untestable"):
            return in_parent
    elif forward != "untestable":
        return None
    elif (backward := try_moving(in_commit)) != "untestable":
        return in_commit if backward == "found" else None
    raise _Inseparable


def _enter(culprit: Culprit, commits: CommitRange, search: Search) -> Culprit:
    for grade in SEARCH_GRADES[SEARCH_GRADES.index(culprit.searched.grade) :]:
        suspect = narrow(search.run(commits, grade), search)
        if not suspect.candidates:
            return culprit
        if objection := _why_not_named(suspect, culprit, commits, search):
            return culprit.with_note(objection)
        if inner := verify(suspect, search):
            inner = _search_submodules(inner, search)
            confidence = min(culprit.confidence, inner.confidence)
            return replace(culprit, confidence=confidence, in_submodule=inner)
    return culprit.with_note(
        f"The change comes with the submodule {commits.location.path}, where searching and "
        "verifying keep disagreeing."
    )


def _why_not_named(inner: Culprit, outer: Culprit, commits: CommitRange, search: Search) -> str:
    path, first, last = commits.location.path, inner.candidates[0][:10], inner.candidates[-1][:10]
    which = first
    if len(inner.candidates) > 1:
        which = f"one of {count(len(inner.candidates), 'commit')}, {first} to {last}"
    if not _fails_alike(outer.bounds, inner.bounds, commits, search):
        return f"The runs change in the submodule {path} at {which}, but fail in another way."
    if commits.repository.is_ancestor(inner.candidates[-1], commits.hashes[0]):
        # The commit that is dropped did the opposite, and is not to blame.
        did = "kept the bug away" if outer.bug_is_new else "brought the bug"
        return f"The commit takes the submodule {path} back to before {which}, which {did}."
    if not inner.commit:
        return f"The change comes with the submodule {path}. Runs narrow it down to {which}."
    return ""


def _fails_alike(outer: CommitRange, inner: CommitRange, line: CommitRange, search: Search) -> bool:
    """Whether the runs in a submodule show the bug, and not another failure or a mere misfit."""
    runs, predicate = search.runs, search.runs.predicate
    if predicate.tells_symptoms_apart:
        # A symptom may change along the line, so it is the line's end that must be like the commit.
        real, mixed = (
            [seen for seen in runs.of(each.bad_end) if seen.outcome is Outcome.BUG]
            for each in (outer, line)
        )
        return bool(real and mixed) and predicate.have_same_symptom(real[-1], mixed[-1])
    if not predicate.counts_any_failure:
        return True
    outside, inside = (failures_of(runs.of(each.bad_end)) for each in (outer, inner))
    # A mix of commits that nobody ever made has more ways to fail, so it must match exactly.
    is_mix = len(outer.changes[1]) > 1
    return not outside.isdisjoint(inside) if is_mix else overlap(inside, outside)
