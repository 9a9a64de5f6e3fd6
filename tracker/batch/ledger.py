"""Where each video's result goes, and whether the one that is there is up to date.

Beside the results, a stamp for each says which video it is of and how it was made. Only the command itself puts a
result in place, and only a whole one, so a worker that dies or runs twice does no harm.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from engines.errors import PosestreamError
from tracker.sources.video import RECORDED_ENDINGS

OWN_FOLDER = ".posestream"


@dataclass(frozen=True)
class Job:
    video: Path
    #: Its result, from the output folder.
    name: Path
    #: Everything on which the result depends.
    making: dict[str, Any]


def find_videos(inputs: list[Path], out: Path) -> dict[Path, Path]:
    """Each video's real path, and its name: the file's own, or its path from the folder that was given."""
    found: dict[Path, Path] = {}
    for given in inputs:
        for file in sorted(given.rglob("*")) if given.is_dir() else []:
            name = file.relative_to(given)
            hidden = any(part.startswith(".") for part in name.parts)
            is_result = out in file.resolve().parents and _stamp_file(out, file.resolve().relative_to(out)).exists()
            if file.suffix.lower() in RECORDED_ENDINGS and not (hidden or is_result or file.is_dir()):
                found.setdefault(file.resolve(), name)
        if not given.is_dir():
            found.setdefault(given.resolve(), Path(given.name))
    if not found:
        raise PosestreamError(f"{inputs[0]}: the folder holds no videos")
    return found


def _stamp_file(out: Path, name: Path) -> Path:
    return out / OWN_FOLDER / "stamps" / name


class Ledger:
    def __init__(self, out: Path) -> None:
        self._out, self._drafts, self._taken = out, out / OWN_FOLDER / "drafts", set[str]()

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._drafts.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._out / OWN_FOLDER / "lock").acquire(blocking=False)
        except Timeout:
            raise PosestreamError(f"{self._out}: another batch is writing there") from None
        with lock:
            try:
                yield
            finally:
                shutil.rmtree(self._drafts, ignore_errors=True)

    def job(self, video: Path, name: Path, ending: str, settings: dict[str, Any]) -> Job:
        """A name that another video's result or some other file has gains a mark of this video's path."""
        mark = hashlib.sha256(os.fsencode(video)).hexdigest()[:8]
        names = [name.with_name(name.stem + tag + ending) for tag in ("", f"-{mark}")]
        usable = [each for each in names if self._stamp(each).get("video") == str(video)] + list(
            filter(self._is_free, names)
        )
        if not usable:
            raise PosestreamError(f"{self._out / names[1]}: exists already, and is not a result of {video}")
        self._taken.add(str(usable[0]).casefold())
        stat = video.stat()
        return Job(video, usable[0], settings | {"size": stat.st_size, "modified": stat.st_mtime_ns})

    def is_done(self, job: Job) -> bool:
        return self._stamp(job.name).get("making") == job.making and (self._out / job.name).is_file()

    def draft(self, job: Job) -> Path:
        """A new place for a worker to write."""
        return self._drafts / f"{uuid4().hex}{job.name.suffix}"

    def commit(self, job: Job, draft: Path) -> None:
        """The name is claimed first, so that after a kill at any point a rerun knows the result for its own."""
        self._write_stamp(job, None)
        _move(draft, self._out / job.name)
        self._write_stamp(job, job.making)

    def _is_free(self, name: Path) -> bool:
        return not (str(name).casefold() in self._taken or os.path.lexists(self._out / name) or self._stamp(name))

    def _stamp(self, name: Path) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return json.loads(_stamp_file(self._out, name).read_bytes())
        return {}

    def _write_stamp(self, job: Job, making: dict[str, Any] | None) -> None:
        draft = self.draft(job)
        draft.write_text(json.dumps({"video": str(job.video), "making": making}))
        _move(draft, _stamp_file(self._out, job.name))


def _move(draft: Path, file: Path) -> None:
    with draft.open("rb+") as written:
        os.fsync(written.fileno())  # or a power cut could leave the name without the contents
    file.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(file)
