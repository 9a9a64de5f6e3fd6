"""The driver seam on PyCUDA, which has no graphs: kernels are launched one by one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from pycuda import driver as cuda

from engines.cuda.driver import NO_GPU, OUT_OF_MEMORY, THREADS, Driver, Step, Stream
from engines.errors import PosestreamError, last_line

_NON_BLOCKING = 1


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except cuda.MemoryError as error:
        raise PosestreamError(OUT_OF_MEMORY) from error
    except cuda.Error as error:
        raise PosestreamError(NO_GPU if "no CUDA-capable" in str(error) else last_line(error)) from error


class PyCudaDriver(Driver):
    def __init__(self) -> None:
        with _plain_errors():
            cuda.init()
            device = cuda.Device(0)
            major, minor = device.compute_capability()
            self.name, self.capability, self.version = device.name(), 10 * major + minor, cuda.get_driver_version()
            self._context = device.retain_primary_context()

    @contextmanager
    def current(self) -> Iterator[None]:
        with _plain_errors():
            self._context.push()
            try:
                yield
            finally:
                cuda.Context.pop()

    def _allocate(self, size: int) -> tuple[int, Callable[[], object]]:
        memory = cuda.mem_alloc(size)
        return int(memory), memory.free

    def pinned(self, size: int) -> np.ndarray:
        return cuda.pagelocked_empty(size, np.uint8)

    def stream(self) -> Stream:
        native = cuda.Stream(_NON_BLOCKING)
        return Stream(native, native.handle)

    def upload(self, array: np.ndarray, address: int, stream: Stream) -> None:
        cuda.memcpy_htod_async(address, array, stream.native)

    def download(self, address: int, array: np.ndarray, stream: Stream) -> None:
        cuda.memcpy_dtoh_async(array, address, stream.native)

    def synchronise(self, stream: Stream) -> None:
        stream.native.synchronize()

    def wait_for(self, handle: int) -> None:
        cuda.Context.synchronize()  # PyCUDA cannot wrap a stream that it did not make

    def load(self, cubin: bytes) -> Any:
        return cuda.module_from_buffer(cubin)

    def launcher(self, module: Any, kernel: str, blocks: int, arguments: Sequence[np.generic], stream: Stream) -> Step:
        function = module.get_function(kernel).prepare([argument.dtype for argument in arguments])
        values = [argument.item() for argument in arguments]
        return lambda: function.prepared_async_call((blocks, 1), (THREADS, 1, 1), stream.native, *values)
