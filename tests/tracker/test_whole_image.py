"""`--model jain2014`."""

import json

import cv2
import numpy as np
import pytest

from engines.chains import CELL, MAPPED, plan_scales
from engines.cpu.chains import filter_chains, trace_bodies
from tracker import PosestreamError, PoseTracker, track
from tracker.model import load_model

#: Rows and columns of a face and two arms, in cells from the face.
BODY = np.array([(0, 0), (4, 4), (10, 5), (14, 4), (4, -4), (10, -5), (14, -4)])


@pytest.fixture(scope="module")
def webcam(data):
    return list(track(data / "clips/webcam_one.mkv", images=True, end=2.1))[::30]


def test_the_spatial_model_overrules_a_stray_peak_and_keeps_two_people_apart():
    priors, level = load_model("jain2014").priors["chain"], plan_scales(320, 240, None)[0]
    logits, faces = np.full((1, 7, 60, 80), -7, np.float32), np.array([(15, 40), (18, 60)])
    for face in faces:
        logits[(0, np.arange(7), *(face + BODY).T)] = 1
    logits[0, 3, 55, 5] = 4
    maps = filter_chains(priors, logits)
    assert maps["beliefs"][0, 3].argmax() == 55 * 80 + 5 != maps["filtered"][0, 3].argmax()
    poses = trace_bodies(priors, maps, level, 0.1)
    np.testing.assert_allclose(poses.keypoints[:, MAPPED, 1::-1], CELL * (faces[:, None] + BODY + 0.5))


def test_it_agrees_with_the_default_model_on_a_webcam(webcam):
    with PoseTracker("jain2014", engine="cpu", min_height=450) as tracker:
        results = [tracker.update(default.image, index / 30) for index, default in enumerate(webcam)]
    assert results[-1].ids.tolist() == [1]
    ours, default = results[-1].keypoints[0], webcam[-1].keypoints[0]
    assert np.median(np.linalg.norm(ours[5:9, :2] - default[5:9, :2], axis=1)) < 30
    assert (ours[MAPPED, 2] > 0).all() and not np.delete(ours, MAPPED, 0)[:, 2].any()


def test_two_people_and_their_maps(webcam, posestream, tmp_path):
    cv2.imwrite(str(tmp_path / "two.png"), np.tile(webcam[0].image[:, 160:480], (1, 2, 1)))
    done = posestream("track", "two.png", "--model", "jain2014", "-o", "-", "-o", "maps.png", "--show-maps")
    first, second = sorted(person["keypoints"][0][0] for person in json.loads(done.stdout)["people"])
    assert second - first == pytest.approx(320, abs=20)
    assert cv2.imread(str(tmp_path / "maps.png")).shape == (720, 640, 3)


def test_too_fine_a_search_is_refused():
    with pytest.raises(PosestreamError, match="raise --min-height"):
        plan_scales(1920, 1080, 100)
