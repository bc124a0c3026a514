"""`bisector status`: what is done, running and left."""

import os
import time

from bisector.cli import options as shared
from bisector.cli.output import print_json
from bisector.progress import Narrowed
from bisector.recipe.suite import suite_folder
from bisector.report.index import IndexRow
from bisector.report.terminal import describe_search, table
from bisector.store.cache import Cache
from bisector.sweep.activity import ActivityRecord
from bisector.sweep.status import Overview, status_of
from bisector.text import count, format_duration, one_line


def status(
    recipes: shared.Recipes = None,
    cache: shared.CacheFolder = None,
    as_json: shared.Json = False,
) -> None:
    """Show what is done, running and left, of sweeps and of plain runs.

    With --recipes, recipes that no sweep has seen yet are listed too.
    """
    opened = Cache(cache)
    is_named = recipes or os.environ.get("BISECTOR_RECIPES")
    found = status_of(opened, suite_folder(recipes) if is_named else None)
    if as_json:
        print_json(_as_json(found))
    elif found.done or found.running or found.left or found.sweeps:
        print(_as_text(found))
    else:
        print(f"Nothing has run with the cache {one_line(str(opened.root), 4096)} yet.")


def _as_json(found: Overview) -> dict[str, object]:
    return {
        "format": 1,
        "sweeps": found.sweeps,
        "unposted": found.unposted,
        "done": [row.model_dump() for row in found.done],
        "running": [
            row.model_dump() | {"progress": note.model_dump(exclude={"issue", "is_sweep"})}
            for row, note in found.running
        ],
        "left": [row.model_dump() for row in found.left],
    }


def _as_text(found: Overview) -> str:
    rows = [
        *((row.issue, "done", _describe(row)) for row in found.done),
        *((row.issue, "running", _describe_progress(note)) for row, note in found.running),
        *((row.issue, "left", _describe(row)) for row in found.left),
    ]
    total = f"{len(found.done)} done, {len(found.running)} running, {len(found.left)} left."
    if found.sweeps:
        total += f" {count(found.sweeps, 'sweep')} under way."
    if found.unposted:
        total += f" Not yet posted to the webhook: {count(found.unposted, 'change')}."
    return f"{table(rows, limit=200)}\n\n{total}".lstrip()


def _describe(row: IndexRow) -> str:
    if row.state == "not-started":
        return "Not started."
    return row.headline if row.state == "answered" else f"{row.state.title()}: {row.headline}"


def _describe_progress(note: ActivityRecord) -> str:
    parts = [f"{note.doing} ({note.done} of {note.total})" if note.total else note.doing]
    if note.commits_left is not None:
        parts.append(
            describe_search(Narrowed(note.commits_left, note.confidence, note.seconds_left))
        )
    return "; ".join([*parts, f"{format_duration(max(time.time() - note.started_at, 0))} so far"])
