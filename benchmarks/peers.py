"""posestream beside its peers, in turns, on the same inputs. Prints the tables, and draws the plot, of the docs.

DATA holds clips/, tracking/ and coco_val_mini/, as described on the performance page. Needs ffmpeg.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import click
import numpy as np
from matplotlib.figure import Figure

HERE = Path(__file__).parent
#: A peer's cost hardly depends on the frame, so it is stopped after this many seconds.
PEER_SECONDS = 2.5
TRACK = """
import json, sys, tracker
for result in tracker.track(sys.argv[2], model=sys.argv[1], engine="cpu"):
    print(json.dumps(result.to_dict()), flush=True)
"""
UPDATE = """
import av, itertools, json, sys, tracker
frames = [(f.to_ndarray(format="bgr24"), f.time) for f in itertools.islice(av.open(sys.argv[2]).decode(video=0), 150)]
with tracker.PoseTracker(sys.argv[1], engine="cpu") as poses:
    for index, (picture, time) in enumerate(frames):
        print(json.dumps(poses.update(picture, time or index / 50).to_dict()), flush=True)
"""
_COPY, _ENCODE = "-an -c copy", "-an -preset veryfast -vf"
#: Which of MediaPipe's landmarks are the COCO joints.
_LANDMARKS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
#: Each scene's clip, how many more times it is played, and how it is saved.
SCENES = {
    "cars_nobody": ("clips/cars_nobody.mp4", 0, _COPY),
    "webcam_one": ("clips/webcam_one.mkv", 4, _COPY),
    "squats": ("clips/squats.mp4", 2, _COPY),
    "park_two": ("clips/park_two.mp4", 2, _COPY),
    "park_two, 4K": ("clips/park_two.mp4", 0, f"{_ENCODE} scale=3840:2160"),
    "lab_portrait": ("clips/lab_portrait.mp4", 1, _COPY),
    "tud_campus": ("tracking/tud_campus.mp4", 3, _COPY),
    "adl_rundle_6": ("tracking/adl_rundle_6.mp4", 0, _COPY),
    "tud_campus, 3x3": ("tracking/tud_campus.mp4", 0, f"{_ENCODE} split=9,xstack=grid=3x3"),
    "tud_campus, 5x3": ("tracking/tud_campus.mp4", 0, f"{_ENCODE} split=15,xstack=grid=5x3"),
    "photos": ("coco_val_mini/images", 0, ""),
    "park_two, 720p, to overlay": ("clips/park_two.mp4", 2, f"{_ENCODE} scale=1280:720"),
}
COMMAND, YOLO, YOLO_INT8, MEDIAPIPE = "Command", "YOLO26n", "YOLO26n int8", "MediaPipe"
PROGRAMS = (COMMAND, "`track()`", "`update()`", YOLO, YOLO_INT8, MEDIAPIPE)
PEERS = PROGRAMS[3:]


class Run(NamedTuple):
    fps: float  # from the first record to the last
    first: float  # seconds to the first record
    megabytes: float
    people: float


def measure(command: list[str], folder: Path, seconds: float) -> Run:
    start, times, lines = perf_counter(), [], []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        for line in process.stdout:
            times.append(perf_counter())
            lines.append(line)
            if times[-1] - times[0] > seconds:
                process.kill()
                break
        _, status, usage = os.wait4(process.pid, 0)
    if len(times) < 2 or os.waitstatus_to_exitcode(status) > 0:
        raise click.ClickException(f"{' '.join(command)} failed")
    people = float(np.mean([len(json.loads(line)["people"]) for line in lines]))
    return Run((len(times) - 1) / (times[-1] - times[0]), times[0] - start, usage.ru_maxrss * 1024 / 1e6, people)


def _input(scene: str, data: Path, folder: Path) -> str:
    clip, repeats, options = SCENES[scene]
    path = folder / f"{scene}.mp4" if options else data / clip
    if not path.exists():
        subprocess.run(
            ["ffmpeg", "-v", "error", "-stream_loop", str(repeats), "-i", data / clip, *options.split(), path],
            check=True,
        )
    return str(path)


def _commands(scene: str, model: str, ultralytics: list[str], mediapipe: list[str]) -> dict[str, list[str]]:
    ours = [sys.executable, "-m", "tracker", "track", "--engine", "cpu", "--model", model]
    if scene.endswith("overlay"):
        return {COMMAND: [*ours, "-o", "-", "-o", "out.mp4", "--overwrite"], YOLO: [*ultralytics, "save"]}
    others = (
        [sys.executable, "-c", TRACK, model],
        [sys.executable, "-c", UPDATE, model],
        [*ultralytics, "torch"],
        [*ultralytics, "int8"],
    )
    commands = dict(zip(PROGRAMS, (ours, *others, mediapipe), strict=True))
    return {name: command for name, command in commands.items() if (scene, name) != ("photos", "`update()`")}


def _print_tables(results: dict[str, dict[str, Run]]) -> None:
    click.echo(f"| Input | People | {' | '.join(PROGRAMS)} | Against YOLO | Against MediaPipe |\n{'|---' * 10}|")
    for scene, runs in results.items():
        speeds = [f"{runs[name].fps:.0f}" if name in runs else "" for name in PROGRAMS]
        peers = (
            max(runs[name].fps for name in (YOLO, YOLO_INT8) if name in runs),
            runs.get(MEDIAPIPE, Run(0, 0, 0, 0)).fps,
        )
        ratios = [f"{runs[COMMAND].fps / fps:.1f}x" if fps else "" for fps in peers]
        click.echo(f"| {scene} | {runs[COMMAND].people:.1f} | {' | '.join(speeds + ratios)} |")
    click.echo("\n| Program | First result, s | Peak MB: median | Peak MB: most |\n|---|---|---|---|")
    for name in (COMMAND, *PEERS):
        _, first, megabytes, _ = np.array([runs[name] for runs in results.values() if name in runs]).T
        click.echo(f"| {name} | {np.median(first):.1f} | {np.median(megabytes):.0f} | {megabytes.max():.0f} |")


def _print_accuracies(coco: Path, model: str, mediapipe: list[str]) -> None:
    """At the settings that were timed. YOLO's weights are random."""
    from tracker import PoseTracker  # late, as a child's peak memory counts from its parent's
    from train.coco import read_coco
    from train.evaluate import evaluate, keypoint_ap

    document, images = read_coco(coco)
    lines = subprocess.run([*mediapipe, coco / "images"], capture_output=True, check=True).stdout.splitlines()
    found = [
        {"image_id": image.id, "category_id": 1, "keypoints": joints.ravel().tolist(), "score": joints[:, 2].mean()}
        for image, line in zip(sorted(images, key=lambda image: image.path), lines, strict=True)
        for joints in np.reshape(json.loads(line)["people"], (-1, 33, 3))[:, _LANDMARKS] * (*image.size, 1)
    ]
    click.echo(f"\nAP on the photos\nMediaPipe: {keypoint_ap(document, found)['AP']}")
    with PoseTracker(model, engine="cpu") as tracker:
        click.echo(f"posestream: {evaluate(tracker, coco)['AP']}")


def _plot(results: dict[str, dict[str, Run]], path: Path) -> None:
    figure = Figure((8, 5.5), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(results))
    for place, name in enumerate((COMMAND, *PEERS)):
        speeds = [runs[name].fps if name in runs else 0 for runs in results.values()]
        axes.barh(rows + 0.2 * (place - 1.5), speeds, 0.2, label="posestream" if name == COMMAND else name)
    axes.set_yticks(rows, [f"{scene} ({runs[COMMAND].people:.0f})" for scene, runs in results.items()])
    axes.set(xlabel="frames per second", ylabel="input (people)")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--ultralytics", "yolo_python", required=True, help="A Python that has ultralytics, openvino and nncf.")
@click.option("--mediapipe", "mediapipe_python", required=True, help="A Python that has mediapipe 0.10.21.")
@click.option("--scene", "scenes", multiple=True, type=click.Choice(list(SCENES)), help="[default: all]")
@click.option("--model", default="fast", help="A bundled model, or the absolute path of a folder.")
@click.option("--rounds", default=2)
@click.option(
    "--work", type=click.Path(exists=True, resolve_path=True), help="A folder that keeps inputs between runs."
)
@click.option("--plot", type=click.Path(path_type=Path))
def main(
    data: Path,
    yolo_python: str,
    mediapipe_python: str,
    scenes: list[str],
    model: str,
    rounds: int,
    work: str | None,
    plot: Path | None,
) -> None:
    ultralytics = [os.path.abspath(yolo_python), str(HERE / "ultralytics_peer.py")]
    mediapipe, results = [os.path.abspath(mediapipe_python), str(HERE / "mediapipe_peer.py")], {}
    with TemporaryDirectory() as temporary:
        folder = Path(work or temporary)
        if not any(folder.glob("*_openvino_model")):
            subprocess.run(
                [*ultralytics, "export", data / "coco_val_mini/images"], cwd=folder, check=True, stdout=sys.stderr
            )
        for scene in scenes or SCENES:
            source, commands = _input(scene, data, folder), _commands(scene, model, ultralytics, mediapipe)
            runs = [
                [
                    measure([*command, source], folder, PEER_SECONDS if name in PEERS else np.inf)
                    for name, command in commands.items()
                ]
                for _ in range(rounds)
            ]
            results[scene] = {name: Run(*median) for name, median in zip(commands, np.median(runs, 0), strict=True)}
    _print_tables(results)
    _print_accuracies(data / "coco_val_mini", model, mediapipe)
    if plot:
        _plot(results, plot)


if __name__ == "__main__":
    main()
