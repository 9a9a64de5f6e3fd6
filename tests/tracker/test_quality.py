"""Floors under the shipped model's accuracy, on third-party data."""

import json

import numpy as np

from tracker import track


def test_one_person_at_a_webcam_and_nobody_on_the_chair(data):
    results = list(track(data / "clips/webcam_one.mkv", engine="cpu"))
    assert np.mean([result.ids.tolist() == [1] for result in results]) >= 0.9
    assert max(len(result.ids) for result in results) == 1


def test_nobody_among_cars(data):
    assert np.mean([len(result.ids) > 0 for result in track(data / "clips/cars_nobody.mp4", engine="cpu")]) < 0.01


def test_coco_ap_in_both_precisions(data, posestream):
    options = ("eval", data / "coco_val_mini", "--min-score", 0.01, "--json", "--engine", "cpu", "--precision")
    int8, fp32 = (json.loads(posestream(*options, precision).stdout)["AP"] for precision in ("int8", "fp32"))
    assert int8 >= 30
    assert abs(int8 - fp32) < 2
