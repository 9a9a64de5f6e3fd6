"""A convnet's one weights file, which its ONNX graphs read and training resumes from.

It is a safetensors file: the folded layers in fp16, and the batch norms and priors in fp32.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from train.deploy import Deployed
from train.losses import PartTask, ScanTask
from train.networks import PartNet, ScanNet, normalised_convs


def store_weights(task: ScanTask | PartTask, file: Path) -> None:
    folded = {name: weight.half() for name, weight in Deployed(task.net).state_dict().items()}
    file.write_bytes(save({name: tensor.contiguous() for name, tensor in (task.state_dict() | folded).items()}))


def restore_weights(task: ScanTask | PartTask, file: Path) -> None:
    stored = load_file(file)
    task.load_state_dict({name: stored[name] for name in task.state_dict()})
    restore_net(task.net, file)


def restore_net(net: ScanNet | PartNet, file: Path) -> None:
    """Load the net alone, and take its batch norms back out of its convolutions."""
    stored = load_file(file)
    net.load_state_dict({name: stored[f"net.{name}"] for name in net.state_dict()})
    with torch.no_grad():
        for _, conv, _, norm in normalised_convs(net):
            assert norm.running_var is not None
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            conv.weight /= torch.where(gain == 0, 1, gain)[:, None, None, None]


def byte_ranges(file: Path) -> dict[str, tuple[int, int]]:
    """Each tensor's offset and length in the file."""
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    spans = {name: entry["data_offsets"] for name, entry in json.loads(data[8:start]).items()}
    return {name: (start + first, last - first) for name, (first, last) in spans.items()}
