"""A real Gitea server on the loopback interface, with a private work directory and database."""

import itertools
import os
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import requests

from tests.support.commands import require_program, run_command

OWNER = "acme"
STARTUP_TIMEOUT_SECONDS = 120
CONFIG_TEMPLATE = """
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {work_directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 3
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""
_repository_counter = itertools.count()


@dataclass(frozen=True)
class Gitea:
    url: str
    token: str
    repo: str = ""

    @property
    def api_url(self):
        return f"{self.url}/api/v1"

    def send_request(self, method, path, **options):
        """Send an authenticated request. `path` is relative to `api_url`, or is a URL on this server."""
        url = path if path.startswith(self.url) else f"{self.api_url}{path}"
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"token {self.token}"}
            response = session.request(method, url, headers=headers, timeout=60, **options)
        assert response.ok, response.text
        return response

    def create_repository(self, **fields):
        name = f"Vision{next(_repository_counter)}"
        self.send_request("POST", "/user/repos", json={"name": name, "auto_init": True, **fields})
        return Gitea(self.url, self.token, f"{OWNER}/{name}")

    def add_release(self, tag, draft=True, **fields):
        body = {"tag_name": tag, "name": tag, "draft": draft, **fields}
        return self.send_request("POST", f"/repos/{self.repo}/releases", json=body).json()

    def add_asset(self, release, name, content):
        path = f"/repos/{self.repo}/releases/{release['id']}/assets"
        response = self.send_request("POST", path, params={"name": name}, files={"attachment": content})
        return response.json()["id"]

    def get_release_states(self, tag):
        """Return `(is_draft, assets)` for each release with `tag`. `assets` is sorted `(name, content)`."""
        path = f"/repos/{self.repo}/releases"
        pages = (self.send_request("GET", path, params={"page": page}).json() for page in itertools.count(1))
        releases = itertools.chain.from_iterable(itertools.takewhile(bool, pages))
        return [
            (release["draft"], self._download_assets(release))
            for release in releases
            if release["tag_name"] == tag
        ]

    def _download_assets(self, release):
        return sorted(
            (asset["name"], self.send_request("GET", f"{self.url}/attachments/{asset['uuid']}").content)
            for asset in release["assets"]
        )


@contextmanager
def run_gitea_server(work_directory):
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
    config_path = work_directory / "app.ini"
    config_path.write_text(CONFIG_TEMPLATE.format(work_directory=work_directory, port=port))
    command = [require_program("gitea"), "--config", config_path]
    require_program("git")
    env = {"PATH": os.environ["PATH"], "HOME": str(work_directory), "USER": OWNER}
    options = {"cwd": work_directory, "env": env}
    log_path = work_directory / "output"
    with log_path.open("w") as log_file:
        process = subprocess.Popen([*command, "web"], stdout=log_file, stderr=log_file, **options)
    try:
        _wait_until_listening(process, port, log_path)
        user_flags = ["--username", OWNER, "--password", secrets.token_hex(12), "--email", "acme@example.com"]
        output = run_command(*command, "admin", "user", "create", *user_flags, "--access-token", **options)
        token = output.partition("Access token was successfully created... ")[2].split()[0]
        yield Gitea(f"http://127.0.0.1:{port}", token)
    finally:
        process.kill()
        process.wait()


def _wait_until_listening(process, port, log_path):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise AssertionError(f"Gitea did not start listening on port {port}:\n{log_path.read_text()}")
