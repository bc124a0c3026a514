"""Search for a change in what the repro prints.

Both ends are run a few times, which shows what varies and how they differ. The usual search then
finds the first commit that is unlike the good end. If that commit is not yet like the bad end, the
output has changed again, and the later changes are looked for: one of them may undo the first.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from bisector.engine.culprit import Culprit
from bisector.engine.ends import Ends, refuse_broken_setup
from bisector.engine.loop import Search
from bisector.engine.narrow import narrow, narrow_into_merges
from bisector.git.ranges import CommitRange
from bisector.model import Grade, Observation, Outcome, Target
from bisector.predicates.comparison import shape_of
from bisector.predicates.noise import Pattern, Transcript
from bisector.predicates.output import Baseline, OutputPredicate
from bisector.predicates.output_diff import diff_runs
from bisector.report.result import End, Finding
from bisector.text import count, one_line

# What varies by the toss of a coin passes for a steady difference once in 500 times.
_RUNS = 5
_RUNS_WHEN_STEADY = 3
_RUNS_BEFORE_SAME = 12
_RUNS_WHEN_UNSTEADY = 20
_MOST_FAILED_TRIES = 3
_MOST_LATER_CHANGES = 3
_MOST_SEARCHES = 6
_MOST_QUOTED = 3


def learn_output(ends: Ends, search: Search) -> Finding | None:
    """Teach the predicate both ends. Return a finding if there is nothing to search for."""
    predicate = search.runs.predicate
    if not isinstance(predicate, OutputPredicate):
        return None
    search.begin(ends)
    predicate.baseline = None
    search.progress.say("Running both ends a few times, to learn what varies in the output.")
    good, bad, runs = Target(ends.good.commit), Target(ends.bad.commit), _usual_runs(search)
    # The good end runs before and after the bad one, so that a clock shows as varying there.
    for target, wanted in ((good, runs - 2), (bad, runs), (good, runs)):
        if not _collect(target, wanted, search):
            refuse_broken_setup(search.runs.of(good), search.runs.of(bad))
            return _without_end(ends, target, search)
    baseline = _compare(good, bad, search)
    if not baseline.comparison.signs and not search.is_steady:
        _collect(bad, _RUNS_BEFORE_SAME, search)
        baseline = _compare(good, bad, search)
    if baseline.comparison.signs and not baseline.comparison.is_steady:
        _collect(good, _RUNS_WHEN_UNSTEADY, search)
        baseline = _compare(good, bad, search)
    if search.recipe.build and (stamps := _find_build_times(baseline, (good, bad), search)):
        baseline = _compare(good, bad, search, stamps)
    predicate.baseline = baseline
    if not baseline.comparison.signs:
        return _same_output(ends, baseline, search)
    differences = (baseline.judge(seen) for seen in _usable(bad, search))
    said = next((detail for outcome, detail in differences if outcome is Outcome.BUG), "differs")
    search.progress.say(f"The bad end {said}.")
    return None


def follow_later_changes(suspect: Culprit, ends: Ends, search: Search) -> Culprit:
    """Make sure that the suspect's change lasts to the bad end, and mention those after it."""
    predicate = search.runs.predicate
    if not (isinstance(predicate, OutputPredicate) and predicate.baseline):
        return suspect
    whole, grade = suspect.top.commits, suspect.top.grade
    notes: list[str] = []
    for _ in range(_MOST_SEARCHES):
        if not suspect.candidates or not predicate.baseline.comparison.is_steady:
            break
        line = suspect.top.commits
        if shapes := _changing_at_every_commit(suspect, predicate.baseline, search):
            ignored = {*predicate.baseline.ignored, *shapes}
            good, bad = Target(ends.good.commit), Target(ends.bad.commit)
            predicate.baseline = _compare(good, bad, search, ignored)
            if not predicate.baseline.comparison.signs:
                advice = ("Make the repro print what has changed, or filter the rest out.",)
                return Culprit(suspect.top, "all-good", 0, notes=tuple(notes), advice=advice)
        else:
            changes, is_complete = _find_later_changes(suspect, predicate.baseline, search)
            undoing = next((each for each in changes if _is_like_good(each, search)), None)
            if not undoing:
                suspect = _mention_later(suspect, changes, is_complete, search)
                break
            notes.append(
                f"The output also changed at {_name(suspect)}, but {_name(undoing)} undid that."
            )
            line = _toward_bad_end(line, line.positions[_changed_side(undoing).key])
        search.forget_settled()
        suspect = narrow(search.run(line, grade), search)
    else:
        everything = whole.repository.differing(whole.hashes[0], whole.hashes[-1])
        suspect = Culprit(suspect.top, "range", 0, tuple(everything)).with_warning(
            "The output changes and changes back too often for any commit to be named."
        )
    return replace(suspect, notes=(*suspect.notes, *notes))


def describe_output(finding: Finding, culprit: Culprit, search: Search) -> None:
    """Add the difference to a finding, and what was left out of the comparison."""
    predicate = search.runs.predicate
    if not (isinstance(predicate, OutputPredicate) and predicate.baseline):
        return
    baseline, comparison = predicate.baseline, predicate.baseline.comparison
    *_, innermost = culprit.levels()
    pair = innermost.bounds if culprit.candidates else culprit.top.commits
    good = [seen for seen in search.runs.of(pair.good_end) if seen.outcome is Outcome.PASS]
    bad = [seen for seen in search.runs.of(pair.bad_end) if seen.outcome is Outcome.BUG]
    if good and bad:
        names = (f"{pair.good_end} (good)", f"{pair.bad_end} (bad)")
        finding.output_diff = diff_runs(
            comparison, baseline.read(good[-1]), baseline.read(bad[-1]), names
        )
    finding.notes += _describe_noise(baseline)
    if comparison.readings:
        finding.notes.append(
            "Only one end prints this, and it was ignored because its value varies: "
            f"{_quote(comparison.readings)}."
        )
    if comparison.signs and not comparison.is_steady:
        finding.warnings.append(
            "The ends differ only in something that varies from run to run. "
            "The search was for the commit at which the output stops being like the good end's."
        )


def _usual_runs(search: Search) -> int:
    return _RUNS_WHEN_STEADY if search.is_steady else _RUNS


def _usable(target: Target, search: Search) -> list[Observation]:
    """Read the runs that have a transcript, whatever they have been judged to be."""
    stored = search.runs.log.of(target.key, search.runs.settings_key(target))
    return [seen for seen in stored if seen.is_usable and not seen.slim]


def _collect(target: Target, wanted: int, search: Search) -> bool:
    """Run a target until it has that many transcripts. False if it cannot be tested."""
    runs = search.runs
    runs.cite(target)
    # Everything is judged by these runs, so they must not come from a stale or slim build.
    grade = Grade.CAREFUL if search.recipe.build else Grade.QUICK
    while len(usable := _usable(target, search)) < wanted:
        failed = [seen for seen in runs.of(target) if seen.outcome is Outcome.UNTESTABLE]
        is_hopeless = not usable and any(seen.setup_hint or not seen.ran for seen in failed)
        if is_hopeless or len(failed) >= _MOST_FAILED_TRIES * (len(usable) + 1):
            break
        runs.run_once(target, grade)
    return bool(usable)


def _compare(
    good: Target, bad: Target, search: Search, ignored: set[Pattern] | None = None
) -> Baseline:
    sides = _usable(good, search), _usable(bad, search)
    return Baseline(*sides, search.runs.output_of, ignored or set())


def _start_finding(ends: Ends, search: Search) -> Finding:
    good, bad = (End(name=end.name, commit=end.commit) for end in (ends.good, ends.bad))
    search.ends = None
    return Finding(kind=ends.kind, status="not-reproduced", good=good, bad=bad)


def _without_end(ends: Ends, target: Target, search: Search) -> Finding:
    side = "good" if target.commit == ends.good.commit else "bad"
    failed = search.runs.of(target)[-1]
    finding = _start_finding(ends, search)
    finding.status = "range"
    finding.candidates = search.project.repository.differing(ends.good.commit, ends.bad.commit)
    finding.warnings = [
        f"The {side} end {target} cannot be tested, so there is no output to compare: "
        f"{failed.detail}"
    ]
    finding.advice = [f"Give `--{side}` a revision on which the repro runs."]
    return finding


def _same_output(ends: Ends, baseline: Baseline, search: Search) -> Finding:
    finding = _start_finding(ends, search)
    good, bad = (_usable(Target(end.commit), search) for end in (ends.good, ends.bad))
    finding.notes = [
        f"Both ends print the same output and end alike ({baseline.comparison.endings[0][1:-1]}), "
        f"in {count(len(good), 'run')} of the good end and {len(bad)} of the bad.",
        *_describe_noise(baseline),
    ]
    finding.advice = [
        "Make the repro print what has changed. If it writes a file, print that file as well."
    ]
    return finding


def _describe_noise(baseline: Baseline) -> list[str]:
    notes = []
    if noise := baseline.comparison.noise:
        notes.append(f"What varies between runs of one revision was ignored: {_quote(noise)}.")
    if ignored := sorted(baseline.ignored, key=str):
        notes.append(f"What changes with every commit or build was ignored: {_quote(ignored)}.")
    return notes


def _quote(lines: Sequence[Pattern]) -> str:
    quoted = [f"`{one_line(str(line), 80).replace('`', chr(39))}`" for line in lines[:_MOST_QUOTED]]
    more = len(lines) - len(quoted)
    return ", ".join(quoted) + (f" and {more:,} more" if more else "")


def _changed_side(change: Culprit) -> Target:
    """Find the nearest commit of the outermost line that is on the bad end's side of a change."""
    found = change.top.found
    return change.top.commits[found.last if change.bug_is_new else found.first - 1]


def _toward_bad_end(line: CommitRange, start: int) -> CommitRange:
    hashes = line.hashes[start:] if line.bug_is_new else line.hashes[: start + 1]
    return replace(line, hashes=hashes, has_given_ends=False)


def _is_like_good(change: Culprit, search: Search) -> bool:
    outcomes = {seen.outcome for seen in search.runs.of(_changed_side(change)) if seen.is_usable}
    return outcomes == {Outcome.PASS}


def _find_build_times(baseline: Baseline, ends: Sequence[Target], search: Search) -> set[Pattern]:
    """Find the differing lines that tell when an end was built. Reruns cannot show those."""
    stamps = set()
    for end in ends:
        first = _usable(end, search)[0]
        started = first.made_at - first.seconds - first.build_seconds - 60
        clocks = [
            time.strftime("%H:%M", in_zone(moment))
            for moment in range(int(started), int(first.made_at) + 60, 60)
            for in_zone in (time.gmtime, time.localtime)
        ]
        clock, run = re.compile(rf"(?<![\d:])({'|'.join(clocks)})"), baseline.read(first)
        for sign in baseline.comparison.signs:
            if isinstance(sign, Pattern) and _differs_in_clock(sign, run, clock):
                stamps.add(shape_of(sign))
    return stamps


def _differs_in_clock(sign: Pattern, run: Transcript, clock: re.Pattern[str]) -> bool:
    """Whether a line holds that time, and not just as a log's clock, which is masked."""
    for number in run.find(sign)[:1]:
        if clock.search(run.lines[number]):
            return bool(re.search(r"[\d>]:\d\d", str(sign)))
    return False


def _changing_at_every_commit(
    suspect: Culprit, baseline: Baseline, search: Search
) -> list[Pattern]:
    """Find the lines that each of the first three commits changes, as it does a build number."""
    line = suspect.top.commits
    first = [line[step if line.bug_is_new else -1 - step] for step in range(min(len(line), 4))]
    if len(first) < 4 or _changed_side(suspect) != first[1]:
        return []
    shapes = [shape_of(sign) for sign in baseline.comparison.signs if isinstance(sign, Pattern)]
    usual_noise = set(map(shape_of, baseline.comparison.noise))
    for step in range(3):
        pair = first[step : step + 2]
        if not all(_collect(target, _RUNS_WHEN_STEADY, search) for target in pair):
            return []
        comparison = _compare(pair[0], pair[1], search).comparison
        changed = {shape_of(sign) for sign in comparison.signs if isinstance(sign, Pattern)}
        # A revision that was built twice shows a time stamp of the build as varying.
        changed |= set(map(shape_of, comparison.noise)) - usual_noise
        if not (shapes := [shape for shape in dict.fromkeys(shapes) if shape in changed]):
            return []
    return shapes


def _find_later_changes(
    suspect: Culprit, baseline: Baseline, search: Search
) -> tuple[list[Culprit], bool]:
    """Follow the output to the bad end. Also return whether the changes account for all of it."""
    line, changes, here = suspect.top.commits, list[Culprit](), _changed_side(suspect)
    while not _is_like_bad_end(here, baseline, search) and here != line.bad_end:
        # The line may end at the fork of the two ends, which has yet to be learned.
        if not all(_collect(each, _usual_runs(search), search) for each in (here, line.bad_end)):
            return changes, False
        next_step = _compare(here, line.bad_end, search, set(baseline.ignored))
        if not next_step.comparison.is_steady:
            break
        if len(changes) == _MOST_LATER_CHANGES:
            return changes, False
        rest = replace(_toward_bad_end(line, line.positions[here.key]), role=None)
        search.progress.say(f"The output changes again after {here}. Looking for where.")
        with _judging_by(next_step, search):
            change = narrow_into_merges(search.run(rest, suspect.top.grade), search)
        if not change.candidates:
            return changes, False
        changes.append(change)
        here = _changed_side(change)
        if _is_like_good(change, search):
            break
    return changes, True


def _is_like_bad_end(target: Target, baseline: Baseline, search: Search) -> bool:
    runs = _usable(target, search)
    return bool(runs) and baseline.comparison.is_like_bad(baseline.read(runs[-1]))


@contextmanager
def _judging_by(baseline: Baseline, search: Search) -> Iterator[None]:
    """Ask another question for a while, and keep its searches out of the write-up."""
    predicate = search.runs.predicate
    assert isinstance(predicate, OutputPredicate)
    usual, trail = predicate.baseline, dict(search.trail)
    predicate.baseline = baseline
    search.forget_settled()
    try:
        yield
    finally:
        predicate.baseline, search.trail = usual, trail
        search.forget_settled()


def _mention_later(
    suspect: Culprit, changes: list[Culprit], is_complete: bool, search: Search
) -> Culprit:
    if is_complete and not changes:
        return suspect
    repository = search.project.repository
    places = [
        f"at {_name(change)} ({one_line(repository.facts(change.commit).subject, 80)})"
        if change.commit
        else f"at {_name(change)}"
        for change in changes
    ]
    if not is_complete:
        places.append("at further commits")
    return suspect.with_warning(
        "The output changes more than once between the ends. This is the change nearest to the "
        f"good end; it changes again {', and '.join(places)}. If this one is harmless, move "
        "`--good` past it."
    )


def _name(change: Culprit) -> str:
    if change.commit:
        return change.commit[:10]
    return f"one of {count(len(change.candidates), 'commit')} up to {change.candidates[-1][:10]}"
