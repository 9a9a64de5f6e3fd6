"""Crops for the scan net, at scales that put people in or near its size band."""

import numpy as np

from engines.geometry import BAND, centres, clip_boxes, sizes
from engines.skeleton import COARSE_PARTS
from train.crops import HostBatch, View, cut_tile, empty_batch
from train.shards import Shards

CROP = (96, 96)
MOST_PEOPLE = 12
AIMED_SHARE = 0.7
#: Crops of no one in particular span every level of the pyramid. On the last, the whole picture is a person's size.
OCTAVES = 4.2
#: People of these sizes must be found. The range overlaps the neighbouring levels' bands.
FOUND = (0.8 * BAND, 2.6 * BAND)
#: People larger than this are another level's, and count as background.
TOO_LARGE = 3.4 * BAND

_MEMBERS = np.array([np.isin(np.arange(17), joints) for joints in COARSE_PARTS.values()], np.float32)


def coarse_parts(boxes: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Body centre, face, shoulders and hips, with a flag. (N, 4), (N, 17, 3) -> (N, 4, 3)."""
    weights = _MEMBERS * (keypoints[:, None, :, 2] > 0)
    count = weights.sum(-1, keepdims=True)
    parts = np.concatenate([weights @ keypoints[..., :2] / np.maximum(count, 1), count > 0], -1)
    centre = np.column_stack([centres(boxes), np.ones(len(boxes))])
    return np.concatenate([centre[:, None], parts], 1)


def scan_batch(data: Shards, random: np.random.Generator, count: int) -> HostBatch:
    """Draw `count` crops.

    Adds, in crop pixels and padded to 12 people: `boxes` (N, 12, 4), `parts` (N, 12, 4, 3), whose
    flags are set for the people to find, and `ignored` (N, 12).
    """
    batch = empty_batch(random, count, CROP)
    labels = {"boxes": (4,), "parts": (1 + len(COARSE_PARTS), 3), "ignored": ()}
    batch |= {name: np.zeros((count, MOST_PEOPLE, *each), np.float32) for name, each in labels.items()}
    for index in range(count):
        image, view = _draw_view(data, random)
        batch["matrices"][index] = cut_tile(data.picture(image), view, batch["tiles"][index])
        people = data.people(image)
        whole = view.boxes_to_crop(data.boxes[people])
        boxes = clip_boxes(whole, *CROP[::-1])
        size, shown = sizes(whole).max(1), sizes(boxes).prod(1) / np.maximum(sizes(whole).prod(1), 1e-6)
        wanted = data.posed[people] & (size >= FOUND[0]) & (size <= FOUND[1]) & (shown > 0.7)
        parts = coarse_parts(boxes, data.keypoints[people])
        parts[:, 1:, :2] = view.to_crop(parts[:, 1:, :2])
        parts[..., 2] *= wanted[:, None]
        # A large person whom the crop cuts down to the band looks like a half-hidden small one.
        cut_down = (sizes(boxes).max(1) < FOUND[1]) & (size < 2 * TOO_LARGE)
        relevant = np.flatnonzero((shown > 0) & ((size < TOO_LARGE) | cut_down))
        kept = relevant[np.argsort(-size[relevant])][:MOST_PEOPLE]
        batch["boxes"][index, : len(kept)] = boxes[kept]
        batch["parts"][index, : len(kept)] = parts[kept]
        batch["ignored"][index, : len(kept)] = ~wanted[kept]
    return batch


def _draw_view(data: Shards, random: np.random.Generator) -> tuple[int, View]:
    if random.random() < AIMED_SHARE:
        person = random.choice(data.boxed_people)
        image, box = data.image_of[person], data.boxes[person]
        size = BAND * 2 ** random.uniform(-0.15, 1.25)
        scale = sizes(box).max() / size
        centre = centres(box) + random.uniform(-0.5, 0.5, 2) * (CROP[0] - size) * scale
    else:
        image = random.choice(data.complete_pictures)
        scale = data.sizes[image].min() / (10 * BAND) * 2 ** random.uniform(-0.3, OCTAVES)
        centre = random.random(2) * data.sizes[image]
    # Slide the crop back over the picture where it can: black teaches nothing.
    half, extent = CROP[0] * scale / 2, data.sizes[image]
    bounds = np.sort([np.full(2, 0.85 * half), extent - 0.85 * half], 0)
    return int(image), View(np.clip(centre, *bounds), scale, CROP, mirrored=random.random() < 0.5)
