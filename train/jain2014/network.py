"""The convnets of section 3.1: one sliding-window detector for each of face, shoulder, elbow and wrist."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.chains import CELL, CHAIN

#: A window is 64 pixels and a margin of real ones, in place of zero padding: 14 for the convolutions, 8 for LCN.
WINDOW = 64 + 2 * (14 + 8)
#: The side of a window's last feature maps.
FEATURES = 16
#: LCN does not amplify contrast below this many grey levels, which is noise.
LEAST_CONTRAST = 8.0
DROPOUT = 0.1


def local_contrast_normalised(pictures: Tensor, weights: Tensor) -> Tensor:
    """Subtractive and then divisive normalisation, over 9x9 pixels. (N, 3, H, W) -> (N, 3, H - 16, W - 16)."""
    centred = pictures[..., 4:-4, 4:-4] - functional.conv2d(pictures.mean(1, keepdim=True), weights)
    contrast = functional.conv2d((centred * centred).mean(1, keepdim=True), weights).clamp(min=LEAST_CONTRAST**2).sqrt()
    return centred[..., 4:-4, 4:-4] / contrast


class Detector(nn.Module):
    """Three convolution stages, then layers of 8192, 500, 100 and 1 units.

    Those are held as convolutions, so that they can slide over a whole picture.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            *(nn.Conv2d(3, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 32, 5), nn.ReLU(), nn.Dropout(DROPOUT)),
        )
        self.wide = nn.Conv2d(32, 500, FEATURES)
        self.narrow = nn.Sequential(
            *(nn.ReLU(), nn.Dropout(DROPOUT), nn.Conv2d(500, 100, 1)),
            *(nn.ReLU(), nn.Dropout(DROPOUT), nn.Conv2d(100, 1, 1)),
        )
        for layer in (*self.stages[::3], self.wide):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, normalised: Tensor) -> Tensor:
        """The logit of every window. (N, 3, 88 + 4h, 88 + 4w) -> (N, 1, h, w)."""
        return self.narrow(self.wide(self.stages(normalised)))

    def at(self, normalised: Tensor, cells: Tensor) -> Tensor:
        """The logits of some windows only, given as (N, K, 2) columns and rows. Returns (N, K)."""
        features = self.stages(normalised).permute(0, 2, 3, 1)
        count, height, width, maps = features.shape
        line, each = (torch.arange(size, device=cells.device) for size in (FEATURES, count))
        corners = (each[:, None] * height + cells[..., 1]) * width + cells[..., 0]
        places = corners.view(-1, 1) + (line[:, None] * width + line).ravel()
        windows = features.reshape(-1, maps).index_select(0, places.ravel()).view(len(places), -1)
        hidden = functional.linear(windows, self.wide.weight.permute(0, 2, 3, 1).flatten(1), self.wide.bias)
        return self.narrow(hidden[..., None, None]).view(count, -1)


class Detectors(nn.Module):
    """From a (1, H, W, 3) uint8 BGR picture to (1, 7, H / 4, W / 4) logits, in the order of `MAPPED`."""

    surround: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.parts = nn.ModuleList(Detector() for _ in CHAIN)
        bell = torch.exp(-(torch.arange(-4, 5) ** 2) / 8)
        self.register_buffer("surround", (bell[:, None] * bell)[None, None] / bell.sum() ** 2, persistent=False)

    def forward(self, canvas: Tensor) -> Tensor:
        padded = functional.pad(canvas.float().permute(0, 3, 1, 2), [(WINDOW - CELL) // 2] * 4)
        normalised = local_contrast_normalised(padded, self.surround.float())
        both = torch.cat([normalised, _mirrored(normalised)]).to(next(self.parameters()).dtype)
        logits = torch.cat([part(both) for part in self.parts], 1).float()
        left, right = logits[:1], _mirrored(logits[1:])
        return torch.cat([(left[:, :1] + right[:, :1]) / 2, left[:, 1:], right[:, 1:]], 1)


def _mirrored(maps: Tensor) -> Tensor:
    """TensorRT cannot work out the shape of what `flip` exports."""
    return maps.index_select(3, maps.shape[3] - 1 - torch.arange(maps.shape[3], device=maps.device))
