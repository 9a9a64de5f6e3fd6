"""From a frame and the boxes of the live tracks to poses. The order of the stages is written here."""

import numpy as np

from engines.boxes import box_overlap, suppress
from engines.priors import Priors
from engines.runner import Runner
from tracker.geometry import areas, clip_boxes, windows_around
from tracker.parts import PartFinder
from tracker.poses import Poses
from tracker.rescoring import rescore
from tracker.scan import SAME_BOX, Scanner
from tracker.skeleton import BODY_SHARE_OF_BOX, keypoint_similarity
from tracker.stopwatch import Stopwatch

#: Windows in one call of the part net. More are run in several calls.
LARGEST_BATCH = 32
#: A new person whose own box overlaps the scan's less than this gets a second, better-centred window.
WELL_FRAMED = 0.8
#: Poses more alike than this are one person.
SAME_POSE = 0.5
#: A candidate's scan score must reach this times the root of the lowest pose score wanted.
SCAN_GATE = 0.5


class Estimator:
    def __init__(self, nets: dict[str, Runner], priors: dict[str, Priors], min_height: float | None) -> None:
        self.clock = Stopwatch()
        self._scan = Scanner(nets["scan"], priors["scan"], self.clock)
        self._find_parts = PartFinder(nets["part"], priors["part"], self.clock)
        self._rescorer, self._min_height = nets["rescorer"], min_height

    def __call__(self, frame: np.ndarray, tracked: np.ndarray, scan: bool, lowest: float) -> Poses:
        """The poses that score at least `lowest`, best first: in the (N, 4) `tracked` boxes, and
        anywhere else if `scan` is set."""
        poses = self._look(frame, tracked)
        poses = poses[poses.scores >= lowest]
        if scan:
            poses += self._find_others(frame, poses.boxes, lowest)
        poses = poses[distinct(poses)]
        self.clock.lap("pose nms")
        return poses

    def _find_others(self, frame: np.ndarray, known: np.ndarray, lowest: float) -> Poses:
        boxes = self._scan(frame, SCAN_GATE * lowest**0.5, self._min_height)[0]
        boxes = boxes[box_overlap(boxes, known).max(1, initial=0) <= SAME_BOX]
        first = self._look(frame, boxes)
        framed = box_overlap(boxes, first.boxes).diagonal() >= WELL_FRAMED
        poses = first[framed] + self._look(frame, first.boxes[~framed & (first.scores >= lowest / 2)])
        return poses[poses.scores >= lowest]

    def _look(self, frame: np.ndarray, boxes: np.ndarray) -> Poses:
        """One pose for each box."""
        batches = []
        for start in range(0, len(boxes), LARGEST_BATCH):
            windows = windows_around(boxes[start : start + LARGEST_BATCH])
            poses = rescore(self._rescorer, self._find_parts(frame, windows), windows)
            poses.boxes = clip_boxes(poses.boxes, frame.shape[1], frame.shape[0])
            poses.scores *= (poses.boxes[:, 2:] > poses.boxes[:, :2]).all(1)
            batches.append(poses)
            self.clock.lap("rescoring")
        return sum(batches[1:], batches[0]) if batches else Poses.nobody()


def pose_similarity(first: Poses, second: Poses) -> np.ndarray:
    """Keypoint similarity of every pair, over the joints that both are sure of. (N, M)."""
    a, b = first.keypoints[:, None], second.keypoints[None]
    area = BODY_SHARE_OF_BOX * (areas(first.boxes)[:, None] + areas(second.boxes)) / 2
    return keypoint_similarity(a[..., :2], b[..., :2], area, np.minimum(a[..., 2], b[..., 2]))


def distinct(poses: Poses) -> np.ndarray:
    """Pose NMS: the indices of the best pose of each person, best first."""
    if len(poses) < 2:
        return np.arange(len(poses))
    return suppress(poses.scores, pose_similarity(poses, poses) > SAME_POSE)
