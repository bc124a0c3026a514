"""Part pasted Python into its statements, what each is shown to print, and the comments on it."""

import ast
import re
import textwrap
import warnings
from itertools import chain
from typing import NamedTuple

from bisector.diagnosis.symptoms import symptoms

PROMPT = re.compile(r"\s*(?:(?:>>>|In ?\[\d+\]:?)(?: |$|(?=[A-Za-z_]))|>>(?=[\w.]+\())+(?!Out)")
_GOES_ON = re.compile(r"\s*\.\.\.:?(?: |$)")
_RESULT = re.compile(r"^\s*(?:(?:>>> )?Out ?\[\d+\]: ?|[-=]+> )")
_ERROR = re.compile(r"Traceback \(|-{20}|\s*File \"|[\w.]+(?:Error|Exception)(?::|$)")
_IPYTHON_ERROR = re.compile(r"(?m)^(\w+) +Traceback \(")
_LAST = re.compile(r"[A-Z][\w.]*(?:: |$)")
_ANOTHER_RUN = re.compile(r"(?m)^(?:\S{0,40} ?\$ (?:pip|python)|Python \d\.\d+\.\d)")
_OLD_PRINT = re.compile(r"^(\s*print) +([^(=\s][^#]*?)(\s+#.*)?$")
_MOST_DROPPED = 40


class Statement(NamedTuple):
    node: ast.stmt
    source: str
    """Its first line, as `as_typed.py` echoes it."""
    printed: str
    comments: list[str]


def parse_python(text: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("it is too deeply nested to be parsed")


def read_python(lines: list[str]) -> tuple[str, list[Statement]]:
    """Return the code alone, and its statements. There are none if the code is damaged."""
    lines = textwrap.dedent("\n".join(lines)).split("\n")
    # A selection often starts at the first word. After a whole statement that is no guess.
    if len(lines) > 1 and lines[0].endswith(")") and isinstance(parse_python(lines[0]), ast.Module):
        lines[1:] = textwrap.dedent("\n".join(lines[1:])).split("\n")
    if _marks_results(lines):
        lines = [PROMPT.sub("=> ", line) if PROMPT.match(line) else line for line in lines]
    code, printed = _typed(lines) if any(map(PROMPT.match, lines)) else _pasted(lines)
    whole = "\n".join(line for at, line in enumerate(code) if at not in printed).strip("\n")
    code = [_OLD_PRINT.sub(r"\1(\2)\3", line) for line in code]
    # Whatever is not Python is taken for output, but lost indentation is never guessed.
    while isinstance(tree := parse_python("\n".join(code)), SyntaxError):
        at = (tree.lineno or 0) - 1
        is_damaged = isinstance(tree, IndentationError) or not 0 <= at < len(code)
        if is_damaged or at in printed or len(printed) > _MOST_DROPPED + len(code) // 2:
            return f"{whole}\n", []
        code[at], printed[at] = "", re.sub(r"^>+ ?", "", code[at])
    nodes = tree.body[:1]
    for node in tree.body[1:]:
        if _is_value(node) or (node is tree.body[-1] and _is_shown_object(node, nodes)):
            for at in range(node.lineno - 1, node.end_lineno or 0):
                code[at], printed[at] = "", code[at]
        else:
            nodes.append(node)
    statements = []
    for node, end in zip(nodes, [*(e.lineno - 1 for e in nodes[1:]), len(code)], strict=False):
        after = range((node.end_lineno or 0) - 1, end)
        shown = [printed[at] for at in after if at in printed]
        below = "\n".join(printed.get(at, code[at]) for at in after).partition("\n\n")[0]
        below = "\n".join([*code[node.lineno - 1 : after.start], below])
        statements.append(
            Statement(
                node,
                re.sub(r"\s+#.*", "", code[node.lineno - 1]),
                without_frames([line for line in shown if not line.startswith("# ")]),
                re.findall(r"(?m)(?:^|\s)#(?:[ >] *|(?=\w))(.+)", below),
            )
        )
    kept = (line for at, line in enumerate(code) if at not in printed)
    return "\n".join(kept).strip("\n") + "\n", statements


def without_frames(lines: list[str]) -> str:
    """Return an output, or of a traceback only the error."""
    text = _ANOTHER_RUN.split("\n".join(lines))[0].strip("\n")
    if not re.search(r"Traceback \(|File \"", text):
        return text
    return next(chain((each.message for each in symptoms(text)), _IPYTHON_ERROR.findall(text)), "")


def _marks_results(lines: list[str]) -> bool:
    """Whether `>>>` stands before the results, and the program is in the other lines."""
    first = next(filter(str.strip, lines), "")
    if PROMPT.match(first) or not any(map(PROMPT.match, lines)):
        return False
    rest = parse_python("\n".join(line for line in lines if not PROMPT.match(line)))
    is_typed = any(re.match(r"\s*>>> *(?:print|import |[\w.]+ = |[a-z][\w.]*\()", e) for e in lines)
    return not is_typed and isinstance(rest, ast.Module) and not all(map(_is_value, rest.body))


def _typed(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    """Return a session's lines with the output blanked, and that output by line."""
    code, printed, statement = [], {}, ""
    for at, line in enumerate(lines):
        mark = PROMPT.match(line) or (at - 1 not in printed and _GOES_ON.match(line))
        # A session may have lost its dots.
        is_open = statement and not _RESULT.match(line) and _is_unfinished(statement, line)
        if mark or is_open:
            # IPython's own commands are not Python.
            code.append(re.sub(r"^[%!].*", r"# \g<0>", line[mark.end() if mark else 0 :]))
            statement = f"{statement}\n{code[-1]}" if is_open else code[-1]
        else:
            code.append("")
            printed[at], statement = _RESULT.sub("", line), ""
    return code, printed


def _is_unfinished(statement: str, following: str) -> bool:
    is_block = statement.startswith(("def ", "class ", "for ", "with ", "if ", "try", "@"))
    error = parse_python(statement[-20_000:])
    is_open = isinstance(error, SyntaxError) and re.search("never closed|triple", error.msg)
    return bool(is_open) or (is_block and following.startswith((" ", "\t")))


def _pasted(lines: list[str]) -> tuple[list[str], dict[int, str]]:
    """Like `_typed`, for code without prompts. Here only marks and tracebacks show an output."""
    printed: dict[int, str] = {}
    if isinstance(parse_python("\n".join(lines)), SyntaxError) or any(map(_RESULT.match, lines)):
        is_inside = False  # IPython's traceback quotes code, and is not indented.
        for at, line in enumerate(lines):
            is_frame = is_inside or (at - 1 in printed and line.startswith(" "))
            is_inside = bool(_IPYTHON_ERROR.match(line) or (is_inside and not _LAST.match(line)))
            if is_frame or is_inside or _RESULT.match(line) or _ERROR.match(line):
                printed[at] = _RESULT.sub("", line)
    return ["" if at in printed else line for at, line in enumerate(lines)], printed


def _is_value(node: ast.stmt) -> bool:
    """Whether a statement is a literal, and so rather the result of the one before."""
    if not isinstance(node, ast.Expr) or node.col_offset:
        return False
    return not any(isinstance(each, ast.Name | ast.Call) for each in ast.walk(node))


def _is_shown_object(node: ast.stmt, earlier: list[ast.stmt]) -> bool:
    """Whether a last line such as `Size(n=3)`, of a class that nothing else names, is a result."""
    call = re.fullmatch(r"([A-Z]\w+)\(\w+=.*\)", ast.unparse(node))
    is_new = call and not any(call[1] in ast.unparse(each) for each in earlier)
    return bool(is_new) and isinstance(earlier[-1], ast.Expr)
