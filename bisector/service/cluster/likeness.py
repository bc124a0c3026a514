"""Whether runs on two machines can be compared.

If they could not, a difference between the machines would pass for one between two commits.
"""

from bisector.build.eras import in_eras
from bisector.investigation.machine import machine_of
from bisector.investigation.workshop import Workshop
from bisector.recipe.schema import Recipe
from bisector.repro.runner import environment_of
from bisector.store.files import digest


def tools_of(workshop: Workshop, recipe: Recipe, eras: tuple[int, ...]) -> tuple[str, str]:
    """The key and description of what this machine adds to an observation's key. Installs it."""
    recipe, environments = in_eras(recipe, eras), workshop.environments
    packages = environment_of(recipe, environments, python=False).key
    toolchain = environments.toolchain(recipe.build.conda) if recipe.build else None
    parts = [toolchain.description if toolchain else "", packages and f"packages {packages[:8]}"]
    description = ", ".join(filter(None, [*parts, machine_of([]).system]))
    return digest(packages, toolchain and toolchain.key), description


def machine_kind() -> str:
    machine = machine_of([])
    return f"{machine.cpu}, {machine.system}"
