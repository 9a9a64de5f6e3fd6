"""A trained part net as the teacher of another."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from engines.errors import PosestreamError
from engines.geometry import BAND, sizes
from tracker.model import MANIFEST, TWO_STAGE, load_model, weights_file
from train.losses import Description
from train.shards import Shards
from train.tasks import part_task
from train.trunks import fold_norms
from train.weights import fill, restore_weights, stored_size


def teacher_file(name: str) -> Path:
    """`name` is a model, or a work folder that holds a part net's checkpoint."""
    file = Path(name) / weights_file("part")
    if file.is_file() and not file.with_name(MANIFEST).exists():
        return file
    model = load_model(name)
    if model.architecture != TWO_STAGE:
        raise PosestreamError(f"{name}: has no part net to teach with")
    return model.folder / file.name


def load_teacher(name: str, data: Shards, device: str) -> Callable[[Tensor], Description]:
    file = teacher_file(name)
    task = part_task(data, "random", stored_size(file))
    if file.with_name(MANIFEST).exists():
        restore_weights(task, file)
    else:
        fill(task, load_file(file))
    fold_norms(task.eval())
    return task.requires_grad_(False).to(device).to(memory_format=torch.channels_last).describe


def people_to_teach(data: Shards) -> np.ndarray:
    """Those with a pose, and those with only a box who are large enough to see."""
    shorter, longer = np.sort(sizes(data.boxes), 1).T
    return np.flatnonzero(data.posed | ((longer >= 1.25 * BAND) & (shorter >= 2)))
