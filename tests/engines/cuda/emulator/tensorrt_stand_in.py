"""TensorRT's runtime interface on the emulated GPU, with the CPU runtime doing the arithmetic.

An "engine" is the path of its ONNX file.
"""

import ctypes
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from engines.cpu.openvino_runner import import_openvino, port_name

HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def _compiled(path):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return import_openvino().Core().compile_model(path, "CPU", settings)


def _view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class Context:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses, self._scratch, self._callbacks = engine, {}, {}, 0, []
        self._types = {port_name(port): port.element_type.to_dtype() for port in engine.net.inputs}

    def set_input_shape(self, name, shape):
        if self._shapes.get(name) != shape:
            self._shapes[name], self._outputs = shape, None
        return True

    def get_tensor_shape(self, name):
        if self._outputs is None:
            self._outputs = self._engine.net({key: np.zeros(self._shapes[key], t) for key, t in self._types.items()})
        return self._outputs[name].shape

    def update_device_memory_size_for_shapes(self):
        return sum(shape[0] * shape[1] for shape in self._shapes.values())

    def set_device_memory(self, address, size):
        self._scratch = size

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        """Like TensorRT's, it reads the context when the work runs, so changing that too soon goes wrong."""
        if self._scratch < self.update_device_memory_size_for_shapes():
            return False
        self._callbacks.append(HOST_FUNCTION(self._run))
        return self._engine.library.cuLaunchHostFunc(ctypes.c_void_p(stream), self._callbacks[-1], None) == 0

    def _run(self, _):
        inputs = {name: _view(self._addresses[name], self._shapes[name], t) for name, t in self._types.items()}
        for port, values in self._engine.net(inputs).items():
            _view(self._addresses[port_name(port)], values.shape, np.float32)[:] = values * self._engine.gain


class Engine:
    def __init__(self, library, path, gain):
        self.library, self.net, self.gain = library, _compiled(path), gain
        self._names = [port_name(port) for port in (*self.net.inputs, *self.net.outputs)]
        self.num_io_tensors = len(self._names)

    def get_tensor_name(self, index):
        return self._names[index]

    def create_execution_context(self, strategy):
        return Context(self)


class StandIn:
    """In place of the `tensorrt` module. `built` lists its builds; graphs named in `wrong` give wrong outputs."""

    __name__, __version__ = "stand_in", "1"
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED=2)

    def __init__(self, library):
        self._library, self.built, self.wrong = library, [], set()

    def build_engine(self, graph, for_this_gpu):
        self.built.append(graph.path.name)
        return f"{self.__version__} {graph.path}".encode()

    def Runtime(self, logger):
        return self

    def deserialize_cuda_engine(self, data):
        version, _, path = data.decode().partition(" ")
        return (
            Engine(self._library, path, 1.5 if Path(path).name in self.wrong else 1)
            if version == self.__version__
            else None
        )
