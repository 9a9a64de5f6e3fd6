"""Crops for the scan net, at scales that put people in or near its size band."""

import numpy as np

from engines.geometry import BAND, areas, centres, clip_boxes, sizes
from engines.skeleton import COARSE_PARTS
from train.crops import HostBatch, View, crop_batch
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
    """Body centre, face, shoulders and hips, with a flag. (..., 4), (..., 17, 3) -> (..., 4, 3)."""
    labelled = (keypoints[..., 2:] > 0).astype(np.float32)
    count = _MEMBERS @ labelled
    parts = np.concatenate([_MEMBERS @ (labelled * keypoints[..., :2]) / np.maximum(count, 1), count > 0], -1)
    return np.concatenate([np.insert(centres(boxes), 2, 1, -1)[..., None, :], parts], -2)


def scan_batch(data: Shards, random: np.random.Generator, count: int) -> HostBatch:
    """Draw `count` crops.

    The labels, in crop pixels and padded to 12 people, are `boxes` (N, 12, 4), `parts` (N, 12, 4, 3), whose
    flags are set for the people to find, and `ignored` (N, 12).
    """
    pictures, view = _draw_views(data, random, count)
    people, relevant = data.padded_people(pictures, MOST_PEOPLE)
    whole = view.boxes_to_crop(data.boxes[people])
    boxes = clip_boxes(whole, *CROP[::-1])
    size, shown = sizes(whole).max(2), areas(boxes) / np.maximum(areas(whole), 1e-6)
    # A large person whom the crop cuts down to the band looks like a half-hidden small one.
    cut_down = (sizes(boxes).max(2) < FOUND[1]) & (size < 2 * TOO_LARGE)
    relevant &= (shown > 0) & ((size < TOO_LARGE) | cut_down)
    wanted = relevant & data.posed[people] & (size >= FOUND[0]) & (size <= FOUND[1]) & (shown > 0.7)
    kept = np.arange(count)[:, None], np.argsort(-size * relevant, 1)[:, :MOST_PEOPLE]
    parts = coarse_parts(boxes[kept], data.keypoints[people[kept]])
    parts[:, :, 1:, :2] = view.to_crop(parts[:, :, 1:, :2].reshape(count, -1, 2)).reshape(count, MOST_PEOPLE, -1, 2)
    parts[..., 2] *= wanted[kept][..., None]
    ignored = (relevant & ~wanted)[kept]
    return crop_batch(random, pictures, view.matrix(), boxes=boxes[kept], parts=parts, ignored=ignored)


def _draw_views(data: Shards, random: np.random.Generator, count: int) -> tuple[np.ndarray, View]:
    aimed, person = random.random(count) < AIMED_SHARE, random.choice(data.boxed_people, count)
    pictures = np.where(aimed, data.image_of[person], random.choice(data.complete_pictures, count))
    extent, boxes, size = data.sizes[pictures], data.boxes[person], BAND * 2 ** random.uniform(-0.15, 1.25, count)
    any_level = extent.min(1) / (10 * BAND) * 2 ** random.uniform(-0.3, OCTAVES, count)
    scale = np.where(aimed, sizes(boxes).max(1) / size, any_level)
    near = centres(boxes) + random.uniform(-0.5, 0.5, (count, 2)) * ((CROP[0] - size) * scale)[:, None]
    centre = np.where(aimed[:, None], near, random.random((count, 2)) * extent)
    # Slide the crop back over the picture where it can: black teaches nothing.
    margin = 0.85 * CROP[0] * scale[:, None] / 2
    centre = centre.clip(np.minimum(margin, extent - margin), np.maximum(margin, extent - margin))
    return pictures, View(centre, scale, CROP, mirrored=random.random(count) < 0.5)
