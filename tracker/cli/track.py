"""`posestream track` and `posestream demo`."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from engines.errors import InputError
from tracker.cli.options import DEMO_CLIP, PATH, fps_option, overwrite_option, tracker_options
from tracker.pose_tracker import PoseTracker
from tracker.sinks.outputs import Output, plan_outputs
from tracker.sources import Source, open_source

log = logging.getLogger("posestream")


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "outputs",
    metavar="OUT",
    multiple=True,
    default=["-"],
    help=".jsonl for keypoints, - for the same on standard output; .mp4, .mov, .mkv, .jpg, .png or FOLDER/ for "
    "overlays. {name} stands for each source's name. May be repeated.",
)
@tracker_options
@fps_option
@click.option("--smooth/--no-smooth", default=True, help="Steady the keypoints over time.")
@overwrite_option
def track(sources: list[str], outputs: list[str], fps: float | None, overwrite: bool, **options: Any) -> int:
    """Track the people in videos, photos and folders of photos."""
    return _run([open_source(name, fps) for name in sources], outputs, overwrite, options)


@click.command()
@click.option("-o", "--output", "folder", type=PATH, default=".", metavar="DIR", help="Where to write.")
@tracker_options
@overwrite_option
def demo(folder: Path, overwrite: bool, **options: Any) -> int:
    """Turn the bundled clip into an overlay video and keypoints."""
    names = [str(folder / f"posestream-demo{ending}") for ending in (".mp4", ".jsonl")]
    status = _run([open_source(str(DEMO_CLIP))], names, overwrite, options)
    log.info("Wrote %s and %s", *names)
    return status


def _run(sources: list[Source], names: list[str], overwrite: bool, options: dict[str, Any]) -> int:
    """Returns the exit status. A damaged source is reported, and the others go on."""
    outputs, status = plan_outputs(names, sources, overwrite), 0
    with ExitStack() as stack:
        tracker = stack.enter_context(PoseTracker(**options))
        stack.enter_context(logging_redirect_tqdm([log]))
        for output in outputs:
            stack.callback(output.close)
        # Once, at the first result, so that input which gives none ends in one line only.
        announce = cache(partial(log.info, "Engine: %s", tracker.engine))
        for source in sources:
            try:
                _run_one(tracker, source, [output for output in outputs if source in output.sources], announce)
            except InputError as error:
                log.error("error: %s", error)
                status = 1
            for output in outputs:
                if output.sources[-1] is source:
                    output.close()
    return status


def _run_one(tracker: PoseTracker, source: Source, outputs: list[Output], announce: Callable[[], None]) -> None:
    unit, quiet = "photo" if source.photos else "frame", source.count == 1 or None  # None: unless on a terminal
    with closing(tracker.follow(source)) as results:
        for result, picture in tqdm(results, source.path.name, source.count, unit=unit, disable=quiet):
            for output in outputs:
                output.write(result, partial(tracker.draw, picture, result), tracker.engine.name != "cpu")
            announce()
