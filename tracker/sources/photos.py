"""Photos, alone or by the folder."""

import logging
import os
import re
from pathlib import Path

import cv2
import numpy as np

from engines.backend import Backend
from engines.errors import InputError
from tracker.sources.frames import Frame, Frames, Reading, Source, as_rate, read_ahead

log = logging.getLogger("posestream")

PHOTO_ENDINGS = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".heif",
    ".ppm",
    ".pgm",
}


def read_photo(path: Path) -> np.ndarray:
    """(height, width, 3) BGR, turned as its EXIF orientation says."""
    import pi_heif  # video and training do without these
    from PIL import Image, ImageOps, UnidentifiedImageError

    pi_heif.register_heif_opener()
    try:
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        with Image.open(path) as photo:
            ImageOps.exif_transpose(photo, in_place=True)
            if photo.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
                return cv2.cvtColor((np.asarray(photo) >> 8).astype(np.uint8), cv2.COLOR_GRAY2BGR)
            return cv2.cvtColor(np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB")), cv2.COLOR_RGB2BGR)
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a photo") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or f"damaged or too large: {str(error).strip()}"
        raise InputError(f"{path}: {cause}") from error


def open_photos(path: Path, reading: Reading) -> Source:
    reading.allow(path, "photos", "fps")
    files = photos_in(path) if path.is_dir() else [path]

    def frames(backend: Backend) -> Frames:
        return read_ahead(_decode(path, files, reading.fps, backend))

    stem = Path(os.path.abspath(path)).name if path.is_dir() else path.stem
    return Source(str(path), stem, frames, files, len(files), photos=reading.fps is None)


def photos_in(folder: Path) -> list[Path]:
    files = sorted(filter(_is_photo, folder.iterdir()), key=_natural_order)
    if not files:
        raise InputError(f"{folder}: the folder holds no photos")
    return files


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_ENDINGS and not path.name.startswith(".") and path.is_file()


def _natural_order(path: Path) -> list[str | int]:
    """2.jpg comes before 10.jpg."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", path.name))]


def _decode(path: Path, files: list[Path], fps: float | None, backend: Backend) -> Frames:
    unread = 0
    for index, file in enumerate(files):
        try:
            image = backend.load(read_photo(file))
        except InputError as error:
            if len(files) == 1:
                raise
            log.warning("%s", error)
            unread += 1
        else:
            yield Frame(str(file), index, index / fps, image, as_rate(fps)) if fps else Frame(str(file), 0, 0.0, image)
    if unread:
        raise InputError(f"{path}: {unread} of {len(files)} photos could not be read")
