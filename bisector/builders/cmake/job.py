"""What is asked of a CMake build."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisector.builders.ccache import COMPILED, INERT
from bisector.environment.provider import Toolchain
from bisector.recipe.schema import Build
from bisector.store import keys
from bisector.store.files import digest

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_LINK = "120000 "  # With the space, as the content of a `.git/HEAD` is a bare hash.


@dataclass(frozen=True, eq=False)
class Sources:
    """A checkout as it lies on disk."""

    folder: Path
    tree: str
    files: Mapping[str, str]
    """Each path's content, by name."""
    readable: tuple[Path, ...] = ()

    @cached_property
    def may_matter(self) -> list[str]:
        return sorted(path for path in self.files if not path.endswith(INERT))

    @cached_property
    def layout(self) -> str:
        """A build can depend on a file being there without ever reading it."""
        return digest(self.may_matter)

    @cached_property
    def links(self) -> dict[str, str]:
        return {path: content for path, content in self.files.items() if content.startswith(_LINK)}

    @cached_property
    def include_paths(self) -> str:
        """Ninja notices neither a header that comes to shadow another, nor a link that moves."""
        headers = [path for path in self.may_matter if path.endswith(_HEADERS)]
        names = Counter(map(posixpath.basename, headers))
        return digest([p for p in headers if names[posixpath.basename(p)] > 1], self.links)

    def undeclared_contents(self, paths: Iterable[str], *, with_code: bool) -> dict[str, str]:
        """Return these files' contents, less those that git and ccache read in passing.

        `with_code` keeps headers and sources, for when an assembler may have included them.
        """
        in_passing = (".git/HEAD",) if with_code else (".git/HEAD", *_HEADERS, *COMPILED)
        others = (path for path in paths if not path.endswith(in_passing))
        return {path: self.files[path] for path in others if path in self.files}

    @cached_property
    def listings(self) -> dict[str, str]:
        """A digest of the names in each folder."""
        names: dict[str, set[str]] = defaultdict(set)
        for path in self.files:
            while path:
                path, _, name = path.rpartition("/")
                known = path in names
                names[path].add(name)
                if known:
                    break
        return {folder: digest(sorted(inside)) for folder, inside in names.items()}


@dataclass(frozen=True)
class BuildJob:
    sources: Sources
    settings: Build
    toolchain: Toolchain
    clean: bool = False
    """From an empty folder, and no other tree's build may stand in."""
    excluded: frozenset[str] = frozenset()
    """Source files to leave out of a slim build."""
    may_merge: bool = False


def settings_key(settings: Build, toolchain: Toolchain) -> str:
    """Changes with all but the sources that could change what is built."""
    shaping = {"options", "env", "targets", "subdirectory", "require", "downloads", "discard"}
    return keys.build_settings_key(
        settings.model_dump(mode="json", include=shaping, exclude_defaults=True), toolchain.key
    )
