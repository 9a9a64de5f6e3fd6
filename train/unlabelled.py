"""Photos without labels: the default model boxes their people, and a teacher places the joints during training."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from engines.errors import PosestreamError
from tracker import track
from train.coco import UNKNOWN, LabelledImage

#: Low enough to take in some lookalikes, which the teacher will call nobody.
LOWEST_SCORE = 0.15


def find_people(folder: Path) -> list[LabelledImage]:
    """Only the photos that show someone. As others may have been missed, none of them serves as background."""
    if not folder.is_dir():
        raise PosestreamError(f"{folder}: not a folder of photos")
    found = []
    for result in tqdm(track(folder, engine="cpu", min_score=LOWEST_SCORE), folder.name, unit="photo"):
        boxes = np.hstack([result.boxes[:, :2], result.boxes[:, :2] + result.boxes[:, 2:]], dtype=np.float32)
        joints = np.full(result.keypoints.shape, UNKNOWN, np.float32)
        if len(boxes):
            found.append(LabelledImage(0, Path(result.source), (result.width, result.height), boxes, joints))
    return found
