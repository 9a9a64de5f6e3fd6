"""The process's GPU: a driver, and the kernels loaded on it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from engines.cuda.driver import THREADS, Driver, Step, Stream
from engines.device_arrays import DeviceArray
from engines.errors import PosestreamError, last_line

DRIVERS = ("cuda-bindings", "pycuda")

#: A kernel's argument: a pointer, a null pointer, an int or a float.
Argument = DeviceArray | None | int | float


@dataclass(frozen=True)
class Gpu:
    driver: Driver
    module: Any

    def launcher(self, kernel: str, threads: int, arguments: tuple[Argument, ...], stream: Stream) -> Step:
        """A step that runs the kernel on at least `threads` threads."""
        return self.driver.launcher(self.module, kernel, -(-threads // THREADS), list(map(_typed, arguments)), stream)


def _typed(argument: Argument) -> np.generic:
    if isinstance(argument, int):
        return np.int32(argument)
    if isinstance(argument, float):
        return np.float32(argument)
    return np.uint64(0 if argument is None else argument.address)


@cache
def open_gpu(driver: str = DRIVERS[0]) -> Gpu:
    """The GPU, ready to run kernels; otherwise the error says what is missing."""
    if driver not in DRIVERS:
        raise PosestreamError(f"the driver is {' or '.join(DRIVERS)}, not {driver!r}")
    try:
        opened = _open_driver(driver)
        from engines.cuda.compiler import cached_kernels
    except ModuleNotFoundError as error:
        missing, extra = ("PyCUDA", "pycuda") if error.name == "pycuda" else ("cuda-bindings", "gpu")
        raise PosestreamError(f"{missing} is not installed; it comes with the {extra} extra") from error
    except ImportError as error:
        raise PosestreamError(f"{driver} does not load: {last_line(error)}") from error
    with opened.current():
        return Gpu(opened, opened.load(cached_kernels(opened.capability, opened.version)))


def _open_driver(name: str) -> Driver:
    if name == "pycuda":
        from engines.cuda.pycuda_driver import PyCudaDriver

        return PyCudaDriver()
    from engines.cuda.bindings_driver import BindingsDriver

    return BindingsDriver()
