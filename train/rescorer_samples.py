"""The rescorer's training set: what the convnets make of pictures that they did not train on."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from engines.boxes import box_overlap
from engines.runner import Arrays
from tracker.estimator import LARGEST_BATCH
from tracker.geometry import areas, clip_boxes, sizes, to_frame, windows_around
from tracker.parts import CANDIDATES, Candidates, PartFinder
from tracker.rescoring import sources
from tracker.scan import Scanner
from tracker.skeleton import BODY_SHARE_OF_BOX, JOINTS, MIRROR, keypoint_similarity
from train.shards import Shards

LOWEST_SCAN_SCORE = 0.1
MOST_SCANNED = 12
#: A pose less like its person than this teaches nothing about refining joints.
MATCHED = 0.3


def rescorer_samples(scan: Scanner, find_parts: PartFinder, data: Shards, seed: int) -> Arrays:
    """One row for each candidate pose: its sources; its `joints`; its person's `truth`, `labelled`
    and `area`, in window pixels; its `similarity` to that person; and the picture it is `from`."""
    random, rows = np.random.default_rng(seed), []
    for image in tqdm(range(len(data)), "rescorer samples", unit="picture"):
        for picture, boxes, keypoints in _both_ways(data, image):
            posed = data.posed[data.people(image)]
            shaken = boxes[posed] + random.normal(0, 0.05, (posed.sum(), 4)) * np.tile(sizes(boxes[posed]), 2)
            looks = np.concatenate([shaken, scan(picture, LOWEST_SCAN_SCORE, None)[0][:MOST_SCANNED]])[:LARGEST_BATCH]
            for _ in range(2):  # the second look is where a track's window would go next
                if not len(looks):
                    break
                windows = windows_around(looks)
                candidates = find_parts(picture, windows)
                rows.append(_labelled(candidates, windows, boxes, keypoints, posed))
                rows[-1]["from"] = np.full(len(rows[-1]["joints"]), image)
                own = to_frame(candidates.boxes.reshape(-1, 2, 2), windows).reshape(-1, 4)
                looks = clip_boxes(own, *picture.shape[1::-1])[candidates.presence > 0]
    return {name: np.concatenate([row[name] for row in rows], dtype=np.float32) for name in rows[0]}


def _both_ways(data: Shards, image: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    picture, people = data.picture(image), data.people(image)
    boxes, keypoints, width = data.boxes[people], data.keypoints[people], picture.shape[1]
    yield picture, boxes, keypoints
    mirrored_boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    yield picture[:, ::-1].copy(), mirrored_boxes, keypoints[:, MIRROR] * (-1, 1, 1) + (width, 0, 0)


def _labelled(
    candidates: Candidates, windows: np.ndarray, boxes: np.ndarray, keypoints: np.ndarray, posed: np.ndarray
) -> Arrays:
    """Match each candidate with the person whom it is most like; the last "person" is nobody."""
    people = np.concatenate([keypoints[posed], np.zeros((1, len(JOINTS), 3))])
    area = np.append(BODY_SHARE_OF_BOX * areas(boxes[posed]), 1)
    joints, windows = candidates.joints.reshape(-1, len(JOINTS), 2), windows.repeat(CANDIDATES, 0)
    in_frame = to_frame(joints, windows)
    similarities = keypoint_similarity(in_frame[:, None], people[..., :2], area, people[..., 2] > 0)
    person, similarity = similarities.argmax(1), similarities.max(1)
    own = to_frame(candidates.boxes.reshape(-1, 2, 2).repeat(CANDIDATES, 0), windows).reshape(-1, 4)
    # Someone with a box but no joints is neither a hit nor a miss.
    unknown = (box_overlap(own, boxes[~posed]).max(1, initial=0) > 0.2) & (similarity < MATCHED)
    rows = sources(candidates) | {
        "joints": joints,
        "truth": (people[person, :, :2] - windows[:, None, :2]) / windows[:, None, 2:],
        "labelled": (people[person, :, 2] > 0) & (similarity >= MATCHED)[:, None],
        "area": area[person] / windows[:, 2] ** 2,
        "similarity": similarity,
    }
    return {name: array[~unknown] for name, array in rows.items()}
