"""The frames of a live source that wait for the tracker, and which of them to drop."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from threading import Condition, Event
from time import monotonic

import numpy as np

from tracker.sources.frames import Health, Sound

MOST_WAITING = 8
#: A tracker that keeps up on the whole works through a burst, of frames no older than this many seconds.
PATIENCE = 0.25
#: It keeps up if it is busy for less than this share of the time between frames.
KEEPING_UP = 0.85


@dataclass
class Arrival:
    """A live frame. Only those that are tracked are converted."""

    stamp: float | None  # seconds, on the source's clock
    arrived: float  # by `time.monotonic`
    image: Callable[[], np.ndarray]
    rate: Fraction
    sound: list[Sound] | None = None
    #: Whether its sender can wait, so that it must not be dropped.
    keep: bool = False
    index: int = 0
    time: float = 0.0
    cut: bool = False


class Backlog:
    """Between one thread that puts and one that takes."""

    def __init__(self, health: Health, stopped: Event) -> None:
        self._health, self._stopped, self._changed, self._closed = health, stopped, Condition(), False
        self._waiting: deque[Arrival] = deque()
        self._taken: float | None = None
        self._work = 0.0  # the running mean of the taker's seconds per frame

    def put(self, arrival: Arrival) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not arrival.keep or len(self._waiting) < MOST_WAITING or self._closed)
            self._waiting.append(arrival)
            if len(self._waiting) > MOST_WAITING:
                self._drop_oldest()
            self._changed.notify()

    def take(self) -> Arrival | None:
        """None once it is closed and empty, or is empty and the taker has been stopped."""
        if self._taken is not None:
            self._work += (min(monotonic() - self._taken, PATIENCE) - self._work) / 20
        with self._changed:
            while not (self._waiting or self._closed or self._stopped.is_set()):
                self._changed.wait(0.2)  # on Windows, Ctrl-C is heard only between waits
            self._taken = monotonic()
            while len(self._waiting) > 1 and self._is_stale(self._waiting[0], self._waiting[1], self._taken):
                self._drop_oldest()
            self._changed.notify()
            return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _is_stale(self, oldest: Arrival, following: Arrival, now: float) -> bool:
        keeps_up = self._work < KEEPING_UP * min(following.time - oldest.time, PATIENCE)
        return not oldest.keep and not (keeps_up and now - oldest.arrived < PATIENCE)

    def _drop_oldest(self) -> None:
        dropped, heir = self._waiting.popleft(), self._waiting[0]
        if dropped.sound and heir.sound is not None:
            handed_on = [sound.later(dropped.time - heir.time) for sound in dropped.sound]
            heir.sound[:0] = [sound for sound in handed_on if sound.time > -10]  # or a stuck taker would hoard it
        heir.cut |= dropped.cut
        self._health.dropped += 1
