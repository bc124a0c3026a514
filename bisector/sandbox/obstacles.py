"""Word what a command met, alike from run to run, each with the one option that allows it."""

import os
import shlex
from pathlib import Path

from bisector.model import Obstacle
from bisector.sandbox.channel import Action, Output, Plan, Report
from bisector.sandbox.command import Command

_VERBS = {"find": "looking for", "read": "reading", "write": "changing", "create": "writing in"}
_UNCONFINED = "Only --no-sandbox allows it."
_USE_BUBBLEWRAP = (
    "bubblewrap allows it, where it works (see `bisector doctor`); so does --no-sandbox."
)
_MORE_MEMORY = "That usually means too little memory: give the machine more, or run less at once."


def kills_in(report: Report, command: Command) -> list[Obstacle]:
    kills = [
        Obstacle("kill", f"{program} was killed by SIGKILL", _MORE_MEMORY)
        for program in dict.fromkeys(report["killed"])
    ]
    if report["exceeded"] == "memory" and not command.limits.memory:
        cure = "Give the machine more. If this is the bug itself, set `memory` under [repro]."
        what = "it was killed as the machine's memory ran out"
        kills.append(Obstacle("kill", what, _MORE_MEMORY if command.is_build else cure))
    return kills


def refusals_in(output: Output, command: Command, plan: Plan) -> dict[Obstacle, int]:
    """Each refusal, with how many lines of the output were begun after it."""
    refusals: dict[Obstacle, int] = {}
    for (action, target), lines_before in output.refusals.items():
        if obstacle := _refusal(action, target, command, plan):
            refusals.setdefault(obstacle, output.lines_begun - lines_before)
    return refusals


def _refusal(action: Action, target: str, command: Command, plan: Plan) -> Obstacle | None:
    assert plan["rules"]
    is_landlock = plan["rules"]["ruleset"] is not None
    if action == "call":
        has_way = is_landlock and not ("io_uring" in target or target.endswith("as root"))
        return Obstacle("refusal", f"calling {target}", _USE_BUBBLEWRAP if has_way else _UNCONFINED)
    if action == "connect":
        return _refused_connection(target, command)
    path, scratch = Path(target), Path(plan["scratch"])
    if path.is_relative_to(scratch / "home"):
        own, path = path, plan["rules"]["home"] / path.relative_to(scratch / "home")
        if os.path.lexists(own):
            return None  # The command has made its own since.
    elif action == "find" and os.path.lexists(f"{scratch}{path}") and path.is_relative_to("/tmp"):
        return None
    name = _printable(path, plan["rules"]["home"])
    what = f"{_VERBS[action]} {name}"
    is_sought = action == "find" and not command.is_build and (path.is_file() or path.is_dir())
    cure = _cure_for_path(action, path, command)
    return Obstacle("refusal", what, cure, str(path) if is_sought else "")


def _refused_connection(target: str, command: Command) -> Obstacle:
    if target.startswith("@"):
        return Obstacle("refusal", f"connecting to the socket {_printable(target)}", _UNCONFINED)
    if target.startswith("/"):
        cure = _allow("--write", Path(target).parent, command)
        return Obstacle("refusal", f"connecting to the socket {_printable(target)}", cure)
    what = "looking up a host's name" if target.endswith(":53") else f"connecting to {target}"
    option = "--build-network" if command.is_build else "--network"
    return Obstacle("refusal", what, f"Allow it with {option}.")


def _cure_for_path(action: Action, path: Path, command: Command) -> str:
    is_reading = action in ("find", "read")
    for clone, checkout in command.aliases.items():
        if path.is_relative_to(clone) and os.path.lexists(checkout / path.relative_to(clone)):
            return f"That is in your clone. Use $BISECTOR_SOURCE in place of {clone}."
    if path in (Path("/tmp"), Path("/dev/shm")) and not is_reading:
        return f"Have it use $TMPDIR. {_USE_BUBBLEWRAP}"
    if path.is_char_device() or path.is_block_device():
        return _USE_BUBBLEWRAP if path.name == "ptmx" else _UNCONFINED
    if is_reading:
        return _allow("--file", path, command)
    return _allow("--write", path if path.is_dir() else path.parent, command)


def _allow(option: str, path: Path, command: Command) -> str:
    if command.is_build and option == "--write":
        return _UNCONFINED
    return f"Allow it with {option} {shlex.quote(_printable(path))}."


def _printable(path: Path | str, home: str = "/") -> str:
    if home != "/" and Path(path).is_relative_to(home):
        path = "~" / Path(path).relative_to(home)
    return os.fsencode(path).decode(errors="replace")
