"""`posestream compile` and `posestream doctor`."""

import platform
from contextlib import closing
from importlib import metadata
from pathlib import Path

import click

from engines.choice import PRECISIONS, usable_gpu
from engines.errors import PosestreamError
from engines.runner import cache_folder
from engines.tensorrt_build import cached_engine, import_tensorrt
from tracker.cli.options import PATH, model_option
from tracker.model import load_model
from tracker.pose_tracker import PoseTracker

PACKAGES = ("posestream", "numpy", "av", "opencv-python-headless", "openvino")
OPTIONAL_PACKAGES = ("tensorrt", "tensorrt-rtx", "cuda-bindings", "torch", "pycocotools")


@click.command("compile")
@model_option
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Where to write.  [default: the cache that track reads]")
@click.option("--precision", type=click.Choice(PRECISIONS["tensorrt"]), default=PRECISIONS["tensorrt"][0])
def compile_engines(model: str, output: Path | None, precision: str) -> None:
    """Build a model's TensorRT engines, and print their paths.

    They are for this machine's GPU. Without one, tensorrt-rtx builds them for every RTX card.
    """
    graphs = load_model(model).graphs(precision)
    import_tensorrt()
    try:
        with closing(usable_gpu()) as gpu:
            gpu_name = gpu.name
    except PosestreamError:
        gpu_name = None
    for graph in graphs.values():
        click.echo(cached_engine(graph, gpu_name, output or cache_folder()))


@click.command()
@model_option
def doctor(model: str) -> None:
    """Say what is installed, which engine would run, and why."""
    _report("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in PACKAGES + OPTIONAL_PACKAGES:
        _report(package, next((found.version for found in metadata.distributions(name=package)), "not installed"))
    _report("engine cache", cache_folder())
    _report("model", load_model(model).folder)
    with PoseTracker(model) as tracker:
        _report("engine", tracker.engine)


def _report(what: str, found: object) -> None:
    click.echo(f"{what:<24}{found}")
