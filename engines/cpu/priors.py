"""Prior convolution (Jain 2014, equations 1 to 3), for any tree of parts."""

import math
from functools import lru_cache

import numpy as np

from engines.backend import Priors

_SMALL_MAP = 1000  # cells


@lru_cache(4)
def _matrices(priors: Priors, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For maps of one size: (E, h * R, h) down the columns, (E, R * w, w) along the rows, (P, E) sums."""
    down = sliding(priors.vertical / priors.floor[:, None, None], height).transpose(0, 2, 1, 3)
    across = sliding(priors.horizontal, width).transpose(0, 1, 3, 2)
    sums = priors.edges[:, 0] == np.arange(len(priors.bias))[:, None]
    return down.reshape(len(down), -1, height), across.reshape(len(down), -1, width), sums.astype(np.float32)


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
    down, across, sums = _matrices(priors, height, width)
    # Large products would wake BLAS's threads, which then spin on the cores that the nets need.
    strips = 1 if height * width <= _SMALL_MAP else height // math.gcd(height, 4)
    spread = down.reshape(len(down), strips, -1, height) @ beliefs[:, priors.edges[:, 1], None]
    messages = spread.reshape(count, len(down), strips, height // strips, -1) @ across[:, None]
    evidence = sums @ np.log(messages + 1).reshape(count, len(down), -1)
    return logits * priors.unary_weight[:, None, None] + priors.bias[:, None, None] + evidence.reshape(logits.shape)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def softmax(logits: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    # The lower bound keeps subnormal numbers, which are slow, out of the products that follow.
    weights = np.exp(np.maximum(logits - logits.max(axis, keepdims=True), -30))
    return weights / weights.sum(axis, keepdims=True)
