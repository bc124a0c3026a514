"""Settle what a draft leaves open, by runs: which code is the repro, and what shows the bug.

First comes a release that does what the report shows. Then come those that are shown to work: the
report names them or quotes their output, or they are the newest and no longer do it. A release that
behaves like none of these is untestable, since releases also differ for other reasons.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import product
from typing import NamedTuple

from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft import check
from bisector.draft.check import SHOWS_THE_BUG, Behaviour, Step, read_steps
from bisector.draft.quotes import LONGEST_LINE, Quotes, tells
from bisector.draft.signatures import escaped
from bisector.errors import BisectorError
from bisector.recipe.schema import Choices
from bisector.text import one_line

_OLDER_BY = (1, 3, 9)
_MOST_SCANNED = 40
_MOST_LINES = 40
_ALIKE = 0.5
_ASSERTIONS = ("AssertionError", "Failed")

Line = tuple[int, str]
"""A step's number, and a line that it printed."""


class Unconfirmed(BisectorError):
    """No reading of the report is borne out, so any verdict would rest on a guess."""

    exit_status = 1


class Shown(NamedTuple):
    """What a command did on one revision, and what it printed when run again."""

    status: int
    output: str
    again: str


class Reading(NamedTuple):
    command: list[str]
    signatures: list[str]
    reason: str
    revisions: list[str]
    """Those that bear it out."""


class _Run(NamedTuple):
    name: str
    steps: list[Step]
    labels: dict[Line, str]
    """Each steady line, as the report's "error", "wrong", "right", "quoted" or ""."""
    reproduced: list[bool]
    """For each of the wrong outputs."""
    is_as_expected: bool

    def lines(self, *labels: str, unlike: "_Run | None" = None) -> list[Line]:
        others = unlike.labels if unlike else {}
        own = (line for line in self.labels if line not in others)
        return [line for line in own if not labels or self.labels[line] in labels]

    @property
    def errors(self) -> list[Line]:
        return [(at, step.error) for at, step in enumerate(self.steps) if step.error]


class Trial:
    def __init__(
        self,
        choices: Choices,
        commands: Sequence[list[str]],
        patterns: list[str],
        revisions: Sequence[str],
        show: Callable[[list[str], str], Shown | None],
    ) -> None:
        """`revisions` are oldest first. `show` gives None for one that cannot be tested."""
        self._commands = [tuple(command) for command in commands]
        # A step names an exception without its module, which may move.
        self._patterns = [re.sub(r"^(?:\w+\\\.)+(?=\w+(?::|$))", "", each) for each in patterns]
        self._revisions = revisions
        self._age = revisions.index
        self._show = show
        self._run = cache(self._read)
        self._good = [each for each in revisions if each in choices.good]
        self._bad = [each for each in revisions if each in choices.bad and each not in self._good]
        self._wrong, self._right = Quotes(choices.wrong), Quotes(choices.right)
        self._outputs = Quotes(choices.outputs)
        self._mentioned = " ".join([*patterns, *choices.wrong, *choices.outputs])

    def settle(self) -> Reading | None:
        """Return None if only a whole search can tell, as for an error that comes and goes."""
        tried = self._around([*self._good, *self._bad] or self._revisions[-1:])
        for command in self._commands:
            runs = self._runs(command, tried)
            for run in runs:
                if run.name in self._bad and self._is_confirmed(run, runs):
                    return self._reading(command, run, runs)
        # The report names no release, or the wrong one. The bug may have been in few.
        most = _MOST_SCANNED // (3 if self._bad else 1)
        is_shown = self._mentioned.strip() or self._right.texts
        scanned = list(dict.fromkeys([*tried, *self._spread()]))[:most] if is_shown else tried
        for name, command in product(scanned, self._commands):
            for run in self._runs(command, [name]):
                is_whole = run.reproduced and all(run.reproduced)
                if run.lines("error") or is_whole:
                    return self._unnamed_reading(command, run, tried)
        for command in self._commands:
            if found := self._likeliest(self._runs(command, scanned)):
                return self._unnamed_reading(command, found, scanned)
        if self._patterns:
            return None
        name = [self._revisions[-1], *self._bad][-1]
        shown = self._show(list(self._commands[0]), name)
        last = shown and shown.output.strip().rpartition("\n")[2]
        raise Unconfirmed(
            "No run confirms the draft: no release does what the report shows. "
            + (f"On {name} it ends with “{one_line(last, 200)}”." if last else ""),
            "See that the repro runs, and put what only the bug prints in `wrong` under [choices].",
        )

    def _around(self, names: Sequence[str]) -> list[str]:
        """List these revisions, the newest, and a few between and before them."""
        ages, last = [*map(self._age, names)], len(self._revisions) - 1
        newer = [min(max(ages) + 1, last), (max(ages) + last) // 2, last]
        ages += [*newer, *(max(min(ages) - n, 0) for n in _OLDER_BY)]
        return [self._revisions[age] for age in dict.fromkeys(ages)]

    def _spread(self) -> Iterator[str]:
        """Yield all revisions, in ever smaller steps back from the newest."""
        for power in reversed(range(len(self._revisions).bit_length())):
            yield from self._revisions[:: -(1 << power)]

    def _runs(self, command: tuple[str, ...], names: Sequence[str]) -> list[_Run]:
        """Return the runs that can be made, the newest first."""
        newest_first = sorted(set(names), key=self._age, reverse=True)
        return [run for name in newest_first if (run := self._run(command, name))]

    def _read(self, command: tuple[str, ...], name: str) -> _Run | None:
        if not (shown := self._show(list(command), name)):
            return None
        steps = read_steps(shown.output, shown.status)
        again = {line for step in read_steps(shown.again) for line in step.text.split("\n")}
        own_name = re.compile(rf"(?<![\d.]){re.escape(name)}(?!\.?\d)")
        labels: dict[Line, str] = {}
        for at, step in enumerate(steps):
            kept = []
            for line in step.text.split("\n") if tells(step) else ():
                label = self._label(step.source, line)
                is_noise = line not in again or own_name.search(line) or "Warning: " in line
                is_error = step.error and line.startswith(step.error)
                if is_error or label in ("error", "wrong") or not is_noise:
                    kept.append(line)
                    labels |= {(at, line): label} if line.strip() else {}
            steps[at] = step._replace(text="\n".join(kept))
        is_right = "right" in labels.values() and "wrong" not in labels.values()
        reproduced = [each and not is_right for each in self._wrong.reproduced(steps)]
        return _Run(name, steps, labels, reproduced, any(self._right.reproduced(steps)))

    def _label(self, source: str, line: str) -> str:
        if any(re.search(pattern, line) for pattern in self._patterns):
            return "error"
        wrong, right = (each.closeness(source, line) for each in (self._wrong, self._right))
        # Of an error that it expects, a report gives only the start.
        right = right or any(line.startswith(f"{text}: ") for text in self._right.texts)
        if wrong != right:
            return "wrong" if wrong > right else "right"
        return "quoted" if wrong or self._outputs.closeness(source, line) else ""

    def _is_confirmed(self, run: _Run, runs: list[_Run]) -> bool:
        """Whether a release that the report names does what the report says."""
        if run.lines("error"):
            return True
        same = {each.name for each in runs if each.steps == run.steps}
        earlier = self._bad[: self._bad.index(run.name)]
        # A return to what an older release did is the fix of a change between them.
        is_return = earlier and earlier[0] in same and earlier[-1] not in same
        is_right = any(run.lines("right", unlike=each) for each in runs)
        if same & set(self._good) or ((is_return or is_right) and not run.lines("wrong")):
            return False
        working = self._working(run, runs)
        if self._crash(run):
            # An error that only old releases have may come from their age.
            is_new = any(self._is_regression(each, run) for each in working)
            return self._is_mentioned(run) or is_new
        for other in working:
            is_named = other.name in (*self._good, *self._bad)
            crashes = [e for e in run.errors if e not in other.errors and "exit" not in e[1]]
            is_shown = run.lines("wrong", "quoted", unlike=other) and not self._patterns
            if is_shown or _is_better(other, run) or (is_named and not crashes):
                return True
        # A bug that every release has leaves nothing to compare with.
        last = max(run.labels, default=(0, ""))[0]
        is_last_quoted = any(at == last for at, _ in run.lines("wrong", "quoted"))
        quotes = self._wrong if self._wrong.outputs else self._outputs
        printed = quotes.reproduced(run.steps)
        if self._patterns or not any(printed):
            return False
        # Of two outputs that are alike or of one statement, the other may be the wrong one.
        pairs = zip(quotes.outputs, printed, strict=True)
        missed = [step for steps, is_printed in pairs if not is_printed for step in steps]
        is_open = any(step.source and step.source == run.steps[last].source for step in missed)
        is_open |= _likeness(run, {last}, [step.text for step in missed]) >= _ALIKE
        return not is_open and (is_last_quoted or bool(run.reproduced and all(run.reproduced)))

    def _likeliest(self, runs: list[_Run]) -> _Run | None:
        """Choose among releases none of which shows all that the report does."""
        for run in sorted(runs, key=lambda run: -sum(run.reproduced)):
            working = self._working(run, runs)
            since = [each for each in working if self._is_regression(each, run)]
            if crash := self._crash(run):
                # A `raise` may be the very fix, and so may the failure of an assertion.
                is_fixed = any(self._age(each.name) > self._age(run.name) for each in working)
                is_shown = any(at == crash[0] for at, _ in run.lines("wrong"))
                is_likely = is_shown or not run.steps[crash[0]].is_deliberate
                is_likely &= self._is_mentioned(run) and bool(since or is_fixed or not working)
            elif any(run.reproduced):
                is_likely = any(run.lines("wrong", unlike=each) for each in working)
            else:
                is_likely = any(_is_better(each, run) for each in working)
                is_likely |= any(run.lines("quoted", unlike=each) for each in since)
                is_likely &= not (self._patterns or run.reproduced or run.errors)
            if is_likely:
                return run
        return None

    def _is_regression(self, older: _Run, newer: _Run) -> bool:
        """Whether the versions that the report names put the bug's start between two releases."""
        later = self._revisions[self._age(older.name) + 1 : self._age(newer.name) + 1]
        return bool(later) and (older.name in self._good or not set(later).isdisjoint(self._bad))

    def _crash(self, run: _Run) -> Line | None:
        """Return the error that may be the bug, though it is not the report's word for word."""
        for at, error in run.errors:
            step = run.steps[at]
            if step.source.startswith(("import ", "from ")) or re.match("Import|Module", error):
                return None
            is_mentioned = error in self._mentioned and error not in ("NameError", "error")
            shows_nothing_else = not (self._patterns or self._wrong.texts or run.lines("quoted"))
            if error in _ASSERTIONS or is_mentioned or (step.is_inside and shows_nothing_else):
                return None if run.lines("wrong") and not is_mentioned else (at, error)
        return None

    def _is_mentioned(self, run: _Run) -> bool:
        at, error = self._crash(run) or (0, "")
        return error in _ASSERTIONS or (error in self._mentioned and run.steps[at].is_inside)

    def _unnamed_reading(self, command: tuple[str, ...], run: _Run, tried: list[str]) -> Reading:
        runs = self._runs(command, [*tried, *self._around([run.name])])
        working = self._working(run, runs)
        for other in runs:
            if other.name in self._good and other not in working and not self._lost(run, other):
                raise _left_open(other, run)
        return self._reading(command, run, runs)

    def _signs(self, run: _Run) -> list[Line]:
        """List the lines of a bad release among which the bug is."""
        errors, shown = run.lines("error"), run.lines("error", "wrong")
        if not errors and (crash := self._crash(run)):
            return [line for line in run.lines() if line[1].startswith(crash[1])][:1]
        if errors and run.steps[errors[-1][0]].source and errors[-1][0] == shown[-1][0]:
            return errors[-1:]  # An error that a session goes on from may be as it should be.
        return shown or run.lines("quoted") or run.lines()

    def _lost(self, bad: _Run, run: _Run) -> list[Line]:
        """List the signs of the bug that another release does not show."""
        return [line for line in self._signs(bad) if not _is_printed(_mark(bad, line), run)]

    def _working(self, bad: _Run, runs: list[_Run]) -> list[_Run]:
        """List the releases that are shown to be without the bug, the named ones first."""
        # The very newest may have dropped what the repro uses.
        usable = next(run for run in runs if set(run.errors) <= set(bad.errors))
        newest = (self._revisions[-1], usable.name)
        working = [run for run in runs if self._works(run, bad, is_newest=run.name in newest)]
        return sorted(working, key=lambda run: run.name not in (*self._good, *self._bad))

    def _works(self, run: _Run, bad: _Run, *, is_newest: bool) -> bool:
        signs = self._signs(bad)
        places = {at for at, _ in signs} or set(range(len(bad.steps)))
        if len(run.steps) < len(bad.steps) or all(run.steps[at] == bad.steps[at] for at in places):
            return False
        is_older = self._age(run.name) < self._age(bad.name)
        is_named = run.name in self._good or (run.name in self._bad and is_older)
        is_expected = _is_better(run, bad)
        lost = self._lost(bad, run)
        crashes = {(at, bad.steps[at].error) for at, _ in signs if bad.steps[at].error}
        known = set(bad.errors) - {each for each in crashes if not each[1].startswith("exit")}
        if new := [at for at, e in run.errors if (at, e) not in known and at <= max(places)]:
            step = run.steps[new[0]]
            if not (step.is_deliberate or (step.is_inside and step.error == "ValueError")):
                return bool(lost) and (is_expected or (is_named and step.error.startswith("exit")))
            # To refuse the input is a common fix, unless a result is expected.
            was_refused = any(bad.steps[at].is_deliberate for at, _ in crashes)
            is_result_expected = _likeness(bad, places, self._right.texts) >= _ALIKE
            is_fix = is_newest and not (was_refused or is_result_expected)
            is_asked_for = any(step.error in text for text in self._right.texts)
            return is_asked_for or is_fix or (is_named and step.error in self._mentioned)
        if is_named or is_expected:
            return bool(lost) or run.labels.keys() >= bad.labels.keys()
        if any(bad.steps[at].error and bad.labels[at, line] == "error" for at, line in signs):
            return any(line in lost for line in bad.lines("error"))
        if self._crash(bad):
            return bool(lost)
        is_gone = bool(lost) or sum(run.reproduced) < sum(bad.reproduced)
        return is_gone and self._is_mended(run, bad, places, is_newest=is_newest)

    def _is_mended(self, run: _Run, bad: _Run, places: set[int], *, is_newest: bool) -> bool:
        """Whether an output that the report does not call right is so all the same."""
        pairs = ((run.steps[at].text, bad.steps[at].text) for at in places)
        if all(one == other or _is_restyled(one, other) for one, other in pairs):
            return False
        # A change in the very release that the report names first is hardly another one.
        is_last_before = self._bad and self._age(run.name) + 1 == self._age(self._bad[0])
        if run.lines("quoted", "wrong", unlike=bad) or (is_last_before and not self._right.texts):
            return True
        # A fix seldom gives the very text that the reporter has thought of, but it comes nearer.
        # A formatter that is to leave its input alone shows none of it.
        before, after = (_likeness(each, places, self._right.texts) for each in (bad, run))
        is_silent = places == {0} and not run.lines("wrong", "quoted")
        return is_newest and (before < _ALIKE or after > before or is_silent)

    def _reading(self, command: tuple[str, ...], bad: _Run, runs: list[_Run]) -> Reading:
        working = self._working(bad, runs)
        self._refuse_rivals(bad, working)
        signs = self._signs(bad)
        lost = [self._lost(bad, run) for run in working]
        signs = [e for e in signs if all(e in each for each in lost)] or lost[0] if lost else signs
        signs = ([e for e in signs if bad.labels[e] == "error"] or signs)[:_MOST_LINES]
        is_error = bool(signs and bad.steps[signs[0][0]].error)
        is_error = is_error and bool(bad.labels[signs[0]] == "error" or self._crash(bad))
        marks = [_mark(bad, line, self._patterns) for line in signs]
        if not (marks := marks or _whole(bad, [*working, bad][0])):
            raise _left_open(bad, runs[0])
        what = f"prints “{one_line(signs[0][1], 80)}”" if signs else "has the wrong output"
        reason = f"{bad.name} {what}" + (f", unlike {working[0].name}" if working else "")
        names = [bad.name, *(run.name for run in working[:1])]
        is_native = is_error and any(each.kind < Kind.EXCEPTION for each in symptoms(signs[0][1]))
        if is_native and self._patterns:
            return Reading(list(command), self._patterns, reason, names)  # It may come and go.
        places = {at for at, _ in marks}
        earlier = [error for error in bad.errors if error[0] < min(places)]
        is_any_result_good = is_error and not any(_is_better(run, bad) for run in working)
        good = [Behaviour([], marks, earlier)] * is_any_result_good
        for run in working:
            lacks = [mark for mark in marks if not _is_printed(mark, run)]
            own = run.lines("right", unlike=bad) or run.lines(unlike=bad)
            own = [line for line in own if line[0] in places]
            has = [_mark(run, line) for line in own]
            has = has if own or run.errors != bad.errors else _whole(run, bad)
            good += [Behaviour(has[:_MOST_LINES], lacks, run.errors)] if lacks else []
        sign = one_line(signs[0][1], 200) if signs else "the output is that of a bad release"
        behaviours = json.dumps([sign, Behaviour(marks, [], bad.errors), *good])
        checked = ["python3", check.__file__, behaviours, *command]
        return Reading(checked, [f"^{SHOWS_THE_BUG}"], reason, names)

    def _refuse_rivals(self, bad: _Run, working: list[_Run]) -> None:
        """Runs cannot tell which of two outputs is wrong, so the report must not point at both."""
        for run in working:
            is_newer = self._age(run.name) > self._age(bad.name)
            if run.name in self._good or _is_better(run, bad):
                continue
            # What releases do both before and after another is not the bug.
            across = [e for e in working if is_newer != (self._age(e.name) > self._age(bad.name))]
            if self._is_regression(run, bad) or any(e.labels == run.labels for e in across):
                continue
            is_labelled = bad.lines("error", "wrong", unlike=run)
            is_shown_too = run.lines(*["wrong"] if is_labelled else ["wrong", "quoted"], unlike=bad)
            if (is_newer and run.name in self._bad) or (
                is_shown_too and (is_newer or bad.name not in self._bad)
            ):
                raise _left_open(bad, run)


def _left_open(one: _Run, other: _Run) -> Unconfirmed:
    return Unconfirmed(
        f"Runs on {one.name} and {other.name} leave open what the bug is.",
        "Under [choices], list the one that works in `good` and the other in `bad`, and "
        "see that `wrong`, `right` and the signatures are what they say.",
    )


def _is_better(run: _Run, other: _Run) -> bool:
    """Whether a release prints what the report expects, unlike another."""
    return bool(run.lines("right", unlike=other)) or run.is_as_expected > other.is_as_expected


def _mark(run: _Run, line: Line, patterns: Sequence[str] = ()) -> Line:
    """Return a pattern for a line. An exception from the same function may be worded otherwise."""
    at, text = line
    step = run.steps[at]
    forms = [f"^{escaped(text[:LONGEST_LINE])}{'$' * (len(text) <= LONGEST_LINE)}"]
    forms += patterns if run.labels[line] == "error" else []
    if step.error in _ASSERTIONS and not step.is_inside and text.startswith(step.error):
        forms.append(f"^{step.error}")
    elif step.is_inside and text.startswith(step.error):
        forms.append(f"^{escaped(step.text.splitlines()[-1])}$")
    return at, "|".join(forms)


def _whole(run: _Run, other: _Run) -> list[Line]:
    """Return patterns for all of a run's steps that differ, as in a line that is left out."""
    pairs = enumerate(zip(run.steps, other.steps, strict=False))
    return [(at, rf"\A{escaped(one.text)}\Z") for at, (one, two) in pairs if one != two]


def _is_printed(mark: Line, run: _Run) -> bool:
    at, pattern = mark
    return at < len(run.steps) and bool(re.search(pattern, run.steps[at].text, re.MULTILINE))


def _likeness(run: _Run, places: set[int], outputs: Sequence[str]) -> float:
    """Say how near a run comes to any of these outputs, from 0 to 1."""
    texts = [run.steps[at].text[:LONGEST_LINE] for at in places]
    pairs = ((text, each[:LONGEST_LINE]) for text in texts for each in outputs)
    return max((SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0)


def _is_restyled(one: str, other: str) -> bool:
    """Whether two objects may be the same, in a class that has other names or punctuation."""
    if not all(re.match(r"<\w+[: ] ?(?!\w+=\")|[\w.]+\(", text) for text in (one, other)):
        return False
    patterns = r"^<?[\w.]+|\w+=", r"[\w.+-]+"
    names, words = ([re.findall(each, text) for text in (one, other)] for each in patterns)
    return words[0] == words[1] or names[0] != names[1]
