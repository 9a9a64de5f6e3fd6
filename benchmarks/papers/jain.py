"""Figure 6 of Jain 2014, on front-facing upper bodies from COCO; and `jain2014` beside the default model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from benchmarks.papers.tables import header, row
from engines.chains import MAPPED, SHOULDERS
from tracker import JOINTS, PoseTracker, track
from tracker.sources.photos import read_photo
from train.coco import read_coco
from train.jain2014.samples import face_the_camera, shoulder_widths

MOST_PEOPLE = 200
#: In pixels at the canonical scale.
RADII, TABLED = np.arange(21), (5, 10)
KINDS = ("shoulder", "elbow", "wrist")
WAYS = ("Convnets alone", "With the spatial model", "`--model jain2014`", "The default model")


def report(coco: Path, clip: Path, model: str, plot: Path) -> Iterator[str]:
    errors = _errors(coco, model)
    curves = {kind: _accuracies(errors[..., _both(kind)]) for kind in KINDS}
    _plot(curves, plot)
    yield header(f"{errors.shape[1]} people", *(f"{kind.title()}, {radius} px" for kind in KINDS for radius in TABLED))
    for index, way in enumerate(WAYS):
        yield row(way, *(curves[kind][index, radius] for kind in KINDS for radius in TABLED))
    yield from _agreement(clip, model)


def upper_bodies(coco: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Crops like FLIC's, with one face, at a scale and place that the detector is not told; and their joints."""
    random = np.random.default_rng(0)
    for image in read_coco(coco)[1]:
        for person in image.keypoints[
            face_the_camera(image.keypoints) & (shoulder_widths(image.keypoints) >= SHOULDERS)
        ]:
            size = shoulder_widths(person) / random.uniform(0.16, 0.28) * np.array([4 / 3, 1])
            corner = person[5:7, :2].mean(0) - size * (random.uniform(0.35, 0.65), random.uniform(0.3, 0.45))
            low, high = np.maximum(corner, 0).astype(int), np.minimum(corner + size, image.size).astype(int)
            inside = ((image.keypoints[..., :2] >= low) & (image.keypoints[..., :2] < high)).all(2)
            if (inside & (image.keypoints[..., 2] > 0))[:, 0].sum() == 1:
                joints = person - (*low, 0)
                joints[((joints[:, :2] < 0) | (joints[:, :2] >= high - low)).any(1), 2] = 0
                yield read_photo(image.path)[low[1] : high[1], low[0] : high[0]], joints


def _errors(coco: Path, model: str) -> np.ndarray:
    """(ways, people, 17) in canonical pixels; NaN where there is no label, and infinite where nobody was found."""
    errors = []
    with (
        PoseTracker("jain2014", engine="cpu", min_score=0.01) as jain,
        PoseTracker(model, engine="cpu", min_score=0.01) as default,
    ):
        recorder = jain.record_maps()
        for picture, truth in tqdm(list(islice(upper_bodies(coco), MOST_PEOPLE)), "upper bodies", disable=None):
            found = np.full((len(WAYS), len(JOINTS), 2), np.inf)
            for way, tracker in ((2, jain), (3, default)):
                for best in tracker.detect(picture).keypoints[:1]:
                    found[way] = best[:, :2]
            for stage in (0, 1):
                found[stage, MAPPED] = _most_likely([both[stage] for both in recorder.maps.chains], picture)
            distances = np.linalg.norm(found - truth[:, :2], axis=2) * SHOULDERS / shoulder_widths(truth)
            errors.append(np.where(truth[:, 2] > 0, distances, np.nan))
    return np.stack(errors, 1)


def _most_likely(scales: list[np.ndarray], picture: np.ndarray) -> np.ndarray:
    """As the paper takes them: each part's highest cell over all the scales. Maps are (7, h, w). Returns (7, 2)."""
    places = []
    for part, scale in enumerate(np.argmax([maps.max((1, 2)) for maps in scales], 0)):
        own = scales[scale][part]
        places.append((np.add(np.unravel_index(own.argmax(), own.shape), 0.5) * picture.shape[:2] / own.shape)[::-1])
    return np.array(places)


def _both(kind: str) -> list[int]:
    return [JOINTS.index(f"{side}_{kind}") for side in ("left", "right")]


def _accuracies(errors: np.ndarray) -> np.ndarray:
    """(ways, people, 2) -> (ways, radii) percentages."""
    return 100 * (errors[..., None] <= RADII).sum((1, 2)) / (~np.isnan(errors[0])).sum()


def _plot(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    for axes, (kind, ways) in zip(figure.subplots(1, len(curves), sharey=True), curves.items(), strict=True):
        lines = [axes.plot(RADII, way, style)[0] for way, style in zip(ways, ("--", "-", "-", ":"), strict=True)]
        axes.set(title=kind.title(), xlabel=f"radius, px (shoulders are {SHOULDERS} apart)", ylim=(0, 100))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("% within the radius")
    figure.legend(lines, [way.replace("`", "") for way in WAYS], loc="outside lower center", ncols=len(WAYS))
    figure.savefig(path, dpi=90)


def _agreement(clip: Path, model: str) -> Iterator[str]:
    pairs = list(zip(track(clip, model="jain2014", engine="cpu"), track(clip, model=model, engine="cpu"), strict=True))
    gaps = np.full((len(pairs), len(JOINTS)), np.inf)
    for gap, (ours, default) in zip(gaps, pairs, strict=True):
        if len(ours.ids) and len(default.ids):
            gap[:] = np.linalg.norm(ours.keypoints[ours.scores.argmax(), :, :2] - default.keypoints[0, :, :2], axis=1)
    yield header(clip.stem, "Frames with exactly one person", *(f"{kind.title()}s" for kind in KINDS))
    alone = f"{sum(len(ours.ids) == 1 for ours, _ in pairs)} of {len(pairs)}"
    yield row("Median px from the default model", alone, *(np.median(gaps[:, _both(kind)]) for kind in KINDS))
