"""Multi-source rescoring (Ouyang 2014): three sources of evidence in, a score and refined joints out."""

import numpy as np

from engines.runner import Arrays, Runner
from tracker.geometry import WINDOW, to_frame
from tracker.parts import Candidates
from tracker.poses import Poses
from tracker.skeleton import JOINTS, LIMBS, MIXTURE_TYPES

#: How many numbers each source has.
SOURCES = {
    "appearance": 3 * len(JOINTS) + 1,
    "deformation": 2 * (len(LIMBS) + len(JOINTS)) + 4,
    "types": MIXTURE_TYPES * len(LIMBS),
}

_MIDDLE = np.array(WINDOW[::-1], np.float32) / 2
_BOX_MIDDLE = np.tile(_MIDDLE, 2)


def appearance_scores(candidates: Candidates) -> np.ndarray:
    """Ouyang's s: how much each joint, and the whole, looks like a person's. (N, K, 52)."""
    shared = np.column_stack([candidates.in_view, candidates.presence / 4])
    own = [candidates.masses, candidates.heights / 8]
    return np.concatenate([*own, shared[:, None].repeat(candidates.masses.shape[1], 1)], 2)


def deformations(candidates: Candidates) -> np.ndarray:
    """Ouyang's d: each joint's step from its parent and from the window's middle, and the box. (N, K, 70)."""
    joints = candidates.joints
    limbs = joints[:, :, LIMBS[:, 0]] - joints[:, :, LIMBS[:, 1]]
    steps = np.concatenate([limbs / 32, (joints - _MIDDLE) / 64], 2).reshape(*joints.shape[:2], -1)
    boxes = (candidates.boxes - _BOX_MIDDLE) / 64
    return np.concatenate([steps, boxes[:, None].repeat(joints.shape[1], 1)], 2)


def sources(candidates: Candidates) -> Arrays:
    """The rescorer's inputs, one row for each candidate pose."""
    arrays = appearance_scores(candidates), deformations(candidates), candidates.types
    return {name: array.reshape(-1, size) for (name, size), array in zip(SOURCES.items(), arrays, strict=True)}


def rescore(rescorer: Runner, candidates: Candidates, windows: np.ndarray) -> Poses:
    """The best candidate of each window, refined, in frame pixels."""
    verdict, count = rescorer(sources(candidates)), len(windows)
    scores = verdict["score"].reshape(count, -1)
    best = np.arange(count), scores.argmax(1)
    joints = candidates.joints[best] + verdict["residuals"].reshape(candidates.joints.shape)[best]
    sureness = candidates.in_view * np.sqrt(candidates.masses[best].clip(max=1))
    boxes = to_frame(candidates.boxes.reshape(count, 2, 2), windows).reshape(count, 4)
    return Poses(boxes, np.dstack([to_frame(joints, windows), sureness]), scores[best].astype(float))
