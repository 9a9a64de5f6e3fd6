"""Model folders: ONNX graphs, their weights, priors and a manifest. Nothing in them is unpickled."""

import hashlib
import json
import zipfile
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from engines.backend import CANDIDATES, MOST_PEOPLE, SOURCES, Priors
from engines.chains import CELL, LARGEST_LEVEL, ChainPriors
from engines.errors import PosestreamError
from engines.geometry import WINDOW
from engines.pyramid import ALIGNMENT, LARGEST_CANVAS
from engines.runner import Arrays, Graph

FORMAT = 2
BUNDLED = Path(__file__).parent / "models"
DEMO = Path(__file__).parent / "demo"
DEFAULT_MODEL = "fast"
MANIFEST, PRIORS, RESCORER = "manifest.json", "priors.npz", "rescorer.onnx"
#: The architectures, one for each estimator, and their nets.
TWO_STAGE, JAIN2014 = "two-stage", "jain2014"
NETS = {TWO_STAGE: ("scan", "part", "rescorer"), JAIN2014: ("detectors",)}

_PRIORS: dict[str, dict[str, type[Priors]]] = {
    TWO_STAGE: {"scan": Priors, "part": Priors},
    JAIN2014: {"chain": ChainPriors},
}
_SHAPES: dict[str, Any] = {
    "scan": {"canvas": ((1, ALIGNMENT, ALIGNMENT, 3), (1, 320, 864, 3), (1, *LARGEST_CANVAS, 3))},
    "part": {"windows": tuple((count, *WINDOW, 3) for count in (1, 12, MOST_PEOPLE))},
    "rescorer": {
        name: tuple((count * CANDIDATES, size) for count in (1, 12, MOST_PEOPLE)) for name, size in SOURCES.items()
    },
    "detectors": {"canvas": ((1, CELL, CELL, 3), (1, 240, 320, 3), (1, *LARGEST_LEVEL, 3))},
}


def graph_file(net: str, precision: str) -> str:
    return RESCORER if net == "rescorer" else f"{net}.{precision}.onnx"


def weights_file(net: str) -> str:
    """The file that all of a convnet's graphs read their weights from."""
    return f"{net}.safetensors"


def files_of(architecture: str) -> list[str]:
    """Everything in a model's folder but the manifest."""
    graphs = {graph_file(net, precision) for net in NETS[architecture] for precision in ("fp32", "fp16", "int8")}
    return sorted({PRIORS, *graphs, *(weights_file(net) for net in NETS[architecture] if net != "rescorer")})


def graph_in(folder: Path, net: str, precision: str, digest: str = "") -> Graph:
    return Graph(
        folder / graph_file(net, precision), digest, _SHAPES[net], net in ("part", "rescorer"), partial(_example, net)
    )


def _example(net: str) -> Arrays:
    if net == "rescorer":
        return {name: np.random.default_rng(0).random(shapes[1], np.float32) for name, shapes in _SHAPES[net].items()}
    window = cv2.imdecode(np.fromfile(DEMO / "window.jpg", np.uint8), cv2.IMREAD_COLOR)
    return dict.fromkeys(_SHAPES[net], np.array([window]))


@dataclass
class Model:
    folder: Path
    architecture: str
    manifest: dict[str, Any]
    priors: dict[str, Priors]

    def graphs(self, precision: str) -> dict[str, Graph]:
        sums = self.manifest["sha256"]
        return {
            net: graph_in(
                self.folder, net, precision, sums[graph_file(net, precision)] + sums.get(weights_file(net), "")
            )
            for net in NETS[self.architecture]
        }


def bundled_models() -> list[str]:
    return sorted(manifest.parent.name for manifest in BUNDLED.glob(f"*/{MANIFEST}"))


def load_model(name: str | Path) -> Model:
    """Open a bundled model by name, or a folder, and check that it is whole."""
    folder = BUNDLED / name if name in bundled_models() else Path(name)
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else f"the bundled ones are: {', '.join(bundled_models())}"
        raise PosestreamError(f"{name}: not a model; {cause}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise PosestreamError(f"{folder}: model format {manifest['format']} needs a newer posestream")
        architecture = manifest["architecture"] if manifest["format"] > 1 else TWO_STAGE
        for file in files_of(architecture):
            if not (folder / file).is_file():
                raise PosestreamError(f"{folder}: damaged model: {file} is missing")
            if _checksum(folder / file) != manifest["sha256"][file]:
                raise PosestreamError(f"{folder}: damaged model: {file} does not match its checksum")
        return Model(folder, architecture, manifest, read_priors(folder, architecture))
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise PosestreamError(f"{folder}: damaged model: {MANIFEST} or {PRIORS} is unreadable ({error})") from error


def read_priors(folder: Path, architecture: str) -> dict[str, Priors]:
    with np.load(folder / PRIORS, allow_pickle=False) as stored:
        return {
            net: kind(*(stored[f"{net}.{field.name}"] for field in fields(kind)))
            for net, kind in _PRIORS[architecture].items()
        }


def write_priors(folder: Path, priors: dict[str, Priors]) -> None:
    arrays = {f"{net}.{name}": array for net, own in priors.items() for name, array in vars(own).items()}
    np.savez(folder / PRIORS, **arrays)


def write_manifest(folder: Path, architecture: str, training: dict[str, Any]) -> None:
    """Seal a folder whose other files are written."""
    sums = {file: _checksum(folder / file) for file in files_of(architecture)}
    manifest = {"format": FORMAT, "architecture": architecture, "training": training, "sha256": sums}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
