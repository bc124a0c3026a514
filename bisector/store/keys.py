"""The keys under which runs and builds are stored.

The arguments of each digest, and their order, are a stored format: changing them would orphan the
runs that users have. Something new may count only when it is in use.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from bisector.store.files import digest


def repro_key(repro: str, unconfined: bool, own_program: str, virtual_env: Path | None) -> str:
    """What all of a repro's runs are filed under. A target and its settings complete their key."""
    key = digest(repro, unconfined, own_program)
    return digest(key, virtual_env) if virtual_env else key


def commit_settings_key(
    build: Sequence[object] | None, packages: str, excluded: list[str], changes: Sequence[str] = ()
) -> str:
    """Changes with all but the commit and the repro that a run on a commit depends on."""
    return digest(build, packages, excluded, *changes)


def release_settings_key(
    packages: str, wheel: str, variables: Mapping[str, str], *own_command: str
) -> str:
    """Changes with all but the repro that a run on a release depends on."""
    return digest(packages, wheel, variables, *own_command)


def build_settings_key(settings: Mapping[str, object], toolchain: str) -> str:
    """Changes with all but the sources that could change what is built."""
    return digest(settings, toolchain)


def run_id(name: str, recipe: Mapping[str, object]) -> str:
    """The ID of a run that has no recipe of its own."""
    return f"{name}-{digest(recipe)[:8]}"
