"""The real compilers, none of which needs a GPU."""

import re
import shutil
import subprocess

import pytest

from engines.cache import cache_folder
from tests.engines.cuda.emulator import tensorrt_stand_in
from tests.machine import HAS_GPU

compiler = pytest.importorskip("engines.cuda.compiler")


@pytest.mark.parametrize("capability", [75, 87, 90, 120])
def test_nvrtc_compiles_every_kernel(capability):
    cubin = compiler.compile_kernels(capability)
    for source in compiler.KERNELS.glob("*.cu"):
        for name in re.findall(r"^KERNEL (\w+)", source.read_text(), re.MULTILINE):
            assert f".text.{name}\0".encode() in cubin


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("source", sorted(compiler.KERNELS.glob("*.cu")), ids=lambda path: path.name)
def test_nvcc_compiles_each_file_as_it_is(source, tmp_path):
    subprocess.run(["nvcc", "-cubin", "-Werror", "all-warnings", source, "-o", tmp_path / "out.cubin"], check=True)
    assert (tmp_path / "out.cubin").read_bytes().startswith(b"\x7fELF")


def test_kernels_are_cached_and_a_damaged_cache_is_replaced(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cubin = compiler.cached_kernels(75, 99000)
    (file,) = cache_folder().glob("*.cubin")
    file.write_bytes(cubin[:100])
    assert compiler.cached_kernels(75, 99000) == cubin == file.read_bytes()
    monkeypatch.delattr(compiler, "compile_kernels")
    assert compiler.cached_kernels(75, 99000) == cubin


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_tensorrt_builds_the_shipped_model(posestream, tmp_path, precision):
    if not HAS_GPU:
        pytest.importorskip("tensorrt_rtx")
    first = posestream("compile", "--output", "engines", "--precision", precision)
    engines = [tmp_path / line for line in first.stdout.splitlines()]
    assert [engine.name.split("-")[0] for engine in engines] == [f"scan.{precision}", f"part.{precision}", "rescorer"]
    assert all(engine.stat().st_size > 100_000 for engine in engines)
    again = posestream("compile", "--output", "engines", "--precision", precision)
    assert (again.stdout, again.stderr) == (first.stdout, "")


def test_tensorrt_builds_jain2014(posestream, tmp_path):
    if not HAS_GPU:
        pytest.importorskip("tensorrt_rtx")
    engine = tmp_path / posestream("compile", "--model", "jain2014", "--output", "engines").stdout.strip()
    assert engine.stat().st_size > 4 * 8192 * 500


def test_the_stand_in_offers_only_what_tensorrt_does():
    trt = pytest.importorskip("tensorrt_rtx")
    for ours, real in ((tensorrt_stand_in.Context, trt.IExecutionContext), (tensorrt_stand_in.Engine, trt.ICudaEngine)):
        assert {name for name in vars(ours) if not name.startswith("_")} <= set(dir(real))
