"""An issue's text, from its URL: through its tracker's API, or else as the page itself."""

import json
import os
import re
from urllib.parse import quote, urlsplit

from bisector.errors import BisectorError, MachineError, UsageError
from bisector.network import HttpError, get, is_http_url
from bisector.recipe.decoding import decode, within_limit
from bisector.text import one_line

REPORT_LIMIT = 4 << 20
_GITHUB_API = "https://api.github.com"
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
    if not is_http_url(url):
        raise UsageError(f"'{one_line(url)}' is not an http or https URL.", _BY_HAND)
    if urlsplit(url).username:
        raise UsageError("The report's URL holds a login, which the recipe would keep.", _BY_HAND)


def github_api(url: str) -> str:
    """GitHub's own API has a host to itself; an Enterprise server's lies under /api/v3."""
    parts = urlsplit(url)
    is_public = parts.hostname in ("github.com", "www.github.com")
    return _GITHUB_API if is_public else f"{parts.scheme}://{parts.netloc}/api/v3"


def _through_api(url: str) -> str:
    parts = urlsplit(url)
    site = f"{parts.scheme}://{parts.netloc}"
    if lab := re.match(r"/(.+?)/-/(?:issues|work_items)/(\d+)", parts.path):
        return _gitlab(f"{site}/api/v4/projects/{quote(lab[1], safe='')}/issues/{lab[2]}")
    if hub := re.match(r"(/[^/]+/[^/]+)/(?:issues|pull)/(\d+)", parts.path):
        return _github(f"{github_api(url)}/repos{hub[1]}/issues", hub[2], parts.fragment)
    if jira := re.match(r"(.*)/browse/([A-Z][A-Z0-9_]*-\d+)", parts.path):
        return _jira(f"{site}{jira[1]}/rest/api/2/issue/{jira[2]}")
    return ""


def _github(issues: str, number: str, fragment: str) -> str:
    issue = json.loads(_get(f"{issues}/{number}"))
    if comment := re.fullmatch(r"issuecomment-(\d+)", fragment):
        own = json.loads(_get(f"{issues}/comments/{comment[1]}"))
        return _joined(issue["title"], own.get("created_at"), own["body"])
    listing = f"{issues}/{number}/comments?per_page=100"
    comments = json.loads(_get(listing)) if issue["comments"] else []
    texts = (each["body"] for each in (issue, *comments))
    return _joined(issue["title"], issue.get("created_at"), *texts)


def _gitlab(address: str) -> str:
    issue = json.loads(_get(address))
    return _joined(issue["title"], issue.get("created_at"), issue["description"])


def _jira(address: str) -> str:
    wanted = "summary,created,description,versions,comment"
    fields = json.loads(_get(f"{address}?fields={wanted}"))["fields"]
    affected = [f"Affects Version/s: {each['name']}" for each in fields.get("versions") or ()]
    comments = [each["body"] for each in fields.get("comment", {}).get("comments", ())]
    return _joined(
        fields["summary"], fields.get("created"), *affected, fields["description"], *comments
    )


def _joined(title: str, opened: str | None, *texts: str | None) -> str:
    day = opened and f"Opened: {opened[:10]}"
    return "\n\n".join([f"Title: {title}", *filter(None, [day, *texts])])


def _get(url: str) -> str:
    token = os.environ.get("GITHUB_TOKEN", "").strip() if _is_github(url) else ""
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError("GITHUB_TOKEN holds characters that no token has.", "Set it again.")
    try:
        content = get(url, REPORT_LIMIT + 1, token=token)
    except HttpError as error:
        raise _explain(error, url, has_token=bool(token)) from None
    subject = f"The report at {one_line(url)}"
    return decode(within_limit(content, subject, REPORT_LIMIT), subject)


def _is_github(url: str) -> bool:
    return url.startswith(f"{_GITHUB_API}/")


def _explain(error: HttpError, url: str, *, has_token: bool) -> BisectorError:
    if error.status is None:
        return MachineError(f"{one_line(url)} cannot be fetched: {error.cause}.", _BY_HAND)
    cause = f"{one_line(url)} answered {error.status}"
    if error.is_rate_limit:
        if has_token:
            cure = "GITHUB_TOKEN has used up its allowance. Try again later."
        elif _is_github(url):
            cure = "Set GITHUB_TOKEN, which raises the limit, or try again later."
        else:
            cure = "Try again later: GITHUB_TOKEN raises the limit on github.com only."
        return MachineError(f"{cause}: its rate limit is reached.", f"{cure} {_BY_HAND}")
    if error.status == 401 and has_token:
        return _RefusedError(f"{cause}.", "GitHub does not accept GITHUB_TOKEN. Renew or unset it.")
    if error.status == 408 or error.status >= 500:
        return MachineError(f"{cause}.", _BY_HAND)
    return _RefusedError(f"{cause}.", f"Check the URL. {_BY_HAND}")
