"""A whole training run, stage by stage, in a work folder that a later run can carry on from."""

import logging
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import distributed

from engines.errors import PosestreamError
from tracker.model import JAIN2014, MANIFEST, NETS, TWO_STAGE, Model, files_of, load_model, weights_file
from train.jain2014.samples import DetectorSampler, frontal_people
from train.jain2014.task import DetectorTask
from train.lookalikes import mine_lookalikes
from train.loop import Sampler, Schedule, fit
from train.losses import PartTask, ScanTask, Task
from train.networks import DEFAULT_SIZE
from train.processes import joined, leader_first, place
from train.shards import Shards
from train.tasks import PartSampler, ScanSampler, part_task, scan_task
from train.teaching import load_teacher, people_to_teach, teacher_file
from train.weights import read_compact, restore_weights, stored_size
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
    architecture: str | None
    size: str | None
    teacher: str | None
    unlabelled: tuple[Path, ...]
    backbone: str
    minutes: float | None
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
    architecture = recipe.architecture or (start.architecture if start else TWO_STAGE)
    if start and start.architecture != architecture:
        raise PosestreamError(f"{recipe.start}: is a {start.architecture} model, not {architecture}")
    with joined(device):
        with leader_first():
            prepare(recipe.work, recipe.data, recipe.tune, recipe.images, recipe.start, recipe.unlabelled)
        if recipe.until == "pack":
            return
        run, leader = _Run(recipe, Shards([recipe.work / "train"]), start, device), place()[0] == 0
        assemble = run.train_detectors() if architecture == JAIN2014 else run.train_two_stages()
    if leader and recipe.until == "model":
        log.info("Exporting and quantising")
        assemble(recipe.work / "model")
        _check_output(recipe)
        recipe.output.mkdir(parents=True, exist_ok=True)
        for file in (*files_of(architecture), MANIFEST):
            shutil.copyfile(recipe.work / "model" / file, recipe.output / file)
        log.info("Wrote %s", recipe.output)


class _Run:
    """Each way of training returns what writes the model's folder. That needs ONNX and OpenVINO; training does not."""

    def __init__(self, recipe: Recipe, data: Shards, start: Model | None, device: str) -> None:
        self._recipe, self._data, self._start, self._device = recipe, data, start, device
        #: How many samples each net has seen in all, those of the model it started from included.
        self._seen: dict[str, int] = dict(start.manifest["training"]["samples"]) if start else {}
        _set_up_torch(recipe.seed)

    def train_two_stages(self) -> Callable[[Path], None]:
        recipe, data, start = self._recipe, self._data, self._start

        def write(folder: Path) -> None:
            from train.assemble import assemble

            tune, record = Shards([recipe.work / "tune"]), self._record(len(data.posed_people))
            assemble(scan, part, tune, recipe.seed, record, start, folder)

        scan = scan_task(data, _backbone(recipe, "scan", bool(start)))
        if start:
            restore_weights(scan, start.folder / weights_file("scan"))
        self._fit("scan", scan, ScanSampler(data), recipe.scan_samples)
        if recipe.until == "scan":
            return write
        with leader_first():
            lookalikes = _lookalikes(recipe, scan, data, self._seen["scan"], self._device)
        _set_up_torch(recipe.seed)
        part = self._train_part_net(lookalikes)
        return write

    def _train_part_net(self, lookalikes: np.ndarray) -> PartTask:
        recipe, data, people = self._recipe, self._data, self._data.posed_people
        stored = self._start.folder / weights_file("part") if self._start else None
        checkpoint = recipe.work / weights_file("part")
        latest = checkpoint if checkpoint.exists() else stored
        size = recipe.size or (stored_size(latest) if latest else DEFAULT_SIZE)
        if checkpoint.exists() and stored_size(checkpoint) != size:
            raise PosestreamError(f"{recipe.work}: holds a part net of another size; name a new folder with --work")
        if stored and stored_size(stored) != size:
            stored, self._seen["part"] = None, 0
        task = part_task(data, _backbone(recipe, "part", bool(stored)), size)
        if stored:
            restore_weights(task, stored)
        if recipe.teacher:
            task.teacher, people = load_teacher(recipe.teacher, data, self._device), people_to_teach(data)
        whole_windows = (
            stored or recipe.teacher or recipe.minutes or size in ("accurate", "teacher") or self._device != "cpu"
        )
        sampler = PartSampler(data, people, lookalikes, 0 if whole_windows else SMALL_WINDOW_SHARE)
        self._fit("part", task, sampler, recipe.part_samples)
        return task

    def train_detectors(self) -> Callable[[Path], None]:
        task, people = DetectorTask(), frontal_people(self._data)

        def write(folder: Path) -> None:
            from train.jain2014.assemble import assemble

            assemble(task.net, self._data, self._recipe.seed, self._record(len(people)), folder)

        if self._start:
            task.net.load_state_dict(read_compact(self._start.folder / weights_file("detectors")))
        if self._recipe.until != "scan":
            self._fit("detectors", task, DetectorSampler(self._data, people), self._recipe.part_samples)
        return write

    def _fit(self, name: str, task: Task, sampler: Sampler, samples: int) -> None:
        recipe = self._recipe
        spare_cores = 0 if self._device == "cpu" else max(cv2.getNumberOfCPUs() // place()[1] - 1, 1)
        workers = spare_cores if recipe.workers is None else recipe.workers
        seconds = 60 * (recipe.minutes or math.inf)
        schedule = Schedule(
            samples, recipe.batch_size, recipe.learning_rate, recipe.seed, self._device, workers, seconds
        )
        self._seen[name] = self._seen.get(name, 0) + fit(task, sampler, schedule, recipe.work / f"{name}.safetensors")

    def _record(self, people: int) -> dict[str, Any]:
        return {"samples": self._seen, "pictures": len(self._data), "people": people, "seed": self._recipe.seed}


def _set_up_torch(seed: int) -> None:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    cv2.setNumThreads(0)  # its threads would compete with torch's, and do not survive a fork


def _check(recipe: Recipe) -> None:
    if recipe.batch_size % 16:
        raise PosestreamError("--batch-size must be a multiple of 16")
    if recipe.size == "teacher" and recipe.until == "model":
        raise PosestreamError("--size teacher is too slow to track with; add --until part, then name its work folder")
    if recipe.teacher:
        teacher_file(recipe.teacher)
    if recipe.unlabelled and not recipe.teacher and recipe.until != "pack":
        raise PosestreamError("--unlabelled needs a --teacher to label its people")
    if recipe.unlabelled and not recipe.data:
        raise PosestreamError("--unlabelled photos are packed with DATA, so name that too")
    if recipe.minutes and distributed.is_torchelastic_launched():
        raise PosestreamError("--minutes is for a single process")
    _check_output(recipe)
    if recipe.work.resolve() == recipe.output.resolve():
        raise PosestreamError("--work and --output must be different folders")
    if recipe.backbone not in ("imagenet", "random") and not recipe.backbone.endswith(".safetensors"):
        raise PosestreamError("--backbone is imagenet, random or a .safetensors file")


def _check_output(recipe: Recipe) -> None:
    if recipe.output.is_file():
        raise PosestreamError(f"{recipe.output}: is a file, but a model is a folder")
    files = [MANIFEST, *(file for architecture in NETS for file in files_of(architecture))]
    if not recipe.overwrite and any((recipe.output / file).exists() for file in files):
        raise PosestreamError(f"{recipe.output}: holds a model already; --overwrite replaces it")


def _device(choice: str) -> str:
    if choice == "cuda" and not torch.cuda.is_available():
        raise PosestreamError("--device cuda: torch sees no GPU")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def _backbone(recipe: Recipe, net: str, restored: bool) -> str:
    """Weights that are about to be replaced are not worth a download."""
    return "random" if restored or (recipe.work / f"{net}.safetensors").exists() else recipe.backbone


def _lookalikes(recipe: Recipe, scan: ScanTask, data: Shards, scan_samples: int, device: str) -> np.ndarray:
    file = recipe.work / f"lookalikes-{len(data)}.npy"
    if not file.exists():
        partial = file.with_suffix(".partial.npy")
        np.save(partial, mine_lookalikes(scan, data, scan_samples // SAMPLES_PER_MINED_PICTURE, recipe.seed, device))
        partial.replace(file)
    return np.load(file)
