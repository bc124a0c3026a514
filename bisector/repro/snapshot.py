"""Take the user's inputs, once, before anything runs."""

import os
import select
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from bisector import masking
from bisector.context import Context
from bisector.environment.programs import is_shared
from bisector.errors import UsageError
from bisector.git.command import ask
from bisector.recipe.contents import (
    MOST_BYTES,
    is_left_out,
    patch_paths,
    repro_digest,
    repro_paths,
    with_moved_patches,
)
from bisector.recipe.paths import is_compiled
from bisector.recipe.schema import Recipe
from bisector.repro.caller import caller_setup
from bisector.repro.clone import UserFile, is_environment, work_tree
from bisector.repro.copying import (
    Copier,
    entries_of,
    is_installed,
    is_system_file,
    moved_repro,
    mover,
    stays_in_place,
)
from bisector.repro.inputs import Inputs, Reads, shown_for_links, untracked_for, with_inputs
from bisector.repro.programs import find_program, interpreter_of
from bisector.repro.scripts import MOST_HELPERS, find_helpers, named_paths, text_of, words_in
from bisector.store.files import emptied, remove_tree
from bisector.text import format_size

_ATTEMPTS = 3
_IDLE_SECONDS = 2


def take_snapshot(context: Context, recipe: Recipe) -> Recipe:
    """Return the recipe pointed at copies of its inputs, which last until the context closes."""
    folder = context.enter_context(context.cache.slot("workspaces", "repro")) / "snapshot"
    context.callback(remove_tree, folder)
    root, repro, options = emptied(folder) / "root", recipe.repro, context.options
    clone = work_tree(recipe.source.repo)
    caller = caller_setup(clone) if repro.caller_setup else None
    named, patches = _list_named(recipe), patch_paths(recipe)
    lasting = [path for path in named if any(map(path.is_relative_to, options.writable))]
    small = [path for path in named if not (stays_in_place(path) or path in lasting)]
    scripts = [path for path in small if path.is_file() and not is_compiled(path)]
    outside = [file for file in scripts if not (clone and file.resolve().is_relative_to(clone))]
    beside = [path for path in _list_beside(outside, context.cache.root) if path not in named]
    beside = [path for path in beside if not any(map(path.is_relative_to, options.writable))]
    on_path = _list_scripts_in(caller.path) if caller else []
    text = " ".join(map(text_of, [*scripts, *on_path]))
    listed = {script.parent for script in on_path}
    copied = [*small, *beside, *on_path, *patches]
    is_linked = _choose_links(copied, scripts, words_in(text), listed)
    for _ in range(_ATTEMPTS):
        digest = repro_digest(recipe)
        copier = Copier(emptied(root), context.cache.root)
        copier.copy_all(copied, lambda entry: options.unconfined or is_linked(entry))
        # A file that never stops changing, such as a log, gives a digest that no later search has.
        if repro_digest(recipe) == digest:
            break
    files = _copy_untracked(untracked_for(recipe, clone), folder) if caller and clone else []
    for file in copier.copied:
        masking.add_file(
            root / file.relative_to("/"), is_private=file not in on_path and "/." in str(file)
        )
    if caller:
        path = [root / each.relative_to("/") if each in listed else each for each in caller.path]
        caller = replace(caller, path=tuple(path))
    program = find_program(repro.command[0]) if repro.command else None
    in_place = {*named, *copier.linked, *([program] if program else [])} - {*copied, *lasting}
    in_place |= {path for path in lasting if path.suffix in (".sh", ".py") or interpreter_of(path)}
    # A script that names one of them by its full path reads the original.
    in_place |= {path for path in named_paths(text) if any(map(path.is_relative_to, small))}
    unnamed = [file for file in copier.copied if not any(map(file.is_relative_to, small))]
    reads = Reads(
        root,
        [file for file in unnamed if file not in patches],
        files,
        [path for path in in_place if path.is_file() and not is_system_file(path)],
    )
    context.callback(reads.close)
    inputs = Inputs(
        root,
        digest,
        repro,
        clone=clone,
        caller=caller,
        untracked=tuple(files),
        copied=tuple(copied),
        beside=tuple(beside),
        readable=(root, *shown_for_links(files)),
        stdin=_copy_stdin(context, folder) if options.replays_stdin and not repro.manual else None,
        has_stash=bool(clone and ask(clone, "rev-parse", "--verify", "refs/stash")),
        reads=reads,
    )
    moved = recipe.changed(repro=moved_repro(repro, mover(small, root)))
    return with_inputs(with_moved_patches(moved, inputs.copy_of), inputs)


def _choose_links(
    copied: list[Path], scripts: list[Path], words: set[str], on_path: set[Path]
) -> Callable[[Path], bool]:
    """Say which entries around the copies get a link.

    The names in a home folder are private too, so only those in use do. In a work tree none does,
    since its code might stand in for the revision's.
    """
    shared = set(filter(is_shared, {parent for path in copied for parent in path.parents}))
    work_trees = {file.parent for file in scripts if os.path.lexists(file.parent / ".git")}

    def is_linked(entry: Path) -> bool:
        if entry.parent in on_path and os.access(entry, os.X_OK):
            return True
        is_open = entry.parent not in shared or entry.name in words
        return is_open and entry.parent not in work_trees - on_path

    return is_linked


def _list_named(recipe: Recipe) -> list[Path]:
    """List what the repro names, and the scripts and data that the build command does."""
    in_build = named_paths(recipe.build.command or "") if recipe.build else []
    in_build = [path for path in in_build if path.is_file() and os.access(path, os.R_OK)]
    in_build = [path for path in in_build if not is_compiled(path)]
    return sorted({*repro_paths(recipe), *recipe.repro.overlay.values(), *in_build})


def _list_beside(scripts: list[Path], cache_root: Path) -> list[Path]:
    """List what lies beside these scripts.

    That is the rest of a small folder. In a home folder, /tmp or any crowded one, it is only what
    the scripts name.
    """
    found: list[Path] = []
    real = [script.resolve() for script in scripts]
    for folder in dict.fromkeys(script.parent for script in real):
        entries = [entry for entry in entries_of(folder) if not is_left_out(entry)]
        if os.path.lexists(folder / ".git"):  # Its code might stand in for the revision's.
            tracked = ask(folder, "ls-tree", "-z", "--name-only", "HEAD").split("\0")
            entries = [entry for entry in entries if entry.name not in tracked]
        named = find_helpers([script for script in real if script.parent == folder], entries)
        others = [] if is_shared(folder) else [e for e in entries if not e.name.startswith(".")]
        named, others = (
            [e for e in each if not (stays_in_place(e) or cache_root.is_relative_to(e))]
            for each in (named, others)
        )
        named = [entry for entry in named if entry.is_file() or not entry.name.startswith(".")]
        found += [entry for entry in named if _is_small([entry])]
        found += others if _is_small(others) else []
    return [path for path in dict.fromkeys(found) if not (path.is_symlink() or is_shared(path))]


def _is_small(paths: Collection[Path]) -> bool:
    inside = (entry for path in paths for entry in (path, *islice(path.rglob("*"), MOST_HELPERS)))
    entries = list(islice(inside, MOST_HELPERS))
    size = sum(entry.stat().st_size for entry in entries if entry.is_file())
    return len(entries) < MOST_HELPERS and size <= MOST_BYTES // 4


def _list_scripts_in(path: Iterable[Path]) -> list[Path]:
    """List the user's own helpers on PATH. Installed programs work only where they are."""
    scripts = []
    for folder in filter(Path.is_absolute, path):
        is_personal = is_shared(folder.parent) or folder.parent.name == ".local"
        is_foreign = is_installed(folder / "any") and not is_personal
        is_foreign = is_foreign or is_system_file(folder) or is_environment(folder.parent)
        if not (is_foreign or folder.name == "shims" or "node_modules" in folder.parts):
            scripts += [
                file
                for file in entries_of(folder)
                if not file.name.startswith(".") and not file.is_symlink()
                if os.access(file, os.X_OK) and text_of(file) and interpreter_of(file)
            ]
    return scripts


def _copy_untracked(files: list[UserFile], snapshot: Path) -> list[UserFile]:
    kept = []
    for file in files:
        is_settings = file.origin.name.startswith(".") or file.origin.suffix == ".env"
        if is_settings or (file.kind == "copy" and not file.is_dependency):
            masking.add_file(file.origin, is_private=file.is_ignored or is_settings)
        if file.kind == "copy":
            copy = snapshot / "clone" / file.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copy2(file.origin, copy, follow_symlinks=False)
            except FileNotFoundError:  # The user goes on working there.
                continue
            file = replace(file, origin=copy)
        kept.append(file)
    return kept


def _copy_stdin(context: Context, snapshot: Path) -> Path | None:
    """Keep a redirected standard input for every run. An idle pipe is not waited for."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return None
    copy = snapshot / "stdin"
    if stat.S_ISREG(mode):
        # Its position is left alone, since a shell's loop may be reading the same file.
        position = os.lseek(0, 0, os.SEEK_CUR)
        with copy.open("wb") as file:
            while piece := os.pread(0, 1 << 20, position):
                position += file.write(piece)
    elif stat.S_ISFIFO(mode) and select.select([0], [], [], 0)[0]:
        with copy.open("wb") as file:
            while is_ready := bool(select.select([0], [], [], _IDLE_SECONDS)[0]):
                if not file.write(os.read(0, 1 << 20)):
                    break
                if file.tell() > MOST_BYTES:
                    raise UsageError(
                        f"The pipe on standard input gives more than {format_size(MOST_BYTES)}.",
                        "Save what the repro needs, and give it with `< FILE`.",
                    )
        if not is_ready:
            context.progress.warn(
                "The pipe on standard input did not end, so the repro gets no input. "
                "To give it some, save it and use `< FILE`."
            )
            return None
    if not (copy.exists() and copy.stat().st_size):
        return None
    masking.add_file(copy, is_private=False)
    return copy
