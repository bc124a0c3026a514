import pytest

from bisector.report.result import Result
from bisector.report.summary import affected_releases, headline, percent
from tests.support import results
from tests.support.results import sha


def test_the_headline_names_both_commits_the_releases_and_how_sure():
    assert headline(results.answered()) == (
        f"Broken by {sha('cause')[:10]} (99.7% sure); fixed by {sha('inner')[:10]} in "
        f"third_party/kernels, pulled in by {sha('fix')[:10]} (over 99.9% sure, with 1 caveat). "
        "It affects releases 1.1.0 to 1.2.1."
    )


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (results.inconclusive("range"), "Broken by one of 3 commits."),
        (
            results.inconclusive("range", candidates=["a" * 40]),
            "Perhaps broken by aaaaaaaaaa, which is not confirmed.",
        ),
        (results.inconclusive("not-reproduced"), "The bug did not reproduce at v1.1."),
        (results.inconclusive("no-difference"), "The bug shows at v1.0 as well as at v1.1."),
        (results.inconclusive("still-broken"), "Not fixed as of v1.1."),
        (
            results.inconclusive("unfinished"),
            "The search for the cause between v1.0 and v1.1 is unfinished (3 commits left).",
        ),
        (
            results.releases_only(),
            "Broken between 1.0.1 and 1.1.0; fixed between 1.2.1 and 1.3.0. "
            "It affects releases 1.1.0 to 1.2.1.",
        ),
        (Result(issue="1"), "The investigation stopped before it had an answer."),
        (
            Result(issue="1", state="inconclusive", releases=results.releases("gug")),
            "No commit is named. No release showed it (2 tested).",
        ),
    ],
)
def test_a_headline_claims_no_more_than_is_known(result, expected):
    assert headline(result) == expected


def test_a_headline_is_one_printable_line():
    assert headline(results.saying(results.AWKWARD)).isprintable()


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("", ""),
        ("gg", "none"),
        ("uu", "unknown"),
        ("gbg", "1.0.1"),
        ("gbb", "1.0.1 and 1.1.0"),
        ("bbbgb", "1.0.0 to 1.1.0 and 1.2.0"),
        ("bub", "1.0.0 and 1.1.0"),
        ("bg" * 9, "1.0.0, 1.1.0, 1.2.0, 1.3.0, 1.4.0, 1.5.0 and others"),
    ],
)
def test_affected_releases(verdicts, expected):
    assert affected_releases(Result(issue="1", releases=results.releases(verdicts))) == expected


def test_confidence_is_never_rounded_up():
    shown = [percent(value) for value in (0.98999, 0.99, 0.999, 1)]
    assert shown == ["98.9%", "99%", "99.9%", "over 99.9%"]
