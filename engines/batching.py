"""One backend for several threads. Frames that come while it is busy make the next batch, so none waits for another."""

from collections import defaultdict
from concurrent.futures import Future
from itertools import chain
from threading import Condition
from typing import NamedTuple

import numpy as np

from engines.backend import Backend, Program
from engines.pictures import Picture
from engines.poses import Poses


class _Job(NamedTuple):
    picture: Picture
    tracked: np.ndarray
    poses: Future[Poses]


class Batcher:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._changed, self._busy = backend, Condition(), False
        self._waiting: dict[tuple[Program, bool], list[_Job]] = defaultdict(list)

    def execute(self, program: Program, picture: Picture, tracked: np.ndarray, repeats: bool) -> Poses:
        """As the backend's, for one frame. The thread that finds the backend free runs everything that waits."""
        job = _Job(picture, tracked, Future())
        with self._changed:
            self._waiting[program, repeats].append(job)
            self._changed.wait_for(lambda: job.poses.done() or not self._busy)
            if job.poses.done():
                return job.poses.result()
            batches, self._waiting, self._busy = self._waiting, defaultdict(list), True
        try:
            for kind, jobs in batches.items():
                self._run(*kind, jobs)
        finally:
            for other in chain(*batches.values()):
                other.poses.cancel()  # any that Ctrl-C has left undone
            with self._changed:
                self._busy = False
                self._changed.notify_all()
        return job.poses.result()

    def _run(self, program: Program, repeats: bool, jobs: list[_Job]) -> None:
        try:
            found = self._backend.execute(
                program, [job.picture for job in jobs], [job.tracked for job in jobs], repeats
            )
        except Exception as error:
            for job in jobs:
                job.poses.set_exception(error)
        else:
            for job, poses in zip(jobs, found, strict=True):
                job.poses.set_result(poses)
