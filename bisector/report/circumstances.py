"""What a reader should know about how an answer was reached: what weakens it, and what was seen."""

import math
from collections.abc import Iterator

from bisector.engine.answer import Answer
from bisector.engine.axes import CommitAxis
from bisector.engine.by_hand import WORDS, Answers
from bisector.engine.failures import Counted
from bisector.engine.proof import can_sample
from bisector.git.patching import edit_names
from bisector.model import Observation, Outcome, Target
from bisector.priors import find_touching
from bisector.recipe.contents import build_settings
from bisector.recipe.schema import Recipe
from bisector.report.result import Finding
from bisector.search.line import Tally
from bisector.text import count


def add_circumstances(finding: Finding, answer: Answer, recipe: Recipe) -> None:
    finding.warnings += _untestable(answer)
    if answer.located.verdict == "reversed":
        finding.warnings.append("The good end shows the bug, and the bad end does not.")
    pair = answer.step.pair if answer.step else answer.located.axis.pair(0, -1)
    left_out = {
        text for at in (0, 1) for seen in answer.judge.read(pair[at]) for text in seen.left_out
    }
    (finding.notes if answer.commit else finding.warnings).extend(sorted(left_out))
    finding.notes += [*_other_changes(answer), *_other_failures(answer), *_settings(answer, recipe)]
    if isinstance(answer.located, Counted):
        _add_assumptions(finding, answer, answer.located)
    if isinstance(answer.judge.runs.log, Answers):
        _add_judge(finding, answer.judge.runs.log)


def untestable_runs(answer: Answer) -> list[Observation]:
    """Find the last run of each revision that matters, and that said nothing about the bug."""
    axis, judge = answer.located.axis, answer.judge
    targets = [axis[position] for position in answer.located.testable]
    if answer.step:
        outer = answer.step.levels()[0]
        targets = list(dict.fromkeys([*map(Target.from_key, outer.candidates), *outer.bounds]))
    tried = map(judge.read, targets)
    return [runs[-1] for runs in tried if runs and not any(seen.is_usable for seen in runs)]


def _untestable(answer: Answer) -> Iterator[str]:
    axis, testable = answer.located.axis, answer.located.testable
    tested = sorted(position for position, can_test in testable.items() if can_test)
    for end, stand_in in ((0, tested[:1]), (len(axis) - 1, tested[-1:])):
        runs = answer.judge.read(axis[end])
        if runs and not any(seen.is_usable for seen in runs):
            moved = f" The search moved inwards to {axis[stand_in[0]]}." if stand_in else ""
            is_base = (
                isinstance(axis, CommitAxis)
                and axis.role == "branch"
                and not (end or axis.crosses_fork)
            )
            what, detail = "merge base" if is_base else "end", runs[-1].detail.rstrip(".?!")
            yield f"The {what} {axis[end]} cannot be tested: {detail}.{moved}"
    candidates = answer.step.levels()[0].candidates if answer.step else ()
    if not answer.step and answer.located.verdict in ("untestable", "open"):
        candidates = tuple(axis.hashes[1:]) if isinstance(axis, CommitAxis) else ()
    if hidden := [seen for seen in untestable_runs(answer) if seen.revision in candidates]:
        yield (
            f"{len(hidden)} of the candidates could not be tested, such as "
            f"{hidden[0].revision[:10]}: {hidden[0].detail}"
        )


def _other_changes(answer: Answer) -> Iterator[str]:
    if not (step := answer.step):
        return
    levels = step.levels()
    for level in levels[1:-1]:
        if isinstance(level.axis, CommitAxis):
            yield f"It came by way of {level.candidates[0][:10]} in {level.part}."
    if any(isinstance(s.located, Counted) and s.located.found.other_changes for s in step.chain()):
        verb = "appears" if step.adds_bug else "goes away"
        yield (
            "The bug came and went more than once. "
            f"This is the most recent commit at which it {verb}."
        )
    elif answer.commit and not can_sample(answer.judge):
        yield (
            "The search assumed one change between the ends. Looking for a bug that went away "
            "and came back would have needed more builds or long runs."
        )
    top = step.chain()[0]
    if answer.commit and isinstance(top.axis, CommitAxis):
        reverts = top.axis.reverts_of(answer.commit)
        if earlier := [
            at for at in reverts if at < top.after and not answer.judge.read(top.axis[at])
        ]:
            commits = ", ".join(top.axis.hashes[position][:10] for position in earlier)
            yield (
                f"Git's history shows the same change made or undone earlier, at {commits}. "
                "That was not tested, since it cannot change the answer."
            )


def _other_failures(answer: Answer) -> Iterator[str]:
    judge = answer.judge
    failed = {seen.id for seen in judge.runs.cited() if seen.outcome is Outcome.BUG}
    unlike = (seen for seen in judge.cited() if seen.id in failed and seen.outcome is Outcome.OTHER)
    if seen := next((seen for seen in unlike if seen.revision.isalnum()), None):
        yield (
            f"{seen.revision[:10]} fails too, but unlike the bad end: `{seen.detail}`. "
            "Such runs were not counted as the bug."
        )


def _settings(answer: Answer, recipe: Recipe) -> Iterator[str]:
    axis, paths = answer.located.axis, recipe.hints.paths
    if not isinstance(axis, CommitAxis):
        return
    if paths and not find_touching(axis, paths).any():
        named = " or ".join(f"`{path}`" for path in paths)
        yield f"No commit between the ends touches {named}, so `--path` was of no help."
    observations, tables = answer.judge.runs.cited(), build_settings(recipe)
    commits = {Target.from_key(seen.revision).commit for seen in observations}
    eras = {era for commit in commits for era in axis.project.eras_of(commit)}
    tried = [*tables[:1], *(tables[era + 1] for era in sorted(eras))]
    fitted = {name for seen in observations for name in seen.patches}
    names = dict.fromkeys(name for table in tried for name in edit_names(table))
    if unfitted := [f"`{name}`" for name in names if name not in fitted]:
        yield f"These patches or replacements fitted no tested revision: {', '.join(unfitted)}."


def _add_assumptions(finding: Finding, answer: Answer, top: Counted) -> None:
    """Say what was taken on the user's word, and how rare a bug that never showed is ruled out."""
    judge, line, wanted = answer.judge, top.line, answer.judge.settings.confidence
    if judge.settings.is_steady and line.steady:
        finding.notes.append(
            "The user vouched that the repro is not flaky (`--steady`), so one run settled each "
            "revision. The answer holds only if that is so."
        )
    elif judge.settings.is_steady:
        finding.warnings.append(
            "The repro was declared steady, but a revision has both passed and failed. "
            "Runs were therefore repeated, as for a flaky repro."
        )
    ends = (answer.ends.good, answer.ends.bad) if line.trusted_ends else ()
    if names := [end.name for end in ends if not judge.read(Target(end.commit))]:
        finding.notes.append(
            f"Taken on trust, and not built: {' and '.join(names)}. "
            "The answer rests only on the revisions that were run."
        )
    bad_end = line.tallies.get(top.axis.positions[top.axis.bad_end.key], Tally())
    if top.verdict == "all-good" and not line.steady and bad_end.passes and not bad_end.bugs:
        rate = math.ceil(100 * (1 - (1 - wanted) ** (1 / bad_end.passes)))
        finding.notes.append(
            f"The bad end passed {count(bad_end.passes, 'run')} in a row. With {100 * wanted:g}% "
            f"confidence, that rules out a bug that shows in {rate}% of runs or more."
        )
        if top.confidence < wanted:
            finding.advice.append(
                "To look for a rarer bug, repeat the command: it adds to the runs made so far."
            )


def _add_judge(finding: Finding, answers: Answers) -> None:
    given = answers.standing()
    finding.notes.append(
        f"This rests on {count(len(given), 'answer')} given by hand, and holds only if each is "
        "right. The ends that were given were taken on trust."
    )
    verdicts = {WORDS[seen.outcome] for seen in given if seen.is_usable}
    if finding.commit and len(verdicts) == 1:
        word = verdicts.pop()
        end = "bad" if word == "good" else "good"
        finding.warnings.append(f"Every answer was '{word}'. Check that the {end} end is {end}.")
