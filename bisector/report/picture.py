"""Where things go in the pictures of releases and of a search.

Across, places are percentages of the page's width; down, they are pixels. A picture thus
narrows to a phone while its text and marks keep their size.
"""

import math
from dataclasses import dataclass
from itertools import groupby

from bisector.report.result import Finding, Point, ReleaseRow, Stretch
from bisector.text import count, one_line

_LABEL_GAP = 5.5  # Percent: slanted labels closer than this collide on a phone.
_MOST_LANES = 12
_CLOSE_UP_REACH = 2
_ROLES = {
    "line": "",
    "branch": "The branch",
    "merge": "Inside merge",
    "submodule": "Inside submodule",
    "dependency": "Inside dependency",
}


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
        first=one_line(stretch.first_commit)[:7],
        last=one_line(stretch.last_commit)[:7],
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
    name, runs = one_line(point.commit)[:7], point.bugs + point.passes
    if not runs:
        verdict = "untestable" if point.untestable else "untested"
        return Mark(x, verdict, f"{name} {verdict}".strip(), name, verdict)
    tooltip = f"{name}: bug in {point.bugs} of {count(runs, 'run')}"
    return Mark(x, "bad" if point.bugs else "good", tooltip, name, f"{point.bugs} of {runs}")


def _middle(position: int, size: int) -> float:
    return round(100 * (min(max(position, 0), size - 1) + 0.5) / size, 2)
