"""Take a recipe's local files to a worker, and point the recipe at the copies."""

import re
import tarfile
from collections.abc import Callable
from pathlib import Path

from bisector.errors import MachineError
from bisector.history.remotes import without_credentials
from bisector.recipe.anchoring import changed
from bisector.recipe.contents import local_paths, repro_paths
from bisector.recipe.schema import Recipe
from bisector.service.cluster.messages import Parcel
from bisector.stopping import check_stop
from bisector.store.files import file_digest

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/nix")


def for_workers(recipe: Recipe) -> Recipe:
    """Workers try no releases and contact no repository, so they get no credentials for one."""
    source = recipe.source
    redirects = {old: without_credentials(new) for old, new in source.redirects.items()}
    source = changed(source, repo=without_credentials(source.repo), redirects=redirects)
    return changed(recipe, source=source, releases=None)


def pack(recipe: Recipe, file: Path, cache_root: Path) -> Parcel:
    """Paths keep their places relative to each other, for scripts that look beside themselves."""
    named = local_paths(changed(recipe, source=changed(recipe.source, redirects={})))
    by_the_way = set(repro_paths(recipe)) - set(recipe.repro.files)
    wanted = {path for path in named if not (path in by_the_way and _is_installed(path))}
    paths = sorted(path for path in wanted if wanted.isdisjoint(path.parents))

    def kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        check_stop()
        path = Path("/", member.name)
        if member.isdev() or (path not in paths and _is_left_out(path, cache_root)):
            return None
        # The same content makes the same parcel, which a worker then has already.
        member.mtime, member.uid, member.gid, member.uname, member.gname = 1 << 30, 0, 0, "", ""
        return member

    with tarfile.open(file, "w") as archive:
        for path in paths:
            archive.add(path.resolve(), str(path.relative_to("/")), filter=kept)
    return Parcel(file_digest(file), tuple(paths))


def unpack(file: Path, folder: Path) -> None:
    with tarfile.open(file) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # From Python 3.11.4.
        archive.extractall(folder)


def relocated(recipe: Recipe, parcel: Parcel, folder: Path) -> Recipe:
    """The recipe as it reads where the parcel was unpacked in `folder`."""
    move = _mover(parcel, folder)

    def moved(paths: list[Path]) -> list[Path]:
        return [Path(move(str(path))) for path in paths]

    repro, build = recipe.repro, recipe.build
    repro = changed(
        repro,
        command=list(map(move, repro.command)),
        prepare=list(map(move, repro.prepare)),
        pytest=repro.pytest and move(repro.pytest),
        env={name: move(value) for name, value in repro.env.items()},
        files=moved(repro.files),
        overlay={name: Path(move(str(file))) for name, file in repro.overlay.items()},
    )
    if build:
        eras = [changed(era, patches=moved(era.patches)) for era in build.eras]
        run_env = {name: move(value) for name, value in build.run_env.items()}
        build = changed(build, patches=moved(build.patches), eras=eras, run_env=run_env)
    return changed(recipe, repro=repro, build=build)


def installed_paths(recipe: Recipe, parcel: Parcel) -> list[Path]:
    """What the repro names and the parcel leaves to the worker's own installation."""
    return [p for p in repro_paths(recipe) if not any(map(p.is_relative_to, parcel.paths))]


def check_installed(paths: list[Path]) -> None:
    """Or the repro would fail for want of one, and that could pass for the bug."""
    for path in paths:
        if not path.exists():
            raise MachineError(
                f"It lacks {path}, which the repro names.",
                "Install that there, or name the package in the recipe's [environment].",
            )


def _mover(parcel: Parcel, folder: Path) -> Callable[[str], str]:
    if not parcel.paths:
        return str
    any_path = "|".join(re.escape(str(path)) for path in parcel.paths)
    # A whole path or its start, also after -I or within a script for `sh -c`.
    pattern = re.compile(rf"(?<![\w./~}})-])(-[A-Za-z])?({any_path})(?![\w.+-])")
    return lambda text: pattern.sub(lambda found: f"{found[1] or ''}{folder}{found[2]}", text)


def _is_installed(path: Path) -> bool:
    """The system's files, and programs that would not run away from their libraries."""
    has_libraries = path.parent.name == "bin" and (path.parent.parent / "lib").is_dir()
    return has_libraries or any(map(path.is_relative_to, _SYSTEM_FOLDERS))


def _is_left_out(path: Path, cache_root: Path) -> bool:
    is_output = (path / "result.json").is_file() and (path / "report.md").is_file()
    is_cache = path.resolve() == cache_root or (path / "CACHEDIR.TAG").is_file()
    return is_output or is_cache or path.name in (".git", "__pycache__")
