import json
import shutil

import pytest

from engines.cache import cache_folder
from tests.conftest import ROOT
from tracker import PosestreamError, PoseTracker
from tracker.model import BUNDLED, MANIFEST, TWO_STAGE, files_of, load_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED / "fast", tmp_path / "modèle")


def test_a_copied_folder_runs(folder, posestream):
    assert str(folder) in posestream("doctor", "--model", folder).stdout


@pytest.mark.parametrize("file", [*files_of(TWO_STAGE), MANIFEST])
def test_a_damaged_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    with pytest.raises(PosestreamError, match=file):
        load_model(folder)
    (folder / file).unlink()
    with pytest.raises(PosestreamError, match=file):
        load_model(folder)


def test_a_folder_of_format_1_opens(folder, demo_frames):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps({"format": 1} | {key: manifest[key] for key in ("training", "sha256")}))
    with PoseTracker(folder, engine="cpu") as tracker:
        assert len(tracker.detect(demo_frames[0]).ids)


def test_a_newer_format_is_refused(folder):
    (folder / MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(PosestreamError, match="needs a newer posestream"):
        load_model(folder)


def test_a_manifest_saved_with_windows_line_endings_opens(folder):
    (folder / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert load_model(folder).manifest == load_model("fast").manifest


def test_results_are_the_same_from_a_new_a_damaged_and_an_unwritable_cache(monkeypatch, tmp_path, demo_frames):
    def people():
        with PoseTracker(engine="cpu") as tracker:
            return tracker.detect(demo_frames[0]).to_dict()["people"]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = people()
    assert people() == expected != []
    for file in cache_folder().glob("*.openvino"):
        data = file.read_bytes()
        file.write_bytes(data[:20_000] + bytes(50_000) + data[70_000:])
    assert people() == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert people() == expected


def test_the_partly_trained_model_opens_and_finds_people(demo_frames):
    with PoseTracker(ROOT / "checkpoints/accurate", engine="cpu") as tracker:
        assert len(tracker.detect(demo_frames[0]).ids)
