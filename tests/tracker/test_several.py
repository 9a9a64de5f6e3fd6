"""Several sources in one run."""

import json
import os
import shutil
import socket
import threading
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import av
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig import camera, free_port, wait_until
from engines.batching import Batcher
from tracker import PosestreamError, track
from tracker.cli.options import DEMO_CLIP
from tracker.scanning import Scanner


def by_source(records):
    groups = {}
    for record in records:
        groups.setdefault(record["source"], []).append(record)
    return groups


def test_files_give_exactly_what_they_give_alone(clips):
    videos = [str(DEMO_CLIP), *map(str, clips.values())]
    records = [result.to_dict() for result in track(videos, engine="cpu")]
    assert len({record["source"] for record in records[:60]}) == 3
    assert by_source(records) == {
        video: [result.to_dict() for result in track(video, engine="cpu")] for video in videos
    }


def test_frames_that_come_while_the_backend_is_busy_make_one_batch():
    class Backend:
        def execute(self, program, pictures, tracked, repeats):
            batches.append(sorted(pictures))
            release.wait(10)
            if program == "bad":
                raise PosestreamError("no")
            return [10 * picture for picture in pictures]

    def submit(number):
        try:
            results[number] = batcher.execute("bad" if number == 4 else "good", number, None, True)
        except PosestreamError as error:
            results[number] = str(error)

    batcher, batches, results, release = Batcher(Backend()), [], {}, threading.Event()
    threads = [threading.Thread(target=submit, args=(number,)) for number in range(5)]
    for thread in threads:
        thread.start()
        time.sleep(0.05)
    release.set()
    for thread in threads:
        thread.join()
    assert (batches, results) == ([[0], [1, 2, 3], [4]], {0: 0, 1: 10, 2: 20, 3: 30, 4: "no"})


def test_in_python_a_failure_comes_last_and_closing_ends_every_thread(clips, tmp_path):
    results = []
    with pytest.raises(PosestreamError, match="no such file"):
        results += track([tmp_path / "missing.mp4", clips["tall"]], end=0.5)
    assert len(results) == 15
    endless = track(list(clips.values()), loop=True)
    next(endless)
    endless.close()
    assert not {"source", "decode_0"} & {thread.name for thread in threading.enumerate()}


def test_each_has_its_own_outputs_and_bad_ones_are_reported(posestream, clips, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    for number in range(9):
        shutil.copy(clips["tall"], tmp_path / f"{number}.mp4")
    videos = ["bad.mp4", *(f"{number}.mp4" for number in range(9))]
    done = posestream("track", *videos, "--end", 0.3, "-o", "out/{name}.mp4", "-o", "-", status=1)
    assert "error: bad.mp4: not a video, or damaged\n" in done.stderr
    groups = by_source(map(json.loads, done.stdout.splitlines()))
    assert {name: [each["frame"] for each in own] for name, own in groups.items()} == {
        key: [*range(9)] for key in videos[1:]
    }
    for video in videos[1:]:
        with av.open(str(tmp_path / "out" / video)) as overlay:
            assert len(list(overlay.decode(video=0))) == 9
    assert "is an input" in posestream("track", "bad.mp4", "0.mp4", "-o", "csv:bad.mp4", "--overwrite", status=1).stderr


def fetch(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}") as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def test_cameras_from_a_config_with_one_down_and_one_silent(serve, start, stack, clips, tmp_path, gst):
    password = "p@ss#1!x"
    users = [{"user": "any", "permissions": [{"action": "publish"}]}]
    users += [{"user": "me", "pass": password, "permissions": [{"action": "read"}]}]
    server, metrics, rtsp = serve(authInternalUsers=users), free_port(), free_port()
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    (tmp_path / "cameras.toml").write_text(
        f"""\ufeffmetrics-at = {metrics}
        serve-rtsp-at = {rtsp}
        [sources."front door"]
        source = "{server.url("in", login="me:${SECRET}@")}"
        max-people = 1
        output = "door.csv"
        [sources.late]
        source = "{server.url("late", login="me:${SECRET}@")}"
        [sources.silent]
        source = "http://127.0.0.1:{silent}/mjpeg"
        """,
        "utf-8",
    )
    run = start("--config", "cameras.toml", env=os.environ | {"SECRET": password})
    run.wait_for_frames(30)
    status, body = fetch(metrics, "/healthz")
    states = {name: source["state"] for name, source in json.loads(body)["sources"].items()}
    assert (status, states) == (503, {"front-door": "running", "late": "starting", "silent": "starting"})
    assert fetch(metrics, "/frame.jpg")[0] == 404

    stack.enter_context(camera(clips["tall"], server.url("late")))
    wait_until(lambda: "late" in by_source(run.records))
    for path, width in (("front-door", 640), ("late", 240)):
        with av.open(f"rtsp://127.0.0.1:{rtsp}/{path}", options={"rtsp_transport": "tcp", "probesize": "32"}) as view:
            assert next(view.decode(video=0)).width == width
    text = fetch(metrics, "/metrics")[1]
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {
        (sample.name.removeprefix("posestream_"), sample.labels.get("source")): sample.value for sample in samples
    }
    assert (values["up", "late"], values["up", "silent"], values["reconnects_total", "late"]) == (1, 0, 0)
    assert min(values["frames_total", "front-door"], values["latency_seconds_count", "front-door"]) >= 30
    assert values["frames_per_second", "late"] > 0 and values["dropped_frames_total", "silent"] == 0

    run.interrupt()
    door = by_source(run.records)["front door"]
    assert max(len(record["people"]) for record in door) == 1
    assert len((tmp_path / "door.csv").read_text().splitlines()) == len(door) + 1
    assert "p@ss" not in run.log + body + text and "p%40ss" not in run.log + body + text


def test_under_overload_each_source_loses_a_like_share(start, gst):
    pipeline = "gst:videotestsrc is-live=true pattern=ball ! video/x-raw,width=320,height=180,framerate=60/1"
    run = start(pipeline, pipeline, pipeline, "--end", 3, "--min-height", 5, "--engine", "cpu", "--precision", "fp32")
    assert run.wait() == 0, run.log
    counts = np.array(list(map(len, by_source(run.records).values())))
    assert len(counts) == 3 and counts.max() < 170 and counts.min() > counts.max() / 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min-scor = 0.3", "c.toml: unknown key 'min-scor'; did you mean min-score?"),
        ("[sources.a]\nsource = 0\nmax_people = 2", "source a: unknown key 'max_people'; did you mean max-people?"),
        ("[sources.a]\nsource = 0\nengine = 'cpu'", "source a: unknown key 'engine'; the keys here are background,"),
        ("[sources.a]\nloop = true", "source a: needs a line such as source ="),
        ("[[sources]]\nsource = 0", "each source is a table with a name"),
        ("[sources.a]\nsource = 'rtsp://me:${NOT_SET}@a/'", "the environment variable NOT_SET is not set"),
        ("[sources.a]\nsource = 0\nsize = 'big'", "source a: size: a size is written like 1280x720"),
        ("[sources.a]\nsource = 0\nfps = -1", "a: the frame rate must be above 0"),
        ("min-score = [1, 2]", "min-score: takes one value"),
        ("source rtsp://me:secret@a", "not TOML in UTF-8: Expected '=' after a key in a key/value pair (at line 1"),
        ("", "name a SOURCE"),
    ],
)
def test_a_wrong_config_gets_one_line(posestream, tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    (line,) = posestream("track", "--config", "c.toml", status=1 if text else 2).stderr.splitlines()
    assert message in line and "secret" not in line


def test_the_command_line_beats_the_file_and_a_sources_own_options_beat_both(posestream, clips, tmp_path):
    tables = f"[sources.a]\nsource = '{clips['tall']}'\n[sources.b]\nsource = '{clips['tall']}'\nend = 0.1"
    (tmp_path / "c.toml").write_text(f"end = '0:00.5'\nstart = 0.03\n{tables}")
    groups = by_source(map(json.loads, posestream("track", "--config", "c.toml", "--end", 0.2).stdout.splitlines()))
    assert {name: len(records) for name, records in groups.items()} == {"a": 5, "b": 2}


@pytest.mark.parametrize(("overloaded", "scans"), [(False, 12), (True, 2)])
def test_a_source_that_drops_frames_is_scanned_less(overloaded, scans):
    scanner, count = Scanner(None, None, 0.3), 0
    for frame in range(12):
        scanner.overloaded = overloaded
        if scanner.is_due(None, None, None, frame / 4, lost=True):
            count += not scanner.begin(None, None, frame / 4, 0.25)
    assert count == scans
