"""The One Euro filter (Casiez 2012): heavy smoothing at rest, little lag in motion.

It runs in a frame that moves with the body, so that steady walking or panning adds no lag at all.
"""

import numpy as np

#: The cutoff at rest, in Hz. Lower is steadier.
RESTING_CUTOFF = 0.3
#: Hz added for each body size per second of speed. Higher lags less.
SPEED_GAIN = 10.0
#: The cutoff for the speed estimate itself, in Hz.
SPEED_CUTOFF = 2.0
#: In body sizes per second.
BARELY_MOVING = 0.1


def at_rest(points: np.ndarray) -> np.ndarray:
    """The filter's state for (N, P, 2) points: (N, P, 3, 2), which is each one smoothed, its velocity, and raw."""
    return np.stack([points, np.zeros_like(points), points], 2)


def common_velocity(velocities: np.ndarray, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(N, P, 2) -> (N, 1, 2): how each whole body moves, fading to nothing where that may be noise.

    It is taken from the last (N, J) points, by their `scores`: a guessed joint can leap across the body.
    """
    weights = scores[:, None] ** 2
    mean = weights @ velocities[:, -scores.shape[1] :] / (weights.sum(2, keepdims=True) + 1e-9)
    squared = (mean**2).sum(2, keepdims=True)
    return mean * squared / (squared + (BARELY_MOVING * sizes[:, None, None]) ** 2)


def one_euro(state: np.ndarray, points: np.ndarray, scores: np.ndarray, elapsed: np.ndarray, sizes: np.ndarray) -> None:
    """Moves `state` on to (N, P, 2) raw points, (N,) seconds later, on bodies of (N,) pixels."""
    smoothed, velocity, raw, elapsed = state[:, :, 0], state[:, :, 1], state[:, :, 2], elapsed[:, None, None]
    velocity += (points - raw - velocity * elapsed) / (elapsed + 1 / (2 * np.pi * SPEED_CUTOFF))
    speed = np.hypot(velocity[..., :1], velocity[..., 1:]) / sizes[:, None, None]
    turn = 2 * np.pi * elapsed * (RESTING_CUTOFF + SPEED_GAIN * speed)
    smoothed += common_velocity(velocity, scores, sizes) * elapsed
    smoothed += (points - smoothed) * (turn / (turn + 1))
    raw[:] = points
