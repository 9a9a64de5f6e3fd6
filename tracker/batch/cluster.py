"""Starting or joining a Ray cluster, and dealing videos out to its workers."""

import logging
import math
import os
import secrets
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from engines.errors import PosestreamError, last_line
from tracker.batch.ledger import Job, Ledger
from tracker.batch.worker import Worker

log = logging.getLogger("posestream")

#: A video that takes down this many workers is given up.
MOST_TRIES = 3
#: One worker cannot keep a GPU busy.
WORKERS_PER_GPU = 4


@contextmanager
def private_ray() -> Iterator[None]:
    """A cluster that is started in here listens on loopback, wants a token, and contacts nobody. Import Ray in it."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Even with reporting and the dashboard off, that server asks the clouds' metadata addresses where it is.
    with patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def joined(address: str | None) -> Iterator[None]:
    """Without an address, a cluster of this machine alone, which lasts as long as the block."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    quiet: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
    with ExitStack() as stack:
        if not address:
            stack.enter_context(private_ray())
            parent = "/tmp" if os.name == "posix" else None  # a socket's path must be short
            folder = stack.enter_context(TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True))
            quiet |= {"include_dashboard": False, "_temp_dir": folder, "object_store_memory": 80 << 20}
        import ray

        try:
            ray.init(address or "local", **quiet)
        except Exception as error:
            raise PosestreamError(f"{address or 'Ray'}: no cluster to work on: {last_line(error)}") from error
        stack.callback(ray.shutdown)
        yield


def work_through(
    jobs: list[Job], ledger: Ledger, kind: str, options: dict[str, Any], checksums: dict[str, str], most: int | None
) -> Iterator[str | None]:
    """For each job as it ends, what went wrong with it, or None. `kind` goes before the name of an output."""
    import ray

    count, hire = _plan_workers(options, most)
    waiting, tries, idle = deque(jobs), Counter[Path](), list[Any]()
    busy: dict[Any, tuple[Any, Job | None, Path]] = {}  # a worker without a job is loading the model
    left, staff, failed_starts = len(jobs), 0, 0
    while left:
        while staff < min(count, left):
            worker, staff = hire(), staff + 1
            busy[worker.load.remote(options, checksums)] = worker, None, Path()
        while idle and waiting:
            worker, next_job = idle.pop(), waiting.popleft()
            draft = ledger.draft(next_job)
            busy[worker.track.remote(next_job.video, f"{kind}{draft}")] = worker, next_job, draft
        call = ray.wait(list(busy))[0][0]
        worker, job, draft = busy.pop(call)
        try:
            problem = ray.get(call)
            idle.append(worker)
        except ray.exceptions.RayError as error:
            staff, failed_starts = staff - 1, failed_starts + (job is None)
            if job is None and failed_starts >= MOST_TRIES * count:
                raise PosestreamError(f"workers cannot start: {last_line(error)}") from error
            if job is None:
                continue
            tries[job.video] += 1
            if tries[job.video] < MOST_TRIES:
                log.warning("%s: its worker was lost; trying again", job.video)
                waiting.appendleft(job)
                continue
            problem = f"{job.video}: {MOST_TRIES} workers were lost on it: {last_line(error)}"
        if job is None and problem:
            raise PosestreamError(problem)
        if job:
            if not problem:
                ledger.commit(job, draft)
            left -= 1
            yield problem


def _plan_workers(options: dict[str, Any], most: int | None) -> tuple[int, Callable[[], Any]]:
    """How many workers the cluster has room for, and the way to start one."""
    import ray

    resources = ray.cluster_resources()
    gpus = 0 if options["engine"] == "cpu" else int(resources.get("GPU", 0))
    room = max(int(resources.get("CPU", 0)) // options["threads"], 1)
    count = most or (min(room, WORKERS_PER_GPU * gpus) if gpus else room)
    share = math.floor(1e4 / math.ceil(count / gpus)) / 1e4 if gpus else 0
    return count, ray.remote(num_cpus=options["threads"], num_gpus=share)(Worker).remote
