"""The data model: poses inside the pipeline, and results as users get them."""

from dataclasses import dataclass, field

import numpy as np

from tracker.skeleton import JOINTS

#: A joint with a lower score is a guess: it is reported, but neither drawn nor boxed.
PLACED = 0.3
#: A person with a lower score is not reported, unless the user says otherwise.
DEFAULT_MIN_SCORE = 0.3


@dataclass
class Poses:
    boxes: np.ndarray  # (N, 4) left, top, right, bottom
    keypoints: np.ndarray  # (N, 17, 3) x, y, score
    scores: np.ndarray  # (N,)

    @staticmethod
    def nobody() -> "Poses":
        return Poses(np.zeros((0, 4)), np.zeros((0, len(JOINTS), 3)), np.zeros(0))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: np.ndarray | list[int]) -> "Poses":
        return Poses(self.boxes[chosen], self.keypoints[chosen], self.scores[chosen])

    def __add__(self, other: "Poses") -> "Poses":
        return Poses(
            np.concatenate([self.boxes, other.boxes]),
            np.concatenate([self.keypoints, other.keypoints]),
            np.concatenate([self.scores, other.scores]),
        )


@dataclass(frozen=True, eq=False)
class Result:
    """The N people in one frame or photo, in pixels of the picture as a player shows it."""

    source: str
    frame: int
    time: float  #: seconds
    image: np.ndarray = field(repr=False)  #: (height, width, 3) BGR
    ids: np.ndarray  #: (N,) from 1
    scores: np.ndarray  #: (N,) from 0 to 1
    boxes: np.ndarray  #: (N, 4) left, top, width, height
    keypoints: np.ndarray  #: (N, 17, 3) x, y, score, in the order of `JOINTS`

    @property
    def width(self) -> int:
        return self.image.shape[1]

    @property
    def height(self) -> int:
        return self.image.shape[0]

    def to_dict(self) -> dict[str, object]:
        """The JSON-lines record."""
        people = zip(
            self.ids.tolist(),
            self.scores.round(4).tolist(),
            self.boxes.round(1).tolist(),
            np.dstack([self.keypoints[..., :2].round(1), self.keypoints[..., 2:].round(3)]).tolist(),
            strict=True,
        )
        return {
            "source": self.source,
            "frame": self.frame,
            "time": round(self.time, 6),
            "width": self.width,
            "height": self.height,
            "people": [dict(zip(("id", "score", "box", "keypoints"), person, strict=True)) for person in people],
        }
