"""Nets on the CPU, through OpenVINO."""

import importlib
import sys
from functools import cache
from types import ModuleType
from typing import Any

from engines.errors import PosestreamError, last_line
from engines.runner import Arrays, Graph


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


class OpenVinoRunner:
    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        """`threads` defaults to one for each physical core."""
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # or some CPUs would run the float layers in 16 bits
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,
            "CPU_RUNTIME_CACHE_CAPACITY": 600,  # kernels are kept per input shape, and photos have many
        }
        try:
            compiled = _core().compile_model(_core().read_model(graph.path), "CPU", settings)
        except RuntimeError as error:
            raise PosestreamError(f"{graph.path}: OpenVINO cannot load it: {last_line(error)}") from error
        self._request = compiled.create_infer_request()
        self._outputs = [output.any_name for output in compiled.outputs]
        self._tensor = import_openvino().Tensor

    def __call__(self, inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            self._request.set_tensor(name, self._tensor(array, shared_memory=True))
        outputs = self._request.infer(share_outputs=True)
        return dict(zip(self._outputs, outputs.values(), strict=True))

    def close(self) -> None:
        self._request = None
