"""Clients for the similar release APIs of GitHub, Gitea and Forgejo. The methods do not retry."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, override
from urllib.parse import quote

import msgspec
import requests

from tflite_forge.core.errors import ForgeError
from tflite_forge.core.files import FileDigest
from tflite_forge.core.http import CHUNK_BYTES, Client, HttpClientError, redact_url
from tflite_forge.core.progress import ProgressCallback
from tflite_forge.release.destination import Destination

MAX_PAGE_COUNT = 200
BINARY_CONTENT_TYPE = "application/octet-stream"
_CHECK_API_URL_HINT = "Check --api-url, and any proxy in front of the server."


class Repository(msgspec.Struct, frozen=True):
    html_url: str
    private: bool = False


class Commit(msgspec.Struct, frozen=True):
    sha: str


class Release(msgspec.Struct, frozen=True):
    id: int
    tag_name: str
    draft: bool
    html_url: str = ""
    upload_url: str = ""
    body: str | None = None


class RemoteAsset(msgspec.Struct, frozen=True):
    """An asset on the server."""

    id: int
    name: str
    size: int
    state: str = "uploaded"
    """Only GitHub sends this field, because only GitHub lists assets whose upload is incomplete."""
    uuid: str = ""

    @property
    def is_complete(self) -> bool:
        return self.state == "uploaded"


@dataclass(frozen=True)
class _StreamingBody:
    """A request body that streams the file at `path` and has a length: GitHub requires Content-Length."""

    path: Path
    on_progress: ProgressCallback
    prefix: bytes = b""
    suffix: bytes = b""

    def __len__(self) -> int:
        return len(self.prefix) + self.path.stat().st_size + len(self.suffix)

    def __iter__(self) -> Iterator[bytes]:
        yield self.prefix
        with self.path.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
                self.on_progress(stream.tell())
        yield self.suffix


class GitHubApi:
    page_size_parameter = "per_page"
    commits_path = "commits"

    def __init__(self, client: Client, destination: Destination) -> None:
        self.client = client
        self.destination = destination
        self.base_url = f"{destination.server.api_url}/repos/{destination.repo}"

    def get_repository(self) -> Repository:
        return self._request_json("GET", self.base_url, Repository)

    def get_commit(self, ref: str) -> Commit:
        return self._request_json("GET", f"{self.base_url}/{self.commits_path}/{quote(ref, safe='')}", Commit)

    def list_tagged_releases(self) -> list[Release]:
        """Return the releases that have the destination's tag, in order of creation.

        Several drafts can have the same tag, and only the list endpoint returns them.
        """
        tag = self.destination.tag
        try:
            return [self._request_json("GET", f"{self.base_url}/releases/tags/{tag}", Release)]
        except HttpClientError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        releases = self._get_all_pages(f"{self.base_url}/releases", list[Release])
        releases_by_id = {release.id: release for release in releases}
        tagged_releases = [release for release in releases_by_id.values() if release.tag_name == tag]
        return sorted(tagged_releases, key=lambda release: release.id)

    def refresh_release(self, release: Release) -> Release:
        return self._request_json("GET", f"{self.base_url}/releases/{release.id}", Release)

    def create_draft(self, **fields: object) -> Release:
        body = {"tag_name": self.destination.tag, "name": self.destination.tag, "draft": True, **fields}
        return self._request_json("POST", f"{self.base_url}/releases", Release, json=body)

    def update_release(self, release: Release, **fields: object) -> Release:
        """Set `fields` on `release`. GitHub removes a draft's tag unless the update repeats `tag_name`."""
        body = {"tag_name": self.destination.tag, **fields}
        return self._request_json("PATCH", f"{self.base_url}/releases/{release.id}", Release, json=body)

    def delete_draft(self, release: Release) -> None:
        self._delete_if_exists(f"{self.base_url}/releases/{release.id}")

    def list_assets(self, release: Release) -> list[RemoteAsset]:
        return self._get_all_pages(f"{self.base_url}/releases/{release.id}/assets", list[RemoteAsset])

    def upload_asset(self, release: Release, path: Path, on_progress: ProgressCallback) -> RemoteAsset:
        url = release.upload_url.partition("{")[0]
        return self._post_file(url, _StreamingBody(path, on_progress), BINARY_CONTENT_TYPE)

    def hash_asset(self, asset: RemoteAsset, on_progress: ProgressCallback) -> FileDigest:
        """Download `asset` without saving it, and return its SHA-256 and size."""
        return self.client.stream_url(self._get_asset_url(asset), asset.size, on_progress=on_progress)

    def delete_asset(self, release: Release, asset: RemoteAsset) -> None:
        self._delete_if_exists(f"{self.base_url}/releases/assets/{asset.id}")

    def _get_asset_url(self, asset: RemoteAsset) -> str:
        return f"{self.base_url}/releases/assets/{asset.id}"

    def _post_file(self, url: str, body: _StreamingBody, content_type: str) -> RemoteAsset:
        query = {"name": body.path.name}
        headers = {"Content-Type": content_type}
        return self._request_json("POST", url, RemoteAsset, params=query, data=body, headers=headers)

    def _delete_if_exists(self, url: str) -> None:
        try:
            self._send_request("DELETE", url)
        except HttpClientError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def _get_all_pages[T](self, url: str, page_type: type[list[T]]) -> list[T]:
        items: list[T] = []
        page_url = f"{url}?{self.page_size_parameter}=100"
        for _ in range(MAX_PAGE_COUNT):
            response = self._send_request("GET", page_url)
            items += self._decode_response(response, page_type)
            if "next" not in response.links:
                return items
            page_url = response.links["next"]["url"]
        raise ForgeError(f"{url} returned more than {MAX_PAGE_COUNT} pages.", _CHECK_API_URL_HINT)

    def _request_json[T](self, method: str, url: str, response_type: type[T], **options: Any) -> T:
        return self._decode_response(self._send_request(method, url, **options), response_type)

    def _send_request(self, method: str, url: str, **options: Any) -> requests.Response:
        if not self.client.is_trusted_url(url):
            redacted_url = self.client.redact_text(url.partition("?")[0])
            raise ForgeError(
                f"The server returned the URL {redacted_url!r}, which is not on a trusted host.",
                f"The token was not sent to that host. {_CHECK_API_URL_HINT}",
            )
        headers = {"Accept": "application/vnd.github+json, application/json", **options.pop("headers", {})}
        return self.client.send_request(method, url, headers=headers, **options)

    def _decode_response[T](self, response: requests.Response, response_type: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=response_type)
        except msgspec.DecodeError, ValueError, RecursionError:
            redacted_url = self.client.redact_text(redact_url(response.url))
            raise ForgeError(
                f"The response from {redacted_url} is not the JSON of a release API.", _CHECK_API_URL_HINT
            ) from None


class GiteaApi(GitHubApi):
    """The API of Gitea and Forgejo."""

    page_size_parameter = "limit"
    commits_path = "git/commits"

    @override
    def upload_asset(self, release: Release, path: Path, on_progress: ProgressCallback) -> RemoteAsset:
        boundary = secrets.token_hex(16)
        disposition = f'Content-Disposition: form-data; name="attachment"; filename="{path.name}"'
        prefix = f"--{boundary}\r\n{disposition}\r\nContent-Type: {BINARY_CONTENT_TYPE}\r\n\r\n"
        suffix = f"\r\n--{boundary}--\r\n"
        body = _StreamingBody(path, on_progress, prefix.encode(), suffix.encode())
        url = f"{self.base_url}/releases/{release.id}/assets"
        return self._post_file(url, body, f"multipart/form-data; boundary={boundary}")

    @override
    def delete_asset(self, release: Release, asset: RemoteAsset) -> None:
        self._delete_if_exists(f"{self.base_url}/releases/{release.id}/assets/{asset.id}")

    @override
    def _get_asset_url(self, asset: RemoteAsset) -> str:
        """Address `asset` by its UUID, because several assets of a release can have the same name."""
        return f"{self.destination.server.web_url}/attachments/{asset.uuid}"


def create_release_api(client: Client, destination: Destination) -> GitHubApi:
    if destination.server.kind == "gitea":
        return GiteaApi(client, destination)
    return GitHubApi(client, destination)
