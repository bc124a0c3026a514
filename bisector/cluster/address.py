"""The scheduler's address and TLS files. This module works without Dask."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import UsageError

DEFAULT_PATIENCE = 60.0
_ADDRESS = re.compile(r"((?P<scheme>tcp|tls|wss?)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})")


@dataclass(frozen=True)
class SchedulerAddress:
    """How to reach a Dask scheduler. What is not given here comes from Dask's configuration."""

    address: str
    ca_file: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    patience: float = DEFAULT_PATIENCE
    """Seconds to wait while the cluster has no worker."""

    def __post_init__(self) -> None:
        parts = _ADDRESS.fullmatch(self.address)
        if not parts or not 0 < int(parts["port"]) < 1 << 16:
            raise UsageError(
                f"'{self.address}' is not the address of a scheduler.",
                "Give --scheduler what `dask scheduler` prints, such as tcp://127.0.0.1:8786.",
            )
        for file in self.tls_files:
            if not file.is_file():
                raise UsageError(f"{file} is not a file.", "Give the --tls options PEM files.")
        if self.tls_files and parts["scheme"] in ("tcp", "ws"):
            raise UsageError(
                f"{self.address} is not encrypted, and TLS files were given.",
                "Start the address with tls://.",
            )
        if not importlib.util.find_spec("distributed"):
            raise UsageError(
                "--scheduler needs Dask, which is not installed.",
                "In bisector's clone, run: pip install '.[cluster]'",
            )

    @property
    def tls_files(self) -> list[Path]:
        return [file for file in (self.ca_file, self.certificate, self.key) if file]
