"""From frames and the boxes of their live tracks to poses. The order of the stages is written here, once."""

from dataclasses import dataclass

from engines.backend import CANDIDATES, SOURCES, Array, Named, Operations, spans
from engines.poses import Poses
from engines.pyramid import Pyramid

#: Boxes that overlap more than this are one person, seen from two cells or two levels.
SAME_BOX = 0.55
#: Poses more alike than this are one person.
SAME_POSE = 0.4


def scan_gate(lowest: float) -> float:
    """The scan score that a box needs, for poses that score `lowest`. Lower costs windows and gains no AP."""
    return 0.55 * lowest**0.2


@dataclass(frozen=True)
class Estimate:
    """A backend program that gives the poses which score at least `lowest`, best first."""

    #: Where to scan for new people; None looks only in the tracked boxes.
    pyramid: Pyramid | None
    lowest: float
    #: Whether to look again through a window centred on each pose. In video, the next frame does that.
    second_look: bool = False

    def __call__(self, ops: Operations, frames: list[Array], boxes: list[Array]) -> list[Array]:
        if pyramid := self.pyramid:
            gate = scan_gate(self.lowest)
            boxes = [scan(ops, frame, pyramid, gate, own) for frame, own in zip(frames, boxes, strict=True)]
        if self.second_look:
            boxes = list(map(ops.boxes_of, look(ops, frames, boxes, self.lowest / 2)))
        return list(map(ops.add_colours, frames, look(ops, frames, boxes, self.lowest)))


def scan(ops: Operations, frame: Array, pyramid: Pyramid, lowest: float, tracked: Array) -> Array:
    """The tracked boxes, and the new ones that are left after NMS."""
    return ops.add_boxes(tracked, propose(ops, ops.draw_pyramid(frame, pyramid), pyramid, lowest), SAME_BOX)


def propose(ops: Operations, canvas: Array, pyramid: Pyramid, lowest: float) -> Array:
    """The sliding-window scan and prior convolution (Jain 2014): boxes that may hold someone, best first."""
    maps = ops.run("scan", {"canvas": canvas})
    return ops.find_boxes(ops.filter_parts(maps["parts"]), maps["extents"], pyramid, lowest)


def describe(ops: Operations, frames: list[Array], boxes: list[Array]) -> tuple[Array, Named, Named]:
    """The part net and prior convolution, in one batch: each box's window, the net's outputs, and candidate poses."""
    windows, pixels = ops.cut_windows(frames, boxes)
    maps = ops.run("part", {"windows": pixels})
    return windows, maps, ops.candidates(ops.filter_joints(maps["joints"], maps["presence"]), maps)


def look(ops: Operations, frames: list[Array], boxes: list[Array], lowest: float) -> list[Array]:
    """Describe each box, rescore its candidates (Ouyang 2014), and keep each person's best pose."""
    if not any(map(len, boxes)):
        return [Poses.zeros(0) for _ in frames]
    windows, maps, candidates = describe(ops, frames, boxes)
    verdict, found = ops.run("rescorer", {name: candidates[name] for name in SOURCES}), []
    for frame, own, tried in zip(frames, spans(boxes), spans(boxes, CANDIDATES), strict=True):
        judged = {name: array[tried] for name, array in verdict.items()}
        poses = ops.choose(candidates["keypoints"][tried], judged, maps["box"][own], windows[own], frame)
        found.append(ops.suppress_poses(poses, lowest, SAME_POSE))
    return found
