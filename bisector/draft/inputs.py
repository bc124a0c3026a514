"""Give a report's programs the blocks that they read as files, and rank them."""

import re
from dataclasses import replace
from fnmatch import fnmatch

from bisector.draft.blocks import Block
from bisector.draft.code import PYTHON, SHELL, Code, Parts, is_excerpt, is_log

_ARGUMENT = re.compile(r"(?:(?<= )|(?<= \./))[\w*][\w-]{0,80}\.[a-z]{1,5}(?![^\s;])")
_SETTINGS = re.compile(r"\.[a-z][\w.-]*|pyproject\.toml|setup\.cfg|\w+\.ini")
_MOST_CODES = 100
_MOST_INPUTS = 4


def with_inputs(parts: Parts) -> Parts:
    """Return the parts with the likeliest repro first."""
    codes = [each for code in parts.codes[:_MOST_CODES] for each in _with_files(code, parts)]
    # What a caption calls a file, and a program reads, is no program itself.
    read = {b.place for b in parts.blocks if any(e.files.get(b.file) == b.text for e in codes)}
    programs = [code for code in codes if code.place not in read] or codes
    return replace(parts, codes=sorted(programs, key=_likelihood, reverse=True))


def _likelihood(code: Code) -> tuple[int, ...]:
    """Rank commands with their files first, then programs: whole and long ones first."""
    is_whole = re.search(r"(?m)^(?:import|from) \w|\bmain ?\(", code.text)
    is_program = code.language is not SHELL
    has_block, length = code.place >= 0, code.text.count("\n")
    return bool(code.files) and not is_program, has_block, is_program, bool(is_whole), length


def _with_files(code: Code, parts: Parts) -> list[Code]:
    """Give code the files that it names. Any block may be one that no caption accounts for."""
    if code.language not in (PYTHON, SHELL) or re.fullmatch(r"python[\d.]* \S+\n", code.text):
        return [code]
    blocks = _list_possible_files(code, parts)
    if code.language is PYTHON:
        text = "".join(each.text for each in parts.codes if each.language is PYTHON)
        return [replace(code, files=_find_opened(text, blocks))]
    files = dict(code.files)
    named = {*_ARGUMENT.findall(code.text)} - {*files, *re.findall(r"(?:> ?|-m )(\S+)", code.text)}
    reads_folder = bool(re.search(r"(?m) \./?(?: |$)", code.text))
    for block in reversed(blocks):
        # A tool finds its settings without being told.
        is_read = _SETTINGS.fullmatch(block.file) or (block.file and reads_folder)
        if is_read or any(fnmatch(block.file, each) for each in named):
            files[block.file] = block.text
        files |= dict.fromkeys(named & {*re.findall(r"[\w.-]*\w", block.caption)}, block.text)
    unknown = [name for name in named if not any(fnmatch(each, name) for each in files)]
    if len(unknown) != 1:
        return [replace(code, files=files)]
    name, programs = unknown[0].replace("*", "input"), {each.place for each in parts.codes}
    # A file is mostly shown before the command that reads it, and Python's is told by its look.
    blocks.sort(
        key=lambda b: (name.endswith(".py") != (b.place in programs), b.place > code.place >= 0)
    )
    inputs = [block.text for block in blocks if block.text not in files.values()][:_MOST_INPUTS]
    return [replace(code, files=files | {name: text}) for text in inputs] or [code]


def _list_possible_files(code: Code, parts: Parts) -> list[Block]:
    """List the blocks that are neither commands nor logs. Of a diff, the older side counts."""
    sessions = {code.place, *(each.place for each in parts.codes if each.shown)}
    scripts = {each.place for each in parts.codes if each.language is SHELL}
    return [
        (block.split_diff() or [block])[0]
        for block in parts.blocks
        if block.place not in sessions and (block.file or block.place not in scripts)
        # A caption that quotes the command introduces its result.
        if not any(map(is_log, block.lines)) and code.text.strip() not in block.caption
    ]


def _find_opened(python: str, blocks: list[Block]) -> dict[str, str]:
    """Return the files that code opens, and those that they include. A caption may be a name."""
    named = {
        name: block.text
        for block in reversed(blocks)
        if (name := block.file or "".join(re.findall(r"^\W*(\w+_\w+)\W*$", block.caption)))
        if not is_excerpt(block.text)
    }
    opened = [named[name] for name in named if _opens(python, name)]
    return {name: named[name] for name in named if _opens("\n".join([python, *opened]), name)}


def _opens(python: str, name: str) -> bool:
    """Whether Python code imports a file, or has its name as a string."""
    module = re.escape(name.removesuffix(".py").replace("/", "."))
    forms = [rf"""['"](?:\./)?{re.escape(name)}['"]"""]
    forms += [rf"^(?:from|import) {module}\b"] if name.endswith(".py") else []
    return bool(name and re.search("|".join(forms), python, re.MULTILINE))
