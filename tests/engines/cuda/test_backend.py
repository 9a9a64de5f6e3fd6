"""The CUDA backend from frame to poses."""

import gc
import logging

import av
import cv2
import numpy as np
import pytest

from engines.cache import cache_folder
from engines.cuda.backend import KEPT_BATCHES, SLOTS
from engines.cuda.gpu import open_gpu
from engines.device_arrays import DeviceArray
from engines.geometry import THUMBNAIL
from engines.pyramid import plan_pyramid
from tests.machine import needs_gpu
from tracker import Nv12, PosestreamError, PoseTracker, track
from tracker.estimator import Estimate
from tracker.sinks import Shot
from tracker.sinks.segments import Segments
from tracker.sinks.video import VideoSink
from tracker.sources import Frame
from tracker.video_hardware import as_nv12

SMALL = {"min_height": 70}


@pytest.fixture(scope="module")
def frames(demo_frames):
    return [cv2.resize(frame, (480, 270), interpolation=cv2.INTER_AREA) for frame in demo_frames[:3]]


@pytest.fixture(scope="module")
def _on_cpu():
    with PoseTracker(engine="cpu", precision="fp32", **SMALL) as tracker:
        tracker.scans_every_frame = True
        yield tracker


@pytest.fixture
def on_cpu(_on_cpu):
    _on_cpu.reset()
    return _on_cpu


@pytest.fixture
def on_gpu(driver, tensorrt):
    with PoseTracker(engine="tensorrt", driver=driver, **SMALL) as tracker:
        yield tracker


def assert_same_people(actual, expected):
    """Rounding differs between the twins, and in video each frame's windows carry that into the next."""
    assert len(actual.ids) == len(expected.ids) > 0
    for keypoints, score in zip(expected.keypoints, expected.scores, strict=True):
        errors = np.median(np.linalg.norm(actual.keypoints[..., :2] - keypoints[:, :2], axis=2), 1)
        assert errors.min() < 0.5 * (1 + expected.frame)
        assert actual.scores[errors.argmin()] == pytest.approx(score, abs=0.05)


def test_video_gives_the_cpu_backends_poses(on_gpu, on_cpu, frames):
    for index, frame in enumerate(frames):
        actual, expected = on_gpu.update(frame, index / 10), on_cpu.update(frame, index / 10)
        assert_same_people(actual, expected)
        assert actual.ids.tolist() == expected.ids.tolist()
    assert not len(on_gpu.update(np.zeros_like(frames[0]), 0.3).ids)


def test_photos_with_more_people_than_slots(on_gpu, on_cpu, frames):
    crowd = np.tile(frames[0][130:, 300:400], (2, 3, 1))
    assert len(on_cpu.detect(crowd).ids) >= 6
    for photo in (crowd, frames[0], crowd):
        assert_same_people(on_gpu.detect(photo), on_cpu.detect(photo))


def test_a_batch_of_frames_gives_what_each_does_alone(on_gpu, frames):
    backend, crowd = on_gpu.engine.backend, np.tile(frames[0][135:, 240:400], (2, 3, 1))
    pictures = [backend.load(frame) for frame in (frames[0], np.zeros_like(crowd), frames[2], crowd, frames[1])]
    program, nobody = Estimate(plan_pyramid(480, 270, 70), 0.2), np.zeros((0, 4))
    together = backend.execute(program, pictures, [nobody] * 5, False)
    assert not len(together[1]) and len(together[3]) > SLOTS[0]
    for picture, poses in zip(pictures, together, strict=True):
        np.testing.assert_allclose(poses.rows, backend.execute(program, [picture], [nobody], False)[0].rows, atol=0.05)


def test_jain2014_gives_the_cpu_backends_poses(driver, tensorrt, data):
    picture, results = cv2.resize(next(track(data / "clips/webcam_one.mkv", images=True)).image, (160, 120)), []
    for options in ({"engine": "tensorrt", "driver": driver}, {"engine": "cpu", "precision": "fp32"}):
        with PoseTracker("jain2014", min_height=200, **options) as tracker:
            results.append(tracker.detect(picture))
    assert_same_people(*results)


def test_pinned_nv12(on_gpu, on_cpu, frames):
    pinned = on_gpu.pinned(405, 480)
    pinned[:] = av.VideoFrame.from_ndarray(frames[0], "bgr24").to_ndarray(format="nv12")
    frame = Nv12(pinned[:270], pinned[270:].reshape(135, 240, 2), "bt601")
    assert_same_people(on_gpu.update(frame, 0), on_cpu.update(frame, 0))


def test_a_frame_goes_up_once_and_runs_as_one_graph(driver, stand_in, emulated, frames):
    with PoseTracker(engine="tensorrt", driver=driver, **SMALL) as tracker:
        for _ in range(3):
            tracker.update(frames[0], 0)
        allocations = emulated.allocations
        emulated.launches = emulated.graph_launches = emulated.bytes_up = emulated.bytes_down = 0
        assert len(tracker.update(frames[0], 0).ids)
        assert 0 <= emulated.bytes_up - frames[0].nbytes < 1000
        assert emulated.bytes_down - 3 * np.prod(THUMBNAIL) < 5000
        assert emulated.allocations == allocations
        assert (emulated.graph_launches, emulated.launches > 1) == ((0, True) if driver == "pycuda" else (1, False))


class ByDlpack:
    """An emulated GPU's array, which is host memory that says it is on a GPU."""

    def __init__(self, array):
        self._array, self.stream = array, None

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream=None):
        self.stream = stream
        return self._array.__dlpack__()


class DecodedPlane(ByDlpack):
    def __dlpack__(self, *, stream=None):
        if stream is not None:
            raise NotImplementedError("as PyAV does")
        return super().__dlpack__()


def test_frames_on_the_gpu_are_read_in_place(driver, stand_in, emulated, on_cpu, frames):
    planar = np.ascontiguousarray(frames[0].transpose(2, 0, 1)[::-1])[::-1].transpose(1, 2, 0)  # RGB planes seen as BGR
    interface = DeviceArray(planar.ctypes.data, planar.shape, planar.dtype, planar.strides, planar, pending=1)
    dlpack, expected = ByDlpack(planar), on_cpu.update(frames[0], 0)
    with PoseTracker(engine="tensorrt", driver=driver, **SMALL) as tracker:
        tracker.update(dlpack, 0)
        for frame in (dlpack, interface, DecodedPlane(planar)):
            tracker.reset()
            emulated.bytes_up = 0
            assert_same_people(tracker.update(frame, 0), expected)
            assert emulated.bytes_up < planar.size / 2
        assert dlpack.stream > 2
        with pytest.raises(PosestreamError, match="uint8"):
            tracker.update(ByDlpack(planar.astype(np.float32)))
    with pytest.raises(PosestreamError, match="engine is the CPU"):
        on_cpu.update(dlpack)


@needs_gpu
def test_torch_tensors(driver, on_cpu, frames):
    torch = pytest.importorskip("torch")
    with PoseTracker(engine="tensorrt", driver=driver, **SMALL) as tracker:
        assert_same_people(tracker.update(torch.from_numpy(frames[0]).cuda(), 0), on_cpu.update(frames[0], 0))


@pytest.mark.parametrize("colours", ["ITU601", "ITU709"])
def test_decoded_nv12_frames_keep_their_colours(on_cpu, frames, colours):
    smooth = cv2.GaussianBlur(frames[0], (0, 0), 4)
    frame = av.VideoFrame.from_ndarray(smooth, "bgr24").reformat(
        format="nv12", dst_colorspace=colours, dst_color_range="MPEG"
    )
    assert np.abs(on_cpu.draw(as_nv12(frame), None).astype(int) - smooth).mean() < 1.5


def test_files_in_and_out_with_or_without_hardware_codecs(driver, tensorrt, on_cpu, frames, tmp_path):
    with VideoSink(Segments(tmp_path / "in.mp4", None)) as write:
        for index, frame in enumerate(frames):
            write(Shot(on_cpu.update(frame, index / 10), Frame("", index, 0, None, 10), frame.copy, has_gpu=True))
    actual = list(track(tmp_path / "in.mp4", images=True, engine="tensorrt", driver=driver, **SMALL))
    on_cpu.reset()
    assert len(actual) == len(frames)
    for result, frame in zip(actual, frames, strict=True):
        assert np.abs(result.image.astype(int) - frame).mean() < 8
        assert_same_people(result, on_cpu.update(result.image, result.time))


def test_memory_is_bounded_and_given_back(driver, stand_in, emulated):
    gc.collect()
    before, counts = emulated.allocations, []
    with PoseTracker(engine="tensorrt", driver=driver) as tracker:
        for width in range(16, 18 + KEPT_BATCHES):
            tracker.update(np.zeros((16, width, 3), np.uint8))
            counts.append(emulated.allocations)
    assert counts[-1] == counts[-2] > counts[0] > before
    del tracker
    gc.collect()
    assert emulated.allocations == before


@pytest.fixture
def _empty_cache(monkeypatch, tmp_path):
    open_gpu()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_damaged_and_foreign_engines_are_rebuilt(stand_in, _empty_cache):
    PoseTracker(engine="tensorrt")
    PoseTracker(engine="tensorrt")
    assert len(stand_in.built) == 3
    next(cache_folder().glob("part*.engine")).write_bytes(b"1 damaged")
    PoseTracker(engine="tensorrt")
    assert stand_in.built[3:] == ["part.fp16.onnx"]
    stand_in.__version__ = "2"
    PoseTracker(engine="tensorrt")
    assert len(stand_in.built) == 7


def test_an_inaccurate_engine_is_not_used(stand_in, _empty_cache, caplog):
    stand_in.wrong = {"part.fp16.onnx"}
    with caplog.at_level(logging.WARNING, "posestream"):
        assert PoseTracker().engine.precision == "fp32"
    assert "fp16 part net gives wrong outputs" in caplog.text
    with pytest.raises(PosestreamError, match="fp16 part net gives wrong outputs"):
        PoseTracker(precision="fp16")


def test_auto_says_what_it_chose_and_why(driver, stand_in, emulated):
    assert str(PoseTracker(driver=driver).engine) == "tensorrt, fp16 (Emulated GPU)"
    open_gpu.cache_clear()
    emulated.present = 0
    assert str(PoseTracker(driver=driver).engine) == "cpu, int8 (no NVIDIA GPU is visible)"
    emulated.present, emulated.version = 1, 11040
    with pytest.raises(
        PosestreamError, match=r"^the NVIDIA driver is too old: it runs CUDA 11\.4, but CUDA \d+ is installed$"
    ):
        PoseTracker(engine="tensorrt", driver=driver)


def test_running_out_of_memory_is_one_line_and_can_be_survived(driver, stand_in, emulated, frames):
    with PoseTracker(engine="tensorrt", driver=driver, **SMALL) as tracker:
        room, emulated.memory_left = emulated.memory_left, 1000
        with pytest.raises(PosestreamError, match=r"^the GPU is out of memory[^\n]*$"):
            tracker.update(frames[0], 0)
        emulated.memory_left = room
        assert len(tracker.update(frames[0], 0).ids)
