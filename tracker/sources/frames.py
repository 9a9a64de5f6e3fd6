"""What every source gives."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from engines.backend import Backend
from engines.pictures import Picture

#: Frames decoded ahead of the tracker.
READ_AHEAD = 3


@dataclass
class Frame:
    source: str
    index: int
    time: float  # seconds since the first frame
    picture: Picture  # as a player shows it


Frames = Generator[Frame, None, None]


@dataclass(eq=False)
class Source:
    path: Path
    #: Everything that it reads, none of which an output may replace.
    files: list[Path]
    #: How many frames it is expected to give, if that is known.
    count: int | None
    #: Frames per second; None for photos that are independent of each other.
    rate: Fraction | None
    decode: Callable[[Backend], Frames]

    @property
    def photos(self) -> bool:
        return self.rate is None

    def frames(self, backend: Backend) -> Frames:
        """The frames, decoded and loaded on another thread. If some are damaged, an error follows the rest."""
        with closing(self.decode(backend)) as decoded, ThreadPoolExecutor(1, "decode") as thread:
            ahead = [thread.submit(next, decoded, None) for _ in range(READ_AHEAD)]
            while (frame := ahead.pop(0).result()) is not None:
                ahead.append(thread.submit(next, decoded, None))
                yield frame
