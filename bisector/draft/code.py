"""Tell a report's code from its logs and its prose, with or without fences."""

import ast
import re
import textwrap
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from bisector.diagnosis.frames import is_frame, log_lines
from bisector.diagnosis.symptoms import Kind, symptoms
from bisector.draft.blocks import Block, split_blocks
from bisector.draft.sessions import find_prompt, is_set_up, read_session, typed_at
from bisector.draft.statements import PROMPT, Statement, read_python

_LITERAL = re.compile(r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'|(?:#|//).*")
_STATEMENT = re.compile(
    r"[A-Za-z_][\w.]*(?:\[.*\])?(?:, ?[\w.]+)* ?[-+*/|]?= ?[^=\s]|[A-Za-z_][\w.]*\((?:.*[(),;])?$"
    r"|.*[\w)\]}\"'+-];$|.*[\w)=] ?\{$|[{}][;,]?$|(?:assert|return|raise|del|print|yield) \S"
    r"|(?:pass|break|continue|return)$"
)
_SENTENCE = re.compile(r"(?:\b[A-Za-z]{2,20},? ){5}")
_COMMENT = re.compile(r"#(?!#)|//|/\*|\*[ /]")
# Such as `static int` or `total + 1`: no capital first, no run of words, no end of a sentence.
_FRAGMENT = re.compile(r"(?!(?:[a-z]+ ){3})[a-z_\"'(].*(?<![.:?!])$")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*=")
_LONGEST_LINE = 1000
_BARE_COMMAND = re.compile(r"[a-z][\w-]*(?: \S+){0,20}? (?:--?[a-z]|\S+\.[a-z]{1,5}(?!\S)).*")
_WITH_ARGUMENTS = re.compile(r"python[\d.]* +\S+\.py +\S")
_SCRIPT = re.compile(r"^[\w./-]+\.py -")
_PYTEST = re.compile(r"(?:python[\d.]* -m )?py\.?test\b")
_RUNNER = re.compile(r"(?m)^(?:(?:poetry|uv|pipenv|pdm|hatch) run|uvx) (?!-)")
"""It only puts a command into the reporter's environment."""
_BUILT = "$BISECTOR_PREPARED/repro"


@dataclass(frozen=True)
class Language:
    name: str
    file: str
    command: str
    tags: str
    """What a fence calls it."""
    marks: str = ""
    """A regular expression for the start of a line that only this language has."""
    prepare: str = ""


PYTHON = Language(
    "Python",
    "repro.py",
    "python3 repro.py",
    "python python2 python3 py pycon ipython",
    r"import [\w.]+(?:, ?[\w.]+)*(?: as \w+)?(?: +#.*)?$|from [\w.]+ import [\w*(]|#!.*python"
    r"|(?:async )?def \w+\(|class \w+(?:\(.*\))?:$|(?:try|else|finally|except\b.*):$"
    r"|for [\w, ()]+ in .+:$|(?:with|if|elif|while) (?:\S+|.*[(=<>].*):$|@\w+(?:\.\w+|\(.*\))$",
)
C = Language(
    "C",
    "repro.c",
    _BUILT,
    "c h",
    r"#\s?include\s*[<\"]|#define \w|(?:int|void) main\s?\(",
    f"$CC -g repro.c -o {_BUILT}",
)
CPP = Language(
    "C++",
    "repro.cc",
    _BUILT,
    "c++ cpp cc cxx",
    r"#\s?include\s*(?:<\w+>|[<\"].*\.(?:hpp|hh)[>\"])|using namespace |template\s?<"
    r"|(?!//|/?\*)[^\"]*\w::\w.*[;{]$",
    f"$CXX -g repro.cc -o {_BUILT}",
)
SHELL = Language("shell", "repro.sh", "bash repro.sh", "sh bash shell zsh", r"#!.*\b(?:ba|z)?sh\b")
_RUST = Language(
    "Rust", "repro.rs", _BUILT, "rust rs", r"fn main\(\)", f"rustc -g repro.rs -o {_BUILT}"
)
# Of two whose marks a text has, the earlier wins: C++ has all of C's, and Rust one of C++'s.
LANGUAGES = (
    SHELL,
    _RUST,
    Language("Go", "repro.go", "go run repro.go", "go golang", r"package main$"),
    CPP,
    C,
    PYTHON,
    Language("JavaScript", "repro.js", "node repro.js", "javascript js node"),
    Language("Julia", "repro.jl", "julia repro.jl", "julia jl"),
    Language("R", "repro.R", "Rscript repro.R", "r"),
    Language("Ruby", "repro.rb", "ruby repro.rb", "ruby rb"),
    Language("Perl", "repro.pl", "perl repro.pl", "perl pl"),
    Language("Lua", "repro.lua", "lua repro.lua", "lua"),
    Language("Java", "Repro.java", "java Repro.java", "java"),
)
_MARKS = {language: re.compile(language.marks) for language in LANGUAGES if language.marks}
_LONGEST_MARKED_LINE = 400


def tagged(tag: str) -> Language | None:
    return next((each for each in LANGUAGES if tag.lower() in each.tags.split()), None)


def marked(lines: list[str]) -> Language | None:
    short = [line.strip() for line in lines if len(line) <= _LONGEST_MARKED_LINE]
    return next((each for each, mark in _MARKS.items() if any(map(mark.match, short))), None)


@dataclass(frozen=True)
class Code:
    language: Language
    text: str
    files: dict[str, str] = field(default_factory=dict)
    """What a terminal session lists or names, by path."""
    shown: tuple[str, ...] = ()
    """What a terminal session shows it to print, each time."""
    statements: tuple[Statement, ...] = field(default=(), compare=False)
    """Of Python that can be parsed."""
    caption: str = ""
    heading: str = ""
    place: int = 0
    """Which of the report's blocks it is in."""

    @property
    def starts_a_tool(self) -> bool:
        """If so, what looks like Python in the report is only the tool's input or output."""
        return self.language is SHELL and not re.search(r"python[\d.]* +(?!-m)", self.text)


@dataclass
class Parts:
    codes: list[Code] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    """The lines that a program seems to have printed."""
    rest: list[str] = field(default_factory=list)
    """All lines that are not code, in their order."""
    blocks: list[Block] = field(default_factory=list)
    prose: str = ""


def separated(body: str, command: str = "") -> Parts:
    """`command` is one to run on the blocks, if the report gives none."""
    parts = Parts()
    caption = heading = ""
    for place, (tag, lines) in enumerate(split_blocks(body, _is_prose)):
        codes, rest = _unfenced(lines) if tag is None else _fenced(tag, lines)
        parts.rest += rest
        parts.output += _pasted_output(lines, set(rest)) if tag is None else rest
        if tag is None:
            parts.codes += [replace(code, place=place) for code in codes]
            parts.prose += "\n".join([*filterfalse(is_log, rest), "```\n"])
            caption = next(filter(str.strip, reversed(lines)), "")[-_LONGEST_LINE:]
            heading = next((e for e in reversed(lines) if e.startswith(("#", "**"))), "")[:200]
        else:
            parts.blocks.append(Block(place, caption, heading, lines))
            codes = [
                e for e in codes if not (parts.codes and (_is_result(e) or is_excerpt(e.text)))
            ]
            parts.codes += [
                replace(e, place=place, caption=caption, heading=heading) for e in codes
            ]
    parts.codes += _find_inline("\n".join([*parts.rest, f"`{command}`"]), parts.codes)
    return parts


def is_excerpt(text: str) -> bool:
    """Whether code is cut out of a method, as when a report quotes the project's source."""
    return bool(re.search(r"\bself\.(?!assert)", text)) and not re.search(r"\(\s*self\b[,):]", text)


def _is_result(code: Code) -> bool:
    """Whether what follows a program is rather its result: a lone object."""
    only = code.statements[0] if len(code.statements) == 1 else None
    is_object = re.match(r"(?:\w+\.)?(?:[A-Z]\w*|date\w*|time\w*)\(|[\[{(]", code.text)
    return bool(only and is_object and not only.printed and isinstance(only.node, ast.Expr))


def _find_inline(prose: str, found: list[Code]) -> list[Code]:
    """Find one-line repros: `python -c`, and in backticks Python or a command on a file."""
    commands = re.findall(r"python[\d.]* -c (?:\"[^\"\n]{1,500}\"|'[^'\n]{1,500}')", prose)
    lines = re.findall(r"(?<!`)`((?:from [\w.]+ )?import [\w.]+(?:[; ][^`\n]{1,500})?)`", prose)
    calls = re.findall(r"(?m)(?:`|^(?=print\())(\w[\w.]*\([^`\n]{1,300}\))(?:`|$)", prose)
    # Blocks may only set up the data, and leave the call to a sentence.
    set_up = [name for code in found for name in re.findall(r"(?m)^(\w+) = ", code.text)]
    is_idle = not any(re.search(r"\w\(", code.text) for code in found)
    uses = [call for call in calls if is_idle and {*re.findall(r"\w+", call)} & {*set_up}]
    last = max((code.place for code in found), default=0)
    lines += [] if found else calls[:1]
    quoted = re.findall(r"`([a-z][\w-]* [^`\n]{0,200}\w\.[a-z]{1,5}(?: [^`\n]{1,200})?)`", prose)
    commands += [text for text in quoted if _BARE_COMMAND.fullmatch(text) and not is_set_up(text)]
    codes = [Code(SHELL, f"{text}\n", place=-1) for text in commands]
    codes += [replace(_code(PYTHON, [text]), place=-1) for text in lines]
    return codes + [replace(_code(PYTHON, [text]), place=last) for text in uses[:1]]


def _pasted_output(lines: list[str], rest: set[str]) -> list[str]:
    """Without a fence, what follows a colon or a command, or stands on top of a stack trace."""
    filled = ["", *(line for line in lines if line.strip()), ""]
    return [
        line
        for above, line, below in zip(filled, filled[1:], filled[2:], strict=False)
        if line in rest
        and (above.endswith(":") or typed_at(None, above) or is_log(below))
        and not (
            line.endswith((":", ".", "?", ")")) or line.startswith("#") or _SENTENCE.search(line)
        )
    ]


def _fenced(tag: str, lines: list[str]) -> tuple[list[Code], list[str]]:
    language = tagged(tag)
    if any(line.startswith("E   ") for line in lines):
        return [], lines  # pytest's account of a failure, which quotes the test.
    lines = _with_usual_prompts(lines)
    if any(map(PROMPT.match, lines)):
        return _python(lines)
    prompt = find_prompt(lines, tag)
    starts_as_session = prompt and typed_at(prompt, next(filter(str.strip, lines))) is not None
    if prompt and (starts_as_session or (language in (None, SHELL) and not marked(lines[:1]))):
        return _terminal(textwrap.dedent("\n".join(lines)).split("\n"), prompt)
    if tag in ("diff", "patch"):
        return [], []
    first = next(filter(str.strip, lines), "").strip()
    if language in (None, PYTHON) and marked(lines) in (None, PYTHON) and not first.endswith(";"):
        codes, rest = _python(lines)
        is_start = language or first.startswith('"""') or _is_code(first, first=False)
        is_start = is_start and not is_log(first)
        if is_start and codes[0].statements and re.search(r"\w\(|import | = ", codes[0].text):
            return codes, rest
    # People tag logs and sessions too, for the colours.
    is_mixed = any(is_log(line) or re.match(r"\s*\$ ", line) for line in lines)
    if not is_mixed and any(lines):
        found = marked(lines)
        if language and (found or language not in (PYTHON, SHELL) or _is_script(language, lines)):
            set_up = [line for line in lines if language is SHELL and is_set_up(line)]
            kept = [line for line in lines if line not in set_up]
            return [_code(language, kept)] if any(kept) else [], set_up
        if found and not tag and _is_code(first, first=False):
            return [_code(found, lines)], []
        command = _SCRIPT.sub(r"python3 \g<0>", lines[0])
        if len(lines) == 1 and _BARE_COMMAND.fullmatch(command) and not _is_code(lines[0]):
            return ([], lines) if is_set_up(command) else ([_code(SHELL, [command])], [])
    return _loose(lines, fenced=True)


def _with_usual_prompts(lines: list[str]) -> list[str]:
    """Mend a session whose prompts are shortened or left out."""
    first, second = [*lines[:1], *filter(None, lines[1:]), "", ""][:2]
    if short := re.match(r"(>>? ?)(?:import |from |[\w.]+(?:\(| = ))", first):
        return [re.sub(f"^{short[1]}", ">>> ", line) for line in lines]
    if second and _WITH_ARGUMENTS.match(_RUNNER.sub("", first)) and is_log(second):
        return [f"$ {first}", *lines[1:]]
    return lines


def _python(lines: list[str]) -> tuple[list[Code], list[str]]:
    code = _code(PYTHON, lines)
    own = set(map(str.strip, code.text.split("\n")))
    rest = [line for line in lines if line.strip() not in own and not PROMPT.match(line)]
    # A comment may quote an exception. Any other talk of failure there is the reporter's own.
    comments = (comment for each in code.statements for comment in each.comments)
    return [code], rest + [e for e in comments if all(s.kind < Kind.ERROR for s in symptoms(e))]


def _terminal(lines: list[str], prompt: re.Pattern[str]) -> tuple[list[Code], list[str]]:
    session = read_session(lines, prompt)
    others = [each for each in session.commands if not _PYTEST.match(each.text)]
    if not (others if session.files else session.commands):
        programs = [text for name, text in session.files.items() if name.endswith(".py")]
        return [_code(PYTHON, text.split("\n")) for text in programs], session.rest
    # A command is often repeated on another release.
    commands = dict.fromkeys(_RUNNER.sub("", command.text) for command in session.commands)
    shown = tuple("\n".join(command.output) for command in session.commands)
    return [Code(SHELL, "\n".join(commands) + "\n", session.files, shown)], session.rest


def _unfenced(lines: list[str]) -> tuple[list[Code], list[str]]:
    """Find code in prose. A session that lists a file ends at the blank line after its commands."""
    typed = {at: text for at, line in enumerate(lines) if (text := typed_at(None, line))}
    if not any(text.startswith("cat ") for text in list(typed.values())[:-1]):
        return _loose(lines)
    start = min(typed)
    end = next((at for at in range(max(typed), len(lines)) if not lines[at]), len(lines))
    session = textwrap.dedent("\n".join(lines[start:end])).split("\n")
    prompt = find_prompt(session)
    assert prompt
    pieces = _loose(lines[:start]), _terminal(session, prompt), _loose(lines[end:])
    codes = [code for found, _ in pieces for code in found]
    return codes, [line for _, rest in pieces for line in rest]


def _is_script(language: Language, lines: list[str]) -> bool:
    if language is PYTHON:
        return any(_is_code(line.strip()) for line in lines)
    return not any(re.match(r"\s*(?:[A-Z][a-z]|\[|\S+: )", line) for line in lines)


def is_log(line: str) -> bool:
    return line.startswith("Traceback (") or is_frame(next(log_lines(line)))


def _is_prose(line: str) -> bool:
    if is_log(line) or PROMPT.match(line) or _is_code(line.strip()):
        return False
    return bool(_SENTENCE.search(line) or line.endswith(":") or not symptoms(line))


def _is_message(line: str) -> bool:
    return not _COMMENT.match(line) and bool(line.startswith("$ ") or symptoms(line))


def _is_code(line: str, first: bool = True) -> bool:
    if marked([line]) or (not first and _COMMENT.match(line)):
        return True
    bare = _LITERAL.sub('""', line[:_LONGEST_LINE]).removesuffix(' ""').rstrip()
    is_prose = _SENTENCE.search(bare) and not bare.endswith((")", "]", "}"))
    if is_prose or (first and _VARIABLE.match(line)):
        return False
    return any(_STATEMENT.match(text) for text in (bare, line[:_LONGEST_LINE]))


def _loose(lines: list[str], fenced: bool = False) -> tuple[list[Code], list[str]]:
    """Find code by its look: a session's input, and runs of statements."""
    codes: list[Code] = []
    rest: list[str] = []
    commands: list[str] = []
    at = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        caption = next(filter(str.strip, reversed(rest)), "")[-_LONGEST_LINE:]
        if PROMPT.match(line):
            end = next((e for e in range(at, len(lines)) if not lines[e]), len(lines))
            found, printed = _python(lines[at:end])
            codes.append(replace(found[0], caption=caption))
            rest += printed
        elif command := typed_at(None, line):
            (rest if is_set_up(command) else commands).append(command)
        # A traceback echoes a line of source under each frame.
        elif not is_log(line) and not (at and is_log(lines[at - 1])) and _is_code(line.strip()):
            end = _end_of_run(lines, at)
            language = _language_of_run(lines[at:end], fenced)
            codes += [replace(_code(language, lines[at:end]), caption=caption)] if language else []
            rest += [] if language else lines[at:end]
        else:
            rest.append(line)
        at = end
    if commands:
        codes.append(_code(SHELL, commands))
    return codes, rest


def _end_of_run(lines: list[str], start: int) -> int:
    end, depth, in_string, continued = start + 1, 0, False, False
    margin = len(lines[start]) - len(lines[start].lstrip())
    for at in range(start, len(lines)):
        line = lines[at].strip()
        if not line:
            depth = 0  # A bracket that is never closed must not swallow the rest of the report.
            continue
        indent = len(lines[at]) - len(lines[at].lstrip())
        is_inside = depth > 0 or in_string or continued or indent > margin
        is_sure = is_inside or _is_code(line) or (indent >= margin > 0 and _LITERAL.search(line))
        is_possible = _COMMENT.match(line) or indent >= margin > 0 or _FRAGMENT.match(line)
        if is_log(line) or not (is_sure or (is_possible and not _is_message(line))):
            break
        # What may be code is part of the run only when more code follows.
        end = at + 1 if is_sure else end
        bare = _LITERAL.sub("", line[:_LONGEST_LINE])
        depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1
        continued = line.endswith(("\\", "="))
    return end


def _language_of_run(lines: list[str], fenced: bool) -> Language | None:
    statements = [line for line in lines if line.strip()]
    calls = sum("(" in line for line in statements)
    if len(statements) < (1 if fenced else 2):
        return None
    if language := marked(statements):
        return language
    if calls < (1 if fenced else 2):
        return None
    return C if 2 * sum(line.endswith(";") for line in statements) > len(statements) else PYTHON


def _code(language: Language, lines: list[str]) -> Code:
    if language is PYTHON:
        text, statements = read_python(lines)
        return Code(PYTHON, text, statements=tuple(statements))
    text = textwrap.dedent("\n".join(lines)).strip("\n") + "\n"
    return Code(language, _RUNNER.sub("", text) if language is SHELL else text)
