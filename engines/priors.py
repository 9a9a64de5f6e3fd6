"""Prior convolution (Jain 2014, equations 1 to 3), for any tree of parts."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Priors:
    """E edges between P parts. An edge's prior is `vertical[e].T @ horizontal[e]`, of rank R."""

    edges: np.ndarray  # (E, 2) part, neighbour
    vertical: np.ndarray  # (E, R, K)
    horizontal: np.ndarray  # (E, R, K)
    floor: np.ndarray  # (E,) what a part keeps when its neighbour is hidden
    unary_weight: np.ndarray  # (P,) Jain's lambda
    bias: np.ndarray  # (P,)
    _matrices: dict[tuple[int, int], tuple[np.ndarray, ...]] = field(default_factory=dict, init=False, repr=False)

    def matrices(self, height: int, width: int) -> tuple[np.ndarray, ...]:
        """For maps of one size: (E, h * R, h) down the columns, (E, R * w, w) along the rows, (P, E) sums."""
        if (height, width) not in self._matrices:
            down = sliding(self.vertical / self.floor[:, None, None], height).transpose(0, 2, 1, 3)
            across = sliding(self.horizontal, width).transpose(0, 1, 3, 2)
            sums = (self.edges[:, 0] == np.arange(len(self.bias))[:, None]).astype(np.float32)
            count = len(self.edges)
            self._matrices = {(height, width): (down.reshape(count, -1, height), across.reshape(count, -1, width), sums)}
        return self._matrices[height, width]


def sliding(taps: np.ndarray, size: int) -> np.ndarray:
    """The matrices that convolve a line of `size` cells with each kernel. (..., K) -> (..., size, size)."""
    radius, line = taps.shape[-1] // 2, np.arange(size)
    step = line[:, None] - line
    return taps[..., np.clip(step + radius, 0, 2 * radius)] * (np.abs(step) <= radius)


def convolve_priors(priors: Priors, logits: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """Equation 2: lambda times a part's own log map, plus the log of each neighbour's map convolved with its prior.

    `logits` and `beliefs` are (N, P, h, w): the same maps in log space and as probabilities. Returns logits.
    """
    count, _, height, width = logits.shape
    down, across, sums = priors.matrices(height, width)
    spread = down @ beliefs[:, priors.edges[:, 1]]
    messages = spread.reshape(count, len(down), height, -1) @ across
    evidence = sums @ np.log(messages + 1).reshape(count, len(down), -1)
    return logits * priors.unary_weight[:, None, None] + priors.bias[:, None, None] + evidence.reshape(logits.shape)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def softmax(logits: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    # The lower bound keeps subnormal numbers, which are slow, out of the products that follow.
    weights = np.exp(np.maximum(logits - logits.max(axis, keepdims=True), -30))
    return weights / weights.sum(axis, keepdims=True)
