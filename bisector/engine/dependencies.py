"""Search the dependencies: which package, which of its releases, and which of its commits.

The code stays fixed. From the set of versions that works, packages are moved one after another to
their versions in the set that fails, and the installer adds whatever must move with them. A step
on that axis is split until it is one release, and then entered like a submodule.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Self

from bisector.engine.axes import Axis, CommitAxis, Part, TargetAxis
from bisector.engine.judge import Judge, Remark, Step
from bisector.engine.runs import tally
from bisector.environment.installer import NoSolution
from bisector.errors import UsageError
from bisector.git.names import is_date, moment_of
from bisector.git.project import NamedCommit, Project
from bisector.git.ranges import RepoLocation
from bisector.model import Grade, Held, Move, Target, Upstream

if TYPE_CHECKING:
    from bisector.dependencies.installs import Installs

_MOST_TRIED_ALONE = 8
_MOST_MEMBERS = 3
_MOST_SPLITS = 12


@dataclass(frozen=True, eq=False)
class PackageAxis(TargetAxis):
    """One revision with ever more packages moved, or with one package's releases."""

    installs: "Installs" = field(kw_only=True)
    project: Project = field(kw_only=True)
    base: Target = field(kw_only=True)
    """The revision, held at the first set of versions."""
    is_by_date: bool = field(kw_only=True)
    """Whether the versions have moved by themselves, so that no commit is to blame."""

    def changes(self, before: int, after: int) -> list[Move]:
        """List what differs between two positions, the package that has pulled the others first."""
        held = self[after].held
        moved = [move.name for move in held.moves[-1:]] if held else []
        changes = self.installs.changes(self[before], self[after])
        return sorted(changes, key=lambda move: (not move.is_of_version, move.name not in moved))

    def candidates(self, before: int, after: int) -> list[str]:
        with suppress(NoSolution):
            if after - before == 1 and not self.changes(before, after):
                return []
        return super().candidates(before, after)

    def through(self, before: Target, groups: Sequence[Sequence[Move]], after: Target) -> Self:
        """Make the axis that goes from one set to another, by way of these groups of moves."""
        held = self.base.held
        assert held
        assert held.start
        moves = [move for move in self.installs.changes(held.start, before) if move.is_of_version]
        targets = [before]
        for group in groups:
            moves = _followed_by(moves, group)
            targets.append(replace(self.base, held=replace(held, moves=tuple(moves))))
        return replace(self, targets=[*targets, after])


def _followed_by(moves: list[Move], further: Sequence[Move]) -> list[Move]:
    for move in further:
        earlier = next((m for m in moves if m[:2] == move[:2] and m.after == move.before), move)
        moves = [*(m for m in moves if m != earlier), move._replace(before=earlier.before)]
    return moves


@dataclass(frozen=True, eq=False)
class _UpstreamLocation(RepoLocation):
    def target(self, commit: str) -> Target:
        assert self.host
        assert self.host.held
        assert self.host.held.upstream
        upstream = self.host.held.upstream._replace(commit=commit)
        return replace(self.host, held=replace(self.host.held, upstream=upstream))


@dataclass(frozen=True, eq=False)
class UpstreamAxis(CommitAxis):
    """Commits of a package's repository, each built and installed in place of its release."""

    def with_made_commit(self, base: str, made: str, host: Target | None = None) -> Self:
        return self.between(base, made)

    def look_inside(self, before: int, after: int) -> Iterator[Part]:
        return iter(())


def is_by_date(step: Step) -> bool:
    """Whether a step lies among releases that no commit has asked for."""
    return any(isinstance(each.axis, PackageAxis) and each.axis.is_by_date for each in step.chain())


def package_step(step: Step) -> Step | None:
    """Return the finest step between versions that led to this one, if any did."""
    return next((s for s in reversed(step.chain()) if isinstance(s.axis, PackageAxis)), None)


def own_step(step: Step) -> Step:
    """Return the innermost step that is not among the dependencies, or else the outermost."""
    own = takewhile(lambda each: not isinstance(each.axis, PackageAxis), step.chain())
    return [step.chain()[0], *own][-1]


# From a commit to its dependencies


def on_equal_dependencies(pair: Axis, judge: Judge) -> Iterator[Axis]:
    """Yield the pair with both sides resolved at the later one's date, and then at the other's."""
    installs = judge.runs.builder.installs
    if not installs or pair[0].held or pair[1].held:
        yield pair
        return
    for sides in (
        (_as_of(pair[0], pair[1], installs), pair[1]),
        (pair[0], _as_of(pair[1], pair[0], installs)),
    ):
        yield pair if sides == (pair[0], pair[1]) else TargetAxis(sides, pair.bug_is_new)


def _as_of(target: Target, other: Target, installs: "Installs") -> Target:
    """Give a revision the date and the interpreter of another, if that changes what it gets."""
    held = Held(installs.date_of(other.commit).isoformat(), installs.runtime_of(other))
    moved = replace(target, held=held)
    with suppress(NoSolution):
        if installs.key(moved) == installs.key(target):
            return target
    return moved


def parts_of(step: Step, judge: Judge) -> Iterator[Part | Remark]:
    """Yield what an exact step moves among the dependencies, or why that cannot be entered."""
    axis, installs = step.axis, judge.runs.builder.installs
    if isinstance(axis, PackageAxis):
        moves = [move for move in axis.changes(step.before, step.after) if move.is_of_version]
        for move in moves[:_MOST_MEMBERS]:
            yield _enter_repository(step, axis, move, judge)
    elif installs and isinstance(axis, CommitAxis) and not isinstance(axis, UpstreamAxis):
        before, after = step.bounds
        date, runtime = installs.date_of(after.commit), installs.runtime_of(after)
        own_date = Held(installs.date_of(before.commit).isoformat(), runtime)
        old = before if installs.runtime_of(before) == runtime else replace(before, held=own_date)
        redated = _as_of(before, after, installs)
        held = Held(date.isoformat(), runtime)
        # First what came out between the two commits, and then what the later one changes.
        for start, end, by_date in ((old, redated, True), (redated, after, False)):
            with suppress(NoSolution):
                if any(move.is_of_version for move in installs.changes(start, end)):
                    sides = (
                        _package_axis(code, start, end, held, installs, axis.project, by_date)
                        for code in (before, after)
                    )
                    in_before, in_after = (replace(s, bug_is_new=step.adds_bug) for s in sides)
                    yield Part("", in_before, in_after)


def _package_axis(
    code: Target,
    start: Target,
    end: Target,
    held: Held,
    installs: "Installs",
    project: Project,
    by_date: bool,
) -> PackageAxis:
    """Make the axis on which one revision's code goes from a target's versions to another's."""

    def with_versions_of(other: Target) -> Target:
        is_own = replace(other, held=None) == code
        return other if is_own else replace(code, held=replace(held, start=other))

    base = replace(code, held=replace(held, start=start))
    axis = PackageAxis(
        [], role="packages", installs=installs, project=project, base=base, is_by_date=by_date
    )
    groups = [[move] for move in installs.changes(start, end) if move.is_of_version]
    targets = axis.through(start, groups[:-1], end).targets[1:-1]
    return replace(axis, targets=[with_versions_of(start), *targets, with_versions_of(end)])


# From many packages to one release


def finer_steps(step: Step, judge: Judge) -> list[Step]:
    """Split a step between two sets of versions. Nothing, if it is as small as it can be."""
    axis = step.axis
    if not (isinstance(axis, PackageAxis) and step.is_bounded):
        return []

    def identify(each: Step) -> list[str]:
        return [axis.installs.key(target) for target in each.bounds]

    known = [identify(each) for each in step.chain() if isinstance(each.axis, PackageAxis)]
    for finer in _finer_axes(step, axis) if len(known) < _MOST_SPLITS else ():
        steps = judge.locate(finer, step.located.grade, step).steps(step)
        if steps and all(each.is_bounded and identify(each) not in known for each in steps):
            return steps
    if step.after - step.before == 1:
        return []
    # Nothing between them can be tested, so all of it moves together.
    return judge.locate(axis.only([step.before, step.after]), step.located.grade, step).steps(step)


def _finer_axes(step: Step, axis: PackageAxis) -> Iterator[PackageAxis]:
    before, after = step.bounds
    moves = [move for move in axis.installs.changes(before, after) if move.is_of_version]
    if step.after - step.before > 1 and len(moves) > 2:
        # The first move broke something else, which the last one may be what mends.
        first, *others, last = moves
        yield axis.through(before, [[first, last], *([move] for move in others[:-1])], after)
    groups = [[move] for move in moves[:_MOST_TRIED_ALONE]] if moves[1:] else []
    halves = [moves[: len(moves) // 2], moves[len(moves) // 2 :]] if moves[3:] else []
    for group in [*halves, *groups]:
        finer = axis.through(before, [group], after)
        with suppress(NoSolution):
            if len({axis.installs.key(target) for target in finer.targets}) == 3:
                yield finer
    for move in moves[:_MOST_MEMBERS]:
        versions = [move.before, *(each.version for each in axis.installs.between(move))]
        steps = [[move._replace(before=a, after=b)] for a, b in pairwise(versions)]
        if steps:
            yield axis.through(before, steps, after)


# From a release to a commit


def _enter_repository(step: Step, axis: PackageAxis, move: Move, judge: Judge) -> Part | Remark:
    """Go on between the two releases' tags, if builds of those behave as the releases do."""
    try:
        repository, old, new = axis.installs.find_tags(move, axis.installs.runtime_of(step.bad))
    except NoSolution as error:
        return Remark("no upstream", name=move.name, reason=error)
    base = repository.merge_base(old, new)
    hashes = repository.line(base, old)[::-1] + repository.line(base, new)[1:]
    reason = "both releases come from one commit"
    # The other packages stay as they are, so the same ones must do for both tags.
    for host, version in ((step.bounds[1], move.after), (step.bounds[0], move.before)):
        upstream = Upstream(move.ecosystem, move.name, version, repository.url, new)
        held = replace(host.held or Held(), upstream=upstream)
        location = _UpstreamLocation(repository, host=replace(host, held=held))
        commits = UpstreamAxis(
            location, hashes, step.adds_bug, "dependency", move.name, project=axis.project
        )
        if hashes[1:] and not (reason := _why_unlike_releases(commits, move, step, judge)):
            return Part(move.name, commits)
        if len(axis.changes(step.before, step.after)) == 1:
            break
    return Remark("no upstream", name=move.name, reason=reason)


def _why_unlike_releases(commits: Axis, move: Move, step: Step, judge: Judge) -> str:
    for tag, version, is_after in (
        (commits[-1], move.after, True),
        (commits[0], move.before, False),
    ):
        shows = judge.shows(tag, step, step.located.grade)
        if shows is None:
            detail = "".join(seen.detail for seen in judge.read(tag)[-1:])
            return f"a build of the tag of {version} cannot be tested: `{detail}`"
        if shows != is_after:
            return f"a build of the tag of {version} does not behave as that release does"
    return ""


# With the code held still


def releases_since(
    bad: NamedCommit, project: Project, judge: Judge
) -> tuple[NamedCommit, PackageAxis]:
    """Make the axis from the versions of a date or a revision to those that `bad` gets today."""
    installs = judge.runs.builder.installs
    assert installs
    code, good = Target(bad.commit), next(iter(project.good_names), None)
    if good and is_date(good) and good not in project.repository.names():
        named = NamedCommit(good, bad.commit)
        start = replace(
            code, held=Held(moment_of(good, project.repository.git).isoformat(), is_unlocked=True)
        )
    else:
        named = project.resolve(good) if good else bad
        start = Target(named.commit)
    axes, failure = [], None
    for old, new, held in _list_ends(start, code, installs):
        try:
            if not installs.changes(old, new):
                continue
        except NoSolution as error:
            failure = failure or error
            continue
        axes.append(axis := _package_axis(code, old, new, held, installs, project, True))
        if _run(axis[0], judge) == (True, False) and (judge.compares or _run(axis[-1], judge)[1]):
            return named, axis
    if axes:  # The search says what is wrong with its ends, or finds that the repro is flaky.
        return named, max(axes, key=lambda axis: _run(axis[0], judge)[0])
    if failure:
        raise UsageError(
            f"The dependencies cannot be resolved both as of {named.name} and today: {failure}",
            "A release may have been yanked or deleted. Try another `--good`.",
        )
    raise _nothing_to_search(named, start, installs)


def _list_ends(
    start: Target, code: Target, installs: "Installs"
) -> Iterator[tuple[Target, Target, Held]]:
    """Yield the ends to try: on today's Python or an old one, with the lock file or without."""
    today = datetime.combine(datetime.now(UTC), time.max, UTC).isoformat()
    runtimes = (installs.runtime_of(each) for each in (replace(code, held=Held(today)), start))
    tried = set()
    for runtime in runtimes:
        old = replace(start, held=replace(start.held or Held(), runtime=runtime))
        for is_unlocked in (False, True) if runtime not in tried else ():
            tried.add(runtime)
            new = replace(code, held=Held(today, runtime, is_unlocked))
            yield old, new, Held(today, runtime)


def _run(target: Target, judge: Judge) -> tuple[bool, bool]:
    """Say whether a target has passed, and whether it has failed. It is run if it never was."""
    if not judge.runs.of(target):
        judge.runs.run_once(target, Grade.QUICK, judge.read)
    counted = tally(judge.runs.of(target))
    return bool(counted.passes), bool(counted.bugs)


def _nothing_to_search(good: NamedCommit, start: Target, installs: "Installs") -> UsageError:
    resolutions = installs.resolve(start)
    packages = [(kind, name) for kind, each in resolutions.items() for name, _ in each.packages]
    if not packages:
        return UsageError(
            "The project declares no dependencies that bisector can install.",
            "It reads pyproject.toml, setup.py, requirements files and package.json, at the root.",
        )
    undated = [name for each in resolutions.values() for name in each.undated]
    if undated or not any(each.time for each in installs.releases(*packages[0])):
        return UsageError(
            f"The package index gives no dates for {(undated or packages[0][1:])[0]}, so the "
            "releases cannot be searched by date.",
            "Give `--good` a revision whose lock file works, or an index with upload times.",
        )
    return UsageError(
        f"The dependencies are the same today as they were at {good.name}.",
        "Give `--good` an earlier date. If a bad release has since been yanked or deleted, it is "
        "no longer installed.",
    )
