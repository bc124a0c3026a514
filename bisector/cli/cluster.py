"""The options that send probes to a cluster."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisector.cli.options import parsed
from bisector.errors import UsageError

if TYPE_CHECKING:
    from bisector.probe.executor import ExecutorFactory

Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        envvar="BISECTOR_SCHEDULER",
        help="Send probes to the workers of this Dask scheduler.",
    ),
]
TlsCaFile = Annotated[
    Path | None,
    typer.Option("--tls-ca-file", metavar="PEM", help="The cluster's certificate authority."),
]
TlsCert = Annotated[
    Path | None, typer.Option("--tls-cert", metavar="PEM", help="This machine's certificate.")
]
TlsKey = Annotated[
    Path | None, typer.Option("--tls-key", metavar="PEM", help="The certificate's private key.")
]
WaitForWorkers = Annotated[
    str | None,
    typer.Option(
        "--wait-for-workers",
        metavar="TIME",
        help="How long to wait while the cluster has no worker. By default 1m.",
    ),
]


def executor_factory(
    address: str | None,
    ca_file: Path | None,
    certificate: Path | None,
    key: Path | None,
    wait_for_workers: str | None,
) -> "ExecutorFactory | None":
    """Return a factory for the cluster's executor, or None to run probes in this process."""
    if address is None:
        if ca_file or certificate or key or wait_for_workers:
            raise UsageError(
                "The --tls options and --wait-for-workers are for a cluster.",
                "Give --scheduler as well, or leave them out.",
            )
        return None
    from bisector.cluster import address as addresses
    from bisector.text import parse_duration

    patience = parsed("--wait-for-workers", parse_duration, wait_for_workers)
    scheduler = addresses.Scheduler(
        address, ca_file, certificate, key, patience or addresses.DEFAULT_PATIENCE
    )
    from bisector.cluster.executor import on_cluster

    return partial(on_cluster, scheduler)
