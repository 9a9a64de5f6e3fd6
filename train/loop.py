"""The optimisation loop: seeded, and resumable from the last minute's checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from engines.errors import PosestreamError
from train.crops import HostBatch
from train.losses import Task
from train.processes import place, sharing_gradients

CHECKPOINT_SECONDS = 60
WARM_UP_STEPS = 150
#: The learning rate holds for this share of the run, then falls in a line to zero.
HOLD_SHARE = 0.4

#: Draws a batch, given a generator, a count and how far the run has come, from 0 to 1.
Sampler = Callable[[np.random.Generator, int, float], HostBatch]


@dataclass(frozen=True)
class Schedule:
    samples: int
    batch_size: int  # in each process
    learning_rate: float
    seed: int
    device: str
    workers: int


class _Batches(Dataset[HostBatch]):
    """A batch depends only on the seed and its place in the run, so a resumed run sees the same ones."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self.sampler, self.schedule, self.rank = sampler, schedule, place()[0]

    def __getitem__(self, seen: int) -> HostBatch:
        random = np.random.default_rng([self.schedule.seed, seen, self.rank])
        return self.sampler(random, self.schedule.batch_size, seen / self.schedule.samples)


def fit(task: Task, sampler: Sampler, schedule: Schedule, checkpoint: Path) -> int:
    """Train until `schedule.samples` have been seen, from `checkpoint` if it exists. Returns the count."""
    task.to(schedule.device).to(memory_format=torch.channels_last).train()
    optimiser, seen = task.optimiser(), 0
    if checkpoint.exists():
        stored = load_file(checkpoint)
        task.load_state_dict({name: stored[name] for name in task.state_dict()})
        seen = int(stored["seen"])
        _restore_optimiser(optimiser, stored)
    (rank, processes), shared = place(), sharing_gradients(task)
    stride = schedule.batch_size * processes
    batches = DataLoader(
        _Batches(sampler, schedule),
        batch_size=None,
        sampler=range(seen, schedule.samples, stride),
        num_workers=schedule.workers,
        pin_memory=schedule.device != "cpu",
    )
    saved_at, means = time.monotonic(), dict[str, Tensor]()
    progress = tqdm(
        None, checkpoint.stem, schedule.samples, initial=seen, unit_scale=True, mininterval=2, disable=rank > 0
    )
    with progress as bar:
        for step, batch in enumerate(batches):
            warm = min(1, (seen / stride + 1) / WARM_UP_STEPS)
            decay = min(1, (1 - seen / schedule.samples) / (1 - HOLD_SHARE))
            for group in optimiser.param_groups:
                group["lr"] = schedule.learning_rate * group["factor"] * warm * decay
            losses = shared({name: array.to(schedule.device, non_blocking=True) for name, array in batch.items()})
            optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            nn.utils.clip_grad_norm_(task.parameters(), 10, foreach=True)
            optimiser.step()
            seen += stride
            means = {k: loss.detach().lerp(means.get(k, loss.detach()), 0.99) for k, loss in losses.items()}
            if step % 20 == 0:  # reading a loss makes the host wait for the GPU
                bar.set_postfix({name: f"{mean:.3f}" for name, mean in means.items()}, refresh=False)
            bar.update(stride)
            if not rank and (seen >= schedule.samples or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                _save(task, optimiser, seen, checkpoint)
                saved_at = time.monotonic()
    task.cpu().eval()
    return seen


def _save(task: nn.Module, optimiser: torch.optim.Optimizer, seen: int, checkpoint: Path) -> None:
    moments = {
        f"optimiser.{index}.{name}": value
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }
    tensors = {**task.state_dict(), **moments, "seen": torch.tensor(seen)}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise PosestreamError(f"the {checkpoint.stem} net diverged; run again with a lower --learning-rate")
    partial = checkpoint.with_suffix(".partial")
    save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, partial)
    partial.replace(checkpoint)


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
