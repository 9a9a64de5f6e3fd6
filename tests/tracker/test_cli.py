"""The command line, in its own process."""

import json
import shutil
import signal
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

from tests.conftest import ROOT
from tests.machine import HAS_GPU
from tracker.cli.options import DEMO_CLIP

pytestmark = pytest.mark.usefixtures("_inputs")


@pytest.fixture
def _inputs(tmp_path, demo_frames):
    shutil.copy(DEMO_CLIP, tmp_path / "in.mp4")
    (tmp_path / "photos").mkdir()
    for index in (1, 2):
        cv2.imwrite(str(tmp_path / f"photos/{index}.jpg"), demo_frames[index][:539, :959])


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_demo(posestream, tmp_path, demo_frames):
    assert posestream("demo").stdout == ""
    lines = records((tmp_path / "posestream-demo.jsonl").read_text())
    assert [line["frame"] for line in lines] == list(range(75))
    assert list(lines[30]) == ["source", "frame", "time", "width", "height", "people"]
    assert (lines[30]["time"], lines[30]["width"], lines[30]["height"]) == (1, 960, 540)
    person = lines[30]["people"][0]
    assert list(person) == ["id", "score", "box", "keypoints"]
    placed, (left, top, width, height) = np.array([k[:2] for k in person["keypoints"] if k[2] > 0.31]), person["box"]
    assert ((placed >= (left - 0.1, top - 0.1)) & (placed <= (left + width + 0.2, top + height + 0.2))).all()
    with av.open(str(tmp_path / "posestream-demo.mp4")) as video:
        codec, frames = video.streams.video[0].codec_context, list(video.decode(video=0))
        assert (codec.name, codec.pix_fmt, codec.colorspace, len(frames)) == ("h264", "yuv420p", 1, 75)
        assert video.duration == pytest.approx(2.5e6, abs=1000)
    change = np.abs(frames[30].to_ndarray(format="bgr24").astype(int) - demo_frames[10]).max(2)
    assert np.median(change) < 8
    assert change[tuple(placed.astype(int).T[::-1])].mean() > 40
    assert "exists already" in posestream("demo", status=1).stderr


def test_run_tracker_is_track(posestream, tmp_path):
    script = subprocess.run(
        [sys.executable, ROOT / "run_tracker.py", "photos"], cwd=tmp_path, capture_output=True, text=True
    )
    assert script.stdout == posestream("track", "photos").stdout
    assert [(line["source"], line["frame"]) for line in records(script.stdout)] == [
        ("photos/1.jpg", 0),
        ("photos/2.jpg", 0),
    ]


def test_photo_outputs(posestream, tmp_path):
    posestream("track", "photos", "-o", "new/drawn/")
    posestream("track", "photos/1.jpg", "-o", "one.png")
    for name in ("new/drawn/1.jpg", "new/drawn/2.jpg", "one.png"):
        assert cv2.imread(str(tmp_path / name)).shape == (539, 959, 3)
    assert (cv2.imread(str(tmp_path / "one.png")) != cv2.imread(str(tmp_path / "photos/1.jpg"))).any()


@pytest.mark.parametrize("ending", ["mp4", "mov", "mkv"])
def test_a_sequence_of_odd_sized_photos_makes_a_video(posestream, tmp_path, ending):
    posestream("track", "photos", "--fps", 4, "-o", f"out.{ending}")
    with av.open(str(tmp_path / f"out.{ending}")) as video:
        assert [(frame.width, frame.height, frame.time) for frame in video.decode()] == [
            (960, 540, 0),
            (960, 540, 0.25),
        ]


def test_each_source_has_its_own_ids_and_a_damaged_one_stops_no_other(posestream, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(DEMO_CLIP.read_bytes()[:200_000])
    done = posestream("track", "cut.mp4", "in.mp4", "-o", "-", "-o", "out/{name}.jsonl", status=1)
    cut, whole = (records((tmp_path / f"out/{name}.jsonl").read_text()) for name in ("cut", "in"))
    assert sorted(records(done.stdout), key=lambda record: record["source"]) == cut + whole
    assert 5 < len(cut) < len(whole) == 75
    assert cut[5]["people"] == whole[5]["people"]
    assert "cut.mp4: cut short" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4 -o out.mp4", "missing.mp4: no such file"),
        ("empty.mp4 -o out.mp4", "empty.mp4: the file is empty"),
        ("text.mp4 -o out.mp4", "text.mp4: not a video"),
        ("text.txt -o out.mp4", "text.txt: holds no video"),
        ("text.jpg -o out.jpg", "text.jpg: not a photo"),
        ("half.jpg -o out.jsonl", "half.jpg: damaged"),
        ("nothing -o out.jsonl", "nothing: the folder holds no photos"),
        ("in.mp4 -o in.mp4 --overwrite", "in.mp4: is an input"),
        ("in.mp4 -o link.mp4 --overwrite", "link.mp4: is an input"),
        ("photos -o photos --overwrite", "is an input"),
        ("in.mp4 -o out.jsonl -o text.mp4", "text.mp4: exists already"),
        ("text.jpg -o half.jpg --overwrite", "text.jpg: not a photo"),
        ("in.mp4 -o out.mp4 -o ./out.mp4", "two outputs"),
        ("in.mp4 -o text.txt/out.mp4", "is not a folder"),
        ("in.mp4 -o out.xyz", "an output ends in"),
        ("in.mp4 -o out.jpg", "holds one photo"),
        ("photos -o out.mp4", "only with --fps"),
        ("in.mp4 --model nothing -o out.mp4", "nothing: not a model"),
        ("in.mp4 --min-height 2 -o out.mp4", "raise --min-height"),
        ("in.mp4 --min-score 7", "from 0 to 1"),
        ("in.mp4 --size 640x480", "--size does not apply to a recorded video"),
        ("in.mp4 --start 2 --end 1", "before the end"),
        ("in.mp4 --start 1:00 -o out.mp4", "no frame from --start"),
        ("in.mp4 --segment 5", "--segment needs"),
        ("in.mp4 -o - -o csv:-", "two outputs"),
        ("in.mp4 -o srt://127.0.0.1:1", "srt:// cannot be written"),
        ("ftp://127.0.0.1:1/in.mp4", "ftp:// cannot be read"),
        ("rtsp:/me:secret@127.0.0.1/in", "rtsp:/127.0.0.1/in: no such file"),
        ("photos photos/1.jpg -o coco:out.json", "would share the image_id 1"),
    ],
)
def test_a_problem_is_one_line_and_changes_nothing(posestream, tmp_path, arguments, cause):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "link.mp4").symlink_to("in.mp4")
    (tmp_path / "half.jpg").write_bytes((tmp_path / "photos/1.jpg").read_bytes()[:30_000])
    for ending in ("mp4", "txt", "jpg"):
        (tmp_path / f"text.{ending}").write_text("Some notes, in plain words.\n" * 200)
    before = contents(tmp_path)
    (line,) = posestream("track", *arguments.split(), status=1).stderr.splitlines()
    assert cause in line
    assert contents(tmp_path) == before


def test_sound_alone_is_refused(posestream, ffmpeg):
    assert (
        "holds no video" in posestream("track", ffmpeg("-f", "lavfi", "-i", "sine=d=1", "sound.mp4"), status=1).stderr
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["full.jsonl", "full.mp4"])
def test_a_full_disk_is_named(posestream, tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    lines = posestream("track", "in.mp4", "-o", name, status=1).stderr.splitlines()
    assert [line for line in lines if not line.startswith("Engine")] == [
        f"error: {name}: cannot be written: No space left on device"
    ]


def test_tensorrt_that_cannot_be_had_fails_only_when_asked_for(posestream):
    report = posestream("doctor").stdout
    assert "video decoding" in report
    if not HAS_GPU:
        (line,) = posestream("track", "in.mp4", "--engine", "tensorrt", status=1).stderr.splitlines()
        assert f"cpu, int8 ({line.removeprefix('error: ')})" in report


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "closed pipe"])
def test_a_run_that_is_stopped_leaves_usable_files(tmp_path, ffmpeg, ending):
    ffmpeg("-stream_loop", "40", "-i", "in.mp4", "-c", "copy", "long.mp4")
    command = [sys.executable, "-m", "tracker", "track", "long.mp4", "-o", "out.mp4", "-o", "out.jsonl", "-o", "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        for _ in range(100):
            run.stdout.readline()
        if ending == "closed pipe":
            run.stdout.close()
        else:
            run.send_signal(getattr(signal, ending))
            run.stdout.read()
        assert len(run.stderr.read().strip().splitlines()) == 1
    assert run.returncode != 0
    written = len(records((tmp_path / "out.jsonl").read_text()))
    with av.open(str(tmp_path / "out.mp4")) as video:
        assert written - (60 if ending == "SIGKILL" else 1) <= len(list(video.decode())) <= written + 1 < 3000


def test_bench(posestream):
    report = json.loads(posestream("bench", "--json", "--frames", 90, "--engine", "cpu").stdout)
    assert report["stages_ms"]["part net"]["frames"] == 90 > report["stages_ms"]["scan net"]["frames"] > 10
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    assert "frames per second" in posestream("bench", "photos", "--frames", 3).stdout
