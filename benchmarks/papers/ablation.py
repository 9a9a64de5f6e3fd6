"""What prior convolution and rescoring add to the bare convnets, and what they cost."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.papers.tables import header, row
from engines.backend import CANDIDATES
from engines.choice import Engine
from engines.cpu.backend import CpuBackend, open_runners
from engines.cpu.priors import sigmoid, softmax
from engines.runner import Arrays, Runner
from engines.skeleton import JOINTS
from tracker import PoseTracker
from tracker.model import load_model
from tracker.sources import open_source
from tracker.timing import measure
from train.evaluate import evaluate

#: Picking the peaks is counted in, although bare convnets need that too.
STAGES = ("prior convolution", "candidates", "rescorer net")


def by_peak_height(sources: Arrays, heeds_presence: bool = False) -> Arrays:
    """In the rescorer's place: the likeliest candidate wins, and scores the mean of its joints' scores."""
    masses, _, in_view, presence = np.split(sources["appearance"], len(JOINTS) * np.arange(1, 4), 1)
    score = (in_view * np.sqrt(masses)).mean(1, keepdims=True) * (sigmoid(4 * presence) if heeds_presence else 1)
    score[np.arange(len(score)) % CANDIDATES > 0] = 0
    return {"score": score, "residuals": np.zeros((len(score), 2 * len(JOINTS)), np.float32)}


class WithoutPriors(CpuBackend):
    def filter_parts(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits)

    def filter_joints(self, logits: np.ndarray, presence: np.ndarray) -> np.ndarray:
        return softmax(logits, (2, 3))


def report(coco: Path, clip: Path, model: str) -> Iterator[str]:
    loaded = load_model(model)
    runners = open_runners(loaded.graphs("int8"), 2)
    variants: dict[str, tuple[type[CpuBackend], Runner]] = {
        "Bare convnets, ranked by mean peak height": (WithoutPriors, by_peak_height),
        "The same, times the part net's own person score": (
            WithoutPriors,
            partial(by_peak_height, heeds_presence=True),
        ),
        "With prior convolution, ranked by mean peak height": (CpuBackend, by_peak_height),
        "With prior convolution and rescoring": (CpuBackend, runners["rescorer"]),
    }
    yield header("Pipeline", "AP")
    for name, (backend, rescorer) in variants.items():
        engine = Engine("cpu", "int8", name, backend(runners | {"rescorer": rescorer}, loaded.priors), tuple(runners))
        yield row(name, evaluate(PoseTracker(engine=engine, min_score=0.01), coco)["AP"])
    yield header("Share of the time", *(stage.capitalize() for stage in STAGES), "Together")
    for path in (coco / "images", clip):
        with PoseTracker(model, engine="cpu") as tracker:
            laps = measure(tracker, open_source(str(path)), [], 400).laps
        seconds = sum((Counter(lap.stages) for lap in laps), Counter[str]())
        shares = [seconds[stage] / (seconds.total() - seconds["waiting for scan"]) for stage in STAGES]
        yield row(coco.name if path != clip else clip.stem, *(f"{share:.0%}" for share in (*shares, sum(shares))))
