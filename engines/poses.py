"""What a backend gives back."""

from dataclasses import dataclass

import numpy as np

from engines.geometry import areas
from engines.skeleton import BODY_SHARE_OF_BOX, COLOUR_REGIONS, JOINTS, keypoint_similarity

_POINTS = np.array([0, 2, *range(5, 5 + 3 * len(JOINTS), 3)])[:, None] + (0, 1)


@dataclass
class Poses:
    """N people, one row each, laid out like `Pose` in the kernels. The properties are views."""

    rows: np.ndarray

    WIDTH = 5 + 3 * len(JOINTS) + 4 * len(COLOUR_REGIONS)

    @classmethod
    def zeros(cls, count: int) -> "Poses":
        return cls(np.zeros((count, cls.WIDTH)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) left, top, right, bottom."""
        return self.rows[:, :4]

    @property
    def scores(self) -> np.ndarray:
        """(N,)."""
        return self.rows[:, 4]

    @property
    def keypoints(self) -> np.ndarray:
        """(N, 17, 3) x, y, score."""
        return self.rows[:, 5 : 5 + 3 * len(JOINTS)].reshape(-1, len(JOINTS), 3)

    @property
    def points(self) -> np.ndarray:
        """(N, 19, 2) the box's two corners, then the joints. This one is a copy, and can be assigned."""
        return self.rows[:, _POINTS]

    @points.setter
    def points(self, points: np.ndarray) -> None:
        self.rows[:, _POINTS] = points

    @property
    def colours(self) -> np.ndarray:
        """(N, 4, 4) each colour region's blue, green and red, and how sure its joints are."""
        return self.rows[:, 5 + 3 * len(JOINTS) :].reshape(-1, len(COLOUR_REGIONS), 4)


def pose_similarity(first: Poses, second: Poses) -> np.ndarray:
    """Keypoint similarity of every pair, over the joints that both are sure of. (N, M)."""
    a, b = first.keypoints[:, None], second.keypoints[None]
    area = (areas(first.boxes)[:, None] + areas(second.boxes)) * (BODY_SHARE_OF_BOX / 2)
    return keypoint_similarity(a[..., :2], b[..., :2], area, np.minimum(a[..., 2], b[..., 2]))
