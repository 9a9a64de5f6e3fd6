"""One optimisation step, and a way to replay it on a GPU with no work for the host."""

from collections.abc import Callable

import torch
from torch import Tensor

from train.crops import Batch

#: Takes a batch, with its learning rate under "rate", and returns its losses.
Step = Callable[[Batch], dict[str, Tensor]]
#: Compiling, choosing cuDNN's kernels and making the optimiser's state cannot be captured.
STEPS_BEFORE_CAPTURE = 3


def optimising(losses_of: Step, optimiser: torch.optim.Optimizer) -> Step:
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]

    def step(batch: Batch) -> dict[str, Tensor]:
        for group in optimiser.param_groups:
            group["lr"] = group["factor"] * (batch["rate"] if group["capturable"] else batch["rate"].item())
        optimiser.zero_grad()
        losses = losses_of(batch)
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 10, foreach=True)
        optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}

    return step


class Replayed:
    """A step as one CUDA graph. Every batch must have the same shapes; each call overwrites the last one's losses."""

    def __init__(self, step: Step) -> None:
        self._step, self._stream, self._graph, self._calls = step, torch.cuda.Stream(), torch.cuda.CUDAGraph(), 0
        self._inputs: Batch = {}
        self._losses: dict[str, Tensor] = {}

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self._inputs = self._inputs or {name: tensor.clone() for name, tensor in batch.items()}
        for name, tensor in batch.items():
            self._inputs[name].copy_(tensor)
        self._calls += 1
        if self._calls <= STEPS_BEFORE_CAPTURE:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                losses = self._step(self._inputs)
            torch.cuda.synchronize()
            return losses
        if not self._losses:  # the loader's thread goes on pinning memory meanwhile
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._losses = self._step(self._inputs)
        self._graph.replay()
        return self._losses
