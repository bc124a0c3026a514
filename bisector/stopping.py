"""Stop long work from outside: a budget runs out, or a probe has become useless."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_Conditions = tuple[tuple[Callable[[], bool], str], ...]
_conditions: ContextVar[_Conditions] = ContextVar("stop conditions", default=())


class Stopped(BaseException):
    """Like KeyboardInterrupt, this must get past every `except Exception`."""


def stop_when(condition: Callable[[], bool], reason: str) -> AbstractContextManager[None]:
    return _under((*_conditions.get(), (condition, reason)))


def unstoppable() -> AbstractContextManager[None]:
    return _under(())


@contextmanager
def _under(conditions: _Conditions) -> Iterator[None]:
    token = _conditions.set(conditions)
    try:
        yield
    finally:
        _conditions.reset(token)


def stop_after(seconds: float | None) -> AbstractContextManager[None]:
    started = time.monotonic()
    return stop_when(
        lambda: seconds is not None and time.monotonic() - started > seconds,
        "the time budget ran out",
    )


def check_stop() -> None:
    """Whatever waits or loops calls this several times a second."""
    for condition, reason in _conditions.get():
        if condition():
            raise Stopped(reason)
