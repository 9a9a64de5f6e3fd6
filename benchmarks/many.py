"""Many cameras in one process, and many videos on Ray. Needs ffmpeg, and for the cameras mediamtx."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import click
import numpy as np
import psutil

from benchmarks.rig import MediaServer, Process, camera, wait_until

POSESTREAM = [sys.executable, "-m", "tracker"]
#: A `track` loop that keeps its model loaded.
LOOP = """
import contextlib, json, sys, cv2, tracker, tracker.sources
cv2.setNumThreads(1)
with tracker.PoseTracker(engine="cpu", threads=1) as poses:
    for video in sys.argv[1:]:
        with open(video + ".jsonl", "w") as file:
            for result, _ in poses.follow(tracker.sources.open_source(video)):
                print(json.dumps(result.to_dict()), file=file)
"""
clips_argument = click.argument("clips", nargs=-1, required=True, type=click.Path(exists=True, resolve_path=True))


@click.group(help=__doc__)
def main() -> None:
    pass


def _encoded(clips: list[str], folder: Path, options: str) -> list[Path]:
    copies = [folder / f"clip{number}.mp4" for number in range(len(clips))]
    for clip, copy in zip(clips, copies, strict=True):
        subprocess.run(["ffmpeg", "-v", "error", "-i", clip, "-an", *options.split(), copy], check=True)
    return copies


@main.command()
@clips_argument
@click.option("--count", "counts", multiple=True, default=[8], help="How many cameras. May be repeated.")
@click.option("--seconds", default=30.0)
@click.option("--ultralytics", help="A Python that has it, to time it on the same cameras.")
@click.option("--work", type=click.Path(exists=True), help="The --work folder of benchmarks.peers, with its export.")
def cameras(clips: list[str], counts: list[int], seconds: float, ultralytics: str | None, work: str | None) -> None:
    """RTSP cameras that play CLIPS in 480p at 15 frames/s, to JSON lines."""
    columns = "Program | Cameras | People each | Frames/s | Slowest camera | Dropped | p50, ms | p99, ms | MB"
    click.echo(f"| {columns} | CPU ms per frame |\n{'|---' * 10}|")
    for count in counts:
        with TemporaryDirectory() as name, MediaServer(Path(name)) as server, ExitStack() as stack:
            videos = _encoded(clips, Path(name), "-vf fps=15,scale=-2:480 -g 30 -bf 0 -preset veryfast")
            urls = [server.url(f"camera{number}") for number in range(count)]
            for number, url in enumerate(urls):
                stack.enter_context(camera(videos[number % len(videos)], url))
                server.wait_for(f"camera{number}")
            click.echo(_watch("posestream", [*POSESTREAM, "track", "--engine", "cpu", *urls], count, seconds, name))
            if ultralytics and count == counts[0]:
                (streams := Path(name) / "all.streams").write_text("\n".join(urls))
                for mode, title in (("torch", "YOLO26n"), ("int8", "YOLO26n int8")):
                    command = [ultralytics, str(Path(__file__).with_name("ultralytics_peer.py")), mode, str(streams)]
                    click.echo(_watch(title, command, count, seconds / 3, work or name))


def _watch(title: str, command: list[str], count: int, seconds: float, folder: str) -> str:
    """A table row, for the time after every camera has given some frames."""
    lines: list[tuple[float, bytes]] = []
    with Process(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        Thread(target=lambda: lines.extend((time.time(), line) for line in run.stdout or ()), daemon=True).start()
        wait_until(lambda: len(lines) > 2 * count, 120)
        time.sleep(4)
        process, first = psutil.Process(run.pid), len(lines)
        began = sum(process.cpu_times()[:2])
        time.sleep(seconds)
        cpu, megabytes, seen = sum(process.cpu_times()[:2]) - began, process.memory_info().rss / 1e6, lines[first:]
    records = [json.loads(line) | {"seen": when} for when, line in seen]
    people = np.mean([len(record["people"]) for record in records])
    live = _live_figures(records, seconds) if "utc" in records[0] else " | | | "
    figures = (
        f"{people:.1f} | {len(records) / seconds:.0f} | {live} | {megabytes:.0f} | {1000 * cpu / len(records):.1f}"
    )
    return f"| {title} | {count} | {figures} |"


def _live_figures(records: list[dict[str, Any]], seconds: float) -> str:
    frames: dict[str, list[int]] = {}
    for record in records:
        frames.setdefault(record["source"], []).append(record["frame"])
    dropped = sum(own[-1] - own[0] + 1 - len(own) for own in frames.values())
    delays = [each["seen"] - datetime.fromisoformat(each["utc"][:-1] + "+00:00").timestamp() for each in records]
    p50, p99 = 1000 * np.percentile(delays, (50, 99))
    return f"{min(map(len, frames.values())) / seconds:.1f} | {dropped} | {p50:.0f} | {p99:.0f}"


@main.command()
@clips_argument
@click.option("--videos", default=200)
@click.option("--rounds", default=1)
def batch(clips: list[str], videos: int, rounds: int) -> None:
    """`batch` on copies of CLIPS' first three seconds in 480p, in turns with a single-threaded loop on each core."""
    with TemporaryDirectory() as name:
        (folder := Path(name) / "in").mkdir()
        short = _encoded(clips, Path(name), "-t 3 -vf scale=-2:480 -preset veryfast")
        cores, seconds = psutil.cpu_count() or 1, dict[str, list[float]](loops=[], batch=[])
        files = [shutil.copy(short[number // cores % len(short)], folder / f"{number}.mp4") for number in range(videos)]
        for turn in range(rounds):
            ways: dict[str, list[list[Any]]] = {
                "loops": [[sys.executable, "-c", LOOP, *files[core::cores]] for core in range(cores)],
                "batch": [[*POSESTREAM, "batch", "--engine", "cpu", folder, f"{name}/out{turn}"]],
            }
            for way, commands in ways.items():
                began = time.monotonic()
                runs = [subprocess.Popen(command) for command in commands]
                if sum(abs(run.wait()) for run in runs):
                    raise click.ClickException(f"the {way} failed")
                seconds[way].append(time.monotonic() - began)
    loops, ray = (np.mean(each) for each in seconds.values())
    click.echo(f"{videos} videos, start-up included: {cores} loops {loops:.1f} s; batch {ray:.1f} s.")


if __name__ == "__main__":
    main()
