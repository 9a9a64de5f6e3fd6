"""`posestream batch`."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from tracker.cli.options import PATH, needs_extra, smooth_option, tracker_options
from tracker.model import bundled_models, load_model

log = logging.getLogger("posestream")

#: Each format's ending, and what goes before the name of such an output.
FORMATS = {
    "jsonl": (".jsonl", "jsonl:"),
    "csv": (".csv", "csv:"),
    "coco": (".json", "coco:"),
    "mot": (".txt", "mot:"),
    "mp4": (".mp4", ""),
}


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@click.argument("out", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="jsonl", help="mp4 is an overlay.")
@click.option("--address", metavar="HOST:PORT", help="A Ray cluster to join.  [default: start one on this machine]")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="[default: one for each core, or four for each GPU]"
)
@tracker_options
@smooth_option
def batch(inputs: list[Path], out: Path, form: str, address: str | None, workers: int | None, **options: Any) -> int:
    """Track videos, and folders of them, on Ray. Each result appears in the folder OUT once it is whole.

    Run it again to do only what is missing, or what has changed.
    """
    with needs_extra("batch", "ray"):
        from tracker.batch import cluster, ledger

    if "{name}" in str(out):
        raise click.UsageError("OUT is a folder, in which each result is named after its video")
    model = load_model(options["model"])
    if options["model"] not in bundled_models():
        options["model"] = str(model.folder.resolve())
    checksums, options["threads"] = model.manifest["sha256"], options["threads"] or 1
    settings = {name: value for name, value in options.items() if name not in ("threads", "driver")}
    settings["model"] = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
    videos, book, (ending, kind) = ledger.find_videos(inputs, out), ledger.Ledger(out), FORMATS[form]
    with book.opened(), logging_redirect_tqdm([log]):
        jobs, skipped, done = [], 0, 0
        for video, name in videos.items():
            if not video.is_file():
                log.error("error: %s: %s", video, "not a regular file" if video.exists() else "no such file or folder")
            elif book.is_done(job := book.job(video, name, ending, settings)):
                skipped += 1
            else:
                jobs.append(job)
        if jobs:
            jobs.sort(key=lambda job: -job.making["size"])  # so that no long one is left for the end
            with needs_extra("batch", "ray"), cluster.joined(address):
                from tracker.batch.crew import Crew  # Ray reads its settings when it is imported

                problems = Crew(options, checksums, workers).work_through(jobs, book, kind)
                for problem in tqdm(problems, total=len(jobs), unit="video", disable=None):
                    done += not problem
                    if problem:
                        log.error("error: %s", problem)
    log.info("%d done, %d up to date, %d failed", done, skipped, failed := len(videos) - done - skipped)
    return int(failed > 0)
