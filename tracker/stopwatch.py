"""Time spent in each stage of the pipeline."""

from collections import defaultdict
from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        """Forget the last frame's times."""
        self.seconds: dict[str, float] = defaultdict(float)
        self._mark = perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap towards `stage`."""
        now = perf_counter()
        self.seconds[stage] += now - self._mark
        self._mark = now
