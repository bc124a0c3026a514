"""Finds how the output of two revisions differs, looks for that in other runs, and shows it.

A run is judged only on what differs between the two. Whatever else it prints cannot be what the
user is looking for: it is noise, or a change that was undone before the bad end.
"""

import difflib
import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from bisector.predicates.noise import Pattern, Patterns, Profile, Transcript
from bisector.text import one_line, printable

_MOST_SIGNS = 100
_MOST_UNSTEADY_LINES = 50_000
_MOST_COLUMNS = 16
_LEANING = 0.6  # by how much more of one side's runs must print a line
# A word that may be part of a clock reading, which can be steady for minutes and then change.
_READING = re.compile(
    r"\d|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M)\b"
)

Occurrence = tuple[str | Pattern, int]
_MOST_COMPARED_LINES = 2000
_MOST_LINES = 80
_LONGEST_LINE = 200
_CONTEXT = 2


class Swap(NamedTuple):
    """Two lines that are adjacent at the good end, and may appear in reverse order elsewhere."""

    first: Occurrence
    second: Occurrence

    def is_in(self, run: Transcript) -> bool:
        first, second = (run.find(line)[number : number + 1] for line, number in self)
        return bool(first and second) and second < first


Sign = Pattern | Swap
"""A difference between the two ends that can be counted in any run: a line, or a swap."""


class Comparison:
    """The differences between the runs of a good revision and those of a bad one."""

    def __init__(self, good: Sequence[Transcript], bad: Sequence[Transcript]) -> None:
        # A crash that the good revision shows now and then is not the bug, and teaches nothing.
        self.endings = (_usual_ending(good), _usual_ending(bad))
        stray = {run.ending for run in good} - set(self.endings)
        self.good = Profile([run for run in good if run.ending not in stray])
        self.bad = Profile([run for run in bad if run.ending not in stray])
        steady = self._find_line_signs(self.bad)
        signs: list[Sign] = [sign for sign in steady if not _is_only_a_varying_value(sign, self)]
        self.readings = [sign for sign in steady if sign not in signs]
        """Lines with a varying value that only one of the two prints."""
        signs = signs or self._find_swaps(self.bad)
        self.is_steady = bool(signs)
        """False when the two differ only in something that varies between runs."""
        if not signs:
            signs, self.readings = list(self.readings), []
        signs = signs or self._find_unsteady_signs()
        self.signs = {sign: count_sign(sign, self.good.runs[0]) for sign in signs}
        """Each with its count at the good revision."""

    def signs_in(self, run: Transcript) -> list[Sign]:
        """List the ways in which a run is unlike the good revision's."""
        return [sign for sign, usual in self.signs.items() if count_sign(sign, run) != usual]

    def ends_unusually(self, run: Transcript) -> bool:
        return run.ending not in {each.ending for each in (*self.good.runs, *self.bad.runs)}

    def summarize(self, run: Transcript, since: Transcript | None = None) -> str:
        """Say in one line how a run differs, leaving out what an earlier run had already."""
        signs = self.signs_in(run)
        if since:
            signs = [sign for sign in signs if count_sign(sign, run) != count_sign(sign, since)]
        lines = [sign for sign in signs if isinstance(sign, Pattern)]
        if not lines:
            return "prints lines in another order" if signs else ""
        new = next((line for line in lines if run.count(line) > self.signs[line]), None)
        gone = next((line for line in lines if run.count(line) < self.signs[line]), None)
        texts = [_example_of(new, run), _example_of(gone, self.good.runs[0])]
        now, then = (f"“{one_line(text, 70)}”" for text in _from_difference(texts, 70))
        if new and gone:
            return f"prints {now} instead of {then}"
        return f"also prints {now}" if new else f"no longer prints {then}"

    @property
    def noise(self) -> list[Pattern]:
        """The lines that vary between the runs of either revision."""
        return list(self.good.varying | self.bad.varying)

    def _find_unsteady_signs(self) -> list[Sign]:
        """Find what is the same in every good run, but differs in some of the bad ones."""
        good, bad = self.good, self.bad
        size = good.steady.total() + good.varying.total()
        is_alike = (good.steady, good.varying) == (bad.steady, bad.varying)
        signs: list[Sign] = []
        effort = 0
        # A run of another length is the likeliest to hold something new.
        for run in sorted(bad.runs, key=lambda run: len(run.lines) == size):
            if effort > _MOST_UNSTEADY_LINES:
                break
            effort += len(run.lines)
            alone = Profile([run])
            if not (is_alike and len(run.lines) == size):
                signs += self._find_line_signs(alone)
            if not any(isinstance(sign, Pattern) for sign in signs):
                signs += self._find_swaps(alone)
        return signs

    def _find_line_signs(self, bad: Profile) -> list[Pattern]:
        """Find the lines that each side prints a fixed, but different, number of times."""
        gone, new = _only_in(self.good, bad), _only_in(bad, self.good)
        signs: list[Pattern] = []
        for lines, others in ((gone, new), (new, gone)):
            covered, by_shape = Patterns(others), defaultdict(list)
            # A value that is steady on one side and varies on the other is no steady difference.
            lines = [line for line in lines if not covered.covering(line)]
            if not lines:
                continue
            for other in others:
                by_shape[shape_of(other)].append(other)
            widened = (
                self._widen(line, by_shape[shape_of(line)][:_MOST_SIGNS], bad) for line in lines
            )
            signs += islice(filter(None, widened), _MOST_SIGNS)
        return list(dict.fromkeys(signs))

    def _widen(self, line: Pattern, counterparts: list[Pattern], bad: Profile) -> Pattern | None:
        """Mask the numbers that the difference does not depend on. None if it is not steady."""
        if not self._counts(line, bad):
            return None
        line = line.masking({column for other in counterparts for column in other.mask})
        if not (counts := self._counts(line, bad)):
            return None
        spare = [
            column
            for column, word in enumerate(line.words)
            if word and _READING.search(word)
            if not counterparts or any(other.words[column] == word for other in counterparts)
        ]
        # A line of nothing but masks would match the noise of other revisions.
        if not spare or not any(line.masking(set(spare)).words):
            return line
        for columns in [set(spare), *({column} for column in spare[:_MOST_COLUMNS])]:
            if self._counts(line.masking(columns), bad) == counts:
                line = line.masking(columns)
        return line

    def _counts(self, sign: Sign, bad: Profile) -> tuple[int, int] | None:
        """Count a sign on both sides. None unless each count is steady and the two differ."""
        old, new = count_sign(sign, self.good.runs[0]), count_sign(sign, bad.runs[0])
        is_steady = (
            old != new
            and all(count_sign(sign, run) == old for run in self.good.runs)
            and all(count_sign(sign, run) == new for run in bad.runs)
        )
        return (old, new) if is_steady else None

    def _find_swaps(self, bad: Profile) -> list[Sign]:
        if bad.runs[0] in self.good.runs:
            return []
        reversed_here = (swap for swap in self._neighbours if swap.is_in(bad.runs[0]))
        swaps = (swap for swap in reversed_here if self._counts(swap, bad))
        return list(islice(swaps, _MOST_SIGNS))

    @cached_property
    def _neighbours(self) -> list[Swap]:
        """The pairs of lines that follow each other in every good run."""
        lines: list[str | Pattern] = [*self.good.steady, *self.good.varying]

        def find_pairs(run: Transcript) -> Iterator[Swap]:
            found: dict[int, Occurrence] = {}
            for line in lines:
                for occurrence, number in enumerate(run.find(line)):
                    found.setdefault(number, (line, occurrence))
            return (Swap(found[one], found[other]) for one, other in pairwise(sorted(found)))

        pairs = list(find_pairs(self.good.runs[0]))
        for run in self.good.runs[1:]:
            here = set(find_pairs(run))
            pairs = [pair for pair in pairs if pair in here]
        return pairs


def find_leaning_line(good: Sequence[Transcript], bad: Sequence[Transcript]) -> str | None:
    """Find a line that most runs of one side print, and few of the other."""
    if not (good and bad):
        return None
    old, new = (Counter(line for run in side for line in run.counts) for side in (good, bad))
    leans = {line: abs(old[line] / len(good) - new[line] / len(bad)) for line in old | new}
    line = max(leans, key=leans.__getitem__)
    return line if leans[line] > _LEANING else None


def usual_runs(runs: Sequence[Transcript], line: str | None) -> Sequence[Transcript]:
    """Keep the runs that print a line if most do, and else those that do not."""
    if line is None:
        return runs
    with_it = [run for run in runs if run.count(line)]
    return max(with_it, [run for run in runs if not run.count(line)], key=len)


def shape_of(line: Pattern) -> Pattern:
    """Mask every number, so that a line and its changed form are equal."""
    words = tuple(None if word and _READING.search(word) else word for word in line.words)
    return Pattern(line.frame, words)


def _shared_length(sequences: list[str] | list[list[str]]) -> int:
    """Return the length of the prefix that all the sequences share."""
    return len(os.path.commonprefix(sequences))  # noqa: RUF071 - these are not paths


def _example_of(pattern: Pattern | None, run: Transcript) -> str:
    """Return the run's first line that matches a pattern, or "" if there is no pattern."""
    if pattern is None:
        return ""
    return run.lines[run.find(pattern)[0]] if pattern.mask else str(pattern)


def count_sign(sign: Sign, run: Transcript) -> int:
    return int(sign.is_in(run)) if isinstance(sign, Swap) else run.count(sign)


def _usual_ending(runs: Sequence[Transcript]) -> str:
    return Counter(run.ending for run in runs).most_common(1)[0][0]


def _only_in(profile: Profile, other: Profile) -> list[Pattern]:
    return [*map(Pattern.of, profile.steady - other.steady), *(profile.varying - other.varying)]


def _is_only_a_varying_value(sign: Pattern, comparison: Comparison) -> bool:
    """Whether a line that only one side prints is there for a value that varies, as a timer is.

    A time stamp in front of a steady message does not make it one.
    """
    similar = [
        Counter({line: times for line, times in side.varying.items() if line.frame == sign.frame})
        for side in (comparison.good, comparison.bad)
    ]
    if similar[0].total() == similar[1].total():
        return False  # The line has changed, and has neither come nor gone.
    for line in similar[0] | similar[1]:
        if line.masking(sign.mask) == sign:
            words = shape_of(line).words
            text = [column for column, word in enumerate(words) if word and word != "stderr"]
            return not text or text[0] < max(line.mask)
    return False


def _from_difference(texts: list[str], limit: int) -> list[str]:
    """Drop the start that long texts share, so that their difference is visible."""
    start = _shared_length(texts) - limit // 2
    if start <= 0 or max(map(len, texts)) <= limit:
        return texts
    return [f"…{text[start:]}" for text in texts]


def diff_runs(
    comparison: Comparison, good: Transcript, bad: Transcript, names: tuple[str, str]
) -> str:
    """Make a unified diff. A line that differs only by noise appears as the good run has it."""
    partners = _find_partners(comparison, good, bad)
    if any(isinstance(sign, Swap) for sign in comparison.signs):
        lines = [
            good.lines[partners[number]] if number in partners else line
            for number, line in enumerate(bad.lines)
        ]
    else:
        lines = _in_good_order(good.lines, bad.lines, partners)
    return _unified_diff(good.lines, lines, names)


def _find_partners(comparison: Comparison, good: Transcript, bad: Transcript) -> dict[int, int]:
    """Pair the numbers of the bad run's lines with those of the same lines in the good run."""
    noise = Patterns(map(shape_of, comparison.noise))
    changed = [
        sign
        for sign in comparison.signs
        if isinstance(sign, Pattern) and sign.mask and good.count(sign) != bad.count(sign)
    ]

    def list_keys(run: Transcript, other: Transcript) -> list[object]:
        signs = {number: sign for sign in changed for number in run.find(sign)}
        keys: list[object] = []
        for number, line in enumerate(run.lines):
            is_changed = (line in comparison.good.steady) != (line in comparison.bad.steady)
            if number in signs:
                keys.append(("sign", signs[number]))
            elif is_changed or line in other.counts:
                keys.append(line)
            else:
                keys.append(noise.covering(shape_of(Pattern.of(line))) or line)
        return keys

    waiting: dict[object, deque[int]] = defaultdict(deque)
    for number, key in enumerate(list_keys(good, bad)):
        waiting[key].append(number)
    keys = enumerate(list_keys(bad, good))
    return {number: waiting[key].popleft() for number, key in keys if waiting[key]}


def _in_good_order(old: list[str], new: list[str], partners: dict[int, int]) -> list[str]:
    """Arrange the bad run's lines like the good run's, since their order is not the change."""
    paired = set(partners.values())
    gone: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
    for number, line in enumerate(old):
        if number not in paired:
            gone[Pattern.of(line).frame].append(number)
    placed, place = [], -1
    for number, line in enumerate(new):
        if number in partners:
            place = partners[number]
        elif replaced := gone[Pattern.of(line).frame]:
            place = replaced.popleft()
        placed.append((place, number, old[place] if number in partners else line))
    return [line for _, _, line in sorted(placed)]


def _unified_diff(old: list[str], new: list[str], names: tuple[str, str]) -> str:
    alike = _shared_length([old, new])
    start = max(alike - _CONTEXT, 0)
    window = slice(start, start + _MOST_COMPARED_LINES)
    lines = difflib.unified_diff(old[window], new[window], *names, lineterm="", n=_CONTEXT)
    differing = [each[alike] for each in (old, new) if alike < len(each)]
    column = _shared_length(differing) - _LONGEST_LINE // 2 if len(differing) == 2 else 0
    shown = []
    for line in islice(lines, _MOST_LINES):
        if line.startswith("@@"):
            shown.append(re.sub(r"(?<=[-+])\d+", lambda found: str(int(found[0]) + start), line))
        else:
            shown.append(line[0] + _shorten(line[1:], column))
    if next(lines, None) is not None:
        shown.append("[… more differences are left out …]")
    # A change of colour or of line ends would otherwise be invisible.
    escaped = (line.replace("\r", "\\r").replace("\x1b", "\\e") for line in shown)
    return "".join(f"{printable(line)}\n" for line in escaped)


def _shorten(line: str, column: int) -> str:
    if len(line) > _LONGEST_LINE and 0 < column < len(line):
        line = f"…{line[column:]}"
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"
