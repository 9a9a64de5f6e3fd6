"""The nets' trunks. Each returns features at stride 8, and coarser ones that are `coarse_width` wide.

`weights` is "imagenet" (whatever the hub has pretrained), "random", or a safetensors file.
"""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

#: The residual blocks kept of ResNet-34's 3, 4, 6 and 3: as many as a CPU has time for, most of them at stride 16.
RESNET_BLOCKS = (1, 2, 5, 1)
FAST_WIDTH = 64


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


def backbone(name: str, weights: str, **options: Any) -> Any:
    overlay = {} if weights in ("imagenet", "random") else {"file": weights}
    return timm.create_model(name, pretrained=weights != "random", pretrained_cfg_overlay=overlay, **options)


@torch.no_grad()
def frozen_stem(net: Any, *layers: nn.Module) -> nn.Sequential:
    """The first layers, made to read BGR from 0 to 255. They hold few weights, and would cost much to train."""
    stem = nn.Sequential(*layers)
    fold_norms(stem)
    mean, std = (torch.tensor(net.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    weight, bias = stem.get_parameter("0.weight"), stem.get_parameter("0.bias")
    bias.sub_((weight.div_(std) * mean).sum((1, 2, 3)))
    weight.copy_(weight.flip(1) / 255)
    return stem.requires_grad_(False)


class FeaturePyramid(nn.Module):
    """A stem, three stages that end at strides 8, 16 and 32 with `widths`, and a way back up to stride 8."""

    def __init__(
        self,
        stem: nn.Module,
        stages: list[nn.Module],
        widths: tuple[int, int, int],
        width: int,
        middle: int,
        depth: int,
    ) -> None:
        super().__init__()
        self.stem, self.stages, self.coarse_width = stem, nn.ModuleList(stages), widths[2]
        self.from32 = conv_block(widths[2], middle, activate=False)
        self.from16 = conv_block(widths[1], middle, activate=False)
        self.from8 = conv_block(widths[0], width, activate=False)
        self.mix16 = nn.Sequential(conv_block(middle, middle, 3), conv_block(middle, width, activate=False))
        self.mix8 = nn.Sequential(*(conv_block(width, width, 3) for _ in range(depth)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        at8 = self.stages[0](self.stem(images))
        at16 = self.stages[1](at8)
        at32 = self.stages[2](at16)
        mixed = self.mix16(self.from16(at16) + functional.interpolate(self.from32(at32), scale_factor=2.0))
        return self.mix8(self.from8(at8) + functional.interpolate(mixed, scale_factor=2.0)), at32


def mobilenet(weights: str, width: int, middle: int = 96, depth: int = 2) -> FeaturePyramid:
    net = backbone("mobilenetv4_conv_small.e2400_r224_in1k", weights)
    stem = frozen_stem(net, net.conv_stem, net.bn1, net.blocks[0])
    return FeaturePyramid(stem, list(net.blocks[1:4]), (64, 96, 128), width, middle, depth)


def resnet(weights: str, width: int) -> FeaturePyramid:
    net = backbone("resnet34.a1_in1k", weights)
    at4, at8, *coarser = (getattr(net, f"layer{number}")[:kept] for number, kept in enumerate(RESNET_BLOCKS, 1))
    stem = frozen_stem(net, net.conv1, net.bn1, net.act1, net.maxpool)
    return FeaturePyramid(stem, [nn.Sequential(*at4, *at8), *coarser], (128, 256, 512), width, middle=192, depth=2)
