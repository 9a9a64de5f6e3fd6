"""From the names that the user gave to checked, open outputs."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from engines.errors import PosestreamError
from tracker.result import Result
from tracker.sinks import Draw, Write
from tracker.sinks.json_lines import json_lines
from tracker.sinks.photos import WRITABLE_ENDINGS, overlay_name, write_photo
from tracker.sources import Source
from tracker.sources.photos import PHOTO_ENDINGS

VIDEO_ENDINGS = {".mp4", ".mov", ".mkv"}


@dataclass
class Output:
    """Opens at its first result, so that an input which gives none leaves no file behind."""

    name: str
    sources: list[Source]
    files: list[Path]
    #: Given whether the engine has a GPU.
    open: Callable[[bool], AbstractContextManager[Write]]
    _write: Write | None = None
    _opened: ExitStack = field(default_factory=ExitStack)

    def write(self, result: Result, draw: Draw, has_gpu: bool) -> None:
        with self._blamed():
            if self._write is None:
                for folder in {file.parent for file in self.files}:
                    folder.mkdir(parents=True, exist_ok=True)
                self._write = self._opened.enter_context(self.open(has_gpu))
            self._write(result, draw)

    def close(self) -> None:
        with self._blamed():
            self._opened.close()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise PosestreamError(f"{self.name}: cannot be written: {error.strerror}") from error


def plan_outputs(names: list[str], sources: list[Source], overwrite: bool) -> list[Output]:
    """Refuse, before anything is written, outputs that would fail or destroy something.

    A name that holds `{name}` gives each source an output of its own.
    """
    outputs = []
    for name in names:
        if "{name}" in name:
            outputs += [_output(name.replace("{name}", _name_of(source)), [source]) for source in sources]
        else:
            outputs.append(_output(name, sources))
    inputs = {_identity(file) for source in sources for file in source.files}
    taken = set()
    for file in (file for output in outputs for file in output.files):
        identity = _identity(file)
        if identity in inputs:
            raise PosestreamError(f"{file}: is an input, so it cannot be an output")
        if identity in taken:
            raise PosestreamError(f"{file}: two outputs would be written to it")
        taken.add(identity)
        check_writable(file, overwrite)
    return outputs


def check_writable(file: Path, overwrite: bool) -> None:
    if file.is_dir():
        raise PosestreamError(f"{file}: is a folder")
    if file.is_file() and not overwrite:
        raise PosestreamError(f"{file}: exists already; --overwrite replaces it")
    nearest = next(path for path in (file, *file.absolute().parents) if path.exists())
    if nearest != file and not nearest.is_dir():
        raise PosestreamError(f"{file}: cannot be written: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise PosestreamError(f"{file}: cannot be written: permission denied")


def _name_of(source: Source) -> str:
    return Path(os.path.abspath(source.path)).name if source.path.is_dir() else source.path.stem


def _identity(file: Path) -> object:
    """The same for every path that leads to one file, through links too."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else file.resolve()


def _output(name: str, sources: list[Source]) -> Output:
    path, ending = Path(name), Path(name).suffix.lower()
    if "://" in name:
        raise PosestreamError("streaming outputs are not supported yet; name a file")
    if name == "-":
        return Output("standard output", sources, [], lambda _: json_lines(None))
    if name.endswith(("/", os.sep)) or path.is_dir():
        return _photo_folder(path, sources)
    if ending == ".jsonl":
        return Output(name, sources, [path], lambda _: json_lines(path))
    if ending not in VIDEO_ENDINGS | WRITABLE_ENDINGS:
        raise PosestreamError(f"{name}: an output ends in .jsonl, .mp4, .mov, .mkv, .jpg or .png, or in / for a folder")
    if len(sources) > 1:
        raise PosestreamError(f"{name}: holds one source; put {{name}} in it to give each its own")
    source = sources[0]
    if ending in WRITABLE_ENDINGS:
        if not source.photos or source.count != 1:
            raise PosestreamError(f"{name}: holds one photo; use .mp4 for a video, or a folder such as out/ for photos")
        return Output(name, sources, [path], lambda _: nullcontext(partial(write_photo, path)))
    if source.rate is None:
        raise PosestreamError(f"{name}: photos make a video only with --fps")
    from tracker.sinks.video import VideoSink  # PyAV is slow to import

    return Output(name, sources, [path], partial(VideoSink, path, source.rate))


def _photo_folder(folder: Path, sources: list[Source]) -> Output:
    photos = [file for source in sources for file in source.files]
    if any(photo.suffix.lower() not in PHOTO_ENDINGS for photo in photos):
        raise PosestreamError(f"{folder}: a folder takes photos; for videos use '{folder / '{name}.mp4'}'")

    def write(result: Result, draw: Draw) -> None:
        write_photo(folder / overlay_name(Path(result.source)), result, draw)

    return Output(
        str(folder), sources, [folder / overlay_name(photo) for photo in photos], lambda _: nullcontext(write)
    )
