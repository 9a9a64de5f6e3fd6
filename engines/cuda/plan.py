"""The backend operations on CUDA. `engines.backend` says what each does.

Calling one does no work: it allocates its outputs and adds its launches to `steps`, to be run for many frames.
"""

from dataclasses import dataclass, fields
from typing import Any, Protocol, cast

import numpy as np

from engines import chains
from engines.backend import CANDIDATES, MOST_PEAKS, SOURCES, Named, Priors, spans
from engines.cuda.driver import THREADS, Step, Stream
from engines.cuda.frames import describe
from engines.cuda.gpu import Argument, Gpu
from engines.device_arrays import DeviceArray
from engines.geometry import WINDOW
from engines.pictures import Picture
from engines.poses import Poses
from engines.pyramid import Pyramid
from engines.skeleton import COLOUR_REGIONS, JOINTS, LIMBS, RIVALS, SIGMAS


class Net(Protocol):
    def bind(self, inputs: Named, stream: Stream, captured: bool) -> tuple[Named, Step]: ...


@dataclass
class Found:
    boxes: DeviceArray
    count: DeviceArray


class Plan:
    def __init__(
        self, gpu: Gpu, stream: Stream, nets: dict[str, Net], priors: dict[str, Priors], captured: bool
    ) -> None:
        self._gpu, self._stream, self._nets, self._priors, self._captured = gpu, stream, nets, priors, captured
        self.steps: list[Step] = []
        self._in_use: list[Argument] = []
        #: The most slots that a frame of the last run needed.
        self.wanted = self.constant(np.zeros(1, int))
        self._launch("clear_count", 1, self.wanted)

    def constant(self, array: np.ndarray) -> DeviceArray:
        """A copy on the GPU, in the 32-bit types that the kernels use."""
        narrow = {"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype)
        return self._gpu.driver.copy_of(array.astype(narrow), self._stream)

    def _empty(self, *shape: int, dtype: Any = np.float32) -> DeviceArray:
        return self._gpu.driver.empty(shape, dtype)

    def _launch(self, kernel: str, threads: int, *arguments: Argument) -> None:
        self._in_use += arguments
        self.steps.append(self._gpu.launcher(kernel, threads, arguments, self._stream))

    def run(self, net: str, inputs: Named) -> Named:
        outputs, step = self._nets[net].bind(inputs, self._stream, self._captured)
        self._in_use += [*inputs.values(), *outputs.values()]
        self.steps.append(step)
        return outputs

    def draw_pyramid(self, frame: DeviceArray, pyramid: Pyramid) -> DeviceArray:
        canvas, source = self.constant(np.zeros((1, *pyramid.shape, 3), np.uint8)), frame
        for left, top, width, height in pyramid.levels.tolist():
            self._launch("draw_level", width * height, source, canvas, pyramid.shape[1], left, top, width, height)
            corner = canvas.address + top * canvas.strides[1] + left * canvas.strides[2]
            level = DeviceArray(corner, (height, width, 3), canvas.dtype, canvas.strides[1:], canvas)
            source = self.constant(describe(Picture((level,))))
        return canvas

    def convolve_priors(self, priors: Priors, logits: DeviceArray, beliefs: DeviceArray) -> DeviceArray:
        edges, vertical, horizontal, floor, weight, bias = (
            self.constant(getattr(priors, f.name)) for f in fields(Priors)
        )
        count, _, height, width = logits.shape
        spread, filtered = self._empty(count, *vertical.shape[:2], height, width), self._empty(*logits.shape)
        layout: list[Argument] = [*logits.shape, edges, *vertical.shape]
        self._launch("spread_beliefs", spread.size, beliefs, *layout, vertical, spread)
        self._launch(
            "gather_messages", filtered.size, spread, *layout, horizontal, floor, logits, weight, bias, filtered
        )
        return filtered

    def _sigmoid(self, logits: DeviceArray) -> DeviceArray:
        probabilities = self._empty(*logits.shape)
        self._launch("sigmoid_maps", logits.size, logits, logits.size, probabilities)
        return probabilities

    def _softmax(self, logits: DeviceArray, presence: DeviceArray | None) -> DeviceArray:
        probabilities = self._empty(*logits.shape)
        self._launch("softmax_maps", len(logits) * len(JOINTS) * THREADS, logits, presence, probabilities)
        return probabilities

    def filter_parts(self, logits: DeviceArray) -> DeviceArray:
        return self._sigmoid(self.convolve_priors(self._priors["scan"], logits, self._sigmoid(logits)))

    def filter_joints(self, logits: DeviceArray, presence: DeviceArray) -> DeviceArray:
        return self._softmax(self.convolve_priors(self._priors["part"], logits, self._softmax(logits, presence)), None)

    def find_boxes(self, parts: DeviceArray, extents: DeviceArray, pyramid: Pyramid, lowest: float) -> Found:
        cells, boxes = self.constant(pyramid.level_of_cell), self._empty(MOST_PEAKS, 4)
        peaks, count = self._list_peaks(parts, cells, lowest)
        levels = self.constant(np.hstack([pyramid.levels[:, :2], pyramid.scales]))
        self._launch(
            "rank_peaks", cells.size, parts, cells, *cells.shape, peaks, count, extents, levels, *pyramid.frame, boxes
        )
        return Found(boxes, count)

    def _list_peaks(self, maps: DeviceArray, cells: DeviceArray, lowest: float) -> tuple[DeviceArray, DeviceArray]:
        """The first map's peaks, and their count. `cells` is a pyramid's `level_of_cell`."""
        peaks, count = self._empty(cells.size, dtype=np.int32), self._empty(1, dtype=np.int32)
        self._launch("clear_count", 1, count)
        self._launch("list_peaks", cells.size, maps, cells, *cells.shape, float(lowest), peaks, count)
        return peaks, count

    def add_boxes(self, tracked: DeviceArray, found: Found, most_overlap: float) -> DeviceArray:
        boxes = self._empty(*tracked.shape)
        self._launch(
            "add_boxes", 1, tracked, len(tracked), found.boxes, found.count, float(most_overlap), boxes, self.wanted
        )
        return boxes

    def cut_windows(self, frames: list[DeviceArray], boxes: list[DeviceArray]) -> tuple[DeviceArray, DeviceArray]:
        count = sum(map(len, boxes))
        windows, pixels = self._empty(count, 3), self._empty(count, *WINDOW, 3, dtype=np.uint8)
        for frame, own, rows in zip(frames, boxes, spans(boxes), strict=True):
            self._launch("cut_windows", pixels[rows].size // 3, frame, own, len(own), windows[rows], pixels[rows])
        return windows, pixels

    def candidates(self, joints: DeviceArray, maps: Named) -> Named:
        rows, peaks = len(joints) * CANDIDATES, self._empty(len(joints), len(JOINTS), 2, 4)
        outputs = {name: self._empty(rows, size) for name, size in SOURCES.items()}
        outputs["keypoints"] = self._empty(rows, len(JOINTS), 3)
        evidence = (maps[name] for name in ("joints", "types", "presence", "box"))
        self._launch("top_peaks", len(joints) * len(JOINTS) * THREADS, joints, maps["offsets"], peaks)
        self._launch(
            "describe_candidates",
            rows * THREADS,
            peaks,
            *evidence,
            *map(self.constant, (LIMBS, RIVALS)),
            *outputs.values(),
        )
        return outputs

    def choose(
        self, keypoints: DeviceArray, verdict: Named, boxes: DeviceArray, windows: DeviceArray, frame: DeviceArray
    ) -> DeviceArray:
        poses, judged = self._empty(len(windows), Poses.WIDTH), (verdict["score"], verdict["residuals"])
        self._launch("choose_poses", len(windows) * THREADS, keypoints, *judged, boxes, windows, frame, poses)
        return poses

    def suppress_poses(self, poses: DeviceArray, lowest: float, most_alike: float) -> DeviceArray:
        slots = len(poses)
        similarities, kept = self._empty(slots, slots), self._empty(*poses.shape)
        self._launch("compare_poses", slots * slots, poses, slots, self.constant(SIGMAS), similarities)
        self._launch("suppress_poses", 1, poses, slots, similarities, float(lowest), float(most_alike), kept)
        return kept

    def boxes_of(self, poses: DeviceArray) -> DeviceArray:
        boxes = self._empty(len(poses), 4)
        self._launch("boxes_of", len(poses), poses, len(poses), boxes)
        return boxes

    def add_colours(self, frame: DeviceArray, poses: DeviceArray) -> DeviceArray:
        self._launch("add_colours", len(poses) * THREADS, frame, self.constant(COLOUR_REGIONS), poses)
        return poses

    def filter_chains(self, logits: DeviceArray) -> Named:
        priors, (height, width) = cast(chains.ChainPriors, self._priors["chain"]), logits.shape[2:]
        logs, beliefs = self._empty(*logits.shape), self._empty(*logits.shape)
        face = self.constant(chains.face_logs(priors, height, width))
        self._launch("chain_unaries", logits.size, logits, face.size, face, logs, beliefs)
        return {"beliefs": beliefs, "filtered": self.convolve_priors(priors, logs, beliefs)}

    def trace_bodies(self, maps: list[Named], scales: tuple[Pyramid, ...], lowest: float) -> DeviceArray:
        slots, steps = chains.FACES_PER_SCALE, chains.step_logs(cast(chains.ChainPriors, self._priors["chain"]))
        chain = self.constant(steps), steps.shape[1], *map(self.constant, (chains.MAPPED, chains.PARENTS, chains.SAYS))
        poses = self._empty(slots * len(scales), Poses.WIDTH)
        for index, (own, scale) in enumerate(zip(maps, scales, strict=True)):
            cells = self.constant(scale.level_of_cell)
            peaks = self._list_peaks(own["filtered"], cells, np.log(lowest))
            found = own["filtered"], own["beliefs"], *cells.shape, *peaks
            placed = chains.MARGIN, *scale.frame, slots, poses[slots * index :]
            self._launch("trace_bodies", cells.size, *found, *chain, *placed)
        return poses
