"""Runs the GPU tests, compute-sanitizer and the GPU benchmark, and writes one report.

A part that cannot run says why, and the others go on.
"""

import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import cv2
import numpy as np

from engines.cuda.gpu import open_gpu
from engines.cuda.tensorrt_net import TensorRtNet
from tracker import Nv12, PosestreamError, PoseTracker, track
from tracker.cli.options import DEMO_CLIP, PATH
from tracker.model import DEFAULT_MODEL, load_model
from tracker.sources import open_source

TESTS = Path(__file__).parents[1] / "tests/engines/cuda"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short"]


def command_output(*command: object) -> Iterator[str]:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    yield from (f"Exit status {done.returncode}.", "```", *done.stdout.splitlines()[-60:], "```")


def gpu_tracker(model: str, **options: Any) -> tuple[PoseTracker, str]:
    """On TensorRT, or else on the stand-in; and a line that says which."""
    try:
        tracker = PoseTracker(model, engine="tensorrt", **options)
    except PosestreamError as error:
        from benchmarks.torch_stand_in import stand_in_engine

        tracker = PoseTracker(engine=stand_in_engine(load_model(model), open_gpu()), **options)
        return tracker, f"**Stand-in**: the nets ran in PyTorch on {tracker.engine.reason}, because {error}."
    return tracker, f"Engine: {tracker.engine}."


def crowd_frames(count: int) -> list[np.ndarray]:
    """1080p with eight people: the demo clip four times over, forwards and then backwards."""
    results = zip(range(count), track(DEMO_CLIP, images=True, engine="cpu"), strict=False)
    frames = [np.tile(result.image, (2, 2, 1)) for _, result in results if result.image is not None]
    return frames + frames[::-1]


def pinned_nv12(tracker: PoseTracker, frame: np.ndarray) -> Nv12:
    height, width = frame.shape[:2]
    planar = cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420)
    luma, chroma = tracker.pinned(height, width), tracker.pinned(height // 2, width // 2, 2)
    luma[:], chroma[:] = planar[:height], planar[height:].reshape(2, height // 2, width // 2).transpose(1, 2, 0)
    return Nv12(luma, chroma, "bt601")


def timed_row(name: str, run: Callable[[Any, float], Any], frames: list[Any], count: int) -> str:
    """The first third of the calls only warm up."""
    times, people = [], []
    for index in range(count + count // 2):
        start = perf_counter()
        people.append(len(run(frames[index % len(frames)], index / 30)))
        times.append(1000 * (perf_counter() - start))
    p50, p99 = np.percentile(times[-count:], (50, 99))
    return f"| {name} | {p50:.2f} | {p99:.2f} | {np.mean(people[-count:]):.1f} |"


def latency(model: str, count: int, with_peer: bool = True) -> Iterator[str]:
    (tracker, label), frames = gpu_tracker(model), crowd_frames(min(count, 40))
    yield from (label, "", "| 1080p, host frame to host poses | p50, ms | p99, ms | People |", "|---|---|---|---|")
    for name, inputs in (("pinned NV12", [pinned_nv12(tracker, frame) for frame in frames]), ("NumPy BGR", frames)):
        tracker.reset()
        yield timed_row(f"posestream, {name}", lambda frame, time: tracker.update(frame, time).ids, inputs, count)
    if with_peer:
        peer = yolo(tracker.engine.name == "tensorrt")
        yield timed_row("YOLO26n-pose with random weights, NumPy BGR", lambda frame, _: peer(frame), frames, count)


def many_sources(model: str, sources: int, count: int, size: tuple[int, int] = (1280, 720)) -> Iterator[str]:
    """Each source has a thread and a tracker, as in `posestream track`. Its frames are on the GPU already."""
    owner, label = gpu_tracker(model)
    frames = [owner.engine.backend.load(cv2.resize(frame[:540, :960], size)) for frame in crowd_frames(min(count, 40))]

    def follow(_: int) -> float:
        tracker = PoseTracker(engine=owner.engine)
        return float(np.mean([len(tracker.update(frames[i % len(frames)], i / 30).ids) for i in range(count)]))

    with ThreadPoolExecutor(sources) as threads:
        list(threads.map(follow, range(sources)))  # makes the graphs
        start, people = perf_counter(), np.mean(list(threads.map(follow, range(sources))))
    rate = sources * count / (perf_counter() - start)
    yield from (label, "", f"{sources} sources with {people:.1f} people each: {rate:.0f} frames per second in all.")


def yolo(in_tensorrt: bool) -> Callable[[np.ndarray], np.ndarray]:
    from benchmarks.torch_stand_in import TorchNet
    from benchmarks.yolo_on_gpu import Yolo, yolo_graph, yolo_pipeline

    gpu = open_gpu()
    with tempfile.TemporaryDirectory() as folder, gpu.driver.current():
        net = TensorRtNet(yolo_graph(Path(folder)), gpu.driver) if in_tensorrt else TorchNet(Yolo(), ["poses"])
        return yolo_pipeline(net, gpu, graphs=in_tensorrt)


def same_ap(model: str, coco: Path) -> Iterator[str]:
    from train.evaluate import evaluate

    for tracker in (gpu_tracker(model, min_score=0.01)[0], PoseTracker(model, engine="cpu", min_score=0.01)):
        yield f"- {tracker.engine}: {evaluate(tracker, coco)['AP']} AP on {coco.name}"


def same_ids(model: str, clip: Path) -> Iterator[str]:
    trackers = gpu_tracker(model)[0], PoseTracker(model, engine="cpu")
    on_gpu, on_cpu = ([result.ids.tolist() for result, _ in each.follow(open_source(str(clip)))] for each in trackers)
    same = sum(a == b for a, b in zip(on_gpu, on_cpu, strict=True))
    yield f"The same ids in {same} of {len(on_cpu)} frames of {clip.name}."


@click.command(help=__doc__)
@click.option("-o", "--output", type=click.File("x"), required=True, help="A new Markdown file.")
@click.option("--clip", type=PATH, default=DEMO_CLIP, help="For comparing ids with the CPU engine's.")
@click.option("--coco", type=PATH, help="A COCO keypoint file or folder, for comparing AP.")
@click.option("--frames", default=1000, help="How many to time.")
@click.option("--model", default=DEFAULT_MODEL, show_default=True)
def main(output: Any, model: str, clip: Path, coco: Path | None, frames: int) -> None:
    sanitizer = ("compute-sanitizer", "--error-exitcode", 1, "--tool")
    parts: dict[str, Callable[[], Iterator[str]]] = {
        "Machine": partial(command_output, sys.executable, "-m", "tracker", "doctor"),
        "Tests": partial(command_output, *PYTEST, TESTS),
        "Latency": partial(latency, model, frames),
        "Many sources": partial(many_sources, model, 64, frames // 10),
        "Ids against the CPU engine": partial(same_ids, model, clip),
        **({"AP against the CPU engine": partial(same_ap, model, coco)} if coco else {}),
        **{
            f"compute-sanitizer {tool}": partial(command_output, *sanitizer, tool, *PYTEST, TESTS / "test_kernels.py")
            for tool in ("memcheck", "racecheck")
        },
    }
    for title, part in parts.items():
        click.echo(f"\n## {title}\n", output)
        try:
            for line in part():
                click.echo(line, output)
        except Exception as error:
            traceback.print_exc()
            click.echo(f"\nNot run: {error}", output)


if __name__ == "__main__":
    main()
