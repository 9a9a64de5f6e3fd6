"""What every way of running a net has in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import platformdirs

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    """An ONNX file."""

    path: Path
    #: Changes whenever the graph or its weights do.
    digest: str
    #: Each input's smallest, usual and largest shape.
    shapes: dict[str, tuple[Shape, Shape, Shape]]


class Runner(Protocol):
    def __call__(self, inputs: Arrays) -> Arrays:
        """Run the net. The outputs are valid until the next call."""

    def close(self) -> None:
        """Give back the memory that the net holds."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("posestream")
