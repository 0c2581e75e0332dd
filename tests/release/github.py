"""A mock of GitHub's release API, based on its documentation, with the URL layout of Enterprise Server.

Assets are served from a second port, because GitHub serves them from a different host.
"""

import hashlib
import itertools
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "ghp_madeUpForTheseTests0123456789"
REPO = "acme/vision"
COMMIT = "c0ffee12" * 5
API_PATH = f"/api/v3/repos/{REPO}"


@dataclass
class Response:
    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)
    truncate_at: int | None = None
    """The number of body bytes after which the server closes the connection."""


def create_error_response(status, message, errors=(), **headers):
    http_headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Response(status, {"message": message, "errors": list(errors)}, http_headers)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    stream: object

    def __str__(self):
        return f"{self.method} {self.path}"

    def read_body(self):
        return self.stream.read(int(self.headers.get("Content-Length", 0)))


@dataclass
class Interceptor:
    pattern: str
    handler: Callable
    remaining_count: int


class _RequestHandler(BaseHTTPRequestHandler):
    def dispatch_request(self):
        url = urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, self.rfile)
        response = self.server.handler(request)
        if response is None:
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {"Content-Length": str(len(body)), **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: response.truncate_at])

    do_GET = do_POST = do_PATCH = do_DELETE = dispatch_request

    def log_message(self, *_):
        pass


class MockHttpServer(ThreadingHTTPServer):
    """Responds to each request with `handler(request)`, or closes the connection if that returns None."""

    def __init__(self, handler, tls_context=None):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.handler = handler
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, request, address):
        """Ignore errors, because tests kill clients. An exception in a handler closes the connection."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class MockGitHub:
    token = TOKEN
    repo = REPO

    def __init__(self):
        self.api_server = MockHttpServer(self._handle_api_request)
        self.storage_server = MockHttpServer(self._handle_storage_request)
        self.url = self.api_server.url
        self.api_url = f"{self.url}/api/v3"
        self.releases = {}
        self.assets = {}
        self.repository = {"html_url": f"{self.url}/{REPO}", "private": False}
        self.requests = []
        self.storage_requests = []
        self.max_page_size = 100
        self._interceptors = []
        self._id_counter = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api_server.__exit__()
        self.storage_server.__exit__()

    def intercept_requests(self, pattern, handler, count=1):
        """Route the next `count` requests that match `pattern` to `handler`, a function or a response."""
        function = handler if callable(handler) else lambda request: handler
        self._interceptors.append(Interceptor(pattern, function, count))

    def find_requests(self, pattern):
        return [request for request in self.requests if re.search(pattern, str(request))]

    def add_release(self, tag, draft=True, body=None, **fields):
        release_id = next(self._id_counter)
        self.releases[release_id] = {
            "id": release_id,
            "tag_name": tag,
            "draft": draft,
            "body": body,
            "html_url": f"{self.url}/{REPO}/releases/tag/untagged-{release_id:020x}",
            "upload_url": f"{self.url}/api/uploads/repos/{REPO}/releases/{release_id}/assets{{?name,label}}",
            **fields,
        }
        return self.releases[release_id]

    def add_asset(self, release, name, content, state="uploaded"):
        asset_id = next(self._id_counter)
        self.assets[asset_id] = {"release": release["id"], "name": name, "content": content, "state": state}
        return asset_id

    def get_release_states(self, tag):
        """Return `(is_draft, assets)` for each release with `tag`. `assets` is sorted `(name, content)`."""
        states = []
        for release_id, release in self.releases.items():
            if release["tag_name"] == tag:
                assets = sorted((asset["name"], asset["content"]) for asset in self._find_assets(release_id))
                states.append((release["draft"], assets))
        return states

    def route_request(self, request):
        """Handle `request` as GitHub does, without applying interceptors."""
        if match := re.fullmatch(rf"GET /{REPO}/releases/download/([^/]+)/([^/]+)", str(request)):
            return self._download_asset(*match.groups())
        if request.headers["Authorization"] not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            return create_error_response(401, "Bad credentials")
        routes = {
            f"GET {API_PATH}": self._get_repository,
            f"GET {API_PATH}/releases": self._list_releases,
            f"GET {API_PATH}/commits/(.+)": self._get_commit,
            f"POST {API_PATH}/releases": self._create_release,
            f"GET {API_PATH}/releases/tags/(.+)": self._get_release_by_tag,
            rf"GET {API_PATH}/releases/(\d+)": self._get_release,
            rf"PATCH {API_PATH}/releases/(\d+)": self._update_release,
            rf"DELETE {API_PATH}/releases/(\d+)": partial(self._delete_record, self.releases),
            rf"GET {API_PATH}/releases/(\d+)/assets": self._list_assets,
            rf"POST /api/uploads/repos/{REPO}/releases/(\d+)/assets": self._upload_asset,
            rf"GET {API_PATH}/releases/assets/(\d+)": self._get_asset,
            rf"DELETE {API_PATH}/releases/assets/(\d+)": partial(self._delete_record, self.assets),
        }
        for pattern, handler in routes.items():
            if match := re.fullmatch(pattern, str(request)):
                try:
                    return handler(request, *match.groups())
                except KeyError:
                    break
        return create_error_response(404, "Not Found")

    def _handle_api_request(self, request):
        self.requests.append(request)
        return self._apply_interceptors(request, self.route_request)

    def _handle_storage_request(self, request):
        self.storage_requests.append(request)
        return self._apply_interceptors(request, self._get_asset_content)

    def _apply_interceptors(self, request, default_handler):
        for interceptor in self._interceptors:
            if interceptor.remaining_count and re.search(interceptor.pattern, str(request)):
                interceptor.remaining_count -= 1
                return interceptor.handler(request)
        return default_handler(request)

    def _get_asset_content(self, request):
        asset_id = int(request.path.removeprefix("/storage/"))
        return Response(200, self.assets[asset_id]["content"])

    def _find_assets(self, release_id):
        return [
            {"id": asset_id, **asset}
            for asset_id, asset in self.assets.items()
            if asset["release"] == release_id
        ]

    def _get_page(self, request, items):
        page_size = min(int(request.query.get("per_page", 30)), self.max_page_size)
        page_number = int(request.query.get("page", 1))
        end_index = page_number * page_size
        headers = {}
        if end_index < len(items):
            next_url = f"{self.url}{request.path}?per_page={page_size}&page={page_number + 1}"
            headers["Link"] = f'<{next_url}>; rel="next"'
        return Response(200, items[end_index - page_size : end_index], headers)

    def _get_repository(self, request):
        return Response(200, self.repository)

    def _list_releases(self, request):
        return self._get_page(request, list(reversed(self.releases.values())))

    def _get_release(self, request, release_id):
        return Response(200, self.releases[int(release_id)])

    def _get_commit(self, request, ref):
        if ref == "main" or COMMIT.startswith(ref):
            return Response(200, {"sha": COMMIT})
        return create_error_response(422, f"No commit found for SHA: {ref}")

    def _create_release(self, request):
        """Create a release. Any number of drafts can have the same tag."""
        fields = json.loads(request.read_body())
        return Response(201, self.add_release(fields.pop("tag_name"), fields.pop("draft", False), **fields))

    def _find_published_release(self, tag):
        published = {
            release["tag_name"]: release for release in self.releases.values() if not release["draft"]
        }
        return published.get(tag)

    def _get_release_by_tag(self, request, tag):
        if release := self._find_published_release(tag):
            return Response(200, release)
        return create_error_response(404, "Not Found")

    def _update_release(self, request, release_id):
        release = self.releases[int(release_id)]
        if release["draft"]:
            release["tag_name"] = f"untagged-{release['id']:020x}"
        release.update(json.loads(request.read_body()))
        return Response(200, release)

    def _delete_record(self, table, request, record_id):
        del table[int(record_id)]
        return Response(204)

    def _describe_asset(self, asset_id):
        asset = self.assets[asset_id]
        return {
            "id": asset_id,
            "name": asset["name"],
            "state": asset["state"],
            "size": len(asset["content"]),
            "digest": f"sha256:{hashlib.sha256(asset['content']).hexdigest()}",
        }

    def _list_assets(self, request, release_id):
        descriptions = [self._describe_asset(asset["id"]) for asset in self._find_assets(int(release_id))]
        return self._get_page(request, descriptions)

    def _upload_asset(self, request, release_id):
        """Store an asset. Its name is reserved, in the state `starter`, before the body is received."""
        release = self.releases[int(release_id)]
        name = request.query["name"]
        if "Content-Length" not in request.headers or "Content-Type" not in request.headers:
            return create_error_response(400, "Bad Content-Length")
        if any(asset["name"] == name for asset in self._find_assets(release["id"])):
            request.read_body()
            duplicate_error = {"resource": "ReleaseAsset", "code": "already_exists", "field": "name"}
            return create_error_response(422, "Validation Failed", [duplicate_error])
        asset_id = self.add_asset(release, name, b"", "starter")
        content = request.read_body()
        if len(content) < int(request.headers["Content-Length"]):
            return None
        self.assets[asset_id].update(content=content, state="uploaded")
        return Response(201, self._describe_asset(asset_id))

    def _get_asset(self, request, asset_id):
        description = self._describe_asset(int(asset_id))
        if request.headers["Accept"] != "application/octet-stream":
            return Response(200, description)
        return self._redirect_to_storage(asset_id)

    def _download_asset(self, tag, name):
        if release := self._find_published_release(tag):
            ids_by_name = {asset["name"]: asset["id"] for asset in self._find_assets(release["id"])}
            if name in ids_by_name:
                return self._redirect_to_storage(ids_by_name[name])
        return create_error_response(404, "Not Found")

    def _redirect_to_storage(self, asset_id):
        signed_url = f"{self.storage_server.url}/storage/{asset_id}?signature=s3cr3t"
        return Response(302, headers={"Location": signed_url})
