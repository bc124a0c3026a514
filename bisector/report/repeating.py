"""The shell script with which another person repeats an investigation.

It clones the public repository, writes the repro's short scripts, and runs the command with its
ends pinned. It holds no path of this machine, no secret, and no file that git ignores.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bisector.errors import UsageError
from bisector.git.command import ask
from bisector.git.remotes import local_path
from bisector.masking import add_file, add_urls, mask, mask_command
from bisector.recipe.contents import local_paths
from bisector.recipe.decoding import exists
from bisector.recipe.layers import Layers
from bisector.recipe.paths import split_word
from bisector.recipe.schema import Recipe
from bisector.recipe.suite import find_recipe, shipped_suite
from bisector.report.forge import web_of
from bisector.report.result import Finding
from bisector.text import one_line, printable

_LONGEST_FILE = 4000
_MOST_FILES = 8
# Only programs are quoted. A file of data or settings may be private in ways that no mask sees.
_CODE = re.compile(r".+\.(sh|bash|py|[cm]?js|ts|rb|pl|lua|c|cc|cpp|h|go|rs|java|mk|patch|diff)")
# These say where and how fast the work is done. The next reader has a machine of their own.
_LOCAL_SWITCHES = {"--json", "--retry-untestable", "--start-over"}
_LOCAL_OPTIONS = {"--cache", "--out", "--clones", "--budget", "--jobs", "-j", "--ccache-remote"}
_LOCAL_OPTIONS |= {"--scheduler", "--tls-ca-file", "--tls-cert", "--tls-key", "--wait-for-workers"}
_SYSTEM = re.compile(r"/(usr|s?bin|lib(64)?|etc|nix|dev|proc|sys)(/.*)?|/[^/]*")
_HERE = "\0"


class Instructions:
    """Reads the user's files at once, since they may be edited while the search runs."""

    def __init__(self, command: Sequence[str], recipe: Recipe) -> None:
        self._command, self._source = list(command), recipe.source
        self._clone = local_path(recipe.source.repo)
        self._recipe_files = self._find_recipe_files()
        given = [value for option, value in _split(command)[0] if option in ("--write", "--file")]
        self._folders = [Path(os.path.normpath(Path(each or "").absolute())) for each in given]
        self.url = self._public_url()
        """Where others can clone the repository, if that is known."""
        self._scripts: dict[str, tuple[str, bool]] = {}
        self._missing: list[str] = []
        if command:
            for file in dict.fromkeys(self._own_files(recipe)):
                self._read(file)

    @property
    def command(self) -> list[str]:
        """The command as it was typed, but for the user's absolute paths."""
        return list(map(_without_folders, self._command))

    def script(self, findings: Sequence[Finding], read: Iterable[str], has_input: bool) -> str:
        """`read` names the user's further files that runs have read, from the clone's root."""
        if self._command[1:2] != ["run"]:
            return ""
        for name in sorted(set(read)):
            # A runner reads much that is no part of the repro, so a script must name its helper.
            file = (self._clone or Path()) / name
            texts = (text for text, _ in self._scripts.values())
            self._read(file, is_named=any(file.stem in text for text in texts))
        lines = []
        if self._clone and self.url:
            name = shlex.quote(self.url.rpartition("/")[2].removesuffix(".git"))
            lines.append(f"git clone {shlex.quote(self.url)} && cd {name}")
        elif self._clone:
            lines.append(f"# In a clone of {one_line(self._clone.name)}:")
        written = (value for option, value in _split(self._command)[0] if option == "--write")
        lines += [f"mkdir -p {quote(self._portable(folder or ''))}" for folder in written]
        for name, (text, is_program) in self._scripts.items():
            lines += _writing(name, self._public(mask(text)), is_program)
        if missing := [*(["input"] if has_input else []), *self._missing]:
            names = ", ".join(map(one_line, missing[:_MOST_FILES]))
            names += ", …" if len(missing) > _MOST_FILES else ""
            lines.append(f"# Not shown, and needed too: {names}")
        words = ('"$PWD"'.join(map(quote, word.split(_HERE))) for word in self._words(findings))
        return "\n".join([*lines, " ".join(words) + (" < input" if has_input else "")])

    def _find_recipe_files(self) -> list[Path]:
        """List the recipe's file and those that it extends. A shipped one needs no quoting."""
        options = dict(_split(self._command)[0])
        path = options.get("--recipe")
        if issue := options.get("--issue"):
            suite = options.get("--recipes")
            with suppress(UsageError):
                path = str(find_recipe(issue, Path(suite) if suite else None))
        with suppress(UsageError):
            return [file.path for file in Layers.read(Path(path)).files] if path else []
        return []

    def _public_url(self) -> str | None:
        urls = [self._source.repo]
        if self._clone:
            remotes = ("upstream", "origin", *ask(self._clone, "remote").split()[:1])
            urls = [ask(self._clone, "config", f"remote.{name}.url").strip() for name in remotes]
            if self._recipe_files:
                own = Layers.read(self._recipe_files[0]).merged().get("source", {})
                urls.insert(0, str(own.get("repo", "")))
        for url in urls:
            add_urls(url)
            if web := web_of(url):
                return mask(web) + (".git" if url.endswith(".git") else "")
        return None

    def _own_files(self, recipe: Recipe) -> Iterator[Path]:
        shipped = shipped_suite()
        words = [*_split(self._command)[1], (recipe.build and recipe.build.command) or ""]
        typed = [Path(text) for word in words for text in _embedded_paths(word)]
        typed += [Path(word).absolute() for word in words[-1].split() if _CODE.fullmatch(word)]
        home = self._recipe_files[0].parent if self._recipe_files else None
        for path in (*self._recipe_files, *local_paths(recipe), *typed):
            if path.is_relative_to(shipped) or _SYSTEM.fullmatch(str(path)):
                continue
            if path == home:
                yield from sorted(islice(filter(Path.is_file, path.glob("[!.]*")), 100))
            elif path.is_file() or path not in typed:
                yield path

    def _read(self, file: Path, *, is_named: bool = True) -> None:
        name = self._name(file)
        if name in self._scripts or name in self._missing or len(self._missing) > _MOST_FILES:
            return
        if not name.startswith("..") and self._clone and _is_committed(file):
            return
        is_short = is_named and file.is_file() and file.stat().st_size <= _LONGEST_FILE
        may_quote = is_short and not file.name.startswith(".") and not _is_ignored(file)
        text = file.read_text(encoding="utf-8", errors="surrogateescape") if may_quote else ""
        is_code = text.startswith("#!") or _CODE.fullmatch(file.name) or file in self._recipe_files
        if text and is_code and text == printable(text) and len(self._scripts) < _MOST_FILES:
            add_file(file, is_private=False)
            self._scripts[name] = (text, os.access(file, os.X_OK))
        else:
            self._missing.append(name)

    def _name(self, path: Path) -> str:
        """Say where a file goes, seen from the clone. What lay outside it goes beside it."""
        if self._clone and path.is_relative_to(self._clone):
            return str(path.relative_to(self._clone))
        suite = self._recipe_files[0].parent.parent if self._recipe_files else None
        is_in_suite = suite and any(path.is_relative_to(f.parent) for f in self._recipe_files)
        folder = next(filter(path.is_relative_to, self._folders), path)
        name = os.path.relpath(path, suite if is_in_suite else folder.parent)
        return f"../{name}" if self._clone else name

    def _public(self, text: str) -> str:
        return text.replace(str(self._clone), "$BISECTOR_SOURCE") if self._clone else text

    def _words(self, findings: Sequence[Finding]) -> list[str]:
        options, repro = _split(mask_command(self._command))
        dropped = _LOCAL_SWITCHES | _LOCAL_OPTIONS | {"--repo", "--good", "--bad", "--skip"}
        is_shipped = self._recipe_files and self._recipe_files[0].is_relative_to(shipped_suite())
        words = self._command[:2]
        if self._recipe_files:
            dropped |= {"--issue", "--recipe", "--recipes"}
            file = self._recipe_files[0]
            words += ["--issue", file.parent.name] if is_shipped else ["--recipe", self._name(file)]
        if self._clone and self._recipe_files:
            words += ["--repo", "."]
        elif not self._clone and "--repo" in dict(options):
            words += ["--repo", self.url or dict(options)["--repo"] or ""]
        words += self._ends(findings)
        words += [w for each in self._source.skip for w in ("--skip", self._pinned_range(each))]
        for option, value in options:
            if option not in dropped:
                words.append(self._portable(option))
                words += [] if value is None else [self._value(option, value)]
        return [*words, *(["--", *map(self._portable, repro)] if repro else [])]

    def _ends(self, findings: Sequence[Finding]) -> list[str]:
        if not self._source.bad:
            return []
        ends = [end for finding in findings for end in (finding.good, finding.bad) if end]
        commits = {end.name: end.commit for end in ends if end.commit}
        found = [each.good.commit for each in findings[:1] if each.good and each.good.commit]
        given = [("--good", name) for name in self._source.good_ends or found]
        given.append(("--bad", self._source.bad))
        return [w for flag, name in given for w in (flag, commits.get(name) or self._pinned(name))]

    def _value(self, option: str, value: str) -> str:
        if option in ("--cherry-pick", "--pytest-revision"):
            return self._pinned_range(value)
        return value if option in ("--signature", "--measure-output") else self._portable(value)

    def _pinned_range(self, names: str) -> str:
        return "..".join(map(self._pinned, names.split("..")))

    def _pinned(self, name: str) -> str:
        lookup = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return (self._clone and ask(self._clone, *lookup).strip()) or name

    def _portable(self, word: str) -> str:
        """Replace the paths of this machine in an argument."""
        option, text, test = split_word(word)
        path = Path(os.path.normpath(Path(text).absolute()))
        looks_like_path = text.strip("./") and re.search(r"[./]", text)
        if looks_like_path and _is_users(path):
            name = self._name(path)
            return f"{option}{'./' if '/' in text and '/' not in name else ''}{name}{test}"
        for text in _embedded_paths(word):
            word = word.replace(text, f"{_HERE}/{self._name(Path(text))}")
        return word


def _split(command: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[str]]:
    """Split a command line of `run` into its options, each with any value, and what follows --."""
    words = list(command[2:])
    end = words.index("--") if "--" in words else len(words)
    options: list[tuple[str, str | None]] = []
    for word in words[:end]:
        last = options[-1] if options else ("", "")
        if last[1] is None and last[0] not in _LOCAL_SWITCHES and not word.startswith("--"):
            options[-1] = (last[0], word)
        elif joined := re.fullmatch(r"(--[\w-]+(?==)|-j(?=.))=?(.*)", word, re.DOTALL):
            options.append((joined[1], joined[2]))
        else:
            options.append((word, None))
    return options, words[end + 1 :]


def _embedded_paths(word: str) -> list[str]:
    """Find the user's files in a piece of shell, such as the argument of `sh -c`."""
    paths = re.findall(r"""(?<![\w/.:$}])/[^\s'"=:;|&<>()]+""", word)
    return [path for path in paths if _is_users(path)]


def _without_folders(word: str) -> str:
    """Start each path of the user's at the current folder or at ~. Of any other keep the name."""
    whole = split_word(word)[1].removeprefix("file://")
    paths = [whole] if whole.startswith("/") and _is_users(whole) else _embedded_paths(word)
    for text in paths:
        path, short = Path(text), f"…/{Path(text).name}"
        for start, name in ((Path.home(), "~"), (Path.cwd(), ".")):
            if start.name and path.is_relative_to(start):
                short = f"{name}/{path.relative_to(start)}".removesuffix("/.")
        word = word.replace(f"file://{text}", text).replace(text, short)
    return word


def _is_users(path: str | Path) -> bool:
    """Whether a path, or the folder of a template, is on this machine and no part of its system."""
    folder, is_template, _ = str(path).partition("{commit}")
    exists_here = exists(folder.rpartition("/")[0] if is_template else folder)
    return exists_here and not _SYSTEM.fullmatch(str(path))


def _is_committed(path: Path) -> bool:
    is_changed = ask(path.parent, "diff-index", "-p", "HEAD", "--", path.name)
    return not is_changed and bool(ask(path.parent, "ls-tree", "HEAD", "--", path.name))


def _is_ignored(file: Path) -> bool:
    check = ("--no-literal-pathspecs", "check-ignore", "--")
    return any(ask(each.parent, *check, f"./{each.name}") for each in (file, file.resolve()))


def _writing(name: str, text: str, is_program: bool) -> list[str]:
    """Return the lines of shell that write a file."""
    end = "EOF"
    while end in text.split("\n"):
        end += "_"
    folder = str(Path(name).parent)
    lines = [f"mkdir -p {quote(folder)}"] if folder.strip("./") else []
    lines += [f"cat > {quote(name)} <<'{end}'", text.removesuffix("\n"), end]
    return [*lines, f"chmod +x {quote(name)}"] if is_program else lines


def quote(word: str) -> str:
    """Quote for a shell, with $'…' for bytes that a page cannot hold."""
    if word.isprintable():
        return shlex.quote(word)
    try:
        data = os.fsencode(word)
    except UnicodeEncodeError:
        data = word.encode(errors="replace")
    text = (chr(b) if 32 <= b < 127 and b not in b"\\'" else f"\\x{b:02x}" for b in data)
    return f"$'{''.join(text)}'"
