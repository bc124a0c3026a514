"""A write-up as one page of HTML, with pictures of the releases, the search and a measured number.

In those, places across are percentages of the page's width, and places down are pixels. A picture
thus narrows to a phone while its text and marks keep their size.
"""

import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import cache_from_source
from itertools import groupby, pairwise
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from bisector.git.remotes import last_part
from bisector.report.document import Block, Span, safe_link
from bisector.report.measure_words import NAMES, format_value
from bisector.report.result import (
    Finding,
    Level,
    Measure,
    Point,
    ReleaseRow,
    Result,
    Series,
    Stretch,
)
from bisector.text import count, one_line

_LABEL_GAP = 5.5  # Percent: slanted labels closer than this collide on a phone.
_MOST_LANES = 12
_CLOSE_UP_REACH = 2
_TOP, _BOTTOM = 22, 172
_MOST_PLOTS = 6
_MOST_TICKS = 5
_ROLES = {
    "line": "",
    "branch": "The branch",
    "merge": "Inside merge",
    "submodule": "Inside submodule",
    "dependency": "Inside dependency",
}


def as_page(result: Result, blocks: list[Block]) -> str:
    return render(
        "report.html",
        issue=Span(result.issue).text,
        title=Span(result.title).text,
        project=Span(last_part(result.clone_url or result.repository)).text,
        url=safe_link(result.url),
        state=result.state,
        blocks=blocks,
        lanes=lanes,
        lay_out_plots=lay_out_plots,
        release_strip=release_strip,
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps templates as Python keeps modules. Compiling them takes a tenth of a short search."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(str(Path(cache_from_source(__file__)).parent)),
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


@dataclass
class Mark:
    x: float
    verdict: str
    """good, bad, untestable or untested."""
    tooltip: str
    label: str = ""
    tally: str = ""


@dataclass
class Band:
    x: float
    width: float
    height: float = 1
    """As a share of the tallest."""


@dataclass
class ReleaseStrip:
    marks: list[Mark]
    affected: list[Band]


@dataclass
class Lane:
    title: str
    first: str
    last: str
    size: str
    marks: list[Mark]
    belief: list[Band]
    culprit: float | None
    opens_from: float | None
    """The place on the lane above that this one looks inside."""
    close_up: list[Mark]


def release_strip(releases: list[ReleaseRow]) -> ReleaseStrip:
    step = 100 / len(releases)
    marks = [
        Mark(
            _middle(at, len(releases)),
            row.verdict,
            f"{one_line(row.version)}: {row.verdict}, bug in {row.failures} of {row.runs} runs",
        )
        for at, row in enumerate(releases)
    ]
    affected, edges = [], []
    for verdict, group in groupby(range(len(marks)), key=lambda at: marks[at].verdict):
        run = list(group)
        if verdict == "bad":
            affected.append(Band(round(run[0] * step, 2), round(len(run) * step, 2)))
            edges += [run[0], run[-1]]
    # Where there is no room for every name, the ends of the affected ranges come first.
    taken: list[float] = []
    for at in [*edges, 0, len(marks) - 1, *range(len(marks))]:
        if all(abs(marks[at].x - x) >= _LABEL_GAP for x in taken):
            taken.append(marks[at].x)
            marks[at].label = one_line(releases[at].version, 12)
    return ReleaseStrip(marks, affected)


def lanes(finding: Finding) -> list[Lane]:
    drawn: list[Lane] = []
    for stretch in finding.stretches[:_MOST_LANES]:
        lane = _lane(stretch)
        if drawn and stretch.role in ("merge", "submodule", "dependency"):
            lane.opens_from = drawn[-1].culprit
            drawn[-1].close_up = []
        drawn.append(lane)
    return drawn


def _lane(stretch: Stretch) -> Lane:
    size = max(stretch.size, 1)
    return Lane(
        title=one_line(f"{_ROLES[stretch.role]} {stretch.label}", 120),
        first=_name(stretch.first_commit),
        last=_name(stretch.last_commit),
        size=count(stretch.size, "commit"),
        marks=[_mark(point, _middle(point.position, size)) for point in stretch.points],
        belief=_belief(stretch.belief),
        culprit=None if stretch.culprit is None else _middle(stretch.culprit, size),
        opens_from=None,
        close_up=_close_up(stretch),
    )


def _belief(bins: list[float]) -> list[Band]:
    masses = [mass if math.isfinite(mass) else 0 for mass in bins]
    peak = max(masses, default=0)
    return [
        Band(round(100 * at / len(bins), 2), round(100 / len(bins), 2), round(mass / peak, 3))
        for at, mass in enumerate(masses)
        if mass > 0 and mass >= peak / 100
    ]


def _close_up(stretch: Stretch) -> list[Mark]:
    """The culprit's neighbours, whose marks cover one another on a long line."""
    if stretch.culprit is None:
        return []
    probed = {point.position: point for point in stretch.points}
    marks = []
    for offset in range(-_CLOSE_UP_REACH, _CLOSE_UP_REACH + 1):
        position = stretch.culprit + offset
        x = _middle(offset + _CLOSE_UP_REACH, 2 * _CLOSE_UP_REACH + 1)
        if 0 <= position < stretch.size:
            marks.append(_mark(probed.get(position) or Point(position=position, commit=""), x))
    return marks


def _mark(point: Point, x: float) -> Mark:
    name, runs = _name(point.commit), point.bugs + point.passes
    if not runs:
        verdict = "untestable" if point.untestable else "untested"
        return Mark(x, verdict, f"{name} {verdict}".strip(), name, verdict)
    tooltip = f"{name}: bug in {point.bugs} of {count(runs, 'run')}"
    return Mark(x, "bad" if point.bugs else "good", tooltip, name, f"{point.bugs} of {runs}")


def _middle(position: int, size: int) -> float:
    return round(100 * (min(max(position, 0), size - 1) + 0.5) / size, 2)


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

    def place(level: Level, value: float) -> Dot:
        low, high = level.interval or (value, value)
        tooltip = (
            f"{_name(level.commit)}: {format_value(value, measure)}, {count(level.runs, 'run')}"
        )
        is_step = level.position == series.step
        return Dot(across(level.position), down(value), down(low), down(high), tooltip, is_step)

    dots = [place(level, level.value) for level in series.levels if level.value is not None]
    steps = [level for level in series.levels if level.position == series.step]
    return Plot(
        title=one_line(f"The {NAMES[measure.quantity]} {series.label}", 120),
        first=_name(series.first_commit),
        last=_name(series.last_commit),
        size=count(series.size, "commit"),
        ticks=[(down(tick), format_value(tick, measure)) for tick in ticks],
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
