"""From trained detectors to a model folder, and back."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import Dim

from engines.chains import CELL, plan_scales
from engines.cpu.resample import draw_pyramid
from tracker.model import JAIN2014, weights_file, write_manifest, write_priors
from train.export import to_onnx, write_graphs
from train.jain2014.network import Detectors
from train.jain2014.priors import chain_priors
from train.jain2014.samples import frontal_people
from train.shards import Shards
from train.weights import read_compact, store_compact

CALIBRATION_CALLS = 16


def assemble(trained: Detectors, data: Shards, seed: int, training: dict[str, Any], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    net, weights = deepcopy(trained).to(memory_format=torch.contiguous_format), folder / weights_file("detectors")
    store_compact(net, weights)
    net.load_state_dict(read_compact(weights))
    images = data.image_of[np.random.default_rng(seed).permutation(frontal_people(data))[:CALIBRATION_CALLS]]
    pictures = map(data.picture, images)
    calibration = ({"canvas": draw_pyramid(each, plan_scales(*each.shape[1::-1], None)[-2])} for each in pictures)
    example = {"canvas": torch.zeros(1, 32, 48, 3, dtype=torch.uint8)}
    axes: dict[int, object] = {1: CELL * Dim("rows"), 2: CELL * Dim("columns")}
    write_graphs("detectors", net, lambda net: to_onnx(net, example, axes, ["logits"]), calibration, folder)
    write_priors(folder, {"chain": chain_priors(data)})
    write_manifest(folder, JAIN2014, training)
