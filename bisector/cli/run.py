"""`bisector run`: one investigation in a terminal."""

import sys
from typing import Annotated

import typer

from bisector.cli import importing
from bisector.cli import options as shared
from bisector.cli.flags import Keys, with_flags
from bisector.cli.options import SEARCH, option
from bisector.text import one_line


@with_flags()
def run(
    keys: Keys,
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND…]", help="The command that shows the bug.", show_default=False
        ),
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    releases_only: shared.ReleasesOnly = False,
    network: shared.Network = False,
    write: shared.Write = None,
    no_sandbox: shared.NoSandbox = False,
    cmake: shared.Cmake = False,
    slim_proof: shared.SlimProof = False,
    confidence: shared.Confidence = 0.99,
    budget: shared.Budget = None,
    max_runs: Annotated[int, option("--max-runs N", SEARCH, "Stop after N runs.", min=1)] = 5000,
    retry_untestable: Annotated[
        bool, option("--retry-untestable", SEARCH, "Retry revisions that could not be tested.")
    ] = False,
    start_over: Annotated[
        bool, option("--start-over", SEARCH, "Permanently ignore earlier runs of this repro.")
    ] = False,
    dry_run: Annotated[
        bool, option("--dry-run", SEARCH, "Show the plan and its cost, and run nothing.")
    ] = False,
    scheduler: shared.Address = None,
    tls_ca_file: shared.TlsCaFile = None,
    tls_cert: shared.TlsCert = None,
    tls_key: shared.TlsKey = None,
    wait_for_workers: shared.WaitForWorkers = None,
    ccache_remote: shared.CcacheRemote = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
) -> None:
    """Find the first bad or first fixed commit, and write it up.

    \b
    Examples:
      bisector run --issue 10994 --releases-only
      bisector run --good v1.0 --bad HEAD -- ./repro.sh
      bisector run --bad HEAD --build make -- ./app --self-test
      bisector run --good v1.0 --bad HEAD --cmake --signature 'heap' -- '$BISECTOR_BUILD/app'
      bisector run --bad v1.0 --good main --pytest tests/test_a.py::test_b --pytest-revision main
    """
    with importing():  # Only now, since --help needs none of them.
        from bisector.cli.choosing import (
            chosen_recipe,
            recipe_path,
            refuse_useless,
            take_up_git_bisect,
        )
        from bisector.cli.searching import exit_status_of, print_plan, run_and_print
        from bisector.cluster import executor_factory
        from bisector.context import Options
        from bisector.store.cache import Cache

    if command:
        keys.setdefault("repro", {})["command"] = command
    options = Options.with_variables(
        confidence=confidence,
        releases_only=releases_only,
        unconfined=no_sandbox,
        network=network,
        replays_stdin=True,
        writable=tuple(write or ()),
        budget=shared.duration("--budget", budget),
        max_runs=max_runs,
        slim_proof=slim_proof,
        retry_untestable=retry_untestable,
        start_over=start_over,
        ccache_remote=ccache_remote,
    )
    path = recipe_path(issue, recipe, recipes)
    if marks := None if path else take_up_git_bisect(keys):
        ends = [f"{marks.terms[0]} {commit[:10]}" for commit in marks.old]
        ends += [f"{marks.terms[1]} {marks.new:.10}", f"{len(marks.skipped)} skipped"]
        print(f"Going on from `git bisect`: {one_line(', '.join(ends), 1000)}.", file=sys.stderr)
    chosen = chosen_recipe(path, keys, cmake=cmake)
    refuse_useless(keys, chosen, options)
    opened = Cache(cache)
    out_folder = opened.out_folder(out)
    if dry_run:
        print_plan(chosen, opened, options, as_json)
        return
    patience = shared.duration("--wait-for-workers", wait_for_workers)
    executor = executor_factory(scheduler, tls_ca_file, tls_cert, tls_key, patience)
    # The write-up shows this command. Repeating it should resume the run, not start over again.
    arguments = [word for word in sys.argv[1:] if word != "--start-over" or not start_over]
    # Under terms such as broken and fixed, only the runs can tell which side has the bug.
    may_swap = bool(marks and marks.terms != ("good", "bad"))
    result = run_and_print(
        chosen, opened, out_folder, options, as_json, arguments, executor, may_swap=may_swap
    )
    raise typer.Exit(exit_status_of(result))
