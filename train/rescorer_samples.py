"""The rescorer's training set: what the convnets make of pictures that they did not train on."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from engines.backend import CANDIDATES, SOURCES, Operations
from engines.geometry import areas, box_overlap, boxes_to_frame, clip_boxes, sizes, to_frame
from engines.pyramid import plan_pyramid
from engines.runner import Arrays
from engines.skeleton import BODY_SHARE_OF_BOX, JOINTS, MIRROR, keypoint_similarity
from tracker.estimator import describe, scan, scan_gate
from train.shards import Shards

LOWEST_SCAN_SCORE = scan_gate(0.01)
MOST_SCANNED = 10
#: Windows on nobody get this many looks, since in video they settle on whatever is most like a person. Others get two.
LOOKS = 4
#: A pose less like its person than this teaches nothing about refining joints.
MATCHED = 0.3


def rescorer_samples(ops: Operations, data: Shards, seed: int) -> Arrays:
    """One row for each candidate pose: its sources; its `joints`; its person's `truth`, `labelled`
    and `area`, in window pixels; and its `similarity` to that person."""
    random, rows = np.random.default_rng(seed), []
    for image in tqdm(range(len(data)), "rescorer samples", unit="picture"):
        for picture, boxes, keypoints in _both_ways(data, image):
            posed = data.posed[data.people(image)]
            shaken = boxes[posed] + random.normal(0, 0.05, (posed.sum(), 4)) * np.tile(sizes(boxes[posed]), 2)
            size = picture.shape[1], len(picture)
            scanned = scan(ops, picture, plan_pyramid(*size, None), LOWEST_SCAN_SCORE, np.zeros((0, 4)))
            looks = np.concatenate([shaken, scanned[:MOST_SCANNED]])
            for look in range(LOOKS):  # each is where a track's window would go next
                if not len(looks):
                    break
                windows, maps, candidates = describe(ops, [picture], [looks])
                own = clip_boxes(boxes_to_frame(maps["box"], windows), *size)
                rows.append(_labelled(candidates, windows, own, boxes, keypoints, posed))
                astray = box_overlap(own, boxes).max(1, initial=0) < 0.5
                looks = own[(maps["presence"][:, -1] > 0) & (astray | (look == 0))]
    return {name: np.concatenate([row[name] for row in rows], dtype=np.float32) for name in rows[0]}


def _both_ways(data: Shards, image: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    picture, people = data.picture(image), data.people(image)
    boxes, keypoints, width = data.boxes[people], data.keypoints[people], picture.shape[1]
    yield picture, boxes, keypoints
    mirrored_boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    yield picture[:, ::-1].copy(), mirrored_boxes, keypoints[:, MIRROR] * (-1, 1, 1) + (width, 0, 0)


def _labelled(
    candidates: Arrays,
    windows: np.ndarray,
    own: np.ndarray,
    boxes: np.ndarray,
    keypoints: np.ndarray,
    posed: np.ndarray,
) -> Arrays:
    """Match each candidate with the person whom it is most like; the last "person" is nobody."""
    people = np.concatenate([keypoints[posed], np.zeros((1, len(JOINTS), 3))])
    area = np.append(BODY_SHARE_OF_BOX * areas(boxes[posed]), 1)
    joints, windows = candidates["keypoints"][..., :2], windows.repeat(CANDIDATES, 0)
    in_frame = to_frame(joints, windows)
    similarities = keypoint_similarity(in_frame[:, None], people[..., :2], area, people[..., 2] > 0)
    person, similarity = similarities.argmax(1), similarities.max(1)
    # Someone with a box but no joints is neither a hit nor a miss.
    unmatched = similarity.reshape(-1, CANDIDATES).max(1) < MATCHED
    unknown = ((box_overlap(own, boxes[~posed]).max(1, initial=0) > 0.2) & unmatched).repeat(CANDIDATES)
    rows = {name: candidates[name] for name in SOURCES} | {
        "joints": joints,
        "truth": (people[person, :, :2] - windows[:, None, :2]) / windows[:, None, 2:],
        "labelled": (people[person, :, 2] > 0) & (similarity >= MATCHED)[:, None],
        "area": area[person] / windows[:, 2] ** 2,
        "similarity": similarity,
    }
    return {name: array[~unknown] for name, array in rows.items()}
