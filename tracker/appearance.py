"""A cheap appearance cue: the mean colour of four regions of the body."""

import numpy as np

from tracker.skeleton import JOINTS

#: Each region is the quadrilateral of four joints; a limb's is a line.
_REGIONS = [(5, 6, 11, 12), (3, 4, 1, 2), (11, 11, 13, 13), (12, 12, 14, 14)]
_IMPORTANCE = np.array([3.0, 1.0, 1.0, 1.0])
#: Colours that differ by this much, from 0 to 255, are 37% alike.
COLOUR_SCALE = 30.0


def _sample_points() -> np.ndarray:
    """(regions, 16, 17): points spread over each region, as weighted sums of the joints."""
    across, down = (np.mgrid[:4, :4].reshape(2, -1) + 1) / 5
    corners = np.column_stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down])
    return corners @ np.eye(len(JOINTS))[_REGIONS]


_POINTS = _sample_points()


def colours(frame: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """(N, 17, 3) -> (N, 4, 4): each region's blue, green and red, and how sure its joints are."""
    points = _POINTS @ keypoints[:, None]
    places = np.minimum(np.maximum(points[..., :2], 0), (frame.shape[1] - 1, frame.shape[0] - 1)).astype(np.intp)
    points = np.concatenate([frame[places[..., 1], places[..., 0]], points[..., 2:]], 3)
    return points.sum(2) / _POINTS.shape[1]


def colour_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, 4, 4), (M, 4, 4) -> (N, M) from 0 to 1."""
    a, b = first[:, None], second[None]
    weights = np.minimum(a[..., 3], b[..., 3]) * _IMPORTANCE + 1e-6
    distance = np.abs(a[..., :3] - b[..., :3]).sum(3) / (3 * COLOUR_SCALE)
    return (np.exp(-distance) * weights).sum(2) / weights.sum(2)
