"""What every way of running a net has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]
#: Runs a net on host arrays.
Runner = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Graph:
    """An ONNX file."""

    path: Path
    #: Changes whenever the graph or its weights do. Empty for a graph that is not worth caching.
    digest: str
    #: Each input's smallest, usual and largest shape.
    shapes: dict[str, tuple[Shape, Shape, Shape]]
    #: Whether its input is a batch of items, each of the smallest shape.
    itemwise: bool
    #: Gives realistic inputs, on which to compare two engines.
    example: Callable[[], Arrays]
