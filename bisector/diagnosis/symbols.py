"""From a C or C++ symbol, mangled or not, to the bare qualified name of its function."""

import re
from functools import lru_cache

import pycxxfilt

# Each back-reference can double the demangled text, so a short symbol could fill the memory.
_MOST_BACK_REFERENCES = 20
_DECORATIONS = re.compile(
    r"\(anonymous namespace\)::|\[abi:\w+\]|^(?:non-)?virtual thunk to |__interceptor_"
)
_OPERATOR = re.compile(r"\boperator\b\s?(?:\(\)|[-+*/%^&|~!=<>,\[\]]+|[\w ]+)")
_NAME = re.compile(r"[A-Za-z_~][\w~]*")


@lru_cache(maxsize=4096)
def function_name(symbol: str) -> str:
    """`void ns::Pool<float>::Run(int) const` is `ns::Pool::Run`. Empty when there is no name."""
    if mangled := re.match(r"_?(_Z\w+)", symbol):
        symbol = _demangle(mangled[1]) or _leading_name(mangled[1])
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
    if len(re.findall(r"[ST][0-9A-Z]{0,2}_", symbol)) > _MOST_BACK_REFERENCES:
        return ""
    try:
        return pycxxfilt.demangle(symbol) or ""
    except ValueError:
        return ""


def _leading_name(symbol: str) -> str:
    """The scopes that a mangled name starts with: enough for one that is cut short or too long."""
    rest = re.sub(r"^_Z+L?(?:N[rVKRO]*)?", "", symbol)
    if re.match(r"S[a-z]", rest):
        return "std::"
    parts = []
    while length := re.match(r"L?([1-9]\d{0,2})", rest):
        end = length.end() + int(length[1])
        if end > len(rest):
            break
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N"))
