"""Webcams."""

import logging
import os
import sys
from contextlib import suppress
from threading import Event, Lock

import av
from av.container import InputContainer

from engines.errors import InputError
from tracker.sources.camera_modes import COMPRESSED, USUAL_FPS, USUAL_SIZE, Mode, parse_modes, ranked, reaches
from tracker.sources.containers import OPEN_TIMEOUT, open_container
from tracker.sources.frames import Health, Reading, Source
from tracker.sources.live import Arrivals, live_source
from tracker.sources.receiver import Receiver

log = logging.getLogger("posestream")

DRIVER = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
#: The options with which each driver logs its modes and fails. AVFoundation does that for a size it lacks.
_LISTING = {"v4l2": {"list_formats": "all"}, "dshow": {"list_options": "1"}, "avfoundation": {"video_size": "2x2"}}
#: Opening a mode takes up to a second, so only this many are tried.
MOST_TRIES = 4
#: FFmpeg has one log for all cameras.
_ONE_LISTING = Lock()


def open_camera(given: str, reading: Reading) -> Source:
    """`given` is an index, or a device's path."""
    name = f"camera {given}" if given.isdecimal() else given
    reading.allow(name, "a camera", "size", "fps", "end")
    stem = f"camera{given}" if given.isdecimal() else os.path.basename(given)
    return live_source(name, stem, _Camera(given, name, reading), reading)


class _Camera:
    def __init__(self, given: str, name: str, reading: Reading) -> None:
        self._given, self._name, self._size, self._fps = given, name, reading.size, reading.fps or USUAL_FPS
        self._receiver = Receiver(name, sound=False)
        self._mode: Mode | None = None

    def __call__(self, health: Health, stopped: Event) -> Arrivals:
        yield from self._receiver.arrivals(self._open(self._mode) if self._mode else self._choose(), health, stopped)
        raise InputError(f"{self._name}: stopped")

    def _choose(self) -> InputContainer:
        """The first mode that is granted the rate, or else the fastest of those tried."""
        modes = ranked(parse_modes(self._listing()), self._size, self._fps) or [Mode("", self._size or USUAL_SIZE)]
        granted: dict[Mode, float] = {}
        for mode in modes[:MOST_TRIES]:
            container = self._open(mode)
            granted[mode] = float(container.streams.video[0].average_rate or mode.rate_for(self._fps))
            if mode.rates or reaches(granted[mode], self._fps):
                break
            container.close()
        else:
            mode = max(granted, key=lambda mode: granted[mode])
            container = self._open(mode)
        codec, self._mode = container.streams.video[0].codec_context, mode
        form = codec.pix_fmt if codec.name == "rawvideo" else codec.name
        log.info("%s: %dx%d at %.4g fps, %s", self._name, codec.width, codec.height, granted[mode], form)
        return container

    def _device(self) -> str:
        if not self._given.isdecimal() or DRIVER == "avfoundation":
            return self._given
        if DRIVER == "v4l2":
            return f"/dev/video{int(self._given)}"
        cameras = [device for device in av.enumerate_input_devices(DRIVER) if "video" in device.media_types]
        if int(self._given) >= len(cameras):
            raise InputError(f"{self._name}: there is no such camera")
        return f"video={cameras[int(self._given)].name}"

    def _listing(self) -> str:
        with _ONE_LISTING, av.logging.Capture(local=False) as lines:
            level = av.logging.get_level()
            av.logging.set_level(av.logging.INFO)
            with suppress(av.FFmpegError):
                av.open(self._device(), format=DRIVER, options=_LISTING[DRIVER]).close()
            av.logging.set_level(level)
        return "".join(text for _, _, text in lines)

    def _open(self, mode: Mode) -> InputContainer:
        options = {"video_size": "{}x{}".format(*mode.size), "framerate": f"{mode.rate_for(self._fps):g}"}
        if mode.format and DRIVER == "v4l2":
            options["input_format"] = mode.format
        elif mode.format and mode.format not in COMPRESSED:
            options["pixel_format"] = mode.format
        options |= {"rtbufsize": "64M"} if DRIVER == "dshow" else {}
        options |= {"probesize": "32", "fpsprobesize": "0"}
        return open_container(
            self._device(), self._name, format=DRIVER, container_options=options, timeout=(OPEN_TIMEOUT,) * 2
        )
