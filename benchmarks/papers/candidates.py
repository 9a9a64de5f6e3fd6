"""What the convnets make of the test sets, kept so that many rescorers can be tried on it."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from engines.backend import CANDIDATES, Operations
from engines.cpu.rescoring import choose
from engines.cpu.suppression import suppress_poses
from engines.poses import Poses
from engines.pyramid import plan_pyramid
from engines.runner import Arrays
from tracker.estimator import SAME_POSE, describe, look, scan, scan_gate
from tracker.sources.photos import read_photo
from train.coco import read_coco
from train.evaluate import keypoint_ap
from train.limb_metrics import strict_pcp
from train.single_person import read_subjects

LOWEST = 0.01


def collect(ops: Operations, folder: Path) -> Arrays:
    """The candidates of a photo's second look, for all of a set's pictures end to end. `counts` is of windows."""
    paths = [each.path for each in read_subjects(folder) or []] or [each.path for each in read_coco(folder)[1]]
    rows, counts, sizes = [], [], []
    for picture in map(read_photo, tqdm(paths, folder.name, disable=None)):
        sizes.append(size := (picture.shape[1], picture.shape[0]))
        boxes = scan(ops, picture, plan_pyramid(*size, None), scan_gate(LOWEST), np.zeros((0, 4)))
        boxes = look(ops, [picture], [boxes], LOWEST / 2)[0].boxes
        counts.append(len(boxes))
        if len(boxes):
            windows, maps, candidates = describe(ops, [picture], [boxes])
            rows.append(candidates | {"windows": windows, "box": maps["box"]})
    joined = {name: np.concatenate([row[name] for row in rows], dtype=np.float32) for name in rows[0]}
    return joined | {"counts": np.array(counts), "sizes": np.array(sizes)}


@dataclass
class Trial:
    folder: Path
    found: Arrays

    def figures(self, verdict: Arrays) -> list[float]:
        """Strict PCP of the four limbs for a set of single people, and otherwise AP."""
        poses = self._poses(verdict)
        if subjects := read_subjects(self.folder):
            truth = np.array([subject.joints for subject in subjects])
            best = [own.keypoints[0, :, :2] if len(own) else np.full_like(truth[0], np.nan) for own in poses]
            return [value or 0 for value in strict_pcp(np.array(best), truth).values()]
        document, images = read_coco(self.folder)
        entries = [
            {"image_id": image.id, "category_id": 1, "keypoints": keypoints.ravel().tolist(), "score": score}
            for image, own in zip(images, poses, strict=True)
            for keypoints, score in zip(own.keypoints, own.scores.tolist(), strict=True)
        ]
        return [keypoint_ap(document, entries)["AP"] or 0]

    def _poses(self, verdict: Arrays) -> list[Poses]:
        found, poses = self.found, []
        for (first, last), size in zip(pairwise([0, *found["counts"].cumsum()]), found["sizes"].tolist(), strict=True):
            own, tried = slice(first, last), slice(CANDIDATES * first, CANDIDATES * last)
            judged = {name: array[tried] for name, array in verdict.items()}
            chosen = choose(found["keypoints"][tried], judged, found["box"][own], found["windows"][own], size)
            poses.append(suppress_poses(chosen, 1e-9, SAME_POSE))
        return poses
