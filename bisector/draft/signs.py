"""Read a run against the report: which lines does the report show, and which may be the bug?"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft.check import Step, read_steps
from bisector.draft.quotes import LONGEST_LINE, Quotes, tells
from bisector.draft.signatures import HANG, escaped
from bisector.recipe.schema import Choices

ALIKE = 0.5
"""The likeness from which two outputs are taken for variants of each other."""
_ASSERTIONS = ("AssertionError", "Failed", "SystemExit")
_PLACE = re.compile(r" *([\w./-]+\.[a-z]+(?::\d+)+)\b")

Line = tuple[int, str]
"""A step's number, and a line that it printed or a pattern for one."""


def place_of(line: str) -> str:
    """Return the file and position with which a tool's finding begins, if it is one."""
    found = _PLACE.match(line)
    return found[1] if found else ""


class Shown(NamedTuple):
    """What a command did on one revision, and what it printed when run again."""

    status: int
    output: str
    again: str


class Run(NamedTuple):
    name: str
    steps: list[Step]
    labels: dict[Line, str]
    """Each steady line, as the report's "error", "wrong", "right", "quoted" or ""."""
    reproduced: list[bool]
    """For each of the wrong outputs."""
    is_as_expected: bool
    has_reported_frame: bool

    def lines(self, *labels: str, unlike: "Run | None" = None) -> list[Line]:
        others = unlike.labels if unlike else {}
        own = (line for line in self.labels if line not in others)
        return [line for line in own if not labels or self.labels[line] in labels]

    @property
    def errors(self) -> list[Line]:
        return [(at, step.error) for at, step in enumerate(self.steps) if step.error]

    @property
    def starts(self) -> bool:
        """Whether its imports work."""
        return not any(_is_failed_import(self.steps[at]) for at, _ in self.errors)

    def error_line(self, at: int) -> Line | None:
        own = (line for line in self.labels if line[0] == at)
        return next((line for line in own if line[1].startswith(self.steps[at].error)), None)

    def is_better_than(self, other: "Run") -> bool:
        """Whether it prints what the report expects, unlike the other."""
        return bool(self.lines("right", unlike=other)) or self.is_as_expected > other.is_as_expected

    def pattern_for(self, line: Line, signatures: Sequence[str] = ()) -> Line:
        """An exception from the same function counts as the same, however it is worded."""
        at, text = line
        step = self.steps[at]
        forms = [f"^{escaped(text[:LONGEST_LINE])}{'$' * (len(text) <= LONGEST_LINE)}"]
        forms += signatures if self.labels[line] == "error" else []
        # Where the stack runs out is chance, and so is the message.
        is_known_by_name = step.error in ("RecursionError", HANG)
        is_known_by_name |= step.error in _ASSERTIONS and not step.is_inside
        if is_known_by_name and text.startswith(step.error):
            forms.append(f"^{step.error}")
        elif step.is_inside and text.startswith(step.error):
            forms.append(f"^{escaped(step.text.splitlines()[-1])}$")
        return at, "|".join(forms)

    def prints(self, pattern: Line) -> bool:
        at, text = pattern
        return at < len(self.steps) and bool(re.search(text, self.steps[at].text, re.MULTILINE))

    def distance(self, other: "Run", places: set[int]) -> float:
        """Say how much of what these steps print differs, from 0 to 1."""
        texts = ("\n".join(run.steps[at].text for at in sorted(places)) for run in (self, other))
        one, two = (re.findall(r"\w+|\S", text[:LONGEST_LINE].lower()) for text in texts)
        return 1 - SequenceMatcher(None, one, two, autojunk=False).ratio()

    def likeness(self, places: set[int], outputs: Sequence[str]) -> float:
        """Say how near these steps come to any of the outputs, from 0 to 1."""
        texts = [self.steps[at].text[:LONGEST_LINE] for at in places]
        pairs = ((text, each[:LONGEST_LINE]) for text in texts for each in outputs)
        return max((SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0)


class Match(Enum):
    """How a sign relates to the report."""

    SIGNATURE = auto()
    NAMED_CRASH = auto()
    """A failed assertion, or an exception whose name or function the report gives."""
    OTHER_CRASH = auto()
    WRONG_OUTPUT = auto()
    PARTLY_WRONG_OUTPUT = auto()
    QUOTED_OUTPUT = auto()
    """The report shows it, and does not say whether it is wrong."""
    OTHER_OUTPUT = auto()


class Sign(NamedTuple):
    """The lines of a run among which the bug may be."""

    run: Run
    match: Match
    lines: list[Line]

    @property
    def places(self) -> set[int]:
        return {at for at, _ in self.lines} or set(range(len(self.run.steps)))

    @property
    def is_crash(self) -> bool:
        return self.match in (Match.NAMED_CRASH, Match.OTHER_CRASH)

    def lost_in(self, other: Run) -> list[Line]:
        return [line for line in self.lines if not other.prints(self.run.pattern_for(line))]


class Reported:
    """What a report shows of its runs."""

    def __init__(self, choices: Choices, signatures: list[str], functions: list[str]) -> None:
        """`functions` are those of its stack trace, the innermost first."""
        # A step names an exception without its module, which may move.
        self.signatures = [re.sub(r"^(?:\w+\\\.)+(?=\w+(?::|$))", "", e) for e in signatures]
        self.wrong, self.right = Quotes(choices.wrong), Quotes(choices.right)
        self.unlabelled = Quotes(choices.outputs)
        self.mentioned = " ".join([*signatures, *choices.wrong, *choices.outputs])
        is_cut_short = functions and not (signatures or symptoms("\n".join(choices.right)))
        self.frame = f", in {functions[0]}\n" if is_cut_short else ""
        """All that is known of an error whose traceback is cut short."""

    def read(self, name: str, shown: Shown) -> Run:
        steps = read_steps(shown.output, shown.status)
        again = {e for step in read_steps(shown.again, shown.status) for e in step.text.split("\n")}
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
        reproduced = [each and not is_right for each in self.wrong.reproduced(steps)]
        has_frame = bool(self.frame) and self.frame in shown.output
        return Run(name, steps, labels, reproduced, any(self.right.reproduced(steps)), has_frame)

    def _label(self, source: str, line: str) -> str:
        if any(re.search(pattern, line) for pattern in self.signatures):
            return "error"
        wrong, right = (each.closeness(source, line) for each in (self.wrong, self.right))
        # Of an error that it expects, a report gives only the start.
        right = right or any(line.startswith(f"{text}: ") for text in self.right.texts)
        if wrong != right:
            return "wrong" if wrong > right else "right"
        return "quoted" if wrong or self.unlabelled.closeness(source, line) else ""

    def list_signs(self, run: Run) -> Iterator[Sign]:
        if errors := run.lines("error"):
            shown, last = run.lines("error", "wrong"), errors[-1][0]
            if self._is_mere_heading(run, errors[-1][1]):
                return
            # An error that a session goes on from may be as it should be.
            is_last = run.steps[last].source and last == shown[-1][0]
            yield Sign(run, Match.SIGNATURE, errors[-1:] if is_last else shown)
            return
        if crash := self._find_crash(run):
            yield crash
        if self.frame:
            return  # The report is about an error, and any output only leads up to that.
        wrong, quoted = (_findings_among(run.lines(label)) for label in ("wrong", "quoted"))
        if run.reproduced and all(run.reproduced):
            yield Sign(run, Match.WRONG_OUTPUT, wrong or quoted or run.lines())
            return
        if wrong or any(run.reproduced):
            yield Sign(run, Match.PARTLY_WRONG_OUTPUT, wrong or quoted or run.lines())
        elif quoted:
            yield Sign(run, Match.QUOTED_OUTPUT, quoted)
        # What the report shows may be only for comparison.
        others = run.lines("") if wrong or quoted else run.lines()
        if not crash and (others or not run.labels):
            yield Sign(run, Match.OTHER_OUTPUT, others)

    def _is_mere_heading(self, run: Run, error: str) -> bool:
        """Whether a tool says only that it has failed, and the report's details are missing."""
        if any(each.kind < Kind.ERROR for each in symptoms(error)):
            return False
        printed = [text[:200] for _, text in run.labels][:200]
        for lines in (text.split("\n") for text in (*self.wrong.texts, *self.unlabelled.texts)):
            if len(lines) > 2 and lines[0] == error:
                return not get_close_matches(lines[1][:200], printed, n=1, cutoff=0.75)
        return False

    def _find_crash(self, run: Run) -> Sign | None:
        """Return the error that may be the bug, though it is not the report's word for word."""
        for at, error in run.errors:
            step = run.steps[at]
            if _is_failed_import(step):
                return None
            lines = [*filter(None, [run.error_line(at)])]
            is_named = error in self.mentioned and error not in ("NameError", "error")
            is_shown = any(
                quote.source == step.source != ""
                and re.search(rf"\b{re.escape(error)}\b", quote.text)
                for quote in chain(*self.wrong.outputs)
            )
            is_inside = step.is_inside and (is_named or run.has_reported_frame)
            if _is_own_assertion(step) or is_inside or (is_named and is_shown):
                return Sign(run, Match.NAMED_CRASH, lines)
            if step.is_inside or is_named:
                return Sign(run, Match.OTHER_CRASH, lines)
        return None


def _findings_among(lines: list[Line]) -> list[Line]:
    """Around its findings a tool prints headings and totals, which change for other reasons."""
    return [line for line in lines if place_of(line[1])] or lines


def _is_failed_import(step: Step) -> bool:
    return step.source.startswith(("import ", "from ")) or bool(
        re.match("Import|Module", step.error)
    )


def _is_own_assertion(step: Step) -> bool:
    """Whether the repro's check has failed, by itself or in a helper such as `assertEqual`."""
    function = step.text.rpartition(" in ")[2]
    is_helper = re.search(r"(?i)assert|fail|raises|__exit__", function)
    return step.error in _ASSERTIONS and bool(is_helper or not step.is_inside)
