"""`bisector report`: render write-ups again from the store."""

from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.output import print_json
from bisector.report.saving import publish, stored_results
from bisector.report.summary import headline
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.text import one_line


def report(
    issues: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID…]", help="By default every stored result.", show_default=False),
    ] = None,
    issue: shared.Issue = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Render stored results again. Runs nothing.

    \b
    Example:
      bisector report 10994 --out site
    """
    opened = Cache(cache)
    folder = opened.out_folder(out)
    wanted = list(issues or ())
    if issue:
        wanted.append(issue)
    with Database(opened) as database:
        results = stored_results(database, wanted)
        for result in results:
            publish(database, result, folder / result.issue)
    if as_json and len(wanted) == 1:
        print_json(results[0].as_data())
    elif as_json:
        print_json([result.as_data() for result in results])
    else:
        for result in results:
            print(one_line(f"{result.issue}: {headline(result)}", 2000))
            print(" ", one_line(str(folder / result.issue / "report.md"), 4096))
