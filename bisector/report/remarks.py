"""A finding's notes and warnings: what weakens it, and what was seen on the way.

Some are the words for a fact that the engine has remarked on. The rest are read from the runs.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from bisector.engine.answer import Answer
from bisector.engine.axes import CommitAxis
from bisector.engine.by_hand import WORDS, Answers
from bisector.engine.failures import Counted
from bisector.engine.judge import Remark
from bisector.engine.lasting import can_sample
from bisector.git.patching import edit_names
from bisector.model import Observation, Outcome, Target
from bisector.priors import find_touching
from bisector.recipe.contents import build_settings
from bisector.recipe.schema import Recipe
from bisector.report.result import Finding
from bisector.search.line import Tally
from bisector.text import count, format_duration


class _Words(NamedTuple):
    """Each is a template for the remark's facts. Only what is given is said."""

    note: str = ""
    warning: str = ""
    advice: str = ""


_RUNS_CHANGE = "The runs change at {commit}, but "
_AS_FAR_BACK = "It fails as far back as it can be tested: at {commit:.10}, {commits} before {bad}. "

_WORDS = {
    # Why a search was repeated. What needs no word has none.
    "overturned": _Words(
        warning="The search first pointed at {commit}, which verification overturned. It was then "
        "repeated without short cuts."
    ),
    "stale build": _Words("Quick builds misled the search, so it was repeated on clean ones."),
    "disturbed": _Words("The search was repeated with one run at a time, since {cause}."),
    "undone": _Words(),
    "unbounded": _Words(),
    "mostly other failure": _Words(
        "{revision} mostly fails in another way, so the runs that showed the bug there may be "
        "false alarms."
    ),
    "other failure": _Words(),
    "other message": _Words(),
    "obstacle": _Words("{commit} fails, but {what}. Such runs were not counted.", advice="{cure}"),
    "bug undone": _Words("The bug shows at {change}, but that is undone by {by}."),
    "fix undone": _Words("The bug is gone at {change}, but that is undone by {by}."),
    "number undone": _Words(
        "The number changes after {start}, but is back where it was by {stop}."
    ),
    # Why no commit is named.
    "given up": _Words(
        warning="Searching and verifying keep disagreeing: the repro is not steady."
    ),
    "bug unknown": _Words(
        "{failing} fails, but the bad end cannot be tested, so nothing shows that this failure is "
        "the bug. Another one may hide it.",
        advice="Give `--bad` a revision that has the bug and can be tested, or say how the bug "
        "shows with `--signature`.",
    ),
    "reverted": _Words(
        "The runs change at {commit:.10}, but {by:.10} reverts that commit. The cause of the bad "
        "end's failure came later, where runs cannot show it."
    ),
    "candidate reverted": _Words(
        "{by:.10} reverts {commit:.10}, one of the candidates, and cannot be tested. The change "
        "may have gone there and come back."
    ),
    "uncured": _Words(
        "The runs change at {commit}, but a revert at the newer end does not undo that, and later "
        "commits cannot be tested. The change may have gone and come back among those."
    ),
    "undone aside": _Words(
        "The runs change at {commit:.10}, but {by:.10}, on a branch that was merged later, "
        "behaves as before it."
    ),
    "dropped": _Words(
        "The branch changes at {commit:.10}, but the merge {merge:.10} dropped what that commit "
        "did to {paths}. The cause may be the merge itself, or a later commit of the branch."
    ),
    "same files": _Words(
        warning=_RUNS_CHANGE + "its files are exactly its parent's, so it is not named. The repro "
        "depends on something else, such as the hash."
    ),
    "unequal files": _Words(
        warning=_RUNS_CHANGE + "its checkout and its parent's did not lack the same files. That "
        "may be the whole difference, so it is not named."
    ),
    "unequal tools": _Words(
        warning=_RUNS_CHANGE + "it was not built with the same tools as its parent. That may be "
        "the whole difference, so it is not named."
    ),
    "unequal settings": _Words(
        warning=_RUNS_CHANGE + "so does the era, and on equal settings it cannot be shown to "
        "differ from its parent. The settings may be the cause, so it is not named."
    ),
    "build noise": _Words(
        warning="The number changes at {commit}, but it also varies between builds of the same "
        "files, so the commit is not named. If the build takes the measurement, move that into "
        "the repro."
    ),
    # Merges and parts.
    "merge itself": _Words("No side of the merge {merge:.10} shows the change by itself."),
    "branch untestable": _Words("The branch that {merge:.10} merges cannot be tested against it."),
    "branch creeps": _Words("The branch that {merge:.10} merges changes bit by bit."),
    "branch had bug": _Words(
        "The branch that {merge:.10} merges had the bug from its start, so running its commits "
        "cannot tell which of them, or the merge, made the change."
    ),
    "branch lacked bug": _Words(
        "The branch that {merge:.10} merges is not known to have had the bug, so running its "
        "commits cannot tell which of them, or the merge, made the change."
    ),
    "good end shows bug": _Words(
        warning="The bug shows in the history of one of the `--good` ends, so that was searched."
    ),
    "not tried apart": _Words(
        "The commit moves the submodule {path}, and changes code that uses it. Neither half is "
        "likely to build without the other and builds are long, so they were not tried apart. The "
        "cause may lie in either."
    ),
    "inseparable": _Words(
        "The commit also moves the submodule {path}. That cannot be run apart from its other "
        "changes, so the cause may lie in either."
    ),
    "unequal packages": _Words(
        warning=_RUNS_CHANGE
        + "at one date and on one Python it cannot be shown to differ from its "
        "parent. Its dependencies or its Python may be the cause, so it is not named.",
        advice="Name one Python under `conda` in `[environment]`, or try `--dependencies`.",
    ),
    "with packages": _Words(
        "The dependencies change there too. No release could be shown to make the difference alone."
    ),
    "no upstream": _Words("The search stops at this release of {name}: {reason}."),
    "upstream range": _Words("In {path}, runs narrow it down to {which}, and no further."),
    "part narrowed": _Words(
        "The change comes with the submodule {path}. Runs narrow it down to {which}."
    ),
    "part rolled back": _Words(
        "The commit takes the submodule {path} back to before {which}, which did the opposite."
    ),
    # Beside a named commit.
    "alone": _Words(
        "The commits after {passing:.10} already fail in another way (`{detail}`), from "
        "{first:.10} on. So this one was tested on top of {passing:.10}, where it brings the bug."
    ),
    "documentation": _Words(
        warning="The commit changes only documentation, so it was verified with a hundredth of the "
        "usual doubt. Check that the repro reads those files."
    ),
    "unconfirmed": _Words(
        warning="This rests on stored runs that are {age} old. They were not repeated, because "
        "that needs a long build. If the set-up has changed since, give `--start-over`."
    ),
    "counter": _Words("What changes with every commit was ignored: `{line}`."),
    "further changes": _Words(
        "The output changes at further commits too.",
        advice="To find those, print only what matters, or move `--good` past these.",
    ),
    "no main line": _Words("Backports were not traced. {cause}"),
    "not reduced": _Words("The commit was not reduced to hunks, as its parent cannot be tested."),
    "set aside": _Words("Stored runs were set aside, and the search was repeated: {cause}."),
    # Looking for ends.
    "walk found nothing": _Words("Neither {bad} nor an older revision could be tested."),
    "walk blocked": _Words(
        _AS_FAR_BACK + "Its parent cannot be tested, or fails in another way: `{detail}`.",
        advice="Make the repro work on older revisions, or give `--good` one where it does.",
    ),
    "walk shallow": _Words(
        _AS_FAR_BACK + "The clone is shallow, and has nothing older.",
        advice="Run `git fetch --unshallow` in the clone, and repeat the command.",
    ),
    "walk at root": _Words(
        _AS_FAR_BACK + "That is the first commit.",
        advice="Check that the failure is this bug. If so, it may never have worked.",
    ),
    "no release tested": _Words(
        advice="No release could be tested. The table of releases says why."
    ),
    "untried releases": _Words(
        "That leaves {releases} untried. If you know one that has the bug, give its tag as --bad."
    ),
    "oldest release is bad": _Words(
        "The bug is already in {version}, the oldest release tested.",
        advice="List older releases, or give --good an older revision.",
    ),
    "releases came and went": _Words(
        "The bug came and went more than once. This is where it first appears."
    ),
    "no older good release": _Words(
        "The bug is already at {bad}, and no older release is known to be good."
    ),
    "installed otherwise": _Words("{note}"),
    "bad unlike its tag": _Words(
        "Release {version} fails, but its tag passes. The cause lies in its packaging, its "
        "dependencies or how it was built."
    ),
    "good unlike its tag": _Words(
        "Release {version} passes, but its tag fails. They may differ in their dependencies.",
        advice="`--install` gives each commit the dependencies of its day, as releases have.",
    ),
    "packaging": _Words("{good} and {bad} come from one commit: they differ in packaging."),
    "only on branch": _Words(
        "The bug came in on the branch of {bad}. No commit on the way to {good} is known to have "
        "had it, so there is no fix to look for there.",
        advice="To look for a fix on that branch, give --bad {bad} and its head as --good.",
    ),
}


def _which(facts: dict[str, Any]) -> str:
    first, last = facts["first"][:10], facts["last"][:10]
    return first if facts["size"] == 1 else f"one of {facts['size']:,} commits, {first} to {last}"


_PHRASES: dict[str, Callable[[dict[str, Any]], str]] = {
    "which": _which,
    "age": lambda facts: format_duration(facts["seconds"]),
    "commits": lambda facts: count(facts["distance"], "commit"),
    "releases": lambda facts: count(facts["size"], "release"),
}


class _Facts(dict[str, Any]):
    def __missing__(self, name: str) -> str:
        return _PHRASES[name](self)


def add_remarks(finding: Finding, remarks: Iterable[Remark]) -> None:
    """Say each remark once. Advice is for a finding that names nothing."""
    for remark in remarks:
        lists = (finding.notes, finding.warnings, [] if finding.commit else finding.advice)
        for template, said in zip(_WORDS[remark.kind], lists, strict=True):
            sentence = template.format_map(_Facts(remark.facts))
            if sentence and sentence not in said:
                said.append(sentence)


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
