"""Bazel's remote HTTP cache. Its credentials never appear in a command line or a log."""

import base64
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import SplitResult, quote, unquote, urlsplit

from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.http import CertificateError, Client, HttpClientError, RetryPolicy, is_loopback
from tflite_forge.core.progress import Reporter

AUTHORIZATION_VARIABLE = "TFLITE_FORGE_REMOTE_CACHE_AUTHORIZATION"
PROBE_TIMEOUT_SECONDS = 5
CREDENTIAL_HELPER_NAME = "credential-helper"


@dataclass(frozen=True)
class RemoteCache:
    url: str
    """The URL of the cache, without credentials."""
    authorization: str = field(default="", repr=False)
    """The value of the Authorization header, or "" if there are no credentials."""

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Parse the value of --remote-cache. Credentials in `url` override AUTHORIZATION_VARIABLE."""
        url = url.strip()
        url_parts = _split_cache_url(url)
        credentials, _, host = url_parts.netloc.rpartition("@")
        if credentials:
            authorization = f"Basic {base64.b64encode(unquote(credentials).encode()).decode()}"
        else:
            authorization = os.environ.get(AUTHORIZATION_VARIABLE, "").strip()
        if authorization and url_parts.scheme == "http" and not is_loopback(url):
            raise InputError(
                f"--remote-cache would send its credentials to {host} unencrypted.",
                "Use an https URL, or a tunnel that ends on localhost.",
            )
        return cls(url_parts._replace(netloc=host).geturl().rstrip("/"), authorization)

    @property
    def secrets(self) -> tuple[str, ...]:
        """Every encoding of the credentials that a server might echo in a response."""
        scheme, _, token = self.authorization.rpartition(" ")
        values = [token]
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).decode().partition(":")
                values.append(password or user)
        encodings = []
        for value in values:
            encodings.extend([value, quote(value, safe=""), value.rstrip("=")])
        return tuple(dict.fromkeys(filter(None, encodings)))

    def prepare_bazel_flags(self, job_directory: Path, reporter: Reporter) -> list[str]:
        """Return Bazel's flags for this cache, and write its credential helper to `job_directory`.

        If the cache is unusable, warn and return [], because Bazel would wait for it at every action.
        """
        if problem := self._probe_server():
            reporter.warn(f"The remote cache at {self.url} {problem}. Building without it.")
            return []
        bazel_flags = [f"--remote_cache={self.url}", "--config=remote"]
        if self.authorization:
            self._write_credential_helper(job_directory)
            bazel_flags.append(f"--credential_helper=%workspace%/{CREDENTIAL_HELPER_NAME}")
        return bazel_flags

    def _write_credential_helper(self, job_directory: Path) -> None:
        response = json.dumps({"headers": {"Authorization": [self.authorization]}})
        (job_directory / "credentials.json").write_text(response, encoding="utf-8")
        helper_path = job_directory / "workspace" / CREDENTIAL_HELPER_NAME
        helper_path.write_bytes(b'#!/bin/sh\ncat >/dev/null\nexec cat "$FORGE_JOB/credentials.json"\n')
        helper_path.chmod(0o700)

    def _probe_server(self) -> str:
        """Request a cache entry. Return a description of the failure, or "" if the cache is usable."""
        headers = {"Authorization": self.authorization} if self.authorization else {}
        client = Client(
            retry_policy=RetryPolicy(
                connect_timeout=PROBE_TIMEOUT_SECONDS, read_timeout=PROBE_TIMEOUT_SECONDS
            )
        )
        probe_url = f"{self.url}/ac/{'0' * 64}"
        try:
            # Like Bazel's cache client, the probe uses no proxy and follows no redirect.
            response = client.send_request(
                "GET", probe_url, bypass_proxy=True, headers=headers, allow_redirects=False
            )
            status_code = response.status_code
        except HttpClientError as error:
            status_code = error.status
        except CertificateError:
            return "has a certificate that is not trusted"
        except ForgeError:
            return "is unreachable"
        if status_code in (200, 204, 404):
            return ""
        if status_code in (401, 403):
            problem = "rejected the credentials" if self.authorization else "requires credentials"
            return f"{problem} (HTTP {status_code})"
        return f"returned HTTP {status_code}"


def _split_cache_url(url: str) -> SplitResult:
    """Split and validate `url`. The error omits `url`, because it may contain a password."""
    with suppress(ValueError):
        url_parts = urlsplit(url)
        is_http_url = url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0
        if is_http_url and not (url_parts.query or url_parts.fragment or "@" in url_parts.path):
            return url_parts
    raise InputError(
        "--remote-cache must be an http or https URL with no query.",
        "Pass a URL such as https://user:password@example.com/cache, and percent-encode the password.",
    )
