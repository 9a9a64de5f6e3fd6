"""The driver seam on cuda-bindings, which can replay a whole frame as one CUDA graph."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from engines.cuda.driver import NO_DRIVER, NO_GPU, OUT_OF_MEMORY, THREADS, Driver, Step, Stream
from engines.errors import PosestreamError

_CAUSES = {
    cuda.CUresult.CUDA_ERROR_NO_DEVICE: NO_GPU,
    cuda.CUresult.CUDA_ERROR_STUB_LIBRARY: NO_DRIVER,
    cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY: OUT_OF_MEMORY,
}


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise PosestreamError(_CAUSES.get(status, f"{function.__name__} failed with {status.name}"))
    return results[0] if results else None


class BindingsDriver(Driver):
    def __init__(self) -> None:
        try:
            _call(cuda.cuInit, 0)
        except RuntimeError as error:
            raise PosestreamError(NO_DRIVER) from error
        device = _call(cuda.cuDeviceGet, 0)
        major, minor = (
            _call(cuda.cuDeviceGetAttribute, attribute, device)
            for attribute in (
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.name = _call(cuda.cuDeviceGetName, 128, device).partition(b"\0")[0].decode()
        self.capability, self.version = 10 * major + minor, _call(cuda.cuDriverGetVersion)
        self._context = _call(cuda.cuDevicePrimaryCtxRetain, device)

    @contextmanager
    def current(self) -> Iterator[None]:
        _call(cuda.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            cuda.cuCtxPopCurrent()

    def _allocate(self, size: int) -> tuple[int, Callable[[], object]]:
        address = _call(cuda.cuMemAlloc, size)
        return int(address), lambda: cuda.cuMemFree(address)

    def pinned(self, size: int) -> np.ndarray:
        address = _call(cuda.cuMemHostAlloc, size, 0)
        memory = self._released_with((ctypes.c_uint8 * size).from_address(address), lambda: cuda.cuMemFreeHost(address))
        return np.frombuffer(memory, np.uint8)

    def stream(self) -> Stream:
        native = _call(cuda.cuStreamCreate, cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return self._released_with(Stream(native, int(native)), lambda: cuda.cuStreamDestroy(native))

    def upload(self, array: np.ndarray, address: int, stream: Stream) -> None:
        _call(cuda.cuMemcpyHtoDAsync, address, array.ctypes.data, array.nbytes, stream.native)

    def download(self, address: int, array: np.ndarray, stream: Stream) -> None:
        _call(cuda.cuMemcpyDtoHAsync, array.ctypes.data, address, array.nbytes, stream.native)

    def synchronise(self, stream: Stream) -> None:
        _call(cuda.cuStreamSynchronize, stream.native)

    def wait_for(self, handle: int) -> None:
        _call(cuda.cuStreamSynchronize, cuda.CUstream(handle))

    def load(self, cubin: bytes) -> Any:
        return _call(cuda.cuModuleLoadData, cubin)

    def launcher(self, module: Any, kernel: str, blocks: int, arguments: Sequence[np.generic], stream: Stream) -> Step:
        function = _call(cuda.cuModuleGetFunction, module, kernel.encode())
        types = tuple(np.ctypeslib.as_ctypes_type(argument.dtype.str) for argument in arguments)
        parameters = tuple(argument.item() for argument in arguments), types
        return lambda: _call(
            cuda.cuLaunchKernel, function, blocks, 1, 1, THREADS, 1, 1, 0, stream.native, parameters, 0
        )

    def as_one(self, steps: Step, stream: Stream) -> Step:
        # Relaxed, since other threads go on allocating and uploading frames meanwhile.
        _call(cuda.cuStreamBeginCapture, stream.native, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            steps()
        finally:
            graph = _call(cuda.cuStreamEndCapture, stream.native)
        try:
            ready = _call(cuda.cuGraphInstantiate, graph, 0)
        finally:
            cuda.cuGraphDestroy(graph)
        return self._released_with(_Replay(ready, stream, steps), lambda: cuda.cuGraphExecDestroy(ready))


@dataclass(eq=False)
class _Replay:
    graph: Any
    stream: Stream
    steps: Step  # they keep alive the memory that the graph uses

    def __call__(self) -> None:
        _call(cuda.cuGraphLaunch, self.graph, self.stream.native)
