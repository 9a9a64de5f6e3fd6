"""Video to JSON lines: posestream's command line and Python interface beside MediaPipe Pose, in turns."""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import click
import numpy as np

API = """
import json, sys, tracker
for result in tracker.track(sys.argv[1], engine="cpu"):
    print(json.dumps(result.to_dict()), flush=True)
"""


def measure(command: list[str]) -> tuple[float, float, float, float]:
    """Frames per second from the first record to the last, seconds to the first, peak MB, and the share with anyone."""
    start = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        times, occupied = np.array([(perf_counter(), not line.endswith(b"[]}\n")) for line in process.stdout]).T
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{' '.join(command)} failed")
    return (len(times) - 1) / (times[-1] - times[0]), times[0] - start, usage.ru_maxrss * 1024 / 1e6, occupied.mean()


@click.command(help=__doc__)
@click.argument("clips", nargs=-1, required=True)
@click.option(
    "--peer-python", required=True, help="A Python that has mediapipe 0.10.21, the last with the model inside."
)
@click.option("--rounds", default=5)
def main(clips: list[str], peer_python: str, rounds: int) -> None:
    commands = {
        "`posestream track`": [sys.executable, "-m", "tracker", "track", "--engine", "cpu"],
        "`track()`": [sys.executable, "-c", API],
        "MediaPipe": [peer_python, str(Path(__file__).with_name("mediapipe_peer.py"))],
    }
    click.echo("| Clip | Program | Frames/s | Against MediaPipe | First result, s | Peak MB | Frames with anyone |")
    click.echo("|---" * 7 + "|")
    for clip in clips:
        medians = np.median([[measure([*command, clip]) for command in commands.values()] for _ in range(rounds)], 0)
        for name, (fps, first, memory, occupied) in zip(commands, medians, strict=True):
            figures = f"{fps:.0f} | {fps / medians[-1, 0]:.1f}x | {first:.2f} | {memory:.0f} | {occupied:.0%}"
            click.echo(f"| {Path(clip).stem} | {name} | {figures} |")


if __name__ == "__main__":
    main()
