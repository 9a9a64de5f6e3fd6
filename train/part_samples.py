"""Windows for the part net: one person at about the canonical scale, or nobody."""

import numpy as np

from engines.geometry import WINDOW, box_overlap, centres, sizes, windows_around
from engines.skeleton import JOINTS, MIRROR
from train.coco import UNKNOWN
from train.crops import HostBatch, View, cut_tile, empty_batch
from train.shards import FEWEST_JOINTS, Shards

EMPTY_SHARE = 0.1
CUT_SHARE = 0.15
ROTATED_SHARE = 0.3
#: A box says little about a person turned further than this, in radians.
UPRIGHT = 0.2
#: A person reaches beyond the box of their joints by about this share of its longer side.
FLESH = 0.04


def part_batch(
    data: Shards, lookalikes: np.ndarray, random: np.random.Generator, count: int, shape: tuple[int, int]
) -> HostBatch:
    """Draw `count` windows. `lookalikes` is (M, 5): a picture and a box that fooled the scan net.

    Adds `joints` (N, 17, 2), `labelled` and `unknown` (N, 17), `boxes` (N, 4), `boxed` (N,) and
    `present` (N,), in window pixels.
    """
    batch = empty_batch(random, count, shape)
    flags = (len(JOINTS),)
    labels = {"joints": (*flags, 2), "labelled": flags, "unknown": flags, "boxes": (4,), "boxed": (), "present": ()}
    batch |= {name: np.zeros((count, *each), np.float32) for name, each in labels.items()}
    for index in range(count):
        background = _background(data, lookalikes, random) if random.random() < EMPTY_SHARE else None
        if background is not None:
            picture, view = data.picture(background[0]), _view_of(background[1], random, shape)
        else:
            person = random.choice(data.posed_people)
            picture, box, keypoints = data.picture(data.image_of[person]), data.boxes[person], data.keypoints[person]
            unknown = keypoints[:, 2] == UNKNOWN
            if unknown.any():
                box = box + FLESH * sizes(box).max() * np.array([-1, -1, 1, 1])
            if random.random() < CUT_SHARE:
                picture, box, keypoints = _cut_off_below(picture, box, keypoints, random)
            view = _view_of(box, random, shape)
            keypoints = keypoints[MIRROR] if view.mirrored else keypoints
            joints = batch["joints"][index] = view.to_crop(keypoints[:, :2])
            batch["labelled"][index] = (keypoints[:, 2] > 0) & ((joints >= 0) & (joints < shape[::-1])).all(1)
            batch["boxes"][index] = view.boxes_to_crop(box)
            batch["unknown"][index] = unknown[MIRROR] if view.mirrored else unknown
            batch["boxed"][index] = abs(view.angle) < UPRIGHT and not unknown.any()
            batch["present"][index] = 1
        batch["matrices"][index] = cut_tile(picture, view, batch["tiles"][index])
    return batch


def _view_of(box: np.ndarray, random: np.random.Generator, shape: tuple[int, int]) -> View:
    scale = windows_around(box)[2] * WINDOW[0] / shape[0] * np.exp(random.normal(0, 0.15))
    centre = centres(box) + random.normal(0, 0.06, 2) * sizes(box)
    angle = random.normal(0, 0.4) if random.random() < ROTATED_SHARE else 0.0
    return View(centre, scale, shape, angle, random.random() < 0.5)


def _cut_off_below(
    picture: np.ndarray, box: np.ndarray, keypoints: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """End the picture part of the way down the person, as a webcam does."""
    bottom = int(box[1] + random.uniform(0.3, 0.8) * (box[3] - box[1]))
    kept = (keypoints[:, 2] > 0) & (keypoints[:, 1] < bottom)
    if kept.sum() < FEWEST_JOINTS or bottom - box[1] < 32 or bottom < 1:
        return picture, box, keypoints
    cut = np.array([*box[:3], bottom])
    if kept[5:7].all():  # with both shoulders left, the box narrows as much as the joints' extent does
        before, after = keypoints[keypoints[:, 2] > 0, 0], keypoints[kept, 0]
        cut[[0, 2]] += after.min() - before.min(), after.max() - before.max()
    return picture[:bottom], cut, keypoints * kept[:, None]


def _background(data: Shards, lookalikes: np.ndarray, random: np.random.Generator) -> tuple[int, np.ndarray] | None:
    """A picture and a box with nobody in it, or None if the draw hit someone."""
    if len(lookalikes) and random.random() < 0.8:
        image, *box = random.choice(lookalikes)
        return int(image), np.array(box)
    image = int(random.choice(data.complete_pictures))
    size = data.sizes[image] * np.exp(random.uniform(-1.8, 0) + random.uniform(-0.7, 0, 2))
    corner = random.random(2) * (data.sizes[image] - size)
    drawn = np.concatenate([corner, corner + size])
    return (image, drawn) if is_background(drawn[None], data.boxes[data.people(image)])[0] else None


def is_background(boxes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Which boxes could not be taken for any of the people. (N, 4), (M, 4) -> (N,)."""
    return box_overlap(boxes, people).max(1, initial=0) < 0.1
