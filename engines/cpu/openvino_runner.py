"""Nets on the CPU, through OpenVINO."""

import hashlib
import importlib
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np

from engines.cache import cache_folder, read_cached, try_caching
from engines.errors import PosestreamError, last_line
from engines.runner import Arrays, Graph, Runner

_IMPORTING = Lock()


@cache
def import_openvino() -> ModuleType:
    """Import OpenVINO without the usage event that it would send.

    The event comes from its model converter, which uses a silent stand-in when the telemetry
    package cannot be imported. Hiding that package for the moment changes no setting of the user's.
    """
    name = "openvino_telemetry"
    with _IMPORTING:
        loaded = sys.modules.get(name)
        sys.modules[name] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("openvino")
        finally:
            del sys.modules[name]
            if loaded:
                sys.modules[name] = loaded


@cache
def _core() -> Any:
    return import_openvino().Core()


def open_runner(graph: Graph, threads: int) -> Runner:
    return _ItemByItem(graph, threads) if graph.itemwise else _AnyShape(graph, threads)


def _compile(graph: Graph, threads: int, shapes: dict[str, tuple[int, ...]]) -> Any:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # or some CPUs would run the float layers in 16 bits
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": "1",
        "ENABLE_CPU_PINNING": False,
        "CPU_RUNTIME_CACHE_CAPACITY": 600,  # kernels are kept for each input shape, and photos have many
    }
    # OpenVINO's own cache has no checksum, and runs a damaged entry without complaint.
    path = _cache_path(graph, settings, shapes)
    try:
        if cached := path and read_cached(path):
            return _core().import_model(cached, "CPU", settings)
        model = _core().read_model(graph.path)
        if shapes:
            model.reshape({name: list(shape) for name, shape in shapes.items()})
        compiled = _core().compile_model(model, "CPU", settings)
    except RuntimeError as error:
        raise PosestreamError(f"{graph.path}: OpenVINO cannot load it: {last_line(error)}") from error
    if path:
        try_caching(path, compiled.export_model().getvalue())
    return compiled


def _cache_path(graph: Graph, *options: object) -> Path | None:
    if not graph.digest:
        return None
    cpu = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = hashlib.sha256(repr((graph.digest, options, cpu, import_openvino().__version__)).encode()).hexdigest()
    return cache_folder() / f"{graph.path.stem}-{key[:16]}.openvino"


def port_name(port: Any) -> str:
    """An input's or output's name in the ONNX file. Its tensor may gain other names, but its node does not."""
    return port.node.friendly_name.partition("/")[0]


class _AnyShape:
    """Threads take turns with it."""

    def __init__(self, graph: Graph, threads: int) -> None:
        compiled = _compile(graph, threads, {})
        self._request, self._turn = compiled.create_infer_request(), Lock()
        self._outputs = [port_name(output) for output in compiled.outputs]

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._turn:
            for name, array in inputs.items():
                self._request.set_tensor(name, import_openvino().Tensor(np.asarray(array), shared_memory=True))
            return dict(zip(self._outputs, self._request.infer().values(), strict=True))


class _ItemByItem:
    """The caller and some helpers each take the next item of a batch, and run it on their own thread.

    An item is the graph's smallest input. It stays in one core's cache, gives the same result in any batch, and is
    never of a new size. A helper whose core is busy simply takes fewer.
    """

    def __init__(self, graph: Graph, threads: int) -> None:
        shapes = {name: shapes[0] for name, shapes in graph.shapes.items()}
        self._lanes = [_Lane(_compile(graph, 1, shapes)) for _ in range(threads)]
        self._helpers, self._rows = ThreadPoolExecutor(max(threads - 1, 1), "net"), next(iter(shapes.values()))[0]

    def __call__(self, inputs: Arrays) -> Arrays:
        if self._rows > 1:
            inputs = {name: rows.reshape(-1, self._rows, *rows.shape[1:]) for name, rows in inputs.items()}
        count = len(next(iter(inputs.values())))
        outputs = {name: np.empty((count, *own.shape), np.float32) for name, own in self._lanes[0].outputs.items()}
        items = iter(range(count))
        helping = [self._helpers.submit(lane.run, items, inputs, outputs) for lane in self._lanes[1:count]]
        try:
            self._lanes[0].run(items, inputs, outputs)
        finally:  # even on Ctrl-C, so that no lane is in use at the next call
            for helper in helping:
                if not helper.cancel():
                    helper.result()
        return {name: each.reshape(-1, *each.shape[2:]) for name, each in outputs.items()}


class _Lane:
    """A copy of a net, for one item at a time. Sharing one would hand every call to a thread of OpenVINO's."""

    def __init__(self, compiled: Any) -> None:
        self._request = request = compiled.create_infer_request()
        self._inputs = {port.any_name: request.get_tensor(port).data for port in compiled.inputs}
        self.outputs = {port_name(port): request.get_tensor(port).data for port in compiled.outputs}

    def run(self, items: Iterator[int], inputs: Arrays, outputs: Arrays) -> None:
        for item in items:
            for name, own in self._inputs.items():
                own[:] = inputs[name][item]
            self._request.infer(share_outputs=True)
            for name, own in self.outputs.items():
                outputs[name][item] = own
