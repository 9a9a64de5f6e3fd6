"""Rebuilds every table and the figure of docs/papers.md.

SETS holds the folders coco_tune, coco_val, lsp_test and parse_test, each with an annotations.json and images/.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.papers import ablation, jain, ouyang
from tracker.cli.options import model_option

FOLDER = click.Path(exists=True, path_type=Path)
PARTS = ("jain", "ouyang", "ablation")


@click.command(help=__doc__)
@click.argument("sets", type=FOLDER)
@click.argument("webcam_clip", type=FOLDER)
@click.option("--plot", type=click.Path(path_type=Path), default="jain2014.png")
@click.option("--only", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--work", type=FOLDER, help="A folder that keeps one model's candidates between runs.")
@model_option
def main(sets: Path, webcam_clip: Path, plot: Path, parts: list[str], work: Path | None, model: str) -> None:
    with TemporaryDirectory() as temporary:
        reports = {
            "jain": jain.report(sets / "coco_val", webcam_clip, model, plot),
            "ouyang": ouyang.report(sets, model, work or Path(temporary)),
            "ablation": ablation.report(sets / "coco_val", webcam_clip, model),
        }
        for part in parts:
            for line in reports[part]:
                click.echo(line)


if __name__ == "__main__":
    main()
