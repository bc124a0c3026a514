"""Run a Python file as if it were typed: print each value, and go on after an error."""

import ast
import sys
import traceback
import types

file, status = sys.argv.pop(1), 0
# Classes and functions are looked up in their module, as when they are pickled.
this, main = sys.modules["__main__"], types.ModuleType("__main__")
sys.modules["__main__"] = main
with open(file, "rb") as source:  # noqa: PTH123
    statements = ast.parse(source.read()).body
for statement in statements:
    try:
        exec(compile(ast.Interactive([statement]), file, "single"), vars(main))
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
sys.exit(status)
