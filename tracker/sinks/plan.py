"""From the names that the user gave to checked outputs."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from engines.errors import PosestreamError
from tracker.gstreamer import PREFIX
from tracker.sinks import Shot, formats, openpose
from tracker.sinks.live import LiveSink
from tracker.sinks.output import STANDARD_OUTPUT, Output
from tracker.sinks.photos import WRITABLE_ENDINGS, overlay_name, write_photo
from tracker.sinks.records import records
from tracker.sinks.segments import Segments
from tracker.sources import Source
from tracker.sources.photos import PHOTO_ENDINGS
from tracker.urls import plain_name, scheme_of, without_secrets

VIDEO_ENDINGS = {".mp4", ".mov", ".mkv", ".ts"}
#: What may come before a colon, and the endings that stand for the same.
KINDS = {"jsonl", "csv", "coco", "mot", "openpose", "mpegts"}
_KIND_OF_ENDING = {".jsonl": "jsonl", ".csv": "csv"} | dict.fromkeys(VIDEO_ENDINGS, "video")


def keeps_sound(name: str) -> bool:
    return _parse(name)[0] == "video"


def plan_outputs(
    names: list[str],
    sources: list[Source],
    overwrite: bool,
    segment: float | None = None,
    own: Sequence[tuple[str, Source]] = (),
) -> list[Output]:
    """Refuse, before anything is written, outputs that would fail or destroy something.

    A name that holds `{name}` gives each source an output of its own, and `own` holds more of those. Live outputs come
    first, as they may still fail.
    """
    kinds = {_parse(name)[0] for name in (*names, *dict(own)) if name != "-"}
    if segment and not kinds & {"video", "jsonl", "csv", "coco", "mot"}:
        raise PosestreamError("--segment needs a video or keypoint file as an output")
    outputs = [_output(name, [source], segment) for name, source in own]
    for name in names:
        if "{name}" in name or _parse(name)[0] == "openpose":
            outputs += [_output(name, [source], segment) for source in sources]
        else:
            outputs.append(_output(name, sources, segment))
    if sum(output.name == STANDARD_OUTPUT for output in outputs) > 1:
        raise PosestreamError("two outputs would be written to standard output")
    check_files([file for output in outputs for file in output.files], sources, overwrite)
    return sorted(outputs, key=lambda output: not output.live)


def check_files(files: list[Path], sources: list[Source], overwrite: bool) -> None:
    inputs = {_identity(file) for source in sources for file in source.files}
    taken = set()
    for file in files:
        identity = _identity(file)
        if identity in inputs:
            raise PosestreamError(f"{file}: is an input, so it cannot be an output")
        if identity in taken:
            raise PosestreamError(f"{file}: two outputs would be written to it")
        taken.add(identity)
        _check_writable(file, overwrite)


def _check_writable(file: Path, overwrite: bool) -> None:
    if file.is_dir():
        raise PosestreamError(f"{file}: is a folder")
    if file.is_file() and not overwrite:
        raise PosestreamError(f"{file}: exists already; --overwrite replaces it")
    nearest = next(path for path in (file, *file.absolute().parents) if path.exists())
    if nearest != file and not nearest.is_dir():
        raise PosestreamError(f"{file}: cannot be written: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise PosestreamError(f"{file}: cannot be written: permission denied")


def _identity(file: Path) -> object:
    """The same for every path that leads to one file, through links too."""
    return (file.stat().st_dev, file.stat().st_ino) if file.exists() else file.resolve()


def _parse(name: str) -> tuple[str, str]:
    """The kind of output, and where it goes."""
    prefix, colon, rest = name.partition(":")
    if name.startswith(PREFIX):
        return "pipeline", rest
    if scheme_of(name):
        return "url", name
    if colon and prefix in KINDS:
        return prefix, rest
    if name == "-":
        return "jsonl", name
    if name.endswith(("/", os.sep)) or Path(name).is_dir():
        return "photos", name
    ending = Path(name).suffix.lower()
    return "photo" if ending in WRITABLE_ENDINGS else _KIND_OF_ENDING.get(ending, ""), name


def _output(name: str, sources: list[Source], segment: float | None) -> Output:
    kind, target = _parse(name)
    source, piped = sources[0], target == "-"
    # The kind is settled first, and a name cannot add to a pipeline or a URL.
    stem = plain_name(source.stem) if kind in ("url", "pipeline") else source.stem
    name, target = name.replace("{name}", stem), target.replace("{name}", stem)
    path = Path(target)
    if not (kind and target) or scheme_of(target if kind in KINDS else ""):
        raise PosestreamError(
            f"{without_secrets(name)}: an output ends in .jsonl, .csv, .mp4, .mov, .mkv, .ts, .jpg, .png or /; "
            "or is a URL, coco:FILE, mot:FILE, openpose:DIR, mpegts:- or gst:PIPELINE"
        )
    if kind == "photos":
        return _photo_folder(path, sources)
    if kind == "openpose":
        return Output(name, sources, partial(openpose.openpose_folder, path, source), openpose.files_of(path, source))
    if len(sources) > 1 and kind not in ("jsonl", "csv") and not (kind == "coco" and all(s.photos for s in sources)):
        shown = name if kind not in ("url", "pipeline") else "a stream"
        raise PosestreamError(f"{shown}: holds one source; put {{name}} in it to give each its own")
    if kind == "photo":
        if not source.photos or source.count != 1:
            raise PosestreamError(f"{name}: holds one photo; use .mp4 for a video, or a folder such as out/ for photos")
        return Output(name, sources, lambda: nullcontext(partial(write_photo, path)), [path])
    if source.photos and (segment or kind not in ("jsonl", "csv", "coco")):
        raise PosestreamError(f"{source.name}: photos make a video, tracks or segments only with --fps")
    if kind in ("url", "pipeline", "mpegts"):
        return _stream(kind, target, sources)
    segments = None if piped else Segments(path, segment)
    files = [segments.upcoming] if segments else []
    if kind == "video" and segments:
        from tracker.sinks.video import VideoSink  # PyAV is slow to import

        return Output(name, sources, partial(VideoSink, segments), files)
    if kind == "coco" and source.photos:
        _check_image_ids(name, sources)
    form = {"jsonl": formats.JSON_LINES, "csv": formats.CSV, "mot": formats.MOT}.get(kind)
    connect = partial(records, segments, form or formats.coco_format(source.photos))
    return Output(target if segments else STANDARD_OUTPUT, sources, connect, files)


def _stream(kind: str, target: str, sources: list[Source]) -> Output:
    from tracker.sinks.pipelines import Pipeline
    from tracker.sinks.publish import Publisher, to_standard_output

    if kind == "mpegts":
        if target != "-":
            raise PosestreamError(f"mpegts:{target}: use mpegts:- for standard output, or a file that ends in .ts")
        sink = partial(LiveSink, STANDARD_OUTPUT, to_standard_output, waits_for_first=False)
        return Output(STANDARD_OUTPUT, sources, sink, live=True)
    connect = Publisher(target) if kind == "url" else Pipeline(target)
    return Output(connect.name, sources, partial(LiveSink, connect.name, connect), live=True)


def _check_image_ids(name: str, sources: list[Source]) -> None:
    ids = Counter(formats.image_id(str(photo)) for source in sources for photo in source.files)
    for image, count in ids.most_common(1):
        if count > 1:
            raise PosestreamError(f"{name}: {count} photos would share the image_id {image}")


def _photo_folder(folder: Path, sources: list[Source]) -> Output:
    photos = [file for source in sources for file in source.files or [Path(source.name)]]
    if any(photo.suffix.lower() not in PHOTO_ENDINGS for photo in photos) or any(source.live for source in sources):
        raise PosestreamError(f"{folder}: a folder takes photos; for videos use '{folder / '{name}.mp4'}'")

    def write(shot: Shot) -> None:
        write_photo(folder / overlay_name(Path(shot.result.source)), shot)

    return Output(str(folder), sources, lambda: nullcontext(write), [folder / overlay_name(photo) for photo in photos])
