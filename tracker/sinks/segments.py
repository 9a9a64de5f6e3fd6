"""Which file each frame goes to: the one that was named, or a numbered one for every so many seconds."""

import re
from pathlib import Path


class Segments:
    """Numbers go on from the highest in the folder, so that a restart replaces nothing."""

    def __init__(self, path: Path, seconds: float | None) -> None:
        self._path, self._seconds = path, seconds
        self._origin, self._period = 0.0, -1
        pattern = re.compile(re.escape(path.stem) + r"-([0-9]{6,})" + re.escape(path.suffix))
        found = [pattern.fullmatch(file.name) for file in path.parent.glob("*")] if seconds else []
        self._number = max((int(match[1]) for match in found if match), default=0)

    @property
    def upcoming(self) -> Path:
        return self._path.with_stem(f"{self._path.stem}-{self._number + 1:06d}") if self._seconds else self._path

    def begins(self, time: float) -> Path | None:
        """The file that begins with the frame at `time`, if one does."""
        if self._period < 0:
            self._origin = time
        period = int((time - self._origin + 1e-3) // self._seconds) if self._seconds else 0
        if period <= self._period:  # of several sources, the one that is furthest ahead decides
            return None
        path, self._period, self._number = self.upcoming, period, self._number + 1
        return path
