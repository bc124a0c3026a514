"""Probes on the workers of a Dask cluster."""

from functools import partial
from pathlib import Path

from bisector.cluster.address import DEFAULT_PATIENCE, SchedulerAddress
from bisector.errors import UsageError
from bisector.probe.executor import ExecutorFactory
from bisector.probe.local import in_process


def executor_factory(
    address: str | None,
    ca_file: Path | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
    patience: float | None = None,
) -> ExecutorFactory:
    """Return a factory for the cluster's executor, or without an address for this machine's."""
    if address is None:
        if ca_file or certificate or key or patience:
            raise UsageError(
                "The --tls options and --wait-for-workers are for a cluster.",
                "Give --scheduler as well, or leave them out.",
            )
        return in_process
    scheduler = SchedulerAddress(address, ca_file, certificate, key, patience or DEFAULT_PATIENCE)
    from bisector.cluster.executor import on_cluster  # Dask is optional, and checked above.

    return partial(on_cluster, scheduler)
