import json
import shutil
from copy import deepcopy
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from engines.backend import SOURCES
from engines.cpu.openvino_runner import open_runner
from engines.cpu.priors import convolve_priors
from engines.skeleton import JOINTS
from tests.conftest import ROOT
from tests.machine import needs_gpu
from tracker import PosestreamError
from tracker.model import load_model, weights_file
from train.coco import read_coco
from train.crops import View, crop_batch
from train.cutting import Cut, Gallery, cut_on_host
from train.deploy import Deployed, TorchRunner, deployed_priors
from train.evaluate import evaluate, keypoint_ap
from train.loop import Schedule, fit
from train.part_samples import part_batch
from train.priors import factorise, smoothed_histogram
from train.rescorer import Rescorer, fit_rescorer
from train.shards import Shards, pack
from train.tasks import PartSampler, ScanSampler, part_task, scan_task
from train.teaching import load_teacher
from train.unlabelled import find_people
from train.weights import restore_weights

TASKS = {"scan": scan_task, "part": part_task}


@pytest.fixture(scope="module")
def shards(labelled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed") / "shards"
    pack(read_coco(labelled)[1], folder)
    return Shards([folder])


def test_shards_give_back_pictures_and_labels(labelled, shards):
    for index, image in enumerate(read_coco(labelled)[1]):
        np.testing.assert_array_equal(shards.picture(index), cv2.imread(str(image.path)))
        np.testing.assert_array_equal(shards.keypoints[shards.people(index)], image.keypoints)


def test_a_damaged_photo_among_unlabelled_ones_is_named_and_left_out(demo_frames, tmp_path, caplog):
    jpeg = cv2.imencode(".jpg", demo_frames[0])[1].tobytes()
    (tmp_path / "1.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    (tmp_path / "2.jpg").write_bytes(jpeg)
    assert [image.path.name for image in find_people(tmp_path)] == ["2.jpg"]
    assert "1.jpg: damaged" in caplog.text


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(("scale", "angle", "mirrored"), [(0.5, 0, False), (1.3, 0.6, True), (3, -0.3, False)])
def test_a_label_stays_on_its_pixel_through_augmentation(scale, angle, mirrored, smooth):
    picture, spot = np.zeros((300, 400, 3), np.uint8), np.array([[210.5, 140.5]])
    cv2.circle(picture, (210, 140), 6, (255, 255, 255), -1)
    view = View(np.array([200.0, 150.0]), scale, (96, 64), angle, mirrored)
    batch = crop_batch(np.random.default_rng(0), np.array([0]), view.matrix()[None])
    crop = cut_on_host(SimpleNamespace(picture=lambda _: picture), batch, Cut(view.shape, smooth))[0, ..., 0]
    centroid = ((np.mgrid[:96, :64][::-1] + 0.5) * crop).sum((1, 2)) / crop.sum()
    np.testing.assert_allclose(centroid, view.to_crop(spot)[0], atol=0.2)


def sampler_for(net, data):
    return ScanSampler(data) if net == "scan" else PartSampler(data, data.posed_people, np.zeros((0, 5)), 0)


def tensors_of(sampler, count):
    batch = sampler.draw(np.random.default_rng(0), count, sampler.cut(1))
    batch["crops"] = cut_on_host(sampler.data, batch, sampler.cut(1))
    return {name: torch.from_numpy(array) for name, array in batch.items()}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("net", TASKS)
def test_the_gallery_cuts_what_the_host_does(shards, net, device):
    sampler = sampler_for(net, shards)
    batch = {name: tensor.to(device) for name, tensor in tensors_of(sampler, 32).items()}
    errors = (Gallery(shards, device).cut(batch, sampler.cut(1)).int() - batch["crops"]).abs()
    assert errors.max() <= 2 and batch["crops"].float().std() > 20


def test_a_teacher_pulls_towards_its_own_outputs(shards):
    task, batch = part_task(shards, "random"), tensors_of(sampler_for("part", shards), 8)
    batch["patches"][:], batch["colours"][:] = 0, torch.eye(3, 4)
    task.teacher = load_teacher("fast", shards, "cpu")
    ignorant = task.eval()(batch)["taught"]
    restore_weights(task, load_model("fast").folder / weights_file("part"))
    assert task(batch)["taught"] < 0.6 < 4 < ignorant


@pytest.mark.parametrize("size", ["teacher", "resnet"])
def test_a_larger_nets_checkpoint_teaches(shards, tmp_path, size):
    task, sampler = part_task(shards, "random", size), sampler_for("part", shards)
    fit(task, sampler, Schedule(2, 2, 1e-3, 0, "cpu", 0), tmp_path / "part.safetensors")
    windows = tensors_of(sampler, 2)["crops"].permute(0, 3, 1, 2).float()
    taught = load_teacher(str(tmp_path), shards, "cpu")(windows)
    torch.testing.assert_close(taught.filtered, task.describe(windows).filtered, atol=0.1, rtol=0)
    assert taught.filtered.shape == (2, 17, 24 * 16) and not taught.filtered.requires_grad


def test_an_accurate_net_starts_as_the_fast_one_and_leaves_its_guide_alone(shards, tmp_path):
    task, sampler = part_task(shards, "random", "accurate"), sampler_for("part", shards)
    windows = tensors_of(sampler, 4)["crops"].permute(0, 3, 1, 2).float()
    own, fast = task.eval().describe(windows), load_teacher("fast", shards, "cpu")(windows)
    assert (own.filtered.exp() - fast.filtered.exp()).abs().sum(2).mean() < 0.25
    before = deepcopy(task.net.trunk)
    fit(task, sampler, Schedule(8, 4, 1e-2, 0, "cpu", 0), tmp_path / "part.safetensors")
    torch.testing.assert_close(task.net.trunk.guide.state_dict(), before.guide.state_dict(), rtol=0, atol=0)
    assert not task.net.trunk.vit.blocks[-1].attn.qkv.weight.equal(before.vit.blocks[-1].attn.qkv.weight)


def test_priors_start_as_the_histogram_of_steps():
    histogram = smoothed_histogram(np.random.default_rng(0).normal((3, -2), 1, (5000, 2)), 7)
    vertical, horizontal = factorise(histogram)
    assert np.unravel_index(histogram.argmax(), histogram.shape) == (7 - 2, 7 + 3)
    assert np.abs(vertical.T @ horizontal - histogram).sum() < 0.05


@pytest.mark.parametrize(
    ("net", "name", "size"),
    [("scan", "fast", ()), ("part", "fast", ()), ("part", ROOT / "checkpoints/accurate", ("accurate",))],
    ids=["scan", "part", "accurate"],
)
def test_training_resumes_from_exactly_what_the_tracker_runs(shards, net, name, size):
    model, task = load_model(name), TASKS[net](shards, "random", *size)
    restore_weights(task, model.folder / weights_file(net))
    graph = model.graphs("fp32")[net]
    expected = TorchRunner(Deployed(task.net), "cpu")(graph.example())
    for precision, tolerance in (("fp32", 3e-3), ("fp16", 1e-2), ("int8", 0.3)):
        for name, actual in open_runner(model.graphs(precision)[net], 1)(graph.example()).items():
            assert np.linalg.norm(actual - expected[name]) < tolerance * np.linalg.norm(expected[name]), (
                precision,
                name,
            )
    logits = torch.from_numpy(expected["parts" if net == "scan" else "joints"])
    trained = task.spatial(logits, logits.sigmoid()).detach()
    for priors in (model.priors[net], deployed_priors(task.spatial)):
        np.testing.assert_allclose(
            convolve_priors(priors, logits.numpy(), logits.sigmoid().numpy()), trained, atol=1e-3
        )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("net", TASKS)
def test_a_few_steps_lower_the_loss(shards, tmp_path, monkeypatch, net, device):
    torch.manual_seed(0)
    task, sampler = TASKS[net](shards, "random"), sampler_for(net, shards)
    batch, drawn = tensors_of(sampler, 16), sampler.draw(np.random.default_rng(0), 16, sampler.cut(1))
    sampler.draw, before = lambda *_: drawn, sum(task(batch).values()).item()
    monkeypatch.setattr("train.loop.LONG_RUN", 0)
    fit(task, sampler, Schedule(16 * 12, 16, 0.03, 0, device, 0), tmp_path / "net.safetensors")
    assert sum(task.train()(batch).values()).item() < 0.9 * before


def test_a_run_ends_when_its_time_is_up(shards, tmp_path):
    task, schedule = scan_task(shards, "random"), Schedule(10**6, 16, 0.01, 0, "cpu", 0, seconds=0.2)
    seen = fit(task, ScanSampler(shards), schedule, tmp_path / "net")
    assert 0 < seen < schedule.samples
    assert fit(task, ScanSampler(shards), schedule, tmp_path / "net") == seen


def test_a_killed_run_resumes_to_the_same_weights(shards, tmp_path, monkeypatch):
    def run(name, dies_at=2.0):
        class Dying(ScanSampler):
            def cut(self, progress):
                if progress >= dies_at:
                    raise KeyboardInterrupt
                return super().cut(progress)

        torch.manual_seed(0)
        task = scan_task(shards, "random")
        fit(task, Dying(shards), Schedule(64, 16, 0.01, 0, "cpu", 0), tmp_path / name)
        return task.state_dict()

    monkeypatch.setattr("train.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run("killed", dies_at=0.5)
    torch.testing.assert_close(run("killed"), run("whole"), rtol=0, atol=0)


def test_the_rescorer_is_ouyangs_network():
    torch.manual_seed(0)
    net, sources = Rescorer().eval(), [torch.randn(5, size) for size in SOURCES.values()]
    torch.nn.init.normal_(net.residuals.weight)

    def layer(linear, values):
        return values @ linear.weight.T + linear.bias

    first = [layer(own[0], source).relu() for own, source in zip(net.sources, sources, strict=True)]
    second = torch.cat([layer(own[2], hidden).relu() for own, hidden in zip(net.sources, first, strict=True)], 1)
    third = layer(net.fuse[1], second).relu()
    assert (torch.cat(first, 1).shape[1], second.shape[1], third.shape[1]) == (200, 150, 100)
    torch.testing.assert_close(net(*sources), (layer(net.score, third).sigmoid(), layer(net.residuals, third)))


def test_the_rescorer_learns_scores_and_residuals_together():
    random = np.random.default_rng(0)
    rows = {name: random.normal(size=(2100, size)) for name, size in SOURCES.items()}
    rows["appearance"] = rows["appearance"][::3].repeat(3, 0)
    real, joints = rows["appearance"][:, 0] > 0, np.zeros((2100, 17, 2))
    rows |= {"joints": joints, "truth": joints + 1, "labelled": real[:, None].repeat(17, 1), "area": np.full(2100, 900)}
    rows = {name: array.astype(np.float32) for name, array in (rows | {"similarity": real}).items()}
    score, residuals = fit_rescorer(rows, 0)(*(torch.from_numpy(rows[name]) for name in SOURCES))
    assert np.mean((score[:, 0] > 0.5).numpy() == real) > 0.95
    assert residuals[real].mean().item() == pytest.approx(1, abs=0.2)


def test_a_set_with_fewer_joints_teaches_only_those(labelled, tmp_path):
    document = json.loads((labelled / "annotations.json").read_text())
    document["categories"][0]["keypoints"] = ["head_top", *JOINTS[:4:-1]]
    for person in document["annotations"]:
        person["keypoints"] = np.reshape(person["keypoints"], (17, 3))[[0, *range(16, 4, -1)]].ravel().tolist()
    (tmp_path / "fewer.json").write_text(json.dumps(document))
    whole, fewer = read_coco(labelled)[1], read_coco(tmp_path / "fewer.json", labelled / "images")[1]
    np.testing.assert_array_equal(fewer[0].keypoints[:, 5:], whole[0].keypoints[:, 5:])
    pack(whole + fewer, tmp_path / "shards")
    data = Shards([tmp_path / "shards"])
    assert set(data.complete_pictures) == set(data.image_of[data.boxed_people]) == set(range(len(whole)))
    batch = part_batch(data, data.posed_people, np.zeros((0, 5)), np.random.default_rng(0), 32, (192, 128))
    partial = batch["unknown"].any(1)
    assert partial.any() and (batch["unknown"][partial] == [1] * 5 + [0] * 12).all()
    assert not batch["boxed"][partial].any() and not batch["labelled"][partial, :5].any()


def test_eval_gives_full_marks_for_the_labels_and_none_for_nobody(labelled, tracker):
    assert evaluate(tracker, labelled)["AP"] == 100
    assert keypoint_ap(read_coco(labelled)[0], [])["AP"] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document.pop("images"), "'images' is missing"),
        (lambda document: document["categories"][0].update(keypoints=["tail"]), "17 COCO joints"),
        (lambda document: document["annotations"][0]["keypoints"].pop(), "51 keypoint numbers"),
        (lambda document: document["images"][0].update(file_name="gone.jpg"), "gone.jpg: no such picture"),
        (lambda document: document["images"][0].update(width=10), "its labels are for"),
    ],
)
def test_bad_labels_are_named(labelled, tmp_path, change, cause):
    folder = shutil.copytree(labelled, tmp_path / "copy")
    document = json.loads((folder / "annotations.json").read_text())
    change(document)
    (folder / "annotations.json").write_text(json.dumps(document))
    with pytest.raises(PosestreamError, match=cause):
        pack(read_coco(folder)[1], tmp_path / "shards")
