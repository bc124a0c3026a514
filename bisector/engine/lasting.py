"""The part of a proof that asks whether a change lasts to the newer end.

A binary search assumes one change, so it may find a bug that was repaired and step over the one
that came later. Three things can show that: runs of later commits, a revert in the history, and a
revert of our own that does not cure the newer end.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import TypeVar

from bisector.engine.axes import Applied, Axis, CommitAxis, apply_around_conflicts
from bisector.engine.dependencies import package_step
from bisector.engine.judge import Judge, Refusal, Remark, Step
from bisector.git.changes import commit_files, dropped_paths
from bisector.model import Grade, Observation, Outcome, Target

# What may be spent on making sure that a change lasts. Nothing but these seconds decides how many
# later commits are run. A repair is noticed if it lasts for an eighth of the axis, or a
# third after a range between two tested commits, which blames nobody. Our own revert notices a
# shorter one, so where that is forbidden the samples lie closer.
_SAMPLING_SECONDS, _FINEST_SHARE, _SHARE_AFTER_RANGE = 20, 1 / 8, 1 / 3
_SHARE_WITHOUT_REVERT = 1 / 64
_SECONDS_WHEN_UNCURED, _MOST_WHEN_UNCURED, _MOST_AFTER_CONFLICT = 60, 32, 8
_MOST_CLEAN_SAMPLES = 8
_MOST_LEEWAY = 32  # positions by which a sample may move to one that is cheaper
_MOST_REVERTS = _MOST_CONTRARY = 2
_MOST_TRACED = 16  # candidates of a range whose reverts are looked for
_CHEAP_REVERT_SECONDS = 10

_Item = TypeVar("_Item")


def why_not_lasting(step: Step, judge: Judge) -> Refusal | None:
    """Sample later revisions and look for reverts, on each axis that led to the step."""
    refusals = (_why_undone(each, step, judge) for each in step.chain())
    refusal = next(filter(None, refusals), None)
    if refusal or step.is_bounded or not step.located.testable.get(step.after):
        return refusal
    return _why_undone_aside(step, step.chain()[0].axis[-1], judge, is_uncured=False)


def _why_undone(step: Step, innermost: Step, judge: Judge) -> Refusal | None:
    axis = step.axis
    # A later run that the step does not explain may be no accident. Those revisions are built.
    if not judge.adds_up:
        tested = (at for at, can_test in step.located.testable.items() if can_test)
        judge.sample(step, [at for at in tested if at > step.after])
        judge.sample(step, _spread(_find_contrary_runs(step, judge), _MOST_CONTRARY))
    if len(axis) > 2 and not _stands_after_samples(
        step, judge, partial(_choose_sample, step, judge)
    ):
        return Refusal(Remark("undone"))
    # The commit that made the change in this repository, wherever it was merged.
    culprit = next(level for level in innermost.levels() if step in level.chain())
    if not (isinstance(axis, CommitAxis) and culprit.may_be_blamed):
        return None
    refusal = _why_reverted(step, culprit, judge)
    return refusal or (_why_dropped(step, culprit, judge) if culprit.is_exact else None)


def _find_contrary_runs(step: Step, judge: Judge) -> list[int]:
    """List later positions that behaved as before the step, on builds which its search ignores."""
    before = Outcome.PASS if step.adds_bug else Outcome.BUG
    return [
        position
        for position, runs in read_tried(step.axis, judge).items()
        if position > step.after and position not in step.located.testable
        if any(seen.outcome is before for seen in runs)
    ]


def read_tried(axis: Axis, judge: Judge) -> dict[int, list[Observation]]:
    tried = {axis.positions.get(seen.revision) for seen in judge.runs.cited()}
    return {at: judge.read(axis[at]) for at in sorted(at for at in tried if at is not None)}


def _stands_after_samples(
    step: Step, judge: Judge, choose: Callable[[Sequence[int]], int | None]
) -> bool:
    sampled: set[int] = set()
    while (located := judge.locate(step.axis, step.located.grade, step.outer)).has(step):
        later = [at for at in {*located.testable, *sampled} if at >= step.after]
        chosen: list[int] = []
        while len(chosen) < judge.runs.width:
            if (position := choose(sorted([*later, *chosen]))) is None:
                break
            chosen.append(position)
        if not chosen:
            return True
        judge.sample(step, chosen)
        sampled.update(chosen)
    return False


def can_sample(judge: Judge) -> bool:
    return judge.probes_within(_SAMPLING_SECONDS) > 0


def _samples_closely(judge: Judge) -> bool:
    """Not with archives: they make probes look cheap, and the commits between them need builds."""
    kinds = map(judge.runs.builder.kind, judge.runs.cited())
    return judge.settings.revert is False and "prebuilt" not in kinds


def _choose_sample(step: Step, judge: Judge, tried: Sequence[int]) -> int | None:
    """Choose the far end if it was taken on trust, and else divide the widest later stretch."""
    size, affordable = len(step.axis), judge.probes_within(_SAMPLING_SECONDS)
    if not affordable:
        return None
    if tried[-1] < size - 1:
        return size - 1
    width, start = max(((stop - start, start) for start, stop in pairwise(tried)), default=(0, 0))
    is_range = step.after - step.before > 1 and not step.cherry_picked
    share = _SHARE_AFTER_RANGE if is_range else _FINEST_SHARE
    # A range that reaches an untestable end has no change to revert either.
    is_close = _samples_closely(judge) or not step.is_bounded
    finest = size * _SHARE_WITHOUT_REVERT if is_close else max(size * share, 2)
    widest = math.ceil(max(finest, (size - step.after) / (affordable + 1)))
    if (pieces := math.ceil(width / widest)) <= 1:
        return None
    middle = start + width * (pieces // 2) // pieces
    leeway = min((middle - start) // 2, _MOST_LEEWAY)
    near = sorted(range(middle - leeway, middle + leeway + 1), key=lambda at: abs(at - middle))
    return (
        judge.runs.planner.cheapest(step.axis, near)
        if isinstance(step.axis, CommitAxis)
        else middle
    )


def _why_reverted(step: Step, culprit: Step, judge: Judge) -> Refusal | None:
    """Run where the history undoes the change. If runs cannot tell, the files do."""
    axis, grade = step.axis, step.located.grade
    assert isinstance(axis, CommitAxis)
    commits = {*_spread(culprit.candidates, _MOST_TRACED), axis.hashes[step.after]}
    reverted = {
        position: (commit, revert)
        for commit in sorted(commits)
        for position, revert in axis.reverts_of(commit).items()
    }
    if not (reverts := sorted(at for at in reverted if not step.before < at <= step.after)):
        return None
    later = [position for position in reverts if position > step.after]
    # An earlier one cannot change the answer, so it is worth only cheap probes.
    worth_running = reverts if judge.probes_within(_SAMPLING_SECONDS) > 3 else later
    for position in filter(None, worth_running[-_MOST_REVERTS:]):
        judge.locate(axis.pair(position - 1, position), grade)
    located = judge.locate(axis, grade, step.outer)
    if not located.has(step):
        return Refusal(Remark("undone"))
    for position in later:
        tested = (at for at, can_test in located.testable.items() if can_test and at >= position)
        stop, (commit, by) = min(tested, default=len(axis) - 1), reverted[position]
        still_shows = located.testable.get(position, False)
        if culprit.is_exact:
            left = _revert(culprit, axis.hashes[position])
            if left.commit or (left.conflicts and still_shows):
                continue
            candidates = axis.candidates(step.after, stop)
            remark = Remark("reverted", commit=culprit.candidates[0], by=by)
        else:
            since = axis.candidates(position - 1, stop)
            if still_shows or since == [by]:  # Then another of the candidates is the cause.
                continue
            candidates = [*culprit.candidates, *since]
            remark = Remark("candidate reverted", commit=commit, by=by)
        # The range clears all later commits, which a lucky run of a flaky repro may not decide.
        if located.testable.get(stop) and not _still_shows_at(stop, step, judge):
            return Refusal(Remark("undone"))
        # A revert on the axis itself has been tried. One on a merged branch has not.
        start = None if by in axis.hashes else by
        return Refusal(remark, True, replace(step, candidates=tuple(candidates)), undone_at=start)
    return None


def _still_shows_at(position: int, step: Step, judge: Judge) -> bool:
    if step.is_bounded and not judge.adds_up:
        pair, confidence = step.axis.pair(step.before, position), judge.settings.confidence
        return bool(judge.compare(pair, step, confidence, needs_fresh_runs=True))
    judge.sample(step, [position])
    return judge.locate(step.axis, step.located.grade, step.outer).has(step)


def _why_dropped(step: Step, culprit: Step, judge: Judge) -> Refusal | None:
    """Check that the merge of a branch has kept what the culprit did on it."""
    axis, merging = step.axis, step.outer
    if not (axis.role == "merge" and merging and isinstance(merging.axis, CommitAxis)):
        return None
    assert isinstance(axis, CommitAxis)
    commit, tip = culprit.candidates[0], axis.hashes[-1]
    merge = next(
        m.merge for m in merging.axis.merged(merging.before, merging.after) if m.tip == tip
    )
    changed, dropped = dropped_paths(axis.repository, commit, tip, merge)
    if not dropped:
        return None
    if dropped != changed and (made := _revert(culprit, merge).commit):
        without = merging.axis.with_made_commit(merge, made)[1]
        if judge.shows(without, merging, Grade.CAREFUL) is False:
            return None  # What the merge has kept is the part that matters.
    # The branch shows the change from that commit on, so runs cannot tell the later ones apart.
    suspects = [*([commit] * (dropped != changed)), *axis.repository.between(commit, tip), merge]
    remark = Remark("dropped", commit=commit, merge=merge, paths=", ".join(sorted(dropped)))
    return Refusal(remark, True, replace(merging, candidates=tuple(suspects)))


def _revert(culprit: Step, onto: str) -> Applied:
    axis = culprit.axis
    assert isinstance(axis, CommitAxis)
    parent, commit = axis.hashes[culprit.after - 1 : culprit.after + 1]
    return apply_around_conflicts(axis.repository, commit, parent, onto, "Reverting it")


def undo_at(
    step: Step, onto: Target, subject: str, *, always_reverts: bool = False, restores: bool = False
) -> tuple[Axis | None, tuple[str, ...]]:
    """Take the bug out of a revision, by reverting the culprit or by applying the fix.

    Returns that revision paired with the result, unless nothing changes, and the files that had to
    stay as they were. It is done in the deepest repository that the revision has too.
    With `always_reverts` a fix is reverted as well, which puts the bug back. With `restores` the
    files are put back whole, so that nothing conflicts and their later changes are lost.
    """
    levels = [level for level in step.levels() if isinstance(level.axis, CommitAxis)]
    for level in reversed(levels):
        axis, base = level.axis, onto.commit
        assert isinstance(axis, CommitAxis)
        if path := axis.location.path:
            repository, base = axis.project.trees.of(onto).repositories.get(path, (None, ""))
            if not (repository and repository.folder == axis.repository.folder):
                continue
        change = level.change
        assert isinstance(change, CommitAxis)
        reverts = level.adds_bug or always_reverts
        with_bug, without = change.hashes[::-1] if reverts else change.hashes
        if change[reverts] == onto:
            return replace(change.between(with_bug, without), bug_is_new=False), ()
        if restores:
            files = dict(axis.repository.changed_files(with_bug, without))
            made, conflicts = Applied(commit_files(axis.repository, base, files, subject))
        else:
            made, conflicts = apply_around_conflicts(
                axis.repository, with_bug, without, base, subject
            )
        pair = made and replace(axis.with_made_commit(base, made, onto), bug_is_new=False)
        return pair or None, conflicts
    return None, ()


def is_revert_cheap(judge: Judge) -> bool:
    """Whether to try a revert that nobody has asked for. It takes a whole, clean build."""
    builder, cited = judge.runs.builder, judge.runs.cited()
    kinds = {builder.kind(seen) for seen in cited}
    is_whole = "slim" not in kinds and kinds != {"prebuilt"}  # Else its cost is not known.
    is_quick = builder.seconds(cited) <= _CHEAP_REVERT_SECONDS
    return is_whole and is_quick and judge.probes_within(_CHEAP_REVERT_SECONDS) >= 2


def try_own_revert(step: Step, judge: Judge) -> bool | Refusal | None:
    """Say whether a revert undoes the step at the newer end. If not, look among later commits."""
    top = step.chain()[0]
    has_later_commits = any(len(each.axis) > 2 for each in step.chain())
    is_wanted = judge.settings.revert is not False and is_revert_cheap(judge)
    # Of several steps in a number, no single revert takes it back to where it was.
    if package_step(step) or (judge.adds_up and len(top.located.changes) > 1):
        return None
    if not (has_later_commits and step.may_be_blamed and (is_wanted or can_sample(judge))):
        return None
    testable = judge.locate(top.axis, top.located.grade).testable
    newest = top.axis[max(at for at in testable if testable[at])]
    # No revert of ours speaks for a branch that was merged after the newest testable commit.
    if not is_wanted or newest != top.axis[-1]:
        refusal = _why_undone_aside(step, top.axis[-1], judge, is_uncured=False)
        if refusal or not is_wanted:
            return refusal
    if newest == step.bounds[1] or not isinstance(step.axis, CommitAxis):
        return True
    # Only a culprit's revert is reported. Any other is needless once every later commit has run.
    is_reported = step.adds_bug and step.is_exact
    if not is_reported and all(map(judge.read, _later_commits(step, newest))):
        return None
    pair, conflicts = undo_at(step, newest, "Reverting it", always_reverts=True)
    shows = judge.shows(pair[1], step, Grade.CAREFUL) if pair else True
    if shows is False:
        return True
    if shows and conflicts:  # What is left of the change in those files may be why.
        pair, _ = undo_at(step, newest, "Restoring its files", always_reverts=True, restores=True)
        shows = judge.shows(pair[1], step, Grade.CAREFUL) if pair else None
    is_uncured = bool(shows)
    for each in step.chain():
        wanted = _choose_later_commits(each, step, judge, is_uncured)
        if not _stands_after_samples(each, judge, partial(_first_untried, wanted)):
            return Refusal(Remark("undone"))
    if not is_uncured:
        return None
    refusal = _why_repair_was_missed(step, judge)
    refusal = refusal or _why_undone_aside(step, newest, judge, is_uncured=True)
    return (
        refusal or _why_repair_may_hide(step, newest, judge) or (False if step.adds_bug else None)
    )


def _why_repair_was_missed(step: Step, judge: Judge) -> Refusal | None:
    """A stale build may keep the bug through its repair, so quick runs cannot rule one out."""
    top = step.chain()[0]
    if top.located.grade is not Grade.QUICK or not judge.runs.builder.may_be_stale:
        return None
    later = _spread(range(top.after + 1, len(top.axis) - 1), _MOST_CLEAN_SAMPLES)
    is_repaired = any(judge.shows(top.axis[at], step, Grade.CAREFUL) is False for at in later)
    return Refusal(Remark("stale build")) if is_repaired else None


def _why_repair_may_hide(step: Step, newest: Target, judge: Judge) -> Refusal | None:
    """The change may have gone and come back where no run can show it."""
    top = step.chain()[0]
    tried, last = read_tried(top.axis, judge), top.axis.positions[newest.key]
    # One that no longer builds is out of the search, whatever its earlier runs showed.
    told = {at for at, runs in tried.items() if any(e.is_usable for e in runs) and runs[-1].ran}
    if not (hidden := [at for at in tried.keys() - told if top.before < at < last]):
        return None
    stop = min(at for at in {*told, last} if at > max(hidden))
    left = replace(top, candidates=tuple(top.axis.candidates(top.before, stop)))
    return Refusal(Remark("uncured", commit=step.bounds[1]), True, left)


def _why_undone_aside(
    step: Step, newest: Target, judge: Judge, *, is_uncured: bool
) -> Refusal | None:
    """A later merge may bring both a repair and a new cause, which no first parent then shows."""
    top, suspects = step.chain()[0], step.levels()[0].candidates
    if not isinstance(axis := top.axis, CommitAxis):
        return None
    later = _later_commits(step, newest)
    aside = [each for each in later if each.key not in axis.positions]
    seconds = _SECONDS_WHEN_UNCURED if is_uncured else _SAMPLING_SECONDS
    may_hide = False
    for target in _spread(aside, min(_MOST_WHEN_UNCURED, judge.probes_within(seconds))):
        # With nothing that points at a repair, only a sign of one is worth a clean build.
        if not is_uncured and judge.shows(target, step, step.located.grade) is not False:
            continue
        shows = judge.shows(target, step, Grade.CAREFUL)
        may_hide |= is_uncured and shows is None
        if shows is False:
            left = (*suspects, *axis.repository.between(target.commit, newest.commit))
            remark = Remark("undone aside", commit=suspects[-1], by=target.commit)
            return Refusal(remark, True, replace(top, candidates=left), undone_at=target.commit)
    if not may_hide:
        return None
    left = (*suspects, *(each.commit for each in reversed(later)))
    return Refusal(Remark("uncured", commit=step.bounds[1]), True, replace(top, candidates=left))


def _later_commits(step: Step, newest: Target) -> list[Target]:
    """List the candidates' descendants up to the newer end, on any branch."""
    axis, suspects = step.chain()[0].axis, step.levels()[0].candidates
    if not isinstance(axis, CommitAxis):
        return []
    span = (newest.commit, f"^{suspects[0]}")
    listed = axis.repository.git("rev-list", "--ancestry-path", *span).split()
    return [axis.location.target(commit) for commit in listed if commit not in suspects]


def _first_untried(wanted: Sequence[int], tried: Sequence[int]) -> int | None:
    return next((position for position in wanted if position not in tried), None)


def _choose_later_commits(step: Step, innermost: Step, judge: Judge, is_uncured: bool) -> list[int]:
    """List those that touch the culprit's files, and if its revert is no cure, the others too."""
    axis, level = step.axis, next(each for each in innermost.levels() if step in each.chain())
    if not (isinstance(axis, CommitAxis) and isinstance(change := level.change, CommitAxis)):
        return []
    paths = axis.repository.changes(change.hashes)[1]
    most = _MOST_WHEN_UNCURED if is_uncured else _MOST_AFTER_CONFLICT
    most = min(
        most, judge.probes_within(_SECONDS_WHEN_UNCURED if is_uncured else _SAMPLING_SECONDS)
    )
    found = axis.touching(step.after, sorted(paths)[:1000])
    touching = list(islice(found, None if is_uncured else 4 * most + 1))
    if not is_uncured and len(touching) > 4 * most:
        return []  # A few commits of a busy file add nothing to the usual samples.
    others = range(step.after + 1, len(axis)) if is_uncured else ()
    return [*_spread(touching, most), *_spread(others, most)]


def _spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    return items[:: math.ceil(len(items) / most)] if items and most else ()
