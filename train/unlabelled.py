"""Photos without labels: the default model boxes their people, and a teacher places the joints during training."""

import logging
from pathlib import Path

import numpy as np
from tqdm import tqdm

from engines.errors import InputError, PosestreamError
from tracker import PoseTracker
from tracker.sources.photos import photos_in, read_photo
from train.coco import UNKNOWN, LabelledImage

log = logging.getLogger("posestream")

#: Low enough to take in some lookalikes, which the teacher will call nobody.
LOWEST_SCORE = 0.15


def find_people(folder: Path) -> list[LabelledImage]:
    """Only the photos that show someone. As others may have been missed, none of them serves as background."""
    if not folder.is_dir():
        raise PosestreamError(f"{folder}: not a folder of photos")
    found = []
    with PoseTracker(engine="cpu", min_score=LOWEST_SCORE) as tracker:
        for file in tqdm(photos_in(folder), folder.name, unit="photo"):
            try:
                result = tracker.detect(read_photo(file))
            except InputError as error:
                log.warning("Leaving out %s: %s", file, str(error).removeprefix(f"{file}: "))
                continue
            boxes = np.hstack([result.boxes[:, :2], result.boxes[:, :2] + result.boxes[:, 2:]], dtype=np.float32)
            joints = np.full(result.keypoints.shape, UNKNOWN, np.float32)
            if len(boxes):
                found.append(LabelledImage(0, file, (result.width, result.height), boxes, joints))
    return found
