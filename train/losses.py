"""What the two convnets and their spatial models are trained to do."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.geometry import BAND, STRIDE, WINDOW
from engines.skeleton import JOINTS, LIMBS, MIXTURE_TYPES, SIGMAS
from train.crops import Batch, warp
from train.networks import PartNet, ScanNet
from train.priors import SpatialModel
from train.scan_samples import CROP

Losses = dict[str, Tensor]

#: The priors are logs, and need larger steps than the weights to move at all.
PRIOR_RATE_FACTOR = 3


def _cell_centres(maps: Tensor) -> tuple[Tensor, Tensor]:
    """(1, w) x and (h, 1) y, in cells."""
    rows, columns = (torch.arange(size, device=maps.device) + 0.5 for size in maps.shape[-2:])
    return columns[None], rows[:, None]


def _mixed_precision(images: Tensor) -> torch.autocast:
    """bf16 on a GPU. On a CPU it is slower than fp32 for these nets."""
    return torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda)


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


class Task(nn.Module):
    """A net with what trains it: `forward` gives a batch's losses."""

    def optimiser(self) -> torch.optim.Optimizer:
        """Each group has a `factor` for the learning rate."""
        trained = [(name, p) for name, p in self.named_parameters() if p.requires_grad]
        priors = [p for name, p in trained if name.startswith("spatial.")]
        rest = [p for name, p in trained if not name.startswith("spatial.")]
        groups = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": 0.05, "factor": 1},
            {"params": [p for p in rest if p.ndim == 1], "weight_decay": 0, "factor": 1},
            {"params": priors, "weight_decay": 0, "factor": PRIOR_RATE_FACTOR},
        ]
        return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


class ScanTask(Task):
    """The scan net and its spatial model. Batches are a multiple of 16."""

    def __init__(self, net: ScanNet, spatial: SpatialModel) -> None:
        super().__init__()
        self.net, self.spatial = net, spatial

    def forward(self, batch: Batch) -> Losses:
        # Crops go through the net sixteen to a canvas, so that it sees borders as seldom as in use.
        canvases = _to_canvases(warp(batch, CROP))
        with _mixed_precision(canvases):
            logits, extents = map(_from_canvases, self.net(canvases))
        targets, counted, owners = self._targets(batch, logits)
        filtered = self.spatial(logits, logits.sigmoid())[:, 0]
        people = batch["parts"][:, :, 0, 2].sum().clamp(min=1)
        x, y = _cell_centres(logits)
        left, top, right, bottom = (owners / STRIDE).unbind(-1)
        steps = [(left + right) / 2 - x, (top + bottom) / 2 - y]
        logs = [((high - low).clamp(min=0.1) * STRIDE / BAND).log() for low, high in ((left, right), (top, bottom))]
        errors = (extents - torch.stack(steps + logs, 1)).abs()
        size = torch.maximum(right - left, bottom - top).clamp(min=1)
        return {
            "parts": 0.15 * (_focal(logits, targets) * counted).sum() / people,
            "centre": (_focal(filtered, targets[:, 0]) * counted[:, 0]).sum() / people,
            "extent": _weighted_mean(3 * errors[:, :2].sum(1) / size + errors[:, 2:].sum(1), targets[:, 0]),
        }

    @staticmethod
    def _targets(batch: Batch, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Target maps (N, 4, h, w), the cells that count, and the box each cell answers for (N, h, w, 4)."""
        x, y = _cell_centres(like)
        parts, boxes = batch["parts"][..., None, None], batch["boxes"][..., None, None] / STRIDE
        left, top, right, bottom = boxes.unbind(2)
        bumps = parts[:, :, :, 2]
        for axis, cells, extent in ((0, x, right - left), (1, y, bottom - top)):
            squared = ((cells - parts[:, :, :, axis] / STRIDE) ** 2 - 0.25).clamp(min=0)
            spread = (0.13 * extent).clamp(min=0.45)[:, :, None]
            bumps = bumps * torch.exp(-(squared / (2 * spread**2)).clamp(max=30))
        targets, person = bumps.max(1)
        inside = ((x > left - 0.5) & (x < right + 0.5)) & ((y > top - 0.5) & (y < bottom + 0.5))
        ignored = (inside & (batch["ignored"][..., None, None] > 0)).any(1, keepdim=True)
        owners = batch["boxes"][torch.arange(len(person), device=like.device)[:, None, None], person[:, 0]]
        return targets, ~ignored | (targets > 0.05), owners


def _focal(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy against soft targets, with the cells that are already right turned down."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets) ** 2


def _to_canvases(crops: Tensor) -> Tensor:
    count, channels, height, width = crops.shape
    tiled = crops.view(count // 16, 4, 4, channels, height, width).permute(0, 1, 4, 2, 5, 3)
    return tiled.reshape(count // 16, 4 * height, 4 * width, channels).permute(0, 3, 1, 2)


def _from_canvases(maps: Tensor) -> Tensor:
    count, channels, height, width = maps.shape
    tiled = maps.unflatten(3, (4, -1)).unflatten(2, (4, -1)).permute(0, 2, 4, 1, 3, 5)
    return tiled.reshape(16 * count, channels, height // 4, width // 4)


class PartTask(Task):
    """The part net and its spatial model, which joins in once windows have their full size."""

    directions: Tensor
    limbs: Tensor
    precision: Tensor
    around: Tensor

    def __init__(self, net: PartNet, spatial: SpatialModel, directions: Tensor) -> None:
        super().__init__()
        self.net, self.spatial = net, spatial
        self.register_buffer("directions", directions)
        self.register_buffer("limbs", torch.tensor(LIMBS), persistent=False)
        self.register_buffer("precision", torch.tensor(SIGMAS.mean() / SIGMAS).float().sqrt(), persistent=False)
        self.register_buffer("around", torch.cartesian_prod(*[torch.arange(-1, 2)] * 2), persistent=False)

    def forward(self, batch: Batch) -> Losses:
        height, width = (side * 8 // 9 for side in batch["tiles"].shape[1:3])
        windows = warp(batch, (height, width))
        with _mixed_precision(windows):
            logits, details, presence, box = self.net(windows)
        labelled = batch["labelled"]
        cells, steps, targets = self._neighbourhoods(batch["joints"] / STRIDE, logits)
        details = details.flatten(2)
        offsets = details[:, : 2 * len(JOINTS)].unflatten(1, (-1, 2)).gather(3, cells[:, :, None].expand(-1, -1, 2, -1))
        misses = (offsets.mT - steps).abs().sum(3)
        losses = {
            "joints": _map_entropy(logits, cells, targets, labelled),
            "offsets": _weighted_mean((misses * targets.sqrt()).sum(2) / 2.3 * self.precision, labelled),
            "types": 0.2 * self._type_entropy(details[:, 2 * len(JOINTS) :], cells, batch),
            "in_view": functional.binary_cross_entropy_with_logits(presence[:, :-1], labelled, 1 - batch["unknown"]),
            "person": 0.5 * functional.binary_cross_entropy_with_logits(presence[:, -1], batch["present"]),
            "box": 8 * _weighted_mean((box - batch["boxes"]).abs().mean(1) / height, batch["boxed"]),
        }
        if (height, width) == WINDOW:
            # Weighing each joint by whether it is in view keeps guesses from steering their neighbours.
            beliefs = logits.flatten(2).softmax(2) * presence[:, :-1, None].detach().sigmoid()
            filtered = self.spatial(logits, beliefs.view_as(logits))
            losses["filtered"] = 0.7 * _map_entropy(filtered, cells, targets, labelled)
            losses["joints"] = 0.3 * losses["joints"]
        return losses

    def _neighbourhoods(self, joints: Tensor, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The 3x3 cells around each joint: flat indices (N, 17, 9), steps to the joint, and shares."""
        height, width = maps.shape[2:]
        x, y = (joints.floor().long()[:, :, None] + self.around).unbind(3)
        steps = joints[:, :, None] - torch.stack([x, y], 3) - 0.5
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        shares = torch.exp(-(steps**2).sum(3) / (2 * 0.55**2)) * inside
        cells = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
        return cells, steps, shares / shares.sum(2, keepdim=True).clamp(min=1e-6)

    def _type_entropy(self, maps: Tensor, cells: Tensor, batch: Batch) -> Tensor:
        joint, parent = self.limbs.unbind(1)
        limbs = batch["joints"][:, joint] - batch["joints"][:, parent]
        types = (self.directions * limbs[:, :, None]).sum(3).argmax(2)
        own_cell = cells[:, joint, 4, None, None].expand(-1, -1, MIXTURE_TYPES, 1)
        logits = maps.unflatten(1, (-1, MIXTURE_TYPES)).gather(3, own_cell)[..., 0]
        entropy = functional.cross_entropy(logits.mT, types, reduction="none")
        return _weighted_mean(entropy, batch["labelled"][:, joint] * batch["labelled"][:, parent])


def _map_entropy(logits: Tensor, cells: Tensor, targets: Tensor, labelled: Tensor) -> Tensor:
    return _weighted_mean(-(logits.flatten(2).log_softmax(2).gather(2, cells) * targets).sum(2), labelled)
