"""Point a recipe at copies of its files, in a folder that mirrors the file system's root."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from bisector.recipe.paths import changed
from bisector.recipe.schema import Repro

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/nix")


def mover(paths: Sequence[Path], folder: Path) -> Callable[[str], str]:
    """Return a function that puts `folder` before each of these paths in a text."""
    if not paths:
        return str
    any_path = "|".join(re.escape(str(path)) for path in paths)
    # A whole path or its start, also after -I or within a script for `sh -c`.
    pattern = re.compile(rf"(?<![\w./~}})-])(-[A-Za-z])?({any_path})(?![\w.+-])")
    return lambda text: pattern.sub(lambda found: f"{found[1] or ''}{folder}{found[2]}", text)


def moved_repro(repro: Repro, move: Callable[[str], str]) -> Repro:
    """Return the repro with `move` applied to every value that may hold a path."""
    return changed(
        repro,
        command=list(map(move, repro.command)),
        prepare=list(map(move, repro.prepare)),
        pytest=list(map(move, repro.pytest)),
        env={name: move(value) for name, value in repro.env.items()},
        pass_env=list(map(move, repro.pass_env)),
        files=[Path(move(str(path))) for path in repro.files],
        overlay={name: Path(move(str(file))) for name, file in repro.overlay.items()},
    )


def is_installed(path: Path) -> bool:
    """Whether a path is a system file, or a program that needs the libraries beside it."""
    has_libraries = path.parent.name == "bin" and (path.parent.parent / "lib").is_dir()
    return has_libraries or any(map(path.is_relative_to, _SYSTEM_FOLDERS))
