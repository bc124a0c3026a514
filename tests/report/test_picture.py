from itertools import pairwise

from bisector.report.page import lanes, release_strip
from tests.support import results
from tests.support.results import html


def test_among_many_releases_the_affected_ends_are_named_and_names_keep_apart():
    strip = release_strip(results.releases("g" * 41 + "b" * 20 + "g" * 39))
    named = [mark for mark in strip.marks if mark.label]
    assert {"1.20.1", "1.30.0"} <= {mark.label for mark in named}
    assert all(right.x - left.x > 5 for left, right in pairwise(named))
    assert [(band.x, band.width) for band in strip.affected] == [(41, 20)]


def test_a_merge_opens_from_its_place_on_the_line_and_the_belief_sits_on_the_culprit():
    main, merge = lanes(results.broken_by())
    assert merge.opens_from == main.culprit == round(100 * 263.5 / 412, 2)
    [band] = main.belief
    assert band.x <= main.culprit <= band.x + band.width
    assert not main.close_up
    assert [mark.verdict for mark in merge.close_up] == ["good", "good", "bad", "untested", "bad"]
    assert merge.close_up[2].tally == "5 of 5"


def test_a_stretch_with_nothing_in_it_is_still_drawn():
    empty = results.stretch("main", 2, 1).model_copy(
        update={"size": 0, "points": [], "belief": [0, float("nan")]}
    )
    assert "0 commits" in html(results.inconclusive(stretches=[empty]))
