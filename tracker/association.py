"""Which pose continues which track: by keypoint similarity, motion and colour."""

import numpy as np

from engines.boxes import box_overlap
from tracker.appearance import colour_similarity
from tracker.estimator import pose_similarity
from tracker.geometry import centres, sizes
from tracker.poses import Poses

#: A pair that scores less than this, from 0 to 1, is two people.
LEAST_AFFINITY = 0.25
#: How far someone may be from where they were expected, in body sizes: at once, and more per second unseen.
REACH, REACH_PER_SECOND = 0.3, 0.6


def affinity(
    expected: Poses, unseen: np.ndarray, remembered: np.ndarray, found: Poses, colours: np.ndarray
) -> np.ndarray:
    """How well each of M poses fits each of N tracks, from 0 to 1. (N, M).

    A track has its `expected` pose, the seconds it has been `unseen`, and its `remembered` colours.
    """
    own, other = sizes(expected.boxes).max(1)[:, None], sizes(found.boxes).max(1)
    steps = centres(expected.boxes)[:, None] - centres(found.boxes)
    reach = (REACH + REACH_PER_SECOND * unseen[:, None]) * np.maximum(own, other)
    near = np.exp(-(steps**2).sum(2) / reach**2) * (np.minimum(own, other) / np.maximum(own, other))
    looks = near * colour_similarity(remembered, colours)
    return 0.2 * pose_similarity(expected, found) + 0.2 * box_overlap(expected.boxes, found.boxes) + 0.6 * looks


def best_pairs(affinities: np.ndarray) -> np.ndarray:
    """For each of the M poses, its track, or -1. (N, M) -> (M,)."""
    import lap  # the trainer imports this package on machines that lack it

    return lap.lapjv(1 - affinities, extend_cost=True, cost_limit=1 - LEAST_AFFINITY)[2]
