"""Colour conversion, and the colours that tell people apart."""

import cv2
import numpy as np

from engines.skeleton import COLOUR_REGIONS, JOINTS


def nv12_to_bgr(luma: np.ndarray, chroma: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(h, w), (h / 2, w / 2, 2), (3, 4) -> (h, w, 3)."""
    full = cv2.resize(chroma, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)[: luma.shape[0], : luma.shape[1]]
    return cv2.transform(cv2.merge([luma, full]), matrix)


def _sample_points() -> np.ndarray:
    """(regions, 16, 17): a grid of points over each region, as weighted sums of the joints."""
    across, down = (np.mgrid[:4, :4].reshape(2, -1) + 1) / 5
    corners = np.column_stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down])
    return corners @ np.eye(len(JOINTS))[COLOUR_REGIONS]


_POINTS = _sample_points()


def region_colours(frame: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """(N, 17, 3) -> (N, 4, 4): each region's mean blue, green and red, and how sure its joints are."""
    points = _POINTS @ keypoints[:, None]
    places = np.minimum(np.maximum(points[..., :2], 0), (frame.shape[1] - 1, frame.shape[0] - 1)).astype(np.intp)
    return np.concatenate([frame[places[..., 1], places[..., 0]], points[..., 2:]], 3).sum(2) / _POINTS.shape[1]
