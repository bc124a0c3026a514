"""Run a Python file as if it were typed: print each value, and go on after an error.

Usage: as_typed.py [--seconds=N] FILE. A statement that takes longer than that is stopped.
"""

import __future__

import ast
import re
import signal
import sys
import traceback
import types


class StillRunning(BaseException):
    pass


def stop(*_: object) -> None:
    raise StillRunning


seconds = int(sys.argv.pop(1).partition("=")[2]) if sys.argv[1].startswith("--seconds=") else 0
if seconds:
    # Unlike the clock, CPU time does not depend on what else the machine does.
    signal.signal(signal.SIGPROF, stop)
file = sys.argv[0] = sys.argv.pop(1)
# Classes and functions are looked up in their module, as when they are pickled.
this, main = sys.modules["__main__"], types.ModuleType("__main__")
sys.modules["__main__"], main.__file__ = main, file
with open(file, encoding="utf-8") as source:  # noqa: PTH123
    text = source.read()
# Old Pythons print only ASCII where no locale is set.
sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
status = flags = 0
tree = ast.parse(text)
lines, statements, main.__doc__ = text.split("\n"), tree.body, ast.get_docstring(tree, clean=False)
for statement, end in zip(statements, [*(each.lineno - 1 for each in statements[1:]), None]):  # noqa: B905
    own = "\n".join(lines[statement.lineno - 1 : end]).partition("\n\n")[0]
    # A comment may quote the error, which must not pass for the error itself.
    print(">>>", re.sub(r"\s+#.*", "", own.partition("\n")[0]))
    try:
        code = compile(ast.Interactive([statement]), file, "single", flags)
        flags |= (
            code.co_flags & getattr(__future__, "annotations", __future__.division).compiler_flag
        )
        signal.setitimer(signal.ITIMER_PROF, seconds)
        exec(code, vars(main))
        # An assignment is the result if it is the last, or if a comment speaks of it.
        name = re.match(r"(\w+) ?=[^=].*\(", own)
        if name and (end is None or "# " in own):
            print(repr(vars(main)[name[1]]))
    except BaseException as error:  # pytest's failures are no Exception.
        if not isinstance(error, SystemExit) or error.code:
            signal.setitimer(signal.ITIMER_PROF, 0)
            last = -1 if isinstance(error, StillRunning) else None
            frames = traceback.format_tb(error.__traceback__)[1:last]
            message = traceback.format_exception_only(type(error), error)
            print("\nTraceback (most recent call last):\n", *frames, *message, sep="", end="")
            status = 1
signal.setitimer(signal.ITIMER_PROF, 0)
sys.exit(status)
