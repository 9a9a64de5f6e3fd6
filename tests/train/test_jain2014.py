"""The convnets and priors of Jain 2014."""

import json
import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional

from engines.chains import CELL, MAPPED, step_logs
from engines.cpu.openvino_runner import open_runner
from tracker import JOINTS
from tracker.model import load_model
from train.jain2014.network import WINDOW, Detectors, local_contrast_normalised
from train.weights import read_compact


@pytest.fixture(scope="module")
def net():
    net = Detectors().eval().requires_grad_(False)
    net.load_state_dict(read_compact(load_model("jain2014").folder / "detectors.safetensors"))
    return net


@pytest.fixture(scope="module")
def canvas(demo_frames):
    return torch.tensor(demo_frames[0][None, 270:302, 670:710].copy())


def test_the_layers_are_the_papers(net):
    shapes = [tuple(weight.shape[:2]) for weight in net.parts[0].parameters() if weight.ndim > 1]
    assert shapes == [(16, 3), (32, 16), (32, 32), (500, 32), (100, 500), (1, 100)]
    assert net.parts[0].wide.weight[0].numel() == 8192 and len(net.parts) == 4


def test_normalising_undoes_brightness_and_contrast(net):
    picture = 20 + 100 * torch.rand(1, 3, 40, 40, generator=torch.Generator().manual_seed(0))
    plain, harsh = (local_contrast_normalised(each, net.surround) for each in (picture, 2 * picture - 30))
    torch.testing.assert_close(plain, harsh, atol=1e-4, rtol=0)
    assert plain.std().item() == pytest.approx(1, abs=0.1)


def test_the_whole_image_equals_window_by_window(net, canvas):
    padded = functional.pad(canvas.float().permute(0, 3, 1, 2), [(WINDOW - CELL) // 2] * 4)
    windows = padded[0].unfold(1, WINDOW, CELL).unfold(2, WINDOW, CELL).flatten(1, 2).transpose(0, 1)
    normalised, corner = local_contrast_normalised(windows, net.surround), torch.zeros(len(windows), 1, 2, dtype=int)
    left, right = ([part.at(each, corner) for part in net.parts] for each in (normalised, normalised.flip(3)))
    expected = torch.stack([(left[0] + right[0]) / 2, *left[1:], *right[1:]]).view(1, 7, 8, 10).numpy()
    assert expected.std((2, 3)).min() > 0.05
    for precision, tolerance in (("fp32", 0.01), ("int8", 0.6)):
        whole = open_runner(load_model("jain2014").graphs(precision)["detectors"], 2)({"canvas": canvas.numpy()})
        np.testing.assert_allclose(whole["logits"], expected, atol=tolerance)


def test_priors_point_the_right_way_and_the_face_takes_no_message():
    priors = load_model("jain2014").priors["chain"]
    steps = {tuple(edge): np.exp(logs) for edge, logs in zip(priors.edges.tolist(), step_logs(priors), strict=True)}
    assert not (priors.edges[:, 0] == 0).any() and (priors.unary_weight == 1).all()
    row, column = np.unravel_index(steps[1, 0].argmax(), (25, 25))
    assert JOINTS[MAPPED[1]] == "left_shoulder" and row > 12 and column > 12
    assert np.abs(steps[2, 3] - steps[3, 2][::-1, ::-1]).sum() < 0.2
    assert priors.face[3:6].mean() > 5 * priors.face[-2:].mean()


def test_training_carries_on_from_the_shipped_weights(posestream, labelled, tmp_path):
    folder = shutil.copytree(labelled, tmp_path / "labels")
    document = json.loads((folder / "annotations.json").read_text())
    for person in document["annotations"]:  # made to face the camera
        person["keypoints"][:21] = [100, 80, 2] * 5 + [120, 100, 2, 80, 100, 2]
    (folder / "annotations.json").write_text(json.dumps(document))
    posestream("train", folder, "-o", "more", "--from", "jain2014", "--part-samples", 16, "--batch-size", 16)
    before, after = load_model("jain2014"), load_model(tmp_path / "more")
    assert (
        after.manifest["training"]["samples"]["detectors"] == before.manifest["training"]["samples"]["detectors"] + 16
    )
    old, new = (
        read_compact(model.folder / "detectors.safetensors")["parts.0.stages.0.weight"] for model in (before, after)
    )
    assert 0 < (old - new).abs().max() < 1e-3
    assert json.loads(posestream("track", min((folder / "images").iterdir()), "--model", "more").stdout)["width"]
    wrong = posestream("train", folder, "-o", "other", "--from", "fast", "--architecture", "jain2014", status=1)
    assert wrong.stderr == "error: fast: is a two-stage model, not jain2014\n"
