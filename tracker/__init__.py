"""posestream: multi-person pose tracking for video and photos."""

from engines.errors import PosestreamError
from engines.pictures import Nv12
from engines.skeleton import JOINTS
from tracker.following import track
from tracker.pose_tracker import PoseTracker
from tracker.result import Result

__all__ = ["JOINTS", "Nv12", "PoseTracker", "PosestreamError", "Result", "track"]
