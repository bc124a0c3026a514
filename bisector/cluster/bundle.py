"""Packs a recipe's local files for a worker, and points the recipe at the unpacked copies."""

import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bisector.builders.command.shell import named_paths
from bisector.cluster.messages import FileBundle
from bisector.errors import MachineError
from bisector.git.remotes import without_credentials
from bisector.recipe.contents import local_paths, repro_paths
from bisector.recipe.decoding import exists
from bisector.recipe.paths import changed
from bisector.recipe.relocation import is_installed, moved_repro, mover
from bisector.recipe.schema import Recipe
from bisector.recipe.variables import passed_variables
from bisector.repro.caller import work_tree
from bisector.repro.ignored import SENT_FOLDER, Extra, ignored_files
from bisector.stopping import check_stop
from bisector.store.files import file_digest, folder_size

_MOST_IGNORED_BYTES = 1 << 30


def for_workers(recipe: Recipe) -> Recipe:
    """Strip a recipe of its releases and repository credentials, which workers never use."""
    source = recipe.source
    redirects = {old: without_credentials(new) for old, new in source.redirects.items()}
    source = changed(source, repo=without_credentials(source.repo), redirects=redirects)
    repro = recipe.repro
    if repro.snapshot:  # The bundle has the user's paths, and the snapshot's content.
        repro = repro.snapshot.original.taken_from(repro.snapshot)
    return changed(recipe, source=source, repro=repro, releases=None)


def pack(recipe: Recipe, file: Path, cache_root: Path) -> FileBundle:
    """Write the recipe's local files to a tar file.

    They keep their relative positions, for scripts that look for files beside themselves.
    """
    named = local_paths(changed(recipe, source=changed(recipe.source, redirects={})))
    in_command = set(repro_paths(recipe)) - set(recipe.repro.files)
    wanted = {path for path in named if not (path in in_command and is_installed(path))}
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
        clone = work_tree(recipe.source.repo) if recipe.repro.caller_setup else None
        for extra in _select_sendable(ignored_files(clone) if clone else []):
            archive.add(extra.origin, f"{SENT_FOLDER}/{extra.name}", filter=normalize)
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

    def moved(paths: list[Path]) -> list[Path]:
        return [Path(move(str(path))) for path in paths]

    def moved_values(variables: dict[str, str]) -> dict[str, str]:
        return {name: move(value) for name, value in variables.items()}

    repro, build = moved_repro(recipe.repro, move).taken_from(None), recipe.build
    if (folder / SENT_FOLDER).is_dir():
        repro = changed(repro, files=[*repro.files, folder / SENT_FOLDER])
    if build:
        eras = [changed(e, patches=moved(e.patches), env=moved_values(e.env)) for e in build.eras]
        env, run_env = moved_values(build.env), moved_values(build.run_env)
        build = changed(build, patches=moved(build.patches), eras=eras, env=env, run_env=run_env)
    return changed(recipe, repro=repro, build=build)


def installed_paths(recipe: Recipe, bundle: FileBundle) -> list[Path]:
    """List the paths that the repro or the build names, and that the worker must have itself."""
    paths = repro_paths(recipe)
    for name, value in passed_variables(recipe.repro.pass_env).items():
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


def _select_sendable(extras: Iterable[Extra]) -> Iterator[Extra]:
    """Choose the git-ignored files to send, up to a total size.

    Virtual environments and absolute links are left out, since they work only on this machine.
    """
    room = _MOST_IGNORED_BYTES
    waiting = sorted(extras, key=lambda extra: extra.name)
    for extra in waiting:
        path = extra.origin
        if extra.children is not None:
            waiting += sorted(extra.children, key=lambda child: child.name)
        elif path.is_symlink():
            if not path.readlink().is_absolute():
                yield extra
        elif not ((path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()):
            size = folder_size(path) if path.is_dir() else path.stat().st_size
            if size <= room:
                room -= size
                yield extra


def _content_of(path: Path, recipe: Recipe) -> Path:
    """Return the snapshot's copy of a path, unless it links to files that are not sent."""
    if snapshot := recipe.repro.snapshot:
        copy = (snapshot.folder / path.relative_to("/")).resolve()
        links = (entry for entry in copy.rglob("*") if entry.is_symlink())
        if copy.exists() and not any(link.readlink().is_absolute() for link in links):
            return copy
    return path.resolve()


def _is_left_out(path: Path, cache_root: Path) -> bool:
    is_output = (path / "result.json").is_file() and (path / "report.md").is_file()
    is_cache = path.resolve() == cache_root or (path / "CACHEDIR.TAG").is_file()
    return is_output or is_cache or path.name in (".git", "__pycache__")
