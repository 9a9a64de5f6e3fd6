"""The trained nets in the form that the tracker runs them: uint8 pictures in, named arrays out."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from engines.backend import Priors
from engines.runner import Arrays
from engines.skeleton import JOINTS
from train.networks import PartNet, ScanNet
from train.priors import SpatialModel
from train.trunks import fold_norms


class Deployed(nn.Module):
    """A copy of a net with its batch norms folded. It computes in the type of its weights."""

    def __init__(self, net: ScanNet | PartNet) -> None:
        super().__init__()
        self.net = deepcopy(net).eval()
        fold_norms(self.net)
        self.scans = isinstance(net, ScanNet)
        self.input = "canvas" if self.scans else "windows"
        self.outputs = ["parts", "extents"] if self.scans else ["joints", "offsets", "types", "presence", "box"]
        self.requires_grad_(False).eval()

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        outputs = self.net(pictures.to(next(self.parameters()).dtype).permute(0, 3, 1, 2))
        if self.scans:
            return outputs
        joints, details, presence, box = outputs
        return joints, details[:, : 2 * len(JOINTS)], details[:, 2 * len(JOINTS) :], presence, box


class TorchRunner:
    """Runs a net for the tracker's stages where no export exists yet."""

    def __init__(self, net: Deployed, device: str) -> None:
        self._net, self._device = net.to(device), device

    @torch.inference_mode()
    def __call__(self, inputs: Arrays) -> Arrays:
        outputs = self._net(torch.from_numpy(inputs[self._net.input]).to(self._device))
        return {
            name: output.contiguous().cpu().numpy() for name, output in zip(self._net.outputs, outputs, strict=True)
        }


def deployed_priors(spatial: SpatialModel) -> Priors:
    logs = spatial.log_vertical, spatial.log_horizontal, spatial.log_floor, spatial.log_lambda
    # The lower bound keeps products of the priors' tails from becoming subnormal, which is slow.
    vertical, horizontal, floor, weight = (log.detach().clamp(min=-20).exp().numpy() for log in logs)
    return Priors(spatial.edges.numpy(), vertical, horizontal, floor, weight, spatial.bias.detach().numpy())
