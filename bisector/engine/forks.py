"""Choose the commits to search, also when the two ends lie on different branches."""

from bisector.engine.answer import Ends
from bisector.engine.axes import CommitAxis
from bisector.engine.judge import Judge, Located
from bisector.git.project import Project
from bisector.git.ranges import RepoLocation
from bisector.model import Grade, Kind


def choose_axes(ends: Ends, project: Project, judge: Judge, grade: Grade) -> list[CommitAxis]:
    """Return the first-parent line on which the change lies. A number may change on two."""
    base = project.merge_base(ends.good, ends.bad)
    sides = find_sides(ends, project, judge, grade)
    if isinstance(sides, CommitAxis):
        return [sides]
    return [
        _from_base(ends, base, kind, project)
        for kind in (sides if ends.accepts_either_kind else [ends.kind])
    ]


def find_sides(ends: Ends, project: Project, judge: Judge, grade: Grade) -> list[Kind] | CommitAxis:
    """Tell whether the bug came on the way to the bad end, or went on the way to the good one.

    Where the runs cannot tell, this returns the axis across the fork.
    """
    base = project.merge_base(ends.good, ends.bad)
    if base in (ends.good.commit, ends.bad.commit):
        return ["first-bad" if base == ends.good.commit else "first-fixed"]
    if _is_on_expected_side(ends, _from_base(ends, base, ends.kind, project), judge, grade):
        return [ends.kind]
    fork = _search_fork(ends.good.commit, base, ends.bad.commit, project, judge, grade)
    assert isinstance(fork.axis, CommitAxis)
    at = fork.axis.positions.get(base)
    if at is None or not fork.changes or any(c.before < at < c.after for c in fork.changes):
        return fork.axis
    kinds: list[Kind] = ["first-bad" if c.before >= at else "first-fixed" for c in fork.changes]
    return sorted(set(kinds))


def _from_base(ends: Ends, base: str, kind: Kind, project: Project) -> CommitAxis:
    is_end = base in (ends.good.commit, ends.bad.commit)
    tip = ends.bad if kind == "first-bad" else ends.good
    return CommitAxis(
        RepoLocation(project.repository),
        project.repository.line(base, tip.commit),
        bug_is_new=kind == "first-bad",
        role="line" if is_end else "branch",
        label="the first-parent line" if is_end else f"from the merge base to {tip.name}",
        has_given_ends=is_end,
        project=project,
        vouched_ends=frozenset([base, tip.commit]).difference(ends.doubted),
        also_good=ends.also_good if kind == "first-bad" else (),
    )


def _is_on_expected_side(ends: Ends, axis: CommitAxis, judge: Judge, grade: Grade) -> bool:
    """Search the likelier side at once, where that saves building the ends and the merge base.

    A change that is found there is real, whatever those three would have shown.
    """
    if not judge.runs.builder.compiles or grade is not Grade.QUICK or judge.compares:
        return False
    # The bad end is not on the way to a fix. Only the fork can tell whether its bug came later on
    # its own branch.
    needs_fork = ends.accepts_either_kind or judge.predicate.counts_any_failure
    if ends.kind == "first-fixed" and needs_fork:
        return False
    if any(step.is_bounded for step in judge.locate(axis, grade).steps()):
        return True
    del judge.trail[axis.role, axis.label]
    return False


def _search_fork(
    good: str, base: str, bad: str, project: Project, judge: Judge, grade: Grade
) -> Located:
    """Run the merge base, which alone tells the side if it and both ends can be tested."""
    repository = project.repository
    location = RepoLocation(repository)
    three = CommitAxis(
        location, [good, base, bad], has_given_ends=True, crosses_fork=True, project=project
    )
    fork = judge.locate(three, grade)
    if fork.verdict == "found" or all(fork.testable.values()):
        return fork
    hashes = repository.line(base, good)[::-1] + repository.line(base, bad)[1:]
    label = "through the fork of the two ends"
    whole = CommitAxis(location, hashes, True, "branch", label, crosses_fork=True, project=project)
    return judge.locate(whole, grade)
