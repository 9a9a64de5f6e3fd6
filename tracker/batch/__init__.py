"""`posestream batch`: an archive of videos, on a Ray cluster."""
