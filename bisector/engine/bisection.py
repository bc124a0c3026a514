"""The method: how a commit comes to be named.

Three things meet here. An *axis* is what is searched: commits, a submodule's commits, or a
package's versions (`axes.py`). A *judge* knows what the bug is, and locates it on any axis
(`judge.py`). A *proof* is the only ground on which anything is named (`proof.py`).

1. Find two ends, one with the bug and one without. The user gives them, or they are releases that
   differ, or a walk back finds the good one (`ranges.py`).
2. The judge learns from the ends what the bug is, and locates a step on the axis between them.
3. Narrow the step into the branches that it merges and the parts that it moves (`narrow.py`).
4. Prove it. A refusal corrects the judge, and the search goes on from step 2, or leaves a range.
5. If the steps leave a part of a changed output unexplained, search for that too.
6. Follow up on each commit: its backports, a revert, and the hunks that matter (`follow_ups.py`).

Every run is stored as it is made, and the search keeps no other state. Asking again for what has
been located therefore costs nothing, which is also how an interrupted investigation goes on.
"""

from dataclasses import replace

from bisector.engine.answer import Answer, Conclusion, Ends, Status
from bisector.engine.axes import CommitAxis
from bisector.engine.dependencies import is_by_date, own_step, package_step
from bisector.engine.follow_ups import reduce_to_hunks, trace_backports, try_revert
from bisector.engine.forks import choose_axes
from bisector.engine.judge import Judge, Located, Refusal, Remark
from bisector.engine.narrow import narrow
from bisector.engine.proof import prove, why_untestable
from bisector.engine.ranges import RangeFinder
from bisector.engine.releases import ReleaseTable
from bisector.git.project import Project
from bisector.model import Grade, Kind, Observation, Outcome, Target
from bisector.progress import Answered
from bisector.text import count

_MOST_ROUNDS = 16
_MOST_OVERTURNED = 3
_MOST_ANSWERS = 6
_PASSES_REPEATED_ALONE = 3
_WRITE_UP_SECONDS = 0.5
# After these the search takes no more short cuts.
_QUICK_BUILD_FAULTS = ("overturned", "stale build")


class Bisection:
    def __init__(self, project: Project, judge: Judge, status: Status) -> None:
        """The judge has yet to learn anything. All that is found goes into `status`."""
        self._project = project
        self._judge = judge
        self._status = status
        self._progress = judge.runs.progress
        self._release_runs: dict[str, list[Observation]] = {}

    def run(self, releases: ReleaseTable | None) -> None:
        """Find where the bug came and where it went, and then follow up on each commit."""
        status = self._status
        status.answers, status.judge, status.ends = [], self._judge, None
        self._release_runs = (
            {row.version: row.runs for row in releases.tested()} if releases else {}
        )
        # The range of a fix can depend on the commit that broke it, so the finder sees the answers.
        found: list[Answer] = []
        for ends in RangeFinder(self._project, self._judge, releases, found, self._begin).find():
            if isinstance(ends, Conclusion):
                status.answers.append(ends)
            else:
                if status.answers:
                    status.on_change()
                self._explain(ends, found)
            self._check_parallel_runs()
            status.ends = None
        self._follow_up()

    def _check_parallel_runs(self) -> None:
        """Repeat alone the failure nearest to each axis's good end, or a bad end that passed."""
        judge = self._status.judge or self._judge
        for located in list(judge.trail.values()):
            if located.verdict == "all-good":
                bad_end = located.axis.bad_end
                judge.pass_alone(bad_end, judge.read(bad_end)[-_PASSES_REPEATED_ALONE:])
            for at in sorted(located.testable, reverse=not located.axis.bug_is_new):
                if any(seen.outcome is not Outcome.PASS for seen in judge.read(located.axis[at])):
                    judge.repeat_alone(located.axis[at])
                    break

    def _begin(self, ends: Ends) -> Judge:
        """Turn to a pair of ends, and return a judge that has learned from them."""
        status, project = self._status, self._project
        if ends != status.ends:
            status.ends, status.judge = ends, self._judge
            status.drop_pending()
            if axis := ends.axis:
                self._progress.say(
                    f"Searching {count(len(axis) - 1, 'package')} changed since {ends.good.name}."
                )
                status.judge = self._judge.learn(axis.good_end, axis.bad_end)
                return status.judge
            base = project.merge_base(ends.good, ends.bad)
            size = sum(
                len(project.repository.between(base, e.commit)) for e in (ends.good, ends.bad)
            )
            self._progress.say(
                f"Searching {count(size, 'commit')} between {ends.good.name} (good) "
                f"and {ends.bad.name} (bad)."
            )
            judge = self._judge
            if runs := self._release_runs.get(ends.bad.name):
                judge = replace(judge, release_runs=runs)
            status.judge = judge.learn(Target(ends.good.commit), Target(ends.bad.commit))
        assert status.judge
        return status.judge

    def _explain(self, ends: Ends, found: list[Answer]) -> None:
        """Find each change that explains the difference between the ends, or a part of it."""
        judge: Judge | None = self._begin(ends)
        answers: list[Answer] = []
        earlier = list(self._status.answers)
        while judge and len(answers) < _MOST_ANSWERS:
            news = self._search(ends, judge)
            answers += [trace_backports(answer, self._project) for answer in news]
            judge = news[0].judge.rest([answer.step for answer in news if answer.step])
            told = _worth_telling(answers, is_complete=not judge)
            is_reported = ends.is_reported and not told[-1].refutes_guess
            self._status.answers = [*earlier, *(told if is_reported else ())]
            self._status.drop_pending()
        found += told

    def _search(self, ends: Ends, judge: Judge) -> list[Answer]:
        """Locate, narrow and prove, until no refusal sends the search on."""
        grade, refusals = Grade.QUICK, list[Remark]()
        while True:
            self._status.judge = judge
            axes = [ends.axis] if ends.axis else choose_axes(ends, self._project, judge, grade)
            searches = [judge.locate(axis, grade) for axis in axes]
            overturned = sum(reason.kind in _QUICK_BUILD_FAULTS for reason in refusals)
            is_last = len(refusals) >= _MOST_ROUNDS or overturned >= _MOST_OVERTURNED - 1
            answers = self._answer(ends, searches, judge, tuple(refusals), is_last)
            if not isinstance(answers, Refusal):
                return answers
            refusal = answers
            was_told = self._status.likely or self._status.proved
            self._status.drop_pending()
            if was_told:
                self._status.on_change()
            refusals.append(refusal.reason)
            if refusal.reason.kind in _QUICK_BUILD_FAULTS:
                self._progress.warn("Verification has overturned the search, which is repeated.")
                grade = Grade.CAREFUL
            if refusal.reason.kind != "undone":  # For that, the new runs are correction enough.
                judge = judge.corrected(refusal)

    def _answer(
        self,
        ends: Ends,
        searches: list[Located],
        judge: Judge,
        remarks: tuple[Remark, ...],
        is_last: bool,
    ) -> list[Answer] | Refusal:
        answers = []
        for located in searches:
            start = Answer(ends, judge, located, remarks=remarks)
            is_quick = judge.may_be_stale and located.grade is Grade.QUICK
            if is_quick and not is_last and judge.doubts(located):
                return Refusal(Remark("stale build"))
            for step in (inner for each in located.steps() for inner in narrow(each, judge)):
                answer = self._prove(replace(start, step=step), is_last)
                if isinstance(answer, Refusal):
                    return answer
                answers.append(answer)
        if answers:
            return answers
        located = searches[0]
        if not is_last and (refusal := why_untestable(located, range(len(located.axis)), judge)):
            return refusal
        return [Answer(ends, judge, located, remarks=(*remarks, *judge.confirm(located, None)))]

    def _prove(self, suspect: Answer, is_last: bool) -> Answer | Refusal:
        """Return the answer with its proof, or the range that is left, or why to search on."""
        step = suspect.step
        assert step
        self._announce(suspect)
        outcome = prove(step, suspect.judge)
        if not isinstance(outcome, Refusal):
            # With a flaky repro, an earlier proof of this very step may have failed by chance.
            mistaken = ("overturned", {"commit": step.bounds[1]})
            remarks = tuple(r for r in suspect.remarks if (r.kind, r.facts) != mistaken)
            answer = replace(suspect, proof=outcome, remarks=remarks)
            self._status.likely = None
            self._status.proved.append(answer)
            self._announce(answer)
            return answer
        if not (outcome.is_final or is_last):
            return outcome
        if not is_last and (later := _find_later_cause(suspect, outcome)):
            return self._prove(later, is_last)
        remarks = (*suspect.remarks, outcome.reason)
        *outer, _ = (outcome.remaining or step).levels()
        outer = [each for each in outer if each.is_exact]
        if outer and (outcome.remaining or not outcome.is_final):
            # Nothing inside the part is proved, but the commit that moves it still may be.
            return self._prove(replace(suspect, step=outer[-1], remarks=remarks), is_last=True)
        if not outcome.is_final:
            step, remarks = suspect.located.whole(), (*remarks, Remark("given up"))
        return replace(suspect, step=outcome.remaining or step.levels()[0], remarks=remarks)

    def _announce(self, answer: Answer) -> None:
        """Tell a commit before its proof and after it, since what follows can take as long."""
        step, judge, status = answer.step, answer.judge, self._status
        is_slow = judge.runs.builder.compiles or not judge.probes_within(_WRITE_UP_SECONDS)
        if not (step and step.is_exact and answer.ends.is_reported and is_slow) or judge.by_hand:
            return
        is_proved = all(any(seen.grade.is_proof for seen in judge.read(at)) for at in step.bounds)
        outer = step.levels()[0]
        if (
            (answer.proof or not is_proved)
            and isinstance(outer.axis, CommitAxis)
            and not is_by_date(step)
        ):
            facts = outer.axis.repository.facts(outer.candidates[0])
            kind: Kind = "first-bad" if step.adds_bug else "first-fixed"
            self._progress.show(Answered(kind, facts.commit, facts.subject, bool(answer.proof)))
            status.likely = None if answer.proof else answer
            status.on_change()

    def _follow_up(self) -> None:
        """These come after every search, so that they never delay an answer or spend its budget."""
        answers = self._status.answers
        for index, answer in enumerate(answers):
            if not (isinstance(answer, Answer) and answer.commit) or answer.judge.adds_up:
                continue
            if answer.step and package_step(answer.step):
                if answer.judge.settings.revert:
                    reverted = try_revert(replace(answer, step=own_step(answer.step)))
                    answers[index] = replace(answer, revert=reverted.revert)
                continue
            if answer.judge.settings.hunks or answer.judge.settings.revert:
                self._status.on_change()
            answers[index] = answer = try_revert(answer)
            for fuller in reduce_to_hunks(answer):
                answers[index] = fuller


def _find_later_cause(suspect: Answer, refusal: Refusal) -> Answer | None:
    """Search on from the commit on another branch at which a change was undone."""
    assert suspect.step
    undone, judge = refusal.remaining, suspect.judge
    if not (refusal.undone_at and undone and isinstance(undone.axis, CommitAxis)):
        return None
    axis = undone.axis.since(refusal.undone_at)
    located = judge.locate(axis, undone.located.grade, undone.outer)
    steps = [inner for each in located.steps(undone.outer) for inner in narrow(each, judge)]
    if len(steps) != 1 or not steps[0].is_bounded:
        return None
    kind = "bug undone" if undone.adds_bug else "fix undone"
    remarks = (*suspect.remarks, Remark(kind, change=suspect.step.bounds[1], by=axis[0]))
    outermost = steps[0].chain()[0].located
    return replace(suspect, located=outermost, step=steps[0], remarks=remarks)


def _worth_telling(answers: list[Answer], *, is_complete: bool) -> list[Answer]:
    """Keep the steps that explain something, in the order of the history."""
    steps = [answer for answer in answers if answer.step]
    if not steps:
        return answers[-1:]
    if answers[0].judge.adds_up:
        steps = _without_cancelled(steps) or steps

    def place(answer: Answer) -> list[int]:
        assert answer.step
        return [step.after for step in answer.step.chain()]

    first, *others = (replace(each, is_partial=len(steps) > 1) for each in sorted(steps, key=place))
    # What was ruled out on the way, such as a build number, is worth a remark.
    remarks = [each for answer in answers if not answer.step for each in answer.located.remarks]
    remarks += [] if is_complete else [Remark("further changes")]
    return [replace(first, remarks=(*first.remarks, *remarks)), *others]


def _without_cancelled(answers: list[Answer]) -> list[Answer]:
    """Leave out a number's steps that were reverted, or that both branches of a fork have made."""

    def name(answer: Answer) -> str:
        assert answer.step
        outer = answer.step.levels()[0]
        if not isinstance(outer.axis, CommitAxis):
            return answer.step.bad.key
        return outer.axis.repository.facts(outer.candidates[-1]).subject

    def is_same_change(one: Answer, other: Answer) -> bool:
        assert one.step and other.step
        is_as_large = (
            abs(one.step.size - other.step.size) < abs(one.step.size + other.step.size) / 3
        )
        return one.located is not other.located and is_as_large and name(one) == name(other)

    return [
        answer
        for answer in answers
        if not any(remark.kind == "reverted" for remark in answer.remarks)
        if not any(is_same_change(answer, other) for other in answers)
    ]
