"""What bisector and a supervisor tell each other, in values that `marshal` can carry."""

from typing import Literal, TypedDict

Action = Literal["find", "read", "write", "create", "connect", "call"]
"""What a command was refused. It goes with a path, an address or the name of a call."""


class Rules(TypedDict):
    ruleset: int | None
    """The descriptor of a Landlock ruleset. Without one, the command has namespaces of its own."""
    filter: bytes
    plain_filter: bytes | None
    """One that needs no listener, for where a command cannot have one."""
    calls: dict[tuple[int, int], str]
    """The names of the calls that the filter hands over, by architecture and number."""
    readable: list[str]
    writable: list[str]
    devices: list[str]
    shared_memory: str | None
    """The machine's own folder for it, if the command may make files there."""
    network: bool
    watched: bool
    stand_ins: list[str]
    home: str
    """The user's, for which the command has an empty one."""
    parents: list[str]
    """The folders above the command's, in which a tool may look for its settings."""
    hides_settings: bool


class Plan(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str
    is_build: bool
    interactive: bool
    terminal: str
    """The path of the terminal that was made for the command, if any."""
    seconds: float
    memory: int
    processes: int
    disks: list[str]
    """A folder on each disk that the command writes to."""
    kill_count: str
    """The file in which the kernel counts what it kills for lack of memory."""
    rules: Rules | None
    descriptors: list[int]
    """The numbers under which the command gets the descriptors that are sent with the plan."""


class Report(TypedDict):
    status: int
    seconds: float
    cpu_seconds: float
    exceeded: Literal["time", "memory", "processes"] | None
    killed: list[str]
    """The programs that died of a SIGKILL which no other process of the command sent."""
    full_disk: str | None
    met_settings: bool
    """Whether it looked for a file above its folder that it may not read."""
    fault: str
