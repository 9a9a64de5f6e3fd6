"""Picking an engine, and loading a model's nets on it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2

from engines.backend import Backend, Priors
from engines.batching import Batcher
from engines.cpu.backend import CpuBackend, open_runners
from engines.cuda.backend import CudaBackend
from engines.cuda.gpu import open_gpu
from engines.cuda.tensorrt_build import import_tensorrt
from engines.cuda.tensorrt_net import accurate_nets
from engines.errors import PosestreamError
from engines.runner import Graph

#: What each engine can run, in order of preference.
PRECISIONS = {"tensorrt": ("fp16", "fp32"), "cpu": ("int8", "fp32")}
#: By default the CPU engine takes no more threads than this, as the nets are small.
MOST_THREADS = 4


@dataclass
class Engine:
    name: str
    precision: str
    reason: str
    backend: Backend
    #: The nets that it has loaded.
    nets: tuple[str, ...]

    def __post_init__(self) -> None:
        self.batcher = Batcher(self.backend)

    def __str__(self) -> str:
        return f"{self.name}, {self.precision} ({self.reason})"


@dataclass
class Request:
    #: A model's graphs by net, given a precision.
    graphs_of: Callable[[str], dict[str, Graph]]
    priors: dict[str, Priors]
    precision: str | None
    threads: int | None
    driver: str

    def precisions(self, engine: str) -> tuple[str, ...]:
        if self.precision and self.precision not in PRECISIONS[engine]:
            raise PosestreamError(f"the {engine} engine runs {' or '.join(PRECISIONS[engine])}, not {self.precision}")
        return (self.precision,) if self.precision else PRECISIONS[engine]


def open_engine(choice: str, request: Request) -> Engine:
    """TensorRT where it works, if `choice` is "auto". An explicit choice that cannot be met fails."""
    if choice == "cpu":
        return _on_cpu(request, "as asked")
    if choice not in ("auto", "tensorrt"):
        raise PosestreamError(f"the engine is auto, tensorrt or cpu, not {choice!r}")
    try:
        return _on_gpu(request)
    except PosestreamError as error:
        if choice == "tensorrt" or request.precision == "fp16":
            raise
        return _on_cpu(request, str(error))


def _on_cpu(request: Request, reason: str) -> Engine:
    precision = request.precisions("cpu")[0]
    threads = request.threads or min(cv2.getNumberOfCPUs(), MOST_THREADS)  # it heeds affinity and container limits
    runners = open_runners(request.graphs_of(precision), threads)
    return Engine("cpu", precision, reason, CpuBackend(runners, request.priors), tuple(runners))


def _on_gpu(request: Request) -> Engine:
    precisions, gpu = request.precisions("tensorrt"), open_gpu(request.driver)
    import_tensorrt()
    nets, precision = accurate_nets(request.graphs_of, precisions, gpu.driver)
    return Engine("tensorrt", precision, gpu.driver.name, CudaBackend(gpu, dict(nets), request.priors), tuple(nets))
