"""The destination of a release: its server, repository and tag, the derived URLs, and the access token."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from tflite_forge.core.errors import InputError
from tflite_forge.core.http import is_loopback

GITHUB_API_URL = "https://api.github.com"

ServerKind = Literal["github", "enterprise", "gitea"]

_TOKEN_VARIABLES: dict[ServerKind, tuple[str, ...]] = {
    "github": ("GH_TOKEN",),
    "enterprise": ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
}
_SERVER_KINDS_BY_API_PATH: dict[str, ServerKind] = {"/api/v3": "enterprise", "/api/v1": "gitea"}
_URL_PATTERN = re.compile(
    r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w.~%-]+)*", re.ASCII | re.IGNORECASE
)
_HOSTED_API_PATTERN = re.compile(r"https://api\.(github\.com|[a-z0-9-]+\.ghe\.com)")
_REPO_PATTERN = re.compile(r"\w[\w.-]{0,99}/(?!\.\.?\Z)[\w.-]{1,100}", re.ASCII)
_TAG_PATTERN = re.compile(r"(?!.*\.\.)(?!.*\.(lock)?\Z)\w[\w.-]{0,99}", re.ASCII)
_API_URL_HINT = (
    "Omit --api-url for GitHub. Pass https://HOST/api/v3 for GitHub Enterprise Server, "
    "or https://HOST/api/v1 for Gitea or Forgejo."
)


@dataclass(frozen=True)
class Server:
    kind: ServerKind
    api_url: str
    web_url: str

    @property
    def token_urls(self) -> tuple[str, ...]:
        """The URLs of the only origins that may receive the token."""
        if self.kind == "gitea":
            return (self.api_url,)
        # An IPv6 literal cannot have a subdomain.
        uploads_url = self.web_url.replace("://", "://uploads.", 1).replace("uploads.[", "[")
        return self.api_url, uploads_url


@dataclass(frozen=True)
class Destination:
    """A release on a server. No field contains a character to quote in a URL, Ruby, Swift or a shell."""

    server: Server
    repo: str
    tag: str

    @property
    def repo_url(self) -> str:
        return f"{self.server.web_url}/{self.repo}"

    @property
    def page_url(self) -> str:
        return f"{self.repo_url}/releases/tag/{self.tag}"

    @property
    def download_url(self) -> str:
        return f"{self.repo_url}/releases/download/{self.tag}"


def parse_destination(tag: str, repo: str, api_url: str, environment: Mapping[str, str]) -> Destination:
    """Validate the values of --tag, --repo and --api-url. `environment` supplies the default API URL."""
    tag = tag.strip()
    repo = repo.strip().removesuffix("/").removesuffix(".git")
    if not _TAG_PATTERN.fullmatch(tag):
        raise InputError(
            f"--tag must be a valid release tag, got {tag!r}." if tag else "--tag is missing.",
            "Pass up to 100 letters, digits, dots, hyphens and underscores, such as --tag v2.22.0-1.",
        )
    if not _REPO_PATTERN.fullmatch(repo):
        # The message omits the value, which may be a URL that contains a password.
        raise InputError(
            "--repo must have the form OWNER/NAME." if repo else "--repo is missing.",
            "Pass --repo OWNER/NAME. For a server other than GitHub, also pass --api-url.",
        )
    server = parse_server(api_url.strip() or _get_default_api_url(environment))
    return Destination(server, repo, tag)


def parse_server(api_url: str) -> Server:
    url = _normalize_api_url(api_url)
    if match := _HOSTED_API_PATTERN.fullmatch(url):
        return Server("github", url, f"https://{match[1]}")
    if url.startswith("http://") and not is_loopback(url):
        raise InputError(
            f"--api-url {url} uses HTTP, which would send the token unencrypted.",
            "Pass the server's https:// URL.",
        )
    for api_path, kind in _SERVER_KINDS_BY_API_PATH.items():
        if url.endswith(api_path):
            return Server(kind, url, url.removesuffix(api_path))
    raise InputError(
        f"--api-url must end in {' or '.join(_SERVER_KINDS_BY_API_PATH)}, got {url}.", _API_URL_HINT
    )


def read_token(server: Server, environment: Mapping[str, str]) -> str:
    """Return the token for `server` from `environment`. GITHUB_TOKEN is used only for its issuing server."""
    variable_names = _TOKEN_VARIABLES[server.kind]
    if _get_default_api_url(environment).rstrip("/").lower() == server.api_url.lower():
        variable_names += ("GITHUB_TOKEN",)
    for variable_name in variable_names:
        token = environment.get(variable_name, "").strip()
        if not token:
            continue
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError(
                f"{variable_name} contains whitespace, or a character that is not printable ASCII.",
                "Set the variable to the token only.",
            )
        return token
    raise InputError(
        f"No token is set for {server.web_url}.",
        f"Set {' or '.join(variable_names)} to a token with write access to releases, "
        "or pass --dry to stage only.",
    )


def _get_default_api_url(environment: Mapping[str, str]) -> str:
    """Return the API URL of the server that runs the current workflow, or GitHub's outside a workflow."""
    return environment.get("GITHUB_API_URL", "").strip() or GITHUB_API_URL


def _normalize_api_url(api_url: str) -> str:
    """Return `api_url` with a lowercase host, and without a default port or a trailing slash."""
    url = api_url.rstrip("/")
    try:
        url_parts = urlsplit(url)
        is_valid = bool(_URL_PATTERN.fullmatch(url)) and url_parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        # The message omits the value, which may contain a password.
        raise InputError(
            "--api-url must have the form https://HOST[:PORT]/PATH, without a user name, password or query.",
            _API_URL_HINT,
        )
    default_port = ":443" if url_parts.scheme == "https" else ":80"
    host = url_parts.netloc.lower().removesuffix(default_port)
    return f"{url_parts.scheme}://{host}{url_parts.path}"
