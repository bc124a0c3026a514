"""The version numbers in a report, and of what each is."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_NUMBER = re.compile(
    r"(?<![\w./~])[vV]?(\d{1,4}(?:\.\d{1,4}){1,3}(?:[-.]?(?:a|b|rc|post|dev)\d+|b\b)?)"
    r"(?![\w/%]|\.\d|-\d+[a-z]"
    r"| ?(?:[KMG]i?B|[MG]Hz|ms|s|secs?|seconds|minutes|times)\b)"
)
_NAME_BEFORE = re.compile(
    r"([A-Za-z][\w+-]{0,40}?)(?:'s)?(?:[ ._]_{0,2}(?i:versions?)_{0,2})?(?::? \([^()]+\))?[*`]*"
    r"(?P<mark> ?: ?| ?==? ?|[ -])[*`]*$"
)
_NAME_AFTER = re.compile(r" of (?!the|this|your|it\b)([A-Za-z][\w-]{1,40})")
_SECTION = re.compile(r"-+(\w+) Info-+$|(?i:(macOS|Windows|Ubuntu)\b)")
_FIELD = re.compile(r"(?i)\W*(?:affects )?(?:version(?:s|/s)?|release)\W*$")
_NO_NAME = re.compile(
    r"(?i)(?:\w\w?|and|was|with|from|since|until|before|after|namely|using|the|but|than|for|not"
    r"|between|latest|last|this|now|also|both|releases?|versions?|tag|tried|works?|fails?)$"
)
_TOOL = re.compile(
    r"(?i)(?:c?python|py|pypy|gcc|g\+\+|clang|cmake|cuda|cudnn|glibc|pip|conda|node|ubuntu|debian"
    r"|centos|fedora|macos|osx|windows|linux|os)\d?$"
)
_WORKS = re.compile(
    r"(?i)\b(?:work(?:s|ed)?|pass(?:e[sd])?|fine|good|ok|correct|fixe[sd]"
    r"|(?:downgrad\w+|used) to)\b"
)
_DENIES = re.compile(r"(?i)n['’]t\b|\b(?:not?|neither|nor|stop\w*|until|before|fail\w*)\b|[<>]")
_HEDGES = re.compile(r"(?i)\b(?:if|after|once|should|would|patch\w*|revert\w*|sure)\b|\?")
_EXAMPLE = re.compile(r"[\[(]e\.g\.[^\])]{1,60}[\])](?=.*\d)")
"""A template's own text, before what the reporter has filled in."""
_FEW = 8


@dataclass(frozen=True)
class Version:
    name: str
    """The word before it, in lower case, if that may be a name."""
    number: str
    is_foreign: bool = False
    """Whether that word is surely a name, so that the version is of nothing else."""
    seems_good: bool = False
    """A guess from the words around it, which alone never makes a release the bad one."""

    @property
    def is_of_a_tool(self) -> bool:
        return bool(_TOOL.match(self.name))


def versions(lines: list[str], wanted: set[str]) -> list[Version]:
    """List the versions. Of a long list of packages, only Python and the `wanted` ones are kept."""
    found = list(dict.fromkeys(_named(lines)))
    kept = {"", *map(package_key, {"python", *wanted})}
    if len(found) > _FEW:
        found = [each for each in found if each.seems_good or package_key(each.name) in kept]
    return found[: 3 * _FEW]


def own_versions(
    named: list[Version], names: Collection[str], others: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return a project's versions that seem good, and the rest. `others` are other projects."""
    own, foreign = set(map(package_key, names)), set(map(package_key, others))
    mine = [
        each
        for each in named
        if package_key(each.name) in own
        or not (each.is_foreign or package_key(each.name) in foreign)
    ]
    good = list(dict.fromkeys(each.number for each in mine if each.seems_good))
    return good, list(dict.fromkeys(each.number for each in mine if each.number not in good))


def package_key(name: str) -> str:
    """Return a name without separators, since `gluon-cv` is imported as `gluoncv`."""
    return re.sub(r"[-_.]", "", name.lower())


def _named(lines: list[str]) -> Iterator[Version]:
    heading = ""
    for line in (_EXAMPLE.sub("", each[:2000].replace("`", "")) for each in lines):
        for sentence in re.split(r"(?<=[.?!]) ", line) if _NUMBER.search(line) else ():
            for clause in re.split(r"[;,] | (?:but|while|whereas) |(?<=\d) and (?!v?\d)", sentence):
                is_good = _WORKS.search(clause) and not _DENIES.search(clause)
                is_good = is_good and not _HEDGES.search(sentence)
                for number in _NUMBER.finditer(clause):
                    before = clause[max(0, number.start() - 80) : number.start()]
                    name, is_foreign = _name_in(before, heading, line)
                    if not name and (after := _NAME_AFTER.match(clause, number.end())):
                        name = after[1].lower()
                    yield Version(name, number[1], is_foreign, bool(is_good))
        # "Version: 3.6" is of whatever the heading above names.
        if above := _SECTION.match(line):
            heading = (above[1] or above[2]).lower()
        elif " : " not in line:
            heading = ""


def _name_in(before: str, heading: str, line: str) -> tuple[str, bool]:
    if _FIELD.match(before):
        return heading, bool(heading)
    name = _NAME_BEFORE.search(before)
    if not name:
        return "", False
    is_listed = "=" in name["mark"] or bool(re.fullmatch(r"[a-z]\S* +[\d.]+(?: +\S+){0,2}", line))
    if is_listed or _TOOL.match(name[1]):
        return name[1].lower(), True
    return "" if _NO_NAME.match(name[1]) else name[1].lower(), False
