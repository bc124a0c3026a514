"""Lists the local files that a recipe refers to, and digests what could change its answer."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from bisector.recipe.decoding import exists
from bisector.recipe.layers import RECIPE_FILE
from bisector.recipe.paths import is_remote, split_word
from bisector.recipe.schema import Build, BuildSettings, Era, Recipe, Source, Table
from bisector.store.files import digest, file_digest

_Patched = TypeVar("_Patched", Source, Build, Era)
# Beyond these limits, size and mtime are digested instead of content, to keep digests fast.
MOST_BYTES = 64 << 20
MOST_ENTRIES = 5000
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")
_TOOLS_FOLDERS = {".git", ".hg", ".hypothesis", ".idea", ".tox", ".venv", ".vscode", "__pycache__"}
_TOOLS_FOLDERS |= {".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
# The keys of the first release, whose defaults are part of every stored digest.
_FIRST_KEYS = {
    "Source": "repo good bad main web exclude redirects",
    "Packages": "conda pip",
    "Release": "version package tag",
    "Releases": "package versions tag commit_file find_links follow run_env",
    "BuildCheck": "define symbol file command",
    "Era": "conda options env patches downloads targets name since until environment",
    "Build": "conda options env patches downloads targets subdirectory require eras run_env "
    "discard timeout jobs memory_per_job slim",
}


def repro_paths(recipe: Recipe) -> list[Path]:
    """List the files and folders that the repro may read."""
    repro = recipe.repro
    words = [*repro.command, *repro.prepare, *repro.pytest]
    named = [path for word in words if (path := _named_path(word))]
    return list(dict.fromkeys([*repro.files, *named]))


def local_paths(recipe: Recipe) -> list[Path]:
    """List every local file and folder that the recipe refers to, except the repository."""
    paths = [*repro_paths(recipe), *recipe.repro.overlay.values(), *patch_paths(recipe)]
    paths += [Path(url) for url in recipe.source.redirects.values() if not is_remote(url)]
    if recipe.releases:
        paths += recipe.releases.find_links
    if recipe.build and recipe.build.unneeded:
        paths.append(recipe.build.unneeded)
    return list(dict.fromkeys(paths))


def patch_paths(recipe: Recipe) -> list[Path]:
    """List the patches of the recipe's source, its build and its eras."""
    return [*recipe.source.patches, *(p for each in build_settings(recipe) for p in each.patches)]


def with_moved_patches(recipe: Recipe, move: Callable[[Path], Path]) -> Recipe:
    """Return the recipe with another path for each of its patches."""

    def moved(table: _Patched) -> _Patched:
        return table.changed(patches=list(map(move, table.patches)))

    build = recipe.build and moved(recipe.build).changed(eras=list(map(moved, recipe.build.eras)))
    return recipe.changed(source=moved(recipe.source), build=build)


def repro_digest(recipe: Recipe) -> str:
    """Digest the [repro] table and the content of its files, but not their locations."""
    repro = recipe.repro
    if repro.snapshot:
        return repro.snapshot.digest
    contents = {path: _fingerprint(path) for path in repro_paths(recipe)}

    def portable(word: str) -> object:
        option, _, test = split_word(word)
        path = _named_path(word)
        return [option, contents[path], test] if path else word

    # Without defaults, so that a key added in a later release makes no stored run stale.
    data = repro.model_dump(mode="json", exclude_defaults=True, exclude={"overlay", "caller_setup"})
    if repro.pass_env:
        data["pass_env"] = repro.passed_variables
    for name, file in repro.overlay.items():
        data[f"overlay {name}"] = _fingerprint(file)
    data["command"] = [portable(word) for word in repro.command]
    data["prepare"] = [portable(word) for word in repro.prepare]
    tests = [portable(test) for test in repro.pytest] or [""]
    data["pytest"] = tests if len(tests) > 1 else tests[0]
    data["files"] = [contents[path] for path in repro.files]
    data["timeout"] = float(repro.timeout)
    return digest(data)


def recipe_digest(recipe: Recipe) -> str:
    """Digest everything that could change the answer, which leaves out hints and links."""
    tables = ("source", "environment", "releases", "build")
    data = {name: _dump(getattr(recipe, name)) for name in tables}
    del data["source"]["web"]
    if recipe.source.patches:
        data["source"]["patches"] = [_fingerprint(patch) for patch in recipe.source.patches]
    if recipe.choices:
        commands = [[Path(word).name for word in each] for each in recipe.choices.commands]
        data["choices"] = _dump(recipe.choices) | {"commands": commands}
    search = _dump(recipe.search)
    search.pop("parallel", None)
    if search:
        data["search"] = search
    if recipe.releases:
        data["releases"]["find_links"] = [_fingerprint(path) for path in recipe.releases.find_links]
    if recipe.build:
        data["build"]["timeout"] = float(recipe.build.timeout)
        data["build"].pop("unneeded", None)
        dumped = [data["build"], *data["build"]["eras"]]
        for table, settings in zip(dumped, build_settings(recipe), strict=True):
            table["patches"] = [_fingerprint(patch) for patch in settings.patches]
    return digest(data, repro_digest(recipe))


def _dump(value: Any) -> Any:
    """Convert a table to JSON data for a digest.

    A key that the first release lacked counts only when it is set. Otherwise adding a key to the
    schema would reopen every finished issue of a sweep.
    """
    if isinstance(value, list):
        return [_dump(item) for item in value]
    if not isinstance(value, Table):
        return to_jsonable_python(value)
    always = _FIRST_KEYS.get(type(value).__name__, "").split()
    return (value.model_extra or {}) | {
        name: _dump(getattr(value, name))
        for name, field in type(value).model_fields.items()
        if name in always or getattr(value, name) != field.default
    }


def build_settings(recipe: Recipe) -> list[BuildSettings]:
    """List the [build] table and each of its eras."""
    return [recipe.build, *recipe.build.eras] if recipe.build else []


def _named_path(word: str) -> Path | None:
    text = split_word(word)[1]
    if not text.startswith("/") or not exists(text):
        return None
    path = Path(os.path.normpath(text))
    # A lone "/" is more often a separator, and the sandbox has its own /dev and /proc.
    is_in_kernel_folder = any(path.is_relative_to(folder) for folder in _KERNEL_FOLDERS)
    is_real_file = not is_in_kernel_folder or path.is_relative_to("/dev/shm")
    return path if is_real_file and path.name else None


def _fingerprint(path: Path) -> object:
    if not path.is_dir():
        return [path.name, _file_fingerprint(path, MOST_BYTES)]
    if any(path.is_relative_to(folder) for folder in _SYSTEM_FOLDERS):
        return [str(path), path.stat().st_mtime_ns]
    entries = list(islice(_walk(path), MOST_ENTRIES))
    files = [entry for entry in entries if not entry.is_dir()]
    # Small files first: scripts are read even when they lie beside a data set.
    allowance = MOST_BYTES if len(entries) < MOST_ENTRIES else 0
    listing = {}
    for size, file in sorted((_size(file), file) for file in files):
        listing[str(file.relative_to(path))] = _file_fingerprint(file, allowance)
        allowance -= size
    return listing


def _walk(root: Path) -> Iterator[Path]:
    """Walk a folder breadth first, so that a truncated listing loses only the deepest files."""
    folders = [root]
    for folder in folders:
        try:
            children = sorted(folder.iterdir())
        except OSError:
            continue
        for child in children:
            if not exists(child) or is_left_out(child):
                continue
            if child.is_dir() and not child.is_symlink():
                folders.append(child)
            yield child


def is_left_out(path: Path) -> bool:
    """Whether an entry of a repro's folder is no part of the repro."""
    if not path.is_dir():
        return path.name == RECIPE_FILE or is_backup(path.name)
    # A cache or a write-up kept beside the recipe would change the digest with every run.
    return is_output_folder(path) or path.name in _TOOLS_FOLDERS


def is_backup(name: str) -> bool:
    """Whether a file is one that an editor or a file manager keeps."""
    return bool(re.fullmatch(r".*(~|\.swp)|\..*\.sw[a-p]|\.#.*|#.*#|\.DS_Store", name))


def is_output_folder(path: Path) -> bool:
    """Whether a folder is a cache or one of bisector's write-ups."""
    return exists(path / "CACHEDIR.TAG") or (
        exists(path / "result.json") and exists(path / "report.md")
    )


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def _file_fingerprint(file: Path, allowance: int) -> object:
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            return "special"
        if status.st_size > allowance:
            return [status.st_size, status.st_mtime_ns]
        return [file_digest(file), bool(status.st_mode & stat.S_IXUSR)]
    except OSError:
        return "unreadable"
