"""The parts of a write-up, before they become Markdown or HTML.

Text is made printable here and escaped by the renderers, so the code that words a write-up
never handles markup.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from bisector.report.result import Finding, Measure, ReleaseRow
from bisector.text import FEW, head_and_tail, one_line, printable

_LONGEST_SPAN = 2000
_LONGEST_LINK = 1000
_LONGEST_LISTING = 60_000
_CREDENTIALS = re.compile(r"(https?://)[^/?#\s]+@", re.IGNORECASE)

# "quoted" is other people's words, such as a subject. The last three are verdicts.
Style = Literal["plain", "code", "quoted", "good", "bad", "untestable"]


def presentable(text: str, limit: int = _LONGEST_LISTING) -> str:
    """Fit to be posted: printable, not endless, and with no password in a URL."""
    return head_and_tail(printable(_CREDENTIALS.sub(r"\1", text)), limit)


def safe_link(url: str | None) -> str | None:
    """Only web pages and files beside the write-up are linked."""
    if not url or not re.match(r"https?://|\./", url):
        return None
    link = quote(_CREDENTIALS.sub(r"\1", url), safe="/:?=&#%+", errors="replace")
    return link if len(link) <= _LONGEST_LINK else None


def file_link(path: str) -> str:
    return "./" + quote(path, errors="replace")


@dataclass
class Span:
    text: str
    style: Style = "plain"
    link: str | None = None

    def __post_init__(self) -> None:
        self.text = re.sub(r"\s+", " ", presentable(self.text, _LONGEST_SPAN))
        self.link = safe_link(self.link)


Line = list[Span]


def line(*parts: str | Span | Line) -> Line:
    spans: Line = []
    for part in parts:
        spans += part if isinstance(part, list) else [Span(part) if isinstance(part, str) else part]
    return [span for span in spans if span.text]


def code(text: str, link: str | None = None) -> Span:
    return Span(text, "code", link)


def quoted(text: str) -> Span:
    return Span(text.strip(), "quoted")


def prose(text: str) -> Line:
    """A sentence in the style of bisector's messages, where `backticks` mark code."""
    pieces = re.split(r"(?<!`)`([^`]+)`(?!`)", presentable(text, _LONGEST_SPAN).strip())
    return line(*(code(piece) if index % 2 else piece for index, piece in enumerate(pieces)))


def joined(separator: str, parts: Iterable[str | Span | Line]) -> Line:
    spans: Line = []
    for part in parts:
        if piece := line(part):
            spans += line(separator, piece) if spans else piece
    return spans


def first_few(parts: Sequence[Line]) -> Line:
    """List the first few, as in "a, b, c and 12 more"."""
    more = f" and {len(parts) - FEW:,} more" if len(parts) > FEW else ""
    return line(joined(", ", parts[:FEW]), more)


def in_backticks(text: str, limit: int = 80) -> str:
    """Mark other people's text as code, in a sentence that `prose` will read."""
    return "`" + one_line(text, limit).replace("`", "'") + "`"


def plain(spans: Line) -> str:
    return "".join(span.text for span in spans)


@dataclass
class Heading:
    text: Line


@dataclass
class Paragraph:
    text: Line
    role: Literal["answer", "footer"]


@dataclass
class Callout:
    title: str
    items: list[Line]
    tone: Literal["warning", "advice", "note"]


@dataclass
class Facts:
    """Labelled lines. A label may repeat."""

    rows: list[tuple[str, Line]]


@dataclass
class Listing:
    title: Line
    text: str
    language: Literal["text", "diff", "sh"] = "text"
    tone: Literal["", "good", "bad"] = ""

    def __post_init__(self) -> None:
        self.text = presentable(self.text).strip("\n")


@dataclass
class SideBySide:
    listings: list[Listing]


@dataclass
class Table:
    head: list[str]
    rows: list[list[Line]]


@dataclass
class Folded:
    """What a comment shows only on a click."""

    title: str
    blocks: list["Block"]
    is_open_on_page: bool = True


@dataclass
class ReleasePicture:
    releases: list[ReleaseRow]


@dataclass
class SearchPicture:
    finding: Finding


@dataclass
class MeasurePlot:
    measure: Measure


Block = (
    Heading
    | Paragraph
    | Callout
    | Facts
    | Listing
    | SideBySide
    | Table
    | Folded
    | ReleasePicture
    | SearchPicture
    | MeasurePlot
)
