"""What all live sources share: a thread that reads and reconnects, one clock, and a bounded delay."""

import ctypes
import logging
import math
import platform
from collections.abc import Callable, Generator
from contextlib import closing
from datetime import datetime, timedelta, timezone
from functools import partial
from threading import Event, Thread
from time import monotonic

from engines.backend import Backend
from engines.errors import InputError
from tracker.retry import Retry
from tracker.sources.backlog import Arrival, Backlog
from tracker.sources.frames import Frame, Frames, Health, Reading, Source
from tracker.sources.timeline import Timeline
from tracker.tracks import REMEMBER_FOR

log = logging.getLogger("posestream")

#: A stamp that runs this many seconds further ahead than the wall clock did has jumped.
JUMP = 2.0
#: Fewer drops than this are start-up, or a hiccup.
NOTABLE_DROPS = 60
#: Frames between returns of free memory to the system.
TRIM_EVERY = 256

Arrivals = Generator[Arrival, None, None]
#: One connection. It raises `InputError` when it is lost, and returns when the source is over or the event is set.
Feed = Callable[[Health, Event], Arrivals]


class FinalError(InputError):
    """The source cannot be taken up where it failed."""


def live_source(name: str, stem: str, feed: Feed, reading: Reading) -> Source:
    """A source that has given a frame is tried again for ever. One that has not is an error, unless it is patient."""
    health, stopped = Health(), Event()
    frames = partial(_frames, name, feed, health, stopped, reading)
    return Source(name, stem, frames, live=True, health=health, stopped=stopped)


def _frames(name: str, feed: Feed, health: Health, stopped: Event, reading: Reading, backend: Backend) -> Frames:
    reader, warned = _Reader(name, feed, health, Backlog(health, stopped), reading), False
    reader.start()
    try:
        while (new := reader.backlog.take()) and new.time < reader.end:
            utc = datetime.now(timezone.utc) - timedelta(seconds=monotonic() - new.arrived)
            picture = backend.load(new.image())
            yield Frame(name, new.index, new.time, picture, new.rate, new.sound, new.cut, new.keep, new.arrived, utc)
            if health.dropped >= NOTABLE_DROPS and not warned:
                log.warning("%s: frames come faster than they are tracked, so some are dropped", name)
                warned = True
        if new is None and reader.error:
            raise reader.error
    finally:
        reader.stopped.set()
        reader.backlog.close()
        reader.join(0.5)  # enough to release a camera; a read that hangs is left to time out


class _Reader(Thread):
    def __init__(self, name: str, feed: Feed, health: Health, backlog: Backlog, reading: Reading) -> None:
        super().__init__(name="live decode", daemon=True)
        self._feed, self._health, self._patient, self._began = feed, health, reading.patient, monotonic()
        self.end = math.inf if reading.end is None else reading.end
        self._retry, self._timeline = Retry(name), Timeline()
        self._last: Arrival | None = None
        self.backlog, self.stopped = backlog, Event()
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            while (wait := self._read_one_connection()) is not None and not self.stopped.wait(wait):
                self._timeline.forget_stamps()
        except Exception as error:
            self.error = error
        finally:
            self.backlog.close()

    def _read_one_connection(self) -> float | None:
        """Returns the seconds until the next, if there is to be one."""
        try:
            with closing(self._feed(self._health, self.stopped)) as arrivals:
                for arrival in arrivals:
                    if self.stopped.is_set():
                        break
                    self._accept(arrival)
        except InputError as error:
            is_over = monotonic() - (self._last.arrived - self._last.time if self._last else self._began) >= self.end
            if isinstance(error, FinalError) or (self._last is None and (is_over or not self._patient)):
                raise
            return None if is_over or self.stopped.is_set() else self._retry.failed(error)
        finally:
            self._health.connected = False
        return None

    def _accept(self, arrival: Arrival) -> None:
        waited = arrival.arrived - self._last.arrived if self._last else 0.0
        if self._retry.succeeded() and self._last:
            self._health.reconnects += 1
            arrival.cut = waited > REMEMBER_FOR
        likely = float(1 / arrival.rate) if arrival.keep and self._health.connected else max(waited, 1e-3)
        arrival.time = self._timeline.advance(arrival.stamp, likely, waited + JUMP + float(1 / arrival.rate))
        arrival.index = self._last.index + 1 if self._last else 0
        self._last, self._health.connected = arrival, True
        self.backlog.put(arrival)
        # Each connection and segment frees its buffers into another of glibc's pools, which would keep them all.
        if arrival.index % TRIM_EVERY == TRIM_EVERY - 1 and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
