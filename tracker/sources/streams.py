"""Network streams and pipes."""

import os
import sys
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path, PurePosixPath
from threading import Event
from urllib.parse import urlsplit

from av.container import InputContainer

from engines.errors import InputError
from tracker.sources.containers import OPEN_TIMEOUT, open_container, tls_options
from tracker.sources.frames import Health, Reading, Source
from tracker.sources.live import Arrivals, FinalError, live_source
from tracker.sources.photos import PHOTO_ENDINGS
from tracker.sources.receiver import Receiver
from tracker.sources.secure_hls import is_secure_hls, open_secure_hls
from tracker.sources.video import RECORDED_ENDINGS, Opener, recording
from tracker.urls import escaped, plain_name, scheme_of, without_secrets

#: Seconds of silence that end a connection: at first, and for HLS or a camera that proves to be slow.
READ_TIMEOUT, LONGEST_READ_TIMEOUT = 2.0, 30.0
#: FFmpeg would study a stream for five seconds before giving its first frame.
_QUICK_START = {"analyzeduration": "200000", "fpsprobesize": "0"}
_RTSP = {"rtsp_flags": "prefer_tcp", "probesize": "32", "max_delay": "100000", "buffer_size": "4194304"}
_OPTIONS: dict[str, dict[str, str]] = {
    "rtsp": _RTSP,
    "rtsps": _RTSP,
    "rtmp": {"rtmp_buffer": "0"},
    "rtmps": {"rtmp_buffer": "0"},
    "http": {"live_start_index": "-1"},
    "https": {"live_start_index": "-1"},
    "tcp": {},
    "udp": {"overrun_nonfatal": "1", "buffer_size": "4194304"},
}


def open_url(url: str, reading: Reading) -> Source:
    scheme = scheme_of(url)
    if scheme not in _OPTIONS:
        raise InputError(f"{scheme}:// cannot be read; a URL starts with one of {', '.join(_OPTIONS)}")
    url = escaped(url)
    name = without_secrets(url)
    options = _QUICK_START | _OPTIONS[scheme] | tls_options()
    opener = partial(open_secure_hls if is_secure_hls(url) else open_container, url, name, container_options=options)
    path = PurePosixPath(urlsplit(name).path)
    first = None
    # Only its answer tells whether it is live. Other sources wait for that only if it is named like a file.
    if scheme.startswith("http") and (not reading.patient or path.suffix.lower() in RECORDED_ENDINGS | PHOTO_ENDINGS):
        opener = partial(opener, timeout=(OPEN_TIMEOUT, LONGEST_READ_TIMEOUT))
        first = _interruptibly(opener)
        if _is_photo(first) or _is_recorded(first):
            with first:
                source = recording(first, opener, name, plain_name(path.stem), reading)
                return replace(source, photos=True, count=1) if _is_photo(first) else source
    reading.allow(name, "a live stream", "end")
    feed = _Connections(name, scheme, opener, Receiver(name, reading.sound, can_wait=scheme == "tcp"), first)
    return live_source(name, plain_name(f"{urlsplit(name).netloc}/{path}"), feed, reading)


def open_pipe(path: Path | None, reading: Reading) -> Source:
    """A named pipe, or standard input."""
    name = str(path or "stdin")
    reading.allow(name, "a pipe", "end")
    if path is None and sys.stdin.isatty():
        raise InputError("stdin: is a terminal; pipe a video into it")

    def feed(health: Health, stopped: Event) -> Arrivals:
        container = open_container(f"file:{path}" if path else "pipe:0", name, container_options=_QUICK_START)
        try:
            yield from Receiver(name, reading.sound, can_wait=True).arrivals(container, health, stopped)
        except InputError as error:
            raise FinalError(error) from None

    source = live_source(name, Path(name).stem, feed, reading)
    return replace(source, files=[path or Path("/dev/stdin")] if os.name == "posix" else [])


class _Connections:
    def __init__(
        self, name: str, scheme: str, opener: Opener, receiver: Receiver, first: InputContainer | None
    ) -> None:
        self._first, self._has_answered = first, False
        self._name, self._opener, self._receiver, self._on_web = name, opener, receiver, scheme.startswith("http")
        self._timeout = LONGEST_READ_TIMEOUT if self._on_web else READ_TIMEOUT

    def __call__(self, health: Health, stopped: Event) -> Arrivals:
        container, self._first, frames = self._first or self._opener(timeout=(OPEN_TIMEOUT, self._timeout)), None, 0
        recorded = self._on_web and _is_recorded(container)
        if recorded and self._has_answered:  # the broadcast is over
            container.close()
            return
        self._has_answered = True
        self._receiver.can_wait |= recorded
        try:
            for arrival in self._receiver.arrivals(container, health, stopped):
                frames += 1
                yield arrival
        finally:
            if frames in (1, 2):
                self._timeout = min(2 * self._timeout, LONGEST_READ_TIMEOUT)
        if not recorded:
            raise InputError(f"{self._name}: the stream stopped")


def _interruptibly(opener: Opener) -> InputContainer:
    """Python hears Ctrl-C only while the main thread is not inside FFmpeg."""
    with ThreadPool(1) as daemon:
        return daemon.apply(opener)


def _is_photo(container: InputContainer) -> bool:
    return container.format.name == "image2" or (container.format.name.endswith("_pipe") and (container.size or 0) > 0)


def _is_recorded(container: InputContainer) -> bool:
    return (container.duration or 0) > 0 or (container.format.name != "hls" and (container.size or 0) > 0)
