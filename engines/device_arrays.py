"""Arrays in GPU memory, ours and other libraries' (DLPack and `__cuda_array_interface__`)."""

import ctypes
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engines.errors import PosestreamError

_DLPACK_CUDA, _DLPACK_MANAGED, _DLPACK_UINT = 2, 13, 1
_DEFAULT_STREAM = 1


@dataclass(frozen=True, eq=False)
class DeviceArray:
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]  # bytes
    #: Whatever keeps the memory alive.
    owner: object = field(repr=False)
    #: A stream that may still be writing it.
    pending: int | None = None

    @classmethod
    def packed(cls, address: int, shape: tuple[int, ...], dtype: Any, owner: object) -> "DeviceArray":
        return cls(address, shape, np.dtype(dtype), _packed_strides(shape, np.dtype(dtype).itemsize), owner)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "DeviceArray":
        """A view of some consecutive rows."""
        start, stop, _ = rows.indices(len(self))
        return replace(self, address=self.address + start * self.strides[0], shape=(stop - start, *self.shape[1:]))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return layout | {"data": (self.address, False), "stream": self.pending, "version": 3}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_array(array: Any, stream: int | None) -> DeviceArray | None:
    """A view of a uint8 array on the GPU, for `stream` to read; None if it is not on a GPU."""
    device, number = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, 0)
    by_dlpack = device in (_DLPACK_CUDA, _DLPACK_MANAGED)
    if not (by_dlpack or hasattr(array, "__cuda_array_interface__")):
        return None
    if stream is None:
        raise PosestreamError("the picture is on a GPU, but the engine is the CPU; copy it to the host")
    if number != 0:
        raise PosestreamError(f"the picture is on GPU {number}, but the engine is on GPU 0; set CUDA_VISIBLE_DEVICES")
    return _from_dlpack(array, stream) if by_dlpack else _from_interface(array)


def _from_dlpack(array: Any, stream: int) -> DeviceArray:
    # The capsule is left unconsumed, so it releases the tensor when it is dropped.
    try:
        capsule, pending = array.__dlpack__(stream=stream), None
    except NotImplementedError:  # PyAV's planes, which FFmpeg fills on the default stream
        capsule, pending = array.__dlpack__(), _DEFAULT_STREAM
    tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    if (tensor.code, tensor.bits, tensor.lanes) != (_DLPACK_UINT, 8, 1):
        raise PosestreamError("a picture on the GPU must be uint8")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else _packed_strides(shape, 1)
    return DeviceArray(tensor.data + tensor.byte_offset, shape, np.dtype(np.uint8), strides, capsule, pending)


def _from_interface(array: Any) -> DeviceArray:
    interface = array.__cuda_array_interface__
    if np.dtype(interface["typestr"]) != np.uint8:
        raise PosestreamError("a picture on the GPU must be uint8")
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or _packed_strides(shape, 1))
    return DeviceArray(interface["data"][0], shape, np.dtype(np.uint8), strides, array, interface.get("stream"))


def _packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
