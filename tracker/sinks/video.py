"""Overlay video in H.264."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from tracker.result import Result
from tracker.sinks import Draw
from tracker.video_hardware import NVENC, NVENC_OPTIONS, nvenc_writes

TIME_BASE = Fraction(1, 90_000)
#: Frames that may wait for the encoder.
BACKLOG = 3
X264, X264_OPTIONS = "libx264", {"preset": "superfast", "crf": "23"}
_BT709 = 1


class VideoSink:
    """Draws and encodes on its own thread. Frames keep their times, and the first frame's size."""

    def __init__(self, path: Path, rate: Fraction, has_gpu: bool) -> None:
        # An MP4 is written in fragments, which play even after a kill, and made an ordinary file at the end.
        options = {"movflags": "hybrid_fragmented", "frag_duration": "1000000"} if path.suffix.lower() != ".mkv" else {}
        self._container = av.open(f"file:{path}", "w", options=options | {"flush_packets": "1"})
        self._converter, self._last_stamp, self._rate, self._has_gpu = VideoReformatter(), -1, rate, has_gpu
        self._thread = ThreadPoolExecutor(1, "encode")
        self._pending: deque[Future[None]] = deque()

    def __call__(self, result: Result, draw: Draw) -> None:
        self._pending.append(self._thread.submit(self._encode, result, draw))
        if len(self._pending) > BACKLOG:
            self._pending[0].result()  # a failure stays first in line, as what follows it is only its echo
            self._pending.popleft()

    def _encode(self, result: Result, draw: Draw) -> None:
        picture = _even_sided(draw())
        if self._last_stamp < 0:
            self._configure(picture)
        frame = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(picture, "bgr24"),
            self._stream.codec_context.width,
            self._stream.codec_context.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts = self._last_stamp = max(round(result.time / TIME_BASE), self._last_stamp + 1)
        frame.time_base = TIME_BASE
        self._mux(frame)

    def _configure(self, picture: np.ndarray) -> None:
        height, width = picture.shape[:2]
        name, options = (
            (NVENC, NVENC_OPTIONS) if self._has_gpu and nvenc_writes(width, height) else (X264, X264_OPTIONS)
        )
        self._stream = cast(av.VideoStream, self._container.add_stream(name, self._rate, dict(options)))
        codec = self._stream.codec_context
        codec.width, codec.height = width, height
        codec.pix_fmt, codec.time_base, codec.color_range = "yuv420p", TIME_BASE, ColorRange.MPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.thread_type = "FRAME"
        self._stream.time_base = TIME_BASE

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(1 / (self._rate * TIME_BASE))  # or the last frame would have no length
            self._container.mux(packet)

    def __enter__(self) -> "VideoSink":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        with self._container:
            for job in self._pending:
                job.result()
            if self._last_stamp >= 0:
                self._mux(None)


def _even_sided(picture: np.ndarray) -> np.ndarray:
    """yuv420p needs even sides. Repeating the last row or column leaves coordinates as they are."""
    rows, columns = picture.shape[0] % 2, picture.shape[1] % 2
    return cv2.copyMakeBorder(picture, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else picture
