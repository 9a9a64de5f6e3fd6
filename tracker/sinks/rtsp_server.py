"""Our own RTSP endpoint. Each overlay is encoded once, and only while someone watches."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any
from urllib.parse import quote

from engines.errors import PosestreamError
from tracker.gstreamer import gstreamer
from tracker.sinks import Shot, Write
from tracker.sinks.addresses import Address
from tracker.sinks.encoder import Encoder
from tracker.sinks.live import LiveSink

log = logging.getLogger("posestream")

#: A viewer with more frames than this waiting misses the rest, up to a keyframe.
MOST_WAITING = 30
#: The ports for viewers who want UDP.
UDP_PORTS = (20_000, 29_999)
#: Each viewer has a pipeline of their own, so that a slow one holds up no other.
_PIPELINE = (
    "( appsrc name=frames is-live=true format=time do-timestamp=true max-bytes=0"
    " caps=video/x-h264,stream-format=byte-stream,alignment=au ! rtph264pay name=pay0 pt=96 )"
)


@dataclass
class _Viewer:
    source: Any
    in_step: bool = False
    #: Whether they have only just come, or begun to play, and so are due a keyframe.
    new: bool = True


class _Audience:
    def __init__(self) -> None:
        self._viewers: dict[Any, _Viewer] = {}

    def admit(self, _factory: Any, media: Any) -> None:
        viewer = self._viewers[media] = _Viewer(media.get_element().get_by_name("frames"))
        media.connect("new-state", lambda *_: setattr(viewer, "new", True))
        media.connect("unprepared", lambda gone: self._viewers.pop(gone, None))

    @contextmanager
    def __call__(self, first: Shot) -> Iterator[Write]:
        gst, encoder = gstreamer(), Encoder(first, live=True)

        def send(shot: Shot) -> None:
            viewers = list(self._viewers.values())
            newcomers = [viewer for viewer in viewers if viewer.new]
            for viewer in newcomers:
                viewer.new = False
            for packet in encoder.encode(shot, keyframe=bool(newcomers)) if viewers else []:
                for viewer in viewers:
                    has_room = viewer.source.get_property("current-level-buffers") < MOST_WAITING
                    viewer.in_step = has_room and (viewer.in_step or packet.is_keyframe)
                    if viewer.in_step:
                        viewer.source.emit("push-buffer", gst.Buffer.new_wrapped(bytes(packet)))

        yield send
        for viewer in list(self._viewers.values()):
            viewer.source.emit("end-of-stream")


@contextmanager
def rtsp_server(address: Address, paths: list[str]) -> Iterator[list[Write]]:
    """Gives a sink for each path."""
    rtsp, glib, audiences = gstreamer("GstRtspServer"), gstreamer("GLib"), {quote(path): _Audience() for path in paths}
    host = socket.getaddrinfo(address.host, None, address.family)[0][4][0]
    pool, server = rtsp.RTSPAddressPool(), rtsp.RTSPServer()
    pool.add_range(host, host, *UDP_PORTS, 0)  # or UDP would listen on every interface
    for path, audience in audiences.items():
        factory = rtsp.RTSPMediaFactory()
        factory.set_address_pool(pool)
        factory.set_launch(_PIPELINE)
        factory.connect("media-configure", audience.admit)
        server.get_mount_points().add_factory(f"/{path}", factory)
    server.set_address(host)
    server.set_service(str(address.port))
    server.get_thread_pool().set_max_threads(-1)  # a viewer's thread blocks until their first frame
    context = glib.MainContext()
    try:
        listener = server.create_source(None)
    except glib.Error as error:
        raise PosestreamError(f"cannot listen at {address}: {error.message.rpartition(': ')[2]}") from None
    listener.attach(context)
    sweeper = glib.timeout_source_new_seconds(5)  # for the sessions of viewers who vanished
    sweeper.set_callback(lambda *_: server.get_session_pool().cleanup() >= 0)
    sweeper.attach(context)
    loop = glib.MainLoop(context)
    Thread(target=loop.run, name="rtsp server", daemon=True).start()
    for path in audiences:
        log.info("Serving rtsp://%s/%s", address._replace(port=server.get_bound_port()), path)
    try:
        with ExitStack() as sinks:
            yield [sinks.enter_context(LiveSink("the RTSP server", audience)) for audience in audiences.values()]
    finally:
        listener.destroy()
        server.client_filter(lambda *_: rtsp.RTSPFilterResult.REMOVE)
        loop.quit()
