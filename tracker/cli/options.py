"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from engines.cuda.gpu import DRIVERS
from tracker.model import DEFAULT_MODEL, DEMO
from tracker.result import DEFAULT_MIN_SCORE

Command = TypeVar("Command", bound=Callable[..., Any])

DEMO_CLIP = DEMO / "demo.mp4"
PATH = click.Path(path_type=Path)

model_option = click.option("--model", default=DEFAULT_MODEL, metavar="NAME|DIR", help="A bundled model, or a folder.")
driver_option = click.option("--driver", type=click.Choice(DRIVERS), default=DRIVERS[0], help="The way to CUDA.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
fps_option = click.option("--fps", type=float, metavar="N", help="Read a folder of photos as a sequence at this rate.")
images_option = click.option("--images", type=PATH, help="The pictures' folder.  [default: images/ beside the labels]")


def tracker_options(command: Command) -> Command:
    """The arguments of `PoseTracker`."""
    options = [
        model_option,
        click.option("--engine", type=click.Choice(["auto", "tensorrt", "cpu"]), default="auto"),
        click.option(
            "--min-score", default=DEFAULT_MIN_SCORE, metavar="S", help="Report people who score this, 0 to 1."
        ),
        click.option(
            "--min-height", type=float, metavar="PX", help="The smallest person to look for.  [default: height / 10]"
        ),
        click.option(
            "--precision", type=click.Choice(["int8", "fp16", "fp32"]), help="[default: int8 on a CPU, fp16 on a GPU]"
        ),
        click.option("--threads", type=click.IntRange(1), metavar="N", help="CPU threads for the nets."),
        driver_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command
