"""Which worker gets which probe: the one with least to build, unless waiting for it costs more."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from bisector.history.revision import Revision

Distance = Callable[[Revision, Revision], int]


@dataclass(eq=False)
class Seat:
    """A worker, as far as placing goes."""

    address: str
    built: dict[Revision, float] = field(default_factory=dict)
    """With the seconds that a run took there."""
    is_idle: bool = True
    free_in: float = 0
    """The seconds of work that it is expected to have ahead."""


def place(
    revision: Revision, seats: Sequence[Seat], build_seconds: float, distance: Distance
) -> Seat | None:
    """It may be a busy one, to wait for. None when every seat is busy and none is warm."""
    warm = [seat for seat in seats if revision in seat.built]
    soonest = min(warm, key=lambda seat: (not seat.is_idle, seat.free_in), default=None)
    if soonest and (soonest.is_idle or soonest.free_in < build_seconds):
        return soonest
    idle = [seat for seat in seats if seat.is_idle]
    if len(idle) < 2:
        return next(iter(idle), None)
    return min(idle, key=lambda seat: _nearest(revision, seat.built, distance))


def _nearest(revision: Revision, built: Collection[Revision], distance: Distance) -> float:
    return min((distance(revision, other) for other in built), default=math.inf)
