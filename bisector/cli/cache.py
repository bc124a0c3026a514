"""`bisector cache`: what the cache holds, and pruning it."""

from dataclasses import asdict
from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.output import print_json
from bisector.report.terminal import table
from bisector.store import housekeeping
from bisector.store.cache import Cache
from bisector.store.housekeeping import usage_of
from bisector.text import format_size, one_line, parse_size

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def show(
    context: typer.Context, cache: shared.CacheFolder = None, as_json: shared.Json = False
) -> None:
    """Show the cache's size by kind, or prune it.

    \b
    Examples:
      bisector cache
      bisector cache prune --max-size 20G
    """
    if context.invoked_subcommand:
        # `cache --cache DIR prune` must not prune the default cache.
        context.obj = (cache, as_json)
        return

    opened = Cache(cache)
    usage = usage_of(opened)
    size = sum(each.size for each in usage)
    if as_json:
        data = {"format": 1, "path": str(opened.root), "size": size}
        print_json(data | {"kinds": list(map(asdict, usage))})
        return
    rows = [
        (
            each.kind,
            f"{each.entries:,}",
            format_size(each.size),
            "" if each.prunable else "never pruned",
        )
        for each in usage
    ]
    print(f"{one_line(str(opened.root), 4096)}\n")
    print(table([("kind", "entries", "size", ""), *rows, ("all", "", format_size(size), "")]))


@app.command()
def prune(
    context: typer.Context,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Shrink to this size, such as 20G. 0 removes all."),
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Remove what was not used for this long, such as 14d."),
    ] = None,
    cache: shared.CacheFolder = None,
    as_json: shared.Json = False,
) -> None:
    """Free space. Runs that may still count, write-ups and whatever is in use always stay.

    With no option, it removes all builds and checkouts, and whatever was not used for 30 days.
    """
    outer_cache, outer_json = context.obj
    pruned = housekeeping.prune(
        Cache(cache or outer_cache),
        shared.parsed("--max-size", parse_size, max_size),
        shared.duration("--older-than", older_than),
    )
    freed = sum(each.size for each in pruned.removed)
    held = sum(each.size for each in pruned.in_use)
    if as_json or outer_json:
        print_json({"format": 1, "freed": freed, **asdict(pruned)})
        return
    print(f"Freed {format_size(freed)}.")
    if pruned.in_use:
        print(f"Kept {format_size(held)} that a running bisector is using.")
    if pruned.size_left > held:
        print(f"--max-size 0 would free up to {format_size(pruned.size_left - held)} more.")
