"""The one function of the public API."""

import os
from pathlib import Path
from typing import Any

from bisector.cluster import executor_factory
from bisector.context import Options
from bisector.investigation import Investigation
from bisector.progress import Progress
from bisector.recipe.loading import load_recipe
from bisector.store.cache import Cache


def investigate(
    recipe: str | os.PathLike[str],
    *,
    cache: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    confidence: float = 0.99,
    releases_only: bool = False,
    budget: float | None = None,
) -> dict[str, Any]:
    """Do as `bisector run --recipe` does, and return what `--json` prints. `budget` is in seconds.

    Raises UsageError for a bad recipe, and MachineError when the machine or the network fails.
    """
    opened = Cache(Path(cache) if cache else None)
    options = Options.with_variables(
        confidence=confidence, releases_only=releases_only, budget=budget
    )
    folder = opened.out_folder(Path(out) if out else None)
    executor = executor_factory(os.environ.get("BISECTOR_SCHEDULER") or None)
    loaded = load_recipe(Path(recipe))
    investigation = Investigation(loaded, opened, folder, options, Progress(), executor=executor)
    return investigation.run().for_others().as_data()
