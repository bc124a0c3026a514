"""Prove a step. Nothing is named, and nothing is cleared, without a `Proof`.

A proof has four parts, and only `prove` makes one:

- It lasts. Neither a run nor a revert in the history shows the change undone before the end
  (`lasting.py`).
- It differs. Fresh runs of the two sides differ, on clean builds and under equal conditions.
- It is not our doing. The failing side met no refusal or kill that the passing runs did not, and
  neither side owes its outcome to other runs beside it.
- It is this bug. It fails as the bad end does, which takes a signature or a run of that end.

A part that fails gives a `Refusal`, which sends the search on or leaves a range.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bisector.builders.base import BuildKind
from bisector.diagnosis.failures import are_alike, failure_of
from bisector.engine.axes import Axis, CommitAxis
from bisector.engine.dependencies import on_equal_dependencies
from bisector.engine.judge import Difference, Judge, Located, Refusal, Remark, Step
from bisector.engine.lasting import read_tried, try_own_revert, why_not_lasting
from bisector.git.changes import commit_files
from bisector.model import Grade, Observation, Obstacle, Outcome, Target
from bisector.search.priors import is_documentation

_MOST_HIDDEN_CAUSES = 3

_UNEQUAL: dict[str, Callable[[Observation], object]] = {
    "unequal files": lambda seen: seen.left_out,
    "unequal tools": lambda seen: seen.toolchain,
}
"""The conditions that refuse a name if the two sides differ in them.

So does the key of their settings. Patches do not: which ones fit follows from the commit's files.
"""


@dataclass(frozen=True, eq=False)
class Proof:
    step: Step
    difference: Difference
    confidence: float
    build: BuildKind
    """What the two sides were compared on."""
    remarks: tuple[Remark, ...]


def prove(step: Step, judge: Judge, *, needs_fresh_runs: bool = True) -> Proof | Refusal:
    """Prove a step that the search's runs have made suspect, or a pair that is chosen otherwise."""
    outcome = _check_parts(step, judge, needs_fresh_runs)
    if (isinstance(outcome, Refusal) and not outcome.is_final) or judge.knows_bug():
        return outcome
    has_failed = any(seen.is_usable for seen in judge.read(step.bad))
    return _leave_range_to_bad_end(step, outcome, judge) if has_failed else outcome


def _check_parts(step: Step, judge: Judge, needs_fresh_runs: bool) -> Proof | Refusal:
    if refusal := why_untestable(step.located, range(step.before, step.after + 1), judge):
        return refusal
    if not step.is_bounded:
        refusal = _why_bound_is_stale(step, judge) or why_not_lasting(step, judge)
        return refusal or Refusal(Remark("unbounded"), is_final=True)
    if (not_lasting := why_not_lasting(step, judge)) and not not_lasting.is_final:
        return not_lasting
    # The range that a final refusal leaves begins at this step, so the step must be real.
    compared = _compare(step, judge, needs_fresh_runs)
    if isinstance(compared, Refusal) and not compared.is_final:
        return compared
    if not_lasting:
        return not_lasting
    if isinstance(compared, Refusal):
        return compared
    difference, remarks = compared
    remarks += judge.confirm(step.located, step) if needs_fresh_runs else []
    judge.repeat_alone(step.bad)
    judge.pass_alone(step.good, difference.good)
    if refusal := _why_our_doing(step, difference, judge):
        return refusal
    is_cured = try_own_revert(step, judge)
    if isinstance(is_cured, Refusal):
        return is_cured
    if refusal := judge.why_not_the_bug(step, is_cured=is_cured):
        return refusal
    build = judge.runs.builder.kind(difference.bad[-1])
    return Proof(step, difference, difference.confidence, build, tuple(remarks))


def as_step(pair: Axis, like: Step) -> Step:
    """Make the step that a pair should show, for `prove` to check."""
    located = replace(like.located, axis=pair, testable={0: True, 1: True}, changes=(), remarks=())
    size = like.size if pair.bug_is_new == like.axis.bug_is_new else -like.size
    adds_bug = (pair.bug_is_new == like.axis.bug_is_new) == like.adds_bug
    return Step(
        located, 0, 1, adds_bug, like.confidence, size, None, (pair[1].key,), may_be_blamed=True
    )


def why_untestable(located: Located, positions: Sequence[int], judge: Judge) -> Refusal | None:
    """Check that no quick build is why these positions cannot be tested."""
    if not (judge.may_be_stale and located.grade is Grade.QUICK):
        return None
    hidden = [located.axis[at] for at, can_test in located.testable.items() if not can_test]
    failed = (judge.read(target)[-1] for target in hidden)
    by_cause = {
        s.detail: s for s in failed if s.ran and located.axis.positions[s.revision] in positions
    }
    for seen in list(by_cause.values())[:_MOST_HIDDEN_CAUSES]:
        target = Target.from_key(seen.revision)
        _ensure_clean_run(target, judge)
        if any(each.is_usable and each.grade is not Grade.QUICK for each in judge.read(target)):
            return Refusal(Remark("stale build"))
    return None


def _why_bound_is_stale(step: Step, judge: Judge) -> Refusal | None:
    """A range with one tested side clears all beyond that, which no quick build may decide."""
    if not (judge.may_be_stale and step.located.grade is Grade.QUICK):
        return None
    for target in (
        step.axis[at] for at in (step.before, step.after) if step.located.testable.get(at)
    ):
        _ensure_clean_run(target, judge)
        quick = {seen.outcome for seen in judge.read(target) if seen.grade is Grade.QUICK}
        if any(seen.outcome not in quick for seen in judge.read(target)):
            return Refusal(Remark("stale build"))
    return None


def _ensure_clean_run(target: Target, judge: Judge) -> None:
    if all(seen.grade is Grade.QUICK for seen in judge.read(target)):
        judge.runs.run_once(target, Grade.CAREFUL, judge.read, watched=not judge.adds_up)


# It differs


def _compare(
    step: Step, judge: Judge, needs_fresh_runs: bool
) -> tuple[Difference, list[Remark]] | Refusal:
    """Compare the later side with the earlier one, and with each merged commit that was cleared."""
    axis, confidence, remarks = step.axis, judge.settings.confidence, []
    pairs = [(step.cherry_picked or step.pair, step)]
    for level in step.levels():  # A merge that moves a part is named along with the part's commit.
        if isinstance(line := level.axis, CommitAxis):
            pairs += [(line.between(tip, line.hashes[level.after]), level) for tip in level.cleared]
    if isinstance(axis, CommitAxis):
        changed = axis.pair(step.before, step.after).changes[1]
        if step.is_exact and all(map(is_documentation, changed)):
            remarks.append(Remark("documentation"))
            confidence = 1 - (1 - confidence) / 100  # An unlikely culprit needs more evidence.
    differences = []
    for given, level in pairs:
        # A range clears what lies outside it, whatever makes the difference inside.
        for pair in _on_equal_settings(given, judge) if step.is_exact else [given]:
            judge.runs.progress.working(f"Verifying {pair[1]} against {pair[0]}")
            difference = judge.compare(pair, level, confidence, needs_fresh_runs=needs_fresh_runs)
            if difference or all(any(s.is_usable for s in judge.read(pair[at])) for at in (0, 1)):
                break
        if pair is not given and not difference:
            kind = "unequal settings" if isinstance(pair, CommitAxis) else "unequal packages"
            return Refusal(Remark(kind, commit=given[1]), is_final=True)
        if not difference:
            return Refusal(Remark("overturned", commit=given[1]))
        if step.is_exact and (refusal := _why_unequal(pair, difference)):
            return refusal
        differences.append(difference)
    return replace(differences[0], confidence=min(d.confidence for d in differences)), remarks


def _on_equal_settings(pair: Axis, judge: Judge) -> Iterator[Axis]:
    """Yield the pair, or if an era begins there, each side's files under the other's settings."""
    is_equal = judge.runs.settings_key(pair[0]) == judge.runs.settings_key(pair[1])
    if is_equal or not isinstance(pair, CommitAxis) or pair.location.path:
        yield from on_equal_dependencies(pair, judge)
        return
    for order in ([0, 1], [1, 0]):
        base, other = (pair.hashes[side] for side in order)
        files = dict(pair.repository.changed_files(base, other))
        made = commit_files(pair.repository, base, files, f"The files of {other}")
        yield pair.with_made_commit(base, made).only(order)


def _why_unequal(pair: Axis, difference: Difference) -> Refusal | None:
    """Object if something other than the change between two revisions may be why they differ."""
    if isinstance(pair, CommitAxis):
        before, after = (pair.project.trees.of(pair[side]) for side in (0, 1))
        if before.files == after.files and pair[0].held == pair[1].held:
            return Refusal(Remark("same files", commit=pair[1]), is_final=True)
    # An end that a person has vouched for was never run.
    sides = [[seen for seen in side if seen.made_at] for side in (difference.good, difference.bad)]
    for kind, read in _UNEQUAL.items():
        good, bad = ({read(seen) for seen in side} for side in sides)
        if good and bad and good.isdisjoint(bad):
            return Refusal(Remark(kind, commit=pair[1]), is_final=True)
    return None


# It is not our doing


def _why_our_doing(step: Step, difference: Difference, judge: Judge) -> Refusal | None:
    """Look for a refusal that every watched failing run met, or a kill that any did."""
    failing = [*difference.bad, *judge.read(step.bad)[-1:]]
    failing = [seen for seen in failing if seen.outcome is not Outcome.PASS or judge.adds_up]
    watched = [set(seen.obstacles) for seen in failing if seen.watched]
    met = set.intersection(*watched) if watched else set()
    met |= {each for seen in failing for each in seen.obstacles if each.kind == "kill"}
    met -= judge.harmless_obstacles(step.bad)
    if not met or _fails_with_stand_ins(met, failing[-1], step, judge):
        return None
    first = min(met, key=str)
    remark = Remark("obstacle", commit=step.bad, what=first, cure=first.cure)
    return Refusal(remark, obstacles=frozenset(met))


def _fails_with_stand_ins(
    met: set[Obstacle], failed: Observation, step: Step, judge: Judge
) -> bool:
    """Whether it only looked for hidden files, and fails alike when it finds them."""
    if failed.outcome is not Outcome.BUG or not all(each.sought for each in met):
        return False
    paths = tuple(sorted(each.sought for each in met))
    probed = judge.runs.run_once(step.bad, Grade.PROOF, watched=True, stand_ins=paths)
    if not probed or (again := probed.observation).outcome is not Outcome.BUG:
        return False
    is_alike = again.status == failed.status and are_alike(failure_of(again), failure_of(failed))
    return is_alike and set(again.obstacles) <= judge.harmless_obstacles(step.bad)


# It is this bug


def _leave_range_to_bad_end(step: Step, outcome: Proof | Refusal, judge: Judge) -> Refusal:
    """Any failure may be another one, and hide the bug. So only passes clear a commit."""
    top = step.chain()[0]
    end = len(top.axis) - 1 if top.adds_bug else 0
    if refusal := why_untestable(top.located, [end], judge):
        return refusal
    before, after = top.before, end
    if not top.adds_bug:  # The fix follows the last failure of any kind, however rare.
        tried = read_tried(top.axis, judge)
        shown = {at: {seen.outcome for seen in runs} for at, runs in tried.items()}
        last = max((at for at in shown if shown[at] & {Outcome.BUG, Outcome.OTHER}), default=0)
        passing = (at for at in shown if at > last and Outcome.PASS in shown[at])
        before, after = end, max(top.after, min(passing, default=len(top.axis) - 1))
    undone = outcome.remaining if isinstance(outcome, Refusal) else None
    others = undone.levels()[0].candidates if undone else ()
    candidates = tuple(dict.fromkeys([*top.axis.candidates(before, after), *others]))
    left = Step(top.located, before, after, top.adds_bug, top.confidence, candidates=candidates)
    return Refusal(Remark("bug unknown", failing=step.levels()[0].bad), True, left)
