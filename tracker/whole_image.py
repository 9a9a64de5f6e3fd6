"""The second estimator, Jain 2014 as written: detectors slide over the whole picture at six scales."""

from dataclasses import dataclass

from engines.backend import Array, Named, Operations
from engines.pyramid import Pyramid

#: Poses more alike than this are one person, seen at two scales.
SAME_POSE = 0.1


@dataclass(frozen=True)
class WholeImage:
    """A backend program that gives the poses which score at least `lowest`, best first. It needs no boxes."""

    scales: tuple[Pyramid, ...]
    lowest: float

    def __call__(self, ops: Operations, frames: list[Array], boxes: list[Array]) -> list[Array]:
        return [ops.add_colours(frame, self._poses(ops, frame)) for frame in frames]

    def _poses(self, ops: Operations, frame: Array) -> Array:
        maps = [response_maps(ops, frame, scale) for scale in self.scales]
        return ops.suppress_poses(ops.trace_bodies(maps, self.scales, self.lowest), self.lowest, SAME_POSE)


def response_maps(ops: Operations, frame: Array, scale: Pyramid) -> Named:
    """The seven parts' maps at one scale, before and after the spatial model."""
    return ops.filter_chains(ops.run("detectors", {"canvas": ops.draw_pyramid(frame, scale)})["logits"])
