"""Finds what changed since the last sweep, and posts it to the webhook, whose URL is a secret."""

import html
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from bisector.errors import MachineError, UsageError
from bisector.masking import add_urls, mask_data
from bisector.network import HttpError, is_http_url, post_json
from bisector.report.index import IndexRow
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.sweep.state import FORMAT, IssueStatus, Record, read_record, write_record
from bisector.text import one_line

_TEXT_ONLY_HOSTS = ("chat.googleapis.com",)
# These may be about one message, while 401 or 404, say, are about the webhook.
_REFUSALS = (400, 403, 409, 413, 422)
_KIND, _NAME = "sweep-news", "all"
_MOST_UNPOSTED = 1000
_POSTING_SECONDS = 60


class MessageRefusedError(MachineError):
    """The webhook will not take this message, but it may take others."""


class Webhook:
    def __init__(self, url: str) -> None:
        self._url = url.strip()
        add_urls(self._url, whole_path=True)
        if not (is_http_url(self._url) and re.fullmatch(r"[!-~]+", self._url)):
            raise UsageError(
                "The webhook is not an http or https URL.",
                "Check --webhook or BISECTOR_WEBHOOK. Percent-encode spaces and what is not ASCII.",
            )
        # Google Chat answers 400 to any field that it does not know.
        self.takes_text_only = urlsplit(self._url).hostname in _TEXT_ONLY_HOSTS

    def post(self, body: dict[str, object], patience: float = 60) -> None:
        """Deliver one message, waiting up to `patience` seconds if the server asks for that."""
        try:
            self._deliver(mask_data(body), patience)
        except HttpError as error:
            kind = MessageRefusedError if error.status in _REFUSALS else MachineError
            raise kind(
                f"The post to the webhook failed: {error.cause}.", "The next sweep tries again."
            ) from None

    def _deliver(self, body: dict[str, object], patience: float) -> None:
        if not self.takes_text_only:
            try:
                post_json(self._url, body, patience)
                return
            except HttpError as error:
                # A service that takes only text may be behind a relay with another name.
                if error.status != 400:
                    raise
        post_json(self._url, {"text": body["text"]}, patience)


class NewsItem(BaseModel):
    id: str
    """Stays the same when a post is repeated, so that the receiver can drop duplicates."""
    issue: str
    previous_state: str | None
    now: IndexRow | None
    """None when the recipe is gone."""

    @property
    def text(self) -> str:
        what = self.now.headline if self.now else "Its recipe is gone."
        failed = "Error: " if self.now and self.now.state == "error" else ""
        return one_line(f"{self.issue}: {failed}{what}", 2000)

    def as_json(self) -> dict[str, object]:
        return {"text": self.text, **self.model_dump()}


class News(Record):
    """The changes that have been reported, and those that wait to be posted."""

    told: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """Each issue's change key and state, as last reported."""
    is_posted: bool = False
    """Whether any sweep has had a webhook. If so, a sweep without one queues its changes."""
    unposted: list[NewsItem] = Field(default_factory=list)

    def compare(self, statuses: Mapping[str, IssueStatus | None]) -> list[NewsItem]:
        """Record and return the changes in these statuses. None means that a recipe is gone."""
        changes = []
        for issue, issue_status in statuses.items():
            last_key, state = self.told.get(issue, (None, None))
            if issue_status and issue_status.change_key and issue_status.change_key != last_key:
                self.told[issue] = (issue_status.change_key, issue_status.row.state)
            elif issue_status or not self.told.pop(issue, None):
                continue
            now = issue_status.row if issue_status else None
            changes.append(
                NewsItem(id=uuid.uuid4().hex, issue=issue, previous_state=state, now=now)
            )
        if self.is_posted:
            self.unposted = [*self.unposted, *changes][-_MOST_UNPOSTED:]
        return changes


def read_news(database: Database) -> News:
    return read_record(database, _KIND, _NAME, News) or News()


@contextmanager
def editing_news(cache: Cache, database: Database) -> Iterator[News]:
    """Yield the news under a lock, and store it afterwards.

    A single write marks a change as reported and queues its post, so a kill cannot lose one.
    """
    with cache.exclusively("sweep-news"):
        news = read_news(database)
        yield news
        write_record(database, _KIND, _NAME, news)


def post_news(cache: Cache, database: Database, webhook: Webhook) -> None:
    """Post the queued changes, oldest first, until the webhook fails.

    A refused change is dropped once the webhook accepts a later one. Until then the webhook itself
    may be at fault, so the change is kept.
    """
    deadline = time.monotonic() + _POSTING_SECONDS
    refused: dict[str, MessageRefusedError] = {}
    given_up: list[str] = []
    with cache.exclusively("sweep-webhook"):
        while waiting := [each for each in read_news(database).unposted if each.id not in refused]:
            if time.monotonic() > deadline:
                raise MachineError("The webhook is slow.", "The next sweep posts the rest.")
            change = waiting[0]
            # Chat services read `text` as markup, in which <!channel> would notify everybody.
            text = html.escape(change.text, quote=False)
            body = {"format": FORMAT, **change.as_json(), "text": text}
            try:
                webhook.post(body, patience=deadline - time.monotonic())
            except MessageRefusedError as error:
                refused[change.id] = error
                continue
            with editing_news(cache, database) as news:
                given_up += [each.issue for each in news.unposted if each.id in refused]
                settled = {change.id, *refused}
                news.unposted = [each for each in news.unposted if each.id not in settled]
            refused.clear()
    if given_up:
        raise MachineError(
            f"The webhook refused the news of {one_line(', '.join(given_up))}, but not the rest.",
            "That news is not posted again. The index has it.",
        )
    if refused:
        raise next(iter(refused.values()))
