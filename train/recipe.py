"""A whole training run, stage by stage, in a work folder that a later run can carry on from."""

import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from engines.errors import PosestreamError
from tracker.model import FILES, MANIFEST, Model, load_model, weights_file
from train.lookalikes import mine_lookalikes
from train.loop import Sampler, Schedule, fit
from train.losses import PartTask, ScanTask
from train.processes import joined, leader_first, place
from train.shards import Shards
from train.tasks import PartSampler, ScanSampler, part_task, scan_task
from train.weights import restore_weights
from train.work_folder import prepare

log = logging.getLogger("posestream")

#: Lookalikes are sought in one picture for every so many samples that the scan net has seen.
SAMPLES_PER_MINED_PICTURE = 50
#: A new part net on a CPU spends this share of its run on small windows.
SMALL_WINDOW_SHARE = 0.65


@dataclass(frozen=True)
class Recipe:
    """The options of `posestream train`."""

    data: tuple[Path, ...]
    images: Path | None
    tune: Path | None
    output: Path
    work: Path
    start: str | None
    backbone: str
    scan_samples: int
    part_samples: int
    batch_size: int
    learning_rate: float
    seed: int
    device: str
    workers: int | None
    until: str
    overwrite: bool


def train(recipe: Recipe) -> None:
    _check(recipe)
    start, device = load_model(recipe.start) if recipe.start else None, _device(recipe.device)
    with joined(device):
        with leader_first():
            prepare(recipe.work, recipe.data, recipe.tune, recipe.images, recipe.start)
        if recipe.until == "pack":
            return
        data, leader = Shards([recipe.work / "train"]), place()[0] == 0
        _set_up_torch(recipe.seed)
        scan = scan_task(data, _backbone(recipe, "scan"))
        seen = {"scan": _fit("scan", scan, ScanSampler(data), recipe, start, device)}
        if recipe.until == "scan":
            return
        with leader_first():
            lookalikes = _lookalikes(recipe, scan, data, seen["scan"], device)
        _set_up_torch(recipe.seed)
        part = part_task(data, _backbone(recipe, "part"))
        sampler = PartSampler(data, lookalikes, SMALL_WINDOW_SHARE if device == "cpu" and not start else 0)
        seen["part"] = _fit("part", part, sampler, recipe, start, device)
    if leader and recipe.until == "model":
        record = {"samples": seen, "pictures": len(data), "people": len(data.posed_people), "seed": recipe.seed}
        _write_model(recipe, scan, part, record, start)


def _set_up_torch(seed: int) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    cv2.setNumThreads(0)  # its threads would compete with torch's, and do not survive a fork


def _fit(
    name: str, task: ScanTask | PartTask, sampler: Sampler, recipe: Recipe, start: Model | None, device: str
) -> int:
    """Returns how many samples the net has seen in all, those of the model it started from included."""
    if start:
        restore_weights(task, start.folder / weights_file(name))
    spare_cores = 0 if device == "cpu" else max((os.cpu_count() or 1) // place()[1] - 1, 1)
    workers = spare_cores if recipe.workers is None else recipe.workers
    samples = recipe.scan_samples if name == "scan" else recipe.part_samples
    schedule = Schedule(samples, recipe.batch_size, recipe.learning_rate, recipe.seed, device, workers)
    earlier = start.manifest["training"]["samples"][name] if start else 0
    return earlier + fit(task, sampler, schedule, recipe.work / f"{name}.safetensors")


def _write_model(recipe: Recipe, scan: ScanTask, part: PartTask, record: dict[str, Any], start: Model | None) -> None:
    from train.assemble import assemble  # needs ONNX and OpenVINO, which the stages before it do not

    log.info("Exporting and quantising")
    assemble(scan, part, Shards([recipe.work / "tune"]), recipe.seed, record, start, recipe.work / "model")
    _check(recipe)
    recipe.output.mkdir(parents=True, exist_ok=True)
    for file in (*FILES, MANIFEST):
        shutil.copyfile(recipe.work / "model" / file, recipe.output / file)
    log.info("Wrote %s", recipe.output)


def _check(recipe: Recipe) -> None:
    if recipe.batch_size % 16:
        raise PosestreamError("--batch-size must be a multiple of 16")
    if recipe.output.is_file():
        raise PosestreamError(f"{recipe.output}: is a file, but a model is a folder")
    if not recipe.overwrite and any((recipe.output / file).exists() for file in (*FILES, MANIFEST)):
        raise PosestreamError(f"{recipe.output}: holds a model already; --overwrite replaces it")
    if recipe.work.resolve() == recipe.output.resolve():
        raise PosestreamError("--work and --output must be different folders")
    if recipe.backbone not in ("imagenet", "random") and not recipe.backbone.endswith(".safetensors"):
        raise PosestreamError("--backbone is imagenet, random or a .safetensors file")


def _device(choice: str) -> str:
    if choice == "cuda" and not torch.cuda.is_available():
        raise PosestreamError("--device cuda: torch sees no GPU")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def _backbone(recipe: Recipe, net: str) -> str:
    """Weights that are about to be replaced are not worth a download."""
    return "random" if recipe.start or (recipe.work / f"{net}.safetensors").exists() else recipe.backbone


def _lookalikes(recipe: Recipe, scan: ScanTask, data: Shards, scan_samples: int, device: str) -> np.ndarray:
    file = recipe.work / f"lookalikes-{len(data)}.npy"
    if not file.exists():
        partial = file.with_suffix(".partial.npy")
        np.save(partial, mine_lookalikes(scan, data, scan_samples // SAMPLES_PER_MINED_PICTURE, recipe.seed, device))
        partial.replace(file)
    return np.load(file)
