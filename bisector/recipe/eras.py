"""Applies the eras (settings for a stretch of history) of a revision to its recipe."""

from collections.abc import Collection

from bisector.environment.conda import package_name
from bisector.recipe.layers import overridden
from bisector.recipe.paths import changed
from bisector.recipe.schema import Recipe


def in_eras(recipe: Recipe, eras: Collection[int]) -> Recipe:
    """Return the recipe with the settings of the eras at these indices merged in."""
    if not recipe.build:
        return recipe
    build, environment = recipe.build, recipe.environment
    for era in (recipe.build.eras[index] for index in sorted(eras)):
        packages = {package_name(spec): spec for spec in [*build.conda, *era.conda]}
        build = changed(
            build,
            conda=list(packages.values()),
            options=overridden(build.options, era.options),
            env=build.env | era.env,
            patches=[*build.patches, *era.patches],
            replacements=[*build.replacements, *era.replacements],
            downloads=build.downloads if era.downloads is None else era.downloads,
            targets=era.targets or build.targets,
        )
        environment = era.environment or environment
    return changed(recipe, build=changed(build, eras=[]), environment=environment)
