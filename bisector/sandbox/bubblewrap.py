"""The first choice: namespaces of its own for each command, made by bubblewrap."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bisector.sandbox.channel import Plan, Report
from bisector.sandbox.command import Command, Completed
from bisector.sandbox.files import prefixes
from bisector.sandbox.supervised import Supervised, rules_for
from bisector.sandbox.view import View, view_of

_MOST_COPIES = 64
_OWN_PROCESSES = 2  # bwrap outside the namespace, and its init inside


class Bubblewrap(Supervised):
    name = "bubblewrap"

    def __init__(self, program: Path) -> None:
        self._program = program.absolute()

    @contextmanager
    def _confined(self, command: Command, plan: Plan) -> Iterator[Sequence[int]]:
        scratch = Path(plan["scratch"])
        view = view_of(command, scratch)
        plan["rules"] = rules_for(command, plan, view, abi=None)
        with ExitStack() as held:
            # Not os.memfd_create, which conda-forge's Python lacks.
            status, file = (held.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            settings = _open_settings(view, held)
            options = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
            options += ["--json-status-fd", str(status.fileno())]
            options += ["--share-net"] if command.network else []
            options += [] if plan["interactive"] or plan["terminal"] else ["--new-session"]
            options += _mounts(command, view, settings, scratch)
            # As options, so that LD_PRELOAD and its kin do not act on bwrap itself.
            for name, value in plan["env"].items():
                options += ["--setenv", name, value]
            options += ["--chdir", plan["cwd"]]
            # In a file, because anyone can read a command line, and a variable may be a password.
            file.write(os.fsencode("\0".join([*options, ""])))
            file.seek(0)
            plan["argv"] = [str(self._program), "--args", str(file.fileno()), "--", *plan["argv"]]
            plan["env"] = {}
            plan["processes"] += _OWN_PROCESSES
            yield [status.fileno(), file.fileno(), *settings.values()]

    def _finish(
        self, command: Command, descriptors: Sequence[int], report: Report, completed: Completed
    ) -> None:
        """bwrap's own failure is status 1 too, but it writes an exit code only for a command."""
        # On a terminal, Ctrl-C and Ctrl-\ reach bwrap as well as the command.
        killed = completed.status - 128 in (signal.SIGKILL, signal.SIGINT, signal.SIGQUIT)
        if not killed and b'"exit-code"' not in os.pread(descriptors[0], 1 << 16, 0):
            raise self.failure(completed.output[-500:] or f"bwrap exited with {completed.status}")


def _open_settings(view: View, held: ExitStack) -> dict[str, int]:
    """Open the single files of /etc, which bwrap copies many times faster than it mounts."""
    opened = {}
    files = [path for path in view.readable if path.startswith("/etc/") and os.path.isfile(path)]
    for path in files[:_MOST_COPIES]:
        with suppress(OSError):
            if not os.access(path, os.X_OK):  # A copy loses its mode.
                opened[path] = os.open(path, os.O_RDONLY)
                held.callback(os.close, opened[path])
    return opened


def _mounts(command: Command, view: View, copies: dict[str, int], scratch: Path) -> list[str]:
    # /tmp is on disk, because a tmpfs would be memory that no limit sees.
    steps = [["--bind", str(scratch / "tmp"), "/tmp"], ["--proc", "/proc"], ["--dev", "/dev"]]
    steps += [["--tmpfs", "/dev/shm"], ["--dir", str(command.cwd.resolve())]]
    steps += [["--symlink", target, link] for link, target in view.links.items()]
    shown = [*view.readable, *view.writable, *view.links]
    for number, (alias, folder) in enumerate(command.aliases.items()):
        if not f"{alias}/".startswith(prefixes(shown)):
            inner = [
                Path(path).relative_to(alias) for path in shown if path.startswith(f"{alias}/")
            ]
            if inner:
                folder = _link_around(inner, folder, scratch / f"alias-{number}")
            steps.append(["--bind", str(folder), str(alias)])
    for number, path in enumerate(command.stand_ins):
        steps.append(["--bind", str(_stand_in(path, scratch / f"stand-in-{number}")), str(path)])
    steps += [["--file", str(descriptor), path] for path, descriptor in copies.items()]
    steps += [["--ro-bind", path, path] for path in view.readable if path not in copies]
    steps += [["--bind", path, path] for path in view.writable]
    steps.sort(key=lambda step: step[-1].rstrip("/").count("/"))  # Outer ones first.
    # Without this, root could write to /proc/sys even with no capability.
    steps += [["--remount-ro", path] for path in ("/proc", "/dev", "/")]
    return [word for step in steps for word in step]


def _stand_in(original: Path, empty: Path) -> Path:
    """Make something with no content that a look-up cannot tell from the original."""
    if original.is_dir():
        empty.mkdir()
    else:
        empty.touch()
        os.truncate(empty, original.stat().st_size)
    shutil.copystat(original, empty)
    return empty


def _link_around(mounts: list[Path], folder: Path, copy: Path) -> Path:
    """Make a folder of links to another's entries, with room for mounts at these inner paths.

    In the folder itself their mount points would be left as empty files.
    """
    copy.mkdir()
    for entry in folder.iterdir():
        inner = [path.relative_to(entry.name) for path in mounts if path.parts[0] == entry.name]
        if not inner:
            (copy / entry.name).symlink_to(entry)
        elif Path() not in inner and entry.is_dir() and not entry.is_symlink():
            _link_around(inner, entry, copy / entry.name)
    return copy
