"""Skeletons drawn over the picture, in one colour for each id."""

import colorsys

import cv2
import numpy as np

from tracker.poses import PLACED, Result

BONES = np.array(
    [
        (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10),
        (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
    ]
)  # fmt: skip
_SHIFT = 3  # points are drawn to an eighth of a pixel


def colour_of(person: int) -> tuple[int, int, int]:
    """BGR. Hues step by the golden ratio, so that ids close in number look far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.72 + 0.618034 * person) % 1, 0.85, 255)
    return int(blue), int(green), int(red)


def draw(result: Result) -> np.ndarray:
    """A copy of the result's picture with its people on it."""
    picture = result.image.copy()
    for person, box, keypoints in zip(result.ids.tolist(), result.boxes, result.keypoints, strict=True):
        colour, placed = colour_of(person), keypoints[:, 2] >= PLACED
        thickness = max(1, round(box[2:].max() ** 0.5 / 7))
        points = ((keypoints[:, :2] - 0.5) * 2**_SHIFT).round().astype(np.int32)
        cv2.polylines(picture, list(points[BONES[placed[BONES].all(1)]]), False, colour, thickness, cv2.LINE_AA, _SHIFT)
        for point in points[placed].tolist():
            cv2.circle(picture, point, (thickness + 1) * 5, (255, 255, 255), -1, cv2.LINE_AA, _SHIFT)
        _label(picture, str(person), int(box[0] + box[2] / 2), int(box[1]), colour)
    return picture


def _label(picture: np.ndarray, text: str, middle: int, bottom: int, colour: tuple[int, int, int]) -> None:
    scale = max(0.4, min(picture.shape[:2]) / 900)
    weight, margin = max(1, round(1.5 * scale)), round(5 * scale)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
    left, base = middle - width // 2, max(bottom - 2 * margin, height + margin)
    cv2.rectangle(picture, (left - margin, base - height - margin), (left + width + margin, base + margin), colour, -1)
    cv2.putText(picture, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, scale, (0, 0, 0), weight, cv2.LINE_AA)
