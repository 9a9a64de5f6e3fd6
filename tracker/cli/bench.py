"""`posestream bench`."""

import json
from contextlib import closing
from itertools import islice
from time import perf_counter
from typing import Any

import click
import numpy as np

from tracker.cli.options import DEMO_CLIP, fps_option, json_option, tracker_options
from tracker.pose_tracker import PoseTracker
from tracker.sources import Source, open_source

WARM_UP_FRAMES = 10
COLUMNS = ("mean", "p50", "p95", "p99")


@click.command()
@click.argument("source", default=str(DEMO_CLIP), metavar="[SOURCE]")
@tracker_options
@fps_option
@click.option("--frames", type=click.IntRange(1), default=500, help="How many to time. A short source is repeated.")
@json_option
def bench(source: str, fps: float | None, frames: int, as_json: bool, **options: Any) -> None:
    """Time each stage on SOURCE, by default the bundled clip."""
    opened = open_source(source, fps)
    with PoseTracker(**options) as tracker:
        report = measure(tracker, opened, frames)
    click.echo(json.dumps(report) if as_json else _table(report))


def measure(tracker: PoseTracker, source: Source, frames: int) -> dict[str, Any]:
    """A stage's times are over the frames on which it ran. The frame rate includes decoding."""
    with closing(tracker.follow(source)) as results:
        for result, _ in islice(results, WARM_UP_FRAMES):
            size = {"width": result.width, "height": result.height}
    laps: list[dict[str, float]] = []
    people, start = 0, perf_counter()
    while len(laps) < frames:
        with closing(tracker.follow(source)) as results:
            for result, _ in islice(results, frames - len(laps)):
                laps.append(tracker.clock.seconds)
                people += len(result.ids)
    elapsed = perf_counter() - start
    stages = dict.fromkeys(stage for lap in laps for stage in lap)
    return {
        "source": str(source.path),
        **size,
        "engine": str(tracker.engine),
        "frames": frames,
        "people_per_frame": round(people / frames, 2),
        "fps": round(frames / elapsed, 1),
        "latency_ms": _summary([sum(lap.values()) for lap in laps]),
        "stages_ms": {stage: _summary([lap[stage] for lap in laps if stage in lap]) for stage in stages},
    }


def _summary(seconds: list[float]) -> dict[str, float]:
    values = np.append(np.mean(seconds), np.percentile(seconds, (50, 95, 99)))
    return {"frames": len(seconds), **dict(zip(COLUMNS, (1000 * values).round(3).tolist(), strict=True))}


def _table(report: dict[str, Any]) -> str:
    lines = [
        "{source}: {width}x{height}, {people_per_frame} people per frame".format_map(report),
        f"Engine: {report['engine']}\n",
        f"{'milliseconds':<18}{'frames':>8}" + "".join(f"{column:>8}" for column in COLUMNS),
    ]
    for stage, times in (report["stages_ms"] | {"whole frame": report["latency_ms"]}).items():
        lines.append(f"{stage:<18}{times['frames']:>8}" + "".join(f"{times[column]:>8.2f}" for column in COLUMNS))
    return "\n".join([*lines, f"\n{report['fps']} frames per second, decoding included"])
