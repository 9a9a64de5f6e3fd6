"""Training in several processes, as `torchrun` starts them. Alone, all of this does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed, nn


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Join the other processes, each with a GPU of its own if there are GPUs."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device == "cuda":
        torch.cuda.set_device(distributed.get_node_local_rank())
    distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def place() -> tuple[int, int]:
    """This process's number, and how many there are."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


@contextmanager
def leader_first() -> Iterator[None]:
    """The others enter once the first has left, and find its files written."""
    rank, count = place()
    if rank:
        distributed.barrier()
    yield
    if count > 1 and not rank:
        distributed.barrier()


def sharing_gradients(task: nn.Module) -> nn.Module:
    if place()[1] == 1:
        return task
    return nn.parallel.DistributedDataParallel(task, broadcast_buffers=False, find_unused_parameters=True)
