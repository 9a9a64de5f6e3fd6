"""Where results go: JSON lines, overlay video and overlay photos."""

from collections.abc import Callable

import numpy as np

from tracker.result import Result

#: Draws a frame's overlay, when a sink needs it and on the sink's thread.
Draw = Callable[[], np.ndarray]
Write = Callable[[Result, Draw], None]
