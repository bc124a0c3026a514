"""What a finding gains when the bug is a change: a number's figures, or the output's diff."""

import math
from collections.abc import Sequence
from statistics import median

from bisector.engine.answer import Answer
from bisector.engine.axes import CommitAxis
from bisector.engine.judge import Located
from bisector.engine.numbers import Measured, NumberJudge
from bisector.engine.outputs import OutputJudge
from bisector.model import Outcome
from bisector.predicates.comparison import diff_runs
from bisector.predicates.noise import Pattern
from bisector.report.document import in_backticks
from bisector.report.measure_words import format_change
from bisector.report.result import End, Finding, Level, Measure, Series, Shape
from bisector.search.measuring.estimates import median_interval
from bisector.search.measuring.samples import Pair
from bisector.search.measuring.steps import Span
from bisector.text import count, some_of

_ERRORS_OF_AN_INTERVAL = 1.96


def add_measure(finding: Finding, answer: Answer, judge: NumberJudge) -> None:
    top, step = answer.located, answer.step
    assert isinstance(top, Measured)
    if judge.settings.is_steady and judge.samples.varies:
        finding.notes.append("The number varies, so revisions were run again despite `--steady`.")
    if not step:
        _add_whole_change(finding, top, judge)
        return
    assert isinstance(step.located, Measured)
    trials = (each.trial.pairs for each in step.located.search.steps if each.after == step.after)
    pairs = answer.proof.difference.values if answer.proof else next(trials, [])
    finding.measure = _summarize(list(pairs), judge)
    finding.measure.series = [s for each in step.chain() for s in _series(each.located, each.after)]
    finding.confidence = finding.confidence or step.confidence
    if step.adds_bug != top.axis.bug_is_new:
        # For a step that goes the other way, the search's good and bad ends do not apply.
        outer = step.levels()[0]
        finding.good, finding.bad = (
            End(name=at.commit, commit=at.commit) for at in (outer.good, outer.bad)
        )
    if top.changes[0].after == step.chain()[0].after and (rest := top.search.remainder):
        samples, start = judge.samples, top.search.levels()[top.search.measured[0]].size
        before, after = samples.from_scale(start), samples.from_scale(start + rest)
        size = format_change(after / before - 1) if before > 0 else f"{after - before:+.4g}"
        finding.notes.append(
            f"A further change of about {size} is in no named step. It is a slow creep, or steps "
            "too small to tell apart."
        )


def add_unfinished_measure(
    finding: Finding, top: Located | None, judge: NumberJudge
) -> Span | None:
    """Add what is known of the ends, and return the positions between which it is looking."""
    finding.measure = Measure(quantity=judge.predicate.repro.measure or "output", shape="unlocated")
    if not isinstance(top, Measured):
        return None
    search = top.search
    if top.span or search.steps:  # The ends are known to differ.
        finding.measure = _summarize(judge.samples.pairs.get(search.names(search.ends), []), judge)
        finding.measure.shape, finding.measure.series = "unlocated", _series(top, None)
    if proven := [str(top.axis[step.after]) for step in search.steps]:
        finding.notes.append(f"So far the number is proven to step at {', '.join(proven)}.")
    return top.span if top.span and not proven else (0, len(top.axis) - 1)


def _add_whole_change(finding: Finding, top: Measured, judge: NumberJudge) -> None:
    """Describe the change between the ends, when no step has been found in it."""
    search = top.search
    measure = _summarize(judge.samples.pairs.get(search.names(search.ends), []), judge)
    shapes: dict[str, Shape] = {"flat": "flat", "creep": "creep", "untestable": "untestable"}
    measure.shape, measure.series = shapes.get(top.verdict, "unlocated"), _series(top, None)
    finding.measure = measure
    cpu = ", or give `--measure cpu`" if measure.quantity == "wall" else ""
    for_noise = (
        f"For a steadier number, make the run longer or the machine quieter{cpu}. "
        "`--start-over` measures afresh."
    )
    if finding.status == "no-difference":
        finding.advice.append(
            "Check that the command does the work that changed, or take ends further apart."
        )
        if not measure.is_exact:
            finding.notes.append("A change within that interval may be hidden in the noise.")
            finding.advice.append(for_noise)
    elif measure.shape == "flat":
        measure.shape = "untestable"
        finding.notes.append("The revisions that could be measured do not differ.")
    elif measure.shape == "creep":
        if not measure.is_exact:
            limit = math.expm1(search.wanted)
            finding.notes.append(f"In this noise, steps of under {limit:.0%} look like a creep.")
        finding.advice.append(
            "Profile the two ends and compare them, or search a shorter stretch of the plot."
        )
    elif measure.shape == "unlocated":
        finding.warnings.append("The ends differ, but no step stood up to new runs.")
        finding.advice.append(for_noise)


def _summarize(pairs: list[Pair], judge: NumberJudge) -> Measure:
    """Give the medians of pairs of runs, and of the change within them, each with its interval."""
    quantity = judge.predicate.repro.measure or "output"
    measure = Measure(quantity=quantity, is_exact=judge.samples.is_exact)
    if not pairs:
        return measure
    before, after = zip(*pairs, strict=True)
    measure.pairs = len(pairs)
    measure.before, measure.before_interval = median(before), list(median_interval(before))
    measure.after, measure.after_interval = median(after), list(median_interval(after))
    if min(before + after) <= 0:
        return measure
    changes = [new / old - 1 for old, new in pairs]
    measure.change, measure.change_interval = median(changes), list(median_interval(changes))
    if len(set(before)) > 1 and len(set(after)) > 1:
        # Under drift the two medians may come from different moments, and belie the change.
        measure.after = measure.before * (1 + measure.change)
        measure.after_interval = [measure.before * (1 + each) for each in measure.change_interval]
    return measure


def _series(located: Located, step: int | None) -> list[Series]:
    """List the number at each commit of an axis that was run."""
    axis = located.axis
    if not (isinstance(located, Measured) and isinstance(axis, CommitAxis)):
        return []
    hashes, search, samples = axis.hashes, located.search, located.search.samples
    levels = {at: Level(position=at, commit=hashes[at]) for at in search.untestable}
    for at, level in search.levels().items():
        values, spread = samples.values[search.revisions[at]], _ERRORS_OF_AN_INTERVAL * level.error
        levels[at] = Level(position=at, commit=hashes[at], value=values[0], runs=len(values))
        if not samples.is_exact:
            levels[at].value = samples.from_scale(level.size)
            levels[at].interval = [samples.from_scale(level.size + s) for s in (-spread, spread)]
    places = {role: f"inside the {role} " for role in ("merge", "submodule", "dependency")}
    label = (
        "along the history" if axis.role == "line" else places.get(str(axis.role), "") + axis.label
    )
    ends = {"first_commit": hashes[0], "last_commit": hashes[-1]}
    in_order = [levels[at] for at in sorted(levels)]
    return [Series(label=label, size=len(hashes), levels=in_order, step=step, **ends)]


def add_output(finding: Finding, answer: Answer, judge: OutputJudge) -> None:
    """Add the difference to a finding, and what was left out of the comparison."""
    if not (comparison := judge.comparison):
        side, name = (
            (0, "good") if not any(s.is_usable for s in judge.read(judge.ends[0])) else (1, "bad")
        )
        finding.warnings.append(
            f"Without the {name} end, {judge.ends[side]}, there is no output to compare."
        )
        finding.advice.append(f"Give `--{name}` a revision on which the repro runs.")
        return
    if not comparison.signs:
        finding.notes.append(
            f"Both ends print the same output and end alike ({comparison.endings[0][1:-1]}), in "
            f"{count(len(comparison.good.runs), 'run')} of the good end and "
            f"{len(comparison.bad.runs)} of the bad."
        )
    if answer.located.verdict == "flat":
        finding.advice.append(
            "Make the repro print what has changed. If it writes a file, print that file as well."
        )
    axis, step = answer.located.axis, answer.step
    sides = (step.good, step.bad) if step else (axis.good_end, axis.bad_end)
    good = [seen for seen in judge.read(sides[0]) if seen.outcome is Outcome.PASS]
    bad = [seen for seen in judge.read(sides[1]) if seen.outcome is Outcome.BUG]
    if good and bad:
        old, new = judge.transcript(good[-1]), judge.transcript(bad[-1])
        names = (f"{sides[0]} (good)", f"{sides[1]} (bad)")
        finding.output_diff = diff_runs(comparison, old, new, names)
        finding.failure = comparison.summarize(new, since=old) or finding.failure
    if noise := comparison.noise:
        finding.notes.append(
            f"What varies between runs of one revision was ignored: {_quote(noise)}."
        )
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


def _quote(lines: Sequence[Pattern]) -> str:
    return some_of([in_backticks(str(line)) for line in lines])
