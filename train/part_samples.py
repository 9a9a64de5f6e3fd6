"""Windows for the part net: one person at about the canonical scale, or nobody."""

import numpy as np

from engines.geometry import WINDOW, box_overlap, centres, sizes, windows_around
from engines.skeleton import MIRROR
from train.coco import UNKNOWN
from train.crops import HostBatch, View, crop_batch
from train.shards import FEWEST_JOINTS, Shards

EMPTY_SHARE = 0.08
#: Of the empty windows.
LOOKALIKE_SHARE = 0.8
CUT_SHARE = 0.15
ROTATED_SHARE = 0.4
OCCLUDED_SHARE = 0.4
#: People smaller than this in their picture, in pixels, are blurred in a window, and are drawn less often.
SHARP = 110
#: A box says little about a person turned further than this, in radians.
UPRIGHT = 0.2
#: A person reaches beyond the box of their joints by about this share of its longer side.
FLESH = 0.04


def part_batch(
    data: Shards,
    people: np.ndarray,
    lookalikes: np.ndarray,
    random: np.random.Generator,
    count: int,
    shape: tuple[int, int],
) -> HostBatch:
    """Draw `count` windows on `people`. `lookalikes` is (M, 5): a picture and a box that fooled the scan net.

    The labels, in window pixels, are `joints` (N, 17, 2), `labelled` and `unknown` (N, 17), `boxes` and
    `patches` (N, 4), and the flags `present`, `upright` and `boxed` (N,).
    """
    drawn = random.choice(people, 4 * count)
    odds = (sizes(data.boxes[drawn]).max(1) / SHARP).clip(0.4, 1).astype(float)
    person = random.choice(drawn, count, replace=False, p=odds / odds.sum())
    pictures, boxes, keypoints = data.image_of[person], data.boxes[person], data.keypoints[person]
    partial = (keypoints[..., 2] == UNKNOWN).any(1)
    boxes += FLESH * (partial & data.posed[person])[:, None] * sizes(boxes).max(1, keepdims=True) * (-1, -1, 1, 1)
    keypoints[~data.posed[person], :, 2] = UNKNOWN
    bottoms = _cut_off_below(boxes, keypoints, random)
    present = np.ones(count, bool)
    for index in np.flatnonzero(random.random(count) < EMPTY_SHARE):
        if background := _background(data, lookalikes, random):
            (pictures[index], boxes[index]), keypoints[index], bottoms[index], present[index] = background, 0, np.inf, 0
    view = _views_of(boxes, random, shape)
    keypoints[view.mirrored] = keypoints[view.mirrored][:, MIRROR]
    joints, upright = view.to_crop(keypoints[..., :2]), present & (np.abs(view.angle) < UPRIGHT)
    radii = random.uniform(0.06, 0.25, (count, 2)) * (present & (random.random(count) < OCCLUDED_SHARE))[:, None]
    return crop_batch(
        random,
        pictures,
        view.matrix(),
        bottoms=bottoms,
        patches=np.hstack([random.random((count, 2)) * shape[::-1], radii * shape[0]]),
        joints=joints,
        labelled=(keypoints[..., 2] > 0) & ((joints >= 0) & (joints < shape[::-1])).all(2),
        unknown=keypoints[..., 2] == UNKNOWN,
        boxes=view.boxes_to_crop(boxes[:, None])[:, 0],
        present=present,
        upright=upright,
        boxed=upright & ~partial & data.posed[person],  # a box without joints may be a crowd's
    )


def _views_of(boxes: np.ndarray, random: np.random.Generator, shape: tuple[int, int]) -> View:
    count = len(boxes)
    scale = windows_around(boxes)[:, 2] * WINDOW[0] / shape[0] * np.exp(random.normal(0, 0.18, count))
    centre = centres(boxes) + random.normal(0, 0.06, (count, 2)) * sizes(boxes)
    angle = random.normal(0, 0.45, count) * (random.random(count) < ROTATED_SHARE)
    return View(centre, scale, shape, angle, random.random(count) < 0.5)


def _cut_off_below(boxes: np.ndarray, keypoints: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """End some pictures part of the way down the person, as a webcam does. Changes the labels; returns the ends."""
    bottoms = np.floor(boxes[:, 1] + random.uniform(0.3, 0.8, len(boxes)) * sizes(boxes)[:, 1])
    labelled = keypoints[..., 2] > 0
    kept = labelled & (keypoints[..., 1] < bottoms[:, None])
    cut = (random.random(len(boxes)) < CUT_SHARE) & (kept.sum(1) >= FEWEST_JOINTS)
    cut &= (bottoms - boxes[:, 1] >= 32) & (bottoms >= 1)
    narrowed = cut & kept[:, 5:7].all(1)  # with both shoulders left, the box narrows as much as the joints' extent does
    before, after = (np.where(mask, keypoints[..., 0], np.nan)[narrowed] for mask in (labelled, kept))
    boxes[narrowed, 0] += np.nanmin(after, 1) - np.nanmin(before, 1)
    boxes[narrowed, 2] += np.nanmax(after, 1) - np.nanmax(before, 1)
    boxes[cut, 3] = bottoms[cut]
    keypoints[cut[:, None] & labelled & ~kept] = 0
    return np.where(cut, bottoms, np.inf)


def _background(data: Shards, lookalikes: np.ndarray, random: np.random.Generator) -> tuple[int, np.ndarray] | None:
    """A picture and a box with nobody in it, or None if the draw hit someone."""
    if len(lookalikes) and random.random() < LOOKALIKE_SHARE:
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
