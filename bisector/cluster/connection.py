"""The coordinator's connection to Dask: it lists the workers, and calls one of them."""

import logging
import operator
import os
import pickle
import pkgutil
import ssl
import threading
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

import dask.config
import distributed

from bisector.cluster.address import SchedulerAddress
from bisector.cluster.worker import PROGRESS_TOPIC, versions
from bisector.errors import BisectorError, MachineError, UsageError
from bisector.stopping import Stopped, check_stop
from bisector.text import one_line

_ENTRY = "bisector.cluster.worker:serve"
_INSTALL = "Install the same bisector, with its extra [cluster], and the same Python everywhere."
_CONNECT_SECONDS = 10
_P = ParamSpec("_P")
_T = TypeVar("_T")


class WorkerLost(Exception):
    """A call got no answer, because its worker or the scheduler has gone."""


class Connection(ExitStack):
    def __init__(self, scheduler: SchedulerAddress) -> None:
        super().__init__()
        self.address = scheduler.address
        if not os.environ.get("BISECTOR_DEBUG"):
            # Dask logs a traceback for each failure, which we report ourselves.
            for name in ("distributed", "distributed.client", "tornado.application"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self._client = _connect(scheduler)
        self.callback(self._close)
        self._entries: dict[str, Any] = {}

    def workers(self) -> list[str]:
        try:
            if self._client.status == "running":
                return list(self._client.nthreads())
        except (OSError, RuntimeError, AttributeError, CancelledError):
            pass  # The type depends on whether Dask has noticed the loss yet.
        raise MachineError(
            f"The scheduler at {self.address} has gone.",
            "Start it again and repeat the command: it goes on from the last observation.",
        )

    def listen(self, callback: Callable[..., None]) -> None:
        """Call `callback`, in another thread, with each progress event of the workers."""
        self._client.subscribe_topic(PROGRESS_TOPIC, lambda event: callback(*event[1]))

    def call(
        self, worker: str, function: Callable[_P, _T], *args: _P.args, **keywords: _P.kwargs
    ) -> _T:
        """Have a worker call a function, and return its answer or raise its error.

        Stopping this thread also stops the work there. Dask sees only bytes and functions of the
        standard library. So the scheduler needs no bisector, and a worker with a missing or
        different one can report that clearly.
        """
        if worker not in self._entries:
            self._entries[worker] = self._submit(worker, pkgutil.resolve_name, _ENTRY)
        entry, done = self._entries[worker], threading.Event()
        request = pickle.dumps(partial(function, *args, **keywords))
        future = self._submit(worker, operator.call, entry, versions(), request)
        try:
            future.add_done_callback(lambda _: done.set())
            while not done.wait(0.1):
                check_stop()
            theirs, reply = future.result()
        except (CancelledError, distributed.KilledWorker, OSError) as error:
            self.forget(worker)
            raise WorkerLost from error
        except Exception as error:  # Once loaded, the task returns its errors.
            raise UsageError(f"It cannot load bisector: {error}.", _INSTALL) from None
        finally:
            future.release()
        if theirs != versions():
            raise UsageError(f"It has {theirs}, and this machine has {versions()}.", _INSTALL)
        answer: _T = pickle.loads(reply)
        if isinstance(answer, BisectorError):
            raise answer
        if isinstance(answer, Stopped):
            raise WorkerLost  # We still want the answer, so the worker is shutting down.
        return answer

    def forget(self, worker: str) -> None:
        """Drop what is cached for a worker, since a new one may reuse its address."""
        self._entries.pop(worker, None)

    def _submit(self, worker: str, *call: object) -> Any:
        key = f"bisector-{uuid.uuid4().hex}"
        try:
            return self._client.submit(*call, key=key, workers=[worker])
        except Exception as error:  # A client that has lost its scheduler raises a bare Exception.
            raise WorkerLost from error

    def _close(self) -> None:
        self._entries.clear()
        with suppress(OSError, CancelledError):
            self._client.close(timeout=2)


def _connect(scheduler: SchedulerAddress) -> Any:
    address = scheduler.address
    files = {
        "tls_ca_file": scheduler.ca_file,
        "tls_client_cert": scheduler.certificate,
        "tls_client_key": scheduler.key,
    }
    given = {name: str(file) for name, file in files.items() if file}
    # These parts of Dask have no type annotations.
    library: Any = distributed
    try:
        security = library.Security(require_encryption=True if given else None, **given)
        if "://" not in address:
            address = f"{'tls' if security.require_encryption else 'tcp'}://{address}"
        if address.startswith(("tls", "wss")):
            if not (security.tls_ca_file and security.tls_client_cert):
                raise ValueError("a certificate or its authority is missing")
            security.get_connection_args("client")
        elif security.require_encryption:
            raise ValueError(f"Dask is set to require encryption, which {address} lacks")
    except (OSError, ValueError) as error:
        raise UsageError(
            f"TLS cannot be set up: {error}.",
            "Give a tls:// address and PEM files: --tls-ca-file, --tls-cert and its --tls-key.",
        ) from None
    try:
        with warnings.catch_warnings():
            # Dask compares NumPy, pandas and more. We check what matters, worker by worker.
            warnings.simplefilter("ignore")
            return library.Client(
                address, security=security, timeout=_timeout(), set_as_default=False
            )
    except (OSError, ImportError) as error:
        reason = error.__cause__ or error
        is_tls = isinstance(reason, ssl.SSLError) or "TLS" in str(error)
        raise MachineError(
            f"The scheduler at {address} cannot be reached: {one_line(str(reason), 300)}",
            "Check that both certificates come from the authority in --tls-ca-file."
            if is_tls
            else "Check that `dask scheduler` runs there, and whether it wants TLS.",
        ) from None


def _timeout() -> object:
    """Return the user's connection timeout, or ours: Dask's 30 s is too long for a typo."""
    name = "distributed.comm.timeouts.connect"
    default = dask.config.get(name, config=dask.config.merge(*dask.config.defaults))
    return _CONNECT_SECONDS if dask.config.get(name) == default else dask.config.get(name)
