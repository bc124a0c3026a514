"""What a command prints as it ends. With --json that is one document, whatever the ending."""

import json
import sys
from itertools import takewhile
from typing import NoReturn

from bisector.text import printable

_ABORT_BISECTION = 128
_has_printed_json = False


def print_json(data: object) -> None:
    global _has_printed_json
    _has_printed_json = True
    print(json.dumps(data, indent=2))  # ASCII only: no byte of it can steer a terminal.


def exit_with_error(status: int, cause: str, cure: str = "", *, is_shown: bool = False) -> NoReturn:
    """End with a message, unless that `is_shown` already, and with its JSON if that is wanted."""
    if not is_shown:
        print(printable(f"bisector: {cause}\n{cure}".strip()), file=sys.stderr)
    if "--json" in takewhile("--".__ne__, sys.argv) and not _has_printed_json:
        print_json({"format": 1, "error": {"status": status, "cause": cause, "cure": cure}})
    # To `git bisect run`, 2 and 3 would mean that this commit is bad.
    would_mean_bad = sys.argv[1:2] == ["predicate"] and status in (2, 3)
    sys.exit(_ABORT_BISECTION if would_mean_bad else status)
