"""Server and network failures, tested against the GitHub mock."""

import re
import time
from email.utils import formatdate

import pytest

from tests.release.github import COMMIT, TOKEN, Response, create_error_response
from tests.release.uploading import (
    DRAFT_STATE,
    FILES,
    PUBLISHED_STATE,
    TAG,
    RecordingUploader,
    create_staged_release,
    upload_to_server,
)
from tflite_forge.core.errors import ForgeError, InputError
from tflite_forge.core.http import RetriesExhaustedError, RetryPolicy

UPLOAD_PATTERN = "POST /api/uploads"
CREATE_PATTERN = "POST .*/releases$"


@pytest.fixture
def uploader(github):
    return RecordingUploader.from_server(github)


def find_tagged_release(github):
    return next(release for release in github.releases.values() if release["tag_name"] == TAG)


def test_release_is_published_after_every_asset_is_verified(github, uploader, staged_release):
    def assert_verified_and_publish(request):
        assert len(github.storage_requests) == len(FILES)
        assert github.get_release_states(TAG) == DRAFT_STATE
        return github.route_request(request)

    github.intercept_requests("PATCH", assert_verified_and_publish, count=99)
    uploader.upload_release(staged_release)
    assert github.requests[-1].method == "PATCH"
    assert uploader.retry_delays == []
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_draft_and_assets_are_found_across_pages(github, uploader, staged_release):
    upload_to_server(github, staged_release, publish=False)
    for index in range(7):
        github.add_release(f"v1.{index}", draft=False)
    github.max_page_size = 1
    uploader.upload_release(staged_release)
    assert uploader.uploaded_names == []
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_incomplete_asset_after_a_502_is_replaced(github, uploader, staged_release):
    def return_bad_gateway(request):
        request.read_body()
        github.add_asset(find_tagged_release(github), request.query["name"], b"", "starter")
        return Response(502, b"<html>Bad Gateway</html>")

    github.intercept_requests(UPLOAD_PATTERN, return_bad_gateway, count=3)
    uploader.upload_release(staged_release)
    assert uploader.retry_delays == [1, 2, 4]
    assert github.get_release_states(TAG) == PUBLISHED_STATE


@pytest.mark.parametrize(
    ("content", "delete_count"), [(FILES["core.zip"], 0), (b"other", 1)], ids=["matching", "different"]
)
def test_422_from_a_delayed_earlier_upload_is_retried(
    github, uploader, staged_release, content, delete_count
):
    def add_conflicting_asset(request):
        github.add_asset(find_tagged_release(github), "core.zip", content)
        return github.route_request(request)

    github.intercept_requests(UPLOAD_PATTERN, add_conflicting_asset)
    uploader.upload_release(staged_release)
    assert "already_exists" in uploader.messages[0]
    assert len(github.find_requests("DELETE")) == delete_count
    assert github.get_release_states(TAG) == PUBLISHED_STATE


@pytest.mark.parametrize("is_processed", [False, True], ids=["before", "after"])
def test_dropped_connection_at_any_request_is_retried(github, staged_release, is_processed):
    def drop_connection(request):
        if is_processed:
            github.route_request(request)

    RecordingUploader.from_server(github, tag="v0").upload_release(staged_release)
    for request_index in range(len(github.requests)):
        github.intercept_requests("^[A-Z]+ /api", github.route_request, count=request_index)
        github.intercept_requests("^[A-Z]+ /api", drop_connection)
        tag = f"v1-{request_index}"
        uploader = RecordingUploader.from_server(github, tag=tag)
        uploader.upload_release(staged_release)
        assert uploader.retry_delays == [1], request_index
        assert github.get_release_states(tag) == PUBLISHED_STATE, request_index


def test_dropped_connection_during_verification_does_not_repeat_the_upload(github, uploader, staged_release):
    github.intercept_requests("/storage/", Response(200, FILES["core.zip"], truncate_at=1000))
    uploader.upload_release(staged_release)
    assert uploader.retry_delays == [1]
    assert len(github.find_requests(UPLOAD_PATTERN)) == len(FILES)
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_corrupted_asset_is_never_published(github, staged_release):
    def corrupt_asset(request):
        response = github.route_request(request)
        github.assets[response.body["id"]]["content"] = bytes(response.body["size"])
        return response

    github.intercept_requests(UPLOAD_PATTERN, corrupt_asset, count=RetryPolicy().max_attempts)
    with pytest.raises(RetriesExhaustedError) as exc_info:
        upload_to_server(github, staged_release)
    for pattern in (r"core\.zip", "SHA-256", r"\b6\b"):
        assert re.search(pattern, exc_info.value.cause)
    assert find_tagged_release(github)["draft"]
    upload_to_server(github, staged_release)
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def create_quota_exhausted_response(seconds_until_reset):
    reset_time = int(time.time()) + seconds_until_reset
    return create_error_response(
        403, "API rate limit exceeded", x_ratelimit_remaining=0, x_ratelimit_reset=reset_time
    )


def create_unavailable_response(seconds_until_retry):
    retry_date = formatdate(time.time() + seconds_until_retry, usegmt=True)
    return create_error_response(503, "Unavailable", retry_after=retry_date)


@pytest.mark.parametrize(
    ("create_response", "expected_delay"),
    [
        (lambda: create_error_response(429, "Too Many Requests", retry_after=17), 17),
        (lambda: create_error_response(429, "Too Many Requests"), 60),
        (lambda: create_error_response(403, "You have exceeded a secondary rate limit", retry_after=30), 30),
        (lambda: create_error_response(403, "You have exceeded a secondary rate limit"), 60),
        (lambda: create_quota_exhausted_response(900), 900),
        (lambda: create_unavailable_response(200), 200),
    ],
)
def test_rate_limit_sets_the_retry_delay(github, uploader, staged_release, create_response, expected_delay):
    github.intercept_requests(CREATE_PATTERN, lambda request: create_response())
    uploader.upload_release(staged_release)
    assert uploader.retry_delays == [pytest.approx(expected_delay, abs=2)]
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_rate_limit_without_retry_after_uses_exponential_backoff(github, uploader, staged_release):
    github.intercept_requests(CREATE_PATTERN, create_error_response(429, "Too Many Requests"), count=3)
    uploader.upload_release(staged_release)
    assert uploader.retry_delays == [60, 120, 240]


def test_excessive_retry_delay_fails_without_waiting(github, uploader, staged_release):
    response = create_error_response(429, "Too Many Requests", retry_after=7200)
    github.intercept_requests(CREATE_PATTERN, response)
    with pytest.raises(ForgeError, match="120 min"):
        uploader.upload_release(staged_release)
    assert uploader.retry_delays == []


def test_read_timeout_is_retried(github, staged_release):
    github.intercept_requests(CREATE_PATTERN, lambda request: time.sleep(1))
    uploader = RecordingUploader.from_server(github, retry_policy=RetryPolicy(read_timeout=0.5))
    uploader.upload_release(staged_release)
    assert re.search("timed out|timeout", uploader.messages[0])
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_permission_error_is_not_retried(github, uploader, staged_release):
    server_message = "Resource not accessible by integration"
    github.intercept_requests(CREATE_PATTERN, create_error_response(403, server_message))
    with pytest.raises(ForgeError) as exc_info:
        uploader.upload_release(staged_release)
    assert server_message in exc_info.value.cause
    assert "contents: write" in exc_info.value.fix
    assert uploader.retry_delays == []


def test_concurrently_created_draft_is_reused(github, staged_release):
    def create_concurrent_draft(request):
        github.add_release(TAG)
        return github.route_request(request)

    github.intercept_requests(CREATE_PATTERN, create_concurrent_draft)
    upload_to_server(github, staged_release)
    assert github.get_release_states(TAG) == PUBLISHED_STATE


def test_concurrently_published_release_is_not_modified(github, staged_release):
    def publish_concurrently(request):
        find_tagged_release(github)["draft"] = False
        return Response(200, b"corrupt")

    github.intercept_requests("/storage/", publish_concurrently)
    with pytest.raises(ForgeError, match=f"published {TAG}"):
        upload_to_server(github, staged_release)
    assert github.find_requests("DELETE") == []


def test_abbreviated_commit_is_resolved_and_unknown_commit_is_rejected(github, staged_release):
    with pytest.raises(InputError, match=f"--commit 'badc0de'.*{github.repo}"):
        upload_to_server(github, staged_release, commit="badc0de")
    upload_to_server(github, staged_release, commit=COMMIT[:7])
    assert find_tagged_release(github)["target_commitish"] == COMMIT


def test_renamed_repository_is_rejected_because_staged_urls_are_stale(github, staged_release):
    github.repository["html_url"] = f"{github.url}/acme/renamed"
    with pytest.raises(InputError, match=f"acme/renamed.*{github.repo}"):
        upload_to_server(github, staged_release)
    assert github.releases == {}


def test_html_response_is_reported_with_an_api_url_hint(github, staged_release):
    github.intercept_requests("GET", Response(200, b"<html>Sign in</html>"))
    with pytest.raises(ForgeError, match=f"{github.api_url}/repos/{github.repo}.*JSON") as exc_info:
        upload_to_server(github, staged_release)
    assert "--api-url" in exc_info.value.fix


def test_redirected_request_has_no_token_even_with_netrc(github, staged_release, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"default login acme password {TOKEN}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    upload_to_server(github, staged_release)
    assert [request.headers["Authorization"] for request in github.storage_requests] == [None] * len(FILES)


@pytest.mark.parametrize("url_source", ["upload_url", "Link header"])
def test_token_is_not_sent_to_an_untrusted_url_from_the_server(github, staged_release, url_source):
    untrusted_url = f"{github.storage_server.url}/untrusted"
    if url_source == "upload_url":
        github.add_release(TAG, upload_url=untrusted_url)
    else:
        response = Response(200, [], {"Link": f'<{untrusted_url}>; rel="next"'})
        github.intercept_requests("GET .*/releases$", response)
    with pytest.raises(ForgeError) as exc_info:
        upload_to_server(github, staged_release)
    assert untrusted_url in exc_info.value.cause
    assert github.storage_requests == []


def test_token_in_a_server_message_is_redacted(github, uploader, staged_release):
    response = create_error_response(500, f"Failed for token {TOKEN}\x1b[2J")
    github.intercept_requests(CREATE_PATTERN, response, count=99)
    with pytest.raises(ForgeError, match=r"Failed for token \*\*\*") as exc_info:
        uploader.upload_release(staged_release)
    output = " ".join([*uploader.messages, str(exc_info.value)])
    assert TOKEN not in output
    assert "\x1b" not in output


def test_signed_url_is_not_printed(github, tmp_path):
    github.intercept_requests("/storage/", None, count=99)
    with pytest.raises(RetriesExhaustedError, match=r"/releases/assets/\d+.*connect") as exc_info:
        upload_to_server(github, create_staged_release(tmp_path, {"asset": b"1"}))
    assert "s3cr3t" not in str(exc_info.value)


@pytest.mark.parametrize("status", [403, 404])
def test_permission_error_with_a_commit_has_a_workflow_scope_hint(github, staged_release, status):
    response = create_error_response(status, "Resource not accessible by integration")
    github.intercept_requests(CREATE_PATTERN, response)
    with pytest.raises(ForgeError) as exc_info:
        upload_to_server(github, staged_release, commit=COMMIT)
    for value in (".github/workflows", "--commit", "`workflow`"):
        assert value in exc_info.value.fix
