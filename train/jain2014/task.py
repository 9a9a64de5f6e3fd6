"""What the four detectors are trained to do, and how."""

from typing import cast

import torch
from torch.nn import functional

from train.crops import Batch, recoloured
from train.jain2014.network import Detector, Detectors, local_contrast_normalised
from train.losses import Losses, Task, mixed_precision

L2 = 1e-5
#: Shares of the learning rate. A unit with 8,192 inputs needs smaller steps.
RATE, WIDE_RATE = 0.5, 0.1


class DetectorTask(Task):
    def __init__(self) -> None:
        super().__init__()
        self.net = Detectors()

    def forward(self, batch: Batch) -> Losses:
        crops = recoloured(batch["crops"], batch["colours"])
        normalised, losses = local_contrast_normalised(crops, self.net.surround), {}
        for index, name in enumerate(("face", "shoulder", "elbow", "wrist")):
            with mixed_precision(normalised, dense=True):
                logits = cast(Detector, self.net.parts[index]).at(normalised, batch["cells"][:, index])
            targets, counted = batch["targets"][:, index], batch["counted"][:, index]
            losses[name] = functional.binary_cross_entropy_with_logits(logits.float(), targets, counted)
        return losses

    def optimiser(self) -> torch.optim.Optimizer:
        """NAdam is RMSProp with Nesterov momentum, and its weight decay is L2."""
        groups = [
            {"params": [p for name, p in self.named_parameters() if ("wide" in name) == wide], "factor": factor}
            for wide, factor in ((False, RATE), (True, WIDE_RATE))
        ]
        return torch.optim.NAdam(groups, betas=(0.9, 0.99), weight_decay=L2)
