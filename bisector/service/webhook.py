"""Post JSON to a URL that is a secret: nothing here lets it into a message."""

import base64
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from urllib.parse import unquote, urlsplit

from bisector import __version__
from bisector.errors import MachineError, UsageError

_TIMEOUT_SECONDS = 10


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET and no body, which would then count as delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not (is_valid and re.fullmatch(r"[!-~]+", url.strip())):
            raise UsageError(
                "The webhook is not an http or https URL.",
                "Check --webhook or BISECTOR_WEBHOOK. Percent-encode spaces and what is not ASCII.",
            )
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {
            "Content-Type": "application/json",
            "User-Agent": f"bisector/{__version__}",
        }
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"

    def post(self, body: object) -> None:
        request = urllib.request.Request(self._url, json.dumps(body).encode(), self._headers)
        opener = urllib.request.build_opener(_NoRedirects)
        try:
            opener.open(request, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise MachineError(
                f"The post to the webhook failed: {_reason(error)}.", "The next sweep tries again."
            ) from None


def _reason(error: object) -> str:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return f"it answered with status {error.code}"
    if isinstance(error, urllib.error.URLError):
        return _reason(error.reason)
    if isinstance(error, TimeoutError):
        return f"no answer came in {_TIMEOUT_SECONDS} s"
    if isinstance(error, ssl.SSLError):
        return f"TLS could not be set up ({error.reason})"
    return (isinstance(error, OSError) and error.strerror) or "no HTTP answer came"
