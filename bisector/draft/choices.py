"""Settle what a draft leaves open, by runs: which code is the repro, and what shows the bug.

Each command is run on a few releases. Whatever a run shows may be the bug (`signs.py`). The
likeliest sign is followed to the releases in which it comes and goes, and the reading that all the
runs bear out best is kept (`readings.py`). A release that then behaves like neither its bad nor
its working ones is untestable, since releases also differ for other reasons.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft import check
from bisector.draft.readings import ENOUGH, POINTS, Reading, Versions
from bisector.draft.signs import Reported, Run, Shown
from bisector.errors import BisectorError
from bisector.recipe.schema import Choices
from bisector.search.releases import next_release
from bisector.text import one_line

_OLDER_BY = (1, 3, 9)
_NEAR = 5
_FIRST_SPREAD = 16
_MOST_SCANNED = 48
_MOST_FOLLOWED = 30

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
        latest = [each for each in revisions if each == choices.latest and each not in good]
        self._versions = Versions(revisions, good, named, latest)
        self._open: tuple[Run, Run] | None = None
        self._showing: set[Command] = set()
        """Those that have printed the report's error."""

    def settle(self) -> Settled | None:
        """Return None if only a whole search can tell, as for an error that comes and goes."""
        for command, reading in self._find_readings():
            if settled := self._settled(command, reading):
                return settled
        if self._open:
            one, other = (run.name for run in self._open)
            raise Unconfirmed(
                f"Runs on {one} and {other} leave open what the bug is.",
                "Under [choices], list the one that works in `good` and the other in `bad`, and "
                "see that `wrong`, `right` and the signatures are what they say.",
            )
        if self._reported.signatures and not self._showing:
            return None
        name = [self._versions.all[-1], *self._versions.latest, *self._versions.named][-1]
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
        tried = self._around(
            [*versions.good, *versions.named, *versions.latest] or versions.all[-1:]
        )
        for command in self._commands:
            lead = self._find_lead(command, tried)
            if lead and lead.is_named and (versions.named or not lead.misses_all):
                yield from self._follow(command, tried)
        # The report names no release, or the wrong one. The bug may have been in few.
        most = _MOST_SCANNED // (3 if versions.named else 1)
        is_shown = reported.mentioned.strip() or reported.right.texts or reported.frame
        scanned = []
        for name in islice(self._scan(tried), most) if is_shown else tried:
            scanned.append(name)
            for command in self._commands:
                run = self._run(command, name)
                if run and any(POINTS[sign.match] >= ENOUGH for sign in reported.list_signs(run)):
                    yield from self._follow(command, [*tried, name])
                    return
        for command in self._commands:
            yield from self._follow(command, scanned)

    def _follow(self, command: Command, start: Sequence[str]) -> Iterator[tuple[Command, Reading]]:
        """Run the releases that the table would try for the likeliest sign, and then choose."""
        names, revisions = list(start), self._versions.all
        for _ in range(_MOST_FOLLOWED):
            if not (lead := self._find_lead(command, names)) or self._is_native(lead):
                break
            states = {revisions.index(name): lead.state_of(name) for name in names}
            if (at := next_release(states, len(revisions), looks_for_fix=True)) is None:
                break
            names.append(revisions[at])
        if best := self._choose(self._list_readings(command, names)):
            yield command, best

    def _find_lead(self, command: Command, names: Sequence[str]) -> Reading | None:
        """Return the best reading, or one that may only lack a release to compare with."""
        readings = self._list_readings(command, names)
        leads = (each for each in readings if each.points >= ENOUGH or each.is_promising)
        return next(leads, None)

    def _list_readings(self, command: Command, names: Sequence[str]) -> list[Reading]:
        """List the readings, the best first."""
        newest_first = sorted(set(names), key=self._versions.all.index, reverse=True)
        runs = [run for name in newest_first if (run := self._run(command, name))]
        signs = (sign for run in runs for sign in self._reported.list_signs(run))
        readings = [Reading(sign, runs, self._reported, self._versions) for sign in signs]
        if self._showing.intersection(self._commands[: self._commands.index(command)]):
            # A likelier block is the input. Another may well fail on every release.
            readings = [each for each in readings if each.working]
        return sorted(readings, key=lambda each: each.rank, reverse=True)

    def _choose(self, readings: list[Reading]) -> Reading | None:
        """Return the reading with the most points, unless its opposite has as many."""
        readings = [each for each in readings if each.points >= ENOUGH]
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

    def _scan(self, start: Sequence[str]) -> Iterator[str]:
        """Yield a few revisions from all over the history, and then those between two that differ.

        A bug that few releases have was often made by a change that has stayed.
        """
        revisions, done = self._versions.all, list(start)
        yield from start
        spread = (name for name in self._spread() if name not in done)
        while True:
            runs = (self._run(self._commands[0], name) for name in done)
            shown = sorted(
                (revisions.index(e.name), list(e.labels)) for e in runs if e and e.starts
            )
            gaps = [(old[0], new[0]) for old, new in pairwise(shown) if old[1] != new[1]]
            middles = (revisions[(old + new) // 2] for old, new in reversed(gaps))
            is_due = len(done) >= _FIRST_SPREAD and len(done) % 3
            between = (name for name in middles if is_due and name not in done)
            if not (name := next(between, None) or next(spread, None)):
                return
            done.append(name)
            yield name

    def _spread(self) -> Iterator[str]:
        """Yield those near the report's day, and then all, in ever smaller steps backwards."""
        revisions = self._versions.all
        for at in map(revisions.index, self._versions.latest):
            # The reporter may have run an older release, or what became a later one.
            yield from revisions[max(at - _NEAR, 0) : at + _NEAR][::-1]
        for power in reversed(range(len(revisions).bit_length())):
            yield from revisions[:: -(1 << power)]

    def _read(self, command: Command, name: str) -> Run | None:
        shown = self._show(command, name)
        run = self._reported.read(name, shown) if shown else None
        if run and run.lines("error"):
            self._showing.add(command)
        return run

    def _is_native(self, reading: Reading) -> bool:
        """A native crash may come and go, so its absence from one run teaches nothing."""
        found = symptoms(reading.lines[0][1]) if reading.is_error else []
        return bool(self._reported.signatures) and any(each.kind < Kind.EXCEPTION for each in found)

    def _settled(self, command: Command, reading: Reading) -> Settled | None:
        names = reading.list_deciding()
        if self._is_native(reading):
            return Settled(list(command), self._reported.signatures, reading.describe(), names)
        behaviours, shown = reading.write_behaviours(), self._show(command, reading.bad.name)
        if not (behaviours and shown):
            return None
        _, verdict = check.judge(behaviours, shown.output, shown.status)
        if not verdict.startswith(check.SHOWS_THE_BUG):
            return None  # An output that varies from run to run has left nothing to know it by.
        checked = ["python3", check.__file__, behaviours, *command]
        return Settled(checked, [f"^{check.SHOWS_THE_BUG}"], reading.describe(), names)
