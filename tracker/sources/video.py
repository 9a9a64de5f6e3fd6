"""Video files, as a player shows them."""

from collections.abc import Iterator
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from engines.backend import Backend
from engines.cuda.driver import Driver
from engines.errors import InputError
from tracker.sources.frames import Frame, Frames, Source
from tracker.video_hardware import as_nv12, nvdec, nvdec_reads

#: The most pixels in a frame: 8K.
MOST_PIXELS = 8192 * 4320
#: A file whose packets end this many seconds before its stated length has been cut short.
SHORTFALL = 0.5
#: The PyAV that Python 3.10 gets refuses files whose tags are not UTF-8, unless it is told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


def open_video(path: Path) -> Source:
    if not path.is_file():
        raise InputError(f"{path}: not a regular file")
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    with _open(path) as container:
        stream = _picture_stream(container, path)
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MOST_PIXELS:
            raise InputError(f"{path}: its {width}x{height} frames are larger than 8K")
        rate = Fraction(float(stream.guessed_rate or stream.average_rate or 25)).limit_denominator(1001)
        count = stream.frames or round((container.duration or 0) / av.time_base * rate) or None
    return Source(path, [path], count, rate, partial(_decode, path, rate))


def _open(path: Path, decoding_gpu: Driver | None = None) -> InputContainer:
    try:
        # The scheme keeps a name such as "rtsp:x" a file, and FFmpeg keeps what a file refers to local.
        with decoding_gpu.current() if decoding_gpu else nullcontext():
            return av.open(f"file:{path}", hwaccel=nvdec() if decoding_gpu else None, **_ANY_TAGS)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, PermissionError) else "not a video, or damaged"
        raise InputError(f"{path}: {cause}") from error


def _picture_stream(container: InputContainer, path: Path) -> av.VideoStream:
    moving = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not moving or container.format.name == "tty":  # FFmpeg would play a text file as a film
        raise InputError(f"{path}: holds no video")
    if moving[0].codec_context is None:
        raise InputError(f"{path}: its video codec is not supported")
    return moving[0]


def _decode(path: Path, rate: Fraction, backend: Backend) -> Frames:
    damage: list[str] = []
    index, time, last_stamp, converter = -1, 0.0, None, VideoReformatter()
    gpu = backend.driver if backend.driver and nvdec_reads(path, backend.driver) else None
    with _open(path, gpu) as container:
        stream = _picture_stream(container, path)
        stream.codec_context.thread_type = "SLICE" if gpu else "AUTO"
        for index, frame in enumerate(_decodable(container, stream, damage)):
            if index:  # a stamp that is missing, repeated or earlier counts as one frame later
                step = frame.time - last_stamp if frame.time is not None and last_stamp is not None else 0
                time += step if step > 0 else float(1 / rate)
            last_stamp = frame.time
            image = as_nv12(frame) if gpu else _as_shown(frame, float(stream.sample_aspect_ratio or 1), converter)
            yield Frame(str(path), index, round(time, 9), backend.load(image))
    if index < 0:
        raise InputError(f"{path}: damaged: no frame can be decoded")
    if damage:
        raise InputError(f"{path}: {damage[-1]}; the {index + 1} frames that could be read were processed")


def _decodable(container: InputContainer, stream: av.VideoStream, damage: list[str]) -> Iterator[av.VideoFrame]:
    """The frames that decode. What went wrong, if anything, is put in `damage`."""
    end = 0.0
    try:
        for packet in container.demux():  # sound too, since the stated length is that of the longest track
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    damage[:] = ["damaged"]
    except av.FFmpegError:
        damage[:] = ["damaged"]
    stated = _stated_seconds(container, stream)
    if 0 < end < stated - SHORTFALL:
        damage[:] = [f"cut short at {end:.1f} of {stated:.1f} s"]


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    # FFmpeg shortens a cut AVI's duration to match; its header still counts the ticks, unless it was written to a pipe.
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0) if stream.frames < 1 << 30 else 0
    return (container.duration or 0) / av.time_base


def _as_shown(frame: av.VideoFrame, pixel_aspect: float, converter: VideoReformatter) -> np.ndarray:
    image: np.ndarray = converter.reformat(frame, format="bgr24", threads=1).to_ndarray()
    if abs(pixel_aspect - 1) > 0.01:
        image = cv2.resize(image, (round(image.shape[1] * pixel_aspect), image.shape[0]))
    turns = round(frame.rotation / 90) % 4
    return cv2.rotate(image, _TURNS[turns]) if turns else image
