"""The parts, priors and scales of the whole-image detector (Jain 2014)."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from engines.backend import Priors
from engines.errors import InputError
from engines.pyramid import Pyramid
from engines.skeleton import JOINTS

#: One side's chain, which has a net for each part. The other side's is found in the mirrored picture.
CHAIN = ("nose", "left_shoulder", "left_elbow", "left_wrist")
#: The joint that each of the seven maps is for, and the map that it hangs from.
MAPPED = np.array([JOINTS.index(name) for name in (*CHAIN, "right_shoulder", "right_elbow", "right_wrist")])
PARENTS = np.array([0, 0, 1, 2, 0, 4, 5])
#: A person's score is the product of their parts' to these powers. Arms are often hidden, so they say less.
SAYS = np.array([0.36, 0.22, 0.07, 0.03, 0.22, 0.07, 0.03])
#: Pixels per cell, after two 2x2 poolings.
CELL = 4
#: The nets see people at the scale where their shoulders are this many pixels apart, and they are about this tall.
SHOULDERS, STATURE = 32, 156
#: A box reaches this many pixels beyond its joints, at that scale.
MARGIN = 14.0
SCALES = 6
#: The picture's height at the first scale, unless smaller people are asked for, and at the last.
HEIGHTS = 240, 64
#: Height and width.
LARGEST_LEVEL = (1088, 1920)
#: The most faces that are followed up at each scale.
FACES_PER_SCALE = 16


@dataclass(frozen=True, eq=False)
class ChainPriors(Priors):
    """Edge `part - 1` leads to each part from its parent."""

    face: np.ndarray  # (G, G) how often a face is at each place in a picture, 1 at the most


def face_logs(priors: ChainPriors, height: int, width: int) -> np.ndarray:
    """The log of the global face prior, stretched over a map. (h, w)."""
    return cv2.resize(np.log(priors.face), (width, height))


def step_logs(priors: ChainPriors) -> np.ndarray:
    """The log of each edge's prior. (E, K, K)."""
    return np.log(priors.vertical.transpose(0, 2, 1) @ priors.horizontal)


@lru_cache(16)
def plan_scales(width: int, height: int, min_height: float | None) -> tuple[Pyramid, ...]:
    """Six pictures, each a pyramid of one level, in equal steps from the smallest person to a close-up."""
    first = height * STATURE / min_height if min_height else HEIGHTS[0]
    if first > LARGEST_LEVEL[0] or first * width / height > LARGEST_LEVEL[1]:
        smallest = height * STATURE / first
        raise InputError(
            f"a {width}x{height} picture is too large for jain2014 to search for people of {smallest:.0f} px; "
            "raise --min-height"
        )
    return tuple(_level(width, height, rows / height) for rows in np.geomspace(first, min(HEIGHTS[1], first), SCALES))


def _level(width: int, height: int, scale: float) -> Pyramid:
    columns, rows = (max(round(side * scale / CELL), 1) for side in (width, height))
    levels = np.array([[0, 0, CELL * columns, CELL * rows]])
    scales, cells = (width, height) / levels[:, 2:], np.zeros((rows, columns), int)
    return Pyramid((width, height), (CELL * rows, CELL * columns), levels, scales, cells)
