"""The messages between a coordinator and a worker, and what must be equal on both."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from bisector import __version__
from bisector.builders.ccache import describe_compiler
from bisector.context import Context, Options
from bisector.probe.executor import Probe
from bisector.probe.machine import describe_hardware
from bisector.recipe.layers import in_eras
from bisector.recipe.schema import Recipe
from bisector.repro.programs import environment_of
from bisector.store.files import digest

PROGRESS_TOPIC = "bisector"
"""The Dask event topic on which workers report progress."""


@cache
def versions() -> str:
    """Describe the versions that must be equal before either side unpickles a message."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"bisector {__version__}, Dask {metadata.version('distributed')} and Python {python}"


@dataclass(frozen=True)
class FileBundle:
    """A tar file of the recipe's local files."""

    key: str
    paths: tuple[Path, ...]


@dataclass(frozen=True)
class History:
    """One of the coordinator's mirrors."""

    key: str
    url: str
    object_format: str
    refs: str
    """A digest of the mirror's refs."""


@dataclass(frozen=True)
class Order:
    """Everything that a worker needs for one probe, so that it need not remember anything."""

    run: str
    recipe: Recipe
    options: Options
    bundle: FileBundle
    installed: list[Path]
    """The paths that the repro or the build names, and that the worker must have installed."""
    commits: dict[str, History]
    """Every commit to check out, in the repository and its submodules, and where it is."""
    tools: tuple[str, str]
    """The key and description of the coordinator's tools, which the worker's must match."""
    probe: Probe


@dataclass(frozen=True)
class Prepare:
    """Asks a worker to get ready. It answers with Lacking, or with its machine fingerprint."""

    order: Order


@dataclass(frozen=True)
class Lacking:
    """What a worker must be sent before it can run a probe."""

    bundle: bool
    histories: dict[History, list[str]]
    """Each incomplete history, with the tips that the worker already has."""


@dataclass(frozen=True)
class Piece:
    """Part of a file."""

    file: str
    offset: int
    data: bytes


@dataclass(frozen=True)
class Unpack:
    """Asks a worker to unpack the file bundle whose pieces it has received."""

    file: str
    bundle: FileBundle


@dataclass(frozen=True)
class Extend:
    """Asks a worker to add a received pack to a history, which then has these refs."""

    file: str
    history: History
    refs: str
    shallow: str


@dataclass(frozen=True)
class CarryOut:
    """Asks a worker to run a probe. It answers with Probed."""

    order: Order


@dataclass(frozen=True)
class EndOfRun:
    """Tells a worker to release what it holds for a run."""

    run: str


def identify_tools(context: Context, recipe: Recipe, eras: tuple[int, ...]) -> tuple[str, str]:
    """Install the recipe's tools and packages, and return their key and a description."""
    recipe, environments = in_eras(recipe, eras), context.environments
    packages = environment_of(recipe, environments, python=False).key
    key, tools = None, ""
    if recipe.build and recipe.build.command:  # It may need no compiler, so none is installed.
        conda = environments.get(recipe.build.conda)
        tools = describe_compiler(conda)
        key = digest(conda.key, tools)
    elif recipe.build:
        toolchain = environments.toolchain(recipe.build.conda)
        key, tools = toolchain.key, toolchain.description
    parts = [tools, packages and f"packages {packages[:8]}"]
    description = ", ".join(filter(None, [*parts, describe_hardware()[1]]))
    return digest(packages, key), description


def machine_fingerprint() -> str:
    """Describe this machine's CPU model and system."""
    return ", ".join(describe_hardware())
