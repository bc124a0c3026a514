"""Turn SIGTERM, SIGINT and SIGHUP into one KeyboardInterrupt that is neither doubled nor lost."""

import signal
import sys
import threading
import time

# `timeout` signals its child and then the whole group, and launchers pass on what they get too.
# The echo must not cut short the clean-up and the write-up. A later signal is meant to.
_ECHO_SECONDS = 3


def interrupt_on_signals() -> None:
    raised_at: list[float] = []
    main_thread, report = threading.get_ident(), sys.unraisablehook

    def interrupt(*_: object) -> None:
        if not raised_at or time.monotonic() - raised_at[-1] > _ECHO_SECONDS:
            raised_at.append(time.monotonic())
            raise KeyboardInterrupt

    def try_again(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finaliser, and each call of git ends in one."""
        if unraisable.exc_type is not KeyboardInterrupt:
            report(unraisable)
            return
        raised_at.clear()
        threading.Timer(0.05, signal.pthread_kill, [main_thread, signal.SIGINT]).start()

    sys.unraisablehook = try_again
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, interrupt)
