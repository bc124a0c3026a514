"""How a target becomes runnable. To add a way, subclass `Builder` and list it below."""

from bisector.builders.base import Builder
from bisector.builders.command.builder import CommandBuilder
from bisector.builders.none import NoBuilder
from bisector.builders.prebuilt import PrebuiltBuilder
from bisector.context import Context
from bisector.recipe.schema import Recipe

_BUILDERS: tuple[type[Builder], ...] = (CommandBuilder, NoBuilder)


def builder_kind(recipe: Recipe) -> type[Builder]:
    if kind := next((kind for kind in _BUILDERS if kind.serves(recipe)), None):
        return kind
    # Imported only when no other builder serves, since it takes a tenth of the start-up.
    from bisector.builders.cmake.builder import CMakeBuilder

    return CMakeBuilder


def builder_for(context: Context, recipe: Recipe) -> Builder:
    """Choose the first builder that serves the recipe's commits. Archives come before it."""
    builder = builder_kind(recipe)(context, recipe)
    if PrebuiltBuilder.serves(recipe):
        builder = PrebuiltBuilder(context, recipe, builder)
    if recipe.repro.install or recipe.search.dependencies:
        from bisector.builders.installing import InstallingBuilder

        builder = InstallingBuilder(context, recipe, builder)
    return builder
