"""The 17 COCO joints, and the trees of parts that the spatial models use."""

import numpy as np

JOINTS = (
    "nose", "left_eye", "right_eye", "left_ear", "right_ear",
    "left_shoulder", "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist",
    "left_hip", "right_hip", "left_knee", "right_knee", "left_ankle", "right_ankle",
)  # fmt: skip

#: COCO's per-joint labelling noise, as a share of the square root of the person's area.
SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000

#: Each joint's index in a mirrored picture.
MIRROR = np.array(
    [
        JOINTS.index(name.replace("left", "right") if "left" in name else name.replace("right", "left"))
        for name in JOINTS
    ]
)

#: For elbows, wrists, knees and ankles, the joint on the other side; for the rest, the joint itself.
RIVALS = np.array(
    [MIRROR[i] if name.endswith(("elbow", "wrist", "knee", "ankle")) else i for i, name in enumerate(JOINTS)]
)

#: (joint, parent) pairs of the kinematic tree rooted at the nose.
LIMBS = np.array(
    [
        (1, 0), (2, 0), (3, 1), (4, 2), (5, 0), (6, 0), (7, 5), (8, 6), (9, 7), (10, 8),
        (11, 5), (12, 6), (13, 11), (14, 12), (15, 13), (16, 14),
    ]
)  # fmt: skip

#: Limb directions are clustered into this many mixture types.
MIXTURE_TYPES = 4

#: The scan net's parts after the body centre (part 0), each the mean of some joints.
COARSE_PARTS = {"face": (0, 1, 2, 3, 4), "shoulders": (5, 6), "hips": (11, 12)}

#: The regions whose colours tell people apart: torso, face and thighs, each between four joints.
COLOUR_REGIONS = np.array([(5, 6, 11, 12), (3, 4, 1, 2), (11, 11, 13, 13), (12, 12, 14, 14)])

#: The share of a person's box that the body covers, on average.
BODY_SHARE_OF_BOX = 0.53


def keypoint_similarity(first: np.ndarray, second: np.ndarray, area: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """COCO's object keypoint similarity, from 0 to 1.

    first, second: (..., 17, 2); area: (...); weights: (..., 17). All broadcast. Returns (...).
    """
    delta = first - second
    squared = delta[..., 0] ** 2 + delta[..., 1] ** 2
    agreement = np.exp(-squared / (8 * SIGMAS**2 * (area[..., None] + 1e-6)))
    return (agreement * weights).sum(-1) / (weights.sum(-1) + 1e-9)
