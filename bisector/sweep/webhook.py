"""Posts JSON to a webhook. Its URL is a secret, and never appears in a message."""

import re
from urllib.parse import urlsplit

from bisector.errors import MachineError, UsageError
from bisector.http_client import HttpError, is_http_url, post_json
from bisector.masking import add_urls, mask_data

_TEXT_ONLY_HOSTS = ("chat.googleapis.com",)
# These may be about one message, while 401 or 404, say, are about the webhook.
_REFUSALS = (400, 403, 409, 413, 422)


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
