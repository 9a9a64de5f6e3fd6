"""Each equation against a plain reference."""

from itertools import product

import numpy as np
import pytest
from pycocotools.cocoeval import COCOeval

from engines.backend import CANDIDATES, Priors
from engines.cpu import rescoring
from engines.cpu.peaks import local_maxima, top_peaks
from engines.cpu.priors import convolve_priors, softmax
from engines.cpu.suppression import add_boxes, suppress_poses, survivors
from engines.geometry import box_overlap
from engines.poses import Poses
from engines.skeleton import LIMBS, keypoint_similarity
from tests.engines.samples import random_boxes, random_poses


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def test_prior_convolution_is_jains_equation_2(random):
    edges, radius, shape = np.array([(0, 1), (1, 0), (1, 2), (2, 1)]), 2, (5, 7)
    vertical, horizontal = random.random((2, 4, 2, 2 * radius + 1))
    priors = Priors(
        edges, vertical, horizontal, random.uniform(0.01, 0.1, 4), random.uniform(1, 3, 3), random.normal(size=3)
    )
    beliefs = random.uniform(0.01, 1, (2, 3, *shape))
    expected = beliefs ** priors.unary_weight[:, None, None] * np.exp(priors.bias)[:, None, None]
    for edge, (part, neighbour) in enumerate(edges):
        prior = vertical[edge].T @ horizontal[edge]
        for y, x in np.ndindex(shape):
            message = sum(
                prior[y - i + radius, x - j + radius] * beliefs[:, neighbour, i, j]
                for i, j in np.ndindex(shape)
                if max(abs(y - i), abs(x - j)) <= radius
            )
            expected[:, part, y, x] *= (message + priors.floor[edge]) / priors.floor[edge]
    np.testing.assert_allclose(np.exp(convolve_priors(priors, np.log(beliefs), beliefs)), expected, rtol=1e-6)


def test_local_maxima(random):
    scores = random.random((9, 12), np.float32)
    peaks = [
        (y, x)
        for y, x in np.ndindex(scores.shape)
        if scores[y, x] == scores[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].max() >= 0.5
    ]
    assert list(zip(*local_maxima(scores, 0.5, 5), strict=True)) == sorted(peaks, key=lambda at: -scores[at])[:5]


def test_peaks_are_placed_between_cells(random):
    truth = np.array([random.uniform(0, 4, 2), random.uniform((10, 14), (16, 24))])
    steps = truth[:, :, None, None] - (np.mgrid[:24, :16][::-1] + 0.5)
    bumps = np.exp(-(steps**2).sum(1))
    bumps *= (np.array([0.7, 0.3]) / bumps.sum((1, 2)))[:, None, None]
    offsets = np.where(bumps[0] > bumps[1], steps[0], steps[1])
    _, masses, places = top_peaks(bumps.sum(0)[None], offsets[None], 2)
    np.testing.assert_allclose(places[0], truth, atol=1e-5)
    np.testing.assert_allclose(masses[0], [0.7, 0.3], rtol=0.15)


def test_box_overlap_counts_pixels(random):
    boxes = random_boxes(random, 5).astype(int)
    masks = np.zeros((5, 200, 200), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    expected = [(a & b).sum() / (a | b).sum() for a, b in product(masks, masks)]
    np.testing.assert_allclose(box_overlap(boxes, boxes).ravel(), expected)


def test_keypoint_similarity_is_cocos(random):
    truth, labelled = random.uniform(0, 100, (17, 2)), random.random(17) < 0.7
    guess = truth + random.normal(0, 5, (17, 2))
    coco = COCOeval(iouType="keypoints")
    coco._gts[0, 0] = [{"keypoints": np.column_stack([truth, labelled]).ravel(), "bbox": [0, 0, 1, 1], "area": 4000}]
    coco._dts[0, 0] = [{"keypoints": np.column_stack([guess, np.ones(17)]).ravel(), "score": 1}]
    assert keypoint_similarity(truth, guess, np.array(4000), labelled) == pytest.approx(coco.computeOks(0, 0)[0, 0])


def test_the_suppressed_do_not_suppress():
    chain = np.abs(np.arange(4)[:, None] - np.arange(4)) <= 1
    assert survivors(chain).tolist() == [True, False, True, False]


def test_box_nms_keeps_tracks_and_adds_only_what_is_new(random):
    tracked, found = random_boxes(random, 3), random_boxes(random, 40)
    boxes = add_boxes(tracked, np.concatenate([tracked + 0.5, found]), 0.4)
    np.testing.assert_array_equal(boxes[:3], tracked)
    assert len(boxes) > 3
    assert np.triu(box_overlap(boxes, boxes), 1)[:, 3:].max() <= 0.4


def test_pose_nms_keeps_each_persons_best(random):
    people = random_poses(random, 4)
    people.scores[:] = 0.6, 0.9, 0.05, 0.7
    echoes = Poses(people.rows.copy())
    echoes.points += 0.5
    echoes.scores[:] -= 0.01
    kept = suppress_poses(Poses(np.concatenate([echoes.rows, people.rows])), 0.1, 0.5)
    np.testing.assert_array_equal(kept.rows, people.rows[[1, 3, 0]])


def test_the_rescorers_sources_describe_each_candidate(random):
    shapes = {"joints": (17, 24, 16), "offsets": (34, 24, 16), "types": (64, 24, 16), "presence": (18,), "box": (4,)}
    maps = {name: random.normal(0, 3, (2, *shape)) for name, shape in shapes.items()}
    maps["offsets"][:] = 0
    maps["joints"][1, range(17), range(17), random.integers(0, 16, 17)] = 20
    filtered = softmax(maps["joints"], (2, 3))
    found = {
        name: rows[CANDIDATES] for name, rows in rescoring.candidates(filtered, maps).items()
    }  # window 1, best peaks
    joints = found["keypoints"][:, :2]
    for limb, (joint, parent) in enumerate(LIMBS):
        y, x = np.unravel_index(filtered[1, joint].argmax(), (24, 16))
        near = filtered[1, joint, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        assert np.abs(joints[joint] / 8 - (x + 0.5, y + 0.5)).max() < 1
        assert found["appearance"][[joint, 17 + joint]] == pytest.approx(
            [near.sum(), maps["joints"][1, joint, y, x] / 8]
        )
        assert found["deformation"][2 * limb : 2 * limb + 2] * 32 == pytest.approx(joints[joint] - joints[parent])
        types = np.exp(maps["types"][1, 4 * limb : 4 * limb + 4, y, x])
        assert found["types"][4 * limb : 4 * limb + 4] == pytest.approx(types / types.sum(), abs=1e-9)


def test_two_ankles_do_not_share_a_peak_when_there_is_another():
    masses, firsts = np.tile([0.9, 0.01], (1, 17, 1)), np.zeros((1, 17, 2))
    masses[0, [9, 15, 16]] = (0.8, 0.1), (0.6, 0.3), (0.5, 0.4)
    at_second = rescoring.choose_peaks(masses, firsts, np.ones((1, 17)))[0] % 2
    assert [np.flatnonzero(candidate).tolist() for candidate in at_second[:2]] == [[16], [9, 16]]
