"""posestream: multi-person pose tracking for video and photos."""

from engines.errors import PosestreamError
from tracker.pose_tracker import PoseTracker, track
from tracker.poses import Result
from tracker.skeleton import JOINTS

__all__ = ["JOINTS", "PoseTracker", "PosestreamError", "Result", "track"]
