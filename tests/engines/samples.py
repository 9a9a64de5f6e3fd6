"""Seeded random inputs."""

import cv2
import numpy as np

from engines.poses import Poses


def random_picture(random, width, height):
    return cv2.resize(random.integers(0, 256, (height // 6, width // 6, 3), np.uint8), (width, height))


def random_boxes(random, count):
    corners = random.uniform(0, 100, (count, 2))
    return np.hstack([corners, corners + random.uniform(20, 80, (count, 2))])


def random_poses(random, count):
    poses = Poses.zeros(count)
    poses.boxes[:], poses.scores[:] = random_boxes(random, count), random.random(count)
    poses.keypoints[:] = random.random((count, 17, 3))
    low, high = poses.boxes[:, None, :2], poses.boxes[:, None, 2:]
    poses.keypoints[..., :2] = low + poses.keypoints[..., :2] * (high - low)
    return poses
