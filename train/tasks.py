"""Each convnet put together with its priors and its source of samples."""

from dataclasses import dataclass

import numpy as np
import torch

from engines.geometry import WINDOW
from tracker.model import DEFAULT_MODEL, load_model, weights_file
from train.crops import HostBatch
from train.cutting import Cut
from train.losses import PartTask, ScanTask
from train.networks import DEFAULT_SIZE, PartNet, ScanNet
from train.part_samples import part_batch
from train.priors import limb_directions, part_priors, scan_priors
from train.scan_samples import CROP, scan_batch
from train.shards import Shards
from train.transformers import GuidedTransformer
from train.weights import restore_guide, restore_weights

#: Windows of this size cost less than half as much, and teach nearly as much early in a run.
SMALL_WINDOW = (128, 96)


def scan_task(data: Shards, backbone: str) -> ScanTask:
    return ScanTask(ScanNet(backbone), scan_priors(data))


def part_task(data: Shards, backbone: str, size: str = DEFAULT_SIZE) -> PartTask:
    task = PartTask(PartNet(backbone, size), part_priors(data), torch.tensor(limb_directions(data)))
    if isinstance(task.net.trunk, GuidedTransformer):
        file, fast = load_model(DEFAULT_MODEL).folder / weights_file("part"), part_task(data, "random")
        restore_guide(task.net.trunk.guide, file)
        restore_weights(fast, file)
        _copy_heads(fast, task)
    return task


def _copy_heads(narrow: PartTask, wide: PartTask) -> None:
    """Copy all but the trunk. The features that only `wide` has get no weight, so the two start alike."""
    own = wide.state_dict()
    for name, tensor in narrow.state_dict().items():
        if not name.startswith("net.trunk."):
            own[name].zero_()[tuple(map(slice, tensor.shape))] = tensor


@dataclass
class ScanSampler:
    data: Shards

    def cut(self, progress: float) -> Cut:
        return Cut(CROP, smooth=True)

    def draw(self, random: np.random.Generator, count: int, cut: Cut) -> HostBatch:
        return scan_batch(self.data, random, count)


@dataclass
class PartSampler:
    data: Shards
    people: np.ndarray
    lookalikes: np.ndarray
    small_share: float  # of the run, trained on small windows

    def cut(self, progress: float) -> Cut:
        return Cut(SMALL_WINDOW if progress < self.small_share else WINDOW)

    def draw(self, random: np.random.Generator, count: int, cut: Cut) -> HostBatch:
        return part_batch(self.data, self.people, self.lookalikes, random, count, cut.shape)
