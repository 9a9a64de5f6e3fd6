"""Overlap and suppression of boxes given as left, top, right, bottom."""

import numpy as np


def box_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union. (N, 4), (M, 4) -> (N, M)."""
    a, b = first[:, None], second[None]
    shared = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return shared / np.maximum(union, 1e-9)


def suppress(scores: np.ndarray, conflicts: np.ndarray) -> np.ndarray:
    """Greedy non-maximum suppression. (N,), (N, N) bool -> the indices kept, best first."""
    kept, beaten = [], np.zeros(len(scores), bool)
    for index in np.argsort(-scores, kind="stable"):
        if not beaten[index]:
            kept.append(index)
            beaten |= conflicts[index]
    return np.array(kept, np.intp)
