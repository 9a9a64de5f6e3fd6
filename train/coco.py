"""Reading COCO keypoint files."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engines.errors import PosestreamError
from engines.skeleton import BODY_SHARE_OF_BOX, JOINTS

#: The flag of a joint that a data set does not have. It says nothing, where 0 says "not in view".
UNKNOWN = -1


@dataclass
class LabelledImage:
    id: int
    path: Path
    size: tuple[int, int]  # width, height
    boxes: np.ndarray  # (N, 4) left, top, right, bottom
    keypoints: np.ndarray  # (N, 17, 3); all flags are 0 for crowds and people with a box only

    @property
    def complete(self) -> bool:
        """Sets with fewer joints, such as LSP, also leave bystanders out and draw their boxes by other rules."""
        return not (self.keypoints[..., 2] == UNKNOWN).any()


def annotation_file(path: Path) -> Path:
    return path / "annotations.json" if path.is_dir() else path


def read_coco(path: Path, images: Path | None = None) -> tuple[dict[str, Any], list[LabelledImage]]:
    """Read a keypoint file, or the `annotations.json` of a folder.

    Pictures are in `images`, by default the folder `images` beside the file. Returns the document,
    reduced to its people and completed as pycocotools needs it, and each picture's labels.
    """
    file = annotation_file(path)
    try:
        document = _people_only(json.loads(file.read_bytes()))
        labelled = _by_image(document, images or file.parent / "images")
    except KeyError as error:
        raise PosestreamError(f"{file}: not a COCO keypoint file: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise PosestreamError(f"{file}: not a COCO keypoint file: {error}") from error
    for image in labelled:
        if not image.path.is_file():
            raise PosestreamError(f"{image.path}: no such picture, though {file} lists it")
    return document, labelled


def _people_only(document: dict[str, Any]) -> dict[str, Any]:
    skeletons = {category["id"]: plain_names(category.get("keypoints", ())) for category in document["categories"]}
    people = {category: names for category, names in skeletons.items() if set(names) & set(JOINTS)}
    if not people:
        raise ValueError("no category has any of the 17 COCO joints")
    annotations = [a for a in document["annotations"] if a["category_id"] in people]
    for number, annotation in enumerate(annotations, 1):
        names = people[annotation["category_id"]]
        keypoints, box = annotation.get("keypoints") or [0] * 3 * len(names), annotation["bbox"]
        numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in keypoints + box)
        if len(keypoints) != 3 * len(names) or len(box) != 4 or not numbers:
            needs = f"{3 * len(names)} keypoint numbers and 4 box numbers"
            raise ValueError(f"annotation {annotation.get('id')} needs {needs}")
        named = {name: keypoints[3 * index : 3 * index + 3] for index, name in enumerate(names)}
        keypoints = annotation["keypoints"] = [value for joint in JOINTS for value in named.get(joint, (0, 0, UNKNOWN))]
        annotation.update(id=number, category_id=1, num_keypoints=sum(flag > 0 for flag in keypoints[2::3]))
        annotation.setdefault("iscrowd", 0)
        annotation.setdefault("area", BODY_SHARE_OF_BOX * box[2] * box[3])
    if not any(annotation["num_keypoints"] for annotation in annotations):
        raise ValueError("nobody has keypoints")
    return {"info": {}, "images": document["images"], "annotations": annotations, "categories": [{"id": 1}]}


def plain_names(names: list[str]) -> tuple[str, ...]:
    return tuple(name.lower().replace("-", "_").replace(" ", "_") for name in names)


def _by_image(document: dict[str, Any], folder: Path) -> list[LabelledImage]:
    people: dict[int, list[dict[str, Any]]] = {image["id"]: [] for image in document["images"]}
    for annotation in document["annotations"]:
        if annotation["image_id"] not in people:
            raise ValueError(f"an annotation names image {annotation['image_id']!r}, which is not listed")
        people[annotation["image_id"]].append(annotation)
    labelled = []
    for image in document["images"]:
        own = people[image["id"]]
        boxes = np.array([a["bbox"] for a in own], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        keypoints = np.array([a["keypoints"] for a in own], np.float32).reshape(-1, len(JOINTS), 3)
        path = folder / image["file_name"].replace("\\", "/")
        labelled.append(LabelledImage(image["id"], path, (image["width"], image["height"]), boxes, keypoints))
    return labelled
