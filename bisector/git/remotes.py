"""Repositories that are not ours, and their URLs. They are only ever read."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from bisector.errors import MachineError, TransientError, UsageError, did_you_mean
from bisector.git.command import GitError, git
from bisector.network import retry_transient
from bisector.text import one_line

_PROTOCOLS = ("file", "git", "http", "https", "ssh")
"""Those that run no command of a URL's choosing. The user's GIT_ALLOW_PROTOCOL narrows them."""
_MAY_PASS = re.compile(
    r"resolve host|name resolution|unable to look up|failed to connect|unable to connect"
    r"|connection (refused|reset|closed|timed out)|timed out|network is unreachable|no route"
    r"|early eof|rpc failed|unexpected disconnect|hung up unexpectedly|empty reply|too slow"
    r"|returned error: (5\d\d|429|408)|recv failure|gnutls_handshake|tunnel failed",
    re.IGNORECASE,
)


class RefusedError(MachineError):
    """The other side answered, and the answer was no."""

    def __init__(self, cause: str, cure: str = "", stderr: str = "") -> None:
        super().__init__(cause, cure)
        self.stderr = stderr


def local_path(url: str) -> Path | None:
    """The folder that a URL means, when it is on this machine."""
    if url.startswith("file://"):
        return Path(unquote(url.removeprefix("file://").removeprefix("localhost")))
    return None if re.match(r"[^/]+:", url) and not Path(url).exists() else Path(url)


def without_credentials(text: str) -> str:
    text = re.sub(r"[| ]bearer-token=[^|\s]*", "", text)  # In ccache's remote storage.
    # Here a user's name may be a token. Elsewhere, as in ssh://git@host, it is no secret.
    text = re.sub(r"((?:https?|redis|redis\+unix)://)[^/\s]+@", r"\1", text, flags=re.IGNORECASE)
    return re.sub(r"(://[^/\s:]*):[^/\s]*@", r"\1@", text)


def distrust(error: GitError) -> UsageError | None:
    """The error to show if git refused a clone for being another user's."""
    named = re.search(r"dubious ownership in repository at '(.*)'", error.stderr)
    if not named:
        return None
    return UsageError(
        f"git does not trust {named[1]}, which belongs to another user.",
        f"Allow it with: git config --global --add safe.directory {shlex.quote(named[1])}",
    )


def unreadable(path: Path | str, error: GitError) -> RefusedError:
    """The error to show if git fails in a local repository."""
    return RefusedError(
        f"The repository {path} cannot be read: {one_line(error.stderr, 300)}",
        "Mend it (`git fsck` tells more), or give --repo another clone.",
        error.stderr,
    )


def located(url: str) -> str:
    """A URL as it is, or a local repository's top folder. Checks that a local one exists."""
    if not url or url.startswith("-"):
        raise UsageError(f"'{url}' is not a repository.", "Give a git URL or a local path.")
    path = local_path(url)
    if path is None:
        return url
    path = path.expanduser().resolve()
    if path.is_file():
        return str(path)
    try:
        inside = git("-C", path, "rev-parse", "--is-inside-work-tree").strip() == "true"
        top = git("-C", path, "rev-parse", "--show-toplevel" if inside else "--absolute-git-dir")
    except GitError as error:
        if refusal := distrust(error):
            raise refusal from None
        if path.exists() and "not a git repository (or any" not in error.stderr:
            reason = unreadable(path, error)
            raise UsageError(reason.cause, reason.cure) from None
        siblings = [str(other) for other in path.parent.glob("*/") if other != path]
        raise UsageError(
            f"{path} {'is not a git repository' if path.exists() else 'does not exist'}.",
            did_you_mean(str(path), [] if path.exists() else siblings)
            or "Give --repo a git URL, or the path of a clone.",
        ) from None
    return top.removesuffix("\n")


def lookup_locally(path: Path, name: str) -> str:
    """A name means what it means in the user's clone: HEAD~3, @{upstream}, origin/main."""
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    for spelling in (name, f"origin/{name}"):
        try:
            target = git("-C", path, *verify, spelling).strip()
            if target.isalnum():
                return git("-C", path, *verify, f"{target}^{{commit}}").strip()
        except GitError:
            continue
    try:
        names = git("-C", path, "for-each-ref", "--format=%(refname:short)").split()
        git("-C", path, "rev-list", "--max-count=0", "--branches", "--tags")
    except GitError as failure:
        raise unreadable(path, failure) from None
    error = unknown_revision(name, str(path), names)
    if git("-C", path, "rev-parse", "--is-shallow-repository").strip() == "true":
        raise UsageError(error.cause, "The clone is shallow: run `git fetch --unshallow` in it.")
    raise error


def unknown_revision(name: str, url: str, names: Iterable[str]) -> UsageError:
    return UsageError(
        f"There is no revision '{name}' in {without_credentials(url)}.",
        did_you_mean(name, [*names, "HEAD"]) or "Give a tag, a branch or a commit's hash.",
    )


def remote_heads(url: str) -> dict[str, str]:
    """Every branch and tag, by its short name, without fetching anything."""
    rows = (row.split("\t") for row in contact(url, "ls-remote", "--", url).splitlines())
    return {re.sub(r"^refs/(heads|tags)/|\^\{\}$", "", ref): commit for commit, ref in rows}


def fetch(
    url: str,
    mirror: Path,
    *args: str,
    stdin: str = "",
    settings: Sequence[tuple[str, str]] = (),
) -> None:
    """Run `git fetch` in a mirror, with the user's configuration but none of their hooks."""
    contact(
        url,
        # One pack appears at once or not at all; loose objects would come one by one.
        *("--git-dir", mirror, "-c", "fetch.unpackLimit=1"),
        *("-c", f"core.hooksPath={mirror / 'no-hooks'}", "-c", "fetch.writeCommitGraph=false"),
        *("fetch", "--quiet", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules"),
        *args,
        stdin=stdin,
        settings=settings,
    )


def contact(
    url: str, *args: str | Path, stdin: str = "", settings: Sequence[tuple[str, str]] = ()
) -> str:
    """Run a git command that talks to `url`, again and again if the fault may pass."""
    allowed = os.environ.get("GIT_ALLOW_PROTOCOL", ":".join(_PROTOCOLS)).split(":")
    env = {
        "GIT_HTTP_LOW_SPEED_LIMIT": "100",
        "GIT_HTTP_LOW_SPEED_TIME": "120",
        "GIT_ALLOW_PROTOCOL": ":".join(each for each in _PROTOCOLS if each in allowed),
    }
    # Settings may hold tokens, which a command line would show to every user.
    for number, (key, value) in enumerate(settings, int(os.environ.get("GIT_CONFIG_COUNT") or 0)):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value
        env["GIT_CONFIG_COUNT"] = str(number + 1)

    def attempt() -> str:
        try:
            return git(*args, stdin=stdin, env=env)
        except GitError as error:
            shown = without_credentials(url)
            reason = one_line(without_credentials(error.stderr), 300)
            if _MAY_PASS.search(error.stderr) and not local_path(url):
                raise TransientError(
                    f"The repository {shown} cannot be reached: {reason}",
                    "Check the network and repeat the command, or give --repo a local clone.",
                ) from None
            raise RefusedError(
                f"The repository {shown} cannot be read: {reason}",
                "Check the URL and your git credentials, or give --repo a local clone.",
                error.stderr,
            ) from None

    return attempt() if local_path(url) else retry_transient(attempt)


def is_relative(url: str) -> bool:
    return url.startswith(("./", "../"))


def join_url(base: str, url: str) -> str:
    """Resolve a submodule's URL against its parent's, as git does."""
    if not is_relative(url):
        return url
    base = base.rstrip("/")
    separator = "/"
    while is_relative(url):
        step, url = url.split("/", 1)
        cut = max(base.rfind("/"), base.rfind(":"))
        if step == ".." and cut >= 0:
            base, separator = base[:cut], base[cut]
    return f"{base}{separator}{url}"


def last_part(url: str) -> str:
    """A repository's short name, for matching folders with URLs."""
    return _plain(url).rpartition("/")[2].lower()


def redirect(rules: Mapping[str, str], path: str, urls: Sequence[str]) -> str | None:
    """Where the rules send a submodule: by its path, its URL, or the longest prefix of that."""
    return next(_redirects(rules, path, urls), None)


def _redirects(rules: Mapping[str, str], path: str, urls: Sequence[str]) -> Iterator[str]:
    yield from (rules[key] for key in (path, f"{path}/", *urls) if key in rules)
    for url in urls:
        yield from (new for old, new in rules.items() if _plain(old) == _plain(url))
    for old in sorted((old for old in rules if old.endswith("/")), key=len, reverse=True):
        for url in urls:
            prefix, whole = _without_scheme(old), _without_scheme(url)
            if whole.startswith(prefix):
                yield _existing(f"{rules[old].rstrip('/')}/{whole.removeprefix(prefix)}")


def _existing(url: str) -> str:
    """A folder may be named with or without .git, whatever the URL was."""
    bare = url.rstrip("/").removesuffix(".git")
    spellings = (url, bare, f"{bare}.git")
    return next((s for s in spellings if (path := local_path(s)) and path.exists()), url)


def _without_scheme(url: str) -> str:
    """Both https://me@host/app and git@host:app become host/app."""
    parts = re.fullmatch(r"[\w+.-]+://(?:[^/]*@)?([^/]*)(.*)", url)
    if parts:
        return parts[1].lower() + parts[2]
    parts = re.fullmatch(r"(?:[^/@]*@)?([^/:]+):/?(.*)", url)
    return f"{parts[1].lower()}/{parts[2]}" if parts else url


def _plain(url: str) -> str:
    return _without_scheme(url).rstrip("/").removesuffix(".git").rstrip("/")
