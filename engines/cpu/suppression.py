"""Non-maximum suppression, of boxes and of poses."""

import numpy as np

from engines.backend import MOST_PEOPLE
from engines.geometry import box_overlap, sizes
from engines.poses import Poses, pose_similarity


def survivors(conflicts: np.ndarray) -> np.ndarray:
    """Of N things ranked best first, those in conflict with no better survivor. (N, N) bool -> (N,) bool."""
    alive = np.ones(len(conflicts), bool)
    for index in range(len(conflicts)):
        if alive[index]:
            alive[index + 1 :] &= ~conflicts[index, index + 1 :]
    return alive


def add_boxes(tracked: np.ndarray, found: np.ndarray, most_overlap: float) -> np.ndarray:
    new = survivors(box_overlap(found, found) > most_overlap) & (sizes(found).min(1) >= 1)
    new &= box_overlap(found, tracked).max(1, initial=0) <= most_overlap
    return np.concatenate([tracked, found[new]])[:MOST_PEOPLE]


def suppress_poses(poses: Poses, lowest: float, most_alike: float) -> Poses:
    order = np.argsort(-poses.scores, kind="stable")
    ranked = Poses(poses.rows[order[poses.scores[order] >= lowest]])
    return ranked if len(ranked) < 2 else Poses(ranked.rows[survivors(pose_similarity(ranked, ranked) > most_alike)])
