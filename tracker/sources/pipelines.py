"""Frames from a GStreamer pipeline."""

import re
from functools import partial
from threading import Event
from time import monotonic
from typing import Any

import numpy as np

from engines.errors import InputError
from tracker.gstreamer import failure, gstreamer, launch, pipeline_name
from tracker.sources.backlog import Arrival
from tracker.sources.frames import Health, Reading, Source, as_rate, check_size
from tracker.sources.live import Arrivals, FinalError, live_source

#: A pipeline that gives no frame for this many seconds has failed.
TIMEOUT = 10.0
_SINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink name=posestream sync=false max-buffers=2"


def open_pipeline(description: str, reading: Reading) -> Source:
    name = pipeline_name(description)
    reading.allow(name, "a pipeline", "end")
    description = re.sub(r"!\s*appsink\b[^!]*$", "", description) + _SINK
    launch(description, name)
    return live_source(name, "gst", _Pipeline(description, name), reading)


class _Pipeline:
    """One that is live, in GStreamer's sense, may lose frames and is restarted when it fails."""

    def __init__(self, description: str, name: str) -> None:
        self._description, self._name = description, name

    def __call__(self, health: Health, stopped: Event) -> Arrivals:
        gst, pipeline = gstreamer(), launch(self._description, self._name)
        sink, last, frames = pipeline.get_by_name("posestream"), monotonic(), 0
        live = pipeline.set_state(gst.State.PAUSED) == gst.StateChangeReturn.NO_PREROLL
        pipeline.set_state(gst.State.PLAYING)
        try:
            while not stopped.is_set():
                sample, cause = sink.emit("try-pull-sample", gst.SECOND // 10), failure(pipeline)
                if sample is not None:
                    yield self._arrival(sample, keep=not live)
                    last, frames = monotonic(), frames + 1
                if cause or monotonic() - last > TIMEOUT:
                    kind = InputError if live else FinalError
                    raise kind(f"{self._name}: {cause or 'timed out'}")
                if sample is None and sink.get_property("eos"):
                    if not frames or (live and "://" in self._description):
                        raise InputError(f"{self._name}: the stream stopped")
                    return
        finally:
            pipeline.set_state(gst.State.NULL)

    def _arrival(self, sample: Any, keep: bool) -> Arrival:
        gst, buffer, caps = gstreamer(), sample.get_buffer(), sample.get_caps().to_string()
        width, height = (int(re.findall(rf"\b{side}=\(int\)(\d+)", caps)[0]) for side in ("width", "height"))
        check_size(self._name, width, height)
        rate = re.search(r"framerate=\(fraction\)(\d+)/(\d+)", caps)
        stamp = None if buffer.pts == gst.CLOCK_TIME_NONE else buffer.pts / gst.SECOND
        image = partial(_pixels, buffer.extract_dup(0, buffer.get_size()), width, height)
        return Arrival(stamp, monotonic(), image, as_rate(int(rate[1]) / int(rate[2]) if rate else None), keep=keep)


def _pixels(data: bytes, width: int, height: int) -> np.ndarray:
    """Rows are padded to a multiple of four bytes."""
    return np.ndarray((height, width, 3), np.uint8, data, strides=(-(-3 * width // 4) * 4, 3, 1))
