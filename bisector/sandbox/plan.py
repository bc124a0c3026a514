"""What bisector and a supervisor tell each other, in values that `marshal` can carry."""

from typing import Literal, TypedDict


class Rules(TypedDict):
    """The descriptor of a Landlock ruleset, and a compiled seccomp filter."""

    ruleset: int
    filter: bytes


class Plan(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str
    interactive: bool
    terminal: str
    """The path of the terminal that was made for the command, if any."""
    seconds: float
    memory: int
    processes: int
    rules: Rules | None
    descriptors: list[int]
    """The numbers under which the command gets the descriptors that are sent with the plan."""


class Report(TypedDict):
    status: int
    seconds: float
    cpu_seconds: float
    exceeded: Literal["time", "memory", "processes"] | None
    fault: str
