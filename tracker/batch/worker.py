"""What runs on the cluster: one copy of the model, and one video after another."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2

from engines.errors import PosestreamError
from tracker.model import load_model
from tracker.pose_tracker import PoseTracker
from tracker.run import Look, run
from tracker.sinks.plan import keeps_sound, plan_outputs
from tracker.sources import Reading
from tracker.sources.video import open_file


class Worker:
    def load(self, options: dict[str, Any], checksums: dict[str, str]) -> str:
        """Returns which engine runs, and why."""
        cv2.setNumThreads(options["threads"])
        if load_model(options["model"]).manifest["sha256"] != checksums:
            raise PosestreamError(f"{options['model']}: a node has another model under this name")
        self._tracker = PoseTracker(**options)
        return str(self._tracker.engine)

    def track(self, video: Path, output: str) -> None:
        source = open_file(video, Reading(sound=keeps_sound(output)))
        with closing(plan_outputs([output], [source], False)[0]) as planned:
            for _ in run(self._tracker, source, [planned], Look()):
                pass
