"""Packs a recipe's local files for a worker, and points the recipe at the unpacked copies."""

import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.errors import MachineError
from bisector.git.remotes import without_credentials
from bisector.recipe.contents import is_output_folder, local_paths, repro_paths, with_moved_patches
from bisector.recipe.decoding import exists
from bisector.recipe.schema import Recipe
from bisector.repro.clone import UserFile, files_in, is_environment
from bisector.repro.copying import is_installed, moved_repro, mover
from bisector.repro.inputs import inputs_in_place, inputs_of, with_inputs
from bisector.repro.scripts import named_paths
from bisector.stopping import check_stop
from bisector.store.files import file_digest, folder_size

_MOST_IGNORED_BYTES = 1 << 30
_UNTRACKED, _STDIN = ".untracked-files", ".standard-input"


@dataclass(frozen=True)
class FileBundle:
    """A tar file of the recipe's local files."""

    key: str
    paths: tuple[Path, ...]


def for_workers(recipe: Recipe) -> Recipe:
    """Strip a recipe of its releases and repository credentials, which workers never use."""
    source = recipe.source
    redirects = {old: without_credentials(new) for old, new in source.redirects.items()}
    source = source.changed(repo=without_credentials(source.repo), redirects=redirects)
    repro = recipe.repro
    if repro.snapshot:  # The bundle has the user's paths, and the snapshot's content.
        repro = repro.snapshot.original.taken_from(repro.snapshot)
    return recipe.changed(source=source, repro=repro, releases=None)


def pack(recipe: Recipe, file: Path, cache_root: Path) -> FileBundle:
    """Write the recipe's local files to a tar file.

    They keep their relative positions, for scripts that look for files beside themselves.
    """
    named = local_paths(recipe.changed(source=recipe.source.changed(redirects={})))
    in_command = set(repro_paths(recipe)) - set(recipe.repro.files)
    wanted = {path for path in named if not (path in in_command and is_installed(path))}
    inputs = inputs_of(recipe)
    wanted.update(inputs.beside)
    paths = sorted(path for path in wanted if wanted.isdisjoint(path.parents))

    def normalize(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        check_stop()
        path = Path("/", member.name)
        if member.isdev() or (path not in paths and _is_left_out(path, cache_root)):
            return None
        # Without times and owners, equal content gives an equal bundle, which is not sent twice.
        member.mtime = 1 << 30
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(file, "w") as archive:
        for path in paths:
            content = _content_of(path, recipe)
            archive.add(content, str(path.relative_to("/")), filter=normalize)
        for each in _select_sendable(inputs.untracked):
            name, is_whole = f"{_UNTRACKED}/{each.name}", each.kind != "folder"
            archive.add(each.origin, name, recursive=is_whole, filter=normalize)
        if inputs.stdin:
            archive.add(inputs.stdin, _STDIN, filter=normalize)
    return FileBundle(file_digest(file), tuple(paths))


def unpack(file: Path, folder: Path) -> None:
    with tarfile.open(file) as archive:
        archive.extractall(folder, filter=_keep_inside)


def _keep_inside(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """A link may point at what the worker has installed. Nothing is written through one."""
    check = tarfile.tar_filter if member.issym() else tarfile.data_filter
    return check(member, folder)


def relocated(recipe: Recipe, bundle: FileBundle, folder: Path) -> Recipe:
    """Return the recipe with its paths pointing into `folder`, where the bundle was unpacked."""
    move = mover(bundle.paths, folder)

    def moved_values(variables: dict[str, str]) -> dict[str, str]:
        return {name: move(value) for name, value in variables.items()}

    repro, build = moved_repro(recipe.repro, move).taken_from(None), recipe.build
    if build:
        eras = [era.changed(env=moved_values(era.env)) for era in build.eras]
        env, run_env = moved_values(build.env), moved_values(build.run_env)
        build = build.changed(eras=eras, env=env, run_env=run_env)
    recipe = recipe.changed(repro=repro, build=build)
    recipe = with_moved_patches(recipe, lambda patch: Path(move(str(patch))))
    files = files_in(folder / _UNTRACKED) if (folder / _UNTRACKED).is_dir() else []
    stdin = folder / _STDIN if (folder / _STDIN).exists() else None
    inputs = replace(inputs_in_place(recipe, files), readable=(folder,), stdin=stdin)
    return with_inputs(recipe, inputs)


def installed_paths(recipe: Recipe, bundle: FileBundle) -> list[Path]:
    """List the paths that the repro or the build names, and that the worker must have itself."""
    paths = repro_paths(recipe)
    for name, value in recipe.repro.passed_variables.items():
        folders = value.split(":") if name.endswith("PATH") else []
        paths += [Path(folder) for folder in folders if folder.startswith("/") and exists(folder)]
    paths = [path for path in paths if not any(map(path.is_relative_to, bundle.paths))]
    return [*paths, *named_paths(recipe.build.command or "")] if recipe.build else paths


def check_installed(paths: list[Path]) -> None:
    """Raise MachineError if a path is missing: a run would differ, and look like the bug."""
    for path in paths:
        if not path.exists():
            raise MachineError(
                f"It lacks {path}, which the repro or the build names.",
                "Install that there, or name the package in the recipe's [environment].",
            )


def _select_sendable(files: Iterable[UserFile]) -> Iterator[UserFile]:
    """Choose the untracked files to send, up to a total size, and the outermost first.

    Virtual environments and absolute links are left out, since they work only on this machine.
    """
    room = _MOST_IGNORED_BYTES
    for file in sorted(files, key=lambda file: len(file.name.parts)):
        path = file.origin
        if file.kind == "folder" or path.is_symlink():
            if file.kind == "folder" or not path.readlink().is_absolute():
                yield file
        elif not is_environment(path):
            size = folder_size(path) if path.is_dir() else path.stat().st_size
            if size <= room:
                room -= size
                yield file


def _content_of(path: Path, recipe: Recipe) -> Path:
    """Return the snapshot's copy of a path, unless it links to files that are not sent."""
    if snapshot := recipe.repro.snapshot:
        copy = (snapshot.folder / path.relative_to("/")).resolve()
        links = (entry for entry in copy.rglob("*") if entry.is_symlink())
        if copy.exists() and not any(link.readlink().is_absolute() for link in links):
            return copy
    return path.resolve()


def _is_left_out(path: Path, cache_root: Path) -> bool:
    is_ours = is_output_folder(path) or path.resolve() == cache_root
    return is_ours or path.name in (".git", "__pycache__")
