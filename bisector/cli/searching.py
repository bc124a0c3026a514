"""Runs an investigation in a terminal, and prints its result."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bisector.cli.output import print_json
from bisector.cli.progress import terminal_progress
from bisector.context import Options
from bisector.errors import BisectorError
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
from bisector.text import one_line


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


def print_plan(recipe: Recipe, cache: Cache, options: Options, as_json: bool) -> None:
    plan = plan_of(recipe, cache, options)
    if as_json:
        print_json(asdict(plan))
    else:
        print(table(plan.rows(), limit=1000))
