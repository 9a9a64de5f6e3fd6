"""Cutting the nets' inputs out of a frame."""

import cv2
import numpy as np

from engines.geometry import THUMBNAIL
from engines.pyramid import Pyramid


def thumbnail(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, THUMBNAIL[::-1], interpolation=cv2.INTER_NEAREST)


class Windows:
    """(N, *shape, 3) bilinear windows, black outside the frame. Each is cut by the thread that reads it.

    `windows` is (N, 3): left, top, scale; and `frames` holds the one for each.
    """

    def __init__(self, frames: list[np.ndarray], windows: np.ndarray, shape: tuple[int, int]) -> None:
        self._frames, self._windows, self._shape = frames, windows.tolist(), shape

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> np.ndarray:
        left, top, scale = self._windows[index]
        shift = (scale - 1) / 2  # OpenCV counts from pixel centres
        matrix = np.array([[scale, 0, left + shift], [0, scale, top + shift]])
        return cv2.warpAffine(
            self._frames[index], matrix, self._shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )


def cut_windows(frame: np.ndarray, windows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.array(Windows([frame] * len(windows), windows, shape), np.uint8).reshape(-1, *shape, 3)


def draw_pyramid(frame: np.ndarray, pyramid: Pyramid) -> np.ndarray:
    """The frame at each level's size and place on a black canvas. (1, height, width, 3)."""
    canvas, picture = np.zeros((1, *pyramid.shape, 3), np.uint8), frame
    for left, top, width, height in pyramid.levels.tolist():
        if len(picture) > 2 * height:  # two bilinear steps alias little, and cost less than an area filter
            picture = cv2.resize(picture, (2 * width, 2 * height))
        picture = cv2.resize(picture, (width, height))
        canvas[0, top : top + height, left : left + width] = picture
    return canvas
