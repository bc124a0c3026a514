"""A write-up as Markdown that fits one GitHub comment and notifies nobody.

Forges look for mentions and references after parsing, in all text but code and links. A
backslash therefore does not disarm them, and a code span does.
"""

import html
import re
from collections.abc import Iterator
from itertools import count, groupby
from operator import attrgetter
from typing import NamedTuple

from bisector.report.document import (
    Block,
    Callout,
    Facts,
    Folded,
    Heading,
    Line,
    Listing,
    Paragraph,
    SideBySide,
    Style,
    Table,
)
from bisector.text import head_and_tail

# GitHub counts characters. Counting bytes is safe however another forge counts.
LIMIT = 65_536
_CUT = "_Cut to fit a comment: report.html has the rest._"

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~!]|#(?!\d)")
_BLOCK_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")
_LIVE_WORD = re.compile(
    r"[@$]|#\w|://|www\b"  # mentions, mathematics, issues, addresses
    r"|(?i:gh)-\d|[A-Z]{2}-\d|[0-9a-f]{7}"  # GH-12, a tracker's KEY-12, commits
    r"|[!~%&][\w\"]|(?:^| )/\w"  # GitLab's references and quick actions
    r"|:[\w+-]+:"  # emoji
)


class _Piece(NamedTuple):
    text: str
    style: Style
    link: str | None


_LOOK = attrgetter("style", "link")


class _Room(NamedTuple):
    rows: int
    listing: int


_ROOMS = [_Room(200, 6000), _Room(60, 4000), _Room(25, 2000), _Room(10, 1000)]


def as_comment(blocks: list[Block]) -> str:
    for room in _ROOMS:
        parts = [text for block in blocks if (text := _block(block, room))]
        text = "\n\n".join(parts) + "\n"
        if len(text.encode()) <= LIMIT:
            return text
    # Whole blocks go, the largest first, so that no fence is left open and the answer stays.
    sizes = [len(part.encode()) + 2 for part in parts]
    excess = sum(sizes) + len(_CUT) + 1 - LIMIT
    for index in sorted(range(1, len(parts)), key=lambda index: (-sizes[index], -index)):
        if excess > 0:
            excess -= sizes[index]
            parts[index] = ""
    return "\n\n".join([*filter(None, parts), _CUT]) + "\n"


def _block(block: Block, room: _Room) -> str:
    match block:
        case Heading(text):
            return f"### {_line(text)}"
        case Paragraph(text, role):
            return f"**{_line(text)}**" if role == "answer" else f"<sub>{_line(text)}</sub>"
        case Callout(title, items):
            return (title and f"**{title}**\n\n") + _bullets([_line(item) for item in items], room)
        case Facts(rows):
            return _bullets([f"**{label}:** {_line(text)}" for label, text in rows], room)
        case Listing():
            return _listing(block, room)
        case SideBySide(listings):
            return "\n\n".join(_listing(listing, room) for listing in listings)
        case Table():
            return _table(block, room)
        case Folded(title, blocks):
            inside = "\n\n".join(part for each in blocks if (part := _block(each, room)))
            summary = f"<summary>{html.escape(title)}</summary>"
            return inside and f"<details>{summary}\n\n{inside}\n\n</details>"
    return ""  # A comment cannot hold a picture.


def _bullets(items: list[str], room: _Room) -> str:
    if len(items) > room.rows:
        items = [*items[: room.rows], _left_out(len(items) - room.rows)]
    return "\n".join(f"- {item}" for item in items)


def _left_out(number: int) -> str:
    return f"… {number:,} more in report.html"


def _listing(listing: Listing, room: _Room) -> str:
    # A command that is cut no longer runs.
    text = listing.text if listing.language == "sh" else head_and_tail(listing.text, room.listing)
    # GitHub's parser takes any 255 backticks for the end of a longer fence.
    text = re.sub("`{200,}", "`" * 199 + "…", text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    caption = f"**{_line(listing.title)}**\n\n" if listing.title else ""
    return f"{caption}{fence}{listing.language}\n{text}\n{fence}"


def _table(table: Table, room: _Room) -> str:
    # Files beside the write-up do not travel with a comment.
    columns = [at for at, name in enumerate(table.head) if name != "Log"]
    rows = [[table.head[at] for at in columns], ["---"] * len(columns)]
    rows += [[_line(row[at], in_table=True) for at in columns] for row in table.rows[: room.rows]]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if len(table.rows) > room.rows:
        text += "\n\n" + _left_out(len(table.rows) - room.rows)
    return text


def _line(spans: Line, in_table: bool = False) -> str:
    pieces = []
    # Code spans that touch would read as one run of backticks, so neighbours are joined.
    for (style, link), group in groupby(_disarmed(spans), key=_LOOK):
        text = "".join(span.text for span in group)
        if style == "code":
            text = _code(text.replace("|", r"\|") if in_table else text)
        else:
            text = _MARKUP.sub(r"\\\g<0>", text)
        if style == "bad":
            text = f"**{text}**"
        pieces.append(f"[{text}]({link.replace('&', '&amp;')})" if link else text)
    return _BLOCK_MARKER.sub(r"\1\\", "".join(pieces).strip(), count=1)


def _disarmed(spans: Line) -> Iterator[_Piece]:
    """Turn other people's words, and any word that a forge would act on, into code."""
    for (style, link), group in groupby(spans, key=_LOOK):
        text = "".join(span.text for span in group)
        if style in ("code", "quoted"):
            yield _Piece(text, "code", link)
        elif not _LIVE_WORD.search(text) or (link and re.fullmatch(r"#\d+", text)):
            yield _Piece(text, style, link)
        else:
            for word in re.split("( )", text):
                bare = word.lstrip("(").rstrip(".,;)")
                if _LIVE_WORD.search(bare):
                    before, _, word = word.partition(bare)
                    if before:
                        yield _Piece(before, style, link)
                    yield _Piece(bare, "code", link)
                if word:
                    yield _Piece(word, style, link)


def _code(text: str) -> str:
    runs = {len(run) for run in re.findall("`+", text)}
    ticks = "`" * next(length for length in count(1) if length not in runs)
    padding = " " if text.strip() and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"
