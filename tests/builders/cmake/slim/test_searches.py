"""Whole bisections with slim builds."""

import pytest

from tests.support.operators import NAMES, SIGNATURE, Library, operator, paths
from tests.support.scenarios import source_of_draws

HELPER = {"lib/helper.c": "int checked_shape(void) { return 0; }\n"}


def all_but(*names):
    return paths(*NAMES) - paths(*names)


def test_starts_small_and_the_next_issue_starts_from_the_list(tmp_path):
    library = Library(tmp_path, files=HELPER)
    uses_helper = ("checked_shape()", "int checked_shape(void);")
    library.first = library.change(operator("conv", *uses_helper))
    first = library.change(operator("conv", f"1 + {uses_helper[0]}", uses_helper[1]))
    bad = library.change(operator("tile", before="int faster;"))

    finding = library.bisect("conv")
    assert (finding.commit, finding.proof) == (first, "whole")
    assert library.excluded() == all_but("conv")
    assert library.searched_whole() == set()
    assert not any(row.slim for row in library.result.evidence if row.verification)
    assert f"{library.first[:10]} passes (slim)" in library.said

    assert library.bisect("conv").commit == first
    assert (library.result.stats.builds, library.result.stats.runs) == (0, 2)

    second = library.change(operator("sort", "1"))
    finding = library.bisect("sort", good=bad, options={"slim_proof": True})
    assert finding.commit == second
    assert library.excluded() == all_but("conv", "sort")
    assert not library.went_whole()
    assert second not in library.searched_whole()


def test_slim_proof_is_named_in_the_result_and_the_write_up(tmp_path):
    library = Library(tmp_path)
    culprit = library.change(operator("conv", "1"))
    library.change(operator("conv", "2"))
    finding = library.bisect("conv", options={"slim_proof": True})
    assert (finding.commit, finding.proof) == (culprit, "slim")
    assert [row.slim for row in library.result.evidence if row.verification] == [True, True]
    assert "slim builds only" in (tmp_path / "out/test/report.md").read_text()


def test_a_culprit_in_a_file_that_the_list_has_never_seen(tmp_path):
    library = Library(tmp_path, files=operator("conv", 'try_call("fused", 0)'))
    library.change(operator("pool", "1"))
    library.bisect("pool", "conv", options={"slim_proof": True})
    good = library.change(operator("relu", before="int faster;"))
    culprit = library.change(operator("fused", "1"))

    finding = library.bisect("conv", good=good, options={"slim_proof": True})
    assert (finding.commit, finding.proof) == (culprit, "slim")
    assert not library.went_whole()


@pytest.mark.parametrize(
    ("use", "signatures"),
    [("sort_run()", [SIGNATURE]), ('call("sort")', [SIGNATURE]), ('call("sort")', [])],
    ids=["by a symbol", "by name", "by name, with no signature"],
)
def test_a_culprit_that_makes_an_excluded_file_needed(tmp_path, use, signatures):
    library = Library(tmp_path, files=operator("sort", "1"))
    culprit = library.change(operator("conv", use, "int sort_run(void);"))
    library.change(operator("conv", "1"))
    finding = library.bisect("conv", signatures=signatures, options={"slim_proof": True})
    assert finding.commit == culprit
    assert library.excluded() == all_but("conv", "sort")
    assert library.searched_whole() == set()


def test_a_silent_failure_takes_in_what_the_kept_code_names(tmp_path):
    library = Library(tmp_path)
    insists = 'try_call("sort", 9) == 9 ? exit(3), 0 : 0'
    library.change(operator("conv", insists, "void exit(int);"))
    culprit = library.change(operator("conv", "1") | operator("later"))
    assert library.bisect("conv", signatures=[]).commit == culprit
    assert library.searched_whole() == set()
    assert library.excluded() == all_but("conv", "sort") | paths("later")


def test_the_whole_build_overturns_a_slim_answer(tmp_path):
    library = Library(tmp_path, files=operator("sort", "1"))
    culprit = library.change(operator("conv", 'try_call("sort", 0)'))
    innocent = library.change(operator("conv", "1"))
    finding = library.bisect("conv")
    assert (finding.commit, finding.proof) == (culprit, "whole")
    assert f"{culprit[:10]} passes (slim)" in library.said
    assert any(innocent[:10] in text and "overturned" in text for text in finding.warnings)


def test_missing_code_that_looks_like_the_bug_is_caught_at_the_good_end(tmp_path):
    library = Library(tmp_path, files=operator("conv", 'try_call("sort", 1)'))
    parent = library.change(operator("conv", 'try_call("sort", 1)', "int faster;"))
    culprit = library.change(operator("sort", "1"))
    finding = library.bisect("conv", options={"slim_proof": True})
    assert (finding.commit, finding.parent, finding.warnings) == (culprit, parent, [])
    assert not library.went_whole()
    assert library.excluded() == all_but("conv", "sort")


def test_a_flaky_repro(tmp_path):
    library = Library(tmp_path)
    flaky = operator("conv", 'atoi(getenv("DRAW")) < 75', "#include <stdlib.h>")
    culprit = library.change(flaky)
    library.change(operator("tile", before="int faster;"))
    with source_of_draws(tmp_path / "draws", seed=0) as draws:
        script = 'read DRAW < "$0"; DRAW=$DRAW $BISECTOR_BUILD/app conv'
        finding = library.bisect(command=["sh", "-c", script, str(draws)])
    assert finding.commit == culprit
    assert library.excluded()
    assert "lib/conv.c" not in library.excluded()


def test_auto_stays_off_where_it_cannot_pay_and_wrong_hints_mislead_nobody(tmp_path):
    library = Library(tmp_path)
    library.change(operator("pool", before="int faster;"))
    culprit = library.change(operator("conv", "1"))
    library.change(operator("pool", before="int fastest;"))
    hints = {"files": ["lib/pool.c"], "functions": ["pool_run"]}
    finding = library.bisect("conv", "pool", slim="auto", hints=hints)
    assert (finding.commit, finding.warnings) == (culprit, [])
    assert not library.excluded()
    assert not any(row.slim for row in library.result.evidence)
