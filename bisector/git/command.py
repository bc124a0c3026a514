"""The one way to run git: stoppable, offline, and unmoved by the caller's variables."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bisector.errors import DiskFullError, MachineError
from bisector.process import communicate
from bisector.store.disk import is_nearly_full, mentions_full_disk
from bisector.text import one_line

# Of the caller's GIT_ variables, these stay: where git and its settings are, and how to connect.
# The others could point it at another repository, or change what it prints.
_KEPT_VARIABLE = re.compile(
    r"GIT_(EXEC_PATH|CONFIG_.+|SSH.*|ASKPASS|SSL_.+|PROXY_.+|HTTP_.+|DISCOVERY_ACROSS_FILESYSTEM)"
)
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",  # Or `status` would rewrite the user's index.
    # Reading a partial clone would download into it. Older versions know only the second.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_FLUSH": "0",  # Or a listing takes a system call for each commit.
}
_SETTINGS = (
    "color.ui=false",
    "core.fsmonitor=false",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
)
WITHOUT_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_ATTR_NOSYSTEM": "1",
    # Git reads ~/.config/git/attributes even when no setting names it.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": os.devnull,
}
"""The `env` for bisector's own repositories."""


class GitError(MachineError):
    def __init__(self, cause: str, cure: str = "", stderr: str = "") -> None:
        super().__init__(cause, cure)
        self.stderr = stderr


def git(*args: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Git's output. Bytes that are not UTF-8 survive a round trip, as in file names."""
    try:
        from git.cmd import Git
    except ImportError:
        raise MachineError("git is not installed.", "Install git 2.32 or later.") from None

    variables = {**_VARIABLES, **(env or {})}
    foreign = [name for name in os.environ if name.startswith("GIT_") and name not in variables]
    unset = [f"-u{name}" for name in foreign if not _KEPT_VARIABLE.fullmatch(name)]
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    handle = Git().execute(
        # GitPython can add variables, but not remove them.
        [*(["env", *unset] if unset else []), "git", *settings, *map(str, args)],
        istream=subprocess.PIPE,
        as_process=True,
        env=variables,
    )
    assert handle.proc
    output, errors = communicate(handle.proc, os.fsencode(stdin))
    if handle.proc.returncode:
        stderr = errors.decode(errors="replace")
        if _disk_is_full(stderr):
            raise DiskFullError
        raise GitError(
            f"git failed: {one_line(stderr, 400) or f'status {handle.proc.returncode}'}",
            stderr=stderr,
        )
    return os.fsdecode(output)


def own_git(folder: Path, *args: str | Path, stdin: str = "", **env: str) -> str:
    """Run git in one of bisector's own repositories, where no setting of the user's counts."""
    return git("--git-dir", folder, *args, stdin=stdin, env=WITHOUT_USER_CONFIG | env)


@contextmanager
def on_spare_index(folder: Path, **env: str) -> Iterator[Callable[..., str]]:
    """Yield a way to run git in such a repository, on an empty index that lasts for the block."""
    with tempfile.TemporaryDirectory() as scratch:
        # From the root, since git applies a patch only below the current folder.
        yield partial(own_git, folder, "-C", "/", GIT_INDEX_FILE=f"{scratch}/index", **env)


def ask(folder: Path, *args: str | Path, stdin: str = "") -> str:
    """What git prints in a folder, or nothing if it fails.

    Paths are literal, unless `--no-literal-pathspecs` comes first, as `check-ignore` needs.
    """
    try:
        return git("-C", folder, *args, stdin=stdin)
    except GitError:
        return ""


def parse_config(listing: str) -> list[tuple[str, str]]:
    """The keys and values that `git config -z --list` printed."""
    return [entry.partition("\n")[::2] for entry in listing.split("\0") if entry]


def _disk_is_full(stderr: str) -> bool:
    if mentions_full_disk(stderr):
        return True
    # Of a ref that it cannot write, git gives no reason.
    ref = re.search(r"couldn't write '(/.*)'", stderr)
    return ref is not None and is_nearly_full(next(filter(Path.is_dir, Path(ref[1]).parents)))
