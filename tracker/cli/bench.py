"""`posestream bench`."""

import json
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from engines.errors import PosestreamError
from tracker.cli.options import (
    DEMO_CLIP,
    PATH,
    json_option,
    overwrite_option,
    reading_of,
    reading_options,
    tracker_options,
)
from tracker.pose_tracker import PoseTracker
from tracker.sinks.plan import check_files, keeps_sound, plan_outputs
from tracker.sources import open_source
from tracker.timing import COLUMNS, measure, save_plot

PLOT_ENDINGS = (".png", ".svg", ".pdf")


@click.command()
@click.argument("source", default=str(DEMO_CLIP), metavar="[SOURCE]")
@click.option("-o", "--output", "names", metavar="OUT", multiple=True, help="Include writing this, as track does.")
@reading_options
@tracker_options
@click.option("--frames", type=click.IntRange(1), default=500, help="How many to time. A short source is repeated.")
@click.option("--plot", type=PATH, metavar="FILE", help="Save each frame's latency as a .png, .svg or .pdf.")
@overwrite_option
@json_option
def bench(
    source: str,
    names: list[str],
    frames: int,
    plot: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Time each stage on SOURCE, by default the bundled clip. For a live one, also latency from capture, and drops."""
    if plot:
        if plot.suffix.lower() not in PLOT_ENDINGS:
            raise PosestreamError(f"{plot}: a plot ends in {', '.join(PLOT_ENDINGS)}")
        if not find_spec("matplotlib"):
            raise PosestreamError("--plot needs Matplotlib: pip install 'posestream[plot]'")
    opened = open_source(source, reading_of(options, any(map(keeps_sound, names))))
    outputs = plan_outputs(names, [opened], overwrite)
    if plot:
        check_files([plot], [opened], overwrite)
    with PoseTracker(**options) as tracker, ExitStack() as stack:
        for output in outputs:
            stack.enter_context(closing(output))
        timings = measure(tracker, opened, outputs, frames)
    report = timings.report()
    click.echo(json.dumps(report) if as_json else _table(report))
    if plot:
        save_plot(timings, plot)


def _table(report: dict[str, Any]) -> str:
    lines = [
        "{source}: {width}x{height}, {people_per_frame} people per frame".format_map(report),
        f"Engine: {report['engine']}\n",
        f"{'milliseconds':<18}{'frames':>8}" + "".join(f"{column:>8}" for column in COLUMNS),
    ]
    rows = report["stages_ms"] | {"whole frame": report["latency_ms"]}
    total = f"\n{report['fps']} frames per second, decoding included"
    if "dropped" in report:
        rows["capture to output"] = report["capture_to_output_ms"]
        total = "\n{fps} frames per second, {dropped} dropped, {reconnects} reconnects".format_map(report)
    for stage, times in rows.items():
        lines.append(f"{stage:<18}{times['frames']:>8}" + "".join(f"{times[column]:>8.2f}" for column in COLUMNS))
    return "\n".join([*lines, total])
