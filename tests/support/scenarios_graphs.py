"""Scenarios with merges, diverged ends and backports."""

from dataclasses import replace

from tests.support.scenarios import BUG, FIX, Case, Table, Truth
from tests.support.scenarios_lines import BREAK, MEND, fixed, revert_of

GRAPHS = Table()


def _fork(h, name, start="main"):
    h.some(on=start)
    h.branch(name, start)
    h.some(on=start)


@GRAPHS.add
def beside_merges(h):
    _fork(h, "topic")
    h.amid("Start a rewrite", {"other": "\n"}, on="topic")
    h.commit("Finish it", {"other": None}, on="topic")
    culprit = h.commit("Pool buffers", BUG)
    h.merge("topic")
    return Case(h.root, h.some(), Truth(culprit), has_signature=False)


@GRAPHS.add
def inside_merge(h):
    _fork(h, "topic")
    culprit = h.amid("Pool buffers", BUG, on="topic")
    merge = h.merge("topic")
    return Case(h.root, h.some(), Truth(culprit, merges=[merge]))


@GRAPHS.add
def flaky_inside_merge(h):
    return replace(inside_merge(h), rate=70)


@GRAPHS.add
def fix_inside_nested_merges(h):
    bad = h.commit("Pool buffers", BUG)
    _fork(h, "topic")
    _fork(h, "part", "topic")
    fix = h.amid("Free once", FIX, on="part")
    inner = h.merge("part", on="topic")
    h.some(on="topic")
    outer = h.merge("topic")
    return Case(h.some(), bad, fixed(fix, merges=[outer, inner]))


@GRAPHS.add
def branch_that_merged_main_back(h):
    _fork(h, "topic")
    culprit = h.amid("Pool buffers", BUG, on="topic")
    back = h.merge("main", on="topic")
    h.some()
    merge = h.merge("topic")
    return Case(h.root, h.some(), Truth(culprit, merges=[merge, back]))


@GRAPHS.add
def octopus(h):
    for name in ("one", "two", "three"):
        h.branch(name)
        h.some(on=name)
    culprit = h.amid("Pool buffers", BUG, on="two")
    h.some()
    merge = h.merge("one", "two", "three")
    return Case(h.root, h.some(), Truth(culprit, merges=[merge]))


@GRAPHS.add
def merge_is_culprit(h):
    _fork(h, "topic")
    h.amid("Free in the caller", {"caller": "frees\n"}, on="topic")
    h.commit("Free in the callee", {"callee": "frees\n"})
    truth = Truth(h.merge("topic"), note="No side of the merge")
    return Case(h.root, h.some(), truth, shows="[ -e caller -a -e callee ]")


@GRAPHS.add
def merge_is_culprit_after_a_revert_on_its_branch(h):
    _fork(h, "topic")
    h.commit("Try a pool", BUG, on="topic")
    h.commits(4, on="topic")
    h.commit("Do without", FIX | {"main.c": "no pool\n"}, on="topic")
    merge = h.merge("topic", files=BUG)
    return Case(h.root, h.some(), Truth(merge, note="No side of the merge"))


@GRAPHS.add
def reverted_and_added_again_through_merges(h):
    def merged(name, subject, files):
        h.branch(name)
        return h.commit(subject, files, on=name), h.merge(name)

    first, came = merged("pool", "Pool buffers", BUG)
    h.commits(2 * h.longest + 4)
    _, went = merged("revert", revert_of(first, "Pool buffers"), FIX)
    h.some()
    again, merge = merged("again", "Pool buffers again", BUG)
    others = [("first-bad", came), ("first-fixed", went)]
    return Case(h.root, h.some(), Truth(again, merges=[merge], other_changes=others))


@GRAPHS.add
def culprit_merged_during_untestable_stretch(h):
    _fork(h, "topic")
    culprit = h.amid("Pool buffers", BUG, on="topic")
    h.commit("Break", BREAK)
    merge = h.merge("topic")
    h.commit("Mend", MEND)
    return Case(h.root, h.some(), Truth(culprit, merges=[merge]))


@GRAPHS.add
def innocent_branch_merged_during_untestable_stretch(h):
    _fork(h, "topic")
    h.some(on="topic")
    stretch = [h.commit("Break", BREAK), h.merge("topic"), h.commit("Pool buffers", BUG)]
    stretch.append(h.commit("Mend", MEND))
    truth = Truth(stretch[2], status="range", candidates=stretch, warning="could not be tested")
    return Case(h.root, h.some(), truth)


@GRAPHS.add
def branch_forked_in_untestable_stretch(h):
    """The branch inherits the bug, and is the first to build again."""
    h.some()
    stretch = [h.commit("Break", BREAK), h.commit("Pool buffers", BUG)]
    h.branch("topic")
    stretch.append(h.commit("Mend", MEND, on="topic"))
    h.some(on="topic")
    h.commit()
    merge = h.merge("topic")
    truth = Truth(stretch[1], status="range", candidates=stretch, merges=[merge])
    return Case(h.root, h.some(), replace(truth, warning="could not be tested"))


@GRAPHS.add
def untestable_branch(h):
    _fork(h, "topic")
    h.some(on="topic")
    hidden = [h.commit("Break", BREAK, on="topic"), h.commit("Pool buffers", BUG, on="topic")]
    hidden.append(h.merge("topic", files=MEND))
    truth = Truth(hidden[1], status="range", candidates=hidden, warning="could not be tested")
    return Case(h.root, h.some(), truth)


@GRAPHS.add
def good_on_side_branch(h):
    _fork(h, "topic")
    good = h.some(on="topic")
    h.some(on="topic")
    culprit = h.amid("Pool buffers", BUG)
    merge = h.merge("topic")
    return Case(good, h.some(), Truth(culprit, merges=[merge]))


@GRAPHS.add
def two_roots(h):
    h.commit("Start a library", {"library.c": "\n"}, on="library")
    culprit = h.amid("Pool buffers", BUG, on="library")
    h.some()
    merge = h.merge("library")
    return Case(h.root, h.some(), Truth(culprit, merges=[merge]))


@GRAPHS.add
def second_root_is_culprit(h):
    root = h.commit("Start a library", BUG, on="library")
    h.some()
    both = [root, h.merge("library")]
    truth = Truth(root, status="range", candidates=both, note="had the bug from its start")
    return Case(h.root, h.some(), truth)


@GRAPHS.add
def branch_older_than_the_bug_is_not_fixed(h):
    h.branch("old")
    h.commits(4 * h.longest, on="old")
    bad = h.amid("Pool buffers", BUG)
    h.merge("old")
    return Case("main", bad, fixed(h.amid("Free once", FIX)))


@GRAPHS.add
def fix_on_branch_older_than_the_bug(h):
    """Every commit of the branch passes, so no run tells which one holds the fix."""
    h.branch("old")
    branch = [h.commit(on="old"), h.commit("Guard frees", {"guard": "\n"}, on="old")]
    bad = h.amid("Pool buffers", BUG)
    branch.append(h.merge("old"))
    truth = fixed(branch[1], status="range", candidates=branch, note="not known to have had")
    return Case(h.some(), bad, truth, shows="[ -e bug -a ! -e guard ]")


@GRAPHS.add
def diverged_bug_on_bad_branch(h):
    _fork(h, "release")
    culprit = h.amid("Pool buffers", BUG, on="release")
    return Case(h.some(), "release", Truth(culprit))


@GRAPHS.add
def diverged_bug_on_main(h):
    _fork(h, "release")
    h.some(on="release")
    return Case("release", "main", Truth(h.amid("Pool buffers", BUG)))


@GRAPHS.add
def diverged_fix_on_good_branch(h):
    h.commit("Pool buffers", BUG)
    _fork(h, "release")
    fix = h.amid("Free once", FIX, on="release")
    return Case("release", h.some(), fixed(fix))


@GRAPHS.add
def diverged_at_untestable_fork(h):
    h.some()
    h.commit("Break", BREAK)
    h.branch("release")
    h.commit("Mend", MEND)
    h.commit("Mend the branch", MEND, on="release")
    h.some(on="release")
    return Case("release", "main", Truth(h.amid("Pool buffers", BUG), warning="The merge base"))


def _backported(h, subject, files, match):
    h.some()
    good = h.branch("release")
    original = h.amid("Pool buffers (#12)", BUG)
    copy = h.amid(subject.format(original), files, on="release")
    return Case(good, "release", Truth(copy, original=(original, match, True)))


@GRAPHS.add
def backport_by_trailer(h):
    subject = "Speed up\n\n(cherry picked from commit {})"
    return _backported(h, subject, {"bug": "adapted\n"}, "trailer")


@GRAPHS.add
def backport_by_patch(h):
    return _backported(h, "Speed up", BUG, "patch-id")


@GRAPHS.add
def backport_by_subject(h):
    return _backported(h, "[v1.x] Pool buffers (#12) (#15)", {"bug": "adapted\n"}, "subject")


@GRAPHS.add
def backport_look_alike(h):
    good = h.branch("release")
    namesake = h.amid("Tune the pool", {"pool.c": "harmless\n"})
    culprit = h.amid("Tune the pool", BUG | {"pool.c": "harmful\n"}, on="release")
    return Case(good, "release", Truth(culprit, original=(namesake, "subject", False)))


@GRAPHS.add
def backported_fix(h):
    h.commit("Pool buffers", BUG)
    bad = h.branch("release")
    h.branch("older")
    h.branch("unrelated")
    original = h.amid("Free once", FIX)
    copy = h.amid("[1.x] Free once", FIX, on="release")
    further = h.amid("[0.x] Free once", FIX, on="older")
    h.commit("Free once", {"elsewhere.c": "\n"}, on="unrelated")
    truth = fixed(copy, original=(original, "patch-id", True), backports=[further])
    return Case("release", bad, truth)


@GRAPHS.add
def came_and_went_on_main(h):
    case = backport_by_patch(h)
    fix = h.amid("Free once", FIX)
    return replace(case, good="main", then=fixed(fix))
