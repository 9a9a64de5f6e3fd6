"""The Python interface: pictures in, people out."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from engines.choice import open_engine
from engines.errors import InputError, PosestreamError
from tracker.estimator import Estimator
from tracker.geometry import clip_boxes
from tracker.model import DEFAULT_MODEL, load_model
from tracker.poses import DEFAULT_MIN_SCORE, PLACED, Poses, Result
from tracker.sources import Source, open_source
from tracker.tracks import Tracks

#: Seconds of video between scans on the CPU. Tracked people get their windows on every frame.
SCAN_INTERVAL = 0.2
#: A track lives on, unreported, while it scores this share of `min_score`.
FOLLOWED_SHARE = 0.5


class PoseTracker:
    """Finds and follows the people in one stream of pictures at a time. Use one from one thread.

    Args:
        model: a bundled model's name, or a model folder.
        engine: "auto", "tensorrt" or "cpu".
        min_score: people who score less, from 0 to 1, are not reported. Lower finds more, and more that are false.
        min_height: how small a person to look for, in pixels. The default is a tenth of the picture's height.
        smooth: False gives each frame's raw keypoints.
        precision: "int8" or "fp32" on the CPU, "fp16" or "fp32" in TensorRT. The first is the default.
        threads: CPU threads for the nets.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        engine: str = "auto",
        min_score: float = DEFAULT_MIN_SCORE,
        min_height: float | None = None,
        smooth: bool = True,
        precision: str | None = None,
        threads: int | None = None,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise PosestreamError(f"the lowest score is from 0 to 1, not {min_score}")
        if min_height is not None and not 1 <= min_height < math.inf:
            raise PosestreamError(f"the smallest height is at least 1 pixel, not {min_height}")
        loaded = load_model(model)
        self.engine = open_engine(loaded.graphs, engine, precision, threads)
        self._estimate = Estimator(self.engine.runners, loaded.priors, min_height)
        #: `clock.seconds` holds the last picture's time in each stage.
        self.clock = self._estimate.clock
        self._min_score, self._smooth, self._closed = max(min_score, 1e-6), smooth, False
        self._scan_interval = SCAN_INTERVAL if self.engine.name == "cpu" else 0
        self.reset()

    def reset(self) -> None:
        """Start on a new stream: forget everyone, and number ids and frames afresh."""
        self._tracks = Tracks(self._min_score)
        self._frames, self._time, self._scanned = 0, -math.inf, -math.inf
        self._shape: tuple[int, ...] = ()
        self._started = monotonic()

    def update(self, image: np.ndarray, time: float | None = None) -> Result:
        """Track the next frame: (height, width, 3) uint8 BGR, at `time` seconds (by default, now)."""
        image = self._begin(image)
        time = monotonic() - self._started if time is None else float(time)
        if not (math.isfinite(time) and time >= self._time):
            raise PosestreamError(f"time went from {self._time} to {time}; call reset() before a new stream")
        if image.shape != self._shape:
            self._tracks.clear()
            self._shape, self._scanned = image.shape, -math.inf
        scan = time - self._scanned >= self._scan_interval - 1e-3 or self._tracks.just_lost
        tracked = self._tracks.expect(time)
        self.clock.lap("tracking")
        found = self._estimate(image, tracked, scan, FOLLOWED_SHARE * self._min_score)
        result = _result(image, self._frames, time, *self._tracks.update(image, found, time, self._smooth))
        self._frames, self._time, self._scanned = self._frames + 1, time, time if scan else self._scanned
        self.clock.lap("tracking")
        return result

    def detect(self, image: np.ndarray) -> Result:
        """The people in a photo, best first. It has no bearing on the tracks, nor they on it."""
        image = self._begin(image)
        found = self._estimate(image, np.zeros((0, 4)), True, self._min_score)
        return _result(image, 0, 0.0, np.arange(1, len(found) + 1), found)

    def follow(self, source: Source) -> Generator[Result, None, None]:
        """Reset, and give a result for each of a source's frames."""
        self.reset()
        with closing(source.frames()) as frames:
            for frame in frames:
                try:
                    result = self.detect(frame.image) if source.photos else self.update(frame.image, frame.time)
                except InputError as error:
                    raise InputError(f"{frame.source}: {error}") from error
                yield replace(result, source=frame.source, frame=frame.index)

    def _begin(self, image: np.ndarray) -> np.ndarray:
        if self._closed:
            raise PosestreamError("this PoseTracker is closed")
        if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
            got = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise PosestreamError(f"a picture is a uint8 BGR array of shape (height, width, 3), not {got}")
        self.clock.start()
        return image if image.strides[1:] == (3, 1) and image.strides[0] > 0 else np.ascontiguousarray(image)

    def close(self) -> None:
        self._closed = True
        self.engine.close()

    def __enter__(self) -> "PoseTracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def track(source: str | os.PathLike[str], *, fps: float | None = None, **options: Any) -> Iterator[Result]:
    """A result for every frame of a video, or for every photo. `options` are `PoseTracker`'s.

    With `fps`, a folder of photos is one sequence at that rate.
    """
    opened = open_source(os.fspath(source), fps)
    with PoseTracker(**options) as tracker:
        yield from tracker.follow(opened)


def _result(image: np.ndarray, frame: int, time: float, ids: np.ndarray, poses: Poses) -> Result:
    joints, placed = poses.keypoints[..., :2], poses.keypoints[..., 2:] >= PLACED
    low = np.minimum(poses.boxes[:, :2], joints.min(1, initial=np.inf, where=placed))
    high = np.maximum(poses.boxes[:, 2:], joints.max(1, initial=-np.inf, where=placed))
    boxes = clip_boxes(np.hstack([low, high]), image.shape[1], image.shape[0])
    boxes[:, 2:] -= boxes[:, :2]
    return Result("", frame, time, image, ids, poses.scores, boxes, poses.keypoints)
