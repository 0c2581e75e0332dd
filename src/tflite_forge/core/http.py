"""An HTTP client with timeouts, retries and rate limiting, which sends its token only to trusted origins."""

import hashlib
import ipaddress
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import tenacity
import urllib3

from tflite_forge.core.errors import ForgeError, is_caused_by
from tflite_forge.core.files import FileDigest, replace_file_atomically
from tflite_forge.core.progress import ProgressCallback, ignore_event

CHUNK_BYTES = 2**20
REDACTION_MASK = "***"
MAX_SERVER_MESSAGE_LENGTH = 400
RESUME_HINT = "Run the same command again to resume."
DEFAULT_RATE_LIMIT_DELAY = 60
"""GitHub requires a delay of at least 60 seconds after a rate-limit response that specifies no delay."""


@dataclass(frozen=True)
class RetryPolicy:
    """The retry limits and timeouts of a client. All durations are in seconds."""

    max_attempts: int = 6
    initial_delay: float = 1
    max_delay: float = 3700
    connect_timeout: float = 30
    read_timeout: float = 120


class RetryableError(ForgeError):
    """A temporary failure, which the client retries.

    `retry_after` is the delay that the server requested. A nonzero `initial_delay` overrides the retry
    policy's initial delay, and doubles after every attempt.
    """

    def __init__(
        self, cause: str, retry_after: float = 0, fix: str = RESUME_HINT, initial_delay: float = 0
    ) -> None:
        super().__init__(cause, fix)
        self.retry_after = retry_after
        self.initial_delay = initial_delay


class RetriesExhaustedError(ForgeError):
    """All attempts failed with a retryable error."""


class CertificateError(ForgeError):
    """The server's TLS certificate failed verification."""


class HttpClientError(ForgeError):
    """The server rejected the request with a 4xx `status` that a retry cannot change.

    `error_codes` are the values of `errors[].code` in a GitHub error body.
    """

    def __init__(self, cause: str, status: int, error_codes: list[object]) -> None:
        super().__init__(cause, "Check the URL and your permission to access it.")
        self.status = status
        self.error_codes = error_codes


def parse_origin(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of `url`."""
    parts = urlsplit(url)
    default_port = 443 if parts.scheme == "https" else 80
    return parts.scheme, parts.hostname or "", parts.port or default_port


def is_loopback(url: str) -> bool:
    _, host, _ = parse_origin(url)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def redact_url(url: str) -> str:
    """Return `url` without its user info, query and fragment, which can contain a password or signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Drop the token on any cross-origin redirect, and add no credentials. requests is less strict."""
        if parse_origin(prepared_request.url or "") != parse_origin(response.url):
            prepared_request.headers.pop("Authorization", None)


class Client:
    """An HTTP client that sends `token` only to the origins (scheme, host and port) of `trusted_urls`.

    `on_retry` receives a message before every retry delay. If `use_passwords` is true, the client
    authenticates with the credentials in the URL or in .netrc.
    """

    def __init__(
        self,
        token: str = "",
        trusted_urls: Iterable[str] = (),
        on_retry: Callable[[str], None] = ignore_event,
        retry_policy: RetryPolicy | None = None,
        sleep: Callable[[float], None] = time.sleep,
        use_passwords: bool = False,
    ) -> None:
        self._use_passwords = use_passwords
        self._token = token
        self._trusted_origins = {parse_origin(url) for url in trusted_urls}
        self._on_retry = on_retry
        self._retry_policy = retry_policy or RetryPolicy()
        self._sleep = sleep
        self._session = _Session()
        self._session.headers["User-Agent"] = "tflite-forge"

    def is_trusted_url(self, url: str) -> bool:
        with suppress(ValueError):
            return parse_origin(url) in self._trusted_origins
        return False

    def call_with_retries[T](self, action: Callable[[], T]) -> T:
        """Call `action`, which must be idempotent, until it raises no retryable error."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            stop=tenacity.stop_after_attempt(self._retry_policy.max_attempts),
            wait=self._compute_retry_delay,
            sleep=self._sleep,
            before_sleep=self._report_retry,
            reraise=True,
        )
        try:
            return retrying(action)
        except RetryableError as error:
            cause = f"{error.cause} The request failed after {self._retry_policy.max_attempts} attempts."
            raise RetriesExhaustedError(cause, error.fix) from None

    def _report_retry(self, state: tenacity.RetryCallState) -> None:
        self._on_retry(f"{_get_last_error(state).cause} Retrying in {state.upcoming_sleep:.0f} s.")

    def _compute_retry_delay(self, state: tenacity.RetryCallState) -> float:
        error = _get_last_error(state)
        initial_delay = error.initial_delay or self._retry_policy.initial_delay
        backoff_delay: float = initial_delay * 2 ** (state.attempt_number - 1)
        delay = max(error.retry_after, backoff_delay)
        if delay > self._retry_policy.max_delay:
            cause = f"{error.cause} The server requires a delay of {delay / 60:.0f} minutes."
            raise ForgeError(cause, "Run the same command again after that delay.") from None
        return delay

    def send_request(
        self, method: str, url: str, *, bypass_proxy: bool = False, **options: Any
    ) -> requests.Response:
        """Send a request without retrying, and raise a ForgeError if it fails. `options` go to requests."""
        with _translate_request_errors(method, url):
            response = self._session.request(
                method,
                url,
                auth=None if self._use_passwords else self._authorize_request,
                timeout=(self._retry_policy.connect_timeout, self._retry_policy.read_timeout),
                proxies={"no_proxy": parse_origin(url)[1]} if bypass_proxy or is_loopback(url) else None,
                **options,
            )
            if not response.ok:
                with response:
                    raise self._create_status_error(f"{method} {redact_url(url)}", response)
        return response

    def stream_url(
        self,
        url: str,
        max_bytes: int,
        write_chunk: Callable[[bytes], object] = ignore_event,
        on_progress: ProgressCallback = ignore_event,
    ) -> FileDigest:
        """Stream `url` to `write_chunk` without retrying. Stop after receiving more than `max_bytes`."""
        digest = hashlib.sha256()
        size = 0
        response = self.send_request("GET", url, stream=True, headers={"Accept": "application/octet-stream"})
        with response, _translate_request_errors("GET", url):
            for chunk in response.iter_content(CHUNK_BYTES):
                size += len(chunk)
                if size > max_bytes:
                    break
                digest.update(chunk)
                write_chunk(chunk)
                on_progress(size)
        return FileDigest(digest.hexdigest(), size)

    def download_file(
        self, url: str, path: Path, expected: FileDigest | int, on_progress: ProgressCallback = ignore_event
    ) -> FileDigest:
        """Download `url` to `path` atomically. `expected` is the hash and size, or a maximum size."""
        max_bytes = expected.size if isinstance(expected, FileDigest) else expected
        fix = "Check the URL. If it is correct, report this to the publisher of the file."

        def attempt_download() -> FileDigest:
            with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
                actual = self.stream_url(url, max_bytes, stream.write, on_progress)
                if actual.size > max_bytes:
                    raise ForgeError(
                        f"{redact_url(url)} is larger than the expected {max_bytes:,} bytes.", fix
                    )
                if isinstance(expected, FileDigest) and actual != expected:
                    cause = f"{redact_url(url)} has SHA-256 {actual.sha256}, expected {expected.sha256}."
                    raise ForgeError(cause, fix)
            return actual

        return self.call_with_retries(attempt_download)

    def resume_download(self, url: str, path: Path, on_progress: ProgressCallback = ignore_event) -> None:
        """Append the missing bytes of `url` to `path`, which keeps the received bytes after a failure.

        The download fails only after a full series of attempts that adds no bytes. The caller must verify
        the hash, because the remote file can change between attempts.
        """
        while True:
            previous_size = _get_file_size(path)
            try:
                return self.call_with_retries(lambda: self._append_remaining_bytes(url, path, on_progress))
            except RetriesExhaustedError:
                if _get_file_size(path) <= previous_size:
                    raise

    def _append_remaining_bytes(self, url: str, path: Path, on_progress: ProgressCallback) -> None:
        offset = _get_file_size(path)
        headers = {"Accept-Encoding": "identity"}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        try:
            response = self.send_request("GET", url, stream=True, headers=headers)
        except HttpClientError as error:
            if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and offset:
                return
            raise
        mode = "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
        with response, path.open(mode) as file, _translate_request_errors("GET", url):
            for chunk in response.iter_content(CHUNK_BYTES // 16):
                file.write(chunk)
                on_progress(file.tell())

    def redact_text(self, text: str) -> str:
        """Return the server's `text` as a single truncated line, without the token or control characters."""
        if self._token:
            text = text.replace(self._token, REDACTION_MASK)
        line = " ".join(text.split())
        return "".join(filter(str.isprintable, line))[:MAX_SERVER_MESSAGE_LENGTH]

    def _authorize_request(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token and self.is_trusted_url(request.url or ""):
            request.headers["Authorization"] = f"token {self._token}"
        return request

    def _create_status_error(self, request_line: str, response: requests.Response) -> ForgeError:
        status = response.status_code
        message = self.redact_text(_extract_error_message(response)).rstrip(".")
        detail = f" ({message})" if message else ""
        cause = f"{request_line} returned {status}{detail}."
        retry_after = _parse_retry_delay(response)
        indicates_rate_limit = retry_after is not None or "rate limit" in message.lower()
        if status == HTTPStatus.TOO_MANY_REQUESTS or (
            status == HTTPStatus.FORBIDDEN and indicates_rate_limit
        ):
            if retry_after is None:
                return RetryableError(cause, initial_delay=DEFAULT_RATE_LIMIT_DELAY)
            return RetryableError(cause, retry_after)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
            return RetryableError(cause, retry_after or 0)
        return HttpClientError(cause, status, _extract_error_codes(response))


@contextmanager
def _translate_request_errors(method: str, url: str) -> Iterator[None]:
    """Replace the exceptions of requests, whose messages can contain headers and signed URLs."""
    try:
        yield
    except (requests.TooManyRedirects, ValueError) as error:
        cause = f"The {method} request has an invalid URL or redirect ({type(error).__name__})."
        raise ForgeError(cause, "Check the URL that you passed.") from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if is_caused_by(error, ssl.SSLCertVerificationError):
            raise CertificateError(
                f"The certificate of {redact_url(url)} is not trusted.",
                "If the server uses a private certificate authority, "
                "set REQUESTS_CA_BUNDLE to the authority's certificate file.",
            ) from None
        has_timed_out = is_caused_by(error, TimeoutError)
        reason = "timed out" if has_timed_out else "could not connect, or lost its connection"
        fix = f"Check the URL, the network and any proxy. {RESUME_HINT}"
        raise RetryableError(f"{method} {redact_url(url)} {reason}.", fix=fix) from None


def _get_last_error(state: tenacity.RetryCallState) -> RetryableError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, RetryableError)
    return error


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _extract_error_message(response: requests.Response) -> str:
    """Return the message in a GitHub or Gitea error body, or else the HTTP reason phrase."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        body = response.json()
        message = body["message"]
        details = map(_format_error_detail, body.get("errors") or [])
        return ": ".join([message, *details])
    return response.reason or ""


def _extract_error_codes(response: requests.Response) -> list[object]:
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return [detail.get("code") for detail in response.json()["errors"] if isinstance(detail, dict)]
    return []


def _format_error_detail(detail: object) -> str:
    if isinstance(detail, dict):
        return " ".join(str(detail[key]) for key in ("field", "code", "message") if key in detail)
    return str(detail)


def _parse_retry_delay(response: requests.Response) -> float | None:
    """Return the delay in seconds that `response` requests, relative to its Date header if it has one."""
    headers = response.headers
    now = time.time()
    with suppress(KeyError, ValueError):
        now = parsedate_to_datetime(headers["Date"]).timestamp()
    with suppress(KeyError, ValueError, OverflowError):
        retry_after = headers["Retry-After"].strip()
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - now
    with suppress(KeyError, ValueError, OverflowError):
        if headers["X-RateLimit-Remaining"] == "0":
            return int(headers["X-RateLimit-Reset"]) - now + 1
    return None
