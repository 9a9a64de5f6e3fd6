"""Hard negatives for the part net: the things that the scan net takes for people."""

import numpy as np
from tqdm import tqdm

from engines.cpu.backend import CpuBackend
from engines.pyramid import plan_pyramid
from tracker.estimator import scan
from train.deploy import Deployed, TorchRunner, deployed_priors
from train.losses import ScanTask
from train.part_samples import is_background
from train.shards import Shards

LOWEST_SCORE = 0.12
MOST_PER_PICTURE = 3
#: Only lookalikes down to this share of the picture's height are sought: smaller ones cost far more to find.
HEIGHT_SHARE = 0.25


def mine_lookalikes(task: ScanTask, data: Shards, pictures: int, seed: int, device: str) -> np.ndarray:
    """Search up to `pictures` pictures. Returns (M, 5): the picture, and a box with nobody in it."""
    ops = CpuBackend({"scan": TorchRunner(Deployed(task.net), device)}, {"scan": deployed_priors(task.spatial)})
    found = [np.zeros((0, 5))]
    searched = np.random.default_rng(seed).permutation(data.complete_pictures)[:pictures]
    for image in tqdm(searched, "lookalikes", unit="picture"):
        picture = data.picture(image)
        pyramid = plan_pyramid(picture.shape[1], len(picture), HEIGHT_SHARE * len(picture))
        boxes = scan(ops, picture, pyramid, LOWEST_SCORE, np.zeros((0, 4)))
        boxes = boxes[is_background(boxes, data.boxes[data.people(image)])][:MOST_PER_PICTURE]
        found.append(np.insert(boxes, 0, image, 1))
    return np.concatenate(found)
