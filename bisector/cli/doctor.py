"""`bisector doctor`: check that this machine can run a bisection."""

from dataclasses import asdict

import typer

from bisector.cli import options as shared
from bisector.cli.output import print_json
from bisector.probe.machine import examine
from bisector.report.terminal import table
from bisector.store.cache import Cache


def doctor(cache: shared.CacheFolder = None, as_json: shared.Json = False) -> None:
    """Check the tools, the sandbox, the disk and the memory, and say how to fix each fault.

    \b
    Example:
      bisector doctor --cache /data/bisector
    """
    checks = examine(Cache(cache))
    if as_json:
        print_json({"format": 1, "checks": list(map(asdict, checks))})
    else:
        rows: list[tuple[str, str, str]] = []
        for check in checks:
            rows.append((check.state, check.name, check.found))
            if check.cure:
                rows.append(("", "", f"→ {check.cure}"))
        print(table(rows, limit=400))
    raise typer.Exit(3 if any(check.state == "fault" for check in checks) else 0)
