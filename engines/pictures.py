"""The forms in which a frame may come: BGR or NV12, in host or GPU memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engines.device_arrays import DeviceArray, device_array
from engines.errors import PosestreamError

#: Red's and blue's shares of luma.
_LUMA_SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


@dataclass(frozen=True, eq=False)
class Nv12:
    """A frame as decoders give it. Both planes are uint8, and both on the host or both on the GPU."""

    luma: Any  #: (height, width)
    chroma: Any  #: (height / 2, width / 2, 2), U then V; odd sizes round up
    colours: str = "bt709"  #: or "bt601" or "bt2020"
    full_range: bool = False

    def matrix(self) -> np.ndarray:
        """(3, 4): from Y, U, V and 1 to blue, green and red."""
        if self.colours not in _LUMA_SHARES:
            raise PosestreamError(f"colours are {', '.join(_LUMA_SHARES)}, not {self.colours!r}")
        red, blue = _LUMA_SHARES[self.colours]
        to_blue, to_red, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
        mix = np.array([[1, to_blue, 0], [1, -blue * to_blue / green, -red * to_red / green], [1, 0, to_red]])
        black, gains = (0, 1) if self.full_range else (16, (255 / 219, 255 / 224, 255 / 224))
        return np.column_stack([mix * gains, -(mix * gains) @ (black, 128, 128)]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Picture:
    """A checked frame: one plane of BGR, or two of NV12 with their colour matrix."""

    planes: tuple[Any, ...]  # all NumPy arrays or all `DeviceArray`s
    matrix: np.ndarray | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.planes[0].shape[1], self.planes[0].shape[0]

    @property
    def on_gpu(self) -> bool:
        return isinstance(self.planes[0], DeviceArray)


def as_picture(frame: object, stream: int | None) -> Picture:
    """`stream` is the CUDA stream that will read it, if there is one."""
    if isinstance(frame, Picture):
        return frame
    if not isinstance(frame, Nv12):
        plane = _plane(frame, stream)
        if plane.shape[2:] != (3,) or 0 in plane.shape:
            raise PosestreamError(f"a BGR picture has the shape (height, width, 3), not {plane.shape}")
        return Picture((plane,))
    luma, chroma = _plane(frame.luma, stream), _plane(frame.chroma, stream)
    if len(luma.shape) != 2 or 0 in luma.shape or chroma.shape != (*((side + 1) // 2 for side in luma.shape), 2):
        raise PosestreamError(f"NV12 planes are (h, w) and (h / 2, w / 2, 2), not {luma.shape} and {chroma.shape}")
    if isinstance(luma, DeviceArray) != isinstance(chroma, DeviceArray):
        raise PosestreamError("one NV12 plane is on the GPU and the other is not")
    return Picture((luma, chroma), frame.matrix())


def _plane(array: object, stream: int | None) -> np.ndarray | DeviceArray:
    if not isinstance(array, np.ndarray):
        if (on_gpu := device_array(array, stream)) is not None:
            return on_gpu
        if not hasattr(array, "__dlpack__"):
            raise PosestreamError(f"a picture is a uint8 array in BGR order, not {type(array).__name__}")
        array = np.from_dlpack(array)
    if array.dtype != np.uint8:
        raise PosestreamError(f"a picture is a uint8 array, not {array.dtype}")
    return np.ascontiguousarray(array)
