"""COCO keypoint AP of the whole pipeline, as users run it on photos."""

import contextlib
import io
from pathlib import Path
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from tracker.pose_tracker import PoseTracker
from tracker.sources.photos import read_photo
from train.coco import read_coco

FIGURES = ("AP", "AP50", "AP75", "AP medium", "AP large", "AR")


def evaluate(tracker: PoseTracker, path: Path, images: Path | None = None) -> dict[str, float | None]:
    document, labelled = read_coco(path, images)
    found = []
    for image in tqdm(labelled, "eval", unit="picture", disable=None):
        result = tracker.detect(read_photo(image.path))
        found += [
            {"image_id": image.id, "category_id": 1, "keypoints": keypoints.ravel().tolist(), "score": float(score)}
            for keypoints, score in zip(result.keypoints, result.scores, strict=True)
        ]
    return keypoint_ap(document, found)


def keypoint_ap(document: dict[str, Any], found: list[dict[str, Any]]) -> dict[str, float | None]:
    """pycocotools' figures in percent; None for a size of which the set has nobody."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = document
        truth.createIndex()
        scoring = COCOeval(truth, truth.loadRes(found) if found else COCO(), "keypoints")
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
    return {
        name: round(100 * float(value), 1) if value >= 0 else None
        for name, value in zip(FIGURES, scoring.stats, strict=False)
    }
