"""The kernels, compiled by NVRTC at first use and cached. No CUDA toolkit is needed."""

import hashlib
from pathlib import Path

from cuda.bindings import nvrtc

from engines.cache import cache_folder, read_cached, try_caching
from engines.errors import PosestreamError

KERNELS = Path(__file__).parent / "kernels"


def nvrtc_version() -> tuple[int, int]:
    try:
        return nvrtc.nvrtcVersion()[1:]
    except RuntimeError as error:
        raise PosestreamError("NVRTC is not installed; it comes with the gpu extra") from error


def _sources() -> dict[bytes, bytes]:
    """Each kernel file and header, by name."""
    return {file.name.encode(): file.read_bytes() for file in sorted(KERNELS.glob("*.cu*"))}


def compile_kernels(capability: int) -> bytes:
    """One cubin with every kernel, for `capability` such as 90."""
    names, texts = map(list, zip(*_sources().items(), strict=True))
    source = b"".join(b'#include "%s"\n' % name for name in names if name.endswith(b".cu"))
    program = nvrtc.nvrtcCreateProgram(source, b"posestream.cu", len(names), texts, names)[1]
    try:
        options = [b"--gpu-architecture=sm_%d" % capability, b"--std=c++17", b"--generate-line-info"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            report = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, report)
            cause = report.rstrip(b"\0").decode().partition("\n")[0].strip()
            raise PosestreamError(f"NVRTC cannot compile for this GPU (sm_{capability}): {cause}")
        cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cached_kernels(capability: int, driver_version: int) -> bytes:
    major, minor = nvrtc_version()
    if driver_version // 1000 < major:
        runs = f"{driver_version // 1000}.{driver_version % 1000 // 10}"
        raise PosestreamError(f"the NVIDIA driver is too old: it runs CUDA {runs}, but CUDA {major} is installed")
    digest = hashlib.sha256(b"".join(_sources().values())).hexdigest()[:16]
    path = cache_folder() / f"kernels-{digest}-nvrtc-{major}.{minor}-sm_{capability}.cubin"
    cubin = read_cached(path)
    if cubin is None:
        cubin = compile_kernels(capability)
        try_caching(path, cubin)
    return cubin
