import json

import cv2
import numpy as np
import pytest

from engines.skeleton import JOINTS
from tracker import PoseTracker


@pytest.fixture(scope="session")
def labelled(tmp_path_factory, demo_frames):
    """A small COCO folder for exercising the code: demo frames, model-labelled."""
    folder = tmp_path_factory.mktemp("labelled")
    (folder / "images").mkdir()
    images, annotations = [], []
    with PoseTracker(engine="cpu") as tracker:
        for number, frame in enumerate(demo_frames[::5]):
            cv2.imwrite(str(folder / f"images/{number}.png"), frame)
            images.append({"id": number, "file_name": f"{number}.png", "width": 960, "height": 540})
            result = tracker.detect(frame)
            for box, keypoints in zip(result.boxes, result.keypoints, strict=True):
                flagged = np.column_stack([keypoints[:, :2], np.full(17, 2)]).ravel().tolist()
                annotations.append({"image_id": number, "category_id": 7, "bbox": box.tolist(), "keypoints": flagged})
    document = {"images": images, "annotations": annotations, "categories": [{"id": 7, "keypoints": JOINTS}]}
    (folder / "annotations.json").write_text(json.dumps(document))
    return folder
