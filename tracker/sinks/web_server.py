"""The HTTP server behind the page and the metrics. It answers no other web site."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import urlsplit

from engines.errors import PosestreamError
from tracker.sinks.addresses import Address

log = logging.getLogger("posestream")

#: Once the server is open to other machines, monitors may reach these under any name.
FOR_MONITORS = ("/metrics", "/healthz")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Reply(NamedTuple):
    kind: str
    body: bytes
    status: HTTPStatus = HTTPStatus.OK


NOT_FOUND = Reply("text/plain", b"Not found.\n", HTTPStatus.NOT_FOUND)
#: By path. Each is given the query.
Routes = dict[str, Callable[[str], Reply]]


class _Server(ThreadingTCPServer):
    daemon_threads, allow_reuse_address = True, not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # Windows would share it
    request_queue_size = 64

    def __init__(self, address: Address, routes: Routes) -> None:
        self.address_family, self.routes = address.family, routes
        self.names = {"localhost", address.host, socket.gethostname().lower(), f"{socket.gethostname().lower()}.local"}
        super().__init__(address, _Handler)
        self.is_open = not ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    def handle_error(self, *_: object) -> None:
        log.debug("A viewer's request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, timeout, disable_nagle_algorithm = "HTTP/1.1", 10, True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if self._is_ours(opens_page=url.path == "/") or (self.server.is_open and url.path in FOR_MONITORS):
            reply = self.server.routes.get(url.path, lambda _: NOT_FOUND)(url.query)
        else:
            reply = Reply("text/plain", b"Only this page may read this address.\n", HTTPStatus.FORBIDDEN)
        self.send_response(reply.status)
        for name, value in {"Content-Type": reply.kind, "Content-Length": str(len(reply.body)), **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def _is_ours(self, opens_page: bool) -> bool:
        """Another site's requests carry its origin; or its name as the host, if it has pointed that name at us."""
        host = self.headers.get("Host", "")
        try:
            if (name := urlsplit(f"//{host}").hostname or "") not in self.server.names:
                ipaddress.ip_address(name)
        except ValueError:
            return False
        by_link = opens_page and self.headers.get("Sec-Fetch-Dest") == "document"
        from_here = self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        return self.headers.get("Origin", f"http://{host}") == f"http://{host}" and (from_here or by_link)

    def log_message(self, *_: object) -> None:
        """Requests are not worth a line."""


@contextmanager
def serving(address: Address, routes: Routes) -> Iterator[Address]:
    """Gives the address with the port that it got."""
    try:
        server = _Server(address, routes)
    except OSError as error:
        raise PosestreamError(f"cannot listen at {address}: {error.strerror}") from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="web server", daemon=True).start()
        try:
            yield address._replace(port=server.server_address[1])
        finally:
            server.shutdown()
