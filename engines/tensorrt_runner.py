"""Nets on an NVIDIA GPU, through TensorRT."""

from typing import Any

import numpy as np

from engines.driver import Gpu
from engines.errors import PosestreamError
from engines.runner import Arrays, Graph, cache_folder
from engines.tensorrt_build import cached_engine, engine_path, import_tensorrt, tensorrt_logger

_SCRATCH = ""  # the name of the buffer for activations, which no tensor can have


class TensorRtRunner:
    """Device buffers grow with the inputs, so small frames do not pay for the largest allowed."""

    def __init__(self, graph: Graph, gpu: Gpu) -> None:
        trt = import_tensorrt()
        self._gpu, self._name = gpu, graph.path.name
        self._buffers: dict[str, tuple[int, int]] = {}  # address, size
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._outputs: Arrays = {}
        with gpu.current():
            self._runtime = trt.Runtime(tensorrt_logger())
            self._engine = self._load(graph)
            self._context = self._engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
            self._check(self._context is not None)

    def _load(self, graph: Graph) -> Any:
        folder = cache_folder()
        for gpu_name in (self._gpu.name, None):
            path = engine_path(graph, gpu_name, folder)
            engine = self._runtime.deserialize_cuda_engine(path.read_bytes()) if path.exists() else None
            if engine is not None:
                return engine
        built = cached_engine(graph, self._gpu.name, folder, rebuild=True)
        engine = self._runtime.deserialize_cuda_engine(built.read_bytes())
        self._check(engine is not None)
        return engine

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._gpu.current():
            if self._shapes != {name: array.shape for name, array in inputs.items()}:
                self._reshape(inputs)
            for name, array in inputs.items():
                self._gpu.upload(array, self._buffers[name][0])
            self._check(self._context.execute_async_v3(int(self._gpu.stream)))
            for name, array in self._outputs.items():
                self._gpu.download(self._buffers[name][0], array)
            self._gpu.synchronise()
        return self._outputs

    def _reshape(self, inputs: Arrays) -> None:
        self._shapes = {}
        for name, array in inputs.items():
            self._check(self._context.set_input_shape(name, array.shape))
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        self._outputs = {
            name: np.empty(tuple(self._context.get_tensor_shape(name)), np.float32)
            for name in names
            if name not in inputs
        }
        for name, array in (inputs | self._outputs).items():
            self._check(self._context.set_tensor_address(name, self._reserve(name, array.nbytes)[0]))
        scratch = max(self._context.update_device_memory_size_for_shapes(), 1)
        self._context.set_device_memory(*self._reserve(_SCRATCH, scratch))
        self._shapes = {name: array.shape for name, array in inputs.items()}

    def _reserve(self, name: str, size: int) -> tuple[int, int]:
        if name in self._buffers and self._buffers[name][1] < size:
            self._gpu.free(self._buffers.pop(name)[0])
        if name not in self._buffers:
            self._buffers[name] = self._gpu.allocate(size), size
        return self._buffers[name]

    def _check(self, succeeded: bool) -> None:
        if not succeeded:
            raise PosestreamError(f"TensorRT cannot run {self._name}: {tensorrt_logger().last_error}")

    def close(self) -> None:
        with self._gpu.current():
            self._context = self._engine = self._runtime = None
            while self._buffers:
                self._gpu.free(self._buffers.popitem()[1][0])
