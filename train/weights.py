"""A convnet's one weights file, which its ONNX graphs read and training resumes from.

It is a safetensors file: the folded layers in fp16 (large ones in int8), and the batch norms and priors in fp32.
"""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from train.deploy import Deployed
from train.losses import PartTask, ScanTask
from train.networks import SIZES, PartNet, ScanNet
from train.trunks import normalised_convs

#: int8 weights use 7 bits. With 8, sums overflow on CPUs that have AVX2 but no VNNI.
WEIGHT_LEVELS = 63
#: The weights in a layer that is worth storing as int8: as a rule, and in a model that must be kept small.
LARGE, LARGE_IF_TIGHT = 100_000, 2_000
#: The ending of the name of such a layer's steps.
STEPS = ".steps"


def store_weights(task: ScanTask | PartTask, file: Path, large: int) -> None:
    folded = compacted(Deployed(task.net).state_dict(), large)
    file.write_bytes(save({name: tensor.contiguous() for name, tensor in (task.state_dict() | folded).items()}))


def stored_size(file: Path) -> str:
    """The size of the part net in a weights file or a checkpoint."""
    with safe_open(file, "pt") as stored:
        width = stored.get_slice("net.joints.weight").get_shape()[1]
    return next(size for size, (_, own) in SIZES.items() if own == width)


def fill(module: nn.Module, stored: dict[str, Tensor], prefix: str = "") -> None:
    """Load a module from tensors that include others than its own."""
    module.load_state_dict({name: stored[prefix + name] for name in module.state_dict()})


def restore_weights(task: ScanTask | PartTask, file: Path) -> None:
    fill(task, read_compact(file))
    restore_net(task.net, file)


def restore_net(net: ScanNet | PartNet, file: Path) -> None:
    """Load the net alone, and take its batch norms back out of its convolutions."""
    fill(net, read_compact(file), "net.")
    with torch.no_grad():
        for _, conv, _, norm in normalised_convs(net):
            assert norm.running_var is not None
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            conv.weight /= torch.where(gain == 0, 1, gain)[:, None, None, None]


def restore_guide(guide: nn.Module, file: Path) -> None:
    """Load it with the trunk of a stored part net, rounded as it will be stored itself."""
    fill(guide, _expanded(compacted(read_compact(file), LARGE_IF_TIGHT)), "net.trunk.")


def store_compact(net: nn.Module, file: Path) -> None:
    """For a net without norms."""
    file.write_bytes(save(compacted(net.state_dict())))


def compacted(weights: dict[str, Tensor], large: int = LARGE) -> dict[str, Tensor]:
    """Large layers in int8, with a step for each output, and the rest in fp16."""
    tensors = {}
    for name, weight in weights.items():
        if weight.numel() < large or not name.endswith("weight"):
            tensors[name] = weight.half()
        else:
            steps = weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-8) / WEIGHT_LEVELS
            tensors[name], tensors[name + STEPS] = (weight / steps).round().to(torch.int8), steps
    return tensors


def read_compact(file: Path) -> dict[str, Tensor]:
    return _expanded(load_file(file))


def _expanded(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: tensor.float() * stored.get(name + STEPS, 1)
        for name, tensor in stored.items()
        if not name.endswith(STEPS)
    }


def byte_ranges(file: Path) -> dict[str, tuple[int, int]]:
    """Each tensor's offset and length in the file."""
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    spans = {name: entry["data_offsets"] for name, entry in json.loads(data[8:start]).items()}
    return {name: (start + first, last - first) for name, (first, last) in spans.items()}
