"""Make programs of a report's code: supply what a session, a test runner or a reader would."""

import ast
import builtins
import keyword
import re
import shlex
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisector.draft.code import PYTHON, SHELL, Code
from bisector.draft.signatures import SIGNAL_SIGNATURES

_NOT_CODE = re.compile(r"(?s:\"\"\".*?\"\"\"|'''.*?''')|\"[^\"\n]*\"|'[^'\n]*'|#.*")
_USUAL_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "dt": "import datetime as dt",
    "Path": "from pathlib import Path",
    "Decimal": "from decimal import Decimal",
    "StringIO": "from io import StringIO",
    "BytesIO": "from io import BytesIO",
    "timedelta": "from datetime import timedelta",
    "pytest": "import pytest",
}
# On a release the installer has made the command. A checkout has only the function behind it.
_COMMAND = """{name}() {{
    if [ -x "$BISECTOR_BUILD/bin/{name}" ]; then "$BISECTOR_BUILD/bin/{name}" "$@"; return; fi
    python3 -c 'import sys, {module}; sys.argv[0] = "{name}"; sys.exit({call}())' "$@"
}}
"""
_AS_TYPED = "as_typed.py"
_RESERVED = re.compile(r"recipe\.toml|report\.txt|repro\W.*|as_typed\.py")
_MOST_PROGRAMS = 6

EntryPoints = Sequence[tuple[str, str, str]]


@dataclass
class Programs:
    """The commands that may be the repro, the likeliest first, and their files."""

    commands: list[list[str]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)


def write_programs(
    codes: Sequence[Code], signatures: list[str], entry_points: EntryPoints | None
) -> Programs:
    """`entry_points` are the commands of the package that the report is about, if it is."""
    programs = Programs()
    for number, code in enumerate(codes[:_MOST_PROGRAMS], 1):
        file = code.language.file.replace(".", f"-{number}." if number > 1 else ".")
        command = code.language.command.replace(code.language.file, file).split()
        if code.language is SHELL:
            programs.files |= _shell_files(code, file, entry_points)
        else:
            programs.files[file] = code.text
        is_silent = not signatures and "print" not in code.text
        if code.language is PYTHON and (code.is_typed or is_silent):
            command.insert(1, _AS_TYPED)
            programs.files[_AS_TYPED] = Path(__file__).with_name(_AS_TYPED).read_text()
        # A program dies of a signal in silence: it is the shell that names the signal.
        shell = ["sh", "-c", '"$@"; exit', "sh"] * bool(set(signatures) & set(SIGNAL_SIGNATURES))
        programs.commands.append([*shell, *command])
    return programs


def _shell_files(code: Code, file: str, entry_points: EntryPoints | None) -> dict[str, str]:
    """Return a script, which puts the session's files in place before its commands, and those."""
    files: dict[str, str] = {}
    shown = []
    start = ['here=$(cd "$(dirname "$0")" && pwd)\n'] if code.files else []
    if entry_points is not None:
        start.append('cd "$(mktemp -d)"  # Away from the checkout and its settings.\n')
    for name, text in code.files.items():
        top = name.partition("/")[0]
        is_taken = _RESERVED.fullmatch(top) or (top != name and top in code.files)
        is_free = file == SHELL.file and not is_taken
        stored = name if is_free else f"{file.removesuffix('.sh')}-{name.replace('/', '-')}"
        files[stored] = text
        original, copy = f'"$here"/{shlex.quote(stored)}', shlex.quote(name)
        start.append(f"install -D -- {original} {copy}\n")
        shown.append(f"cmp -s -- {original} {copy} || cat -- {copy}\n")
    for name, module, function in entry_points or ():
        if re.search(rf"(?<![\w./-]){re.escape(name)}(?!\S)", code.text):
            start.append(_COMMAND.format(name=name, module=module, call=f"{module}.{function}"))
    commands = re.sub(r"(?m)(^|[|;&] *)(?:\S*/bin/)?python[\d.]*(?= )", r"\1python3", code.text)
    ending = ["\nstatus=$?  # A formatter's result is in the file.\n", *shown, "exit $status\n"]
    return {**files, file: "".join([*start, "\n" * bool(start), commands, *ending * bool(shown)])}


def parse_python(text: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("it is too deeply nested to be parsed")


def strip_strings(text: str) -> str:
    """Return Python without its comments and the contents of its strings."""
    return _NOT_CODE.sub('""', text)


def find_undefined(text: str) -> list[str]:
    """List the names that code uses and never sets.

    Code that lost its indentation cannot be parsed, so this goes by the words alone.
    """
    bare = strip_strings(text)
    words = Counter(re.findall(r"(?<![\w.])[A-Za-z_]\w*", bare))
    used = Counter(re.findall(r"(?<![\w.])([A-Za-z_]\w*)[.(]", bare))
    defined = re.findall(r"\b(?:def|class) (\w+)", bare)
    imported = re.findall(r"\w+", " ".join(re.findall(r"(?m)^ *(?:import|from) .*", bare)))
    known = {*defined, *imported, *dir(builtins), *keyword.kwlist}
    missing = [name for name, times in used.items() if words[name] == times and name not in known]
    return [] if "import *" in bare else missing


def complete(code: Code, others: Sequence[Code], projects: set[str]) -> Code:
    """Add the earlier blocks that code builds on, the imports it omits, and calls of its tests.

    `projects` are the names that may be imported besides the standard library's. If there is
    one, it is taken to have the functions and classes that nothing defines.
    """
    if code.language is not PYTHON or not isinstance(parse_python(code.text), ast.Module):
        return code
    text = code.text
    earlier = [each for each in others if each.language is PYTHON and each.place < code.place]
    for block in sorted(earlier, key=lambda each: -each.place)[:10]:
        if _unbound(text) & _bound(block.text):
            text = f"{block.text}\n{text}"
    imports = []
    for name in sorted(_unbound(text)):
        is_module = name in projects or name in sys.stdlib_module_names
        if name in _USUAL_IMPORTS:
            imports.append(_USUAL_IMPORTS[name])
        elif name == "datetime" and re.search(r"(?<![\w.])datetime(?:\(|\.now|\.from|\.str)", text):
            imports.append("from datetime import datetime")
        elif is_module and f"{name}." in text:
            imports.append(f"import {name}")
        elif len(projects) == 1 and f"{name}(" in text and "import *" not in text:
            imports.append(f"from {next(iter(projects))} import {name}")
    tests = re.findall(r"(?m)^def (test\w*)\(\)", text)
    calls = [f"{name}()" for name in tests if text.count(f"{name}()") == 1]
    pieces = ["\n".join(imports), text.rstrip("\n"), "\n".join(calls)]
    return replace(code, text="\n\n".join(filter(None, pieces)) + "\n")


def _nodes(text: str) -> list[ast.AST]:
    tree = parse_python(text)
    return list(ast.walk(tree)) if isinstance(tree, ast.Module) else []


def _bound(text: str) -> set[str]:
    names = set()
    for node in _nodes(text):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def _unbound(text: str) -> set[str]:
    used = {node.id for node in _nodes(text) if isinstance(node, ast.Name)}
    return used - _bound(text) - set(dir(builtins))
