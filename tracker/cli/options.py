"""Options that several commands share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from engines.backend import MOST_PEOPLE
from engines.cuda.gpu import DRIVERS
from engines.errors import PosestreamError
from tracker.model import DEFAULT_MODEL, DEMO
from tracker.result import DEFAULT_MIN_SCORE
from tracker.sources import Reading

Command = TypeVar("Command", bound=Callable[..., Any])

DEMO_CLIP = DEMO / "demo.mp4"
PATH = click.Path(path_type=Path)

model_option = click.option("--model", default=DEFAULT_MODEL, metavar="NAME|DIR", help="A bundled model, or a folder.")
driver_option = click.option("--driver", type=click.Choice(DRIVERS), default=DRIVERS[0], help="The way to CUDA.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
smooth_option = click.option("--smooth/--no-smooth", default=True, help="Steady the keypoints over time.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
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
        click.option("--max-people", default=MOST_PEOPLE, metavar="N", help="Track no more than this many."),
        click.option(
            "--precision", type=click.Choice(["int8", "fp16", "fp32"]), help="[default: int8 on a CPU, fp16 on a GPU]"
        ),
        click.option("--threads", type=click.IntRange(1), metavar="N", help="CPU threads for the nets."),
        driver_option,
    ]
    return _with(options, command)


def reading_of(options: dict[str, Any], sound: bool) -> Reading:
    """Takes those of `reading_options` out of `options`."""
    return Reading(**{name: options.pop(name) for name in ("fps", "size", "start", "end", "loop")}, sound=sound)


def reading_options(command: Command) -> Command:
    options = [
        click.option("--size", type=size, metavar="WxH", help="A camera's frame size.  [default: near 1280x720]"),
        click.option("--fps", type=float, metavar="N", help="A camera's rate, or that of a folder read as a sequence."),
        click.option("--start", type=time, metavar="TIME", help="Where to start in a video: seconds, or [H:]M:S."),
        click.option("--end", type=time, metavar="TIME", help="Where to stop, in a video or a live source."),
        click.option("--loop", is_flag=True, help="Play a video again and again."),
    ]
    return _with(options, command)


@contextmanager
def needs_extra(command: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise PosestreamError(f"{command} needs {error.name}, which comes with the {extra} extra") from error


def size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)[xX](\d+)", text)):
        raise ValueError("a size is written like 1280x720")
    return int(sides[1]), int(sides[2])


def time(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise ValueError("a time is written like 90, 1:30 or 0:01:30.5")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def colour(text: str) -> tuple[int, ...]:
    """Blue, green and red."""
    from PIL import ImageColor

    return ImageColor.getrgb(text)[2::-1]


def _with(options: list[Callable[[Any], Any]], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command
