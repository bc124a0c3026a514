"""The options that send probes to a cluster."""

from functools import partial
from pathlib import Path
from typing import Annotated

from bisector.cli.options import CLUSTER, option, parsed
from bisector.cluster.address import DEFAULT_PATIENCE, Scheduler
from bisector.errors import UsageError
from bisector.probe.executor import ExecutorFactory
from bisector.probe.local import in_process
from bisector.text import parse_duration

Address = Annotated[
    str | None,
    option(
        "--scheduler ADDRESS",
        CLUSTER,
        "Send probes to the workers of this Dask scheduler.",
        envvar="BISECTOR_SCHEDULER",
    ),
]
TlsCaFile = Annotated[
    Path | None, option("--tls-ca-file PEM", CLUSTER, "The cluster's certificate authority.")
]
TlsCert = Annotated[Path | None, option("--tls-cert PEM", CLUSTER, "This machine's certificate.")]
TlsKey = Annotated[Path | None, option("--tls-key PEM", CLUSTER, "The certificate's private key.")]
WaitForWorkers = Annotated[
    str | None,
    option("--wait-for-workers TIME", CLUSTER, "How long to wait for a worker. By default 1m."),
]


def executor_factory(
    address: str | None,
    ca_file: Path | None,
    certificate: Path | None,
    key: Path | None,
    wait_for_workers: str | None,
) -> ExecutorFactory:
    """Return a factory for the cluster's executor, or for this machine's."""
    if address is None:
        if ca_file or certificate or key or wait_for_workers:
            raise UsageError(
                "The --tls options and --wait-for-workers are for a cluster.",
                "Give --scheduler as well, or leave them out.",
            )
        return in_process
    patience = parsed("--wait-for-workers", parse_duration, wait_for_workers)
    scheduler = Scheduler(address, ca_file, certificate, key, patience or DEFAULT_PATIENCE)
    from bisector.cluster.executor import on_cluster  # Dask is optional, and checked above.

    return partial(on_cluster, scheduler)
