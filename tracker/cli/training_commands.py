"""`posestream train` and `posestream eval`, which import the `train` package only when they run."""

import json
from pathlib import Path
from typing import Any

import click

from tracker.cli.options import PATH, images_option, json_option, needs_extra, overwrite_option, tracker_options
from tracker.model import NETS
from tracker.pose_tracker import PoseTracker

_COUNT = click.IntRange(0)


@click.command()
@click.argument("data", nargs=-1, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The model folder to write.")
@images_option
@click.option("--tune", type=PATH, help="Other labelled pictures, for the rescorer.  [default: 7% of DATA]")
@click.option("--work", type=PATH, metavar="DIR", help="For shards and checkpoints.  [default: OUTPUT.work]")
@click.option("--from", "start", metavar="NAME|DIR", help="Carry on from this model's weights.")
@click.option("--architecture", type=click.Choice(list(NETS)), help="[default: that of --from, or two-stage]")
@click.option(
    "--size",
    type=click.Choice(["fast", "accurate", "resnet", "teacher"]),
    help="The part net's.  [default: that of --from, or fast]",
)
@click.option("--teacher", metavar="NAME|DIR", help="A model or work folder, whose part net teaches this one.")
@click.option("--unlabelled", type=PATH, multiple=True, metavar="DIR", help="Photos for the teacher to label.")
@click.option("--backbone", default="imagenet", help="imagenet (a download), random, or a .safetensors file.")
@click.option("--scan-samples", type=_COUNT, metavar="N", default=1_000_000, help="Crops for the scan net.")
@click.option(
    "--part-samples",
    type=_COUNT,
    metavar="N",
    default=2_000_000,
    help="Windows for the part net, or crops for jain2014.",
)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), metavar="M", help="The most for each net.")
@click.option("--batch-size", type=click.IntRange(16), metavar="N", default=48, help="A multiple of 16.")
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), metavar="R", default=2e-3)
@click.option("--seed", type=_COUNT, metavar="N", default=0)
@click.option("--device", type=click.Choice(["auto", "cuda", "cpu"]), default="auto")
@click.option("--workers", type=_COUNT, metavar="N", help="Loading processes.  [default: none on a CPU, all on a GPU]")
@click.option("--until", type=click.Choice(["pack", "scan", "part", "model"]), default="model", help="The last stage.")
@overwrite_option
def train(output: Path, work: Path | None, **options: Any) -> None:
    """Train a model on COCO keypoint files, or on folders that hold annotations.json.

    Run the same command again to resume. Once the work folder holds the packed data, DATA may be left out.
    """
    with needs_extra("train", "train"):
        from train import recipe

        recipe.train(recipe.Recipe(output=output, work=work or Path(f"{output.resolve()}.work"), **options))


@click.command("eval")
@click.argument("data", type=PATH)
@images_option
@tracker_options
@json_option
def evaluate(data: Path, images: Path | None, as_json: bool, **options: Any) -> None:
    """COCO keypoint AP of the whole pipeline on a keypoint file or folder; or PCP and PCK on LSP or FLIC.

    Published figures keep doubtful people too: use --min-score 0.01 to compare with them.
    """
    with needs_extra("eval", "train"):
        from train import evaluate
    with PoseTracker(**options) as tracker:
        figures = evaluate.evaluate(tracker, data, images)
    lines = (f"{name:<14}{'-' if value is None else value:>6}" for name, value in figures.items())
    click.echo(json.dumps(figures) if as_json else "\n".join(lines))
