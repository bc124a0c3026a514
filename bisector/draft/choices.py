"""Settle what a draft leaves open, by runs: which code is the repro, and what shows the bug.

Runs can find two releases that differ, but not which of them is wrong. That takes a witness: the
report's error, an output under a heading such as "Expected", or a regression's order, in which the
newer release is the bad one. The witnesses that there are must agree. And a difference counts only
if the report shows it or names both releases, since releases also differ for other reasons.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import filterfalse, pairwise
from typing import NamedTuple

from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft.signatures import escaped, signatures
from bisector.errors import BisectorError
from bisector.recipe.schema import Choices
from bisector.text import one_line

_LACKS = "The output is wrong: it lacks "
_OLDER_BY = (1, 3, 7, 15)
_LONGEST_LINE = 2000


class Unconfirmed(BisectorError):
    """No reading of the report is borne out, so any verdict would rest on a guess."""

    exit_status = 1


@dataclass(frozen=True)
class Shown:
    """What a command did on one revision."""

    status: int
    output: str
    lines: tuple[str, ...]
    """Those that are alike from run to run, and name none of the revision's files."""

    @property
    def crash(self) -> str:
        """The error that ended it, if one did."""
        found = [each.message for each in symptoms(self.output) if each.kind < Kind.ERROR]
        return next(iter(found), "") if self.status else ""


class Reading(NamedTuple):
    command: list[str]
    signatures: list[str]
    reason: str
    revisions: list[str]
    """Those that bear it out."""


class _Support(IntEnum):
    """How much of a difference between two revisions the report shows."""

    NOTHING = 0
    QUOTED = 1
    ERROR = 2


class _Contrast(NamedTuple):
    support: _Support
    command: list[str]
    older: str
    newer: str
    votes: set[str]
    """The revisions that the witnesses call bad."""


class Trial:
    def __init__(
        self,
        choices: Choices,
        commands: Sequence[list[str]],
        patterns: list[str],
        revisions: Sequence[str],
        run: Callable[[list[str], str], Shown | None],
    ) -> None:
        """`revisions` are oldest first. `run` gives None for one that cannot be tested."""
        self._choices = choices
        self._commands = commands
        self._patterns = patterns
        self._revisions = revisions
        self._run = run
        self._named = [each for each in revisions if each in (*choices.good, *choices.bad)]
        wrong, right = _plain_lines(choices.wrong), _plain_lines(choices.right)
        self._wrong, self._right = wrong - right, right - wrong
        self._quoted = wrong | right | _plain_lines(choices.outputs)

    def settle(self) -> Reading | None:
        """Return None if only a whole search can tell, as for an error that comes and goes."""
        for tried in self._widening():
            found = [each for command in self._commands for each in self._contrasts(command, tried)]
            best = max(found, key=lambda each: (each.support, len(each.votes) == 1), default=None)
            if best and best.support:
                return self._reading_of(best)
            if reading := self._first_to_show(tried, self._error_in):
                return reading
            if best:
                return self._reading_of(best)
        if self._patterns:
            return None
        # A bug that every release has leaves no contrast.
        if reading := self._first_to_show(self._choices.bad, self._wrong_output_in):
            return reading
        usable = self._comparable(self._commands[0], tried)
        name = [*tried, *self._named, *(e for e in self._named if e not in usable)][-1]
        shown = self._run(self._commands[0], name)
        last = shown and shown.output.strip().rpartition("\n")[2]
        raise Unconfirmed(
            f"No run confirms the draft: {', '.join(tried)} do not differ as the report says. "
            + (f"On {name} it ends with “{one_line(last, 200)}”." if last else ""),
            "See that the repro runs, and put what only the bug prints in `wrong` under [choices].",
        )

    def _widening(self) -> Iterator[list[str]]:
        """Yield the named revisions, and then those with one more around them each time."""
        last = len(self._revisions) - 1
        tried = set(map(self._revisions.index, self._named)) or {last}
        older = [max(min(tried) - steps, 0) for steps in _OLDER_BY]
        more = [min(tried), older[0], min(max(tried) + 1, last), last, *older[1:]]
        for position in dict.fromkeys(more):
            tried.add(position)
            yield [self._revisions[each] for each in sorted(tried)]

    def _contrasts(self, command: list[str], tried: list[str]) -> list[_Contrast]:
        """List the changes that a witness speaks to, the newest first."""
        shown = self._comparable(command, tried)
        found, earlier = [], set()
        for (older, before), (newer, after) in pairwise(shown.items()):
            earlier.add((before.status, before.lines))
            # A return to what an older one did is the fix of a change that is listed already.
            if (after.status, after.lines) in earlier:
                continue
            accused = {name for name in (older, newer) if self._is_accused(shown[name])}
            votes = accused if len(accused) == 1 else set()
            support = _Support.ERROR if votes else _Support.NOTHING
            for name, one, other in ((newer, after, before), (older, before, after)):
                own = _plain_lines(one.lines) - _plain_lines(other.lines)
                support = max(support, _Support(any(map(self._is_quoted, own))))
                votes |= {name} if own & self._wrong else set()
                votes |= {older, newer} - {name} if own & self._right else set()
            votes |= self._votes_of_versions(older, newer, has_others=bool(votes))
            # Only between two named releases may any difference be taken for the report's.
            if votes and (support or {older, newer} <= set(self._named)):
                found.append(_Contrast(support, command, older, newer, votes))
        return found[::-1]

    def _comparable(self, command: list[str], names: Sequence[str]) -> dict[str, Shown]:
        """Run a command on revisions, and leave out the lines in which it prints their names."""
        own = re.compile(rf"(?<![\d.])(?:{'|'.join(map(re.escape, names))})(?!\.?\d)")
        return {
            name: replace(seen, lines=tuple(filterfalse(own.search, seen.lines)))
            for name in names
            if (seen := self._run(command, name)) and self._is_evidence(seen)
        }

    def _is_evidence(self, seen: Shown) -> bool:
        """A run is none if all that it shows is an error of which the report knows nothing."""
        kind = seen.crash.partition(":")[0].rpartition(".")[2]
        is_known = any(kind in text for text in (*self._patterns, *self._quoted))
        return not seen.crash or is_known or bool(_plain_lines(seen.lines) & self._quoted)

    def _is_quoted(self, line: str) -> bool:
        return line in self._quoted or (len(line) > 3 and any(line in e for e in self._quoted))

    def _is_unlabelled(self, line: str) -> bool:
        return _plain(line) not in self._wrong | self._right

    def _is_accused(self, seen: Shown) -> bool:
        return any(re.search(pattern, seen.output, re.MULTILINE) for pattern in self._patterns)

    def _votes_of_versions(self, older: str, newer: str, *, has_others: bool) -> set[str]:
        """Say which of two releases is bad, by the versions that the report names."""
        good, bad, position = self._choices.good, self._choices.bad, self._revisions.index
        later = self._revisions[position(older) + 1 : position(newer) + 1]
        if newer not in good and (older in good or set(later) & set(bad)):
            return {newer}
        # The older one may be named for having worked, so that alone does not make it bad.
        return {older} if older in bad and has_others else set()

    def _first_to_show(
        self, names: Sequence[str], read: Callable[[list[str], str, Shown], Reading | None]
    ) -> Reading | None:
        for command in self._commands:
            for name in reversed(names):
                seen = self._run(command, name) if name in self._revisions else None
                if reading := seen and read(command, name, seen):
                    return reading
        return None

    def _error_in(self, command: list[str], name: str, seen: Shown) -> Reading | None:
        reading = Reading(command, self._patterns, f"{name} shows the report's error", [name])
        return reading if self._is_accused(seen) else None

    def _wrong_output_in(self, command: list[str], name: str, seen: Shown) -> Reading | None:
        if not self._wrong or not self._wrong <= _plain_lines([seen.output]):
            return None
        if not (lines := [line for line in seen.lines if _plain(line) in self._wrong]):
            return None
        reason = f"{name} prints the report's “{one_line(lines[-1], 80)}”"
        return Reading(_expecting(command, seen), [_whole_line(lines[-1])], reason, [name])

    def _reading_of(self, contrast: _Contrast) -> Reading:
        command, older, newer = contrast.command, contrast.older, contrast.newer
        if len(contrast.votes) > 1:
            raise Unconfirmed(
                f"{older} and {newer} differ, but the report leaves open which of them is wrong.",
                "Under [choices], list the one that works in `good` and the other in `bad`, and "
                "see that `wrong`, `right` and the signatures are what they say.",
            )
        names = (older, newer) if newer in contrast.votes else (newer, older)
        good, bad = self._comparable(command, names).values()
        checked, patterns, what = self._telling_apart(command, good, bad)
        return Reading(checked, patterns, f"{names[1]} {what}, unlike {names[0]}", [*names])

    def _telling_apart(
        self, command: list[str], good: Shown, bad: Shown
    ) -> tuple[list[str], list[str], str]:
        """Choose the sign of the bug. One that the report shows beats one that only runs do."""
        if self._is_accused(bad) and not self._is_accused(good):
            return _expecting(command, good), self._patterns, "shows the report's error"
        if bad.crash and not good.status:
            patterns = signatures(bad.output, bad.output)
            if patterns and not any(re.search(each, good.output) for each in patterns):
                return command, patterns, f"fails with “{one_line(bad.crash, 80)}”"
        extra = [line for line in bad.lines if line.strip() and line not in good.lines]
        missing = [line for line in good.lines if line.strip() and line not in bad.lines]
        wrong, right = (
            sorted((e for e in lines if self._is_quoted(_plain(e))), key=self._is_unlabelled)
            for lines in (extra, missing)
        )
        if lines := wrong or ([] if right else extra):
            what = f"prints “{one_line(lines[0], 80)}”"
            return _expecting(command, good), [_whole_line(lines[0])], what
        if good.lines == bad.lines:
            return _expecting(command, good), [], f"exits with status {bad.status}"
        text = [*right, *missing, _first_difference(good.lines, bad.lines)][0]
        what = f"does not print “{one_line(text, 80)}”"
        return _expecting(command, good, bad, text), [f"^{_LACKS}"], what


def _expecting(
    command: list[str], good: Shown, bad: Shown | None = None, text: str = ""
) -> list[str]:
    """Make a command pass when it ends as on the good revision, and complain if it lacks a text.

    A linter, for one, fails when all is well with it.
    """
    if not (good.status or text):
        return command
    script = ['output=$("$@" 2>&1); status=$?', 'printf "%s\\n" "$output"']
    statuses = "|".join(sorted({str(each.status) for each in (good, bad) if each and text}))
    script.append(f"case $status in {statuses or good.status}) ;; *) exit 1;; esac")
    if not (bad and bad.crash):
        known = f"*{shlex.quote(good.crash)}*) ;; " if good.crash else ""
        script.append(f'case $output in {known}*"Traceback ("*) exit 1;; esac')
    if text:
        lines, said = shlex.quote(f"\n{text}\n"), shlex.quote(_LACKS + one_line(text, 200))
        script.append(f'case "\n$output\n" in *{lines}*) ;; *) printf "%s\\n" {said};; esac')
    return ["sh", "-c", "\n".join(script), "sh", *command]


def _first_difference(good: Sequence[str], bad: Sequence[str]) -> str:
    """Return the good lines around the place where the order or the number of lines differs."""
    pairs = enumerate(zip(good, bad, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), min(len(good), len(bad)))
    return "\n".join(good[max(at - 1, 0) : at + 2]).strip("\n")


def _whole_line(line: str) -> str:
    return f"^{escaped(line[:_LONGEST_LINE])}{'$' if len(line) <= _LONGEST_LINE else ''}"


def _plain_lines(texts: Sequence[str]) -> set[str]:
    return {_plain(line) for text in texts for line in text.split("\n")} - {""}


def _plain(line: str) -> str:
    """Drop what often differs between a report and a run: notes, folders, places and quotes."""
    line = re.sub(r"\s+(?:#|<-+) .*|(?<!\S)/\S*/|(?<=\w)(?::\d+)+:(?= )", " ", line[:_LONGEST_LINE])
    return " ".join(line.split()).strip("'\"")
