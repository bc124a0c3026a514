"""Narrow a step to one commit: into the branches that it merges, and the parts that it moves.

All of this runs on the search's quick builds. Only where it clears something does it ask for more.
"""

from dataclasses import replace
from itertools import chain

from bisector.engine.axes import Axis, CommitAxis, Merged, Part, apply_around_conflicts
from bisector.engine.dependencies import PackageAxis, finer_steps, package_step, parts_of
from bisector.engine.judge import LONG_BUILD_SECONDS, Judge, Located, Remark, Step
from bisector.model import Grade, Outcome, Target

# Each merge inside an untestable stretch costs builds to rule out.
_MOST_MERGES = 8
_MOST = 0.5
"""The share of a number's step from which a branch explains it."""


def narrow(step: Step, judge: Judge) -> list[Step]:
    """Return the innermost step, with its candidates. A number may have several inside one."""
    axis = step.axis
    if finer := finer_steps(step, judge):
        return [narrowed for each in finer for narrowed in narrow(each, judge)]
    if isinstance(axis, CommitAxis) and axis.goes_forward(step.before, step.after):
        inner, rest = _enter_branches(step, axis, judge)
    else:  # What is lost on the way back to a fork is no commit's doing.
        candidates = tuple(axis.candidates(step.before, step.after))
        inner, rest = (
            [],
            replace(step, candidates=candidates, may_be_blamed=not isinstance(axis, CommitAxis)),
        )
    if not rest:
        return inner
    return [*inner, *_enter_parts(_try_last_candidate_alone(rest, judge), judge)]


def _enter_branches(step: Step, axis: CommitAxis, judge: Judge) -> tuple[list[Step], Step | None]:
    """Return the steps on merged branches, and this one unless they explain it."""
    grade, after = step.located.grade, axis.hashes[step.after]
    if judge.adds_up:  # That a commit is good says nothing of a part of the change.
        axis = replace(axis, also_good=())
    inner: list[Step] = []
    cleared, remarks = [], []
    merges = axis.merged(step.before, step.after)
    for merged in merges if step.after - step.before == 1 else merges[:_MOST_MERGES]:
        tip = None if judge.adds_up else judge.locate(axis.between(merged.tip, after), grade)
        if tip and tip.verdict == "found":  # The tip lacks the change, so all of it is innocent.
            cleared.append(merged.tip)
            continue
        branch = _search_branch(step, axis, merged, judge)
        if axis.also_good and (shown := branch or tip) and shown.verdict == "all-bad":
            # Runs outrank the user's word, or the merge would be left with the blame.
            axis = replace(axis, also_good=())
            step = step.with_remark("good end shows bug")
            branch = _search_branch(step, axis, merged, judge)
        steps = branch.steps(step) if branch else []
        # A branch may hold most of a number's change, and yet little of it in any one step.
        has_crept = bool(judge.adds_up and branch and branch.size / step.size >= _MOST)
        if bounded := [each for each in steps if each.is_bounded]:
            inner += [narrowed for each in bounded for narrowed in narrow(each, judge)]
            if not judge.adds_up or sum(each.size for each in inner) / step.size >= _MOST:
                return inner, None
        if has_crept and (bounded or not steps):
            remarks.append(Remark("branch creeps", merge=merged.merge))
        elif bounded:
            cleared.append(merged.tip)  # Most of the step is the merge's own.
        elif branch and (commit := _last_clear_commit(branch, steps)):
            cleared.append(commit)
        else:
            remarks.append(_why_not_entered(merged, tip, branch, axis.bug_is_new))
    candidates = tuple(axis.candidates(step.before, step.after, cleared))
    if cleared and candidates == (after,) and not inner:
        remarks.append(Remark("merge itself", merge=after))
    step = replace(step, candidates=candidates, may_be_blamed=True, cleared=tuple(cleared))
    return inner, replace(step, remarks=(*step.remarks, *remarks))


def _search_branch(step: Step, axis: CommitAxis, merged: Merged, judge: Judge) -> Located | None:
    branch = axis.branch(step.before, merged)
    if not branch:
        return None
    located = judge.locate(branch, step.located.grade, step)
    is_quick = judge.may_be_stale and located.grade is Grade.QUICK
    if is_quick and located.verdict == "all-bad":  # The fork's build may be a stale one.
        return judge.locate(branch, Grade.CAREFUL, step)
    return located


def _last_clear_commit(branch: Located, steps: list[Step]) -> str | None:
    """Find the newest commit of a branch that runs show to lack the change."""
    assert isinstance(branch.axis, CommitAxis)
    is_tested = all(branch.testable.get(end) for end in (0, len(branch.axis) - 1))
    if branch.verdict in ("flat", "elsewhere") and is_tested:
        return branch.axis.hashes[-1]
    starts = (step.before for step in steps if branch.testable.get(step.before))
    return next((branch.axis.hashes[start] for start in starts), None)


def _why_not_entered(
    merged: Merged, tip: Located | None, branch: Located | None, bug_is_new: bool
) -> Remark:
    if branch and branch.verdict == "creep":
        return Remark("branch creeps", merge=merged.merge)
    if not tip or tip.verdict == "untestable":
        return Remark("branch untestable", merge=merged.merge)
    return Remark("branch had bug" if bug_is_new else "branch lacked bug", merge=merged.merge)


def _try_last_candidate_alone(step: Step, judge: Judge) -> Step:
    """Decide whether the commit at which the bug first shows has caused it, or only uncovered it.

    The commits before it fail in another way, which may have hidden the bug. So it is suspected
    only if its change, made alone on the last commit that passes, brings the bug as well.
    """
    axis = step.axis
    is_hidden = step.after - step.before > 1 and step.is_bounded and step.adds_bug
    if not (is_hidden and step.may_be_blamed and isinstance(axis, CommitAxis)):
        return step
    passing, parent, last = (axis.hashes[at] for at in (step.before, step.after - 1, step.after))
    hiding = judge.read(axis[step.after - 1])
    is_plain = len(axis.repository.facts(last).parents) == 1
    if not is_plain or {seen.outcome for seen in hiding} != {Outcome.OTHER}:
        return step
    made, conflicts = apply_around_conflicts(
        axis.repository, parent, last, passing, f"Only {last[:10]}"
    )
    if not made or conflicts:
        return step  # Taking its side would bring in the lines of the commits before it.
    alone = axis.with_made_commit(passing, made)
    if not judge.shows(alone[1], step, step.located.grade):
        return step
    facts = {"passing": passing, "first": step.candidates[0], "detail": hiding[-1].detail}
    return replace(step, candidates=(last,), cleared=(), cherry_picked=alone).with_remark(
        "alone", **facts
    )


def _enter_parts(step: Step, judge: Judge) -> list[Step]:
    """Search the versions of the first part whose move alone makes the change."""
    if not step.is_exact or step.cherry_picked:
        return [step]
    for part in chain(parts_of(step, judge), step.axis.look_inside(step.before, step.after)):
        axis = part if isinstance(part, Remark) else _isolate(part, step, judge)
        if isinstance(axis, Remark):
            step = replace(step, remarks=(*step.remarks, axis))
        elif axis:
            located = judge.locate(axis, step.located.grade, step)
            is_quick = judge.may_be_stale and located.grade is Grade.QUICK
            if is_quick and not located.changes and located.verdict != "untestable":
                # The part's move makes the change, so builds that show none are stale.
                located = judge.locate(axis, Grade.CAREFUL, step)
            inner = [narrowed for each in located.steps(step) for narrowed in narrow(each, judge)]
            if exact := [each for each in inner if each.is_exact]:
                return exact
            return [
                replace(
                    step,
                    remarks=(*step.remarks, *(_how_far(each) for each in inner if each.candidates)),
                )
            ]
    return [step]


def _isolate(part: Part, step: Step, judge: Judge) -> Axis | Remark | None:
    """Choose a revision in which moving just this part makes the change. None if it is innocent."""
    if not part.in_after:
        return part.in_before
    if part.is_adapted_to and judge.runs.builder.seconds(judge.runs.cited()) >= LONG_BUILD_SECONDS:
        return Remark("not tried apart", path=part.name)

    def shows(mix: Target, if_innocent: bool) -> bool | None:
        shown = judge.shows(mix, step, step.located.grade)
        # Clearing the part is a claim, which no quick build may decide.
        is_claim = shown is if_innocent or shown is None
        return judge.shows(mix, step, Grade.CAREFUL) if is_claim else shown

    with_new = shows(part.in_before[-1], if_innocent=False)
    if with_new is False:
        return None
    # Code and a part that no longer fit fail too, and then they do so both ways round.
    may_mislead = step.adds_bug and (judge.predicate.counts_any_failure or judge.compares)
    if with_new and not may_mislead:
        return part.in_before
    with_old = shows(part.in_after[0], if_innocent=True)
    is_packages = isinstance(part.in_before, PackageAxis)
    inseparable = Remark("with packages" if is_packages else "inseparable", path=part.name)
    if with_new:
        return inseparable if with_old else part.in_before
    if with_old is None:
        return inseparable
    return None if with_old else part.in_after


def _how_far(inner: Step) -> Remark:
    """Say how far the search of a part has got, where it names nothing."""
    first, last = inner.candidates[0], inner.candidates[-1]
    facts = {
        "path": inner.levels()[-1].part,
        "first": first,
        "last": last,
        "size": len(inner.candidates),
    }
    if package_step(inner):
        return Remark(
            "upstream range" if isinstance(inner.axis, CommitAxis) else "with packages", **facts
        )
    if inner.may_be_blamed:
        return Remark("part narrowed", **facts)
    # The commit that is dropped did the opposite, and is not to blame.
    return Remark("part rolled back", adds_bug=inner.adds_bug, **facts)
