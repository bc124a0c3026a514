"""Read a pasted terminal session: what was typed, which files were listed, and what was printed."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import PurePosixPath

_ENVIRONMENT = r"(?:\([^()]{1,40}\) ?){0,2}"
_PLAIN_PROMPTS = (
    r"\$",
    r"(?:[^\s=]\S{0,80} ){0,8}?\S{0,80}?[❯➤▶»λ›✗]",  # noqa: RUF001
    r"➜(?:  \S+)?(?: git:\(\S+\))?(?: ✗)?",
    r"\[[^\]]{0,40}@[^\]]{1,120}\] ?[$#%]",
    r"[\w.-]+@[\w.-]+(?:[: ] ?\S{1,120}?)?(?: ?\(\S+\))? ?[$#%>]",
    r"[\w.-]+:\S{1,80} [\w.-]+\$",
    r"(?:[~/]\S{0,120}?(?: ?\(\S+\))? ?[$#%>]|[\w.-]+ ?\$|(?:ba)?sh-[\d.]+#)",
    r"(?:PS )?[A-Z]:\\[^>]{0,200}>",
    r"└─+[$#]",
)
_PROMPT = re.compile(
    rf"\s*{_ENVIRONMENT}(?:{'|'.join(_PLAIN_PROMPTS)})(?: +|(?<=>)|$)(?=[\w./\"'(]|$)"
)
# These also start comments, quotes and output, so they count only where a session is expected.
_WEAK_PROMPT = re.compile(rf"\s*{_ENVIRONMENT}(?:[\w~/.-]+ ?)?[%>#] +(?=[a-z./])")
_USUAL_COMMAND = re.compile(r"(?:cat|python[\d.]*|pip3?|echo|cd|uv|make|\./\S+)(?: |$)|\S+ --?\w")
_LISTING = re.compile(r"(?:cat|bat|type|more) +(['\"]?)([\w./~+-]+)\1$")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-? ?['\"]?(\w+)")
_SET_UP = re.compile(
    r"(?:sudo +)?(?:(?:\S*/)?(?:python[\d.]* -m |uv )?(?:pip[\d.]*|pipx|venv|virtualenv)"
    r"|conda|mamba|apt(?:-get)?|brew|poetry (?:add|install|show)|uv (?:add|sync)|pyenv|which|uname"
    r"|git (?:clone|checkout|switch|pull|bisect)|(?:source|\.) \S*activate|deactivate|echo \$\?"
    r"|\S+ (?:-m \S+ )?(?:--version|-V)$|(?:python[\d.]*|ipython)$)(?: |$)"
)
_MOST_COMMANDS = 300
_LONGEST_COMMAND_LINES = 1000


@dataclass
class Command:
    text: str
    output: list[str] = field(default_factory=list)


@dataclass
class Session:
    commands: list[Command] = field(default_factory=list)
    """Without those that list a file or install something."""
    files: dict[str, str] = field(default_factory=dict)
    rest: list[str] = field(default_factory=list)
    """What was printed, and the commands that install something, as they name versions."""


def find_prompt(lines: list[str], tag: str = "") -> re.Pattern[str] | None:
    """Return the kind of prompt that these lines have, if they are a terminal session."""
    if any(typed_at(_PROMPT, line) for line in lines):
        return _PROMPT
    first = next(filter(str.strip, lines), "")
    if typed := typed_at(_WEAK_PROMPT, first):
        is_tagged = tag in ("console", "shell-session", "terminal")
        is_comment = first.lstrip().startswith("#") and not _LISTING.match(typed)
        if is_tagged or (_USUAL_COMMAND.match(typed) and not is_comment):
            mark = next(char for char in first if char in "%>#")
            return re.compile(_WEAK_PROMPT.pattern.replace("[%>#]", mark))
    return None


def typed_at(prompt: re.Pattern[str] | None, line: str) -> str | None:
    """Return what follows the prompt, or None if the line has none."""
    found = (prompt or _PROMPT).match(line[:300])
    return line[found.end() :] if found else None


def is_set_up(command: str) -> bool:
    return bool(_SET_UP.match(command))


def read_session(lines: list[str], prompt: re.Pattern[str]) -> Session:
    session = Session()
    commands = _split_commands(lines, prompt)
    renamed: dict[str, str] = {}
    for command in commands:
        listing = _LISTING.match(command.text)
        is_made_here = listing and any(listing[2] in each.text for each in session.commands)
        if listing and not is_made_here and (name := _local_name(listing[2])):
            session.files[name] = "\n".join(command.output).strip("\n") + "\n"
            renamed[listing[2]] = name
        elif listing and listing[2] in renamed:
            continue  # Listed again after an edit that the session does not show.
        elif not command.text or is_set_up(command.text) or command.text.startswith("cd "):
            session.rest += [command.text, *command.output]
        else:
            for listed, name in renamed.items():
                command.text = command.text.replace(listed, name)
            session.commands.append(command)
            session.rest += command.output
    return session


def _split_commands(lines: list[str], prompt: re.Pattern[str]) -> list[Command]:
    commands = [Command("")]
    for line in lines:
        last = commands[-1]
        is_open = not last.output and last.text.count("\n") < _LONGEST_COMMAND_LINES
        if is_open and _is_unfinished(last.text) and typed_at(_PROMPT, line) is None:
            last.text += "\n" + re.sub(r"^\w*> ?", "", line)
        elif len(commands) > _MOST_COMMANDS:
            last.output.append(line)
        elif (typed := typed_at(prompt, line)) is not None and not _is_listed(line, typed, last):
            commands.append(Command(typed))
        else:
            last.output.append(line)
    return commands


def _is_listed(line: str, typed: str, last: Command) -> bool:
    """Whether a line that looks like a prompt is rather a comment or a quote in a listed file."""
    listing = _LISTING.match(last.text)
    if not listing or not line.lstrip().startswith(("#", ">")):
        return False
    return not (_USUAL_COMMAND.match(typed) or listing[2] in typed.split()[1:])


def _is_unfinished(command: str) -> bool:
    if document := _HERE_DOCUMENT.search(command):
        return document[1] not in map(str.strip, command.split("\n")[1:])
    if command.endswith(("\\", "|", "&&")):
        return True
    try:
        shlex.split(command[:5000], comments=True)
    except ValueError:
        return command.count("\n") < 50
    return False


def _local_name(listed: str) -> str:
    """Return a path inside the recipe's folder. One that leads elsewhere keeps its last part."""
    path = PurePosixPath(listed)
    is_outside = path.is_absolute() or listed.startswith("~") or ".." in path.parts
    name = path.name if is_outside else str(path)
    is_usable = name.strip(".~") and len(name) < 200 and ".git" not in path.parts
    return name if is_usable else ""
