"""Take a report out of what carried it: a mail, an archive's page, a tracker's notification."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from email.errors import MessageError
from email.message import EmailMessage
from itertools import takewhile

from bs4 import BeautifulSoup

from bisector.text import one_line, printable

_HTML = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html|head|body)\b", re.IGNORECASE)
_HEADERS = re.compile(r"(?:From \S+ .*\n)?(?:[A-Za-z][\w-]*:.*\n(?:[ \t]+\S.*\n)*)+\n")
_ARCHIVE_BANNER = re.compile(r"You are viewing a plain text version|Posted to \S+@\S+ by ")
# A quoted mail's marks, but not the prompt of Python.
_QUOTE = re.compile(r"^(?!>>> )(?: {0,3}>{1,2}(?: |$))+")
_SPACES = dict.fromkeys(map(ord, "\u00a0\u2007\u202f"), " ") | dict.fromkeys((0x200B, 0x2060))
_TITLES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^\S+ (?:opened a new|\w+ a comment on|commented on) (?:issue|pull request) #\d+: (.+)",
        r"^(.+)\n-{5,}\n\s*Key: [A-Z]",
        r"^(?:Subject|Title|Summary): *(.+)",
    )
]
_TAGS = re.compile(
    r"^(?:(?:(?i:re|fwd?|bug(?: report)?|issue):|\[[^\]]{1,40}\](?!\()|【[^】]{1,40}】"
    r"|\((?:[A-Z][A-Z0-9]*-\d+|(?i:bug|regression))\)|:\w+:"
    r"|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff])"
    r"(?: ?[:|–—]| -(?= ))? *)+"
)
_SECTION = re.compile(
    r"(?i)(?:(?:bug |issue |problem )?(?:description|report|summary)|describe the bug|environment"
    r"|(?:steps )?to reproduce|what happened|hi|hello|dear)\b"
)
_DATED = re.compile(
    r"(?i)(?:^\W*(?:date|opened|created|reported|sent)\W+(?:on |at )?"
    r"|\b(?:opened|posted|created|reported|commented|by)\b.{0,150}? (?:on|at) )(?:[a-z]{3,9}, )?"
    r"(\d{4}[-/]\d\d[-/]\d\d|[a-z]{3,9}\.? \d\d?, \d{4}|\d\d?[ /][a-z]{3,9}[ /]\d{4})"
)
_LINES_OF_HEAD = 12
ISSUE_URL = re.compile(
    r"https?://[^\s<>\"'()\[\]]{1,200}?/(?:(?:issues|work_items|pull)/\d+(?:#issuecomment-\d+)?"
    r"|browse/[A-Z][A-Z0-9_]*-\d+|show_bug\.cgi\?id=\d+)"
)


@dataclass(frozen=True)
class Contents:
    title: str
    url: str
    """Of the report itself. Empty when it does not say."""
    body: str
    heading: str
    """The title with its tags, which may name a project or a version."""
    opened: date | None


def unwrap(text: str) -> Contents:
    if _HTML.match(text):
        text = _page_text(text)
    headers = _HEADERS.match(text.lstrip("\n")[:65536])
    text = (_mail_text(text.lstrip("\n")) or text).replace("\0", "")
    lines = list(_unquote(printable(text).translate(_SPACES).split("\n")))
    body = "\n".join(line for line in lines if not _ARCHIVE_BANNER.match(line)).strip("\n") + "\n"
    title, heading = _title(body)
    head = takewhile(lambda line: "```" not in line, lines[:_LINES_OF_HEAD])
    opened = _find_day([*(headers[0].split("\n") if headers else ()), *head])
    return Contents(title, _own_url(body), body, heading, opened)


def _find_day(lines: list[str]) -> date | None:
    """Return the earliest day in these lines, as a report may have moved between trackers."""
    days = []
    for found in filter(None, (_DATED.search(line[:400]) for line in lines)):
        text = " ".join(
            word[:3] if word.isalpha() else word for word in re.findall(r"\w+", found[1])
        )
        for form in ("%Y %m %d", "%b %d %Y", "%d %b %Y"):
            with suppress(ValueError):
                days.append(datetime.strptime(text, form).date())
    return min(days, default=None)


def _unquote(lines: list[str]) -> Iterator[str]:
    """Remove a quoted mail's marks. Within a fence that is not quoted itself, `>` is a prompt."""
    is_fenced = False
    for line in lines:
        if line.count("```") == 1 and not _QUOTE.match(line):
            is_fenced = not is_fenced
        yield (line if is_fenced else _QUOTE.sub("", line)).rstrip()


def _title(body: str) -> tuple[str, str]:
    """Return the title without its tags, and with them."""
    named = next(filter(None, (pattern.search(body) for pattern in _TITLES)), None)
    line = named[1] if named else body.partition("\n")[0]
    whole = one_line(line, 300).strip("#* ")
    title = _TAGS.sub("", whole)
    if line.startswith("# ") or title != whole:
        is_title = bool(named) or not _SECTION.fullmatch(title.rstrip(":?"))
    else:
        is_phrase = re.match(r"`?\w\S* \S+ \S", title) and not _SECTION.match(title)
        is_title = bool(named or is_phrase)
    return (one_line(title, 150), whole) if is_title else ("", "")


def _own_url(body: str) -> str:
    """A link within a sentence is more often to some other issue."""
    for line in body.split("\n"):
        start = re.match(r"\s*(?:URL:|Link:|Issue:|\[)?\s*<?", line)
        if start and (url := ISSUE_URL.match(line, start.end())):
            return url[0]
    return ""


def _mail_text(text: str) -> str:
    headers = _HEADERS.match(text[:65536])
    if not headers or not re.search(r"(?im)^(?:from|mime-version):", headers[0]):
        return ""
    try:
        mail = email.message_from_string(text, policy=email.policy.default)
        body = mail.get_body(("plain", "html"))
        attached = [p for p in mail.iter_attachments() if p.get_content_maintype() == "text"]
        parts = [_part_text(part) for part in (body, *attached) if isinstance(part, EmailMessage)]
        subject = f"Subject: {mail['subject']}" if mail["subject"] else ""
    except (MessageError, LookupError, ValueError, RecursionError):
        return ""  # Read it as the text that it is.
    return "\n\n".join([subject, *parts]) if parts else ""


def _part_text(part: EmailMessage) -> str:
    is_encoded = str(part["content-transfer-encoding"]).lower() in ("base64", "quoted-printable")
    # The file was decoded as a whole, so a part in eight bits is text already.
    text = str(part.get_content() if is_encoded else part.get_payload())
    return _page_text(text) if part.get_content_subtype() == "html" else text


def _page_text(html: str) -> str:
    # A malformed marked section stops the parser, and tags that never end make it crawl.
    page = BeautifulSoup(re.sub(r"<(?=!\[|[^<>]*+(?!>))", "&lt;", html), "html.parser")
    for block in page.select("p, div, pre, br, li, tr, title, h1, h2, h3, h4"):
        block.insert_before("\nTitle: " if block.name == "title" else "\n")
        block.insert_after("" if block.name == "br" else "\n")
    return page.get_text()
