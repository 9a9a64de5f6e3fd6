"""Reading a live container. Packets are taken as they come, on a thread of their own, so that their age is known."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, Queue
from threading import Event, Thread
from time import monotonic

import av
from av.container import InputContainer

from engines.errors import InputError
from tracker.sources.backlog import Arrival
from tracker.sources.containers import cause_of
from tracker.sources.decoding import Decoder
from tracker.sources.frames import Health
from tracker.sources.live import Arrivals

log = logging.getLogger("posestream")

MOST_PACKETS = 1024
#: When decoding itself is this many seconds behind, it skips to a fresh keyframe.
DECODING_LAG = 3.0
#: A connection that sends packets but no picture for this many seconds has failed.
NO_PICTURE = 30.0
#: Segments are played this much faster than they were recorded, so that a delay wears off.
CATCH_UP = 1.05
#: A sender whose clock runs this much faster than ours, between these seconds after it starts, sends a recording.
AHEAD, WATCH_FROM, WATCH_UNTIL = 1.25, 0.5, 2.0
#: Larger frames are decoded several at a time, which delays each.
LOW_DELAY_PIXELS = 2560 * 1440


class Receiver:
    """Reads one source's connections, one after another."""

    def __init__(self, name: str, sound: bool, can_wait: bool = False) -> None:
        """A sender that `can_wait`, such as a pipe, loses no frame unless it proves to be live."""
        self._name, self._sound, self.can_wait, self._warned = name, sound, can_wait, False

    def arrivals(self, container: InputContainer, health: Health, stopped: Event) -> Arrivals:
        """Closes the container. Returns at its end."""
        with container:
            decoder = Decoder(container, self._name, self._sound, most_sounds=MOST_PACKETS)
            codec = decoder.video.codec_context
            codec.thread_type = "AUTO" if codec.width * codec.height > LOW_DELAY_PIXELS else "SLICE"
            demuxer = _Demuxer(container, decoder, self.can_wait)
            demuxer.start()
            try:
                packets = demuxer.packets(stopped)
                if container.format.name == "hls":
                    packets = _paced(packets, decoder.video, stopped)
                yield from self._decoded(packets, decoder, demuxer, health)
            finally:
                demuxer.finish()
        if demuxer.failure:
            raise InputError(f"{self._name}: {demuxer.failure}")

    def _decoded(
        self, packets: Iterator[tuple[av.Packet, float]], decoder: Decoder, demuxer: "_Demuxer", health: Health
    ) -> Arrivals:
        started, skipping, last_picture = False, False, monotonic()
        for packet, arrived in packets:
            if packet.stream is decoder.video:
                lag = 0 if demuxer.keep else monotonic() - arrived
                skipping = lag > DECODING_LAG or (skipping and not (packet.is_keyframe and lag < DECODING_LAG / 3))
                if skipping:
                    health.dropped, last_picture = health.dropped + bool(packet.size), arrived
                    continue
                if not started:  # what comes before a keyframe decodes to grey, if at all
                    started, decoder.lost = packet.is_keyframe, False
            for frame in decoder.decode(packet):
                if started := started or frame.key_frame:
                    image, sound = partial(decoder.display, frame), decoder.sound_for(frame)
                    yield Arrival(
                        frame.time if demuxer.stamped else None, arrived, image, decoder.rate, sound, demuxer.keep
                    )
                    last_picture = monotonic()
            if arrived - last_picture > NO_PICTURE:
                raise InputError(f"{self._name}: no frame can be decoded")
            if started and (decoder.lost or decoder.patched) and not self._warned:
                log.warning("%s: some frames are damaged; carrying on", self._name)
                self._warned = True
        if not started and not demuxer.failure:
            raise InputError(f"{self._name}: ended before its first frame")


def _paced(
    packets: Iterator[tuple[av.Packet, float]], video: av.VideoStream, stopped: Event
) -> Iterator[tuple[av.Packet, float]]:
    """Spreads out packets that come a segment at a time."""
    due, last = -math.inf, math.inf
    for packet, arrived in packets:
        if packet.stream is video and packet.dts is not None:
            stamp = float(packet.dts * packet.time_base)
            due, last = max(arrived, due + min(max(stamp - last, 0), 1) / CATCH_UP), stamp
            stopped.wait(due - monotonic())
        yield packet, max(arrived, due)


def _copy_of(packet: av.Packet) -> av.Packet:
    """Video4Linux lends its own few buffers, which are gone once the camera is closed."""
    copy: av.Packet = av.Packet(packet.size)
    copy.update(packet)
    copy.stream, copy.time_base, copy.pts, copy.dts = packet.stream, packet.time_base, packet.pts, packet.dts
    copy.is_keyframe = packet.is_keyframe
    return copy


class _Demuxer(Thread):
    def __init__(self, container: InputContainer, decoder: Decoder, can_wait: bool) -> None:
        super().__init__(name="live receive", daemon=True)
        self._container, self._video, self._audio = container, decoder.video, decoder.audio
        self._queue: Queue[tuple[av.Packet, float] | None] = Queue(MOST_PACKETS)
        self._finished, self._watching, self._began = False, can_wait, monotonic()
        self._mark: tuple[float, float] | None = None
        self.keep, self.failure = can_wait, ""
        #: For formats that have no timestamps, such as MJPEG over HTTP, FFmpeg makes them up.
        self.stamped = not container.format.flags & av.format.Flags.no_timestamps.value

    def run(self) -> None:
        asked, timeout = monotonic(), self._container.read_timeout or math.inf
        borrowed = "v4l2" in self._container.format.name
        try:
            for packet in self._container.demux([self._video, *([self._audio] if self._audio else [])]):
                if monotonic() - asked >= timeout:  # FFmpeg then gives up the stale frame that it held
                    self.failure = "timed out"
                if self._finished or self.failure:
                    break
                if self._watching and packet.stream is self._video and packet.size:
                    self._watch(packet)
                self._queue.put((_copy_of(packet) if borrowed and packet.size else packet, monotonic()))
                asked = monotonic()
        except av.FFmpegError as error:
            self.failure = cause_of(error)
        finally:
            self._queue.put(None)

    def _watch(self, packet: av.Packet) -> None:
        """Nothing live can stay ahead of the wall clock."""
        now, stamp = monotonic() - self._began, float((packet.dts or 0) * packet.time_base)
        if self._queue.qsize() > MOST_PACKETS // 2:
            self._watching = False
        elif self._mark is None:
            self._mark = (now, stamp) if now > WATCH_FROM else None
        elif now > WATCH_UNTIL:
            self._watching, self.keep = False, stamp - self._mark[1] > AHEAD * (now - self._mark[0])

    def packets(self, stopped: Event) -> Iterator[tuple[av.Packet, float]]:
        while not stopped.is_set() and (item := self._queue.get()):
            yield item

    def finish(self) -> None:
        """Waits for the read in progress, during which the container must stay open."""
        self._finished = True
        while self.is_alive():
            with suppress(Empty):
                while True:
                    self._queue.get_nowait()
            self.join(0.05)
