"""The backend operations on NumPy arrays. `engines.backend` says what each does."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

import cv2
import numpy as np

from engines.backend import Operations, Priors, Program
from engines.chains import ChainPriors
from engines.cpu import chains, colours, peaks, resample, rescoring, suppression
from engines.cpu.openvino_runner import import_openvino, open_runner
from engines.cpu.priors import convolve_priors, sigmoid, softmax
from engines.geometry import WINDOW, windows_around
from engines.pictures import Picture, as_picture
from engines.poses import Poses
from engines.pyramid import Pyramid
from engines.runner import Arrays, Graph, Runner
from engines.stopwatch import Stopwatch, timed

_SHIFT = 4  # strokes are placed to a sixteenth of a pixel


def open_runners(graphs: dict[str, Graph], threads: int) -> dict[str, Runner]:
    """The nets compile side by side. The scan net leaves half of the threads to the part net, which it runs beside."""
    shares = {"scan": max(threads // 2, 1), "rescorer": 1}
    import_openvino()
    with ThreadPoolExecutor() as pool:
        runners = pool.map(lambda net: open_runner(graphs[net], shares.get(net, threads)), graphs)
        return dict(zip(graphs, runners, strict=True))


class CpuBackend:
    driver = None

    def __init__(self, runners: dict[str, Runner], priors: dict[str, Priors]) -> None:
        self._runners, self._priors, self.clock = runners, priors, Stopwatch()
        self._background = ThreadPoolExecutor(1, "scan")

    def load(self, picture: object) -> Picture:
        loaded = as_picture(picture, None)
        if loaded.matrix is None:
            return loaded
        return Picture((colours.nv12_to_bgr(loaded.planes[0], loaded.planes[1], loaded.matrix),))

    def execute(
        self, program: Program, pictures: list[Picture], tracked: list[np.ndarray], repeats: bool
    ) -> list[Poses]:
        return program(self, [picture.planes[0] for picture in pictures], tracked)

    def in_background(self, job: Callable[[Operations], np.ndarray]) -> Future[np.ndarray]:
        """Start a job on another thread, with a clock of its own. Of the nets, it may use only the scan net."""

        def timed_job() -> np.ndarray:
            twin = CpuBackend(self._runners, self._priors)
            result = job(twin)
            self.clock.beside.append(twin.clock.seconds)
            return result

        return self._background.submit(timed_job)

    def thumbnail(self, picture: Picture) -> np.ndarray:
        return resample.thumbnail(picture.planes[0])

    def draw(self, picture: Picture, strokes: np.ndarray) -> np.ndarray:
        canvas = picture.planes[0].copy()
        ends = ((strokes[:, :4] - 0.5) * 2**_SHIFT).round().astype(int).tolist()
        for (x0, y0, x1, y1), (width, *colour) in zip(ends, strokes[:, 4:].tolist(), strict=True):
            cv2.line(canvas, (x0, y0), (x1, y1), colour, max(round(width) - 1, 1), cv2.LINE_AA, _SHIFT)
        return canvas

    def pinned(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.empty(shape, np.uint8)

    def close(self) -> None:
        self._background.shutdown()
        self._runners = {}

    def run(self, net: str, inputs: Arrays) -> Arrays:
        outputs = self._runners[net](inputs)
        self.clock.lap(f"{net} net")
        return outputs

    @timed("pyramid")
    def draw_pyramid(self, frame: np.ndarray, pyramid: Pyramid) -> np.ndarray:
        return resample.draw_pyramid(frame, pyramid)

    @timed("prior convolution")
    def filter_parts(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(convolve_priors(self._priors["scan"], logits, sigmoid(logits)))

    @timed("nms")
    def find_boxes(self, parts: np.ndarray, extents: np.ndarray, pyramid: Pyramid, lowest: float) -> np.ndarray:
        return peaks.find_boxes(parts[0, 0], extents[0], pyramid, lowest)

    @timed("nms")
    def add_boxes(self, tracked: np.ndarray, found: np.ndarray, most_overlap: float) -> np.ndarray:
        return suppression.add_boxes(tracked, found, most_overlap)

    def cut_windows(self, frames: list[np.ndarray], boxes: list[np.ndarray]) -> tuple[np.ndarray, resample.Windows]:
        windows = windows_around(np.concatenate(boxes))
        each = [frame for frame, own in zip(frames, boxes, strict=True) for _ in range(len(own))]
        return windows, resample.Windows(each, windows, WINDOW)

    @timed("prior convolution")
    def filter_joints(self, logits: np.ndarray, presence: np.ndarray) -> np.ndarray:
        beliefs = softmax(logits, (2, 3)) * sigmoid(presence[:, :-1, None, None])
        return softmax(convolve_priors(self._priors["part"], logits, beliefs), (2, 3))

    @timed("candidates")
    def candidates(self, joints: np.ndarray, maps: Arrays) -> Arrays:
        return rescoring.candidates(joints, maps)

    @timed("candidates")
    def choose(
        self, keypoints: np.ndarray, verdict: Arrays, boxes: np.ndarray, windows: np.ndarray, frame: np.ndarray
    ) -> Poses:
        return rescoring.choose(keypoints, verdict, boxes, windows, (frame.shape[1], frame.shape[0]))

    @timed("pose nms")
    def suppress_poses(self, poses: Poses, lowest: float, most_alike: float) -> Poses:
        return suppression.suppress_poses(poses, lowest, most_alike)

    def boxes_of(self, poses: Poses) -> np.ndarray:
        return poses.boxes

    @timed("tracking")
    def add_colours(self, frame: np.ndarray, poses: Poses) -> Poses:
        poses.colours[:] = colours.region_colours(frame, poses.keypoints)
        return poses

    @timed("prior convolution")
    def filter_chains(self, logits: np.ndarray) -> Arrays:
        return chains.filter_chains(cast(ChainPriors, self._priors["chain"]), logits)

    @timed("nms")
    def trace_bodies(self, maps: list[Arrays], scales: tuple[Pyramid, ...], lowest: float) -> Poses:
        priors = cast(ChainPriors, self._priors["chain"])
        found = [chains.trace_bodies(priors, *each, lowest).rows for each in zip(maps, scales, strict=True)]
        return Poses(np.concatenate(found))
