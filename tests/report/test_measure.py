import pytest

from bisector.report.measure_words import describe_effect, format_value
from bisector.report.page import lay_out_plots
from bisector.report.result import Finding, Level, Measure, Result, Series
from bisector.report.summary import headline
from tests.support.results import html


def series(*values, label="along the history"):
    levels = [Level(position=at, commit=f"{at}" * 40, value=v) for at, v in enumerate(values)]
    ends = {"first_commit": levels[0].commit, "last_commit": levels[-1].commit}
    return Series(label=label, size=len(values), levels=levels, step=len(values) - 1, **ends)


def result_with(measure):
    finding = Finding(
        kind="first-bad", status="found", commit="a" * 40, confidence=0.992, measure=measure
    )
    return Result(issue="7", state="answered", findings=[finding])


def test_the_headline_gives_the_change_and_its_interval():
    measure = Measure(
        quantity="wall", before=0.1, after=0.115, change=0.15, change_interval=[0.12, 0.184]
    )
    assert headline(result_with(measure)) == (
        "15% slower since aaaaaaaaaa (99.2% sure): "
        "from 100 ms to 115 ms (95% interval +12% to +18%)."
    )


@pytest.mark.parametrize(
    ("quantity", "change", "words"),
    [
        ("cpu", -0.2, "20% faster"),
        ("cpu", -0.75, "4 times faster"),
        ("memory", 2.1, "3.1 times more memory"),
        ("memory", -0.75, "75% less memory"),
        ("output", 0.0001, "0.01% higher"),
    ],
)
def test_a_change_is_put_in_the_words_of_its_quantity(quantity, change, words):
    assert describe_effect(Measure(quantity=quantity, change=change)) == words


def test_values_get_their_units():
    assert format_value(31_457_280, Measure(quantity="memory")) == "30 MiB"
    assert format_value(1234.5, Measure(quantity="wall")) == "1,234 s"
    assert format_value(1_000_001, Measure(is_exact=True)) == "1,000,001"


@pytest.mark.parametrize("values", [(1, 2), (0, 0), (5, 5), (-3, None, 4), (1e9, 1e9 + 1)])
def test_every_dot_lies_inside_the_plot(values):
    (plot,) = lay_out_plots(Measure(series=[series(*values)]))
    assert len(plot.dots) + len(plot.untestable) == len(values)
    assert all(plot.top <= dot.y <= plot.bottom for dot in plot.dots)
    assert (plot.dots[-1].y < plot.dots[0].y) == (values[-1] > values[0])


def test_a_branchs_name_stays_text_in_the_plot():
    page = html(result_with(Measure(before=1, after=2, series=[series(1, 2, label="<b>x</b>")])))
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
