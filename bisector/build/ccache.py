"""ccache's settings, and what it counted."""

from dataclasses import dataclass
from pathlib import Path

from bisector.build.job import Sources

_NO_COMPILING = {"direct_cache_hit", "preprocessed_cache_hit", "called_for_link"}
_REMOTE_FAULTS = {"remote_storage_error", "remote_storage_timeout"}


@dataclass(frozen=True)
class Ccache:
    folder: Path
    remote: str | None = None
    """A Redis or HTTP URL, in ccache's notation."""

    def variables(self, sources: Sources, statistics: Path) -> dict[str, str]:
        variables = {
            "CCACHE_DIR": str(self.folder),
            "CCACHE_MAXSIZE": "10G",
            # These three let workspaces and machines share objects.
            "CCACHE_BASEDIR": str(sources.folder.parent),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_COMPILERCHECK": "content",
            # The checkout is always seconds old, and nothing edits it during a build.
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,pch_defines",
            "CCACHE_STATSLOG": str(statistics),
            # Direct mode cannot see a new header that shadows an old one. It alone hashes this
            # variable, which C and C++ ignore: when headers come or go, the preprocessor decides.
            "OBJC_INCLUDE_PATH": f"/nonexistent/{sources.header_layout}",
        }
        if self.remote:
            variables["CCACHE_REMOTE_STORAGE"] = self.remote
        return variables


@dataclass
class Counts:
    compiled: int = 0
    hits: int = 0
    remote_hits: int = 0
    remote_faults: int = 0

    def take(self, statistics: Path) -> None:
        """Add up a statistics log, and empty it."""
        if not statistics.exists():
            return
        for record in f"\n{statistics.read_text(errors='replace')}".split("\n# ")[1:]:
            counters = set(record.splitlines()[1:])
            self.compiled += counters.isdisjoint(_NO_COMPILING)
            self.hits += bool(counters & _NO_COMPILING - {"called_for_link"})
            self.remote_hits += "remote_storage_hit" in counters
            self.remote_faults += bool(counters & _REMOTE_FAULTS)
        statistics.unlink()
