"""The CPU's scans for new people, which run beside the part net. A file always gets the same ones."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from engines.cpu.backend import CpuBackend
from engines.errors import InputError
from engines.pictures import Picture
from engines.pyramid import plan_pyramid
from tracker.changes import has_moved
from tracker.estimator import SAME_BOX, propose, scan, scan_gate
from tracker.sources import Frame

#: Seconds of video between scans while something moves that is not tracked.
SCAN_INTERVAL = 0.15
#: While nothing does, scans are this many times as far apart.
STILL_FACTOR = 4
#: A scan's boxes are taken up within this many seconds of video.
LONGEST_LAG = 0.07
#: While a live source loses frames, this many go unscanned after each scan, but for no more than so many seconds.
#: Otherwise the fewer frames were tracked, the more each would cost.
RESTING_FRAMES, LONGEST_REST = 5, 2.0
#: Photos that are scanned ahead of the one being described.
PHOTOS_AHEAD = 2

Scan = Future[np.ndarray]


class Scanner:
    """Scans for people who may score `lowest`."""

    def __init__(self, cpu: CpuBackend, min_height: float | None, lowest: float) -> None:
        self._cpu, self._min_height, self._gate = cpu, min_height, scan_gate(lowest)
        self._began, self._thumbnail = -math.inf, np.zeros(0)
        self._running: Scan | None = None
        #: Set this when frames are dropped.
        self.overloaded, self._rested = False, 0

    def is_due(self, picture: Picture, thumbnail: np.ndarray, tracked: np.ndarray, time: float, lost: bool) -> bool:
        """`lost` says that someone has gone missing since the last scan."""
        waited, self._rested = time - self._began + 1e-3, self._rested + 1
        resting = self.overloaded and self._rested <= RESTING_FRAMES and waited < LONGEST_REST
        if self._running or resting or waited < SCAN_INTERVAL:
            return False
        overdue = lost or waited >= STILL_FACTOR * SCAN_INTERVAL
        return overdue or has_moved(self._thumbnail, thumbnail, tracked, picture.size)

    def begin(self, picture: Picture, thumbnail: np.ndarray, time: float, step: float) -> bool:
        """Returns False if this frame needs its scan at once, as it is the first or `step` is too long."""
        self.overloaded, self._rested = False, 0
        lags = self._began > -math.inf and step <= LONGEST_LAG
        self._began, self._thumbnail, self._running = time, thumbnail, self._start(picture) if lags else None
        return lags

    def at_once(self, picture: Picture, tracked: np.ndarray) -> np.ndarray:
        """The tracked boxes, and those of a scan on this thread."""
        return scan(self._cpu, picture.planes[0], plan_pyramid(*picture.size, self._min_height), self._gate, tracked)

    def collect(self, tracked: np.ndarray, time: float, step: float) -> np.ndarray:
        """The tracked boxes; and the running scan's, if the next frame would be too late for them."""
        if self._running is None or time + step <= self._began + LONGEST_LAG:
            return tracked
        due, self._running = self._running, None
        return self.boxes(due, tracked)

    def boxes(self, started: Scan, tracked: np.ndarray) -> np.ndarray:
        found = started.result()
        self._cpu.clock.lap("waiting for scan")
        return self._cpu.add_boxes(tracked, found, SAME_BOX)

    def ahead_of(self, photos: Iterator[Frame]) -> Iterator[tuple[Frame, Scan | None]]:
        """Each photo with its scan, which runs while the people in those before it are described."""
        waiting: deque[tuple[Frame, Scan | None]] = deque()
        try:
            for photo in photos:
                waiting.append((photo, None))
                with suppress(InputError):  # it comes up again in its turn
                    waiting[-1] = photo, self._start(photo.picture)
                if len(waiting) > PHOTOS_AHEAD:
                    yield waiting.popleft()
        except InputError:
            yield from waiting
            raise
        yield from waiting

    def _start(self, picture: Picture) -> Scan:
        """The canvas is drawn at once, since the picture is its owner's to change."""
        pyramid = plan_pyramid(*picture.size, self._min_height)
        canvas = self._cpu.draw_pyramid(picture.planes[0], pyramid)
        return self._cpu.in_background(lambda ops: propose(ops, canvas, pyramid, self._gate))
