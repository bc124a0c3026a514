"""Builds links to a repository's forge: GitHub, GitLab, Bitbucket, Forgejo and the like."""

import re
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from bisector.report.document import Span, code


class _Paths(NamedTuple):
    commit: str
    pull_request: str | None
    comparison: str
    sign: str = "#"
    """The character before the number of a pull request."""


_GITHUB = _Paths("/commit/{}", "/pull/{}", "/compare/{old}...{new}")
_GITLAB = _Paths("/-/commit/{}", "/-/merge_requests/{}", "/-/compare/{old}...{new}", "!")
_GITEA = _Paths("/commit/{}", "/pulls/{}", "/compare/{old}...{new}")
_BY_HOST = {
    "github": _GITHUB,
    "gitlab": _GITLAB,
    "salsa.debian.org": _GITLAB,
    "invent.kde.org": _GITLAB,
    "gitea": _GITEA,
    "forgejo": _GITEA,
    "codeberg.org": _GITEA,
    "bitbucket.org": _Paths("/commits/{}", "/pull-requests/{}", "/branches/compare/{new}%0D{old}"),
    "googlesource.com": _Paths("/+/{}", None, "/+log/{old}..{new}"),
}
# Most self-hosted forges accept GitHub's paths for commits. They differ on pull requests.
_UNKNOWN = _GITHUB._replace(pull_request=None)

_SCP_LIKE = re.compile(r"(?:[^@/]+@)?([\w.-]+\.[\w-]+):(?!//)(.+)")


def web_of(url: str) -> str | None:
    """Return the web page for a clone URL, without credentials, or None for a local repository."""
    url = url.strip()
    if scp := _SCP_LIKE.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    path = parts.path.strip("/").removesuffix(".git").strip("/")
    if not path or not re.fullmatch(r"[a-z0-9._-]+", host):
        return None
    path = quote(path, safe="/%+", errors="replace")
    if parts.scheme in ("http", "https"):
        authority = f"{host}:{port}" if port else host
        return f"{parts.scheme}://{authority}/{path}"
    if parts.scheme in ("ssh", "git", "git+ssh", "ssh+git"):
        return f"https://{host}/{path}"  # The port of ssh says nothing about the web server's.
    return None


def commit_link(web: str | None, commit: str) -> Span:
    return code(commit[:10], commit_url(web, commit))


def commit_url(web: str | None, commit: str | None) -> str | None:
    if not web or not _is_hash(commit):
        return None
    return web.rstrip("/") + _paths(web).commit.format(commit)


def comparison_url(web: str | None, old: str | None, new: str | None) -> str | None:
    """Return the page that lists the commits that `new` has and `old` lacks."""
    if not web or not _is_hash(old) or not _is_hash(new):
        return None
    return web.rstrip("/") + _paths(web).comparison.format(old=old, new=new)


def pull_request_of(subject: str, web: str | None = None) -> int | None:
    """Return the pull request's number in the subject of a merged or squashed commit.

    On GitLab that is !12, and #12 is an issue. Forgejo and Gitea write either.
    """
    signs = "!" if pull_request_sign(web) == "!" else "#!"
    match = re.search(
        rf"^Merge pull request [{signs}](\d{{1,9}})\b"
        rf"|\((?:pull request )?[{signs}](\d{{1,9}})\)\s*$",
        subject,
    )
    return int(match[1] or match[2]) if match else None


def pull_request_sign(web: str | None) -> str:
    return _paths(web or "").sign


def pull_request_url(web: str | None, number: int | None) -> str | None:
    if not web or not number:
        return None
    path = _paths(web).pull_request
    return web.rstrip("/") + path.format(number) if path else None


def _is_hash(text: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{7,64}", text or ""))


def _paths(web: str) -> _Paths:
    host = web.partition("://")[2].partition("/")[0]
    return next((paths for name, paths in _BY_HOST.items() if name in host), _UNKNOWN)
