"""Spatial priors (Jain 3.2): histograms from the labels, and their trainable form."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from engines.geometry import BAND, STRIDE, WINDOW, sizes, windows_around
from engines.skeleton import LIMBS, MIRROR, MIXTURE_TYPES
from train.scan_samples import coarse_parts
from train.shards import Shards

RANK = 2


def smoothed_histogram(steps: np.ndarray, radius: int) -> np.ndarray:
    """Where a part lies given its neighbour at the origin. (M, 2) x, y in cells -> (K, K), sum 1."""
    edges = np.arange(-radius - 0.5, radius + 1)
    counts = np.histogram2d(steps[:, 1], steps[:, 0], (edges, edges))[0] + 1e-3
    smoothed = cv2.GaussianBlur(counts, (0, 0), 0.8, borderType=cv2.BORDER_CONSTANT)
    return smoothed / smoothed.sum()


def factorise(histogram: np.ndarray, rank: int = RANK) -> tuple[np.ndarray, np.ndarray]:
    """Positive (rank, K) factors with `vertical.T @ horizontal` close to the histogram.

    They are fitted as a mixture by EM, which gets the tails right where least squares
    would not, and the tails are what counts in log space.
    """
    vertical, horizontal = np.random.default_rng(0).uniform(0.5, 1, (2, rank, len(histogram)))
    for _ in range(200):
        ratio = histogram / (vertical.T @ horizontal)
        vertical, horizontal = vertical * (horizontal @ ratio.T), horizontal * (vertical @ ratio)
        horizontal /= horizontal.sum(1, keepdims=True)
    return vertical.clip(1e-8), horizontal.clip(1e-8)


class SpatialModel(nn.Module):
    """Jain's equation 2 with trainable priors: the twin of `engines.cpu.priors.convolve_priors`.

    `edges` (E, 2) lists (part, neighbour) pairs. Parameters are logs, so that priors stay positive.
    """

    edges: Tensor

    def __init__(self, edges: np.ndarray, histograms: list[np.ndarray], floor: float) -> None:
        super().__init__()
        vertical, horizontal = (np.stack(each) for each in zip(*map(factorise, histograms), strict=True))
        self.register_buffer("edges", torch.tensor(edges))
        self.log_vertical = nn.Parameter(torch.tensor(vertical).float().log())
        self.log_horizontal = nn.Parameter(torch.tensor(horizontal).float().log())
        self.log_floor = nn.Parameter(torch.full((len(edges),), floor).log())
        self.log_lambda = nn.Parameter(torch.zeros(int(edges.max()) + 1))
        self.bias = nn.Parameter(torch.zeros(int(edges.max()) + 1))

    def forward(self, logits: Tensor, probabilities: Tensor) -> Tensor:
        """(N, P, h, w) twice -> (N, P, h, w) filtered logits."""
        down = _sliding(self.log_vertical.exp(), logits.shape[2])
        across = _sliding(self.log_horizontal.exp(), logits.shape[3])
        spread = torch.einsum("eryi,neij->neyrj", down, probabilities[:, self.edges[:, 1]])
        messages = torch.einsum("neyrj,erxj->neyx", spread, across)
        evidence = torch.log1p(messages / self.log_floor.exp()[:, None, None])
        unary = logits * self.log_lambda.exp()[:, None, None] + self.bias[:, None, None]
        return unary.index_add(1, self.edges[:, 0], evidence)


def _sliding(taps: Tensor, size: int) -> Tensor:
    """The matrices that convolve a line of `size` cells with each kernel. (..., K) -> (..., size, size)."""
    radius, line = taps.shape[-1] // 2, torch.arange(size, device=taps.device)
    step = line[:, None] - line
    return taps[..., (step + radius).clamp(0, 2 * radius)] * (step.abs() <= radius)


def steps_between(points: np.ndarray, part: int, neighbour: int) -> np.ndarray:
    """From the neighbour to the part, for everyone who has both. (N, P, 3) -> (M, 2)."""
    both = (points[:, part, 2] > 0) & (points[:, neighbour, 2] > 0)
    return points[both, part, :2] - points[both, neighbour, :2]


def _canonical_joints(data: Shards) -> np.ndarray:
    """Everyone's joints and their mirror image, in cells of a canonical window."""
    joints = data.keypoints[data.posed].copy()
    joints[..., :2] /= STRIDE * windows_around(data.boxes[data.posed])[:, None, 2:]
    return np.concatenate([joints, joints[:, MIRROR] * (-1, 1, 1)])


def part_priors(data: Shards) -> SpatialModel:
    """Priors in both directions along every limb."""
    joints, edges = _canonical_joints(data), np.concatenate([LIMBS, LIMBS[:, ::-1]])
    radius = WINDOW[1] // STRIDE - 1
    return SpatialModel(edges, [smoothed_histogram(steps_between(joints, *edge), radius) for edge in edges], floor=0.01)


def scan_priors(data: Shards) -> SpatialModel:
    """Priors for the body centre given each coarse part, over the sizes of one band."""
    boxes = data.boxes[data.posed]
    parts = coarse_parts(boxes, data.keypoints[data.posed])
    size = BAND * 2 ** np.linspace(0, 1, len(boxes))
    parts[..., :2] *= (size / sizes(boxes).max(1) / STRIDE)[:, None, None]
    edges = np.array([(0, part) for part in range(1, parts.shape[1])])
    return SpatialModel(edges, [smoothed_histogram(steps_between(parts, *edge), 6) for edge in edges], floor=0.1)


def limb_directions(data: Shards) -> np.ndarray:
    """The mixture types: k-means clusters of each limb's direction, as (16, 4, 2) unit vectors."""
    joints, clusters = _canonical_joints(data), []
    for limb in LIMBS:
        steps = steps_between(joints, *limb)
        directions = steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-6)
        mean_x, mean_y = directions.sum(0)
        angles = np.arctan2(mean_y, mean_x) + np.linspace(-1.5, 1.5, MIXTURE_TYPES)
        means = np.column_stack([np.cos(angles), np.sin(angles)])
        for _ in range(20):
            means = means + np.eye(MIXTURE_TYPES)[(directions @ means.T).argmax(1)].T @ directions
            means /= np.linalg.norm(means, axis=1, keepdims=True)
        clusters.append(means)
    return np.array(clusters, np.float32)
