"""How a target becomes runnable. To add a way, subclass `Builder` and list it below."""

from collections.abc import Iterator

from bisector.builders.base import Builder
from bisector.builders.command.builder import CommandBuilder
from bisector.builders.none import NoBuilder
from bisector.builders.prebuilt import PrebuiltBuilder
from bisector.context import Context
from bisector.recipe.schema import Recipe

_BUILDERS: tuple[type[Builder], ...] = (CommandBuilder, NoBuilder)


def _list_builders() -> Iterator[type[Builder]]:
    yield from _BUILDERS
    # Imported only when no other builder serves, since it takes a tenth of the start-up.
    from bisector.builders.cmake.builder import CMakeBuilder

    yield CMakeBuilder


def builder_kind(recipe: Recipe) -> type[Builder]:
    return next(kind for kind in _list_builders() if kind.serves(recipe))


def builder_for(context: Context, recipe: Recipe) -> Builder:
    """Choose the first builder that serves the recipe's commits. Archives come before it."""
    if recipe.build and recipe.repro.blame_build:  # A slim build would leave out the error.
        recipe = recipe.changed(build=recipe.build.changed(slim=False))
    builder = builder_kind(recipe)(context, recipe)
    if PrebuiltBuilder.serves(recipe):
        builder = PrebuiltBuilder(context, recipe, builder)
    if recipe.repro.install or recipe.search.dependencies:
        from bisector.builders.installing import InstallingBuilder

        builder = InstallingBuilder(context, recipe, builder)
    return builder
