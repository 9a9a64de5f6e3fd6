"""Compiled things kept between runs. A damaged entry reads as a missing one."""

import hashlib
import logging
import tempfile
from pathlib import Path

log = logging.getLogger("posestream")


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("posestream")


def _checksum_file(path: Path) -> Path:
    return path.with_name(path.name + ".sha256")


def read_cached(path: Path) -> bytes | None:
    try:
        data, checksum = path.read_bytes(), _checksum_file(path).read_bytes()
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest().encode() == checksum else None


def write_cached(path: Path, data: bytes) -> None:
    """The file appears whole or not at all, with its checksum beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(data)
        partial.replace(path)
    _checksum_file(path).write_text(hashlib.sha256(data).hexdigest())


def try_caching(path: Path, data: bytes) -> None:
    """For things that can be made again: a read-only home costs time, but does not stop a run."""
    try:
        write_cached(path, data)
    except OSError as error:
        log.debug("%s cannot be cached: %s", path.name, error.strerror)
