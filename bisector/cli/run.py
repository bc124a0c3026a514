"""`bisector run`: its options, and how they map to a recipe's keys."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import cluster
from bisector.cli import options as shared


def run(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND…]", help="The command that shows the bug.", show_default=False
        ),
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    repo: shared.Repo = None,
    good: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REV|DATE",
            help="A revision without the bug. It may be the newer end, repeated, or left out.",
        ),
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="REV|DATE", help="A revision with the bug.")
    ] = None,
    path: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="PATH", help="Suspect commits that touch this first."),
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="REV|A..B", help="Never test these revisions.")
    ] = None,
    cherry_pick: Annotated[
        list[str] | None, typer.Option(metavar="REV", help="Apply this commit where it fits.")
    ] = None,
    patch: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Apply this patch where it fits.")
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Let the repro use the network.")
    ] = False,
    write: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="Let the repro write here. That lasts.",
        ),
    ] = None,
    tty: Annotated[bool, typer.Option("--tty", help="Run the repro on a terminal.")] = False,
    parallel: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Test this many revisions at once.")
    ] = None,
    install: Annotated[
        bool, typer.Option("--install", help="Give each revision its own dependencies.")
    ] = False,
    dependencies: Annotated[
        bool, typer.Option("--dependencies", help="Search the dependencies' releases since --good.")
    ] = False,
    junit: Annotated[
        str | None, typer.Option(metavar="PATH", help="The JUnit XML that the command writes.")
    ] = None,
    pypi: Annotated[
        str | None, typer.Option(metavar="NAME", help="Try this package's releases first.")
    ] = None,
    releases_only: shared.ReleasesOnly = False,
    file: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Another file or folder that the repro reads."),
    ] = None,
    pytest: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="A pytest test, file or folder to run.")
    ] = None,
    pytest_revision: Annotated[
        str | None, typer.Option(metavar="REV", help="Take that test from this revision.")
    ] = None,
    signature: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="What the bug prints. May be repeated."),
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="The time limit for one run of the repro.")
    ] = None,
    steady: Annotated[
        bool, typer.Option("--steady", help="The repro is not flaky: run each revision once.")
    ] = False,
    blame_build: Annotated[
        bool,
        typer.Option("--blame-build", help="The bug is that the build fails."),
    ] = False,
    compare_output: Annotated[
        bool,
        typer.Option("--compare-output", help="The output differs from the good end's."),
    ] = False,
    measure: Annotated[
        str | None,
        typer.Option(metavar="wall|cpu|memory", help="A run's time or memory has changed."),
    ] = None,
    measure_output: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="The number that the first group captures has changed."),
    ] = None,
    manual: Annotated[bool, typer.Option("--manual", help="You judge each revision.")] = False,
    hunks: Annotated[
        bool, typer.Option("--hunks", help="Narrow the culprit down to the hunks that matter.")
    ] = False,
    revert: Annotated[
        bool | None,
        typer.Option(
            "--revert/--no-revert",
            help="Test whether reverting the culprit fixes the bad end. By default if cheap.",
        ),
    ] = None,
    env: shared.Env = None,
    clones: shared.Clones = None,
    build: shared.BuildCommand = None,
    build_network: shared.BuildNetwork = False,
    prebuilt: shared.Prebuilt = None,
    cmake: shared.Cmake = False,
    defines: shared.Defines = None,
    target: shared.Targets = None,
    jobs: shared.Jobs = None,
    slim: Annotated[
        bool | None,
        typer.Option(
            "--slim/--no-slim",
            help="Compile only what the repro needs. By default when that should save time.",
        ),
    ] = None,
    slim_proof: shared.SlimProof = False,
    confidence: shared.Confidence = 0.99,
    budget: shared.Budget = None,
    max_runs: Annotated[int, typer.Option(min=1, help="Stop after this many runs.")] = 5000,
    retry_untestable: Annotated[
        bool, typer.Option("--retry-untestable", help="Retry revisions that could not be tested.")
    ] = False,
    start_over: Annotated[
        bool, typer.Option("--start-over", help="Permanently ignore earlier runs of this repro.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its cost, and run nothing.")
    ] = False,
    ccache_remote: shared.CcacheRemote = None,
    scheduler: cluster.Scheduler = None,
    tls_ca_file: cluster.TlsCaFile = None,
    tls_cert: cluster.TlsCert = None,
    tls_key: cluster.TlsKey = None,
    wait_for_workers: cluster.WaitForWorkers = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
    no_sandbox: shared.NoSandbox = False,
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
    from bisector.cli.choosing import Overrides, chosen_recipe, cmake_options
    from bisector.cli.running import exit_status_of, print_plan, run_and_print

    overrides = Overrides(
        source={
            "repo": repo,
            "good": good or None,
            "bad": bad or ("HEAD" if dependencies and not (issue or recipe) else None),
            "skip": skip or None,
            "cherry_pick": cherry_pick or None,
            "patches": patch or None,
            "clones": clones or None,
            "prebuilt": prebuilt,
        },
        repro={
            "command": command or None,
            "signatures": signature or None,
            "timeout": timeout,
            "pytest": pytest or None,
            "junit": junit,
            "install": install or None,
            "tty": tty or None,
            "pytest_revision": pytest_revision,
            "files": file or None,
            "pass_env": env or None,
            "measure": measure,
            "measure_output": measure_output,
            "blame_build": blame_build or None,
            "compare_output": compare_output or None,
            "manual": manual or None,
        },
        build={
            "options": cmake_options(defines),
            "targets": target or None,
            "jobs": jobs,
            "slim": slim,
            "command": build,
            "network": build_network or None,
        },
        releases={"package": pypi},
        paths=path or [],
        search={
            "steady": steady or None,
            "hunks": hunks or None,
            "revert": revert,
            "parallel": parallel,
            "dependencies": dependencies or None,
        },
        cmake=cmake,
    )
    options = shared.search_options(
        confidence=confidence,
        releases_only=releases_only,
        unconfined=no_sandbox,
        network=network,
        writable=tuple(write or ()),
        budget=budget,
        max_runs=max_runs,
        slim_proof=slim_proof,
        retry_untestable=retry_untestable,
        start_over=start_over,
        ccache_remote=ccache_remote,
    )
    chosen = chosen_recipe(issue, recipe, recipes, overrides)
    opened, out_folder = shared.folders(cache, out)
    if dry_run:
        print_plan(chosen, opened, options, as_json)
        return
    executor = cluster.executor_factory(scheduler, tls_ca_file, tls_cert, tls_key, wait_for_workers)
    # The write-up shows this command. Repeating it should resume the run, not start over again.
    arguments = [word for word in sys.argv[1:] if word != "--start-over" or not start_over]
    result = run_and_print(chosen, opened, out_folder, options, as_json, arguments, executor)
    raise typer.Exit(exit_status_of(result))
