"""Several sources in one run: none keeps the others from starting, and each has a name of its own."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from engines.backend import Backend
from engines.errors import InputError
from tracker.sources import open_source
from tracker.sources.frames import Frames, Reading, Source
from tracker.sources.photos import PHOTO_ENDINGS
from tracker.urls import plain_name, without_secrets


class Wanted(NamedTuple):
    location: str
    reading: Reading
    #: In place of the source's own, in records and for `{name}`.
    name: str = ""


def open_sources(wanted: list[Wanted]) -> list[Source]:
    """One of several that cannot be opened fails only when it is read, and one that is down is waited for."""
    sources, names, stems = [], set[str](), set[str]()
    for location, reading, name in wanted:
        source = _open_one_of_several(location, reading) if len(wanted) > 1 else open_source(location, reading)
        stem = plain_name(name) if name else source.stem
        if name or source.live:  # which may differ only in what is kept secret
            source = _renamed(source, _unused(name or source.name, names), _unused(stem, stems))
        sources.append(source)
        names.add(source.name)
        stems.add(source.stem)
    return sources


def views_of(sources: list[Source]) -> dict[str, list[Source]]:
    """What is tracked and shown side by side, by a label that suits a URL. All photos take turns in one view."""
    views, photos = dict[str, list[Source]](), [source for source in sources if source.photos]
    for source in sources:
        if not source.photos or source is photos[0]:
            views[_unused(plain_name(source.stem), views)] = photos if source.photos else [source]
    return views


def _unused(name: str, taken: Iterable[str]) -> str:
    return next(each for number in count(1) if (each := f"{name}-{number}" if number > 1 else name) not in taken)


def _open_one_of_several(location: str, reading: Reading) -> Source:
    try:
        return open_source(location, replace(reading, patient=True))
    except InputError as error:
        failure, name = error, location if os.path.exists(location) else without_secrets(location)

    def frames(backend: Backend) -> Frames:
        raise failure

    files = [Path(location)] if os.path.isfile(location) else []
    photos = os.path.isdir(location) or Path(name).suffix.lower() in PHOTO_ENDINGS
    return Source(name, Path(name).stem, frames, files, photos=photos and reading.fps is None)


def _renamed(source: Source, name: str, stem: str) -> Source:
    def frames(backend: Backend) -> Frames:
        with closing(source.frames(backend)) as own:
            for frame in own:
                yield frame if source.photos else replace(frame, source=name)

    return replace(source, name=name, stem=stem, frames=frames)
