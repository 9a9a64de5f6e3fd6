"""The multi-source deep model of Ouyang 2014 as written, and the variants of it that its tables compare."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM
from torch import Tensor, nn
from torch.nn import functional

from engines.backend import CANDIDATES, SOURCES
from engines.geometry import STRIDE
from engines.runner import Arrays
from engines.skeleton import JOINTS
from train.rescorer import BATCH_SIZE, FUSED_UNITS, UNITS, joint_loss

STEPS, RBM_ROWS = 2000, 20_000
#: A candidate with this keypoint similarity counts as correct.
CORRECT = 0.5
#: The paper's equation 14 gives its terms no weights, and its locations no unit.
L1_WEIGHT = 1e-5
#: Its positives have their parts near the truth. Ours count the joints within this many window pixels, the unit too.
NEAR = 16.0

Rows = dict[str, Tensor]


@dataclass(frozen=True)
class Design:
    depth: int = 3
    separate: bool = True
    scores: bool = True
    locates: bool = True
    pretrained: bool = True
    sparse: bool = True
    #: The shipped rescorer's ReLUs in place of sigmoids, and its loss in place of equation 14.
    rectified: bool = False
    our_loss: bool = False


class DeepModel(nn.Module):
    """Equations 6 to 13. Sources are first squashed into (0, 1), which an RBM needs."""

    def __init__(self, design: Design, rows: Rows) -> None:
        super().__init__()
        self.design, self._activate = design, torch.relu if design.rectified else torch.sigmoid
        self._spreads = {name: torch.std_mean(rows[name], 0) for name in SOURCES}
        widths = np.array([(SOURCES[name], *units) for name, units in UNITS.items()])[:, : design.depth + 1]
        widths = widths if design.separate else widths.sum(0, keepdims=True)
        self.branches = nn.ModuleList(_layers(own.tolist()) for own in widths)
        top = [int(widths[:, -1].sum()), FUSED_UNITS][: 1 + (design.depth == 3)]
        self.fused, self.heads = _layers(top), nn.Linear(top[-1], 1 + 2 * len(JOINTS))
        nn.init.zeros_(self.heads.weight)
        nn.init.zeros_(self.heads.bias)

    def forward(self, *sources: Tensor, pretrain: np.random.RandomState | None = None) -> tuple[Tensor, Tensor]:
        """Each candidate's score (equation 12), and the steps to its joints' true places (equation 13)."""
        inputs = [
            (source - mean) / (std + 1e-6) for source, (std, mean) in zip(sources, self._spreads.values(), strict=True)
        ]
        inputs = inputs if self.design.rectified else [each.sigmoid() for each in inputs]
        branches = zip(self.branches, inputs if self.design.separate else [torch.cat(inputs, 1)], strict=True)
        apart = [self._through(layers, each, pretrain) for layers, each in branches]
        outputs = self.heads(self._through(self.fused, torch.cat(apart, 1), pretrain))
        return outputs[:, :1].sigmoid(), STRIDE * outputs[:, 1:]

    def _through(self, layers: nn.Module, values: Tensor, pretrain: np.random.RandomState | None) -> Tensor:
        for layer in layers.children():
            if pretrain:
                pretrain_as_rbm(cast(nn.Linear, layer), values, pretrain)
            values = self._activate(layer(values))
        return values


def _layers(widths: list[int]) -> nn.ModuleList:
    return nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))


@torch.no_grad()
def pretrain_as_rbm(layer: nn.Linear, visible: Tensor, random: np.random.RandomState) -> None:
    """Equation 16: a layer and the one below it as a restricted Boltzmann machine."""
    rbm = BernoulliRBM(layer.out_features, learning_rate=0.1, batch_size=50, n_iter=5, random_state=random)
    rbm.fit(visible.detach().numpy())
    layer.weight[:], layer.bias[:] = torch.tensor(rbm.components_), torch.tensor(rbm.intercept_hidden_)


def objective(net: DeepModel, rows: Rows) -> Tensor:
    """Equations 14 and 15 without the L1 term: cross-entropy, and the squared error of correct candidates' joints."""
    (score, steps), correct = net(*(rows[name] for name in SOURCES)), (rows["similarity"] >= CORRECT).float()
    wanted = rows["truth"] - rows["joints"]
    counted = correct[:, None] * rows["labelled"] * (wanted.norm(dim=2) < NEAR)
    located = (counted * (((steps.view_as(wanted) - wanted) / NEAR) ** 2).sum(2)).sum() / counted.sum().clamp(min=1)
    return net.design.scores * functional.binary_cross_entropy(score[:, 0], correct) + net.design.locates * located


def l1_term(net: DeepModel) -> Tensor:
    """J3 of equation 15."""
    return torch.stack([weight.abs().sum() for weight in net.parameters() if weight.ndim == 2]).sum()


def fit(design: Design, samples: Arrays, seed: int, steps: int = STEPS) -> DeepModel:
    torch.manual_seed(seed)
    rows = {name: torch.tensor(array) for name, array in samples.items()}
    net, count = DeepModel(design, rows), len(rows["similarity"])
    if design.pretrained:
        some = torch.randperm(count)[:RBM_ROWS]
        net(*(rows[name][some] for name in SOURCES), pretrain=np.random.RandomState(seed))
    optimiser = torch.optim.Adam(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3 if design.rectified else 1e-2, total_steps=steps)
    for _ in range(steps):
        drawn = (CANDIDATES * torch.randint(count // CANDIDATES, (BATCH_SIZE, 1)) + torch.arange(CANDIDATES)).ravel()
        loss = (joint_loss if design.our_loss else objective)(net, {name: own[drawn] for name, own in rows.items()})
        optimiser.zero_grad()
        (loss + L1_WEIGHT * l1_term(net) if design.sparse else loss).backward()
        optimiser.step()
        schedule.step()
    return net.eval()
