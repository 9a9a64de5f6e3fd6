"""What an overlay shows: skeletons and ids, in one colour for each person, as strokes for a backend to draw."""

import colorsys
from itertools import pairwise

import numpy as np

from tracker.result import PLACED, Result

BONES = np.array(
    [
        (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10),
        (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
    ]
)  # fmt: skip
#: Each digit as one line through points of a grid that is 0 to 2 across and 0 to 4 down.
_DIGITS = (
    "10 01 03 14 23 21 10", "01 10 14", "01 10 21 04 24", "00 20 12 23 14 04", "24 20 03 23",
    "20 00 02 12 23 14 04", "20 02 03 14 23 12 02", "00 20 14", "10 01 23 14 03 21 10", "22 12 01 10 21 22 04",
)  # fmt: skip
_DIGIT_LINES = [
    np.array([[int(place) for place in start + end] for start, end in pairwise(path.split())]) for path in _DIGITS
]
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def colour_of(person: int) -> tuple[int, int, int]:
    """BGR. Hues step by the golden ratio, so that ids close in number look far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.72 + 0.618034 * person) % 1, 0.75, 255)
    return int(blue), int(green), int(red)


def strokes(result: Result) -> np.ndarray:
    """(S, 8): x0, y0, x1, y1, width, blue, green, red, in drawing order."""
    drawn, unit = [np.zeros((0, 8))], max(2.0, min(result.width, result.height) / 200)
    for person, box, keypoints in zip(result.ids.tolist(), result.boxes, result.keypoints, strict=True):
        colour, placed, points = colour_of(person), keypoints[:, 2] >= PLACED, keypoints[:, :2]
        width = max(2.0, box[2:].max() ** 0.5 / 4.5)
        drawn.append(_styled(points[BONES[placed[BONES].all(1)]].reshape(-1, 4), width, colour))
        drawn.append(_styled(np.tile(points[placed], 2), 1.2 * width, _WHITE))
        drawn += _label(str(person), box[0] + box[2] / 2, max(box[1] - 6 * unit, 4 * unit), unit, colour)
    return np.concatenate(drawn)


def _label(text: str, x: float, y: float, unit: float, colour: tuple[int, int, int]) -> list[np.ndarray]:
    lefts = x + unit * (3.4 * (np.arange(len(text)) - (len(text) - 1) / 2) - 1)
    badge = _styled(np.array([[lefts[0] + unit, y, lefts[-1] + unit, y]]), 7.5 * unit, colour)
    digits = [
        _DIGIT_LINES[int(digit)] * unit + (left, y - 2 * unit) * 2 for digit, left in zip(text, lefts, strict=True)
    ]
    return [badge, _styled(np.concatenate(digits), 0.65 * unit, _BLACK)]


def _styled(lines: np.ndarray, width: float, colour: tuple[int, int, int]) -> np.ndarray:
    return np.hstack([lines, np.broadcast_to((width, *colour), (len(lines), 4))])
