"""Where a model loses its AP: the gain if each kind of error, and it alone, were mended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from engines.geometry import areas
from engines.skeleton import BODY_SHARE_OF_BOX, MIRROR, keypoint_similarity
from tracker import PoseTracker
from tracker.sides import GROUPS
from tracker.sources.photos import read_photo
from train.coco import read_coco
from train.evaluate import keypoint_ap

#: A pose less like every person than this is nobody's.
FOUND = 0.2


@dataclass
class Scene:
    """N poses, and the M people of their picture."""

    joints: np.ndarray  # (N, 17, 2)
    scores: np.ndarray
    truth: np.ndarray  # (M, 17, 3)
    area: np.ndarray

    def similarities(self, joints: np.ndarray) -> np.ndarray:
        """(N, M)."""
        return keypoint_similarity(joints[:, None], self.truth[..., :2], self.area, self.truth[..., 2] > 0)

    def owners(self) -> np.ndarray:
        """Each pose's person, or -1. Better scores choose first, as in COCO's matching."""
        owners, free = np.full(len(self.scores), -1), self.similarities(self.joints)
        for pose in np.argsort(-self.scores):
            if free[pose].max(initial=0) >= FOUND:
                owners[pose] = free[pose].argmax()
                free[:, owners[pose]] = 0
        return owners


def drop_false(scene: Scene) -> Scene:
    real = scene.owners() >= 0
    return replace(scene, joints=scene.joints[real], scores=scene.scores[real])


def rank(scene: Scene) -> Scene:
    """Each real person's score becomes their keypoint similarity."""
    owners, scores = scene.owners(), scene.scores.copy()
    scores[owners >= 0] = scene.similarities(scene.joints)[owners >= 0, owners[owners >= 0]]
    return replace(scene, scores=scores)


def unswap(scene: Scene) -> Scene:
    owners, joints = scene.owners(), scene.joints.copy()
    real = np.flatnonzero(owners >= 0)
    for group in np.vstack([GROUPS.sum(0), GROUPS]):
        swapped = np.where(group[:, None], joints[:, MIRROR], joints)
        gains = scene.similarities(swapped) - scene.similarities(joints)
        better = real[gains[real, owners[real]] > 0]
        joints[better] = swapped[better]
    return replace(scene, joints=joints)


def place(scene: Scene) -> Scene:
    """This mends swaps too."""
    owners, joints = scene.owners(), scene.joints.copy()
    joints[owners >= 0] = scene.truth[owners[owners >= 0], :, :2]
    return replace(scene, joints=joints)


MENDS: dict[str, Callable[[Scene], Scene]] = {
    "Joints misplaced": place,
    "Of which left and right swapped": unswap,
    "Ranking": rank,
    "False people": drop_false,
}


@click.command(help=__doc__)
@click.argument("coco", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="fast")
def main(coco: Path, model: str) -> None:
    (document, images), scenes = read_coco(coco), {}
    with PoseTracker(model, engine="cpu", min_score=0.01) as tracker:
        for image in images:
            result, posed = tracker.detect(read_photo(image.path)), (image.keypoints[..., 2] > 0).any(1)
            area = BODY_SHARE_OF_BOX * areas(image.boxes[posed])
            scenes[image.id] = Scene(result.keypoints[..., :2], result.scores, image.keypoints[posed], area)

    def figures(mend: Callable[[Scene], Scene]) -> dict[str, float | None]:
        found = [
            {"image_id": image, "category_id": 1, "keypoints": list(np.insert(joints, 2, 1, 1).flat), "score": score}
            for image, scene in zip(scenes, map(mend, scenes.values()), strict=True)
            for joints, score in zip(scene.joints, scene.scores, strict=True)
        ]
        return keypoint_ap(document, found)

    plain = figures(lambda scene: scene)
    click.echo(f"{plain}\n\n| Error | AP lost |\n|---|---|")
    for name, mend in MENDS.items():
        click.echo(f"| {name} | {(figures(mend)['AP'] or 0) - (plain['AP'] or 0):.1f} |")
    # Were the missed people not in the labels, every recall would be higher in proportion, and so would AP.
    people, found = np.sum([(len(scene.truth), (scene.owners() >= 0).sum()) for scene in scenes.values()], 0)
    click.echo(f"| Missed people | {(plain['AP'] or 0) * (people / found - 1):.1f} |")


if __name__ == "__main__":
    main()
