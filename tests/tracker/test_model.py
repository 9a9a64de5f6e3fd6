import json
import shutil

import pytest

from tracker import PosestreamError
from tracker.model import BUNDLED, FILES, MANIFEST, load_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED / "fast", tmp_path / "modèle")


def test_a_copied_folder_runs(folder, posestream):
    assert str(folder) in posestream("doctor", "--model", folder).stdout


@pytest.mark.parametrize("file", [*FILES, MANIFEST])
def test_a_damaged_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-9])
    with pytest.raises(PosestreamError, match=file):
        load_model(folder)
    (folder / file).unlink()
    with pytest.raises(PosestreamError, match=file):
        load_model(folder)


def test_a_newer_format_is_refused(folder):
    (folder / MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(PosestreamError, match="needs a newer posestream"):
        load_model(folder)


def test_a_manifest_saved_with_windows_line_endings_opens(folder):
    (folder / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert load_model(folder).manifest == load_model("fast").manifest
