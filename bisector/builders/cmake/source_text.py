"""Guess from the text of source files what they define, register and include.

Nothing here parses C++. A wrong guess costs one compile, after which the tools tell the truth.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# A word that stands in more files than this does not point at any of them.
_RARE = 3
_MOST_GUESSES = 4  # for one symbol
_COMMENT_OR_LITERAL = r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_NOT_CODE = re.compile(rf"{_COMMENT_OR_LITERAL}|^[ \t]*#(?:\\\n|[^\n])*", re.DOTALL | re.MULTILINE)
_NOT_A_DEFINITION = re.compile(r"\s*(if|else|for|while|switch|do|try|catch|return|case)\b")
_DECLARATION = re.compile(r"\s*(extern|using|typedef|static)\b")
_MACRO_CALL = re.compile(r"\s*[A-Z][A-Z0-9_]+\s*\(")
# As in `REGISTER_OP(pool)` and `static Operator entry("pool", run);`, outside any function.
_REGISTRATION = re.compile(
    r"""^(?:[A-Z][A-Z0-9_]+\(\s*"?|\.\w+\("(?=\w+"\))|\w[\w:<> ]* \w+[({]")(\w+)""", re.MULTILINE
)
_INCLUDE = re.compile(r"""^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)""", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_TYPE = re.compile(r"\b(?:struct|class|union|enum)\s+(\w+)\s*(?:final\s*)?(?::[^:].*)?$", re.DOTALL)
_PRELUDE = re.compile(r"template\s*<[^{]*?>\s|__attribute__\s*\(\(.*?\)\)|\[\[.*?\]\]")
_MEMBER = re.compile(r"(?:\.|->|::)\s*(\w+)")
_INTERNAL = re.compile(r"\b(static|constexpr|inline)\b|^\s*const\b[^(]*$")


@dataclass(frozen=True)
class Scope:
    """What a source file would leave to the next, if both were compiled as one."""

    private_names: frozenset[str]
    """Those that other files may define too: of its types, and of what it does not export."""
    members: frozenset[str]
    """The names that it uses after a `.`, `->` or `::`, which a macro must not change."""
    usings: frozenset[str]
    macros: frozenset[str]
    configures_headers: bool
    """Whether it sets a macro before an #include, which may then mean something else."""

    @classmethod
    def of(cls, text: str) -> "Scope":
        names, usings = set(), set()
        blocks: list[str] = []
        code = _NOT_CODE.sub(" ", text)
        for piece, end in _statements(code):
            if end == "}":
                del blocks[-1:]
            elif end == "{" and re.search(r"\b(namespace[\s\w:]*|extern\s*)$", piece):
                blocks.append("unnamed" if piece.rstrip().endswith("namespace") else "namespace")
            else:
                if "code" not in blocks:
                    usings.update(re.findall(r"\busing\s+namespace\s+([\w:]+)", piece))
                    names.update(_private_name(piece, end, "unnamed" in blocks))
                blocks += ["code"] if end == "{" else []
        first_macro = _MACRO.search(text)
        configures = bool(first_macro and _INCLUDE.search(text, first_macro.end()))
        members, macros = frozenset(_MEMBER.findall(code)), frozenset(_MACRO.findall(text))
        return cls(frozenset(names), members, frozenset(usings), macros, configures)


class Headers:
    """Follows #include lines among some of the checkout's files, by their last names alone."""

    def __init__(self, folder: Path, paths: Iterable[str]) -> None:
        self._folder = folder
        self._by_name = defaultdict(list)
        for path in paths:
            self._by_name[posixpath.basename(path)].append(path)
        self._included_by, self._words_of = cache(self._find_includes), cache(self._find_words)

    def read_by(self, file: str) -> set[str]:
        return closure([file], self._included_by)

    def mention(self, names: set[str], file: str, earlier: Iterable[str]) -> bool:
        """Whether one of these names stands in a header that a file is the first to include."""
        if not names:
            return False
        headers = self.read_by(file).difference([file], *map(self.read_by, earlier))
        return any(names & self._words_of(header) for header in headers)

    def _find_includes(self, path: str) -> list[str]:
        names = map(posixpath.basename, _INCLUDE.findall(_text_of(self._folder / path)))
        return [found for name in names for found in self._by_name.get(name, ())]

    def _find_words(self, path: str) -> set[str]:
        code = re.sub(_COMMENT_OR_LITERAL, " ", _text_of(self._folder / path), flags=re.DOTALL)
        return set(re.findall(r"\w+", code))


class SourceIndex:
    """The words in some source files, and the names that each seems to define."""

    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        self._holders: dict[str, set[str]] = defaultdict(set)
        self._definers: dict[str, set[str]] = defaultdict(set)
        self._registrars: dict[str, set[str]] = defaultdict(set)
        self._quoters: dict[str, set[str]] = defaultdict(set)
        for file in files:
            text = _text_of(folder / file)
            for word in {Path(file).stem, *re.findall(r"\w+", text)}:
                self._holders[word].add(file)
            for name in _defined_in(text):
                self._definers[name].add(file)
            for name in _REGISTRATION.findall(text):
                self._registrars[name].add(file)
            for name in re.findall(r'"(\w+)"', text):
                self._quoters[name].add(file)

    def registering(self, texts: Collection[str], among: Collection[str]) -> dict[str, set[str]]:
        """Find the names that a registry may have been asked for, and the files that enter them.

        The first text that has such a name decides. A name that a file merely quotes comes last.
        """
        for holders in (self._registrars, self._quoters):
            for text in texts:
                words = set(re.findall(r"\w+", text)) & holders.keys()
                found = {word: holders[word].intersection(among) for word in sorted(words)}
                if found := {word: each for word, each in found.items() if 0 < len(each) <= _RARE}:
                    return found
        return {}

    def asked_for_by(self, files: Collection[str]) -> set[str]:
        """Find the files that register a name which one of these quotes."""
        quoted = (name for name, quoters in self._quoters.items() if not quoters.isdisjoint(files))
        return {file for name in quoted for file in self._registrars.get(name, ())}

    def named_in(self, text: str, among: Collection[str]) -> set[str]:
        """Find the files that hold a rare word of a text: a symbol, or a missing plug-in."""
        holders = (self._holders.get(word, set()).intersection(among) for word in words_in(text))
        return {file for files in holders if len(files) <= _RARE for file in files}

    def defining(self, name: str) -> set[str]:
        """Find the files that seem to define a function or a variable of this name."""
        return self._definers.get(name, set())

    def defining_missed(self, complaints: str) -> set[str]:
        """Find the files that seem to define what a linker or loader says is undefined."""
        symbols = re.findall(r"undefined (?:symbol:|reference to) [`']?([\w:]+)", complaints)
        names = (qualified_name(symbol)[-1].rstrip(":").rpartition(":")[2] for symbol in symbols)
        return {file for name in names for file in self.defining(name)}

    def guess_definers(self, symbol: str, *, is_missed: bool) -> list[str]:
        """List the files that may define a symbol, the likeliest first.

        Most undefined symbols come from the system's libraries. So a file that only mentions the
        name is listed only if the linker or the loader has missed that symbol.
        """
        *scopes, name = qualified_name(symbol)
        files = self.defining(name)
        if scopes:
            # A macro may define a member, and then only its class is in the text.
            scope = scopes[-1]
            files = files & self._holders.get(scope, set())
            if not files and (is_missed or len(self.defining(scope)) <= _RARE):
                files = self.defining(scope)
        likeliest = files
        if is_missed:
            files = files | self._holders.get(name, set())
        words = [self._holders.get(word, set()) for word in _names_in_symbol(symbol)]

        def rank(file: str) -> tuple[bool, int, str]:
            return file not in likeliest, -sum(file in holders for holders in words), file

        # For a symbol that is missed, any number of guesses costs less than a whole build.
        return sorted(files, key=rank)[: None if is_missed else _MOST_GUESSES]


def share_out_reads(
    folder: Path, files: Collection[str], reads: Collection[str]
) -> dict[str, set[str]]:
    """Tell which of the files that a merged compile read each of its units includes."""
    headers = Headers(folder, reads)
    own = {file: headers.read_by(file) for file in files}
    unexplained = set(reads).difference(*own.values())
    return {file: paths | unexplained for file, paths in own.items()}


def closure(roots: Iterable[str], needs: Callable[[str], Iterable[str] | None]) -> set[str]:
    reached: set[str] = set()
    waiting = list(roots)
    while waiting:
        file = waiting.pop()
        if file not in reached:
            reached.add(file)
            waiting += needs(file) or ()
    return reached


def words_in(text: str) -> set[str]:
    """Collect the identifiers in a text, those inside mangled symbols included."""
    words = set(re.findall(r"[A-Za-z_]\w{2,}", text))
    return words.union(*map(_names_in_symbol, re.findall(r"\b_Z\w+", text)))


def qualified_name(symbol: str) -> list[str]:
    """Split a symbol into its namespaces, its class and its name, as far as they are spelled out.

    A constructor, an operator or a virtual table ends in its class. What is in `std` stays whole.
    """
    start = re.match(r"_Z(?:T[VIST])?(N[rVK]*[RO]?)?", symbol)
    if not start:
        return [symbol]
    names: list[str] = []
    rest = symbol[start.end() :]
    while (length := re.match(r"\d+", rest)) and (start[1] or not names):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
    return names or [symbol]


def _names_in_symbol(symbol: str) -> set[str]:
    if not symbol.startswith("_Z"):
        return {symbol}
    lengths = re.finditer(r"\d{1,3}", symbol)
    return {symbol[found.end() : found.end() + int(found[0])] for found in lengths}


def _text_of(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""


def _statements(code: str) -> Iterator[tuple[str, str]]:
    """Split code at each semicolon and brace, and give each piece with the sign that ends it."""
    pieces = re.split(r"([;{}])", code)
    return zip(pieces[::2], pieces[1::2], strict=False)


def _defined_in(text: str) -> set[str]:
    """Find the names in the heads of blocks, and in unindented variables and calls of macros."""
    names: set[str] = set()
    for piece, end in _statements(_NOT_CODE.sub(" ", text)):
        is_unindented = bool(re.search(r"^\w", piece, re.MULTILINE))
        if is_unindented and _MACRO_CALL.match(piece):
            names.update(re.findall(r"\w+", piece))
        elif (end == "{" and not _NOT_A_DEFINITION.match(piece)) or piece.endswith("= default"):
            head = piece.partition("=")[0] if "operator" not in piece else piece
            names.update(re.findall(r"\b(\w+)\s*(?:[(<[]|::\s*operator|$)", head))
        elif end == ";" and is_unindented and not _DECLARATION.match(piece):
            variable = piece.partition("=")[0]
            if "(" not in variable or "(*" in variable:
                names.update(re.findall(r"\b(\w+)\s*(?:[,)[]|$)", variable))
    return names


def _private_name(head: str, end: str, is_unnamed: bool) -> list[str]:
    """Find what a statement outside any function or class defines for its own file alone."""
    if _MACRO_CALL.match(head) or re.match(r"\s*(using|typedef|extern|template\s*<\s*>)", head):
        return []
    if found := _TYPE.search(head):
        return [found[1]] if end == "{" else []
    start = re.split(r"[(=[]", _PRELUDE.sub(" ", head))[0]
    is_private = is_unnamed or _INTERNAL.search(start)
    return re.findall(r"[\w>][\s*&]+(\w+)\s*$", start) if is_private else []
