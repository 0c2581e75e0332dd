"""Gitea-specific behaviour, tested against a real Gitea server."""

import pytest

from tests.release.uploading import FILES, PUBLISHED_STATE, TAG, RecordingUploader, upload_to_server
from tflite_forge.core.errors import ForgeError, InputError


def test_duplicate_assets_are_reduced_to_one_matching_asset(gitea, staged_release):
    draft = gitea.add_release(TAG)
    for content in (b"SUMS\r\n--\r\n", FILES["SHA256SUMS"], FILES["SHA256SUMS"]):
        gitea.add_asset(draft, "SHA256SUMS", content)
    uploader = RecordingUploader.from_server(gitea)
    uploader.upload_release(staged_release)
    assert uploader.uploaded_names == ["core.zip"]
    assert gitea.get_release_states(TAG) == PUBLISHED_STATE


def test_private_repository_assets_are_verified_with_the_token(gitea_server, staged_release):
    private_repository = gitea_server.create_repository(private=True)
    uploader = RecordingUploader.from_server(private_repository)
    uploader.upload_release(staged_release)
    for value in (private_repository.repo, "private"):
        assert value in uploader.messages[0]
    assert private_repository.get_release_states(TAG) == PUBLISHED_STATE


def test_existing_tag_is_released(gitea, staged_release):
    gitea.send_request("POST", f"/repos/{gitea.repo}/tags", json={"tag_name": TAG})
    upload_to_server(gitea, staged_release)
    assert gitea.get_release_states(TAG) == PUBLISHED_STATE


def test_tag_is_created_at_the_commit_passed_when_publishing(gitea, staged_release):
    repo_path = f"/repos/{gitea.repo}"
    upload_to_server(gitea, staged_release, publish=False)
    assert gitea.send_request("GET", f"{repo_path}/tags").json() == []
    body = {"content": "", "new_branch": "release/swift"}
    created_file = gitea.send_request("POST", f"{repo_path}/contents/Package.swift", json=body).json()
    upload_to_server(gitea, staged_release, commit="release/swift")
    tag = gitea.send_request("GET", f"{repo_path}/tags/{TAG}").json()
    assert tag["commit"]["sha"] == created_file["commit"]["sha"]


def test_tag_at_a_different_commit_is_rejected(gitea, staged_release):
    gitea.send_request("POST", f"/repos/{gitea.repo}/tags", json={"tag_name": TAG, "message": "Annotated."})
    assert upload_to_server(gitea, staged_release, publish=False, commit="main").state == "draft"
    gitea.send_request("POST", f"/repos/{gitea.repo}/contents/Package.swift", json={"content": ""})
    with pytest.raises(InputError, match=f"--tag {TAG}.*--commit main"):
        upload_to_server(gitea, staged_release, commit="main")


def test_unknown_commit_is_rejected_before_uploading(gitea, staged_release):
    commit = "1" * 40
    with pytest.raises(InputError, match=f"--commit '{commit}'.*{gitea.repo}"):
        upload_to_server(gitea, staged_release, commit=commit)
    assert gitea.get_release_states(TAG) == []


def test_empty_repository_error_is_reported_without_retries(gitea_server, staged_release):
    uploader = RecordingUploader.from_server(gitea_server.create_repository(auto_init=False))
    # The error quotes the message in Gitea's response.
    with pytest.raises(ForgeError, match="empty"):
        uploader.upload_release(staged_release)
    assert uploader.retry_delays == []
