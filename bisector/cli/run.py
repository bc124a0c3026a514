"""`bisector run`: one investigation in a terminal."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import cluster
from bisector.cli import options as shared
from bisector.cli.choosing import Keys, chosen_recipe, recipe_path, take_up_git_bisect, with_flags
from bisector.cli.options import SEARCH, option
from bisector.cli.output import print_json
from bisector.cli.progress import terminal_progress
from bisector.context import Options
from bisector.errors import BisectorError, UsageError
from bisector.investigation import Investigation
from bisector.plan import plan_of
from bisector.probe.executor import ExecutorFactory
from bisector.probe.local import in_process
from bisector.recipe.schema import Recipe
from bisector.report.result import Result
from bisector.report.summary import headline
from bisector.report.terminal import format_answer, format_releases, table
from bisector.store.cache import Cache
from bisector.sweep.activity import Activity
from bisector.text import one_line, parse_duration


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
    scheduler: cluster.Address = None,
    tls_ca_file: cluster.TlsCaFile = None,
    tls_cert: cluster.TlsCert = None,
    tls_key: cluster.TlsKey = None,
    wait_for_workers: cluster.WaitForWorkers = None,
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
    if command:
        keys.setdefault("repro", {})["command"] = command
    options = Options.with_variables(
        confidence=confidence,
        releases_only=releases_only,
        unconfined=no_sandbox,
        network=network,
        replays_stdin=True,
        writable=tuple(write or ()),
        budget=shared.parsed("--budget", parse_duration, budget),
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
    _refuse_useless(keys, chosen, options)
    opened = Cache(cache)
    out_folder = opened.out_folder(out)
    if dry_run:
        plan = plan_of(chosen, opened, options)
        if as_json:
            print_json(asdict(plan))
        else:
            print(table(plan.rows(), limit=1000))
        return
    executor = cluster.executor_factory(scheduler, tls_ca_file, tls_cert, tls_key, wait_for_workers)
    # The write-up shows this command. Repeating it should resume the run, not start over again.
    arguments = [word for word in sys.argv[1:] if word != "--start-over" or not start_over]
    # Under terms such as broken and fixed, only the runs can tell which side has the bug.
    may_swap = bool(marks and marks.terms != ("good", "bad"))
    result = run_and_print(
        chosen, opened, out_folder, options, as_json, arguments, executor, may_swap=may_swap
    )
    raise typer.Exit(exit_status_of(result))


def _refuse_useless(keys: Keys, recipe: Recipe, options: Options) -> None:
    """Refuse an option that the rest of the search would ignore. A recipe may hold such a key."""
    given = {key for table in ("source", "repro", "search") for key in keys.get(table, ())}
    repro, search, has_cmake = (
        recipe.repro,
        recipe.search,
        recipe.build and not recipe.build.selected,
    )
    useless = {
        "--blame-build runs no repro": repro.blame_build and given & {"command", "pytest"},
        "--blame-build uses no --prebuilt archive": repro.blame_build and "prebuilt" in given,
        "With --manual you judge, and no --signature does": repro.manual and "signatures" in given,
        "--slim-proof is for builds with CMake": options.slim_proof and not has_cmake,
        "--releases-only names no commit, which --hunks and --revert need": options.releases_only
        and ("hunks" in given or ("revert" in given and search.revert)),
    }
    for reason, applies in useless.items():
        if applies:
            raise UsageError(f"{reason}.", "Leave out the option that is of no use.")


def run_and_print(
    recipe: Recipe,
    cache: Cache,
    out: Path,
    options: Options,
    as_json: bool,
    arguments: Sequence[str],
    executor: ExecutorFactory = in_process,
    *,
    may_swap: bool = False,
) -> Result:
    """Run an investigation and print its result, even after an error or an interrupt."""
    has_shown_releases = False

    def show_releases(result: Result) -> None:
        nonlocal has_shown_releases
        if not (recipe.source.bad or any(row.verdict == "bad" for row in result.releases)):
            return  # No search follows, so the answer comes at once.
        has_shown_releases = True
        so_far = result.model_copy(update={"releases_only": True, "state": "answered"})
        text = f"\n{format_releases(result)}\n\n{headline(so_far)}\n"
        print(text, file=sys.stderr if as_json else sys.stdout, flush=True)

    investigation = failure = None
    try:
        with terminal_progress() as terminal, Activity(cache, terminal, is_sweep=False) as progress:
            progress.set_issue(recipe.issue)
            start = partial(
                Investigation,
                cache=cache,
                out=out,
                options=options,
                progress=progress,
                command=["bisector", *arguments],
                executor=executor,
                on_releases=show_releases,
            )
            result = (investigation := start(recipe)).run()
            is_reversed = result.findings[0].status == "not-reproduced" and any(
                each.bugs for each in result.evidence
            )
            if not (may_swap and is_reversed and (source := recipe.source).good):
                return result
            progress.say("It is the older side that fails, so the search is for the fix.")
            source = source.changed(good=source.bad, bad=source.good_ends[0])
            return (investigation := start(recipe.changed(source=source))).run()
    except BisectorError as error:
        failure = str(error)
        raise
    finally:
        if investigation and investigation.result and investigation.written_to:
            result, folder = investigation.result, investigation.written_to
            if as_json:
                print_json(result.for_others().as_data())
                print(one_line(headline(result), 2000), file=sys.stderr)
                print(one_line(f"See {folder}", 4096), file=sys.stderr)
            else:
                with_releases = not has_shown_releases
                print(format_answer(result, folder, with_releases=with_releases, error=failure))


def exit_status_of(result: Result) -> int:
    """Return 0 if the investigation has an answer, and 1 if it is inconclusive."""
    if result.state == "answered":
        return 0
    # If the budget ran out during the search for hunks, the commit has still been found.
    reached_hunks = any(finding.reduction for finding in result.findings)
    names_commits = all(finding.status != "range" for finding in result.findings)
    return 0 if reached_hunks and names_commits else 1
