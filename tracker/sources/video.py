"""Recorded video, on disk or on a web server. Every frame is read."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer

from engines.backend import Backend
from engines.errors import InputError
from tracker.sources.containers import open_container
from tracker.sources.decoding import Decoder
from tracker.sources.frames import Frame, Frames, Reading, Source, read_ahead, repeated
from tracker.sources.timeline import Timeline
from tracker.video_hardware import as_nv12, nvdec, nvdec_reads

log = logging.getLogger("posestream")

#: What video files are usually called.
RECORDED_ENDINGS = {
    ".3gp", ".asf", ".avi", ".dav", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf",
    ".ogv", ".ts", ".vob", ".webm", ".wmv",
}  # fmt: skip
#: A file whose packets end this many seconds before its stated length has been cut short.
SHORTFALL = 0.5
#: In formats such as MPEG-TS, a longer step between frames is a jump of the clock, and keyframes are closer than this.
LONGEST_STEP = 15.0
#: `--start` and `--end` allow for stamps that are rounded to a millisecond.
_ROUNDING = 6e-4

#: Takes `av.open`'s keywords.
Opener = Callable[..., InputContainer]


def file_opener(path: Path) -> Opener:
    # The scheme keeps a name such as "rtsp:x" a file, and FFmpeg keeps what a file refers to local.
    return partial(open_container, f"file:{path}", str(path))


def open_file(path: Path, reading: Reading) -> Source:
    if not path.stat().st_size:
        raise InputError(f"{path}: the file is empty")
    with file_opener(path)() as container:
        return replace(recording(container, file_opener(path), str(path), path.stem, reading), files=[path])


def recording(container: InputContainer, reopen: Opener, name: str, stem: str, reading: Reading) -> Source:
    decoder = Decoder(container, name, sound=False)
    reading.allow(name, "a recorded video", "start", "end", "loop")
    whole = decoder.video.frames or (container.duration or 0) / av.time_base * decoder.rate
    count = round(min(whole, (reading.end or math.inf) * decoder.rate) - (reading.start or 0) * decoder.rate)

    def frames(backend: Backend) -> Frames:
        return read_ahead(repeated(partial(_decode, reopen, name, reading, backend), reading.loop))

    return Source(name, stem, frames, count=count if count > 0 and not reading.loop else None, loops=reading.loop)


def _decode(reopen: Opener, name: str, reading: Reading, backend: Backend) -> Frames:
    gpu = backend.driver if backend.driver and nvdec_reads(reopen, name, backend.driver) else None
    with gpu.current() if gpu else nullcontext():
        container = reopen(hwaccel=nvdec() if gpu else None)
    with container:
        decoder = Decoder(container, name, reading.sound)
        decoder.video.codec_context.thread_type = "SLICE" if gpu else "AUTO"
        damage: list[str] = []
        index, timed = 0, _between(container, decoder, reading, damage)
        following = next(timed, None)
        while following:
            (time, frame), following = following, next(timed, None)
            if following:
                sound = decoder.sound_for(frame, following[0] - time)
            else:  # sound may outlast the picture
                sound = decoder.sound_for(frame, float(1 / decoder.rate) if reading.end or reading.loop else math.inf)
            picture = backend.load(as_nv12(frame) if gpu else decoder.display(frame))
            yield Frame(name, index, time, picture, decoder.rate, sound)
            index += 1
    if not index:
        cause = "has no frame from --start to --end" if reading.start else "damaged: no frame can be decoded"
        raise InputError(f"{name}: {cause}")
    if damage or decoder.lost:
        raise InputError(f"{name}: {(damage or ['damaged'])[-1]}; the {index} frames that could be read were processed")
    if decoder.patched:
        log.warning("%s: some frames are damaged, and were patched up", name)


def _between(
    container: InputContainer, decoder: Decoder, reading: Reading, damage: list[str]
) -> Iterator[tuple[float, av.VideoFrame]]:
    """The frames from the start to just before the end, with their seconds since the video's first."""
    start, end = (reading.start or 0) - _ROUNDING, (reading.end or math.inf) - _ROUNDING
    jumpy = bool(container.format.flags & av.format.Flags.ts_discont.value)
    frames, timeline = _decodable(container, decoder, damage), Timeline()
    first = next(frames, None)
    landing = start - (LONGEST_STEP if jumpy else 1)  # early, for the sake of reordered frames and of the sound
    if first and first.time is not None and landing > 0 and _sought(container, decoder.video, first.time + landing):
        origin, frames = first.time, _decodable(container, decoder, damage)
        first = next(frames, None)
        timeline = Timeline(first.time - origin if first and first.time is not None else 0)
    for frame in chain([first] if first else [], frames):
        time = timeline.advance(frame.time, float(1 / decoder.rate), LONGEST_STEP if jumpy else math.inf)
        if time >= end:
            return
        if time >= start:
            yield time, frame
        else:
            decoder.sound_for(frame, 0)


def _sought(container: InputContainer, stream: av.VideoStream, stamp: float) -> bool:
    try:
        container.seek(int(min(stamp, 1e9) / (stream.time_base or 1)), stream=stream)
    except av.FFmpegError:
        return False
    return True


def _decodable(container: InputContainer, decoder: Decoder, damage: list[str]) -> Iterator[av.VideoFrame]:
    """The frames that decode. What went wrong with the container, if anything, is put in `damage`."""
    end = 0.0
    try:
        for packet in container.demux():  # sound too, since the stated length is that of the longest track
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            yield from decoder.decode(packet)
    except av.FFmpegError:
        damage.append("damaged")
    stated = _stated_seconds(container, decoder.video)
    if 0 < end < stated - SHORTFALL:
        damage.append(f"cut short at {end:.1f} of {stated:.1f} s")


def _stated_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    # FFmpeg shortens a cut AVI's duration to match; its header still counts the ticks, unless it was written to a pipe.
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0) if stream.frames < 1 << 30 else 0
    return (container.duration or 0) / av.time_base
