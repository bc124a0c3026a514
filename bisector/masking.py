"""Keep the secrets that a run was given out of all that is stored, shown or posted.

Whoever hands a run a variable, a file or a URL adds it here. Nothing in a text is masked for how
it looks, only for having been given. Mask a text before it is cut or summarised, and after
signatures and numbers have been read from it.

The secrets belong to the process, since any thread and any later message may repeat them.
"""

import base64
import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

_UNNAMED = "***"
_SHORTEST = 6  # A shorter value would be found in any output.
_SHORTEST_IF_NAMED = 4
_LARGEST_FILE = 1 << 16
_SECRET_NAME = re.compile(r"token|secret|pass|pw|key|credential|auth|cookie", re.IGNORECASE)
_URL = re.compile(r"\b[a-z][\w+.-]{0,20}://[^\s\"<>]*[^\s\"<>',;)]", re.IGNORECASE)
_URL_PARTS = re.compile(
    r"[^:]+://(?:([^/]*|[^/:]*:(?!\d+/)[^@]*)@)?[^/?#|]*([^?#|]*)(.*)", re.DOTALL
)
_VARIABLE = re.compile(r"\s*(?:export\s+)?[A-Za-z_][\w.]*(=|\s=\s(?=\S+\s*$))")
_SETTING = re.compile(
    r"""\b([A-Za-z_][\w.-]{0,80})["']?[ \t]*[=:][ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,{[]+)"""
    r"|\b(password)[ \t]+(\S+)|<(\w+)>([^<\n]+)</"
)
_CUT = re.compile(r"\.\.\.|…|\n\[….*?…\]\n")


@dataclass(frozen=True)
class _Secret:
    label: str
    pattern: re.Pattern[str]
    is_distinctive: bool
    """Whether it could not be an ordinary word, number or version."""


_secrets: dict[str, _Secret] = {}
"""By each way in which a secret may be written."""


def add_variable(name: str, value: str) -> None:
    """Add a value that a run is given. It is shown as `$NAME`."""
    if _URL.search(value):
        add_urls(value)
    elif len(value) >= (_SHORTEST_IF_NAMED if _SECRET_NAME.search(name) else _SHORTEST):
        if not (_names_files(value) or value.lower() in ("true", "false", "none", "null")):
            _add(value, f"${name}")
        for part in re.split(r"[\s;,=:]+", value):  # As in "Bearer …", or the lines of a key.
            if _looks_random(part) and not _names_files(part):
                _add(part, f"${name}")


def add_secret(value: str) -> None:
    """Add a password or token that has no name."""
    if len(value) >= _SHORTEST_IF_NAMED:
        _add(value, _UNNAMED)


def add_urls(text: str, *, whole_path: bool = False) -> None:
    """Add the user, password, query and path tokens of each URL in a text."""
    for url in _URL.findall(text):
        parts = _URL_PARTS.fullmatch(url)
        if not parts or url.startswith("file:"):
            continue
        login, path, rest = parts.groups("")
        user, has_password, password = login.partition(":")
        values = [user] if len(user) >= _SHORTEST else []
        if has_password:
            values += [login, password]
        if whole_path and len(path) > _SHORTEST:
            values.append(path[1:])
        segments = path.split("/")
        for before, segment in zip(["", *segments], segments, strict=False):
            if _looks_random(segment) or (before in ("t", "token") and len(segment) >= _SHORTEST):
                values.append(segment)
        for pair in re.split(r"[?#|&;]", rest):  # ccache's attributes follow a bar.
            name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
            if len(value) >= _SHORTEST or _SECRET_NAME.search(name):
                values.append(value)
        for value in values:
            if "{commit}" not in value:
                add_secret(value)
                add_secret(unquote(value))


def add_file(file: Path, *, is_private: bool = True) -> None:
    """Add every value of a file of variables, and the passwords and tokens of any other.

    A file that is not private, such as a repro's script, has only the second kind.
    """
    try:
        if not file.is_file() or file.stat().st_size > _LARGEST_FILE:
            return
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return
    if "\0" in text:
        return
    add_urls(" ".join(url for url in _URL.findall(text) if is_private or "@" in url))
    lines = [line.strip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]
    variables = [line for line in lines if _VARIABLE.match(line)]
    if is_private and 2 * len(variables) > len(lines):
        for line in variables:
            name, _, value = line.partition("=")
            for spelling in _unquoted(value):
                add_variable(name.split()[-1], spelling)
    for found in _SETTING.findall(text):
        name, written = (part for part in found if part)
        for value in _unquoted(written):
            is_named, is_random = _SECRET_NAME.search(name), _looks_random(value)
            is_literal = not re.search(r"[$({]", value) or written[0] == "'"
            if is_literal and ((is_named or is_random) if is_private else is_named and is_random):
                add_variable(name, value)
    for line in lines if is_private else ():
        is_alone = len(lines) == 1 and _SECRET_NAME.search(file.name)
        if re.fullmatch(r"[\w+/.-]+=*", line) and (is_alone or _looks_random(line)):
            add_secret(line)


def mask(text: str) -> str:
    """Mask all that was given, in what a program has printed or the user has typed."""
    return _replace(text, {value: secret.label for value, secret in _secrets.copy().items()})


def mask_distinctly(text: str) -> str:
    """Mask so that texts which differ still differ, for output that is compared."""
    labels, uses = {}, Counter[str]()
    for value, secret in _secrets.copy().items():
        uses[secret.label] += 1
        labels[value] = secret.label + (f"~{uses[secret.label]}" if uses[secret.label] > 1 else "")
    for label in uses:
        text = text.replace(label, f"\\{label}")
    return _replace(text, labels)


def mask_message(text: str) -> str:
    """Mask a text of our own. A value such as "production" is just a word there."""
    secrets = _secrets.copy().items()
    text = _URL.sub(lambda url: mask(url[0]), text)
    return _replace(text, {value: each.label for value, each in secrets if each.is_distinctive})


def mask_command(words: Sequence[str]) -> list[str]:
    """Mask a command line of bisector's. Each `--env NAME=VALUE` becomes `--env NAME`."""
    for word in words:
        add_urls(word)
    masked, is_repro = [], False
    for before, word in pairwise(["", *words]):
        if not is_repro and (before == "--env" or word.startswith("--env=")):
            word = "=".join(word.split("=")[: 1 if before == "--env" else 2])
        elif (is_repro or " " in word or "://" in word) and not _names_files(word):
            word = mask(word if is_repro else re.sub(r"(https?://)[^/\s]+@", r"\1", word))
        elif before not in ("--good", "--bad"):
            word = mask_message(word)
        masked.append(word)
        is_repro = is_repro or word == "--"
    return masked


def mask_data(data: Any) -> Any:
    """Mask the sentences and URLs in JSON data. Hashes, IDs and versions stay what they are."""
    if not _secrets:
        return data
    if isinstance(data, dict):
        return {name: mask_data(value) for name, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(mask_data, data))
    return mask_message(data) if isinstance(data, str) and re.search(r"\s|://", data) else data


def repository_name(url: str) -> str:
    """Return the last part of a path or URL, for naming folders. It never holds a secret."""
    parts = _URL_PARTS.fullmatch(url) if not url.startswith("file:") else None
    name = Path(parts[2] if parts else url).name.removesuffix(".git")
    return "" if parts and _looks_random(name) else name


def forget_secrets() -> None:
    _secrets.clear()


def _add(value: str, label: str) -> None:
    is_distinctive = _looks_random(value) or (label == _UNNAMED and not value.isalpha())
    encoded = base64.b64encode(os.fsencode(value)).decode()
    quoted = [how(value, safe="", errors="replace") for how in (quote, quote_plus)]
    for spelling in (value, *quoted, json.dumps(value)[1:-1], repr(value)[1:-1], encoded):
        pattern = re.escape(spelling)
        if not is_distinctive:  # Not inside a longer word, but after a colour's code or a \n.
            pattern = rf"(?:(?<![A-Za-z\d$])|(?<=\dm)|(?<=\\[nt])){pattern}(?![A-Za-z\d])"
        _secrets.setdefault(spelling, _Secret(label, re.compile(pattern), is_distinctive))


def _replace(text: str, labels: dict[str, str]) -> str:
    for value in sorted(labels, key=len, reverse=True):
        if value in text:
            text = _secrets[value].pattern.sub(labels[value].replace("\\", r"\\"), text)
    return _replace_cut_ones(text, labels) if labels and _CUT.search(text) else text


def _replace_cut_ones(text: str, labels: dict[str, str]) -> str:
    """Mask what is left of a secret on either side of a cut, as in pytest's 'abcdef...uvwxyz'."""
    pieces, cuts = _CUT.split(text), [*_CUT.findall(text), ""]
    for value in labels:
        if _secrets[value].is_distinctive and (
            value[:_SHORTEST] in text or value[-_SHORTEST:] in text
        ):
            sizes = range(len(value) - 1, _SHORTEST - 1, -1)
            for index, piece in enumerate(pieces):
                if cuts[index] and (ends := [n for n in sizes if piece.endswith(value[:n])]):
                    piece = piece[: -ends[0]] + labels[value]
                if index and (starts := [n for n in sizes if piece.startswith(value[-n:])]):
                    piece = labels[value] + piece[starts[0] :]
                pieces[index] = piece
    return "".join(piece + cut for piece, cut in zip(pieces, cuts, strict=True))


def _looks_random(text: str) -> bool:
    """Whether a text has a stretch that is not made of words and numbers."""
    if re.search(r"\s", text):
        return False
    for stretch in re.findall(r"[A-Za-z\d]{6,}", text):
        runs = len(re.findall(r"[A-Za-z]+|\d+", stretch))
        humps = len(re.findall(r"[a-z][A-Z]", stretch))
        if runs > 3 or (len(stretch) >= 12 and (runs > 1 or 5 * humps > len(stretch))):
            return True
        if len(stretch) >= 24:
            return True
    return False


def _names_files(value: str) -> bool:
    """Whether a value is a program, a path or a search path. Those are what errors are about."""
    paths = [entry for entry in value.split(os.pathsep) if "/" in entry]
    return any(map(os.path.exists, paths)) or bool(value.isprintable() and shutil.which(value))


def _unquoted(written: str) -> list[str]:
    """Return a value as a shell reads it, and as a loader of .env files does."""
    written = written.strip()
    quoted = re.match(r"""(["'])(.*)\1""", written, re.DOTALL)
    values = [quoted[2] if quoted else re.split(r"\s#", written)[0].strip()]
    with suppress(ValueError):
        values.append(" ".join(shlex.split(written, comments=True)))
    return list(dict.fromkeys(values))
