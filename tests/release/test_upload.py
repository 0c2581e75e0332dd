"""Upload behaviour that is tested against both the GitHub mock and a real Gitea server."""

import itertools

import pytest

from tests.release.uploading import (
    DRAFT_STATE,
    FILES,
    PUBLISHED_STATE,
    TAG,
    RecordingUploader,
    create_staged_release,
    upload_to_server,
    upload_until_killed,
)
from tflite_forge.core.errors import ForgeError
from tflite_forge.core.http import CHUNK_BYTES
from tflite_forge.release.upload import merge_notes


def test_upload_publishes_with_progress_and_is_idempotent(server, staged_release):
    first_uploader = RecordingUploader.from_server(server)
    result = first_uploader.upload_release(staged_release)
    assert result.state == "published"
    assert result.url == f"{server.url}/{server.repo}/releases/tag/{TAG}"
    assert first_uploader.uploaded_names == list(FILES)
    events = first_uploader.progress_events
    assert events[:2] == [("Uploading", "core.zip", CHUNK_BYTES), ("Uploading", "core.zip", CHUNK_BYTES + 5)]
    assert ("Checking", "core.zip", CHUNK_BYTES + 5) in events
    assert first_uploader.retry_delays == []
    assert first_uploader.messages == []

    second_uploader = RecordingUploader.from_server(server)
    assert second_uploader.upload_release(staged_release).state == "already published"
    assert second_uploader.uploaded_names == []
    assert server.get_release_states(TAG) == PUBLISHED_STATE


def test_draft_is_published_later_without_reuploading(server, staged_release):
    assert upload_to_server(server, staged_release, publish=False).state == "draft"
    assert server.get_release_states(TAG) == DRAFT_STATE
    uploader = RecordingUploader.from_server(server)
    assert uploader.upload_release(staged_release).state == "published"
    assert uploader.uploaded_names == []
    assert server.get_release_states(TAG) == PUBLISHED_STATE


@pytest.mark.parametrize("corrupt_content", [b"sums", b"SUMS\r\n--\r\n"], ids=["truncated", "same size"])
def test_only_the_mismatched_draft_asset_is_replaced(server, staged_release, corrupt_content):
    draft = server.add_release(TAG)
    server.add_asset(draft, "core.zip", FILES["core.zip"])
    server.add_asset(draft, "SHA256SUMS", corrupt_content)
    uploader = RecordingUploader.from_server(server)
    uploader.upload_release(staged_release)
    assert uploader.uploaded_names == ["SHA256SUMS"]
    assert server.get_release_states(TAG) == PUBLISHED_STATE


def test_published_release_is_never_modified(server, staged_release, tmp_path):
    upload_to_server(server, staged_release)
    for name in ("SHA256SUMS", "extra.zip"):
        modified_release = create_staged_release(tmp_path / "modified", {**FILES, name: b"SUMS\r\n--\r\n"})
        with pytest.raises(ForgeError, match=f"(?s){TAG}.*{name}.*--tag") as exc_info:
            upload_to_server(server, modified_release)
        # The error reports a hash for a mismatched asset, and none for a missing asset.
        has_hash = modified_release.files[name].sha256 in exc_info.value.cause
        assert has_hash == (name in FILES)
    assert server.get_release_states(TAG) == PUBLISHED_STATE


def test_unexpected_draft_asset_is_neither_deleted_nor_published(server, staged_release):
    server.add_asset(server.add_release(TAG), "user.txt", b"content")
    with pytest.raises(ForgeError, match=r"(?s)user\.txt.*--draft"):
        upload_to_server(server, staged_release)
    uploader = RecordingUploader.from_server(server)
    uploader.upload_release(staged_release, publish=False)
    assert "user.txt" in uploader.messages[0]
    assert server.get_release_states(TAG) == [(True, sorted({**FILES, "user.txt": b"content"}.items()))]


def test_user_text_in_the_draft_description_is_preserved(server, staged_release, tmp_path):
    user_text = "Faster on old phones."
    server.add_release(TAG, body=user_text)
    upload_to_server(server, create_staged_release(tmp_path / "old", notes="Old notes."), publish=False)
    uploader = RecordingUploader.from_server(server)
    uploader.upload_release(staged_release)
    assert uploader.api.list_tagged_releases()[0].body == merge_notes(user_text, staged_release.notes)


def test_invalid_token_or_repository_is_reported_with_a_hint(server, staged_release):
    with pytest.raises(ForgeError, match=r"\b401\b") as exc_info:
        RecordingUploader.from_server(server, token="0123456789" * 4).upload_release(staged_release)
    assert "token" in exc_info.value.fix
    assert "--repo" not in exc_info.value.fix
    assert "0123456789" not in str(exc_info.value)

    with pytest.raises(ForgeError, match=r"\b404\b") as exc_info:
        RecordingUploader(server.api_url, "acme/absent", server.token).upload_release(staged_release)
    assert "--repo" in exc_info.value.fix


@pytest.mark.parametrize(
    ("server", "has_stale_draft"),
    [("github", False), ("github", True), ("gitea", False)],
    indirect=["server"],
)
@pytest.mark.slow
def test_upload_resumes_after_sigkill_at_any_step(server, staged_release, has_stale_draft):
    for kill_step in itertools.count():
        tag = f"v1-{kill_step}"
        if has_stale_draft:
            server.add_asset(server.add_release(tag), "core.zip", b"old")
        was_killed = upload_until_killed(server, tag, staged_release, kill_step)
        states = server.get_release_states(tag)
        assert states == PUBLISHED_STATE or [is_draft for is_draft, _ in states] in ([], [True])
        RecordingUploader.from_server(server, tag=tag).upload_release(staged_release)
        assert server.get_release_states(tag) == PUBLISHED_STATE, kill_step
        if not was_killed:
            break
    assert kill_step > 20
