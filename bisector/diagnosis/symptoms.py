"""The lines of a log that say what went wrong, the most telling first."""

import re
from dataclasses import dataclass
from enum import IntEnum, auto

from bisector.diagnosis.frames import is_frame, log_lines
from bisector.text import printable


class Kind(IntEnum):
    """From the most telling to the least."""

    SANITIZER = auto()
    CHECK = auto()
    HEAP = auto()
    UNCAUGHT = auto()
    SIGNAL = auto()
    EXCEPTION = auto()
    ERROR = auto()


HEAP_MESSAGES = (
    r"\b(?:malloc|realloc|free|munmap_chunk|malloc_consolidate|mremap_chunk)\(\): \w",
    r"corrupted (?:double-linked list|size vs\. prev_size|top size)",
    r"double free or corruption",
)
"""One corruption of the heap shows as any of these, from run to run and from glibc to glibc."""

_LONGEST_LINE = 500
_PATTERNS = {
    Kind.SANITIZER: r"\b[A-Z][A-Za-z]{1,20}Sanitizer: \w|(?<=\d: )runtime error: "
    r"|(?<=\d== )(?:Invalid (?:read|write|free)|Mismatched free|Conditional jump or move)",
    Kind.CHECK: r"\bCheck failed: |\bAssertion (?:[`'\"].{1,300}['\"] failed|failed)"
    r"|\bpanicked at |^panic: ",
    Kind.HEAP: "|".join(HEAP_MESSAGES) + r"|pointer being freed was not allocated",
    Kind.UNCAUGHT: r"(?<=^what\(\): ).|\bterminat(?:e called|ing with uncaught) "
    r"|\b(?:stack smashing|buffer overflow) detected",
    Kind.SIGNAL: r"\b(?:Segmentation fault|Bus error|Illegal instruction|Floating point exception"
    r"|Abort trap|Aborted(?= \(core|$)|SIG(?:SEGV|ABRT|BUS|ILL|FPE)\b)",
    Kind.EXCEPTION: r"(?:^|(?<=^E )|(?<=`))(?:\w{1,40}\.){0,6}\w{0,60}(?:Error|Exception)"
    r"(?: \[\w+\])?(?:: |$)",
    Kind.ERROR: r"(?i:\b(?:error|fatal|fail(?:ed|ure)?|corrupt(?:ed|ion)?)\b)",
}
_COMPILED = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}

_RAISED = re.compile(
    r"(?P<pytest>E (?=\S+: ))?"
    r"(?:(?:[\w<>]{1,60}\.){1,8}\w+(?=: )|(?:[\w<>]{1,60}\.){0,8}_?[A-Z](?=\w*[a-z])\w+)"
    r"(?P<message>: .*)?"
)

VARYING = re.compile(
    r"(?P<address>\b0x[0-9a-fA-F]+\b|\b(?=[a-f]{0,40}\d)[0-9a-f]{12,64}\b)"
    r"|(?P<time>\b(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?)"
    r"|(?P<folder>(?<![\w./~-])(?:~|\.{0,2})/(?:[\w.+@-]+/)+)"
    r"|(?P<number>(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)|(?<=\bT)\d+\b)"
)
"""What differs between two runs of one bug, or between two revisions."""

_TAIL = 40_000
_EPILOGUE = re.compile(
    # Frames, fields of an error, and rules.
    r"\s*$|\s+(at|from) \S|\s+\.\.\. \d+ |\s*[\]})\[{^~|]+,?$|\s{2,}\S|\t|[-=_!*]{3,}"
    r"|[Ss]tack (traceback|backtrace|trace):$"
    # Node and npm.
    r"|Node\.js v\d|Require stack:|- /|Did you mean to import|npm (ERR!|error|warn|WARN)"
    r"|error Command failed"
    # Build tools and compilers.
    r"|g?make(\[\d+\])?: (\*\*\* |Leaving)|ninja: build stopped|compilation terminated"
    r"|collect2: error|\d+ errors?( generated\.)?$|note: run with `RUST_BACKTRACE|help: "
    # Perl, unittest and pytest.
    r"|- generated xml file: "
    r"|BEGIN failed--|Compilation failed in require|Ran \d+ tests? in|FAILED \(\w+=\d"
    r"|(FAILED|ERROR) \S+\.py\b|\d+ (failed|passed|errors?)\b.* in \d|\S+\.py:\d+: \w+$"
)
_NODE_ERROR = re.compile(r"(?m)^(?:Uncaught )?\w*(?:Error|Exception)(?: \[\w+\])?(?::.*)?$")
_NODE_THROWN = re.compile(r"(?m)^ *\^+\n+(\S.*)")
_ENDS_A_PROGRAM = re.compile(r"[\w.]*(Error|Exception)\b|Exception in thread ")
_PYTEST_FAILURE = re.compile(r"(?m)^FAILED \S+\.py::.*? - (.+)")
_MAKE_FAILURE = re.compile(r"g?make(\[\w+\])?: \*\*\*")
_COMPLAINT = re.compile(
    r"(?i)\b(assert\w*|abort\w*|bad|broken?|cannot|can't|couldn't|crash\w*|denied|differs?|illegal"
    r"|incorrect|invalid|mismatch\w*|missing|no such|not|refused|timed out|too \w+|unable"
    r"|undefined|(un)?expected|unknown|unsupported|wrong)\b"
)


@dataclass(frozen=True)
class Symptom:
    kind: Kind
    before: str
    """The start of the line: a time, a program's name, a place in the source."""
    message: str


def symptoms(log: str) -> list[Symptom]:
    """By kind, then in the log's order; of exceptions the last first, as it ended the program."""
    found = []
    raised = _find_raised(log)
    # Rust and Go print a failure's message on the line after its place or its test.
    log = re.sub(r"(--- FAIL: \S+) \([\d.]+s\)(?:\r?\n +(?=\S+\.go:\d+: ))?", r"\1 ", log)
    log = re.sub(r"(panicked at \S+:\d+:\d+:)\r?\n", r"\1 ", log)
    for line in dict.fromkeys(
        line[:_LONGEST_LINE] for line in log_lines(log) if not is_frame(line)
    ):
        for kind, pattern in _COMPILED.items():
            if kind is Kind.EXCEPTION and (named := raised.get(line)):
                found.append(Symptom(kind, line.removesuffix(named), named))
                break
            if match := pattern.search(line):
                start = 0 if kind is Kind.ERROR else match.start()
                found.append(Symptom(kind, line[:start], line[start:]))
                break
    return [symptom for _, symptom in sorted(enumerate(found), key=_rank)]


def _find_raised(log: str) -> dict[str, str]:
    """Map each line that ends a Python traceback to its exception, whatever that is called."""
    raised: dict[str, str] = {}
    is_inside, after_frame, margin = False, False, 0
    for text, whole in zip(printable(log).split("\n"), log_lines(log), strict=True):
        line, indent = whole[:_LONGEST_LINE], len(text) - len(text.lstrip())
        is_frame_line = line.startswith('File "')
        if line.startswith("Traceback (") or (is_frame_line and not is_inside):
            is_inside, margin = True, indent
        elif named := _RAISED.fullmatch(line):
            # Where the indentation is lost, only the name tells it from a frame's line of source.
            is_source = indent > margin or (after_frame and not named["message"])
            if named["pytest"] or (is_inside and not is_source):
                raised[line], is_inside = line.removeprefix("E "), False
        elif not line and not after_frame:
            is_inside = False  # It was cut short, and what follows is prose.
        after_frame = is_frame_line and indent <= margin
    return raised


def gist(symptom: Symptom) -> str:
    """The message without the addresses and process numbers that trail it."""
    if symptom.kind is Kind.SIGNAL:
        return re.split(r"[:,.]| \(| \S*/", symptom.message)[0]
    if symptom.kind is Kind.SANITIZER:
        return re.split(r" on (?:unknown )?address| \(p(?:c|id)", symptom.message)[0]
    if symptom.kind is Kind.HEAP:
        return re.split(r": 0x| \*\*\*", symptom.message)[0]
    return symptom.message


def _rank(numbered: tuple[int, Symptom]) -> tuple[int, bool, int]:
    index, symptom = numbered
    # `what():` follows "terminate called", and says more.
    is_banner = symptom.message.startswith("terminate called")
    return symptom.kind, is_banner, -index if symptom.kind is Kind.EXCEPTION else index


def last_words(output: str) -> str:
    """Return the output's last line that is not a stack frame, a summary or a separator."""
    tail = printable(output[-_TAIL:])
    if thrown := _node_error(tail):
        return thrown
    lines = [line[:1000] for line in tail.split("\n")]
    messages = [line for line in lines if not _EPILOGUE.match(line)]
    if not messages:
        messages = [line for line in lines if line.strip()]
    return messages[-1].strip() if messages else ""


def _node_error(output: str) -> str:
    """Return the first line of the uncaught error that ended Node, if one did."""
    tail = output[-_TAIL:]
    if not re.search(r"(?m)^Node\.js v\d", tail[-2000:]):
        return ""
    thrown = list(_NODE_THROWN.finditer(tail))
    error = _NODE_ERROR.search(tail, thrown[-1].start() if thrown else 0)
    if not error:
        return thrown[-1][1] if thrown else ""
    # An assertion's values follow its heading.
    values = tail[error.end() :].strip().partition("\n")[0] if error[0].endswith(":") else ""
    return f"{error[0]} {values}".strip()[:1000]


def telling_message(output: str) -> tuple[str, bool]:
    """Return the line that best says why a run failed, and whether it reports an error."""
    last = last_words(output)
    if failed := _PYTEST_FAILURE.search(output[-5000:]):
        return failed[1], True
    found = symptoms(output)
    if _node_error(output) or _ENDS_A_PROGRAM.match(last):
        # What ended the program outranks an error that it logged and survived.
        found = [symptom for symptom in found if symptom.kind <= Kind.SIGNAL] or symptoms(last)
        return gist(found[0]) if found else last, True
    if found and not _MAKE_FAILURE.match(found[0].message):
        return gist(found[0]), True
    return last, reports_an_error(last)


def reports_an_error(line: str) -> bool:
    return bool(symptoms(line) or _COMPLAINT.search(line))
