"""The priors of section 3.2: smoothed histograms, which are not trained further."""

import cv2
import numpy as np

from engines.chains import CELL, MAPPED, PARENTS, SHOULDERS, ChainPriors
from engines.skeleton import MIRROR
from train.jain2014.samples import frontal_people, shoulder_widths
from train.priors import factorise, smoothed_histogram, steps_between
from train.shards import Shards

#: In cells.
RADIUS = 12
RANK = 4
#: Only keeps the logs finite.
FLOOR = 1e-6
FACE_BINS = 16


def chain_priors(data: Shards) -> ChainPriors:
    """Each part has a prior given each neighbour; but the face takes nothing from the shoulders (equation 3)."""
    people = frontal_people(data)
    joints = data.keypoints[people]
    face = face_histogram(joints[:, 0, :2] / data.sizes[data.image_of[people]])
    joints[..., :2] *= SHOULDERS / CELL / shoulder_widths(joints)[:, None, None]
    parts = np.concatenate([joints, joints[:, MIRROR] * (-1, 1, 1)])[:, MAPPED]
    down = np.column_stack([np.arange(len(MAPPED)), PARENTS])[1:]
    edges = np.concatenate([down, down[down[:, 1] > 0, ::-1]])
    factors = [factorise(smoothed_histogram(steps_between(parts, *edge), RADIUS), RANK) for edge in edges]
    vertical, horizontal = np.array(factors, np.float32).swapaxes(0, 1)
    ones = np.ones(len(MAPPED), np.float32)
    return ChainPriors(edges, vertical, horizontal, np.full(len(edges), FLOOR, np.float32), ones, 0 * ones, face)


def face_histogram(places: np.ndarray) -> np.ndarray:
    """The global prior of figure 5. (M, 2) shares of the picture's width and height -> (G, G)."""
    counts = np.histogram2d(places[:, 1], places[:, 0], FACE_BINS, ((0, 1), (0, 1)))[0]
    smoothed = cv2.GaussianBlur(counts + counts[:, ::-1] + 1, (0, 0), 1.5)
    return (smoothed / smoothed.max()).astype(np.float32)
