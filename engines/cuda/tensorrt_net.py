"""Nets in TensorRT: loading an engine from the cache, checking it, and binding it to buffers."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from engines.backend import Named
from engines.cache import cache_folder, read_cached, try_caching
from engines.cpu.openvino_runner import open_runner
from engines.cuda.driver import OUT_OF_MEMORY, Driver, Step, Stream
from engines.cuda.tensorrt_build import build_engine, engine_path, import_tensorrt, tensorrt_logger
from engines.errors import PosestreamError
from engines.runner import Graph

log = logging.getLogger("posestream")

#: The largest error of any output, relative to its size, against fp32 on the CPU.
TOLERANCE = 0.05


class TensorRtNet:
    """Use it inside `with driver.current()`."""

    def __init__(self, graph: Graph, driver: Driver) -> None:
        self._graph, self._driver = graph, driver
        self._runtime = import_tensorrt().Runtime(tensorrt_logger())
        self._shared_context: Any = None
        for gpu_name in (driver.name, None):
            self._path = engine_path(graph, gpu_name, cache_folder())
            stored = read_cached(self._path)
            self._engine: Any = self._runtime.deserialize_cuda_engine(stored) if stored else None
            if self._engine is not None:
                self._is_new = False
                return
        self._path, self._is_new = engine_path(graph, driver.name, cache_folder()), True
        built = build_engine(graph, for_this_gpu=True)
        self._engine = self._checked(self._runtime.deserialize_cuda_engine(built))
        try_caching(self._path, built)

    def bind(self, inputs: Named, stream: Stream, captured: bool) -> tuple[Named, Step]:
        """New output buffers, and a step that fills them from `inputs`.

        A step that will be `captured` in a graph needs a context that nothing else changes.
        """
        context = self._new_context() if captured else self._context_to_share()
        self._set_shapes(context, inputs)
        names = map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
        outputs = {
            name: self._driver.empty(tuple(context.get_tensor_shape(name))) for name in names if name not in inputs
        }
        scratch = self._driver.empty((context.update_device_memory_size_for_shapes(),), np.uint8)

        def attach() -> None:
            for name, array in (inputs | outputs).items():
                self._checked(context.set_tensor_address(name, array.address))
            context.set_device_memory(scratch.address, len(scratch))

        def enqueue() -> None:
            if not captured:
                self._driver.synchronise(stream)  # a context may not be changed while it runs
                self._set_shapes(context, inputs)
                context.update_device_memory_size_for_shapes()
                attach()
            self._checked(context.execute_async_v3(stream.handle))

        attach()
        return outputs, enqueue

    def is_accurate(self, reference: Graph) -> bool:
        """Whether the engine agrees with `reference` on the CPU. The answer is cached for this GPU."""
        file = engine_path(self._graph, self._driver.name, cache_folder()).with_suffix(".accurate")
        verdict = None if self._is_new else read_cached(file)
        if verdict is None:
            verdict = b"yes" if self._largest_error(reference) <= TOLERANCE else b"no"
            try_caching(file, verdict)
        return verdict == b"yes"

    def _largest_error(self, reference: Graph) -> float:
        example, stream = reference.example(), self._driver.stream()
        outputs, enqueue = self.bind(
            {name: self._driver.copy_of(a, stream) for name, a in example.items()}, stream, False
        )
        enqueue()
        expected = open_runner(reference, 1)(example)
        errors = [
            np.linalg.norm(self._driver.to_host(outputs[name], stream) - values) / np.linalg.norm(values).clip(1)
            for name, values in expected.items()
        ]
        return float(np.max(errors))

    def _new_context(self) -> Any:
        strategy = import_tensorrt().ExecutionContextAllocationStrategy.USER_MANAGED
        return self._checked(self._engine.create_execution_context(strategy))

    def _context_to_share(self) -> Any:
        if self._shared_context is None:
            self._shared_context = self._new_context()
        return self._shared_context

    def _set_shapes(self, context: Any, inputs: Named) -> None:
        for name, array in inputs.items():
            self._checked(context.set_input_shape(name, array.shape))

    def _checked(self, result: Any) -> Any:
        """TensorRT tells of failure by returning None or False, and logs the reason."""
        if result is None or result is False:
            reason = tensorrt_logger().last_error
            full = "out of memory" in reason.lower() or "OutOfMemory" in reason
            raise PosestreamError(OUT_OF_MEMORY if full else f"TensorRT cannot run {self._graph.path.name}: {reason}")
        return result


def accurate_nets(
    graphs_of: Callable[[str], dict[str, Graph]], precisions: tuple[str, ...], driver: Driver
) -> tuple[dict[str, TensorRtNet], str]:
    """The nets in the first of `precisions` that gives the right outputs, and that precision."""
    references = graphs_of("fp32")
    with driver.current():
        for precision in precisions:
            nets = {name: TensorRtNet(graph, driver) for name, graph in graphs_of(precision).items()}
            wrong = [name for name, net in nets.items() if not net.is_accurate(references[name])]
            if not wrong:
                return nets, precision
            problem = f"TensorRT's {precision} {wrong[0]} net gives wrong outputs on this GPU"
            if precision != precisions[-1]:
                log.warning("%s; trying a higher precision", problem)
    raise PosestreamError(problem)
