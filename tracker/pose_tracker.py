"""The Python interface: pictures in, people out."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from time import monotonic

import numpy as np

from engines.backend import MOST_PEOPLE, Program
from engines.chains import plan_scales
from engines.choice import Engine, Request, open_engine
from engines.cpu.backend import CpuBackend
from engines.errors import InputError, PosestreamError
from engines.geometry import sizes
from engines.pictures import Picture
from engines.poses import Poses
from engines.pyramid import plan_pyramid, smallest_person
from tracker.changes import Cuts
from tracker.estimator import Estimate
from tracker.model import DEFAULT_MODEL, JAIN2014, NETS, load_model
from tracker.overlay import strokes
from tracker.response_maps import MapRecorder
from tracker.result import DEFAULT_MIN_SCORE, PLACED, Result, result_of
from tracker.scanning import Scanner
from tracker.sources import Frame, Source
from tracker.tracks import Tracks
from tracker.whole_image import WholeImage

#: A track lives on, unreported, while it scores this share of `min_score`.
FOLLOWED_SHARE = 0.8
#: A track whose box is under this share of the smallest height has shrunk onto a speck, or walked out of range.
SHRUNKEN = 0.6
#: A lone hand or foot is not a person.
FEWEST_JOINTS = 3
#: With `max_people`, a frame gets this many windows more than that, for newcomers and false alarms.
SPARE_WINDOWS = 3
_NO_BOXES = Poses.zeros(0).boxes


def load_engine(
    model: str | Path = DEFAULT_MODEL,
    engine: str = "auto",
    precision: str | None = None,
    threads: int | None = None,
    driver: str = "cuda-bindings",
) -> Engine:
    """One copy of a model, which trackers on several threads may share."""
    loaded = load_model(model)
    return open_engine(engine, Request(loaded.graphs, loaded.priors, precision, threads, driver))


class PoseTracker:
    """Finds and follows the people in one stream of pictures at a time. Use each from one thread.

    A picture is a uint8 BGR array of shape (height, width, 3), or an `Nv12`. With the TensorRT engine
    it may already be on the GPU (DLPack or `__cuda_array_interface__`), and is then read in place.

    Args:
        model: a bundled model's name, or a model folder.
        engine: "auto", "tensorrt" or "cpu".
        min_score: people who score less, from 0 to 1, are not reported. Lower finds more, and more that are false.
        min_height: how small a person to look for, in pixels. The default is a tenth of the picture's height.
        max_people: the most people to track, which bounds a frame's cost. Those already tracked come first.
        smooth: False gives each frame's raw keypoints.
        precision: "int8" or "fp32" on the CPU, "fp16" or "fp32" in TensorRT. The first is the default.
        threads: CPU threads for the nets. The default is one for each core, up to four.
        driver: "cuda-bindings" or "pycuda".
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        *,
        engine: str | Engine = "auto",
        min_score: float = DEFAULT_MIN_SCORE,
        min_height: float | None = None,
        max_people: int = MOST_PEOPLE,
        smooth: bool = True,
        precision: str | None = None,
        threads: int | None = None,
        driver: str = "cuda-bindings",
    ) -> None:
        if not 0 <= min_score <= 1:
            raise PosestreamError(f"the lowest score is from 0 to 1, not {min_score}")
        if min_height is not None and not 1 <= min_height < math.inf:
            raise PosestreamError(f"the smallest height is at least 1 pixel, not {min_height}")
        if not 1 <= max_people <= MOST_PEOPLE:
            raise PosestreamError(f"the most people is from 1 to {MOST_PEOPLE}, not {max_people}")
        self._owns_engine = isinstance(engine, str)
        if isinstance(engine, str):
            engine = load_engine(model, engine, precision, threads, driver)
        self.engine, self._backend, self._closed = engine, engine.backend, False
        #: `clock.seconds` holds the last picture's time in each stage.
        self.clock = self._backend.clock
        self._min_score, self._min_height, self._smooth = max(min_score, 1e-4), min_height, smooth
        self._max_people, self._whole_image = max_people, engine.nets == NETS[JAIN2014]
        #: Set this to make the CPU do as a GPU always does.
        self.scans_every_frame = False
        self._recorder: MapRecorder | None = None
        self.reset()

    def reset(self) -> None:
        """Start on a new stream: forget everyone, and number ids and frames afresh."""
        self._tracks, self._cuts = Tracks(self._min_score, self._max_people), Cuts()
        self._scanner = self._new_scanner()
        self._frames, self._time, self._size, self._started = 0, -math.inf, (0, 0), monotonic()

    def update(self, image: object, time: float | None = None) -> Result:
        """Track the next frame, taken at `time` seconds (by default, now)."""
        time = monotonic() - self._started if time is None else float(time)
        if not (math.isfinite(time) and time >= self._time):
            raise PosestreamError(f"time must not go back, as from {self._time} to {time}; reset() starts a new stream")
        picture = self._begin(image)
        thumbnail, last_scene = self._backend.thumbnail(picture), self._cuts.scene
        if self._cuts.is_cut(thumbnail) and picture.size == self._size:
            self._tracks.change_scene(last_scene, self._cuts.scene)
            self._scanner = self._new_scanner()
        elif picture.size != self._size:
            self._forget()
            self._size = picture.size
        tracked = self._tracks.expect(time)
        self.clock.lap("tracking")
        scans, boxes = self._search(picture, thumbnail, tracked, time)
        found = self._estimate(picture, scans, boxes, photo=False)
        least_size = 0 if self._whole_image else SHRUNKEN * smallest_person(picture.size[1], self._min_height)
        found = self._plausible(found, least_size)
        result = result_of(*self._tracks.update(found, time, self._smooth), picture.size, self._frames, time)
        self._frames, self._time = self._frames + 1, time
        self.clock.lap("tracking")
        return result

    def _search(
        self, picture: Picture, thumbnail: np.ndarray, boxes: np.ndarray, time: float
    ) -> tuple[bool, np.ndarray]:
        """Whether the estimator must scan this frame, and the boxes to look in."""
        scanner, step, has_room = self._scanner, time - self._time, not self._tracks.is_full
        if scanner is None or self.scans_every_frame:
            return has_room, boxes
        boxes = scanner.collect(boxes, time, step)
        if has_room and scanner.is_due(picture, thumbnail, boxes, time, self._tracks.lost):
            self._tracks.lost = False
            if not scanner.begin(picture, thumbnail, time, math.inf if self._recorder else step):
                if self._recorder:
                    return True, boxes
                boxes = scanner.at_once(picture, boxes)
        return False, boxes[: self._max_people + SPARE_WINDOWS]

    def detect(self, image: object) -> Result:
        """The people in a photo, best first. It has no bearing on the tracks, nor they on it."""
        return self._detect(self._begin(image), True, _NO_BOXES)

    def _detect(self, picture: Picture, scans: bool, boxes: np.ndarray) -> Result:
        found = self._estimate(picture, scans, boxes, photo=True)
        best = Poses(self._plausible(found, 0).rows[: self._max_people])
        return result_of(np.arange(1, len(best) + 1), best, picture.size, 0, 0.0)

    def draw(self, image: object, result: Result | None) -> np.ndarray:
        """A BGR copy of the picture, with the result's skeletons on it."""
        return self._backend.draw(self._backend.load(image), np.zeros((0, 8)) if result is None else strokes(result))

    def pinned(self, *shape: int) -> np.ndarray:
        """An empty uint8 array to put frames in. A GPU reads it faster than ordinary memory."""
        return self._backend.pinned(shape)

    def follow(self, source: Source) -> Generator[tuple[Result, Frame], None, None]:
        """Reset, and give each of a source's frames with its result."""
        self.reset()
        dropped = source.health.dropped
        scanner = self._new_scanner(self._min_score) if source.photos and not self._recorder else None
        with closing(source.frames(self._backend)) as frames:
            for frame, scan in scanner.ahead_of(frames) if scanner else zip(frames, repeat(None)):
                if frame.cut:
                    self._forget()
                if self._scanner and source.health.dropped > dropped:
                    self._scanner.overloaded, dropped = True, source.health.dropped
                try:
                    if scanner and scan:
                        result = self._detect(self._begin(frame.picture), False, scanner.boxes(scan, _NO_BOXES))
                    else:
                        result = self.detect(frame.picture) if source.photos else self.update(frame.picture, frame.time)
                except InputError as error:
                    raise InputError(f"{frame.source}: {error}") from error
                yield replace(result, source=frame.source, frame=frame.index, utc=frame.utc), frame

    def record_maps(self) -> MapRecorder:
        """From now on, keep each picture's response maps."""
        if self._backend.driver:
            raise PosestreamError("--show-maps needs the cpu engine, as the GPU's maps never leave it")
        self._recorder = MapRecorder()
        return self._recorder

    def _plausible(self, found: Poses, least_size: float) -> Poses:
        joints = (found.keypoints[..., 2] >= min(PLACED, self._min_score)).sum(1)
        return Poses(found.rows[(joints >= FEWEST_JOINTS) & (sizes(found.boxes).max(1) >= least_size)])

    def _new_scanner(self, lowest: float | None = None) -> Scanner | None:
        if self._whole_image or not isinstance(self._backend, CpuBackend):
            return None
        return Scanner(self._backend, self._min_height, lowest or FOLLOWED_SHARE * self._min_score)

    def _forget(self) -> None:
        self._tracks.clear()
        self._scanner = self._new_scanner()

    def _estimate(self, picture: Picture, scans: bool, boxes: np.ndarray, photo: bool) -> Poses:
        program: Program
        lowest = self._min_score * (1 if photo else FOLLOWED_SHARE)
        if self._whole_image:
            program = WholeImage(plan_scales(*picture.size, self._min_height), lowest)
        elif scans or len(boxes) or self._recorder:
            program = Estimate(plan_pyramid(*picture.size, self._min_height) if scans else None, lowest, photo)
        else:
            return Poses.zeros(0)
        watched = self._recorder.watching(program) if self._recorder else program
        return self.engine.batcher.execute(watched, picture, boxes, not photo)

    def _begin(self, image: object) -> Picture:
        if self._closed:
            raise PosestreamError("this PoseTracker is closed")
        self.clock.start()
        picture = self._backend.load(image)
        self.clock.lap("loading")
        return picture

    def close(self) -> None:
        self._closed = True
        if self._owns_engine:
            self._backend.close()

    def __enter__(self) -> "PoseTracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
