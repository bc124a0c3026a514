"""Make programs of a report's code: supply what a session, a test runner or a reader would."""

import ast
import builtins
import importlib
import keyword
import re
import shlex
import symtable
import sys
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisector.draft.code import PYTHON, SHELL, Code
from bisector.draft.signatures import HANG, SIGNAL_SIGNATURES

_NOT_CODE = re.compile(r"(?s:\"\"\".*?\"\"\"|'''.*?''')|\"[^\"\n]*\"|'[^'\n]*'|#.*")
_USUAL_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "dt": "import datetime as dt",
    "pytest": "import pytest",
    "logger": "import logging\nlogger = logging.getLogger()",
}
_USUAL_MODULES = (
    "typing",
    "dataclasses",
    "datetime",
    "collections",
    "decimal",
    "pathlib",
    "io",
    "pprint",
    "enum",
    "random",
)
# On a release the installer has made the command. A checkout has only the function behind it.
_COMMAND = """{name}() {{
    if [ -x "$BISECTOR_BUILD/bin/{name}" ]; then "$BISECTOR_BUILD/bin/{name}" "$@"; return; fi
    python3 -c 'import sys, {module}; sys.argv[0] = "{name}"; sys.exit({call}())' "$@"
}}
"""
_RESERVED = re.compile(r"recipe\.toml|report\.txt|repro\W.*|as_t[a-z]+\.py")
_MOST_PROGRAMS = 6
_HANG_SECONDS = 5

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
        if code.statements:
            runner = "as_tested.py" if _needs_pytest(code) else "as_typed.py"
            programs.files[runner] = Path(__file__).with_name(runner).read_text()
            is_limited = HANG in signatures and runner == "as_typed.py"
            command[1:1] = [runner, *[f"--seconds={_HANG_SECONDS}"] * is_limited]
        if code.language is PYTHON and code.files:
            script = file.replace(".py", "-files.sh")
            words = (word if word.startswith("-") else f'"$here"/{word}' for word in command[1:])
            line = f"PYTHONPATH=.:$PYTHONPATH python3 {' '.join(words)}"
            programs.files |= _shell_files(replace(code, text=f"{line}\n"), script, entry_points)
            command = ["bash", script]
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
        is_free = not (is_taken or re.search(r"\d", file))
        stored = name if is_free else f"{file.removesuffix('.sh')}-{name.replace('/', '-')}"
        files[stored] = text
        original, copy = f'"$here"/{shlex.quote(stored)}', shlex.quote(name)
        start.append(f"install -D -- {original} {copy}\n")
        shown += [f"cmp -s -- {original} {copy} || cat -- {copy}\n"] * (code.language is SHELL)
    for name, module, function in entry_points or ():
        if re.search(rf"(?<![\w./-]){re.escape(name)}(?!\S)", code.text):
            start.append(_COMMAND.format(name=name, module=module, call=f"{module}.{function}"))
    commands = re.sub(r"(?m)(^|[|;&] *)(?:\S*/bin/)?python[\d.]*(?= )", r"\1python3", code.text)
    ending = ["\nstatus=$?  # A formatter's result is in the file.\n", *shown, "exit $status\n"]
    return {**files, file: "".join([*start, "\n" * bool(start), commands, *ending * bool(shown)])}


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


def join_python(codes: list[Code]) -> list[Code]:
    """Make one program of the blocks, as a reader would type them. It goes on after an error."""
    blocks = sorted((code for code in codes if code.statements), key=lambda code: code.place)
    if not blocks:
        return codes
    texts = list(dict.fromkeys(_with_calls(code) for code in blocks))
    # The imports are often shown only after their first use.
    imports = [
        e.source
        for code in blocks
        for e in code.statements
        if re.match(r"(?:import|from) [^(\\]*$", e.source)
    ]
    needed = _unbound(texts[0])
    early = [
        line
        for line in imports
        if needed & {*re.findall(r"\w+", line.rpartition("import ")[2])} or "__future__" in line
    ]
    text = "\n".join([*dict.fromkeys(early), *texts]).replace("from __future__", "\0", 1)
    text = re.sub(r"(?m)^from __future__.*\n", "", text).replace("\0", "from __future__")
    statements = tuple(each for code in blocks for each in code.statements)
    first = next(code for code in codes if code.statements)
    files = {name: text for code in blocks for name, text in code.files.items()}
    joined = replace(first, text=text, statements=statements, files=files)
    return [
        joined if code is first else code for code in codes if code is first or not code.statements
    ]


def _needs_pytest(code: Code) -> bool:
    """Whether it has a test that cannot simply be called: one with fixtures, marks or a class."""
    for node in (each.node for each in code.statements):
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or _is_used(node.name, code):
            continue
        if isinstance(node, ast.ClassDef):
            is_special = not node.bases and "def test" in ast.unparse(node)
        else:
            is_special = bool(node.decorator_list) or ast.unparse(node.args) not in ("", "self")
        if is_special and node.name.lower().startswith("test"):
            return True
    return False


def _is_used(name: str, code: Code) -> bool:
    return len(re.findall(rf"\b{name}\b", code.text)) > 1


def _with_calls(code: Code) -> str:
    """Call the functions and tests that nothing calls, as a reader or a test runner would."""
    if _needs_pytest(code):
        return code.text if "import pytest" in code.text else f"import pytest\n{code.text}"
    calls = []
    for node in (each.node for each in code.statements):
        if isinstance(node, ast.ClassDef) and "TestCase" in "".join(map(ast.unparse, node.bases)):
            tests = [e.name for e in node.body if isinstance(e, ast.FunctionDef)]
            calls += [f'{node.name}("{name}").debug()' for name in tests if name.startswith("test")]
        elif isinstance(node, ast.FunctionDef) and not node.decorator_list:
            arguments = {"": "", "self": "unittest.TestCase()"}.get(ast.unparse(node.args))
            is_called = _is_used(node.name, code)
            calls += [] if is_called or arguments is None else [f"{node.name}({arguments})"]
    return "\n".join([code.text, *calls, ""]) if calls else code.text


def complete(code: Code, definitions: Mapping[str, str] | None = None) -> Code:
    """Add the imports that code omits. `definitions` are those of the package's `Metadata`.

    Until it is known whether there is a package, only whole modules are imported.
    """
    names = sorted(_unbound(code.text)) if code.statements else []
    imports = [*filter(None, (_find_import(name, code.text, definitions) for name in names))]
    return replace(code, text="\n".join([*imports, "", code.text])) if imports else code


def _find_import(name: str, text: str, definitions: Mapping[str, str] | None) -> str:
    is_called = re.search(rf"(?<![\w.]){name}(?:\(|\.now|\.from|\.strp)", text)
    is_module = f"{name}." in text and not (is_called and name == "datetime")
    own = definitions or {}
    if name in _USUAL_IMPORTS:
        return _USUAL_IMPORTS[name]
    if is_module and (name in sys.stdlib_module_names or own.get(name) == name):
        return f"import {name}"
    if definitions is None:
        return ""
    # An object is often named after its class.
    if is_module and (module := own.get(name.title())) and {name, f"{name}."}.isdisjoint(own):
        return f"from {module} import {name.title()}\n{name} = {name.title()}()"
    if is_module and (parent := own.get(f"{name}.")):
        return f"from {parent} import {name}"
    usual = [each for each in _USUAL_MODULES if hasattr(importlib.import_module(each), name)]
    if module := next(iter(usual), None) or own.get(name):
        return f"from {module} import {name}"
    # An abbreviation, such as `nx`, begins as its module does.
    short = (each for each in own if own[each] == each and re.match(".*".join(name), each))
    module = next(short, "") if is_module and 1 < len(name) <= 3 else ""
    # Or all that the code takes from it lies at the top of one package.
    homes = {own.get(each, "") for each in re.findall(rf"(?<![\w.]){name}\.(\w+)", text)}
    if len(name) <= 3 and len(homes) == 1 and (home := homes.pop()) in own:
        module = module or home
    return module and f"import {module} as {name}"


def _unbound(text: str) -> set[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            scopes = [top := symtable.symtable(text, "repro", "exec")]
    except (SyntaxError, ValueError, RecursionError):
        return set()
    for scope in scopes:
        scopes += scope.get_children()
    used = {e.get_name() for scope in scopes for e in scope.get_symbols() if e.is_global()}
    return (
        used - {each.get_name() for each in top.get_symbols() if each.is_local()} - {*dir(builtins)}
    )
