"""The pieces of the papers' experiments."""

import numpy as np
import pytest
import torch

from benchmarks.papers import deep_model, ouyang
from engines.backend import SOURCES


@pytest.fixture(scope="module")
def samples():
    """A candidate is correct if its first source says so, and its joints are then one pixel off."""
    random = np.random.default_rng(0)
    rows = {name: random.random((600, size)) for name, size in SOURCES.items()}
    rows["similarity"] = random.random(600) > 0.5
    rows["appearance"][:, :20] += rows["similarity"][:, None]
    rows |= {"joints": np.zeros((600, 17, 2)), "truth": np.ones((600, 17, 2)), "labelled": np.ones((600, 17))}
    return {name: array.astype(np.float32) for name, array in rows.items()}


@pytest.mark.parametrize(
    "design", [{"depth": 1}, {"depth": 2, "separate": False}, {"pretrained": False, "rectified": True}]
)
def test_the_deep_model_learns_both_tasks(samples, design):
    net = deep_model.fit(deep_model.Design(**design), samples, 0, steps=200)
    score, steps = net(*(torch.tensor(samples[name]) for name in SOURCES))
    assert ((score[:, 0] > 0.5).numpy() == samples["similarity"]).mean() > 0.95
    assert steps[samples["similarity"] > 0].mean().item() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("kind", ouyang.SVM_ROWS)
def test_the_svms_learn_the_score(samples, kind):
    assert ((ouyang.svm(kind, samples, 0)(samples)["score"][:, 0] > 0.5) == samples["similarity"]).mean() > 0.95
