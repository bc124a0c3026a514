"""Where things go in the plot of a measured number against the history.

As in `picture.py`, places across are percentages of the width, and places down are pixels.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from bisector.report.measure import Level, Measure, Series
from bisector.report.measure_words import NAMES, format_value
from bisector.text import count, one_line

_TOP, _BOTTOM = 22, 172
_MOST_PLOTS = 6
_MOST_TICKS = 5


@dataclass
class Dot:
    x: float
    y: float
    low: float
    high: float
    tooltip: str
    is_step: bool


@dataclass
class Plot:
    title: str
    first: str
    last: str
    size: str
    ticks: list[tuple[float, str]]
    dots: list[Dot]
    links: list[tuple[Dot, Dot]]
    untestable: list[tuple[float, str]]
    step: tuple[float, str] | None
    """Its place, and its commit."""
    top: int = _TOP
    bottom: int = _BOTTOM


def lay_out_plots(measure: Measure) -> list[Plot]:
    drawn = [each for each in measure.series if any(lv.value is not None for lv in each.levels)]
    return [_lay_out(series, measure) for series in drawn[:_MOST_PLOTS]]


def _lay_out(series: Series, measure: Measure) -> Plot:
    values = [level.value for level in series.levels if level.value is not None]
    # One wide interval must not flatten the rest, so intervals are cut at the edge.
    bounds = [bound for level in series.levels for bound in level.interval] or values
    room = max(max(values) - min(values), max(map(abs, values)) / 10) / 2
    lowest = min(max(min(bounds), min(values) - room), min(values))
    highest = max(min(max(bounds), max(values) + room), max(values))
    unit = 1024.0 ** int(math.log(max(highest, 1), 1024)) if measure.quantity == "memory" else 1
    ticks = [tick * unit for tick in _choose_ticks(lowest / unit, highest / unit)]

    def across(position: int) -> float:
        return round(2 + 96 * position / max(series.size - 1, 1), 2)

    def down(value: float) -> float:
        share = min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    def say(value: float) -> str:
        return format_value(value, measure.quantity, is_exact=measure.is_exact)

    def place(level: Level, value: float) -> Dot:
        low, high = level.interval or (value, value)
        tooltip = f"{_name(level.commit)}: {say(value)}, {count(level.runs, 'run')}"
        is_step = level.position == series.step
        return Dot(across(level.position), down(value), down(low), down(high), tooltip, is_step)

    dots = [place(level, level.value) for level in series.levels if level.value is not None]
    steps = [level for level in series.levels if level.position == series.step]
    return Plot(
        title=one_line(f"The {NAMES[measure.quantity]} {series.label}", 120),
        first=_name(series.first_commit),
        last=_name(series.last_commit),
        size=count(series.size, "commit"),
        ticks=[(down(tick), say(tick)) for tick in ticks],
        dots=dots,
        links=list(pairwise(dots)),
        untestable=[
            (across(level.position), f"{_name(level.commit)}: untestable")
            for level in series.levels
            if level.value is None
        ],
        step=(across(steps[0].position), _name(steps[0].commit)) if steps else None,
    )


def _choose_ticks(lowest: float, highest: float) -> list[float]:
    """Choose a few round numbers, the first and last of which enclose the range."""
    if highest - lowest <= abs(highest) * 1e-12:
        margin = abs(highest) / 10 or 1
        lowest, highest = lowest - margin, highest + margin
    least = (highest - lowest) / (_MOST_TICKS - 1)
    decade = 10.0 ** math.floor(math.log10(least))
    gap = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    return [gap * n for n in range(math.floor(lowest / gap), math.ceil(highest / gap) + 1)]


def _name(commit: str) -> str:
    return one_line(commit)[:7]
