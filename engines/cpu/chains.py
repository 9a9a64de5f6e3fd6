"""From the whole-image detector's maps to poses (Jain 2014, section 3.2)."""

import numpy as np

from engines.chains import CELL, FACES_PER_SCALE, MAPPED, MARGIN, PARENTS, SAYS, ChainPriors, face_logs, step_logs
from engines.cpu.peaks import local_maxima
from engines.cpu.priors import convolve_priors
from engines.geometry import clip_boxes
from engines.poses import Poses
from engines.pyramid import Pyramid
from engines.runner import Arrays


def filter_chains(priors: ChainPriors, logits: np.ndarray) -> Arrays:
    """Equations 1 to 3. (1, 7, h, w) -> the nets' `beliefs`, and the logs of the `filtered` maps."""
    logs = -np.logaddexp(0, -logits.clip(-30))
    beliefs = np.exp(logs)
    logs[:, 0] += face_logs(priors, *logits.shape[2:])
    return {"beliefs": beliefs, "filtered": convolve_priors(priors, logs, beliefs)}


def trace_bodies(priors: ChainPriors, maps: Arrays, level: Pyramid, lowest: float) -> Poses:
    """A pose for each peak of the filtered face map that reaches `lowest`. Joints without a map lie on the nose."""
    beliefs, filtered = maps["beliefs"][0], maps["filtered"][0]
    faces = np.column_stack(local_maxima(filtered[0], np.log(lowest), FACES_PER_SCALE))
    poses, steps = Poses.zeros(len(faces)), step_logs(priors)
    for index, face in enumerate(faces):
        cells = np.tile(face, (len(MAPPED), 1))
        for part in range(1, len(MAPPED)):
            cells[part] = best_cell(filtered[part], cells[PARENTS[part]], steps[part - 1])
        places, scores = (cells[:, ::-1] + 0.5) * CELL, beliefs[np.arange(len(MAPPED)), cells[:, 0], cells[:, 1]]
        poses.keypoints[index, :, :2] = places[0] * level.scales[0]
        poses.keypoints[index, MAPPED] = np.column_stack([places * level.scales[0], scores])
        box = np.concatenate([places.min(0) - MARGIN, places.max(0) + MARGIN]) * np.tile(level.scales[0], 2)
        poses.boxes[index], poses.scores[index] = clip_boxes(box, *level.frame), np.prod(scores**SAYS)
    return poses


def best_cell(logs: np.ndarray, parent: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The row and column that is best on an (h, w) map, given its parent's and (K, K) logs of the step between."""
    corner = parent - len(steps) // 2
    low, high = np.maximum(corner, 0), np.minimum(corner + len(steps), logs.shape)
    near = logs[tuple(map(slice, low, high))] + steps[tuple(map(slice, low - corner, high - corner))]
    return low + np.unravel_index(near.argmax(), near.shape)
