"""The few CUDA driver calls that running an engine needs, through cuda-bindings."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from engines.errors import PosestreamError

_ADVICE = {
    "CUDA_ERROR_NO_DEVICE": "no NVIDIA GPU is visible",
    "CUDA_ERROR_OUT_OF_MEMORY": "the GPU is out of memory",
    "CUDA_ERROR_STUB_LIBRARY": "no NVIDIA driver is installed",
}


class Gpu:
    """The first visible GPU's primary context, which torch shares, and one stream in it."""

    def __init__(self) -> None:
        try:
            self._cuda = importlib.import_module("cuda.bindings.driver")
            self._call("cuInit", 0)
        except ImportError as error:
            raise PosestreamError("cuda-bindings is not installed (it comes with the gpu extra)") from error
        except RuntimeError as error:
            raise PosestreamError("no NVIDIA driver is installed") from error
        self._device = self._call("cuDeviceGet", 0)
        self.name: str = self._call("cuDeviceGetName", 128, self._device).partition(b"\0")[0].decode()
        self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        with self.current():
            self.stream = self._call("cuStreamCreate", self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)

    def _call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self._cuda, name)(*arguments)
        if status != self._cuda.CUresult.CUDA_SUCCESS:
            raise PosestreamError(_ADVICE.get(status.name, f"{name} failed with {status.name}"))
        return results[0] if results else None

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current on this thread. The calls below need that."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def allocate(self, size: int) -> int:
        return int(self._call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    def upload(self, array: np.ndarray, address: int) -> None:
        self._call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self.stream)

    def download(self, address: int, array: np.ndarray) -> None:
        self._call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self.stream)

    def synchronise(self) -> None:
        self._call("cuStreamSynchronize", self.stream)

    def close(self) -> None:
        with self.current():
            self._call("cuStreamDestroy", self.stream)
        self._call("cuDevicePrimaryCtxRelease", self._device)
