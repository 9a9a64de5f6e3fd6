"""Running a program on the GPU: a frame goes up once, and only its poses and a thumbnail come back."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np

from engines.backend import MOST_PEOPLE, Priors, Program
from engines.cuda.driver import THREADS, Driver, Step, Stream
from engines.cuda.frames import FRAME, BufferPool, describe
from engines.cuda.gpu import Gpu
from engines.cuda.plan import Net, Plan
from engines.errors import PosestreamError
from engines.geometry import THUMBNAIL
from engines.pictures import Picture, as_picture
from engines.poses import Poses
from engines.stopwatch import Stopwatch

log = logging.getLogger("posestream")

#: Slots for each frame of a batch. Each size has its own buffers and graph.
SLOTS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MOST_PEOPLE)
#: Slots kept free for newcomers.
SPARE_SLOTS = 2
#: The most recently used batches are kept.
KEPT_BATCHES = 16
_TILE = (8, 16)  # the overlay kernel's


def slots_for(people: int) -> int:
    return next((slots for slots in SLOTS if slots >= people), MOST_PEOPLE)


class _Kind(NamedTuple):
    program: Program
    frames: int
    slots: int
    repeats: bool


class _Batch:
    """One program for so many frames with so many slots each, between pinned buffers."""

    def __init__(self, driver: Driver, stream: Stream, plan: Plan, kind: _Kind, capture: bool) -> None:
        self._driver, self._stream, self._capture = driver, stream, capture
        frames, tracked = driver.empty((kind.frames,), FRAME), driver.empty((kind.frames * kind.slots, 4))
        self._buffers = plan, frames, tracked  # the steps know them only by address
        each = range(kind.frames)
        poses = kind.program(
            plan, [frames[i : i + 1] for i in each], [tracked[i * kind.slots : (i + 1) * kind.slots] for i in each]
        )
        self._frames, self._tracked, self._wanted, *self._poses = (
            driver.pinned(array.size * array.dtype.itemsize).view(array.dtype)
            for array in (frames, tracked, plan.wanted, *poses)
        )
        outputs = zip((plan.wanted, *poses), (self._wanted, *self._poses), strict=True)
        steps: list[Step] = [
            partial(driver.upload, self._frames, frames.address, stream),
            partial(driver.upload, self._tracked, tracked.address, stream),
            *plan.steps,
            *(partial(driver.download, array.address, host, stream) for array, host in outputs),
        ]
        self._run: Step = partial(_in_turn, steps)

    def __call__(self, pictures: list[Picture], tracked: list[np.ndarray]) -> tuple[list[Poses], int]:
        """Each frame's poses, and the most slots that one needs. With too few, the poses are incomplete."""
        self._frames[:], self._tracked[:] = np.concatenate([describe(picture) for picture in pictures]), 0
        for slots, boxes in zip(self._tracked.reshape(len(pictures), -1, 4), tracked, strict=True):
            slots[: len(boxes)] = boxes
        self._run()
        self._driver.synchronise(self._stream)
        if self._capture:  # TensorRT finishes setting itself up in its first run, which cannot be captured
            self._capture = False
            try:
                self._run = self._driver.as_one(self._run, self._stream)
            except PosestreamError as error:
                log.warning("Running without a CUDA graph, which is slower: %s", error)
        found = (Poses(rows.reshape(-1, Poses.WIDTH)) for rows in self._poses)
        return [Poses(poses.rows[poses.scores > 0].astype(float)) for poses in found], int(self._wanted[0])


def _in_turn(steps: list[Step]) -> None:
    for step in steps:
        step()


class CudaBackend:
    def __init__(self, gpu: Gpu, nets: dict[str, Net], priors: dict[str, Priors], graphs: bool = True) -> None:
        self._gpu, self._nets, self._priors, self._graphs = gpu, nets, priors, graphs
        self.driver, self.clock, self._buffers = gpu.driver, Stopwatch(), BufferPool(gpu.driver)
        self._batches: dict[_Kind, _Batch] = {}
        self._last_wanted = 0
        with self.driver.current():
            # Apart, so that the next frame goes up and the last is drawn while this one is tracked.
            self._compute, self._uploads, self._drawing = (self.driver.stream() for _ in range(3))

    def load(self, picture: object) -> Picture:
        with self.driver.current():
            loaded = as_picture(picture, self._uploads.handle)
            if loaded is picture:
                return loaded
            planes = loaded.planes
            if loaded.on_gpu:
                for handle in {plane.pending for plane in planes} - {None}:
                    self.driver.wait_for(handle)
            else:
                planes = tuple(self._buffers.upload(plane, self._uploads) for plane in planes)
            self.driver.synchronise(self._uploads)
            return Picture(planes, loaded.matrix)

    def execute(
        self, program: Program, pictures: list[Picture], tracked: list[np.ndarray], repeats: bool
    ) -> list[Poses]:
        found: list[Poses] = []
        slots, wanted = slots_for(max(max(map(len, tracked)) + SPARE_SLOTS, self._last_wanted)), 0
        with self.driver.current():
            while len(found) < len(pictures):
                # Frames go a power of two at a time, so that there are few graphs.
                count = 1 << min(len(pictures) - len(found), MOST_PEOPLE // slots).bit_length() - 1
                taken = slice(len(found), len(found) + count)
                poses, needed = self._batch(_Kind(program, count, slots, repeats))(pictures[taken], tracked[taken])
                wanted = max(wanted, needed)
                if slots_for(needed) > slots:
                    slots = slots_for(needed)
                else:
                    found += poses
        self._last_wanted = wanted
        self.clock.lap("gpu")
        return found

    def _batch(self, kind: _Kind) -> _Batch:
        batch = self._batches.pop(kind, None)
        if batch is None:
            if len(self._batches) >= KEPT_BATCHES:
                del self._batches[next(iter(self._batches))]
            plan = Plan(self._gpu, self._compute, self._nets, self._priors, kind.repeats)
            batch = _Batch(self.driver, self._compute, plan, kind, kind.repeats and self._graphs)
        self._batches[kind] = batch
        return batch

    def thumbnail(self, picture: Picture) -> np.ndarray:
        (height, width), stream, described = THUMBNAIL, self._uploads, describe(picture)
        with self.driver.current():
            frame = self._buffers.upload(described, stream)
            pixels = self._buffers.empty((height, width, 3), np.dtype(np.uint8))
            self._gpu.launcher("thumbnail", height * width, (frame, width, height, pixels), stream)()
            return self.driver.to_host(pixels, stream)

    def draw(self, picture: Picture, strokes: np.ndarray) -> np.ndarray:
        (width, height), stream = picture.size, self._drawing
        inputs = describe(picture), np.ascontiguousarray(strokes, np.float32)
        with self.driver.current():
            frame, lines = (self._buffers.upload(array, stream) for array in inputs)
            drawn = self._buffers.empty((height, width, 3), np.dtype(np.uint8))
            tiles = -(-height // _TILE[0]) * -(-width // _TILE[1])
            self._gpu.launcher("draw_strokes", tiles * THREADS, (frame, lines, len(strokes), drawn), stream)()
            return self.driver.to_host(drawn, stream)

    def pinned(self, shape: tuple[int, ...]) -> np.ndarray:
        with self.driver.current():
            return self.driver.pinned(int(np.prod(shape))).reshape(shape)

    def close(self) -> None:
        with self.driver.current():
            self._batches, self._nets, self._buffers = {}, {}, BufferPool(self.driver)
