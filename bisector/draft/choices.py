"""Settle what a draft leaves open, by runs: which code is the repro, and what shows the bug.

Each command is run on a few releases. Whatever a run shows may be the bug (`signs.py`), and the
reading that the runs bear out best is kept (`readings.py`). A release that then behaves like
neither its bad nor its working ones is untestable, since releases also differ for other reasons.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft import check
from bisector.draft.readings import ENOUGH, POINTS, Reading, Versions
from bisector.draft.signs import Reported, Run, Shown
from bisector.errors import BisectorError
from bisector.recipe.schema import Choices
from bisector.text import one_line

_OLDER_BY = (1, 3, 9)
_MOST_SCANNED = 40

Command = tuple[str, ...]


class Unconfirmed(BisectorError):
    """No reading of the report is borne out, so any verdict would rest on a guess."""

    exit_status = 1


class Settled(NamedTuple):
    command: list[str]
    signatures: list[str]
    reason: str
    revisions: list[str]
    """Those that bear it out."""


class Trial:
    def __init__(
        self,
        choices: Choices,
        commands: Sequence[list[str]],
        reported: Reported,
        revisions: Sequence[str],
        show: Callable[[Command, str], Shown | None],
    ) -> None:
        """`revisions` are oldest first. `show` gives None for one that cannot be tested."""
        self._commands = [tuple(command) for command in commands]
        self._reported = reported
        self._show = show
        self._run = cache(self._read)
        good = [each for each in revisions if each in choices.good]
        named = [each for each in revisions if each in choices.bad and each not in good]
        self._versions = Versions(revisions, good, named)
        self._open: tuple[Run, Run] | None = None

    def settle(self) -> Settled | None:
        """Return None if only a whole search can tell, as for an error that comes and goes."""
        for command, reading in self._find_readings():
            if behaviours := reading.write_behaviours():
                return self._settled(command, reading, behaviours)
        if self._open:
            one, other = (run.name for run in self._open)
            raise Unconfirmed(
                f"Runs on {one} and {other} leave open what the bug is.",
                "Under [choices], list the one that works in `good` and the other in `bad`, and "
                "see that `wrong`, `right` and the signatures are what they say.",
            )
        if self._reported.signatures:
            return None
        name = [self._versions.all[-1], *self._versions.named][-1]
        shown = self._show(self._commands[0], name)
        last = shown and shown.output.strip().rpartition("\n")[2]
        raise Unconfirmed(
            "No run confirms the draft: no release does what the report shows. "
            + (f"On {name} it ends with “{one_line(last, 200)}”." if last else ""),
            "See that the repro runs, and put what only the bug prints in `wrong` under [choices].",
        )

    def _find_readings(self) -> Iterator[tuple[Command, Reading]]:
        """Yield the readings that are borne out, running ever more releases."""
        versions, reported = self._versions, self._reported
        tried = self._around([*versions.good, *versions.named] or versions.all[-1:])
        for command in self._commands:
            if (best := self._choose(command, tried)) and best.is_named:
                yield command, best
        # The report names no release, or the wrong one. The bug may have been in few.
        most = _MOST_SCANNED // (3 if versions.named else 1)
        is_shown = reported.mentioned.strip() or reported.right.texts or reported.frame
        scanned = list(dict.fromkeys([*tried, *self._spread()]))[:most] if is_shown else tried
        for name, command in product(scanned, self._commands):
            run = self._run(command, name)
            if run and any(POINTS[sign.match] >= ENOUGH for sign in reported.list_signs(run)):
                if best := self._choose(command, [*tried, *self._around([name])]):
                    yield command, best
                return
        for command in self._commands:
            best = self._choose(command, scanned)
            if best and (best := self._choose(command, [*scanned, *self._around([best.bad.name])])):
                yield command, best

    def _choose(self, command: Command, names: Sequence[str]) -> Reading | None:
        """Return the reading with the most points, unless its opposite has as many."""
        newest_first = sorted(set(names), key=self._versions.all.index, reverse=True)
        runs = [run for name in newest_first if (run := self._run(command, name))]
        signs = (sign for run in runs for sign in self._reported.list_signs(run))
        readings = [Reading(sign, runs, self._reported, self._versions) for sign in signs]
        readings = [each for each in readings if each.points >= ENOUGH]
        readings.sort(key=lambda each: (each.points, bool(each.working)), reverse=True)
        possible = [each for each in readings if not each.contradiction]
        if not possible:
            if readings and (other := readings[0].contradiction):
                self._open = readings[0].bad, other
            return None
        best = possible[0]
        for rival in possible:
            if rival.points == best.points and rival.bad in best.working:
                self._open = best.bad, rival.bad
                return None
        return best

    def _around(self, names: Sequence[str]) -> list[str]:
        """List these revisions, the newest, and a few between and before them."""
        revisions = self._versions.all
        ages, last = [*map(revisions.index, names)], len(revisions) - 1
        newer = [min(max(ages) + 1, last), (max(ages) + last) // 2, last]
        ages += [*newer, *(max(min(ages) - n, 0) for n in _OLDER_BY)]
        return [revisions[age] for age in dict.fromkeys(ages)]

    def _spread(self) -> Iterator[str]:
        """Yield all revisions, in ever smaller steps back from the newest."""
        for power in reversed(range(len(self._versions.all).bit_length())):
            yield from self._versions.all[:: -(1 << power)]

    def _read(self, command: Command, name: str) -> Run | None:
        shown = self._show(command, name)
        return self._reported.read(name, shown) if shown else None

    def _settled(self, command: Command, reading: Reading, behaviours: str) -> Settled:
        names = [run.name for run in (reading.bad, *reading.working[:1])]
        signatures = self._reported.signatures
        found = symptoms(reading.lines[0][1]) if reading.is_error else []
        if signatures and any(each.kind < Kind.EXCEPTION for each in found):
            # A native crash may come and go, so its absence from one run teaches nothing.
            return Settled(list(command), signatures, reading.describe(), names)
        checked = ["python3", check.__file__, behaviours, *command]
        return Settled(checked, [f"^{check.SHOWS_THE_BUG}"], reading.describe(), names)
