"""Starting or joining a Ray cluster."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from engines.errors import PosestreamError, last_line


@contextmanager
def private_ray() -> Iterator[None]:
    """A cluster that is started in here listens on loopback, wants a token, and contacts nobody. Import Ray in it."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Even with reporting and the dashboard off, that server asks the clouds' metadata addresses where it is.
    with patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    """Without an address, a cluster of this machine alone, which lasts as long as the block."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with ExitStack() as stack:
        if not address:
            stack.enter_context(private_ray())
            parent = "/tmp" if os.name == "posix" else None  # a socket's path must be short
            folder = stack.enter_context(TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True))
            quiet |= {"include_dashboard": False, "_temp_dir": folder, "object_store_memory": 80 << 20}
        import ray

        try:
            if address and (head := urlsplit(address if "//" in address else f"//{address}")).port:
                socket.create_connection((head.hostname, head.port), 10).close()  # Ray would try for many minutes
            ray.init(address or "local", **quiet)
        except Exception as error:
            raise PosestreamError(f"{address or 'Ray'}: no cluster to work on: {last_line(error)}") from error
        stack.callback(ray.shutdown)
        yield
