"""Tables 2 to 4 of Ouyang 2014, on our convnets' candidates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from benchmarks.papers.ablation import by_peak_height
from benchmarks.papers.candidates import Trial, collect
from benchmarks.papers.deep_model import CORRECT, Design, fit
from benchmarks.papers.tables import header, row
from engines.backend import SOURCES
from engines.cpu.backend import CpuBackend, open_runners
from engines.cpu.priors import sigmoid
from engines.runner import Arrays, Runner
from tracker.model import load_model
from train.coco import read_coco
from train.rescorer_samples import rescorer_samples
from train.shards import Shards, pack

SEEDS = 3
SETS = ("lsp_test", "parse_test", "coco_val")
#: An SVM learns from this many candidates, as a kernel's cost grows with their square.
SVM_ROWS = {"linear": 60_000, "kernel": 10_000}

#: From the training candidates and a seed to a rescorer.
Learner = Callable[[Arrays, int], Runner]


def unlearnt(samples: Arrays, seed: int) -> Runner:
    return by_peak_height


def deep(design: Design, samples: Arrays, seed: int) -> Runner:
    net = fit(design, samples, seed)

    @torch.no_grad()
    def verdict(found: Arrays) -> Arrays:
        score, residuals = (each.numpy() for each in net(*(torch.tensor(found[name]) for name in SOURCES)))
        learnt = ({"score": score} if design.scores else {}) | ({"residuals": residuals} if design.locates else {})
        return by_peak_height(found) | learnt

    return verdict


def two_models(samples: Arrays, seed: int) -> Runner:
    scorer, locator = deep(Design(locates=False), samples, seed), deep(Design(scores=False), samples, seed)
    return lambda found: locator(found) | {"score": scorer(found)["score"]}


def svm(kind: str, samples: Arrays, seed: int) -> Runner:
    some = np.random.default_rng(seed).permutation(len(samples["similarity"]))[: SVM_ROWS[kind]]
    scaler, gamma = StandardScaler(), 1 / sum(SOURCES.values())
    inputs = scaler.fit_transform(np.hstack([samples[name][some] for name in SOURCES]))
    model = (LinearSVC(C=0.01) if kind == "linear" else SVC(gamma=gamma)).fit(
        inputs, samples["similarity"][some] >= CORRECT
    )

    def verdict(found: Arrays) -> Arrays:
        values = scaler.transform(np.hstack([found[name] for name in SOURCES]))
        if kind == "kernel":  # the same as libsvm's own prediction, in one matrix product
            values = rbf_kernel(values, model.support_vectors_.astype(np.float32), gamma)
        weights = model.coef_ if kind == "linear" else model.dual_coef_
        return by_peak_height(found) | {"score": sigmoid(values @ weights.T + model.intercept_)}

    return verdict


_SHIPPED = Design(rectified=True, our_loss=True, pretrained=False, sparse=False)
VARIANTS: dict[str, Learner] = {
    "No rescoring": unlearnt,
    "**As written**: 3 layers, separate sources, joint outputs": partial(deep, Design()),
    "Table 2: linear SVM": partial(svm, "linear"),
    "Table 2: kernel SVM": partial(svm, "kernel"),
    "Table 2: 1 hidden layer": partial(deep, Design(depth=1)),
    "Table 2: 2 hidden layers": partial(deep, Design(depth=2)),
    "Table 3: concatenated sources": partial(deep, Design(separate=False)),
    "Table 4: score only": partial(deep, Design(locates=False)),
    "Table 4: location only": partial(deep, Design(scores=False)),
    "Table 4: two separate models": two_models,
    "Without RBM pre-training": partial(deep, Design(pretrained=False)),
    "Without the L1 term": partial(deep, Design(sparse=False)),
    "With our loss": partial(deep, Design(our_loss=True)),
    "**As shipped**: our loss and ReLUs, no RBM, no L1": partial(deep, _SHIPPED),
    "The same with L1": partial(deep, replace(_SHIPPED, sparse=True)),
}


def report(sets: Path, model: str, work: Path) -> Iterator[str]:
    loaded = load_model(model)
    ops = CpuBackend(open_runners(loaded.graphs("int8"), 2), loaded.priors)

    def training_samples() -> Arrays:
        pack(read_coco(sets / "coco_tune")[1], work / "shards")
        return rescorer_samples(ops, Shards([work / "shards"]), 0)

    samples = _kept(work / "coco_tune.npz", training_samples)
    trials = [Trial(sets / name, _kept(work / f"{name}.npz", partial(collect, ops, sets / name))) for name in SETS]
    runs = (delayed(_run)(learner, samples, trials, seed) for learner in VARIANTS.values() for seed in range(SEEDS))
    figures = np.reshape(Parallel(-1)(runs), (len(VARIANTS), SEEDS, -1))
    yield header(
        "Rescorer", "LSP upper leg", "Lower leg", "Upper arm", "Lower arm", "LSP mean", "PARSE mean", "COCO AP"
    )
    for name, own in zip(VARIANTS, figures, strict=True):
        totals = own[:, :4].mean(1), own[:, 4:8].mean(1), own[:, 8]
        yield row(name, *own[:, :4].mean(0), *(f"{each.mean():.1f} ± {each.std(ddof=1):.1f}" for each in totals))


def _run(learner: Learner, samples: Arrays, trials: list[Trial], seed: int) -> list[float]:
    torch.set_flush_denormal(True)
    rescorer = learner(samples, seed)
    return [figure for trial in trials for figure in trial.figures(rescorer(trial.found))]


def _kept(file: Path, make: Callable[[], Arrays]) -> Arrays:
    if not file.exists():
        np.savez(file, allow_pickle=False, **make())
    return dict(np.load(file))
