"""An issue's text, from its URL: through its tracker's API, or else as the page itself."""

import http.client
import json
import os
import re
import socket
import ssl
import urllib.error
import urllib.request
from urllib.parse import quote, urlsplit

from bisector import __version__
from bisector.errors import MachineError, TransientError, UsageError
from bisector.recipe.decoding import decode, within_limit
from bisector.retrying import retry_transient
from bisector.text import one_line

REPORT_LIMIT = 4 << 20
_GITHUB_API = "https://api.github.com"
_TIMEOUT = 30
_BY_HAND = "Save the report as a file, and give that to --from-report."


class _RefusedError(UsageError):
    """The server has no such page, or none for us."""


def fetch_report(url: str) -> str:
    _check(url)
    try:
        if text := _through_api(url):
            return text
    except _RefusedError:
        if github_api(url) == _GITHUB_API:
            raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass  # Another kind of tracker, with URLs of the same shape.
    return _get(url)


def _check(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_url = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url or parts.scheme not in ("http", "https") or not url.isprintable():
        raise UsageError(f"'{one_line(url)}' is not an http or https URL.", _BY_HAND)
    if parts.username:
        raise UsageError("The report's URL holds a login, which the recipe would keep.", _BY_HAND)


def github_api(url: str) -> str:
    """GitHub's own API has a host to itself; an Enterprise server's lies under /api/v3."""
    parts = urlsplit(url)
    is_public = parts.hostname in ("github.com", "www.github.com")
    return _GITHUB_API if is_public else f"{parts.scheme}://{parts.netloc}/api/v3"


def _through_api(url: str) -> str:
    parts = urlsplit(url)
    site = f"{parts.scheme}://{parts.netloc}"
    if lab := re.match(r"/(.+?)/-/issues/(\d+)", parts.path):
        return _gitlab(f"{site}/api/v4/projects/{quote(lab[1], safe='')}/issues/{lab[2]}")
    if hub := re.match(r"(/[^/]+/[^/]+)/(?:issues|pull)/(\d+)", parts.path):
        return _github(f"{github_api(url)}/repos{hub[1]}/issues", hub[2], parts.fragment)
    if jira := re.match(r"(.*)/browse/([A-Z][A-Z0-9_]*-\d+)", parts.path):
        return _jira(f"{site}{jira[1]}/rest/api/2/issue/{jira[2]}")
    return ""


def _github(issues: str, number: str, fragment: str) -> str:
    issue = json.loads(_get(f"{issues}/{number}"))
    if comment := re.fullmatch(r"issuecomment-(\d+)", fragment):
        return _joined(issue["title"], json.loads(_get(f"{issues}/comments/{comment[1]}"))["body"])
    listing = f"{issues}/{number}/comments?per_page=100"
    comments = json.loads(_get(listing)) if issue["comments"] else []
    return _joined(issue["title"], issue["body"], *(each["body"] for each in comments))


def _gitlab(address: str) -> str:
    issue = json.loads(_get(address))
    return _joined(issue["title"], issue["description"])


def _jira(address: str) -> str:
    fields = json.loads(_get(f"{address}?fields=summary,description,versions,comment"))["fields"]
    affected = [f"Affects Version/s: {each['name']}" for each in fields.get("versions") or ()]
    comments = [each["body"] for each in fields.get("comment", {}).get("comments", ())]
    return _joined(fields["summary"], *affected, fields["description"], *comments)


def _joined(title: str, *texts: str | None) -> str:
    return "\n\n".join([f"Title: {title}", *filter(None, texts)])


def _get(url: str) -> str:
    return decode(retry_transient(lambda: _download(url)), f"The report at {one_line(url)}")


def _download(url: str) -> bytes:
    shown = one_line(url)
    try:
        request = urllib.request.Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"))
        request.add_header("User-Agent", f"bisector/{__version__}")
        token = os.environ.get("GITHUB_TOKEN", "").strip()
        if token and url.startswith(f"{_GITHUB_API}/"):
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
            content = response.read(REPORT_LIMIT + 1)
            is_http = isinstance(response, http.client.HTTPResponse)
            if is_http and response.length and len(content) <= REPORT_LIMIT:
                raise ConnectionError("the connection closed early")
            return within_limit(content, f"The report at {shown}", REPORT_LIMIT)
    except urllib.error.HTTPError as error:
        error.close()
        cause = f"{shown} answered {error.code} {one_line(error.reason)}."
        if error.code in (408, 429) or error.code >= 500:
            raise TransientError(cause, _BY_HAND) from None
        raise _RefusedError(cause, f"Check the URL. {_BY_HAND}") from None
    except (OSError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        is_lasting = isinstance(reason, ssl.SSLError | socket.gaierror | ConnectionRefusedError)
        kind = MachineError if is_lasting else TransientError
        raise kind(f"{shown} cannot be fetched: {one_line(str(reason))}.", _BY_HAND) from None
