"""Run a command in any sandbox under the meter, and read what it cost."""

import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bisector.sandbox.command import Command, Completed, Sandbox, Watcher
from bisector.sandbox.meter import READINGS, WITHHELD

_PACKAGE = Path(__file__).parents[1]
# The package is made by hand, because the folder that holds it is not shown to the command.
_START_METER = (
    "import sys; package = sys.modules['bisector'] = type(sys)('bisector'); "
    "package.__path__ = [sys.argv[1]]; from bisector.sandbox.meter import main; "
    "main(sys.argv[2] == 'True', sys.argv[3:])"
)


@dataclass(frozen=True)
class Usage:
    """What a command and its descendants used, without anything of bisector's."""

    seconds: float
    cpu_seconds: float
    peak_memory: int
    """Resident bytes."""


def run_metered(
    sandbox: Sandbox,
    command: Command,
    watch: Watcher | None = None,
    *,
    samples_memory: bool = False,
) -> tuple[Completed, Usage | None]:
    """Run a command. There is no usage when it was stopped from outside.

    Without `samples_memory`, which disturbs the timing, the peak is that of its largest process.
    """
    python = Path(sys.executable).resolve()
    variables = {
        WITHHELD + name if name.startswith("LD_") else name: value
        for name, value in command.env.items()
    }
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        variables["LD_LIBRARY_PATH"] = libraries  # Some interpreters find their own library by it.
    with tempfile.NamedTemporaryFile("r", prefix="bisector-usage-") as readings:
        arguments = [str(_PACKAGE), str(samples_memory), *command.argv]
        own_files = [python, Path(sys.base_prefix, "lib"), Path(sys.base_prefix, sys.platlibdir)]
        metered = replace(
            command,
            argv=[str(python), "-ISBc", _START_METER, *arguments],
            env=variables | {READINGS: readings.name},
            readable=[*command.readable, *own_files, _PACKAGE],
            writable=[*command.writable, Path(readings.name)],
            limits=replace(command.limits, processes=command.limits.processes + 1),
        )
        completed = sandbox.run(metered, watch)
        match readings.read().split():
            case [seconds, cpu_seconds, peak_memory]:
                return completed, Usage(float(seconds), float(cpu_seconds), int(peak_memory))
    return completed, None
