"""Parsing of a release's destination and token. These tests open no connection."""

import random
import re

import pytest

from tflite_forge.core.errors import InputError
from tflite_forge.core.http import Client
from tflite_forge.release.destination import parse_destination, parse_server, read_token

GITHUB_API_URL = "https://api.github.com"
ENTERPRISE_API_URL = "https://git.example/api/v3"
GITEA_API_URL = "https://git.example/api/v1"
INVALID_TAGS = ("v1 2", "a/b", "v1..2", "v1.lock", "-v", 'v"1')
INVALID_REPOS = ("a", "a/..", "a/b/c", "https://u:hunter2@h/a/b")


@pytest.mark.parametrize(
    ("api_url", "web_url"),
    [
        ("", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        (" HTTPS://Git.Example:443/api/v3/ ", "https://git.example"),
        ("https://git.example:3000/forge/api/v1", "https://git.example:3000/forge"),
    ],
)
def test_download_url_is_derived_from_the_api_url(api_url, web_url):
    release_destination = parse_destination(" v1-1\r\n", "acme/vision.git", api_url, {})
    assert release_destination.download_url == f"{web_url}/acme/vision/releases/download/v1-1"


def test_server_defaults_to_the_workflow_server():
    assert parse_destination("v1", "a/b", "", {"GITHUB_API_URL": GITEA_API_URL}).server.kind == "gitea"


@pytest.mark.parametrize(
    ("tag", "repo", "api_url", "expected_values"),
    [
        ("", "a/b", "", ["--tag", "missing"]),
        *((tag, "a/b", "", ["--tag", repr(tag)]) for tag in INVALID_TAGS),
        ("v1", "", "", ["--repo", "missing"]),
        *(("v1", repo, "", ["--repo", "OWNER/NAME"]) for repo in INVALID_REPOS),
        ("v1", "a/b", "https://git.example", ["--api-url", "https://git.example", "/api/v3", "/api/v1"]),
        ("v1", "a/b", "http://git.example/api/v1", ["--api-url", "http://git.example/api/v1", "HTTP"]),
        ("v1", "a/b", "https://user:hunter2@git.example/api/v1", ["--api-url", "HOST[:PORT]/PATH"]),
        ("v1", "a/b", "https://git.example:99999/api/v1", ["--api-url", "HOST[:PORT]/PATH"]),
    ],
)
def test_invalid_argument_is_named_without_leaking_a_password(tag, repo, api_url, expected_values):
    with pytest.raises(InputError) as exc_info:
        parse_destination(tag, repo, api_url, {})
    for value in expected_values:
        assert value in exc_info.value.cause
    assert "hunter2" not in str(exc_info.value)


def test_accepted_arguments_need_no_quoting():
    rng = random.Random(4)
    accepted_count = 0
    for _ in range(3000):
        arguments = ["v2.14.1-1", "acme/vision", GITEA_API_URL]
        argument_index = rng.randrange(len(arguments))
        argument = arguments[argument_index]
        offset = rng.randrange(len(argument) + 1)
        character = rng.choice("a.-/:@[]%?#'\"\\$ \n\0é")
        arguments[argument_index] = argument[:offset] + character + argument[offset:]
        try:
            url = parse_destination(*arguments, {}).download_url
        except InputError:
            continue
        accepted_count += 1
        assert re.fullmatch(r"https://[\w.:/%~-]+", url, re.ASCII), arguments
    assert accepted_count > 100


@pytest.mark.parametrize(
    ("api_url", "environment"),
    [
        (GITHUB_API_URL, {"GITHUB_TOKEN": "expected\r\n", "GITEA_TOKEN": "other"}),
        (GITHUB_API_URL, {"GH_TOKEN": "expected", "GITHUB_TOKEN": "other"}),
        (ENTERPRISE_API_URL, {"GH_ENTERPRISE_TOKEN": "expected", "GH_TOKEN": "other"}),
        (ENTERPRISE_API_URL, {"GITHUB_TOKEN": "expected", "GITHUB_API_URL": ENTERPRISE_API_URL}),
        (GITEA_API_URL, {"FORGEJO_TOKEN": "expected", "GITHUB_TOKEN": "other"}),
    ],
)
def test_token_variable_depends_on_the_server(api_url, environment):
    assert read_token(parse_server(api_url), environment) == "expected"


def test_github_token_is_not_used_for_gitea():
    with pytest.raises(InputError, match=r"GITEA_TOKEN.*FORGEJO_TOKEN"):
        read_token(parse_server(GITEA_API_URL), {"GITHUB_TOKEN": "secret", "GH_TOKEN": "secret"})


def test_token_with_a_newline_is_rejected_and_not_printed():
    with pytest.raises(InputError) as exc_info:
        read_token(parse_server(GITHUB_API_URL), {"GH_TOKEN": "secret\nmore"})
    assert "GH_TOKEN" in exc_info.value.cause
    assert "secret" not in str(exc_info.value)


def test_only_the_api_and_upload_hosts_are_trusted():
    client = Client("secret", parse_server(GITHUB_API_URL).token_urls)
    assert client.is_trusted_url("https://uploads.github.com/repos")
    for url in ("http://api.github.com/", "https://api.github.com.example/", "https://api.github.com:8443/"):
        assert not client.is_trusted_url(url)
