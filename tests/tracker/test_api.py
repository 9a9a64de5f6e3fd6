"""The Python interface, with the shipped model on real pictures."""

import json
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

from tracker import JOINTS, Nv12, PosestreamError, PoseTracker, track
from tracker.cli.options import DEMO_CLIP
from tracker.overlay import colour_of


def test_the_demo_clip_has_two_people_who_keep_their_ids():
    results = list(track(DEMO_CLIP, engine="cpu"))
    assert [result.frame for result in results] == list(range(75))
    assert {tuple(result.ids) for result in results} <= {(1,), (1, 2)}
    assert np.mean([len(result.ids) == 2 for result in results]) > 0.5  # the second is backlit, and often missed
    walker = np.array([result.keypoints[result.boxes[:, 1].argmax()] for result in results])
    nose, hip, ankle = (walker[:, JOINTS.index(name)] for name in ("nose", "left_hip", "left_ankle"))
    assert (nose[:, 1] < hip[:, 1]).all() and (hip[:, 1] < ankle[:, 1]).all()
    assert (np.diff(hip[::5, 0]) < 0).all()
    assert results[0].image is None


def test_nobody_gives_empty_arrays(tracker):
    for image in (np.zeros((240, 320, 3), np.uint8), np.full((1, 1, 3), 255, np.uint8)):
        for result in (tracker.update(image), tracker.detect(image)):
            assert (result.ids.shape, result.boxes.shape, result.keypoints.shape) == ((0,), (0, 4), (0, 17, 3))
            assert result.to_dict()["people"] == []


def best(result):
    return result.keypoints[result.boxes[:, 1].argmax(), :, :2]


def test_poses_follow_the_picture_when_it_is_scaled_or_moved(tracker, demo_frames):
    frame = demo_frames[0]
    original = best(tracker.detect(frame))
    assert np.median(np.abs(best(tracker.detect(cv2.resize(frame, None, fx=2, fy=2))) / 2 - original)) < 2
    assert np.median(np.abs(best(tracker.detect(frame[:, 101:])) + np.array([101, 0]) - original)) < 2


def test_views_tensors_and_nv12_are_pictures_too(tracker, demo_frames):
    torch, frame = pytest.importorskip("torch"), demo_frames[0]
    expected, nv12 = tracker.detect(frame), av.VideoFrame.from_ndarray(frame, "bgr24").to_ndarray(format="nv12")
    for same in (frame[..., ::-1].copy()[..., ::-1], torch.from_numpy(frame)):
        np.testing.assert_array_equal(tracker.detect(same).keypoints, expected.keypoints)
    converted = tracker.detect(Nv12(nv12[:540], nv12[540:].reshape(270, 480, 2), "bt601"))
    assert np.median(np.abs(best(converted) - best(expected))) < 2


def test_photos_leave_tracks_alone_and_reset_starts_afresh(tracker, demo_frames):
    first = [tracker.update(frame, index / 30).to_dict() for index, frame in enumerate(demo_frames[:8])]
    tracker.reset()
    for index, frame in enumerate(demo_frames[:8]):
        tracker.detect(frame[:, ::-1])
        assert tracker.update(frame, index / 30).to_dict() == first[index]


def test_a_newcomer_is_found_within_a_scan_and_the_departed_are_not_drawn(tracker, demo_frames):
    empty = np.zeros_like(demo_frames[0])
    counts = [
        len(tracker.update(frame, index / 30).ids) for index, frame in enumerate([empty, *demo_frames[:7], empty])
    ]
    assert counts[0] == counts[-1] == 0 < counts[-2]


def ids_in(tracker, frames):
    return [tracker.update(frame, index / 30).ids.tolist() for index, frame in enumerate(frames)]


def test_a_cut_ends_its_tracks_though_someone_stands_in_the_same_place(tracker, demo_frames):
    walker = tracker.detect(demo_frames[3]).boxes[0].astype(int)
    elsewhere, (left, top, width, height) = demo_frames[3][::-1, ::-1].copy(), walker
    place = np.s_[top - 10 : top + height + 10, left - 10 : left + width + 10]
    elsewhere[place] = demo_frames[3][place]
    ids = ids_in(tracker, [*demo_frames[:4], *[elsewhere] * 4])
    assert ids[3] and ids[-1] and min(ids[-1]) > max(ids[3])


def test_a_flash_or_a_second_of_darkness_is_no_cut(tracker, demo_frames):
    frame = demo_frames[0]
    ids = ids_in(tracker, [*[frame] * 4, frame // 2, frame, *[frame * 0] * 30, *[frame] * 4])
    assert ids[3] == ids[5] == ids[-1] != [] == ids[20]


def test_a_still_scene_is_scanned_less_often_than_a_moving_one(tracker, demo_frames):
    def scans(frames):
        tracker.reset()
        return sum(
            bool(tracker.update(frame, i / 30)) and "pyramid" in tracker.clock.seconds for i, frame in enumerate(frames)
        )

    assert scans([demo_frames[0] // 8] * 30) == 2
    assert scans(np.roll(demo_frames[0], 5 * step, 1) for step in range(30)) == 6


def test_the_picture_may_be_reused_as_soon_as_update_returns(tracker, demo_frames):
    expected, buffer = (
        [tracker.update(frame, i / 30).to_dict() for i, frame in enumerate(demo_frames)],
        demo_frames[0].copy(),
    )
    tracker.reset()
    for index, frame in enumerate(demo_frames):
        buffer[:] = frame
        assert tracker.update(buffer, index / 30).to_dict() == expected[index]
        buffer[:] = 0


def test_max_people_keeps_the_same_ones(demo_frames):
    crowd = [np.hstack([frame[200:, 550:]] * 4) for frame in demo_frames[:12]]
    with PoseTracker(engine="cpu", max_people=2) as tracker:
        assert ids_in(tracker, crowd)[3:] == [[1, 2]] * 9
        assert len(tracker.detect(crowd[0]).ids) == 2


def test_a_folder_gives_what_its_photos_give_alone(tracker, demo_frames, tmp_path):
    for index in range(5):
        cv2.imwrite(str(tmp_path / f"{index}.png"), demo_frames[index][:, 100 * index :])
    for index, result in enumerate(track(tmp_path, engine="cpu")):
        np.testing.assert_array_equal(result.keypoints, tracker.detect(demo_frames[index][:, 100 * index :]).keypoints)
    assert index == 4


def test_min_height_finds_distant_people(tracker, demo_frames):
    wide = cv2.copyMakeBorder(demo_frames[0], 0, 4000, 0, 0, cv2.BORDER_CONSTANT)
    with PoseTracker(engine="cpu", min_height=150) as near:
        assert len(near.detect(wide).ids) > len(tracker.detect(wide).ids)


def test_overlays_show_each_id_in_its_colour(tracker, demo_frames):
    result, black = tracker.detect(demo_frames[0]), np.zeros_like(demo_frames[0])
    drawn = tracker.draw(black, result)
    for person, keypoints in zip(result.ids, result.keypoints, strict=True):
        x, y = keypoints[[5, 11], :2].mean(0).astype(int)
        assert tuple(drawn[y, x]) == colour_of(person)
    assert not black.any()
    assert json.dumps(result.to_dict())


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "not NoneType"),
        (np.zeros((9, 9), np.uint8), "shape"),
        (np.zeros((0, 9, 3), np.uint8), "shape"),
        (np.zeros((9, 9, 3)), "not float64"),
        (Nv12(np.zeros((8, 8), np.uint8), np.zeros((4, 8), np.uint8)), "NV12 planes"),
    ],
)
def test_what_is_not_a_picture_is_refused(tracker, image, cause):
    with pytest.raises(PosestreamError, match=cause):
        tracker.update(image)


def test_time_may_stand_still_but_not_go_back(tracker, demo_frames):
    assert np.isfinite([tracker.update(demo_frames[0], 1).keypoints.sum() for _ in range(3)]).all()
    with pytest.raises(PosestreamError, match="must not go back"):
        tracker.update(demo_frames[0], 0.5)


@pytest.mark.parametrize(
    "options", [{"min_score": 2}, {"min_height": 0}, {"max_people": 0}, {"engine": "gpu"}, {"precision": "fp16"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(PosestreamError):
        PoseTracker(**{"engine": "cpu", **options})


def test_tracking_opens_no_socket_and_needs_no_torch(tmp_path):
    script = """
import sys
events = []
watched = ("socket.", "urllib.", "os.fork", "subprocess.")
sys.addaudithook(lambda event, _: event.startswith(watched) and events.append(event))
from tracker import track
assert len(list(track(sys.argv[1], engine="cpu"))) == 75
print(events, [name for name in ("torch", "openvino_telemetry") if name in sys.modules])
"""
    done = subprocess.run(
        [sys.executable, "-c", script, DEMO_CLIP], env={"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.stdout == "[] []\n", done.stderr
    assert [path.name for path in tmp_path.glob("*/*")] == ["posestream"]


def test_the_first_trackers_can_be_made_on_several_threads():
    script = """
from concurrent.futures import ThreadPoolExecutor
from tracker import PoseTracker
list(ThreadPoolExecutor(3).map(lambda _: PoseTracker(engine="cpu"), range(3)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
