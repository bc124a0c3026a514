"""Put ccache in front of the compilers, through launcher.sh, and read what became of each unit."""

import os
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bisector.context import Context
from bisector.environment.provider import Environment
from bisector.process import run_child
from bisector.store.files import digest, emptied

INERT = (".md", ".rst", ".adoc", ".ipynb", ".png", ".jpg", ".svg", ".pdf", ".py", ".pyi", "/HEAD")
"""Adding one of these changes no build unless the build lists its folder, which is noticed."""
COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")
STATISTICS = "ccache-statistics"

_HITS = {"direct_cache_hit", "preprocessed_cache_hit"}
# Before 4.7, ccache calls remote storage secondary.
_REMOTE_HITS = {"remote_storage_hit", "secondary_storage_hit"}
_REMOTE_FAULTS = {
    f"{name}_storage_{fault}" for name in ("remote", "secondary") for fault in ("error", "timeout")
}
_PAST_THE_CACHE = "past the cache: "
_REFUSALS = ("unsupported_", "could_not_use_", "bad_compiler_arguments")
_FEWEST_FOR_A_WARNING = 4
_COMPILER = re.compile(r"(\w+-(\w+-)?linux-\w+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_LAUNCHERS = ("ccache", "sccache", "distcc")


@dataclass(frozen=True)
class Ccache:
    folder: Path
    remote: str | None = None
    """A Redis or HTTP URL, in ccache's notation."""

    @classmethod
    def shared(cls, context: Context, *, has_network: bool = True) -> "Ccache":
        folder = context.enter_context(context.cache.entry("ccache", "shared", lambda _: None))
        return cls(folder, context.options.ccache_remote if has_network else None)

    def variables(
        self, program: Path, source: Path, files: Iterable[str], notes: Path
    ) -> dict[str, str]:
        """Set up ccache and the launcher for a checkout. The build must be able to write notes."""
        headers = digest(sorted(path for path in files if not path.endswith(INERT + COMPILED)))
        variables = {
            "BISECTOR_CCACHE": str(program),
            "BISECTOR_NOTES": str(notes),
            "BISECTOR_WORKSPACE": str(source.parent),
            "BISECTOR_UNSEEN_MARK": os.devnull,
            "CCACHE_DIR": str(self.folder),
            "CCACHE_MAXSIZE": "10G",
            "CCACHE_RECACHE": "1",  # The launcher turns this off.
            # These let machines share objects. The launcher adds a base_dir where it is harmless.
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_COMPILERCHECK": "content",
            # The checkout is always seconds old, and nothing edits it during a build.
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,pch_defines",
            "CCACHE_STATSLOG": str(notes / STATISTICS),
            # Direct mode cannot see a new header that shadows an old one. It alone hashes this
            # variable, which C and C++ ignore: when headers come or go, the preprocessor decides.
            "OBJC_INCLUDE_PATH": f"/nonexistent/{headers}",
        }
        if self.remote:
            variables["CCACHE_REMOTE_STORAGE"] = variables["CCACHE_SECONDARY_STORAGE"] = self.remote
        return variables


def install_launcher(folder: Path, compilers: Mapping[str, Path], *, has_ccache: bool) -> None:
    """Fill a folder for PATH with the launcher: as `ccache`, and under each compiler's name."""
    body = Path(__file__).with_name("launcher.sh").read_text()
    starts = {name: f'set -- {shlex.quote(str(real))} "$@"\n' for name, real in compilers.items()}
    if has_ccache:
        starts |= {"ccache": "", "bisector-compile": ""}
    emptied(folder)
    for name, start in starts.items():
        (folder / name).write_bytes(os.fsencode(f"#!/bin/sh\n{start}{body}"))
        (folder / name).chmod(0o755)


@dataclass
class Counts:
    """What became of a build's units."""

    compiled: int = 0
    hits: int = 0
    remote_hits: int = 0
    remote_faults: int = 0
    past_the_cache: Counter[str] = field(default_factory=Counter)
    """Those that ccache will never give, by the reason."""

    def take(self, statistics: Path) -> None:
        """Add up a statistics log, and empty it."""
        if not statistics.exists():
            return
        for record in f"\n{statistics.read_text(errors='replace')}".split("\n# ")[1:]:
            counters = set(record.splitlines()[1:])
            self.compiled += counters.isdisjoint({*_HITS, "called_for_link"})
            self.hits += bool(counters & _HITS)
            self.remote_hits += bool(counters & _REMOTE_HITS)
            self.remote_faults += bool(counters & _REMOTE_FAULTS)
            self.past_the_cache.update(filter(None, map(_reason_against_caching, counters)))
        statistics.unlink()

    def warnings(self, *, is_from_clean: bool) -> tuple[str, ...]:
        """Say what keeps ccache from its work. Only a build from clean shows all the units."""
        warnings = []
        if self.remote_faults:
            warnings.append(
                "ccache cannot use --ccache-remote, and compiles without it. "
                "Check the address and the password."
            )
        past = self.past_the_cache.total()
        if is_from_clean and past >= _FEWEST_FOR_A_WARNING and 2 * past > self.compiled + self.hits:
            ((reason, _),) = self.past_the_cache.most_common(1)
            warnings.append(
                f"Most units go past ccache, so each clean build compiles them again: {reason}."
            )
        return tuple(warnings)


def _reason_against_caching(counter: str) -> str | None:
    if counter == "recache":
        return "the project calls ccache by its full path, where its objects cannot be checked"
    if counter.startswith(_REFUSALS):
        return f"ccache refuses them ({counter.replace('_', ' ')})"
    return counter.removeprefix(_PAST_THE_CACHE) if counter.startswith(_PAST_THE_CACHE) else None


def find_compilers(folders: Iterable[Path]) -> dict[str, Path]:
    """Return the first compiler of each name in these folders, passing over launchers."""
    found: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            for name in filter(_COMPILER.fullmatch, os.listdir(folder)):  # noqa: PTH208
                program = folder / name
                if os.access(program, os.X_OK) and program.resolve().name not in _LAUNCHERS:
                    found.setdefault(name, program)
    return dict(sorted(found.items()))


def describe_compiler(conda: Environment) -> str:
    """Name the C compiler that a build would find, such as "GCC 12.2.0". Empty if there is none."""
    compilers = find_compilers([*conda.path, *map(Path, os.get_exec_path())])
    compiler = conda.variables.get("CC") or compilers.get("cc") or compilers.get("gcc")
    banner = run_child([compiler, "--version"]).stdout.decode(errors="replace") if compiler else ""
    version = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", banner))
    return f"{'Clang' if 'clang' in banner else 'GCC'} {version[0]}" if version else ""


def read_units(
    notes: Path, source: Path, tracked: Collection[str]
) -> dict[str, tuple[float, list[str]]]:
    """From the launcher's notes, give each tracked unit its CPU seconds and the files it read."""
    units = {}
    for note in notes.glob("*.unit"):
        folder, _, text = os.fsdecode(note.read_bytes()).partition("\n")
        unit, _, text = text.partition("\n")
        words = [unit, *(word for word in text.split() if not word.startswith("/usr/"))]
        paths = [posixpath.normpath(posixpath.join(folder, word)) for word in words]
        names = [path.removeprefix(f"{source}/") for path in paths]
        if names[0] in tracked:
            times = re.findall(r"(\d+)m(\d+)[.,](\d+)s", text)[:4]
            seconds = sum(60 * int(m) + float(f"{s}.{fraction}") for m, s, fraction in times)
            units[names[0]] = (seconds, sorted({name for name in names if name in tracked}))
    return units
