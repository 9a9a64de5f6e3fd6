"""What every way of running a net has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]
Shape = tuple[int, ...]
#: Runs a net on host arrays. Its outputs are valid until its next call.
Runner = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Graph:
    """An ONNX file."""

    path: Path
    #: Changes whenever the graph or its weights do. Empty for a graph that is not worth caching.
    digest: str
    #: Each input's smallest, usual and largest shape.
    shapes: dict[str, tuple[Shape, Shape, Shape]]
    #: Whether one item of a batch is enough work to be worth a CPU thread.
    itemwise: bool
    #: Gives realistic inputs, on which to compare two engines.
    example: Callable[[], Arrays]
