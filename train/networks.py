"""The scan net and the part net. Both take BGR values from 0 to 255, shaped (N, 3, H, W)."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from engines.geometry import STRIDE
from engines.skeleton import COARSE_PARTS, JOINTS, LIMBS, MIXTURE_TYPES

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


def conv_block(inputs: int, outputs: int, kernel: int = 1, activate: bool = True) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs)]
    return nn.Sequential(*layers, *[nn.ReLU(inplace=True)] * activate)


def normalised_convs(net: nn.Module) -> list[tuple[str, nn.Conv2d, str, nn.BatchNorm2d]]:
    """Each convolution that a batch norm follows, with that norm and both their names."""
    layers = [(name, m) for name, m in net.named_modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    return [
        (conv_name, conv, norm_name, norm)
        for (conv_name, conv), (norm_name, norm) in pairwise(layers)
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    ]


def fold_norms(net: nn.Module) -> None:
    """Merge every batch norm into its convolution, in place."""
    for _, conv, name, norm in normalised_convs(net):
        assert norm.running_mean is not None and norm.running_var is not None
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        net.set_submodule(name, getattr(norm, "act", nn.Identity()))  # timm's norms hold the activation


class Trunk(nn.Module):
    """MobileNetV4 and a feature pyramid. Returns features at stride 8 and at stride 32.

    `weights` is "imagenet" (from the hub), "random", or a safetensors file. The layers down to
    stride 4 are frozen: they cost a fifth of a training step and hold 1% of the weights.
    """

    def __init__(self, weights: str, middle: int, width: int, depth: int) -> None:
        super().__init__()
        overlay = {} if weights in ("imagenet", "random") else {"file": weights}
        backbone: Any = timm.create_model(BACKBONE, pretrained=weights != "random", pretrained_cfg_overlay=overlay)
        self.stem = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
        self.stages = nn.ModuleList(backbone.blocks[1:4])
        self._freeze_stem(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        self.from32 = conv_block(128, middle, activate=False)
        self.from16 = conv_block(96, middle, activate=False)
        self.from8 = conv_block(64, width, activate=False)
        self.mix16 = nn.Sequential(conv_block(middle, middle, 3), conv_block(middle, width, activate=False))
        self.mix8 = nn.Sequential(*(conv_block(width, width, 3) for _ in range(depth)))

    @torch.no_grad()
    def _freeze_stem(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        fold_norms(self.stem)
        self.stem.requires_grad_(False)
        weight, bias = self.stem.get_parameter("0.weight"), self.stem.get_parameter("0.bias")
        weight.div_(torch.tensor(std)[:, None, None])
        bias.sub_((weight * torch.tensor(mean)[:, None, None]).sum((1, 2, 3)))
        weight.copy_(weight.flip(1) / 255)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        at8 = self.stages[0](self.stem(images))
        at16 = self.stages[1](at8)
        at32 = self.stages[2](at16)
        mixed = self.mix16(self.from16(at16) + functional.interpolate(self.from32(at32), scale_factor=2.0))
        return self.mix8(self.from8(at8) + functional.interpolate(mixed, scale_factor=2.0)), at32


class ScanNet(nn.Module):
    """Returns `parts` (N, 4, h, w) logits, and `extents` (N, 4, h, w).

    An extent is the step from the cell to the body centre in cells, then the logs of width and
    height over the band's lower bound.
    """

    def __init__(self, weights: str = "random") -> None:
        super().__init__()
        self.trunk = Trunk(weights, middle=64, width=48, depth=1)
        self.head = nn.Conv2d(48, 1 + len(COARSE_PARTS) + 4, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.get_parameter("bias").data[:-4] = -4.0

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.head(self.trunk(images)[0]).float()
        return maps[:, :-4], maps[:, -4:]


class PartNet(nn.Module):
    """Describes the person in the middle of each window.

    Returns `joints` (N, 17, h, w) logits; `details` (N, 98, h, w), which are 17 x 2 steps from the
    cell to the joint in cells and then 16 x 4 mixture-type logits; `presence` (N, 18) logits that
    each joint is in view and that anyone is there; and `box` (N, 4) in window pixels.
    """

    def __init__(self, weights: str = "random") -> None:
        super().__init__()
        self.trunk = Trunk(weights, middle=96, width=64, depth=2)
        self.joints = nn.Conv2d(64, len(JOINTS), 1)
        self.details = nn.Conv2d(64, 2 * len(JOINTS) + MIXTURE_TYPES * len(LIMBS), 1)
        self.edges = nn.Conv2d(64, 8, 1)
        self.context = conv_block(128, 128)
        self.presence = nn.Sequential(nn.Linear(128 + len(JOINTS), 128), nn.ReLU(), nn.Linear(128, len(JOINTS) + 1))
        for head in (self.joints, self.details, self.edges):
            nn.init.normal_(head.weight, std=0.01)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, coarse = self.trunk(images)
        joints = self.joints(features)
        summary = torch.cat([self.context(coarse).mean((2, 3)), joints.amax((2, 3)) / 4], 1)
        box = self._vote_edges(self.edges(features).float())
        return joints.float(), self.details(features).float(), self.presence(summary).float(), box

    @staticmethod
    def _vote_edges(maps: Tensor) -> Tensor:
        """Each cell votes for each edge of the box, with a weight. (N, 8, h, w) -> (N, 4)."""
        rows, columns = (torch.arange(size, device=maps.device, dtype=maps.dtype) + 0.5 for size in maps.shape[2:])
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy") * 2).flatten(1)
        maps = maps.flatten(2)
        return (maps[:, :4].softmax(2) * (cells + maps[:, 4:])).sum(2) * STRIDE
