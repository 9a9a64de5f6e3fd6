"""The scan net and the part net. Both take BGR values from 0 to 255, shaped (N, 3, H, W)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from engines.geometry import STRIDE
from engines.skeleton import COARSE_PARTS, JOINTS, LIMBS, MIXTURE_TYPES
from train.transformers import GuidedTransformer, Transformer
from train.trunks import FAST_WIDTH, FeaturePyramid, conv_block, mobilenet, resnet

Trunk = FeaturePyramid | GuidedTransformer | Transformer

DEFAULT_SIZE = "fast"
#: Each size of part net: its trunk, and the trunk's width, by which stored weights are told apart.
SIZES: dict[str, tuple[Callable[[str, int], Trunk], int]] = {
    "fast": (mobilenet, FAST_WIDTH),
    "accurate": (GuidedTransformer, 2 * FAST_WIDTH),
    "resnet": (resnet, 96),
    "teacher": (Transformer, 192),
}


class ScanNet(nn.Module):
    """Returns `parts` (N, 4, h, w) logits, and `extents` (N, 4, h, w).

    An extent is the step from the cell to the body centre in cells, then the logs of width and
    height over the band's lower bound.
    """

    def __init__(self, weights: str = "random") -> None:
        super().__init__()
        self.trunk = mobilenet(weights, width=48, middle=64, depth=1)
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

    def __init__(self, weights: str = "random", size: str = DEFAULT_SIZE) -> None:
        super().__init__()
        trunk, width = SIZES[size]
        self.trunk: Trunk = trunk(weights, width)
        self.joints = nn.Conv2d(width, len(JOINTS), 1)
        self.details = nn.Conv2d(width, 2 * len(JOINTS) + MIXTURE_TYPES * len(LIMBS), 1)
        self.edges = nn.Conv2d(width, 8, 1)
        self.context = conv_block(self.trunk.coarse_width, 128)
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
