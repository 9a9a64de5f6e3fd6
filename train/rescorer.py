"""The multi-source deep model of Ouyang 2014 (equations 6 to 14), and its training."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from engines.backend import CANDIDATES, SOURCES
from engines.runner import Arrays
from engines.skeleton import JOINTS, SIGMAS
from tracker.model import RESCORER

#: Each source's share of the 200 and the 150 units of the first two layers.
UNITS = {"appearance": (80, 60), "deformation": (80, 60), "types": (40, 30)}
FUSED_UNITS = 100
#: In windows, each with all its candidates.
BATCH_SIZE = 192
#: Candidates differ far less than windows do, so the differences get a loss of their own.
RANKING_WEIGHT = 30.0
EPOCHS = 8


class Rescorer(nn.Module):
    """Returns each candidate's `score` (M, 1), and `residuals` (M, 34) for its joints in window pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.sources = nn.ModuleList(
            nn.Sequential(nn.Linear(SOURCES[name], first), nn.ReLU(), nn.Linear(first, second), nn.ReLU())
            for name, (first, second) in UNITS.items()
        )
        self.fuse = nn.Sequential(
            nn.Dropout(0.1), nn.Linear(sum(second for _, second in UNITS.values()), FUSED_UNITS), nn.ReLU()
        )
        self.score = nn.Linear(FUSED_UNITS, 1)
        self.residuals = nn.Linear(FUSED_UNITS, 2 * len(JOINTS))
        nn.init.zeros_(self.residuals.weight)

    def forward(self, appearance: Tensor, deformation: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        apart = [layers(source) for layers, source in zip(self.sources, (appearance, deformation, types), strict=True)]
        fused = self.fuse(torch.cat(apart, 1))
        return self.score(fused).sigmoid(), self.residuals(fused)


def joint_loss(net: nn.Module, rows: dict[str, Tensor]) -> Tensor:
    """Equation 14, in terms of keypoint similarity: the score predicts it, and the residuals raise it."""
    score, residuals = net(*(rows[name] for name in SOURCES))
    squared = ((rows["joints"] + residuals.view(-1, len(JOINTS), 2) - rows["truth"]) ** 2).sum(2)
    agreement = torch.exp(-squared / (8 * torch.tensor(SIGMAS).float() ** 2 * rows["area"][:, None]))
    misplaced = ((1 - agreement) * rows["labelled"]).sum() / rows["labelled"].sum().clamp(min=1)
    misranked = (score[:, 0] - rows["similarity"]).view(-1, CANDIDATES).var(1).mean()
    return functional.binary_cross_entropy(score[:, 0], rows["similarity"]) + misplaced + RANKING_WEIGHT * misranked


def load_rescorer(folder: Path) -> Rescorer:
    net, graph = Rescorer(), onnx.load(folder / RESCORER).graph
    net.load_state_dict({tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer})
    return net.eval()


def fit_rescorer(samples: Arrays, seed: int, start: Rescorer | None = None) -> Rescorer:
    """From `start`, a small set makes only a small change."""
    torch.manual_seed(seed)
    net, rows = (start or Rescorer()).train(), {name: torch.from_numpy(array) for name, array in samples.items()}
    count = len(rows["similarity"]) // CANDIDATES
    steps = max(EPOCHS * count // BATCH_SIZE, 10 if start else 100)
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-4 if start else 3e-3, total_steps=steps)
    for _ in trange(steps, desc="rescorer", unit="step"):
        drawn = (CANDIDATES * torch.randint(count, (BATCH_SIZE, 1)) + torch.arange(CANDIDATES)).ravel()
        optimiser.zero_grad()
        joint_loss(net, {name: tensor[drawn] for name, tensor in rows.items()}).backward()
        optimiser.step()
        schedule.step()
    return net.eval()
