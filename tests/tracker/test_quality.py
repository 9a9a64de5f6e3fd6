"""Floors under the shipped model's accuracy, on third-party data."""

import json

import numpy as np
import pytest

from tests.tracker.conftest import need_module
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
    assert int8 >= 32
    assert abs(int8 - fp32) < 2


@pytest.fixture
def quality():
    need_module("trackeval")
    return need_module("benchmarks.video_quality")


@pytest.mark.parametrize(("clip", "idf1", "switches"), [("tud_campus", 0.66, 5), ("adl_rundle_6", 0.55, 42)])
def test_ids_are_steady(data, quality, clip, idf1, switches):
    """The floors leave room for another CPU's rounding, which can change who is who at a crossing."""
    figures = quality.tracked_figures(data / f"tracking/{clip}.mp4", engine="cpu")
    assert figures["IDF1"] >= idf1 and figures["IDSW"] <= switches


def test_a_room_that_people_visit_one_by_one(data, quality):
    figures = quality.room_figures(data / "clips/room_one_by_one.mp4", engine="cpu")
    assert figures["ids"] == figures["visits"] == 6
    assert figures["false"][0] < 0.01 * figures["false"][1] and figures["jitter"] < 0.35


def test_video_is_as_accurate_as_photos(data, quality):
    photos, video = quality.photo_and_video_ap(data / "coco_val_mini", 40, engine="cpu")
    assert video >= photos - 2
