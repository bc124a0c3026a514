"""Check an answer with new runs that take none of the search's short cuts."""

import math
from dataclasses import replace

from bisector.engine.announce import announce_likely, retract
from bisector.engine.culprit import Culprit, tested_bounds
from bisector.engine.loop import Search
from bisector.model import Grade, Target
from bisector.search.line import Tally
from bisector.search.priors import is_documentation
from bisector.text import count

SEARCH_GRADES = (Grade.QUICK, Grade.CAREFUL, Grade.CAREFUL)
"""The first search may take short cuts. Each one after a failed verification takes none."""

_LOW_CONFIDENCE = 0.6  # To be this sure that neither end has the bug takes 17 runs.


def verify(suspect: Culprit, search: Search) -> Culprit | None:
    """Return the suspect with its proof, or None when the new runs contradict the search."""
    if suspect.candidates:
        culprit = _compare_with_parents(suspect, search)
        if not culprit:
            search.progress.warn(_overturned(suspect))
            if suspect.top.commits.role != "submodule":
                retract(search)
    else:
        culprit = None if _may_be_a_builds_fault(suspect, search) else suspect
    if not culprit:
        search.forget_settled()
        return None
    for mention in (_mention_steadiness, _mention_trusted_ends, _mention_rarest_bug):
        culprit = mention(culprit, search)
    return culprit


def _mention_trusted_ends(culprit: Culprit, search: Search) -> Culprit:
    if not (search.ends and culprit.top.line.trusted_ends):
        return culprit
    ends = (search.ends.good, search.ends.bad)
    names = [end.name for end in ends if not search.runs.of(Target(end.commit))]
    if not names:
        return culprit
    return culprit.with_note(
        f"Taken on trust, and not built: {' and '.join(names)}. "
        "The answer rests only on the revisions that were run."
    )


def _mention_rarest_bug(culprit: Culprit, search: Search) -> Culprit:
    """Say how rare a bug is ruled out, when it never showed."""
    commits, line, wanted = culprit.top.commits, culprit.top.line, search.options.confidence
    if culprit.verdict != "all-good" or line.steady:
        return culprit
    bad_end = line.tallies.get(commits.positions[commits.bad_end.key], Tally())
    if bad_end.bugs or not bad_end.passes:
        return culprit
    rate = 1 - (1 - wanted) ** (1 / bad_end.passes)
    culprit = culprit.with_note(
        f"The bad end passed {count(bad_end.passes, 'run')} in a row. With {100 * wanted:g}% "
        f"confidence, that rules out a bug that shows in {math.ceil(100 * rate)}% of runs or more."
    )
    if culprit.confidence >= wanted:
        return culprit
    advice = "To look for a rarer bug, repeat the command: it adds to the runs made so far."
    return replace(culprit, advice=(*culprit.advice, advice))


def _mention_steadiness(culprit: Culprit, search: Search) -> Culprit:
    if not search.recipe.search.steady:
        return culprit
    if all(searched.line.steady for searched in culprit.searches):
        return culprit.with_note(
            "The user vouched that the repro is not flaky (`--steady`), so one run settled each "
            "revision. The answer holds only if that is so."
        )
    return culprit.with_warning(
        "The repro was declared steady, but a revision has both passed and failed. "
        "Runs were therefore repeated, as for a flaky repro."
    )


def _compare_with_parents(suspect: Culprit, search: Search) -> Culprit | None:
    """Show afresh that the commit has the change, and that each of its parents lacks it."""
    if not all(tested_bounds(suspect.searched)):
        return suspect  # It reaches an end that cannot be tested, so there is nothing to rerun.
    if suspect.searched.line.steady and not _takes_shortcuts(search):
        return suspect  # The search took no short cut, and a second run would tell nothing.
    announce_likely(suspect, search)
    is_slim = search.options.slim_proof and suspect.searched.grade is Grade.QUICK
    grade = Grade.SLIM_PROOF if is_slim else Grade.PROOF
    bounds, wanted = suspect.bounds, search.options.confidence
    if suspect.commit and all(map(is_documentation, bounds.changes[1])):
        wanted = 1 - (1 - wanted) / 100  # An unlikely culprit needs more evidence.
    before, after = bounds.hashes
    confidences = []
    for parent in (before, *suspect.cleared_parents):
        pair = bounds.between(parent, after)
        search.progress.working(f"Verifying {pair[1]} against {pair[0]}")
        found = search.run(pair, grade, wanted).found
        if found.verdict != "found":
            return None
        confidences.append(found.confidence)
    # The new runs prove the answer by themselves, so it is at least as sure as they are.
    return replace(suspect, confidence=max(suspect.confidence, min(confidences)), proof=grade)


def _takes_shortcuts(search: Search) -> bool:
    """Whether a quick build may differ from a clean one. A person is shown only clean ones."""
    return bool(search.recipe.build) and not search.recipe.repro.manual


def _may_be_a_builds_fault(suspect: Culprit, search: Search) -> bool:
    """Whether a slim or stale build may be why the search found no change."""
    took_shortcuts = _takes_shortcuts(search) and suspect.top.grade is Grade.QUICK
    if not took_shortcuts or suspect.verdict in ("untestable", "open"):
        return False
    if suspect.verdict != "all-good":
        return True
    # Ruling out a rare bug has taken over a hundred runs. A few on clean builds check those.
    search.forget_settled()
    check = search.run(suspect.top.commits.pair(0, -1), Grade.CAREFUL, _LOW_CONFIDENCE)
    return check.found.verdict != "all-good"


def mention_overturned(culprit: Culprit, earlier: list[Culprit]) -> Culprit:
    """Warn the reader when an earlier search pointed at another commit."""
    named = [suspect for suspect in earlier if suspect.candidates]
    return culprit.with_warning(_overturned(named[-1])) if named else culprit


def give_up(suspect: Culprit) -> Culprit:
    """Name nobody, since every search has been contradicted."""
    commits = suspect.top.commits
    everything = commits.repository.differing(commits.hashes[0], commits.hashes[-1])
    return Culprit(suspect.top, "range", 0, tuple(everything)).with_warning(
        "Searching and verifying keep disagreeing: the repro is not steady."
    )


def refuse_unchanged_files(culprit: Culprit, search: Search) -> Culprit:
    """Withdraw the name of a commit whose own change cannot be what the runs have shown.

    That is so when its files are exactly its parent's, and when only one checkout lacked some.
    """
    if not culprit.commit:
        return culprit
    trees = search.project.trees
    for level in culprit.levels():
        if trees.of(level.bounds[0]).files == trees.of(level.bounds[1]).files:
            return replace(culprit, verdict="range").with_warning(
                f"The runs change at {culprit.bounds[1]}, but its files are exactly its parent's, "
                "so it is not named. The repro depends on something else, such as the hash."
            )
        before, after = (search.runs.of(level.bounds[side]) for side in (0, 1))
        if before and after and before[-1].left_out != after[-1].left_out:
            return replace(culprit, verdict="range").with_warning(
                f"The runs change at {culprit.bounds[1]}, but its checkout and its parent's did "
                "not lack the same files. That may be the whole difference, so it is not named."
            )
    return culprit


def _overturned(suspect: Culprit) -> str:
    return (
        f"The search first pointed at {suspect.candidates[-1][:10]}, which verification "
        "overturned. It was then repeated without short cuts."
    )
