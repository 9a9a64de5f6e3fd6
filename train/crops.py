"""Augmented crops: the host cuts a tile out of each picture, and the device warps and recolours it."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

#: One training step's samples: arrays on the host, tensors on the device.
HostBatch = dict[str, np.ndarray]
Batch = dict[str, Tensor]

#: This share of crops is washed out, as by backlight, fog or a dim room.
HAZY_SHARE = 0.2


@dataclass
class View:
    """How a crop looks at a picture."""

    centre: np.ndarray
    scale: float  # picture pixels per crop pixel
    shape: tuple[int, int]  # the crop's height and width
    angle: float = 0.0
    mirrored: bool = False

    def axes(self) -> np.ndarray:
        """(2, 2): a step in the crop to a step in the picture."""
        cos, sin, side = np.cos(self.angle), np.sin(self.angle), -1 if self.mirrored else 1
        return self.scale * np.array([[side * cos, -sin], [side * sin, cos]])

    def to_crop(self, points: np.ndarray) -> np.ndarray:
        """Picture pixels to crop pixels. (..., 2) -> (..., 2)."""
        return (points - self.centre) @ self.axes() / self.scale**2 + (self.shape[1] / 2, self.shape[0] / 2)

    def boxes_to_crop(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes keep their size and follow their centre, which is right for small angles. (..., 4)."""
        centre = self.to_crop((boxes[..., :2] + boxes[..., 2:]) / 2)
        half = (boxes[..., 2:] - boxes[..., :2]) / (2 * self.scale)
        return np.concatenate([centre - half, centre + half], -1)


def tile_shape(shape: tuple[int, int]) -> tuple[int, int]:
    """Room for a crop that is somewhat rotated; beyond that the tile is reduced to fit."""
    return shape[0] * 9 // 8, shape[1] * 9 // 8


def cut_tile(picture: np.ndarray, view: View, tile: np.ndarray) -> np.ndarray:
    """Copy what `view` needs into the black `tile`, and return the (2, 3) matrix that `warp` takes."""
    axes = view.axes() * (view.shape[1] / 2, view.shape[0] / 2)
    reach = np.abs(axes).sum(1) + 1
    limit = np.array(picture.shape[1::-1])
    low = np.minimum(np.maximum(view.centre - reach, 0), limit - 1).astype(int)
    high = np.maximum(np.minimum(np.ceil(view.centre + reach), limit), low + 1).astype(int)
    region = picture[low[1] : high[1], low[0] : high[0]]
    room = np.array(tile.shape[1::-1])
    size = np.minimum(high - low, room)
    if (size < high - low).any():
        while (region.shape[1::-1] >= 2 * size).any():
            region = cv2.resize(region, np.maximum(np.array(region.shape[1::-1]) // 2, size).tolist())
        region = cv2.resize(region, size.tolist())
    tile[: size[1], : size[0]] = region
    unit = 2 * size / (high - low) / room
    return np.column_stack([axes * unit[:, None], (view.centre - low) * unit - 1])


def random_colours(random: np.random.Generator, count: int) -> np.ndarray:
    """(count, 3, 4) affine changes of saturation, white balance, contrast, brightness and haze."""
    saturation = (random.uniform(0.6, 1.4, count) * (random.random(count) > 0.05))[:, None, None]
    gain = np.exp(random.normal(0, 0.22, (count, 1, 1)) + random.normal(0, 0.05, (count, 3, 1)))
    mix = gain * (saturation * np.eye(3) + (1 - saturation) / 3)
    lift = np.broadcast_to(random.normal(0, 12, (count, 1, 1)), (count, 3, 1))
    haze = random.uniform(0.2, 0.7, (count, 1, 1)) * (random.random((count, 1, 1)) < HAZY_SHARE)
    veil = random.uniform(20, 220, (count, 1, 1)) + random.normal(0, 15, (count, 3, 1))
    return np.concatenate([(1 - haze) * mix, (1 - haze) * lift + haze * veil], 2).astype(np.float32)


def warp(batch: Batch, shape: tuple[int, int]) -> Tensor:
    """The crops of a batch's `tiles`, `matrices` and `colours`: (N, 3, H, W) BGR from 0 to 255."""
    tiles, matrices, colours = batch["tiles"], batch["matrices"], batch["colours"]
    identity = torch.eye(2, 3, device=tiles.device)[None]
    points = functional.affine_grid(identity, [1, 1, *shape], align_corners=False).view(-1, 2)
    grid = (functional.pad(points, (0, 1), value=1.0) @ matrices.mT).view(-1, *shape, 2)
    crops = functional.grid_sample(tiles.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    crops = torch.baddbmm(colours[..., 3:], colours[..., :3], crops.flatten(2)).clamp_(0, 255)
    return crops.unflatten(2, shape).contiguous(memory_format=torch.channels_last)


def empty_batch(random: np.random.Generator, count: int, shape: tuple[int, int]) -> HostBatch:
    """The arrays that `warp` reads, ready for `cut_tile`."""
    return {
        "tiles": np.zeros((count, *tile_shape(shape), 3), np.uint8),
        "matrices": np.zeros((count, 2, 3), np.float32),
        "colours": random_colours(random, count),
    }
