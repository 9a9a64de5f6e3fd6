"""Picking an engine, and loading a model's nets on it."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from engines.driver import Gpu
from engines.errors import PosestreamError
from engines.openvino_runner import OpenVinoRunner
from engines.runner import Graph, Runner
from engines.tensorrt_build import import_tensorrt
from engines.tensorrt_runner import TensorRtRunner

#: What each engine can run. The first is its default.
PRECISIONS = {"tensorrt": ("fp16", "fp32"), "cpu": ("int8", "fp32")}

#: A model's graphs by net, given a precision.
GraphsOf = Callable[[str], dict[str, Graph]]


@dataclass
class Engine:
    name: str
    precision: str
    reason: str
    runners: dict[str, Runner]
    _resources: ExitStack = field(repr=False)

    def __str__(self) -> str:
        return f"{self.name}, {self.precision} ({self.reason})"

    def close(self) -> None:
        self._resources.close()


def usable_gpu() -> Gpu:
    """The GPU, if TensorRT can use it; otherwise the error says what is missing."""
    with ExitStack() as on_failure:
        gpu = on_failure.enter_context(closing(Gpu()))
        import_tensorrt()
        on_failure.pop_all()
    return gpu


def open_engine(graphs_of: GraphsOf, choice: str, precision: str | None, threads: int | None) -> Engine:
    """Load the nets. "auto" takes TensorRT where it works; an explicit choice that cannot be met fails."""
    if choice == "cpu":
        return _on_cpu(graphs_of, precision, threads, "as asked")
    if choice == "tensorrt":
        return _on_gpu(graphs_of, precision)
    if choice != "auto":
        raise PosestreamError(f"the engine is auto, tensorrt or cpu, not {choice!r}")
    try:
        return _on_gpu(graphs_of, precision)
    except PosestreamError as error:
        if precision == "fp16":
            raise
        return _on_cpu(graphs_of, precision, threads, str(error))


def _precision_for(engine: str, asked: str | None) -> str:
    if asked and asked not in PRECISIONS[engine]:
        raise PosestreamError(f"the {engine} engine runs {' or '.join(PRECISIONS[engine])}, not {asked}")
    return asked or PRECISIONS[engine][0]


def _on_cpu(graphs_of: GraphsOf, asked: str | None, threads: int | None, reason: str) -> Engine:
    precision = _precision_for("cpu", asked)
    with ExitStack() as stack:
        runners: dict[str, Runner] = {
            net: stack.enter_context(closing(OpenVinoRunner(graph, threads)))
            for net, graph in graphs_of(precision).items()
        }
        return Engine("cpu", precision, reason, runners, stack.pop_all())


def _on_gpu(graphs_of: GraphsOf, asked: str | None) -> Engine:
    precision = _precision_for("tensorrt", asked)
    with ExitStack() as stack:
        gpu = stack.enter_context(closing(usable_gpu()))
        runners: dict[str, Runner] = {
            net: stack.enter_context(closing(TensorRtRunner(graph, gpu))) for net, graph in graphs_of(precision).items()
        }
        return Engine("tensorrt", precision, gpu.name, runners, stack.pop_all())
