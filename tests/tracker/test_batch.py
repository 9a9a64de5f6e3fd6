"""`posestream batch`."""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.rig import Process, free_port, wait_until
from tests.tracker.conftest import need_module
from tracker import PosestreamError

need_module("ray")

from tracker.batch.ledger import Ledger, find_videos  # noqa: E402

BATCH = [sys.executable, "-m", "tracker", "batch"]


def results(folder):
    return {str(file.relative_to(folder)): file for file in folder.rglob("*.jsonl") if ".posestream" not in file.parts}


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def test_a_local_cluster_is_private_and_does_what_track_does_once(posestream, clips, tmp_path):
    for name, clip in (("a/x.mp4", "wide"), ("b/x.mp4", "tall")):
        (tmp_path / name).parent.mkdir()
        shutil.copy(clips[clip], tmp_path / name)
    (tmp_path / "a/bad.mp4").write_text("no video")
    (tmp_path / "a/notes.txt").write_text("no video")
    addresses, commands = set(), set()
    with Process([*BATCH, "a", "b", "gone.mp4", "out"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:

        def has_ended():
            with suppress(psutil.Error):
                for process in family(run):
                    commands.add(" ".join(process.cmdline()))
                    addresses.update(end.ip for link in process.net_connections() for end in link[3:5] if end)
            return run.poll() is not None

        wait_until(has_ended, 120)
        log = run.stderr.read()
    assert run.returncode == 1 and log.endswith("2 done, 0 up to date, 2 failed\n") and len(log.splitlines()) == 4
    assert "bad.mp4: not a video, or damaged" in log and "gone.mp4: no such file" in log
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not any("dashboard.py" in command for command in commands)
    made = results(tmp_path / "out")
    expected = {posestream("track", tmp_path.resolve() / folder / "x.mp4").stdout for folder in "ab"}
    assert {file.read_text() for file in made.values()} == expected and len(made) == 2
    assert posestream("batch", "b", "a/x.mp4", "out").stderr == "0 done, 2 up to date, 0 failed\n"


def test_two_nodes_lose_nothing_when_a_worker_and_then_a_node_is_killed(posestream, clips, tmp_path, stack):
    (tmp_path / "in").mkdir()
    for number in range(12):
        shutil.copy(clips["tall"], tmp_path / f"in/{number}.mp4")
    env = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    cluster = stack.enter_context(
        subprocess.Popen([sys.executable, Path(__file__).with_name("two_nodes.py")], env=env, **pipes)
    )
    command, written = [*BATCH, "in", "out", "--address", cluster.stdout.readline().strip()], {}
    run = stack.enter_context(Process(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True))

    def busy_workers():
        for name, file in results(tmp_path / "out").items():
            written.setdefault(name, file.stat().st_ino)
        with suppress(psutil.Error):
            return [each for each in family(cluster) if each.cmdline()[:1] == ["ray::Worker.track"]]
        return []

    first, second = sorted(wait_until(lambda: len(busy := busy_workers()) == 2 and busy, 90), key=psutil.Process.ppid)
    node = max(first.parent(), second.parent(), key=psutil.Process.create_time)
    (first if second.parent() == node else second).kill()
    wait_until(lambda: busy_workers() and len(written) >= 3)
    node.kill()
    wait_until(lambda: busy_workers() is None or run.poll() is not None, 120)
    log = run.stderr.read()
    assert run.returncode == 0 and "its worker was lost" in log and log.endswith("12 done, 0 up to date, 0 failed\n")
    made = results(tmp_path / "out")
    assert {name: file.stat().st_ino for name, file in made.items()} == written and len(made) == 12
    assert len({file.read_text().replace(f"/{file.stem}.mp4", "") for file in made.values()}) == 1
    assert made["0.jsonl"].read_text() == posestream("track", tmp_path.resolve() / "in/0.mp4").stdout


def test_an_address_where_no_cluster_is_gets_one_line(posestream, clips):
    done = posestream("batch", clips["tall"], "out", "--address", f"127.0.0.1:{free_port()}", status=1)
    assert done.stderr.endswith("Connection refused\n") and len(done.stderr.splitlines()) == 1


@pytest.fixture
def video(tmp_path):
    (tmp_path / "x.mp4").write_text("one")
    return tmp_path / "x.mp4"


def finish(out, video, settings):
    """One run on one video. Returns its result's name, and whether there was work to do."""
    with (ledger := Ledger(out)).opened():
        job = ledger.job(video, Path(video.name), ".jsonl", settings)
        if work := not ledger.is_done(job):
            (draft := ledger.draft(job)).write_text(video.read_text())
            ledger.commit(job, draft)
    return str(job.name), work


def test_a_rerun_redoes_what_has_changed(video, tmp_path):
    out = tmp_path / "out"
    assert [finish(out, video, {"model": model})[1] for model in "aabb"] == [True, False, True, False]
    video.write_text("other")
    assert finish(out, video, {"model": "b"}) == ("x.jsonl", True)
    (out / "x.jsonl").unlink()
    assert finish(out, video, {"model": "b"}) == ("x.jsonl", True)


def test_no_other_file_is_replaced_even_in_a_later_run(video, tmp_path):
    (tmp_path / "x.jsonl").write_text("mine")
    (other := tmp_path / "x.mov").write_text("two")
    names = [finish(tmp_path, each, {})[0] for each in (video, other, other, video)]
    assert [(tmp_path / name).read_text() for name in ("x.jsonl", *names)] == ["mine", "one", "two", "two", "one"]
    assert len(results(tmp_path)) == 3


def test_one_batch_at_a_time_and_its_overlays_are_not_inputs(video, tmp_path):
    with (ledger := Ledger(tmp_path)).opened():
        job = ledger.job(video, Path("x.mp4"), ".mp4", {})
        (draft := ledger.draft(job)).write_text("overlay")
        ledger.commit(job, draft)
        assert list(find_videos([tmp_path, video], tmp_path)) == [video] and video.read_text() == "one"
        with pytest.raises(PosestreamError, match="another batch"), Ledger(tmp_path).opened():
            pass
