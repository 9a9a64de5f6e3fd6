"""`--show-maps`: the nets' response maps before and after prior convolution, drawn beneath the overlay."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from engines.backend import Named, Operations, Program
from engines.chains import MAPPED
from engines.cpu.priors import sigmoid, softmax
from engines.geometry import STRIDE
from engines.pyramid import Pyramid
from tracker.overlay import colour_of

_PART_COLOURS = np.array([(255, 255, 255), (60, 60, 255), (60, 255, 60), (255, 140, 40)], np.float32)
_JOINT_COLOURS = np.array([colour_of(joint) for joint in range(17)], np.float32)
_CAPTIONS = [f"{net} maps {when} prior convolution" for net in ("scan", "joint") for when in ("before", "after")]


@dataclass(frozen=True)
class Maps:
    """Each net's maps are probabilities, stacked as before and after: (2, N, parts, h, w)."""

    pyramid: Pyramid | None = None
    parts: np.ndarray | None = None
    windows: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    joints: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))
    #: The whole-image detector's, at each scale: (2, 7, h, w).
    chains: tuple[np.ndarray, ...] = ()


class MapRecorder:
    """Stands between a program and the CPU's operations. `maps` holds the last scan, and the last frame's windows."""

    def __init__(self) -> None:
        self.maps = Maps()

    def watching(self, program: Program) -> Program:
        def watched(ops: Operations, frames: list[np.ndarray], boxes: list[np.ndarray]) -> Any:
            self._ops, self.maps = ops, Maps(self.maps.pyramid, self.maps.parts)
            return program(self, frames, boxes)

        return watched

    def __getattr__(self, operation: str) -> Any:
        return getattr(self._ops, operation)

    def draw_pyramid(self, frame: np.ndarray, pyramid: Pyramid) -> np.ndarray:
        self.maps = replace(self.maps, pyramid=pyramid)
        return self._ops.draw_pyramid(frame, pyramid)

    def filter_parts(self, logits: np.ndarray) -> np.ndarray:
        filtered = self._ops.filter_parts(logits)
        self.maps = replace(self.maps, parts=np.stack([sigmoid(logits), filtered]))
        return filtered

    def cut_windows(self, frames: list[np.ndarray], boxes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        windows, pixels = self._ops.cut_windows(frames, boxes)
        self.maps = replace(self.maps, windows=windows)
        return windows, pixels

    def filter_joints(self, logits: np.ndarray, presence: np.ndarray) -> np.ndarray:
        filtered = self._ops.filter_joints(logits, presence)
        in_view = sigmoid(presence[:, :-1, None, None])
        self.maps = replace(self.maps, joints=np.stack([softmax(logits, (2, 3)), filtered]) * in_view)
        return filtered

    def filter_chains(self, logits: np.ndarray) -> Named:
        maps = self._ops.filter_chains(logits)
        self.maps = replace(self.maps, chains=(*self.maps.chains, np.vstack([maps["beliefs"], maps["filtered"]])))
        return maps


def with_maps(overlay: np.ndarray, background: np.ndarray, maps: Maps) -> np.ndarray:
    """The overlay above panels of half its size, two for each net."""
    size = (overlay.shape[1] + 1) // 2, (overlay.shape[0] + 1) // 2
    dim = cv2.cvtColor(cv2.cvtColor(cv2.resize(background, size), cv2.COLOR_BGR2GRAY) // 3, cv2.COLOR_GRAY2BGR)
    panels = [dim.copy() for _ in _CAPTIONS]
    highest = np.max([both[1].max((1, 2), keepdims=True) for both in maps.chains], 0) if maps.chains else 0
    for stage in (0, 1):
        for both in maps.chains:  # filtered maps are logs, known up to a constant
            colours = _coloured(np.exp((both[1] - highest) / 3) if stage else both[0], _JOINT_COLOURS[MAPPED])
            _paint(panels[stage], colours, (0, 0), size[0] / colours.shape[1])
        if maps.pyramid and maps.parts is not None:
            colours = _coloured(maps.parts[stage, 0], _PART_COLOURS)
            for left, top, width, height in maps.pyramid.levels.tolist():
                level = colours[
                    top // STRIDE : -(-(top + height) // STRIDE), left // STRIDE : -(-(left + width) // STRIDE)
                ]
                _paint(panels[stage], level, (0, 0), STRIDE * size[0] / width)
        for joints, (left, top, scale) in zip(maps.joints[stage], maps.windows.tolist(), strict=True):
            colours = _coloured(np.sqrt(np.minimum(3 * joints, 1)), _JOINT_COLOURS)
            _paint(panels[2 + stage], colours, (left / 2, top / 2), STRIDE * scale / 2)
    for panel, caption in zip(panels, _CAPTIONS, strict=True):
        scale = min(size[0] / 800, 1.5)
        cv2.putText(panel, caption, (8, 8 + int(22 * scale)), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255))
    grid = np.vstack([np.hstack(panels[:2]), *([] if maps.chains else [np.hstack(panels[2:])])])
    return np.vstack([overlay, grid[:, : overlay.shape[1]]])


def _coloured(maps: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """(P, h, w) from 0 to 1 and (P, 3) -> (h, w, 3), each cell in the colour of its strongest part."""
    return (colours[maps.argmax(0)] * maps.max(0)[..., None]).astype(np.uint8)


def _paint(panel: np.ndarray, cells: np.ndarray, corner: tuple[float, float], cell_size: float) -> None:
    shift = (cell_size - 1) / 2
    matrix = np.array([[cell_size, 0, corner[0] + shift], [0, cell_size, corner[1] + shift]])
    np.maximum(panel, cv2.warpAffine(cells, matrix, panel.shape[1::-1]), out=panel)
