"""Augmented crops: where each looks in its picture, and how its colours change. `train.cutting` gives their pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: One training step's samples: arrays on the host, tensors on the device.
HostBatch = dict[str, np.ndarray]
Batch = dict[str, Tensor]

#: This share of crops is washed out, as by backlight, fog or a dim room.
HAZY_SHARE = 0.2


@dataclass
class View:
    """How crops look at their pictures. For N crops each field but `shape` has a first axis of N, as points do."""

    centre: np.ndarray
    scale: Any  # picture pixels per crop pixel
    shape: tuple[int, int]  # the crop's height and width
    angle: Any = 0.0
    mirrored: Any = False

    def _axes(self) -> np.ndarray:
        """(..., 2, 2): a step in the crop to a step in the picture."""
        cos, sin, side = self.scale * np.cos(self.angle), self.scale * np.sin(self.angle), 1 - 2 * self.mirrored
        return np.stack([np.stack([side * cos, -sin], -1), np.stack([side * sin, cos], -1)], -2)

    def matrix(self) -> np.ndarray:
        """(..., 2, 3): crop pixels to picture pixels."""
        axes = self._axes()
        return np.concatenate([axes, (self.centre - axes @ self.shape[::-1] / 2)[..., None]], -1, dtype=np.float32)

    def to_crop(self, points: np.ndarray) -> np.ndarray:
        """Picture pixels to crop pixels. (..., P, 2)."""
        steps = (points - self.centre[..., None, :]) @ self._axes() / np.asarray(self.scale)[..., None, None] ** 2
        return steps + np.divide(self.shape[::-1], 2)

    def boxes_to_crop(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes keep their size and follow their centre, which is right for small angles. (..., P, 4)."""
        centre = self.to_crop((boxes[..., :2] + boxes[..., 2:]) / 2)
        half = (boxes[..., 2:] - boxes[..., :2]) / (2 * np.asarray(self.scale)[..., None, None])
        return np.concatenate([centre - half, centre + half], -1)


def crop_batch(random: np.random.Generator, pictures: np.ndarray, matrices: np.ndarray, **labels: Any) -> HostBatch:
    """What `train.cutting` and `recoloured` read, and the labels. A picture ends at its entry in `bottoms`."""
    count = len(pictures)
    floats = {"matrices": matrices, "bottoms": np.full(count, np.inf), "colours": random_colours(random, count)}
    return {"pictures": pictures} | {name: array.astype(np.float32) for name, array in (floats | labels).items()}


def random_colours(random: np.random.Generator, count: int) -> np.ndarray:
    """(count, 3, 4) affine changes of saturation, white balance, contrast, brightness and haze."""
    saturation = (random.uniform(0.6, 1.4, count) * (random.random(count) > 0.05))[:, None, None]
    gain = np.exp(random.normal(0, 0.22, (count, 1, 1)) + random.normal(0, 0.05, (count, 3, 1)))
    mix = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    lift = np.broadcast_to(random.normal(0, 12, (count, 1, 1)), (count, 3, 1))
    haze = random.uniform(0.2, 0.7, (count, 1, 1)) * (random.random((count, 1, 1)) < HAZY_SHARE)
    veil = random.uniform(20, 220, (count, 1, 1)) + random.normal(0, 15, (count, 3, 1))
    return np.concatenate([(1 - haze) * mix, (1 - haze) * lift + haze * veil], 2)


def recoloured(crops: Tensor, colours: Tensor) -> Tensor:
    """(N, H, W, 3) bytes and (N, 3, 4) changes -> (N, 3, H, W) BGR from 0 to 255, laid out with channels last."""
    changes = colours[:, None, None]
    mixed = sum((crops[..., index, None] * changes[..., index] for index in range(3)), changes[..., 3])
    return mixed.clamp(0, 255).permute(0, 3, 1, 2)


def occluded(crops: Tensor, patches: Tensor) -> Tensor:
    """Each of (N, H, W, 3) crops with an oval of the one before on it. `patches` (N, 4) are centres and radii."""
    rows, columns = (torch.arange(size, device=crops.device) for size in crops.shape[1:3])
    x, y, across, down = patches[:, :, None, None].unbind(1)
    inside = ((columns - x) * down) ** 2 + ((rows[:, None] - y) * across) ** 2 < (across * down) ** 2
    return torch.where(inside[..., None], crops.roll(1, 0), crops)
