"""The seam to the CUDA driver: allocate, copy, load a module, launch."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from engines.device_arrays import DeviceArray
from engines.errors import PosestreamError

#: Threads in every block; the kernels have the same constant.
THREADS = 128
OUT_OF_MEMORY = "the GPU is out of memory; close other programs that use it, or raise --min-height"
NO_DRIVER = "no NVIDIA driver is installed"
NO_GPU = "no NVIDIA GPU is visible"

#: Puts work on a stream.
Step = Callable[[], None]


class Stream:
    def __init__(self, native: Any, handle: int) -> None:
        self.native, self.handle = native, handle


class Driver(ABC):
    """The first visible GPU, in its primary context, which torch shares.

    Call the methods inside `with driver.current()`. What they return is released when it is dropped.
    """

    name: str
    capability: int  # 90 for sm_90
    version: int  # the newest CUDA that the driver runs, as 13000 for 13.0

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Make the context current on this thread, and turn the library's errors into ours."""

    @abstractmethod
    def _allocate(self, size: int) -> tuple[int, Callable[[], object]]:
        """An address, and the way to free it."""

    @abstractmethod
    def pinned(self, size: int) -> np.ndarray:
        """Page-locked host bytes."""

    @abstractmethod
    def stream(self) -> Stream:
        """A stream that does not wait for the default one."""

    @abstractmethod
    def upload(self, array: np.ndarray, address: int, stream: Stream) -> None: ...

    @abstractmethod
    def download(self, address: int, array: np.ndarray, stream: Stream) -> None: ...

    @abstractmethod
    def synchronise(self, stream: Stream) -> None: ...

    @abstractmethod
    def wait_for(self, handle: int) -> None:
        """Wait until another library's stream has done its work."""

    @abstractmethod
    def load(self, cubin: bytes) -> Any:
        """A module, which stays loaded."""

    @abstractmethod
    def launcher(self, module: Any, kernel: str, blocks: int, arguments: Sequence[np.generic], stream: Stream) -> Step:
        """A step that launches the kernel."""

    def as_one(self, steps: Step, stream: Stream) -> Step:
        """The fastest way to repeat `steps`, which have been run once."""
        return steps

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> DeviceArray:
        address, free = self._allocate(max(int(np.prod(shape)) * np.dtype(dtype).itemsize, 1))
        return DeviceArray.packed(address, shape, dtype, self._released_with(_Owner(), free))

    def copy_of(self, array: np.ndarray, stream: Stream) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        self.upload(np.ascontiguousarray(array), copy.address, stream)
        self.synchronise(stream)
        return copy

    def to_host(self, array: DeviceArray, stream: Stream) -> np.ndarray:
        copy = np.empty(array.shape, array.dtype)
        self.download(array.address, copy, stream)
        self.synchronise(stream)
        return copy

    def _released_with(self, owner: Any, release: Callable[[], object]) -> Any:
        """Call `release` when `owner` is dropped, on whichever thread that happens. Returns `owner`."""

        def in_context() -> None:
            # After a fault on the GPU every call fails, and the fault has been reported already.
            with suppress(PosestreamError), self.current():
                release()

        weakref.finalize(owner, in_context)
        return owner


class _Owner:
    """Stands for an allocation's lifetime."""
