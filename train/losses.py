"""What the two convnets and their spatial models are trained to do."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.geometry import BAND, STRIDE, WINDOW
from engines.skeleton import JOINTS, LIMBS, MIXTURE_TYPES, SIGMAS
from train.crops import Batch, occluded, recoloured
from train.networks import PartNet, ScanNet
from train.priors import SpatialModel
from train.transformers import rate_factor

Losses = dict[str, Tensor]
_entropy = functional.binary_cross_entropy_with_logits

#: The priors are logs, and need larger steps than the weights to move at all.
PRIOR_RATE_FACTOR = 3


def _cell_centres(maps: Tensor) -> tuple[Tensor, Tensor]:
    """(1, w) x and (h, 1) y, in cells."""
    rows, columns = (torch.arange(size, device=maps.device) + 0.5 for size in maps.shape[-2:])
    return columns[None], rows[:, None]


def _cpu_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(images: Tensor, dense: bool) -> torch.autocast:
    """bf16 on a GPU. On a CPU that has it, it is faster only for `dense` nets, with no depthwise convolutions."""
    return torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda or (dense and _cpu_has_bf16()))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


class Task(nn.Module):
    """A net with what trains it: `forward` gives a batch's losses."""

    def optimiser(self) -> torch.optim.Optimizer:
        """Each group has a `factor` for the learning rate."""
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                is_prior, decay = name.startswith("spatial."), 0.05 * (weight.ndim > 1)
                groups.setdefault((PRIOR_RATE_FACTOR, 0) if is_prior else (rate_factor(name), decay), []).append(weight)
        listed = [{"params": own, "factor": factor, "weight_decay": decay} for (factor, decay), own in groups.items()]
        return torch.optim.AdamW(listed, betas=(0.9, 0.99), fused=True)


class ScanTask(Task):
    """The scan net and its spatial model. Batches are a multiple of 16."""

    def __init__(self, net: ScanNet, spatial: SpatialModel) -> None:
        super().__init__()
        self.net, self.spatial = net, spatial

    def forward(self, batch: Batch) -> Losses:
        # Crops go through the net sixteen to a canvas, so that it sees borders as seldom as in use.
        canvases = _to_canvases(recoloured(batch["crops"], batch["colours"]))
        with mixed_precision(canvases, dense=False):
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
    entropy = _entropy(logits, targets, reduction="none")
    return entropy * (logits.sigmoid() - targets) ** 2


def _to_canvases(crops: Tensor) -> Tensor:
    count, channels, height, width = crops.shape
    tiled = crops.reshape(count // 16, 4, 4, channels, height, width).permute(0, 1, 4, 2, 5, 3)
    return tiled.reshape(count // 16, 4 * height, 4 * width, channels).permute(0, 3, 1, 2)


def _from_canvases(maps: Tensor) -> Tensor:
    count, channels, height, width = maps.shape
    tiled = maps.unflatten(3, (4, -1)).unflatten(2, (4, -1)).permute(0, 2, 4, 1, 3, 5)
    return tiled.reshape(16 * count, channels, height // 4, width // 4)


class Description(NamedTuple):
    """A part net's outputs. Maps are flat, with C cells."""

    joints: Tensor  # (N, 17, C) log probabilities
    filtered: Tensor  # the same, after prior convolution
    offsets: Tensor  # (N, 17, 2, C)
    types: Tensor  # (N, 64, C)
    presence: Tensor
    box: Tensor


class PartTask(Task):
    """The part net and its spatial model, which joins in once windows have their full size."""

    directions: Tensor
    limbs: Tensor
    precision: Tensor
    around: Tensor

    def __init__(self, net: PartNet, spatial: SpatialModel, directions: Tensor) -> None:
        super().__init__()
        self.net, self.spatial = net, spatial
        convs = [layer for layer in net.modules() if isinstance(layer, nn.Conv2d)]
        self._dense = all(layer.groups == 1 for layer in convs if layer.weight.requires_grad)
        #: Describes each window as it was before it was recoloured and occluded.
        self.teacher: Callable[[Tensor], Description] | None = None
        self.register_buffer("directions", directions)
        self.register_buffer("limbs", torch.tensor(LIMBS), persistent=False)
        self.register_buffer("precision", torch.tensor(SIGMAS.mean() / SIGMAS).float().sqrt(), persistent=False)
        self.register_buffer("around", torch.cartesian_prod(*[torch.arange(-1, 2)] * 2), persistent=False)

    def describe(self, windows: Tensor) -> Description:
        with mixed_precision(windows, self._dense):
            logits, details, presence, box = self.net(windows)
        joints = filtered = logits.flatten(2).log_softmax(2)
        if windows.shape[2:] == WINDOW:
            # Weighing each joint by whether it is in view keeps guesses from steering their neighbours.
            beliefs = joints.exp() * presence[:, :-1, None].detach().sigmoid()
            filtered = self.spatial(logits, beliefs.view_as(logits)).flatten(2).log_softmax(2)
        offsets, types = details.flatten(2).tensor_split([2 * len(JOINTS)], 1)
        return Description(joints, filtered, offsets.unflatten(1, (-1, 2)), types, presence, box)

    def forward(self, batch: Batch) -> Losses:
        crops, labelled, known = batch["crops"], batch["labelled"], 1 - batch["unknown"]
        own = self.describe(recoloured(occluded(crops, batch["patches"]), batch["colours"]))
        cells, steps, targets = self._neighbourhoods(batch["joints"] / STRIDE, *crops.shape[1:3])
        misses = (own.offsets.gather(3, cells[:, :, None].expand(-1, -1, 2, -1)).mT - steps).abs().sum(3)
        losses = {
            "joints": _weighted_mean(-(_blended(own).gather(2, cells) * targets).sum(2), labelled),
            "offsets": _weighted_mean((misses * targets.sqrt()).sum(2) / 2.3 * self.precision, labelled),
            "types": 0.2 * self._type_entropy(own.types, cells, batch),
            "in_view": _entropy(own.presence[:, :-1], labelled, known),
            "person": 0.5 * _entropy(own.presence[:, -1], batch["present"], known.amax(1)),
            "box": _box_error(own.box, batch["boxes"], batch["boxed"]) / crops.shape[1],
        }
        if self.teacher:
            losses["taught"] = self._disagreement(own, self.teacher(crops.permute(0, 3, 1, 2).float()), batch)
        return losses

    def _disagreement(self, own: Description, taught: Description, batch: Batch) -> Tensor:
        """The same losses with the teacher's outputs as labels, which it has for every joint and every person."""
        odds, likely = taught.filtered.exp(), taught.presence.sigmoid()
        weights = torch.maximum(likely[:, :-1] * likely[:, -1:], batch["labelled"])
        misses = (own.offsets - taught.offsets).abs().sum(2) * self.precision[:, None]
        return (
            _weighted_mean((odds * (taught.filtered - _blended(own) + misses)).sum(2), weights)
            + _entropy(own.presence[:, :-1], likely[:, :-1])
            + 0.5 * _entropy(own.presence[:, -1], likely[:, -1])
            + 0.5 * _box_error(own.box, taught.box, batch["upright"] * likely[:, -1]) / WINDOW[0]
        )

    def _neighbourhoods(self, joints: Tensor, window_height: int, window_width: int) -> tuple[Tensor, Tensor, Tensor]:
        """The 3x3 cells around each joint: flat indices (N, 17, 9), steps to the joint, and shares."""
        height, width = window_height // STRIDE, window_width // STRIDE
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


def _blended(description: Description) -> Tensor:
    """The joint maps that are scored: mostly the filtered ones, which the tracker reads."""
    return 0.3 * description.joints + 0.7 * description.filtered


def _box_error(boxes: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return 8 * _weighted_mean((boxes - targets).abs().mean(1), weights)
