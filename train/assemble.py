"""From two trained convnets to a whole model folder: graphs, priors, rescorer and manifest."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.export import Dim

from engines.backend import SOURCES
from engines.cpu.backend import CpuBackend, open_runners
from engines.cpu.resample import cut_windows, draw_pyramid
from engines.geometry import WINDOW, windows_around
from engines.pyramid import plan_pyramid
from engines.runner import Arrays
from tracker.model import RESCORER, TWO_STAGE, Model, graph_in, read_priors, write_manifest, write_priors
from train.deploy import deployed_priors
from train.export import export_convnet, to_onnx
from train.losses import PartTask, ScanTask
from train.rescorer import Rescorer, fit_rescorer, load_rescorer
from train.rescorer_samples import rescorer_samples
from train.shards import Shards
from train.transformers import GuidedTransformer
from train.weights import LARGE, LARGE_IF_TIGHT

CALIBRATION_CALLS = 48


def assemble(
    scan: ScanTask, part: PartTask, tune: Shards, seed: int, training: dict[str, Any], start: Model | None, folder: Path
) -> None:
    """`tune` holds pictures that the convnets did not train on; `training` goes into the manifest."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(seed)
    large = LARGE_IF_TIGHT if isinstance(part.net.trunk, GuidedTransformer) else LARGE
    export_convnet("scan", scan, _canvases(tune, random), folder, large)
    export_convnet("part", part, _windows(tune, random), folder, large)
    write_priors(folder, {"scan": deployed_priors(scan.spatial), "part": deployed_priors(part.spatial)})
    samples = rescorer_samples(convnet_backend(folder), tune, seed)
    export_rescorer(fit_rescorer(samples, seed, load_rescorer(start.folder) if start else None), folder)
    write_manifest(folder, TWO_STAGE, training)


def convnet_backend(folder: Path) -> CpuBackend:
    """The stages before the rescorer, as the CPU engine runs them."""
    graphs = {net: graph_in(folder, net, "int8") for net in ("scan", "part")}
    return CpuBackend(open_runners(graphs, cv2.getNumberOfCPUs()), read_priors(folder, TWO_STAGE))


def export_rescorer(net: Rescorer, folder: Path) -> None:
    inputs = {name: torch.zeros(2, size) for name, size in SOURCES.items()}
    model = to_onnx(net, inputs, {0: Dim("count")}, ["score", "residuals"])
    (folder / RESCORER).write_bytes(model.SerializeToString())


def _canvases(data: Shards, random: np.random.Generator) -> Iterator[Arrays]:
    for image in random.permutation(len(data))[:CALIBRATION_CALLS]:
        picture = data.picture(image)
        pyramid = plan_pyramid(picture.shape[1], picture.shape[0], None)
        yield {"canvas": draw_pyramid(picture, pyramid)}


def _windows(data: Shards, random: np.random.Generator) -> Iterator[Arrays]:
    for people in np.array_split(random.permutation(data.posed_people), CALIBRATION_CALLS):
        windows = [
            cut_windows(data.picture(int(data.image_of[person])), windows_around(data.boxes[person, None]), WINDOW)
            for person in people[:8]
        ]
        if windows:
            yield {"windows": np.concatenate(windows)}
