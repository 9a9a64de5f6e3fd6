"""What every source gives."""

import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from threading import Event
from time import monotonic
from typing import NamedTuple

import numpy as np

from engines.backend import Backend
from engines.errors import InputError
from engines.pictures import Picture

#: Frames decoded ahead of the tracker.
READ_AHEAD = 3
#: The most pixels in a video frame: 8K.
MOST_PIXELS = 8192 * 4320
#: Samples per second of all sound.
SOUND_RATE = 48_000
#: Frames per second of a source that states no believable rate.
USUAL_RATE = Fraction(30)


@dataclass(frozen=True)
class Reading:
    """How to read a source."""

    fps: float | None = None
    size: tuple[int, int] | None = None
    start: float | None = None
    end: float | None = None
    loop: bool = False
    #: Whether an output wants the sound. Otherwise it is not decoded.
    sound: bool = False
    #: Whether a live source that is down at first is waited for, as when it is one of several.
    patient: bool = False

    def __post_init__(self) -> None:
        if self.fps is not None and not 0.001 <= self.fps < math.inf:
            raise InputError(f"the frame rate must be above 0, not {self.fps}")
        if self.size is not None and not (min(self.size) > 0 and math.prod(self.size) <= MOST_PIXELS):
            raise InputError("the size must be from 1x1 to 8K, not {}x{}".format(*self.size))
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise InputError("the start must be 0 or later, and before the end")

    def allow(self, name: object, kind: str, *allowed: str) -> None:
        """Refuse the options that mean nothing for this kind of source."""
        for option in fields(self):
            if option.name not in (*allowed, "sound", "patient") and getattr(self, option.name) != option.default:
                raise InputError(f"{name}: --{option.name} does not apply to {kind}")


class Sound(NamedTuple):
    time: float  # seconds, on the clock of whatever holds it
    samples: np.ndarray  # (2, N) float32

    @property
    def end(self) -> float:
        return self.time + self.samples.shape[1] / SOUND_RATE

    def later(self, seconds: float) -> "Sound":
        return Sound(self.time + seconds, self.samples)


@dataclass
class Frame:
    source: str
    index: int
    time: float  # seconds since the source's first frame
    picture: Picture  # as a player shows it
    rate: Fraction = USUAL_RATE  # nominal
    #: What has been heard since the last frame, in seconds from this one. None if there is no sound track.
    sound: list[Sound] | None = None
    #: Whether it does not follow from the last frame, as after an outage or a loop.
    cut: bool = False
    #: Whether the next frame waits until it is wanted, as in a file.
    can_wait: bool = True
    #: When it reached this machine or was taken from its file, by `time.monotonic`; and by the calendar, if it is live.
    arrived: float = 0.0
    utc: datetime | None = None


Frames = Generator[Frame, None, None]


@dataclass
class Health:
    """What has happened to a source so far."""

    dropped: int = 0
    reconnects: int = 0
    connected: bool = False
    #: "ended" or "failed", once it gives no more.
    outcome: str = ""


@dataclass(eq=False)
class Source:
    #: For messages and records. It holds no password.
    name: str
    #: What `{name}` stands for in an output.
    stem: str
    #: If some frames are damaged, an error follows the rest.
    frames: Callable[[Backend], Frames]
    #: Everything that it reads, none of which an output may replace.
    files: list[Path] = field(default_factory=list)
    #: How many frames it is expected to give, if that is known.
    count: int | None = None
    #: Whether its pictures are independent of each other.
    photos: bool = False
    #: Whether it gives frames at its own pace, and cannot be read twice.
    live: bool = False
    loops: bool = False
    health: Health = field(default_factory=Health)
    #: Set it, from any thread, to end the wait for a live frame.
    stopped: Event = field(default_factory=Event)


def read_ahead(frames: Frames) -> Frames:
    """The same frames, made on another thread."""
    with closing(frames), ThreadPoolExecutor(1, "decode") as thread:
        ahead = [thread.submit(next, frames, None) for _ in range(READ_AHEAD)]
        while (frame := ahead.pop(0).result()) is not None:
            ahead.append(thread.submit(next, frames, None))
            frame.arrived = monotonic()
            yield frame


def repeated(decode: Callable[[], Frames], loop: bool) -> Frames:
    """Numbers and times go on from one round to the next."""
    index, end = 0, None
    while loop or not index:
        shift = None
        with closing(decode()) as frames:
            for frame in frames:
                again = shift is None and end is not None
                if shift is None:
                    shift = 0.0 if end is None else end - frame.time
                yield replace(frame, index=index, time=round(frame.time + shift, 9), cut=frame.cut or again)
                index, end = index + 1, frame.time + shift + float(1 / frame.rate)


def check_size(name: str, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{name}: its {width}x{height} frames are larger than 8K")


def as_rate(stated: float | None) -> Fraction:
    return Fraction(stated).limit_denominator(1001) if stated and 0.001 <= stated <= 1000 else USUAL_RATE
