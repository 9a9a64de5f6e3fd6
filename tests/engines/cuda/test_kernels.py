"""Each kernel against its CPU twin."""

import numpy as np
import pytest

from engines.backend import CANDIDATES, MOST_PEAKS, MOST_PEOPLE
from engines.chains import FACES_PER_SCALE, plan_scales
from engines.cpu.backend import CpuBackend
from engines.cpu.priors import softmax
from engines.cuda.backend import CudaBackend
from engines.cuda.frames import describe
from engines.cuda.plan import Found, Plan
from engines.pictures import Nv12
from engines.poses import Poses
from engines.pyramid import plan_pyramid
from tests.engines.samples import random_boxes, random_picture, random_poses
from tracker.model import load_model


class Twins:
    def __init__(self, gpu):
        priors = load_model("fast").priors | load_model("jain2014").priors
        self._driver, self._stream = gpu.driver, gpu.driver.stream()
        self.cpu, self.backend = CpuBackend({}, priors), CudaBackend(gpu, {}, priors)
        self.cuda = Plan(gpu, self._stream, {}, priors, False)

    def up(self, array, slots=0):
        """On the GPU, with empty slots after it."""
        return self.cuda.constant(
            np.concatenate([array, np.zeros((max(slots - len(array), 0), *array.shape[1:]), array.dtype)])
        )

    def frames(self, image):
        self._picture = self.backend.load(image)
        return self.cpu.load(image).planes[0], self.cuda.constant(describe(self._picture))

    def down(self, array):
        while self.cuda.steps:
            self.cuda.steps.pop(0)()
        return self._driver.to_host(array, self._stream)


@pytest.fixture
def twins(gpu):
    return Twins(gpu)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", [(187, 331), (540, 960), (3, 2)])
def test_thumbnail(twins, random, size):
    image = random.integers(0, 256, (*size, 3), np.uint8)
    on_gpu, on_cpu = (backend.thumbnail(backend.load(image)) for backend in (twins.backend, twins.cpu))
    np.testing.assert_array_equal(on_gpu, on_cpu)


def assert_same_pixels(actual, expected, tolerance):
    assert np.abs(actual.astype(int) - expected).max() <= tolerance


@pytest.mark.parametrize(
    ("width", "height", "min_height"), [(331, 187, 100), (97, 203, 40), (40, 30, 16), (1, 1, None)]
)
def test_pyramid(twins, random, width, height, min_height):
    on_cpu, on_gpu = twins.frames(random.integers(0, 256, (height, width, 3), np.uint8))
    pyramid = plan_pyramid(width, height, min_height)
    assert_same_pixels(twins.down(twins.cuda.draw_pyramid(on_gpu, pyramid)), twins.cpu.draw_pyramid(on_cpu, pyramid), 2)


@pytest.mark.parametrize(("colours", "full_range"), [("bt601", False), ("bt709", False), ("bt2020", True)])
def test_colour_conversion(twins, random, colours, full_range):
    frame = Nv12(*(random.integers(0, 256, shape, np.uint8) for shape in ((37, 51), (19, 26, 2))), colours, full_range)
    converted = twins.backend.draw(twins.backend.load(frame), np.zeros((0, 8)))
    assert_same_pixels(converted, twins.cpu.load(frame).planes[0], 1)


def test_windows_inside_across_and_outside_the_frame(twins, random):
    on_cpu, on_gpu = twins.frames(random_picture(random, 200, 150))
    boxes = np.array([[50, 20, 110, 140], [-30, -40, 60, 90], [0, 0, 200, 150], [300, 300, 340, 380], [9, 9, 10, 10.0]])
    windows, pixels = map(twins.down, twins.cuda.cut_windows([on_gpu], [twins.up(boxes, 8)]))
    expected_windows, expected_pixels = twins.cpu.cut_windows([on_cpu], [boxes])
    np.testing.assert_allclose(windows[:5], expected_windows, atol=1e-3)
    assert not windows[5:].any()
    assert_same_pixels(pixels[:5], expected_pixels, 1)


@pytest.mark.parametrize("shape", [(4, 4), (20, 36)])
def test_scan_prior_convolution(twins, random, shape):
    logits = random.normal(-3, 3, (1, 4, *shape)).astype(np.float32)
    actual = twins.down(twins.cuda.filter_parts(twins.up(logits)))
    np.testing.assert_allclose(actual, twins.cpu.filter_parts(logits), atol=1e-5)


def test_joint_prior_convolution(twins, random):
    logits, presence = (random.normal(0, 6, shape).astype(np.float32) for shape in ((2, 17, 24, 16), (2, 18)))
    actual = twins.down(twins.cuda.filter_joints(twins.up(logits), twins.up(presence)))
    np.testing.assert_allclose(actual, twins.cpu.filter_joints(logits, presence), atol=2e-5)


@pytest.mark.parametrize(
    ("case", "lowest", "count"), [("noise", 0.9, None), ("noise", 2, 0), ("ties", 0.5, None), ("flat", 0.1, MOST_PEAKS)]
)
def test_scan_peaks(twins, random, case, lowest, count):
    pyramid = plan_pyramid(300, 200, 25)
    parts = random.random((1, 4, *pyramid.level_of_cell.shape), np.float32)
    parts = {"noise": parts, "ties": parts.round(1), "flat": np.full_like(parts, 0.5)}[case]
    extents = random.normal(0, 1.5, parts.shape).astype(np.float32)
    found = twins.cuda.find_boxes(twins.up(parts), twins.up(extents), pyramid, lowest)
    expected = twins.cpu.find_boxes(parts, extents, pyramid, lowest)
    assert (
        min(twins.down(found.count)[0], MOST_PEAKS)
        == len(expected)
        == (len(expected) or -1 if count is None else count)
    )
    np.testing.assert_allclose(twins.down(found.boxes)[: len(expected)], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("tracks", "peaks", "slots"), [(0, 0, 4), (3, 0, 4), (0, 30, 32), (5, 60, 64), (4, 60, 4), (2, 400, 8)]
)
def test_box_nms(twins, random, tracks, peaks, slots):
    tracked, found = random_boxes(random, tracks), random_boxes(random, peaks)
    if peaks:
        found[1], found[2, 2:], found[5 : 5 + tracks] = found[0], found[2, :2], tracked + 1
    boxes = twins.cuda.add_boxes(
        twins.up(tracked, slots), Found(twins.up(found, MOST_PEAKS), twins.up(np.array([peaks]))), 0.4
    )
    expected = twins.cpu.add_boxes(tracked, found, 0.4)
    actual = twins.down(boxes)
    assert twins.down(twins.cuda.wanted)[0] == len(expected)
    np.testing.assert_allclose(actual[: len(expected)], expected[:slots], atol=1e-3)
    assert not actual[len(expected) :].any()


@pytest.mark.parametrize("case", ["noise", "ties", "borders", "shared peaks"])
def test_rescorer_inputs(twins, random, case):
    shapes = {"joints": (17, 24, 16), "offsets": (34, 24, 16), "types": (64, 24, 16), "presence": (18,), "box": (4,)}
    maps = {name: random.normal(0, 3, (2, *shape)).astype(np.float32) for name, shape in shapes.items()}
    if case == "ties":
        maps["joints"][:], maps["presence"][:] = 0, 1
    if case == "borders":
        maps["joints"][:, :, [0, -1], [-1, 0]] += 12
    if case == "shared peaks":
        maps["joints"][:, :, [5, 15], [4, 9]], maps["offsets"][:] = random.normal(20, 0.6, (2, 17, 2)), 0
    filtered = softmax(maps["joints"], (2, 3))
    actual = twins.cuda.candidates(twins.up(filtered), {name: twins.up(array) for name, array in maps.items()})
    for name, expected in twins.cpu.candidates(filtered, maps).items():
        np.testing.assert_allclose(twins.down(actual[name]), expected, atol=1e-3, err_msg=name)


def test_choosing_among_candidates(twins, random):
    on_cpu, on_gpu = twins.frames(random_picture(random, 200, 150))
    keypoints, boxes = random.uniform(0, 128, (5 * CANDIDATES, 17, 3)), random_boxes(random, 5)
    verdict = {
        "score": random.random((5 * CANDIDATES, 1)).round(1),
        "residuals": random.normal(size=(5 * CANDIDATES, 34)),
    }
    verdict["score"][:CANDIDATES] = 0.5
    windows = np.array([[0, 0, 1], [-40, 20, 0.5], [-60, -60, 2], [900, 0, 1], [0, 0, 0.0]])
    on_device = {name: twins.up(array) for name, array in verdict.items()}
    actual = twins.down(twins.cuda.choose(twins.up(keypoints), on_device, twins.up(boxes), twins.up(windows), on_gpu))
    np.testing.assert_allclose(actual, twins.cpu.choose(keypoints, verdict, boxes, windows, on_cpu).rows, atol=1e-3)
    assert (Poses(actual).scores > 0).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("people", "slots", "lowest"), [(0, 4, 0.2), (4, 4, 2), (9, 12, 0.25), (MOST_PEOPLE, MOST_PEOPLE, 0.05)]
)
def test_pose_nms(twins, random, people, slots, lowest):
    poses = random_poses(random, people)
    poses.scores[:] = poses.scores.round(1)
    poses.points = np.where(np.arange(people)[:, None, None] % 3, poses.points, np.roll(poses.points, 1, 0) + 0.5)
    kept = twins.cuda.suppress_poses(twins.up(poses.rows, slots), lowest, 0.5)
    boxes, expected = twins.cuda.boxes_of(kept), twins.cpu.suppress_poses(poses, lowest, 0.5)
    np.testing.assert_allclose(twins.down(kept)[: len(expected)], expected.rows, atol=1e-3)
    np.testing.assert_allclose(twins.down(boxes)[: len(expected)], expected.boxes, atol=1e-3)
    assert not twins.down(kept)[len(expected) :].any()
    assert people < 9 or 0 < len(expected) < (poses.scores >= lowest).sum()


def test_region_colours(twins, random):
    on_cpu, on_gpu = twins.frames(random_picture(random, 120, 100))
    poses = random_poses(random, 6)
    actual = twins.down(twins.cuda.add_colours(on_gpu, twins.up(poses.rows)))
    np.testing.assert_allclose(actual, twins.cpu.add_colours(on_cpu, poses).rows, atol=0.5)


def test_overlay(twins, random):
    """The twins soften edges differently, so they are compared by eye's standards."""
    image = random_picture(random, 301, 203)
    starts = random.uniform(-10, 300, (150, 2))
    ends = starts + random.normal(0, 12, (150, 2)) * (np.arange(150) % 5 > 0)[:, None]
    strokes = np.column_stack([starts, ends, random.uniform(3, 12, 150), random.integers(0, 256, (150, 3))])
    actual, expected = (
        backend.draw(backend.load(image), strokes).astype(int) for backend in (twins.backend, twins.cpu)
    )
    assert np.abs(actual - expected).mean() < 0.15 * np.abs(expected - image).mean()
    assert np.mean((actual != image).any(2) & (expected == image).all(2)) < 0.005


@pytest.mark.parametrize("lowest", [0.002, 0.4])
def test_chains(twins, random, lowest):
    scales = plan_scales(200, 150, 200)[::5]
    logits = [random.normal(-4, 3, (1, 7, *scale.level_of_cell.shape)).astype(np.float32) for scale in scales]
    on_cpu = [twins.cpu.filter_chains(each) for each in logits]
    on_gpu = [twins.cuda.filter_chains(twins.up(each)) for each in logits]
    for name, expected in on_cpu[0].items():
        np.testing.assert_allclose(twins.down(on_gpu[0][name]), expected, atol=1e-3)
    expected = twins.cpu.trace_bodies(on_cpu, scales, lowest)
    actual = Poses(twins.down(twins.cuda.trace_bodies(on_gpu, scales, lowest)))
    assert len(expected) == 2 * FACES_PER_SCALE if lowest < 0.1 else 0 < len(expected) < 2 * FACES_PER_SCALE
    np.testing.assert_allclose(actual.rows[actual.scores > 0], expected.rows, atol=1e-3)
