"""Run a file's tests with pytest, and print each as `as_typed.py` prints a statement."""

import sys
import traceback

import pytest

file = sys.argv[1]


class Printer:
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        print(">>>", nodeid.rpartition("::")[2])

    def pytest_exception_interact(self, call: "pytest.CallInfo[None]") -> None:
        assert call.excinfo
        error = call.excinfo.value
        error = error.__cause__ or error if call.when == "collect" else error
        frames = traceback.format_tb(error.__traceback__)
        start = next((at for at, frame in enumerate(frames) if file in frame), 0)
        message = traceback.format_exception_only(type(error), error)
        print("\nTraceback (most recent call last):\n", *frames[start:], *message, sep="", end="")


# Old Pythons print only ASCII where no locale is set.
sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace")  # noqa: SIM115
quiet = ["-p", "no:terminal", "-p", "no:cacheprovider", "--assert=plain", "--capture=no"]
sys.exit(pytest.main([file, *quiet], [Printer()]))
