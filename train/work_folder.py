"""A run's work folder, and the two sets of shards in it: `train` and `tune`."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

from engines.errors import PosestreamError
from train.coco import LabelledImage, annotation_file, read_coco
from train.shards import FEWEST_JOINTS, are_posed, pack
from train.unlabelled import find_people

#: Without a tuning set, this share of the pictures is held out for the rescorer.
HELD_OUT_SHARE = 0.07


def prepare(
    work: Path,
    data: tuple[Path, ...],
    tune: Path | None,
    images: Path | None,
    start: str | None,
    unlabelled: tuple[Path, ...],
) -> None:
    """Pack the data, unless that has been done. A folder that holds anything else is refused."""
    record, packed = work / "posestream-run.json", (work / "train").is_dir()
    if not data:
        if not packed:
            raise PosestreamError(f"{work}: holds no packed data, and no DATA was named")
        return
    files = [annotation_file(path) for path in (*data, tune) if path]
    run = {"labels": [hashlib.sha256(file.read_bytes()).hexdigest() for file in files], "from": start}
    run |= {"unlabelled": [str(folder.resolve()) for folder in unlabelled]} if unlabelled else {}
    ours = record.is_file() and (not packed or json.loads(record.read_bytes()) == run)
    if work.is_dir() and any(work.iterdir()) and not ours:
        raise PosestreamError(f"{work}: holds other files or another run; name a new folder with --work")
    if packed:
        return
    training = [image for path in data for image in read_coco(path, images)[1]]
    training, tuning = (training, read_coco(tune, images)[1]) if tune else _split(training)
    tuning = [image for image in tuning if image.complete]
    if not (any(map(_has_pose, training)) and any(map(_has_pose, tuning))):
        needs = f"a picture of someone with {FEWEST_JOINTS} joints or more, from a set with all 17"
        raise PosestreamError(f"training and tuning each need {needs}")
    training += [image for folder in unlabelled for image in find_people(folder)]
    work.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(run))
    shutil.rmtree(work / "tune", ignore_errors=True)  # left by a run that failed while packing
    pack(tuning, work / "tune")
    pack(training, work / "train")


def _has_pose(image: LabelledImage) -> bool:
    return image.complete and bool(are_posed(image.boxes, image.keypoints).any())


def _split(images: list[LabelledImage]) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """The same share is held out of the pictures with poses, one at least, and of those without."""
    complete, partial = [image for image in images if image.complete], [image for image in images if not image.complete]
    shuffled = [complete[index] for index in np.random.default_rng(0).permutation(len(complete))]
    ordered, every = sorted(shuffled, key=_has_pose, reverse=True), round(1 / HELD_OUT_SHARE)
    return [image for index, image in enumerate(ordered) if index % every] + partial, ordered[::every]
