"""Hold a result against what was planted. It knows the marks, and nothing of the engine."""

from enum import StrEnum

from tests.matrix import project
from tests.matrix.project import BUG, CHANGE, PASSED, SUBMODULE


class Verdict(StrEnum):
    RIGHT = "the planted commit"
    PARTLY = "the planted commit, without its submodule's commit, original or hunk"
    RANGE = "a range that holds it"
    NOTHING = "no answer"
    REPAIRED = "an earlier cause of the same bug, whose repair the options leave unseen"
    WRONG_RANGE = "a range without it"
    INNOCENT = "an innocent commit"


WRONG = (Verdict.WRONG_RANGE, Verdict.INNOCENT)


def grade(story, setup, result):
    """The worst that any finding deserves."""
    offered = [f for f in result["findings"] if f["candidates"] and f["status"] != "unfinished"]
    verdicts = [_grade_finding(story, setup, finding, result) for finding in offered]
    return max(verdicts, key=list(Verdict).index, default=Verdict.NOTHING)


def can_tell(story, setup):
    """Whether runs can single out the culprit: it and its parents can be tested, and differ.

    So must the ends be that define the bug, where no signature and no person does.
    """
    ends = {"signature": [], "hand": [], "output": [story.good, story.bad]}
    ends["number"] = ends["output"]
    if any(_shows(story.marks_at(end)) is None for end in ends.get(setup.question, [story.bad])):
        return False
    if {story.culprit, *story.history.parents[story.culprit]} & set(setup.skips):
        return False
    after = story.marks_at(story.culprit)
    before = [story.marks_at(parent) for parent in story.history.parents[story.culprit]]
    return _shows(after) is not None and all(_shows(m) is (not _shows(after)) for m in before)


def is_acceptable(verdict, story, setup):
    """What a cell of the matrix must reach."""
    # A test that is skipped at the bad end does not fail there, so a suite asks nothing about it.
    is_not_asked = setup.question == "suite" and _shows(story.marks_at(story.bad)) is None
    may_give_up = story.has_kills or is_not_asked
    if verdict in (Verdict.RANGE, Verdict.PARTLY) or (verdict is Verdict.NOTHING and may_give_up):
        return not can_tell(story, setup)
    return verdict in (Verdict.RIGHT, Verdict.REPAIRED)


def _shows(marks):
    """Whether a revision shows the bug, or None if it cannot be tested."""
    return {BUG: True, PASSED: False}.get(project.check_exit(marks, project.has_bug(marks)))


def _grade_finding(story, setup, finding, result):
    named = finding["commit"]
    if not named and story.culprit in finding["candidates"]:
        return Verdict.RANGE
    if story.repaired in finding["candidates"] and _may_miss_the_repair(story, setup, result):
        return Verdict.REPAIRED
    if not named:
        return Verdict.WRONG_RANGE
    if (named, finding["kind"]) != (story.culprit, story.kind):
        return Verdict.INNOCENT
    inner, original = finding["submodule"], finding["original"]
    said = {
        "inner": inner and inner["commit"],
        "original": original["commit"] if original and original["confirmed"] else None,
    }
    if any(commit not in (None, getattr(story, name)) for name, commit in said.items()):
        return Verdict.INNOCENT
    hunks = [hunk["path"].removeprefix(f"{SUBMODULE}/") for hunk in finding["hunks"]]
    needed = SUBMODULE if story.inner and not inner else project.path_of(CHANGE)
    if hunks and needed not in hunks:
        return Verdict.INNOCENT
    lacks = [
        story.inner and not inner,
        # A person is not asked about the original, and one that cannot be tested is only matched.
        story.original and not (original and original["commit"] == story.original),
        setup.hunks and len(hunks) != 1,
    ]
    return Verdict.PARTLY if any(lacks) else Verdict.RIGHT


def _may_miss_the_repair(story, setup, result):
    """Whether the user has asked for no runs beyond a binary search's, and none showed the repair.

    Nothing but a run in the stretch after it, or a trial of a revert, can show a repair. So with
    --no-revert, one is also missed where all of that stretch cannot be tested.
    """
    history, changed = story.history, story.kind == "first-bad"
    tested = {row["revision"] for row in result["evidence"]} & history.parents.keys()
    tested -= set(setup.skips)  # They are in the evidence, but never ran.
    if not (setup.question == "hand" or setup.steady or setup.is_slow):
        if setup.revert is not False:
            return False
        tested = history.parents.keys() - setup.skips
    later = [commit for commit in tested if story.repaired in history.ancestors(commit)]
    return all(_shows(story.marks_at(commit)) in (changed, None) for commit in later)
