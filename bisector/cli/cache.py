"""`bisector cache`: what the cache holds, and pruning it."""

from typing import Annotated

import typer

from bisector.cli import options as shared

cache_app = typer.Typer(rich_markup_mode=None)


@cache_app.callback(invoke_without_command=True)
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
    import json
    from dataclasses import asdict

    from bisector.cli.answers import table
    from bisector.store.cache import Cache
    from bisector.store.housekeeping import usage_of
    from bisector.text import format_size, one_line

    opened = Cache(cache)
    usage = usage_of(opened)
    size = sum(each.size for each in usage)
    if as_json:
        data = {"format": 1, "path": str(opened.root), "size": size}
        print(json.dumps(data | {"kinds": list(map(asdict, usage))}, indent=2))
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


@cache_app.command()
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
    """Free space. Observations, write-ups and whatever is in use always stay.

    With no option, it removes all builds and checkouts, and whatever was not used for 30 days.
    """
    import json
    from dataclasses import asdict

    from bisector.store import housekeeping
    from bisector.store.cache import Cache
    from bisector.text import format_size, parse_duration, parse_size

    outer_cache, outer_json = context.obj
    pruned = housekeeping.prune(
        Cache(cache or outer_cache),
        shared.parsed("--max-size", parse_size, max_size),
        shared.parsed("--older-than", parse_duration, older_than),
    )
    freed = sum(each.size for each in pruned.removed)
    held = sum(each.size for each in pruned.in_use)
    if as_json or outer_json:
        print(json.dumps({"format": 1, "freed": freed, **asdict(pruned)}, indent=2))
        return
    print(f"Freed {format_size(freed)}.")
    if pruned.in_use:
        print(f"Kept {format_size(held)} that a running bisector is using.")
    if pruned.size_left > held:
        print(f"--max-size 0 would free up to {format_size(pruned.size_left - held)} more.")
