"""Where frames come from: video files, photos and folders of photos."""

import math
import os
from pathlib import Path

from engines.errors import InputError
from tracker.sources.frames import Source
from tracker.sources.photos import PHOTO_ENDINGS, open_photos

__all__ = ["Source", "open_source"]


def open_source(name: str, fps: float | None = None) -> Source:
    """Check that `name` can be read, and describe it. `fps` makes a sequence of a folder of photos."""
    path = Path(name)
    if fps is not None and not 0.001 <= fps < math.inf:
        raise InputError(f"the frame rate must be above 0, not {fps}")
    if not os.path.exists(name):
        if name.isdecimal() or name == "-" or "://" in name or name.startswith("gst:"):
            # The name is left out, as a URL may hold a password.
            raise InputError("cameras and streams are not supported yet; name a video, a photo or a folder")
        raise InputError(f"{name}: no such file or folder")
    if path.is_dir() or path.suffix.lower() in PHOTO_ENDINGS:
        return open_photos(path, fps)
    if fps is not None:
        raise InputError(f"{name}: a video has its own frame rate; --fps is for folders of photos")
    from tracker.sources.video import open_video  # PyAV is slow to import, and training does without it

    return open_video(path)
