"""Either side of the multi-source rescorer (Ouyang 2014): its three sources, and its verdict."""

import numpy as np

from engines.backend import CANDIDATES, SOURCES
from engines.cpu.peaks import top_peaks
from engines.cpu.priors import sigmoid, softmax
from engines.geometry import STRIDE, WINDOW, boxes_to_frame, clip_boxes, sizes, to_frame
from engines.poses import Poses
from engines.runner import Arrays
from engines.skeleton import JOINTS, LIMBS, MIXTURE_TYPES, RIVALS

#: Rivals closer than this, in cells, have taken the same peak.
SAME_PEAK = 1.2
#: One gives way only for a second peak with this share of its first one's mass.
WORTHY_SECOND = 0.25

_MIDDLE = np.array(WINDOW[::-1], np.float32) / 2
_BOX_MIDDLE = np.tile(_MIDDLE, 2)
_EACH_JOINT, _EACH_LIMB, _EACH_CANDIDATE = np.arange(len(JOINTS)), np.arange(len(LIMBS)), np.arange(CANDIDATES)


def candidates(filtered: np.ndarray, maps: Arrays) -> Arrays:
    """From (N, 17, h, w) probabilities and the part net's outputs to N * K rows of each source, and of keypoints."""
    count, _, *grid = filtered.shape
    cells, masses, places = top_peaks(filtered.reshape(-1, *grid), maps["offsets"].reshape(-1, 2, *grid), 2)
    in_view = sigmoid(maps["presence"][:, :-1])
    chosen = choose_peaks(masses.reshape(count, -1, 2), places[:, 0].reshape(count, -1, 2), in_view)
    cells, masses, joints = cells.ravel()[chosen], masses.ravel()[chosen], places.reshape(-1, 2)[chosen] * STRIDE
    sources = (
        appearance_scores(cells, masses, in_view, maps),
        deformations(joints, maps["box"]),
        mixture_types(cells, maps["types"]),
    )
    keypoints = np.concatenate([joints, (in_view[:, None] * np.sqrt(np.minimum(masses, 1)))[..., None]], 3)
    rows = {name: source.reshape(count * CANDIDATES, -1) for name, source in zip(SOURCES, sources, strict=True)}
    return rows | {"keypoints": keypoints.reshape(-1, len(JOINTS), 3)}


def choose_peaks(masses: np.ndarray, firsts: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """Each candidate's peak for each joint. (N, 17, 2) twice, (N, 17) -> (N, K, 17) flat indices into `masses`.

    Seen from the side, left and right limbs tend to take the same peak; the less sure one then gives
    way. Beyond that, candidate k has its k most doubtful joints at their second peak.
    """
    ratios, gaps = masses[..., 1] / masses[..., 0], firsts - firsts[:, RIVALS]
    gives_way = (np.hypot(gaps[..., 0], gaps[..., 1]) < SAME_PEAK) & (
        ratios > np.maximum(ratios[:, RIVALS], WORTHY_SECOND)
    )
    doubts = in_view * ratios * ~(gives_way | gives_way[:, RIVALS])
    ranks = (-doubts).argsort(1, kind="stable").argsort(1)
    second = gives_way[:, None] | (ranks[:, None] < _EACH_CANDIDATE[:, None])
    return np.arange(0, masses.size, 2).reshape(-1, 1, len(JOINTS)) + second


def appearance_scores(cells: np.ndarray, masses: np.ndarray, in_view: np.ndarray, maps: Arrays) -> np.ndarray:
    """Ouyang's s: how much each joint, and the whole, looks like a person's. (N, K, 52)."""
    count = len(cells)
    logits = maps["joints"].reshape(count, len(JOINTS), -1)[np.arange(count)[:, None, None], _EACH_JOINT, cells]
    shared = np.concatenate([in_view, maps["presence"][:, -1:] / 4], 1)
    return np.concatenate([masses, logits / 8, shared[:, None].repeat(CANDIDATES, 1)], 2)


def deformations(joints: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Ouyang's d: each joint's step from its parent and from the window's middle, and the box. (N, K, 70)."""
    limbs = joints[:, :, LIMBS[:, 0]] - joints[:, :, LIMBS[:, 1]]
    steps = np.concatenate([limbs / 32, (joints - _MIDDLE) / 64], 2).reshape(len(joints), CANDIDATES, -1)
    return np.concatenate([steps, ((boxes - _BOX_MIDDLE) / 64)[:, None].repeat(CANDIDATES, 1)], 2)


def mixture_types(cells: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Ouyang's t: how likely each of a limb's directions is, read at its outer joint. (N, K, 16, 4)."""
    by_limb = logits.reshape(len(cells), len(LIMBS), MIXTURE_TYPES, -1)
    return softmax(by_limb[np.arange(len(cells))[:, None, None], _EACH_LIMB, :, cells[..., LIMBS[:, 0]]], 3)


def choose(
    keypoints: np.ndarray, verdict: Arrays, boxes: np.ndarray, windows: np.ndarray, size: tuple[int, int]
) -> Poses:
    """Each window's best-scored candidate plus its residuals, in a frame of `size`. A box outside it scores 0."""
    poses = Poses.zeros(len(windows))
    best = verdict["score"].reshape(-1, CANDIDATES).argmax(1) + CANDIDATES * np.arange(len(windows))
    chosen = keypoints[best]
    chosen[..., :2] = to_frame(chosen[..., :2] + verdict["residuals"][best].reshape(-1, len(JOINTS), 2), windows)
    poses.keypoints[:] = chosen
    poses.boxes[:] = clip_boxes(boxes_to_frame(boxes, windows), *size)
    poses.scores[:] = verdict["score"][best, 0] * (sizes(poses.boxes).min(1) >= 1)
    return poses
