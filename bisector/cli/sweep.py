"""`bisector sweep`: the scheduled job."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.options import option
from bisector.cli.output import print_json
from bisector.cli.progress import terminal_progress
from bisector.cluster import executor_factory
from bisector.context import Options
from bisector.git.remotes import located
from bisector.recipe.suite import whole_suite
from bisector.store.cache import Cache
from bisector.sweep import sweep as service
from bisector.sweep.news import Webhook
from bisector.sweep.sweep import SweepOutcome
from bisector.text import count, one_line


def sweep(
    recipes: shared.Recipes = None,
    budget: shared.Budget = "6h",
    issue_budget: Annotated[
        str | None,
        option("--issue-budget TIME", shared.SEARCH, "The most time that one issue may take."),
    ] = None,
    only: Annotated[
        list[str] | None,
        option("--only ID", shared.RECIPE, "Work on this recipe alone. May be repeated."),
    ] = None,
    releases_only: shared.ReleasesOnly = False,
    repo: Annotated[
        str | None, option("--repo PATH_OR_URL", shared.ENDS, "Search this repository instead.")
    ] = None,
    webhook: Annotated[
        str | None,
        option(
            "--webhook URL", shared.OUTPUT, "Post each change to it.", envvar="BISECTOR_WEBHOOK"
        ),
    ] = None,
    confidence: shared.Confidence = 0.99,
    slim_proof: shared.SlimProof = False,
    ccache_remote: shared.CcacheRemote = None,
    scheduler: shared.Address = None,
    tls_ca_file: shared.TlsCaFile = None,
    tls_cert: shared.TlsCert = None,
    tls_key: shared.TlsKey = None,
    wait_for_workers: shared.WaitForWorkers = None,
    cache: shared.CacheFolder = None,
    out: shared.Out = None,
    as_json: shared.Json = False,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Bring every recipe up to date, cheapest answers first, and write an index.

    \b
    Examples:
      bisector sweep --releases-only
      bisector sweep --recipes recipes --budget 2h --out site
    """
    scope = service.Scope(
        suite=whole_suite(recipes).resolve(),
        only=only or (),
        repo=None if repo is None else located(repo),
        budget=shared.duration("--budget", budget) or service.DEFAULT_BUDGET,
        issue_budget=shared.duration("--issue-budget", issue_budget),
    )
    options = Options.with_variables(
        confidence=confidence,
        releases_only=releases_only,
        unconfined=no_sandbox,
        slim_proof=slim_proof,
        ccache_remote=ccache_remote,
    )
    patience = shared.duration("--wait-for-workers", wait_for_workers)
    executor = executor_factory(scheduler, tls_ca_file, tls_cert, tls_key, patience)
    hook = Webhook(webhook) if webhook else None
    opened = Cache(cache)
    out_folder = opened.out_folder(out)
    with terminal_progress() as progress:
        outcome = service.sweep(
            scope, opened, out_folder, options, progress, webhook=hook, executor=executor
        )
    if as_json:
        print_json(_as_json(outcome, out_folder))
    else:
        print(_as_text(outcome, out_folder))
    raise typer.Exit(outcome.exit_status)


def _as_json(outcome: SweepOutcome, out: Path) -> dict[str, object]:
    return {
        "format": 1,
        "changes": [change.as_json() for change in outcome.changes],
        "worked_on": outcome.worked_on,
        "unposted": outcome.unposted,
        "index": str(out / "index.html"),
        "issues": [row.model_dump() for row in outcome.rows],
    }


def _as_text(outcome: SweepOutcome, out: Path) -> str:
    lines = ["Nothing changed since the last sweep."]
    if outcome.changes:
        lines = ["Changed since the last sweep:", *(f"  {each.text}" for each in outcome.changes)]
    states = Counter(row.state.replace("-", " ") for row in outcome.rows)
    tally = ", ".join(f"{number} {state}" for state, number in states.items())
    lines.append(f"{count(len(outcome.rows), 'issue')}: {tally}.")
    if outcome.unposted:
        lines.append(f"Not yet posted to the webhook: {count(outcome.unposted, 'change')}.")
    if outcome.exit_status == 130:
        lines.append("Interrupted. The next sweep goes on from here.")
    lines.append(f"Index: {one_line(str(out / 'index.html'), 4096)}")
    return "\n".join(lines)
