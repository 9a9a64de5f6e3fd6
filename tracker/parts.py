"""Looking at people: the part net, prior convolution, and a few candidate poses for each window."""

from dataclasses import dataclass

import numpy as np

from engines.peaks import top_peaks
from engines.priors import Priors, convolve_priors, sigmoid, softmax
from engines.resample import cut_windows
from engines.runner import Runner
from tracker.geometry import STRIDE, WINDOW
from tracker.skeleton import JOINTS, LIMBS, MIXTURE_TYPES
from tracker.stopwatch import Stopwatch

#: The best peak of every joint, then the same with the one and the two least sure joints at their second peak.
CANDIDATES = 3


@dataclass
class Candidates:
    """What N windows show, in window pixels: K candidate poses each."""

    joints: np.ndarray  # (N, K, 17, 2)
    masses: np.ndarray  # (N, K, 17) the probability at and around each chosen peak
    heights: np.ndarray  # (N, K, 17) the part net's own logit there
    types: np.ndarray  # (N, K, 16, 4) probabilities of each limb's mixture types
    in_view: np.ndarray  # (N, 17) probabilities
    presence: np.ndarray  # (N,) the logit that anyone is there
    boxes: np.ndarray  # (N, 4)


@dataclass
class PartFinder:
    net: Runner
    priors: Priors
    clock: Stopwatch

    def __call__(self, frame: np.ndarray, windows: np.ndarray) -> Candidates:
        pixels = cut_windows(frame, windows, WINDOW)
        self.clock.lap("windows")
        maps = self.net({"windows": pixels})
        self.clock.lap("part net")
        logits, in_view = maps["joints"], sigmoid(maps["presence"][:, :-1])
        beliefs = softmax(logits, (2, 3)) * in_view[..., None, None]
        filtered = softmax(convolve_priors(self.priors, logits, beliefs), (2, 3))
        self.clock.lap("prior convolution")
        count, joints, *grid = logits.shape
        offsets = maps["offsets"].reshape(-1, 2, *grid)
        cells, masses, places = top_peaks(filtered.reshape(-1, *grid), offsets, 2)
        chosen = _choose_peaks(masses.reshape(count, joints, 2), in_view)
        cells, window = cells.ravel()[chosen], np.arange(count)[:, None, None]
        types = maps["types"].reshape(count, len(LIMBS), MIXTURE_TYPES, -1)
        candidates = Candidates(
            joints=places.reshape(-1, 2)[chosen] * STRIDE,
            masses=masses.ravel()[chosen],
            heights=logits.reshape(count, joints, -1)[window, np.arange(joints), cells],
            types=softmax(types[window, np.arange(len(LIMBS)), :, cells[..., LIMBS[:, 0]]], 3),
            in_view=in_view,
            presence=maps["presence"][:, -1].copy(),
            boxes=maps["box"].copy(),
        )
        self.clock.lap("peaks")
        return candidates


def _choose_peaks(masses: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """Each candidate's peak for each joint, as flat indices into `masses`. (N, 17, 2), (N, 17) -> (N, K, 17)."""
    doubt = in_view * masses[..., 1] / masses[..., 0]
    rank = (-doubt).argsort(1).argsort(1)
    second = rank[:, None] < np.arange(CANDIDATES)[:, None]
    return np.arange(0, masses.size, 2).reshape(-1, 1, len(JOINTS)) + second
