"""Scenarios in which a commit moves a submodule."""

from tests.support.scenarios import BUG, FIX, Case, Table, Truth
from tests.support.scenarios_lines import BREAK, MEND, fixed

SUBMODULES = Table()
IN_DEP = "[ -e dep/bug ]"


def _with_dep(h):
    dep = h.submodule("dep")
    return dep, h.commit("Add dep", {"dep": dep.pin()})


@SUBMODULES.add
def bump(h):
    dep, good = _with_dep(h)
    inner = dep.amid("Pool buffers", BUG)
    outer = h.amid("Update dep", {"dep": dep.pin()})
    return Case(good, "main", Truth(outer, submodule=("dep", inner)), shows=IN_DEP)


@SUBMODULES.add
def fix_in_nested_bump(h):
    dep = h.submodule("dep")
    deep = dep.submodule("deep")
    deep.commit("Pool buffers", BUG)
    dep.commit("Add deep", {"deep": deep.pin()})
    bad = h.commit("Add dep", {"dep": dep.pin()})
    inner = deep.amid("Free once", FIX)
    middle = dep.amid("Update deep", {"deep": deep.pin()})
    outer = h.amid("Update dep", {"dep": dep.pin()})
    truth = fixed(outer, submodule=("dep/deep", inner), note=f"by way of {middle[:10]}")
    return Case("main", bad, truth, shows="[ -e dep/deep/bug ]")


@SUBMODULES.add
def bump_with_other_changes(h):
    calm = h.submodule("calm")
    h.commit("Add calm", {"calm": calm.pin()})
    dep, good = _with_dep(h)
    inner = dep.amid("Pool buffers", BUG)
    outer = h.amid("Update", {"calm": calm.pin(calm.some()), "dep": dep.pin(), "main.c": "new\n"})
    truth = Truth(outer, submodule=("dep", inner))
    return Case(good, "main", truth, shows=IN_DEP, has_signature=False)


@SUBMODULES.add
def innocent_bump_beside_culprit(h):
    dep, good = _with_dep(h)
    return Case(good, "main", Truth(h.amid("Update", {"dep": dep.pin(dep.some())} | BUG)))


@SUBMODULES.add
def innocent_bump_that_needs_its_commit(h):
    """Either half of the commit fails without the other, and just as the bug does."""
    dep, good = _with_dep(h)
    dep.amid("Change the interface", {"v2": "\n"})
    outer = h.amid("Move to v2", {"dep": dep.pin(), "v2": "\n"} | BUG)
    shows = "[ -e bug ] || [ -e dep/v2 -a ! -e v2 ] || [ -e v2 -a ! -e dep/v2 ]"
    truth = Truth(outer, note="also moves the submodule dep")
    return Case(good, "main", truth, shows=shows, has_signature=False)


@SUBMODULES.add
def innocent_bump_that_fails_otherwise(h):
    """The commit's code fails on the old submodule, but not with the bug."""
    dep, _ = _with_dep(h)
    bad = h.commit("Pool buffers", BUG)
    dep.amid("Add an interface", {"v2": "\n"})
    outer = h.amid("Move to v2", {"dep": dep.pin(), "v2": "\n"} | FIX)
    return Case(
        "main",
        bad,
        fixed(outer, note="also moves the submodule dep"),
        fails_otherwise="[ -e v2 -a ! -e dep/v2 ]",
        untestable="[ -e dep/v2 -a ! -e v2 ]",
        has_signature=False,
    )


@SUBMODULES.add
def bump_that_builds_only_with_its_commit(h):
    dep, good = _with_dep(h)
    dep.amid("Change the interface", {"v2": "\n"})
    inner = dep.amid("Pool buffers", BUG)
    outer = h.amid("Work with v2 too", {"dep": dep.pin(), "v2": "\n"})
    truth = Truth(outer, submodule=("dep", inner))
    return Case(good, "main", truth, shows=IN_DEP, untestable="[ -e dep/v2 -a ! -e v2 ]")


@SUBMODULES.add
def bump_rolled_back(h):
    """The submodule's commit at which the runs change is the fix: it must not be blamed."""
    dep = h.submodule("dep")
    old = dep.commit("Pool buffers", BUG)
    fix = dep.amid("Free once", FIX)
    good = h.commit("Add dep", {"dep": dep.pin()})
    outer = h.amid("Roll dep back", {"dep": dep.pin(old)})
    return Case(good, "main", Truth(outer, note=f"back to before {fix[:10]}"), shows=IN_DEP)


@SUBMODULES.add
def bump_inside_merge_to_merge_inside_submodule(h):
    dep, good = _with_dep(h)
    dep.branch("topic")
    inner = dep.amid("Pool buffers", BUG, on="topic")
    dep.some()
    dep.merge("topic")
    h.branch("topic")
    outer = h.amid("Update dep", {"dep": dep.pin()}, on="topic")
    h.some()
    truth = Truth(outer, merges=[h.merge("topic")], submodule=("dep", inner))
    return Case(good, h.some(), truth, shows=IN_DEP)


@SUBMODULES.add
def bump_over_untestable_stretch(h):
    dep, good = _with_dep(h)
    first = dep.commit("Break", BREAK)
    dep.commit("Pool buffers", BUG)
    last = dep.commit("Mend", MEND)
    outer = h.amid("Update dep", {"dep": dep.pin(dep.some())})
    truth = Truth(outer, note=f"one of 3 commits, {first[:10]} to {last[:10]}")
    return Case(good, "main", truth, shows=IN_DEP, untestable="[ -e dep/broken ]")
