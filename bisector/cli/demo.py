"""`bisector demo`: a complete bisection of a generated project."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.demo_project import VERSION, write_demo
from bisector.cli.run import run_and_print
from bisector.context import Options
from bisector.errors import UsageError
from bisector.recipe.loading import load_recipe
from bisector.store.cache import Cache


def demo(
    write: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only generate the project and its recipe, in DIR."),
    ] = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Bisect a generated CMake project whose submodule has a planted crash.

    \b
    Examples:
      bisector demo
      bisector demo --write playground
    """
    if write:
        if any((write / name).exists() for name in ("app", "ring", "recipes/demo")):
            raise UsageError(f"{write} already holds a project.", "Give an empty folder.")
        write_demo(write)
        print(f"Written. Now try: bisector run --recipe {shlex.quote(f'{write}/recipes/demo')}")
        return
    opened = Cache(cache)
    out_folder = opened.out_folder(out)
    with opened.entry("downloads", f"demo.{VERSION}", write_demo) as folder:
        print(f"A generated project with a planted crash is in {folder}/app", file=sys.stderr)
        recipe = load_recipe(folder / "recipes/demo")
        options = Options.with_variables(unconfined=no_sandbox)
        result = run_and_print(recipe, opened, out_folder, options, as_json, ["demo"])
    raise typer.Exit(0 if result.state == "answered" else 1)
