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
from engines.errors import PosestreamError
from engines.geometry import WINDOW
from engines.pyramid import ALIGNMENT, LARGEST_CANVAS
from engines.runner import Arrays, Graph

FORMAT = 1
BUNDLED = Path(__file__).parent / "models"
DEMO = Path(__file__).parent / "demo"
DEFAULT_MODEL = "fast"
CONVNETS = ("scan", "part")
MANIFEST, PRIORS, RESCORER = "manifest.json", "priors.npz", "rescorer.onnx"
PRIOR_FIELDS = [field.name for field in fields(Priors)]

_SHAPES: dict[str, Any] = {
    "scan": {"canvas": ((1, ALIGNMENT, ALIGNMENT, 3), (1, 320, 864, 3), (1, *LARGEST_CANVAS, 3))},
    "part": {"windows": tuple((count, *WINDOW, 3) for count in (1, 12, MOST_PEOPLE))},
    "rescorer": {
        name: tuple((count * CANDIDATES, size) for count in (1, 12, MOST_PEOPLE)) for name, size in SOURCES.items()
    },
}


def graph_file(net: str, precision: str) -> str:
    return RESCORER if net == "rescorer" else f"{net}.{precision}.onnx"


def weights_file(net: str) -> str:
    """The file that all of a convnet's graphs read their weights from."""
    return f"{net}.safetensors"


FILES = [PRIORS, RESCORER, *map(weights_file, CONVNETS)] + [
    graph_file(net, precision) for net in CONVNETS for precision in ("fp32", "fp16", "int8")
]


def graph_in(folder: Path, net: str, precision: str, digest: str = "") -> Graph:
    return Graph(folder / graph_file(net, precision), digest, _SHAPES[net], net == "part", partial(_example, net))


def _example(net: str) -> Arrays:
    if net == "rescorer":
        return {name: np.random.default_rng(0).random(shapes[1], np.float32) for name, shapes in _SHAPES[net].items()}
    window = cv2.imdecode(np.fromfile(DEMO / "window.jpg", np.uint8), cv2.IMREAD_COLOR)
    return dict.fromkeys(_SHAPES[net], np.array([window]))


@dataclass
class Model:
    folder: Path
    manifest: dict[str, Any]
    priors: dict[str, Priors]

    def graphs(self, precision: str) -> dict[str, Graph]:
        sums = self.manifest["sha256"]
        return {
            net: graph_in(
                self.folder, net, precision, sums[graph_file(net, precision)] + sums.get(weights_file(net), "")
            )
            for net in _SHAPES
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
        for file in FILES:
            if not (folder / file).is_file():
                raise PosestreamError(f"{folder}: damaged model: {file} is missing")
            if _checksum(folder / file) != manifest["sha256"][file]:
                raise PosestreamError(f"{folder}: damaged model: {file} does not match its checksum")
        return Model(folder, manifest, read_priors(folder))
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise PosestreamError(f"{folder}: damaged model: {MANIFEST} or {PRIORS} is unreadable ({error})") from error


def read_priors(folder: Path) -> dict[str, Priors]:
    with np.load(folder / PRIORS, allow_pickle=False) as stored:
        return {net: Priors(*(stored[f"{net}.{name}"] for name in PRIOR_FIELDS)) for net in CONVNETS}


def write_priors(folder: Path, priors: dict[str, Priors]) -> None:
    arrays = {f"{net}.{name}": getattr(priors[net], name) for net in CONVNETS for name in PRIOR_FIELDS}
    np.savez(folder / PRIORS, **arrays)


def write_manifest(folder: Path, training: dict[str, Any]) -> None:
    """Seal a folder whose other files are written."""
    manifest = {"format": FORMAT, "training": training, "sha256": {file: _checksum(folder / file) for file in FILES}}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
