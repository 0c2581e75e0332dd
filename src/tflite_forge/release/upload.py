"""Synchronizing a release on the server with the staged files, from any state that an earlier run left."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.files import FileDigest
from tflite_forge.core.http import RESUME_HINT, HttpClientError, RetryableError
from tflite_forge.core.progress import Reporter
from tflite_forge.release.api import GitHubApi, Release, RemoteAsset

NOTES_START_MARKER = "<!-- tflite-forge -->"
NOTES_END_MARKER = "<!-- /tflite-forge -->"

_NEW_TAG_HINT = "A published release is never modified, because users pin its hashes. Pass a new --tag."
_HINTS_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "The token is invalid or has expired. Set a new token.",
    HTTPStatus.FORBIDDEN: (
        "Use a token with write access to the repository's releases. In a workflow, grant `contents: write`."
    ),
    HTTPStatus.NOT_FOUND: (
        "Check --repo and --api-url, and that the token has write access to the repository's releases."
    ),
    HTTPStatus.CONTENT_TOO_LARGE: (
        "Increase the attachment size limit on the server and on any proxy in front of it."
    ),
}
_WORKFLOW_SCOPE_HINT = (
    "GitHub returns this status if .github/workflows differs between --commit and the default branch. Push "
    "the tag manually and omit --commit, or use a token with the `workflow` scope, which GITHUB_TOKEN lacks."
)
_DEFAULT_HINT = "Resolve the error that the server reports, then rerun the command."


@dataclass(frozen=True)
class StagedRelease:
    """The input of an upload: a directory, its `files` in upload order, and the release `notes`."""

    directory: Path
    files: Mapping[str, FileDigest]
    notes: str


@dataclass(frozen=True)
class UploadResult:
    state: Literal["published", "draft", "already published"]
    url: str


def upload_release(
    api: GitHubApi,
    staged_release: StagedRelease,
    publish: bool = True,
    commit: str = "",
    reporter: Reporter | None = None,
) -> UploadResult:
    """Upload `staged_release` to a draft, and verify each asset by downloading it.

    Then publish the draft if `publish` is true. If the tag does not exist, it is created at `commit`.
    """
    uploader = _ReleaseUploader(api, staged_release, reporter or Reporter())
    try:
        return uploader.sync_release(publish, commit.strip())
    except HttpClientError as error:
        hint = _HINTS_BY_STATUS.get(error.status, _DEFAULT_HINT)
        if uploader.tag_target_fields and error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            hint = f"{_WORKFLOW_SCOPE_HINT}\nOtherwise: {hint}"
        raise ForgeError(error.cause, hint) from None


def merge_notes(body: str, notes: str) -> str:
    """Return the release description `body` with `notes` as its generated section.

    An existing generated section is replaced. Text outside the markers is preserved.
    """
    generated_section = f"{NOTES_START_MARKER}\n{notes.strip()}\n{NOTES_END_MARKER}"
    text_before_end, end_marker, suffix = body.rpartition(NOTES_END_MARKER)
    prefix, start_marker, _ = text_before_end.rpartition(NOTES_START_MARKER)
    if start_marker and end_marker:
        return f"{prefix}{generated_section}{suffix}"
    return f"{body.rstrip()}\n\n{generated_section}".lstrip()


class _ReleaseUploader:
    """The state of one upload.

    Each retried step first reads the server's state, because a request may succeed without a response.
    """

    def __init__(self, api: GitHubApi, staged_release: StagedRelease, reporter: Reporter) -> None:
        self.api = api
        self.staged_release = staged_release
        self.reporter = reporter
        self.retry = api.client.call_with_retries
        self.tag = api.destination.tag
        self.tag_target_fields: dict[str, str] = {}
        self.uploaded_names: set[str] = set()

    def sync_release(self, publish: bool, commit: str) -> UploadResult:
        self._validate_repository()
        if commit and all(release.draft for release in self.retry(self.api.list_tagged_releases)):
            self.tag_target_fields = {"target_commitish": self._resolve_tag_target(commit)}
        release = self.retry(self._find_or_create_release)
        if not release.draft:
            self._verify_published_assets(release)
            return UploadResult("already published", self.api.destination.page_url)
        self._handle_unexpected_assets(release, publish)
        verified_asset_ids = set()
        for name in self.staged_release.files:
            asset = self.retry(partial(self._sync_asset, release, name))
            verified_asset_ids.add(asset.id)
            self.reporter.report_upload(name, name in self.uploaded_names)
        self.retry(partial(self._update_notes, release))
        if not publish:
            return UploadResult("draft", self.api.client.redact_text(release.html_url))
        self.retry(partial(self._publish_draft, release, verified_asset_ids))
        return UploadResult("published", self.api.destination.page_url)

    def _validate_repository(self) -> None:
        repository = self.retry(self.api.get_repository)
        expected_url = self.api.destination.repo_url
        if repository.html_url.lower() != expected_url.lower():
            raise InputError(
                f"The server reports the repository URL {self.api.client.redact_text(repository.html_url)}, "
                f"but the staged files reference {expected_url}.",
                "Pass --repo and --api-url as the server reports them, so that the download URLs are valid.",
            )
        if repository.private:
            self.reporter.warn(
                f"The repository {self.api.destination.repo} is private, "
                "so CocoaPods and SwiftPM cannot download its assets without authentication."
            )

    def _resolve_tag_target(self, commit: str) -> str:
        """Return the full hash of `commit`. Raise InputError if it is unknown or the tag points elsewhere.

        Servers ignore the commit if the tag exists, and Gitea returns a bare 500 for an unknown commit.
        """
        requested_sha = self._resolve_ref(commit)
        tagged_sha = self._resolve_ref(f"refs/tags/{self.tag}")
        if not requested_sha:
            raise InputError(
                f"--commit {commit!r} is not a commit or branch of {self.api.destination.repo}.",
                "Push it first, or correct --commit.",
            )
        if tagged_sha and tagged_sha != requested_sha:
            raise InputError(
                f"--tag {self.tag} already exists, and does not point to --commit {commit}.",
                "Pass a new --tag, or omit --commit to release the existing tag.",
            )
        return requested_sha

    def _resolve_ref(self, ref: str) -> str:
        """Return the full hash of the commit, branch or tag `ref`, or an empty string if it is unknown."""
        try:
            return self.retry(partial(self.api.get_commit, ref)).sha
        except HttpClientError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_CONTENT):
                raise
            return ""

    def _find_or_create_release(self) -> Release:
        releases = self.api.list_tagged_releases() or self._create_draft()
        if len(releases) > 1:
            self.reporter.warn(
                f"{len(releases)} releases have the tag {self.tag}. Delete the duplicate drafts."
            )
        return min(releases, key=lambda release: (release.draft, release.id))

    def _create_draft(self) -> list[Release]:
        """Create a draft and return it in a list.

        If a concurrent run created a release first, delete the new draft and return the earlier releases.
        """
        body = merge_notes("", self.staged_release.notes)
        try:
            new_draft = self.api.create_draft(body=body, **self.tag_target_fields)
        except HttpClientError as error:
            if error.status == HTTPStatus.CONFLICT:
                raise RetryableError(error.cause) from None
            raise
        earlier_releases = [
            release for release in self.api.list_tagged_releases() if release.id < new_draft.id
        ]
        if earlier_releases:
            self.api.delete_draft(new_draft)
            return earlier_releases
        return [new_draft]

    def _verify_published_assets(self, release: Release) -> None:
        remote_assets = self.retry(partial(self.api.list_assets, release))
        for name in self.staged_release.files:
            same_name_assets = [asset for asset in remote_assets if asset.name == name]
            if not same_name_assets:
                raise ForgeError(f"{self.tag} is already published without the asset {name}.", _NEW_TAG_HINT)
            if not all(self.retry(partial(self._matches_staged_file, asset)) for asset in same_name_assets):
                raise ForgeError(
                    f"{self.tag} is already published, and its asset {name} does not have the staged "
                    f"SHA-256 {self.staged_release.files[name].sha256}.",
                    _NEW_TAG_HINT,
                )
            self.reporter.report_upload(name, False)

    def _handle_unexpected_assets(self, release: Release, publish: bool) -> None:
        """Handle the assets of the draft `release` that are not staged.

        Incomplete uploads are deleted. Complete assets belong to a user, so they are neither deleted nor
        published: they cause an error if `publish` is true, and a warning otherwise.
        """
        remote_assets = self.retry(partial(self.api.list_assets, release))
        unexpected_names = []
        for asset in remote_assets:
            if asset.name in self.staged_release.files:
                continue
            if asset.is_complete:
                unexpected_names.append(asset.name)
            else:
                self.retry(partial(self._delete_asset, release, asset))
        formatted_names = self.api.client.redact_text(", ".join(unexpected_names))
        if not formatted_names:
            return
        cause = f"The draft of {self.tag} contains assets that this run did not stage: {formatted_names}."
        if publish:
            raise ForgeError(cause, "Delete them from the draft, or pass --draft and publish it manually.")
        self.reporter.warn(cause)

    def _sync_asset(self, release: Release, name: str) -> RemoteAsset:
        """Ensure that the draft `release` has exactly one asset `name`, with verified content. Return it."""
        same_name_assets = [asset for asset in self.api.list_assets(release) if asset.name == name]
        matching_asset = next(filter(self._matches_staged_file, same_name_assets), None)
        for asset in same_name_assets:
            if asset is not matching_asset:
                self._delete_asset(release, asset)
        return matching_asset or self._upload_asset(release, name)

    def _upload_asset(self, release: Release, name: str) -> RemoteAsset:
        on_progress = self.reporter.start_transfer("Uploading", name, self.staged_release.files[name].size)
        self.uploaded_names.add(name)
        path = self.staged_release.directory / name
        try:
            asset = self.api.upload_asset(self._refresh_draft(release), path, on_progress)
        except HttpClientError as error:
            # `already_exists` is GitHub's error code for a duplicate asset name.
            if error.status == HTTPStatus.UNPROCESSABLE_CONTENT and "already_exists" in error.error_codes:
                raise RetryableError(error.cause) from None
            raise
        if asset.name != name:
            raise ForgeError(
                f"The server stored the asset {name} as {self.api.client.redact_text(asset.name)!r}.",
                "Delete that asset from the draft.",
            )
        if not self._matches_staged_file(asset):
            raise RetryableError(f"The uploaded asset {name} does not match the SHA-256 of the staged file.")
        return asset

    def _matches_staged_file(self, asset: RemoteAsset) -> bool:
        expected_file = self.staged_release.files[asset.name]
        if not asset.is_complete or asset.size != expected_file.size:
            return False
        on_progress = self.reporter.start_transfer("Checking", asset.name, asset.size)
        try:
            return self.api.hash_asset(asset, on_progress) == expected_file
        except HttpClientError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return False
            raise

    def _delete_asset(self, release: Release, asset: RemoteAsset) -> None:
        self.api.delete_asset(self._refresh_draft(release), asset)

    def _refresh_draft(self, release: Release) -> Release:
        """Return the current state of `release`. Raise ForgeError if it is no longer a draft."""
        current_release = self.api.refresh_release(release)
        if not current_release.draft:
            raise ForgeError(
                f"Another client published {self.tag} during the upload, so the upload was stopped.",
                "Rerun the command to compare the published assets with the staged files.",
            )
        return current_release

    def _update_notes(self, release: Release) -> None:
        current_body = self._refresh_draft(release).body or ""
        merged_body = merge_notes(current_body, self.staged_release.notes)
        if merged_body != current_body or self.tag_target_fields:
            self.api.update_release(release, body=merged_body, **self.tag_target_fields)

    def _publish_draft(self, release: Release, verified_asset_ids: set[int]) -> None:
        if {asset.id for asset in self.api.list_assets(release)} != verified_asset_ids:
            raise ForgeError(f"The assets of {self.tag} changed after they were verified.", RESUME_HINT)
        current_release = self.api.refresh_release(release)
        if current_release.draft:
            current_release = self.api.update_release(release, draft=False, **self.tag_target_fields)
        if current_release.draft or current_release.tag_name.lower() != self.tag.lower():
            raise ForgeError(
                f"The server did not publish the draft with the tag {self.tag}.",
                f"Inspect the release at {self.api.destination.repo_url}/releases.",
            )
