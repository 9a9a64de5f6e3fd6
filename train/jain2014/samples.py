"""Front-facing upper bodies at the canonical scale, and the windows to learn from in each."""

from dataclasses import dataclass

import numpy as np

from engines.chains import CELL, CHAIN, MAPPED, SHOULDERS
from engines.errors import PosestreamError
from engines.skeleton import MIRROR
from train.crops import HostBatch, View, crop_batch
from train.cutting import Cut
from train.jain2014.network import WINDOW
from train.shards import Shards

#: A crop holds this many windows each way, which share their convolutions. Each net learns from some of them.
GRID, DRAWN = 20, 24
CROP = (WINDOW + CELL * (GRID - 1),) * 2
EMPTY_SHARE = 0.2
#: A window's label falls off over this many pixels from its joint.
SPREAD = 4.0
#: People whose shoulders are fewer pixels apart in their picture are too blurred.
NARROWEST = 18

_CELLS = np.mgrid[:GRID, :GRID].reshape(2, -1)[::-1].T
_CENTRES = WINDOW / 2 + CELL * _CELLS


def shoulder_widths(keypoints: np.ndarray) -> np.ndarray:
    """(..., 17, 3) -> (...)."""
    return np.linalg.norm(keypoints[..., 5, :2] - keypoints[..., 6, :2], axis=-1)


def face_the_camera(keypoints: np.ndarray) -> np.ndarray:
    """Which of (N, 17, 3) people are upright and seen from the front, as FLIC's are."""
    widths, neck = shoulder_widths(keypoints), keypoints[:, 5:7, :2].mean(1)
    labelled = (keypoints[:, [0, 1, 2, 5, 6], 2] > 0).all(1)
    level = keypoints[:, 5, 0] - keypoints[:, 6, 0] > 0.85 * widths
    head = (neck[:, 1] - keypoints[:, 0, 1]) / np.maximum(widths, 1e-6)
    return labelled & level & (head > 0.15) & (head < 0.85)


def frontal_people(data: Shards) -> np.ndarray:
    people = np.flatnonzero(face_the_camera(data.keypoints) & (shoulder_widths(data.keypoints) >= NARROWEST))
    if not len(people):
        raise PosestreamError("jain2014 learns from people who face the camera, and the data has none")
    return people


@dataclass
class DetectorSampler:
    """Adds `cells` (N, 4, K, 2), the windows for each net, and their `targets` and `counted` (N, 4, K)."""

    data: Shards
    people: np.ndarray

    def cut(self, progress: float) -> Cut:
        return Cut(CROP, smooth=True)

    def draw(self, random: np.random.Generator, count: int, cut: Cut) -> HostBatch:
        pictures, matrices, shape = np.zeros(count, np.int64), np.zeros((count, 2, 3)), (count, len(CHAIN), DRAWN)
        batch = crop_batch(random, pictures, matrices, targets=np.zeros(shape), counted=np.zeros(shape))
        batch["cells"] = np.zeros((*shape, 2), np.int64)
        for index in range(count):
            draw = self._anywhere if random.random() < EMPTY_SHARE else self._someone
            image, view, own_box, keypoints = draw(random)
            batch["pictures"][index], batch["matrices"][index] = image, view.matrix()
            boxes = view.boxes_to_crop(self.data.boxes[self.data.people(image)])
            counted = _within(view.boxes_to_crop(own_box)) | ~_within(boxes)
            squared = ((_CENTRES - view.to_crop(keypoints[:, None, :2])) ** 2).sum(2)
            nearness = np.exp(-squared / (2 * SPREAD**2)) * (keypoints[:, 2:] > 0)
            targets = nearness[MAPPED[: len(CHAIN)]]
            # Windows on the joint, beside it and on other joints teach the most.
            odds = counted * (1 + 300 * targets**3 + 10 * targets**0.2 + 6 * nearness.max(0))
            drawn = np.argsort(-odds / random.exponential(size=odds.shape))[:, :DRAWN]
            batch["cells"][index], batch["counted"][index] = _CELLS[drawn], counted[drawn]
            batch["targets"][index] = np.take_along_axis(targets, drawn, 1)
        return batch

    def _someone(self, random: np.random.Generator) -> tuple[int, View, np.ndarray, np.ndarray]:
        person, mirrored = random.choice(self.people), random.random() < 0.5
        keypoints = self.data.keypoints[person][MIRROR] if mirrored else self.data.keypoints[person]
        chain, width = keypoints[MAPPED[: len(CHAIN)]], shoulder_widths(keypoints)
        seen = chain[chain[:, 2] > 0, :2]
        centre = (seen.min(0) + seen.max(0)) / 2 + random.normal(0, 0.25 * width, 2)
        view = View(centre, width / SHOULDERS * np.exp(random.normal(0, 0.1)), CROP, random.normal(0, 0.08), mirrored)
        return int(self.data.image_of[person]), view, self.data.boxes[person, None], keypoints

    def _anywhere(self, random: np.random.Generator) -> tuple[int, View, np.ndarray, np.ndarray]:
        image = int(random.choice(self.data.complete_pictures))
        size = self.data.sizes[image]
        view = View(random.random(2) * size, size[1] / 2 ** random.uniform(6, 8.5), CROP)
        return image, view, np.zeros((0, 4)), np.zeros_like(self.data.keypoints[0])


def _within(boxes: np.ndarray) -> np.ndarray:
    """Which windows are centred in any of the (M, 4) boxes."""
    return ((boxes[:, None, :2] <= _CENTRES) & (boxes[:, None, 2:] >= _CENTRES)).all(2).any(0)
