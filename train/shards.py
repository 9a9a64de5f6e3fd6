"""Training pictures packed into shards.

A shard is `NNNN.bin`, its pictures' encoded bytes end to end, and `NNNN.npz`, their labels. Any
subset of a folder's shards is itself a data set.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from engines.errors import PosestreamError
from engines.geometry import sizes
from tracker.sources.photos import read_photo
from train.coco import UNKNOWN, LabelledImage

SHARD_BYTES = 16 << 20
#: Larger pictures are reduced when packed: every sample decodes a whole picture.
LONGEST_SIDE = 1024
#: With fewer labelled joints than this, a lone hand or foot is all there is to learn from.
FEWEST_JOINTS = 3


def are_posed(boxes: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Per person: whether there is enough to learn from. The others are never background."""
    return ((keypoints[..., 2] > 0).sum(1) >= FEWEST_JOINTS) & (sizes(boxes).min(1) >= 2)


def pack(images: list[LabelledImage], folder: Path) -> None:
    """Write shards into a new folder, which appears only when it is complete."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for number, shard in enumerate(_fill_shards(images)):
        data, labels = zip(*shard, strict=True)
        (partial / f"{number:04}.bin").write_bytes(b"".join(data))
        np.savez_compressed(
            partial / f"{number:04}.npz",
            lengths=[len(picture) for picture in data],
            sizes=[image.size for image in labels],
            counts=[len(image.boxes) for image in labels],
            boxes=np.concatenate([image.boxes for image in labels]),
            keypoints=np.concatenate([image.keypoints for image in labels]),
        )
    partial.rename(folder)


def _fill_shards(images: list[LabelledImage]) -> Iterator[list[tuple[bytes, LabelledImage]]]:
    shard, filled = [], 0
    for image in tqdm(images, "packing", unit="picture"):
        shard.append(_encoded(image))
        filled += len(shard[-1][0])
        if filled >= SHARD_BYTES:
            yield shard
            shard, filled = [], 0
    if shard:
        yield shard


def _encoded(image: LabelledImage) -> tuple[bytes, LabelledImage]:
    data = image.path.read_bytes()
    if image.path.suffix.lower() in (".heic", ".heif"):  # OpenCV does not read these
        data = cv2.imencode(".jpg", read_photo(image.path))[1].tobytes()
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if data else None
    if picture is None:
        raise PosestreamError(f"{image.path}: not a picture, or damaged")
    height, width = picture.shape[:2]
    if (width, height) != image.size:
        raise PosestreamError(f"{image.path}: is {width}x{height}, but its labels are for {image.size}")
    scale = np.float32(LONGEST_SIDE / max(width, height))
    if scale >= 1:
        return data, image
    picture = cv2.resize(picture, None, fx=float(scale), fy=float(scale), interpolation=cv2.INTER_AREA)
    keypoints = image.keypoints * np.array([scale, scale, 1], np.float32)
    reduced = LabelledImage(image.id, image.path, (picture.shape[1], picture.shape[0]), image.boxes * scale, keypoints)
    return cv2.imencode(".jpg", picture)[1].tobytes(), reduced


def shard_files(folder: Path) -> list[Path]:
    """The label files of a folder's shards; none if it is not a shard folder."""
    return sorted(folder.glob("[0-9][0-9][0-9][0-9].npz"))


class Shards:
    """Random access to packed pictures and their people."""

    def __init__(self, folders: list[Path]) -> None:
        files = [file for folder in folders for file in shard_files(folder)]
        labels = [dict(np.load(file)) for file in files]
        self._spans = [
            (file.with_suffix(".bin"), int(end - length), int(length))
            for file, shard in zip(files, labels, strict=True)
            for end, length in zip(shard["lengths"].cumsum(), shard["lengths"], strict=True)
        ]
        self.sizes, counts, self.boxes, self.keypoints = (
            np.concatenate([shard[key] for shard in labels]) for key in ("sizes", "counts", "boxes", "keypoints")
        )
        self._first = np.concatenate([[0], counts.cumsum()])
        self.image_of = np.repeat(np.arange(len(counts)), counts)
        self.posed = are_posed(self.boxes, self.keypoints)
        self.posed_people = np.flatnonzero(self.posed)
        partial = self.image_of[(self.keypoints[..., 2] == UNKNOWN).any(1)]
        #: The pictures in which everyone has a true box, and their posed people.
        self.complete_pictures = np.setdiff1d(np.arange(len(counts)), partial)
        self.boxed_people = self.posed_people[~np.isin(self.image_of[self.posed_people], partial)]

    def __len__(self) -> int:
        return len(self._spans)

    def people(self, image: int) -> slice:
        """Where a picture's people are in `boxes`, `keypoints` and `posed`."""
        return slice(self._first[image], self._first[image + 1])

    def padded_people(self, images: np.ndarray, fewest: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, K) indices of each picture's people, and which of them are not padding."""
        first = self._first[images, None]
        counts = self._first[images + 1, None] - first
        real = np.arange(max(counts.max(), fewest)) < counts
        return (first + np.arange(real.shape[1])) * real, real

    def picture(self, image: int) -> np.ndarray:
        """(H, W, 3) BGR."""
        file, offset, length = self._spans[image]
        picture = cv2.imdecode(np.fromfile(file, np.uint8, length, offset=offset), cv2.IMREAD_COLOR)
        if picture is None:
            raise PosestreamError(f"{file}: the shard is damaged")
        return picture
