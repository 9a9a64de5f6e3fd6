"""The seam between the estimator, which owns the order of the stages, and a backend, which runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from engines.cuda.driver import Driver
from engines.pictures import Picture
from engines.poses import Poses
from engines.pyramid import Pyramid
from engines.skeleton import JOINTS, LIMBS, MIXTURE_TYPES
from engines.stopwatch import Stopwatch

#: The most peaks taken from one scan, and the most windows in one frame.
MOST_PEAKS, MOST_PEOPLE = 400, 256
#: Poses tried for each window: the likeliest, then with one and two more joints at their second peak.
CANDIDATES = 3
#: The rescorer's inputs, and how many numbers each has.
SOURCES = {
    "appearance": 3 * len(JOINTS) + 1,
    "deformation": 2 * (len(LIMBS) + len(JOINTS)) + 4,
    "types": MIXTURE_TYPES * len(LIMBS),
}

#: A NumPy array on the CPU. On CUDA, a device buffer with room for a fixed number of people.
Array = Any
Named = dict[str, Array]


def spans(boxes: list[Array], rows_each: int = 1) -> list[slice]:
    """Where each frame's rows are in a batch that has so many rows for each box."""
    return [slice(*ends) for ends in pairwise(accumulate((rows_each * len(own) for own in boxes), initial=0))]


@dataclass(frozen=True, eq=False)
class Priors:
    """E edges between P parts. An edge's prior is `vertical[e].T @ horizontal[e]`, of rank R."""

    edges: np.ndarray  # (E, 2) part, neighbour
    vertical: np.ndarray  # (E, R, K)
    horizontal: np.ndarray  # (E, R, K)
    floor: np.ndarray  # (E,) what a part keeps when its neighbour is hidden
    unary_weight: np.ndarray  # (P,) Jain's lambda
    bias: np.ndarray  # (P,)


class Operations(Protocol):
    """N counts people, K candidate poses, and h and w the cells of a map."""

    def run(self, net: str, inputs: Named) -> Named: ...

    def draw_pyramid(self, frame: Array, pyramid: Pyramid) -> Array:
        """The scan net's canvas."""

    def filter_parts(self, logits: Array) -> Array:
        """Prior convolution on the scan's maps. (1, 4, h, w) logits -> probabilities."""

    def find_boxes(self, parts: Array, extents: Array, pyramid: Pyramid, lowest: float) -> Array:
        """The frame boxes of the body centre's peaks that reach `lowest`, best first."""

    def add_boxes(self, tracked: Array, found: Array, most_overlap: float) -> Array:
        """NMS: the tracked boxes, then the found ones that overlap neither them nor a better one."""

    def cut_windows(self, frames: list[Array], boxes: list[Array]) -> tuple[Array, Array]:
        """Each box's window and its pixels, for all the frames in one batch."""

    def filter_joints(self, logits: Array, presence: Array) -> Array:
        """Prior convolution on the part net's maps. (N, 17, h, w) logits -> probabilities."""

    def candidates(self, joints: Array, maps: Named) -> Named:
        """N * K candidate poses: the rescorer's `SOURCES`, and `keypoints` in window pixels."""

    def choose(self, keypoints: Array, verdict: Named, boxes: Array, windows: Array, frame: Array) -> Array:
        """Each window's best candidate, refined, as a pose in the frame."""

    def suppress_poses(self, poses: Array, lowest: float, most_alike: float) -> Array:
        """Pose NMS: those that reach `lowest` and are not like a better one, best first."""

    def boxes_of(self, poses: Array) -> Array: ...

    def add_colours(self, frame: Array, poses: Array) -> Array: ...

    def filter_chains(self, logits: Array) -> Named:
        """Prior convolution on the whole-image detector's (1, 7, h, w) logits: `beliefs`, and `filtered` logs."""

    def trace_bodies(self, maps: list[Named], scales: tuple[Pyramid, ...], lowest: float) -> Array:
        """From each scale's maps, a pose for each peak of the face that reaches `lowest`."""


#: From frames and the boxes tracked in each to the poses in each. Equal programs must do the same things.
Program = Callable[[Operations, list[Array], list[Array]], list[Array]]


class Backend(Protocol):
    clock: Stopwatch

    @property
    def driver(self) -> Driver | None:
        """None on the CPU."""

    def load(self, picture: object) -> Picture:
        """Check a picture, and put it where `execute` can read it. Any thread may call this."""

    def execute(
        self, program: Program, pictures: list[Picture], tracked: list[np.ndarray], repeats: bool
    ) -> list[Poses]:
        """`repeats` says that the same program is likely to run on many frames. One thread at a time."""

    def thumbnail(self, picture: Picture) -> np.ndarray:
        """(54, 96, 3): the pixel at the top left of each cell of a grid. From any thread."""

    def draw(self, picture: Picture, strokes: np.ndarray) -> np.ndarray:
        """A BGR copy with (S, 8) strokes on it: x0, y0, x1, y1, width, blue, green, red. From any thread."""

    def pinned(self, shape: tuple[int, ...]) -> np.ndarray:
        """An empty uint8 array in the memory that this backend reads fastest."""

    def close(self) -> None: ...
