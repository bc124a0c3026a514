"""Stack frames, in the forms that C libraries, debuggers, sanitizers and Python print them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import pycxxfilt

from bisector.text import printable

_ADDRESS = r"0x[0-9a-fA-F]+"
# Whatever is long in a frame is its arguments, which lie in the middle.
_HEAD, _TAIL = 1500, 300

_FORMS = [
    re.compile(form)
    for form in (
        # glibc, and dmlc on Linux: libapp.so(symbol+0x2c) [0x7f42]
        rf"(?:\[bt\] ?\(\d+\) )?(?P<library>[^(]*)\((?P<symbol>.*)\) ?\[{_ADDRESS}\]$",
        # macOS, and dmlc there: 4 libapp.so 0x0001074 symbol + 48 (file.cc:12)
        rf"(?:\[bt\] ?\(\d+\) )?\d+ (?P<library>\S+) {_ADDRESS} (?P<symbol>.+)",
        # gdb and the sanitizers: #3 0x7fff in symbol (arguments) at file.cc:12
        rf"#\d+ (?:{_ADDRESS} (?:in )?(?P<symbol>.*)|(?P<bare>[^(]*\(.*|\S+ \S+:\d+.*))",
        # LLDB: frame #0: 0x0001 libapp.so`symbol at file.cc:12
        rf"(?:\* )?frame #\d+: (?:{_ADDRESS} )?(?P<library>[^`\s]+)`(?P<symbol>.+)",
        # Valgrind: ==7== by 0x4C2: symbol (file.cc:12)
        rf"==\d+== (?:at|by) {_ADDRESS}: (?P<symbol>.+)",
        # A mangled frame that lost its end to a line break.
        r"(?:\[bt\] ?\(\d+\) )?(?P<library>[^\s(]+)\((?P<symbol>_Z\w+)$",
    )
]
_PYTHON = re.compile(r'File "(?P<file>[^"]+)", line \d+(?P<comma>,)?(?: in (?P<symbol>\S+))?$')
_LOCATION = re.compile(
    r"(?: (?:at|from))? \(?(?:in )?(?:(?P<file>[^\s():]+):\d+(?::\d+)?"
    rf"|(?P<library>/[^\s()+]*(?:\+\+[^\s()+]*)?)(?:\+{_ADDRESS})?)\)?$"
)
_CONTINUED = re.compile(r"(?:at|from) \S+$")

# Each back-reference can double the demangled text, so a short symbol could fill the memory.
_MOST_BACK_REFERENCES = 20
_LONGEST_SYMBOL = 400
_DECORATIONS = re.compile(
    r"\(anonymous namespace\)::|\[abi:\w+\]|^(?:non-)?virtual thunk to |__interceptor_"
)
_OPERATOR = re.compile(r"\boperator\b\s?(?:\(\)|[-+*/%^&|~!=<>,\[\]]+|[\w ]+)")
_NAME = re.compile(r"[A-Za-z_~][\w~]*")


@dataclass(frozen=True)
class Frame:
    function: str = ""
    file: str = ""
    library: str = ""


def log_lines(log: str) -> Iterator[str]:
    """Lines of bounded length with single spaces, so that no pattern can take long on one."""
    for line in printable(log).split("\n"):
        single = " ".join(line.split())
        yield single if len(single) <= _HEAD + _TAIL else single[:_HEAD] + single[-_TAIL:]


def is_frame(line: str) -> bool:
    """For one of `log_lines`."""
    return bool(_PYTHON.match(line) or any(form.match(line) for form in _FORMS))


def stack_frames(log: str) -> list[Frame]:
    """Innermost first, so native frames come before the Python that called them."""
    native: list[Frame] = []
    python: list[list[Frame]] = [[]]
    for line in log_lines(log):
        if line.startswith("Traceback"):
            python.append([])
        elif called := _PYTHON.match(line):
            frame = Frame(function_name(called["symbol"] or ""), called["file"])
            if called["comma"]:
                python[-1].append(frame)
            elif called["symbol"]:  # faulthandler, which prints the innermost first
                python.append([frame])
            else:
                native.append(frame)
        elif native and _CONTINUED.match(line):
            native[-1] = _located(native[-1], f" {line}")[0]
        elif found := _native_frame(line):
            native.append(found)
    return native + [frame for traceback in python for frame in reversed(traceback)]


def _native_frame(line: str) -> Frame | None:
    match = next(filter(None, (form.match(line) for form in _FORMS)), None)
    if not match:
        return None
    parts = match.groupdict()
    text = (parts["symbol"] or parts.get("bare") or "").partition(" (BuildId:")[0]
    frame, symbol = _located(Frame(library=parts.get("library") or ""), text)
    symbol = re.sub(rf" ?\+ ?(?:{_ADDRESS}|\d+)$", "", symbol)
    return replace(frame, function=function_name(symbol))


def _located(frame: Frame, text: str) -> tuple[Frame, str]:
    """The frame with the file or library that ends the text, and the text before that."""
    place = _LOCATION.search(text, max(0, len(text) - _TAIL))
    if not place:
        return frame, text
    file, library = place["file"] or frame.file, place["library"] or frame.library
    return replace(frame, file=file, library=library), text[: place.start()]


@lru_cache(maxsize=4096)
def function_name(symbol: str) -> str:
    """`void ns::Pool<float>::Run(int) const` is `ns::Pool::Run`. Empty when there is no name."""
    if mangled := re.match(r"_?(_Z\w+)", symbol):
        symbol = _demangle(mangled[1])
    # The name ends at an operator, whose sign may run into its template arguments.
    symbol = _OPERATOR.sub("operator(", _DECORATIONS.sub("", symbol))
    kept, nesting = [], 0
    for piece in re.split(r"([<>(])", symbol):
        if piece == "(" and not nesting:
            break
        nesting += (piece == "<") - (piece == ">")
        if not nesting and piece != ">":
            kept.append(piece)
    words = "".join(kept).partition(" [")[0].split()
    parts = []
    # A lambda or an operator is known by what holds it. GCC's copies end in `.isra.0` and the like.
    for part in words[-1].lstrip("*&").partition(".")[0].split("::") if words else ():
        if not _NAME.fullmatch(part) or part == "operator" or part.startswith("__lambda"):
            break
        parts.append(part)
    return "::".join(parts)


def _demangle(symbol: str) -> str:
    """Demangle the longest start that is a name, as a symbol may be cut short or too long."""
    references = [found.start() for found in re.finditer(r"[ST][0-9A-Z]{0,2}_", symbol)]
    longest = min([len(symbol), _LONGEST_SYMBOL, *references[_MOST_BACK_REFERENCES:]])
    for length in range(longest, 2, -1):
        for ending in ("", "E"):
            with suppress(ValueError):
                if name := pycxxfilt.demangle(symbol[:length] + ending):
                    return name
    return ""
