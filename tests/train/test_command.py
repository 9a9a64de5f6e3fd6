"""`posestream train`, a few steps at a time."""

import json
import subprocess
import sys

import pytest
from safetensors.numpy import load_file

from tests.machine import needs_gpu
from tracker.model import load_model
from train.shards import Shards
from train.teaching import people_to_teach
from train.weights import stored_size

FEW_STEPS = ("--scan-samples", "32", "--part-samples", "32", "--batch-size", "16")


def test_from_labels_to_a_model_that_tracks(posestream, labelled, tmp_path):
    taught = "--size", "accurate", "--teacher", "fast", "--unlabelled", labelled / "images"
    assert "taught=" in posestream("train", labelled, "-o", "model", "--backbone", "random", *taught, *FEW_STEPS).stderr
    assert stored_size(tmp_path / "model/part.safetensors") == "accurate"
    data = Shards([tmp_path / "model.work/train"])
    assert (len(data), len(data.complete_pictures)) == (11, 5)
    assert len(people_to_teach(data)) >= len(data.posed_people) + 6
    assert load_model(tmp_path / "model").manifest["training"]["samples"] == {"scan": 32, "part": 32}
    assert len(posestream("track", labelled / "images", "--model", "model").stdout.splitlines()) == 6
    assert not any(b"site-packages" in file.read_bytes() for file in (tmp_path / "model").iterdir())
    assert "needs a --teacher" in posestream("train", labelled, "-o", "other", *taught[4:], status=1).stderr
    assert "name that too" in posestream("train", "-o", "other", *taught[2:], status=1).stderr
    assert "not a model" in posestream("train", labelled, "-o", "other", "--teacher", "nobody", status=1).stderr
    assert "holds a model already" in posestream("train", labelled, "-o", "model", status=1).stderr
    assert "another run" in posestream("train", labelled, "-o", "other", "--work", "model", status=1).stderr


def test_carrying_on_from_a_model_keeps_what_it_knows(posestream, labelled, tmp_path):
    posestream(
        "train", labelled, "--tune", labelled, "-o", "more", "--from", "fast", "--learning-rate", 1e-6, *FEW_STEPS
    )
    before, after = (load_model(name).manifest["training"]["samples"]["part"] for name in ("fast", tmp_path / "more"))
    assert after == before + 32
    assert json.loads(posestream("eval", labelled, "--model", "more", "--json").stdout)["AP50"] > 45


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_packed_data_trains_without_video_or_export_libraries(posestream, labelled, tmp_path, device):
    posestream("train", labelled, "-o", "model", "--until", "pack")
    hidden = dict.fromkeys(("av", "openvino", "lap", "pi_heif", "platformdirs"))
    script = f"import sys; sys.modules.update({hidden}); import tracker.__main__"
    options = (
        "-o",
        "model",
        "--backbone",
        "random",
        "--until",
        "part",
        "--device",
        device,
        "--workers",
        "1",
        *FEW_STEPS,
    )
    subprocess.run([sys.executable, "-c", script, "train", *options], cwd=tmp_path, check=True)
    assert load_file(tmp_path / "model.work/part.safetensors")["seen"] == 32


def test_two_processes_share_the_samples(labelled, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    options = ("-o", "model", "--backbone", "random", "--until", "part", "--device", "cpu", *FEW_STEPS)
    options += ("--part-samples", "64")  # faults in sharing gradients show only at the second step
    subprocess.run([*torchrun, "-m", "tracker", "train", labelled, *options], cwd=tmp_path, check=True)
    checkpoint = load_file(tmp_path / "model.work/part.safetensors")
    assert (checkpoint["seen"], checkpoint["optimiser.0.step"]) == (64, 2)
