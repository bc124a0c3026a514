"""Keep compilers' caches warm between the runs of a repro that builds for itself.

They are keyed by content, so they change no verdict, except where a compiler reads a file that its
cache does not know of. Revisions that differ in such files therefore get different caches.
"""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from bisector.context import Context
from bisector.git.checkout import CheckedOut
from bisector.git.mirrors import repository_key
from bisector.recipe.schema import Recipe
from bisector.store.files import digest, remove_tree, write_atomically

_C_FILES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".a", ".so")
_CACHES = {
    # The variable: the sources that call for it, and the files whose change it may miss.
    "GOCACHE": ((".go",), _C_FILES),  # cgo's includes from outside the package
    "CCACHE_DIR": (_C_FILES, (".s", ".S", ".asm", ".inc", ".mac")),  # the assembler's includes
}
_NEVER = f"{2**63 - 1}\n"


class CompilerCaches:
    """Each repository has its own, since its revisions can write there."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self._context = context
        self._name = repository_key(recipe.source.repo)
        # A run that is timed must not be the faster for coming second.
        self._variables = [] if recipe.repro.measure else ["GOCACHE"]
        self.has_ccache = bool(self._variables and shutil.which("ccache"))
        if self.has_ccache:
            self._variables.append("CCACHE_DIR")
        self._folders: dict[str, Path] = {}

    def folders_for(
        self, checked_out: CheckedOut, variables: Iterable[str] = _CACHES, *, proved: str = ""
    ) -> dict[str, Path]:
        """Return the caches for a checkout, by their variables.

        An assembler may include a file of any name, so a target that is `proved` shares no ccache.
        """
        folders = {}
        for variable in filter(self._variables.__contains__, variables):
            sources, unseen = _CACHES[variable]
            if any(checked_out.ending_in(sources)):
                contents = {name: checked_out.files[name] for name in checked_out.ending_in(unseen)}
                owner = proved if variable == "CCACHE_DIR" else ""
                key = f"repro.{self._name}.{digest(variable, contents, owner)}"
                if key not in self._folders:
                    entry = self._context.cache.entry("ccache", key, lambda _: None)
                    self._folders[key] = self._context.enter_context(entry)
                folders[variable] = self._folders[key]
        return folders


def forget_results(folders: Mapping[str, Path]) -> None:
    """Go keeps the results of tests and what its fuzzer has found in the same cache."""
    if go := folders.get("GOCACHE"):
        expiry = go / "testexpire.txt"  # As `go clean -testcache` writes it.
        if expiry.is_symlink() or not expiry.is_file() or expiry.read_bytes() != _NEVER.encode():
            remove_tree(expiry)
            write_atomically(expiry, _NEVER)
        remove_tree(go / "fuzz")
