"""Peaks of response maps."""

from functools import cache

import cv2
import numpy as np

from engines.backend import MOST_PEAKS
from engines.geometry import BAND, STRIDE, clip_boxes
from engines.pyramid import Pyramid


def find_boxes(centres: np.ndarray, extents: np.ndarray, pyramid: Pyramid, lowest: float) -> np.ndarray:
    """The frame boxes that the peaks of an (h, w) map vote for with their (4, h, w) extents, best first."""
    rows, columns = local_maxima(centres * (pyramid.level_of_cell >= 0), lowest, MOST_PEAKS)
    level, votes = pyramid.level_of_cell[rows, columns], extents[:, rows, columns].T
    middles = (np.column_stack([columns, rows]) + 0.5 + votes[:, :2]) * STRIDE - pyramid.levels[level, :2]
    half = BAND * np.exp(votes[:, 2:].clip(-3, 3)) / 2
    return clip_boxes(np.hstack([middles - half, middles + half]) * np.tile(pyramid.scales[level], 2), *pyramid.frame)


def local_maxima(scores: np.ndarray, lowest: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the `most` best cells that reach `lowest` and that no neighbour beats. (h, w)."""
    rows, columns = np.nonzero((scores >= lowest) & (scores == cv2.dilate(scores, np.ones((3, 3), np.uint8))))
    best = np.argsort(-scores[rows, columns], kind="stable")[:most]
    return rows[best], columns[best]


def top_peaks(maps: np.ndarray, offsets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` highest peaks of each map, at least three cells apart.

    maps: (M, h, w) probabilities; offsets: (M, 2, h, w) x and y steps from each cell's centre.
    Returns each peak's flat cell (M, count); its mass (M, count), which is the sum over the 3x3
    cells around it; and its position in cells (M, count, 2), which is those cells' weighted vote.
    """
    near, near_inside, near_centres = _neighbourhoods(*maps.shape[1:], radius=1)
    wide = _neighbourhoods(*maps.shape[1:], radius=2)[0]
    flat, each = maps.reshape(len(maps), -1), np.arange(len(maps))[:, None]
    left, cells = flat.copy(), np.empty((len(maps), count), np.intp)
    for rank in range(count):
        cells[:, rank] = left.argmax(1)
        left[each, wide[cells[:, rank]]] = -1
    around = near[cells]
    weights = flat[each[..., None], around] * near_inside[cells]
    votes = near_centres[cells] + offsets.reshape(len(maps), 2, -1)[each[..., None], :, around]
    mass = weights.sum(2)
    return cells, mass, (weights[:, :, None] @ votes)[:, :, 0] / mass[..., None]


@cache
def _neighbourhoods(height: int, width: int, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every cell, its square of neighbours: flat indices, whether they are on the map, and centres."""
    steps = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, 1, -1)
    y, x = np.mgrid[:height, :width].reshape(2, -1, 1) + steps
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    indices = y.clip(0, height - 1) * width + x.clip(0, width - 1)
    return indices, inside.astype(np.float32), np.stack([x, y], 2).astype(np.float32) + 0.5
