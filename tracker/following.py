"""`track`: from the names of sources to results."""

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from engines.errors import InputError
from tracker.pose_tracker import PoseTracker
from tracker.result import Result
from tracker.sources import Reading, Source
from tracker.sources.several import Wanted, open_sources
from tracker.together import together

log = logging.getLogger("posestream")

Location = str | int | os.PathLike[str]


def track(
    source: Location | Sequence[Location],
    *,
    fps: float | None = None,
    size: tuple[int, int] | None = None,
    start: float | None = None,
    end: float | None = None,
    loop: bool = False,
    images: bool = False,
    **options: Any,
) -> Generator[Result, None, None]:
    """A result for every frame of a video or photo of a folder, or for the newest frames of a live source.

    A list of sources is tracked at once, with one model. If one fails the others go on, and its error comes last.

    `fps` and `size` choose a camera's mode; `fps` also makes one sequence of a folder of photos. `start` and `end` are
    in seconds. With `images`, each result holds its picture. `options` are `PoseTracker`'s.
    """
    locations = [source] if isinstance(source, str | int | os.PathLike) else list(source)
    names = [str(each) if isinstance(each, int) else os.fspath(each) for each in locations]
    sources = open_sources([Wanted(name, Reading(fps, size, start, end, loop)) for name in names])
    errors = []

    def follow(source: Source) -> Generator[Result, None, None]:
        tracker = PoseTracker(engine=owner.engine, **options)
        with closing(tracker.follow(source)) as results:
            for result, frame in results:
                yield replace(result, image=tracker.draw(frame.picture, None)) if images else result

    with (
        PoseTracker(engine=options.pop("engine", "auto"), **options) as owner,
        closing(together(sources, follow)) as results,
    ):
        for result in results:
            if not isinstance(result, InputError):
                yield result
                continue
            errors.append(result)
            if len(sources) > 1:
                log.error("%s", result)
    if errors:
        raise errors[0]
