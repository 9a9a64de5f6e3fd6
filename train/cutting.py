"""The pixels of a batch's crops: cut on the host, or on a GPU that holds all the pictures.

Both give (N, H, W, 3) bytes, sampled bilinearly, and black outside the picture.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from train.crops import Batch, HostBatch
from train.shards import Shards

#: A smooth crop that reduces its picture by more than this averages four samples for each pixel.
COARSE = 1.5
_PICTURES_PER_UPLOAD = 256


class Cut(NamedTuple):
    shape: tuple[int, int]
    #: As the pyramid's levels are, and the part net's windows are not.
    smooth: bool = False


def cut_on_host(data: Shards, batch: HostBatch, cut: Cut) -> np.ndarray:
    crops, (height, width) = np.empty((len(batch["pictures"]), *cut.shape, 3), np.uint8), cut.shape
    for crop, index, matrix, bottom in zip(crops, batch["pictures"], batch["matrices"], batch["bottoms"], strict=True):
        picture = data.picture(index)
        samples = 2 if cut.smooth and np.hypot(*matrix[0, :2]) > COARSE else 1
        axes = matrix[:, :2] / samples
        centred = np.column_stack([axes, matrix[:, 2] + (axes.sum(1) - 1) / 2])  # OpenCV counts from pixel centres
        shown, size = picture[: int(min(bottom, len(picture)))], (samples * width, samples * height)
        fine = cv2.warpAffine(shown, centred, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        crop[:] = cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)
    return crops


class Gallery:
    """Every picture, decoded, end to end in one tensor."""

    def __init__(self, data: Shards, device: str) -> None:
        lengths = data.sizes.prod(1, dtype=np.int64)
        starts = lengths.cumsum() - lengths
        self._pixels = torch.empty((lengths.sum(), 3), dtype=torch.uint8, device=device)
        self._places = torch.tensor(np.column_stack([starts, data.sizes]), device=device)

        def upload(first: int) -> None:
            taken = range(len(data))[first : first + _PICTURES_PER_UPLOAD]
            pixels = torch.from_numpy(np.concatenate([data.picture(index).reshape(-1, 3) for index in taken]))
            self._pixels[starts[first] :][: len(pixels)] = pixels

        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
            list(pool.map(upload, range(0, len(data), _PICTURES_PER_UPLOAD)))

    @staticmethod
    def bytes_for(data: Shards) -> int:
        return 3 * int(data.sizes.prod(1, dtype=np.int64).sum())

    def cut(self, batch: Batch, cut: Cut) -> Tensor:
        start, width, height = self._places[batch["pictures"]][:, :, None, None].unbind(1)
        last_row = torch.minimum(height, batch["bottoms"][:, None, None]) - 1
        matrix = batch["matrices"][..., None, None]
        rows, columns = (torch.arange(size, device=matrix.device) + 0.5 for size in cut.shape)
        spread = 0.25 * (matrix[:, 0, 0].hypot(matrix[:, 0, 1]) > COARSE)
        steps, total = list(product((-1, 1), repeat=2)) if cut.smooth else [(0, 0)], matrix.new_zeros(())
        for across, down in steps:
            u, v = columns + across * spread, rows[:, None] + down * spread
            x, y = (matrix[:, axis, 0] * u + matrix[:, axis, 1] * v + matrix[:, axis, 2] - 0.5 for axis in range(2))
            for column, row in product((x.floor(), x.floor() + 1), (y.floor(), y.floor() + 1)):
                inside = (column >= 0) & (column < width) & (row >= 0) & (row <= last_row)
                weight = (1 - (x - column).abs()) * (1 - (y - row).abs()) * inside
                total = total + weight[..., None] * self._pixels[start + (row.long() * width + column.long()) * inside]
        return (total / len(steps) + 0.5).to(torch.uint8)
