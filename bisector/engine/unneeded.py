"""Read back what earlier searches have learned about the sources that a repro does without."""

from bisector.builders import builder_for
from bisector.context import Context
from bisector.engine.observations import ObservationLog
from bisector.probe.checks import check_recipe, repro_key_of
from bisector.recipe.paths import changed
from bisector.recipe.schema import Recipe
from bisector.store.database import Database


def list_unneeded(context: Context, recipe: Recipe) -> list[str]:
    """Return the lines of a `build.unneeded` file, or none. Nothing is fetched or built."""
    source = changed(recipe.source, good=None, bad=None)
    recipe = check_recipe(context, changed(recipe, source=source))
    with Database(context.cache) as database:
        key = repro_key_of(recipe, context.options)
        log = ObservationLog(database, key, retry_untestable=False)
        return builder_for(context, recipe).planner(database, log.repro_key).unneeded()
