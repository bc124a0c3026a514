"""Go on from a commit that has been named: where else is it, would a revert help, and which hunks?

Each claim that is made here has a proof of its own. Whatever stops the work, the answer keeps its
commit and what was learned until then.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, partial

from bisector.diagnosis.hints import all_hints, bare_names, names_file
from bisector.engine.answer import Answer, Original, Reduction, Revert
from bisector.engine.axes import Axis, CommitAxis
from bisector.engine.judge import Judge, Remark, Step
from bisector.engine.lasting import is_revert_cheap, undo_at
from bisector.engine.proof import Proof, as_step, prove
from bisector.errors import BisectorError, UsageError
from bisector.git import backports
from bisector.git.changes import commit_files
from bisector.git.hunks import Diff, FileChange, Part
from bisector.git.project import NamedCommit, Project
from bisector.model import Grade, Outcome, Target
from bisector.search.delta import Clue, Reducer
from bisector.search.priors import is_documentation
from bisector.stopping import Stopped, unstoppable
from bisector.text import count

_MOST_ORIGINALS = 2
_NAME = re.compile(rb"[A-Za-z_]\w*")


def _prove_pair(
    pair: Axis, like: Step, judge: Judge, *, needs_fresh_runs: bool = False
) -> Proof | None:
    proof = prove(as_step(pair, like), judge, needs_fresh_runs=needs_fresh_runs)
    return proof if isinstance(proof, Proof) else None


def trace_backports(answer: Answer, project: Project) -> Answer:
    """Trace a culprit to its original on the main line, and to its copies on other branches."""
    if not (answer.commit and answer.step):
        return answer
    repository, on_main = project.repository, answer.commit
    try:
        main = project.main.commit
    except UsageError as error:  # That is no reason to lose the culprit.
        return replace(answer, remarks=(*answer.remarks, Remark("no main line", cause=error.cause)))
    if not repository.is_ancestor(answer.commit, main):
        original = _find_original(answer.step.levels()[0], main, answer.judge)
        answer = replace(answer, original=original)
        if not (original and original.proof):
            return answer
        on_main = original.commit
    copies = (copy.commit for copy in backports.backports(repository, on_main, main))
    return replace(answer, backports=tuple(copy for copy in copies if copy != answer.commit))


def _find_original(step: Step, main: str, judge: Judge) -> Original | None:
    """Prefer a match at which runs show the same change, and else take the surest match."""
    axis = step.axis
    assert isinstance(axis, CommitAxis)
    matches = backports.originals(axis.repository, step.candidates[0], main)[:_MOST_ORIGINALS]
    for commit, matched_by in matches:
        for parent in axis.repository.facts(commit).parents[:1]:
            if proof := _prove_pair(axis.between(parent, commit), step, judge):
                return Original(commit, matched_by, proof)
    return Original(*matches[0], None) if matches else None


def try_revert(answer: Answer) -> Answer:
    """Revert the culprit at the bad end, or apply the fix there, if that is cheap or asked for."""
    wanted, onto = answer.judge.settings.revert, answer.ends.affected or answer.ends.bad
    if wanted is False:
        return answer
    try:
        return replace(answer, revert=_try_revert(answer, onto))
    except (Stopped, BisectorError) as error:
        if wanted and isinstance(error, Stopped):
            raise
        # Nobody has asked, or only this trial has failed: the answer stands either way.
        cause = error.cause if isinstance(error, BisectorError) else str(error)
        return replace(answer, revert=Revert("not-run", onto, stopped_by=cause))


def _try_revert(answer: Answer, onto: NamedCommit) -> Revert | None:
    step, judge = answer.step, answer.judge
    assert step
    subject = "Reverting it" if step.adds_bug else "Applying the fix"
    pair, conflicts = undo_at(step, replace(step.bad, commit=onto.commit, pins=()), subject)
    if not pair:  # A conflict costs no build, so it is always told.
        return Revert("conflicts", onto, conflicts) if conflicts else None
    if (pair[0], pair[1]) == (step.bad, step.good):
        return Revert(
            "cures", onto, runs=tuple(answer.proof.difference.good if answer.proof else ())
        )
    is_begun = any(seen.grade is not Grade.QUICK for seen in judge.read(pair[1]))
    if not (judge.settings.revert or is_begun or is_revert_cheap(judge)):
        return Revert("conflicts" if conflicts else "not-run", onto, conflicts)
    judge.runs.progress.working(f"Trying this: {subject.lower()} at {onto.name}")
    shows = judge.shows(pair[1], step, Grade.CAREFUL)
    runs = tuple(judge.read(pair[1]))
    is_cured = shows is not None and shows != step.adds_bug
    if is_cured and _prove_pair(_on_local_builds(pair, judge), step, judge):
        return Revert("cures", onto, conflicts, tuple(judge.read(pair[1])))
    if conflicts:
        return Revert("conflicts", onto, conflicts)
    # A cure with no proof: a release may have shown the bug only as a wheel.
    return Revert("untestable" if shows is None or is_cured else "does-not-cure", onto, runs=runs)


def _on_local_builds(pair: Axis, judge: Judge) -> Axis:
    """A revert is built here, so the bug must show in such a build too, and not just an archive."""
    kinds = {judge.runs.builder.kind(seen) for seen in judge.runs.cited()}
    if "prebuilt" not in kinds or not isinstance(pair, CommitAxis) or pair.location.path:
        return pair
    base, made = pair.hashes
    same = replace(pair[0], patched=commit_files(pair.repository, base, {}, "No change"))
    return replace(pair, location=replace(pair.location, known={base: same, made: pair[1]}))


def reduce_to_hunks(answer: Answer) -> Iterator[Answer]:
    """Yield the answer with the smallest set of hunks, also when the work is stopped."""
    step = answer.step
    if not (answer.judge.settings.hunks and step and isinstance(step.axis, CommitAxis)):
        return
    if step.cherry_picked:
        yield replace(answer, remarks=(*answer.remarks, Remark("not reduced")))
        return
    with unstoppable():  # Even with no budget left there is a set to report: the whole diff.
        hunks = _HunkSearch(step, answer.judge)
    try:
        reduction = hunks.run()
    except BaseException:
        yield replace(answer, reduction=hunks.so_far())
        raise
    yield replace(answer, reduction=reduction)


class _HunkSearch:
    """Each set of changes is committed on the culprit's parent, then built and run like any other.

    Files are reduced first, then their hunks, then the lines and paragraphs of those. The same set
    always makes the same commit, so a repeated command finds its stored runs.
    """

    def __init__(self, step: Step, judge: Judge) -> None:
        change = step.pair
        assert isinstance(change, CommitAxis)
        self._step, self._judge, self._change = step, judge, change
        self._diff = Diff(change.repository, *change.hashes)
        self._all_hunks = self._diff.joined(self._diff.files)
        self._tested: dict[Target, bool | None] = {}
        self._clue_of = cache(self._find_clue)
        self._new_names_in = cache(self._find_new_names)
        self._commit = cache(self._diff.commit)
        self._reducer = self._start(self._diff.files, Grade.QUICK)
        bug = next((seen for seen in judge.read(step.bad) if seen.outcome is Outcome.BUG), None)
        self._hints = all_hints(judge.settings.hints, judge.runs.output_of(bug) if bug else "")
        self._build_inputs = judge.runs.planner.inputs()

    def run(self) -> Reduction:
        """Reduce and prove. Reduce again, on clean builds, if the proof is refused."""
        diff, progress = self._diff, self._judge.runs.progress
        progress.say(
            f"Reducing {self._change.hashes[1][:10]}, which has "
            f"{count(len(self._all_hunks), 'hunk')} in {count(len(diff.files), 'file')}."
        )
        for grade in (Grade.QUICK, Grade.CAREFUL):
            self._reduce(diff.files, grade)
            for split in (diff.hunks_of, diff.finer):
                parts = [piece for part in self._reducer.kept for piece in split(part)]
                if len(parts) > len(self._reducer.kept):
                    self._reduce(parts, grade)
            if grade is Grade.QUICK and self._judge.may_be_stale:
                # A stale build hides the effect of a smaller set, and so keeps needless parts in.
                self._reduce(self._reducer.kept, Grade.CAREFUL)
            kept = frozenset(self._reducer.kept)
            is_whole = diff.joined(kept) == self._all_hunks  # The culprit has its proof already.
            pair = _on_local_builds(self._pair_with(kept), self._judge)
            if is_whole or _prove_pair(pair, self._step, self._judge, needs_fresh_runs=True):
                return self.so_far()._replace(status="minimal")
            progress.warn("The hunks that were found failed their verification.")
        self._reducer = self._start(diff.files, Grade.QUICK)
        return self.so_far()._replace(status="unconfirmed")

    def so_far(self) -> Reduction:
        reducer, outcomes = self._reducer, list(self._tested.values())
        sets = (len(outcomes), outcomes.count(None))
        return Reduction("unfinished", self._diff, reducer.kept, reducer.inseparable, *sets)

    def _start(self, parts: Collection[Part], grade: Grade) -> Reducer[Part]:
        return Reducer(list(parts), partial(self._makes_difference, grade), self._clue_of)

    def _reduce(self, parts: Collection[Part], grade: Grade) -> None:
        self._reducer = self._start(parts, grade)
        self._reducer.reduce()

    def _pair_with(self, parts: frozenset[Part]) -> Axis:
        return self._change.with_made_commit(self._change.hashes[0], self._commit(parts))

    def _makes_difference(self, grade: Grade, parts: frozenset[Part]) -> bool | None:
        """Say whether the parent with just these parts behaves as the culprit does."""
        size, target = len(self._diff.joined(parts)), self._pair_with(parts)[1]
        self._judge.runs.progress.working(
            f"Trying {size:,} of {count(len(self._all_hunks), 'hunk')}"
        )
        self._tested[target] = self._judge.shows(target, self._step, grade)
        return self._tested[target]

    def _find_clue(self, part: Part) -> Clue:
        removed, added = self._diff.changed_lines(part)
        names = _names_in(removed + added)
        return Clue(self._suspicion(part, names), names & self._new_names_in(part.file), names)

    def _find_new_names(self, file: FileChange) -> frozenset[str]:
        old, new = (_names_in(self._diff.lines_of(side) or []) for side in (file.old, file.new))
        return old ^ new

    def _suspicion(self, part: Part, names: frozenset[str]) -> int:
        """Rank what the crash or the hints name over what the build reads, and that over docs."""
        path = self._change.location.path_in_checkout(part.file.path)
        if is_documentation(path):
            return 0
        if names_file(self._hints, path) or names & bare_names(self._hints.functions):
            return 3
        return 2 if self._build_inputs is None or path in self._build_inputs else 1


def _names_in(lines: list[bytes]) -> frozenset[str]:
    return frozenset(name.decode() for name in _NAME.findall(b"".join(lines)))
