"""Frames on the GPU: getting them there, and describing them to the kernels."""

import weakref
from collections import deque

import numpy as np

from engines.cuda.driver import Driver, Stream
from engines.device_arrays import DeviceArray
from engines.pictures import Picture

#: `Frame` in the kernels.
FRAME = np.dtype([("planes", "u8", 2), ("size", "i4", 2), ("strides", "i4", (2, 3)), ("matrix", "f4", (3, 4))])
#: Buffers kept for reuse: enough for the frames that are being decoded, tracked and drawn.
SPARE_BUFFERS = 16


def describe(picture: Picture) -> np.ndarray:
    """(1,) of `FRAME`."""
    record = np.zeros(1, FRAME)
    record["size"] = picture.size
    for index, plane in enumerate(picture.planes):
        record["planes"][0, index] = plane.address
        record["strides"][0, index, : len(plane.strides)] = plane.strides
    if picture.matrix is not None:
        record["matrix"] = picture.matrix
    return record


class _Lease:
    """While this lives, a buffer is in use."""


class BufferPool:
    """Allocating stalls the whole GPU, so frame buffers come back here when they are dropped."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._spare: dict[int, deque[DeviceArray]] = {}

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        size = 1 << (int(np.prod(shape)) * dtype.itemsize).bit_length()
        spare, lease = self._spare.setdefault(size, deque(maxlen=SPARE_BUFFERS)), _Lease()
        try:
            buffer = spare.pop()
        except IndexError:
            buffer = self._driver.empty((size,), np.uint8)
        weakref.finalize(lease, spare.append, buffer)
        return DeviceArray.packed(buffer.address, shape, dtype, lease)

    def upload(self, array: np.ndarray, stream: Stream) -> DeviceArray:
        """`array` must stay as it is until the stream has been synchronised."""
        copy = self.empty(array.shape, array.dtype)
        if array.size:
            self._driver.upload(array, copy.address, stream)
        return copy
