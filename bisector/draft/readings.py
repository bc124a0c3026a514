"""Weigh one reading of a report: that a sign is the bug, and that some releases are without it.

No single witness is trusted, since a word such as "expected" or "works" is easily misread. A
reading needs two points: for what the report shows, the versions it names, or how releases differ.
"""

import json
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

from bisector.draft.check import Behaviour, Step
from bisector.draft.signatures import HANG, escaped
from bisector.draft.signs import ALIKE, Line, Match, Reported, Run, Sign, place_of
from bisector.text import one_line

ENOUGH = 2
POINTS = {
    Match.SIGNATURE: 3,
    Match.WRONG_OUTPUT: 2,
    Match.PARTLY_WRONG_OUTPUT: 1,
    Match.QUOTED_OUTPUT: 1,
    Match.NAMED_CRASH: 1,
    Match.OTHER_CRASH: 1,
    Match.OTHER_OUTPUT: 0,
}
_MOST_LINES = 40
_MOST_BEHAVIOURS = 12
_WORD = re.compile("[A-Za-z]+")


@dataclass(frozen=True)
class Versions:
    """All revisions, the oldest first; those that the report says work; and the others it names."""

    all: Sequence[str]
    good: list[str]
    named: list[str]
    latest: list[str]
    """The newest on the report's day, if that is known. The reporter may have had an older one."""

    def age(self, run: Run) -> int:
        return self.all.index(run.name)


@dataclass(frozen=True)
class Reading:
    sign: Sign
    runs: list[Run]
    """Of the same command, the newest first."""
    reported: Reported
    versions: Versions

    @property
    def bad(self) -> Run:
        return self.sign.run

    def _is_older(self, run: Run) -> bool:
        return self.versions.age(run) < self.versions.age(self.bad)

    # Which releases are without the bug

    @cached_property
    def working(self) -> list[Run]:
        """List the releases that are shown to be without the bug, the named ones first."""
        named = (*self.versions.good, *self.versions.named)
        cured = Sign(self.bad, self.sign.match, self._cured_errors)
        working = [run for run in self._changed if cured.lost_in(run) == cured.lines]
        return sorted(working, key=lambda run: run.name not in named)

    @cached_property
    def _changed(self) -> list[Run]:
        sure = list(filter(self._works, self.runs))
        return [run for run in self.runs if run in sure or any(self._is_like(run, e) for e in sure)]

    def _is_like(self, run: Run, working: Run) -> bool:
        """Whether a release differs from a working one only a little, and not in the sign."""
        sign, lost = self.sign, self.sign.lost_in(working)
        if not lost or len(run.steps) < len(self.bad.steps):
            return False
        if self.bad.errors and all(map(self._refuses_since, (run, working))):
            errors = filter(None, (self.bad.error_line(at) for at, _ in self.bad.errors))
            return not any(run.prints(self.bad.pattern_for(line)) for line in errors)
        if run.errors != working.errors or self._is_reworded(run, lost):
            return False
        # An example builds up to the bug, so what it prints before may change for other reasons.
        last = max(lost)[0]
        if not self._is_older(run) and run.steps[last] == working.steps[last]:
            return True
        if sign.lost_in(run) != lost:
            return False
        near, far = (run.distance(other, sign.places) for other in (working, self.bad))
        return 2 * near < far

    def _refuses_since(self, run: Run) -> bool:
        """Whether a later release gives a message of its own where the bad one has crashed."""
        places = [at for at, _ in self.bad.errors]
        steps = (run.steps[at] for at in places)
        is_meant = all(step.is_deliberate or _is_status(step.error) for step in steps)
        is_later = not self._is_older(run) and all(map(self._is_raised, places))
        return is_later and is_meant and [at for at, _ in run.errors] == places

    @cached_property
    def _cured_errors(self) -> list[Line]:
        """List each time that the sign's exception is raised, if a release is rid of it there.

        A report may show two ways to the error, and a fix may close only one.
        """
        names = {self.bad.steps[at].error for at, _ in self.sign.lines if self._is_raised(at)}
        if not (names and self._changed and (self.sign.is_crash or self.bad.lines("error"))):
            return []
        alike = {at: self.bad.error_line(at) for at, name in self.bad.errors if name in names}
        sign = Sign(self.bad, self.sign.match, [*filter(None, alike.values())])
        return max(map(sign.lost_in, self._changed), key=len)

    def _is_raised(self, at: int) -> bool:
        error = self.bad.steps[at].error
        return bool(error) and not _is_status(error)

    def state_of(self, name: str) -> str:
        run = next((run for run in self.runs if run.name == name), None)
        if run in self.working:
            return "good"
        lost = run and Sign(self.bad, self.sign.match, self.lines).lost_in(run)
        has_it = run and (not lost or (len(self._cured_errors) > 1 and lost != self.lines))
        return "bad" if has_it else "untestable"

    def list_deciding(self) -> list[str]:
        """List the bad release, and those on both sides of each change."""
        states = {run.name: self.state_of(run.name) for run in self.runs}
        tested = [name for name, state in states.items() if state != "untestable"]
        changes = [pair for pair in pairwise(tested) if states[pair[0]] != states[pair[1]]]
        return list(dict.fromkeys([self.bad.name, *(name for pair in changes for name in pair)]))

    @cached_property
    def _usable(self) -> list[Run]:
        """List the runs without an error that the bad one lacks, the newest first."""
        return [run for run in self.runs if set(run.errors) <= set(self.bad.errors)]

    def _is_newest(self, run: Run) -> bool:
        """The very newest may have dropped what the repro uses, so the one before counts too."""
        return run.name in (self.versions.all[-1], self._usable[0].name)

    def _is_said_to_work(self, run: Run) -> bool:
        is_named_first = run.name in self.versions.named[:1] and self._is_older(run)
        return run.name in self.versions.good or is_named_first

    def _works(self, run: Run) -> bool:
        sign, bad = self.sign, self.bad
        if len(run.steps) < len(bad.steps):
            return False
        if not (changed := {at for at in sign.places if run.steps[at] != bad.steps[at]}):
            return False
        lost = sign.lost_in(run)
        if self._is_reworded(run, lost):
            return False
        crashes = {(at, error) for at, error in bad.errors if at in changed}
        known = set(bad.errors) - {each for each in crashes if not _is_status(each[1])}
        if new := [at for at, e in run.errors if (at, e) not in known and at <= max(sign.places)]:
            return self._works_despite(run, run.steps[new[0]], [bad.steps[e] for e, _ in crashes])
        if self._is_said_to_work(run) or run.is_better_than(bad):
            has_more = run.labels.keys() >= bad.labels.keys()
            return bool(lost) or (has_more and not self._is_finding(sign.lines))
        if sign.is_crash:
            return bool(lost)
        errors = [line for line in bad.lines("error") if bad.steps[line[0]].error]
        if any(line in lost for line in errors):
            return True
        if any(at == max(sign.places) for at, _ in errors):
            return False
        if lost and self._is_plain_opposite(run, changed):
            return True
        return (bool(lost) or sum(run.reproduced) < sum(bad.reproduced)) and self._is_mended(run)

    def _is_reworded(self, run: Run, lost: list[Line]) -> bool:
        """Whether a tool objects to the same place in other words, unasked by the report."""
        new = run.lines("", "wrong", "quoted", "error", unlike=self.bad)
        return run.name not in self.versions.good and any(
            place_of(one) == place_of(other) != "" and _WORD.findall(one) != _WORD.findall(other)
            for (_, one), (_, other) in product(lost, new)
        )

    def _is_plain_opposite(self, run: Run, changed: set[int]) -> bool:
        """Whether there is no third way: a tool's finding is gone, or the last answer is turned."""
        if self._is_finding(self.sign.lines):
            return not run.errors or not any(place_of(e) for _, e in run.lines(unlike=self.bad))
        last = max(self.sign.places)
        answers = {run.steps[last].text, self.bad.steps[last].text}
        return changed == {last} and answers == {"True", "False"} and bool(self.bad.lines("wrong"))

    def _is_finding(self, lines: list[Line]) -> bool:
        return bool(lines) and all(place_of(line[1]) and self.bad.labels[line] for line in lines)

    def _works_despite(self, run: Run, failed: Step, crashes: list[Step]) -> bool:
        """Whether a release that fails in another way is without the bug all the same."""
        right, is_named = self.reported.right.texts, self._is_said_to_work(run)
        if failed.is_deliberate or (failed.is_inside and failed.error == "ValueError"):
            # To refuse the input is a common fix, unless a result is expected.
            is_result_expected = self.bad.likeness(self.sign.places, right) >= ALIKE
            was_refused = any(each.is_deliberate for each in crashes)
            return (
                (self._is_newest(run) and not (was_refused or is_result_expected))
                or any(failed.error in text for text in right)
                or (is_named and failed.error in self.reported.mentioned)
            )
        # A checker that no longer crashes exits with 1, for what it has found.
        was_raised = any(not _is_status(each.error) for each in crashes)
        is_finding = failed.error == "exit status 1" and was_raised and self._is_newest(run)
        is_usual = is_finding or (is_named and _is_status(failed.error))
        return bool(self.sign.lost_in(run)) and (is_usual or run.is_better_than(self.bad))

    def _is_mended(self, run: Run) -> bool:
        """Whether an output that the report does not call right is so all the same."""
        bad, places, right = self.bad, self.sign.places, self.reported.right.texts
        pairs = ((run.steps[at].text, bad.steps[at].text) for at in places)
        if all(one == other or _is_restyled(one, other) for one, other in pairs):
            return False
        # A change in the very release that the report names first is hardly another one.
        named, age = self.versions.named, self.versions.age(run)
        is_last_before = bool(named) and self.versions.all.index(named[0]) == age + 1
        if self._shows_more(run) or (is_last_before and not right):
            return True
        # A fix seldom gives the very text that the reporter has thought of, but it comes nearer.
        # A formatter that is to leave its input alone shows none of it.
        before, after = (each.likeness(places, right) for each in (bad, run))
        is_silent = places == {0} and not run.lines("wrong", "quoted")
        only_drops_lines = bool(bad.lines("wrong", "error", unlike=run)) and not run.lines(
            unlike=bad
        )
        is_nearer = before < ALIKE or after > before or only_drops_lines
        return self._is_newest(run) and (is_nearer or is_silent)

    def _shows_more(self, run: Run) -> bool:
        """Whether it prints a line of the report that the bad release prints nowhere."""
        shown = {text.strip() for _, text in run.lines("quoted", "wrong")}
        return not shown <= {text.strip() for _, text in self.bad.labels}

    # How well the runs bear it out

    @cached_property
    def points(self) -> int:
        sign, bad, working = self.sign, self.bad, self.working
        if (not working and not self._stands_alone()) or self._is_outdone():
            return 0
        if sign.match is Match.OTHER_CRASH and not (
            self.is_named or self._has_named_good_release()
        ):
            return 0  # In a long history, some release crashes for a reason of its own.
        if self.misses_all and sign.is_crash and not (self.versions.named or self.versions.good):
            return 0  # A date does not say which release the reporter had.
        misses_an_error = self.reported.signatures and not bad.errors
        fails_otherwise = sign.match is Match.OTHER_OUTPUT and any(
            not _is_status(error) and (at, error) not in working[0].errors
            for at, error in bad.errors
        )
        return (
            POINTS[sign.match]
            + self.is_named
            + self._has_named_good_release()
            + 2 * any(run.is_better_than(bad) for run in working)
            + self._is_temporary()
            + self._is_singled_out()
            - bool(self.misses_all or (misses_an_error and sign.match is not Match.WRONG_OUTPUT))
            - fails_otherwise
        )

    @property
    def misses_all(self) -> bool:
        """Whether the report shows an error or a wrong output, and this sign is none of them."""
        is_other = self.sign.match in (Match.QUOTED_OUTPUT, Match.OTHER_CRASH, Match.OTHER_OUTPUT)
        shows_any = self.reported.signatures or self.reported.wrong.texts
        return bool(is_other and shows_any) and not self._is_paraphrased()

    def _is_paraphrased(self) -> bool:
        """Whether a wrong output has this release's very words, as `{a: 1}` for `Map(a=1)`."""
        printed = (re.findall(r"\b\w+\b(?!\()", text) for _, text in self.sign.lines)
        quoted = [re.findall(r"\w+", text) for text in self.reported.wrong.texts]
        return any(words and words in quoted for words in printed)

    @property
    def is_promising(self) -> bool:
        """Whether it would have enough points, if some release turned out to be without it."""
        is_shown = self.sign.match not in (Match.OTHER_OUTPUT, Match.QUOTED_OUTPUT)
        return is_shown and self.is_named and not (self.working or self._is_outdone())

    @property
    def rank(self) -> tuple[int, bool, int]:
        return self.points, bool(self.working), POINTS[self.sign.match]

    @cached_property
    def is_named(self) -> bool:
        """Whether the report names this release, or one just before it that cannot be tested."""
        named = {*self.versions.named, *self.versions.latest}
        if self.bad.name in named:
            return True
        starts = [self.versions.age(run) for run in self._usable if self._is_older(run)]
        between = self.versions.all[max(starts, default=0) + 1 : self.versions.age(self.bad)]
        return bool(starts) and not named.isdisjoint(between)

    def _is_outdone(self) -> bool:
        """Whether another release prints all the wrong outputs that this one does, and more."""
        own, match = self.bad.reproduced, self.sign.match
        return match in (Match.SIGNATURE, Match.PARTLY_WRONG_OUTPUT) and any(
            run.reproduced != own and all(map(operator.ge, run.reproduced, own))
            for run in self.runs
            if run.lines("error") or match is not Match.SIGNATURE
        )

    def _has_named_good_release(self) -> bool:
        """A named release that is older works only if the report knows of this newer one too."""
        is_known = self.is_named or self.bad.lines("error", "wrong", "quoted")
        return any(
            run.name in self.versions.good or (is_known and self._is_said_to_work(run))
            for run in self.working
        )

    def _is_temporary(self) -> bool:
        """What releases do both before and after another is not the bug."""
        older = [run.labels for run in self.working if self._is_older(run)]
        return any(run.labels in older for run in self.working if not self._is_older(run))

    def _is_singled_out(self) -> bool:
        """Whether a sign that could be read both ways has no other side in the report."""
        sign, working = self.sign, self.working
        later = [run for run in working if not self._is_older(run)]
        if sign.match is Match.NAMED_CRASH:
            # A `raise` or a failed assertion that is new may be the very fix. One that every
            # release has may come from what the draft lacks.
            step = self.bad.steps[min(sign.places)]
            is_shown = self.bad.lines("wrong") or self.bad.has_reported_frame
            is_shown = is_shown or (
                step.error in self.reported.mentioned and not step.is_deliberate
            )
            return bool(later or (is_shown and not working))
        if any(map(self._shows_more, working)):
            return False
        if sign.match is Match.OTHER_OUTPUT:
            return self.is_named and bool(later) and self._changes_once()
        if sign.match is Match.PARTLY_WRONG_OUTPUT:
            return any(self.bad.reproduced) and any(map(sign.lost_in, working))
        return sign.match is Match.QUOTED_OUTPUT and any(map(sign.lost_in, later))

    def _changes_once(self) -> bool:
        """Whether all later releases print what this one does up to a point, and then one thing."""
        later = [run for run in reversed(self.runs) if run.starts and not self._is_older(run)]
        # To refuse the input is one thing, in whatever words. Other errors tell nothing.
        meant = (run for run in later if all(run.steps[at].is_deliberate for at, _ in run.errors))
        shown = [None if run.errors else list(run.labels) for run in meant]
        return not self.bad.errors and sum(one != other for one, other in pairwise(shown)) == 1

    def _stands_alone(self) -> bool:
        """Whether it may be a bug that every release has, which leaves nothing to compare with."""
        sign, bad, reported = self.sign, self.bad, self.reported
        if any(error == "NameError" and at < min(sign.places) for at, error in bad.errors):
            return sign.match is Match.SIGNATURE  # The draft lacks something.
        if sign.match in (Match.SIGNATURE, Match.NAMED_CRASH):
            return all(error != HANG for _, error in bad.errors)  # It may just be slow.
        # An output that all releases print may only lead up to an error.
        if any(self._fails_after_sign(run) for run in self.runs):
            return False
        if sign.match is Match.WRONG_OUTPUT:
            return True
        last = max(bad.labels, default=(0, ""))[0]
        quotes = reported.wrong if reported.wrong.outputs else reported.unlabelled
        printed = quotes.reproduced(bad.steps)
        if sign.is_crash or sign.match is Match.OTHER_OUTPUT or not any(printed):
            return False
        # Of two outputs that are alike or of one statement, the other may be the wrong one.
        pairs = zip(quotes.outputs, printed, strict=True)
        missed = [step for steps, is_printed in pairs if not is_printed for step in steps]
        is_open = any(step.source and step.source == bad.steps[last].source for step in missed)
        is_open |= bad.likeness({last}, [step.text for step in missed]) >= ALIKE
        return not is_open and last in sign.places

    def _fails_after_sign(self, run: Run) -> bool:
        is_named = run.name in self.versions.named
        return is_named and any(at > max(self.sign.places) for at, _ in run.errors)

    @cached_property
    def contradiction(self) -> Run | None:
        """Return a release of which the report says the opposite."""
        return next(filter(self._contradicts, self.runs), None)

    def _contradicts(self, run: Run) -> bool:
        bad, versions, is_error = self.bad, self.versions, self.sign.match is Match.SIGNATURE
        # Only an error or an output that it calls wrong outweighs a report's version or date.
        is_weak = POINTS[self.sign.match] < ENOUGH
        if (
            is_weak
            and run.name in versions.latest
            and run in self.working
            and not run.is_better_than(bad)
        ):
            return not self._is_older(run) or not bad.lines("wrong", "quoted")
        if run not in self.working:
            has_it_too = run.name in versions.good and not self.sign.lost_in(run)
            return has_it_too and not (is_error and bad.name in versions.named)
        if bad.is_better_than(run) and not (is_error or bad.lines("wrong")):
            return True
        is_doubtful = not POINTS[self.sign.match] or (is_weak and run.is_better_than(bad))
        if versions.named == [run.name] and not versions.good and is_doubtful:
            return True  # A report seldom names only a release that works, unless by luck.
        # The report may show the old behaviour, and be about the newer release that it names.
        is_named_later = run.name in versions.named and not self._is_older(run)
        return is_named_later and not (run.is_better_than(bad) or self._is_temporary())

    # What it means for any revision

    @cached_property
    def lines(self) -> list[Line]:
        """List the lines of the sign that the working releases lack. An error among them wins."""
        if len(self._cured_errors) > 1:
            return self._cured_errors[:_MOST_LINES]
        lines = self.sign.lines
        if lost := [self.sign.lost_in(run) for run in self.working]:
            lines = [line for line in lines if all(line in each for each in lost)] or lost[0]
        errors = [line for line in lines if self.bad.labels[line] == "error"]
        # An error that all releases have, and that a session goes on from, may be as it should be.
        is_the_bug = errors and (self.working or errors[-1][0] == lines[-1][0])
        return (errors if is_the_bug else lines)[:_MOST_LINES]

    @property
    def is_error(self) -> bool:
        first = self.lines[0] if self.lines else None
        is_named = first and (self.sign.is_crash or self.bad.labels[first] == "error")
        return bool(first and is_named and self.bad.steps[first[0]].error)

    def describe(self) -> str:
        what = (
            f"prints “{one_line(self.lines[0][1], 80)}”" if self.lines else "has the wrong output"
        )
        return f"{self.bad.name} {what}" + "".join(f", unlike {e.name}" for e in self.working[:1])

    def write_behaviours(self) -> str:
        """Return what `check.py` is to hold a run against. Empty if nothing marks the bug."""
        bad, working = self.bad, self.working
        marks = [bad.pattern_for(line, self.reported.signatures) for line in self.lines]
        if not (marks := marks or _differing_steps(bad, [*working, bad][0])):
            return ""
        places = {at for at, _ in marks}
        good = []
        if self.is_error and not any(run.is_better_than(bad) for run in working):
            good.append(Behaviour([], marks, [e for e in bad.errors if e[0] < min(places)]))
        if self._is_finding(self.lines):
            same_places = [(at, f"^ *{escaped(place_of(text))}") for at, text in self.lines]
            good.append(Behaviour([], same_places, []))
        for run in working:
            own = run.lines("right", unlike=bad) or run.lines(unlike=bad)
            has = [run.pattern_for(line) for line in own if line[0] in places]
            has = has if has or run.errors != bad.errors else _differing_steps(run, bad)
            if lacks := [mark for mark in marks if not run.prints(mark)]:
                good.append(Behaviour(has[:_MOST_LINES], lacks, run.errors))
        text = self.lines[0][1] if self.lines else "the output is that of a bad release"
        # Each of several exceptions is the bug, while an output is wrong only as a whole.
        ways = [[mark] for mark in marks] if len(self._cured_errors) > 1 else [marks]
        bads = [Behaviour(way, [], bad.errors) for way in ways]
        goods = [each for at, each in enumerate(good) if each not in good[:at]][:_MOST_BEHAVIOURS]
        return json.dumps([one_line(text, 200), bads, goods])


def _is_status(error: str) -> bool:
    return error.startswith("exit status")


def _differing_steps(run: Run, other: Run) -> list[Line]:
    """Return patterns for all of a run's steps that differ, as in a line that is left out."""
    pairs = enumerate(zip(run.steps, other.steps, strict=False))
    return [(at, rf"\A{escaped(one.text)}\Z") for at, (one, two) in pairs if one != two]


def _is_restyled(one: str, other: str) -> bool:
    """Whether two objects may be the same, in a class that has other names or punctuation."""
    if not all(re.match(r"<\w+[: ] ?(?!\w+=\")|[\w.]+\(", text) for text in (one, other)):
        return False
    patterns = r"^<?[\w.]+|\w+=", r"[\w.+-]+"
    names, words = ([re.findall(each, text) for text in (one, other)] for each in patterns)
    return words[0] == words[1] or names[0] != names[1]
