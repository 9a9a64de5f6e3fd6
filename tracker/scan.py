"""Finding people: the sliding-window scan, prior convolution and NMS (Jain 3.1 and 3.2)."""

from dataclasses import dataclass

import numpy as np

from engines.boxes import box_overlap, suppress
from engines.peaks import local_maxima
from engines.priors import Priors, convolve_priors, sigmoid
from engines.resample import draw_pyramid
from engines.runner import Runner
from tracker.geometry import clip_boxes, sizes
from tracker.pyramid import plan_pyramid
from tracker.stopwatch import Stopwatch

MOST_PEAKS = 400
#: Boxes that overlap more than this are one person, seen from two cells or two levels.
SAME_BOX = 0.55


@dataclass
class Scanner:
    net: Runner
    priors: Priors
    clock: Stopwatch

    def __call__(self, frame: np.ndarray, lowest: float, min_height: float | None) -> tuple[np.ndarray, np.ndarray]:
        """Candidate boxes (N, 4) that score at least `lowest`, and their scores, best first."""
        height, width = frame.shape[:2]
        pyramid = plan_pyramid(width, height, min_height)
        canvas = draw_pyramid(frame, pyramid.levels, pyramid.shape)
        self.clock.lap("pyramid")
        maps = self.net({"canvas": canvas[None]})
        self.clock.lap("scan net")
        centre = sigmoid(convolve_priors(self.priors, maps["parts"], sigmoid(maps["parts"]))[0, 0])
        self.clock.lap("prior convolution")
        rows, columns = local_maxima(centre * (pyramid.level_of_cell >= 0), max(lowest, 1e-3), MOST_PEAKS)
        boxes = clip_boxes(pyramid.boxes(rows, columns, maps["extents"][0, :, rows, columns]), width, height)
        scores = centre[rows, columns]
        kept = suppress(scores, box_overlap(boxes, boxes) > SAME_BOX)
        kept = kept[sizes(boxes[kept]).min(1) >= 1]
        self.clock.lap("nms")
        return boxes[kept], scores[kept]
