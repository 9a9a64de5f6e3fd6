"""Nets on the CPU, through OpenVINO."""

import hashlib
import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from engines.cache import cache_folder, read_cached, try_caching
from engines.errors import PosestreamError, last_line
from engines.runner import Arrays, Graph, Runner


@cache
def import_openvino() -> ModuleType:
    """Import OpenVINO without the usage event that it would send.

    The event comes from its model converter, which uses a silent stand-in when the telemetry
    package cannot be imported. Hiding that package for the moment changes no setting of the user's.
    """
    name = "openvino_telemetry"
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
    """With fixed `shapes`, each thread runs a request of its own; otherwise they share one."""
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # or some CPUs would run the float layers in 16 bits
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": str(threads if shapes else 1),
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


def _share(request: Any, arrays: Arrays) -> None:
    for name, array in arrays.items():
        request.set_tensor(name, import_openvino().Tensor(array, shared_memory=True))


class _AnyShape:
    def __init__(self, graph: Graph, threads: int) -> None:
        compiled = _compile(graph, threads, {})
        self._request, self._outputs = (
            compiled.create_infer_request(),
            [port_name(output) for output in compiled.outputs],
        )

    def __call__(self, inputs: Arrays) -> Arrays:
        _share(self._request, inputs)
        return dict(zip(self._outputs, self._request.infer(share_outputs=True).values(), strict=True))


class _ItemByItem:
    """Deals a batch's items out to the threads. Each then stays in one core's cache, and no size is new."""

    def __init__(self, graph: Graph, threads: int) -> None:
        compiled = _compile(graph, threads, {name: shapes[0] for name, shapes in graph.shapes.items()})
        self._shapes = {port_name(output): tuple(output.shape)[1:] for output in compiled.outputs}
        self._requests = [compiled.create_infer_request() for _ in range(2 * threads)]

    def __call__(self, inputs: Arrays) -> Arrays:
        count = len(next(iter(inputs.values())))
        outputs = {name: np.empty((count, *shape), np.float32) for name, shape in self._shapes.items()}
        try:
            for item in range(count):
                request = self._requests[item % len(self._requests)]
                request.wait()
                _share(request, {name: array[item : item + 1] for name, array in (inputs | outputs).items()})
                if count == 1:  # handing it to another thread would only add delay
                    request.infer(share_outputs=True)
                else:
                    request.start_async()
        finally:  # even on Ctrl-C: the requests write into `outputs`
            for request in self._requests[:count]:
                request.wait()
        return outputs
