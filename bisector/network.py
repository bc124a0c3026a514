"""The one retry policy, and the one HTTP client.

The client obeys the proxy variables and trusts the machine's certificates. None of its errors holds
the URL, which may be a secret: the caller says what was asked for.
"""

import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bisector import __version__
from bisector.errors import MachineError, TransientError
from bisector.stopping import check_stop

if TYPE_CHECKING:
    import requests

_T = TypeVar("_T")
_CHUNK_BYTES = 64 << 10
_GET_TIMEOUT_SECONDS = 30
_OPTIONAL_TIMEOUT_SECONDS = 8
_POST_TIMEOUT_SECONDS = 10
_MOST_TRIES = 4
_LONGEST_PAUSE = 60


def retry_transient(
    action: Callable[[], _T],
    patience: float | None = None,
    is_worth_it: Callable[[TransientError], bool] = lambda _: True,
) -> _T:
    """Repeat an action on faults that may pass, after a growing pause or the one that is asked for.

    No pause lasts beyond `patience` seconds from the start, or is longer than a minute.
    """
    import tenacity  # Late, as it loads asyncio, and most searches fetch nothing.

    def pause(state: tenacity.RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
        return tenacity.wait_exponential()(state) if asked is None else float(asked)

    def is_over(state: tenacity.RetryCallState) -> bool:
        is_late = patience is not None and tenacity.stop_before_delay(patience)(state)
        return is_late or state.attempt_number >= _MOST_TRIES or pause(state) > _LONGEST_PAUSE

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, TransientError) and is_worth_it(error)
        ),
        wait=pause,
        stop=is_over,
        before=lambda _: check_stop(),
        reraise=True,
    )
    return retrying(action)


class HttpError(MachineError):
    """A request failed. `cause` is a clause, such as "it answered with status 404"."""

    status: int | None = None
    """None when no answer came."""
    is_rate_limit = False
    retry_after: float | None = None
    """How many seconds the server asked us to wait."""


class _TransientHttpError(HttpError, TransientError):
    """A request failed for a reason that may pass."""


def is_http_url(url: str) -> bool:
    import requests

    try:
        requests.Request("GET", url).prepare()
    except ValueError:
        return False
    return url.lower().startswith(("http://", "https://")) and url.isprintable()


def get(url: str, most_bytes: int, *, token: str = "", is_optional: bool = False) -> bytes:
    """Return the body at a URL, cut after `most_bytes`. Faults that may pass are retried.

    The bearer `token` follows a redirect on the same host, and no other. What `is_optional` gets
    one short try.
    """
    return get_page(url, most_bytes, token=token, is_optional=is_optional)[0]


def get_page(
    url: str, most_bytes: int, *, token: str = "", is_optional: bool = False, **options: Any
) -> tuple[bytes, str]:
    """Like `get`, with options for `requests`. Also returns the URL that redirects have led to."""
    timeout = _OPTIONAL_TIMEOUT_SECONDS if is_optional else _GET_TIMEOUT_SECONDS

    def attempt() -> tuple[bytes, str]:
        content = bytearray()
        with _request("GET", url, token, timeout=timeout, **options) as response:
            for chunk in response.iter_content(_CHUNK_BYTES):
                check_stop()
                content += chunk
                if len(content) >= most_bytes:
                    break
        return bytes(content[:most_bytes]), response.url

    return attempt() if is_optional else retry_transient(attempt)


def check(url: str) -> None:
    """Raise HttpError unless there is something at a URL. Its body is not fetched."""

    def attempt(method: str) -> None:
        with _request(method, url, "", timeout=_GET_TIMEOUT_SECONDS):
            pass

    try:
        attempt("HEAD")
    except HttpError as error:
        if error.status in (404, 410):
            raise
        retry_transient(lambda: attempt("GET"))  # Not every server or signed URL allows HEAD.


def download(url: str, file: Path) -> None:
    """Write the body at a URL to a file, piece by piece. Faults that may pass are retried."""

    def read_chunks() -> Iterator[bytes]:
        with _request("GET", url, "", timeout=_GET_TIMEOUT_SECONDS) as response:
            yield from response.iter_content(_CHUNK_BYTES)

    def attempt() -> None:
        # Outside the request, so that a full disk is not taken for a fault of the network.
        with file.open("wb") as stream:
            for chunk in read_chunks():
                check_stop()
                stream.write(chunk)

    retry_transient(attempt)


def post_json(url: str, body: object, patience: float) -> None:
    """Post a body, and again while the server asks for waits that fit in `patience` seconds."""
    # A redirect would be followed with a GET and no body, which would then count as delivered.
    options = {"json": body, "timeout": _POST_TIMEOUT_SECONDS, "allow_redirects": False}

    def attempt() -> None:
        with _request("POST", url, "", **options):
            pass

    retry_transient(attempt, patience, _asks_to_wait)


def _asks_to_wait(error: TransientError) -> bool:
    """After any other fault the post may have arrived all the same."""
    assert isinstance(error, HttpError)
    return error.status == 429 or (error.status == 503 and error.retry_after is not None)


@contextmanager
def _request(method: str, url: str, token: str, **options: Any) -> Iterator["requests.Response"]:
    import requests  # Here, because it is slow to import and most commands ask for nothing.

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    try:
        with requests.request(
            method,
            url,
            headers={"User-Agent": f"bisector/{__version__}", **options.pop("headers", {})},
            auth=authorize if token else None,
            verify=options.pop("verify", _certificates()),
            stream=True,
            **options,
        ) as response:
            if not 200 <= response.status_code < 300:
                raise _status_error(response)
            yield response
    except (OSError, ValueError) as error:
        raise _connection_error(error, options["timeout"]) from None


def _certificates() -> str | bool:
    """Name the certificates to trust: by itself, requests would ignore the machine's."""
    machine = ssl.get_default_verify_paths()
    named = machine.capath if os.environ.get("SSL_CERT_DIR") else None
    if os.environ.get("SSL_CERT_FILE"):
        named = machine.cafile
    return named or os.environ.get("REQUESTS_CA_BUNDLE") or machine.cafile or True


def _status_error(response: "requests.Response") -> HttpError:
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    status, headers = response.status_code, response.headers
    kind = _TransientHttpError if status in (408, 429) or status >= 500 else HttpError
    error = kind(f"it answered with status {status}")
    error.status = status
    try:
        error.retry_after = Retry().parse_retry_after(headers["Retry-After"])
    except (KeyError, InvalidHeader, ValueError, OverflowError):
        error.retry_after = None
    # GitHub reports its limits with a 403 as well.
    is_spent = headers.get("X-RateLimit-Remaining") == "0" or "Retry-After" in headers
    if status == 403 and not is_spent:
        is_spent = b"rate limit" in next(response.iter_content(_CHUNK_BYTES), b"").lower()
    error.is_rate_limit = status == 429 or (status == 403 and is_spent)
    return error


def _connection_error(error: BaseException, timeout: float) -> HttpError:
    """Describe the innermost cause, because the messages around it quote the URL."""
    from requests import TooManyRedirects

    if isinstance(error, TooManyRedirects):
        return HttpError("it redirects without end")
    while not (isinstance(error, OSError) and error.errno) and not isinstance(error, TimeoutError):
        inner = error.__cause__ or error.__context__
        if not inner:
            return _TransientHttpError("no whole HTTP answer came")
        error = inner
    if isinstance(error, TimeoutError):
        return _TransientHttpError(f"no answer came in {timeout} s")
    if isinstance(error, ssl.SSLError):
        return HttpError(f"TLS could not be set up ({error.reason})")
    if isinstance(error, socket.gaierror | ConnectionRefusedError):
        return HttpError(str(error.strerror))
    return _TransientHttpError(str(error.strerror))
