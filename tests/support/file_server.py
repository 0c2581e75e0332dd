"""A loopback HTTP server for static files, with optional throttling and truncated responses."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path)
        self.server.requests.append(path)
        body = self.server.files.get(path)
        if len(self.server.requests) <= self.server.throttled_response_count:
            self.send_response(429)
            self.send_header("Retry-After", "2")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        if body is None:
            self.send_error(404)
            return
        start = 0
        if self.server.supports_ranges:
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        if start >= len(body) > 0:
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body) - start))
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        self.end_headers()
        payload = body[start:]
        if len(self.server.requests) <= self.server.truncated_response_count:
            payload = payload[: self.server.truncated_byte_count or len(body) // 2]
        self.server.sent_byte_count += len(payload)
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


class FileServer(ThreadingHTTPServer):
    """Serves `files`, and records the path of each request and the number of body bytes sent."""

    def __init__(self, files, scheme):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        self.url = f"{scheme}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.sent_byte_count = 0
        self.supports_ranges = False
        self.throttled_response_count = 0
        self.truncated_response_count = 0
        self.truncated_byte_count = 0


@contextmanager
def serve_files(
    files,
    truncated_response_count=0,
    tls=None,
    supports_ranges=False,
    truncated_byte_count=0,
    throttled_response_count=0,
):
    """Serve `files`, a dict of bodies by request path, or by absolute URL when used as a proxy.

    The first `throttled_response_count` responses have status 429 and `Retry-After: 2`. The first
    `truncated_response_count` responses end after `truncated_byte_count` bytes, or after half of the file if
    that is 0. `tls` is an optional SSLContext, and `supports_ranges` enables the Range header.
    """
    server = FileServer(files, "https" if tls else "http")
    server.supports_ranges = supports_ranges
    server.throttled_response_count = throttled_response_count
    server.truncated_response_count = truncated_response_count
    server.truncated_byte_count = truncated_byte_count
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
