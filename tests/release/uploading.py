"""Helpers that upload a small staged release, in the test process or in a subprocess that is killed."""

import itertools
import multiprocessing
import os
import random
import signal
from typing import override

from tflite_forge.core.files import FileDigest, compute_sha256
from tflite_forge.core.http import CHUNK_BYTES, Client
from tflite_forge.core.progress import Reporter
from tflite_forge.release.api import create_release_api
from tflite_forge.release.destination import parse_destination
from tflite_forge.release.upload import StagedRelease, upload_release

TAG = "v2.14.1-1"
FILES = {"core.zip": random.Random(0).randbytes(CHUNK_BYTES + 5), "SHA256SUMS": b"sums\r\n--\r\n"}
PUBLISHED_STATE = [(False, sorted(FILES.items()))]
DRAFT_STATE = [(True, sorted(FILES.items()))]


def create_staged_release(directory, files=FILES, notes="The notes."):
    directory.mkdir(exist_ok=True)
    file_records = {}
    for name, content in files.items():
        (directory / name).write_bytes(content)
        file_records[name] = FileDigest(compute_sha256(directory / name), len(content))
    return StagedRelease(directory, file_records, notes)


class RecordingUploader(Reporter):
    """Uploads a release and records its events. Retry delays are recorded instead of slept."""

    def __init__(self, api_url, repo, token, tag=TAG, retry_policy=None):
        self.retry_delays = []
        self.messages = []
        self.uploaded_names = []
        self.progress_events = []
        release_destination = parse_destination(tag, repo, api_url, {})
        token_urls = release_destination.server.token_urls
        client = Client(token, token_urls, self.messages.append, retry_policy, self.retry_delays.append)
        self.api = create_release_api(client, release_destination)

    @classmethod
    def from_server(cls, server, token=None, **options):
        return cls(server.api_url, server.repo, token or server.token, **options)

    def upload_release(self, staged_release, **options):
        return upload_release(self.api, staged_release, reporter=self, **options)

    @override
    def start_transfer(self, verb, name, size):
        return lambda byte_count: self.progress_events.append((verb, name, byte_count))

    @override
    def report_upload(self, name, uploaded):
        if uploaded:
            self.uploaded_names.append(name)

    @override
    def warn(self, message):
        self.messages.append(message)


def upload_to_server(server, staged_release, **options):
    return RecordingUploader.from_server(server).upload_release(staged_release, **options)


def upload_until_killed(server, tag, staged_release, kill_step):
    """Upload in a subprocess that receives SIGKILL after the request or chunk with the index `kill_step`.

    Return whether it was killed, which is false if the upload has fewer steps.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tflite_forge.release.upload", "pytest"])
    arguments = (server.api_url, server.repo, server.token, tag, staged_release, kill_step)
    process = context.Process(target=_upload_and_kill_process, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _upload_and_kill_process(api_url, repo, token, tag, staged_release, kill_step):
    step_counter = itertools.count()

    def count_step(_=None):
        if next(step_counter) == kill_step:
            os.kill(os.getpid(), signal.SIGKILL)

    class ChunkCountingUploader(RecordingUploader):
        @override
        def start_transfer(self, verb, name, size):
            return count_step if verb == "Uploading" else lambda byte_count: None

    uploader = ChunkCountingUploader(api_url, repo, token, tag)
    original_send = uploader.api.client.send_request

    def send_and_count_step(*arguments, **options):
        try:
            return original_send(*arguments, **options)
        finally:
            count_step()

    uploader.api.client.send_request = send_and_count_step
    uploader.upload_release(staged_release)
