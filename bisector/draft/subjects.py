"""Tell which project a report is about from those that it merely mentions."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bisector.draft.code import CPP, PYTHON, SHELL, C, Code
from bisector.draft.versions import Version, package_key
from bisector.errors import UsageError
from bisector.recipe.decoding import exists
from bisector.recipe.layers import Layers
from bisector.recipe.suite import shipped_suite

Sign = Literal["tracker", "code", "helper", "title", "log", "version", "link", "install"]

_WEIGHTS: dict[Sign, int] = {
    "tracker": 100,
    "code": 5,
    "title": 3,
    "log": 3,
    "helper": 2,
    "version": 2,
    "link": 2,
    "install": 2,
}
# Repros for all kinds of projects import these.
_HELPERS = {"numpy", "pytest", "mock", "six", "typing_extensions"}
_SYSTEM_COMMAND = re.compile(
    r"(?:python[\d.]*|(?:ba|z)?sh|cat|echo|printf|ls|cd|cp|mv|rm|mkdir|touch|ln|chmod|export|set"
    r"|grep|sed|awk|head|tail|diff|sort|wc|tee|find|xargs|tree|git|make|cmake|ninja|gcc|clang|cc"
    r"|gdb|curl|wget|tar|docker|npm|node|cargo|go|for|do|done|if|then|else|fi|while|true|exit)$"
)
_COMMAND = re.compile(
    r"(?m)(?:^|[|;] *|&& *)(?:\w+=\S* +)*(?:time +)?(?:python[\d.]* +-m +)?"
    r"([a-z][\w-]*)(?= |$|\.[a-z])"
)
_INCLUDE = re.compile(r"(?m)^ *# ?include *[<\"](\w+)[/.]")
_IN_LOG = re.compile(
    r"(?:site|dist)-packages[/\\]([A-Za-z]\w*)|\blib(\w+)\.(?:so|dylib)|(?m:^([a-z]\w*)\.[\w.]+: )"
)
_LINK = re.compile(
    r"https?://(?:(?:www\.)?(?:github\.com|gitlab\.com|codeberg\.org)/[\w.-]+"
    r"|pypi\.org/project)/([\w.-]*\w)"
)
_IN_PASSING = re.compile(
    r"(?i)\b(?:(?:un)?like|similar\w*|also|same|compar\w+|related|cf|reminds?|elsewhere|other)\b"
)
_INSTALL = re.compile(r"\b(?:pip[\d.]*|pipx) install ([^\n`;&|#]{1,200})")


@dataclass(frozen=True)
class Mention:
    name: str
    sign: Sign


def weigh(mentions: Iterable[Mention], names: Iterable[str]) -> int:
    """Add up the kinds of signs that a report is about a project that goes by these names."""
    keys = set(map(package_key, names))
    signs = {mention.sign for mention in mentions if package_key(mention.name) in keys}
    return sum(_WEIGHTS[sign] for sign in signs)


def _is_about(mentions: list[Mention], names: set[str]) -> bool:
    """Whether a project has signs, and no other has more. `app-gpu` is taken for `app`."""
    own = names | {m.name for m in mentions if m.name.lower().partition("-")[0] in names}
    # A word of the title is no project unless something else says so.
    rivals = {mention.name for mention in mentions if mention.sign != "title"} - own
    return weigh(mentions, own) >= max([1, *(weigh(mentions, [name]) for name in rivals)])


def find_imports(code: Code) -> list[str]:
    """List the top-level modules that the code and its files import, bar the standard ones."""
    texts = [text for name, text in code.files.items() if name.endswith(".py")]
    texts += [code.text] if code.language in (PYTHON, SHELL) else []
    found = re.findall(
        r"(?m)(?:^ *|; *|-c ['\"])(?:from (\w+)[\w.]* import|import ([\w., ]+))", "\n".join(texts)
    )
    names = [
        name
        for one, several in found
        for name in re.findall(r"(?:^|,) *([A-Za-z_]\w*)", one or several)
    ]
    own = {name.partition("/")[0].removesuffix(".py") for name in code.files}
    return [name for name in dict.fromkeys(names) if name not in {*sys.stdlib_module_names, *own}]


def find_commands(code: Code) -> list[str]:
    """List the programs and `python -m` modules that a script starts, bar the system's."""
    if code.language is not SHELL:
        return []
    bare = re.sub(r"(?s)<<-? ?['\"]?(\w+).*?\n\1\b|'[^']*'|\"[^\"]*\"|\\\n", " ", code.text)
    names = dict.fromkeys(_COMMAND.findall(bare))
    return [n for n in names if not _SYSTEM_COMMAND.match(n) and n not in sys.stdlib_module_names]


def find_mentions(
    codes: list[Code], prose: str, title: str, project: str, versions: list[Version]
) -> Iterator[Mention]:
    """Yield each sign of a project. `project` is the one whose tracker holds the report."""
    if project:
        yield Mention(project, "tracker")
    for code in codes:
        includes = _INCLUDE.findall(code.text) if code.language in (C, CPP) else []
        for name in (*find_commands(code), *find_imports(code), *includes):
            yield Mention(name, "helper" if name in _HELPERS else "code")
    yield from (Mention(word, "title") for word in _words_of_title(title))
    for groups in _IN_LOG.findall(prose):
        yield Mention("".join(groups), "log")
    for version in versions:
        if version.name and not version.is_of_a_tool:
            yield Mention(version.name, "version")
    for sentence in re.split(r"\n|\. ", prose):
        if not _IN_PASSING.search(sentence):
            for name in _LINK.findall(sentence):
                yield Mention(name.removesuffix(".git").removeprefix("incubator-"), "link")
    for arguments in _INSTALL.findall(prose):
        for name in re.findall(r"(?<!\S)['\"]?([A-Za-z][\w-]*)(?=[\[=<>~'\"\s]|$)", arguments):
            yield Mention(name, "install")


def _words_of_title(title: str) -> list[str]:
    """List the words, bar those that the title only compares something with."""
    asides = r"(?i)\b(?:(?:un)?like|than|as in|from|similar to|compared (?:to|with)) \S+"
    return re.findall(r"[A-Za-z][\w-]*", re.sub(asides, "", title))


@dataclass(frozen=True)
class SharedSettings:
    path: Path
    data: dict[str, Any]


def find_shared_settings(mentions: list[Mention], suite: Path) -> SharedSettings | None:
    """Look at the top of the suite, and then at the top of the shipped one."""
    places = [place for place in (suite, shipped_suite()) if exists(place)]
    for path in (path for place in places for path in sorted(place.glob("*.toml"))):
        try:
            data = Layers.read(path).merged()
        except UsageError:
            continue
        is_a_recipe = {"command", "pytest"} & _table(data, "repro").keys()
        is_usable = "repo" in _table(data, "source") and not is_a_recipe
        if is_usable and _is_about(mentions, project_names(data)):
            return SharedSettings(path, data)
    return None


def project_names(data: Mapping[str, Any]) -> set[str]:
    """Return what settings call their project: the names of its repository and its packages."""
    source, releases = _table(data, "source"), _table(data, "releases")
    listed = releases.get("versions")
    tables = [releases, *(listed if isinstance(listed, list) else ())]
    names = {project_name(str(source.get(key, ""))) for key in ("repo", "web")}
    names |= {str(each.get("package", "")).lower() for each in tables if isinstance(each, dict)}
    return names - {""}


def _table(data: Mapping[str, Any], name: str) -> dict[str, Any]:
    value = data.get(name)
    return value if isinstance(value, dict) else {}


def project_name(repo: str) -> str:
    """Apache's projects lose their prefix when they graduate."""
    name = re.split(r"[/:]", repo.rstrip("/"))[-1]
    return name.lower().removesuffix(".git").removeprefix("incubator-")
