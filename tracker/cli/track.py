"""`posestream track` and `posestream demo`."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from engines.errors import InputError, PosestreamError
from tracker.cli.config import Options, read_config
from tracker.cli.options import (
    DEMO_CLIP,
    PATH,
    colour,
    overwrite_option,
    reading_of,
    reading_options,
    smooth_option,
    tracker_options,
)
from tracker.pose_tracker import PoseTracker, load_engine
from tracker.run import Look, run
from tracker.sinks import Shot, servers
from tracker.sinks.addresses import Address
from tracker.sinks.output import Output
from tracker.sinks.plan import keeps_sound, plan_outputs
from tracker.sinks.servers import METRICS_PORT, PAGE_PORT, RTSP_PORT
from tracker.sources import Source, open_source
from tracker.sources.several import Wanted, open_sources
from tracker.together import together

log = logging.getLogger("posestream")

ENGINE_OPTIONS = ("model", "engine", "precision", "threads", "driver")
TRACKER_OPTIONS = ("min_score", "min_height", "max_people", "smooth")


@click.command()
@click.argument("names", metavar="SOURCE...", nargs=-1)
@click.option("--config", type=PATH, metavar="FILE", help="A TOML file of options and named sources.")
@click.option(
    "-o",
    "--output",
    "outputs",
    metavar="OUT",
    multiple=True,
    help="Keypoints: - (the default), .jsonl, .csv, coco:FILE, mot:FILE, openpose:DIR. Overlays: .mp4, .mov, .mkv, "
    ".ts, .jpg, .png, FOLDER/, rtsp://, rtmp://, tcp://, udp://, mpegts:-, gst:PIPELINE. "
    "{name} stands for each source's name. May be repeated.",
)
@click.option("--show", is_flag=True, help="Show the overlay on a local web page.")
@click.option("--show-at", metavar="HOST:PORT", help=f"The same, at an address other than 127.0.0.1:{PAGE_PORT}.")
@click.option("--serve-rtsp", is_flag=True, help="Serve the overlay over RTSP.")
@click.option("--serve-rtsp-at", metavar="HOST:PORT", help=f"The same, at an address other than 127.0.0.1:{RTSP_PORT}.")
@click.option("--metrics", is_flag=True, help="Serve /metrics and /healthz.")
@click.option("--metrics-at", metavar="HOST:PORT", help=f"The same, at an address other than 127.0.0.1:{METRICS_PORT}.")
@click.option(
    "--segment", type=click.FloatRange(1, 1e9), metavar="SECONDS", help="Start a new numbered file this often."
)
@click.option(
    "--background", type=colour, metavar="COLOUR", help="Draw on this colour, such as black, in place of the picture."
)
@click.option("--show-maps", is_flag=True, help="Add the response maps, before and after prior convolution.")
@reading_options
@tracker_options
@smooth_option
@overwrite_option
def track(names: list[str], config: Path | None, **options: Any) -> int:
    """Track the people in videos, photos, folders of photos, a camera (0), a URL, standard input or gst:PIPELINE."""
    shared, named = read_config(config, click.get_current_context()) if config else ({}, {})
    options |= shared
    given = [("", {"source": name}) for name in names] + list(named.items())
    if not given:
        raise click.UsageError("name a SOURCE, or give a --config that has one")
    settings: list[Options] = [options | {"outputs": ()} | own | {"name": name} for name, own in given]
    sources = open_sources([_wanted(own, options["outputs"]) for own in settings])
    own_outputs = [(name, source) for source, own in zip(sources, settings, strict=True) for name in own["outputs"]]
    rtsp, has_files = _address(options, "serve_rtsp", RTSP_PORT), options["outputs"] or own_outputs
    options["show"] |= options["show_maps"] and not (has_files or rtsp)
    page, metrics = _address(options, "show", PAGE_PORT), _address(options, "metrics", METRICS_PORT)
    if options["show_maps"] and options["engine"] == "auto":
        options["engine"] = "cpu"
    outputs = options["outputs"] if has_files or page or rtsp else ["-"]
    planned = plan_outputs(outputs, sources, options["overwrite"], options["segment"], own_outputs)
    with ExitStack() as stack:
        engine = load_engine(**{name: options[name] for name in ENGINE_OPTIONS})
        stack.callback(engine.backend.close)
        followers = {
            source: (
                PoseTracker(engine=engine, **{name: own[name] for name in TRACKER_OPTIONS}),
                Look(own["background"], own["show_maps"]),
            )
            for source, own in zip(sources, settings, strict=True)
        }
        # The page and the metrics come last, so that their latency takes in the other outputs.
        served, watched = servers.serve_rtsp(sources, rtsp, stack), servers.serve_web(sources, page, metrics, stack)
        return _run(followers, served + planned + watched)


def _wanted(own: Options, shared_outputs: list[str]) -> Wanted:
    try:
        return Wanted(
            own["source"], reading_of(own, any(map(keeps_sound, (*shared_outputs, *own["outputs"])))), own["name"]
        )
    except InputError as error:
        raise PosestreamError(f"{own['name']}: {error}" if own["name"] else error) from None


def _address(options: Options, server: str, port: int) -> Address | None:
    return Address.parse(options[f"{server}_at"] or "", port) if options[server] or options[f"{server}_at"] else None


@click.command()
@click.option("-o", "--output", "folder", type=PATH, default=".", metavar="DIR", help="Where to write.")
@tracker_options
@overwrite_option
def demo(folder: Path, overwrite: bool, **options: Any) -> int:
    """Turn the bundled clip into an overlay video and keypoints."""
    names = [str(folder / f"posestream-demo{ending}") for ending in (".mp4", ".jsonl")]
    source = open_source(str(DEMO_CLIP))
    outputs = plan_outputs(names, [source], overwrite)
    with PoseTracker(**options) as tracker:
        status = _run({source: (tracker, Look())}, outputs)
    log.info("Wrote %s and %s", *names)
    return status


def _run(followers: dict[Source, tuple[PoseTracker, Look]], outputs: list[Output]) -> int:
    """Returns the exit status. A damaged source is reported, and the others go on."""
    sources, status, announced = list(followers), 0, False
    unfinished = {id(output): set(output.sources) for output in outputs}

    def follow(source: Source) -> Generator[Shot, None, None]:
        own, frames, health = [output for output in outputs if source in output.sources], 0, source.health
        try:
            with closing(run(followers[source][0], source, own, followers[source][1])) as shots:
                for shot in shots:
                    frames += 1
                    yield shot
        finally:
            if source.live and frames:
                counts = frames, health.dropped, health.reconnects
                log.info("%s: %d frames, %d dropped, %d reconnects", source.name, *counts)
            with ExitStack() as finished:
                for output in own:
                    unfinished[id(output)].discard(source)
                    if not unfinished[id(output)]:
                        finished.callback(output.close)

    with ExitStack() as stack:
        stack.enter_context(logging_redirect_tqdm([log]))
        for output in outputs:
            stack.callback(output.close)
        progress = stack.enter_context(_progress(sources))
        for shot in stack.enter_context(closing(together(sources, follow, any(output.live for output in outputs)))):
            if isinstance(shot, InputError):
                log.error("error: %s", shot)
                status = 1
                continue
            if not announced:  # at the first result, so that input which gives none ends in one line only
                log.info("Engine: %s", followers[sources[0]][0].engine)
                announced = True
            progress.update()
    return status


def _progress(sources: list[Source]) -> tqdm:
    counts = [source.count or 0 for source in sources]
    title, total = sources[0].stem if len(sources) == 1 else None, sum(counts) if all(counts) else None
    unit = "photo" if all(source.photos for source in sources) else "frame"
    return tqdm(None, title, total, unit=unit, disable=total == 1 or None)  # None: unless on a terminal
