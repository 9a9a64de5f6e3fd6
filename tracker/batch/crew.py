"""Dealing videos out to a cluster's workers, and replacing those that are lost."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from engines.errors import PosestreamError, last_line
from tracker.batch.ledger import Job, Ledger
from tracker.batch.worker import Worker

log = logging.getLogger("posestream")

#: A video that takes down this many workers is given up; and so is the run, if each worker fails to start this often.
MOST_TRIES = 3
#: One worker cannot keep a GPU busy.
WORKERS_PER_GPU = 4


class Crew:
    """Workers that each hold a `PoseTracker` with `options`, whose model must have `checksums`."""

    def __init__(self, options: dict[str, Any], checksums: dict[str, str], size: int | None) -> None:
        resources, threads = ray.cluster_resources(), options["threads"]
        gpus = 0 if options["engine"] == "cpu" else int(resources.get("GPU", 0))
        room = max(int(resources.get("CPU", 0)) // threads, 1)
        self._size = size or (min(room, WORKERS_PER_GPU * gpus) if gpus else room)
        share = math.floor(1e4 / math.ceil(self._size / gpus)) / 1e4 if gpus else 0  # Ray counts in ten-thousandths
        self._hire, self._model = ray.remote(num_cpus=threads, num_gpus=share)(Worker).remote, (options, checksums)
        self._idle: list[Any] = []
        self._loading: dict[ray.ObjectRef, Any] = {}
        self._tracking: dict[ray.ObjectRef, tuple[Any, Job, Path]] = {}
        self._waiting, self._losses, self._failed_starts, self._engines = deque[Job](), Counter[Path](), 0, set[str]()

    def work_through(self, jobs: list[Job], ledger: Ledger, kind: str) -> Iterator[str | None]:
        """For each job as it ends, what went wrong with it, or None. `kind` goes before the name of an output."""
        self._waiting.extend(jobs)
        while left := len(self._waiting) + len(self._tracking):
            for _ in range(min(self._size, left) - len(self._idle) - len(self._loading) - len(self._tracking)):
                worker: Any = self._hire()
                self._loading[worker.load.remote(*self._model)] = worker
            while self._idle and self._waiting:
                worker, job = self._idle.pop(), self._waiting.popleft()
                draft = ledger.draft(job)
                self._tracking[worker.track.remote(job.video, f"{kind}{draft}")] = worker, job, draft
            (call,), _ = ray.wait([*self._loading, *self._tracking])
            if call in self._loading:
                self._loaded(call, self._loading.pop(call))
            else:
                yield from self._tracked(call, *self._tracking.pop(call), ledger)

    def _loaded(self, call: ray.ObjectRef, worker: Any) -> None:
        try:
            engine = ray.get(call)
        except RayTaskError as error:
            raise PosestreamError(last_line(error.cause)) from error
        except RayError as error:
            self._failed_starts += 1
            if self._failed_starts >= MOST_TRIES * self._size:
                raise PosestreamError(f"workers cannot start: {last_line(error)}") from error
            return
        self._idle.append(worker)
        if engine not in self._engines:
            log.info("Engine: %s", engine)
            self._engines.add(engine)

    def _tracked(self, call: ray.ObjectRef, worker: Any, job: Job, draft: Path, ledger: Ledger) -> Iterator[str | None]:
        try:
            ray.get(call)
        except RayTaskError as error:
            self._idle.append(worker)
            yield f"{job.video}: {last_line(error.cause).removeprefix(f'{job.video}: ')}"
        except RayError:
            self._losses[job.video] += 1
            if self._losses[job.video] == MOST_TRIES:
                yield f"{job.video}: {MOST_TRIES} workers were lost on it"
            else:
                log.warning("%s: its worker was lost; trying again", job.video)
                self._waiting.appendleft(job)
        else:
            self._idle.append(worker)
            ledger.commit(job, draft)
            yield None
