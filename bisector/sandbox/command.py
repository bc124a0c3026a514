"""What a sandbox is asked to run, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from bisector.model import Obstacle

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Limits:
    seconds: float = 600
    memory: int | None = None
    """Resident bytes of all processes together. None is most of the usable memory."""
    processes: int = 1024
    output: int = 1 << 20
    """Characters kept, half from the head and half from the tail."""


@dataclass(frozen=True)
class Command:
    """Paths are the same inside and outside. The system's programs are always readable.

    The sandbox adds a private HOME and TMPDIR, and PATH and LANG unless `env` has them.
    """

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    network: bool = False
    limits: Limits = field(default_factory=Limits)
    home: Mapping[str, Path] = field(default_factory=dict)
    """Links to make in the private HOME. They grant nothing: their targets must be readable."""
    aliases: Mapping[Path, Path] = field(default_factory=dict)
    """Paths at which to show a writable folder once more. Only bubblewrap can."""
    stdin: Path | None = None
    """A file to read as standard input, which is otherwise empty."""
    terminal: bool = False
    """Whether its streams are a terminal of its own, on which nobody types."""
    is_build: bool = False
    """Other options allow a build what it is refused, and it rarely means to end by SIGKILL."""
    watched: bool = False
    """Whether to record the paths, connections and calls that are refused."""
    stand_ins: Sequence[Path] = ()
    """Hidden files and folders that a watched command may find. Any other use is still refused."""


@dataclass(frozen=True)
class Completed:
    status: int
    """As a shell gives it: 128+n for signal n, 127 for a missing program."""
    output: str
    """Both streams, interleaved; bytes that are not UTF-8 are replaced."""
    seconds: float
    cpu_seconds: float
    exceeded: Literal["time", "memory", "processes"] | None = None
    obstacles: tuple[Obstacle, ...] = ()
    """The kills, and if it was watched, the refusals that came before its outcome was known."""
    lines_after: Mapping[Obstacle, int] = field(default_factory=dict)
    """For each refusal, how many lines of the output were begun after it."""

    @property
    def succeeded(self) -> bool:
        return self.status == 0 and self.exceeded is None


Watcher = Callable[[str], bool | None]
"""Sees all output, in pieces that end at a line's end where they can.

While the command is quiet, it is called with an empty piece.
Once it returns true the outcome is known, and the command gets only a short while to finish.
"""


class Sandbox(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, command: Command, watch: Watcher | None = None) -> Completed:
        """Leaves no process behind. Raises MachineError when the sandbox itself fails.

        That is a DiskFullError when the command fails while a disk that it writes to is full.
        """

    def interact(self, command: Command) -> int:
        """Run on the caller's terminal, with no limit on time or output."""
