"""The optimisation loop: seeded, and resumable from the last minute's checkpoint."""

import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from engines.errors import PosestreamError
from train.crops import HostBatch
from train.cutting import Cut, Gallery, cut_on_host
from train.losses import Task
from train.processes import place, sharing_gradients
from train.shards import Shards
from train.steps import STEPS_BEFORE_CAPTURE, Replayed, Step, optimising
from train.weights import fill

CHECKPOINT_SECONDS = 60
WARM_UP_STEPS = 150
#: The learning rate holds for this share of the run, then falls in a line to zero.
HOLD_SHARE = 0.4
#: On a GPU, a run of this many samples repays compiling the net and moving the pictures there.
LONG_RUN = 500_000
#: The pictures may fill this share of the GPU's memory.
GALLERY_SHARE = 0.4

_Bar = partial(tqdm, unit_scale=True, mininterval=2)


class Sampler(Protocol):
    data: Shards

    def cut(self, progress: float) -> Cut:
        """The kind of crops for when the run has come so far, from 0 to 1."""

    def draw(self, random: np.random.Generator, count: int, cut: Cut) -> HostBatch: ...


@dataclass(frozen=True)
class Schedule:
    samples: int
    batch_size: int  # in each process
    learning_rate: float
    seed: int
    device: str
    workers: int
    #: The run is squeezed into this long, if its samples would take longer.
    seconds: float = math.inf

    def rate(self, step: float, progress: float) -> float:
        return self.learning_rate * min(1, (step + 1) / WARM_UP_STEPS) * min(1, (1 - progress) / (1 - HOLD_SHARE))


class _Batches(Dataset[HostBatch]):
    """A batch depends only on the seed and its place in the run, so a resumed run sees the same ones."""

    def __init__(self, sampler: Sampler, schedule: Schedule, cuts: bool) -> None:
        self.sampler, self.schedule, self.cuts, self.rank = sampler, schedule, cuts, place()[0]

    def __getitem__(self, seen: int) -> HostBatch:
        random = np.random.default_rng([self.schedule.seed, seen, self.rank])
        cut = self.sampler.cut(seen / self.schedule.samples)
        batch = self.sampler.draw(random, self.schedule.batch_size, cut)
        return batch | {"crops": cut_on_host(self.sampler.data, batch, cut)} if self.cuts else batch


def fit(task: Task, sampler: Sampler, schedule: Schedule, checkpoint: Path) -> int:
    """Train until the schedule's samples or seconds run out, from `checkpoint` if it exists. Returns the samples."""
    task.to(schedule.device).to(memory_format=torch.channels_last).train()
    (rank, processes), optimiser = place(), task.optimiser()
    fast = schedule.device == "cuda" and processes == 1 and schedule.samples >= LONG_RUN
    for group in optimiser.param_groups:
        group["capturable"] = fast
    seen, seconds = _resume(task, optimiser, checkpoint) if checkpoint.exists() else (0, 0.0)
    if seen < schedule.samples and seconds < schedule.seconds:
        step, cuts = (_fast_step if fast else _plain_step)(task, sampler, optimiser)
        stride = schedule.batch_size * processes
        batches = DataLoader(
            _Batches(sampler, schedule, cuts),
            batch_size=None,
            sampler=range(seen, schedule.samples, stride),
            num_workers=schedule.workers,
            pin_memory=schedule.device != "cpu",
        )
        saved_at = stepped_at = time.monotonic()
        with _Bar(None, checkpoint.stem, schedule.samples, initial=seen, disable=rank > 0) as bar:
            for number, batch in enumerate(batches):
                progress = max(seen / schedule.samples, seconds / schedule.seconds)
                batch["rate"] = torch.tensor(schedule.rate(seen / stride, progress))
                losses = step({name: array.to(schedule.device, non_blocking=True) for name, array in batch.items()})
                if number % 20 == 0:  # reading a loss makes the host wait for the GPU
                    bar.set_postfix({name: f"{loss:.3f}" for name, loss in losses.items()}, refresh=False)
                bar.update(stride)
                now, seen = time.monotonic(), seen + stride
                seconds, stepped_at = seconds + (now - stepped_at) * (number > STEPS_BEFORE_CAPTURE), now
                done = seen >= schedule.samples or seconds >= schedule.seconds
                if not rank and (done or now - saved_at > CHECKPOINT_SECONDS):
                    _save(task, optimiser, seen, seconds, checkpoint)
                    saved_at = now
                if done:
                    break
    task.cpu().eval()
    return seen


def _plain_step(task: Task, sampler: Sampler, optimiser: torch.optim.Optimizer) -> tuple[Step, bool]:
    return optimising(sharing_gradients(task), optimiser), True


def _fast_step(task: Task, sampler: Sampler, optimiser: torch.optim.Optimizer) -> tuple[Step, bool]:
    """A compiled step, and whether the host must cut its crops because the pictures do not fit on the GPU."""
    compiled = torch.compile(task, dynamic=False)
    if Gallery.bytes_for(sampler.data) > GALLERY_SHARE * torch.cuda.mem_get_info()[1]:
        return Replayed(optimising(compiled, optimiser)), True
    cut, kind = torch.compile(Gallery(sampler.data, "cuda").cut, dynamic=False), sampler.cut(1)
    return Replayed(optimising(lambda batch: compiled(batch | {"crops": cut(batch, kind)}), optimiser)), False


def _resume(task: nn.Module, optimiser: torch.optim.Optimizer, checkpoint: Path) -> tuple[int, float]:
    stored = load_file(checkpoint)
    fill(task, stored)
    if "seconds" not in stored:  # an earlier release's, which ordered the optimiser's state differently
        return int(stored["seen"]), 0
    _restore_optimiser(optimiser, stored)
    return int(stored["seen"]), float(stored["seconds"])


def _save(task: nn.Module, optimiser: torch.optim.Optimizer, seen: int, seconds: float, checkpoint: Path) -> None:
    moments = {
        f"optimiser.{index}.{name}": value
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }
    tensors = {**task.state_dict(), **moments, "seen": torch.tensor(seen), "seconds": torch.tensor(seconds)}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise PosestreamError(f"the {checkpoint.stem} net diverged; run again with a lower --learning-rate")
    unfinished = checkpoint.with_suffix(".partial")
    save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, unfinished)
    unfinished.replace(checkpoint)


def _restore_optimiser(optimiser: torch.optim.Optimizer, stored: dict[str, Tensor]) -> None:
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in stored.items():
        if key.startswith("optimiser."):
            _, index, name = key.split(".")
            # The fused optimiser walks raw memory, so moments must be laid out like their weights.
            laid_out = torch.empty_like(parameters[int(index)]).copy_(value) if value.ndim else value
            state.setdefault(int(index), {})[name] = laid_out
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
